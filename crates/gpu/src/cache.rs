//! Keeps rewritten kernels on disk, so that a later run need not parse their modules.
//!
//! The driver keeps its own cache of machine code by PTX text, which a hit here then finds too.

use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Options;
use crate::code::digest;

/// Past this size the oldest files go, down to half of it.
const MOST_BYTES: u64 = 256 << 20;

/// Tells builds of cuvet apart, since any change to it may change what it writes.
fn build() -> u64 {
    static BUILD: OnceLock<u64> = OnceLock::new();
    *BUILD.get_or_init(|| {
        let file = crate::code::file_holding(build as *const u8);
        let facts =
            file.as_ref().and_then(|file| std::fs::metadata(file).ok()).map(|facts| (facts.len(), facts.mtime()));
        digest((env!("CARGO_PKG_VERSION"), file, facts))
    })
}

pub fn path(cache: &Path, module: u64, kernel: &str, options: Options) -> PathBuf {
    cache.join("kernels").join(format!("{module:016x}{:016x}.json", digest((kernel, options, build()))))
}

fn list_path(cache: &Path, module: u64) -> PathBuf {
    cache.join("kernels").join(format!("{module:016x}{:016x}.launched", build()))
}

/// The twins of a module that earlier runs have needed.
pub fn launched(cache: &Path, module: u64) -> Vec<(String, Options)> {
    load(&list_path(cache, module)).unwrap_or_default()
}

pub fn note_launched(cache: &Path, module: u64, kernel: &str, options: Options) -> Option<()> {
    let (mut listed, entry) = (launched(cache, module), (kernel.to_owned(), options));
    (!listed.contains(&entry)).then(|| listed.push(entry))?;
    store(&list_path(cache, module), &listed)
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// The file appears whole or not at all, and a failure costs only time in a later run.
pub fn store(path: &Path, value: &impl Serialize) -> Option<()> {
    static TRIMMED: OnceLock<Option<()>> = OnceLock::new();
    let folder = path.parent()?;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
    TRIMMED.get_or_init(|| trim(folder, MOST_BYTES));
    let mut file = tempfile::NamedTempFile::new_in(folder).ok()?;
    file.write_all(&serde_json::to_vec(value).ok()?).ok()?;
    file.persist(path).ok().map(drop)
}

fn trim(folder: &Path, most: u64) -> Option<()> {
    let describe =
        |entry: std::fs::DirEntry| entry.metadata().ok().map(|facts| (facts.mtime(), facts.len(), entry.path()));
    let mut files: Vec<_> = std::fs::read_dir(folder).ok()?.flatten().filter_map(describe).collect();
    let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
    if total > most {
        files.sort_unstable();
        for (_, size, path) in files {
            if total > most / 2 && std::fs::remove_file(path).is_ok() {
                total -= size;
            }
        }
    }
    Some(())
}
