//! Starts cuvet's own threads, and tells them from the program's by their names.

use std::fs;
use std::path::{Path, PathBuf};

/// The name of each of cuvet's threads begins with this.
pub const OWN_PREFIX: &str = "cuvet";

const WORKER_STACK: usize = 16 << 20;

pub const FOLDER: &str = "/proc/self/task";

/// The folder of each thread. A signal handler may ask, so the C library's allocator is not used.
pub fn all() -> Vec<PathBuf> {
    let Ok(folder) = fs::File::open(FOLDER) else { return Vec::new() };
    let (mut buffer, mut threads) = (Vec::with_capacity(4096), Vec::new());
    let mut entries = rustix::fs::RawDir::new(folder, buffer.spare_capacity_mut());
    while let Some(Ok(entry)) = entries.next() {
        let name = entry.file_name().to_str().ok().filter(|name| !name.starts_with('.'));
        threads.extend(name.map(|name| Path::new(FOLDER).join(name)));
    }
    threads
}

pub fn is_programs(thread: &Path) -> bool {
    thread.ends_with(std::process::id().to_string())
        || fs::read_to_string(thread.join("comm")).is_ok_and(|name| !name.starts_with(OWN_PREFIX))
}

/// Starts a thread that takes none of the signals meant for the program.
pub fn spawn_quietly(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // SAFETY: the sets are plain data that these calls fill in, and the thread's own mask and name are put back.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        // A thread starts with its parent's name, and must at no moment pass for one of the program's.
        let mut own_name = [0u8; 16];
        libc::prctl(libc::PR_GET_NAME, own_name.as_mut_ptr());
        libc::prctl(libc::PR_SET_NAME, format!("{OWN_PREFIX}-{name}\0").as_ptr());
        let spawned = std::thread::Builder::new().stack_size(WORKER_STACK).spawn(body);
        libc::prctl(libc::PR_SET_NAME, own_name.as_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned.map(drop)
    }
}
