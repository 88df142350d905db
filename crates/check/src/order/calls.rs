//! Gives the work of each call its place in a stream, and judges the bytes that the call names.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use cuvet_gap::OrderLimit;
use cuvet_ops::{self as ops, Address, Handle, MemoryKind, Op, Outcome, Pitched, Release, Result, Stream, Transfer};
use smallvec::{SmallVec, smallvec};

use super::clock::{Clock, StreamKey, Tick};
use super::history::{Action, Stamp, Use};
use super::operands::{self, Object, Operand, Operands};
use super::running::{Running, Work};
use super::{State, is_on, late_sources, pace, update, waits, words};
use crate::checker::Case;
use crate::ledger::Source;
use crate::record::is_deferred;

/// The stream on which the host itself is taken to free a stream-ordered block, which it does without waiting.
pub(super) const ON_HOST: Stream = Stream::Created(HOST_HANDLE);
const HOST_HANDLE: Handle = Handle(u64::MAX);

/// What has ended by the time that a call returns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Ended {
    #[default]
    Nothing,
    /// All that came before its work in the stream.
    EarlierWork,
    ItsWork,
}

/// The work that a call asks for.
#[derive(Default)]
struct Request {
    operands: Operands,
    ended: Ended,
    /// Set if the device will tell when it has run.
    work: Option<Work>,
    /// It is ordered with all the work of these contexts.
    contexts: SmallVec<[Handle; 3]>,
}

/// A call that has yet to be carried out.
#[derive(Default)]
pub(crate) struct Pending {
    queued: Option<Queued>,
    waits: bool,
}

struct Queued {
    stamp: Arc<Stamp>,
    operands: Operands,
    ended: Ended,
}

pub(super) fn key(case: &Case, stream: Stream) -> StreamKey {
    thread_local!(static MARKER: u8 = const { 0 });
    let context = || case.device().current_context().or_else(|| case.device().primary_context(0)).unwrap_or_default();
    match stream {
        Stream::Created(handle) => StreamKey::Created(handle),
        Stream::PerThread => StreamKey::PerThread(context(), MARKER.with(|marker| std::ptr::from_ref(marker) as usize)),
        Stream::Legacy | Stream::GraphNode => StreamKey::Legacy(context()),
    }
}

/// Runs before the ledger hears of the call.
pub(crate) fn before(case: &Case) -> Pending {
    let (checker, op) = (case.checker, &case.call.op);
    if !is_on(checker) {
        return Pending::default();
    }
    if matches!(op, Op::Synchronize(_) | Op::Free { .. } | Op::Copy(Transfer { asynchronous: false, .. })) {
        late_sources::before_wait(case);
    }
    let queued = match *op {
        Op::Free { address, release } => before_free(case, address, release),
        Op::UnregisterHost { address } => {
            update(checker, |state| state.stop_watching(|object| object.bytes.start == address, Some(address)));
            None
        }
        Op::DestroyContext { .. } | Op::ResetDevice { .. } | Op::ReleasePrimary { .. } => {
            update(checker, |state| state.stop_watching(|_| true, None));
            None
        }
        _ => op.stream().zip(request(case)).and_then(|(stream, request)| enqueue(case, stream, request)),
    };
    let waits = queued.as_ref().is_some_and(|queued| queued.ended != Ended::Nothing)
        || matches!(op, Op::Synchronize(_) | Op::Free { release: Release::Device | Release::Pinned, .. });
    if waits {
        pace::begin_wait(checker);
    }
    Pending { queued, waits }
}

fn request(case: &Case) -> Option<Request> {
    let (checker, order) = (case.checker, &case.checker.order);
    let on_cpu = |work| (!checker.on_gpu()).then_some(work);
    let is_busy = order.has_streams.load(Relaxed) || order.has_shared_memory.load(Relaxed);
    let has_company = |stream| is_busy || stream != Stream::Legacy || checker.settings().gpus > 1;
    Some(match case.call.op {
        Op::Copy(ref transfer) => copy(case, transfer),
        Op::Fill(fill) => {
            let (kind, filled) = Operand::at(case, ops::Place::Linear(fill.to), fill.extent, Action::Fill);
            let waits = !fill.asynchronous && kind != Some(MemoryKind::Device);
            let ended = if waits { Ended::ItsWork } else { Ended::Nothing };
            Request { operands: filled.into_iter().collect(), ended, ..Request::default() }
        }
        Op::Routine(routine) => {
            let operands = routine.operands.iter().filter(|operand| operand.usage.is_whole()).filter_map(|operand| {
                let (rows, extent) = operand.rows();
                let action = if operand.usage.writes() { Action::Write } else { Action::Read };
                Operand::at(case, ops::Place::Linear(rows), extent, action).1
            });
            let waits = routine.operands.iter().any(|operand| operand.on_host);
            let ended = if waits { Ended::ItsWork } else { Ended::Nothing };
            Request { operands: operands.collect(), ended, ..Request::default() }
        }
        Op::Launch(ref launch) if launch.kernel.as_ref().is_some_and(|it| checker.checks_kernel(&it.name)) => {
            // A footprint costs time, and with one stream and no shared memory nothing is there to compare it with.
            let is_traced = !checker.on_gpu() && has_company(launch.stream);
            let action = if is_traced { Action::Argument } else { Action::Untraced };
            let operands = operands::arguments(&case.ledger(), launch, action);
            let work = is_traced.then(|| Work::Launch {
                function: launch.function,
                arguments: operands.iter().map(|operand| operand.object.bytes.start).collect(),
            });
            Request { operands, work, ..Request::default() }
        }
        Op::LaunchGraph { stream, .. } => {
            Request { work: on_cpu(Work::Graph).filter(|_| has_company(stream)), ..Request::default() }
        }
        // On a GPU its start goes unseen, and from then on it may tell the program's threads that it has run.
        Op::HostFunction { .. } if checker.on_gpu() => Request { ended: Ended::ItsWork, ..Request::default() },
        Op::HostFunction { .. } => Request { work: Some(Work::HostFunction), ..Request::default() },
        Op::WriteValue(word) => {
            let (place, size) = (ops::Place::Linear(Pitched::rows(word.address, word.size.into())), word.size.into());
            let operands = Operand::at(case, place, [size, 1, 1], Action::Signal).1.into_iter().collect();
            Request { operands, work: on_cpu(Work::WriteValue(word)), ..Request::default() }
        }
        Op::WaitValue(word, how) => Request { work: on_cpu(Work::WaitValue(word, how)), ..Request::default() },
        Op::Launch(_) | Op::Allocate(_) => Request::default(),
        _ => return None,
    })
}

fn copy(case: &Case, transfer: &Transfer) -> Request {
    let (to, written) = Operand::at(case, transfer.to, transfer.extent, Action::Write);
    let (from, read) = Operand::at(case, transfer.from, transfer.extent, Action::Read);
    let operands: Operands = written.into_iter().chain(read).collect();
    // Memory that the ledger does not know may be pageable, and a copy into that is over when it returns.
    let ended = match (transfer.host_waits(to, from), to, from) {
        (false, ..) => Ended::Nothing,
        (true, Some(MemoryKind::Device), None) => Ended::EarlierWork,
        (true, ..) => Ended::ItsWork,
    };
    let mut contexts: SmallVec<_> = operands.iter().filter_map(|operand| operand.object.context).collect();
    let is_between_devices = [to, from] == [Some(MemoryKind::Device); 2] && matches!(contexts[..], [a, b] if a != b);
    if is_between_devices && !transfer.asynchronous {
        contexts.extend(case.device().current_context());
    } else {
        contexts.clear();
    }
    Request { operands, ended, work: None, contexts }
}

fn enqueue(case: &Case, stream: Stream, request: Request) -> Option<Queued> {
    let (order, op) = (&case.checker.order, &case.call.op);
    if stream != ON_HOST && is_deferred(case, stream) {
        return None;
    }
    if stream != Stream::Legacy || matches!(op, Op::Allocate(_)) {
        order.has_streams.store(true, Relaxed);
    }
    let Request { operands, ended, work, contexts } = request;
    let key = key(case, stream);
    let mut state = order.state.lock();
    let State { clocks, latest_call, .. } = &mut *state;
    *latest_call = case.call.id.max(*latest_call);
    if !clocks.knows(key) {
        clocks.enqueue(key);
        return None;
    }
    contexts.iter().for_each(|&context| clocks.stream_waits_for(key, &clocks.all_of(context)));
    if let Op::LaunchGraph { graph, .. } = *op {
        clocks.stream_waits_for(key, &clocks.before_graph(graph));
    }
    let is_on_non_blocking_stream = stream != ON_HOST && clocks.is_non_blocking(key);
    let (tick, after) = clocks.enqueue(key);
    let stamp = Arc::new(Stamp {
        call: case.call.id,
        site: case.site,
        node: None,
        stream,
        tick,
        after: after.clone(),
        kernel: if let Op::Launch(launch) = op { launch.kernel.clone() } else { None },
        is_on_non_blocking_stream,
        is_staged: ended == Ended::EarlierWork,
    });
    contexts.iter().for_each(|&context| clocks.add_barrier(context, &stamp.after));
    if let Op::LaunchGraph { graph, .. } = *op {
        clocks.after_graph(graph, &stamp.after);
    }
    if let Some(work) = work {
        let may_share = order.has_shared_memory.load(Relaxed);
        let is_awaited = may_share && state.pace.may_reach_the_host(&work, &operands);
        let host_had_waited_for = state.clocks.host.clone();
        state.start(Running { stamp: stamp.clone(), work, host_had_waited_for, is_awaited, was_left: false });
    }
    Some(Queued { stamp, operands, ended })
}

/// A free is judged before it is carried out, so that a kernel which then meets the freed block is folded into it.
fn before_free(case: &Case, address: Address, release: Release) -> Option<Queued> {
    let checker = case.checker;
    let freed = case.ledger().live_at(address).filter(|it| it.base == address).map(|it| (Object::of(it), it.source));
    let (object, source) = freed?;
    if object.is_shared() {
        update(checker, |state| state.stop_watching(|object| object.bytes.start == address, Some(address)));
    }
    let stream = match release {
        Release::Async(stream) => stream,
        _ if source == Source::StreamOrdered => {
            let clocks = &mut checker.order.state.lock().clocks;
            if !clocks.knows(StreamKey::Created(HOST_HANDLE)) {
                clocks.create_stream(HOST_HANDLE, HOST_HANDLE, false);
            }
            ON_HOST
        }
        _ => {
            update(checker, State::host_waits_for_everything);
            return None;
        }
    };
    let request = Request { operands: smallvec![Operand::whole(object, Action::Free)], ..Request::default() };
    let queued = enqueue(case, stream, request)?;
    update(checker, |state| _ = judge(state, &queued));
    None
}

/// Returns the uses of shared memory.
fn judge(state: &mut State, Queued { stamp, operands, .. }: &Queued) -> Vec<(Object, Use)> {
    let (mut uses, mut shared) = (Vec::with_capacity(operands.len()), Vec::new());
    for Operand { object, action, ranges } in operands {
        let Some(ranges) = ranges else {
            state.reach(OrderLimit::TooManyRows);
            continue;
        };
        let used = Use::by_call(stamp, *action, ranges.clone());
        if object.is_shared() && !ranges.is_empty() {
            shared.push((object.clone(), used.clone()));
        }
        uses.push((object.bytes.start, used));
    }
    state.judge(uses);
    shared
}

/// Runs after the ledger has heard of the call's result.
pub(crate) fn after(case: &Case, Pending { queued, waits }: Pending, result: Result<Outcome>) {
    if waits {
        pace::end_wait(case.checker);
    }
    match (queued, result) {
        (Some(queued), Ok(outcome)) => carried_out(case, queued, outcome),
        (Some(_), Err(_)) => update(case.checker, |state| _ = state.finish(case.call.id)),
        (None, Ok(outcome)) if is_on(case.checker) => waits::after(case, outcome),
        // A wait that returns a kernel's error has waited all the same.
        (None, Err(error)) if error.is_sticky() => update(case.checker, State::host_waits_for_everything),
        (None, _) => {}
    }
}

fn carried_out(case: &Case, mut queued: Queued, outcome: Outcome) {
    let checker = case.checker;
    if let Op::Allocate(allocate) = case.call.op {
        let object = case.ledger().live_at(outcome.value).map(Object::of);
        queued.operands.extend(object.map(|object| Operand::whole(object, Action::Allocate)));
        waits::allocated(checker, allocate.kind, outcome.value);
    }
    let stamp = &queued.stamp;
    late_sources::note(case, stamp);
    let must_wait = update(checker, |state| {
        let sample = if checker.on_gpu() { state.judge_sample(&case.call.op, stamp) } else { Vec::new() };
        let mut shared = judge(state, &queued);
        match queued.ended {
            Ended::ItsWork => state.host_learns(&stamp.after),
            Ended::EarlierWork => state.host_learns(&earlier_than(stamp)),
            // A host thread may be polling the word.
            Ended::Nothing if matches!(case.call.op, Op::WriteValue(_)) && !shared.is_empty() => {
                state.host_learns(&stamp.after);
            }
            Ended::Nothing if checker.on_gpu() => state.glance_at(stamp, shared, sample),
            Ended::Nothing => {
                shared.retain(|(_, used)| used.action == Action::Read || used.action.writes());
                let is_gated = !shared.is_empty() && state.pace.is_gated(stamp);
                state.hold(shared);
                return is_gated || state.running.get(&stamp.call).is_some_and(|running| running.is_awaited);
            }
        }
        false
    });
    if checker.on_gpu() {
        words::on_gpu(case, stamp);
    } else if must_wait {
        pace::await_work(checker, stamp);
    }
}

fn earlier_than(stamp: &Stamp) -> Clock {
    let mut earlier = stamp.after.clone();
    earlier.advance(Tick { count: stamp.tick.count - 1, ..stamp.tick });
    earlier
}
