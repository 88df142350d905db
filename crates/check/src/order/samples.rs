//! On a GPU, a kernel's accesses are known only for the blocks that are replayed.
//!
//! Flags between kernels add order that a sample need not show. So a replayed access is compared with other work only
//! if no kernel that may wait or signal has been in flight since the earlier of the two.

use std::collections::BTreeMap;
use std::sync::Arc;

use cuvet_fault::Touched;
use cuvet_ops::{CallId, Op};

use super::clock::Clock;
use super::history::{Conflict, Stamp, Use};
use super::running::{Running, Work};
use super::{Order, State, update};
use crate::checker::Checker;

/// Launches that fail or are captured are never judged, so the oldest give way.
const MOST_PENDING: usize = 256;

#[derive(Default)]
pub(super) struct Samples {
    /// The independent launches whose calls have yet to return. `None` while the replay still runs.
    replayed: BTreeMap<CallId, Option<Vec<Touched>>>,
    /// The launches that may wait for other work, or signal to it.
    signallers: Clock,
    /// The latest call that was made while one of those was in flight.
    doubted_until: CallId,
}

impl Samples {
    pub fn excuse(&self, Conflict { earlier, later, .. }: &Conflict) -> bool {
        earlier.by.call <= self.doubted_until && (earlier.is_kernels_access() || later.is_kernels_access())
    }
}

impl Order {
    /// The calling thread is launching a kernel that can neither wait nor signal, and a replay has seen these accesses.
    /// With `None` they come later, through [`arrived`].
    pub fn independent_launch(&self, call: CallId, touched: Option<Vec<Touched>>) {
        let replayed = &mut self.state.lock().samples.replayed;
        replayed.insert(call, touched);
        if replayed.len() > MOST_PENDING {
            replayed.pop_first();
        }
    }
}

/// The replay of the launch `call` has ended, before that call or after it.
pub(crate) fn arrived(checker: &Checker, call: CallId, touched: Vec<Touched>) {
    update(checker, |state| {
        if let Some(sample) = state.samples.replayed.get_mut(&call) {
            *sample = Some(touched);
        } else if let Some(stamp) = state.running.get(&call).map(|running| running.stamp.clone()) {
            state.judge_touched(&stamp, touched);
            state.finish(call);
        }
    });
}

impl State {
    fn judge_touched(&mut self, stamp: &Arc<Stamp>, touched: Vec<Touched>) -> Vec<Use> {
        let uses: Vec<_> = touched.into_iter().map(|touched| (touched.base, Use::of(stamp, touched))).collect();
        self.judge(uses.clone());
        uses.into_iter().map(|(_, used)| used).collect()
    }

    /// Comes before the operands of `op` are judged. Gives the uses of its replay, if that has ended.
    pub(super) fn judge_sample(&mut self, op: &Op, stamp: &Arc<Stamp>) -> Vec<Use> {
        let sample = self.samples.replayed.remove(&stamp.call);
        if sample.is_none() && matches!(op, Op::Launch(_) | Op::LaunchGraph { .. }) {
            self.samples.signallers.advance(stamp.tick);
        }
        if !self.clocks.host.covers(&self.samples.signallers) {
            self.samples.doubted_until = stamp.call.max(self.samples.doubted_until);
        }
        match sample {
            Some(Some(touched)) => return self.judge_touched(stamp, touched),
            // Like work that still runs, it keeps the history that it may conflict with.
            Some(None) => self.start(Running {
                stamp: stamp.clone(),
                work: Work::Replay,
                host_had_waited_for: self.clocks.host.clone(),
                is_awaited: false,
                was_left: false,
            }),
            None => {}
        }
        Vec::new()
    }
}
