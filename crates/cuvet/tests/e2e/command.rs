//! The contract of `cuvet run`: exit status, streams, the JSON report, and what is refused.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use cuvet_render::Ending;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Run, assert_contains, cuvet, line_of, repository, scenarios, status_and_text, succeed};

#[test]
fn exit_status_ranks_errors_then_failures_then_the_programs_own() {
    let status = |flags: &[&str], words: &str| scenarios().run().flags(flags).args(words.split(' ')).finish().status;
    assert_eq!(status(&[], "exit 3"), 3);
    assert_eq!(status(&[], "leak exit 3"), 3);
    assert_eq!(status(&[], "raise 15"), 128 + 15);
    assert_eq!(status(&[], "double-free 1 exit 3"), 86);
    assert_eq!(status(&["--error-exitcode", "9"], "double-free 1 exit 3"), 9);
    assert_eq!(status(&["--error-exitcode", "0"], "double-free 1 exit 3"), 3);
}

#[test]
fn the_program_keeps_its_streams_and_findings_stand_in_order() {
    let outcome = scenarios().run().args("echo say before double-free 1 say after".split(' ')).drive(|command| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"through\n").unwrap();
        child.wait_with_output().unwrap()
    });
    assert_eq!(outcome.stdout, "through\n");
    let at = |text| outcome.stderr.find(text).unwrap();
    assert!(at("before\n") < at("error[double-free]") && at("error[double-free]") < at("\nafter\n"), "{outcome}");
}

#[test]
fn flags_after_the_target_are_the_programs() {
    let outcome = scenarios().run().args(["say", "--json", "say", "--", "say", "--lang", "say", "-h"]).finish();
    assert!(outcome.stderr.starts_with("--json\n--\n--lang\n-h\n"), "{outcome}");
}

#[test]
fn json_has_the_contracts_fields() {
    let program = scenarios();
    let outcome = program.run().args(["double-free", "1000"]).finish();
    let report: Value = serde_json::from_slice(&fs::read(outcome.folder.path().join("report.json")).unwrap()).unwrap();
    let top = ["schema", "device", "unsupported", "unchecked"].map(|field| report[field].clone());
    assert_eq!(top, [json!(1), json!("cpu"), json!([]), json!([])]);
    let finding = &report["findings"][0];
    assert_eq!(
        ["kind", "severity", "count"].map(|field| finding[field].clone()),
        [json!("double-free"), json!("error"), json!(1000)]
    );
    assert!(finding["message"].is_string() && finding["help"].is_string());
    assert_eq!(finding["location"]["file"], json!(program.source));
    assert_eq!(finding["location"]["line"], json!(line_of(&program.source, "MARK double-free")));
    assert_contains(finding["location"]["function"].as_str().unwrap(), &["free_twice"]);
    let freed = finding["related"].as_array().unwrap().iter().find(|related| related["role"] == "freed").unwrap();
    assert_eq!(freed["line"], json!(line_of(&program.source, "  cudaFree(d_data);")));
    assert_contains(&outcome.stderr, &["happened 1,000 times"]);
}

#[test]
fn a_source_file_is_compiled_with_its_flags() {
    let run = |flags| Run::new(repository("tests/cases/double-free.cu")).flags(["--nvcc-flags", flags]).finish();
    run("-DFIXED -cudart shared '-DUNUSED=a b'").assert_clean("ok");
    let broken = run("-Dmain=(");
    assert_eq!((broken.status, broken.report.runs[0].ending), (87, Ending::NotStarted), "{broken}");
    assert_contains(&broken.stderr, &["nvcc could not compile"]);
}

#[test]
fn the_readmes_example_shows_the_readmes_report() {
    let (status, text) =
        status_and_text(cuvet().current_dir(repository("")).args(["run", "--device", "cpu", "examples/histogram.cu"]));
    assert_eq!(status, 86, "{text}");
    let readme = fs::read_to_string(repository("README.md")).unwrap();
    let heading: Vec<_> = readme.split("```text\n").nth(1).unwrap().lines().take(2).collect();
    assert_contains(&text, &[&heading.join("\n")]);
}

#[test]
fn a_missing_nvcc_names_the_remedy() {
    let outcome = Run::new(repository("examples/histogram.cu")).env("NVCC", "/nowhere/nvcc").finish();
    assert_eq!(outcome.status, 87);
    assert_contains(&outcome.stderr, &["NVCC is set to /nowhere/nvcc"]);
}

#[test]
fn a_run_without_cuda_is_no_pass() {
    let outcome = Run::new("true").finish();
    assert_eq!(outcome.status, 87);
    assert_contains(&outcome.report.unsupported()[0].message, &["made no CUDA call"]);
}

#[test]
fn programs_that_cannot_be_entered_are_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let file = |name: &str, bytes: &[u8], mode| {
        fs::write(folder.path().join(name), bytes).unwrap();
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(mode)).unwrap();
    };
    file("empty.c", b"int main(void) { return 0; }", 0o644);
    succeed(Command::new("cc").current_dir(&folder).args(["-static", "empty.c", "-o", "static"]));
    let mut elf = fs::read("/bin/true").unwrap();
    file("setuid", &elf, 0o4755);
    file("unpermitted", &elf, 0o644);
    file("truncated", &elf[..70], 0o755);
    file("script", format!("#!{}/static\n", folder.path().display()).as_bytes(), 0o755);
    elf[18] = object::elf::EM_AARCH64 as u8;
    file("arm", &elf, 0o755);

    for (name, cause) in [
        ("static", "static is fully static"),
        ("script", "static is fully static"),
        ("setuid", "setuid is setuid"),
        ("arm", "arm is built for another architecture"),
        ("unpermitted", "has no permission"),
        ("truncated", "is neither a program"),
        ("empty.c", "is neither a program"),
        ("absent", "does not exist"),
        ("absent.cu", "does not exist"),
    ] {
        let outcome = Run::new(folder.path().join(name)).finish();
        assert_eq!((outcome.status, outcome.report.runs[0].ending), (87, Ending::NotStarted), "{outcome}");
        assert_contains(&outcome.report.unsupported()[0].message, &[cause]);
    }
}

#[test]
fn bad_options_are_refused_before_the_program_runs() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("mine.cu"), "precious").unwrap();
    for (line, status, cause) in [
        ("run --json mine.cu mine.cu", 87, "would overwrite"),
        ("run --log-file mine.cu mine.cu", 87, "would overwrite"),
        ("run --json mine.cu/report.json touch ran", 87, "cannot write"),
        ("run --json same --html same touch ran", 87, "two reports"),
        ("run --json %q{CUVET_NOT_SET} touch ran", 87, "CUVET_NOT_SET is not set"),
        ("run --deny leak --allow leak touch ran", 87, "both allowed and denied"),
        ("run --suppressions mine.cu touch ran", 87, "mine.cu:1: expected `key: value`"),
        ("run --suppressions /dev/zero touch ran", 87, "larger than"),
        ("run --deny leek touch ran", 2, "leak"),
        ("run --kernel ( touch ran", 2, "--kernel"),
        ("run --timeout 0 touch ran", 2, "above zero"),
        ("run --threads 0 touch ran", 2, "--threads"),
        ("explian ran", 2, "'explain'"),
    ] {
        let (got, text) = status_and_text(cuvet().current_dir(&folder).args(line.split(' ')));
        assert_eq!(got, status, "{line}: {text}");
        assert_contains(&text, &[cause]);
    }
    assert!(!folder.path().join("ran").exists());
    assert_eq!(fs::read_to_string(folder.path().join("mine.cu")).unwrap(), "precious");
}

#[test]
fn a_report_that_cannot_be_written_fails_the_run() {
    for flag in ["--junit", "--log-file"] {
        let outcome = scenarios().run().flags([flag, "/dev/full"]).finish();
        assert_eq!(outcome.status, 87, "{outcome}");
        assert_contains(&outcome.stderr, &["cannot write /dev/full"]);
    }
}
