//! Which blocks have set a flag, and which have looked at one.
//!
//! A load has delivered its value long before another block can see a later store and act on it. So a block may
//! overwrite what another read before setting its flag, with no fence, as an in-place compaction by look-back does.

use cuvet_fault::AccessKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::log::Entry;
use super::verdict::Side;

#[derive(Default)]
pub struct Flags {
    /// By block, the number of stamps at its last strong store.
    set: FxHashMap<u64, u32>,
    seen: FxHashSet<u64>,
}

impl Flags {
    pub fn note(&mut self, entry: &Entry, stamps: u32) {
        match entry.manner.kind {
            AccessKind::Write => _ = self.set.insert(entry.block, stamps),
            AccessKind::Read if entry.manner.observes => _ = self.seen.insert(entry.block),
            _ => {}
        }
    }

    /// Whether `block` may overwrite what `old` accessed, which has the stamp of this number.
    pub fn frees(&self, old: &Side, number: u32, block: u64) -> bool {
        old.manner.kind == AccessKind::Read
            && self.seen.contains(&block)
            && self.set.get(&old.block).is_some_and(|&stamps| number <= stamps)
    }
}
