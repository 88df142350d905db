//! The programs of `tests/scenarios`: each mistake draws exactly its marked finding, and its look-alike draws none.

use std::fmt::Write;

use cuvet_report::{Finding, Severity};

use crate::support::{Outcome, build, repository};

struct Scenario {
    name: String,
    /// The marked line, and the severity and kind that its mark gives.
    mark: Option<(u32, String)>,
    needs_unoptimised_host: bool,
}

/// A mark belongs to the scenario that it is in, or else to the next one.
fn scenarios(text: &str) -> Vec<Scenario> {
    let (mut found, mut mark, mut inside) = (Vec::new(), None, None);
    for (line, number) in text.lines().zip(1..) {
        let marked = line.split_once("  // ").map(|(_, comment)| comment);
        if let Some(comment) =
            marked.filter(|comment| comment.starts_with("error: ") || comment.starts_with("warning: "))
        {
            mark = Some((number, comment.to_owned()));
        }
        if let Some((name, _)) = line.strip_prefix("SCENARIO(").and_then(|rest| rest.split_once(')')) {
            inside = Some((name.to_owned(), marked == Some("unoptimised")));
        } else if let Some((name, needs_unoptimised_host)) = inside.take_if(|_| line == "}") {
            found.push(Scenario { name, mark: mark.take(), needs_unoptimised_host });
        }
    }
    found
}

fn verdicts(outcome: &Outcome) -> Vec<(u32, String)> {
    let verdict = |finding: &Finding| {
        let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
        (finding.location.line.unwrap_or(0), format!("{severity}: {}", finding.kind))
    };
    outcome.report.findings().iter().map(verdict).collect()
}

/// A finding's words without its source excerpt.
fn words(finding: &Finding) -> String {
    let mut text = format!("{}[{}] {}\n", finding.kind, finding.location.line.unwrap_or(0), finding.message);
    let related = finding
        .related
        .iter()
        .map(|place| format!("{:?}[{}] {}", place.role, place.location.line.unwrap_or(0), place.label));
    let notes = finding.notes.iter().map(|note| format!("note: {note}"));
    for line in
        [finding.label.clone()].into_iter().chain(related).chain(notes).chain([format!("help: {}", finding.help)])
    {
        writeln!(text, "  {}", line.trim_end()).unwrap();
    }
    text
}

/// Runs every scenario of a file both ways, and returns the words of all the findings.
fn run_all(topic: &str, flags: &[&str]) -> String {
    let path = format!("tests/scenarios/{topic}.cu");
    let text = std::fs::read_to_string(repository(&path)).unwrap();
    let header =
        |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().split_whitespace();
    let program = build(&path, flags);
    let run = |arguments: &[&str]| program.run().flags(header("// cuvet:")).args(arguments).finish();

    let (mut all, mut failures) = (String::new(), String::new());
    for Scenario { name, mark, needs_unoptimised_host } in scenarios(&text) {
        let correct = run(&[&name]);
        if correct.status != 0 || correct.stdout.trim() != "ok" || !correct.report.findings().is_empty() {
            writeln!(
                failures,
                "{name} is not clean (status {}):\n{}{}",
                correct.status, correct.stdout, correct.stderr
            )
            .unwrap();
        }
        let Some(mark) = mark.filter(|_| !(needs_unoptimised_host && flags.contains(&"-O3"))) else { continue };
        let buggy = run(&[&name, "bug"]);
        if verdicts(&buggy) != [mark.clone()] {
            writeln!(failures, "{name} should draw only {mark:?}:\n{}", buggy.stderr).unwrap();
        }
        writeln!(all, "{name}: {}", buggy.report.findings().iter().map(words).collect::<String>()).unwrap();
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(!all.is_empty());
    all
}

macro_rules! topics {
    ($($topic:ident)*) => {$(
        mod $topic {
            #[test]
            fn are_explained() {
                let words = super::run_all(stringify!($topic), &[]);
                insta::with_settings!({ prepend_module_to_snapshot => false, snapshot_path => "snapshots/scenarios" }, {
                    insta::assert_snapshot!(stringify!($topic), words);
                });
            }

            #[test]
            #[ignore = "slow: two more builds"]
            fn in_other_builds() {
                super::run_all(stringify!($topic), &["-O3"]);
                super::run_all(stringify!($topic), &["-G"]);
            }
        }
    )*};
}

topics!(copies frees kernels life pointers pools streams);
