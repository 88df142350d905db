//! Solos: hot loops and recursions that one lane runs alone, as machine code.
//!
//! A step costs the interpreter about as much for one lane as for a warp. A solo keeps the lane's registers in a
//! [`Frame`], and hands each step that is not plain, or that a check must see, back to the interpreter.

mod bundles;
mod frame;
mod region;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use crate::code::{Action, BasicBlock, End, Intrinsic, KernelCode, Pc, Routine};
use crate::x86::Native;
pub use bundles::{Bundle, MOST_BUNDLES};
pub use frame::{Frame, Helpers, Stop, Window};
pub use region::Region;

/// After this many rounds in the interpreter, compiling would have cost no more.
const HOT: u32 = 1000;

pub struct Solo {
    pub region: Region,
    pub native: Native,
}

/// A loop's head, or the entry of a routine that may call itself.
pub struct Start {
    /// The block that ends the loop.
    pub latch: Option<Pc>,
    heat: AtomicU32,
    solo: OnceLock<Option<Solo>>,
}

pub fn find_starts(blocks: &[BasicBlock], routines: &[Routine]) -> FxHashMap<Pc, Start> {
    let recurses = |block: &BasicBlock| {
        block.ops.iter().any(|op| matches!(op.step.action, Action::Intrinsic(Intrinsic::SaveRegisters)))
    };
    let start = |(pc, block): (Pc, &BasicBlock)| {
        let (entry, latch) = match block.end {
            End::Loop(head) => (head, Some(pc)),
            End::Call { routine, .. } if recurses(block) => (routines[routine as usize].entry, None),
            _ => return None,
        };
        Some((entry, Start { latch, heat: AtomicU32::new(0), solo: OnceLock::new() }))
    };
    (0..).zip(blocks).filter_map(start).collect()
}

impl Start {
    /// The solo that starts here, at `entry`, once the interpreter has run enough `rounds`.
    pub fn warm(&self, rounds: u32, entry: Pc, code: &KernelCode, helpers: Helpers) -> Option<&Solo> {
        if self.solo.get().is_none() && self.heat.fetch_add(rounds, Relaxed) < HOT {
            return None;
        }
        let compile = || {
            let region = Region::around(code, entry, self.latch)?;
            Some(Solo { native: Native::compile(code, &region, helpers)?, region })
        };
        self.solo.get_or_init(compile).as_ref()
    }
}
