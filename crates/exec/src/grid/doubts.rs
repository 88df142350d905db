//! What a quick launch cannot vouch for: work that it cut short, and faults that may come of unknown values.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use super::Grid;
use crate::code::Spot;
use crate::memory::Storage;
use crate::quick::{BLOCK_TIME, Doubts, LAUNCH_TIME};

#[derive(Default)]
pub(super) struct DoubtFlags {
    was_cut: AtomicBool,
    read_unknown: AtomicBool,
    withheld_fault: AtomicBool,
}

impl Grid<'_> {
    pub fn note_read_of(&self, storage: &Storage) {
        if self.launch.quick && self.memory.holds_unknown(storage) {
            self.doubts.read_unknown.store(true, Relaxed);
        }
    }

    /// Whether a block that started at this time must end now. A launch that runs whole ends as a whole.
    pub fn cuts_short(&self, started: Instant) -> bool {
        let is_sampled = self.launch.sample.is_some();
        let is_late = if is_sampled { started.elapsed() > BLOCK_TIME } else { self.started.elapsed() > LAUNCH_TIME };
        if is_late {
            self.doubts.was_cut.store(true, Relaxed);
            (!is_sampled).then(|| self.abort());
        }
        is_late
    }

    /// Whether blocks are missing, which the others may wait for or count on.
    pub fn is_incomplete(&self) -> bool {
        self.launch.quick && (self.launch.sample.is_some() || self.doubts.was_cut.load(Relaxed))
    }

    pub fn has_read_unknown(&self) -> bool {
        self.launch.is_blind || self.doubts.read_unknown.load(Relaxed)
    }

    /// Whether unknown values have decided any address or branch.
    pub fn is_steered_by_unknown(&self) -> bool {
        self.has_read_unknown() && self.kernel.dependence().steers()
    }

    /// Whether a fault here may come of unknown values. If so, the report says that one was left out.
    pub fn withholds(&self, spot: Spot) -> bool {
        let depends = || self.code.sites.path(spot).into_iter().any(|site| self.kernel.dependence().includes(site));
        let is_doubtful = self.has_read_unknown() && depends();
        self.doubts.withheld_fault.fetch_or(is_doubtful, Relaxed);
        is_doubtful
    }

    pub(super) fn doubts(&self) -> Doubts {
        let DoubtFlags { was_cut, read_unknown, withheld_fault } = &self.doubts;
        let [was_cut, read_unknown, withheld_fault] =
            [was_cut, read_unknown, withheld_fault].map(|it| it.load(Relaxed));
        Doubts { was_cut, read_unknown, withheld_fault }
    }
}
