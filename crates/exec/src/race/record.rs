//! Writes a block's events to its log as they happen.

use cuvet_fault::AccessKind;

use super::log::{Entry, Event, Manner};
use crate::access::{Places, Reach, Realm, Target, extend};
use crate::block::{Block, Linear, Mask};
use crate::code::{Access, Action, Class, Reg, Step};

/// How far back an atomic looks for the load that peeked at its location.
const PEEK_DISTANCE: usize = 8;
/// A log this long is judged at once. Accesses further apart, with no barrier between them, may not be compared.
const MAX_LOG_BYTES: usize = 8 << 20;

#[inline(always)]
fn digest(value: u32) -> u8 {
    (value ^ value >> 24).wrapping_add((value >> 8).wrapping_mul(0x9e37_79b1) >> 24) as u8
}

impl Block<'_> {
    #[inline(always)]
    pub fn note_access(&mut self, step: &Step, access: &Access, target: &Target, places: Places, lanes: &Mask) {
        if self.races.log.bytes() > MAX_LOG_BYTES {
            self.settle(false);
        }
        let (first, last) = lanes.span();
        let shift = target.base.wrapping_sub(target.first);
        let places = match places {
            Places::Linear(linear) => Places::Linear(linear.plus(Linear::uniform(shift))),
            Places::Listed(origin) => Places::Listed(origin.wrapping_add(shift)),
        };
        let digests = self.races.log.digests.len();
        let stores =
            access.kind == AccessKind::Write || matches!(&step.action, Action::Atomic(_, atomic) if atomic.exchanges);
        if stores {
            self.races.log.digests.resize(digests + last + 1, 0);
            for &value in step.sources.iter().skip(1).take(access.count.into()) {
                self.digest(value, access.element, digests);
            }
            // The end of an asynchronous copy has no values at hand, so no two lanes count as writing the same.
            if step.sources.is_empty() {
                self.races.log.digests[digests..].iter_mut().zip(1usize..).for_each(|(it, lane)| *it = lane as u8);
            }
        }
        let manner = Manner {
            spot: self.spot(step.site, first),
            kind: access.kind,
            order: access.order,
            block_scope: access.block_scope,
            observes: access.order.is_strong() && !step.results.is_empty(),
            stores,
            size: access.size() as u8,
        };
        let reach = Reach { places, listed: &self.offsets.listed, lanes, shape: self.shape, size: access.size() };
        let races = &mut self.races;
        if matches!(&step.action, Action::Atomic(_, atomic) if atomic.validates || manner.observes) {
            let reads =
                races.log.entries().rev().take(PEEK_DISTANCE).filter(|entry| entry.manner.kind == AccessKind::Read);
            let peeked = |entry: &&Entry| {
                let read = races.log.reach(entry, self.shape);
                read.lanes.contains(first) && reach.offset(first).wrapping_sub(read.offset(first)) < read.size
            };
            races.peeks.extend(reads.filter(peeked).map(|entry| entry.manner.spot));
        }
        let shared = target.realm == Realm::Shared;
        races.has_global |= !shared;
        races.has_ordering |= access.order.is_strong();
        let (lanes, listed) = (races.log.keep_lanes(lanes), races.log.keep_offsets(&reach));
        let (block, object, digests) = (self.ordinal, target.base, digests as u32);
        races.log.events.push(Event::Access(Entry {
            manner,
            shared,
            block,
            object,
            places,
            hull: reach.hull(),
            lanes,
            listed,
            digests,
        }));
    }

    /// Folds one element of a store into the digests from `start` on.
    #[inline(always)]
    fn digest(&mut self, value: Reg, element: u8, start: usize) {
        let of = |value: u64| digest(value as u32) ^ digest((value >> 32) as u32).rotate_left(4);
        let fold = |old: &mut u8, new: u8| *old = old.rotate_left(3) ^ new;
        let (digests, used) = (&mut self.races.log.digests[start..], extend(!0, element, false));
        let class = self.regs.slot(value).class;
        if self.regs.uniform(value).is_some() {
            let new = of(self.regs.get(value, 0) & used);
            for old in digests {
                fold(old, new);
            }
            return;
        }
        let array = self.regs.array(value);
        // SAFETY: the array has an element of its class for every lane, and there is no digest beyond the last lane's.
        unsafe {
            if class == Class::Wide {
                let values = std::slice::from_raw_parts(array.cast::<u64>(), digests.len());
                for (old, value) in digests.iter_mut().zip(values) {
                    fold(old, of(value & used));
                }
            } else {
                let values = std::slice::from_raw_parts(array.cast::<u32>(), digests.len());
                for (old, value) in digests.iter_mut().zip(values) {
                    fold(old, digest(value & used as u32));
                }
            }
        }
    }

    fn note(&mut self, lanes: &Mask, event: impl FnOnce(u32) -> Event) {
        if self.launch.check_races {
            if self.races.log.bytes() > MAX_LOG_BYTES {
                self.settle(false);
            }
            let lanes = self.races.log.keep_lanes(lanes);
            self.races.log.events.push(event(lanes));
            self.races.has_ordering = true;
        }
    }

    pub fn note_fence(&mut self, block_scope: bool) {
        self.note(&self.active.clone(), |lanes| Event::Fence { lanes, block_scope });
    }

    pub fn note_arrival(&mut self, barrier: u32, lanes: &Mask) {
        self.note(lanes, |lanes| Event::Arrival { barrier, lanes });
    }

    pub fn note_departure(&mut self, barrier: u32, lanes: &Mask) {
        self.note(lanes, |lanes| Event::Departure { barrier, lanes });
    }

    /// Shuffles and votes count too: PTX promises no order for memory there, but no GPU has ever broken one.
    pub fn note_warp_barrier(&mut self, warp: usize, lanes: u32) {
        if !self.launch.check_races {
            return;
        }
        let events = &self.races.log.events;
        let mut since_access = events.iter().rev().take(self.shape.warps).map_while(|event| match *event {
            Event::WarpBarrier { warp, lanes } => Some((usize::from(warp), lanes)),
            _ => None,
        });
        if since_access.find(|&(other, _)| other == warp) != Some((warp, lanes)) {
            if self.races.log.bytes() > MAX_LOG_BYTES {
                self.settle(false);
            }
            self.races.log.events.push(Event::WarpBarrier { warp: warp as u8, lanes });
        }
    }
}
