//! The GPU's memory, as one replay sees it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cuvet_fault::{Object, ObjectKind};
use cuvet_ops::MemoryKind;
use cuvet_replay::Backing;

use super::snapshot::Snapshot;
use crate::blocks::PaddedBlock;
use crate::gpu::{Gpu, lock};
use crate::questions::driver_extent;
use crate::twin::Twin;

/// A sample that reads scattered addresses is given up after fetching this much.
const MOST_FETCHED: u64 = 64 << 20;

pub enum Contents {
    /// The launch has not been made, and the work before it has ended.
    Live,
    Saved(Snapshot),
    /// These blocks exist, and what they will hold is not known.
    Unknown(Vec<PaddedBlock>),
}

pub struct Lender {
    gpu: &'static Gpu,
    twin: Arc<Twin>,
    pub contents: Contents,
    unwritten: Vec<Range<u64>>,
    bytes_left: AtomicU64,
    /// The replay has been given zeros in place of some bytes.
    has_failed: AtomicBool,
}

impl Lender {
    pub fn new(gpu: &'static Gpu, twin: Arc<Twin>, contents: Contents, unwritten: Vec<Range<u64>>) -> Lender {
        let is_limited = gpu.config.replay.is_some_and(|checks| checks.every_block.is_none());
        let bytes_left = AtomicU64::new(if is_limited { MOST_FETCHED } else { u64::MAX });
        Lender { gpu, twin, contents, unwritten, bytes_left, has_failed: false.into() }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// Where blocks hand each other results, a sample misses writes that the whole launch has.
    pub fn take_all_as_written(&mut self) {
        self.unwritten.clear();
    }

    fn block_around(&self, address: u64) -> Option<PaddedBlock> {
        let blocks = match &self.contents {
            Contents::Live => return lock(&self.gpu.blocks).around(address),
            Contents::Saved(snapshot) => &snapshot.blocks,
            Contents::Unknown(blocks) => blocks,
        };
        blocks.iter().find(|block| address.wrapping_sub(block.base) < block.size).copied()
    }
}

impl Backing for Lender {
    fn object_at(&self, address: u64) -> Option<Object> {
        let holds = |object: &Object| address.wrapping_sub(object.base) < object.size;
        if let Some(variable) = self.twin.variables.iter().find(|variable| holds(variable)) {
            return Some(variable.clone());
        }
        let (base, size) = match self.block_around(address) {
            Some(block) if !block.freed => (block.base, block.size),
            Some(block) if !block.pooled => return None,
            _ if !matches!(self.contents, Contents::Live) => return None,
            _ => driver_extent(address).map(|extent| (extent.base, extent.size))?,
        };
        Some(Object { kind: ObjectKind::Allocation { parameter: None }, base, size }).filter(holds)
    }

    fn unwritten(&self) -> &[Range<u64>] {
        &self.unwritten
    }

    fn is_host_visible(&self, base: u64) -> bool {
        self.block_around(base).is_some_and(|block| block.kind != MemoryKind::Device)
    }

    fn rows(&self, base: u64) -> Option<(u64, u64)> {
        self.block_around(base)?.rows
    }

    fn fetch(&self, address: u64, into: &mut [u8]) {
        let from = match &self.contents {
            Contents::Live => Some(address),
            Contents::Saved(snapshot) => snapshot.copy_of(address),
            Contents::Unknown(_) => None,
        };
        let Some(from) = from else { return };
        let is_allowed =
            self.bytes_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(into.len() as u64)).is_ok();
        if !is_allowed || self.twin.context.download(from, into).is_err() {
            self.has_failed.store(true, Relaxed);
        }
    }
}
