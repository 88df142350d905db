//! Copies of the memory that a launch can reach, made on the device and in the launch's stream, so that nobody waits.

use std::ops::Range;
use std::sync::Arc;

use cuvet_fault::Object;
use cuvet_ops::{Error, Handle, Result};
use rangemap::RangeSet;

use crate::blocks::PaddedBlock;
use crate::context::Context;
use crate::driver::{self, get};
use crate::gpu::lock;

/// The copies of one context may take this share of the device's memory.
const SHARE: u64 = 16;
const ALIGNMENT: u64 = 512;
const LEAST_CHUNK: u64 = 16 << 20;
const EVENT_WITHOUT_TIMING: u32 = 2;

/// The device memory that holds a context's snapshots.
#[derive(Default)]
pub struct Scratch {
    chunks: Vec<Chunk>,
}

struct Chunk {
    bytes: Range<u64>,
    taken: RangeSet<u64>,
}

impl Scratch {
    /// Makes room for one more block of this size, in the current context.
    pub fn expect(&mut self, bytes: u64) -> Result<()> {
        if self.chunks.is_empty() || bytes >= LEAST_CHUNK / 8 {
            self.grow(bytes.next_multiple_of(ALIGNMENT))
        } else {
            Ok(())
        }
    }

    fn grow(&mut self, bytes: u64) -> Result<()> {
        let (bytes, device) = (bytes.max(LEAST_CHUNK), get(driver::cuCtxGetDevice)?);
        if self.bytes() + bytes > get(|total| driver::cuDeviceTotalMem_v2(total, device))? / SHARE {
            return Err(Error::OUT_OF_MEMORY);
        }
        let base = get(|base| driver::cuMemAlloc_v2(base, bytes))?;
        self.chunks.push(Chunk { bytes: base..base + bytes, taken: RangeSet::new() });
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| chunk.bytes.end - chunk.bytes.start).sum()
    }

    fn find(&mut self, bytes: u64) -> Option<Range<u64>> {
        self.chunks.sort_by_key(|chunk| chunk.bytes.end - chunk.bytes.start);
        self.chunks.iter_mut().find_map(|chunk| {
            let start = chunk.taken.gaps(&chunk.bytes).find(|gap| gap.end - gap.start >= bytes)?.start;
            chunk.taken.insert(start..start + bytes);
            Some(start..start + bytes)
        })
    }

    fn take(&mut self, bytes: u64) -> Option<Range<u64>> {
        let bytes = bytes.max(1).next_multiple_of(ALIGNMENT);
        self.find(bytes).or_else(|| self.grow(bytes).ok().and_then(|()| self.find(bytes)))
    }

    /// Gives up the chunks that hold no snapshot, or unless `all`, all but one small one. The caller frees them.
    pub fn shrink(&mut self, all: bool) -> Vec<u64> {
        let mut has_kept = all;
        let is_spare = |chunk: &mut Chunk| {
            let is_small = chunk.bytes.end - chunk.bytes.start == LEAST_CHUNK;
            chunk.taken.is_empty() && (!is_small || std::mem::replace(&mut has_kept, true))
        };
        self.chunks.extract_if(.., is_spare).map(|chunk| chunk.bytes.start).collect()
    }
}

/// A point in a stream.
pub struct Marker(Handle);

impl Marker {
    pub fn at_end_of(stream: Handle) -> Result<Marker> {
        let marker = Marker(get(|event| driver::cuEventCreate(event, EVENT_WITHOUT_TIMING))?);
        driver::cuEventRecord(marker.0, stream).map(|()| marker)
    }

    /// `NOT_READY` until the stream has come to it.
    pub fn state(&self) -> Result<()> {
        driver::cuEventQuery(self.0)
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        _ = driver::cuEventDestroy_v2(self.0);
    }
}

pub struct Snapshot {
    pub blocks: Vec<PaddedBlock>,
    context: Arc<Context>,
    /// The bytes of each object that has a copy, and the room for that.
    copies: Vec<(Range<u64>, Range<u64>)>,
}

impl Snapshot {
    /// It is complete when the stream comes to the marker. Blocks that lie within `unwritten` hold nothing to copy.
    /// `None` if there is no room.
    pub fn queue(
        context: &Arc<Context>,
        stream: Handle,
        blocks: Vec<PaddedBlock>,
        variables: &[Object],
        unwritten: &[Range<u64>],
    ) -> Option<(Snapshot, Marker)> {
        let objects = blocks.iter().map(|it| (it.base, it.size)).chain(variables.iter().map(|it| (it.base, it.size)));
        let is_blank = |bytes: &Range<u64>| unwritten.iter().any(|it| it.start <= bytes.start && bytes.end <= it.end);
        let mut objects: Vec<_> = objects.map(|(base, size)| base..base + size).filter(|it| !is_blank(it)).collect();
        objects.sort_unstable_by_key(|bytes| std::cmp::Reverse(bytes.end - bytes.start));
        let mut snapshot = Snapshot { blocks, context: context.clone(), copies: Vec::new() };
        for bytes in objects {
            let room = lock(&context.scratch).take(bytes.end - bytes.start)?;
            snapshot.copies.push((bytes, room));
        }
        for (bytes, room) in &snapshot.copies {
            driver::cuMemcpyDtoDAsync_v2(room.start, bytes.start, bytes.end - bytes.start, stream).ok()?;
        }
        Some((snapshot, Marker::at_end_of(stream).ok()?))
    }

    pub fn bytes(&self) -> u64 {
        self.copies.iter().map(|(bytes, _)| bytes.end - bytes.start).sum()
    }

    pub fn copy_of(&self, address: u64) -> Option<u64> {
        let (bytes, room) = self.copies.iter().find(|(bytes, _)| bytes.contains(&address))?;
        Some(room.start + (address - bytes.start))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        for chunk in &mut lock(&self.context.scratch).chunks {
            self.copies.iter().for_each(|(_, room)| chunk.taken.remove(room.clone()));
        }
    }
}
