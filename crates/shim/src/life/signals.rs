//! Keeps cuvet's fault handler in front of the program's own.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use cuvet_host::signal::{self, Fault, Response};
use libc::sigset_t;

use crate::watch;

pub(super) fn observe() {
    // Changing nothing looks the real functions up now, because a signal handler may be the first to call one.
    for function in [sigprocmask, pthread_sigmask] {
        // SAFETY: both sets may be null.
        unsafe { function(libc::SIG_BLOCK, std::ptr::null(), std::ptr::null_mut()) };
    }
    signal::observe(fault, || {
        _ = super::shielded("the step handler", || watch::checker().map(|checker| checker.stepped()))
    });
}

fn fault(fault: &Fault) -> Response {
    let Some(checker) = watch::checker() else { return Response::Pass };
    let respond = || {
        checker.protected_page(fault).unwrap_or_else(|| {
            // A fault in cuvet's own code may have left any of its locks held.
            match cuvet_host::Trace::is_own_code(fault.registers) {
                true if fault.is_fatal => watch::crashed(fault.address),
                true => {}
                false => checker.host_fault(fault),
            }
            Response::Pass
        })
    };
    super::shielded("the fault handler", respond).unwrap_or(Response::Pass)
}

/// A thread that blocked these signals would be killed by a page that cuvet has protected.
///
/// # Safety
/// As for `sigprocmask`.
unsafe fn change_mask(
    next: &AtomicPtr<c_void>,
    name: &CStr,
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    if next.load(Ordering::Relaxed).is_null() {
        next.store(super::next(name), Ordering::Relaxed);
    }
    // SAFETY: both functions have this signature, and the pointers are null or valid by the caller's promise.
    unsafe {
        let real: unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int =
            std::mem::transmute(next.load(Ordering::Relaxed));
        match new
            .as_ref()
            .copied()
            .filter(|_| how != libc::SIG_UNBLOCK && watch::checker().is_some_and(|checker| checker.may_protect_pages()))
        {
            Some(mut set) => {
                libc::sigdelset(&mut set, libc::SIGSEGV);
                libc::sigdelset(&mut set, libc::SIGTRAP);
                real(how, &set, old)
            }
            None => real(how, new, old),
        }
    }
}

macro_rules! mask_functions {
    ($($name:ident = $text:literal)*) => {$(
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: the caller's promise.
            unsafe { change_mask(&NEXT, $text, how, new, old) }
        }
    )*};
}

mask_functions!(sigprocmask = c"sigprocmask" pthread_sigmask = c"pthread_sigmask");

/// # Safety
/// As for the C library's `sigaction`.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { signal::program_sigaction(number, new, old) }
}

fn set_handler(number: c_int, handler: libc::sighandler_t, flags: c_int) -> libc::sighandler_t {
    // SAFETY: a zeroed action is the default one with an empty mask, and both pointers are to locals.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        let new = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..old };
        if sigaction(number, &new, &mut old) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
    }
}

#[unsafe(no_mangle)]
extern "C" fn signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    unsafe extern "C" {
        /// The C library's `signal`, under a name that nobody replaces.
        safe fn bsd_signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t;
    }
    if signal::is_observed(number) {
        set_handler(number, handler, libc::SA_RESTART)
    } else {
        bsd_signal(number, handler)
    }
}

/// What `signal` stands for in a strictly standard C program.
#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    set_handler(number, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
}
