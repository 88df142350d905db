//! Frames cuvet's text as Compute Sanitizer frames its own, for tools that read that log.
//!
//! CTest counts a defect wherever such a line has `== ` before a capitalised word. So each finding gets exactly one
//! such heading, and everything else is indented.

use cuvet_report::Kind;

const PREFIX: &str = "=========";

pub fn banner() -> String {
    format!("{PREFIX} CUVET\n")
}

/// CTest groups defects by this line.
pub fn heading(kind: Kind) -> String {
    let words = kind.name().replace('-', " ");
    format!("{PREFIX} {}{}\n", words[..1].to_uppercase(), &words[1..])
}

pub fn details(text: &str) -> String {
    // A comparison in quoted source would count as a heading, but for the no-break space.
    let line = |line: &str| format!("{PREFIX}     {}", line.replace("== ", "==\u{a0}")).trim_end().to_owned() + "\n";
    text.lines().map(line).collect()
}

pub fn summary(findings: usize) -> String {
    format!("{PREFIX} ERROR SUMMARY: {findings} error{}\n", if findings == 1 { "" } else { "s" })
}
