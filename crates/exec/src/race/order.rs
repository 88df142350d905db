//! What each lane of a block is ordered after: barriers, warp barriers, fences, releases and acquires.

use super::locations::{Cover, Knowledge, Locations, Past, Release};
use super::log::Manner;
use crate::block::{Mask, bits};
use crate::code::Order;

#[derive(Default)]
pub struct Clocks {
    /// Counts the block's synchronising events. An access has the moment of the last one before it.
    pub now: u64,
    barrier: u64,
    /// Both are empty until they are needed.
    warps: Vec<Warp>,
    lanes: Vec<Lane>,
    /// The warps whose lanes have all met since any of them last changed, and so have nothing to tell each other.
    in_step: u32,
    /// Locations in shared memory, and barriers of part of the block. A full barrier says more than any of them.
    pub private: Locations,
}

#[derive(Clone, Default)]
struct Warp {
    /// The last barrier of all its lanes, and of any.
    whole: u64,
    latest: u64,
    /// For each lane, up to when it is ordered after each other lane.
    pairs: Option<Box<[[u64; 32]; 32]>>,
}

#[derive(Clone, Default)]
struct Lane {
    known: Knowledge,
    /// Read by a relaxed load, and acquired at the next fence.
    pending: Knowledge,
    /// Its last fence for the block, and its last for the whole device, with what it knew then.
    fences: [Option<(Cover, Knowledge)>; 2],
    /// The last release, which there is no use in repeating.
    released: (u64, u64),
    /// When it last acquired something inside the block.
    acquired: u64,
}

impl Clocks {
    #[inline]
    pub fn reset(&mut self) {
        (self.now, self.barrier, self.in_step) = (0, 0, 0);
        self.warps.clear();
        self.lanes.clear();
        self.private.clear();
    }

    pub fn has_knowledge(&self) -> bool {
        !self.lanes.is_empty()
    }

    fn lane(&mut self, lane: usize) -> &mut Lane {
        if self.lanes.len() <= lane {
            self.lanes.resize((lane + 1).next_multiple_of(32), Lane::default());
        }
        self.in_step &= !(1 << (lane / 32));
        &mut self.lanes[lane]
    }

    #[inline]
    pub fn block_barrier(&mut self, all: &Mask) {
        self.now += 1;
        self.barrier = self.now;
        if !self.lanes.is_empty() {
            self.private.clear();
            self.in_step = 0;
            self.pool(all, |cover| cover.block = cover.own.max(cover.warp).max(cover.block));
        }
    }

    pub fn warp_barrier(&mut self, warp: usize, lanes: u32, all: &Mask) {
        self.now += 1;
        if self.warps.len() <= warp {
            self.warps.resize(warp + 1, Warp::default());
        }
        let clock = &mut self.warps[warp];
        clock.latest = self.now;
        if lanes == all.word(warp) {
            clock.whole = self.now;
        } else {
            let pairs = clock.pairs.get_or_insert_default();
            let mut joined = [0; 32];
            bits(lanes)
                .for_each(|lane| (0..32).for_each(|other| joined[other] = pairs[lane][other].max(joined[other])));
            bits(lanes).for_each(|lane| joined[lane] = self.now);
            bits(lanes).for_each(|lane| pairs[lane] = joined);
        }
        if !self.lanes.is_empty() && self.in_step >> warp & 1 == 0 {
            self.pool(&Mask::of_warp(warp, lanes), |cover| cover.warp = cover.own.max(cover.warp));
            self.in_step |= u32::from(lanes == all.word(warp)) << warp;
        }
    }

    /// Lanes that meet share what they know. A fence before the meeting also serves whichever of them then sets the
    /// flag, as in `__threadfence(); __syncthreads(); if (threadIdx.x == 0) atomicAdd(...)`.
    fn pool(&mut self, lanes: &Mask, widen: impl Fn(&mut Cover)) {
        self.lane(lanes.span().1);
        let mut pooled = Lane::default();
        for lane in lanes.lanes().map(|lane| &self.lanes[lane]) {
            pooled.known.learn(&lane.known);
            pooled.pending.learn(&lane.pending);
            pooled.acquired = pooled.acquired.max(lane.acquired);
            for (pooled, (cover, known)) in
                pooled.fences.iter_mut().zip(&lane.fences).filter_map(|(to, from)| Some((to, from.as_ref()?)))
            {
                let (all, knew) = pooled.get_or_insert((*cover, Knowledge::default()));
                (all.own, all.warp, all.block) =
                    (all.own.max(cover.own), all.warp.max(cover.warp), all.block.max(cover.block));
                knew.learn(known);
            }
        }
        pooled.fences.iter_mut().flatten().for_each(|(cover, _)| widen(cover));
        lanes.lanes().for_each(|lane| self.lanes[lane].clone_from(&pooled));
    }

    /// A lane's fence right now.
    fn cover(&mut self, lane: usize, block_scope: bool) -> Cover {
        let warp = self.warps.get(lane / 32).map_or(0, |warp| warp.latest);
        // The block's own locations are forgotten, so for other blocks an acquire among them counts as a barrier.
        let block = if block_scope { self.barrier } else { self.barrier.max(self.lane(lane).acquired) };
        Cover { own: self.now, warp, block, block_scope }
    }

    pub fn fence(&mut self, lanes: &Mask, block_scope: bool) {
        self.now += 1;
        for index in lanes.lanes() {
            let covers = [self.cover(index, true), self.cover(index, false)];
            let lane = self.lane(index);
            let pending = std::mem::take(&mut lane.pending);
            lane.known.learn(&pending);
            for (fence, cover) in lane.fences.iter_mut().zip(covers).take(if block_scope { 1 } else { 2 }) {
                *fence = Some((cover, lane.known.clone()));
            }
        }
    }

    /// Whether a strong access can order anything.
    pub fn is_concerned(&self, manner: &Manner, locations: &Locations) -> bool {
        matches!(manner.order, Order::Release | Order::AcquireRelease) || !self.lanes.is_empty() || locations.count > 0
    }

    /// The read of a strong access. Code from before the memory model has no other acquire than a volatile load or an
    /// atomic, and works on every GPU, so only a load that says `relaxed` needs a fence after it.
    pub fn acquire(&mut self, lane: usize, location: u64, order: Order, global: Option<&Locations>) {
        let Some(carried) = global.unwrap_or(&self.private).carried(location).cloned() else { return };
        let now = self.now;
        let lane = self.lane(lane);
        if matches!(order, Order::Relaxed | Order::Release) { &mut lane.pending } else { &mut lane.known }
            .learn(&carried);
        if global.is_none() {
            lane.acquired = now;
        }
    }

    /// The write of a strong access. The moment must have moved on since the accesses before it.
    pub fn release(
        &mut self,
        at: Past,
        location: u64,
        manner: (Order, bool),
        time: u64,
        global: Option<&mut Locations>,
    ) {
        let (index, (order, block_scope)) = (usize::from(at.lane.unwrap_or(0)), manner);
        let block_scope = block_scope || global.is_none();
        let fences = if matches!(order, Order::Release | Order::AcquireRelease) {
            [Some((self.cover(index, block_scope), self.lane(index).known.clone())), None]
        } else {
            let Some(lane) = self.lanes.get_mut(index) else { return };
            let Some((latest, _)) = lane.fences[0] else { return };
            if std::mem::replace(&mut lane.released, (location, latest.own)) == (location, latest.own) {
                return;
            }
            let for_device = lane.fences[1].clone().filter(|_| !block_scope);
            [
                lane.fences[0].clone().filter(|_| for_device.as_ref().is_none_or(|(cover, _)| cover.own < latest.own)),
                for_device,
            ]
        };
        let locations = global.unwrap_or(&mut self.private);
        for (cover, known) in fences.into_iter().flatten() {
            let release =
                Release { cover, warp: (index / 32) as u8, lanes: 1 << (index % 32), moment: at.moment, time };
            locations.release(at.block, location, release, &known);
        }
    }

    /// Whether a lane of `block` is ordered after an access, by anything but a full barrier.
    #[inline]
    pub fn orders(&self, past: Past, block: u64, lane: usize, global: Option<&Locations>) -> bool {
        if let Some(other) = past.lane.map(usize::from).filter(|&other| past.block == block && other / 32 == lane / 32)
        {
            let reach =
                |warp: &Warp| warp.whole.max(warp.pairs.as_ref().map_or(0, |pairs| pairs[lane % 32][other % 32]));
            if other == lane || self.warps.get(lane / 32).is_some_and(|warp| past.moment < reach(warp)) {
                return true;
            }
        }
        self.lanes.get(lane).is_some_and(|lane| {
            global.into_iter().chain([&self.private]).any(|locations| locations.orders(past, &lane.known, block))
        })
    }
}
