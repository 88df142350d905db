//! The objects that a call names, and which of their bytes.

use std::ops::Range;
use std::sync::Arc;

use cuvet_host::pages::PAGE;
use cuvet_ops::{Address, Handle, Launch, MemoryKind, Pitched, Place};
use smallvec::SmallVec;

use super::history::{Action, Ranges};
use crate::checker::Case;
use crate::ledger::{Allocation, Ledger, Source};
use crate::record::argument_words;

/// A copy of more rows than this, with gaps between them, is not compared with other work.
const MOST_ROWS: u64 = 1 << 22;

/// How the host reaches an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HostView {
    None,
    /// Through pages that hold nothing else, and that the device does not go through.
    OwnPages,
    /// Through pages that may hold anything else, as the program's own do when it registers them.
    SharedPages,
}

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub bytes: Range<u64>,
    pub view: HostView,
    pub is_variable: bool,
    pub context: Option<Handle>,
}

impl Object {
    pub fn of(allocation: &Allocation) -> Object {
        let has_pages = allocation.is_host_visible() && allocation.base.is_multiple_of(PAGE);
        Object {
            bytes: allocation.base..allocation.limit(),
            view: if has_pages { HostView::OwnPages } else { HostView::None },
            is_variable: allocation.source == Source::Variable,
            context: allocation.context,
        }
    }

    pub fn at(ledger: &Ledger, address: Address) -> Option<Object> {
        let allocated = |block: &Allocation| match ledger.packs_blocks && block.is_host_visible() {
            true => Object { view: HostView::SharedPages, ..Object::of(block) },
            false => Object::of(block),
        };
        ledger.live_at(address).map(allocated).or_else(|| {
            let (&start, &(size, ..)) = ledger.registered.range(..=address).next_back()?;
            let bytes = Some(start..start + size).filter(|bytes| bytes.contains(&address))?;
            Some(Object { bytes, view: HostView::SharedPages, is_variable: false, context: None })
        })
    }

    pub fn is_shared(&self) -> bool {
        self.view != HostView::None
    }
}

/// The bytes of one object that an operation uses.
pub(super) struct Operand {
    pub object: Object,
    pub action: Action,
    /// `None` if there are too many rows to list.
    pub ranges: Option<Ranges>,
}

pub(super) type Operands = SmallVec<[Operand; 2]>;

impl Operand {
    pub fn whole(object: Object, action: Action) -> Operand {
        Operand { ranges: Some(Arc::new([object.bytes.clone()])), object, action }
    }

    /// One end of a copy or fill, with the kind of its memory: `None` for pageable memory.
    pub fn at(case: &Case, place: Place, extent: [u64; 3], action: Action) -> (Option<MemoryKind>, Option<Operand>) {
        match place {
            Place::Linear(linear) => {
                let ledger = case.ledger();
                let Some(object) = Object::at(&ledger, linear.start()) else { return (None, None) };
                let kind = ledger.live_at(linear.start()).map_or(MemoryKind::Pinned, |allocation| allocation.kind);
                drop(ledger);
                (Some(kind), Some(Operand { object, action, ranges: rows(linear, extent) }))
            }
            Place::Symbol { symbol, offset } => {
                let operand = case.device().symbol(symbol).map(|variable| {
                    let ranges = rows(Pitched { offset, ..Pitched::rows(variable.address, extent[0]) }, extent);
                    let bytes = variable.address..variable.address + variable.size;
                    let object = Object { bytes, view: HostView::None, is_variable: true, context: None };
                    Operand { object, action, ranges }
                });
                (Some(MemoryKind::Device), operand)
            }
            Place::Array { .. } => (Some(MemoryKind::Device), None),
        }
    }
}

fn rows(rows: Pitched, extent @ [width, height, depth]: [u64; 3]) -> Option<Ranges> {
    let (start, span) = (rows.start(), rows.span(extent));
    if span == 0 || span != width.saturating_mul(height).saturating_mul(depth) && rows.row_pitch < width {
        return Some(Arc::new([]));
    }
    if span == width.saturating_mul(height).saturating_mul(depth) {
        let run = start..start.saturating_add(span);
        return Some(Arc::new([run]));
    }
    let count = Some(height.saturating_mul(depth)).filter(|&count| count <= MOST_ROWS)?;
    let row = |index: u64| {
        start
            .wrapping_add((index / height).wrapping_mul(rows.slice_pitch))
            .wrapping_add((index % height).wrapping_mul(rows.row_pitch))
    };
    Some((0..count).map(|index| row(index)..row(index).saturating_add(width)).collect())
}

/// The objects that a launch's arguments point into.
pub(super) fn arguments(ledger: &Ledger, launch: &Launch, action: Action) -> Operands {
    let objects = argument_words(launch).filter_map(|(_, value, _)| Object::at(ledger, value));
    let mut operands: Operands = objects.map(|object| Operand::whole(object, action)).collect();
    operands.sort_by_key(|operand| operand.object.bytes.start);
    operands.dedup_by_key(|operand| operand.object.bytes.start);
    operands
}
