//! On a GPU, the managed memory that nobody can have written yet.
//!
//! The system maps a page into the process at the host's first access, and takes it out again when it moves to the
//! device. So a page that is not mapped is untouched only until the first work after its allocation.

use std::ops::Range;

use cuvet_host::pages::{self, PAGE};
use cuvet_ops::{Address, MemoryKind, Op, Outcome};
use parking_lot::Mutex;

use crate::checker::{Case, Checker};

/// Work on one block may move any other that lies in the same frame.
const FRAME: u64 = 2 << 20;
/// Asking about each page takes time.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct FreshManaged(Mutex<Vec<Range<Address>>>);

impl FreshManaged {
    pub fn forget_all(&self) {
        self.0.lock().clear();
    }
}

pub(super) fn after(case: &Case, outcome: Outcome) {
    let fresh = &case.checker.fresh.managed;
    match case.call.op {
        Op::Allocate(allocate) if allocate.kind == MemoryKind::Managed => {
            let bytes = outcome.value..outcome.value + allocate.size.min(MOST_BYTES);
            let (ledger, mut fresh) = (case.ledger(), fresh.0.lock());
            let nearby = bytes.start.saturating_sub(FRAME) / FRAME * FRAME..bytes.end.next_multiple_of(FRAME);
            let below = ledger.managed.range(..nearby.start).next_back();
            let is_near = |base: &&Address| ledger.live_at(**base).is_some_and(|block| block.limit() > nearby.start);
            let mut neighbours = ledger.managed.range(nearby.clone()).chain(below.filter(is_near));
            // A page that has been in use before may hold the host's values without being mapped.
            if neighbours.all(|base| *base == bytes.start || fresh.iter().rev().take(8).any(|it| it.start == *base)) {
                fresh.push(bytes);
            }
        }
        Op::Allocate(_) | Op::CreateStream { .. } | Op::CreateEvent { .. } | Op::RecordEvent { .. } => {}
        Op::Synchronize(_) => {}
        _ => fresh.forget_all(),
    }
}

pub(super) fn unwritten(checker: &Checker) -> Vec<Range<Address>> {
    let mut found: Vec<Range<Address>> = Vec::new();
    let blocks = checker.fresh.managed.0.lock().clone();
    for block in blocks {
        let first = block.start / PAGE * PAGE;
        let used = pages::which_were_used(first..block.end.next_multiple_of(PAGE));
        for (page, _) in (first..).step_by(PAGE as usize).zip(used).filter(|(_, is_used)| !is_used) {
            let bytes = page.max(block.start)..block.end.min(page + PAGE);
            match found.last_mut() {
                Some(last) if last.end == bytes.start => last.end = bytes.end,
                _ => found.push(bytes),
            }
        }
    }
    if found.is_empty() || checker.device().maps_managed_pages_on_use() { found } else { Vec::new() }
}
