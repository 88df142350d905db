//! One replay, from the making of its kernel to what the checker is told.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_names::demangle;
use cuvet_ops::CallId;
use cuvet_replay::{Coverage, Launch, Replayed, Replayer};

use super::ReplayChecks;
use super::lender::{Contents, Lender};
use crate::code::KnownKernel;
use crate::gpu::{Gpu, lock};
use crate::twin::Twin;

/// A kernel with its arguments.
#[derive(Clone)]
pub(crate) struct Job {
    pub call: CallId,
    pub known: Arc<KnownKernel>,
    pub twin: Arc<Twin>,
    pub launch: Launch,
}

impl Job {
    /// Each word of the arguments that could be a pointer.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.launch.parameters.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
    }

    /// `None` if the executor cannot run the kernel.
    pub(super) fn with_replayer<T>(&self, checks: ReplayChecks, work: impl FnOnce(&mut Replayer) -> T) -> Option<T> {
        let Job { known, twin, .. } = self;
        let mut replayer = lock(&known.replays.replayer);
        if replayer.is_none() && !twin.plan.uses_heap {
            let module = known.owner.as_ref().and_then(|(_, source)| source.module().ok());
            let places = || twin.plan.variables.iter().zip(&twin.variables);
            let address_of = |name: &str| places().find(|(own, _)| *own == name).map(|(_, variable)| variable.base);
            *replayer = module.and_then(|module| Replayer::new(module.clone(), &known.name, &address_of, checks.init));
            _ = known.replays.is_independent.set(replayer.as_ref().is_some_and(Replayer::is_independent));
        }
        replayer.as_mut().map(work)
    }

    pub(super) fn run(&self, checks: ReplayChecks, mut lender: Lender) -> Replayed {
        /// A snapshot is copied at least this fast.
        const BYTES_IN_A_NANOSECOND: u64 = 500;
        let (every_block, replays) = (checks.every_block.is_some(), &self.known.replays);
        let run = |replayer: &mut Replayer| {
            if !every_block && !replayer.samples_memory_truly() {
                lender.take_all_as_written();
            }
            let is_blind = matches!(lender.contents, Contents::Unknown(_));
            let threads = checks.every_block.unwrap_or(1);
            let launch = Launch { check_races: checks.races, threads, is_blind, ..self.launch.clone() };
            let (lender, started) = (Arc::new(lender), Instant::now());
            let replayed = replayer.run(launch, lender.clone(), every_block);
            let mut cost = started.elapsed();
            if let Contents::Saved(snapshot) = &lender.contents {
                cost += Duration::from_nanos(snapshot.bytes() / BYTES_IN_A_NANOSECOND);
                replays.outreaches_snapshots.fetch_or(replayed.stray.is_some(), Relaxed);
            }
            lock(&replays.schedule).cost = Some(cost);
            if lender.has_failed() { Replayed::nothing(Coverage::Part) } else { replayed }
        };
        self.with_replayer(checks, run).unwrap_or_else(|| Replayed::nothing(Coverage::Impossible))
    }

    /// Passes on the faults and the garbage.
    pub(super) fn report(&self, gpu: &Gpu, replayed: &mut Replayed) {
        let observer = (gpu.config.observer)();
        if !replayed.faults.is_empty() {
            observer.faults(self.call, std::mem::take(&mut replayed.faults));
        }
        observer.stored_garbage(self.call, std::mem::take(&mut replayed.garbage));
        gpu.note_coverage(&self.known, replayed.coverage);
    }
}

impl Gpu {
    pub(super) fn note_coverage(&self, known: &KnownKernel, coverage: Coverage) {
        let tell = |subject, reason| (self.config.observer)().gap(Shortfall::Unchecked(subject, reason));
        match coverage {
            Coverage::Impossible if !known.replays.is_impossible.swap(true, Relaxed) => {
                tell(Subject::RacesOf(demangle(&known.name)), Reason::NotReplayable)
            }
            Coverage::Part if !self.replays.has_left_out.swap(true, Relaxed) => {
                let is_sampled = self.config.replay.is_some_and(|checks| checks.every_block.is_none());
                tell(Subject::UnreplayedBlocks, if is_sampled { Reason::Sampled } else { Reason::ReplayLeftOut });
            }
            _ => {}
        }
    }
}
