//! Barriers, and operations across a warp.

use cuvet_ptx::{Instruction, Operand, Type};

use super::operands::{operand, scalars, type_of};
use super::{Lowered, Lowering, unknown};
use crate::code::{Barrier, Class, End, Reduction, Reg, Regs, Shuffle, Vote, WarpOp};

fn one_of<T: Copy>(instruction: &Instruction, choices: &[(&str, T)]) -> Lowered<T> {
    choices.iter().find(|(name, _)| instruction.has(name)).map_or_else(unknown, |&(_, choice)| Ok(choice))
}

impl<'a> Lowering<'a> {
    pub(super) fn barrier(&mut self, instruction: &'a Instruction) -> Lowered {
        if instruction.has("cluster") {
            return unknown();
        }
        if instruction.has("warp") {
            let members = self.source(operand(instruction, 0)?, Type::B32)?;
            self.meet(WarpOp::Sync, members, &[], &[]);
            return Ok(());
        }
        let (reduction, results, numbers, predicate) = match &instruction.operands[..] {
            [result, numbers @ .., predicate] if instruction.has("red") => {
                let choices = [("popc", Reduction::Count), ("and", Reduction::All), ("or", Reduction::Any)];
                let results = self.results(result, type_of(instruction)?)?;
                (Some(one_of(instruction, &choices)?), results, numbers, Some(self.source(predicate, Type::Pred)?))
            }
            numbers => (None, Regs::new(), numbers, None),
        };
        if !(1..=2).contains(&numbers.len()) {
            return unknown();
        }
        let mut sources = numbers.iter().map(|number| self.source(number, Type::U32)).collect::<Lowered<Regs>>()?;
        sources.extend(predicate);
        let aligned = instruction.opcode == "bar" || instruction.has("aligned");
        let barrier = Barrier { waits: !instruction.has("arrive"), counted: numbers.len() == 2, aligned, reduction };
        let next = self.new_block();
        self.finish(End::Barrier(barrier, next), &results, &sources, next);
        Ok(())
    }

    /// Waits for the lanes that `members` names, then runs an operation among them.
    pub fn meet(&mut self, operation: WarpOp, members: Reg, results: &[Reg], sources: &[Reg]) {
        let (meeting, next) = (self.new_block(), self.new_block());
        self.finish(End::Jump(meeting), &[], &[], meeting);
        let sources: Regs = std::iter::once(members).chain(sources.iter().copied()).collect();
        self.finish(End::Warp(operation, next), results, &sources, next);
    }

    fn active_mask(&mut self, result: Reg) {
        self.custom(&[result], &[], |block, step| {
            block.assign_each(step.results[0], |block, lane| block.active.word(lane / 32).into());
        });
    }

    pub(super) fn warp(&mut self, instruction: &'a Instruction) -> Lowered {
        let [result, operands @ ..] = &instruction.operands[..] else { return unknown() };
        if instruction.opcode == "activemask" {
            return self.result(result, Type::B32).map(|result| self.active_mask(result));
        }
        let (operation, first_result, inputs) = warp_operation(instruction)?;
        let (members, operands): (Reg, &[Operand]) = match operands {
            [operands @ .., members] if instruction.has("sync") => (self.source(members, Type::B32)?, operands),
            // The forms from before sm_70 take whichever lanes are there.
            _ => {
                let members = self.temporary(Class::Narrow);
                self.active_mask(members);
                (members, operands)
            }
        };
        if operands.len() != inputs.len() {
            return unknown();
        }
        let sources = operands.iter().zip(inputs).map(|(it, ty)| self.source(it, ty)).collect::<Lowered<Regs>>()?;
        let results = scalars(result).into_iter().zip([first_result, Type::Pred]);
        let results = results.map(|(it, ty)| self.result(it, ty)).collect::<Lowered<Regs>>()?;
        self.meet(operation, members, &results, &sources);
        Ok(())
    }
}

/// The operation, the type of its first result, and those of its sources.
fn warp_operation(instruction: &Instruction) -> Lowered<(WarpOp, Type, Vec<Type>)> {
    if instruction.opcode == "elect" {
        return Ok((WarpOp::Elect, Type::B32, Vec::new()));
    }
    let ty = type_of(instruction)?;
    Ok(match instruction.opcode.as_str() {
        "shfl" => {
            let modes =
                [("up", Shuffle::Up), ("down", Shuffle::Down), ("bfly", Shuffle::Butterfly), ("idx", Shuffle::Index)];
            (WarpOp::Shuffle(one_of(instruction, &modes)?), ty, vec![Type::B32; 3])
        }
        "vote" => {
            let modes = [("all", Vote::All), ("any", Vote::Any), ("uni", Vote::Uniform), ("ballot", Vote::Ballot)];
            (WarpOp::Vote(one_of(instruction, &modes)?), ty, vec![Type::Pred])
        }
        "match" => (if instruction.has("all") { WarpOp::MatchAll } else { WarpOp::MatchAny }, Type::B32, vec![ty]),
        _ if ty.is_float() => return unknown(),
        _ => {
            type Fold = fn(u32, u32) -> u32;
            let signed: [Fold; 2] = [|a, b| (a as i32).min(b as i32) as u32, |a, b| (a as i32).max(b as i32) as u32];
            let [min, max] = if ty.is_signed() { signed } else { [u32::min, u32::max] };
            let folds: [(&str, Fold); 6] = [
                ("add", u32::wrapping_add),
                ("min", min),
                ("max", max),
                ("and", |a, b| a & b),
                ("or", |a, b| a | b),
                ("xor", |a, b| a ^ b),
            ];
            (WarpOp::Reduce(one_of(instruction, &folds)?), ty, vec![ty])
        }
    })
}
