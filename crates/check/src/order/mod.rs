//! Ordering between streams, and between streams and the host.
//!
//! Every verdict follows from the calls that the program made, by vector clocks, and none from what happened to run
//! first. Where work may be ordered by something that cuvet does not see, it is taken to be ordered.

mod calls;
mod clock;
mod glances;
pub(crate) mod graphs;
mod guards;
mod history;
pub(crate) mod host;
mod late_sources;
mod links;
mod operands;
pub(crate) mod pace;
mod report;
pub(crate) mod running;
pub(crate) mod samples;
mod waits;
mod watch;
mod words;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_gap::{OrderLimit, Reason, Shortfall, Subject};
use cuvet_ops::{Address, CallId, Op};
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

pub(crate) use self::calls::{after, before};
use self::clock::{Clock, Clocks};
use self::glances::Glances;
pub(crate) use self::history::Action;
use self::history::{Conflict, History, Use};
use self::late_sources::LateSources;
use self::links::Links;
use self::operands::Object;
use self::pace::Pace;
use self::running::Running;
use self::samples::Samples;
pub(crate) use self::waits::passed_through;
use self::watch::Watch;
use self::words::Words;
use crate::checker::Checker;

#[derive(Default)]
pub(crate) struct Order {
    /// Taken after the ledger's lock, never before it.
    state: Mutex<State>,
    /// Rung when work that a thread waits for has ended or stalled, and when the host begins to wait.
    changed: Condvar,
    /// The program has used a stream other than the legacy one.
    has_streams: AtomicBool,
    /// The program has had memory that the host and the CPU device share.
    has_shared_memory: AtomicBool,
    /// The program orders work by means that cuvet does not follow.
    is_opaque: AtomicBool,
}

#[derive(Default)]
struct State {
    clocks: Clocks,
    history: History,
    links: Links,
    watch: Watch,
    words: Words,
    pace: Pace,
    samples: Samples,
    glances: Glances,
    late_sources: LateSources,
    /// The work whose end the device has yet to tell of.
    running: BTreeMap<CallId, Running>,
    /// Uses of shared memory that are queued behind something which the host may yet release.
    gated: Vec<(Object, Use)>,
    /// Freed blocks whose history a launch that is still running may need, with the call that freed each.
    freed: VecDeque<(CallId, Address)>,
    latest_call: CallId,
    /// What is to be reported once the lock is released.
    conflicts: Vec<Conflict>,
    new_limits: Vec<OrderLimit>,
    reached_limits: FxHashSet<OrderLimit>,
}

fn is_on(checker: &Checker) -> bool {
    checker.settings().checks.race && !checker.order.is_opaque.load(Relaxed)
}

/// Changes the state, and then reports what that brought to light.
fn update<T>(checker: &Checker, change: impl FnOnce(&mut State) -> T) -> T {
    let mut state = checker.order.state.lock();
    let result = change(&mut state);
    let State { watch, clocks, history, .. } = &mut *state;
    for limit in [watch.take_limit(), clocks.take_limit(), history.take_limit()].into_iter().flatten() {
        state.reach(limit);
    }
    let (conflicts, limits) = (std::mem::take(&mut state.conflicts), std::mem::take(&mut state.new_limits));
    drop(state);
    conflicts.iter().for_each(|conflict| report::between_streams(checker, conflict));
    for limit in limits {
        let is_sampled = checker.on_gpu() && limit == OrderLimit::UntracedLaunch;
        let limit = if is_sampled { OrderLimit::SampledLaunch } else { limit };
        let subject = if limit.concerns_the_host() { Subject::HostAccesses } else { Subject::StreamOrder };
        cuvet_ops::Observer::gap(checker, Shortfall::Unchecked(subject, Reason::Order(limit)));
    }
    result
}

impl State {
    fn reach(&mut self, limit: OrderLimit) {
        if self.reached_limits.insert(limit) {
            self.new_limits.push(limit);
        }
    }

    /// Judges the uses of one operation against the earlier ones, and remembers them.
    fn judge(&mut self, uses: Vec<(Address, Use)>) {
        for (base, new) in &uses {
            for (observer, published) in self.history.handshakes(*base, new) {
                self.link(observer, published);
            }
        }
        for (base, new) in &uses {
            if let Some(conflict) = self.history.conflict(*base, new, &self.links.extend(&new.by.after)) {
                self.suspect(conflict);
            }
        }
        let oldest = self.running.values().next();
        let settled = oldest.map_or(&self.clocks.host, |running| &running.host_had_waited_for);
        uses.into_iter().for_each(|(base, new)| self.history.add(base, new, settled, oldest.is_none()));
    }

    /// Watches the host's use of shared memory that work in flight uses.
    fn hold(&mut self, uses: Vec<(Object, Use)>) {
        let is_in_flight = |(_, used): &(Object, Use)| !self.clocks.host.includes(used.by.tick);
        let (gated, open) = uses.into_iter().filter(is_in_flight).partition(|(_, used)| self.pace.is_gated(&used.by));
        self.watch.hold(open, &self.clocks.signalled);
        self.gated.extend::<Vec<_>>(gated);
    }

    /// The host knows from now on that this work has ended.
    fn host_learns(&mut self, ended: &Clock) {
        self.clocks.host.join(&self.links.extend(ended));
        self.host_has_waited();
    }

    fn host_has_waited(&mut self) {
        self.watch.release(&self.clocks.host, &self.clocks.signalled);
    }

    /// Lifts every guard from an object, as must happen before its memory goes.
    fn stop_watching(&mut self, chosen: impl Fn(&Object) -> bool, base: Option<Address>) {
        self.gated.retain(|(object, _)| !chosen(object));
        self.watch.remove(chosen, base, &self.clocks.signalled);
    }

    fn forget_freed(&mut self) {
        let oldest = self.running.keys().next();
        while let Some(&(_, base)) = self.freed.front().filter(|(call, _)| oldest.is_none_or(|oldest| call < oldest)) {
            self.history.forget(base);
            self.freed.pop_front();
        }
    }
}

impl Order {
    pub fn wants_footprint(&self, call: CallId) -> bool {
        self.state.lock().running.contains_key(&call)
    }

    pub fn has_streams(&self) -> bool {
        self.has_streams.load(Relaxed)
    }

    pub fn note_shared_memory(&self) {
        self.has_shared_memory.store(true, Relaxed);
    }

    pub fn module_changed(&self, op: &Op) {
        // A module's managed variables go with it.
        if matches!(op, Op::UnloadModule { .. }) && self.has_shared_memory.load(Relaxed) {
            self.state.lock().stop_watching(|object| object.is_variable, None);
        }
    }

    /// Whether a write that nothing orders with `call` explains why it found the block unwritten.
    pub fn has_racing_write(&self, call: CallId, base: Address) -> bool {
        let state = self.state.lock();
        state.running.get(&call).is_some_and(|running| state.history.has_racing_write(base, &running.stamp))
    }
}

/// The process is ending, so nothing more can excuse a conflict.
pub(crate) fn at_exit(checker: &Checker) {
    update(checker, |state| {
        state.conclude_suspects(true);
        state.stop_watching(|_| true, None);
    });
}
