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
    /// The context is current.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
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
        self.chunks.iter_mut().find_map(|chunk| {
            let start = chunk.taken.gaps(&chunk.bytes).find(|gap| gap.end - gap.start >= bytes)?.start;
            chunk.taken.insert(start..start + bytes);
            Some(start..start + bytes)
        })
    }

    fn take(&mut self, bytes: u64) -> Option<Range<u64>> {
        self.find(bytes).or_else(|| self.grow(bytes).ok().and_then(|()| self.find(bytes)))
    }

    /// Gives up the chunks that hold no snapshot, and with `all` the small ones too. The caller frees them.
    pub fn shrink(&mut self, all: bool) -> Vec<u64> {
        let is_spare = |it: &mut Chunk| it.taken.is_empty() && (all || it.bytes.end - it.bytes.start > LEAST_CHUNK);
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
    room: Range<u64>,
    /// The bytes of each object that has a copy, and where that starts.
    copies: Vec<(Range<u64>, u64)>,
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
        let mut end = 0;
        let place = |bytes: Range<u64>| {
            let offset = end;
            end += (bytes.end - bytes.start).next_multiple_of(ALIGNMENT);
            (bytes, offset)
        };
        let copies = objects.map(|(base, size)| base..base + size).filter(|it| !is_blank(it)).map(place).collect();
        let room = lock(&context.scratch).take(end.max(ALIGNMENT))?;
        let snapshot = Snapshot { blocks, context: context.clone(), room, copies };
        for (bytes, offset) in &snapshot.copies {
            let to = snapshot.room.start + offset;
            driver::cuMemcpyDtoDAsync_v2(to, bytes.start, bytes.end - bytes.start, stream).ok()?;
        }
        Some((snapshot, Marker::at_end_of(stream).ok()?))
    }

    pub fn bytes(&self) -> u64 {
        self.room.end - self.room.start
    }

    pub fn copy_of(&self, address: u64) -> Option<u64> {
        let (bytes, offset) = self.copies.iter().find(|(bytes, _)| bytes.contains(&address))?;
        Some(self.room.start + offset + (address - bytes.start))
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        lock(&self.context.scratch).chunks.iter_mut().for_each(|chunk| chunk.taken.remove(self.room.clone()));
    }
}
