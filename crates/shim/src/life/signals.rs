//! Keeps cuvet's fault handler in front of the program's own.

use std::ffi::c_int;

use cuvet_host::signal::{self, Fault, Response};

use crate::watch;

pub(super) fn observe() {
    signal::observe(|fault: &Fault| {
        // A fault in cuvet's own code may have left any of its locks held.
        if cuvet_host::image::own().is_some_and(|own| own.span.contains(&fault.registers.pc)) {
            if fault.is_fatal {
                watch::crashed(fault.address);
            }
            return Response::Pass;
        }
        super::shielded("the fault handler", || Some(watch::checker()?.host_fault(fault)))
            .flatten()
            .unwrap_or(Response::Pass)
    });
}

/// # Safety
/// As for the C library's `sigaction`.
#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { signal::program_sigaction(number, new, old) }
}

#[unsafe(no_mangle)]
extern "C" fn signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    unsafe extern "C" {
        /// The C library's `signal`, under a name that nobody replaces.
        fn bsd_signal(number: c_int, handler: libc::sighandler_t) -> libc::sighandler_t;
    }
    // SAFETY: a zeroed action is the default one with an empty mask, and both pointers are to locals.
    unsafe {
        if !signal::is_observed(number) {
            return bsd_signal(number, handler);
        }
        let mut old: libc::sigaction = std::mem::zeroed();
        let new = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..old };
        if sigaction(number, &new, &mut old) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
    }
}
