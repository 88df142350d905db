//! SARIF, JUnit and HTML, each read by the real thing, with names and source text that must stay text.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Outcome, Run, assert_contains, python_tools, repository, scenarios, succeed};

const NAME: &str = "a <b> & \"c\" 测试 #1.cu";
const SCRIPT: &str = "</pre><script>document.title='owned'</script>]]>";

/// Runs an oddly named copy of the scenarios, and writes one format to a file, whose path it returns.
fn run(flag: &str, words: &str) -> (Outcome, PathBuf) {
    let outcome = Run::new(NAME).flags([flag, "output.html"]).args(words.split(' ')).drive(|command| {
        fs::copy(scenarios().source, command.get_current_dir().unwrap().join(NAME)).unwrap();
        command.output().unwrap()
    });
    let path = outcome.folder.path().join("output.html");
    (outcome, path)
}

fn tool(name: &str, arguments: &[&Path]) -> String {
    succeed(python_tools().arg(repository("tests/tools").join(name)).args(arguments))
}

#[test]
#[ignore = "needs Python packages"]
fn sarif_is_valid_and_holds_the_findings() {
    let (outcome, path) = run("--sarif", "double-free 2 overrun leak");
    let refused = Run::new("./absent").flags(["--sarif", "refused"]).finish();
    tool("check_sarif.py", &[&path, &refused.folder.path().join("refused")]);

    let run = &serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["runs"][0];
    let results = run["results"].as_array().unwrap();
    assert_eq!(results.iter().map(|result| result["ruleId"].as_str().unwrap()).collect::<Vec<_>>(), outcome.kinds());
    for result in results {
        assert_eq!(
            run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"],
            result["ruleId"]
        );
    }
    let place = &results[0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "a%20%3Cb%3E%20%26%20%22c%22%20%E6%B5%8B%E8%AF%95%20%231.cu");
    assert_eq!(place["region"]["startLine"], json!(outcome.report.findings()[0].location.line));
}

#[test]
#[ignore = "needs Python packages"]
fn junit_fails_errors_and_passes_warnings() {
    let (_outcome, path) = run("--junit", "double-free 2 leak");
    let cases: Vec<Value> = serde_json::from_str(&tool("read_junit.py", &[&path])).unwrap();
    let results: Vec<_> = cases.iter().map(|case| case["results"].clone()).collect();
    assert_eq!(results, [json!(["Failure"]), json!([]), json!([])]);
    assert_contains(cases[0]["name"].as_str().unwrap(), &["double-free", NAME]);
    assert_contains(cases[1]["text"].as_str().unwrap(), &["warning[leak]", SCRIPT]);
}

/// Leaves a screenshot in `target/tmp`.
fn browse(page: &Path, screenshot: &str) -> Value {
    let screenshot = Path::new(env!("CARGO_TARGET_TMPDIR")).join(screenshot);
    let seen: Value = serde_json::from_str(&tool("browse.py", &[page, &screenshot])).unwrap();
    assert_eq!((&seen["errors"], &seen["requests"], &seen["zoomed"]), (&json!([]), &json!(1), &json!(true)), "{seen}");
    assert!(seen["ink"].as_u64() > Some(5000), "{seen}");
    seen
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_source_pictures_and_a_timeline() {
    let (_outcome, path) = run("--html", "double-free 2 overrun leak");
    let seen = browse(&path, "findings.png");
    assert_eq!(seen["title"], "cuvet: 2 errors, 1 warning (CPU device)");
    assert_contains(seen["findings"][2].as_str().unwrap(), &[NAME, SCRIPT]);
    assert_contains(
        seen["pictures"][1].as_str().unwrap(),
        &["d_values", "120 bytes of device memory", "at offset 120"],
    );
    assert!(seen["filtered"].as_str().unwrap().starts_with("3 / "), "{seen}");
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_stays_usable_at_100_000_operations() {
    let outcome = scenarios().run().flags(["--html", "long.html"]).args(["clean", "20000"]).finish();
    let calls = outcome.report.operations().len();
    assert!(calls >= 100_000, "{calls}");
    let seen = browse(&outcome.folder.path().join("long.html"), "long.png");
    assert_eq!(
        (&seen["all"], &seen["filtered"]),
        (&json!(format!("{calls} / {calls}")), &json!(format!("20000 / {calls}")))
    );
    assert!(seen["rows"].as_u64() < Some(50), "{seen}");
    assert_contains(seen["last"].as_str().unwrap(), &[&calls.to_string(), "cudaFree"]);
}
