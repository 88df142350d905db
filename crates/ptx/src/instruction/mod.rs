//! The decoder: the one place that reads the words of an instruction. Everything else sees only these types.

mod access;
mod directive;
mod modifier;
mod opcode;
mod special;
mod words;

use std::fmt::Write;
use std::mem::discriminant;

pub use access::{Fence, FenceOrder, MemoryAccess, MemoryOp};
pub use directive::{Directive, DirectiveName};
pub use modifier::Modifier;
pub use opcode::Opcode;
pub use special::{Axis, Special};
pub use words::{
    Cache, Encoding, FloatClass, Geometry, ImageProperty, MatrixShape, Operator, Order, Permutation, ProductOption,
    Relation, Rounding, Scope, Shuffle, TensorField, TensorMode, Vector, Vote, Window,
};

use crate::{Guard, LocationId, Operand, Space, Type};

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub guard: Option<Guard>,
    pub opcode: Opcode,
    /// In the order of the text.
    pub modifiers: Vec<Modifier>,
    /// A `call` always has results, callee and arguments (the lists may be empty), then its prototype if indirect.
    pub operands: Vec<Operand>,
    pub location: Option<LocationId>,
    /// Set just if the opcode is [`Opcode::Unknown`].
    pub unknown: Option<Box<Unknown>>,
}

/// An instruction that the decoder refuses. It still parses and prints, so it costs only the kernels that hold it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unknown {
    pub mnemonic: String,
    /// The first modifier that the opcode does not take. `None` if the opcode itself is not known.
    pub modifier: Option<String>,
}

/// Whether `modifier` says again what one of `earlier` has settled. Only copies name two spaces.
fn contradicts(opcode: Opcode, earlier: &[Modifier], modifier: Modifier) -> bool {
    let is_single = match modifier {
        Modifier::Order(_) | Modifier::Scope(_) | Modifier::Vector(_) => true,
        Modifier::Window(_) => !matches!(opcode, Opcode::Cp | Opcode::Tensormap),
        Modifier::Type(_) => matches!(opcode, Opcode::Ld | Opcode::Ldu | Opcode::St | Opcode::Atom | Opcode::Red),
        _ => false,
    };
    is_single && earlier.iter().any(|other| discriminant(other) == discriminant(&modifier))
}

impl Instruction {
    /// An instruction with no guard, from a mnemonic such as `add.u64`.
    pub fn new(mnemonic: &str, operands: Vec<Operand>) -> Instruction {
        let mut words = mnemonic.split('.');
        let opcode = words.next().unwrap_or_default();
        Instruction { operands, ..Instruction::decode(opcode, &words.collect::<Vec<_>>()) }
    }

    pub(crate) fn decode(name: &str, words: &[&str]) -> Instruction {
        let bare = |opcode, modifiers, unknown| Instruction {
            guard: None,
            opcode,
            modifiers,
            operands: Vec::new(),
            location: None,
            unknown,
        };
        let refused = |modifier: Option<&str>| {
            let mnemonic = [&[name], words].concat().join(".");
            bare(Opcode::Unknown, Vec::new(), Some(Box::new(Unknown { mnemonic, modifier: modifier.map(Into::into) })))
        };
        let Some(opcode) = Opcode::from_name(name) else { return refused(None) };
        let mut modifiers = Vec::with_capacity(words.len());
        for word in words {
            match Modifier::read(word, |it| opcode.takes(it) && !contradicts(opcode, &modifiers, it)) {
                Some(modifier) => modifiers.push(modifier),
                None => return refused(Some(word)),
            }
        }
        bare(opcode, modifiers, None)
    }

    /// The opcode with its modifiers, as PTX spells them.
    pub fn mnemonic(&self) -> String {
        if let Some(unknown) = &self.unknown {
            return unknown.mnemonic.clone();
        }
        let mut text = self.opcode.name().to_owned();
        self.modifiers.iter().for_each(|modifier| _ = write!(text, ".{modifier}"));
        text
    }

    pub fn has(&self, modifier: Modifier) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// The type modifiers, in order: for `cvt`, the result's and then the source's.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.modifiers.iter().filter_map(|modifier| if let Modifier::Type(ty) = modifier { Some(*ty) } else { None })
    }

    /// The first state space among the modifiers; `None` means a generic address.
    pub fn space(&self) -> Option<Space> {
        self.window().map(Window::space)
    }
}

/// Defines the methods that give an instruction's first modifier of a family.
macro_rules! first_of_family {
    ($($method:ident: $family:ident)*) => {
        impl Instruction {$(
            pub fn $method(&self) -> Option<$family> {
                self.modifiers.iter().find_map(|it| if let Modifier::$family(it) = it { Some(*it) } else { None })
            }
        )*}
    };
}

first_of_family! {
    window: Window order: Order scope: Scope vector: Vector relation: Relation operator: Operator
    shuffle: Shuffle vote: Vote matrix_shape: MatrixShape rounding: Rounding
}
