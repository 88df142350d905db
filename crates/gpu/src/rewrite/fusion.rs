//! Keeps a twin's rounding the same as its original's.
//!
//! The assembler fuses a product and a sum that name no rounding, but only if it finds them in one straight run.

use cuvet_ptx::{Function, Instruction, Opcode, Space, Statement};
use rustc_hash::FxHashMap;

/// Whether the assembler may fuse it with another, and so change its rounding.
pub fn may_fuse(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::Add | Opcode::Sub | Opcode::Mul)
        && instruction.types().any(|ty| ty.is_float())
        && instruction.rounding().is_none()
}

/// Whether a product reaches a sum past a branch or a label, so that joining code could make the two fuse.
pub fn could_fuse_anew(body: &[Statement]) -> bool {
    let (mut products, mut stretch) = (FxHashMap::default(), 0);
    body.iter().any(|statement| match statement {
        Statement::Instruction(it) if may_fuse(it) && it.opcode == Opcode::Mul => {
            products.extend(it.register(0).map(|product| (product, stretch)));
            false
        }
        Statement::Instruction(it) if may_fuse(it) => {
            it.reads().iter().any(|term| products.get(term).is_some_and(|made| *made != stretch))
        }
        Statement::Instruction(it) if it.opcode != Opcode::Bra => false,
        _ => {
            stretch += 1;
            false
        }
    })
}

fn depends_on(later: &Instruction, earlier: &Instruction) -> bool {
    let (reads, writes) = (earlier.reads(), earlier.writes());
    later.reads().iter().any(|register| writes.contains(register))
        || later.writes().iter().any(|register| reads.contains(register) || writes.contains(register))
}

/// Moves out of `held` what must come before `next`, in order.
fn release(held: &mut Vec<Instruction>, next: &Instruction) -> Vec<Instruction> {
    let mut due = Vec::new();
    for index in (0..held.len()).rev() {
        if std::iter::once(next).chain(&due).any(|later| depends_on(later, &held[index])) {
            due.push(held.remove(index));
        }
    }
    due.reverse();
    due
}

/// Moves each product down to its first use, so that no check comes between the two.
pub fn sink_products(function: &mut Function) {
    use Opcode::{Bra, Brx, Call, Exit, Mul, Neg, Ret, St, Trap};
    // Nothing may come between a call and the stores of its arguments.
    let passes = |it: &Instruction| it.opcode == St && it.space() == Some(Space::Param);
    let ends_run = |it: &Instruction| matches!(it.opcode, Bra | Brx | Call | Exit | Ret | Trap) || passes(it);
    let Some(body) = function.body.take() else { return };
    let (mut sunk, mut held) = (Vec::with_capacity(body.len()), Vec::<Instruction>::new());
    for statement in body {
        let negates_one = |it: &Instruction| it.opcode == Neg && held.iter().any(|product| depends_on(it, product));
        let due = match &statement {
            Statement::Instruction(it) if it.opcode == Mul && may_fuse(it) || negates_one(it) => {
                held.push(it.clone());
                continue;
            }
            Statement::Instruction(it) if !ends_run(it) => release(&mut held, it),
            _ => std::mem::take(&mut held),
        };
        sunk.extend(due.into_iter().map(Statement::Instruction).chain([statement]));
    }
    sunk.extend(held.into_iter().map(Statement::Instruction));
    function.body = Some(sunk);
}
