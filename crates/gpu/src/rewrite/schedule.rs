//! Splits straight-line code into groups whose checks can all be made before any of their effects.
//!
//! The instructions that compute a group's addresses move to its top. Those that need a loaded value form later
//! levels, so that the loads of one level still overlap. Nothing that moves has an effect or overwrites an input of
//! the group, so when a check fails the whole group can run again from its start, on the slow path.

use std::ops::Range;

use cuvet_ptx::{Instruction, Modifier, Opcode, Operand, Order, RegisterId, Space, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

use super::function::Item;

/// More addresses than this, all live at once, would cost registers.
const MOST_ADDRESSES: usize = 8;
/// The slow path repeats the group, so long stretches with no access end it.
const MOST_IDLE: usize = 64;

pub fn is_pure(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Mov | Cvta | Cvt | Selp | Setp | Isspacep)
        || matches!(opcode, Add | Sub | Mul | Mad | Mul24 | Mad24 | Fma | Div | Rem | Neg | Abs | Min | Max)
        || matches!(opcode, Shl | Shr | Shf | And | Or | Xor | Not | Bfe | Bfi | Prmt)
}

fn is_unrepeatable(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, Bra | Brx | Call | Ret | Exit | Trap | Brkpt | Alloca | Stacksave | Stackrestore)
        || matches!(opcode, Bar | Barrier | Activemask | Vote | Shfl | Griddepcontrol)
}

pub struct Group {
    /// From its first checked item to its last.
    pub items: Range<usize>,
    pub levels: Vec<Level>,
}

#[derive(Default)]
pub struct Level {
    /// The items that move up to compute this level's addresses, in order.
    pub hoisted: Vec<usize>,
    pub checked: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Pure,
    Load,
    /// It must stay where it is. Loads may pass it only if it has no effect on memory.
    Fixed {
        has_effect: bool,
    },
    Boundary,
}

fn role(item: &Item, instruction: &Instruction) -> Role {
    let opcode = instruction.opcode;
    let is_plain = instruction.guard.is_none();
    if is_unrepeatable(opcode) || instruction.has(Modifier::Sync) || instruction.has(Modifier::Aligned) {
        Role::Boundary
    } else if instruction.space() == Some(Space::Param) && opcode != Opcode::Cvta {
        if item.is_safe { Role::Pure } else { Role::Boundary }
    } else if opcode == Opcode::Ld && instruction.access().is_some_and(|access| access.order == Order::Weak) {
        if is_plain && (item.is_safe || !item.checks.is_empty()) {
            Role::Load
        } else {
            Role::Fixed { has_effect: false }
        }
    } else if is_pure(opcode) {
        // Moving floating-point code could change what the assembler fuses, and so the rounding.
        let rounds =
            matches!(opcode, Opcode::Add | Opcode::Sub | Opcode::Mul) && instruction.types().any(|ty| ty.is_float());
        let reads_clock = instruction
            .operands
            .iter()
            .any(|operand| matches!(operand, Operand::Special(special) if special.can_change()));
        if is_plain && !rounds && !reads_clock && !instruction.has(Modifier::Cc) {
            Role::Pure
        } else {
            Role::Fixed { has_effect: false }
        }
    } else {
        Role::Fixed { has_effect: true }
    }
}

#[derive(Default)]
struct Builder {
    /// For each register that the group writes: the item that writes it and its level, if that can move up.
    written: FxHashMap<RegisterId, Option<(usize, usize)>>,
    read: FxHashSet<RegisterId>,
    /// The movable items that each movable item needs, and its level.
    movable: FxHashMap<usize, (Vec<usize>, usize)>,
    /// Each checked item with its level.
    checked: Vec<(usize, usize)>,
    needed: Vec<usize>,
    addresses: FxHashSet<RegisterId>,
    has_effect: bool,
}

impl Builder {
    /// The items that compute `registers`, and the level at which they all are known.
    fn sources(&self, registers: &[RegisterId]) -> Option<(Vec<usize>, usize)> {
        let found =
            registers.iter().filter_map(|register| self.written.get(register)).copied().collect::<Option<Vec<_>>>()?;
        Some((found.iter().map(|(item, _)| *item).collect(), found.iter().map(|(_, level)| *level).max().unwrap_or(0)))
    }

    /// Gives `None`, and changes nothing, if the item's checks cannot be made at the top of the group.
    fn add(&mut self, index: usize, item: &Item, instruction: &Instruction, role: Role) -> Option<()> {
        let mut checked_at = None;
        if !item.checks.is_empty() {
            let mut inputs: Vec<_> = item.checks.iter().flat_map(|check| check.inputs.clone()).collect();
            let is_new = inputs.first().is_some_and(|address| !self.addresses.contains(address));
            if is_new && self.addresses.len() == MOST_ADDRESSES {
                return None;
            }
            let address = inputs.first().copied();
            inputs.extend(instruction.guard.map(|guard| guard.predicate));
            let (sources, level) = self.sources(&inputs)?;
            self.addresses.extend(address);
            self.read.extend(inputs);
            self.needed.extend(sources);
            self.checked.push((index, level));
            checked_at = Some(level);
        }
        let (reads, writes) = (instruction.reads(), instruction.writes());
        self.read.extend(&reads);
        let is_fresh =
            writes.iter().all(|register| !self.read.contains(register) && !self.written.contains_key(register));
        let can_move = is_fresh && (role == Role::Pure || role == Role::Load && !self.has_effect);
        let moved = self.sources(&reads).filter(|_| can_move).map(|(sources, level)| {
            let level = checked_at.map_or(level, |checked_at| level.max(checked_at + 1));
            self.movable.insert(index, (sources, level));
            (index, level)
        });
        self.written.extend(writes.into_iter().map(|register| (register, moved)));
        self.has_effect |= role == Role::Fixed { has_effect: true };
        Some(())
    }

    fn finish(mut self) -> Option<Group> {
        let items = self.checked.first()?.0..self.checked.last()?.0 + 1;
        let mut levels = Vec::new();
        levels.resize_with(self.checked.iter().map(|(_, level)| level + 1).max()?, Level::default);
        while let Some(index) = self.needed.pop() {
            if let Some((sources, level)) = self.movable.remove(&index) {
                levels[level].hoisted.push(index);
                self.needed.extend(sources);
            }
        }
        levels.iter_mut().for_each(|level| level.hoisted.sort_unstable());
        self.checked.iter().for_each(|(index, level)| levels[*level].checked.push(*index));
        Some(Group { items, levels })
    }
}

pub fn groups(items: &[Item]) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut builder = Builder::default();
    for (index, item) in items.iter().enumerate() {
        let instruction = match &item.statement {
            Statement::Instruction(instruction) => instruction,
            _ => {
                groups.extend(std::mem::take(&mut builder).finish());
                continue;
            }
        };
        let role = role(item, instruction);
        let is_open = builder.checked.last().is_some_and(|(last, _)| index - last <= MOST_IDLE);
        if !is_open || role == Role::Boundary || builder.add(index, item, instruction, role).is_none() {
            groups.extend(std::mem::take(&mut builder).finish());
            if !item.checks.is_empty() {
                builder.add(index, item, instruction, role);
            }
        }
    }
    groups.extend(builder.finish());
    groups
}
