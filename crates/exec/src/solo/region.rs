//! The basic blocks that a solo covers, and the registers that it takes and gives back.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use super::bundles::{Bundle, find_bundles};
use crate::block::caller_saved;
use crate::code::{Access, Action, BasicBlock, End, Intrinsic, KernelCode, Life, Pc, Reg, Via};

/// More would take too long to compile.
const MOST_STEPS: usize = 1 << 13;

pub struct Region {
    pub entry: Pc,
    pub blocks: BTreeSet<Pc>,
    /// The registers that outlive a basic block, and whose values it needs or may change. Constants are not among them.
    pub inputs: Vec<Reg>,
    /// Those of them that it may change.
    pub outputs: Vec<Reg>,
    /// The other registers that it writes.
    pub brief: Vec<Reg>,
    /// Both of the last two.
    pub written: FixedBitSet,
    /// The outputs that the report of a fault reads.
    pub witnesses: Vec<Reg>,
    pub accesses: Vec<Access>,
    /// Their windows follow those of the kernel's accesses.
    pub bundles: Vec<Bundle>,
    /// Nothing shows whether lanes run it together or one after another.
    pub ignores_order: bool,
}

/// Whether the block neither waits for other lanes nor can tell of them.
fn is_solitary(block: &BasicBlock) -> bool {
    use Intrinsic::{OpenFrame, RestoreRegisters, SaveRegisters, Use};
    let is_plain = |action: &Action| match action {
        Action::Load(access) | Action::Store(access) => !access.order.is_strong() && access.via == Via::Thread,
        Action::Intrinsic(it) => matches!(it, SaveRegisters | RestoreRegisters | OpenFrame | Use { .. }),
        Action::None | Action::Compute(_) | Action::Parameter { .. } => true,
        Action::Atomic(..) | Action::Invariant(_) | Action::Fence(_) => false,
    };
    matches!(block.end, End::Jump(_) | End::Loop(_) | End::Branch { .. } | End::Call { .. } | End::Return)
        && block.ops.iter().all(|op| is_plain(&op.step.action))
}

impl Region {
    /// A loop that ends at `latch`, or else a routine, each with all that it calls.
    pub fn around(code: &KernelCode, entry: Pc, latch: Option<Pc>) -> Option<Region> {
        let (mut blocks, mut has_gaps) = (BTreeSet::new(), false);
        let mut whole_routines = FixedBitSet::with_capacity(code.routines.len());
        let mut due = vec![entry];
        while let Some(pc) = due.pop() {
            let block = &code.blocks[pc as usize];
            let is_inside = whole_routines.contains(block.routine as usize) || latch.is_none_or(|end| pc <= end);
            if is_inside && !is_solitary(block) {
                has_gaps |= !matches!(block.end, End::Exit | End::Unsupported(_));
            } else if is_inside && blocks.insert(pc) {
                due.extend(block.end.successors());
                if let End::Call { routine, .. } = block.end {
                    whole_routines.insert(routine as usize);
                    due.push(code.routines[routine as usize].entry);
                }
            }
        }
        let steps: usize = blocks.iter().map(|&pc| code.blocks[pc as usize].ops.len() + 1).sum();
        (1..=MOST_STEPS).contains(&steps).then(|| Region::of(code, entry, blocks, has_gaps))
    }

    fn of(code: &KernelCode, entry: Pc, blocks: BTreeSet<Pc>, has_gaps: bool) -> Region {
        let [mut used, mut written] = [(); 2].map(|()| FixedBitSet::with_capacity(code.registers.len()));
        let (mut accesses, mut writes_for_others) = (Vec::new(), false);
        for &pc in &blocks {
            let block = &code.blocks[pc as usize];
            for step in block.ops.iter().map(|op| &op.step).chain([&block.last]) {
                used.extend(step.sources.iter().map(|it| it.index()));
                written.extend(step.results.iter().map(|it| it.index()));
                match (&step.action, &block.end) {
                    (Action::Load(access), _) => accesses.push(*access),
                    (Action::Store(access), _) => {
                        accesses.push(*access);
                        writes_for_others |= !access.private;
                    }
                    (Action::Intrinsic(Intrinsic::SaveRegisters), &End::Call { resume, .. }) => {
                        written.extend(caller_saved(code, resume).iter().map(|it| it.index()));
                    }
                    (Action::Intrinsic(Intrinsic::RestoreRegisters), _) => {
                        written.extend(caller_saved(code, pc).iter().map(|it| it.index()));
                    }
                    _ => {}
                }
            }
        }
        used.union_with(&written);
        code.constants.iter().for_each(|(constant, _)| used.remove(constant.index()));
        let those = |set: &FixedBitSet, are_brief: bool| -> Vec<Reg> {
            let chosen = set.ones().filter(|&it| (code.registers[it].life == Life::Brief) == are_brief);
            chosen.map(|it| Reg(it as u32)).collect()
        };
        let outputs = those(&written, false);
        let is_witness = |it: &Reg| !code.watches.is_empty() || code.routines.iter().any(|r| r.return_to == Some(*it));
        Region {
            entry,
            bundles: blocks.iter().flat_map(|&pc| find_bundles(pc, &code.blocks[pc as usize])).collect(),
            blocks,
            inputs: those(&used, false),
            witnesses: outputs.iter().copied().filter(is_witness).collect(),
            outputs,
            brief: those(&written, true),
            written,
            accesses,
            ignores_order: !has_gaps && !writes_for_others,
        }
    }
}
