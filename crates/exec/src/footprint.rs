//! The bytes of global memory that a launch touches, for judging it against work on other streams.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_fault::{AccessKind, Touched};
use rustc_hash::FxHashMap;

use crate::access::{Reach, Target};
use crate::code::{Sites, Spot};

const PAGE: u64 = 4096;
type Page = [u64; PAGE as usize / 64];

/// By object, kind of access, and whether it is strong.
#[derive(Default)]
pub struct Footprint(BTreeMap<(u64, AccessKind, bool), Bytes>);

struct Bytes {
    first: Spot,
    /// The run that is still growing. Most kernels never need more.
    open: Range<u64>,
    pages: FxHashMap<u64, Box<Page>>,
}

impl Bytes {
    #[inline]
    fn add(&mut self, run: Range<u64>) {
        if run.start <= self.open.end && run.end >= self.open.start {
            self.open = self.open.start.min(run.start)..self.open.end.max(run.end);
        } else {
            let closed = std::mem::replace(&mut self.open, run);
            self.mark(closed);
        }
    }

    fn mark(&mut self, mut run: Range<u64>) {
        while !run.is_empty() {
            let page = self.pages.entry(run.start / PAGE).or_insert_with(|| Box::new([0; _]));
            let len = (run.end - run.start).min(PAGE - run.start % PAGE);
            crate::memory::shadow::words_of(run.start % PAGE, len).for_each(|(word, bits)| page[word] |= bits);
            run.start += len;
        }
    }

    fn ranges(mut self) -> Vec<Range<u64>> {
        if self.pages.is_empty() {
            return vec![self.open];
        }
        self.mark(self.open.clone());
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (number, page) in self.pages.into_iter().collect::<BTreeMap<_, _>>() {
            for (start, mut word) in (number * PAGE..).step_by(64).zip(*page) {
                while word != 0 {
                    let skipped = word.trailing_zeros();
                    let len = (word >> skipped).trailing_ones();
                    word &= !(u64::MAX >> (64 - len) << skipped);
                    let run = start + u64::from(skipped)..start + u64::from(skipped + len);
                    match ranges.last_mut() {
                        Some(last) if last.end == run.start => last.end = run.end,
                        _ => ranges.push(run),
                    }
                }
            }
        }
        ranges
    }
}

impl Footprint {
    fn bytes(&mut self, key: (u64, AccessKind, bool), spot: Spot) -> &mut Bytes {
        let bytes = self.0.entry(key).or_insert_with(|| Bytes { first: spot, open: 0..0, pages: FxHashMap::default() });
        if spot.site < bytes.first.site {
            bytes.first = spot;
        }
        bytes
    }

    pub fn record(&mut self, target: &Target, kind: AccessKind, strong: bool, spot: Spot, reach: &Reach) {
        let bytes = self.bytes((target.base, kind, strong), spot);
        reach.for_each_run(|offset, len, _| {
            let address = target.base + (offset - target.first);
            bytes.add(address..address + len);
        });
    }

    pub fn absorb(&mut self, other: Footprint) {
        for (key, theirs) in other.0 {
            let ours = self.bytes(key, theirs.first);
            theirs.ranges().into_iter().for_each(|run| ours.add(run));
        }
    }

    pub fn describe(self, sites: &Sites) -> Vec<Touched> {
        let touched = |((base, kind, strong), bytes): (_, Bytes)| Touched {
            base,
            kind,
            strong,
            stack: sites.stack(bytes.first),
            ranges: bytes.ranges(),
        };
        self.0.into_iter().map(touched).collect()
    }
}
