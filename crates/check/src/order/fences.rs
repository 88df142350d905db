//! Protects the host's mapping of pinned and managed memory while work that may use it is in flight.

use std::collections::BTreeMap;
use std::ops::Range;

use cuvet_host::pages::{self, PAGE, Protection};
use cuvet_ops::Address;

use super::clock::{Clock, Tick};

/// With more operations in flight on one block, the oldest goes unwatched.
const MOST_HOLDS: usize = 64;

/// Pages that stay protected until the host has waited for an operation.
struct Hold {
    until: Tick,
    pages: Range<u64>,
    protection: Protection,
}

struct Fenced {
    limit: Address,
    holds: Vec<Hold>,
    /// Some page has been opened since the holds were applied.
    is_breached: bool,
}

#[derive(Default)]
pub(super) struct Fences(BTreeMap<Address, Fenced>);

pub(super) fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE)
}

impl Fenced {
    /// Gives `pages` the protection that the holds ask for.
    fn apply(&self, pages: &Range<u64>) {
        for protection in [Protection::ReadOnly, Protection::None] {
            for hold in self.holds.iter().filter(|hold| hold.protection == protection) {
                protect(hold.pages.start.max(pages.start)..hold.pages.end.min(pages.end), protection);
            }
        }
    }
}

fn protect(pages: Range<u64>, protection: Protection) -> bool {
    // SAFETY: these are pages of a live block's host mapping, and the fault handler opens them again on demand.
    pages.is_empty() || unsafe { pages::protect(pages, protection) }
}

impl Fences {
    pub fn hold(&mut self, block: Range<u64>, bytes: &Range<u64>, device_writes: bool, until: Tick) {
        let protection = if device_writes { Protection::None } else { Protection::ReadOnly };
        let (pages, limit) = (pages_of(bytes), pages_of(&block).end);
        let fenced = self.0.entry(block.start).or_insert(Fenced { limit, holds: Vec::new(), is_breached: false });
        let same = fenced
            .holds
            .iter_mut()
            .find(|hold| hold.until.slot == until.slot && hold.pages == pages && hold.protection == protection);
        match same {
            Some(hold) if fenced.is_breached => hold.until = until,
            Some(hold) => return hold.until = until,
            None => fenced.holds.push(Hold { until, pages: pages.clone(), protection }),
        }
        if fenced.holds.len() > MOST_HOLDS {
            let oldest = fenced.holds.remove(0).pages;
            protect(oldest.clone(), Protection::All);
            fenced.apply(&oldest);
        }
        fenced.is_breached &= pages != (block.start..limit);
        fenced.apply(&pages);
    }

    /// Lifts the holds of the operations that the host has waited for.
    pub fn release(&mut self, host: &Clock) {
        self.0.retain(|_, fenced| {
            let ended = fenced.holds.extract_if(.., |hold| host.includes(hold.until)).map(|hold| hold.pages);
            if let Some(pages) = ended.reduce(|all, more| all.start.min(more.start)..all.end.max(more.end)) {
                protect(pages.clone(), Protection::All);
                fenced.apply(&pages);
            }
            !fenced.holds.is_empty()
        });
    }

    /// Lifts every hold on a block, as must happen before its memory goes.
    pub fn remove(&mut self, base: Address) {
        if let Some(fenced) = self.0.remove(&base) {
            protect(base..fenced.limit, Protection::All);
        }
    }

    pub fn remove_all(&mut self) {
        self.open_all();
        self.0.clear();
    }

    /// It does not allocate or free.
    pub fn open_all(&self) {
        self.0.iter().for_each(|(&base, fenced)| _ = protect(base..fenced.limit, Protection::All));
    }

    /// The fenced block whose pages hold `address`.
    pub fn block_at(&self, address: Address) -> Option<Range<u64>> {
        self.0
            .range(..=address)
            .next_back()
            .map(|(&base, fenced)| base..fenced.limit)
            .filter(|block| block.contains(&address))
    }

    /// Lets the host through to some pages of a fenced block.
    pub fn open(&mut self, base: Address, pages: Range<u64>, write: bool) {
        let Some(fenced) = self.0.get_mut(&base) else { return };
        fenced.is_breached = true;
        let is_held = |page: &u64| fenced.holds.iter().any(|hold| hold.pages.contains(page));
        // A page that is left read-only must be one that some hold will open in the end.
        let stays_watched = !write && pages.end - pages.start == PAGE && is_held(&pages.start);
        // A process may have only so many mappings, and each change of protection can split one.
        if !protect(pages, if stays_watched { Protection::ReadOnly } else { Protection::All }) {
            self.remove(base);
        }
    }

    /// Protects a page again after one instruction has been let through.
    pub fn close(&self, page: u64) {
        if let Some(fenced) = self.block_at(page).and_then(|block| self.0.get(&block.start)) {
            fenced.apply(&(page..page + PAGE));
        }
    }
}
