//! The reader's side of a perf ring buffer.

use std::mem::offset_of;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::perf_event_mmap_page;

pub(super) const HEAD: usize = offset_of!(perf_event_mmap_page, data_head);
pub(super) const TAIL: usize = offset_of!(perf_event_mmap_page, data_tail);
const HEADER_SIZE: usize = 8;

/// The kernel writes at the head, and never past the tail, which we move. Both only grow; a position is taken
/// modulo the size.
pub(super) struct Ring {
    page: NonNull<u8>,
    data: NonNull<u8>,
    size: usize,
    /// The record being read, in one piece even if it wraps the ring's end.
    record: Vec<u8>,
}

// SAFETY: the memory belongs to the process, not to a thread, and reading it takes `&mut self`.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    ///
    /// `page` must be an aligned user page, with `size` bytes of data at `data_offset` from it. `size` must be a
    /// power of two, and all of it must be mapped whenever the ring is read.
    pub unsafe fn new(page: NonNull<u8>, data_offset: usize, size: usize) -> Self {
        // SAFETY: the caller vouches for the offset.
        Self { page, data: unsafe { page.add(data_offset) }, size, record: Vec::new() }
    }

    /// Passes the type and the body of up to `limit` records to `each`, and returns whether more were waiting.
    pub fn read(&mut self, limit: usize, mut each: impl FnMut(u32, &[u8])) -> bool {
        let head = self.position(HEAD).load(Ordering::Acquire);
        let mut tail = self.position(TAIL).load(Ordering::Relaxed);
        for _ in 0..limit {
            let Some((kind, length)) = self.header(tail, head) else {
                tail = head; // the end; or a size that can't be, after which no record can be found
                break;
            };
            self.copy(tail, length);
            each(kind, &self.record[HEADER_SIZE..]);
            tail = tail.wrapping_add(length as u64);
        }
        self.position(TAIL).store(tail, Ordering::Release);
        tail != head
    }

    fn header(&mut self, tail: u64, head: u64) -> Option<(u32, usize)> {
        let waiting = usize::try_from(head.wrapping_sub(tail)).ok()?;
        if !(HEADER_SIZE..=self.size).contains(&waiting) {
            return None;
        }
        self.copy(tail, HEADER_SIZE);
        let kind = u32::from_ne_bytes(*self.record.first_chunk()?);
        let length = u16::from_ne_bytes(*self.record.last_chunk()?).into();
        (HEADER_SIZE..=waiting).contains(&length).then_some((kind, length))
    }

    fn copy(&mut self, position: u64, length: usize) {
        assert!(length <= self.size);
        self.record.resize(length, 0);
        let start = position as usize & (self.size - 1);
        let (before_end, wrapped) = self.record.split_at_mut(length.min(self.size - start));
        // SAFETY: both pieces lie within the data, between the tail and the head, where the kernel doesn't write.
        unsafe {
            ptr::copy_nonoverlapping(self.data.add(start).as_ptr(), before_end.as_mut_ptr(), before_end.len());
            ptr::copy_nonoverlapping(self.data.as_ptr(), wrapped.as_mut_ptr(), wrapped.len());
        }
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `offset` is that of an aligned u64 in the user page, which the kernel too accesses whole.
        unsafe { self.page.add(offset).cast().as_ref() }
    }
}
