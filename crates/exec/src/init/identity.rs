//! Garbage that cancels: `(x + g) - g`, `(x ^ g) ^ g` and `g == g` are the same whatever `g` holds.
//!
//! Each tainted value carries two random numbers that stand for its garbage. Operations that are linear in the garbage
//! do to the numbers what they do to it, and all others draw new ones.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::rc::Rc;

use cuvet_isa::Semantics;
use cuvet_ptx::{Modifier, Opcode, Relation};
use rustc_hash::FxBuildHasher;

use super::Taint;
use crate::block::{MAX_WARPS, Mask};

/// Zero in either field asks for a new number.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity {
    /// Stands for the garbage term, if the value is seen as a sum.
    pub term: u32,
    /// Two values that agree in this have the same garbage, or its complement, in each bit that is garbage in both.
    pub bitwise: u32,
}

/// A number that is not zero, and has no simple relation to those of other keys.
pub fn scramble(key: impl Hash) -> u32 {
    let hash = FxBuildHasher.hash_one(key);
    (((hash ^ hash >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32).max(1)
}

/// As [`scramble`], for one of a series. It needs no wide products, which baseline vector code lacks.
#[inline(always)]
pub const fn nth_of_series(key: u32, position: u32) -> u32 {
    let hash = key.wrapping_add(position).wrapping_mul(0x9e37_79b9);
    let hash = (hash ^ hash >> 15).wrapping_mul(0x85eb_ca6b);
    let hash = hash ^ hash >> 13;
    hash | (hash == 0) as u32
}

/// An odd number for each lane.
static WEIGHTS: [u32; MAX_WARPS * 32] = {
    let (mut weights, mut lane) = ([0; MAX_WARPS * 32], 0);
    while lane < weights.len() {
        weights[lane] = nth_of_series(0x632b_e5ab, lane as u32) | 1;
        lane += 1;
    }
    weights
};

impl Identity {
    /// Memory keeps only the term.
    pub fn loaded(term: u32) -> Identity {
        Identity { term, bitwise: scramble(term) }
    }
}

/// The identities of a register's lanes. Terms are linear in both parts, so sums need not go lane by lane.
#[derive(Clone, Default)]
pub struct Identities {
    /// By lane.
    listed: Option<Rc<[u32]>>,
    /// Each lane adds an odd multiple of this.
    seed: u32,
    /// Zero if the bitwise numbers follow from the terms.
    bitwise_seed: u32,
}

impl Identities {
    /// Each lane's garbage is like no other.
    pub fn fresh(seed: u32) -> Identities {
        Identities { seed, ..Identities::default() }
    }

    pub fn loaded(terms: Rc<[u32]>) -> Identities {
        Identities { listed: Some(terms), ..Identities::default() }
    }

    #[inline(always)]
    pub fn term(&self, lane: usize) -> u32 {
        let listed = self.listed.as_ref().map_or(0, |terms| terms[lane]);
        listed.wrapping_add(self.seed.wrapping_mul(WEIGHTS[lane]))
    }

    /// The terms of some lanes side by side.
    #[inline(always)]
    pub fn terms(&self, lanes: Range<usize>) -> impl ExactSizeIterator<Item = u32> {
        static NONE: [u32; WEIGHTS.len()] = [0; WEIGHTS.len()];
        let (listed, seed) = (&self.listed.as_deref().unwrap_or(&NONE)[lanes.clone()], self.seed);
        listed.iter().zip(&WEIGHTS[lanes]).map(move |(term, weight)| term.wrapping_add(seed.wrapping_mul(*weight)))
    }

    pub fn of(&self, lane: usize) -> Identity {
        match (self.term(lane), self.bitwise_seed) {
            (term, 0) => Identity::loaded(term),
            (term, seed) => Identity { term, bitwise: scramble((seed, lane)) },
        }
    }

    /// Those of a sum, with a new number for its bits. `None` if the garbage cancels in one of `lanes`, out of `all`.
    pub fn plus(
        &self,
        other: &Identities,
        sign: i32,
        bitwise_seed: u32,
        lanes: &Mask,
        all: usize,
    ) -> Option<Identities> {
        let add = |one: u32, other: u32| one.wrapping_add(other.wrapping_mul(sign as u32));
        let listed = match (&self.listed, &other.listed) {
            (own, None) => own.clone(),
            (None, others) if sign == 1 => others.clone(),
            (own, Some(others)) => {
                Some((0..all).map(|lane| add(own.as_ref().map_or(0, |own| own[lane]), others[lane])).collect())
            }
        };
        let sum = Identities { listed, seed: add(self.seed, other.seed), bitwise_seed };
        let is_defined = |it: &Identities| it.listed.is_none() && it.seed == 0;
        let cancels = match sum.listed {
            None => sum.seed == 0,
            Some(_) => !is_defined(self) && !is_defined(other) && lanes.lanes().any(|lane| sum.term(lane) == 0),
        };
        (!cancels).then_some(sum)
    }
}

/// How an instruction treats the garbage in its sources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algebra {
    Copies,
    /// The second source counts with this sign.
    Adds(i32),
    Negates,
    /// `and`, `or` and `not`.
    Masks,
    /// `xor`, and tests for equality.
    Contrasts,
    /// To the left, or with -1, to the right.
    Shifts(i32),
    Other,
}

impl Algebra {
    pub fn of(semantics: &Semantics) -> Algebra {
        let (opcode, modifiers) = (semantics.identity.opcode, &semantics.identity.modifiers);
        let tests_equality = |it: &Modifier| matches!(it, Modifier::Relation(Relation::Eq | Relation::Ne));
        let is_plain = |it: &Modifier| matches!(it, Modifier::Type(ty) if !ty.is_float()) || tests_equality(it);
        match (opcode, semantics.inputs.len(), semantics.outputs.len()) {
            (Opcode::Mov, 1, 1) => Algebra::Copies,
            _ if !modifiers.iter().all(is_plain) => Algebra::Other,
            (Opcode::Cvt, 1, 1) => Algebra::Copies,
            (Opcode::Add, 2, 1) => Algebra::Adds(1),
            (Opcode::Sub, 2, 1) => Algebra::Adds(-1),
            (Opcode::Neg, ..) => Algebra::Negates,
            (Opcode::And | Opcode::Or | Opcode::Not, ..) => Algebra::Masks,
            (Opcode::Xor | Opcode::Setp, 2, _) => Algebra::Contrasts,
            (Opcode::Shl, ..) => Algebra::Shifts(1),
            (Opcode::Shr, ..) => Algebra::Shifts(-1),
            _ => Algebra::Other,
        }
    }

    /// Takes the garbage that cancels out of the first two sources, and gives the identity of the result.
    /// `amount` is the value of the second.
    pub fn apply(self, first: &mut Taint, second: &mut Taint, amount: u64) -> Identity {
        let [a, b] = [*first, *second].map(|taint| if taint.bits == 0 { Identity::default() } else { taint.identity });
        let are_twins = a.bitwise == b.bitwise;
        let shared = if are_twins || a.bitwise == 0 || b.bitwise == 0 { a.bitwise | b.bitwise } else { 0 };
        match self {
            Algebra::Copies => a,
            Algebra::Adds(sign) => {
                let term = a.term.wrapping_add(b.term.wrapping_mul(sign as u32));
                if term == 0 {
                    (first.bits, second.bits) = (0, 0);
                }
                Identity { term, bitwise: 0 }
            }
            Algebra::Negates => Identity { term: a.term.wrapping_neg(), bitwise: 0 },
            Algebra::Masks => Identity { term: 0, bitwise: shared },
            Algebra::Contrasts => {
                let cancelled = if are_twins { first.bits & second.bits } else { 0 };
                (first.bits, second.bits) = (first.bits ^ cancelled, second.bits ^ cancelled);
                Identity { term: 0, bitwise: shared }
            }
            // Shifting there and back gives the first identity again.
            Algebra::Shifts(direction) if second.bits == 0 => {
                Identity { term: 0, bitwise: a.bitwise.wrapping_add_signed(direction.wrapping_mul(amount as i32)) }
            }
            Algebra::Shifts(_) | Algebra::Other => Identity::default(),
        }
    }
}
