//! Short cuts for steps whose tainted lanes all hold garbage of one kind, so that all can be treated at once.

use cuvet_isa::Semantics;
use cuvet_ptx::{Modifier, Opcode, Type};

use super::InitCheck;
use super::flow::all_bits;
use super::identity::Identities;
use super::taints::Tainted;
use crate::code::{Compute, Step};

/// What a step does to a source that is garbage in every bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    /// It leaves nothing of the result defined.
    Floats,
    /// The second source counts with this sign.
    Sum(i32),
    /// With a third source, it adds that.
    Product,
    Other,
}

impl Spread {
    pub fn of(semantics: &Semantics) -> Spread {
        use Opcode::*;
        use Type::{F32, F64, S32, S64, U32, U64};
        let cuvet_isa::Identity { opcode, modifiers, .. } = &semantics.identity;
        match (opcode, &modifiers[..]) {
            (Add, [Modifier::Type(S32 | U32 | S64 | U64)]) => Spread::Sum(1),
            (Sub, [Modifier::Type(S32 | U32 | S64 | U64)]) => Spread::Sum(-1),
            (Mul | Mad, [Modifier::Lo, Modifier::Type(S32 | U32 | S64 | U64)]) => Spread::Product,
            (Add | Sub | Mul | Fma | Mad | Div | Rcp | Sqrt | Rsqrt | Ex2 | Lg2 | Sin | Cos | Neg | Abs | Cvt, _)
                if matches!(semantics.outputs[..], [F32 | F64]) && !modifiers.contains(&Modifier::Sat) =>
            {
                Spread::Floats
            }
            _ => Spread::Other,
        }
    }
}

impl InitCheck<'_> {
    /// Taints the step's result, if there is a short cut.
    pub(super) fn spread_evenly(&mut self, compute: &Compute, step: &Step) -> Option<()> {
        if !compute.is_copy && compute.spread == Spread::Other {
            return None;
        }
        let (semantics, active, result, seed) = (&compute.semantics, self.block.active, step.results[0], self.draw());
        let source = |index: usize| self.taints.of(*step.sources.get(index)?).filter(|it| it.lanes.meets(active));
        let sources = [source(0), source(1), source(2)];
        let leader: &Tainted = sources.into_iter().flatten().next()?;
        let mut origin = leader.alike?.1;
        for (tainted, &ty) in sources.into_iter().zip(&semantics.inputs) {
            let Some(tainted) = tainted else { continue };
            let (bits, its) = tainted.alike?;
            (bits & all_bits(ty) == all_bits(ty)
                && (std::ptr::eq(tainted, leader) || tainted.lanes.is_same(&leader.lanes)))
            .then_some(())?;
            origin = if its.is_computed() && !origin.is_computed() { its } else { origin };
        }
        if self.block.is_protected(result) && self.taints.of(result).is_some_and(|old| !active.covers(&old.lanes)) {
            return None;
        }
        let some = (!leader.lanes.is_same(active)).then(|| leader.lanes.clone().split_off(|warp| active.word(warp)));
        let lanes = some.as_ref().unwrap_or(active);
        let is_odd = |index: usize| self.block.regs.uniform(step.sources[index]).is_some_and(|value| value & 1 == 1);
        let identities = match (compute.spread, sources) {
            _ if compute.is_copy => leader.identities()?.clone(),
            (Spread::Sum(sign), [first, second, _]) => {
                let [first, second] = [first, second].map(|it| it.map(Tainted::terms).unwrap_or_default());
                first.plus(&second, sign, seed, lanes, self.block.grid.shape.lanes)?
            }
            // An even factor defines the lowest bits.
            (Spread::Product, [Some(_), None, None]) if !is_odd(1) => return None,
            (Spread::Product, [None, Some(_), None]) if !is_odd(0) => return None,
            _ => Identities::fresh(seed),
        };
        let origin = if compute.is_copy { origin } else { origin.computed() };
        self.taints.replace(result, lanes, (all_bits(semantics.outputs[0]), origin), identities);
        Some(())
    }
}
