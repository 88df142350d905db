//! Sources as people save, name, move and edit them.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::support::{Outcome, Run, assert_contains, cuvet, listing, succeed};

const HEADER: &str = "__global__ void fill(int* out) { out[threadIdx.x] = 1; }\n";
const PROGRAM: &str = "#include \"fill.cuh\"
int main() {
\tint* d_data;
\tcudaMalloc(&d_data, 4);
\tfill<<<1, 2>>>(d_data);
\tcudaFree(d_data);
\tcudaFree(d_data);  // 释放两次
}
";

/// Saves the program and its header in a new folder under `root`.
fn save(root: &Path, path: &str, bytes: &[u8]) -> std::path::PathBuf {
    let path = root.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path.with_file_name("fill.cuh"), HEADER).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

#[track_caller]
fn assert_same_findings(outcome: &Outcome, source: &Path) {
    let mut places: Vec<_> = (outcome.report.findings().iter())
        .map(|finding| (finding.kind.name(), Path::new(finding.location.file.as_ref().unwrap()), finding.location.line))
        .collect();
    places.sort();
    let header = source.with_file_name("fill.cuh");
    assert_eq!(places, [("double-free", source, Some(7)), ("out-of-bounds", &header, Some(1))], "{outcome}");
}

#[test]
fn every_encoding_gives_the_same_findings_and_excerpt() {
    let windows = format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (before, after) = PROGRAM.split_once("释放两次").unwrap();
    let gbk = [before.as_bytes(), b"\xca\xcd\xb7\xc5\xc1\xbd\xb4\xce", after.as_bytes()].concat();
    for bytes in [windows.into_bytes(), utf16, gbk] {
        let root = TempDir::new().unwrap();
        let source = save(root.path(), "saved.cu", &bytes);
        let outcome = Run::new(&source).finish();
        assert_same_findings(&outcome, &source);
        assert_contains(&outcome.stderr, &["7 |     cudaFree(d_data);  // 释放两次\n  |     ^^^^^^^^^^^^^^^^^"]);
    }
}

#[test]
fn names_stay_text_for_nvcc_and_the_terminal() {
    let root = TempDir::new().unwrap();
    let source = save(root.path(), "我的 作业, \"v2\"/-o $(touch ran) `touch ran` \\ \x1b[31m.cu", PROGRAM.as_bytes());
    let outcome = Run::new(&source).finish();
    assert_same_findings(&outcome, &source);
    assert_contains(&outcome.stderr, &["我的 作业", "// 释放两次"]);
    assert!(!outcome.stderr.contains('\x1b'), "{outcome}");
    assert_eq!(listing(&outcome.folder), ["report.json"]);
}

#[test]
fn a_source_that_was_edited_moved_or_lost_is_said_to_be() {
    let root = TempDir::new().unwrap();
    let (source, program) = (save(root.path(), "源码/main.cu", PROGRAM.as_bytes()), root.path().join("bin/program"));
    fs::create_dir(root.path().join("bin")).unwrap();
    succeed(cuvet().args(["nvcc", "-g", "-lineinfo"]).arg(&source).arg("-o").arg(&program));
    let report = |flags: &[&Path]| {
        let outcome = Run::new(&program).flags(flags).finish();
        assert_same_findings(&outcome, &source);
        outcome.stderr
    };
    assert!(!report(&[]).contains("the build"));

    let elsewhere = root.path().join("elsewhere");
    fs::rename(source.parent().unwrap(), &elsewhere).unwrap();
    assert_contains(&report(&[]), &["main.cu:7", "cannot read", "--source-dir"]);
    let found = [Path::new("--source-dir"), &elsewhere];
    assert_contains(&report(&found), &["// 释放两次", "has moved since the build"]);

    let later = SystemTime::now() + Duration::from_secs(60);
    File::options().append(true).open(elsewhere.join("main.cu")).unwrap().set_modified(later).unwrap();
    assert_contains(&report(&found), &["main.cu was modified after the build"]);
}
