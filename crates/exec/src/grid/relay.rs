//! Lets blocks that communicate use several threads, and still meet each other in the order that one thread gives.
//!
//! Until it uses global memory that another block may share with a write, a block's timing cannot show.
//! So it runs that far ahead of its turn, and the race check's part that involves other blocks is put off until then.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::Grid;

const SPINS: u32 = 256;
const YIELDING: Duration = Duration::from_millis(1);
const NAP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub struct Relay {
    /// The block that may go on.
    turn: AtomicU64,
    /// Another block than the one in turn waits for others. It is kept on one thread too.
    has_suspended: AtomicBool,
    /// By all threads together.
    waited_nanoseconds: AtomicU64,
}

impl Relay {
    pub fn is_turn_of(&self, block: u64) -> bool {
        self.turn.load(Acquire) == block
    }

    pub(super) fn pass_to(&self, block: u64) {
        self.turn.store(block, Release);
    }

    pub(super) fn note_suspended(&self, has_suspended: bool) {
        self.has_suspended.store(has_suspended, Relaxed);
    }

    pub fn has_suspended(&self) -> bool {
        self.has_suspended.load(Relaxed)
    }

    pub(super) fn waited(&self) -> Duration {
        Duration::from_nanos(self.waited_nanoseconds.load(Relaxed))
    }

    pub fn await_turn(&self, block: u64, grid: &Grid) {
        if self.is_turn_of(block) {
            return;
        }
        let started = Instant::now();
        for round in 0u32.. {
            match round {
                _ if self.is_turn_of(block) || grid.is_aborted() => break,
                ..SPINS => std::hint::spin_loop(),
                _ if started.elapsed() < YIELDING => std::thread::yield_now(),
                _ => std::thread::sleep(NAP),
            }
        }
        self.waited_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
    }
}
