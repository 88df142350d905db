//! Work that the CPU device tells of as it runs: launches with their footprints, host functions and words.

use std::sync::Arc;

use cuvet_fault::Touched;
use cuvet_gap::OrderLimit;
use cuvet_ops::{Address, CallId, Comparison, Handle, Word};
use smallvec::SmallVec;

use super::clock::Clock;
use super::history::{Action, Stamp, Use};
use super::operands::Object;
use super::{State, graphs, is_on, pace, update};
use crate::checker::Checker;

#[derive(Clone)]
pub(super) enum Work {
    Launch {
        function: Handle,
        /// The objects that its arguments point into, in order.
        arguments: SmallVec<[Address; 4]>,
    },
    Graph,
    /// That of a launch on a GPU.
    Replay,
    HostFunction,
    WriteValue(Word),
    WaitValue(Word, Comparison),
}

pub(super) struct Running {
    pub stamp: Arc<Stamp>,
    pub work: Work,
    /// As of its call.
    pub host_had_waited_for: Clock,
    /// Its call does not return before it has ended.
    pub is_awaited: bool,
    /// Its call has returned early, because it may be waiting for the host.
    pub was_left: bool,
}

impl State {
    pub(super) fn start(&mut self, running: Running) {
        if matches!(running.work, Work::HostFunction | Work::WaitValue(..) | Work::Graph) {
            self.pace.add_gate(running.stamp.tick);
        }
        self.words.awaited += usize::from(matches!(running.work, Work::WaitValue(..)));
        self.running.insert(running.stamp.call, running);
    }

    pub(super) fn finish(&mut self, call: CallId) -> Option<Running> {
        let running = self.running.remove(&call)?;
        self.words.awaited -= usize::from(matches!(running.work, Work::WaitValue(..)));
        if self.pace.remove_gate(running.stamp.tick) {
            let gated = std::mem::take(&mut self.gated);
            self.hold(gated);
        }
        self.conclude_suspects(false);
        self.forget_freed();
        Some(running)
    }

    /// The work of `call` has ended, having made these uses.
    fn ended(&mut self, call: CallId, uses: Vec<(Option<Object>, Address, Use)>) -> Option<Running> {
        let running = self.running.get(&call)?;
        let stamp = running.stamp.clone();
        let objects = || uses.iter().filter_map(|(object, ..)| object.as_ref());
        if let Work::Launch { function, arguments } = &running.work {
            let is_named = |object: &Object| arguments.binary_search(&object.bytes.start).is_ok();
            let is_plain = |object: &Object| is_named(object) || object.is_variable && !object.is_shared();
            self.pace.note_reach(*function, objects().all(is_plain));
        }
        let (is_awaited, was_left) = (running.is_awaited, running.was_left);
        let shared = uses.iter().filter_map(|(object, _, used)| Some((object.clone()?, used.clone())));
        let shared: Vec<_> = shared.filter(|(object, _)| object.is_shared()).collect();
        if shared.iter().any(|(_, used)| used.publishes_to_host || was_left && used.action == Action::Atomic) {
            self.clocks.signalled.join(&stamp.after);
            // The host may have read the flag before anything watched it.
            if !is_awaited {
                self.links.may_have_answered(&stamp);
                self.host_learns(&stamp.after);
            }
            self.watch.refresh_all(&self.clocks.signalled);
        } else if !shared.is_empty() && !is_awaited && !was_left {
            self.reach(OrderLimit::HostBesideKernel);
        }
        self.judge(uses.into_iter().map(|(_, base, used)| (base, used)).collect());
        self.hold(shared);
        self.finish(call)
    }
}

/// A launch has ended, and these are the bytes that it accessed.
pub(crate) fn footprint(checker: &Checker, call: CallId, touched: Vec<Touched>) {
    conclude(checker, call, vec![(None, touched)]);
}

/// As [`footprint`], with the call that made each node of a graph.
pub(crate) fn graph_footprint(checker: &Checker, call: CallId, nodes: Vec<(CallId, Vec<Touched>)>) {
    conclude(checker, call, nodes.into_iter().map(|(node, touched)| (Some(node), touched)).collect());
}

fn conclude(checker: &Checker, call: CallId, parts: Vec<(Option<CallId>, Vec<Touched>)>) {
    let order = &checker.order;
    let Some(stamp) = order.state.lock().running.get(&call).map(|running| running.stamp.clone()) else { return };
    let mut uses = Vec::new();
    for (node, touched) in parts.into_iter().filter(|_| is_on(checker)) {
        let by = match node.map(|node| graphs::node(checker, node)) {
            None => stamp.clone(),
            Some(Some((site, kernel))) => Arc::new(Stamp { node: Some(site), kernel, ..Stamp::clone(&stamp) }),
            Some(None) => continue,
        };
        let ledger = checker.ledger.lock();
        let located = |touched: Touched| (Object::at(&ledger, touched.base), touched.base, Use::of(&by, touched));
        uses.extend(touched.into_iter().map(located));
    }
    if update(checker, |state| state.ended(call, uses)).is_some_and(|running| running.is_awaited) {
        pace::awaited_work_ended(checker, call);
    }
}

/// A stream has come to the host function, or the write of or wait for a word, that `call` asked for. `run` does it.
pub(crate) fn on_host(checker: &Checker, call: CallId, run: &mut dyn FnMut()) {
    let known = checker.order.state.lock().running.get(&call).map(|it| (it.stamp.clone(), it.work.clone()));
    match &known {
        Some((stamp, Work::WriteValue(word))) => update(checker, |state| state.words.write(word, stamp)),
        Some((_, Work::WaitValue(..))) => {}
        // It may use what came before it, and may tell the program's threads that it has run.
        Some((stamp, _)) => {
            pace::hold_back_host_function(checker, stamp.site);
            update(checker, |state| state.host_learns(&stamp.after));
        }
        None => update(checker, State::host_joins_running_graphs),
    }
    pace::stalled(checker, call, false);
    if matches!(known, Some((_, Work::HostFunction))) {
        cuvet_host::tripwire::while_armed(run);
    } else {
        run();
    }
    let object = match known {
        Some((_, Work::WaitValue(word, _))) => {
            // A free that waits for this work has already ended the block in the ledger.
            let ledger = checker.ledger.lock();
            Object::at(&ledger, word.address).or_else(|| ledger.block_at(word.address).map(Object::of))
        }
        _ => None,
    };
    update(checker, |state| {
        if let Some((stamp, Work::WaitValue(word, how))) = &known {
            state.value_arrived(stamp, word, *how, object);
        }
        state.finish(call);
    });
    pace::resumed(checker, call);
}

impl State {
    /// For a node that talks to the host, of which it is not known which launch it belongs to.
    pub(super) fn host_joins_running_graphs(&mut self) {
        let mut launches = Clock::default();
        let mut streams = SmallVec::<[usize; 4]>::new();
        for Running { stamp, .. } in self.running.values().filter(|running| matches!(running.work, Work::Graph)) {
            // Only the first in each stream can be running.
            if !streams.contains(&stamp.tick.slot) {
                streams.push(stamp.tick.slot);
                launches.join(&stamp.after);
            }
        }
        self.host_learns(&launches);
    }
}
