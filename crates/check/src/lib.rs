//! The ledger of a program's CUDA memory, and the rules over its operations.
//!
//! The ledger only observes. The rules judge operations, whichever API they came from and whichever device carries
//! them out. They give diagnoses, which `wording` puts in the reader's language. Nothing here prints.

#[macro_use]
mod wording;

mod blame;
mod checker;
mod clients;
mod dependent_launch;
mod diagnosis;
mod findings;
mod fresh;
mod held_pointers;
mod kernel;
mod ledger;
mod names;
mod operands;
mod order;
mod process;
mod record;
mod repeats;
mod rules;
mod site;
mod source;
mod statement;
mod trace;
mod unknowns;

pub use checker::Checker;
pub use clients::sources::note_script;
pub use clients::{Describe, Pool};
use wording::{draft, text};
