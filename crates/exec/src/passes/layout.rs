//! Orders the basic blocks so that running the lowest first brings divergent lanes together again.
//!
//! A block comes after all that lead to it, a loop is contiguous and ends in its only back edge, and a function comes
//! before its callers.

use rustc_hash::FxHashSet;

use super::components;
use crate::code::{Action, End, Pc, Regs, Step};
use crate::lower::{Draft, DraftBlock};

/// Deeper loops, which only generated code has, get no order of their own.
const MAX_NESTING: usize = 64;

pub fn order_blocks(draft: &mut Draft) {
    skip_empty_blocks(&mut draft.blocks);
    let mut routines: Vec<_> = draft.routines.iter().map(|plan| (plan.rank, plan.entry)).collect();
    routines.sort_unstable();
    let mut order = Vec::new();
    for (_, entry) in routines {
        arrange(&mut draft.blocks, &[entry], None, 0, &mut order);
    }

    let mut position = vec![Pc::MAX; draft.blocks.len()];
    (0..).zip(&order).for_each(|(new, &old)| position[old as usize] = new);
    let mut numbered: Vec<_> =
        position.iter().zip(draft.blocks.drain(..)).filter(|(new, _)| **new != Pc::MAX).collect();
    numbered.sort_by_key(|(new, _)| **new);
    draft.blocks = numbered.into_iter().map(|(_, block)| block).collect();
    draft.blocks.iter_mut().for_each(|block| block.end.retarget(|old| position[old as usize]));
    draft.routines.iter_mut().for_each(|plan| plan.entry = position[plan.entry as usize]);
    draft.calls.iter_mut().for_each(|call| call.resume = position[call.resume as usize]);
}

fn skip_empty_blocks(blocks: &mut [DraftBlock]) {
    const MAX_HOPS: usize = 16;
    let onward = |pc: &Pc| match &blocks[*pc as usize] {
        DraftBlock { steps, end: End::Jump(next), .. } if steps.is_empty() => Some(*next),
        _ => None,
    };
    let follow = |pc| std::iter::successors(Some(pc), onward).take(MAX_HOPS).last().unwrap_or(pc);
    let destination: Vec<Pc> = (0..blocks.len() as Pc).map(follow).collect();
    // A call's continuation is also known to the table of calls, so it stays.
    for block in blocks.iter_mut().filter(|block| !matches!(block.end, End::Call { .. })) {
        block.end.retarget(|pc| destination[pc as usize]);
    }
}

/// Appends the blocks that `roots` reach without leaving `within`.
fn arrange(
    blocks: &mut Vec<DraftBlock>,
    roots: &[Pc],
    within: Option<&FxHashSet<Pc>>,
    nesting: usize,
    order: &mut Vec<Pc>,
) {
    let found = components(roots, |pc| {
        let mut next = blocks[pc as usize].end.successors();
        next.retain(|next| within.is_none_or(|within| within.contains(next)));
        next
    });
    for members in found.into_iter().rev() {
        let head = members[0];
        if members.len() == 1 && !blocks[head as usize].end.successors().contains(&head) {
            order.push(head);
            continue;
        }
        let latch = add_latch(blocks, &members, head);
        if nesting < MAX_NESTING {
            arrange(blocks, &[head], Some(&members.iter().copied().collect()), nesting + 1, order);
        } else {
            order.extend(&members);
        }
        order.push(latch);
    }
}

fn add_latch(blocks: &mut Vec<DraftBlock>, members: &[Pc], head: Pc) -> Pc {
    let latch = blocks.len() as Pc;
    let (mut site, routine) = (blocks[head as usize].last.site, blocks[head as usize].routine);
    for &member in members {
        let block = &mut blocks[member as usize];
        if block.end.successors().contains(&head) && !matches!(block.end, End::Call { .. }) {
            block.end.retarget(|next| if next == head { latch } else { next });
            site = block.last.site;
        }
    }
    let last = Step { action: Action::None, results: Regs::new(), sources: Regs::new(), site };
    blocks.push(DraftBlock { steps: Vec::new(), end: End::Loop(head), last, routine });
    latch
}
