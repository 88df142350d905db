//! Reads an instruction's modifiers, striking each one off, so that any left unread can be noticed.

use cuvet_ptx::{Instruction, Operand, Type};

use crate::soft::Rounding;

pub(crate) struct Form<'a> {
    pub opcode: &'a str,
    pub operands: &'a [Operand],
    unread: Vec<&'a str>,
}

impl<'a> Form<'a> {
    pub fn new(instruction: &'a Instruction) -> Form<'a> {
        let unread = instruction.modifiers.iter().map(|modifier| modifier.as_str()).collect();
        Form { opcode: &instruction.opcode, operands: &instruction.operands, unread }
    }

    pub fn is_exhausted(&self) -> bool {
        self.unread.is_empty()
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) = self.unread.iter().enumerate().find_map(|(index, name)| Some((index, meaning(name)?)))?;
        self.unread.remove(index);
        Some(value)
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take(|name| names.contains(&name).then_some(name))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn ty(&mut self) -> Option<Type> {
        self.take(Type::from_name)
    }

    /// The next type, which must be an integer or untyped bits.
    pub fn integer(&mut self) -> Option<Type> {
        self.ty().filter(|ty| !ty.is_float() && !matches!(ty, Type::Pred | Type::B128))
    }

    /// `.rn` and its like, or with the suffix `i`, `.rni` and its like.
    pub fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.take(|name| match name.strip_suffix(suffix)? {
            "rn" => Some(Rounding::Nearest),
            "rz" => Some(Rounding::Zero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub fn has_two_results(&self) -> bool {
        matches!(self.operands.first(), Some(Operand::Pair(..)))
    }
}
