//! The addresses of shared, local and parameter variables. Like allocations they lie far apart, each in the middle of
//! a slot of its own, so the upper bits of an address say which variable it was derived from.

use crate::memory::addresses::{LOCAL_WINDOW, PARAMETER_WINDOW, SHARED_WINDOW};

const SHARED_SLOT: u64 = 1 << 21;
pub const MAX_SHARED_SIZE: u64 = SHARED_SLOT / 4;
/// Slots of locals and parameters hold what any 32-bit index into bytes can reach.
const SLOT: u64 = 1 << 33;
const MAX_LOCAL_SIZE: u64 = 1 << 20;
const MAX_LOCALS: u64 = 1 << 16;
const MAX_PARAMETERS: u64 = 1 << 15;
const PARAMETER_SLOT: u64 = 1 << 24;
/// Each level of recursion has its own locals.
pub const LOCAL_DEPTH_STRIDE: u64 = SLOT * MAX_LOCALS;
pub const MAX_DEPTH: u64 = 1 << 12;

pub enum Window {
    /// The variable's index, which an address far out of bounds takes past the last. `None` around null.
    Shared(Option<usize>),
    Local {
        index: usize,
        base: u64,
    },
    Parameter(usize),
    Global,
}

/// In the shared space. Slot 0 stays empty, so that null is no variable's address.
pub fn shared_base(index: usize) -> Option<u64> {
    Some((index as u64 + 1) * SHARED_SLOT + SHARED_SLOT / 2).filter(|base| *base < 1 << 31)
}

pub fn local_base(index: usize, size: u64) -> Option<u64> {
    ((index as u64) < MAX_LOCALS && size <= MAX_LOCAL_SIZE).then(|| LOCAL_WINDOW + index as u64 * SLOT + SLOT / 2)
}

pub fn parameter_base(index: usize) -> u64 {
    PARAMETER_WINDOW + index as u64 * PARAMETER_SLOT + PARAMETER_SLOT / 2
}

pub fn is_shared(address: u64) -> bool {
    matches!(window(address), Window::Shared(_))
}

/// Stricter than [`window`], since garbage falls into the local window easily.
pub fn could_be_in_a_local(address: u64) -> bool {
    matches!(window(address), Window::Local { base, .. } if address.wrapping_sub(base) < MAX_LOCAL_SIZE)
}

pub fn window(address: u64) -> Window {
    /// A generic pointer can stray beyond the 32 bits of the shared space.
    const SHARED_REACH: u64 = 1 << 36;
    let (shared, local) = (address.wrapping_sub(SHARED_WINDOW), address.wrapping_sub(LOCAL_WINDOW));
    if shared.wrapping_add(SHARED_REACH) < 2 * SHARED_REACH {
        // An index of -1 that was taken as unsigned adds a multiple of 2^32, which still names the variable.
        let slot = (shared as u32 as u64 / SHARED_SLOT) as usize;
        Window::Shared(if shared < 4096 { None } else { Some(slot.saturating_sub(1)) })
    } else if local < LOCAL_DEPTH_STRIDE * MAX_DEPTH {
        Window::Local { index: (local / SLOT % MAX_LOCALS) as usize, base: address / SLOT * SLOT + SLOT / 2 }
    } else if address.wrapping_sub(PARAMETER_WINDOW) < PARAMETER_SLOT * MAX_PARAMETERS {
        Window::Parameter(((address - PARAMETER_WINDOW) / PARAMETER_SLOT) as usize)
    } else {
        Window::Global
    }
}
