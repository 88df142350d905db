//! Replays a block's log in order: moves its clocks on, and compares each access with those before it.

use rustc_hash::FxHashMap;

use super::across::Across;
use super::clocks::Clocks;
use super::graph::{Graph, Node};
use super::locks::{Holders, Locks};
use super::log::{Entry, Event, Log};
use super::proof::Suspects;
use super::sightings::Sightings;
use super::within::Within;
use crate::grid::Grid;

/// What threads tell each other through memory. Blocks that communicate share one, and any other has its own.
#[derive(Default)]
pub struct Signals {
    pub graph: Graph,
    pub locks: Locks,
    /// By ticket, what the work that a thread queued is ordered after.
    pub queued: FxHashMap<u64, Node>,
}

#[derive(Default)]
pub struct Judge {
    pub clocks: Clocks,
    pub within: Within,
    pub holders: Holders,
    pub found: Sightings,
}

impl Judge {
    #[inline]
    pub fn end_interval(&mut self) {
        self.within.clear();
        self.holders.clear();
    }

    /// `across` is given when blocks communicate, and then run one at a time.
    pub fn replay(
        &mut self,
        log: &Log,
        suspects: &Suspects,
        signals: &mut Signals,
        mut across: Option<&mut Across>,
        grid: &Grid,
    ) {
        let (all, mut last_access) = (&grid.shape.all, None);
        for event in &log.events {
            let graph = &mut signals.graph;
            match *event {
                Event::Access(ref entry) => {
                    last_access = Some(entry);
                    let reach = log.reach(entry, &grid.shape);
                    let may_signal = entry.manner.order.is_strong() || entry.manner.follows_fence;
                    if may_signal && (entry.shared || across.is_some()) {
                        self.synchronise(entry, log, graph, grid);
                    }
                    self.holders.access(entry, &reach, &mut signals.locks, &mut self.found);
                    // A release covers the access that makes it.
                    let moment = self.clocks.now.saturating_sub(entry.manner.releases().into());
                    let mut ordered = |past, lane, glance| self.clocks.orders(past, lane, graph, glance);
                    if let Ok(index) = suspects.binary_search_by_key(&entry.object, |suspect| suspect.0) {
                        let grain = suspects[index].1;
                        self.within.check(entry, log, (moment, grain), &mut ordered, &mut self.found, &grid.shape);
                    }
                    if let Some(across) = across.as_deref_mut().filter(|_| !entry.shared && grid.races.spans_blocks) {
                        across.check(entry, log, moment, Some(&mut ordered), grid);
                    }
                }
                Event::WarpBarrier { warp, lanes } => self.clocks.warp_barrier(warp.into(), lanes, all, graph),
                Event::Vote { warp, lanes } => self.clocks.vote(warp.into(), lanes, all, graph),
                Event::Fence { lanes, fence } => {
                    self.clocks.fence(log.lanes(lanes), fence, graph);
                    self.holders.fence(log.lanes(lanes), fence);
                }
                Event::Arrival { barrier, lanes } => self.clocks.arrive(barrier, log.lanes(lanes), graph),
                Event::Departure { barrier, lanes } => {
                    self.clocks.depart(barrier, log.lanes(lanes), graph);
                    self.holders.clear();
                }
                Event::ClusterBarrier { place, lanes, departs: false } => {
                    self.clocks.arrive_in_cluster(place, log.lanes(lanes), graph)
                }
                Event::ClusterBarrier { place, lanes, departs: true } => {
                    self.clocks.depart_after(graph.heads.get(&place).copied(), log.lanes(lanes), graph);
                    self.holders.clear();
                }
                Event::Locked { lanes, value } => {
                    if let Some(entry) = last_access {
                        self.holders.take(entry, &log.reach(entry, &grid.shape), log.lanes(lanes), value);
                    }
                }
                Event::Queued { lane, ticket } => {
                    self.clocks.now += 1;
                    let node = self.clocks.release((usize::from(lane) / 32, 1 << (lane % 32)), graph);
                    signals.queued.insert(ticket, node);
                }
                Event::Settled => {}
            }
        }
    }

    /// Lets a strong access acquire and release. Neighbouring lanes that use one address do so together.
    fn synchronise(&mut self, entry: &Entry, log: &Log, graph: &mut Graph, grid: &Grid) {
        let (manner, reach, clocks) = (&entry.manner, log.reach(entry, &grid.shape), &mut self.clocks);
        if !clocks.is_concerned(manner, graph) {
            return;
        }
        clocks.now += u64::from(manner.releases());
        for warp in reach.lanes.warps() {
            let (mut rest, address_of) = (reach.lanes.word(warp), |bit| reach.offset(warp * 32 + bit));
            while rest != 0 {
                let address = address_of(rest.trailing_zeros() as usize);
                let together = crate::block::bits(rest).take_while(|&bit| address_of(bit) == address);
                let lanes = together.fold(0u32, |lanes, bit| lanes | 1 << bit);
                rest &= !lanes;
                if manner.observes {
                    clocks.read((warp, lanes), address, manner, graph);
                }
                if manner.writes() {
                    clocks.write((warp, lanes), address, manner, graph);
                }
                // All but the first of them have seen what some other wrote.
                if manner.observes && manner.writes() && !lanes.is_power_of_two() {
                    clocks.read((warp, lanes & (lanes - 1)), address, manner, graph);
                }
            }
        }
    }
}
