//! Has some blocks of a launch replayed on the CPU, against the GPU's memory as the launch finds it.
//!
//! Where it can, a replay runs beside the program, from a snapshot. It ends before the host is given any result.

mod job;
mod lender;
mod pending;
mod snapshot;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cuvet_abi::In;
use cuvet_fault::{Cause, Fault, Object, ObjectKind, Touched};
use cuvet_ops::{CallId, Error, Handle, MemoryKind, Result};
use cuvet_replay::{Allowance, Coverage, Launch, Replayed, Replayer, Schedule, is_small};

pub(crate) use self::job::Job;
use self::lender::{Contents, Lender};
use self::pending::{Pending, Turn};
pub(crate) use self::snapshot::Scratch;
use self::snapshot::{Marker, Snapshot};
use crate::blocks::PaddedBlock;
use crate::code::KnownKernel;
use crate::driver::{self, despite_capture};
use crate::gpu::{CALL, Gpu, lock};
use crate::launch::{Queued, Shape};
use crate::questions::driver_extent;
use crate::twin::Twin;

/// How long a launch waits for the work before it. That work may be waiting for the host, so the time halves whenever
/// it runs out.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_FOR_EVERY_BLOCK: Duration = Duration::from_secs(30);
/// Each block of a snapshot costs a call.
const MOST_SAVED_BLOCKS: usize = 64;

/// The checks that replays are to make.
#[derive(Clone, Copy)]
pub struct ReplayChecks {
    pub races: bool,
    pub init: bool,
    /// Every block of every launch, on so many threads, in place of a sample.
    pub every_block: Option<usize>,
}

/// What the replays of a process share.
#[derive(Default)]
pub(crate) struct Replays {
    pub pending: Pending,
    allowance: Mutex<Allowance>,
    timeouts: AtomicU32,
    has_left_out: AtomicBool,
    /// Set while the latest work is a launch that lets the next one start early.
    tail: Mutex<Option<Tail>>,
}

impl Replays {
    /// `call` has queued work or waited, so no later launch overlaps an earlier one.
    pub fn end_overlap(&self, call: CallId) {
        lock(&self.tail).take_if(|tail| tail.call != call);
    }
}

/// What a launch accessed after it had let the next one start.
pub(crate) struct Tail {
    call: CallId,
    stream: Handle,
    touched: Vec<Touched>,
}

#[derive(Default)]
pub(crate) struct KernelReplays {
    schedule: Mutex<Schedule>,
    replayer: Mutex<Option<Replayer>>,
    is_independent: OnceLock<bool>,
    is_impossible: AtomicBool,
    /// It has used memory that its snapshot lacked.
    outreaches_snapshots: AtomicBool,
}

/// Whether the work that is on `stream` now ends in time.
fn wait_for(stream: Handle, patience: Duration) -> Result<()> {
    let (marker, started) = (Marker::at_end_of(stream)?, Instant::now());
    let mut state = marker.state();
    while state == Err(Error::NOT_READY) && started.elapsed() < patience {
        std::thread::yield_now();
        state = marker.state();
    }
    state
}

impl Job {
    /// `arguments` has a pointer to each.
    pub fn new(known: &Arc<KnownKernel>, twin: &Arc<Twin>, shape: Shape, arguments: &[In<u8>]) -> Job {
        let mut parameters = Vec::new();
        for (&(offset, size), argument) in twin.plan.parameters.iter().zip(arguments) {
            parameters.resize(offset as usize, 0);
            parameters.extend(argument.slice(size as usize).unwrap_or_default());
        }
        let launch = Launch {
            dynamic_shared: shape.shared,
            cooperative: shape.is_cooperative(),
            stack_limit: if twin.plan.is_recursive { twin.context.programs_stack_limit() } else { u32::MAX >> 1 },
            ..Launch::new(shape.grid, shape.block, parameters)
        };
        Job { call: CALL.get(), known: known.clone(), twin: twin.clone(), launch }
    }
}

impl Gpu {
    /// Comes just before the launch, or the making of a graph's node. `arguments` has a pointer to each.
    pub(crate) fn replay(
        &'static self,
        known: &Arc<KnownKernel>,
        twin: &Arc<Twin>,
        shape: Shape,
        arguments: &[In<u8>],
    ) {
        let (Some(checks), replays) = (self.config.replay, &known.replays) else { return };
        let ahead = lock(&self.replays.tail).take();
        if replays.is_impossible.load(Relaxed) || shape.grid.contains(&0) {
            return;
        }
        if shape.queued.is_some_and(|queued| queued.has_clusters) {
            return self.note_coverage(known, Coverage::Impossible);
        }
        // Any use of a stream could end a capture that another thread has begun.
        let queued = shape.queued.filter(|_| self.captures.load(Relaxed) == 0);
        let can_afford = |cost| lock(&self.replays.allowance).take(cost, is_small(shape.grid, shape.block));
        let stream = queued.map_or(Handle::NULL, |queued| queued.stream).0;
        let is_due = checks.every_block.is_some()
            || lock(&replays.schedule).is_due([shape.grid, shape.block], stream, can_afford);
        let mut footprint = Some(Vec::new());
        if is_due {
            let job = Job::new(known, twin, shape, arguments);
            match queued {
                Some(queued) => footprint = despite_capture(|| self.replay_launch(job, checks, queued, ahead)),
                None => self.replay_blindly(job, checks),
            }
        } else {
            self.note_coverage(known, Coverage::Part);
        }
        if replays.is_independent.get() == Some(&true) && footprint.is_some() {
            (self.config.observer)().independent_launch(CALL.get(), footprint);
        }
    }

    /// Gives the bytes that the replay accessed, or `None` if the checker is to be told them later.
    fn replay_launch(
        &'static self,
        mut job: Job,
        checks: ReplayChecks,
        queued: Queued,
        ahead: Option<Tail>,
    ) -> Option<Vec<Touched>> {
        let observer = (self.config.observer)();
        let is_independent = || job.with_replayer(checks, |replayer| replayer.is_independent()) == Some(true);
        let is_traced = checks.races
            && observer.wants_footprint(job.call)
            && job.known.replays.is_independent.get().copied().unwrap_or_else(is_independent);
        let ahead = ahead.filter(|ahead| queued.overlaps_previous && ahead.stream == queued.stream);
        (job.launch.record_footprint, job.launch.overlaps_previous) = (is_traced, ahead.is_some());

        let unwritten = observer.unwritten();
        if let Some((snapshot, marker)) = self.save_for(&job, checks, queued.stream, &unwritten) {
            let lender = Lender::new(self, job.twin.clone(), Contents::Saved(snapshot), unwritten);
            is_traced.then(|| observer.independent_launch(job.call, None));
            self.replay_beside(job, checks, lender, Some(marker));
            return (!is_traced).then(Vec::new);
        }
        if self.await_earlier_work(checks, queued.stream).is_err() {
            self.replay_blindly(job, checks);
            return Some(Vec::new());
        }
        // The host may be about to use what the kernel does.
        job.launch.record_footprint = checks.races;
        let mut replayed = job.run(checks, Lender::new(self, job.twin.clone(), Contents::Live, unwritten));
        self.replays.pending.finish();
        job.report(self, &mut replayed);
        if let Some(ahead) = ahead {
            observer.overlapped((ahead.call, &ahead.touched), (job.call, &replayed.overlap.early));
        }
        let tail = Tail { call: job.call, stream: queued.stream, touched: replayed.overlap.late };
        *lock(&self.replays.tail) = Some(tail).filter(|tail| !tail.touched.is_empty());
        Some(replayed.footprint)
    }

    fn await_earlier_work(&self, checks: ReplayChecks, stream: Handle) -> Result<()> {
        let patience = if checks.every_block.is_some() { PATIENCE_FOR_EVERY_BLOCK } else { PATIENCE };
        let result = wait_for(stream, patience / (1u32 << self.replays.timeouts.load(Relaxed).min(12)));
        self.replays.timeouts.fetch_add((result == Err(Error::NOT_READY)).into(), Relaxed);
        result
    }

    /// The live blocks that the kernel is likely to use. `None` if there are many.
    fn blocks_in_reach(&self, job: &Job) -> Option<Vec<PaddedBlock>> {
        let blocks = lock(&self.blocks);
        let mut reached: Vec<_> = match job.twin.plan.loads_pointers {
            true => blocks.live().filter(|it| it.context == job.known.context).take(MOST_SAVED_BLOCKS + 1).collect(),
            false => job.words().filter_map(|word| blocks.meant_by(word)).filter(|block| !block.freed).collect(),
        };
        reached.sort_unstable_by_key(|block| block.base);
        reached.dedup_by_key(|block| block.base);
        (reached.len() <= MOST_SAVED_BLOCKS).then_some(reached)
    }

    /// `None` if the launch must wait for its replay.
    fn save_for(
        &'static self,
        job: &Job,
        checks: ReplayChecks,
        stream: Handle,
        unwritten: &[std::ops::Range<u64>],
    ) -> Option<(Snapshot, Marker)> {
        let Job { known, twin, launch, .. } = job;
        // A stack that overflows ends the context, and with it the snapshot.
        let is_urgent = twin.plan.is_recursive || twin.plan.lets_next_start || launch.overlaps_previous;
        let can_wait = checks.every_block.is_none() && !known.replays.outreaches_snapshots.load(Relaxed);
        (can_wait && !is_urgent && self.sees_end_of(known.context)).then_some(())?;
        // The host can read results in memory that it shares without any call.
        let blocks = self.blocks_in_reach(job).filter(|all| all.iter().all(|it| it.kind == MemoryKind::Device))?;
        let is_foreign = |word: u64| lock(&self.blocks).around(word).is_none() && driver_extent(word).is_some();
        let is_shared =
            |variable: &Object| driver_extent(variable.base).is_some_and(|it| it.kind != MemoryKind::Device);
        let can_save = !job.words().any(is_foreign) && !twin.variables.iter().any(is_shared);
        (can_save && self.replays.pending.make_room(1)).then_some(())?;
        Snapshot::queue(&twin.context, stream, blocks, &twin.variables, unwritten)
    }

    /// For a launch whose memory cannot be read as it will be. What depends on no data is still checked.
    fn replay_blindly(&'static self, mut job: Job, checks: ReplayChecks) {
        let blocks = lock(&self.blocks);
        let given = job.words().filter_map(|word| blocks.meant_by(word)).collect();
        drop(blocks);
        job.launch.record_footprint = false;
        let lender = Lender::new(self, job.twin.clone(), Contents::Unknown(given), Vec::new());
        if checks.every_block.is_none() && self.replays.pending.make_room(1) {
            return self.replay_beside(job, checks, lender, None);
        }
        job.report(self, &mut job.run(checks, lender));
    }

    fn replay_beside(&'static self, job: Job, checks: ReplayChecks, lender: Lender, marker: Option<Marker>) {
        let observer = (self.config.observer)();
        observer.replay_is_pending(job.call);
        let call = job.call;
        let replay = move |turn: &Turn| {
            let arrival = turn.await_stream();
            if !is_small(job.launch.grid, job.launch.block) {
                self.note_coverage(&job.known, Coverage::Part);
            }
            let mut replayed = match arrival {
                Ok(()) => despite_capture(|| job.run(checks, lender)),
                Err(_) => Replayed::nothing(Coverage::Part),
            };
            turn.await_earlier_replays();
            // A finding's diagnosis may ask about kernels and memory.
            let is_current = driver::cuCtxPushCurrent_v2(job.known.context).is_ok();
            job.report(self, &mut replayed);
            is_current.then(|| driver::get(driver::cuCtxPopCurrent_v2));
            if job.launch.record_footprint {
                observer.footprint(job.call, replayed.footprint);
            }
        };
        self.replays.pending.start(call, marker, move |turn| {
            if catch_unwind(AssertUnwindSafe(|| replay(&turn))).is_err() {
                observer.panicked();
            }
        });
    }

    /// Replays a graph's kernel that was given blocks which have been freed since. Its twin has their old bounds.
    pub(crate) fn replay_stale_node(&'static self, job: &Job, freed: &[PaddedBlock]) {
        let checks = ReplayChecks { races: false, init: false, every_block: None };
        let checks = self.config.replay.map_or(checks, |own| ReplayChecks { init: own.init, ..checks });
        let replayed = job.run(checks, Lender::new(self, job.twin.clone(), Contents::Live, Vec::new()));
        let Some(fault) = replayed.stray else { return };
        let (Cause::WildAddress { access, .. } | Cause::OutOfBounds { access, .. }) = fault.cause else { return };
        if let Some(block) = freed.iter().find(|block| access.address.wrapping_sub(block.base) < block.size) {
            let object =
                Object { kind: ObjectKind::Allocation { parameter: None }, base: block.base, size: block.size };
            let fault = Fault { cause: Cause::UseAfterFree { access, object }, ..fault };
            (self.config.observer)().faults(job.call, vec![fault]);
        }
    }
}
