//! Pointers that CUDA holds for later use: those in the nodes of graphs, and registered memory. They were sound when
//! the program handed them over, so they are judged again when work is about to use them.

use std::collections::BTreeMap;

use cuvet_fault::{Cause, Fault};
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_host::{Place, heap};
use cuvet_ops::{self as ops, Address, CallId, Handle, Launch, Observer, Op, Pitched};
use cuvet_report::FindingId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::checker::{Case, Checker, Objection};
use crate::diagnosis::Diagnosis;
use crate::diagnosis::held_pointer::{FreedRegistration, Gone, NodeUse, StaleNode};
use crate::ledger::Source;
use crate::record::{argument_words, is_deferred};
use crate::site::{self, Site};

/// How many copy and fill nodes are remembered.
const MOST_NODES: usize = 1 << 17;

/// One end of a copy or fill that runs later, or an operand of such a routine.
#[derive(Clone)]
pub(crate) struct Operand {
    bytes: std::ops::Range<Address>,
    write: bool,
    /// Where on the host it lay when the program handed it over.
    place: Place,
}

impl Operand {
    pub fn of(case: &Case, rows: Pitched, extent: [u64; 3], write: bool) -> Option<Operand> {
        let start = Some(rows.start()).filter(|_| !extent.contains(&0))?;
        Some(Operand { bytes: start..start.saturating_add(rows.span(extent)), write, place: case.trace.place(start) })
    }
}

#[derive(Default)]
pub(crate) struct HeldPointers(Mutex<Held>);

#[derive(Default)]
struct Held {
    operands: BTreeMap<CallId, (Site, SmallVec<[Operand; 2]>)>,
    /// The latest node that is no longer remembered.
    forgotten: CallId,
    /// A kernel need not use every pointer that it is given, so these wait for its fault. By node and freed block.
    suspected: FxHashMap<(CallId, Address), StaleNode>,
    /// The size of each registered range that lay in a live block of the heap, and the call that registered it.
    registered: BTreeMap<Address, (u64, Site)>,
}

pub(crate) fn guard(case: &Case) -> Option<Objection> {
    let linear = |place| if let ops::Place::Linear(rows) = place { Some(rows) } else { None };
    match case.call.op {
        Op::Launch(ref launch) => return registered_arguments(case, launch),
        Op::LaunchGraph { graph, stream } if !is_deferred(case, stream) => return graph_launch(case, graph),
        Op::Copy(copy) if is_deferred(case, copy.stream) => {
            note_node(case, [(linear(copy.to), copy.extent, true), (linear(copy.from), copy.extent, false)]);
        }
        Op::Fill(fill) if is_deferred(case, fill.stream) => {
            note_node(case, [(Some(fill.to), fill.extent, true)]);
        }
        Op::Routine(routine) if is_deferred(case, routine.stream) => {
            let end = |it: &ops::Operand| (Some(Pitched::rows(it.pointer, 0)), [it.span(), 1, 1], it.usage.writes());
            note_node(case, routine.operands.iter().map(end));
        }
        Op::RegisterHost { address, size, .. } if heap::find(address).is_some_and(|block| !block.freed) => {
            case.checker.held_pointers.0.lock().registered.insert(address, (size, case.site));
        }
        Op::RegisterHost { address, .. } | Op::UnregisterHost { address } => {
            case.checker.held_pointers.0.lock().registered.remove(&address);
        }
        _ => {}
    }
    None
}

/// Each end comes with its extent, and with whether it is written.
fn note_node(case: &Case, ends: impl IntoIterator<Item = (Option<Pitched>, [u64; 3], bool)>) {
    if case.checker.on_gpu() && case.site.is_in_library() {
        return;
    }
    let operands =
        ends.into_iter().filter_map(|(rows, extent, write)| Operand::of(case, rows?, extent, write)).collect();
    let mut nodes = case.checker.held_pointers.0.lock();
    nodes.operands.insert(case.call.id, (case.site, operands));
    if nodes.operands.len() > MOST_NODES {
        nodes.forgotten = nodes.operands.pop_first().map(|(call, _)| call).unwrap_or_default();
    }
}

fn ended_allocation(case: &Case, address: Address) -> Option<(Address, Gone)> {
    // A pool may keep for a graph what it has freed.
    let block = case.ledger().ended_at(address).filter(|block| block.source != Source::Carved)?.clone();
    let name = block.name(Some(case.trace));
    Some((block.base, Gone::Allocation(Box::new(block), name)))
}

pub(crate) fn what_is_gone(case: &Case, operand: &Operand) -> Option<Gone> {
    let start = operand.bytes.start;
    match operand.place {
        Place::Heap(then) => match heap::find(start) {
            Some(now) if now.freed => Some(Gone::Heap(now)),
            // A new block may stand in the old one's place, by luck or by design.
            Some(now) if operand.bytes.end > now.start + now.size && now != then => Some(Gone::Heap(then)),
            _ => None,
        },
        Place::Stack(place) => (place.is_live(case.trace) == Some(false)).then_some(Gone::Frame),
        _ => ended_allocation(case, start).map(|(_, gone)| gone),
    }
}

fn graph_launch(case: &Case, graph: Handle) -> Option<Objection> {
    let nodes = &case.checker.held_pointers.0;
    for call in case.device().graph_calls(graph) {
        let (found, forgotten) = {
            let nodes = nodes.lock();
            (nodes.operands.get(&call).cloned(), nodes.forgotten)
        };
        let Some((node, operands)) = found else {
            if !suspect_kernel(case, call) && call <= forgotten {
                case.checker.gap(Shortfall::Unchecked(Subject::GraphCopies, Reason::TooManyNodes));
            }
            continue;
        };
        if let Some((operand, gone)) = operands.iter().find_map(|it| Some((it, what_is_gone(case, it)?))) {
            let refuse = !matches!(gone, Gone::Allocation(..));
            let used = if operand.write { NodeUse::Writes } else { NodeUse::Reads };
            let finding = report(case.checker, &StaleNode { launch: case.site, node, gone, used });
            // What the node would have written is left as it was.
            let unwritten = crate::blame::Harm::Unwritten;
            operands.iter().for_each(|it| case.checker.blame_at(it.bytes.start, unwritten, finding));
            if refuse {
                return Some(Objection { finding, refuse });
            }
        }
    }
    None
}

/// Says whether `call` made a kernel node.
fn suspect_kernel(case: &Case, call: CallId) -> bool {
    let work = case.ledger().work(call).map(|work| (work.site, work.launch.clone()));
    let Some((node, Some(launch))) = work else { return false };
    for (base, gone) in launch.arguments.iter().filter_map(|argument| ended_allocation(case, argument.value)) {
        let suspicion = StaleNode { launch: case.site, node, gone, used: NodeUse::Reads };
        case.checker.held_pointers.0.lock().suspected.insert((call, base), suspicion);
    }
    true
}

fn report(checker: &Checker, stale: &StaleNode) -> FindingId {
    checker.findings.at_call(stale.cause(), stale.launch, |draft| draft.tell(stale))
}

/// Reports a kernel's use of memory that was already freed when its graph was launched, as that launch's mistake.
/// Says whether `fault` was such a use.
pub(crate) fn claim(checker: &Checker, call: CallId, fault: &Fault) -> bool {
    let Cause::UseAfterFree { object, .. } = &fault.cause else { return false };
    let Some(stale) = checker.held_pointers.0.lock().suspected.get(&(call, object.base)).cloned() else { return false };
    report(checker, &StaleNode { used: NodeUse::Kernel(site::innermost(&fault.actor.stack)), ..stale });
    true
}

/// The kernel would write over the allocator's own records, so the launch is refused.
fn registered_arguments(case: &Case, launch: &Launch) -> Option<Objection> {
    let nodes = case.checker.held_pointers.0.lock();
    nodes.registered.first_key_value()?;
    let (parameter, registered, block) = argument_words(launch).find_map(|(parameter, value, _)| {
        let (start, &(size, registered)) = nodes.registered.range(..=value).next_back()?;
        let is_registered = value - start < size && case.device().memory_at(value).is_some();
        let block = is_registered.then(|| heap::find(value))??;
        block.freed.then_some((parameter, registered, block))
    })?;
    drop(nodes);
    let kernel = cuvet_names::demangle(&launch.kernel.as_ref()?.name);
    let freed = FreedRegistration { kernel, parameter, registered, block };
    Some(case.refuse(freed.cause(), || freed))
}
