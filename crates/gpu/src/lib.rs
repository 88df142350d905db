//! The GPU device: NVIDIA's driver, with padded allocations and kernels rewritten to check their accesses.
//!
//! [`rewrite`], [`Table`], [`Plan::argument`] and [`Mailbox`] need no driver. The rest sits between the program's
//! calls and the driver's functions, beneath the checks that both devices share.

mod ahead;
mod argument;
mod blocks;
mod cache;
mod code;
mod context;
mod driver;
mod gpu;
mod graphs;
mod launch;
mod mailbox;
mod memory;
pub mod plan;
mod progress;
mod questions;
mod replay;
mod rewrite;
mod table;
mod twin;
mod variables;
mod wrap;

pub use argument::Bounds;
pub use blocks::{PaddedBlock, PaddedBlocks};
pub use gpu::{Config, Gpu};
pub use graphs::GraphChange;
pub use mailbox::{CLAIMS_BYTES, Mailbox, RECORDS_BYTES};
pub use plan::Plan;
pub use replay::ReplayChecks;
pub use rewrite::{Options, Rewritten, rewrite};
pub use table::Table;
