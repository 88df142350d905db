//! On a GPU, the device memory that nothing can have written yet, and the garbage that replays have seen stored.
//!
//! No shadow could follow what closed libraries write. So bytes count as fresh only from their allocation until a call
//! names them, and any work that might write elsewhere ends all of it.

mod managed;

use std::ops::Range;

use cuvet_fault::{Cause, Garbage, Use};
use cuvet_ops::{self as ops, Address, CallId, Handle, Launch, Meaning, MemoryKind, Observer, Op, Outcome};
use parking_lot::Mutex;
use rangemap::{RangeMap, RangeSet};
use rustc_hash::FxHashMap;

use crate::checker::{Case, Checker};
use crate::{clients, record};

/// The index of each parameter that a kernel writes through, and the offset of the pointer in it.
type Outputs = Option<Vec<(usize, u32)>>;

#[derive(Default)]
pub(crate) struct Fresh {
    unwritten: Mutex<RangeSet<Address>>,
    stored: Mutex<Stored>,
    managed: managed::FreshManaged,
    outputs: Mutex<FxHashMap<Handle, Outputs>>,
}

#[derive(Default)]
struct Stored {
    /// With the launch that stored it.
    garbage: Vec<(CallId, Garbage)>,
    /// By launch.
    awaited: FxHashMap<CallId, Awaited>,
}

/// What the garbage of a replay that has yet to end will be judged by.
struct Awaited {
    unwritten: RangeSet<Address>,
    /// The first that has become of each byte since the launch.
    fates: RangeMap<Address, Fate>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    ReachedHost,
    /// It may have been overwritten.
    Lost,
}

fn is_wanted(checker: &Checker) -> bool {
    checker.on_gpu() && checker.settings().checks.init
}

pub(crate) fn unwritten(checker: &Checker) -> Vec<Range<Address>> {
    let mut all: Vec<_> = checker.fresh.unwritten.lock().iter().cloned().collect();
    all.extend(managed::unwritten(checker));
    all.sort_unstable_by_key(|bytes| bytes.start);
    all
}

pub(crate) fn allocated(checker: &Checker, bytes: Range<Address>) {
    if is_wanted(checker) && !bytes.is_empty() {
        lose_track(checker, bytes.clone());
        checker.fresh.unwritten.lock().insert(bytes);
    }
}

pub(crate) fn await_replay(checker: &Checker, call: CallId) {
    let awaited = Awaited { unwritten: checker.fresh.unwritten.lock().clone(), fates: RangeMap::new() };
    checker.fresh.stored.lock().awaited.insert(call, awaited);
}

pub(crate) fn stored(checker: &Checker, call: CallId, garbage: Vec<Garbage>) {
    let blocks: Vec<_> = garbage.iter().map(|garbage| block_around(checker, garbage.address)).collect();
    let mut stored = checker.fresh.stored.lock();
    let now = || Awaited { unwritten: checker.fresh.unwritten.lock().clone(), fates: RangeMap::new() };
    let Awaited { unwritten, fates } = stored.awaited.remove(&call).unwrap_or_else(now);
    let mut decided = Vec::new();
    for (mut garbage, block) in garbage.into_iter().zip(blocks) {
        // Garbage in the padding behind what the program has written is no mistake.
        garbage.fills_block &= block.is_some_and(|block| unwritten.gaps(&block).next().is_none());
        match fates.get(&garbage.address) {
            Some(&fate) => decided.push((garbage, fate)),
            None => stored.garbage.push((call, garbage)),
        }
    }
    drop(stored);
    decided.into_iter().for_each(|(garbage, fate)| report(checker, call, garbage, fate));
}

fn report(checker: &Checker, by: CallId, Garbage { mut fault, fills_block, .. }: Garbage, fate: Fate) {
    match (&mut fault.cause, fate) {
        (Cause::Uninitialised { used, .. }, Fate::Lost) if fills_block => *used = Use::LeftInMemory,
        (_, Fate::Lost) => return,
        (_, Fate::ReachedHost) => {}
    }
    checker.faults(by, vec![fault]);
}

/// Decides on the garbage in `bytes` that work before `call` has stored.
fn decide(checker: &Checker, bytes: &Range<Address>, call: CallId, fate: Fate) {
    let mut stored = checker.fresh.stored.lock();
    for (_, Awaited { fates, .. }) in stored.awaited.iter_mut().filter(|(by, _)| **by < call) {
        let undecided: Vec<_> = fates.gaps(bytes).collect();
        fates.extend(undecided.into_iter().map(|bytes| (bytes, fate)));
    }
    let is_meant = |(by, garbage): &mut (CallId, Garbage)| *by < call && bytes.contains(&garbage.address);
    let taken: Vec<_> = stored.garbage.extract_if(.., is_meant).collect();
    drop(stored);
    taken.into_iter().for_each(|(by, garbage)| report(checker, by, garbage, fate));
}

fn lose_track_before(checker: &Checker, bytes: Range<Address>, call: CallId) {
    if !bytes.is_empty() {
        checker.fresh.unwritten.lock().remove(bytes.clone());
        decide(checker, &bytes, call, Fate::Lost);
    }
}

fn lose_track(checker: &Checker, bytes: Range<Address>) {
    lose_track_before(checker, bytes, CallId(u64::MAX));
}

pub(crate) fn passed_through(checker: &Checker, meaning: Meaning) {
    // A prefetch or some advice moves pages.
    if !meaning.asks {
        checker.fresh.managed.forget_all();
    }
    if meaning.writes || meaning.shares {
        forget_all(checker);
    }
}

pub(crate) fn forget_all(checker: &Checker) {
    if is_wanted(checker) {
        lose_track(checker, 0..Address::MAX);
    }
}

/// The allocation, or the pool's block, that a pointer lies in.
fn block_around(checker: &Checker, pointer: Address) -> Option<Range<Address>> {
    let block = checker.clients.block_at(pointer).or_else(|| checker.ledger.lock().block_at(pointer).cloned())?;
    Some(block.base..block.limit())
}

/// `None` if the launch may write anywhere.
fn written_by(case: &Case, launch: &Launch) -> Option<Vec<Range<Address>>> {
    let kernel = launch.kernel.as_ref().filter(|_| !clients::is_prebuilt(case))?;
    let known = case.checker.fresh.outputs.lock().get(&launch.function).cloned();
    let outputs = known.unwrap_or_else(|| {
        let outputs = case.device().survey(launch.function).and_then(|survey| survey.written_arguments);
        case.checker.fresh.outputs.lock().insert(launch.function, outputs.clone());
        outputs
    })?;
    let block = |(parameter, offset): (usize, u32)| {
        let at = (kernel.parameters.get(parameter)?.offset + offset) as usize;
        match u64::from_le_bytes(*launch.arguments.get(at..)?.first_chunk()?) {
            0 => Some(0..0),
            pointer => block_around(case.checker, pointer),
        }
    };
    outputs.into_iter().map(block).collect()
}

/// A library's kernel cannot be replayed. But if it is given one block that is all garbage, and otherwise only blocks
/// that nothing has written, then its results are garbage too. This takes that garbage, and gives it for those blocks.
fn only_input(case: &Case, launch: &Launch) -> Option<Vec<(CallId, Garbage)>> {
    let fresh = &case.checker.fresh;
    fresh.stored.lock().garbage.iter().find(|(_, garbage)| garbage.fills_block)?;
    (clients::is_prebuilt(case) || case.device().survey(launch.function).is_none()).then_some(())?;
    let blocks = record::argument_words(launch).filter_map(|(_, word, _)| block_around(case.checker, word));
    let (outputs, mut inputs): (Vec<_>, Vec<_>) =
        blocks.partition(|it| fresh.unwritten.lock().gaps(it).next().is_none());
    inputs.dedup();
    let ([input], [_, ..]) = (&inputs[..], &outputs[..]) else { return None };
    let is_input = |(_, garbage): &mut (CallId, Garbage)| garbage.fills_block && input.contains(&garbage.address);
    let (by, garbage) = fresh.stored.lock().garbage.extract_if(.., is_input).next()?;
    Some(outputs.iter().map(|output| (by, Garbage { address: output.start, ..garbage.clone() })).collect())
}

/// Sees a call that has succeeded. A launch's replay has been told what is unwritten by now.
pub(crate) fn after(case: &Case, outcome: Outcome) {
    let (checker, call) = (case.checker, case.call.id);
    if !is_wanted(checker) {
        return;
    }
    managed::after(case, outcome);
    let span = |rows: ops::Pitched, extent| rows.start()..rows.start().saturating_add(rows.span(extent));
    let is_idle = || {
        let stored = checker.fresh.stored.lock();
        stored.garbage.is_empty() && stored.awaited.is_empty() && checker.fresh.unwritten.lock().is_empty()
    };
    match case.call.op {
        Op::Allocate(allocate) => {
            let size = allocate.rows.map_or(allocate.size, |(rows, _)| rows.saturating_mul(outcome.second));
            let is_deferred = allocate.stream.is_some_and(|stream| record::is_deferred(case, stream));
            if allocate.kind == MemoryKind::Device && !is_deferred && !case.call.meaning.declares {
                allocated(checker, outcome.value..outcome.value.saturating_add(size));
            }
        }
        _ if is_idle() => {}
        Op::Free { address, .. } => block_around(checker, address).into_iter().for_each(|it| lose_track(checker, it)),
        Op::Fill(fill) => lose_track(checker, span(fill.to, fill.extent)),
        Op::Copy(ops::Transfer { to, from, extent, stream, .. }) => {
            let is_device = |address| case.ledger().live_at(address).is_some_and(|block| !block.is_host_visible());
            if let (ops::Place::Linear(to), ops::Place::Linear(from), [_, 1, 1]) = (to, from, extent)
                && !is_device(to.start())
                && case.device().memory_at(to.start()).is_none_or(|it| it.kind != MemoryKind::Device)
                && !record::is_deferred(case, stream)
            {
                decide(checker, &span(from, extent), call, Fate::ReachedHost);
            }
            if let ops::Place::Linear(to) = to {
                lose_track(checker, span(to, extent));
            }
        }
        Op::Launch(ref launch) => {
            let written = written_by(case, launch);
            let passed_on = written.is_none().then(|| only_input(case, launch)).flatten();
            let written = written.unwrap_or_else(|| vec![0..Address::MAX; 1]);
            written.into_iter().for_each(|bytes| lose_track_before(checker, bytes, call));
            checker.fresh.stored.lock().garbage.extend(passed_on.into_iter().flatten());
        }
        Op::LaunchGraph { .. } | Op::Routine(_) | Op::DestroyContext { .. } | Op::ResetDevice { .. } => {
            forget_all(checker)
        }
        _ => passed_through(checker, case.call.meaning),
    }
}
