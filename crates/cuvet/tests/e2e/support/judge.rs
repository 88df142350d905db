//! Judges a run by the marks in the program's source.
//!
//! `// kind: NAME` names the finding, `// BUG` its line and `// RELATED` a line that it must also name.
//! It is an error, unless it is a leak or the source says `// severity: warning`. `-DFIXED` mends the program.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use cuvet_report::{Finding, Kind, Location, Severity};

use super::{Outcome, Program, build};

pub fn header<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(": ")).map(str::trim)
}

/// Builds and runs the program on the CPU device; it must draw its marked finding. `// cuvet:` gives more flags.
#[track_caller]
pub fn judge_bug(path: impl AsRef<Path>, flags: &[&str]) -> Outcome {
    let program = build(path, flags);
    let outcome = run_as_marked(&program);
    assert_marked_finding(&program.source, &outcome);
    outcome
}

/// Builds the program with `-DFIXED` and runs it on the CPU device; it must print `ok` and be clean.
#[track_caller]
pub fn judge_clean(path: impl AsRef<Path>, flags: &[&str]) {
    run_as_marked(&build(path, &[flags, &["-DFIXED"]].concat())).assert_clean("ok");
}

/// Runs the program with the flags of its `// cuvet:` line.
#[track_caller]
pub fn run_as_marked(program: &Program) -> Outcome {
    let text = fs::read_to_string(&program.source).unwrap();
    program.run().flags(header(&text, "cuvet").unwrap_or_default().split_whitespace()).finish()
}

/// The outcome has the finding that the source marks, and no error about anything else.
#[track_caller]
pub fn assert_marked_finding(source: &Path, outcome: &Outcome) {
    let text = cuvet_render::decode(&fs::read(source).unwrap());
    let kind: Kind = header(&text, "kind").expect("the source has no `// kind:` line").parse().unwrap();
    let warning = kind == Kind::Leak || header(&text, "severity") == Some("warning");
    let severity = if warning { Severity::Warning } else { Severity::Error };
    let marked =
        |mark| (1..).zip(text.lines()).filter(|(_, line)| line.contains(mark)).map(|(number, _)| number).collect();
    let (bug, related): (BTreeSet<u32>, BTreeSet<u32>) = (marked("// BUG"), marked("// RELATED"));
    assert!(!bug.is_empty(), "the source has no `// BUG` line");

    let line = |place: &Location| {
        place.line.filter(|_| place.file.as_ref().map(Path::new).and_then(Path::file_name) == source.file_name())
    };
    let named = |finding: &Finding| -> BTreeSet<u32> {
        finding.related.iter().map(|related| &related.location).chain([&finding.location]).filter_map(line).collect()
    };
    let is_right = |finding: &Finding| {
        let either_side = [Kind::DataRace, Kind::StreamRace, Kind::DivergentBarrier, Kind::Deadlock].contains(&kind);
        let located = if either_side { named(finding) } else { line(&finding.location).into_iter().collect() };
        (finding.kind, finding.severity) == (kind, severity)
            && bug.is_subset(&located)
            && related.is_subset(&named(finding))
    };
    let findings = outcome.report.findings();
    assert!(findings.iter().any(is_right), "wanted {severity:?} {kind} at {bug:?} naming {related:?}: {outcome}");
    let mut errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
    assert!(errors.all(|error| error.kind == kind && bug.is_subset(&named(error))), "an unmarked error: {outcome}");
    assert!(!outcome.report.is_inconclusive(), "{outcome}");
    assert_eq!(outcome.status, if warning { 0 } else { 86 }, "{outcome}");
}
