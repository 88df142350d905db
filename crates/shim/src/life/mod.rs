//! The shim's life inside the program: its start, the libraries that arrive, faults, forks and the end.

mod children;
mod heap;
mod io;
mod runtimes;
mod signals;
mod threads;
mod x86;

use std::ffi::{c_int, c_long, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use cuvet_host::pages::keeping_errno;
use cuvet_host::{OwnCode, image, tripwire};

use crate::{dispatch, watch};

/// The program's heap may be corrupt, and its allocator may be the very thing that called in.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static USED_CUDA: AtomicBool = AtomicBool::new(false);
static OWN_SPAN: OnceLock<std::ops::Range<u64>> = OnceLock::new();
static ORPHANED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static mut environ: *const *const std::ffi::c_char;
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    safe fn mi_option_set(option: c_int, value: c_long);
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = __gmon_start__;

/// The C library's start-up code calls this profiling hook from every executable and library, just before that
/// object's constructors. It is the one moment at which a new static runtime is mapped and has not been called yet.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static STARTED: Once = Once::new();
    // A library that asks to be initialised first, as valgrind's does, comes before the C library has the environment.
    // SAFETY: until the first call has ended there is no other thread to change the pointer.
    if !STARTED.is_completed() && unsafe { environ }.is_null() {
        return;
    }
    shielded("start-up", || {
        STARTED.call_once(start);
        runtimes::enter_new();
        OWN_SPAN.get_or_init(|| image::own().map_or(0..0, |own| own.span.clone()));
    });
}

fn start() {
    std::panic::set_hook(Box::new(watch::note_panic));
    if watch::connect().is_none() {
        return;
    }
    let libraries = watch::reporter().and_then(|reporter| reporter.settings().libraries.as_ref());
    libraries.and_then(|folder| children::remember(folder.as_os_str().as_encoded_bytes()));
    // A long launch would otherwise see the shadow of the last one returned to the system, and fault it all in again.
    const OPTION_PURGE_DELAY: c_int = 15;
    const KEPT_MILLISECONDS: c_long = 10_000;
    mi_option_set(OPTION_PURGE_DELAY, KEPT_MILLISECONDS);
    io::resolve_all();
    threads::resolve();
    if watch::reporter().is_some_and(|reporter| reporter.settings().checks.race) {
        // The gate closes pages, which would stop a GPU too.
        tripwire::prepare(!watch::on_gpu());
    }
    signals::observe();
    // SAFETY: the handlers are functions of this library, which is never unloaded.
    unsafe {
        // The first exit handler to be registered runs last, after the destructors of every library.
        on_exit(at_exit, std::ptr::null_mut());
        libc::pthread_atfork(None, None, Some(in_child));
    }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    /// How long work that the program never waited for may go on, so that its faults are found.
    const PATIENCE: Duration = Duration::from_secs(2);
    shielded("exit", || {
        let checker = watch::checker()?;
        checker.at_exit(status, dispatch::finish_work(PATIENCE));
        Some(())
    });
}

extern "C" fn in_child() {
    tripwire::after_fork();
    cuvet_host::signal::after_fork();
    if USED_CUDA.load(Ordering::Relaxed) && !ORPHANED.swap(true, Ordering::Relaxed) {
        watch::checker().into_iter().for_each(|checker| checker.after_fork());
    }
}

pub(crate) fn note_cuda_use() {
    if !USED_CUDA.load(Ordering::Relaxed) {
        USED_CUDA.store(true, Ordering::Relaxed);
    }
}

/// Whether this is a fork of a process that had used CUDA. The device's threads are gone and any lock may be held for
/// ever, so nothing of cuvet's may run. CUDA itself refuses such a child too.
pub(crate) fn is_orphaned() -> bool {
    ORPHANED.load(Ordering::Relaxed)
}

/// Runs cuvet's own code with room on the stack, and with no panic or `errno` reaching the program.
fn shielded<T>(name: &str, work: impl FnOnce() -> T) -> Option<T> {
    let _own_code = OwnCode::enter();
    keeping_errno(|| (!is_orphaned()).then(|| cuvet_host::with_room(|| unwinding_stopped(name, work)))?)
}

/// As [`shielded`], for a signal handler or a function that one may call. It does nothing where cuvet's own code has
/// been interrupted, since that may hold any lock.
fn from_program<T>(name: &str, work: impl FnOnce() -> T) -> Option<T> {
    let _own_code = OwnCode::from_program().filter(|_| !is_orphaned())?;
    keeping_errno(|| cuvet_host::with_room_in_hook(|| unwinding_stopped(name, work)))
}

fn unwinding_stopped<T>(name: &str, work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).inspect_err(|_| watch::panicked(name)).ok()
}

/// Whether a hook was called by cuvet itself, perhaps on one of the device's threads.
fn is_own(return_address: u64) -> bool {
    OWN_SPAN.get().is_none_or(|span| span.contains(&return_address))
}

/// The definition of `name` that the program would use without cuvet; null if there is none.
fn next(name: &std::ffi::CStr) -> *mut c_void {
    // SAFETY: it only looks a name up.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// AddressSanitizer refuses to start unless it is the first library, and the shim comes before it.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const std::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
