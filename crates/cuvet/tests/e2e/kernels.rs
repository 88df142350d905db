//! The checks inside kernels. Each program of `tests/kernels` holds bugs, each with its correct look-alike.

use std::fs;
use std::process::Command;

use cuvet_report::{Finding, Severity};

use crate::support::{Outcome, Program, build, succeed};

fn run(program: &Program, case: &str, half: &str, threads: &str) -> Outcome {
    program.run().flags(["--threads", threads, "--allow", "leak", "--timeout", "60"]).args([case, half]).finish()
}

/// What is wrong with the findings of a case's buggy half, judged by the lines that end in `// CASE: KIND`.
fn shortfall(source: &str, case: &str, outcome: &Outcome) -> Option<&'static str> {
    let mark = format!("// {case}: ");
    let marked = (1..).zip(source.lines()).filter_map(|(number, line)| Some((number, line.split_once(&mark)?.1)));
    let (lines, labels): (Vec<u32>, Vec<&str>) = marked.unzip();
    let (kind, severity) = match labels[0].strip_suffix(" warning") {
        Some(kind) => (kind, Severity::Warning),
        None => (labels[0], Severity::Error),
    };
    let names = |finding: &Finding, line: u32| {
        let mut places = finding.related.iter().map(|related| &related.location).chain([&finding.location]);
        places.any(|place| place.line == Some(line))
    };
    let findings = outcome.report.findings();
    if !findings.iter().any(|it| it.severity == severity && lines.iter().all(|&line| names(it, line))) {
        Some("no finding names the marked lines")
    } else if outcome.kinds().iter().any(|found| *found != kind) {
        Some("there is a finding of another kind")
    } else if outcome.status != if severity == Severity::Error { 86 } else { 0 } {
        Some("the exit status is wrong")
    } else {
        None
    }
}

fn judge(name: &str, flags: &[&str]) {
    let program = build(format!("tests/kernels/{name}.cu"), flags);
    let source = fs::read_to_string(&program.source).unwrap();
    let listing = succeed(&mut Command::new(&program.executable));
    assert!(!listing.is_empty());
    let mut failures = Vec::new();
    for (case, halves) in listing.lines().filter_map(|line| line.split_once(' ')) {
        let fixed = run(&program, case, "fixed", "2");
        if (fixed.status, fixed.stdout.trim()) != (0, "ok") || !fixed.kinds().is_empty() {
            failures.push(format!("{case} is not clean: {fixed}"));
        }
        if halves == "pair" {
            let (alone, shared) = (run(&program, case, "buggy", "1"), run(&program, case, "buggy", "3"));
            if let Some(problem) = shortfall(&source, case, &alone) {
                failures.push(format!("{case}: {problem}: {alone}"));
            } else if alone.text() != shared.text() {
                failures.push(format!("{case} depends on --threads: {alone}\n{shared}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! programs {
    ($($(#[$attribute:meta])* $name:ident)*) => {$(
        mod $name {
            #[test]
            $(#[$attribute])*
            fn optimised() {
                super::judge(stringify!($name), &["-O3"]);
            }

            #[test]
            $(#[$attribute])*
            fn debug() {
                super::judge(stringify!($name), &["-G"]);
            }
        }
    )*};
}

programs! {
    bounds
    fences
    races
    uninitialised
    waiting
    #[ignore = "slow: builds CUB"]
    libraries
}

/// Newer targets synchronise a grid by other instructions.
#[test]
fn fences_on_sm_90() {
    judge("fences", &["-arch=sm_90"]);
}

/// Only `-G` says where each local lies in the frame.
#[test]
fn debug_builds_bound_each_local() {
    let text = "__global__ void spill(int* out, int n) {
                  int first[4], second[4];
                  for (int i = 0; i < 4; i++) first[i] = second[i] = i;
                  *out = first[n] + second[4 - n];
                }
                int main() { int* out; cudaMalloc(&out, 4); spill<<<1, 1>>>(out, 4); cudaFree(out); }";
    let outcome = crate::support::build_text("locals.cu", text, &["-G"]).run().finish();
    assert!(outcome.only("out-of-bounds").message.contains("`first`"), "{outcome}");
}

#[test]
fn printf_formats_as_c_does_and_in_block_order() {
    let text = r#"#include <cstdio>
        __global__ void say() {
          printf("%d|%5.2f|%-4s|%.2s|%llx|%c|%*d|%hd|%g%%\n", -int(blockIdx.x), 3.14159f, "ab", "xyz", 1ull << 40, 'q', 3, 7, 65537, 1e30);
        }
        int main() { say<<<300, 1>>>(); cudaDeviceSynchronize(); }"#;
    let line = |block: i32| format!("{}| 3.14|ab  |xy|10000000000|q|  7|1|1e+30%\n", -block);
    let outcome = crate::support::build_text("say.cu", text, &[]).run().flags(["--threads", "3"]).finish();
    outcome.assert_clean((0..300).map(line).collect::<String>().trim());
}
