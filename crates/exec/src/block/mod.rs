//! One thread block while it runs: its lanes move through the code together wherever they can.

mod barrier;
mod calls;
mod collective;
mod mask;
mod plain;
mod registers;
mod schedule;
mod shape;
mod spin;
mod warp;

use std::sync::Arc;

use cuvet_fault::Cause;

use crate::access::{Objects, Offsets};
use crate::code::{Code, Life, Pc, Reg, SiteId};
use crate::device::copies::Copies;
use crate::faults::{Faults, Witness};
use crate::footprint::Footprint;
use crate::grid::{Grid, MULTIPROCESSORS};
use crate::init::Taints;
use crate::race::Races;
use crate::{Launch, OutOfMemory};
use barrier::Barriers;
pub use mask::{MAX_WARPS, Mask, bits};
pub use plain::run_plainly;
pub use registers::{Form, Registers};
use schedule::Group;
pub use schedule::Pause;
pub use shape::{Extent, Linear, Shape};
use spin::Spin;
pub use warp::Party;

/// The state is used again for block after block of one launch.
pub struct Block<'a> {
    pub regs: Registers,
    /// The lanes that run now, and the box around them.
    pub active: Mask,
    pub extent: Extent,
    /// If the active lanes are just the block's first so many warps, their number, and otherwise 0.
    pub whole_warps: usize,
    /// Steps take the path that follows garbage through registers, or the portable one.
    pub careful: bool,
    pc: Pc,
    /// The other lanes that have not exited.
    waiting: Vec<Group>,
    /// The lowest place at which other lanes are ready to run.
    next_ready: Pc,
    alive: Mask,
    /// The extent and whole warps of the block, until a lane exits.
    complete: Option<(Extent, usize)>,
    barriers: Barriers,
    /// Each lane's stack of the registers that recursive calls have saved.
    saved: Vec<Vec<u64>>,
    pub spin: Spin,
    /// The block's number in grid order.
    pub ordinal: u64,

    pub code: &'a Code,
    pub launch: &'a Launch,
    pub shape: &'a Shape,
    pub grid: &'a Grid<'a>,
    pub objects: Objects,
    pub offsets: Offsets,
    pub taints: Taints,
    pub races: Races,
    pub footprint: Footprint,
    pub faults: Faults,
    pub copies: Copies,
}

impl<'a> Block<'a> {
    pub fn new(grid: &'a Grid<'a>, regs: Option<Registers>) -> Result<Box<Block<'a>>, OutOfMemory> {
        let mut block = Box::new(Block {
            regs: regs.map_or_else(|| Registers::new(grid.code, Arc::clone(&grid.shape)), Ok)?,
            active: Mask::default(),
            extent: Extent::default(),
            whole_warps: 0,
            careful: !grid.vectorised,
            pc: 0,
            waiting: Vec::new(),
            next_ready: Pc::MAX,
            alive: Mask::default(),
            complete: None,
            barriers: Barriers::default(),
            saved: Vec::new(),
            spin: Spin::default(),
            ordinal: 0,
            code: grid.code,
            launch: grid.launch,
            shape: &grid.shape,
            grid,
            objects: Objects::new(grid)?,
            offsets: Offsets::default(),
            taints: Taints::default(),
            races: Races::default(),
            footprint: Footprint::default(),
            faults: Faults::default(),
            copies: Copies::default(),
        });
        block.activate(grid.shape.all.clone());
        block.run_ops(&grid.code.prologue);
        Ok(block)
    }

    /// `batch` is the first of the blocks that were claimed with this one.
    pub fn start(&mut self, ordinal: u64, batch: u64) {
        self.ordinal = ordinal;
        self.note_start(batch);
        let known = self.code.block_registers;
        for (register, index) in known.index.into_iter().zip(self.grid.block_index(ordinal)) {
            self.regs.set_uniform(register, index.into());
        }
        self.regs.set_uniform(known.multiprocessor, ordinal % MULTIPROCESSORS);
        if self.complete.is_none() {
            self.alive = self.shape.all.clone();
            self.complete = Some((self.shape.extent(&self.alive), self.alive.leading_whole_warps()));
        }
        self.activate_all();
        self.pc = self.code.routines[0].entry;
        self.spin = Spin::default();
        self.barriers.clear();
        self.saved.clear();
        self.copies.clear();
        self.objects.reset();
        self.taints.clear();
        self.update_care();
    }

    #[inline(always)]
    fn activate(&mut self, lanes: Mask) {
        self.active = lanes;
        self.measure_active();
    }

    /// Makes all lanes active that have not exited.
    #[inline(always)]
    fn activate_all(&mut self) {
        self.active.clone_from(&self.alive);
        match self.complete {
            Some(known) => (self.extent, self.whole_warps) = known,
            None => self.measure_active(),
        }
    }

    #[inline(always)]
    fn measure_active(&mut self) {
        self.extent = self.shape.extent(&self.active);
        self.whole_warps = self.active.leading_whole_warps();
    }

    /// Whether the active lanes are all that have not exited.
    pub fn is_alone(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn update_care(&mut self) {
        self.careful = !self.grid.vectorised || !self.taints.is_empty();
    }

    /// Whether lanes that are not active still need their values of a register.
    /// If not, a step may overwrite all of it, and it can stay a formula under divergence.
    #[inline(always)]
    pub fn is_protected(&self, register: Reg) -> bool {
        !self.waiting.is_empty() && self.regs.slot(register).life != Life::Brief && self.is_needed_elsewhere(register)
    }

    #[inline(never)]
    fn is_needed_elsewhere(&self, register: Reg) -> bool {
        let info = &self.code.registers[register.index()];
        let bit = register.0.wrapping_sub(self.code.routines[info.routine as usize].registers.start);
        info.life == Life::Always
            || self.waiting.iter().any(|group| {
                let there = &self.code.blocks[group.pc as usize];
                if there.routine == info.routine { there.live.contains(bit) } else { info.life == Life::AcrossCalls }
            })
    }

    #[inline]
    pub fn get(&self, register: Reg, lane: usize) -> u64 {
        self.regs.get(register, lane)
    }

    /// Gives all active lanes one value.
    #[inline]
    pub fn assign(&mut self, register: Reg, value: u64) {
        if self.is_protected(register) {
            self.assign_each(register, |_, _| value);
        } else {
            self.regs.set_uniform(register, value);
        }
    }

    /// Gives each active lane a value of its own.
    pub fn assign_each(&mut self, register: Reg, mut value: impl FnMut(&mut Block, usize) -> u64) {
        for lane in self.active.clone().lanes() {
            let value = value(self, lane);
            self.regs.set(register, lane, value);
        }
    }

    pub fn witness(&self, site: SiteId, lane: usize) -> Witness {
        Witness { spot: self.spot(site, lane), block: self.ordinal, lane: Some(lane as u16) }
    }

    pub fn fault(&mut self, site: SiteId, lane: usize, cause: Cause) {
        let witness = self.witness(site, lane);
        self.faults.record(witness, cause, 1);
    }
}
