//! A run's report, and its forms for people and for CI. Nothing here knows how a finding was found.

mod encoding;
mod report;
mod source;
mod text;
mod words;

pub use encoding::{decode, is_wide};
pub use report::{Ending, Report, Run};
pub use source::Sources;
pub use text::{Text, printable};
