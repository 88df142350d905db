//! The program and its descendants. Orphans become the launcher's children, so that none goes astray.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use super::signals;

/// A process that is stuck in the kernel cannot be killed, and the report must not wait for it for ever.
const DYING_TIME: Duration = Duration::from_secs(10);

/// Forks into the front process, which its caller knows and may kill, and the supervisor, which then still ends the
/// program and finishes the report. In the front this waits and returns the supervisor's status.
///
/// The process must have no other thread yet.
pub fn fork_supervisor() -> io::Result<Option<ExitStatus>> {
    let front = process::id();
    signals::install();
    // SAFETY: with one thread, the child may do anything. The other calls take no pointers but to `status`.
    unsafe {
        match libc::fork() {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                signals::serve(front);
                libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
                libc::prctl(libc::PR_SET_PDEATHSIG, signals::ABANDONED);
                if libc::getppid() != front as i32 {
                    libc::raise(signals::ABANDONED);
                }
                Ok(None)
            }
            supervisor => {
                signals::pass_on_to(Some(supervisor as u32));
                let mut status = 0;
                let waited = libc::waitpid(supervisor, &mut status, 0);
                signals::pass_on_to(None);
                if waited < 0 { Err(io::Error::last_os_error()) } else { Ok(Some(ExitStatus::from_raw(status))) }
            }
        }
    }
}

pub fn spawn(mut command: Command) -> io::Result<Child> {
    let launcher = process::id() as i32;
    // SAFETY: these calls take no pointers, and are safe between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() == launcher { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        });
    }
    command.spawn()
}

/// Hands over each child that has ended. Returns whether any is left.
pub fn reap(mut ended: impl FnMut(u32, ExitStatus)) -> bool {
    loop {
        let mut status = 0;
        // SAFETY: `status` is writable.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            0 => return true,
            ..0 => return false,
            pid => ended(pid as u32, ExitStatus::from_raw(status)),
        }
    }
}

/// The process id and name of each of the launcher's children.
pub fn children() -> Vec<(i32, String)> {
    let child = |entry: fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
        (fields.split_whitespace().nth(1)?.parse() == Ok(process::id())).then(|| (pid, name.to_owned()))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

/// Kills one generation after another. Only unreaped children are signalled, so no id can have been reused.
pub fn kill_all() {
    let started = Instant::now();
    while reap(|_, _| {}) && started.elapsed() < DYING_TIME {
        for (pid, _) in children() {
            // SAFETY: the call takes no pointers.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
        thread::sleep(Duration::from_millis(2));
    }
}
