//! The host beside work on a GPU. Guarding pages costs far more than queueing work, so only a few are guarded: those of
//! a launch's replayed blocks and of a site's first copies, until the next work is queued.
//!
//! A closed page would stop the GPU too. So there are only tripwires, and only where they are protection keys.

use std::ops::Range;

use cuvet_gap::OrderLimit;
use cuvet_host::pages::PAGE;
use rustc_hash::FxHashMap;

use super::State;
use super::history::{Action, Stamp, Use};
use super::operands::Object;
use crate::site::Site;

const COPIES_OF_A_SITE: u32 = 2;
/// Of each use, so many runs are watched, and of each run its first pages and its last.
const RUNS: usize = 16;
const FIRST_BYTES: u64 = 16 * PAGE;

#[derive(Default)]
pub(super) struct Glances {
    copies: FxHashMap<Site, u32>,
}

fn ends(run: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let head = run.start..run.end.min(run.start + FIRST_BYTES);
    let tail = head.end.max(run.end.saturating_sub(PAGE))..run.end;
    [head, tail].into_iter().filter(|part| !part.is_empty())
}

impl State {
    /// Sees all work that the host has not waited for, with its uses of shared memory. `sample` is a launch's, if it
    /// has been replayed.
    pub(super) fn glance_at(&mut self, work: &Stamp, shared: Vec<(Object, Use)>, sample: Vec<Use>) {
        // A framework's own staging buffers are no concern of its user.
        let is_users = !shared.is_empty() && !work.site.is_in_library();
        if is_users {
            self.reach(OrderLimit::HostBesideGpu);
        }
        let mut watched = Vec::new();
        if is_users && cuvet_host::tripwire::has_keys() {
            let object_of = |used: &Use| {
                let start = used.ranges.first()?.start;
                shared.iter().map(|(object, _)| object).find(|object| object.bytes.contains(&start)).cloned()
            };
            watched.extend(sample.into_iter().filter_map(|used| Some((object_of(&used)?, used))));
            let copies = self.glances.copies.entry(work.site).or_default();
            *copies = copies.saturating_add(1);
            let is_copied = |(_, used): &(Object, Use)| used.action == Action::Read || used.action.writes();
            watched.extend(shared.into_iter().filter(is_copied).filter(|_| *copies <= COPIES_OF_A_SITE));
        }
        // Work that is not watched may raise a flag, which tells the host that all before it has ended.
        if watched.is_empty() {
            return self.stop_watching(|_| true, None);
        }
        watched.iter_mut().for_each(|(_, used)| used.ranges = used.ranges.iter().take(RUNS).flat_map(ends).collect());
        self.hold(watched);
    }
}
