//! Textures, matrices, asynchronous copies and the device's own runtime, and every way of building a kernel.

use std::fs;

use crate::support::{Program, build, cuvet, repository, succeed};

fn program(name: &str, flags: &[&str]) -> Program {
    build(format!("tests/instructions/{name}.cu"), flags)
}

#[track_caller]
fn assert_correct(program: &Program, cases: &[&str]) {
    cases.iter().for_each(|case| program.run().args([case]).finish().assert_clean("ok"));
}

/// The case draws errors of this kind alone, and one of them names every line that ends in one of the `marks`.
#[track_caller]
fn assert_bug(program: &Program, case: &str, kind: &str, marks: &[&str]) {
    let outcome = program.run().flags(["--allow", "leak"]).args([case]).finish();
    assert!(outcome.status == 86 && outcome.kinds().iter().all(|found| *found == kind), "{case}: {outcome}");
    let source = fs::read_to_string(&program.source).unwrap();
    let line = |mark| 1 + source.lines().position(|line| line.ends_with(&format!("// {mark}"))).unwrap() as u32;
    let names_all = outcome.report.findings().iter().any(|finding| {
        let places = || finding.related.iter().map(|related| &related.location).chain([&finding.location]);
        marks.iter().all(|mark| places().any(|place| place.line == Some(line(mark))))
    });
    assert!(names_all, "{case} should name {marks:?}: {outcome}");
}

fn textures(flags: &[&str]) {
    let program = program("textures", flags);
    assert_correct(&program, &["array", "pitched"]);
    assert_bug(&program, "freed-memory", "use-after-free", &["fetch"]);
    assert_bug(&program, "destroyed-object", "invalid-handle", &["fetch"]);
    assert_bug(&program, "never-written", "uninitialised-read", &["fetch"]);
    assert_bug(&program, "past-the-row", "out-of-bounds", &["store"]);
}

fn matrices(flags: &[&str]) {
    let program = program("matrices", &[flags, &["-arch=sm_80"]].concat());
    assert_correct(&program, &["wmma", "mma", "unused-padding"]);
    assert_bug(&program, "used-padding", "uninitialised-read", &["load"]);
    assert_bug(&program, "wrong-stride", "out-of-bounds", &["load"]);
    assert_bug(&program, "short-result", "out-of-bounds", &["store"]);
    assert_bug(&program, "no-barrier", "data-race", &["stage"]);
}

fn async_copies(flags: &[&str]) {
    let program = program("async-copies", &[flags, &["-arch=sm_90"]].concat());
    assert_correct(&program, &["pipeline", "barrier", "bulk", "group", "zero-fill", "all-arrive"]);
    assert_bug(&program, "short-source", "out-of-bounds", &["copy"]);
    assert_bug(&program, "early-use", "data-race", &["copy", "use"]);
    assert_bug(&program, "missing-arrival", "deadlock", &["wait"]);
}

fn device_heap(flags: &[&str]) {
    let program = program("device-heap", flags);
    assert_correct(&program, &["across-launches", "exhausted"]);
    assert_bug(&program, "overrun", "out-of-bounds", &["fill", "allocate"]);
    assert_bug(&program, "unwritten", "uninitialised-read", &["read", "allocate"]);
    assert_bug(&program, "after-free", "use-after-free", &["read", "allocate", "release"]);
    assert_bug(&program, "freed-twice", "double-free", &["release", "allocate"]);
    assert_bug(&program, "interior", "invalid-free", &["release", "allocate"]);
}

fn child_launches(flags: &[&str]) {
    let program = program("child-launches", &[flags, &["-rdc=true"]].concat());
    assert_correct(&program, &["tree", "order", "copies"]);
    assert_bug(&program, "overrun", "out-of-bounds", &["fill"]);
    assert_bug(&program, "refused", "invalid-launch", &["launch"]);
    assert_eq!(program.run().args(["refused"]).finish().stdout, "ok\n");
}

macro_rules! optimised_and_debug {
    ($($topic:ident)*) => {$(
        mod $topic {
            #[test]
            fn optimised() {
                super::$topic(&[]);
            }

            #[test]
            #[ignore = "slow: one more build"]
            fn debug() {
                super::$topic(&["-G"]);
            }
        }
    )*};
}

optimised_and_debug!(textures matrices async_copies device_heap child_launches);

fn check_build(program: &Program) {
    assert_correct(program, &["correct"]);
    assert_bug(program, "overrun", "out-of-bounds", &["store"]);
}

#[test]
fn fast_math() {
    check_build(&program("builds", &["-O3", "--use_fast_math"]));
}

#[test]
#[ignore = "slow: a build for each set of flags"]
fn every_way_of_building() {
    let architectures = ["75", "80", "86", "89", "90", "90a"].map(|number| format!("-arch=sm_{number}"));
    let others = ["-G", "-O3", "-rdc=true", "-G -rdc=true", "-G -dopt=on", "-fmad=false -ftz=true -prec-div=false"];
    for flags in architectures.iter().map(String::as_str).chain(others) {
        check_build(&program("builds", &flags.split(' ').collect::<Vec<_>>()));
    }
}

#[test]
#[ignore = "needs CUDA 12's nvcc, named by CUVET_TEST_NVCC_12"]
fn architectures_that_only_cuda_12_builds_for() {
    let Some(nvcc) = std::env::var_os("CUVET_TEST_NVCC_12") else {
        return eprintln!("skipped: CUVET_TEST_NVCC_12 is not set");
    };
    let folder = tempfile::tempdir().unwrap();
    let program =
        Program { executable: folder.path().join("builds"), source: repository("tests/instructions/builds.cu") };
    for flags in [&["-arch=sm_52"][..], &["-arch=sm_52", "-G"], &["-arch=sm_61", "--use_fast_math"], &["-arch=sm_70"]] {
        let mut build = cuvet();
        build.env("NVCC", &nvcc).args(["nvcc", "-w", "-g", "-lineinfo"]).args(flags);
        succeed(build.arg(&program.source).arg("-o").arg(&program.executable));
        check_build(&program);
    }
}

#[test]
#[ignore = "slow: a hundred kernels to build"]
fn intrinsics_agree_with_their_twins_on_the_host() {
    let program = program("host-twins", &["-arch=sm_90", "--extended-lambda", "-Xcompiler=-frounding-math"]);
    assert_correct(&program, &["rounding", "small-formats", "integers"]);
}

#[test]
#[ignore = "slow: thirty kernels to build"]
fn every_shape_of_matrix() {
    assert_correct(&program("matrix-shapes", &["-arch=sm_80"]), &["all"]);
}
