//! The program's allocations, live and freed, as the host and the kernels see them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use cuvet_ops::{Handle, MemoryKind};

use crate::table::{GRANULE, Record};
use crate::{Bounds, Table};

/// A pointer this far past the end of a block still belongs to it.
const REACH_AFTER: u64 = 256;
/// A pointer this far before a block, and in nothing else, is taken to be meant for it.
const REACH_BEFORE: u64 = 4096;
/// The quarantine always holds the block freed last, and beyond that at most this much.
const HELD_BYTES: u64 = 256 << 20;
const HELD_BLOCKS: usize = 4096;

/// The size to ask the driver for. The last granule belongs to nobody, so a pointer just before the next block is
/// never taken for this one's.
pub fn padded(size: u64) -> Option<u64> {
    size.checked_add(REACH_AFTER)?.checked_next_multiple_of(GRANULE)?.checked_add(GRANULE)
}

#[derive(Clone, Copy, Debug)]
pub struct PaddedBlock {
    pub base: u64,
    pub size: u64,
    pub kind: MemoryKind,
    pub context: Handle,
    /// It comes from a stream-ordered pool, which hands its addresses out again while earlier kernels still run.
    pub pooled: bool,
    pub freed: bool,
    /// The width and the pitch of its rows.
    pub rows: Option<(u64, u64)>,
    record: Option<Record>,
}

impl PaddedBlock {
    pub fn new(base: u64, size: u64, kind: MemoryKind, context: Handle, pooled: bool) -> PaddedBlock {
        PaddedBlock { base, size, kind, context, pooled, freed: false, rows: None, record: None }
    }

    fn claimed(&self) -> Range<u64> {
        self.base..self.base + self.size + REACH_AFTER
    }

    fn padded_end(&self) -> u64 {
        self.base + padded(self.size).unwrap_or(self.size)
    }

    fn bounds(&self) -> Bounds {
        Bounds { base: self.base, end: self.base + if self.freed { 0 } else { self.size } }
    }
}

#[derive(Default)]
pub struct PaddedBlocks {
    pub table: Table,
    /// How many blocks have been freed.
    pub frees: u64,
    blocks: BTreeMap<u64, PaddedBlock>,
    /// Freed blocks that the driver has not been given back, oldest first.
    held: VecDeque<u64>,
    held_bytes: u64,
    freed_pooled: VecDeque<u64>,
}

impl PaddedBlocks {
    /// The block whose memory, padding included, holds `address`.
    pub fn around(&self, address: u64) -> Option<PaddedBlock> {
        self.blocks.range(..=address).next_back().map(|(_, block)| *block).filter(|block| address < block.padded_end())
    }

    pub fn at(&self, base: u64) -> Option<PaddedBlock> {
        self.blocks.get(&base).copied()
    }

    pub fn live(&self) -> impl Iterator<Item = PaddedBlock> {
        self.blocks.values().filter(|block| !block.freed).copied()
    }

    /// The block that a pointer lies in, or just before.
    pub fn meant_by(&self, pointer: u64) -> Option<PaddedBlock> {
        let next = || self.blocks.range(pointer..pointer.saturating_add(REACH_BEFORE)).next().map(|(_, block)| *block);
        self.around(pointer).filter(|block| block.claimed().contains(&pointer)).or_else(next)
    }

    pub fn set_rows(&mut self, base: u64, width: u64, pitch: u64) {
        self.blocks.entry(base).and_modify(|block| block.rows = Some((width, pitch)));
    }

    pub fn held_bytes(&self) -> u64 {
        self.held_bytes
    }

    /// `is_foreign` asks the driver whether an address is in memory that cuvet has not seen made.
    pub fn bounds(&self, pointer: u64, is_foreign: impl FnOnce() -> bool) -> Bounds {
        match self.around(pointer) {
            Some(block) if block.claimed().contains(&pointer) => block.bounds(),
            None if pointer < REACH_BEFORE => Bounds::NONE,
            None if self.table.record_at(pointer) == Record::ANY || is_foreign() => Bounds::ANY,
            _ => self.meant_by(pointer).map_or(Bounds::NONE, |block| block.bounds()),
        }
    }

    pub fn insert(&mut self, mut block: PaddedBlock) {
        self.forget_overlapping(block.base..block.padded_end());
        self.table.clear(block.base + block.size..block.padded_end());
        if block.pooled {
            self.table.claim(block.base..block.base + block.size, Record::ANY);
        } else {
            block.record = self.table.insert(block.claimed(), block.bounds());
        }
        self.blocks.insert(block.base, block);
    }

    /// Lets kernels use `range` freely: it is memory whose bounds cuvet does not model.
    pub fn open(&mut self, base: u64, size: u64) {
        if self.around(base).is_none_or(|block| block.freed) {
            self.forget_overlapping(base..base.saturating_add(size));
            self.table.claim(base..base.saturating_add(size), Record::ANY);
        }
    }

    /// The driver has handed out `range`, so whatever was known there is gone.
    fn forget_overlapping(&mut self, range: Range<u64>) {
        let start = self.around(range.start).map_or(range.start, |block| block.base);
        while let Some((&base, _)) = self.blocks.range(start..range.end).next() {
            self.remove(base);
        }
    }

    pub fn remove(&mut self, base: u64) -> Option<PaddedBlock> {
        let block = self.blocks.remove(&base)?;
        self.frees += u64::from(!block.freed);
        if let Some(record) = block.record {
            self.table.remove(block.claimed(), record);
        }
        if block.freed && !block.pooled {
            let position = self.held.iter().position(|held| *held == base);
            position.and_then(|position| self.held.remove(position));
            self.held_bytes -= block.size;
        }
        Some(block)
    }

    /// Marks a live block freed, and gives the older ones that the driver should now have back. `None` if there is no
    /// such block.
    pub fn free(&mut self, base: u64) -> Option<Vec<PaddedBlock>> {
        let block = self.blocks.get_mut(&base).filter(|block| !block.freed)?;
        block.freed = true;
        self.frees += 1;
        let block = *block;
        if block.pooled {
            self.freed_pooled.push_back(base);
            if self.freed_pooled.len() > HELD_BLOCKS {
                let oldest = self.freed_pooled.pop_front().and_then(|base| self.at(base));
                oldest.filter(|block| block.pooled && block.freed).and_then(|block| self.remove(block.base));
            }
            return Some(Vec::new());
        }
        if let Some(record) = block.record {
            self.table.set_bounds(record, block.bounds());
        }
        self.held.push_back(base);
        self.held_bytes += block.size;
        let mut released = Vec::new();
        while self.held.len() > HELD_BLOCKS || self.held.len() > 1 && self.held_bytes > HELD_BYTES {
            released.extend(self.remove(self.held[0]));
        }
        Some(released)
    }

    /// Empties the quarantine, for when the driver is out of memory.
    pub fn release_all(&mut self) -> Vec<PaddedBlock> {
        std::iter::from_fn(|| self.remove(*self.held.front()?)).collect()
    }

    pub fn forget_context(&mut self, context: Handle) {
        let owned = self.blocks.values().filter(|block| block.context == context).map(|block| block.base);
        for base in owned.collect::<Vec<_>>() {
            self.remove(base);
        }
    }
}
