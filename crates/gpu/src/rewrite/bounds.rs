//! Emits the bounds of a pointer's origin, and keeps them in shadow registers where the origin varies.

use cuvet_ptx::Operand::{Int, Register};
use cuvet_ptx::analysis::{Origin, Root, Step};
use cuvet_ptx::{Base, Operand, RegisterId, Space, Special, Symbol, Type};

use super::function::Rewriter;
use crate::plan::{Described, SLOT_BYTES, Slot, TAG_DOUBTFUL};

/// Generic addresses from `base` up to `end`. A `base` of 0 means that no object is known.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub base: RegisterId,
    pub end: RegisterId,
    /// Says which object this is, for the report.
    pub tag: RegisterId,
}

impl Bounds {
    pub fn registers(self) -> [RegisterId; 3] {
        [self.base, self.end, self.tag]
    }
}

const MOVES: [&str; 3] = ["mov.b64", "mov.b64", "mov.b32"];

/// A variable, or a source variable inside a local depot.
pub struct Storage {
    pub symbol: Symbol,
    pub space: Space,
    pub offset: u64,
    /// `None` for dynamic shared memory.
    pub size: Option<u64>,
    pub align: u32,
    described: Described,
}

impl Rewriter<'_, '_> {
    /// `None` where the root has no bounds of its own to check.
    pub fn storage(&self, root: Root) -> Option<Storage> {
        let (symbol, part) = match root {
            Root::Variable(symbol) => (symbol, None),
            Root::Local(index) => {
                (Symbol::Variable(self.original.locals[index].depot), Some(&self.original.locals[index]))
            }
            Root::Parameter { .. } => return None,
        };
        let variable = match symbol {
            Symbol::Global(id) => &self.twin.module.variables[id.index()],
            Symbol::Variable(id) => &self.original.variables[id.index()],
            Symbol::Function(_) => return None,
        };
        let (name, space, align) = (variable.name.to_string(), variable.space, variable.align);
        let size = Some(variable.size()).filter(|size| *size > 0);
        if let Some(local) = part {
            let align = 1 << (u64::from(align) | local.offset).trailing_zeros();
            let described = Described::Local(local.name.to_string());
            return Some(Storage { symbol, space, offset: local.offset, size: Some(local.size), align, described });
        }
        let described = match (space, size) {
            (Space::Shared, None) => Described::DynamicShared(name),
            (Space::Shared, _) => Described::Shared(name),
            (Space::Global, Some(_)) => Described::Global(name),
            (Space::Const, Some(_)) => Described::Const(name),
            (Space::Local, Some(_)) => Described::Frame(self.original.name.to_string()),
            _ => return None,
        };
        Some(Storage { symbol, space, offset: 0, size, align, described })
    }

    fn tag(&mut self, described: Described) -> u32 {
        let objects = &mut self.twin.plan.objects;
        let known = objects.iter().position(|known| *known == described);
        known.unwrap_or_else(|| {
            objects.push(described);
            objects.len() - 1
        }) as u32
    }

    /// The index of the slot for a pointer in a kernel's parameters.
    pub fn slot(&mut self, variable: cuvet_ptx::VariableId, offset: u32) -> usize {
        let parameter = self.original.parameters.iter().position(|id| *id == variable).unwrap_or_default() as u32;
        let tag = self.tag(Described::Allocation { parameter: Some(parameter) });
        let plan = &mut self.twin.plan;
        plan.slots.iter().position(|slot| (slot.parameter, slot.offset) == (parameter, offset)).unwrap_or_else(|| {
            plan.slots.push(Slot { parameter, offset, tag, at: plan.argument_bytes });
            plan.argument_bytes += SLOT_BYTES;
            plan.slots.len() - 1
        })
    }

    /// Reads from the kernel's added parameter.
    pub fn argument(&mut self, ty: Type, at: u32) -> RegisterId {
        let source = Operand::Address(Base::Symbol(Symbol::Variable(self.added_parameter)), at.into());
        self.code.value(ty, &format!("ld.param.{}", ty.name()), [source])
    }

    /// Makes an address in `space` generic and 64 bits wide.
    pub fn generic(&mut self, mut address: RegisterId, space: Option<Space>) -> RegisterId {
        if self.code.size_of(address) < 8 {
            address = self.code.value(Type::B64, "cvt.u64.u32", [Register(address)]);
        }
        match space {
            None | Some(Space::Global) => address,
            Some(space) => self.code.value(Type::B64, &format!("cvta.{}.u64", space.name()), [Register(address)]),
        }
    }

    /// The address of the storage in its own space.
    pub fn start(&mut self, storage: &Storage, ty: Type) -> RegisterId {
        self.code.value(ty, &format!("mov.{}", ty.name()), [Operand::Symbol(storage.symbol, storage.offset as i64)])
    }

    pub fn dynamic_shared_bytes(&mut self, ty: Type) -> RegisterId {
        let bytes = self.code.value(Type::B32, "mov.u32", [Operand::Special(Special::DynamicSharedSize)]);
        if ty.size() == 8 { self.code.value(ty, "cvt.u64.u32", [Register(bytes)]) } else { bytes }
    }

    fn constant_bounds(&mut self, end: i64) -> Bounds {
        let [base, end] = [0, end].map(|value| self.code.constant(Type::B64, value));
        Bounds { base, end, tag: self.code.constant(Type::B32, 0) }
    }

    pub fn fresh_bounds(&mut self) -> Bounds {
        let [base, end, tag] = [Type::B64, Type::B64, Type::B32].map(|ty| self.code.register(ty));
        Bounds { base, end, tag }
    }

    pub fn root_bounds(&mut self, root: Root) -> Bounds {
        match (root, self.storage(root)) {
            (Root::Parameter { variable, offset }, _) if self.original.is_kernel => {
                let slot = self.slot(variable, offset);
                let at = self.twin.plan.slots[slot].at;
                let [base, end] = [at, at + 8].map(|at| self.argument(Type::B64, at));
                Bounds { base, end, tag: self.argument(Type::B32, at + 16) }
            }
            (Root::Parameter { variable, .. }, _) => {
                if !self.passed.contains_key(&variable) {
                    let bounds = self.fresh_bounds();
                    self.passed.insert(variable, bounds);
                }
                self.passed[&variable]
            }
            (_, None) => self.constant_bounds(i64::MAX),
            (_, Some(storage)) => {
                let start = self.start(&storage, Type::B64);
                let base = self.generic(start, Some(storage.space));
                let size = storage
                    .size
                    .map_or_else(|| Register(self.dynamic_shared_bytes(Type::B64)), |size| Int(size as i64));
                let end = self.code.value(Type::B64, "add.s64", [Register(base), size]);
                let tag = self.tag(storage.described);
                Bounds { base, end, tag: self.code.constant(Type::B32, tag.into()) }
            }
        }
    }

    /// The bounds of a register's present value. A constant or a plain number has none.
    pub fn bounds(&mut self, register: Option<RegisterId>) -> Bounds {
        match register.map(|register| (register, self.origins.of(register))) {
            Some((_, Origin::Fixed(root))) => self.root_bounds(root),
            Some((register, Origin::Varying)) => self.shadow(register),
            _ => self.constant_bounds(0),
        }
    }

    pub fn shadow(&mut self, register: RegisterId) -> Bounds {
        if !self.shadows.contains_key(&register) {
            let bounds = self.fresh_bounds();
            self.shadows.insert(register, bounds);
        }
        self.shadows[&register]
    }

    /// Brings a register's shadow up to date after the instruction that took `step`.
    pub fn track(&mut self, register: RegisterId, step: Step, instruction: &cuvet_ptx::Instruction) {
        let shadow = self.shadow(register);
        self.code.guard = instruction.guard;
        let source = match step {
            Step::Copy(source) if source == register => None,
            Step::Copy(source) => Some(self.bounds(Some(source))),
            Step::Root(root) => Some(self.root_bounds(root)),
            Step::Number => Some(self.constant_bounds(0)),
            Step::Driver => Some(self.constant_bounds(i64::MAX)),
            Step::Value { .. } if self.code.size_of(register) < 8 => Some(self.constant_bounds(i64::MAX)),
            Step::Value { doubtful } => Some(self.look_up(register, doubtful)),
            Step::Select(arms) => {
                let [first, second] = arms.map(|arm| self.bounds(arm).registers());
                for (index, mnemonic) in ["selp.b64", "selp.b64", "selp.b32"].into_iter().enumerate() {
                    let registers = [shadow.registers()[index], first[index], second[index]].map(Register);
                    self.code.emit(mnemonic, registers.into_iter().chain(instruction.operands.get(3).cloned()));
                }
                None
            }
        };
        for (index, source) in source.into_iter().flat_map(Bounds::registers).enumerate() {
            self.code.emit(MOVES[index], [Register(shadow.registers()[index]), Register(source)]);
        }
        self.code.guard = None;
    }

    /// Only a pointer to the very start of a block is surely that block's: another may have been biased into it.
    fn look_up(&mut self, pointer: RegisterId, doubtful: bool) -> Bounds {
        self.twin.plan.loads_pointers = true;
        let bounds = self.fresh_bounds();
        let guard = self.code.guard.take();
        self.code.splice(&self.twin.support.find, &[bounds.base, bounds.end, pointer]);
        let tag = Register(bounds.tag);
        if doubtful {
            self.code.emit("mov.b32", [tag, Int(TAG_DOUBTFUL.into())]);
        } else {
            let exact = self.code.value(Type::Pred, "setp.eq.u64", [Register(pointer), Register(bounds.base)]);
            self.code.emit("selp.b32", [tag, Int(0), Int(TAG_DOUBTFUL.into()), Register(exact)]);
        }
        self.code.guard = guard;
        bounds
    }
}
