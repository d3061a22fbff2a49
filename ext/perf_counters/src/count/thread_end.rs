//! Notices that a Ruby thread has ended.
//!
//! From Ruby 3.3 its native thread ends with it. Before, that waits to serve the next Ruby thread, whose work must
//! not be added to the last one's measurements.

use std::sync::Once;

use magnus::Ruby;

use super::allocations::Account;
use super::shelf::Shelf;

/// Has the calling thread's shelf retired when its Ruby thread ends.
pub fn watch(_with_gvl: &Ruby) {
    static WATCH: Once = Once::new();
    if !cfg!(ruby_gte_3_3) && perf_kernel::sys::thread_id() as u32 != std::process::id() {
        WATCH.call_once(install);
    }
}

fn ended() {
    Shelf::retire_current();
    Account::close_this_threads();
}

#[cfg(ruby_gte_3_2)]
fn install() {
    use rb_sys::{RUBY_INTERNAL_THREAD_EVENT_EXITED, rb_event_flag_t, rb_internal_thread_event_data_t};

    extern "C" fn hook(_: rb_event_flag_t, _: *const rb_internal_thread_event_data_t, _: *mut std::ffi::c_void) {
        ended();
    }
    // SAFETY: the hook stays loaded for good, and doesn't call Ruby.
    unsafe {
        rb_sys::rb_internal_thread_add_event_hook(Some(hook), RUBY_INTERNAL_THREAD_EVENT_EXITED, std::ptr::null_mut())
    };
}

/// A thread that is killed or raises has no end event, but its successor has a beginning.
#[cfg(not(ruby_gte_3_2))]
fn install() {
    use rb_sys::{ID, Qnil, RUBY_EVENT_THREAD_BEGIN, RUBY_EVENT_THREAD_END, VALUE, rb_event_flag_t};

    extern "C" fn hook(_: rb_event_flag_t, _: VALUE, _: VALUE, _: ID, _: VALUE) {
        ended();
    }
    // SAFETY: this thread holds the GVL. The hook stays loaded for good, and doesn't call Ruby.
    unsafe { rb_sys::rb_add_event_hook(Some(hook), RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END, Qnil.into()) };
}
