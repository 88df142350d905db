//! Telling a loop that waits from one that works.

use super::Pause;
use crate::access::Realm;

/// Any loop gives way after this many iterations, and one that polls much sooner.
const PATIENCE: i32 = 1 << 20;
const COST_OF_BUSY_POLL: i32 = PATIENCE / 64;
const COST_OF_IDLE_POLL: i32 = PATIENCE / 2;
/// How many iterations pass between two looks at the world outside.
const ENVIRONMENT_INTERVAL: u32 = 1 << 10;
/// The same where the launch has a few milliseconds in all.
const HURRIED_INTERVAL: u32 = 1 << 4;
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
    /// Since its last barrier.
    has_acquired: bool,
    spent: i32,
    iterations: u32,
    /// One less than the interval between looks.
    interval_mask: u32,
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
    pub fn new(is_hurried: bool) -> Spin {
        Spin { interval_mask: if is_hurried { HURRIED_INTERVAL } else { ENVIRONMENT_INTERVAL } - 1, ..Spin::default() }
    }

    /// A lane slept, or read again what another may have changed.
    #[inline(always)]
    pub fn note_poll(&mut self) {
        self.polled = true;
    }

    /// Lanes read memory by a volatile load or an atomic, `again` if that step last read the same place.
    #[inline(always)]
    pub fn note_strong_read(&mut self, realm: Realm, again: bool) {
        self.polled |= again;
        self.polls_memory = true;
        self.has_acquired |= realm == Realm::Device;
        self.polls_host_memory |= realm == Realm::HostVisible;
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
        } else if self.iterations & self.interval_mask == 0 {
            Patience::Some
        } else {
            Patience::Plenty
        }
    }

    /// Counts iterations that polled nothing, and says whether there is patience for more. The next iteration looks at
    /// the world outside.
    pub(super) fn pass_iterations(&mut self, count: u32) -> bool {
        (self.spent, self.iterations) = (self.spent + count as i32, ENVIRONMENT_INTERVAL - 1);
        self.spent < PATIENCE
    }

    /// At a barrier, says whether to let the other blocks go on first. If this block ran ahead to the next grid-wide
    /// barrier, they would acquire its arrival there too, and a race in between would look ordered.
    #[inline(always)]
    pub(super) fn defers_to_others(&mut self, others_wait: bool) -> bool {
        let defers = others_wait && std::mem::take(&mut self.has_acquired);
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

    /// Takes a hash of an idle block's state, and says whether the block has waited in that state before.
    pub(super) fn repeats(&mut self, state: u64) -> bool {
        let known = self.states.contains(&state);
        if !known {
            self.states.truncate(REMEMBERED_STATES - 1);
            self.states.insert(0, state);
        }
        // A loop that reads nothing but the clock is a delay.
        known && (std::mem::take(&mut self.polls_memory) || !self.reads_clock)
    }
}
