//! What the end-to-end tests share: building programs, running cuvet and judging its report.

mod build;
mod judge;
mod run;

use std::path::{Path, PathBuf};

pub use build::{Program, build, build_exactly, cached, nvcc, succeed};
pub use judge::{assert_marked_finding, judge_bug, judge_clean};
pub use run::{Outcome, Run, cuvet, isolate};

/// A path in the repository.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}
