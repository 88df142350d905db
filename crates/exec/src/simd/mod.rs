//! The fast paths: AVX2 loops over the active warps, and formulas where a value is linear in the thread's place.
//!
//! Each computes just what the `isa` crate does. Forms without one take the portable path.

mod access;
mod compare;
mod float;
mod integer;
mod lanes;
mod rows;
mod shuffle;

use cuvet_isa::Semantics;
use cuvet_ptx::{Instruction, Operand, Type};

pub use access::{atomic, load, store};
pub use shuffle::shuffle;

use crate::code::Handler;

pub fn is_available() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("bmi2")
}

/// Defines handlers that may use the instructions that [`is_available`] asks for.
macro_rules! handlers {
    ($($(#[$doc:meta])* fn $name:ident $(<$(const $flag:ident: $kind:ty),*>)? ($block:ident, $op:ident) $body:block)*) => {$(
        $(#[$doc])*
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        pub fn $name $(<$(const $flag: $kind),*>)? ($block: &mut crate::block::Block, $op: &crate::code::Op) $body
    )*};
}
use handlers;

/// The fast path of an instruction whose registers are as wide as its types.
pub fn handler(instruction: &Instruction, semantics: &Semantics) -> Option<Handler> {
    if semantics.reads_carry || instruction.operands.iter().any(|it| matches!(it, Operand::Selected { .. })) {
        return None;
    }
    let words = instruction.modifiers.iter().map(|word| word.as_str());
    let options: Vec<&str> = words.clone().filter(|word| Type::from_name(word).is_none()).collect();
    let (opcode, inputs) = (instruction.opcode.as_str(), &semantics.inputs[..]);
    match (opcode, &semantics.outputs[..]) {
        ("mov", [Type::B32, Type::B32]) if inputs == [Type::B64] => Some(integer::unpack),
        ("setp", [_]) if inputs.len() == 2 => compare::select(&options, inputs[0]),
        (_, [Type::Pred]) if options.is_empty() && inputs.iter().all(|ty| *ty == Type::Pred) => compare::logic(opcode),
        ("cvt", &[output]) if inputs.len() == 1 && (output.is_float() || inputs[0].is_float()) => {
            float::conversion(&options, output, inputs[0])
        }
        ("mov" | "selp", &[output]) => integer::select(opcode, &options, output, inputs),
        (_, &[output]) if output.is_float() => float::select(opcode, &options, output, inputs),
        (_, &[output]) => integer::select(opcode, &options, output, inputs),
        _ => None,
    }
}
