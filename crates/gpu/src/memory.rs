//! Pads each allocation, and holds freed blocks back so that a stale pointer stays stale.

use std::sync::atomic::Ordering::Relaxed;

use cuvet_abi::Out;
use cuvet_gap::{Reason, Shortfall, Subject};
use cuvet_ops::{Error, Handle, MemoryKind, Result};

use crate::blocks::{PaddedBlock, padded};
use crate::driver;
use crate::gpu::{Gpu, lock};

fn release(blocks: Vec<PaddedBlock>) {
    for block in blocks {
        let free = if block.kind == MemoryKind::Pinned { driver::cuMemFreeHost } else { driver::cuMemFree_v2 };
        _ = driver::in_context(block.context, || free(block.base));
    }
}

impl Gpu {
    /// Runs `attempt`, and if memory is short, again with the quarantine and the room for snapshots given up.
    pub(crate) fn with_room<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(Error::OUT_OF_MEMORY) => {
                let held = lock(&self.blocks).release_all();
                release(held);
                self.replays.pending.finish();
                self.release_scratch(true);
                attempt()
            }
            result => result,
        }
    }

    /// `attempt` allocates with or without padding, and gives the address and the size that the program asked for.
    pub(crate) fn allocate_with(
        &self,
        kind: MemoryKind,
        pooled: bool,
        attempt: impl Fn(bool) -> Result<(u64, u64)>,
    ) -> Result<()> {
        match self.with_room(|| attempt(true)) {
            Ok((base, size)) => {
                let context = self.live_context().unwrap_or(Handle::NULL);
                lock(&self.blocks).insert(PaddedBlock::new(base, size, kind, context, pooled));
                Ok(())
            }
            // What fits without cuvet must fit with it.
            Err(Error::OUT_OF_MEMORY) => attempt(false).map(|(base, size)| {
                lock(&self.blocks).open(base, size);
                (self.config.observer)().gap(Shortfall::Unchecked(Subject::Allocation, Reason::NoRoomForPadding));
            }),
            Err(error) => Err(error),
        }
    }

    /// `real` allocates the given size, and stores the address in `out`.
    pub(crate) fn allocate(
        &self,
        out: Out<u64>,
        size: u64,
        kind: MemoryKind,
        pooled: bool,
        real: impl Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let Some(larger) = padded(size).filter(|_| size > 0) else { return real(size) };
        self.allocate_with(kind, pooled, |pad| {
            real(if pad { larger } else { size })?;
            Ok((out.get()?, size))
        })
    }

    /// `cuMemFree` or, if `pinned`, `cuMemFreeHost`.
    pub(crate) fn free(&self, address: u64, pinned: bool, real: impl FnOnce() -> Result<()>) -> Result<()> {
        let block = lock(&self.blocks).at(address);
        let Some(block) = block.filter(|block| (block.kind == MemoryKind::Pinned) == pinned) else { return real() };
        if block.pooled || !block.freed && self.captures.load(Relaxed) > 0 {
            return self.free_at_once(address, real);
        }
        // The real call waits for the device, and returns its sticky error.
        driver::in_context(block.context, driver::cuCtxSynchronize)?;
        let released = lock(&self.blocks).free(address).ok_or(Error::INVALID_VALUE)?;
        release(released);
        self.replays.pending.finish();
        self.release_scratch(false);
        Ok(())
    }

    /// Freeing waits for the device.
    fn release_scratch(&self, all: bool) {
        for (handle, context) in lock(&self.contexts).clone() {
            let chunks = lock(&context.scratch).shrink(all);
            chunks.into_iter().for_each(|chunk| _ = driver::in_context(handle, || driver::cuMemFree_v2(chunk)));
        }
    }

    /// The memory that cuvet would give up if the program needed it.
    pub(crate) fn spare_bytes(&self) -> u64 {
        let scratch = self.current().map_or(0, |context| lock(&context.scratch).bytes());
        scratch + lock(&self.blocks).held_bytes()
    }

    /// A free that cannot be held back, as it is ordered in a stream or may not wait.
    pub(crate) fn free_at_once(&self, address: u64, real: impl FnOnce() -> Result<()>) -> Result<()> {
        // The books change first, because another thread may be given the address as soon as the driver has it.
        let mut blocks = lock(&self.blocks);
        let block = blocks.at(address);
        match block {
            Some(block) if block.pooled => drop(blocks.free(address)),
            Some(block) if block.freed => return Err(Error::INVALID_VALUE),
            _ => drop(blocks.remove(address)),
        }
        drop(blocks);
        real().inspect_err(|_| {
            if let Some(block) = block.filter(|block| !block.freed) {
                lock(&self.blocks).insert(block);
            }
        })
    }

    /// The address to ask the driver about in place of `address`, which the program must see as freed if it is.
    pub(crate) fn as_seen(&self, address: u64) -> (u64, Option<PaddedBlock>) {
        const NO_MEMORY: u64 = 8;
        match lock(&self.blocks).around(address).filter(|block| !block.pooled) {
            Some(block) if block.freed || address >= block.base + block.size => (NO_MEMORY, None),
            block => (address, block),
        }
    }
}
