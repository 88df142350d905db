//! Keeps a twin's own `__constant__` variables equal to the original module's.
//!
//! A module cannot read another's constant bank, and reading through the global cache is several times slower. So
//! before a launch the variables are copied, in its stream, if anything may have written them since the last time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cuvet_ops::{Call, Direction, Handle, Op, Place, Result, Stream};

use crate::driver;
use crate::gpu::{Gpu, lock};

#[derive(Default)]
pub(crate) struct ConstantWrites {
    count: AtomicU64,
    /// The program has a variable's address, so kernels and graphs may write it.
    is_exposed: AtomicBool,
    /// A write may land after a later launch in another stream has begun, so every launch needs a new copy.
    may_be_late: AtomicBool,
}

pub(crate) struct Mirror {
    /// Only launches in this stream use it, so no copy overlaps another.
    pub stream: Handle,
    /// The twin's address, the original's, and the size.
    variables: Vec<[u64; 3]>,
    copied_after: AtomicU64,
}

impl Mirror {
    pub fn new(stream: Handle, variables: Vec<[u64; 3]>) -> Mirror {
        Mirror { stream, variables, copied_after: u64::MAX.into() }
    }

    pub fn refresh(&self, writes: &ConstantWrites) -> Result<()> {
        let count = writes.count.load(Relaxed);
        if self.copied_after.load(Relaxed) != count || writes.may_be_late.load(Relaxed) {
            let copy = |&[to, from, size]: &[u64; 3]| driver::cuMemcpyDtoDAsync_v2(to, from, size, self.stream);
            self.variables.iter().try_for_each(copy)?;
            self.copied_after.store(count, Relaxed);
        }
        Ok(())
    }
}

impl ConstantWrites {
    pub fn note(&self, stream: Stream) {
        self.count.fetch_add(1, Relaxed);
        if stream != Stream::Legacy {
            self.may_be_late.store(true, Relaxed);
        }
    }

    /// Some work may write through pointers that cuvet cannot tell.
    pub fn note_if_exposed(&self, stream: Stream) {
        if self.is_exposed.load(Relaxed) {
            self.note(stream);
        }
    }
}

impl Gpu {
    /// Sees each call that has succeeded. `is_harmless` if it launched a twin that keeps to the program's blocks.
    pub(crate) fn note_constant_writes(&self, call: &Call, is_harmless: bool) {
        let writes = &self.constant_writes;
        let is_elsewhere = |address| lock(&self.blocks).around(address).is_none();
        match call.op {
            Op::SymbolAddress { .. } | Op::ModuleVariable { .. } => writes.is_exposed.store(true, Relaxed),
            Op::Copy(copy) => match copy.to {
                Place::Symbol { .. } => writes.note(copy.stream),
                Place::Linear(to) if copy.direction != Direction::DeviceToHost && is_elsewhere(to.start()) => {
                    writes.note_if_exposed(copy.stream)
                }
                _ => {}
            },
            Op::Fill(fill) if is_elsewhere(fill.to.start()) => writes.note_if_exposed(fill.stream),
            Op::Launch(_) | Op::LaunchGraph { .. } | Op::Routine(_) | Op::WriteValue(_) if !is_harmless => {
                call.op.stream().into_iter().for_each(|stream| writes.note_if_exposed(stream))
            }
            _ => self.passed_through(call.meaning),
        }
    }

    /// Hears of a call that is not decoded.
    pub fn passed_through(&self, meaning: cuvet_ops::Meaning) {
        if meaning.writes {
            self.constant_writes.note_if_exposed(Stream::PerThread);
        }
        if meaning.waits || meaning.writes {
            self.replays.pending.finish();
        }
    }
}
