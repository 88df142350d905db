//! Sees memory faults before the program's own handlers do, and leaves those handlers working as they would have.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use crate::Registers;
use crate::pages::keeping_errno;

/// An access that the processor refused.
pub struct Fault {
    pub address: u64,
    pub write: bool,
    pub registers: Registers,
    /// The program has no handler of its own, so it dies of the fault.
    pub is_fatal: bool,
}

pub enum Response {
    /// Whatever would have happened without cuvet: the program's handler, or its death.
    Pass,
    /// The page is accessible now; run the instruction again.
    Retry,
}

static OBSERVER: OnceLock<fn(&Fault) -> Response> = OnceLock::new();
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// What the program has asked to happen on `SIGSEGV`. The lock spins, and is taken only with signals blocked.
struct ProgramAction {
    locked: AtomicBool,
    action: Cell<libc::sigaction>,
}

// SAFETY: `with` is the only way to the cell, and it holds the lock.
unsafe impl Sync for ProgramAction {}

// SAFETY: all zeroes is `SIG_DFL` with no flags.
static PROGRAM: ProgramAction =
    ProgramAction { locked: AtomicBool::new(false), action: Cell::new(unsafe { zeroed() }) };

impl ProgramAction {
    fn with<T>(&self, work: impl FnOnce(&Cell<libc::sigaction>) -> T) -> T {
        // SAFETY: the sets are plain data that these calls fill in.
        unsafe {
            let (mut all, mut before) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            while self.locked.swap(true, Ordering::Acquire) {
                std::thread::yield_now();
            }
            let result = work(&self.action);
            self.locked.store(false, Ordering::Release);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
            result
        }
    }
}

unsafe extern "C" {
    /// The C library's `sigaction`, under the name that nobody replaces.
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// Has `observer` see every segmentation fault first. Only the first call has an effect.
pub fn observe(observer: fn(&Fault) -> Response) {
    if OBSERVER.set(observer).is_ok() {
        PROCESS.store(std::process::id(), Ordering::Relaxed);
        PROGRAM.with(|program| {
            // SAFETY: the cell is locked, and the call only fills it in.
            unsafe { __sigaction(libc::SIGSEGV, null(), program.as_ptr()) };
            install(&program.get());
        });
    }
}

/// Installs cuvet's handler with the mask and the stack that the program's own expects.
fn install(program: &libc::sigaction) {
    let kept = program.sa_flags & (libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART);
    let ours =
        libc::sigaction { sa_sigaction: handle as *const () as usize, sa_flags: kept | libc::SA_SIGINFO, ..*program };
    // SAFETY: `handle` has the signature that `SA_SIGINFO` asks for.
    unsafe { __sigaction(libc::SIGSEGV, &ours, null_mut()) };
}

/// Whether cuvet's handler stands before the program's. In a child of `vfork` it does not, so that the child's changes
/// stay out of the memory that it shares with its parent.
pub fn is_observed(signal: c_int) -> bool {
    signal == libc::SIGSEGV && PROCESS.load(Ordering::Relaxed) == std::process::id()
}

/// Call it in the child of a fork.
pub fn after_fork() {
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    PROGRAM.locked.store(false, Ordering::Release);
}

/// `sigaction` as the program sees it.
///
/// # Safety
/// As for `sigaction`.
pub unsafe fn program_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    if !is_observed(signal) {
        // SAFETY: the caller's promise.
        return unsafe { __sigaction(signal, new, old) };
    }
    // SAFETY: each pointer is null or valid, by the caller's promise.
    let new = unsafe { new.as_ref() }.copied();
    let before = PROGRAM.with(|program| match new {
        Some(new) => {
            install(&new);
            program.replace(new)
        }
        None => program.get(),
    });
    // SAFETY: as above.
    if let Some(old) = unsafe { old.as_mut() } {
        *old = before;
    }
    0
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const WRITE_BIT: i64 = 2;
    // SAFETY: the kernel passes a description of the signal and the interrupted thread's registers.
    let (address, from_processor, saved) = unsafe {
        ((*info).si_addr() as u64, (*info).si_code > 0, (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs)
    };
    let register = |index: c_int| saved[index as usize] as u64;
    let registers = Registers { pc: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) };
    let is_fatal = PROGRAM.with(|program| matches!(program.get().sa_sigaction, libc::SIG_DFL | libc::SIG_IGN));
    let fault = Fault { address, write: saved[libc::REG_ERR as usize] & WRITE_BIT != 0, registers, is_fatal };
    let observer = OBSERVER.get().filter(|_| from_processor);
    if !matches!(observer.map(|observer| keeping_errno(|| observer(&fault))), Some(Response::Retry)) {
        // SAFETY: the arguments are the kernel's own.
        unsafe { pass_on(signal, info, context, from_processor) }
    }
}

/// # Safety
/// The first three arguments are those of a running signal handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void, from_processor: bool) {
    // SAFETY: all zeroes is `SIG_DFL`.
    let default: libc::sigaction = unsafe { zeroed() };
    let action = PROGRAM.with(|program| match program.get() {
        once if once.sa_flags & libc::SA_RESETHAND != 0 => program.replace(default),
        lasting => lasting,
    });
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: a handler of one argument ignores the other two on this architecture. With the default action back in
    // place, returning repeats the fault and the process dies of it.
    unsafe {
        match action.sa_sigaction {
            libc::SIG_IGN if !from_processor => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                __sigaction(signal, &default, null_mut());
                if !from_processor {
                    libc::raise(signal);
                }
            }
            handler => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}
