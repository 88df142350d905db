//! The tests that need an NVIDIA GPU: `cargo test -p cuvet --test e2e on_a_gpu`. Each says so when it is skipped.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use cuvet_report::{Device, Severity};

use crate::support::{Outcome, Run, assert_contains, assert_marked_finding, build, listing, repository, succeed};

/// The cases that only the CPU device can find.
const CPU_ONLY: [&str; 3] = ["shared-race.cu", "global-race.cu", "kernel-reads-uninitialised.cu"];

#[expect(clippy::explicit_write, reason = "the test runner's capture would hide `eprintln!`")]
fn skip(why: &str) {
    writeln!(std::io::stderr(), "skipped {}: {why}", std::thread::current().name().unwrap_or_default()).unwrap();
}

macro_rules! on_a_gpu {
    ($(fn $name:ident() $body:block)*) => {
        mod on_a_gpu {
            use super::*;
            $(#[test] fn $name() { if *HAS_GPU $body else { skip("no GPU works here") } })*
        }
    };
}

static HAS_GPU: LazyLock<bool> =
    LazyLock::new(|| Run::new("true").flags(["--device", "auto"]).finish().report.device == Device::Gpu);

fn gpu(run: Run) -> Outcome {
    run.flags(["--device", "gpu"]).finish()
}

fn each_in_parallel<T: Send>(items: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    std::thread::scope(|scope| items.into_iter().for_each(|item| drop(scope.spawn(|| test(item)))));
}

/// The kind, line, count and label of each finding. The label names the thread and the offset.
fn gists(outcome: &Outcome) -> Vec<String> {
    let findings = outcome.report.findings().iter();
    let mut gists: Vec<_> =
        findings.map(|it| format!("{} {:?} {} {:?}", it.kind, it.location.line, it.count, it.label)).collect();
    gists.sort();
    gists
}

fn unchecked_kernels(outcome: &Outcome) -> Vec<&str> {
    outcome.report.unchecked().iter().map(|gap| gap.name.as_str()).filter(|name| name.starts_with("kernel `")).collect()
}

/// Runs a workload of `frameworks.py`, which must print the same as without cuvet.
fn framework(package: &str, workload: &str) -> Option<Outcome> {
    let python = || Command::new("python3");
    if !python().args(["-c", &format!("import {package}")]).output().is_ok_and(|output| output.status.success()) {
        skip(&format!("python3 has no {package}"));
        return None;
    }
    let arguments = [repository("tests/gpu/frameworks.py"), workload.into()];
    let plain = succeed(python().args(&arguments).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false"));
    let run = Run::new("python3").args(arguments).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    let outcome = gpu(run.env("LD_LIBRARY_PATH", std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default()));
    assert_eq!(outcome.stdout, plain, "{outcome}");
    Some(outcome)
}

on_a_gpu! {
    fn the_cases_are_found_and_the_clean_programs_are_clean() {
        let programs = |folder| listing(repository(folder)).into_iter().map(move |name| Path::new(folder).join(name));
        let wanted = |path: &std::path::PathBuf| !CPU_ONLY.iter().any(|name| path.ends_with(name));
        each_in_parallel(programs("tests/cases").chain(programs("tests/clean")).filter(wanted), |path| {
            gpu(build(&path, &["-DFIXED"]).run()).assert_clean("ok");
            if path.starts_with("tests/cases") {
                let program = build(&path, &[]);
                assert_marked_finding(&program.source, &gpu(program.run()));
            }
        });
    }

    fn calls_return_what_they_do_without_cuvet() {
        let outcome = gpu(build("tests/h100/api-edges.cu", &[]).run());
        assert_eq!(outcome.stdout, fs::read_to_string(repository("tests/h100/api-edges.out")).unwrap());
    }

    fn kernels_give_the_results_and_findings_of_the_cpu_device() {
        each_in_parallel([&["-O3"][..], &["-G"], &["-rdc=true", "-cudart", "shared"]], |flags| {
            let program = build("tests/gpu/accesses.cu", flags);
            for arguments in [&[][..], &["fatal_null"], &["fatal_misaligned"], &["fatal_assert"]] {
                let run = || program.run().flags(["--checks", "memory"]).args(arguments);
                let (on_cpu, on_gpu) = (run().finish(), gpu(run()));
                assert_eq!(on_gpu.stdout, on_cpu.stdout, "{flags:?} {on_gpu}");
                if arguments.is_empty() {
                    assert_eq!(gists(&on_gpu), gists(&on_cpu), "{flags:?} {on_gpu}");
                }
                assert_eq!(on_gpu.kinds().len(), on_cpu.kinds().len(), "{flags:?} {on_gpu}");
            }
        });
    }

    fn graphs_pools_mappings_and_variables_work_as_they_do_without_cuvet() {
        let program = build("tests/gpu/forwarding.cu", &[]);
        let outcome = gpu(program.run());
        outcome.assert_clean("ok");
        assert_eq!(unchecked_kernels(&outcome), ["kernel `indirect`"], "{outcome}");
        let outcome = gpu(program.run().args(["graph-overrun"]));
        assert_contains(&outcome.only("out-of-bounds").message, &["first_met_in_capture"]);
    }

    fn a_stripped_static_runtime_is_checked_at_the_driver() {
        let program = build("tests/gpu/accesses.cu", &["-Xlinker", "--strip-all"]);
        let outcome = gpu(program.run());
        let marked = fs::read_to_string(&program.source).unwrap().matches("// FAULT").count();
        assert_eq!(outcome.kinds().len(), marked - 3, "all but the fatal ones: {outcome}");
    }

    fn a_kernel_with_no_ptx_runs_and_is_listed() {
        let program = crate::support::build_exactly("tests/gpu/accesses.cu", &["-arch=native"]);
        let outcome = gpu(program.run().args(["recursion"]));
        assert_eq!(unchecked_kernels(&outcome), ["kernel `recursion`"], "{outcome}");
        assert_contains(&format!("{}{}", outcome.stdout, outcome.stderr), &["cudaSuccess", "no usable PTX", "-gencode"]);
    }

    fn a_batch_of_copies_runs_and_is_listed() {
        let outcome = gpu(build("tests/api/memory.cu", &[]).run().args(["batch_of_copies"]));
        outcome.assert_clean("ok");
        assert!(outcome.report.unchecked().iter().any(|gap| gap.name == "a batch of copies"), "{outcome}");
    }

    fn frameworks_print_the_same_and_draw_no_error() {
        let workloads = [("torch", "torch_training"), ("cupy", "cupy_arrays"), ("triton", "triton_compiled"), ("jax", "jax_compiled")];
        each_in_parallel(workloads, |(package, workload)| {
            let Some(outcome) = framework(package, workload) else { return };
            let has_error = outcome.report.findings().iter().any(|finding| finding.severity == Severity::Error);
            assert!(outcome.status == 0 && !has_error, "{workload}: {outcome}");
        });
    }

    fn a_cupy_raw_kernel_is_found_with_its_line() {
        let Some(outcome) = framework("cupy", "cupy_overrun") else { return };
        let overrun = outcome.report.findings().iter().find(|finding| finding.kind.name() == "out-of-bounds");
        assert_eq!(overrun.and_then(|finding| finding.location.line), Some(3), "{outcome}");
    }
}
