//! What a block did since its last barrier, kept compactly until it is judged.

use cuvet_fault::AccessKind;

use crate::access::{Places, Reach};
use crate::block::{Mask, Shape};
use crate::code::{Order, Spot};

/// What the rules need to know of an access, apart from who made it and where.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Manner {
    pub spot: Spot,
    pub kind: AccessKind,
    pub order: Order,
    pub block_scope: bool,
    /// It is strong, and the code uses the value that it read.
    pub observes: bool,
    /// It writes a value of its own, as a store or an exchange does.
    pub stores: bool,
    pub size: u8,
}

/// One memory step, for all its lanes. Places are generic addresses.
#[derive(Clone, Copy)]
pub struct Entry {
    pub manner: Manner,
    pub shared: bool,
    pub block: u64,
    /// The base of the object.
    pub object: u64,
    pub places: Places,
    pub hull: (u64, u64),
    /// Indexes into the log's masks, offsets and digests.
    pub lanes: u32,
    pub listed: u32,
    pub digests: u32,
}

#[derive(Clone, Copy)]
pub enum Event {
    Access(Entry),
    WarpBarrier {
        warp: u8,
        lanes: u32,
    },
    Fence {
        lanes: u32,
        block_scope: bool,
    },
    /// At a barrier that only part of the block takes part in.
    Arrival {
        barrier: u32,
        lanes: u32,
    },
    Departure {
        barrier: u32,
        lanes: u32,
    },
    /// In a backlog, the end of what was one log.
    Settled,
}

#[derive(Default)]
pub struct Log {
    pub events: Vec<Event>,
    masks: Vec<Mask>,
    offsets: Vec<u32>,
    /// A byte for each lane of a store, which tells whether two stores wrote the same.
    pub digests: Vec<u8>,
}

impl Log {
    #[inline]
    pub fn clear(&mut self) {
        self.events.clear();
        self.masks.clear();
        self.offsets.clear();
        self.digests.clear();
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(&self.events[..])
            + size_of_val(&self.masks[..])
            + size_of_val(&self.offsets[..])
            + self.digests.len()
    }

    #[inline(always)]
    pub fn keep_lanes(&mut self, lanes: &Mask) -> u32 {
        if !self.masks.last().is_some_and(|last| last.is_same(lanes)) {
            self.masks.push(lanes.clone());
        }
        self.masks.len() as u32 - 1
    }

    #[inline(always)]
    pub fn keep_offsets(&mut self, reach: &Reach) -> u32 {
        let start = self.offsets.len() as u32;
        if let Places::Listed(_) = reach.places {
            self.offsets.extend_from_slice(&reach.listed[..(reach.lanes.span().1 + 1).next_multiple_of(32)]);
        }
        start
    }

    pub fn lanes(&self, index: u32) -> &Mask {
        &self.masks[index as usize]
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.events.iter().filter_map(|event| if let Event::Access(entry) = event { Some(entry) } else { None })
    }

    #[inline]
    pub fn reach<'a>(&'a self, entry: &Entry, shape: &'a Shape) -> Reach<'a> {
        let listed = &self.offsets[entry.listed as usize..];
        Reach { places: entry.places, listed, lanes: self.lanes(entry.lanes), shape, size: entry.manner.size.into() }
    }

    /// By lane, and empty unless the entry stores.
    #[inline]
    pub fn digests(&self, entry: &Entry) -> &[u8] {
        let len = if entry.manner.stores { self.lanes(entry.lanes).span().1 + 1 } else { 0 };
        &self.digests[entry.digests as usize..][..len]
    }

    pub fn adopt(&mut self, entry: &Entry, from: &Log, shape: &Shape) {
        let reach = from.reach(entry, shape);
        let (lanes, listed, digests) =
            (self.keep_lanes(reach.lanes), self.keep_offsets(&reach), self.digests.len() as u32);
        self.digests.extend_from_slice(from.digests(entry));
        self.events.push(Event::Access(Entry { lanes, listed, digests, ..*entry }));
    }
}
