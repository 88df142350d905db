//! Follows the writes to a module's variables, to keep a twin's own `__constant__` ones equal to them.
//!
//! A module cannot read another's constant bank, and reading through the global cache is several times slower. So
//! before a launch the variables are copied, in its stream, if anything may have written them since the last time.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cuvet_ops::{Call, Direction, Handle, Op, Place, Result, Stream};
use rustc_hash::FxHashSet;

use crate::driver;
use crate::gpu::{Gpu, lock};
use crate::twin::Twin;

#[derive(Default)]
pub(crate) struct VariableWrites {
    count: AtomicU64,
    /// The program has a variable's address, so kernels and graphs may write it.
    is_exposed: AtomicBool,
    /// A write may land after a later launch in another stream has begun, so every launch needs a new copy.
    may_be_late: AtomicBool,
    /// The variables that copies have written by name, and the first bytes of those to other memory outside any block.
    names: Mutex<FxHashSet<String>>,
    addresses: Mutex<BTreeSet<u64>>,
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

    pub fn refresh(&self, writes: &VariableWrites) -> Result<()> {
        let count = writes.count.load(Relaxed);
        if self.copied_after.load(Relaxed) != count || writes.may_be_late.load(Relaxed) {
            let copy = |&[to, from, size]: &[u64; 3]| driver::cuMemcpyDtoDAsync_v2(to, from, size, self.stream);
            self.variables.iter().try_for_each(copy)?;
            self.copied_after.store(count, Relaxed);
        }
        Ok(())
    }
}

impl VariableWrites {
    pub fn note(&self, stream: Stream) {
        self.count.fetch_add(1, Relaxed);
        if stream != Stream::Legacy {
            self.may_be_late.store(true, Relaxed);
        }
    }

    /// Whether the host has changed a variable from which the twin takes the addresses of functions.
    pub fn have_changed_tables_of(&self, twin: &Twin) -> bool {
        let is_written = |table: &String| {
            let mut places = twin.plan.variables.iter().zip(&twin.variables).filter(|(name, _)| *name == table);
            lock(&self.names).contains(table)
                || places.any(|(_, it)| lock(&self.addresses).range(it.base..it.base + it.size).next().is_some())
        };
        twin.plan.function_tables.iter().any(is_written)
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
    pub(crate) fn note_variable_writes(&self, call: &Call, is_harmless: bool) {
        let writes = &self.variable_writes;
        let is_elsewhere = |address| lock(&self.blocks).around(address).is_none();
        match call.op {
            Op::SymbolAddress { .. } | Op::ModuleVariable { .. } => writes.is_exposed.store(true, Relaxed),
            Op::Copy(copy) => match copy.to {
                Place::Symbol { symbol, .. } => {
                    lock(&writes.names).extend(lock(&self.variables).get(&symbol).map(|(name, _)| name.clone()));
                    writes.note(copy.stream)
                }
                Place::Linear(to) if copy.direction != Direction::DeviceToHost && is_elsewhere(to.start()) => {
                    if copy.direction != Direction::HostToHost && writes.is_exposed.load(Relaxed) {
                        lock(&writes.addresses).insert(to.start());
                    }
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
            self.variable_writes.note_if_exposed(Stream::PerThread);
        }
        if meaning.waits || meaning.writes {
            self.replays.pending.finish();
        }
    }
}
