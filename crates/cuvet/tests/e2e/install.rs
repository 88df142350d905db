//! Each way of installing gives a whole product that runs outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{assert_contains, listing, python_tools, repository, status_and_text, succeed};

/// Runs the example on what looks like a fresh machine: an empty home, and no nvcc unless cuvet brings one.
fn assert_explains_the_example(cuvet: &Path, flags: &[&str]) -> String {
    let home = TempDir::new().unwrap();
    fs::copy(repository("examples/histogram.cu"), home.path().join("histogram.cu")).unwrap();
    let path = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths(std::env::split_paths(&path).filter(|folder| !folder.join("nvcc").exists()));
    let command = |words: &[&str]| {
        let mut command = Command::new(cuvet);
        command.current_dir(&home).env("XDG_CACHE_HOME", home.path().join("cache")).env("PATH", path.as_ref().unwrap());
        for name in ["NVCC", "CUDA_HOME", "CUDA_PATH", "CUVET_CACHE_DIR", "LD_LIBRARY_PATH"] {
            command.env_remove(name);
        }
        status_and_text(command.args(["--lang", "en"]).args(words))
    };
    let (status, text) = command(&[&["run", "--device", "cpu"], flags, &["histogram.cu"]].concat());
    assert_eq!(status, 86, "{text}");
    assert_contains(&text, &["error[host-buffer-overflow]", "error[out-of-bounds]"]);
    command(&["nvcc", "--which"]).1
}

/// One test, so that the two release builds share their dependencies and do not compete.
#[test]
#[ignore = "slow: release builds"]
fn by_cargo_from_git_and_by_wheel() {
    let folder = TempDir::new().unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("install");
    // Cargo takes its git checkouts for unchanging, so it would reuse the crates that an earlier run built.
    fs::remove_dir_all(&target).ok();

    // A repository of the working tree as it is now, whatever has been committed.
    let origin = folder.path().join("origin.git");
    succeed(Command::new("git").args(["init", "-q", "--bare"]).arg(&origin));
    for words in ["add -A", "-c user.name=test -c user.email=test -c commit.gpgsign=false commit -qm test"] {
        let mut git = Command::new("git");
        git.current_dir(repository("")).env("GIT_DIR", &origin).env("GIT_WORK_TREE", ".");
        succeed(git.env_remove("GIT_INDEX_FILE").args(words.split(' ')));
    }

    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(&folder)
        .env("CARGO_TARGET_DIR", &target)
        .args(["install", "--locked", "--root", "cargo", "--git"]);
    succeed(cargo.arg(format!("file://{}", origin.display())));
    assert_eq!(listing(folder.path().join("cargo/bin")), ["cuvet"]);
    assert_explains_the_example(&folder.path().join("cargo/bin/cuvet"), &["--fetch-nvcc"]);

    let (wheels, venv) = (folder.path().join("wheels"), folder.path().join("venv"));
    let mut maturin = python_tools();
    maturin.current_dir(repository("")).env("CARGO_TARGET_DIR", &target);
    succeed(maturin.args(["-m", "maturin", "build", "--release", "--out"]).arg(&wheels));
    succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    let wheel = format!("{}[nvcc]", wheels.join(&listing(&wheels)[0]).display());
    succeed(Command::new(venv.join("bin/pip")).args(["install", "-q", &wheel]));
    succeed(Command::new(venv.join("bin/pip")).args(["install", "-q", "pytest"]));
    assert_contains(&succeed(Command::new(venv.join("bin/pytest")).arg("--help")), &["--cuvet "]);
    let nvcc = assert_explains_the_example(&venv.join("bin/cuvet"), &[]);
    assert!(Path::new(&nvcc).starts_with(&venv), "{nvcc}");
    let installed = venv.join("bin/cuvet");
    let mut command = Command::new(&installed);
    command.env("CUVET_CACHE_DIR", folder.path().join("cache")).env("NVCC", nvcc.trim_end());
    crate::builds::assert_finds_the_bug_of_the_cmake_example(command, &installed);
}
