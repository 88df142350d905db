//! The table in which a kernel finds the bounds of a pointer that it has loaded, in three reads and no branch.
//!
//! It is an array of 32-bit words. It starts with a pair for each 2 MiB page of addresses: an index and a mask. The
//! word at that index, plus the address's masked 512-byte granule, holds the index of the bounds. A page that one
//! block fills has a mask of 0; any other has a leaf. Changes are made in place, so running kernels can go on reading.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Bounds;

pub const GRANULE: u64 = 512;
const PAGE: u64 = 2 << 20;
/// Addresses wrap around after this many pages. A kernel can tell, as it then finds bounds that are far away.
const PAGES: u64 = 1 << 18;
const LEAF_WORDS: usize = (PAGE / GRANULE) as usize;
/// Two addresses, then the record's own index for pages that it fills.
const RECORD_WORDS: usize = 8;
const WORDS: usize = 8 << 20;
/// Changes are tracked in runs of this many words.
const RUN_WORDS: usize = 4096;

/// The place of one block's bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record(u32);

impl Record {
    /// The first four words stay zero, so an untouched entry leads to no bounds.
    const NONE: Record = Record(0);
    pub const ANY: Record = Record(2 * PAGES as u32);
}

pub struct Table {
    words: Vec<u32>,
    used: usize,
    free_leaves: Vec<u32>,
    free_records: Vec<u32>,
    version: u64,
    /// The version at which each run last changed.
    changed: BTreeMap<usize, u64>,
}

impl Default for Table {
    fn default() -> Table {
        let mut table = Table {
            words: vec![0; WORDS],
            used: Record::ANY.0 as usize + RECORD_WORDS,
            free_leaves: Vec::new(),
            free_records: Vec::new(),
            version: 0,
            changed: BTreeMap::new(),
        };
        table.set_bounds(Record::ANY, Bounds::ANY);
        table
    }
}

impl Table {
    pub const BYTES: u64 = 4 * WORDS as u64;

    fn edit(&mut self, start: usize, length: usize) -> &mut [u32] {
        self.version += 1;
        self.changed.extend((start / RUN_WORDS..(start + length).div_ceil(RUN_WORDS)).map(|run| (run, self.version)));
        &mut self.words[start..start + length]
    }

    fn take(&mut self, words: usize) -> Option<u32> {
        let free = if words == LEAF_WORDS { &mut self.free_leaves } else { &mut self.free_records };
        free.pop().or_else(|| {
            let start = Some(self.used).filter(|start| start + words <= WORDS)?;
            self.used += words;
            Some(start as u32)
        })
    }

    /// Gives `range` to a block. `None` means that the table is full, and kernels will not know the block.
    pub fn insert(&mut self, range: Range<u64>, bounds: Bounds) -> Option<Record> {
        let record = Record(self.take(RECORD_WORDS)?);
        self.set_bounds(record, bounds);
        self.claim(range, record);
        Some(record)
    }

    pub fn set_bounds(&mut self, record: Record, Bounds { base, end }: Bounds) {
        let words = [base as u32, (base >> 32) as u32, end as u32, (end >> 32) as u32, record.0];
        self.edit(record.0 as usize, words.len()).copy_from_slice(&words);
    }

    pub fn remove(&mut self, range: Range<u64>, record: Record) {
        self.clear(range);
        self.free_records.push(record.0);
    }

    pub fn clear(&mut self, range: Range<u64>) {
        self.claim(range, Record::NONE);
    }

    /// Points every granule that `range` touches at `record`.
    pub fn claim(&mut self, range: Range<u64>, record: Record) {
        let granules = range.start / GRANULE..range.end.div_ceil(GRANULE);
        let per_page = LEAF_WORDS as u64;
        for page in (granules.start / per_page..granules.end.div_ceil(per_page)).take(PAGES as usize) {
            let first = page * per_page;
            let part = granules.start.saturating_sub(first) as usize..(granules.end - first).min(per_page) as usize;
            if page % PAGES >= 2 {
                self.claim_in_page(2 * (page % PAGES) as usize, part, record);
            }
        }
    }

    fn claim_in_page(&mut self, entry: usize, part: Range<usize>, record: Record) {
        let (mut index, has_leaf) = (self.words[entry], self.words[entry + 1] != 0);
        let whole = if record == Record::NONE { [0, 0] } else { [record.0 + 4, 0] };
        if !has_leaf {
            let held = self.words[index as usize];
            if held == record.0 {
                return;
            }
            let Some(leaf) = (part.len() < LEAF_WORDS).then(|| self.take(LEAF_WORDS)).flatten() else {
                // With no room for a leaf, the page is better unknown than wrong.
                return self.edit(entry, 2).copy_from_slice(&if part.len() == LEAF_WORDS { whole } else { [0, 0] });
            };
            self.edit(leaf as usize, LEAF_WORDS).fill(held);
            self.edit(entry, 2).copy_from_slice(&[leaf, LEAF_WORDS as u32 - 1]);
            index = leaf;
        }
        self.edit(index as usize + part.start, part.len()).fill(record.0);
        if self.words[index as usize..][..LEAF_WORDS].iter().all(|word| *word == record.0) {
            self.edit(entry, 2).copy_from_slice(&whole);
            self.free_leaves.push(index);
        }
    }

    pub fn record_at(&self, address: u64) -> Record {
        let entry = 2 * (address / PAGE % PAGES) as usize;
        Record(self.words[(self.words[entry] + ((address / GRANULE) as u32 & self.words[entry + 1])) as usize])
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The byte offset and contents of each part that has changed since `version`. Pages come last, so that a running
    /// kernel never follows one to a leaf that has yet to arrive.
    pub fn changes(&self, version: u64) -> impl Iterator<Item = (u64, &[u32])> {
        let runs = self.changed.iter().rev().filter(move |(_, changed)| **changed > version);
        runs.map(|(run, _)| (4 * (run * RUN_WORDS) as u64, &self.words[run * RUN_WORDS..][..RUN_WORDS]))
    }
}
