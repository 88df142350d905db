//! Where things lie in the device's address space.
//!
//! Objects lie far apart, so an address names the object that it was derived from even after it has run off the end.

use std::ops::Range;

/// Linux, and AddressSanitizer too, map nothing here, so the host faults on these addresses.
pub const DEVICE_ADDRESSES: Range<u64> = 0x2000_0000_0000..0x5000_0000_0000;

/// The generic addresses of shared memory. The low 32 bits are the address in the shared space.
pub(crate) const SHARED_WINDOW: u64 = 0x1f00_0000_0000;
pub(crate) const PARAMETER_WINDOW: u64 = 0x1e00_0000_0000;
pub(crate) const FUNCTION_WINDOW: u64 = 0x1d00_0000_0000;
pub(crate) const LOCAL_WINDOW: u64 = 1 << 56;

const PAGE: u64 = 4096;
const TERABYTE: u64 = 1 << 40;

/// The address of an object, and the stretch around it in which a stray pointer still counts as its own.
pub(super) struct Plot {
    pub base: u64,
    pub reach: Range<u64>,
}

/// The plot for `size` bytes that begins at `start`, if the space does not end first.
pub(super) fn plot(start: u64, size: u64, align: u64) -> Option<Plot> {
    // Margins shrink as the space fills. None is a power of two, which a wrong index often is.
    let margin: u64 = match (start - DEVICE_ADDRESSES.start) / TERABYTE {
        0..12 => 0x9_1357_9000,
        12..22 => 0x2357_9000,
        22..32 => 0x235_7000,
        _ => 0x13_5000,
    };
    let base = (start + margin).checked_next_multiple_of(align.max(PAGE))?;
    let end = base.checked_add(size)?.checked_add(margin)?;
    (end <= DEVICE_ADDRESSES.end).then_some(Plot { base, reach: start..end })
}
