//! A signal handler that stands in front of whichever one was there, and passes on what isn't its own.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use libc::{sigaction, siginfo_t};

use super::lanes::Claim;

pub type Function = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

pub struct Handler {
    signal: c_int,
    function: Function,
    flags: c_int,
    previous: Claim<Option<sigaction>>,
    /// Two fields of `previous`, where a handler can read them.
    previous_function: AtomicUsize,
    previous_flags: AtomicI32,
}

impl Handler {
    /// It runs on the thread's alternate stack, where there is one, because the thread's own may be about to overflow.
    pub const fn new(signal: c_int, function: Function) -> Self {
        let (previous_function, previous_flags) = (AtomicUsize::new(libc::SIG_DFL), AtomicI32::new(0));
        let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        Self { signal, function, flags, previous: Claim::new(None), previous_function, previous_flags }
    }

    pub const fn on_ordinary_stack(mut self) -> Self {
        self.flags &= !libc::SA_ONSTACK;
        self
    }

    /// Safe in a signal handler.
    pub fn is_installed(&self) -> bool {
        self.exchange(None).sa_sigaction == self.function as usize
    }

    /// Installs it, with `blocked` held back while it runs.
    pub fn install(&self, blocked: libc::sigset_t) {
        let mut action = self.exchange(None);
        if action.sa_sigaction == self.function as usize {
            return;
        }
        self.previous_function.store(action.sa_sigaction, SeqCst);
        self.previous_flags.store(action.sa_flags, SeqCst);
        *self.previous.wait() = Some(action);

        action.sa_sigaction = self.function as usize;
        action.sa_flags = self.flags;
        action.sa_mask = blocked;
        self.exchange(Some(&action));
    }

    /// Puts the previous handler back, unless a third has since taken over and may pass signals on to this one.
    pub fn uninstall(&self) {
        if self.is_installed() {
            self.exchange(self.previous.wait().as_ref());
        }
    }

    /// Does what would have happened to the signal without this handler.
    ///
    /// # Safety
    /// Only for the handler's function, with the arguments that it was given. The previous handler may never
    /// return, so the caller must have nothing left to drop.
    pub unsafe fn pass_on(&self, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the flags say which of the two signatures the previous function has. The rest takes no pointers.
        unsafe {
            match self.previous_function.load(SeqCst) {
                libc::SIG_IGN => {}
                libc::SIG_DFL => {
                    libc::signal(self.signal, libc::SIG_DFL);
                    libc::raise(self.signal);
                }
                function if self.previous_flags.load(SeqCst) & libc::SA_SIGINFO != 0 => {
                    mem::transmute::<usize, Function>(function)(self.signal, info, context)
                }
                function => mem::transmute::<usize, extern "C" fn(c_int)>(function)(self.signal),
            }
        }
    }

    fn exchange(&self, new: Option<&sigaction>) -> sigaction {
        // SAFETY: all zeroes is a valid sigaction, and both pointers are good. It fails only for a bad signal number.
        unsafe {
            let mut old = mem::zeroed();
            sigaction(self.signal, new.map_or(ptr::null(), ptr::from_ref), &mut old);
            old
        }
    }
}

/// A set of these signals.
pub fn signal_set(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set.
    let mut set = unsafe { mem::zeroed() };
    for signal in signals {
        // SAFETY: the set is initialised. A number that libc keeps for itself is refused, and stays out.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}
