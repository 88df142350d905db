//! Integer arithmetic, carry chains included.

use cuvet_ptx::Type;

use crate::form::Form;
use crate::semantics::{Semantics, Width, both_halves};

pub(crate) fn decode(form: &mut Form) -> Option<Semantics> {
    if let Some(name) = form.one_of(&["u16x2", "s16x2"]) {
        return packed(form, Width::new(16, name == "s16x2"));
    }
    let ty = form.integer()?;
    let width = Width::of(ty);
    let writes_carry = form.flag("cc");
    if writes_carry || matches!(form.opcode, "addc" | "subc" | "madc") {
        return carry_chain(form, ty, writes_carry);
    }
    let sat = matches!(form.opcode, "add" | "sub") && form.flag("sat");
    match form.opcode {
        "add" | "sub" if sat => {
            let sign = if form.opcode == "add" { 1 } else { -1 };
            Semantics::map([ty; 2], ty, move |[a, b]| width.saturate(width.value(a) + sign * width.value(b)))
        }
        "add" => Semantics::map([ty; 2], ty, |[a, b]| a.wrapping_add(b)),
        "sub" => Semantics::map([ty; 2], ty, |[a, b]| a.wrapping_sub(b)),
        "mul" | "mad" => multiply(form, ty),
        "mul24" | "mad24" => multiply_24(form, ty),
        "div" | "rem" => divide(form, ty),
        "neg" => Semantics::map([ty], ty, |[a]| a.wrapping_neg()),
        "abs" => Semantics::map([ty], ty, |[a]| (a as i64).unsigned_abs()),
        "min" | "max" => {
            let pick = extremum(form, width);
            Semantics::map([ty; 2], ty, pick)
        }
        "sad" => Semantics::map([ty; 3], ty, move |[a, b, c]| c.wrapping_add(width.rank(a).abs_diff(width.rank(b)))),
        "dp4a" | "dp2a" => dot_product(form, ty),
        _ => None,
    }
}

fn extremum(form: &mut Form, width: Width) -> impl Fn([u64; 2]) -> u64 + use<> {
    let (larger, relu) = (form.opcode == "max", form.flag("relu"));
    move |[a, b]| {
        let result = if (width.rank(a) > width.rank(b)) == larger { a } else { b };
        if relu && result & width.sign != 0 { 0 } else { result }
    }
}

fn packed(form: &mut Form, width: Width) -> Option<Semantics> {
    let ty = Type::B32;
    match form.opcode {
        "add" => Semantics::map([ty; 2], ty, |operands| both_halves(operands, |[a, b]| a + b)),
        "min" | "max" => {
            let pick = extremum(form, width);
            let element = move |halves: [u64; 2]| pick(halves.map(|half| width.extend(half)));
            Semantics::map([ty; 2], ty, move |operands| both_halves(operands, &element))
        }
        _ => None,
    }
}

/// The upper half of the product of two extended values.
#[inline]
fn high_product(ty: Type, a: u64, b: u64) -> u64 {
    match ty {
        Type::S64 => ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
        Type::U64 | Type::B64 => ((u128::from(a) * u128::from(b)) >> 64) as u64,
        Type::S32 | Type::U32 | Type::B32 => a.wrapping_mul(b) >> 32,
        _ => a.wrapping_mul(b) >> 16,
    }
}

fn multiply(form: &mut Form, ty: Type) -> Option<Semantics> {
    let (part, adds, width) = (form.one_of(&["lo", "hi", "wide"])?, form.opcode == "mad", Width::of(ty));
    let result = match (part, ty) {
        ("wide", Type::U16) => Type::U32,
        ("wide", Type::S16) => Type::S32,
        ("wide", Type::U32) => Type::U64,
        ("wide", Type::S32) => Type::S64,
        ("wide", _) => return None,
        _ => ty,
    };
    match (part == "hi", adds) {
        (false, false) => Semantics::map([ty; 2], result, |[a, b]| a.wrapping_mul(b)),
        (false, true) => Semantics::map([ty, ty, result], result, |[a, b, c]| a.wrapping_mul(b).wrapping_add(c)),
        (true, false) => Semantics::map([ty; 2], ty, move |[a, b]| high_product(ty, a, b)),
        (true, true) => {
            let sat = form.flag("sat");
            Semantics::map([ty; 3], ty, move |[a, b, c]| accumulate(width, sat, high_product(ty, a, b), c))
        }
    }
}

fn accumulate(width: Width, sat: bool, product: u64, addend: u64) -> u64 {
    if sat { width.saturate(width.value(product) + width.value(addend)) } else { product.wrapping_add(addend) }
}

fn multiply_24(form: &mut Form, ty: Type) -> Option<Semantics> {
    let shift = if form.one_of(&["lo", "hi"])? == "hi" { 16 } else { 0 };
    let (factor, width) = (Width::new(24, ty.is_signed()), Width::of(ty));
    let product = move |a, b| factor.extend(a).wrapping_mul(factor.extend(b)) >> shift;
    if form.opcode == "mul24" {
        return Semantics::map([ty; 2], ty, move |[a, b]| product(a, b));
    }
    let sat = form.flag("sat");
    Semantics::map([ty; 3], ty, move |[a, b, c]| accumulate(width, sat, product(a, b), c))
}

fn divide(form: &mut Form, ty: Type) -> Option<Semantics> {
    let (remainder, signed) = (form.opcode == "rem", ty.is_signed());
    Semantics::map([ty; 2], ty, move |[a, b]| match (remainder, signed) {
        _ if b == 0 => u64::MAX,
        (false, false) => a / b,
        (true, false) => a % b,
        (false, true) => (a as i64).wrapping_div(b as i64) as u64,
        (true, true) => (a as i64).wrapping_rem(b as i64) as u64,
    })
}

fn carry_chain(form: &mut Form, ty: Type, writes_carry: bool) -> Option<Semantics> {
    let reads_carry = form.opcode.ends_with('c');
    let operation = form.opcode.trim_end_matches('c');
    let (subtracts, multiplies) = (operation == "sub", operation == "mad");
    if !subtracts && !multiplies && operation != "add" {
        return None;
    }
    let high = multiplies && form.one_of(&["lo", "hi"])? == "hi";
    let mut inputs = vec![ty; 2 + usize::from(multiplies)];
    inputs.extend(reads_carry.then_some(Type::Pred));
    let mask = Width::of(ty).mask;
    let semantics = Semantics::variadic(&inputs, &[ty, Type::Pred][..=usize::from(writes_carry)], move |operands| {
        let (a, b, carry) = match operands {
            [a, b, c, carry] if high => (high_product(ty, a, b), c, carry),
            [a, b, c, carry] if multiplies => (a.wrapping_mul(b), c, carry),
            // The hardware adds the complement, so after a subtraction the flag means "no borrow".
            [a, b, carry, _] if subtracts => (a, !b, if reads_carry { carry } else { 1 }),
            [a, b, carry, _] => (a, b, carry),
        };
        let total = u128::from(a & mask) + u128::from(b & mask) + u128::from(carry);
        [total as u64, u64::from(total > u128::from(mask)), 0, 0]
    })?;
    Some(semantics.with_carry(reads_carry, writes_carry))
}

fn dot_product(form: &mut Form, left: Type) -> Option<Semantics> {
    let right = form.integer()?;
    let (terms, skipped) = match form.opcode {
        "dp4a" => (4, 0),
        _ => (2, if form.one_of(&["lo", "hi"])? == "hi" { 2 } else { 0 }),
    };
    let step = 32 / terms;
    let (element, byte) = (Width::new(step, left.is_signed()), Width::new(8, right.is_signed()));
    let result = if left.is_signed() || right.is_signed() { Type::S32 } else { Type::U32 };
    Semantics::map([left, right, result], result, move |[a, b, c]| {
        let term = |index| element.extend(a >> (step * index)).wrapping_mul(byte.extend(b >> (8 * (index + skipped))));
        (0..terms).map(term).fold(c, u64::wrapping_add)
    })
}
