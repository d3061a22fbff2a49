//! An open perf event and its mapping. Both are owned, and neither is touched in a forked child.

use std::os::fd::{AsRawFd, RawFd};
use std::ptr::NonNull;

use perf_event_open_sys::bindings::perf_event_attr;

use crate::fork::{self, Generation};
use crate::sys::{self, Errno, Result};

/// An open perf event. Dropping it closes it, and so do fork and exec.
#[derive(Debug)]
pub struct Descriptor {
    fd: RawFd,
    generation: Generation,
}

impl Descriptor {
    /// perf_event_open(2): `pid` 0 is the calling thread, and -1 means any, for `pid` and `cpu` alike.
    pub fn open(attr: &perf_event_attr, pid: i32, cpu: i32, leader: Option<&Self>) -> Result<Self> {
        let mut descriptors = fork::descriptors();
        let fd = sys::open(attr, pid, cpu, leader.map_or(-1, |leader| leader.fd))?;
        descriptors.insert(fd);
        Ok(Self { fd, generation: Generation::current() })
    }

    /// How many are open in this process.
    pub fn count() -> usize {
        fork::descriptors().len()
    }

    /// Starts or stops the event; for a leader, its group.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        sys::set_enabled(self.live()?, enabled)
    }

    /// Reads the event in its `read_format`, and returns the number of words. Safe in a signal handler.
    pub fn read(&self, words: &mut [u64]) -> Result<usize> {
        let result = sys::read(self.live()?, words);
        usize::try_from(result).map(|bytes| bytes / size_of::<u64>()).map_err(|_| Errno(-result as i32))
    }

    /// Maps the event's user page, followed by a ring of `ring_pages` pages.
    pub fn map(&self, ring_pages: usize) -> Result<Mapping> {
        let size = ring_pages.saturating_add(1).checked_mul(sys::page_size()).ok_or(Errno(libc::ENOMEM))?;
        let address = sys::map(self.live()?, size, ring_pages > 0)?;
        Ok(Mapping { address, size, generation: self.generation })
    }

    fn live(&self) -> Result<RawFd> {
        if self.generation.is_current() { Ok(self.fd) } else { Err(Errno(libc::EBADF)) }
    }
}

/// In a forked child the number is stale: it may have been given to another file.
impl AsRawFd for Descriptor {
    #[inline]
    fn as_raw_fd(&self) -> RawFd {
        self.fd
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.generation.is_current() {
            let mut descriptors = fork::descriptors();
            descriptors.remove(&self.fd);
            // SAFETY: the descriptor is ours, and this is its last use.
            unsafe { sys::close(self.fd) };
        }
    }
}

/// An event's mapped pages. A forked child doesn't have them, and must not follow [`Self::address`].
#[derive(Debug)]
pub struct Mapping {
    address: NonNull<u8>,
    size: usize,
    generation: Generation,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: it hands out only a raw pointer, whose users answer for what they do with it.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The address of the user page.
    #[inline]
    pub fn address(&self) -> NonNull<u8> {
        self.address
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.generation.is_current() {
            // SAFETY: this process mapped the range, and this is its last use.
            unsafe { sys::unmap(self.address, self.size) };
        }
    }
}
