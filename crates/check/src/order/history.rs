//! The recent accesses to each block, and which of them conflict.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cuvet_fault::{AccessKind, Frame, Touched};
use cuvet_ops::{Address, CallId, Kernel, Stream};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::calls::ON_HOST;
use super::clock::{Clock, Tick};
use crate::site::Site;

/// How many accesses to one block are remembered.
const DEPTH: usize = 64;

/// An operation on a stream.
pub(super) struct Stamp {
    pub call: CallId,
    pub site: Site,
    pub stream: Stream,
    pub tick: Tick,
    pub after: Clock,
    pub kernel: Option<Arc<Kernel>>,
    /// The kernel has been seen to share a volatile or atomic location with others, by which they may be ordered.
    pub signals: AtomicBool,
}

impl Stamp {
    fn is_ordered_with(&self, other: &Stamp) -> bool {
        self.after.includes(other.tick) || other.after.includes(self.tick)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Read,
    Write,
    Fill,
    Atomic,
    Volatile,
    /// A launch is given a pointer into the block, whatever it then does with it.
    Argument,
    Allocate,
    Free,
}

impl Action {
    pub fn is_strong(self) -> bool {
        matches!(self, Action::Atomic | Action::Volatile)
    }

    pub fn writes(self) -> bool {
        matches!(self, Action::Write | Action::Fill | Action::Atomic)
    }
}

pub(super) type Ranges = SmallVec<[Range<u64>; 1]>;

#[derive(Clone)]
pub(super) struct Use {
    pub by: Arc<Stamp>,
    pub action: Action,
    /// In order, and disjoint.
    pub ranges: Ranges,
    /// For a kernel, the place of the access.
    pub code: Vec<Frame>,
}

/// The first bytes that two lists of ranges share.
pub(super) fn overlap(one: &[Range<u64>], other: &[Range<u64>]) -> Option<Range<u64>> {
    let (few, many) = if one.len() <= other.len() { (one, other) } else { (other, one) };
    few.iter().find_map(|range| {
        let next = many.get(many.partition_point(|candidate| candidate.end <= range.start))?;
        (next.start < range.end).then(|| next.start.max(range.start)..next.end.min(range.end))
    })
}

impl Use {
    pub fn of(by: &Arc<Stamp>, Touched { kind, strong, ranges, stack, .. }: Touched) -> Use {
        let action = match (kind, strong) {
            (AccessKind::Atomic, _) => Action::Atomic,
            (_, true) => Action::Volatile,
            (AccessKind::Read, _) => Action::Read,
            (AccessKind::Write, _) => Action::Write,
        };
        Use { by: by.clone(), action, ranges: ranges.into(), code: stack }
    }

    /// Whether the two may be the ends of a flag. Clearing or fetching what atomics add up is not that.
    fn may_signal(&self, other: &Use) -> bool {
        let is_flag = |strong: &Use, other: &Use| match (strong.action, other.action) {
            (_, Action::Argument | Action::Allocate | Action::Free) => false,
            (Action::Atomic, Action::Read | Action::Fill) => other.by.kernel.is_some(),
            (action, _) => action.is_strong(),
        };
        is_flag(self, other) || is_flag(other, self)
    }

    fn conflicts_with(&self, other: &Use) -> bool {
        let actions = [self.action, other.action];
        if self.action == Action::Allocate && other.by.stream == ON_HOST {
            return false;
        }
        if actions.contains(&Action::Allocate) || actions.contains(&Action::Free) {
            // A launch's argument has already stood for the accesses that it made.
            return [self, other].iter().all(|used| used.by.kernel.is_none() || used.action == Action::Argument);
        }
        let signals = self.by.signals.load(Relaxed) || other.by.signals.load(Relaxed);
        !signals && !actions.contains(&Action::Argument) && actions.iter().any(|action| action.writes())
    }
}

pub(super) struct Conflict {
    pub base: Address,
    pub earlier: Use,
    pub later: Use,
    pub bytes: Range<u64>,
}

#[derive(Default)]
pub(super) struct History(FxHashMap<Address, Vec<Use>>);

impl History {
    pub fn of(&self, base: Address) -> &[Use] {
        self.0.get(&base).map_or(&[], Vec::as_slice)
    }

    fn concurrent<'a>(&'a self, base: Address, new: &'a Use) -> impl Iterator<Item = (&'a Use, Range<u64>)> {
        let unordered = self.of(base).iter().filter(|old| !old.by.is_ordered_with(&new.by));
        unordered.filter_map(|old| Some((old, overlap(&old.ranges, &new.ranges)?)))
    }

    /// Marks the kernels that share a flag through `new`.
    pub fn note_signals(&self, base: Address, new: &Use) {
        for (old, _) in self.concurrent(base, new).filter(|(old, _)| old.may_signal(new)) {
            [old, new]
                .iter()
                .filter(|used| used.action.is_strong())
                .for_each(|used| used.by.signals.store(true, Relaxed));
        }
    }

    /// The latest access that conflicts with `new`.
    pub fn conflict(&self, base: Address, new: &Use) -> Option<Conflict> {
        let conflicts = self.concurrent(base, new).filter(|(old, _)| old.conflicts_with(new));
        let (old, bytes) = conflicts.max_by_key(|(old, _)| (old.by.call, old.action.writes()))?;
        let (earlier, later) = if old.by.call < new.by.call { (old, new) } else { (new, old) };
        Some(Conflict { base, earlier: earlier.clone(), later: later.clone(), bytes })
    }

    /// `is_settled` says of an operation that nothing still to be judged can be concurrent with it.
    pub fn add(&mut self, base: Address, new: Use, is_settled: impl Fn(&Stamp) -> bool, may_replace: bool) {
        let uses = self.0.entry(base).or_default();
        let is_repeated =
            |old: &Use| old.action == new.action && old.by.tick.slot == new.by.tick.slot && old.ranges == new.ranges;
        uses.retain(|old| {
            !is_settled(&old.by) && !((may_replace || old.action == Action::Argument) && is_repeated(old))
        });
        if uses.len() >= DEPTH {
            uses.remove(0);
        }
        uses.push(new);
    }

    pub fn forget(&mut self, base: Address) {
        self.0.remove(&base);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::overlap;

    #[test]
    fn interleaved_ranges_do_not_overlap() {
        assert_eq!(overlap(&[0..4, 8..12, 16..20], &[4..8, 12..16]), None);
        assert_eq!(overlap(&[0..4, 8..12, 16..20], &[4..8, 11..18]), Some(11..12));
    }
}
