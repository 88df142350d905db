//! The report as JUnit XML. An error finding is a failure, what cuvet cannot run an error, and what ran unchecked a skip.

use cuvet_report::{Lang, Severity};

use crate::markup::escape;
use crate::{Ending, Report, Sources, Text, words};

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failure,
    Error,
    Skipped,
}

struct Case {
    class: &'static str,
    name: String,
    verdict: Verdict,
    message: String,
    text: String,
}

pub fn junit(report: &Report, sources: &Sources, lang: Lang) -> String {
    let cases = cases(report, &Text { sources, lang, colour: false });
    let count = |verdict| cases.iter().filter(|case| case.verdict == verdict).count();
    let totals = format!(
        r#"name="cuvet" tests="{}" failures="{}" errors="{}" time="{:.3}""#,
        cases.len(),
        count(Verdict::Failure),
        count(Verdict::Error),
        report.runs.iter().fold(0.0, |seconds, run| seconds + run.seconds),
    );
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    xml += &format!("<testsuites {totals}>\n  <testsuite {totals} skipped=\"{}\">\n", count(Verdict::Skipped));
    for case in &cases {
        let (class, message, text) = (case.class, escape(&case.message), escape(case.text.trim_end()));
        let body = match case.verdict {
            Verdict::Passed => format!("<system-out>{text}</system-out>"),
            Verdict::Failure => format!(r#"<failure type="{class}" message="{message}">{text}</failure>"#),
            Verdict::Error => format!(r#"<error type="{class}" message="{message}">{text}</error>"#),
            Verdict::Skipped => format!(r#"<skipped message="{message}"/>"#),
        };
        xml +=
            &format!("    <testcase classname=\"cuvet.{class}\" name=\"{}\">{body}</testcase>\n", escape(&case.name));
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn cases(report: &Report, text: &Text) -> Vec<Case> {
    let case = |class, name: &str, verdict, message: &str, text| Case {
        class,
        name: name.into(),
        verdict,
        message: message.into(),
        text,
    };
    let mut cases = Vec::new();
    for finding in report.findings() {
        let verdict = if finding.severity == Severity::Error { Verdict::Failure } else { Verdict::Passed };
        let name = format!("{} {}", finding.kind, text.sources.describe(&finding.location));
        cases.push(case(finding.kind.name(), name.trim_end(), verdict, &finding.message, text.finding(finding)));
    }
    for gap in report.unsupported() {
        cases.push(case("unsupported", &gap.name, Verdict::Error, &gap.message, text.unsupported(gap)));
    }
    for gap in report.unchecked() {
        cases.push(case("unchecked", &gap.name, Verdict::Skipped, &gap.message, String::new()));
    }
    for fault in &report.internal_errors {
        cases.push(case("internal-error", "cuvet", Verdict::Error, fault, text.internal_error(fault)));
    }
    for run in &report.runs {
        let (verdict, remark) = match words::ending(run, text.lang) {
            Some(remark) => (Verdict::Error, remark),
            None if run.ending == Ending::Exited(0) => (Verdict::Passed, words::verdict(report, text.lang)),
            None => continue,
        };
        cases.push(case("run", &words::title(run), verdict, &remark, remark.clone()));
    }
    cases
}
