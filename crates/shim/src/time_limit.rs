//! Writes out the program's buffers when `--timeout` is about to end it, wherever its own threads are stuck.

use std::ffi::c_void;
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cuvet_report::Reporter;

use crate::{dispatch, watch};

const INTERVAL: Duration = Duration::from_millis(25);

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
}

/// For each CUDA call. A program may count on having one thread until its first, but not afterwards.
pub(crate) fn watch() {
    static STARTED: Once = Once::new();
    if let Some(reporter) = watch::reporter().filter(|reporter| reporter.settings().time_limit) {
        STARTED.call_once(|| _ = cuvet_host::threads::spawn_quietly("limit", move || flush_at_limit(reporter)));
    }
}

fn flush_at_limit(reporter: &Reporter) {
    while !reporter.interrupted().load(Relaxed) {
        std::thread::sleep(INTERVAL);
    }
    // SAFETY: these are the C and C++ libraries' own streams, and `std::ostream::flush` takes only its object.
    unsafe {
        libc::fflush(stdout);
        // A `cout` that is not synchronised with C's stream has a buffer of its own.
        let [cout, flush] = [c"_ZSt4cout", c"_ZNSo5flushEv"].map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        // Until it is constructed, it is all zeros.
        if !cout.is_null() && !flush.is_null() && *cout.cast::<usize>() != 0 {
            std::mem::transmute::<*mut c_void, extern "C" fn(*mut c_void)>(flush)(cout);
        }
    }
    dispatch::finish_work(Duration::ZERO);
    reporter.flushed();
}
