//! The tests that need an NVIDIA GPU: `cargo test -p cuvet --test programs on_a_gpu`.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use cuvet_report::{Device, Severity};
use libtest_mimic::{Completion, Trial};

use crate::Ending;
use crate::support::{Outcome, Run, assert_contains, build, repository, succeed};

pub const NO_GPU: &str = "no GPU works here";

macro_rules! on_a_gpu {
    ($(fn $name:ident() $body:block)*) => {
        fn trials_of_programs() -> Vec<Trial> {
            vec![$(trial(stringify!($name), || { $body; Ok(Completion::Completed) })),*]
        }
    };
}

pub fn trials() -> Vec<Trial> {
    let workloads =
        [("torch", "torch_training"), ("cupy", "cupy_arrays"), ("triton", "triton_compiled"), ("jax", "jax_compiled")];
    let mut trials = trials_of_programs();
    trials.extend(workloads.map(|(package, workload)| {
        framework(package, workload, |outcome| {
            assert!(outcome.status == 0 && outcome.report.count(Severity::Error) == 0, "{outcome}");
        })
    }));
    trials.push(framework("cupy", "cupy_overrun", |outcome| {
        let overrun = outcome.report.findings().iter().find(|finding| finding.kind.name() == "out-of-bounds");
        assert_eq!(overrun.and_then(|finding| finding.location.line), Some(9), "{outcome}");
    }));
    trials
}

fn trial(name: &str, test: impl FnOnce() -> Ending + Send + 'static) -> Trial {
    let run = || if *HAS_GPU { test() } else { Ok(Completion::ignored_with(NO_GPU)) };
    Trial::ignorable_test(format!("on_a_gpu::{name}"), run)
}

pub static HAS_GPU: LazyLock<bool> =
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
fn framework(package: &'static str, workload: &'static str, check: fn(&Outcome)) -> Trial {
    trial(workload, move || {
        let python = || Command::new("python3");
        if !python().args(["-c", &format!("import {package}")]).output().is_ok_and(|output| output.status.success()) {
            return Ok(Completion::ignored_with(format!("python3 has no {package}")));
        }
        let arguments = [repository("tests/gpu/frameworks.py"), workload.into()];
        let plain = succeed(python().args(&arguments).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false"));
        let run = Run::new("python3").args(arguments).env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
        let outcome = gpu(run.env("LD_LIBRARY_PATH", std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default()));
        assert_eq!(outcome.stdout, plain, "{outcome}");
        check(&outcome);
        Ok(Completion::Completed)
    })
}

on_a_gpu! {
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

    fn copies_tiles_and_products_give_their_results_and_are_checked() {
        let program = build("tests/gpu/spans.cu", &[]);
        let run = || program.run().flags(["--checks", "memory"]);
        gpu(run()).assert_clean(succeed(&mut Command::new(&program.executable)).trim());
        let outcome = gpu(run().args(["over"]));
        let marked = fs::read_to_string(&program.source).unwrap().matches("// FAULT").count();
        assert_eq!(outcome.kinds(), vec!["out-of-bounds"; marked], "{outcome}");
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

    fn a_batch_of_copies_runs_and_is_checked() {
        let outcome = gpu(build("tests/api/memory.cu", &[]).run().args(["batch_of_copies"]));
        outcome.assert_clean("ok");
        assert!(outcome.report.unchecked().iter().all(|gap| !gap.name.contains("batch")), "{outcome}");
    }
}
