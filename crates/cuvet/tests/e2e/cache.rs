//! The cache is private, whole or absent, and never the reason that a run fails.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use tempfile::TempDir;

use crate::support::{Run, assert_contains, isolate, listing, scenarios, status_and_text};

fn run_with(cache: &Path, temporary: &Path) -> Run {
    scenarios().run().env("CUVET_CACHE_DIR", cache).env("TMPDIR", temporary).args(["double-free", "1"])
}

fn only_entry(folder: PathBuf) -> PathBuf {
    let names = listing(&folder);
    assert_eq!(names.len(), 1, "{names:?}");
    folder.join(&names[0])
}

#[test]
fn parallel_first_runs_share_one_private_copy() {
    let root = TempDir::new().unwrap();
    let cache = root.path().join("cache");
    let runs: Vec<_> = (0..6).map(|_| run_with(&cache, root.path())).collect();
    thread::scope(|scope| runs.into_iter().for_each(|run| _ = scope.spawn(|| _ = run.finish().only("double-free"))));
    assert_eq!(listing(&root), ["cache"]);
    assert_eq!(listing(cache.join("scratch")), [""; 0]);
    let shim = only_entry(cache.join("lib")).join("libcuvet_shim.so");
    for path in shim.ancestors().take(4) {
        assert_eq!(fs::metadata(path).unwrap().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn a_damaged_copy_is_replaced_and_leftovers_are_removed() {
    let root = TempDir::new().unwrap();
    run_with(root.path(), root.path()).finish();
    let shim = only_entry(root.path().join("lib")).join("libcuvet_shim.so");
    fs::remove_file(&shim).unwrap();
    fs::write(&shim, "cut short").unwrap();
    fs::create_dir(root.path().join("scratch/of-a-killed-run")).unwrap();
    run_with(root.path(), root.path()).finish().only("double-free");
    assert!(fs::metadata(shim).unwrap().len() > 100_000);
    assert_eq!(listing(root.path().join("scratch")), [""; 0]);
}

#[test]
fn an_unusable_home_falls_back_on_the_temporary_folder() {
    let root = TempDir::new().unwrap();
    // Not even root can make a folder inside a file.
    fs::write(root.path().join("read-only"), "").unwrap();
    for home in ["read-only/cache", "with space"] {
        let temporary = TempDir::new().unwrap();
        run_with(&root.path().join(home), temporary.path()).finish().only("double-free");
        assert!(only_entry(temporary.path().into()).join("lib").exists());
    }
}

#[test]
fn a_full_disk_leaves_no_half_library() {
    let root = TempDir::new().unwrap();
    let cache = root.path().join("cache");
    // The limit on a file's size fails a write in the middle, as a full disk does.
    let mut shell = Command::new("sh");
    isolate(&mut shell).env("CUVET_CACHE_DIR", &cache).env("TMPDIR", root.path());
    shell.args(["-c", "trap '' XFSZ; ulimit -f 200; exec \"$0\" doctor", env!("CARGO_BIN_EXE_cuvet")]);
    let (status, text) = status_and_text(&mut shell);
    assert_eq!(status, 87, "{text}");
    assert_contains(&text, &["no folder can hold cuvet's cache", "File too large"]);
    assert_eq!((listing(cache.join("lib")).len(), listing(cache.join("scratch")).len()), (0, 0));
}
