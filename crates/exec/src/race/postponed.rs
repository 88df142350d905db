//! What a block that runs ahead of its turn has yet to be judged for. See [`crate::grid::Relay`].

use super::RaceCheck;
use super::log::Log;
use super::proof::Suspects;

/// With more log than this, it waits for its turn.
const MOST_BYTES: usize = 16 << 20;

pub(super) enum Duty {
    Judge(Log, Suspects),
    EndInterval,
    Barrier,
}

#[derive(Default)]
pub(super) struct Postponed {
    pub is_ahead: bool,
    duties: Vec<Duty>,
    bytes: usize,
    /// Empty logs, whose memory is worth using again.
    pub spare: Vec<Log>,
}

impl RaceCheck<'_> {
    /// The block that has just been started may come before its turn.
    pub fn run_ahead(&mut self) {
        self.postponed.is_ahead = true;
    }

    #[inline(always)]
    pub fn is_ahead(&self) -> bool {
        self.postponed.is_ahead
    }

    #[inline(never)]
    pub fn take_turn(&mut self) {
        if std::mem::take(&mut self.postponed.is_ahead) {
            self.grid.relay.await_turn(self.ordinal(), self.grid);
            let mut duties = std::mem::take(&mut self.postponed.duties);
            duties.drain(..).for_each(|duty| self.discharge(duty));
            (self.postponed.duties, self.postponed.bytes) = (duties, 0);
        }
    }

    /// For blocks that communicate.
    pub(super) fn do_in_turn(&mut self, duty: Duty) {
        if !self.postponed.is_ahead {
            return self.discharge(duty);
        }
        self.postponed.bytes += size_of::<Duty>() + if let Duty::Judge(log, _) = &duty { log.bytes() } else { 0 };
        self.postponed.duties.push(duty);
        if self.postponed.bytes > MOST_BYTES || self.grid.relay.is_turn_of(self.ordinal()) {
            self.take_turn();
        }
    }

    fn discharge(&mut self, duty: Duty) {
        let (grid, judge) = (self.grid, &mut self.judge);
        match duty {
            Duty::Judge(mut log, suspects) => {
                let shared = &mut *grid.races.shared.lock();
                judge.replay(&log, &suspects, &mut shared.signals, Some(&mut shared.across), grid);
                log.clear();
                self.postponed.spare.push(log);
            }
            Duty::EndInterval => judge.end_interval(),
            Duty::Barrier => judge.clocks.block_barrier(&grid.shape.all, &mut grid.races.shared.lock().signals.graph),
        }
    }
}
