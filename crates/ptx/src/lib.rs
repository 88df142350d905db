//! Fat binaries and PTX as a typed IR. This crate knows nothing of the CUDA API.

mod ir;

pub use ir::*;
