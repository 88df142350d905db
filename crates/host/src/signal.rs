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
    /// As `Retry`, and tell the observer when that one instruction has run.
    Step,
}

struct Observer {
    fault: fn(&Fault) -> Response,
    stepped: fn(),
}

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGTRAP];
const TRAP_FLAG: i64 = 1 << 8;

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static PROCESS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static STEPPING: Cell<bool> = const { Cell::new(false) };
}

/// What the program has asked to happen on each of `SIGNALS`. The lock spins, and is taken only with signals blocked.
struct ProgramActions {
    locked: AtomicBool,
    actions: [Cell<libc::sigaction>; 2],
}

// SAFETY: `with` is the only way to the cells, and it holds the lock.
unsafe impl Sync for ProgramActions {}

// SAFETY: all zeroes is `SIG_DFL` with no flags.
const DEFAULT: libc::sigaction = unsafe { zeroed() };
static PROGRAM: ProgramActions =
    ProgramActions { locked: AtomicBool::new(false), actions: [const { Cell::new(DEFAULT) }; 2] };

impl ProgramActions {
    fn with<T>(&self, signal: c_int, work: impl FnOnce(&Cell<libc::sigaction>) -> T) -> T {
        let set_mask = |mask: u64| {
            let mut before = 0u64;
            // SAFETY: the kernel's signal set is one word, and both pointers are to such a word.
            unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut before, 8) };
            before
        };
        let before = set_mask(u64::MAX);
        while self.locked.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
        }
        let result = work(&self.actions[usize::from(signal == SIGNALS[1])]);
        self.locked.store(false, Ordering::Release);
        set_mask(before);
        result
    }
}

unsafe extern "C" {
    /// The C library's `sigaction`, under the name that nobody replaces.
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// Has `fault` see every segmentation fault first. Only the first call has an effect.
pub fn observe(fault: fn(&Fault) -> Response, stepped: fn()) {
    if OBSERVER.set(Observer { fault, stepped }).is_err() {
        return;
    }
    PROCESS.store(std::process::id(), Ordering::Relaxed);
    for signal in SIGNALS {
        PROGRAM.with(signal, |program| {
            // SAFETY: the cell is locked, and the call only fills it in.
            unsafe { __sigaction(signal, null(), program.as_ptr()) };
            install(signal, &program.get());
        });
    }
}

/// Installs cuvet's handler with the mask and the stack that the program's own expects.
fn install(signal: c_int, program: &libc::sigaction) {
    let kept = program.sa_flags & (libc::SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART);
    let ours =
        libc::sigaction { sa_sigaction: handle as *const () as usize, sa_flags: kept | libc::SA_SIGINFO, ..*program };
    // SAFETY: `handle` has the signature that `SA_SIGINFO` asks for.
    unsafe { __sigaction(signal, &ours, null_mut()) };
}

/// Whether cuvet's handler stands before the program's. In a child of `vfork` it does not, so that the child's changes
/// stay out of the memory that it shares with its parent.
pub fn is_observed(signal: c_int) -> bool {
    SIGNALS.contains(&signal) && PROCESS.load(Ordering::Relaxed) == std::process::id()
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
    let before = PROGRAM.with(signal, |program| match new {
        Some(new) => {
            install(signal, &new);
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
    // SAFETY: the kernel passes a description of the signal, and the interrupted thread's registers to change at will.
    let (address, from_processor, saved) = unsafe {
        ((*info).si_addr() as u64, (*info).si_code > 0, &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs)
    };
    let Some(observer) = OBSERVER.get() else { return };
    if signal == libc::SIGTRAP && from_processor && STEPPING.take() {
        saved[libc::REG_EFL as usize] &= !TRAP_FLAG;
        return keeping_errno(observer.stepped);
    }
    let repeats = signal == libc::SIGSEGV && from_processor;
    if repeats {
        let register = |index: c_int| saved[index as usize] as u64;
        let registers =
            Registers { pc: register(libc::REG_RIP), sp: register(libc::REG_RSP), bp: register(libc::REG_RBP) };
        let is_fatal =
            PROGRAM.with(signal, |program| matches!(program.get().sa_sigaction, libc::SIG_DFL | libc::SIG_IGN));
        let fault = Fault { address, write: saved[libc::REG_ERR as usize] & WRITE_BIT != 0, registers, is_fatal };
        match keeping_errno(|| (observer.fault)(&fault)) {
            Response::Pass => {}
            Response::Retry => return,
            Response::Step => {
                saved[libc::REG_EFL as usize] |= TRAP_FLAG;
                return STEPPING.set(true);
            }
        }
    }
    // SAFETY: the arguments are the kernel's own.
    unsafe { pass_on(signal, info, context, from_processor, repeats) }
}

/// `repeats` says that the signal comes again if the handler returns.
///
/// # Safety
/// The first three arguments are those of a running signal handler.
unsafe fn pass_on(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    from_processor: bool,
    repeats: bool,
) {
    let action = PROGRAM.with(signal, |program| match program.get() {
        once if once.sa_flags & libc::SA_RESETHAND != 0 => program.replace(DEFAULT),
        lasting => lasting,
    });
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: a handler of one argument ignores the other two on this architecture. With the default action back in
    // place, the process dies of the signal when it comes again.
    unsafe {
        match action.sa_sigaction {
            libc::SIG_IGN if !from_processor => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                __sigaction(signal, &DEFAULT, null_mut());
                if !repeats {
                    libc::raise(signal);
                }
            }
            handler => std::mem::transmute::<usize, Handler>(handler)(signal, info, context),
        }
    }
}
