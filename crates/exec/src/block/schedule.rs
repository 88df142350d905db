//! Which lanes run next. Those at the lowest place go first, and lanes that reach the same place run on as one.

use cuvet_fault::Cause;

use super::spin::Patience;
use super::{Block, Form, Mask, run_plainly};
use crate::code::{BasicBlock, End, Op, Pc, Reg, SiteId};

/// Lanes that are at the start of one basic block and do not run now.
pub(super) struct Group {
    pub pc: Pc,
    pub state: State,
    pub lanes: Mask,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// They spin, and wait until all others have had their turn. The site is that of the loop.
    Yielded(SiteId),
    /// They came from the barrier that ends the block `from`.
    Barrier {
        id: u32,
        from: Pc,
    },
    /// Their block is a warp operation whose other members have not come.
    Warp,
}

/// Why a block gave its thread back.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pause {
    Finished,
    /// All its lanes spin or wait. It can be resumed. `idle` if it changed no memory in its last round.
    Suspended {
        idle: bool,
    },
}

impl<'a> Block<'a> {
    pub fn resume(&mut self) -> Pause {
        // SAFETY: a grid is vectorised only on a processor with these features.
        if self.grid.vectorised { unsafe { self.run_with_avx2() } } else { self.run() }
    }

    /// The same code, which moves masks about much faster this way.
    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    fn run_with_avx2(&mut self) -> Pause {
        self.run()
    }

    #[inline(always)]
    fn run(&mut self) -> Pause {
        let code = self.code;
        if self.active.is_empty()
            && let Some(pause) = self.pick()
        {
            return pause;
        }
        loop {
            let block = &code.blocks[self.pc as usize];
            self.run_ops(&block.ops);
            match self.leave(block) {
                Some(next) => {
                    self.pc = next;
                    if next >= self.next_ready {
                        self.give_way();
                    }
                }
                None => {
                    if let Some(pause) = self.pick() {
                        return pause;
                    }
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn run_ops(&mut self, ops: &[Op]) {
        for op in ops {
            if self.careful {
                self.run_carefully(op);
            } else {
                // SAFETY: the op is from this block's code, and `careful` is set on a processor without AVX2.
                unsafe { (op.fast)(self, op) };
            }
        }
    }

    #[inline(never)]
    fn run_carefully(&mut self, op: &Op) {
        if !self.taints.is_empty() {
            self.follow_garbage(&op.step);
        }
        let handler = if self.grid.vectorised { op.fast } else { run_plainly };
        // SAFETY: the op is from this block's code, and a grid is vectorised only with AVX2 and FMA.
        unsafe { handler(self, op) };
    }

    /// Where the active lanes go on, or `None` if they have all stopped.
    #[inline(always)]
    fn leave(&mut self, block: &'a BasicBlock) -> Option<Pc> {
        match block.end {
            End::Jump(next) => Some(next),
            End::Branch { taken, other } => Some(self.branch(block, taken, other)),
            End::Loop(head) => match self.spin.next_iteration() {
                Patience::Plenty => Some(head),
                patience => self.look_up(patience, head, block.last.site),
            },
            End::Barrier(ref barrier, next) => self.arrive(barrier, &block.last, next),
            End::Warp(ref operation, next) => self.meet(operation, &block.last, next),
            End::Call { routine, .. } => Some(self.code.routines[routine as usize].entry),
            End::Return => self.return_to(block.last.sources[0]),
            End::Exit if self.waiting.is_empty() => self.end(),
            End::Exit => self.exit(),
            End::Unsupported(ref what) => {
                self.fault(block.last.site, self.active.span().0, Cause::Unsupported { what: what.clone() });
                self.grid.abort();
                self.end()
            }
        }
    }

    #[inline(always)]
    fn branch(&mut self, block: &BasicBlock, taken: Pc, other: Pc) -> Pc {
        let predicate = block.last.sources[0];
        if self.careful {
            self.judge_branch(block.last.site, predicate);
        }
        let slot = self.regs.slot(predicate);
        match slot.form {
            Form::Lanes => self.diverge(predicate, taken, other),
            _ if slot.value.base != 0 => taken,
            _ => other,
        }
    }

    #[inline(always)]
    fn diverge(&mut self, predicate: Reg, taken: Pc, other: Pc) -> Pc {
        let (first, later, flip) = if taken < other { (taken, other, !0) } else { (other, taken, 0) };
        let regs = &self.regs;
        let behind = self.active.split_off(|warp| regs.predicate(predicate, warp) ^ flip);
        if self.active.is_empty() {
            self.active = behind;
            return later;
        }
        if !behind.is_empty() {
            self.park(later, State::Ready, behind);
            self.measure_active();
        }
        first
    }

    fn return_to(&mut self, register: Reg) -> Option<Pc> {
        let resume = |call: u64| self.code.calls[call as usize].resume;
        if let Some(call) = self.regs.uniform(register) {
            return Some(resume(call));
        }
        let code = self.code;
        while !self.active.is_empty() {
            let (regs, call) = (&self.regs, self.get(register, self.active.span().0));
            let same = |warp| {
                (0..32).fold(0, |word, bit| word | u32::from(regs.get(register, warp * 32 + bit) == call) << bit)
            };
            let lanes = self.active.split_off(same);
            self.park(code.calls[call as usize].resume, State::Ready, lanes);
        }
        None
    }

    /// Ends all lanes, wherever they are.
    pub(super) fn end(&mut self) -> Option<Pc> {
        self.waiting.clear();
        self.next_ready = Pc::MAX;
        None
    }

    fn exit(&mut self) -> Option<Pc> {
        self.alive.remove(&self.active);
        self.complete = None;
        self.spin.note_progress();
        self.release_barriers();
        self.release_warps();
        None
    }

    #[inline(never)]
    fn look_up(&mut self, patience: Patience, head: Pc, site: SiteId) -> Option<Pc> {
        if self.attend(site) {
            return self.end();
        }
        if patience == Patience::Some {
            return Some(head);
        }
        self.park(head, State::Yielded(site), self.active.clone());
        None
    }

    #[inline(always)]
    pub(super) fn park(&mut self, pc: Pc, state: State, lanes: Mask) {
        if state == State::Ready {
            self.next_ready = self.next_ready.min(pc);
        }
        match self.waiting.iter_mut().find(|group| group.pc == pc && group.state == state) {
            Some(group) => group.lanes.add(&lanes),
            None => self.waiting.push(Group { pc, state, lanes }),
        }
    }

    /// Takes out the groups in some state.
    pub(super) fn take_groups(&mut self, chosen: impl Fn(State) -> bool) -> smallvec::SmallVec<[Group; 2]> {
        self.waiting.extract_if(.., |group| chosen(group.state)).collect()
    }

    /// The active lanes have reached or passed others that are ready.
    #[inline(always)]
    fn give_way(&mut self) {
        // The end of a plain `if`.
        if let [group] = &self.waiting[..]
            && group.pc == self.pc
        {
            self.waiting.clear();
            self.next_ready = Pc::MAX;
            return self.activate_all();
        }
        let Some(group) = self.take_lowest() else { return };
        if group.pc == self.pc {
            self.active.add(&group.lanes);
        } else {
            let ahead = std::mem::replace(&mut self.active, group.lanes);
            self.park(self.pc, State::Ready, ahead);
            self.pc = group.pc;
        }
        self.measure_active();
    }

    #[inline(always)]
    fn take_lowest(&mut self) -> Option<Group> {
        let index = self.waiting.iter().position(|group| group.pc == self.next_ready && group.state == State::Ready)?;
        let group = self.waiting.swap_remove(index);
        let ready = self.waiting.iter().filter(|group| group.state == State::Ready);
        self.next_ready = ready.map(|group| group.pc).min().unwrap_or(Pc::MAX);
        Some(group)
    }

    /// Makes other lanes active after the active ones have stopped, or says why there are none.
    fn pick(&mut self) -> Option<Pause> {
        loop {
            if self.waiting.is_empty() {
                return Some(Pause::Finished);
            }
            if let Some(group) = self.take_lowest() {
                self.pc = group.pc;
                self.activate(group.lanes);
                return None;
            }
            if !self.waiting.iter().any(|group| matches!(group.state, State::Yielded(_))) {
                self.break_deadlock();
            } else if let Some(pause) = self.spin.next_round() {
                self.active = Mask::default();
                return Some(pause);
            } else {
                for group in self.take_groups(|state| matches!(state, State::Yielded(_))) {
                    self.park(group.pc, State::Ready, group.lanes);
                }
            }
        }
    }
}
