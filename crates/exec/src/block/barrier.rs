//! Barriers among the threads of a block. They wait only for threads that have not exited.

use cuvet_fault::Cause;

use super::scheduler::State;
use super::{Mask, ThreadBlock};
use crate::code::{Barrier, End, Pc, Reduction, Reg, Step};
use crate::init::Doubt;

const BARRIERS: u64 = 16;

/// The barriers that some threads have reached.
#[derive(Default)]
pub(super) struct Barriers(Vec<Open>);

struct Open {
    id: u32,
    /// `None` for the whole block.
    expected: Option<usize>,
    arrived: Mask,
    /// How many of them brought a true predicate.
    votes: usize,
    doubt: Doubt,
}

impl Barriers {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn arrive(&mut self, id: u32, expected: Option<usize>, lanes: &Mask, votes: usize, doubt: Doubt) {
        match self.0.iter_mut().find(|open| open.id == id) {
            Some(open) => {
                open.arrived.add(lanes);
                open.votes += votes;
                open.doubt.add(doubt);
            }
            None => self.0.push(Open { id, expected, arrived: lanes.clone(), votes, doubt }),
        }
    }

    /// Takes out a barrier that waits for no more threads.
    fn take_complete(&mut self, alive: &Mask) -> Option<Open> {
        let is_complete = |open: &Open| {
            let whole_warps = open.arrived.warps().filter(|&warp| alive.word(warp) & !open.arrived.word(warp) == 0);
            open.expected.is_some_and(|expected| whole_warps.count() * 32 >= expected) || open.arrived.covers(alive)
        };
        self.0.iter().position(is_complete).map(|index| self.0.swap_remove(index))
    }
}

impl ThreadBlock<'_> {
    #[inline(always)]
    pub(super) fn arrive(&mut self, barrier: &Barrier, step: &Step, next: Pc) -> Option<Pc> {
        if self.scheduler.is_converged() && barrier.waits && !barrier.counted && barrier.reduction.is_none() {
            self.checks.races.block_barrier();
            if !self.spin.defers_to_others(self.grid.relay.has_suspended()) {
                return Some(next);
            }
            self.scheduler.park(next, State::Yielded(step.site), self.active.clone());
            return None;
        }
        self.arrive_by_warp(barrier, step, next)
    }

    fn arrive_by_warp(&mut self, barrier: &Barrier, step: &Step, next: Pc) -> Option<Pc> {
        let mut rest = self.active.clone();
        while !rest.is_empty() {
            let first = rest.span().0;
            // A counted barrier can fill up, and open again, while these very lanes arrive.
            let together = !barrier.counted && self.regs.uniform(step.sources[0]).is_some();
            let lanes = rest.split_off(|warp| if together || warp == first / 32 { !0 } else { 0 });
            let named = self.get(step.sources[0], first) % BARRIERS;
            let id = if barrier.of_warpgroup { BARRIERS + first as u64 / 128 } else { named } as u32;
            let expected = barrier.counted.then(|| self.get(step.sources[1], first) as usize);
            let predicate = barrier.reduction.and(step.sources.last().copied());
            let votes =
                predicate.map_or(0, |predicate| lanes.lanes().filter(|&lane| self.get(predicate, lane) == 1).count());
            let doubt = predicate.map_or_else(Doubt::default, |predicate| self.init_check().doubt(predicate, &lanes));
            self.barriers.arrive(id, expected, &lanes, votes, doubt);
            if barrier.counted || !barrier.waits {
                self.checks.races.arrival(id, &lanes);
            }
            if barrier.waits {
                self.scheduler.park(next, State::Barrier { id, from: self.scheduler.pc }, lanes);
            }
            self.release_barriers();
        }
        self.spin.note_progress();
        (!barrier.waits).then_some(next)
    }

    /// Lets the threads go on from each barrier that is complete.
    pub(super) fn release_barriers(&mut self) {
        while let Some(open) = self.barriers.take_complete(self.scheduler.alive()) {
            self.release(&open);
        }
    }

    fn release(&mut self, open: &Open) {
        let code = self.code;
        let mut groups =
            self.scheduler.take_groups(|state| matches!(state, State::Barrier { id, .. } if id == open.id));
        groups.sort_by_key(|group| group.lanes.span().0);
        let mut first_aligned = None;
        let mut released = Mask::default();
        for group in groups {
            let State::Barrier { from, .. } = group.state else { continue };
            let block = &code.blocks[from as usize];
            let End::Barrier(barrier, _) = block.end else { continue };
            if let (Some(reduction), Some(&result)) = (barrier.reduction, block.last.results.first()) {
                self.give_reduction(reduction, open, result, &group.lanes);
            }
            // Only `__syncthreads` promises one place. Named barriers are how warps with different jobs meet.
            if barrier.aligned && !barrier.counted && open.id == 0 {
                let here = self.witness(block.last.site, group.lanes.span().0);
                match first_aligned {
                    Some(first) => {
                        self.faults.record(first, Cause::DivergentBarrier { other: self.grid.actor(here) }, 1)
                    }
                    None => first_aligned = Some(here),
                }
            }
            released.add(&group.lanes);
            self.scheduler.park(group.pc, State::Ready, group.lanes);
        }
        if released.covers(self.scheduler.alive()) {
            self.checks.races.block_barrier()
        } else {
            self.checks.races.departure(open.id, &released)
        }
    }

    fn give_reduction(&mut self, reduction: Reduction, open: &Open, result: Reg, lanes: &Mask) {
        let value = match reduction {
            Reduction::Count => open.votes as u64,
            Reduction::All => u64::from(open.votes == open.arrived.count()),
            Reduction::Any => u64::from(open.votes > 0),
        };
        lanes.lanes().for_each(|lane| self.regs.set(result, lane, value));
        self.init_check().give_reduction(reduction, open.doubt, result, lanes);
    }
}
