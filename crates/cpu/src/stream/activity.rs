//! Tells whether anything in the process could still release a kernel that spins.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Point;
use super::queue::THREAD_PREFIX;

/// How long nothing must move, which is far longer than it takes a woken thread to run.
const STILLNESS: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(crate) struct Activity {
    /// The program's threads that wait for the device.
    waiting: AtomicU64,
    /// The jobs that workers are running.
    running: AtomicU64,
    /// Counts the changes to both.
    changes: AtomicU64,
}

pub(super) struct Counted<'a> {
    count: &'a AtomicU64,
    changes: &'a AtomicU64,
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
        self.changes.fetch_add(1, Relaxed);
    }
}

/// Since when one launch has seen no change, and the count of changes then.
#[derive(Default)]
pub(crate) struct Stall(Mutex<Option<(Instant, u64)>>);

impl Activity {
    fn count<'a>(&'a self, count: &'a AtomicU64) -> Counted<'a> {
        count.fetch_add(1, Relaxed);
        self.changes.fetch_add(1, Relaxed);
        Counted { count, changes: &self.changes }
    }

    pub(super) fn running(&self) -> Counted<'_> {
        self.count(&self.running)
    }

    /// Blocks one of the program's threads.
    pub fn wait_for(&self, points: impl IntoIterator<Item = Point>) {
        for point in points.into_iter().filter(|point| !point.is_reached()) {
            let _waiting = self.count(&self.waiting);
            point.wait();
        }
    }

    /// False once the asking launch is all that runs, and every thread of the program has long waited for the device.
    pub fn anything_else_can_run(&self, stall: &Stall) -> bool {
        let changes = self.changes.load(Relaxed);
        let mut stall = stall.0.lock();
        match *stall {
            Some((since, seen)) if seen == changes && since.elapsed() < STILLNESS => return true,
            Some((_, seen)) if seen == changes && self.running.load(Relaxed) <= 1 => {
                if program_threads().is_some_and(|threads| threads <= self.waiting.load(Relaxed)) {
                    return false;
                }
            }
            _ => {}
        }
        *stall = Some((Instant::now(), changes));
        true
    }
}

fn program_threads() -> Option<u64> {
    let main_thread = std::process::id().to_string();
    let is_programs = |task: &std::fs::DirEntry| {
        task.file_name() == main_thread.as_str()
            || !std::fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.starts_with(THREAD_PREFIX))
    };
    Some(std::fs::read_dir("/proc/self/task").ok()?.flatten().filter(is_programs).count() as u64)
}
