//! The calling thread's stack: its bounds, and a roomier one for when it is small.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use parking_lot::Mutex;

/// Parsing debug info or a module recurses about this deep in an unoptimised build.
const ROOM_NEEDED: u64 = 512 << 10;
const SPARE_SIZE: u64 = 4 << 20;
const GUARD_SIZE: usize = 64 << 10;

thread_local! {
    static BOUNDS: Cell<Option<(u64, u64)>> = const { Cell::new(None) };
    /// The base of the spare stack that this thread is running on, or 0.
    static SPARE: Cell<u64> = const { Cell::new(0) };
}

static IDLE_SPARES: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// The stack that the thread was started with; empty if the C library cannot tell.
pub(crate) fn own_stack() -> Range<u64> {
    let (start, end) = BOUNDS.get().unwrap_or_else(|| {
        let bounds = ask_bounds();
        BOUNDS.set(Some(bounds));
        bounds
    });
    start..end
}

fn ask_bounds() -> (u64, u64) {
    let mut attributes = MaybeUninit::uninit();
    let (mut start, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    // With no limit on its size, the main stack is said to reach down to the heap, which may yet grow.
    let end = start as u64 + size as u64;
    (end - (size as u64).min(1 << 32), end)
}

pub(crate) fn spare_stack() -> Range<u64> {
    match SPARE.get() {
        0 => 0..0,
        base => base..base + SPARE_SIZE,
    }
}

/// Runs `work` with plenty of stack, on a spare one if the thread's own is nearly used up or of unknown size.
#[inline]
pub fn with_room<T>(work: impl FnOnce() -> T) -> T {
    let here = crate::Registers::here().sp;
    let own = own_stack();
    if (own.start + ROOM_NEEDED..own.end).contains(&here) || spare_stack().contains(&here) {
        return work();
    }
    let (mut work, mut result) = (Some(work), None);
    on_spare_stack(&mut || result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work))));
    result.expect("the work has run").unwrap_or_else(|panic| resume_unwind(panic))
}

#[cold]
fn on_spare_stack(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: *mut c_void) {
        // SAFETY: `on_spare_stack` passes the address of its `work`, which outlives this call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let idle = IDLE_SPARES.lock().pop();
    let Some(base) = idle.or_else(map_spare) else { return work() };
    let outer = SPARE.replace(base);
    // SAFETY: the spare stack is mapped, aligned and in use by nobody else, and `run` does not unwind.
    unsafe { call_on_stack((&raw mut work).cast(), run, base + SPARE_SIZE) };
    SPARE.set(outer);
    IDLE_SPARES.lock().push(base);
}

fn map_spare() -> Option<u64> {
    let base = crate::pages::map(SPARE_SIZE as usize)?;
    // SAFETY: the guard is the start of the mapping that was just made.
    unsafe { libc::mprotect(base.cast(), GUARD_SIZE, libc::PROT_NONE) };
    Some(base as u64)
}

/// Keeps a frame pointer and describes it, so that unwinding passes from the new stack to the old.
#[unsafe(naked)]
unsafe extern "C" fn call_on_stack(argument: *mut c_void, function: extern "C" fn(*mut c_void), top: u64) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
