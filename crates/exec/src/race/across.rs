//! Races between blocks, on global memory. Each word keeps its writer, a reader and a strong access.

use cuvet_fault::AccessKind;
use rustc_hash::FxHashMap;

use super::flags::Flags;
use super::locations::Past;
use super::log::{Entry, Event, Log, Manner};
use super::verdict::{Side, conflict, report};
use crate::access::Places;
use crate::block::{Linear, Shape};
use crate::faults::Faults;
use crate::grid::Grid;

const PAGE: u64 = 4096;
/// A cell is a stamp's number above the digest of the value stored. Zero means no access.
const DIGEST_BITS: u32 = 8;
const MAX_STAMPS: usize = 1 << (32 - DIGEST_BITS);
const RECENT_STAMPS: usize = 64;

const WRITES: usize = 0;
const STRONG: usize = 1;
const READS: usize = 2;

/// An access by some lanes of a block.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    manner: Manner,
    block: u64,
    moment: u64,
    who: Who,
}

#[derive(Clone, Copy, PartialEq)]
enum Who {
    Lane(u16),
    /// The lowest lane from `first` on whose address this formula gives, in its low 32 bits.
    Formula {
        base: u32,
        dx: u32,
        dy: u32,
        first: u16,
    },
    Unknown,
}

impl Stamp {
    fn lane(&self, address: u64, shape: &Shape) -> Option<u16> {
        match self.who {
            Who::Lane(lane) => Some(lane),
            Who::Formula { base, dx, dy, first } => {
                let (places, start) = (
                    Linear { base: base.into(), dx: dx.into(), dy: dy.into() },
                    address as u32 & !u32::from(self.manner.size - 1),
                );
                let is_there = |lane: &usize| places.at(shape, *lane) as u32 == start;
                let guess = start
                    .wrapping_sub(base)
                    .checked_div(dx)
                    .map(|lane| lane as usize)
                    .filter(|&lane| lane < shape.lanes);
                guess
                    .filter(is_there)
                    .or_else(|| (usize::from(first)..shape.lanes).find(is_there))
                    .map(|lane| lane as u16)
            }
            Who::Unknown => None,
        }
    }
}

struct Page {
    /// The logarithm of the bytes that a cell stands for: a word, until an access parts one.
    grain: u32,
    /// By class. Each is empty until it is used.
    cells: [Vec<u32>; 3],
    /// By offset, the digests of stores that are smaller than the cells which they filled together.
    small_digests: Vec<u8>,
}

impl Page {
    /// Gives each byte a cell.
    #[cold]
    fn refine(&mut self, stamps: &[Stamp]) {
        let copies = 1 << std::mem::take(&mut self.grain);
        for cells in &mut self.cells {
            *cells = cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, copies)).collect();
        }
        let small_digests = std::mem::take(&mut self.small_digests);
        for (offset, cell) in self.cells[WRITES].iter_mut().enumerate().filter(|(_, cell)| **cell != 0) {
            let size = usize::from(stamps[(*cell >> DIGEST_BITS) as usize - 1].manner.size);
            if size < copies {
                *cell |= u32::from(small_digests[offset / size * size]);
            }
        }
    }
}

pub struct Across {
    pages: Vec<Page>,
    page_numbers: FxHashMap<u64, usize>,
    last_page: (u64, usize),
    stamps: Vec<Stamp>,
    /// By site, the last stamp's number, so that a loop over single words does not make one for each.
    recent: [u32; RECENT_STAMPS],
    /// The block whose accesses come in now. All cells from this value on are its own.
    current: (u64, u32),
    flags: Flags,
    pub found: Faults,
    pub overflowed: bool,
}

impl Default for Across {
    fn default() -> Across {
        let (pages, page_numbers, stamps, flags, found) = Default::default();
        Across {
            pages,
            page_numbers,
            last_page: (u64::MAX, 0),
            stamps,
            recent: [0; _],
            current: (u64::MAX, 0),
            flags,
            found,
            overflowed: false,
        }
    }
}

/// Says whether a lane is ordered after an access. There is none if blocks have no way to communicate.
pub type Ordering<'a> = Option<&'a dyn Fn(Past, usize) -> bool>;

/// The step that is being checked.
struct Visit<'a> {
    entry: &'a Entry,
    digests: &'a [u8],
    class: usize,
    /// The cell for it, without the digest.
    cell: u32,
    ordered: Ordering<'a>,
    grid: &'a Grid<'a>,
}

impl Across {
    /// Checks the global accesses of a log whose blocks cannot communicate.
    pub fn check_all(&mut self, log: &Log, grid: &Grid) {
        for events in log.events.split(|event| matches!(event, Event::Settled)) {
            // Writes go first, so that a block's reads of what it also writes need no cells.
            for reading in [false, true] {
                for event in events {
                    match event {
                        Event::Access(entry) if !entry.shared && (entry.manner.kind == AccessKind::Read) == reading => {
                            self.check(entry, log, 0, None, grid);
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    pub fn check(&mut self, entry: &Entry, log: &Log, moment: u64, ordered: Ordering, grid: &Grid) {
        if self.stamps.len() + 1 >= MAX_STAMPS {
            self.overflowed = true;
            return;
        }
        let next = self.stamps.len() as u32 + 1;
        if self.current.0 != entry.block {
            self.current = (entry.block, next << DIGEST_BITS);
        }
        if ordered.is_some() && entry.manner.order.is_strong() {
            self.flags.note(entry, next - 1);
        }
        let reach = log.reach(entry, &grid.shape);
        let who = match (reach.lanes.span(), entry.places) {
            ((first, last), _) if first == last => Who::Lane(first as u16),
            ((first, _), Places::Linear(Linear { base, dx, dy })) if dx != 0 || ordered.is_none() => {
                Who::Formula { base: base as u32, dx: dx as u32, dy: dy as u32, first: first as u16 }
            }
            _ => Who::Unknown,
        };
        let stamp = Stamp { manner: entry.manner, block: entry.block, moment, who };
        let recent = &mut self.recent[entry.manner.spot.site.0 as usize % RECENT_STAMPS];
        if self.stamps.get((*recent as usize).wrapping_sub(1)) != Some(&stamp) {
            *recent = next;
            self.stamps.push(stamp);
        }
        let class = match entry.manner.kind {
            _ if entry.manner.order.is_strong() => STRONG,
            AccessKind::Read => READS,
            _ => WRITES,
        };
        let visit = Visit { entry, digests: log.digests(entry), class, cell: *recent << DIGEST_BITS, ordered, grid };
        let mut used = false;
        reach.for_each_run(|mut address, len, lane| {
            let (start, end) = (address, address + len);
            while address < end {
                let len = end.min((address / PAGE + 1) * PAGE) - address;
                used |= self.check_run(&visit, address, len, lane + ((address - start) / reach.size) as usize);
                address += len;
            }
        });
        if !used && self.stamps.len() as u32 == next {
            self.stamps.pop();
        }
    }

    /// Checks a run inside one page, whose lanes count up from `lane`. Says whether a cell took the stamp.
    #[inline]
    fn check_run(&mut self, visit: &Visit, address: u64, len: u64, lane: usize) -> bool {
        let size = visit.entry.manner.size.trailing_zeros();
        if self.last_page.0 != address / PAGE {
            let index = *self.page_numbers.entry(address / PAGE).or_insert(self.pages.len());
            if index == self.pages.len() {
                self.pages.push(Page { grain: 2, cells: Default::default(), small_digests: Vec::new() });
            }
            self.last_page = (address / PAGE, index);
        }
        let page = &mut self.pages[self.last_page.1];
        if page.grain > 0 && !(address | len).is_multiple_of(4) {
            page.refine(&self.stamps);
        }
        let start = ((address % PAGE) >> page.grain) as usize;
        let (range, own) = (start..start + (len >> page.grain) as usize, self.current.1);
        let is_foreign = |cells: &Vec<u32>| {
            cells
                .get(range.clone())
                .is_some_and(|cells| cells.iter().fold(false, |any, cell| any | (cell.wrapping_sub(1) < own - 1)))
        };
        let rivals = if visit.entry.manner.kind == AccessKind::Read { &page.cells[..READS] } else { &page.cells[..] };
        let contested = rivals.iter().any(is_foreign);
        if contested || visit.class == STRONG || visit.ordered.is_some() && is_foreign(&page.cells[visit.class]) {
            if page.grain > 0 && (size < page.grain || !page.small_digests.is_empty()) {
                page.refine(&self.stamps);
                return self.check_cells(visit, address, start * 4..range.end * 4, lane);
            }
            return self.check_cells(visit, address, range, lane);
        }
        let all_set = |cells: &Vec<u32>| {
            cells.get(range.clone()).is_some_and(|cells| cells.iter().fold(true, |all, &cell| all & (cell != 0)))
        };
        let keeps_first = visit.ordered.is_none() && visit.class != WRITES;
        if keeps_first && visit.class == READS && (all_set(&page.cells[WRITES]) || all_set(&page.cells[READS])) {
            return false;
        }
        let grain = page.grain;
        if size < grain && !visit.digests.is_empty() {
            page.small_digests.resize(PAGE as usize, 0);
            let (kept, digests) =
                (&mut page.small_digests[(address % PAGE) as usize..][..len as usize], &visit.digests[lane..]);
            match size {
                0 => kept.copy_from_slice(&digests[..kept.len()]),
                _ => kept.chunks_mut(2).zip(digests).for_each(|(kept, &digest)| kept[0] = digest),
            }
        }
        let cells = &mut cells_of(page, visit.class)[range];
        if keeps_first {
            cells.iter_mut().for_each(|cell| *cell = if *cell == 0 { visit.cell } else { *cell });
        } else if visit.digests.is_empty() || size < grain {
            cells.fill(visit.cell);
        } else if size == grain {
            cells
                .iter_mut()
                .zip(&visit.digests[lane..])
                .for_each(|(cell, &digest)| *cell = visit.cell | u32::from(digest));
        } else {
            let lanes = cells.chunks_mut(1 << (size - grain)).zip(&visit.digests[lane..]);
            lanes.for_each(|(cells, &digest)| cells.fill(visit.cell | u32::from(digest)));
        }
        true
    }

    #[inline(never)]
    fn check_cells(&mut self, visit: &Visit, start: u64, range: std::ops::Range<usize>, first_lane: usize) -> bool {
        let (page, entry, shape) = (&mut self.pages[self.last_page.1], visit.entry, &*visit.grid.shape);
        let mut used = false;
        for (count, index) in (0..).zip(range) {
            let address = start + (count << page.grain);
            let lane = first_lane + ((address - start) / u64::from(entry.manner.size)) as usize;
            let side = Side {
                manner: entry.manner,
                block: entry.block,
                lane: Some(lane as u16),
                digest: visit.digests.get(lane).copied().unwrap_or(0),
            };
            let mut replaces = true;
            for (class, cells) in page.cells.iter().enumerate() {
                let Some(&cell) = cells.get(index).filter(|&&cell| cell != 0) else { continue };
                let old = &self.stamps[(cell >> DIGEST_BITS) as usize - 1];
                let mut other = Side { manner: old.manner, block: old.block, lane: None, digest: cell as u8 };
                let race = conflict(&other, &side, false).filter(|_| old.block != entry.block);
                let mut follows = old.block == entry.block;
                if !follows && (race.is_some() || class == visit.class && visit.ordered.is_some()) {
                    other.lane = old.lane(address, shape);
                    let past = Past { block: old.block, lane: other.lane, moment: old.moment };
                    follows = race.is_some() && self.flags.frees(&other, cell >> DIGEST_BITS, entry.block)
                        || visit.ordered.is_some_and(|ordered| ordered(past, lane));
                }
                // One report for an access, at its first cell that the other covers.
                let starts_here = address.is_multiple_of(old.manner.size.min(entry.manner.size).into());
                if let Some(excuse) = race.filter(|_| !follows && starts_here) {
                    report(&mut self.found, visit.grid, address, &other, &side, excuse);
                }
                if class == visit.class {
                    // Whoever has seen a strong write is ordered after it, fence or not.
                    let (was_read, is_read) =
                        (old.manner.kind == AccessKind::Read, entry.manner.kind == AccessKind::Read);
                    replaces = if old.block == entry.block {
                        was_read || !is_read
                    } else {
                        follows || entry.manner.observes || was_read && !is_read
                    };
                }
            }
            if replaces {
                cells_of(page, visit.class)[index] = visit.cell | u32::from(side.digest);
                used = true;
            }
        }
        used
    }
}

#[inline]
fn cells_of(page: &mut Page, class: usize) -> &mut [u32] {
    if page.cells[class].is_empty() {
        page.cells[class] = vec![0; (PAGE >> page.grain) as usize];
    }
    &mut page.cells[class]
}
