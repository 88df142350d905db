//! The `.approx` and `.full` forms. Results are the nearest to the truth, which lies within the manual's error bounds.

use cuvet_ptx::Type;

use crate::float::elementwise;
use crate::form::Form;
use crate::semantics::Semantics;
use crate::soft::Format;

pub(crate) fn decode(form: &mut Form) -> Option<Semantics> {
    let full = form.one_of(&["approx", "full"])? == "full";
    let (ty, ftz) = (form.ty()?, form.flag("ftz"));
    let format = Format::of(ty)?;
    let function: fn(f64) -> f64 = match form.opcode {
        "div" if ty == Type::F32 => return divide(full, ftz),
        _ if full => return None,
        "rcp" => f64::recip,
        "sqrt" => f64::sqrt,
        "rsqrt" => |x| x.sqrt().recip(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        "tanh" => f64::tanh,
        _ => return None,
    };
    if ty == Type::F64 && ftz {
        return Semantics::map([ty], ty, move |[a]| on_upper_word(function, a));
    }
    // The hardware's sine has no subnormal results, whatever the instruction asks for.
    let ftz = ftz || form.opcode == "sin";
    elementwise(ty, move |[a]| format.flush(format.nearest(function(format.to_f64(format.flush(a, ftz)))), ftz))
}

/// The seeds for double-precision division and roots see and give only the upper 32 bits.
fn on_upper_word(function: fn(f64) -> f64, bits: u64) -> u64 {
    const UPPER: u64 = !0 << 32;
    let result = function(f64::from_bits(Format::F64.flush(bits & UPPER, true)));
    UPPER & if result.is_nan() { i64::MAX as u64 } else { Format::F64.flush(result.to_bits(), true) }
}

fn divide(full: bool, ftz: bool) -> Option<Semantics> {
    let format = Format::F32;
    Semantics::map([Type::F32; 2], Type::F32, move |operands| {
        let [a, b] = operands.map(|bits| format.to_f64(format.flush(bits, ftz)));
        // `div.approx` multiplies by a reciprocal that cannot be subnormal.
        let underflows = !full && b.abs() > f64::from(f32::MIN_POSITIVE.recip());
        format.flush(format.nearest(if underflows { a * 0f64.copysign(b) } else { a / b }), ftz)
    })
}
