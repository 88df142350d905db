//! Garbage on its way between memory and registers.

use std::hash::BuildHasher;
use std::rc::Rc;

use cuvet_fault::{self as fault, AccessKind, Cause, Fault, Frame, Use};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::atomics::{self, Operand};
use super::identity::{Identities, Identity, nth_of_series, scramble};
use super::{InitCheck, Taint};
use crate::access::{MemoryEvent, Places, Reach, Realm, Target, extend};
use crate::code::{Action, SiteId};
use crate::memory::details::place_in_value;
use crate::memory::origins::Origin;
use crate::memory::shadow::{ByteState, Shadow};

/// Up to this many bytes, testing all between the lowest and the highest access is quicker than testing each.
const SMALL_HULL: u64 = 8 << 10;

#[inline(always)]
fn is_amid_defined_bytes(shadow: &Shadow, reach: &Reach) -> bool {
    let (low, high) = reach.hull();
    high - low <= SMALL_HULL && shadow.is_defined(low, high - low)
}

#[inline(always)]
fn is_defined(shadow: &Shadow, reach: &Reach, is_spread_by_lane: bool) -> bool {
    if !is_spread_by_lane && is_amid_defined_bytes(shadow, reach) {
        return true;
    }
    let mut defined = true;
    if reach.has_plain_runs() {
        reach.for_each_run(|offset, len, _| defined &= shadow.is_defined(offset, len));
    } else {
        let bitmap = shadow.bitmap();
        reach.for_each_lane(
            #[inline(always)]
            |_, offset| defined &= bitmap.has_few(offset, reach.size),
        );
    }
    defined
}

#[inline(always)]
fn define(shadow: &Shadow, reach: &Reach, is_spread_by_lane: bool) {
    if reach.has_plain_runs() || !shadow.is_private() {
        reach.for_each_run(|offset, len, _| shadow.define(offset, len));
    } else if is_spread_by_lane || !is_amid_defined_bytes(shadow, reach) {
        let (bitmap, mut gained) = (shadow.bitmap(), 0);
        reach.for_each_lane(
            #[inline(always)]
            |_, offset| gained += bitmap.add_few(offset, reach.size),
        );
        shadow.count_gained(gained);
    }
}

impl InitCheck<'_> {
    #[inline(always)]
    pub fn access(mut self, event: &MemoryEvent) {
        let (&MemoryEvent { step, access, target, lanes, .. }, reach) = (event, self.block.reach(event));
        let shadow = target.shadow().filter(|shadow| !shadow.is_complete());
        let stores_garbage =
            !self.taints.is_empty() && step.sources[1..].iter().any(|&value| self.taints.touches(value, lanes));
        let defined = match shadow {
            _ if stores_garbage && matches!(step.action, Action::Store(_)) => true,
            Some(shadow) if access.kind == AccessKind::Write => {
                define(shadow, &reach, target.lane_stride != 0);
                true
            }
            Some(shadow) => is_defined(shadow, &reach, target.lane_stride != 0),
            None => true,
        };
        if stores_garbage || !defined {
            self.move_garbage(event);
        }
    }

    /// A load of bytes that nothing has written.
    fn load_untouched(&mut self, event: &MemoryEvent) {
        let &MemoryEvent { step, access, target, lanes, .. } = event;
        let (reach, first, object) = (self.block.reach(event), lanes.span().0, self.place_key(target));
        let origin = self.blame(step.site, first, target, (access.kind, reach.offset(first), access.size()));
        let bits = extend(u64::MAX, access.element, access.signed);
        // Lanes that all load the same bytes make one short run.
        let mut starts = vec![reach.offset(first) as u32; reach.shape.lanes];
        reach.for_each_run(|offset, len, first| {
            let run = &mut starts[first..][..(len / reach.size) as usize];
            run.iter_mut()
                .zip(0u32..)
                .for_each(|(start, nth)| *start = (offset as u32).wrapping_add(nth * reach.size as u32));
        });
        for (index, &result) in (0..).zip(&step.results) {
            let key = object.wrapping_add(index * u32::from(access.element));
            let terms: Rc<[u32]> = starts.iter().map(|&start| nth_of_series(key, start)).collect();
            if self.taints.of(result).is_none() {
                self.taints.replace(result, lanes, (bits, origin), Identities::loaded(terms));
                continue;
            }
            for lane in lanes.lanes() {
                self.taint(result, lane, Taint { bits, origin, identity: Identity::loaded(terms[lane]) });
            }
        }
    }

    /// A store of one value that is garbage throughout, and of one kind in all lanes.
    fn store_evenly(&self, event: &MemoryEvent) -> Option<()> {
        let (&MemoryEvent { step, access, target, lanes, .. }, reach) = (event, self.block.reach(event));
        let shadow = target.shadow().filter(|_| target.realm != Realm::HostVisible && access.count == 1)?;
        let tainted = self.taints.of(step.sources[1]).filter(|tainted| tainted.lanes.covers(lanes))?;
        let ((bits, origin), identities) = (tainted.alike?, tainted.identities()?);
        let is_whole = extend(!bits, access.element, false) == 0 && origin != Origin::NONE;
        (is_whole && !matches!(reach.places, Places::Linear(it) if it.is_uniform())).then_some(())?;
        reach.for_each_run(|offset, len, first| {
            let terms = identities.terms(first..first + (len / reach.size) as usize);
            shadow.spoil(offset, access.element.into(), terms, origin);
        });
        Some(())
    }

    #[inline(never)]
    fn move_garbage(&mut self, event: &MemoryEvent) {
        let &MemoryEvent { step, access, target, lanes, .. } = event;
        if matches!(step.action, Action::Load(_)) {
            let (low, high) = self.block.reach(event).hull();
            if high - low <= SMALL_HULL && target.shadow().is_some_and(|it| it.is_untouched(low, high - low)) {
                return self.load_untouched(event);
            }
        }
        if matches!(step.action, Action::Store(_)) && self.store_evenly(event).is_some() {
            return;
        }
        let size = u64::from(access.element);
        let mut first_read = None;
        // No data has moved yet, so each lane of an atomic finds here what those before it will leave.
        let mut updated = FxHashMap::default();
        for lane in lanes.lanes() {
            let start = self.block.reach(event).offset(lane);
            for (index, offset) in (0..usize::from(access.count)).map(|index| (index, start + index as u64 * size)) {
                let mut old = Taint::default();
                if let Some(shadow) = target.shadow().filter(|_| access.kind != AccessKind::Write) {
                    old = read_taint(shadow, offset, size, self.place_key(target));
                    if old.bits != 0 && old.origin == Origin::NONE {
                        let read = (access.kind, start, access.size());
                        old.origin = *first_read.get_or_insert_with(|| self.blame(step.site, lane, target, read));
                    }
                }
                let new = match step.action {
                    Action::Store(_) => Some(self.taints.get(step.sources[1 + index], lane)),
                    Action::Atomic(_, atomic) => {
                        let cut = |value| extend(value, access.element, false);
                        let [b, c] = [step.sources[1], step.sources[2]].map(|source| {
                            let taint = self.taints.get(source, lane);
                            Operand {
                                value: cut(self.block.regs.get(source, lane)),
                                taint: Taint { bits: cut(taint.bits), ..taint },
                            }
                        });
                        let value = *updated.entry(offset).or_insert_with(|| value_at(target, offset, size));
                        updated.insert(offset, cut(atomic.function()(value, b.value, c.value)));
                        let left;
                        (old, left) =
                            atomics::update(atomic, Operand { value, taint: old }, b, c, offset == target.first);
                        Some(left)
                    }
                    _ => None,
                };
                if let Some(&result) = step.results.get(index) {
                    self.taint(result, lane, Taint { bits: extend(old.bits, access.element, access.signed), ..old });
                }
                let Some(new) = new else { continue };
                self.write_taint(step.site, lane, target, offset, size, new);
            }
        }
    }

    fn write_taint(&mut self, site: SiteId, lane: usize, target: &Target, offset: u64, size: u64, taint: Taint) {
        // The host reads managed memory unseen, so garbage is judged as it goes in.
        if let Some(shadow) = target.shadow().filter(|_| target.realm != Realm::HostVisible) {
            if extend(taint.bits, size as u8, false) == 0 {
                return shadow.define(offset, size);
            }
            let term = if taint.identity.term == 0 { self.draw() } else { taint.identity.term };
            if extend(!taint.bits, size as u8, false) == 0 && taint.origin != Origin::NONE {
                return shadow.spoil(offset, size, [term].into_iter(), taint.origin);
            }
            for byte in 0..size {
                let (undefined_bits, identity) = ((taint.bits >> (byte * 8)) as u8, term ^ place_in_value(byte));
                shadow.set(offset + byte, ByteState { undefined_bits, origin: taint.origin, identity });
            }
            return;
        }
        target.shadow().inspect(|shadow| shadow.define(offset, size));
        if target.realm == Realm::HostVisible && taint.origin.is_computed() {
            let stored = Taint { bits: extend(taint.bits, size as u8, false), ..taint };
            self.report_garbage(site, lane, stored, |_| Use::ReachedHost);
        }
    }

    /// Tells an object's untouched bytes from all others. Each block has its own shared and local memory.
    fn place_key(&self, target: &Target) -> u32 {
        let is_own = matches!(target.realm, Realm::Shared | Realm::Thread);
        scramble((target.base, if is_own { self.block.ordinal } else { 0 }))
    }

    /// The origin of garbage that no load has read before. `read` is the kind, offset and size of this one.
    fn blame(&self, site: SiteId, lane: usize, target: &Target, read: (AccessKind, u64, u64)) -> Origin {
        let (grid, witness) = (self.block.grid, self.block.witness(site, lane));
        let own_start = target.first + lane as u64 * target.lane_stride;
        let access = fault::Access { kind: read.0, address: target.base + (read.1 - own_start), size: read.2 as u32 };
        let describe = || {
            let written = target.shadow().map(|shadow| shadow.written(own_start, target.size)).unwrap_or_default();
            let cause =
                Cause::Uninitialised { access, object: grid.object_of_target(target), used: Use::ReachedHost, written };
            Fault::new(cause, grid.actor(witness), 1)
        };
        let key = FxBuildHasher.hash_one((grid.kernel.number, witness.spot));
        grid.memory.origins.intern(key, target.base, grid.number, self.block.ordinal, describe)
    }

    /// Reports garbage among bytes that a built-in function is about to use.
    pub fn judge_bytes(
        &mut self,
        site: SiteId,
        lane: usize,
        target: &Target,
        offset: u64,
        size: u64,
        how: fn(Vec<Frame>) -> Use,
    ) {
        let taint = self.garbage_at(site, lane, target, offset, size);
        self.report_garbage(site, lane, taint, how);
    }

    /// The garbage among at most eight bytes that a built-in function or a texture unit reads.
    pub fn garbage_at(&self, site: SiteId, lane: usize, target: &Target, offset: u64, size: u64) -> Taint {
        let mut taint =
            target.shadow().map(|shadow| read_taint(shadow, offset, size, self.place_key(target))).unwrap_or_default();
        if taint.bits != 0 && taint.origin == Origin::NONE {
            taint.origin = self.blame(site, lane, target, (AccessKind::Read, offset, size));
        }
        taint
    }
}

/// At most eight bytes that an access was found to be allowed.
fn value_at(target: &Target, offset: u64, size: u64) -> u64 {
    // SAFETY: the bytes lie inside the target.
    let byte = |at: u64| unsafe { target.data.add((offset + at) as usize).read_volatile() };
    (0..size).rev().fold(0, |value, at| value << 8 | u64::from(byte(at)))
}

/// The taint of at most eight bytes. Of several origins, one that was computed on counts.
fn read_taint(shadow: &Shadow, offset: u64, size: u64, object: u32) -> Taint {
    let (mut taint, mut term) = (Taint::default(), None);
    for byte in 0..if shadow.is_defined(offset, size) { 0 } else { size } {
        let state = shadow.get(offset + byte);
        if state.undefined_bits == 0 {
            continue;
        }
        taint.bits |= u64::from(state.undefined_bits) << (byte * 8);
        if taint.origin == Origin::NONE || state.origin.is_computed() {
            taint.origin = state.origin;
        }
        let own = if state.identity == 0 {
            nth_of_series(object, offset as u32)
        } else {
            state.identity ^ place_in_value(byte)
        };
        term = Some(term.map_or(own, |term| if term == own { own } else { scramble((term, own)) }));
    }
    Taint { identity: term.map(Identity::loaded).unwrap_or_default(), ..taint }
}
