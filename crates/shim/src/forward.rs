//! Finds the real functions on a GPU.

use cuvet_ops::Device;

use crate::entry::Entry;

/// The function to call in place of `entry`, with its signature: NVIDIA's own, or a wrapper around it.
pub(crate) fn real(_entry: &'static Entry) -> Option<usize> {
    None
}

pub(crate) fn device() -> &'static dyn Device {
    crate::dispatch::cpu()
}
