//! What each PTX instruction computes, apart from memory and control flow.
//!
//! This crate is the reference: results are an H100's, bit for bit, also where the PTX manual leaves them open (NaNs,
//! division by zero). A form with a modifier that is not understood has no semantics; nothing is guessed.

mod approximate;
mod atomic;
mod bits;
mod compare;
mod convert;
mod float;
mod form;
mod integer;
mod moves;
mod semantics;
mod soft;
pub mod texture;
mod video;

use cuvet_ptx::{Instruction, Operand};

pub use atomic::{Update, atomic};
use form::Form;
pub use semantics::{Lanes, Semantics, WARP_SIZE};

/// The meaning of an instruction that only computes on registers, or `None` for any other.
pub fn decode(instruction: &Instruction) -> Option<Semantics> {
    let families = [
        moves::decode,
        compare::decode,
        convert::decode,
        approximate::decode,
        float::decode,
        integer::decode,
        bits::decode,
        video::decode,
    ];
    let semantics = families.iter().find_map(|family| {
        let mut form = Form::new(instruction);
        family(&mut form).filter(|_| form.is_exhausted())
    })?;
    let (results, sources) = instruction.operands.split_first()?;
    let fits = scalars(results) + usize::from(semantics.writes_carry) == semantics.outputs.len()
        && sources.iter().map(scalars).sum::<usize>() + usize::from(semantics.reads_carry) == semantics.inputs.len();
    fits.then_some(semantics)
}

fn scalars(operand: &Operand) -> usize {
    match operand {
        Operand::Vector(elements) => elements.len(),
        Operand::Pair(..) => 2,
        _ => 1,
    }
}
