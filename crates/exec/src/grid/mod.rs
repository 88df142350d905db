//! One launch: what all its blocks share, whichever host thread runs them.

mod clusters;
mod doubts;
mod objects;
mod output;
mod packing;
mod relay;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use cuvet_fault::{Actor, Cause, Fault};
use cuvet_gap::Construct;
use parking_lot::Mutex;

use crate::access::pitch::PaddingWrites;
use crate::block::Shape;
use crate::code::KernelCode;
use crate::device::children::Requests;
use crate::faults::{Faults, Witness};
use crate::footprint::Footprint;
use crate::overlap::OverlapLog;
use crate::race::{Family, GridRaces};
use crate::{Environment, Kernel, Launch, Memory, OutOfMemory, Outcome, Placement};
pub use clusters::Clusters;
use output::Output;
pub use relay::Relay;

/// As on an H100.
pub const MULTIPROCESSORS: u64 = 132;
const SHARED_PER_MULTIPROCESSOR: u64 = 228 << 10;
pub const CLOCK_MEGAHERTZ: u64 = 1980;
/// The size and the barrier word that cooperative groups keep for a grid.
const WORKSPACE_SIZE: u64 = 256;
const LONGEST_TIME_LIMIT: Duration = Duration::from_secs(24 * 3600);
const REPORT_INTERVAL: Duration = Duration::from_millis(500);
/// An early report names whichever thread a worker met first. A shorter launch waits, and names the same one every time.
const EARLIEST_FAULTS: Duration = Duration::from_secs(2);

pub struct Grid<'a> {
    pub kernel: &'a Kernel,
    pub code: &'a KernelCode,
    pub launch: &'a Launch,
    pub memory: &'a Memory,
    pub environment: &'a dyn Environment,
    pub shape: Arc<Shape>,
    /// Counts the launches of the process.
    pub number: u64,
    /// A block of the executor stands for `pack` of the launch's, each in a row of its own.
    pub blocks: u64,
    pub pack: u32,
    pub clusters: Clusters,
    /// Zero unless the launch is cooperative.
    pub workspace: u64,
    pub vectorised: bool,
    pub races: GridRaces,
    pub relay: Relay,
    pub padding: PaddingWrites,
    pub requests: &'a Requests,
    /// See [`objects::find_contested`].
    contested: Option<Vec<u64>>,
    doubts: doubts::DoubtFlags,
    aborted: AtomicBool,
    output: Mutex<Output>,
    started: Instant,
    next_report: Mutex<Duration>,
    finished_blocks: AtomicU64,
    skipped_nanoseconds: AtomicU64,
    results: Mutex<(Faults, Footprint, OverlapLog)>,
}

pub fn run(
    kernel: &Kernel,
    launch: &Launch,
    environment: &dyn Environment,
    requests: &Requests,
    family: &mut Family,
) -> Outcome {
    let refuse = |what: Construct| {
        let fault = Fault::new(Cause::Unsupported { what }, Actor::default(), 1);
        Outcome { faults: vec![fault], ..Outcome::default() }
    };
    let lanes = launch.block.iter().fold(1u64, |lanes, &size| lanes.saturating_mul(size.into()));
    if !(1..=1024).contains(&lanes) || u64::from(launch.dynamic_shared) > crate::access::windows::MAX_SHARED_SIZE {
        return refuse(Construct::BlockTooLarge);
    }
    let mut run_grid = |launch: &Launch| {
        let outcome = Grid::new(kernel, launch, environment, requests, family).and_then(|grid| {
            let ran = worker::run_all(&grid);
            grid.memory.free(grid.workspace);
            ran.map(|()| grid.outcome(family))
        });
        outcome.unwrap_or_else(|OutOfMemory| refuse(Construct::NoRoomForState))
    };
    if launch.quick { crate::quick::run(kernel, launch, run_grid) } else { run_grid(launch) }
}

/// Where the block with this number in grid order lies in a grid of this size.
#[inline]
pub fn block_index(size: [u32; 3], ordinal: u64) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    if ordinal < width {
        return [ordinal as u32, 0, 0];
    }
    let row = ordinal / width;
    [ordinal % width, row % height, row / height].map(|index| index as u32)
}

impl<'a> Grid<'a> {
    fn new(
        kernel: &'a Kernel,
        launch: &'a Launch,
        environment: &'a dyn Environment,
        requests: &'a Requests,
        family: &mut Family,
    ) -> Result<Grid<'a>, OutOfMemory> {
        static LAUNCHES: AtomicU64 = AtomicU64::new(1);
        let memory = &*kernel.image.memory;
        let mut workspace = 0;
        if launch.cooperative {
            workspace = memory.allocate(WORKSPACE_SIZE, Placement::Device(launch.device))?;
            memory.accept_zeros(workspace, WORKSPACE_SIZE).map_err(|_| OutOfMemory)?;
        }
        let clusters = Clusters::new(launch.cluster.or(kernel.cluster_size()), kernel.code().features);
        let stands_alone = clusters.given.is_none() && family.blocks() == 0;
        let in_family = family.blocks() > 0 || kernel.code().usage.launches;
        let contested = (launch.check_races && !in_family).then(|| objects::find_contested(kernel, launch)).flatten();
        let may_race = launch.check_races && contested.as_ref().is_none_or(|bases| !bases.is_empty());
        let pack = if stands_alone { packing::blocks_per_pack(kernel.code(), launch, may_race) } else { 1 };
        let (blocks, [width, height, depth]) = (launch.blocks() / u64::from(pack), launch.block);
        let mut grid = Grid {
            kernel,
            code: kernel.code(),
            launch,
            memory,
            environment,
            shape: kernel.shape([width, height * pack, depth]),
            number: LAUNCHES.fetch_add(1, Relaxed),
            blocks,
            pack,
            clusters,
            workspace,
            vectorised: !launch.portable && cuvet_isa::x86::has_vector_unit(),
            races: GridRaces::new(kernel.code(), blocks, family, in_family),
            relay: Relay::default(),
            padding: PaddingWrites::default(),
            requests,
            contested,
            doubts: Default::default(),
            aborted: AtomicBool::new(false),
            output: Mutex::default(),
            started: Instant::now(),
            next_report: Mutex::new(REPORT_INTERVAL),
            finished_blocks: AtomicU64::new(0),
            skipped_nanoseconds: AtomicU64::new(0),
            results: Mutex::default(),
        };
        // A lone thread has none to race with.
        if grid.shape.lanes == 1 && !grid.races.spans_blocks {
            grid.contested = Some(Vec::new());
        }
        Ok(grid)
    }

    fn outcome(self, family: &mut Family) -> Outcome {
        self.flush_output();
        let (faults, footprint, overlap) = std::mem::take(&mut *self.results.lock());
        let mut faults = faults.describe(&self);
        let unchecked = self.races.conclude(&self, &mut faults, family);
        let is_steered = self.is_steered_by_unknown();
        faults.extend(self.padding.conclude(&self).into_iter().filter(|_| !is_steered));
        crate::flight::drop_repeated_races(&mut faults);
        // Threads that wait for one that failed an assertion have no fault of their own.
        if faults.iter().any(|fault| matches!(fault.cause, Cause::Assert { .. })) {
            faults.retain(|fault| !matches!(fault.cause, Cause::Deadlock { .. }));
        }
        Outcome {
            faults,
            overlap: overlap.describe(&self.code.sites),
            footprint: if is_steered { Vec::new() } else { footprint.describe(&self.code.sites) },
            unchecked,
            unknown_on_host: None,
            is_steered_by_unknown: is_steered,
            doubts: self.doubts(),
        }
    }

    /// With races checked, blocks that communicate do so one at a time, so that every run sees the same order.
    pub fn is_serial(&self) -> bool {
        self.launch.check_races && (self.code.effects.communicates || self.clusters.cooperate || self.races.in_family)
    }

    #[inline]
    pub fn block_index(&self, ordinal: u64) -> [u32; 3] {
        if let Some(sample) = &self.launch.sample {
            return sample[ordinal as usize];
        }
        match self.clusters.blocks {
            1 => block_index(self.launch.grid, ordinal * u64::from(self.pack)),
            _ => self.clusters.block_index(self.launch.grid, ordinal),
        }
    }

    pub fn actor(&self, witness: Witness) -> Actor {
        let (mut block, mut thread) =
            (self.block_index(witness.block), witness.lane.map(|lane| self.shape.thread(lane.into())));
        if let Some([_, row, _]) = thread.as_mut().filter(|_| self.pack > 1) {
            block[0] += std::mem::take(row);
        }
        Actor { stack: self.code.sites.stack(witness.spot), block, thread }
    }

    /// How far the device's clocks are ahead of the host's, in nanoseconds.
    pub fn skipped_time(&self) -> u64 {
        self.skipped_nanoseconds.load(Relaxed)
    }

    /// Threads that wait in vain while they watch the clock may have a time limit. Rather than wait for it, time jumps
    /// ahead. Says whether a limit could still be ahead.
    fn skip_time(&self) -> bool {
        let skipped = self.skipped_time() + self.skipped_time() / 8 + 10_000_000;
        self.skipped_nanoseconds.store(skipped, Relaxed);
        skipped < LONGEST_TIME_LIMIT.as_nanos() as u64
    }

    /// No further block starts, and those that run stop soon.
    pub fn abort(&self) {
        self.aborted.store(true, Relaxed);
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }

    /// In a long launch, passes on progress, text and faults now and then.
    pub fn report_if_due(&self, faults: &mut Faults) {
        let elapsed = self.started.elapsed();
        if elapsed < REPORT_INTERVAL {
            return;
        }
        let Some(mut due) = self.next_report.try_lock().filter(|due| elapsed >= **due) else { return };
        *due = elapsed + REPORT_INTERVAL;
        self.environment
            .report_progress(self.finished_blocks.load(Relaxed) * u64::from(self.pack), self.launch.blocks());
        self.flush_output();
        if elapsed >= EARLIEST_FAULTS && !faults.is_empty() && self.environment.report_early(&faults.describe(self)) {
            *faults = Faults::default();
        }
    }
}
