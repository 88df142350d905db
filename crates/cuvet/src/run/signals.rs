//! The launcher's signals. It outlives those meant for the program, and passes them on.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, Ordering};

const STOPPING: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const PASSED_ON: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

/// What the supervisor gets when the front process has been killed.
pub const ABANDONED: c_int = libc::SIGPWR;

/// In the supervisor, the front process.
static FRONT: AtomicI32 = AtomicI32::new(0);
static PROGRAM: AtomicI32 = AtomicI32::new(0);
static STOP: AtomicU8 = AtomicU8::new(0);
static CHILD_ENDED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    for signal in STOPPING.into_iter().chain(PASSED_ON).chain([libc::SIGCHLD, ABANDONED]) {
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
    let signal = if signal == ABANDONED { libc::SIGKILL } else { signal };
    if !PASSED_ON.contains(&signal) {
        STOP.store(signal as u8, Ordering::SeqCst);
    }
    // A signal to the whole group, as from a terminal's keys, has reached the program already.
    let needs_passing = match FRONT.load(Ordering::SeqCst) {
        0 => info.si_code != libc::SI_KERNEL || signal == libc::SIGHUP,
        // SAFETY: every signal that is handled here carries its sender's id, or 0.
        front => signal == libc::SIGKILL || unsafe { info.si_pid() } == front,
    };
    let program = PROGRAM.load(Ordering::SeqCst);
    if program > 0 && needs_passing {
        // SAFETY: `kill` is safe in a handler, and the interrupted code gets its errno back.
        unsafe {
            let errno = *libc::__errno_location();
            libc::kill(program, signal);
            *libc::__errno_location() = errno;
        }
    }
}

pub fn serve(front: u32) {
    FRONT.store(front as i32, Ordering::SeqCst);
}

/// Also passes on a request to stop that came before the process was known.
pub fn pass_on_to(program: Option<u32>) {
    PROGRAM.store(program.unwrap_or(0) as i32, Ordering::SeqCst);
    if let Some((program, signal)) = program.zip(asked_to_stop()) {
        // SAFETY: the call takes no pointers.
        unsafe { libc::kill(program as i32, signal.into()) };
    }
}

/// The last signal that asked the run to stop.
pub fn asked_to_stop() -> Option<u8> {
    Some(STOP.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

/// Whether a child has ended since the last call.
pub fn child_ended() -> bool {
    CHILD_ENDED.swap(false, Ordering::SeqCst)
}
