//! Decides when lanes run a solo, and carries their state into its frame and back.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::ThreadBlock;
use super::scheduler::State;
use crate::code::{Access, Action, Intrinsic, Pc, Reg};
use crate::solo::{Bundle, Frame, Helpers, Region, Solo, Stop, Window};

/// A loop with more active lanes is faster in the interpreter.
const MOST_LANES: usize = 8;
/// About so many lanes share a step of the interpreter in a recursion, however many have entered it.
const LANES_IN_STEP: usize = 6;
/// Costs, in steps of machine code.
const INTERPRETED_STEP: i64 = 16;
const HELPED_STEP: i64 = 50;
const ENTRY: i64 = 120;
const ENTRY_PER_VALUE: i64 = 5;
/// How much of its gains a block may lose again before it pauses its solos.
const MOST_CREDIT: i64 = 1 << 14;
/// Pauses count back edges and calls. They are prime, so that nested loops each come up.
const PAUSES: [u32; 4] = [31, 251, 2039, 16381];
/// So many back edges pass between two looks at the world outside.
const FUEL: u32 = 1 << 13;
const STACK: usize = 1 << 13;

const HELPERS: Helpers = Helpers { run_step, refuel };

/// What a block keeps from one solo to the next.
#[derive(Default)]
pub(super) struct Soloist {
    /// Counts down to the next try.
    pause: u32,
    /// Indexes [`PAUSES`].
    losses: usize,
    credit: i64,
    is_busy: bool,
    spent_fuel: u32,
    registers: Vec<u64>,
    windows: Vec<Window>,
    stack: Vec<u64>,
}

/// One lane's run of a solo. Its frame comes first, so that a helper gets from that to the rest.
#[repr(C)]
struct Run<'r, 'a> {
    frame: Frame,
    block: &'r mut ThreadBlock<'a>,
    region: &'r Region,
    lane: usize,
    /// How many lanes would share each step in the interpreter.
    company: usize,
    helped: i64,
    panic: Option<Box<dyn Any + Send>>,
}

impl ThreadBlock<'_> {
    /// The active lanes are about to go to `entry`, by a back edge or a call. Gives what [`ThreadBlock::leave`] does.
    #[inline(always)]
    pub(super) fn go_to_start(&mut self, entry: Pc) -> Option<Pc> {
        match self.soloist.pause.checked_sub(1) {
            Some(pause) => {
                self.soloist.pause = pause;
                Some(entry)
            }
            None => self.try_solo(entry),
        }
    }

    #[inline(never)]
    fn try_solo(&mut self, entry: Pc) -> Option<Pc> {
        let (code, lanes) = (self.code, self.active.count());
        self.soloist.pause = PAUSES[self.soloist.losses];
        let start = code.starts.get(&entry).filter(|start| start.latch.is_none() || lanes <= MOST_LANES);
        let Some(start) = start.filter(|_| self.grid.vectorised && !self.soloist.is_busy && self.may_go_alone()) else {
            return Some(entry);
        };
        let solo = start.warm(PAUSES[0], entry, code, HELPERS);
        let Some(solo) = solo.filter(|solo| lanes == 1 || solo.region.ignores_order) else { return Some(entry) };
        let company = if start.latch.is_some() { lanes } else { lanes.min(LANES_IN_STEP) };

        self.soloist.is_busy = true;
        let next = match lanes {
            1 => self.run_solo(solo, self.active.span().0, company),
            _ => self.run_in_turns(solo, company),
        };
        let soloist = &mut self.soloist;
        soloist.is_busy = false;
        if soloist.credit < 0 {
            (soloist.credit, soloist.losses) = (0, (soloist.losses + 1).min(PAUSES.len() - 1));
        } else {
            (soloist.pause, soloist.losses) = (0, 0);
        }
        next
    }

    fn may_go_alone(&self) -> bool {
        self.checks.taints.is_empty() && !self.checks.taints.has_saved() && !self.grid.is_aborted()
    }

    fn run_in_turns(&mut self, solo: &Solo, company: usize) -> Option<Pc> {
        let (entry, lanes) = (solo.region.entry, self.active.clone());
        self.scheduler.park(entry, State::Ready, lanes.clone());
        for lane in lanes.lanes() {
            let pays = self.soloist.credit > -MOST_CREDIT;
            if !pays || !self.may_go_alone() || !self.scheduler.single_out(entry, lane, &mut self.active) {
                break;
            }
            if let Some(next) = self.run_solo(solo, lane, company) {
                self.scheduler.park(next, State::Ready, self.active.clone());
            }
        }
        None
    }

    /// `lane` must be the only active one.
    fn run_solo(&mut self, solo: &Solo, lane: usize, company: usize) -> Option<Pc> {
        let (code, region, soloist) = (self.code, &solo.region, &mut self.soloist);
        soloist.registers.resize(code.registers.len(), 0);
        soloist.windows.resize(code.accesses + region.bundles.len(), Window::EMPTY);
        let height = self.saved.height(lane);
        if code.routines.len() > 1 {
            soloist.stack.resize(soloist.stack.len().max(height + STACK), 0);
            self.saved.read(lane, &mut soloist.stack[..height]);
        }
        region.inputs.iter().for_each(|&it| soloist.registers[it.index()] = self.regs.get(it, lane));
        let stack = soloist.stack.as_mut_ptr_range();
        let frame = Frame {
            registers: soloist.registers.as_mut_ptr(),
            windows: soloist.windows.as_mut_ptr(),
            top: stack.start.wrapping_add(height),
            limit: stack.end,
            fuel: (FUEL - soloist.spent_fuel).into(),
            steps: 0,
            has_stored: false,
        };
        let mut run = Run { frame, block: self, region, lane, company, helped: 0, panic: None };
        run.open_windows();
        // SAFETY: the frame has a place for each register and access of the code, and it starts a `Run`, as `HELPERS` need.
        let stop = unsafe { solo.native.run((&raw mut run).cast()) };
        run.finish(stop);

        if stop.index == 0 {
            return Some(stop.pc);
        }
        self.scheduler.pc = stop.pc;
        let block = &code.blocks[stop.pc as usize];
        block.ops[stop.index as usize..].iter().for_each(|op| self.run_op(op));
        self.leave(block)
    }
}

impl Run<'_, '_> {
    fn slot(&mut self, register: Reg) -> &mut u64 {
        assert!(register.index() < self.block.code.registers.len());
        // SAFETY: the frame has a place for each register, and the machine code is not running.
        unsafe { &mut *self.frame.registers.add(register.index()) }
    }

    fn give_back(&mut self, registers: &[Reg]) {
        let region = self.region;
        for &register in registers.iter().filter(|it| region.written.contains(it.index())) {
            let value = *self.slot(register);
            match self.block.is_protected(register) {
                true => self.block.regs.set(register, self.lane, value),
                false => self.block.regs.set_uniform(register, value),
            }
        }
    }

    fn open_window(&mut self, access: &Access) {
        let target = &self.block.objects.recent[access.index as usize].target;
        let is_closed = self.block.is_watched(access, target);
        let window = if is_closed { Window::EMPTY } else { Window::onto(target, access, self.lane) };
        // SAFETY: the frame has a window for each of the accesses that `recent` has.
        unsafe { self.frame.windows.add(access.index as usize).write(window) };
    }

    fn open_windows(&mut self) {
        let region = self.region;
        region.accesses.iter().for_each(|access| self.open_window(access));
        self.open_bundles(|_| true);
    }

    fn open_bundles(&mut self, is_chosen: impl Fn(&Bundle) -> bool) {
        let (accesses, bundles) = (self.block.code.accesses, &self.region.bundles);
        // SAFETY: the frame has that many windows, and the machine code is not running.
        let all = unsafe { std::slice::from_raw_parts_mut(self.frame.windows, accesses + bundles.len()) };
        let (single, joint) = all.split_at_mut(accesses);
        for (window, bundle) in joint.iter_mut().zip(bundles).filter(|(_, bundle)| is_chosen(bundle)) {
            *window = bundle.window(single);
        }
    }

    fn run_step(&mut self, pc: Pc, index: u32) -> bool {
        let (op, region) = (&self.block.code.blocks[pc as usize].ops[index as usize], self.region);
        self.helped += 1;
        self.block.scheduler.pc = pc;
        self.give_back(&op.step.sources);
        if !matches!(op.step.action, Action::Compute(_)) {
            self.give_back(&region.witnesses);
        }
        self.block.run_op(op);
        op.step.results.iter().for_each(|&it| *self.slot(it) = self.block.get(it, self.lane));
        match &op.step.action {
            Action::Load(access) | Action::Store(access) => {
                self.open_window(access);
                self.open_bundles(|bundle| bundle.pc == pc && bundle.base == op.a);
            }
            // A shadow that was complete is no longer.
            Action::Intrinsic(Intrinsic::OpenFrame) => self.open_windows(),
            _ => {}
        }
        self.block.checks.taints.is_empty()
    }

    /// Books what has happened since the last call, and says whether solos still pay.
    fn settle(&mut self, cost: i64) -> bool {
        if std::mem::take(&mut self.frame.has_stored) {
            self.block.spin.note_progress();
        }
        let (steps, helped) = (std::mem::take(&mut self.frame.steps) as i64, std::mem::take(&mut self.helped));
        let gain = steps * INTERPRETED_STEP / self.company as i64 - steps - helped * HELPED_STEP - cost;
        self.block.soloist.credit = (self.block.soloist.credit + gain).min(MOST_CREDIT);
        self.block.soloist.credit >= 0
    }

    fn refuel(&mut self, latch: Pc) -> bool {
        self.frame.fuel = FUEL.into();
        let (pays, is_patient) = (self.settle(0), self.block.spin.pass_iterations(FUEL));
        pays && is_patient && !self.block.poll_environment(self.block.code.blocks[latch as usize].last.site)
    }

    fn finish(mut self, stop: Stop) {
        if let Some(panic) = self.panic.take() {
            resume_unwind(panic);
        }
        let region = self.region;
        self.give_back(&region.outputs);
        if stop.index != 0 {
            self.give_back(&region.brief);
        }
        self.settle(ENTRY + ENTRY_PER_VALUE * (region.inputs.len() + region.accesses.len()) as i64);
        let ThreadBlock { soloist, saved, shape, .. } = self.block;
        soloist.spent_fuel = FUEL - self.frame.fuel as u32;
        let height = (self.frame.top.addr() - soloist.stack.as_ptr().addr()) / size_of::<u64>();
        saved.write(self.lane, shape.lanes, &soloist.stack[..height]);
    }

    /// A panic cannot unwind through the machine code, so it ends the solo and goes on from there.
    ///
    /// # Safety
    /// The frame must be that of a `Run` whose machine code is waiting.
    unsafe fn help(frame: *mut Frame, work: impl FnOnce(&mut Run) -> bool) -> bool {
        // SAFETY: the caller vouches for the frame, which is the run's first field.
        let run = unsafe { &mut *frame.cast::<Run>() };
        catch_unwind(AssertUnwindSafe(|| work(run))).map_err(|panic| run.panic = Some(panic)).unwrap_or(false)
    }
}

unsafe extern "sysv64" fn run_step(frame: *mut Frame, pc: Pc, index: u32) -> bool {
    // SAFETY: machine code passes the frame that `run_solo` gave it.
    unsafe { Run::help(frame, |run| run.run_step(pc, index)) }
}

unsafe extern "sysv64" fn refuel(frame: *mut Frame, latch: Pc) -> bool {
    // SAFETY: as above.
    unsafe { Run::help(frame, |run| run.refuel(latch)) }
}
