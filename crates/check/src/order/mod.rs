//! Ordering between streams, and between streams and the host.
//!
//! Every verdict follows from the calls that the program made, by vector clocks, and none from what happened to run
//! first. Where work may be ordered by something that cuvet does not see, it is taken to be ordered.

mod calls;
mod clock;
mod fences;
pub(crate) mod graphs;
mod history;
pub(crate) mod host;
mod wording;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_fault::Touched;
use cuvet_ops::{Address, CallId, Op};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub(crate) use self::calls::{after, before, passed_through};
use self::clock::{Clock, Clocks};
use self::fences::Fences;
use self::history::{Conflict, History, Stamp, Use};
use self::host::Touch;
use crate::checker::Checker;

#[derive(Default)]
pub(crate) struct Order {
    /// Taken after the ledger's lock, never before it, and never held while the program's memory is touched.
    state: Mutex<State>,
    /// The program has used a stream other than the legacy one.
    has_streams: AtomicBool,
    /// The program orders work by means that cuvet does not follow.
    is_opaque: AtomicBool,
    /// The program has memory whose pages may be protected.
    pub may_fence: AtomicBool,
}

#[derive(Default)]
struct State {
    clocks: Clocks,
    history: History,
    fences: Fences,
    /// The launches whose footprints are awaited, with the blocks that were fenced for each.
    running: BTreeMap<CallId, (Arc<Stamp>, Vec<Address>)>,
    /// The host's accesses that cannot be judged until those launches have ended.
    touches: Vec<Touch>,
    /// The work that the host may have waited for by polling a flag.
    polled: Clock,
    /// Freed blocks whose history a launch that is still running may need, with the call that freed each.
    freed: VecDeque<(CallId, Address)>,
    /// The block that each thread last handed to a system call, which may not have returned.
    lent: FxHashMap<usize, Address>,
    latest_call: CallId,
    steps: u32,
}

/// A number that no other live thread has.
fn this_thread() -> usize {
    thread_local! {
        static MARKER: u8 = const { 0 };
    }
    MARKER.with(|marker| std::ptr::from_ref(marker) as usize)
}

impl State {
    /// Protecting such a block could make another thread's system call fail.
    fn is_lent(&self, base: Address) -> bool {
        self.lent.iter().any(|(&thread, &lent)| lent == base && thread != this_thread())
    }

    /// Judges the uses of one operation against the earlier ones, and remembers them.
    fn add(&mut self, uses: Vec<(Address, Use)>) -> Vec<Conflict> {
        uses.iter().for_each(|(base, new)| self.history.note_signals(*base, new));
        let conflicts = uses.iter().filter_map(|(base, new)| self.history.conflict(*base, new)).collect();
        let (host, oldest) = (&self.clocks.host, self.running.values().next().map(|(stamp, _)| stamp));
        let is_idle = oldest.is_none() && self.touches.is_empty();
        let is_settled = |stamp: &Stamp| is_idle && host.includes(stamp.tick);
        for (base, new) in uses {
            self.history.add(base, new, is_settled, is_idle);
        }
        conflicts
    }

    fn forget_freed(&mut self) {
        let oldest = self.running.keys().next();
        while let Some(&(_, base)) = self.freed.front().filter(|(call, _)| oldest.is_none_or(|oldest| call < oldest)) {
            self.history.forget(base);
            self.freed.pop_front();
        }
    }

    fn host_has_waited(&mut self) {
        self.fences.release(&self.clocks.host);
    }
}

impl Order {
    pub fn wants_footprint(&self, call: CallId) -> bool {
        self.state.lock().running.contains_key(&call)
    }

    pub fn module_changed(&self, op: &Op) {
        // A module's managed variables go with it.
        if matches!(op, Op::UnloadModule { .. }) && self.may_fence.load(Relaxed) {
            self.state.lock().fences.remove_all();
        }
    }

    /// In a fork's child the lock may be held for ever, and then the pages stay as they are.
    pub fn abandon_fences(&self) {
        if self.may_fence.swap(false, Relaxed) && !self.state.is_locked() {
            self.state.lock().fences.open_all();
        }
    }

    /// Whether a write that nothing orders with `call` explains why it found the block unwritten.
    pub fn has_racing_write(&self, call: CallId, base: Address) -> bool {
        let state = self.state.lock();
        state.running.get(&call).is_some_and(|(stamp, _)| {
            let is_racing = |old: &Use| old.by.call < call && !stamp.after.includes(old.by.tick);
            state.history.of(base).iter().any(|old| old.action.writes() && is_racing(old))
        })
    }
}

/// A launch has ended, and these are the bytes that it accessed.
pub(crate) fn footprint(checker: &Checker, call: CallId, touched: Vec<Touched>) {
    let ledger = checker.ledger.lock();
    let mut state = checker.order.state.lock();
    let Some((stamp, fenced)) = state.running.get(&call).cloned() else { return };
    let is_host_visible =
        |base| ledger.is_registered(base) || ledger.live_at(base).is_some_and(|block| block.is_host_visible());
    let mut uses = Vec::new();
    for touched @ Touched { base, strong, .. } in touched {
        // The host may be polling a flag that no fence watches.
        if strong && is_host_visible(base) && !fenced.contains(&base) {
            stamp.signals.store(true, Relaxed);
            state.polled.join(&stamp.after);
        }
        uses.push((base, Use::of(&stamp, touched)));
    }
    drop(ledger);
    let conflicts = state.add(uses);
    state.running.remove(&call);
    let trespasses = host::judge(&mut state);
    state.forget_freed();
    drop(state);
    conflicts.iter().for_each(|conflict| wording::between_streams(checker, conflict));
    trespasses.iter().for_each(|trespass| wording::with_host(checker, trespass));
}
