//! The host's accesses to pinned and managed memory that work in flight may be using.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cuvet_host::Trace;
use cuvet_host::pages::{self, PAGE};
use cuvet_host::signal::{Fault, Response};
use cuvet_ops::{Address, CallId};

use super::clock::Clock;
use super::fences::pages_of;
use super::history::{Action, Use, overlap};
use super::{State, this_thread, wording};
use crate::checker::Checker;
use crate::site::Site;

/// So many instructions in a run are let through one at a time. After that, only the first access to a page is seen.
const MOST_STEPS: u32 = 20_000;
const MOST_LENDERS: usize = 1024;
const MOST_TOUCHES: usize = 1 << 15;

thread_local! {
    /// The pages that the instruction being stepped has been let through to.
    static OPENED: Cell<[u64; 4]> = const { Cell::new([0; 4]) };
}

#[derive(Clone)]
pub(super) struct Touch {
    pub site: Site,
    pub base: Address,
    pub bytes: Range<u64>,
    pub write: bool,
    /// The bytes that the host may have used from then on without being seen.
    unseen: Range<u64>,
    latest_call: CallId,
    waited_for: Clock,
}

pub(super) struct Trespass {
    pub touch: Touch,
    pub used: Use,
}

/// `None` if no fence caused the fault.
pub(crate) fn fault(checker: &Checker, fault: &Fault) -> Option<Response> {
    // The lock may be this very thread's, if the fault is a crash of cuvet's own.
    let state = checker.order.state.try_lock_for(Duration::from_secs(5))?;
    let Some(block) = state.fences.block_at(fault.address) else {
        // Another thread may have lifted the fence since the fault. The lock keeps it from putting up a new one.
        let is_fetch = fault.address.wrapping_sub(fault.registers.pc) < 16;
        return (!is_fetch && pages::accessible(fault.address, 1, fault.write) == 1).then_some(Response::Retry);
    };
    drop(state);
    let trace = Trace::from(fault.registers);
    let site = (!Trace::is_own_code(fault.registers)).then(|| Site { call: "", stack: trace.stack() });
    let (bytes, mut opened) = (fault.address..fault.address + 1, OPENED.get());
    let mut state = checker.order.state.lock();
    let free_slot = opened.iter_mut().find(|page| **page == 0).filter(|_| state.steps < MOST_STEPS);
    let is_stepped = free_slot.map(|slot| *slot = fault.address / PAGE * PAGE).is_some();
    state.steps += u32::from(is_stepped);
    // One instruction can reach a few bytes past the address that it faulted on.
    let unseen = if is_stepped { bytes.start..bytes.start + 8 } else { pages_of(&bytes) };
    state.fences.open(block.start, pages_of(&bytes), fault.write);
    OPENED.set(opened);
    let trespasses =
        site.map(|site| note(&mut state, site, block.start, bytes, unseen, fault.write)).unwrap_or_default();
    drop(state);
    trespasses.iter().for_each(|trespass| wording::with_host(checker, trespass));
    Some(if opened[0] == 0 { Response::Retry } else { Response::Step })
}

/// The instruction that was let through has run.
pub(crate) fn stepped(checker: &Checker) {
    let state = checker.order.state.lock();
    OPENED.take().into_iter().filter(|&page| page != 0).for_each(|page| state.fences.close(page));
}

/// The program is about to hand a buffer to the kernel, which would fail on a protected page where the host faults.
pub(crate) fn system_call(checker: &Checker, start: Address, length: u64, write: bool) {
    let visible = checker.ledger.lock().live_at(start).filter(|block| block.is_host_visible()).map(|block| block.base);
    let Some(base) = visible.filter(|_| length > 0) else { return };
    let mut state = checker.order.state.lock();
    if state.lent.len() >= MOST_LENDERS {
        state.lent.clear();
    }
    state.lent.insert(this_thread(), base);
    let Some(block) = state.fences.block_at(start) else { return };
    drop(state);
    let site = Site { call: "", stack: Trace::capture().stack() };
    let bytes = start..start.saturating_add(length).min(block.end);
    let mut state = checker.order.state.lock();
    state.fences.open(block.start, pages_of(&bytes), true);
    let trespasses = note(&mut state, site, block.start, bytes.clone(), pages_of(&bytes), write);
    drop(state);
    trespasses.iter().for_each(|trespass| wording::with_host(checker, trespass));
}

fn note(
    state: &mut State,
    site: Site,
    base: Address,
    bytes: Range<u64>,
    unseen: Range<u64>,
    write: bool,
) -> Vec<Trespass> {
    let touch = Touch {
        site,
        base,
        bytes,
        write,
        unseen,
        latest_call: state.latest_call,
        waited_for: state.clocks.host.clone(),
    };
    if state.touches.len() < MOST_TOUCHES {
        state.touches.push(touch);
    } else {
        // An access that goes unrecorded may be the one to a flag.
        let State { running, polled, .. } = state;
        running.values().for_each(|(stamp, _)| polled.join(&stamp.after));
    }
    judge(state)
}

/// Judges the touches that came before every launch that is still running.
pub(super) fn judge(state: &mut State) -> Vec<Trespass> {
    let State { history, touches, polled, running, .. } = state;
    let oldest = running.keys().next().copied().unwrap_or(CallId(u64::MAX));
    let ready = touches.partition_point(|touch| touch.latest_call < oldest);
    if ready == 0 {
        return Vec::new();
    }
    let in_flight =
        |touch: &Touch, used: &Use| used.by.call <= touch.latest_call && !touch.waited_for.includes(used.by.tick);
    for touch in touches.iter() {
        let flags = history.of(touch.base).iter().filter(|used| used.action.is_strong() && in_flight(touch, used));
        for used in flags.filter(|used| overlap(&used.ranges, std::slice::from_ref(&touch.unseen)).is_some()) {
            used.by.signals.store(true, Relaxed);
            polled.join(&used.by.after);
        }
    }
    let trespass = |touch: Touch| {
        let conflicts = |used: &&Use| {
            (used.action.writes() || used.action == Action::Read && touch.write)
                && in_flight(&touch, used)
                && !polled.includes(used.by.tick)
                && overlap(&used.ranges, std::slice::from_ref(&touch.bytes)).is_some()
        };
        let used = history
            .of(touch.base)
            .iter()
            .filter(conflicts)
            .max_by_key(|used| (used.by.call, used.action.writes()))?
            .clone();
        Some(Trespass { touch, used })
    };
    touches.drain(..ready).filter_map(trespass).collect()
}
