//! Fat binaries and PTX as a typed IR. This crate knows nothing of the CUDA API.

mod error;
mod ir;
pub mod limits;
mod parse;
mod symbols;

pub use error::Error;
pub use ir::*;
pub use parse::parse;
