//! What `atom` and `red` leave in memory.

use cuvet_ptx::{Instruction, Space, Type};

use crate::float::{Arithmetic, Operation, extreme};
use crate::form::Form;
use crate::semantics::both_halves;
use crate::soft::Format;

/// The new contents, given the old and the operands. Bits beyond the type mean nothing, in arguments and result alike.
pub type Update = fn(old: u64, b: u64, c: u64) -> u64;

/// The update of an `atom` or `red`; for a vector form, of each element.
pub fn atomic(instruction: &Instruction) -> Option<Update> {
    let mut form = Form::new(instruction);
    let operation = form.one_of(&["add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"])?;
    let ty = form.ty()?;
    while form.take(|name| leaves_the_value_alone(name).then_some(())).is_some() {}
    if !matches!(form.opcode, "atom" | "red") || !form.is_exhausted() {
        return None;
    }
    Some(match (operation, ty) {
        (_, Type::B128) => return None,
        ("add", Type::F32) if instruction.space() == Some(Space::Shared) => |old, b, _| add_single(old, b, false),
        ("add", Type::F32) => |old, b, _| add_single(old, b, true),
        ("add", Type::F64) if instruction.space() == Some(Space::Shared) => {
            |old, b, _| add_double(old, b, |nan| Format::F64.quiet(nan))
        }
        ("add", Type::F64) => |old, b, _| add_double(b, old, |nan| nan),
        ("add", Type::F16 | Type::F16x2) => |old, b, _| add_halves(Format::F16, old, b),
        ("add", Type::Bf16 | Type::Bf16x2) => |old, b, _| add_halves(Format::BF16, old, b),
        ("min", Type::F16 | Type::F16x2) => |old, b, _| extreme_halves(Format::F16, false, old, b),
        ("max", Type::F16 | Type::F16x2) => |old, b, _| extreme_halves(Format::F16, true, old, b),
        ("min", Type::Bf16 | Type::Bf16x2) => |old, b, _| extreme_halves(Format::BF16, false, old, b),
        ("max", Type::Bf16 | Type::Bf16x2) => |old, b, _| extreme_halves(Format::BF16, true, old, b),
        _ if ty.is_float() => return None,
        ("add", _) => |old, b, _| old.wrapping_add(b),
        ("and", _) => |old, b, _| old & b,
        ("or", _) => |old, b, _| old | b,
        ("xor", _) => |old, b, _| old ^ b,
        ("exch", _) => |_, b, _| b,
        ("cas", _) if ty.size() == 2 => |old, b, c| if old as u16 == b as u16 { c } else { old },
        ("cas", _) if ty.size() == 4 => |old, b, c| if old as u32 == b as u32 { c } else { old },
        ("cas", _) if ty.size() == 8 => |old, b, c| if old == b { c } else { old },
        ("inc", Type::U32) => |old, b, _| if old as u32 >= b as u32 { 0 } else { old + 1 },
        ("dec", Type::U32) => |old, b, _| if old as u32 == 0 || old as u32 > b as u32 { b } else { old - 1 },
        ("min", Type::U32) => |old, b, _| u64::from((old as u32).min(b as u32)),
        ("max", Type::U32) => |old, b, _| u64::from((old as u32).max(b as u32)),
        ("min", Type::S32) => |old, b, _| (old as i32).min(b as i32) as u64,
        ("max", Type::S32) => |old, b, _| (old as i32).max(b as i32) as u64,
        ("min", Type::U64) => |old, b, _| old.min(b),
        ("max", Type::U64) => |old, b, _| old.max(b),
        ("min", Type::S64) => |old, b, _| (old as i64).min(b as i64) as u64,
        ("max", Type::S64) => |old, b, _| (old as i64).max(b as i64) as u64,
        _ => return None,
    })
}

fn leaves_the_value_alone(modifier: &str) -> bool {
    const ORDERS: [&str; 4] = ["relaxed", "acquire", "release", "acq_rel"];
    const SCOPES: [&str; 4] = ["cta", "cluster", "gpu", "sys"];
    const SPACES: [&str; 4] = ["global", "shared", "shared::cta", "shared::cluster"];
    const OTHERS: [&str; 5] = ["noftz", "L2::cache_hint", "v2", "v4", "v8"];
    [&ORDERS[..], &SCOPES, &SPACES, &OTHERS].iter().any(|names| names.contains(&modifier))
}

fn add_single(old: u64, b: u64, ftz: bool) -> u64 {
    let format = Format::F32;
    let [old, b] = [old, b].map(|bits| f32::from_bits(format.flush(bits, ftz) as u32));
    let sum = old + b;
    if sum.is_nan() { format.nan() } else { format.flush(u64::from(sum.to_bits()), ftz) }
}

/// The first NaN among the terms is the result, as `passed` leaves it.
fn add_double(first: u64, second: u64, passed: fn(u64) -> u64) -> u64 {
    let nan = [first, second].into_iter().find(|bits| Format::F64.is_nan(*bits));
    nan.map_or((f64::from_bits(first) + f64::from_bits(second)).to_bits(), passed)
}

fn add_halves(format: Format, old: u64, b: u64) -> u64 {
    both_halves([old, b, 0], |operands| Arithmetic::nearest(Operation::Add, format).compute(operands))
}

fn extreme_halves(format: Format, larger: bool, old: u64, b: u64) -> u64 {
    both_halves([old, b], |[old, b]| extreme(format, larger, old, b))
}
