//! Races among the lanes of one block, between two of its barriers.

use cuvet_fault::AccessKind;
use rustc_hash::FxHashMap;

use super::locations::Past;
use super::log::Manner;
use super::verdict::{Side, conflict, report};
use crate::code::Order;
use crate::faults::Faults;
use crate::grid::Grid;

/// Past this many places or steps in one interval, the oldest history is dropped.
const CAPACITY: usize = 1 << 18;

/// The last accesses of each place that needed a close look.
#[derive(Default)]
pub struct Within {
    cells: Cells,
    steps: Vec<(Manner, u64)>,
}

/// A cell for each address that has been asked for. Neighbouring addresses share one look-up in the map.
#[derive(Default)]
struct Cells {
    lines: FxHashMap<u64, usize>,
    /// The number of the line that was used last, and its index.
    recent: Option<(u64, usize)>,
    /// For each byte of each line, one more than the index of its cell, or 0.
    slots: Vec<[u32; LINE]>,
    cells: Vec<Cell>,
}

const LINE: usize = 64;

impl Cells {
    #[inline]
    fn at(&mut self, address: u64) -> &mut Cell {
        let number = address / LINE as u64;
        let line = match self.recent {
            Some((recent, line)) if recent == number => line,
            _ => *self.lines.entry(number).or_insert_with(|| {
                self.slots.push([0; LINE]);
                self.slots.len() - 1
            }),
        };
        self.recent = Some((number, line));
        let slot = &mut self.slots[line][address as usize % LINE];
        if *slot == 0 {
            self.cells.push(Cell::default());
            *slot = self.cells.len() as u32;
        }
        &mut self.cells[*slot as usize - 1]
    }

    fn len(&self) -> usize {
        self.cells.len()
    }

    fn clear(&mut self) {
        // Clearing a map costs by capacity, which one long interval must not leave large for all later ones.
        self.lines.clear();
        self.lines.shrink_to(self.slots.len() * 4);
        self.recent = None;
        self.slots.clear();
        self.cells.clear();
    }
}

/// Two accesses of each class: plain write, strong write, plain read and strong read.
type Cell = [[Mark; 2]; 4];

#[derive(Clone, Copy, Default)]
struct Mark {
    /// One more than an index into the steps, or 0 for no access.
    step: u32,
    lane: u16,
    digest: u8,
}

const STRONG_WRITES: usize = 1;

impl Within {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.steps.clear();
            self.cells.clear();
        }
    }

    /// Comes before the lanes of a step are checked.
    pub fn begin_step(&mut self, manner: Manner, moment: u64) {
        if self.cells.len() > CAPACITY || self.steps.len() > CAPACITY {
            self.clear();
        }
        self.steps.push((manner, moment));
    }

    /// `place` is an address, the logarithm of the object's grain, and whether it is in shared memory.
    pub fn check(
        &mut self,
        side: &Side,
        place: (u64, u32, bool),
        ordered: impl Fn(Past) -> bool,
        found: &mut Faults,
        grid: &Grid,
    ) {
        let ((address, grain, shared), manner) = (place, side.manner);
        let mark = Mark { step: self.steps.len() as u32, lane: side.lane.unwrap_or(0), digest: side.digest };
        let class = usize::from(manner.kind == AccessKind::Read) * 2 + usize::from(manner.order != Order::Weak);
        let past =
            |old: &Mark| Past { block: side.block, lane: Some(old.lane), moment: self.steps[old.step as usize - 1].1 };
        let mut reported = [0; 8];
        for address in (address..address + u64::from(manner.size)).step_by(1 << grain) {
            let cell = self.cells.at(address);
            let rivals = if manner.kind == AccessKind::Read { &cell[..2] } else { &cell[..] };
            for (old, reported) in rivals
                .as_flattened()
                .iter()
                .zip(&mut reported)
                .filter(|(old, _)| old.step != 0 && old.lane != mark.lane)
            {
                let other = Side {
                    manner: self.steps[old.step as usize - 1].0,
                    lane: Some(old.lane),
                    digest: old.digest,
                    ..*side
                };
                if let Some(excuse) = conflict(&other, side, shared)
                    && !ordered(past(old))
                    && std::mem::replace(reported, old.step) != old.step
                {
                    report(found, grid, address, &other, side, excuse);
                }
            }
            // Whoever has seen a strong write is ordered after it, fence or not.
            if manner.observes {
                cell[STRONG_WRITES] = Default::default();
            }
            let [first, second] = &mut cell[class];
            *if first.step == 0 || ordered(past(first)) { first } else { second } = mark;
        }
    }
}
