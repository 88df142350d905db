//! Data races, judged by what orders two accesses and never by which happened to run first.
//!
//! A block logs its accesses as whole steps, and the log is settled at each barrier. Quick proofs clear most objects,
//! and only the rest are replayed lane by lane against the block's clocks. Global accesses then go on to the check
//! between blocks.

mod across;
mod clocks;
mod clusters;
mod conclude;
mod discards;
mod family;
mod flags;
mod frontier;
mod graph;
mod judge;
mod lines;
mod locks;
mod log;
mod page;
mod postponed;
mod proof;
mod record;
mod sightings;
mod turns;
mod verdict;
mod windows;
mod within;

use std::ops::Range;

use crate::block::Pause;
use crate::grid::Grid;
use discards::Discards;
pub use family::Family;
pub use graph::Node;
use judge::{Judge, Signals};
use log::{Event, Log};
use postponed::{Duty, Postponed};
use proof::{Owners, Part, Suspects};
pub use turns::GridRaces;
use turns::MAX_BACKLOG;
use windows::Windows;

/// One block's part of the race check.
pub struct RaceCheck<'a> {
    grid: &'a Grid<'a>,
    enabled: bool,
    /// The block's number among all of its launch.
    block: u64,
    log: Log,
    has_global: bool,
    has_ordering: bool,
    /// The block has waited for others since its last barrier.
    has_waited: bool,
    /// Its last fence is later than its last write.
    has_just_fenced: bool,
    judge: Judge,
    /// Used only if the block cannot communicate with others.
    signals: Signals,
    owners: Owners,
    windows: Windows,
    discards: Discards,
    /// The first block of this one's batch, and the batch's global accesses that wait for their turn.
    batch: u64,
    backlog: Log,
    postponed: Postponed,
}

impl<'a> RaceCheck<'a> {
    pub fn new(grid: &'a Grid<'a>) -> RaceCheck<'a> {
        let (log, judge, signals, owners, windows, discards, backlog, postponed) = Default::default();
        RaceCheck {
            grid,
            enabled: grid.may_race(),
            block: 0,
            log,
            has_global: false,
            has_ordering: false,
            has_waited: false,
            has_just_fenced: false,
            judge,
            signals,
            owners,
            windows,
            discards,
            batch: 0,
            backlog,
            postponed,
        }
    }

    /// Hands what it found to the grid, once no more blocks will start.
    pub fn retire(self) {
        let dropped_history =
            self.judge.within.overflowed || self.windows.left_unchecked || self.signals.graph.exhausted;
        if dropped_history || !self.judge.found.is_empty() || !self.discards.is_empty() {
            let mut shared = self.grid.races.shared.lock();
            shared.across.found.absorb(self.judge.found);
            shared.discards.push(self.discards);
            shared.dropped_history |= dropped_history;
        }
    }

    /// `batch` is the first of the blocks that were claimed with this one.
    #[inline]
    pub fn start(&mut self, ordinal: u64, batch: u64) {
        (self.block, self.batch) = (self.grid.races.first_block + ordinal, batch);
        self.has_just_fenced = false;
        self.judge.clocks.reset(self.block, self.grid.races.start);
    }

    #[inline]
    pub fn block_barrier(&mut self) {
        if !self.enabled {
            return;
        }
        self.close_interval();
        if self.grid.is_serial() {
            self.do_in_turn(Duty::Barrier);
        } else {
            self.judge.clocks.lone_block_barrier();
        }
    }

    #[inline]
    pub fn pause(&mut self, pause: Pause) {
        match pause {
            _ if !self.enabled => {}
            Pause::Finished => {
                self.close_interval();
                self.discards.end_block();
            }
            Pause::Suspended { .. } => {
                self.grid.races.give_up_order();
                self.has_waited |= !self.log.events.is_empty();
                self.settle(Part::AroundAWait);
            }
        }
    }

    pub fn close_batch(&mut self, batch: Range<u64>) {
        if self.enabled && self.grid.blocks > 1 {
            self.grid.races.hand_in(batch, &mut self.backlog, self.grid);
        }
    }

    #[inline]
    fn close_interval(&mut self) {
        if !self.log.events.is_empty() {
            self.settle(Part::Last);
        }
        self.has_waited = false;
        if self.postponed.is_ahead {
            self.do_in_turn(Duty::EndInterval);
        } else {
            self.judge.end_interval();
        }
        self.windows.clear();
        self.signals.graph.clear();
        self.signals.locks.clear();
    }

    /// Judges the log and empties it.
    fn settle(&mut self, part: Part) {
        let (grid, judge) = (self.grid, &mut self.judge);
        let suspects = if grid.shape.lanes > 1 {
            let part = if self.has_waited { Part::AroundAWait } else { part };
            proof::find_suspects(&self.log, &grid.shape, &mut self.owners, &mut self.windows, part)
        } else {
            Suspects::new()
        };
        if grid.is_serial() {
            let log = std::mem::replace(&mut self.log, self.postponed.spare.pop().unwrap_or_default());
            self.do_in_turn(Duty::Judge(log, suspects));
        } else {
            let has_history = !judge.within.is_empty() || !judge.holders.is_empty() || judge.clocks.has_knowledge();
            if self.has_ordering || !suspects.is_empty() || has_history {
                judge.replay(&self.log, &suspects, &mut self.signals, None, grid);
            }
            if grid.races.spans_blocks && (self.has_global || part == Part::AroundAWait) {
                self.pass_on();
            }
        }
        self.log.clear();
        (self.has_global, self.has_ordering) = (false, false);
    }

    /// Hands the log's global accesses to the check between blocks, now or when their turn comes.
    fn pass_on(&mut self) {
        let grid = self.grid;
        if self.backlog.bytes() > MAX_BACKLOG {
            grid.races.await_turn(self.batch, grid);
        }
        if grid.races.is_turn_of(self.batch) {
            let across = &mut grid.races.shared.lock().across;
            if !self.backlog.events.is_empty() {
                across.check_all(&self.backlog, grid);
                self.backlog.clear();
            }
            across.check_all(&self.log, grid);
        } else {
            let global = self.log.entries().filter(|entry| !entry.shared);
            global.for_each(|entry| self.backlog.adopt(entry, &self.log, &grid.shape));
            self.backlog.events.push(Event::Settled);
        }
    }
}
