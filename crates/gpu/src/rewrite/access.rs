//! Finds the memory accesses that an instruction makes.

use cuvet_ptx::{Base, Instruction, Operand, Space};

use crate::plan::Kind;

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub kind: Kind,
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub base: Base,
    pub offset: i64,
    pub size: u32,
}

/// The accesses that can be checked, and whether the instruction makes others too.
pub fn accesses(instruction: &Instruction) -> (Vec<Access>, bool) {
    let at = |index: usize, kind, space, size: u32| match instruction.operands.get(index) {
        Some(&Operand::Address(base, offset)) if size.is_power_of_two() && offset.unsigned_abs() < 1 << 40 => {
            Some(Access { kind, space, base, offset, size })
        }
        _ => None,
    };
    let space = instruction.space();
    let lanes = [("v2", 2), ("v4", 4), ("v8", 8)].iter().find(|(name, _)| instruction.has(name)).map_or(1, |v| v.1);
    let size = instruction.types().last().map_or(0, |ty| ty.size() * lanes);
    let is_special = ["shared::cluster", "bulk", "mbarrier"].iter().any(|modifier| instruction.has(modifier));
    let found = match instruction.opcode.as_str() {
        "ld" | "st" if space == Some(Space::Param) => return (Vec::new(), false),
        "ld" | "ldu" if !is_special => vec![at(1, Kind::Read, space, size)],
        "st" if !is_special && !instruction.has("async") => vec![at(0, Kind::Write, space, size)],
        "red" if !is_special && !instruction.has("async") => vec![at(0, Kind::Atomic, space, size)],
        "atom" if !is_special => vec![at(1, Kind::Atomic, space, size)],
        "cp" if !is_special && instruction.operands.len() > 2 => {
            let size = if let Operand::Int(size @ 4..=16) = instruction.operands[2] { size as u32 } else { 0 };
            // A fourth operand may say that less is read, or nothing.
            let reads_all = instruction.operands.get(3).is_none_or(|count| *count == instruction.operands[2]);
            let source = at(1, Kind::Read, Some(Space::Global), size).filter(|_| reads_all);
            vec![at(0, Kind::Write, Some(Space::Shared), size), source]
        }
        "prefetch" | "prefetchu" | "mbarrier" | "applypriority" | "discard" | "fence" => Vec::new(),
        "cp" if instruction.has("mbarrier") => Vec::new(),
        _ => instruction
            .operands
            .iter()
            .filter(|operand| matches!(operand, Operand::Address(..)))
            .map(|_| None)
            .collect(),
    };
    let partial = found.iter().any(Option::is_none);
    (found.into_iter().flatten().collect(), partial)
}
