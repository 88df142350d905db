//! A run's report, and its forms for people and for CI. Nothing here knows how a finding was found.

mod encoding;
mod explain;
mod html;
mod junit;
mod markup;
mod report;
pub mod sanitizer;
mod sarif;
mod source;
mod suppress;
mod text;
mod words;

pub use encoding::{decode, is_wide};
pub use explain::Page;
pub use html::html;
pub use junit::junit;
pub use report::{Ending, Report, Run};
pub use sarif::sarif;
pub use source::Sources;
pub use suppress::{LARGEST_SUPPRESSION_FILE, Suppression, SyntaxError, suppressions};
pub use text::{Text, printable};
