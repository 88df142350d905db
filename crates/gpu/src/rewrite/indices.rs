//! Finds the addresses that are a kernel's own pointer plus a 32-bit index, which is half as dear to check.

use cuvet_ptx::analysis::Definitions;
use cuvet_ptx::{Base, Instruction, Modifier, Opcode, Operand, RegisterId, Space, Statement, Symbol, Type};

use crate::plan::Scale;

/// The compiler computes an offset just before it adds it.
const MOST_STATEMENTS_BETWEEN: usize = 8;

/// Whether the register is a kernel's parameter as it was passed.
fn is_parameter(definitions: &Definitions, register: RegisterId) -> bool {
    definitions.only(register).is_some_and(|only| match (only.opcode, &only.operands[..]) {
        (Opcode::Cvta, [_, Operand::Register(source)]) => {
            only.space() == Some(Space::Global) && *source != register && is_loaded(definitions, *source)
        }
        _ => is_loaded(definitions, register),
    })
}

fn is_loaded(definitions: &Definitions, register: RegisterId) -> bool {
    definitions.only(register).is_some_and(|only| match (only.opcode, &only.operands[..]) {
        (Opcode::Ld, [_, Operand::Address(Base::Symbol(Symbol::Variable(id)), _)]) => {
            definitions.function.parameters.contains(id)
        }
        _ => false,
    })
}

/// The instruction at the end of `before` that gave `register` its value, and those since.
fn latest(before: &[Statement], register: RegisterId) -> Option<(&Instruction, usize)> {
    let straight = before.iter().enumerate().rev().take(MOST_STATEMENTS_BETWEEN).map_while(|(at, it)| match it {
        Statement::Instruction(instruction) => Some((instruction, at)),
        _ => None,
    });
    straight.into_iter().find(|(it, _)| it.writes().contains(&register)).filter(|(it, _)| it.guard.is_none())
}

/// The index that `offset` is a multiple of, if that still holds its value at the end of `before`.
fn scaled(before: &[Statement], offset: RegisterId) -> Option<(RegisterId, Scale)> {
    let (made, at) = latest(before, offset)?;
    let (widening, at, stride) = match (made.opcode, &made.operands[..]) {
        (Opcode::Mul, &[_, _, Operand::Int(stride)]) if made.has(Modifier::Wide) => (made, at, stride),
        (Opcode::Shl, &[_, Operand::Register(wide), Operand::Int(shift @ 0..16)]) => {
            let (widening, at) = latest(&before[..at], wide).filter(|(it, _)| it.opcode == Opcode::Cvt)?;
            widening.types().next().filter(|ty| !ty.is_float() && !widening.has(Modifier::Sat))?;
            (widening, at, 1 << shift)
        }
        _ => return None,
    };
    let (index, ty) = (widening.register(1)?, widening.types().last()?);
    let is_kept =
        before[at..].iter().all(|it| !matches!(it, Statement::Instruction(it) if it.writes().contains(&index)));
    let scale = Scale {
        stride: u32::try_from(stride).ok().filter(|it| (1..1 << 30).contains(it))?,
        is_signed: ty == Type::S32,
    };
    (is_kept && matches!(ty, Type::S32 | Type::U32)).then_some((index, scale))
}

/// For the statement at `at`, if it is the only one that gives such an address its value: that address and its index.
pub fn indexed(definitions: &Definitions, at: usize) -> Option<(RegisterId, RegisterId, Scale)> {
    let function = definitions.function;
    let body = function.body.as_deref().filter(|_| function.is_kernel)?;
    let Statement::Instruction(sum) = &body[at] else { return None };
    let (Opcode::Add, &[Operand::Register(address), Operand::Register(a), Operand::Register(b)]) =
        (sum.opcode, &sum.operands[..])
    else {
        return None;
    };
    definitions.only(address).filter(|_| matches!(sum.types().next(), Some(Type::S64 | Type::U64)))?;
    let (_, offset) = [(a, b), (b, a)].into_iter().find(|(pointer, _)| is_parameter(definitions, *pointer))?;
    let (index, scale) = scaled(&body[..at], offset)?;
    (function.registers[index.index()].ty.size() == 4).then_some((address, index, scale))
}
