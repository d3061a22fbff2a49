//! The postponed job: how the signal handler gets code to run at the thread's next safe point, with the GVL.

use std::ffi::c_void;
use std::ptr;

use magnus::{Error, Ruby};

use super::Sampler;

extern "C" fn run(_: *mut c_void) {
    Sampler::with_running(Sampler::catch_up);
}

#[cfg(ruby_gte_3_3)]
static HANDLE: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);

#[cfg(ruby_gte_3_3)]
pub fn prepare(ruby: &Ruby) -> Result<(), Error> {
    // SAFETY: the function stays loaded for good. Registering it again gives the same handle.
    let handle = unsafe { rb_sys::rb_postponed_job_preregister(0, Some(run), ptr::null_mut()) };
    if handle == u32::MAX {
        return Err(crate::errors::state_error(ruby, "other extensions have taken all of Ruby's postponed jobs"));
    }
    HANDLE.store(handle, std::sync::atomic::Ordering::SeqCst);
    Ok(())
}

#[cfg(not(ruby_gte_3_3))]
pub fn prepare(_ruby: &Ruby) -> Result<(), Error> {
    Ok(())
}

/// Safe in a signal handler.
pub fn request() {
    #[cfg(ruby_gte_3_3)]
    // SAFETY: `prepare` has run before any signal.
    unsafe {
        rb_sys::rb_postponed_job_trigger(HANDLE.load(std::sync::atomic::Ordering::SeqCst));
    }
    #[cfg(not(ruby_gte_3_3))]
    // SAFETY: the function stays loaded for good.
    unsafe {
        rb_sys::rb_postponed_job_register_one(0, Some(run), ptr::null_mut());
    }
}
