//! The one hook that sees each valid access before its data moves, and tells the checks of it.

use super::{Places, Reach, Realm, Target, extend};
use crate::block::{Mask, Shape, ThreadBlock};
use crate::code::{Access, Atomic, Step};

/// One memory step of some lanes, all inside one object.
#[derive(Clone, Copy)]
pub struct MemoryEvent<'e> {
    pub step: &'e Step,
    pub access: &'e Access,
    pub target: &'e Target,
    pub places: Places,
    pub lanes: &'e Mask,
}

impl<'e> MemoryEvent<'e> {
    /// `listed` is the block's list of offsets.
    #[inline(always)]
    pub fn reach(&self, listed: &'e [u32], shape: &'e Shape) -> Reach<'e> {
        Reach { places: self.places, listed, lanes: self.lanes, shape, size: self.access.size() }
    }
}

impl ThreadBlock<'_> {
    #[inline(always)]
    fn may_meet_garbage(&self, target: &Target) -> bool {
        !self.checks.taints.is_empty() | target.shadow().is_some_and(|shadow| !shadow.is_complete())
    }

    #[inline(always)]
    fn leaves_footprint(&self, target: &Target) -> bool {
        (self.launch.record_footprint | self.checks.overlap.is_open())
            & matches!(target.realm, Realm::Device | Realm::HostVisible)
    }

    /// Whether [`ThreadBlock::observe`] has anything to do.
    #[inline(always)]
    pub fn is_observed(&self, access: &Access, target: &Target) -> bool {
        self.is_watched(access, target) | self.may_meet_garbage(target)
    }

    /// The same, apart from the check for uninitialised values.
    #[inline(always)]
    pub fn is_watched(&self, access: &Access, target: &Target) -> bool {
        access.order.is_strong()
            | (target.watched & access.may_race)
            | !target.pages.is_null()
            | !target.rows.is_null()
            | self.leaves_footprint(target)
    }

    #[inline(always)]
    pub fn observe(&mut self, step: &Step, access: &Access, target: &Target, places: Places, lanes: &Mask) {
        let event = MemoryEvent { step, access, target, places, lanes };
        if self.checks.races.is_ahead()
            && (access.order.is_strong() || target.watched && access.may_race)
            && matches!(target.realm, Realm::Device | Realm::HostVisible)
        {
            self.checks.races.take_turn();
        }
        if !target.pages.is_null() {
            fetch_pages(target, &event.reach(&self.scratch.listed, self.shape));
        }
        if access.order.is_strong() && !step.results.is_empty() {
            let place = target.base.wrapping_add(event.reach(&self.scratch.listed, self.shape).offset(lanes.span().0));
            let again = std::mem::replace(&mut self.objects.recent[access.index as usize].polled, place) == place;
            self.spin.note_strong_read(target.realm, again);
        }
        // SAFETY: `Objects` holds the region that the rows belong to.
        if let Some(rows) = unsafe { target.rows.as_ref() } {
            self.check_padding(&event, rows);
        }
        if self.may_meet_garbage(target) {
            self.init_check().access(&event);
        }
        let whole = (target.surroundings != [0; 2]).then(|| target.whole());
        let target = whole.as_ref().unwrap_or(target);
        let event = MemoryEvent { target, ..event };
        if target.watched && access.may_race {
            if target.realm == Realm::Shared && (self.code.features.has_flights || !self.copies.is_empty()) {
                self.check_flights(&event);
            }
            self.check_races_of(&event);
        }
        if self.leaves_footprint(target) {
            let (spot, reach) = (self.spot(step.site, lanes.span().0), event.reach(&self.scratch.listed, self.shape));
            if self.launch.record_footprint {
                self.checks.footprint.record(&event, spot, &reach);
            }
            if self.checks.overlap.is_open() {
                self.checks.overlap.record(&event, spot, &reach);
            }
        }
    }

    #[inline(always)]
    pub fn check_races_of(&mut self, event: &MemoryEvent) {
        let spot = self.spot(event.step.site, event.lanes.span().0);
        self.checks.races.access(event, spot, &self.scratch.listed, &mut self.regs);
    }

    /// Tells the race check which lanes an atomic has just given a lock to, if it is one that may.
    pub(super) fn note_locks(&mut self, step: &Step, access: &Access, atomic: Atomic, lanes: &Mask) {
        let Some(value) = self.code.usage.of(access.index).lock else { return };
        let mut winners = Mask::default();
        for lane in lanes.lanes() {
            let found_value = extend(self.get(step.results[0], lane) ^ value, access.element, false) == 0;
            if found_value != atomic.exchanges() {
                winners.insert(lane);
            }
        }
        self.checks.races.locked(&winners, value);
    }
}

#[inline(never)]
fn fetch_pages(target: &Target, reach: &Reach) {
    reach.for_each_run(|offset, len, _| target.fetch(offset, len));
}
