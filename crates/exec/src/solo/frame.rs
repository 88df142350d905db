//! What a solo's machine code shares with the interpreter.

use crate::access::Target;
use crate::code::{Access, Pc};
use crate::memory::addresses::SHARED_WINDOW;
use crate::memory::shadow::Shadow;

#[repr(C)]
pub struct Frame {
    /// By number. The upper half of a narrow one means nothing, and a predicate is 0 or 1.
    pub registers: *mut u64,
    /// By [`Access::index`], and then for each bundle.
    pub windows: *mut Window,
    /// The first free place in the stack of registers that recursive calls have saved, and the stack's end.
    pub top: *mut u64,
    pub limit: *mut u64,
    /// How many more back edges may pass before [`Helpers::refuel`].
    pub fuel: u64,
    pub steps: u64,
    /// The lane has written memory that is not its own.
    pub has_stored: bool,
}

/// Where a solo stopped: before the step of this index, or with the number of steps, before the block's end.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Stop {
    pub pc: Pc,
    pub index: u32,
}

/// The interpreter's part. The first two say whether the solo may go on.
#[derive(Clone, Copy)]
pub struct Helpers {
    pub run_step: unsafe extern "sysv64" fn(*mut Frame, Pc, index: u32) -> bool,
    pub refuel: unsafe extern "sysv64" fn(*mut Frame, latch: Pc) -> bool,
}

/// The addresses at which a memory step needs no help. The empty window sends each to the interpreter.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Window {
    /// What to take from the step's address, to get an offset in the object.
    pub start: u64,
    /// In units of the access's size, the offsets below this are good as they are.
    pub plain: u64,
    /// Those below this are good where their bytes have been written.
    pub shadowed: u64,
    pub data: *mut u8,
    /// The object's offset in the shadow, and the shadow with its bitmap.
    pub first: u64,
    pub shadow: *const Shadow,
    pub bits: *const u8,
}

impl Window {
    pub const EMPTY: Window = Window {
        start: 0,
        plain: 0,
        shadowed: 0,
        data: std::ptr::null_mut(),
        first: 0,
        shadow: std::ptr::null(),
        bits: std::ptr::null(),
    };

    /// One lane's view of a target that only the check for uninitialised values may watch.
    pub fn onto(target: &Target, access: &Access, lane: usize) -> Window {
        let (size, first) = (access.size(), target.first + lane as u64 * target.lane_stride);
        let shadow = target.shadow().filter(|shadow| !shadow.is_complete());
        let is_aligned = (target.base | shadow.map_or(0, |_| first)) & (size - 1) == 0;
        let offsets = if is_aligned { target.size / size } else { 0 };
        Window {
            start: target.base.wrapping_sub(if access.shared { SHARED_WINDOW } else { access.offset as u64 }),
            plain: if shadow.is_some() { 0 } else { offsets },
            shadowed: shadow.map_or(0, |_| offsets),
            data: target.data.wrapping_add(first as usize),
            first,
            shadow: target.shadow,
            bits: shadow.map_or(std::ptr::null(), |shadow| shadow.bitmap().as_ptr()),
        }
    }

    /// Marks bytes as written, from an offset in the shadow on.
    ///
    /// # Safety
    /// The window must have shadowed offsets, and the target must still be held.
    pub unsafe extern "sysv64" fn define(&self, offset: u64, size: u64) {
        // SAFETY: a window with shadowed offsets has its target's shadow.
        unsafe { &*self.shadow }.define(offset, size);
    }
}
