//! `cp.async`, and the bulk copies that take no tensor map. The bytes move at once, as checked loads and stores.

use cuvet_fault::AccessKind::{Read, Write};
use cuvet_ptx::{Instruction, Operand, Space, Type};

use super::memory::Address;
use super::operands::operand;
use super::{Lowered, Lowering, unknown};
use crate::code::{Class, Reg, Regs};
use crate::device::copies;

impl<'a> Lowering<'a> {
    pub(super) fn async_copy(&mut self, instruction: &'a Instruction) -> Lowered {
        let words: Vec<&str> = instruction.modifiers.iter().map(|word| word.as_str()).collect();
        match (&words[..], &instruction.operands[..]) {
            (["async", "commit_group"], []) => self.custom(&[], &[], copies::commit),
            (["async", "wait_group"], &[Operand::Int(kept)]) => {
                self.custom(&[], &[], move |block, _| copies::wait(block, Some(kept as u32)));
            }
            (["async", "wait_all"], []) => self.custom(&[], &[], |block, _| copies::wait(block, None)),
            (["async", "mbarrier", ..], [barrier]) => {
                let barrier = self.address(barrier, instruction.space())?;
                self.custom(&[], &[], |block, _| copies::wait(block, None));
                self.arrive_at(barrier, instruction.has("noinc").into())?;
            }
            (["async", "bulk", "commit_group" | "wait_group" | "prefetch", ..], _) => {}
            (["async", "bulk", to, from, ..], _) if *to != "tensor" => self.bulk_copy(instruction, [to, from])?,
            (["async", "ca" | "cg", ..], &[_, _, Operand::Int(size @ (4 | 8 | 16)), ..]) => {
                self.small_copy(instruction, size as u64)?;
            }
            _ => return unknown(),
        }
        Ok(())
    }

    fn small_copy(&mut self, instruction: &'a Instruction, size: u64) -> Lowered {
        let to = self.address(operand(instruction, 0)?, Some(Space::Shared))?;
        let from = self.address(operand(instruction, 1)?, Some(Space::Global))?;
        let words: Regs = (0..size / 4).map(|_| self.temporary(Class::Narrow)).collect();
        let has_length = instruction.operands.len() - usize::from(instruction.has("L2::cache_hint")) > 3;
        match instruction.operands.get(3).filter(|length| has_length && **length != Operand::Int(size as i64)) {
            None => {
                self.transfer(Read, from, Type::B32, &words)?;
                self.transfer(Write, to, Type::B32, &words)?;
            }
            Some(length) => {
                let length = self.source_length(length, size)?;
                self.partial_copy(to, from, &words, length)?;
            }
        }
        let access = self.access(Write, to, Type::B32, words.len())?;
        self.custom(&[], &[to.base], move |block, step| copies::begin(block, step, access));
        Ok(())
    }

    /// The operand is a count of bytes, or a predicate that says to ignore the source.
    fn source_length(&mut self, length: &'a Operand, size: u64) -> Lowered<Reg> {
        let [none, all] = [0, size].map(|bytes| self.constant(Class::Narrow, bytes));
        match self.source(length, Type::U32) {
            Ok(bytes) => self.value("min.u32", &[bytes, all]),
            Err(_) => {
                let ignored = self.source(length, Type::Pred)?;
                self.value("selp.b32", &[none, all, ignored])
            }
        }
    }

    /// Reads only `length` bytes, and fills the rest with zeros.
    fn partial_copy(&mut self, to: Address, from: Address, words: &[Reg], length: Reg) -> Lowered {
        let [zero, one] = [0, 1].map(|number| self.constant(Class::Narrow, number));
        words.iter().try_for_each(|&word| self.copy(word, zero))?;
        let whole = self.with_number("setp.eq.u32", length, words.len() as u64 * 4)?;
        self.only_if(whole, |lowering| lowering.transfer(Read, from, Type::B32, words))?;
        self.transfer(Write, to, Type::B32, words)?;
        let rest = self.value("selp.b32", &[zero, length, whole])?;
        self.for_offsets(rest, 1, |lowering, offset| {
            let byte = [lowering.temporary(Class::Narrow)];
            let (from, to) = (lowering.advanced(from, offset, one)?, lowering.advanced(to, offset, one)?);
            lowering.transfer(Read, from, Type::U8, &byte)?;
            lowering.transfer(Write, to, Type::U8, &byte)
        })
    }

    fn bulk_copy(&mut self, instruction: &'a Instruction, spaces: [&str; 2]) -> Lowered {
        if instruction.modifiers.iter().any(|word| word.starts_with("multicast") || word == "cp_mask") {
            return unknown();
        }
        let [to, from] =
            spaces.map(|name| Some(if name.starts_with("shared") { Space::Shared } else { Space::Global }));
        let (to, from) = (self.address(operand(instruction, 0)?, to)?, self.address(operand(instruction, 1)?, from)?);
        let (size, one) = (self.source(operand(instruction, 2)?, Type::U32)?, self.constant(Class::Narrow, 1));
        self.for_offsets(size, 16, |lowering, offset| {
            let words = [(); 4].map(|()| lowering.temporary(Class::Narrow));
            let (from, to) = (lowering.advanced(from, offset, one)?, lowering.advanced(to, offset, one)?);
            lowering.transfer(Read, from, Type::B32, &words)?;
            lowering.transfer(Write, to, Type::B32, &words)
        })?;
        if instruction.has("bulk_group") {
            return Ok(());
        }
        let barrier = self.address(operand(instruction, 3)?, Some(Space::Shared))?;
        self.deliver_bytes(barrier, size)
    }
}
