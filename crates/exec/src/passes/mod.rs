//! From lowered PTX to runnable code.

mod bitset;
mod effects;
mod graph;
mod layout;
mod registers;
mod simplify;

use std::sync::Arc;

use cuvet_ptx::Module;

use crate::block::run_plainly;
use crate::code::{Action, BasicBlock, Code, Handler, Op, Reg, Routine, Sites, Step};
use crate::lower::Draft;
use crate::simd;
pub use bitset::BitSet;
pub use graph::components;

pub fn finish(mut draft: Draft, module: Arc<Module>) -> Code {
    layout::order_blocks(&mut draft);
    simplify::hoist_invariants(&mut draft);
    simplify::drop_unused(&mut draft);
    effects::exempt_shared_accesses(&mut draft);
    let effects = effects::find_effects(&draft);
    let ranges = registers::pack(&mut draft);
    let live = registers::find_live(&mut draft, &ranges);
    let steering = effects::find_steering(&draft);

    let blocks = draft.blocks.into_iter().zip(live).map(|(block, live)| BasicBlock {
        ops: block.steps.into_iter().map(op).collect(),
        end: block.end,
        last: block.last,
        routine: block.routine,
        live,
    });
    let routines = draft.routines.iter().zip(ranges).map(|(plan, registers)| Routine {
        entry: plan.entry,
        return_to: plan.return_to,
        registers,
    });
    Code {
        registers: draft.registers,
        constants: draft.constants.into_iter().map(|((_, value), register)| (register, value)).collect(),
        block_registers: draft.block_registers,
        prologue: draft.prologue.into_iter().map(op).collect(),
        blocks: blocks.collect(),
        routines: routines.collect(),
        calls: draft.calls,
        sites: Sites::new(module, draft.sites),
        shared: draft.shared,
        locals: draft.locals,
        accesses: draft.accesses as usize,
        effects,
        steering,
    }
}

fn op(step: Step) -> Op {
    let fast: Option<Handler> = match &step.action {
        Action::Compute(compute) => compute.fast,
        Action::Load(_) => Some(simd::load),
        Action::Store(_) => Some(simd::store),
        Action::Atomic(..) => Some(simd::atomic),
        _ => None,
    };
    let source = |index: usize| step.sources.get(index).copied().unwrap_or(Reg(0));
    let d = step.results.first().copied().unwrap_or(Reg(0));
    Op { fast: fast.unwrap_or(run_plainly), d, a: source(0), b: source(1), c: source(2), step }
}
