//! What can be said of a kernel's accesses before it runs, so that the race check need not watch all of them.

use std::collections::BTreeSet;

use cuvet_fault::AccessKind;
use cuvet_ptx::analysis::written_objects;
use fixedbitset::FixedBitSet;

use super::components;
use crate::access::windows;
use crate::code::{Action, Effects, End, Intrinsic, Invariant, Order, Reg, Scope, Step};
use crate::kernel::Parameter;
use crate::lower::Draft;
use crate::memory::addresses::SHARED_WINDOW;
use crate::program::Image;

fn steps(draft: &Draft) -> impl Iterator<Item = &Step> {
    draft.prologue.iter().chain(draft.blocks.iter().flat_map(|block| block.steps.iter().chain([&block.last])))
}

pub fn find_effects(draft: &Draft, image: &Image, parameters: &[Parameter]) -> Effects {
    let communicates = steps(draft).any(|step| match &step.action {
        Action::Load(access) | Action::Atomic(access, _) => {
            access.order.is_strong() && !access.shared && !step.results.is_empty()
        }
        _ => false,
    });
    let signals = steps(draft).any(|step| match &step.action {
        Action::Store(access) => access.order.is_strong() && !access.shared,
        Action::Atomic(access, _) => {
            !access.shared && (!matches!(access.order, Order::Relaxed | Order::Legacy) || access.scope == Scope::System)
        }
        Action::Fence(fence) => fence.scope >= Scope::Device,
        _ => false,
    });
    let ignores_neighbours = !communicates && ignores_neighbours(draft);
    let functions: Vec<_> = draft.routines.iter().map(|plan| plan.function).collect();
    let Some(written) = written_objects(&image.module, &functions) else {
        return Effects { writes_anywhere: true, communicates, signals, ignores_neighbours, ..Effects::default() };
    };
    Effects {
        written_parameters: written.arguments.iter().map(|&(index, at)| parameters[index].offset + at).collect(),
        written_variables: written.variables.iter().filter_map(|&id| image.variable_address(id)).collect(),
        writes_anywhere: false,
        communicates,
        signals,
        ignores_neighbours,
    }
}

fn ignores_neighbours(draft: &Draft) -> bool {
    let is_private = |step: &Step| match &step.action {
        Action::None | Action::Compute(_) | Action::Parameter { .. } => true,
        Action::Load(access) | Action::Store(access) => !access.order.is_strong(),
        Action::Atomic(access, _) => access.scope != Scope::Block,
        Action::Invariant(it) => !matches!(it, Invariant::Lane | Invariant::Warp | Invariant::LaneMask { .. }),
        Action::Intrinsic(it) => matches!(
            it,
            Intrinsic::Abort(_)
                | Intrinsic::OpenFrame
                | Intrinsic::SaveRegisters
                | Intrinsic::RestoreRegisters
                | Intrinsic::Use { .. }
        ),
        Action::Fence(_) => false,
    };
    draft.shared.is_empty()
        && draft.blocks.iter().all(|block| !matches!(block.end, End::Barrier(..) | End::Warp(..)))
        && steps(draft).all(|step| is_private(step) && !step.sources.contains(&draft.block_registers.multiprocessor))
}

/// The registers that branches and addresses depend on.
pub fn find_steering(draft: &Draft) -> FixedBitSet {
    let mut writers = vec![Vec::new(); draft.registers.len()];
    steps(draft).for_each(|step| step.results.iter().for_each(|result| writers[result.index()].push(step)));
    let used = steps(draft).filter(|step| !matches!(step.action, Action::Compute(_))).flat_map(|step| &step.sources);
    let mut open: Vec<Reg> = used.copied().collect();
    let mut steering = FixedBitSet::with_capacity(writers.len());
    while let Some(register) = open.pop() {
        if !steering.put(register.index()) {
            open.extend(writers[register.index()].iter().flat_map(|step| &step.sources));
        }
    }
    steering
}

/// Between two barriers, shared memory that is only read, or only updated atomically, cannot race.
pub fn exempt_shared_accesses(draft: &mut Draft) {
    let is_full_barrier = |end: &End| matches!(end, End::Barrier(it, _) if it.waits && it.aligned && !it.counted);
    let generic_shared = draft.constants.keys().any(|&(_, value)| windows::is_shared(value) || value == SHARED_WINDOW);
    if draft.routines.len() > 1 || generic_shared || draft.features.reaches_cluster || draft.features.has_flights {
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
                Action::Intrinsic(_) | Action::Fence(_) => kinds.insert(AccessKind::Write),
                _ => false,
            };
        }
        if kinds.len() > 1 || kinds.contains(&AccessKind::Write) {
            continue;
        }
        for &pc in &interval {
            for step in &mut draft.blocks[pc as usize].steps {
                if let Action::Load(access) | Action::Atomic(access, _) = &mut step.action {
                    access.may_race &= !access.shared || access.order == Order::Release;
                }
            }
        }
    }
}
