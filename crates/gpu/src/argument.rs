//! Fills in the parameter that a twin has beyond its kernel's own.

use cuvet_fault::PoolBlock;
use cuvet_ops::CallId;

use crate::plan::{Plan, TAG_DOUBTFUL};

/// What a pointer may reach. A freed block has an `end` equal to its `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub base: u64,
    pub end: u64,
}

impl Bounds {
    /// Nothing is known, so each access is judged by its own address.
    pub const NONE: Bounds = Bounds { base: 0, end: 0 };
    /// Memory from a source that cuvet does not model.
    pub const ANY: Bounds = Bounds { base: 0, end: i64::MAX as u64 };
}

impl Plan {
    /// `pointer` reads the eight bytes at an offset in a parameter, and `find` gives a pointer's bounds.
    pub fn argument(
        &self,
        call: CallId,
        pointer: impl Fn(usize, usize) -> u64,
        find: impl FnMut(u64) -> Bounds,
    ) -> Vec<u64> {
        self.argument_in_pools(call, pointer, &[], find)
    }

    /// Whether a pointer in the added parameter leads to memory that cuvet does not model.
    pub fn has_unbounded_slot(&self, argument: &[u64]) -> bool {
        self.slots.iter().any(|slot| argument[slot.at as usize / 8 + 1] == Bounds::ANY.end)
    }

    /// A pointer into one of the `pooled` blocks is held to that block, wherever in it it points.
    pub fn argument_in_pools(
        &self,
        call: CallId,
        pointer: impl Fn(usize, usize) -> u64,
        pooled: &[PoolBlock],
        mut find: impl FnMut(u64) -> Bounds,
    ) -> Vec<u64> {
        let mut words = vec![0; self.argument_bytes as usize / 8];
        words[0] = call.0 << 32;
        for slot in &self.slots {
            let value = pointer(slot.parameter as usize, slot.offset as usize);
            let block = pooled.iter().find(|block| block.pointer == value);
            let bounds = block.map(|it| Bounds { base: it.base, end: if it.freed { it.base } else { it.end } });
            let Bounds { base, end } = bounds.unwrap_or_else(|| find(value));
            let tag = slot.tag | if value == base || block.is_some() { 0 } else { TAG_DOUBTFUL };
            // The kernel reads only the lower half of the third word.
            words[slot.at as usize / 8..][..3].copy_from_slice(&[base, end, value << 32 | u64::from(tag)]);
        }
        for window in &self.windows {
            let at = self.slots[window.slot as usize].at as usize / 8;
            let (base, end, low_bits) = (words[at], words[at + 1], words[at + 2] >> 32);
            let fits = (end - base + 1).saturating_sub((window.high - window.low) as u64);
            let count = if low_bits % u64::from(window.align) == 0 { fits } else { 0 };
            words[window.at as usize / 8..][..2].copy_from_slice(&[base.wrapping_sub(window.low as u64), count]);
        }
        words
    }
}
