//! What can be said of a kernel's accesses before it runs, so that the race check need not watch all of them.

use std::collections::BTreeSet;

use cuvet_fault::AccessKind;

use super::{BitSet, components};
use crate::access::windows;
use crate::code::{Action, Class, Effects, End, Reg, Step};
use crate::lower::Draft;
use crate::memory::DEVICE_ADDRESSES;
use crate::memory::addresses::{PARAMETER_WINDOW, SHARED_WINDOW};

fn steps(draft: &Draft) -> impl Iterator<Item = &Step> {
    draft.prologue.iter().chain(draft.blocks.iter().flat_map(|block| block.steps.iter().chain([&block.last])))
}

/// For each register, the steps that `registers` gives it for.
fn steps_by<'a>(draft: &'a Draft, registers: impl Fn(&'a Step) -> &'a [Reg]) -> Vec<Vec<&'a Step>> {
    let mut index = vec![Vec::new(); draft.registers.len()];
    steps(draft).for_each(|step| registers(step).iter().for_each(|register| index[register.index()].push(step)));
    index
}

/// Visits each step that the values of `roots` can come from. `follow` picks which of its sources count.
fn trace_back<'a>(draft: &'a Draft, mut roots: Vec<Reg>, mut follow: impl FnMut(&'a Step) -> Vec<Reg>) -> BitSet {
    let writers = steps_by(draft, |step| &step.results);
    let mut seen = BitSet::default();
    while let Some(register) = roots.pop() {
        if seen.insert(register.0) {
            writers[register.index()].iter().for_each(|step| roots.extend(follow(step)));
        }
    }
    seen
}

/// The registers that can hold something derived from a 64-bit argument or from the address of a variable.
fn find_rooted(draft: &Draft) -> BitSet {
    let arguments = steps(draft).filter(|step| matches!(step.action, Action::Parameter { size: 8, .. }));
    let addresses = draft.constants.iter().filter(|((_, value), _)| (*value as i64) >= PARAMETER_WINDOW as i64);
    let mut open: Vec<Reg> =
        arguments.map(|step| step.results[0]).chain(addresses.map(|(_, register)| *register)).collect();
    let readers = steps_by(draft, |step| &step.sources);
    let mut rooted = BitSet::default();
    while let Some(register) = open.pop() {
        if draft.registers[register.index()].class == Class::Wide && rooted.insert(register.0) {
            let computations =
                readers[register.index()].iter().filter(|step| matches!(step.action, Action::Compute(_)));
            open.extend(computations.flat_map(|step| &step.results));
        }
    }
    rooted
}

pub fn find_effects(draft: &Draft) -> Effects {
    let mut effects = Effects::default();
    let mut addresses = Vec::new();
    for step in steps(draft) {
        match &step.action {
            Action::Store(access) | Action::Atomic(access, _) if !access.shared => addresses.push(step.sources[0]),
            _ => {}
        }
        effects.communicates |= match &step.action {
            Action::Load(access) | Action::Atomic(access, _) => {
                access.order.is_strong() && !access.shared && !step.results.is_empty()
            }
            _ => false,
        };
    }
    let rooted = find_rooted(draft);
    effects.writes_anywhere = !addresses.iter().all(|address| rooted.contains(address.0));
    let mut parameters = BTreeSet::new();
    let is_wide = |register: &Reg| draft.registers[register.index()].class == Class::Wide;
    let sources = trace_back(draft, addresses, |step| {
        match &step.action {
            Action::Parameter { offset, size: 8, .. } => drop(parameters.insert(*offset)),
            // A pointer can be put together from two halves.
            Action::Compute(compute) if compute.semantics.inputs == [cuvet_ptx::Type::B32; 2] => {
                effects.writes_anywhere = true
            }
            Action::Compute(_) => return step.sources.iter().copied().filter(is_wide).collect(),
            Action::Load(access) if access.element < 8 => {}
            Action::Parameter { .. } => {}
            _ => effects.writes_anywhere = true,
        }
        Vec::new()
    });
    let constants = draft.constants.iter().filter(|(_, register)| sources.contains(register.0)).map(|(key, _)| key.1);
    effects.written_variables = constants.filter(|value| DEVICE_ADDRESSES.contains(value)).collect();
    effects.written_parameters = parameters.into_iter().collect();
    effects
}

/// The registers that branches and addresses depend on.
pub fn find_steering(draft: &Draft) -> BitSet {
    let used = steps(draft).filter(|step| !matches!(step.action, Action::Compute(_))).flat_map(|step| &step.sources);
    trace_back(draft, used.copied().collect(), |step| step.sources.to_vec())
}

/// Between two barriers, shared memory that is only read, or only updated atomically, cannot race.
pub fn exempt_shared_accesses(draft: &mut Draft) {
    let is_full_barrier = |end: &End| matches!(end, End::Barrier(it, _) if it.waits && it.aligned && !it.counted);
    let generic_shared = draft.constants.keys().any(|&(_, value)| windows::is_shared(value) || value == SHARED_WINDOW);
    if draft.routines.len() > 1 || generic_shared {
        return;
    }
    let mut neighbours = vec![Vec::new(); draft.blocks.len()];
    for (pc, block) in (0..).zip(&draft.blocks).filter(|(_, block)| !is_full_barrier(&block.end)) {
        for next in block.end.successors() {
            neighbours[pc as usize].push(next);
            neighbours[next as usize].push(pc);
        }
    }
    let all: Vec<u32> = (0..draft.blocks.len() as u32).collect();
    for interval in components(&all, |pc| neighbours[pc as usize].clone()) {
        let mut kinds = BTreeSet::new();
        for step in interval.iter().flat_map(|&pc| &draft.blocks[pc as usize].steps) {
            match &step.action {
                // Strong accesses may order others, unless they are atomics whose result goes unused.
                Action::Load(access) | Action::Atomic(access, _)
                    if access.order.is_strong() && !step.results.is_empty() =>
                {
                    kinds.insert(AccessKind::Write)
                }
                Action::Load(access) | Action::Store(access) | Action::Atomic(access, _) if access.shared => {
                    kinds.insert(access.kind)
                }
                Action::Custom(_) | Action::Fence { .. } => kinds.insert(AccessKind::Write),
                _ => false,
            };
        }
        if kinds.len() > 1 || kinds.contains(&AccessKind::Write) {
            continue;
        }
        for &pc in &interval {
            for step in &mut draft.blocks[pc as usize].steps {
                if let Action::Load(access) | Action::Atomic(access, _) = &mut step.action {
                    access.may_race &= !access.shared || access.order == crate::code::Order::Release;
                }
            }
        }
    }
}
