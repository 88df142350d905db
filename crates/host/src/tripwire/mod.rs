//! Watches pages that a correct program may use, in a way that it cannot tell.
//!
//! A tripwire is a protection key, so it stops only a thread that is *armed*, and never another thread or the kernel on
//! another's behalf. An armed thread also has each system call diverted (Linux's syscall user dispatch), and makes it
//! with the keys open. Whatever trips is let through for one instruction, and the thread is then armed again.
//! Where there are no keys, the [`gate`] stands in for them.

mod gate;
mod x86;

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::gate::Stance;
use self::x86::Keys;
use crate::signal::{self, Interrupted};

/// What trips a wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trip {
    Writes,
    Accesses,
}

/// Why no thread can be armed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The system cannot divert system calls.
    Unavailable,
    /// There are no protection keys, and too many threads or pages to do without.
    NoKeys,
    /// A debugger would stop at each trip.
    Debugger,
}

/// A trip takes a few microseconds. So many are allowed at first, and each new wire adds some.
const FIRST_ALLOWANCE: i64 = 1 << 20;
const ALLOWANCE_FOR_A_WIRE: i64 = 2048;
/// How long the absence of a debugger is believed.
const TRACER_PATIENCE: Duration = Duration::from_millis(100);

const SET_SYSCALL_USER_DISPATCH: c_int = 59;
/// The values of a thread's selector, which the kernel reads at each of its system calls.
const DIRECT: u8 = 0;
const DIVERTED: u8 = 1;

/// How long a wait on a wired futex sleeps before it looks again.
const FUTEX_NAP: Duration = Duration::from_millis(1);

enum Lock {
    Keys(Keys),
    Gate,
}

static LOCK: OnceLock<Lock> = OnceLock::new();
static ANY_LAID: AtomicBool = AtomicBool::new(false);
static ALLOWANCE: AtomicI64 = AtomicI64::new(FIRST_ALLOWANCE);
static RAN_OUT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Set when the thread is first armed. The keys are shut only while it says `DIVERTED`.
    static SELECTOR: Cell<Option<&'static AtomicU8>> = const { Cell::new(None) };
    static STEPPING: Cell<bool> = const { Cell::new(false) };
    static LAST_WILL: DisarmAtEnd = const { DisarmAtEnd };
}

/// A thread's last system calls come after its thread-local storage may have gone, so no handler must see them.
struct DisarmAtEnd;

impl Drop for DisarmAtEnd {
    fn drop(&mut self) {
        disarm();
        if has_gate() {
            gate::thread_ends();
        }
    }
}

/// Call it before the process has a second thread, so that every thread inherits open keys.
pub fn prepare(may_use_gate: bool) {
    // SAFETY: switching the diversion off changes nothing, and tells whether the kernel has it.
    let can_divert = unsafe { libc::prctl(SET_SYSCALL_USER_DISPATCH, 0u64, 0u64, 0u64, 0u64) } == 0;
    // Under valgrind it would be valgrind's own calls that are diverted.
    let is_emulated = std::env::var("LD_PRELOAD").is_ok_and(|libraries| libraries.contains("vgpreload"));
    if can_divert && !is_emulated {
        Keys::allocate().map(Lock::Keys).or(may_use_gate.then_some(Lock::Gate)).map(|lock| LOCK.set(lock));
    }
}

pub(crate) fn is_prepared() -> bool {
    LOCK.get().is_some()
}

pub fn has_keys() -> bool {
    matches!(LOCK.get(), Some(Lock::Keys(_)))
}

fn has_gate() -> bool {
    matches!(LOCK.get(), Some(Lock::Gate))
}

/// Shuts or opens the wires for the calling thread, whose system calls must not be diverted at the moment.
fn set_shut(shut: bool) {
    match LOCK.get() {
        Some(Lock::Keys(keys)) => keys.set(shut),
        Some(Lock::Gate) => _ = gate::take(if shut { Stance::Armed } else { Stance::Open }),
        None => {}
    }
}

pub fn obstacle() -> Option<Obstacle> {
    static LAST_LOOK: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
    if !is_prepared() {
        return Some(Obstacle::Unavailable);
    }
    let mut last = LAST_LOOK.lock();
    let look = last.filter(|(at, _)| at.elapsed() < TRACER_PATIENCE).unwrap_or_else(|| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let tracer = status.lines().find_map(|line| line.strip_prefix("TracerPid:"));
        (Instant::now(), tracer.is_some_and(|tracer| tracer.trim() != "0"))
    });
    let is_traced = last.insert(look).1;
    is_traced.then_some(Obstacle::Debugger).or_else(|| (has_gate() && gate::is_jammed()).then_some(Obstacle::NoKeys))
}

/// Makes `pages` readable and writable, with a wire or with none. Returns whether the kernel agreed.
///
/// # Safety
/// The pages hold data, and none is part of a stack.
pub unsafe fn lay(pages: Range<u64>, trip: Option<Trip>) -> bool {
    let Some(lock) = LOCK.get() else { return false };
    if trip.is_some() && ALLOWANCE.load(Relaxed) < FIRST_ALLOWANCE {
        ALLOWANCE.fetch_add(ALLOWANCE_FOR_A_WIRE, Relaxed);
    }
    // SAFETY: the caller's promise.
    let Lock::Keys(keys) = lock else { return unsafe { gate::lay(pages, trip) } };
    let (flags, key) = (libc::PROT_READ | libc::PROT_WRITE, trip.map_or(0, |trip| keys.of(trip)));
    // SAFETY: the caller's promise.
    unsafe { libc::syscall(libc::SYS_pkey_mprotect, pages.start, pages.end - pages.start, flags, key) == 0 }
}

/// Says whether threads are to be armed as they leave cuvet's code.
pub fn set_wanted(wanted: bool) {
    ANY_LAID.store(wanted, Relaxed);
}

/// Whether a thread has gone unarmed because too many harmless accesses had tripped.
pub fn has_run_out() -> bool {
    RAN_OUT.load(Relaxed)
}

/// Whether, for lack of protection keys, wires have stood open while the program ran.
pub fn has_been_blind() -> bool {
    gate::was_blind()
}

/// Whether any wire is laid, and trips are still allowed.
pub fn is_wanted() -> bool {
    if !ANY_LAID.load(Relaxed) {
        return false;
    }
    let has_allowance = ALLOWANCE.load(Relaxed) > 0;
    if !has_allowance {
        RAN_OUT.store(true, Relaxed);
    }
    has_allowance
}

/// Call it in the child of a fork, which has no diversion.
pub fn after_fork() {
    set_wanted(false);
    gate::after_fork();
    disarm();
    SELECTOR.set(None);
}

fn disarm() {
    std::mem::forget(pause());
}

/// For one of cuvet's own threads, while it runs a function of the program's.
pub fn while_armed(run: impl FnOnce()) {
    let count = |change| has_gate().then(|| gate::count_host_function(change));
    count(1);
    pause().arm_at_end();
    run();
    disarm();
    count(-1);
}

/// The calling thread is about to start another, which will arm itself.
pub fn announce_thread() {
    has_gate().then(gate::announce_thread);
}

/// Says whether the calling thread, in cuvet's code, now waits for the device.
pub fn set_waiting(is_waiting: bool) {
    if has_gate() && (is_wanted() || !is_waiting) {
        gate::take(if is_waiting { Stance::Waiting } else { Stance::Open });
    }
}

/// While it lives, the calling thread is not armed.
pub struct Pause {
    rearms: bool,
}

pub fn pause() -> Pause {
    let selector = SELECTOR.get().filter(|selector| selector.load(Relaxed) == DIVERTED);
    if let Some(selector) = selector {
        selector.store(DIRECT, SeqCst);
        set_shut(false);
    }
    Pause { rearms: selector.is_some() }
}

impl Pause {
    /// Has the thread armed when the pause ends, whether or not it was before.
    pub(crate) fn arm_at_end(&mut self) {
        self.rearms = is_wanted() && is_prepared() && (SELECTOR.get().is_some() || divert_system_calls());
        if self.rearms {
            signal::unblock_observed();
            has_gate().then(gate::recount);
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        if self.rearms
            && is_wanted()
            && let Some(selector) = SELECTOR.get()
        {
            set_shut(true);
            selector.store(DIVERTED, SeqCst);
        }
    }
}

fn divert_system_calls() -> bool {
    // The kernel reads it until the thread has ended, which is after its thread-local storage may have gone.
    let selector: &'static AtomicU8 = Box::leak(Box::new(AtomicU8::new(DIRECT)));
    let exempt = signal::restorer();
    _ = LAST_WILL.try_with(|_| ());
    // SAFETY: the selector lasts for ever, and lets every call through until it is changed.
    let status =
        unsafe { libc::prctl(SET_SYSCALL_USER_DISPATCH, 1u64, exempt, x86::RESTORER_BYTES, selector.as_ptr()) };
    SELECTOR.set((status == 0).then_some(selector));
    status == 0
}

/// Keeps a signal handler clear of the wires. The kernel starts each with the keys shut, and puts the interrupted
/// code's back when it returns.
pub(crate) struct InHandler {
    was_armed: bool,
    /// What the interrupted code goes on with, where there is a gate.
    stance: Stance,
}

impl InHandler {
    pub fn begin() -> InHandler {
        if let Some(Lock::Keys(keys)) = LOCK.get() {
            keys.set(false);
        }
        let was_armed = SELECTOR.get().is_some_and(|selector| selector.swap(DIRECT, SeqCst) == DIVERTED);
        InHandler { was_armed, stance: gate::take(Stance::Open) }
    }

    /// `key` is the protection key that refused the access, if one did.
    pub fn is_wire(&self, address: u64, key: Option<u32>) -> bool {
        match (LOCK.get(), key) {
            (Some(Lock::Keys(keys)), Some(key)) => keys.include(key),
            (Some(Lock::Gate), None) if gate::is_wired(address..address.saturating_add(1)) => {
                if self.stance == Stance::Open {
                    gate::force_open();
                }
                true
            }
            _ => false,
        }
    }

    fn resume_with(&mut self, interrupted: &mut Interrupted, shut: bool) {
        match LOCK.get() {
            Some(Lock::Keys(keys)) => keys.set_for(interrupted, shut),
            _ => self.stance = if shut { Stance::Armed } else { Stance::Open },
        }
    }

    /// Returns to the interrupted code with the keys open, and arms it again after one instruction.
    pub fn let_through(&mut self, interrupted: &mut Interrupted) {
        if self.disarm(interrupted) {
            STEPPING.set(true);
            interrupted.set_single_step(true);
        }
    }

    /// Returns whether the thread should be armed again.
    fn disarm(&mut self, interrupted: &mut Interrupted) -> bool {
        self.resume_with(interrupted, false);
        ALLOWANCE.fetch_sub(1, Relaxed);
        std::mem::take(&mut self.was_armed) && is_wanted()
    }

    /// Returns false if the trap is not one that a tripwire asked for.
    pub fn trapped(&mut self, interrupted: &mut Interrupted) -> bool {
        if !(x86::is_back_from_clone(interrupted) || interrupted.is_single_stepping() && STEPPING.take()) {
            return false;
        }
        interrupted.set_single_step(false);
        self.was_armed = is_wanted() && SELECTOR.get().is_some();
        self.resume_with(interrupted, self.was_armed);
        true
    }

    /// Has a diverted system call made after all. Returns false if this thread's calls were not diverted by cuvet.
    pub fn diverted(&mut self, interrupted: &mut Interrupted) -> bool {
        if !self.was_armed {
            return false;
        }
        let [first, second, third, fourth] = interrupted.system_call_arguments().map(|it| it as u64);
        let is_wired =
            |address: u64| gate::is_wired(address..address.saturating_add(size_of::<libc::timespec>() as u64));
        let futex_operation = second as c_int & libc::FUTEX_CMD_MASK;
        let is_futex_wait = matches!(futex_operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
        match interrupted.system_call() {
            libc::SYS_rt_sigreturn => interrupted.jump(signal::restorer()),
            libc::SYS_rt_sigprocmask => signal::change_mask_for(interrupted),
            // A new thread or process would inherit the single step.
            call @ (libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork) => {
                let flags = match call {
                    libc::SYS_clone => Some(first),
                    libc::SYS_clone3 => crate::pages::read_word(first),
                    _ => None,
                };
                if has_gate() && flags.is_some_and(|flags| flags & libc::CLONE_THREAD as u64 != 0) {
                    gate::thread_starts();
                }
                if !(self.disarm(interrupted) && x86::clone_and_trap(interrupted)) {
                    interrupted.repeat_system_call();
                }
            }
            // The gate would stay open for the whole wait. A futex may wake for no reason, so its caller tries again.
            libc::SYS_futex if is_futex_wait && fourth == 0 && is_wired(first) => {
                gate::take(Stance::Armed);
                std::thread::sleep(FUTEX_NAP);
                interrupted.return_from_system_call(0);
            }
            call => {
                let sleeps = matches!(call, libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_sched_yield)
                    || call == libc::SYS_futex && is_futex_wait;
                interrupted.repeat_system_call();
                self.let_through(interrupted);
                // Other threads stay watched while this one sleeps.
                if has_gate() && sleeps && STEPPING.get() && ![first, second, third, fourth].into_iter().any(is_wired) {
                    self.stance = Stance::Armed;
                }
            }
        }
        true
    }
}

impl Drop for InHandler {
    fn drop(&mut self) {
        gate::take(self.stance);
        if let Some(selector) = SELECTOR.get() {
            selector.store(if self.was_armed { DIVERTED } else { DIRECT }, SeqCst);
        }
    }
}
