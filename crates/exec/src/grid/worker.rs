//! Spreads a grid's blocks over host threads, and switches between blocks that wait for each other.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Grid, MULTIPROCESSORS, SHARED_PER_MULTIPROCESSOR};
use crate::OutOfMemory;
use crate::block::{Pause, ThreadBlock};
use crate::x86::DefaultFloatMode;

/// A launch that is expected to take less is not worth starting threads for.
const WORTH_THREADS: Duration = Duration::from_micros(200);
/// Blocks are claimed in batches that take about this long.
const BATCH_TIME: Duration = Duration::from_micros(100);
/// How long all must be stuck, with nothing outside able to help, before it is a deadlock.
const DEADLOCK_GRACE: Duration = Duration::from_millis(300);
const NAP: Duration = Duration::from_micros(100);
/// After this long, a helper stays in a relay only if so many threads' worth of work gets done.
const RELAY_TRIAL: Duration = Duration::from_millis(5);
const LEAST_RELAY_GAIN: f64 = 1.15;
/// With several threads, a block most likely waits for one that is running now, so it tries again first.
const RETRIES: u32 = 64;

#[derive(Default)]
struct Crew<'a> {
    next_block: AtomicU64,
    working: AtomicUsize,
    stuck: AtomicUsize,
    out_of_memory: AtomicBool,
    /// In a relay, the blocks that wait go with the turn.
    baton: Mutex<Suspended<'a>>,
}

#[derive(Default)]
struct Suspended<'a>(VecDeque<Box<ThreadBlock<'a>>>);

// SAFETY: a block's pointers lead to its own memory and the grid's, and one thread at a time has it.
unsafe impl Send for Suspended<'_> {}

pub(super) fn run_all(grid: &Grid) -> Result<(), OutOfMemory> {
    let crew = Crew::default();
    let waits_throughout = grid.launch.cooperative || grid.races.in_family;
    let threads = if grid.is_serial() && waits_throughout || grid.clusters.cooperate {
        1
    } else {
        grid.launch.threads.clamp(1, grid.blocks.clamp(1, 1 << 16) as usize)
    };
    if threads == 1 {
        Worker::new(grid, &crew, 1).work(Some(&mut || {}));
    } else {
        std::thread::scope(|scope| {
            let mut helpers = threads - 1;
            let expected = grid.kernel.time_per_block().saturating_mul(grid.blocks.min(u32::MAX.into()) as u32);
            let mut call_helpers = || {
                if helpers > 0 && expected.max(grid.started.elapsed()) >= WORTH_THREADS {
                    for _ in 0..std::mem::take(&mut helpers) {
                        // If no thread can be had, the others do its share.
                        let builder = std::thread::Builder::new().name("cuvet-blocks".into());
                        builder.spawn_scoped(scope, || Worker::new(grid, &crew, threads).work(None)).ok();
                    }
                }
            };
            Worker::new(grid, &crew, threads).work(Some(&mut call_helpers));
        });
        // A launch that is aborted may leave blocks with the turn.
        let left = std::mem::take(&mut crew.baton.lock().0);
        left.into_iter().for_each(|block| retire(grid, *block, threads));
    }
    grid.kernel.note_time_per_block(grid.started.elapsed().div_f64(grid.blocks.max(1) as f64));
    if crew.out_of_memory.load(Relaxed) { Err(OutOfMemory) } else { Ok(()) }
}

struct Worker<'a, 'c> {
    grid: &'a Grid<'a>,
    crew: &'c Crew<'a>,
    threads: usize,
    /// Its blocks take turns with those of other threads.
    is_in_relay: bool,
    /// In a relay, the next block to start, while this thread has the turn.
    next_in_turn: Option<u64>,
    /// The batch of blocks that this thread has claimed, and those of them that it has not started.
    batch: Range<u64>,
    unstarted: Range<u64>,
    claimed_at: Instant,
    #[allow(clippy::vec_box, reason = "blocks are large, and move between the two lists")]
    spare: Vec<Box<ThreadBlock<'a>>>,
    suspended: VecDeque<Box<ThreadBlock<'a>>>,
    /// How many suspended blocks in a row were resumed in vain.
    futile: usize,
    stuck_since: Option<Instant>,
}

impl<'a, 'c> Worker<'a, 'c> {
    fn new(grid: &'a Grid<'a>, crew: &'c Crew<'a>, threads: usize) -> Worker<'a, 'c> {
        let (spare, suspended) = Default::default();
        Worker {
            grid,
            crew,
            threads,
            is_in_relay: threads > 1 && grid.is_serial(),
            next_in_turn: None,
            batch: 0..0,
            unstarted: 0..0,
            claimed_at: grid.started,
            spare,
            suspended,
            futile: 0,
            stuck_since: None,
        }
    }

    /// Only the launch's own thread can call helpers.
    fn work(mut self, mut call_helpers: Option<&mut dyn FnMut()>) {
        let _mode = DefaultFloatMode::enter();
        self.crew.working.fetch_add(1, Relaxed);
        // As many blocks as a GPU holds at once may wait for each other.
        let shared: u64 = (0..self.grid.code.shared.len()).map(|index| self.grid.shared_size(index)).sum();
        let by_shared = (SHARED_PER_MULTIPROCESSOR / shared.max(1)).clamp(1, 32) as usize;
        let residents = MULTIPROCESSORS as usize * (2048 / self.grid.shape.lanes).min(by_shared);
        let mut wants_new_block = true;
        while !self.grid.is_aborted() {
            let starts =
                wants_new_block && self.suspended.len() < residents && self.next_in_turn != Some(self.grid.blocks);
            if starts && self.is_in_relay && !self.pass_turn(call_helpers.is_none()) {
                break;
            }
            let new = if starts { self.start_block(&mut call_helpers) } else { None };
            let Some(mut block) = new.or_else(|| self.suspended.pop_front()) else { break };
            if self.next_in_turn.is_some() || !self.is_in_relay && self.grid.is_serial() {
                self.grid.relay.note_suspended(!self.suspended.is_empty());
            }
            let mut pause = block.resume();
            for _ in (0..RETRIES).take_while(|_| self.threads > 1 && !self.is_in_relay) {
                if pause != (Pause::Suspended { idle: true }) {
                    break;
                }
                pause = block.resume();
            }
            block.checks.races.pause(pause);
            if self.is_in_relay && self.next_in_turn.is_none() {
                block.checks.races.take_turn();
                (self.suspended, self.next_in_turn) =
                    (std::mem::take(&mut self.crew.baton.lock().0), Some(block.ordinal + 1));
            }
            if self.grid.clusters.cooperate {
                block.pause_in_cluster(pause);
            }
            let in_vain = pause == (Pause::Suspended { idle: true }) && block.is_going_in_circles();
            if pause == Pause::Finished {
                block.started = block.started.filter(|_| self.grid.launch.sample.is_none());
                self.spare.push(block);
                wants_new_block = self.suspended.is_empty();
            } else {
                // The blocks of a cooperative launch wait for each other as a matter of course.
                if block.spin.polls_host_memory || block.spin.polls_memory && !self.grid.launch.cooperative {
                    self.grid.environment.note_polling();
                }
                self.suspended.push_back(block);
                wants_new_block = true;
            }
            self.watch_for_deadlock(in_vain, residents);
        }
        self.finish();
    }

    /// Says whether this thread should take another block. A helper that mostly waits only slows the others.
    fn pass_turn(&mut self, is_helper: bool) -> bool {
        let relay = &self.grid.relay;
        if let Some(next) = self.next_in_turn.take() {
            relay.note_suspended(!self.suspended.is_empty());
            self.crew.baton.lock().0 = std::mem::take(&mut self.suspended);
            (self.futile, self.stuck_since) = (0, None);
            relay.pass_to(next);
        }
        let (elapsed, crew) = (self.grid.started.elapsed(), self.crew.working.load(Relaxed) as f64);
        !is_helper || elapsed < RELAY_TRIAL || crew - relay.waited().div_duration_f64(elapsed) > LEAST_RELAY_GAIN
    }

    fn start_block(&mut self, call_helpers: &mut Option<&mut dyn FnMut()>) -> Option<Box<ThreadBlock<'a>>> {
        if self.unstarted.is_empty() {
            self.close_batch();
            call_helpers.iter_mut().for_each(|call| call());
            self.claim_batch();
        }
        let ordinal = self.unstarted.next()?;
        let Ok(mut block) = self
            .spare
            .pop()
            .map_or_else(|| ThreadBlock::new(self.grid, self.grid.kernel.take_registers(&self.grid.shape)), Ok)
        else {
            self.crew.out_of_memory.store(true, Relaxed);
            self.grid.abort();
            return None;
        };
        block.start(ordinal, self.batch.start);
        if self.is_in_relay {
            block.checks.races.run_ahead();
        }
        Some(block)
    }

    fn close_batch(&mut self) {
        let batch = std::mem::replace(&mut self.batch, self.unstarted.clone());
        if let Some(block) = self.spare.last_mut().filter(|_| !batch.is_empty()) {
            self.grid.finished_blocks.fetch_add(batch.end - batch.start, Relaxed);
            block.checks.races.close_batch(batch.clone());
            if batch.end < self.grid.blocks {
                block.poll_environment(Default::default());
            }
        }
        self.batch = batch;
    }

    fn claim_batch(&mut self) {
        let left = self.grid.blocks.saturating_sub(self.crew.next_block.load(Relaxed));
        let before = self.batch.end - self.batch.start;
        let mut size = 1;
        if left > 1 {
            let quick = std::mem::replace(&mut self.claimed_at, Instant::now()).elapsed() < BATCH_TIME;
            // Blocks that wait for their predecessors are best claimed one by one.
            let most = if self.threads > 1 && self.grid.code.effects.communicates {
                1
            } else {
                left / (2 * self.threads as u64)
            };
            size = if quick { before * 2 } else { before * 3 / 4 }.min(most).max(1);
        }
        let start = self.crew.next_block.fetch_add(size, Relaxed).min(self.grid.blocks);
        self.batch = start..(start + size).min(self.grid.blocks);
        self.unstarted = self.batch.clone();
    }

    fn watch_for_deadlock(&mut self, in_vain: bool, residents: usize) {
        self.futile = if in_vain { self.futile + 1 } else { 0 };
        let next = || self.next_in_turn.unwrap_or_else(|| self.crew.next_block.load(Relaxed));
        let all_started = || self.unstarted.is_empty() && next() >= self.grid.blocks;
        if self.futile == 0
            || self.futile < self.suspended.len()
            || !(self.suspended.len() >= residents || all_started())
        {
            if self.futile == 0 && self.stuck_since.take().is_some() {
                self.crew.stuck.fetch_sub(1, Relaxed);
            }
            return;
        }
        self.futile = 1;
        let since = self.stuck_since.get_or_insert_with(|| {
            self.crew.stuck.fetch_add(1, Relaxed);
            Instant::now()
        });
        let host_visible = self.suspended.iter().any(|block| block.spin.polls_host_memory);
        let timed = self.suspended.iter().any(|block| block.spin.reads_clock);
        let Some(first) = self.suspended.iter_mut().min_by_key(|block| block.ordinal) else { return };
        if !self.is_in_relay && self.crew.stuck.load(Relaxed) < self.crew.working.load(Relaxed)
            || self.grid.environment.others_may_write(host_visible)
        {
            *since = Instant::now();
        } else if since.elapsed() > DEADLOCK_GRACE && !(timed && self.grid.skip_time()) {
            return first.report_deadlock();
        }
        first.poll_environment_while_suspended();
        std::thread::sleep(NAP);
    }

    fn finish(self) {
        if self.stuck_since.is_some() {
            self.crew.stuck.fetch_sub(1, Relaxed);
        }
        self.crew.working.fetch_sub(1, Relaxed);
        self.spare.into_iter().chain(self.suspended).for_each(|block| retire(self.grid, *block, self.threads));
    }
}

fn retire(grid: &Grid, ThreadBlock { regs, faults, checks, .. }: ThreadBlock, threads: usize) {
    checks.races.retire();
    let mut results = grid.results.lock();
    results.0.absorb(faults);
    results.1.absorb(checks.footprint);
    results.2.absorb(checks.overlap);
    grid.kernel.return_registers(regs, threads);
}
