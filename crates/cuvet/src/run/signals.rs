//! The launcher's signals. It outlives those meant for the program, and passes them on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering};

const STOPPING: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const PASSED_ON: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static PROGRAM: AtomicI32 = AtomicI32::new(0);
static STOP: AtomicU8 = AtomicU8::new(0);
static CHILD_ENDED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    for signal in STOPPING.into_iter().chain(PASSED_ON).chain([libc::SIGCHLD]) {
        // SAFETY: all zeroes is a valid `sigaction`, and the handler does only what is safe in one.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            // Under nohup the program must inherit the ignoring.
            if action.sa_sigaction != libc::SIG_IGN || signal == libc::SIGCHLD {
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_NOCLDSTOP;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
        }
    }
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    if signal == libc::SIGCHLD {
        return CHILD_ENDED.store(true, Ordering::SeqCst);
    }
    if STOPPING.contains(&signal) {
        STOP.store(signal as u8, Ordering::SeqCst);
    }
    // A terminal's keys reach the whole foreground group, so the program has that signal already.
    let from_keyboard = info.si_code == libc::SI_KERNEL && [libc::SIGINT, libc::SIGQUIT].contains(&signal);
    let program = PROGRAM.load(Ordering::SeqCst);
    if program > 0 && !from_keyboard {
        // SAFETY: `kill` is safe in a handler, and the interrupted code gets its errno back.
        unsafe {
            let errno = *libc::__errno_location();
            libc::kill(program, signal);
            *libc::__errno_location() = errno;
        }
    }
}

pub fn pass_on_to(program: Option<u32>) {
    PROGRAM.store(program.unwrap_or(0) as i32, Ordering::SeqCst);
}

/// The last signal that asked the run to stop.
pub fn asked_to_stop() -> Option<u8> {
    Some(STOP.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

/// Whether a child has ended since the last call.
pub fn child_ended() -> bool {
    CHILD_ENDED.swap(false, Ordering::SeqCst)
}
