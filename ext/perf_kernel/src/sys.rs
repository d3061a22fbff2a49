//! Every system call on a perf descriptor. This is the seam: tests can make an open fail.

use std::os::fd::RawFd;
use std::ptr::{self, NonNull};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::ioctls;

/// Why a system call failed. Unlike `io::Error` it is `Copy`, and safe to use in a signal handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    /// The calling thread's `errno`.
    pub fn last() -> Self {
        // SAFETY: libc returns the address of a thread-local that lives as long as the thread.
        Self(unsafe { *libc::__errno_location() })
    }
}

/// The result of a system call.
pub type Result<T> = std::result::Result<T, Errno>;

/// Turns libc's negative return into the error that it stands for.
pub fn check(result: i32) -> Result<i32> {
    if result < 0 { Err(Errno::last()) } else { Ok(result) }
}

pub(crate) fn open(attr: &perf_event_attr, pid: i32, cpu: i32, group: RawFd) -> Result<RawFd> {
    #[cfg(test)]
    fake::before_open(attr)?;

    let mut attr = *attr; // the kernel writes to it when it disagrees about the size
    let flags = PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attr` is initialised, and its `size` is no more than its own.
    check(unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, group, flags) })
}

/// read(2): the number of bytes, or a negated errno.
///
/// It runs on both edges of every measurement, so it bypasses libc's wrapper, which would be counted.
#[inline(always)]
pub(crate) fn read(fd: RawFd, words: &mut [u64]) -> isize {
    let (buffer, size) = (words.as_mut_ptr(), size_of_val(words));
    let result: isize;

    #[cfg(target_arch = "x86_64")]
    // SAFETY: the kernel writes at most `size` bytes to `buffer`, and clobbers only rcx and r11.
    unsafe {
        std::arch::asm!("syscall", inlateout("rax") libc::SYS_read => result, in("rdi") fd, in("rsi") buffer,
            in("rdx") size, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the kernel writes at most `size` bytes to `buffer`, and clobbers no register.
    unsafe {
        std::arch::asm!("svc 0", in("x8") libc::SYS_read, inlateout("x0") fd as isize => result, in("x1") buffer,
            in("x2") size, options(nostack));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        // SAFETY: the kernel writes at most `size` bytes to `buffer`.
        let bytes = unsafe { libc::read(fd, buffer.cast(), size) };
        result = if bytes < 0 { -Errno::last().0 as isize } else { bytes };
    }
    result
}

pub(crate) fn set_enabled(fd: RawFd, enabled: bool) -> Result<()> {
    let ioctl = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: neither request takes a pointer.
    check(unsafe { ioctl(fd, 0) }).map(drop)
}

pub(crate) fn map(fd: RawFd, size: usize, writable: bool) -> Result<NonNull<u8>> {
    let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
    // SAFETY: the kernel picks the address, so no existing mapping is replaced.
    let address = unsafe { libc::mmap(ptr::null_mut(), size, protection, libc::MAP_SHARED, fd, 0) };
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED).ok_or_else(Errno::last)
}

/// # Safety
///
/// The range must come from [`map`] in this process, and must not be used again.
pub(crate) unsafe fn unmap(address: NonNull<u8>, size: usize) {
    // SAFETY: the caller owns the range.
    unsafe { libc::munmap(address.as_ptr().cast(), size) };
}

/// # Safety
///
/// The caller must own `fd`, and must not use it again.
pub(crate) unsafe fn close(fd: RawFd) {
    // SAFETY: the caller owns the descriptor.
    unsafe { libc::close(fd) };
}

/// The calling thread's id.
pub fn thread_id() -> i32 {
    // SAFETY: gettid takes no arguments and can't fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// A clock's time in nanoseconds; `None` if there is no such clock.
#[inline]
pub fn clock(id: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    let ok = unsafe { libc::clock_gettime(id, &mut time) } == 0;
    ok.then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The size of a page, in bytes.
pub fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cfg(test)]
pub(crate) mod fake {
    use std::cell::RefCell;

    use super::{Result, perf_event_attr};

    type Hook = Box<dyn FnMut(&perf_event_attr) -> Result<()>>;

    thread_local! {
        static BEFORE_OPEN: RefCell<Option<Hook>> = const { RefCell::new(None) };
    }

    /// From now on `hook` sees every open on this thread first, and may fail it.
    pub fn on_open(hook: impl FnMut(&perf_event_attr) -> Result<()> + 'static) {
        BEFORE_OPEN.set(Some(Box::new(hook)));
    }

    pub(super) fn before_open(attr: &perf_event_attr) -> Result<()> {
        BEFORE_OPEN.with_borrow_mut(|hook| hook.as_mut().map_or(Ok(()), |hook| hook(attr)))
    }
}
