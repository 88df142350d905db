//! Runs some blocks of a GPU's launch on the CPU executor, for the checks that only the executor makes.
//! It reads the GPU's memory, as the launch finds it, through a [`Backing`]. What it writes is thrown away.
//!
//! CUDA may run blocks in any order, so those of a sample may as well have been the first. Whatever race or misused
//! barrier they meet is one that the real launch can meet.

mod schedule;

use std::sync::Arc;
use std::time::Duration;

pub use cuvet_exec::sample::is_small;
pub use cuvet_exec::{Backing, Launch};
use cuvet_exec::{Environment, Kernel, Memory, Outcome, Program, sample};
use cuvet_fault::{Cause, Fault, Garbage, Overlap, Touched};
use cuvet_ptx::{DirectiveName, Module};
pub use schedule::{Allowance, Schedule};

/// The processor time after which a replay of a sample ends.
const BUDGET: Duration = Duration::from_millis(50);

/// How much of a launch a replay has checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    Part,
    /// The executor cannot run the kernel as the GPU does.
    Impossible,
}

pub struct Replayed {
    pub faults: Vec<Fault>,
    pub garbage: Vec<Garbage>,
    pub footprint: Vec<Touched>,
    pub overlap: Overlap,
    /// The first access that ended it, because it lay in no object.
    pub stray: Option<Fault>,
    pub coverage: Coverage,
}

impl Replayed {
    pub fn nothing(coverage: Coverage) -> Replayed {
        let (faults, garbage, footprint, overlap) = Default::default();
        Replayed { faults, garbage, footprint, overlap, stray: None, coverage }
    }
}

/// One kernel, ready to be replayed.
pub struct Replayer {
    memory: Arc<Memory>,
    kernel: Arc<Kernel>,
    replays: u64,
}

/// Prints nothing, since the real launch will.
struct Deadline(Option<Duration>);

impl Environment for Deadline {
    fn print(&self, _: &[u8]) {}

    fn is_interrupted(&self) -> bool {
        self.0.is_some_and(|deadline| thread_time() > deadline)
    }
}

/// Unlike the time of day, it gives a busy machine the same findings as an idle one.
fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

impl Replayer {
    /// `address_of` says where the GPU keeps a variable of the module. `None` if the kernel cannot be replayed.
    pub fn new(
        module: Arc<Module>,
        kernel: &str,
        address_of: &dyn Fn(&str) -> Option<u64>,
        check_init: bool,
    ) -> Option<Replayer> {
        let memory = Memory::for_borrowing(check_init);
        // The kernel's own are all on the GPU, but for the compiler's literals.
        let is_literal =
            |name: &str| module.variables.iter().any(|it| it.name == name && it.initializer.is_some() && !it.managed);
        let place = |name: &str| address_of(name).or_else(|| (!is_literal(name)).then_some(0));
        let kernel = Program::load_around(module.clone(), &memory, 0, &place).ok()?.kernel(kernel)?;
        let clustered = [DirectiveName::ExplicitCluster, DirectiveName::ClusterSize];
        clustered.into_iter().all(|name| kernel.directive(name).is_none()).then(|| {
            // This decodes the kernel, which should not count against a replay's budget.
            kernel.shared_size();
            Replayer { memory, kernel, replays: 0 }
        })
    }

    /// Whether a sample of blocks reads and leaves in global memory what the whole launch would.
    pub fn samples_memory_truly(&self) -> bool {
        !self.kernel.communicates()
    }

    /// Whether only streams and events order the kernel with other work.
    pub fn is_independent(&self) -> bool {
        self.kernel.is_independent() && self.kernel.unsupported().next().is_none()
    }

    /// Replays a sample of the launch's blocks, or with `every_block` all of them, however long that takes.
    pub fn run(&mut self, mut launch: Launch, backing: Arc<dyn Backing>, every_block: bool) -> Replayed {
        self.replays += 1;
        if !every_block {
            (launch.sample, launch.threads) = (sample::blocks(launch.grid, launch.block, self.replays), 1);
            launch.is_hurried = true;
        }
        // Its blocks may all wait for each other.
        if launch.cooperative && launch.sample.is_some() {
            return Replayed::nothing(Coverage::Part);
        }
        let deadline = Deadline((!every_block).then(|| thread_time() + BUDGET));
        let run = || (self.kernel.run(&launch, &deadline), self.memory.borrowed_garbage());
        let (outcome, mut garbage) = self.memory.with_backing(backing, run);
        garbage.retain(|_| launch.sample.is_none() || self.samples_memory_truly());
        let is_whole = launch.sample.is_none() && outcome.unchecked.is_empty() && !outcome.is_steered_by_unknown;
        garbage.retain(|_| !launch.is_blind);
        sift(outcome, garbage, if is_whole { Coverage::Whole } else { Coverage::Part })
    }
}

/// Keeps the faults that only a replay finds. Bad accesses are left to the real launch, and since the replay went on
/// with made-up values after one, nothing else that it found is believed.
fn sift(outcome: Outcome, mut garbage: Vec<Garbage>, mut coverage: Coverage) -> Replayed {
    let Outcome { faults, footprint, overlap, .. } = outcome;
    let (mut kept, mut has_ended) = (Vec::new(), true);
    for fault in faults {
        match fault.cause {
            Cause::Race { .. }
            | Cause::DivergentBarrier { .. }
            | Cause::BadWarpMask { .. }
            | Cause::ShuffleFromAbsent { .. }
            | Cause::PitchPadding { .. }
            | Cause::InFlight { .. }
            | Cause::StackOverflow { .. }
            | Cause::Uninitialised { .. } => kept.push(fault),
            // What a block waits for may be another that is not in the sample, or the host.
            Cause::Deadlock { .. } | Cause::Interrupted | Cause::Assert { .. } | Cause::Trap => {
                (has_ended, coverage) = (false, Coverage::Part)
            }
            Cause::Unsupported { .. } | Cause::BadHandle { .. } | Cause::BadCall { .. } => {
                return Replayed::nothing(Coverage::Impossible);
            }
            Cause::WildAddress { .. } | Cause::OutOfBounds { .. } => {
                return Replayed { stray: Some(fault), ..Replayed::nothing(Coverage::Part) };
            }
            _ => return Replayed::nothing(Coverage::Part),
        }
    }
    if !has_ended {
        // The rest of the launch might have overwritten the garbage, or swept all the padding.
        garbage.clear();
        kept.retain(|fault| !matches!(fault.cause, Cause::PitchPadding { .. }));
    }
    Replayed { faults: kept, garbage, footprint, overlap, stray: None, coverage }
}
