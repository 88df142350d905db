//! Telling a loop that waits from one that works, and a wait that may end from a deadlock.

use std::hash::{Hash, Hasher};

use cuvet_fault::{Cause, Wait};
use rustc_hash::FxHasher;

use super::schedule::{Group, State};
use super::{Block, Pause};
use crate::code::{Reg, SiteId};

/// Any loop gives way after this many iterations, and one that polls much sooner.
const PATIENCE: i32 = 1 << 20;
const COST_OF_BUSY_POLL: i32 = PATIENCE / 64;
const COST_OF_IDLE_POLL: i32 = PATIENCE / 2;
/// How many iterations pass between two looks at the world outside.
const ATTENTION_SPAN: u32 = 1 << 10;
/// How often a block's lanes take turns before other blocks get one.
const ROUNDS: u32 = 32;
/// How many of a suspended block's states are kept, to see it go round in circles.
const REMEMBERED_STATES: usize = 16;

#[derive(Default)]
pub struct Spin {
    /// In this iteration.
    polled: bool,
    progressed: bool,
    /// In this round of turns.
    busy: bool,
    suspended: bool,
    pub reads_clock: bool,
    /// Since it was last seen to be idle.
    pub polls_memory: bool,
    pub polls_host_memory: bool,
    /// Other blocks are suspended while races are checked, and this one has acquired since its last barrier.
    pub others_wait: bool,
    pub has_acquired: bool,
    spent: i32,
    iterations: u32,
    rounds: u32,
    states: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    Plenty,
    Some,
    None,
}

impl Spin {
    /// A lane slept, or read again what another may have changed.
    #[inline(always)]
    pub fn note_poll(&mut self) {
        self.polled = true;
    }

    /// Memory that other lanes can see has changed.
    #[inline(always)]
    pub fn note_progress(&mut self) {
        self.progressed = true;
    }

    pub fn note_clock(&mut self) {
        self.reads_clock = true;
    }

    #[inline(always)]
    pub(super) fn next_iteration(&mut self) -> Patience {
        self.spent += match (self.polled, self.progressed) {
            (false, _) => 1,
            (true, true) => COST_OF_BUSY_POLL,
            (true, false) => COST_OF_IDLE_POLL,
        };
        self.busy |= self.progressed;
        (self.polled, self.progressed) = (false, false);
        self.iterations = self.iterations.wrapping_add(1);
        if self.spent >= PATIENCE {
            self.spent = 0;
            Patience::None
        } else if self.iterations.is_multiple_of(ATTENTION_SPAN) {
            Patience::Some
        } else {
            Patience::Plenty
        }
    }

    /// At a barrier, says whether to let the other blocks go on first. If this block ran ahead to the next grid-wide
    /// barrier, they would acquire its arrival there too, and a race in between would look ordered.
    #[inline(always)]
    pub(super) fn defers_to_others(&mut self) -> bool {
        let defers = self.others_wait && std::mem::take(&mut self.has_acquired);
        if defers {
            (self.busy, self.rounds) = (true, ROUNDS - 1);
        }
        defers
    }

    /// All lanes have had their turn. Says whether other blocks should have one.
    pub(super) fn next_round(&mut self) -> Option<Pause> {
        if std::mem::take(&mut self.suspended) {
            return None;
        }
        let idle = !std::mem::take(&mut self.busy) & !std::mem::take(&mut self.progressed);
        if !idle {
            self.states.clear();
            self.reads_clock = false;
        }
        self.rounds += 1;
        self.suspended = idle || self.rounds.is_multiple_of(ROUNDS);
        self.suspended.then_some(Pause::Suspended { idle })
    }
}

impl Block<'_> {
    /// Whether an idle, suspended block has been in just this state before, so that only others can free it.
    pub fn is_going_in_circles(&mut self) -> bool {
        // A sum, since the order of the groups means nothing.
        let state =
            self.waiting.iter().fold(self.objects.hash_locals(), |sum, group| sum.wrapping_add(self.hash(group)));
        let states = &mut self.spin.states;
        let known = states.contains(&state);
        if !known {
            states.truncate(REMEMBERED_STATES - 1);
            states.insert(0, state);
        }
        // A loop that reads nothing but the clock is a delay.
        known && (std::mem::take(&mut self.spin.polls_memory) || !self.spin.reads_clock)
    }

    fn hash(&self, group: &Group) -> u64 {
        let mut hasher = FxHasher::default();
        let there = &self.code.blocks[group.pc as usize];
        let first = self.code.routines[there.routine as usize].registers.start;
        let live = there.live.iter().map(|bit| first + bit).filter(|&register| self.code.steering.contains(register));
        // While they spin in a callee, the counter of a loop around the call is what moves.
        let callers = (0..).zip(&self.code.registers).filter(|&(register, info)| {
            info.life == crate::code::Life::AcrossCalls
                && info.routine != there.routine
                && self.code.steering.contains(register)
        });
        for register in live.chain(callers.map(|(register, _)| register)) {
            group.lanes.lanes().for_each(|lane| self.get(Reg(register), lane).hash(&mut hasher));
        }
        (group.pc, group.lanes.span(), group.lanes.count()).hash(&mut hasher);
        hasher.finish()
    }

    /// Where a group waits, and for what.
    fn wait_of(&self, group: &Group) -> (SiteId, Wait) {
        let last = |pc: u32| &self.code.blocks[pc as usize].last;
        match group.state {
            State::Barrier { id, from } => (last(from).site, Wait::Barrier { id }),
            State::Warp => (
                last(group.pc).site,
                Wait::Warp { mask: self.get(last(group.pc).sources[0], group.lanes.span().0) as u32 },
            ),
            State::Yielded(site) => (site, Wait::Spin),
            State::Ready => (last(group.pc).site, Wait::Spin),
        }
    }

    /// Reports that no lane of a block that is not running can ever go on, and ends the launch.
    pub fn report_deadlock(&mut self) {
        let mut waits: Vec<_> = self.waiting.iter().map(|group| (group.lanes.span().0, self.wait_of(group))).collect();
        // A loop that never ends is the cause, and barriers only wait for it.
        waits.sort_by_key(|&(lane, (_, wait))| (wait != Wait::Spin, lane));
        if let [(lane, (site, waiting)), ref others @ ..] = waits[..] {
            let others = others.iter().map(|&(lane, (site, wait))| (self.grid.actor(self.witness(site, lane)), wait));
            self.fault(site, lane, Cause::Deadlock { waiting, others: others.collect() });
        }
        self.grid.abort();
        self.end();
    }

    pub fn attend_while_suspended(&mut self) {
        let spinning = self
            .waiting
            .iter()
            .find_map(|group| if let State::Yielded(site) = group.state { Some(site) } else { None });
        self.attend(spinning.unwrap_or_default());
    }

    /// Sees to the world outside now and then, and says whether the launch must stop.
    pub fn attend(&mut self, site: SiteId) -> bool {
        if !self.grid.is_aborted() && self.grid.environment.is_interrupted() {
            self.fault(site, self.active.span().0, Cause::Interrupted);
            self.grid.abort();
        }
        self.grid.report_if_due(&mut self.faults);
        self.grid.is_aborted()
    }
}
