//! Fills in the parameter that a twin has beyond its kernel's own.

use cuvet_fault::PoolBlock;
use cuvet_ops::CallId;

use crate::plan::{Plan, Scale, Slot, TAG_DOUBTFUL};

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

impl Scale {
    /// The first index that takes `pointer` to one of `count` addresses from `first` on, and how many do.
    fn indices(self, pointer: u64, first: u64, count: u64) -> [u64; 2] {
        let (least, beyond) = if self.is_signed { (-1 << 31, 1 << 31) } else { (0, 1 << 32) };
        let (start, stride) = (first.wrapping_sub(pointer) as i64, i64::from(self.stride));
        let reaching = |distance: i64| distance.saturating_add(stride - 1).div_euclid(stride).clamp(least, beyond);
        let (low, high) = (reaching(start), reaching(start.saturating_add_unsigned(count)));
        [low as u32 as u64, ((high - low) as u64).min(u32::MAX.into())]
    }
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
            let first = base.wrapping_sub(window.low as u64);
            let Slot { parameter, offset, .. } = self.slots[window.slot as usize];
            let indices = |scale: Scale| scale.indices(pointer(parameter as usize, offset as usize), first, count);
            words[window.at as usize / 8..][..2].copy_from_slice(&window.scale.map_or([first, count], indices));
        }
        words
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Scale;

    proptest! {
        #[test]
        fn an_index_passes_exactly_if_its_address_does(
            stride in 1u32..70, is_signed: bool, start in -500i64..500, count in 0u64..500, index in -600i32..600,
        ) {
            let (pointer, wide) = (1u64 << 45, if is_signed { index.into() } else { i64::from(index as u32) });
            let first = pointer.wrapping_add_signed(start);
            let [low, indices] = Scale { stride, is_signed }.indices(pointer, first, count);
            let address = pointer.wrapping_add_signed(wide * i64::from(stride));
            let passes = (index as u32).wrapping_sub(low as u32) < indices as u32;
            prop_assert_eq!(passes, address.wrapping_sub(first) < count);
        }
    }
}
