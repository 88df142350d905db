//! One thread block while it runs: its lanes move through the code together wherever they can.

mod barrier;
mod calls;
mod cluster;
mod collective;
mod deadlock;
mod mask;
mod plain;
mod registers;
mod run;
mod scheduler;
mod shape;
mod solo;
mod spin;
mod view;
mod warp;

use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use cuvet_fault::Cause;

use crate::access::{Objects, Scratch};
use crate::code::{KernelCode, Life, Reg, SiteId};
use crate::device::copies::Copies;
use crate::faults::{Faults, Variant, Witness};
use crate::footprint::Footprint;
use crate::grid::{Grid, MULTIPROCESSORS};
use crate::init::{InitCheck, Taints};
use crate::overlap::OverlapLog;
use crate::race::RaceCheck;
use crate::{Launch, OutOfMemory};
use barrier::Barriers;
use calls::SavedRegisters;
pub use calls::caller_saved;
use cluster::Arrivals;
pub use mask::{MAX_WARPS, Mask, bits};
pub use plain::run_plainly;
pub use registers::{Form, Registers, Values};
pub use run::Pause;
use scheduler::{Active, Scheduler};
pub use shape::{Extent, Linear, Shape};
use solo::Soloist;
use spin::Spin;
pub use view::BlockView;
pub use warp::Party;

/// Holds a block's parts together. It is used again for block after block of one launch.
pub struct ThreadBlock<'a> {
    pub grid: &'a Grid<'a>,
    /// Three parts of the grid that steps need at hand.
    pub code: &'a KernelCode,
    pub launch: &'a Launch,
    pub shape: &'a Shape,
    /// The block's number in grid order.
    pub ordinal: u64,
    /// Only a quick launch has limits on time.
    pub started: Option<std::time::Instant>,

    pub regs: Registers,
    saved: SavedRegisters,
    pub scratch: Scratch,

    pub active: Active,
    scheduler: Scheduler<'a>,
    barriers: Barriers,
    arrivals: Arrivals,
    pub spin: Spin,
    soloist: Soloist,

    pub objects: Objects<'a>,
    pub copies: Copies,

    pub checks: Checks<'a>,
    pub faults: Faults,
}

/// The state of the checks that watch a block. They are told of events, and never change what the block computes.
pub struct Checks<'a> {
    pub taints: Taints,
    pub races: RaceCheck<'a>,
    pub footprint: Footprint,
    pub overlap: OverlapLog,
}

impl<'a> ThreadBlock<'a> {
    pub fn new(grid: &'a Grid<'a>, regs: Option<Registers>) -> Result<Box<ThreadBlock<'a>>, OutOfMemory> {
        let mut block = Box::new(ThreadBlock {
            grid,
            code: grid.code,
            launch: grid.launch,
            shape: &grid.shape,
            ordinal: 0,
            started: None,
            regs: regs.map_or_else(|| Registers::new(grid.code, Arc::clone(&grid.shape)), Ok)?,
            saved: SavedRegisters::default(),
            scratch: Scratch::default(),
            active: Active::all(&grid.shape),
            scheduler: Scheduler::new(&grid.shape),
            barriers: Barriers::default(),
            arrivals: Arrivals::default(),
            spin: Spin::default(),
            soloist: Soloist::default(),
            objects: Objects::new(grid)?,
            copies: Copies::default(),
            checks: Checks {
                taints: Taints::default(),
                races: RaceCheck::new(grid),
                footprint: Footprint::default(),
                overlap: OverlapLog::default(),
            },
            faults: Faults::default(),
        });
        grid.code.prologue.iter().for_each(|op| block.run_op(op));
        Ok(block)
    }

    /// `batch` is the first of the blocks that were claimed with this one.
    pub fn start(&mut self, ordinal: u64, batch: u64) {
        self.ordinal = ordinal;
        self.started = self.launch.quick.then(std::time::Instant::now);
        let known = self.code.block_registers;
        for (register, index) in known.index.into_iter().zip(self.grid.block_index(ordinal)) {
            self.regs.set_uniform(register, index.into());
        }
        if self.grid.pack > 1 {
            // In rows of one lane `dx` changes no value, and this one lets the formula count as flat.
            let (base, dx) = (self.get(known.index[0], 0), u64::from(self.shape.width == 1));
            self.regs.set_linear(known.index[0], Linear { base, dx, dy: 1 });
        }
        self.regs.set_uniform(known.multiprocessor, ordinal % MULTIPROCESSORS);
        self.scheduler.start(self.code.routines[0].entry, &mut self.active);
        self.spin = Spin::new(self.grid.launch.is_hurried);
        self.barriers.clear();
        self.saved.clear();
        self.copies.clear();
        self.objects.reset(ordinal);
        self.enter_cluster();
        self.checks.taints.clear();
        self.checks.overlap.start_block(self.launch);
        self.checks.races.start(ordinal, batch);
    }

    /// The check for uninitialised values, ready to take an event.
    #[inline(always)]
    pub fn init_check(&mut self) -> InitCheck<'_> {
        let block = BlockView {
            grid: self.grid,
            ordinal: self.ordinal,
            regs: &self.regs,
            active: &self.active,
            scheduler: &self.scheduler,
            listed: &self.scratch.listed,
        };
        InitCheck::new(block, &mut self.checks.taints, &mut self.faults)
    }

    /// Whether lanes that are not active still need their values of a register.
    /// If not, a step may overwrite all of it, and it can stay a formula under divergence.
    #[inline(always)]
    pub fn is_protected(&self, register: Reg) -> bool {
        !self.scheduler.is_converged()
            && self.regs.slot(register).life != Life::Brief
            && self.scheduler.needs(register, self.code)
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
    pub fn assign_each(&mut self, register: Reg, mut value: impl FnMut(&mut ThreadBlock, usize) -> u64) {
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
        if matches!(cause, Cause::Assert { .. }) {
            self.note_fault(witness, discriminant(&cause), 1, || cause);
        } else {
            self.faults.record(witness, cause, 1);
        }
    }

    /// For a lane that is running. `cause` is asked only for the first thread in grid order.
    pub fn note_fault(
        &mut self,
        witness: Witness,
        kind: Discriminant<Cause>,
        count: u64,
        cause: impl FnOnce() -> Cause,
    ) {
        let mut faults = std::mem::take(&mut self.faults);
        faults.note(witness, Some(kind), Variant::Only, count, || Some(self.with_locals(witness, cause())));
        self.faults = faults;
    }
}
