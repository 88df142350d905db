//! The GPU device's host side, with no GPU. A second copy of cuvet's library, on its CPU device, stands in for
//! NVIDIA's driver. It reports nothing itself, so every finding here comes from a twin or a replay.

use std::fs;
use std::path::PathBuf;

use cuvet_report::Device;

use crate::support::{Outcome, Run, assert_contains, build, build_exactly, cached, cuvet, listing, succeed};

/// A folder with the stand-in `libcuda.so.1`.
fn driver() -> PathBuf {
    let built = fs::metadata(env!("CARGO_BIN_EXE_cuvet")).and_then(|facts| facts.modified()).unwrap();
    cached("stand-in-driver", (env!("CARGO_BIN_EXE_cuvet"), built), |folder| {
        let script = r#"cp "${LD_PRELOAD%%:*}" "$0/libcuda.so.1""#;
        cuvet().args(["run", "--device", "cpu", "sh", "-c", script]).arg(folder).output().unwrap();
        assert!(folder.join("libcuda.so.1").exists());
    })
}

fn launcher(source: &str, flags: &[&str], steps: &[&str]) -> Run {
    let run = build("tests/gpu/launcher.cpp", &[]).run().flags(["--device", "gpu"]);
    run.env("LD_LIBRARY_PATH", driver()).args([build_exactly(source, flags).executable]).args(steps)
}

fn launch_from(flags: &[&str], steps: &[&str]) -> Run {
    launcher("tests/gpu/accesses.cu", flags, steps).flags(["--checks", "memory"])
}

fn replay(checks: &str, steps: &[&str]) -> Run {
    launcher("tests/gpu/replays.cu", &["-ptx", "-lineinfo", "-O3"], steps).flags(["--checks", checks])
}

fn launch(steps: &[&str]) -> Run {
    launch_from(&["-ptx", "-lineinfo", "-O3"], steps)
}

#[track_caller]
fn only_unchecked(outcome: &Outcome) -> String {
    let [gap] = outcome.report.unchecked() else { panic!("wanted one unchecked entry: {outcome}") };
    assert_eq!((outcome.status, outcome.kinds()), (0, vec![]), "{outcome}");
    format!("{gap:?}")
}

#[test]
fn correct_kernels_are_clean_and_share_the_modules_variables() {
    let outcome = launch(&["any_space", "swapped_in_a_loop", "difference_of_pointers"]).finish();
    outcome.assert_clean("0 0\n0 32\n0 2");
    assert_eq!((outcome.report.device, outcome.report.unchecked().len()), (Device::Gpu, 0));
}

#[test]
fn an_overrun_is_found_however_the_kernel_is_launched() {
    for (way, count) in [("plain", 4), ("buffer", 4), ("captured", 8), ("node", 8), ("unawaited", 4)] {
        let outcome = launch(&[way, "global_past_the_end"]).finish();
        assert_eq!(outcome.only("out-of-bounds").count, count, "{way}: {outcome}");
        assert_eq!(outcome.stdout, if way == "unawaited" { "" } else { "0 2\n" }, "{way}");
        assert_contains(
            &outcome.stderr,
            &["RESULT = a[T + 2] + 1;", "thread 62 of block 0", "256 bytes allocated here"],
        );
    }
}

#[test]
fn a_proof_for_small_blocks_is_not_used_for_larger_ones() {
    launch(&["narrow-first", "shared_into_next"]).finish().only("out-of-bounds");
}

#[test]
fn a_freed_block_stays_stale_for_parameters_and_loaded_pointers() {
    let outcome = launch(&["stale_parameter", "stale_from_memory"]).finish();
    assert_eq!(outcome.kinds(), ["use-after-free"; 2], "{outcome}");
}

#[test]
fn fatal_faults_are_explained_and_raise_the_hardwares_error() {
    let faults = [
        ("null", "invalid-device-pointer", 700),
        ("misaligned", "misaligned-access", 716),
        ("assert", "device-assert", 710),
    ];
    for (kernel, kind, error) in faults {
        let outcome = launch(&[&format!("fatal_{kernel}")]).finish();
        outcome.only(kind);
        assert_eq!(outcome.stdout, format!("{error} 0\n"));
    }
}

#[test]
fn kernels_can_be_chosen_and_skipped() {
    for flags in [["--kernel", "^any_"], ["--skip-kernel", "past_the"]] {
        let outcome = launch(&["any_space", "global_past_the_end"]).flags(flags).finish();
        assert_contains(&only_unchecked(&outcome), &["global_past_the_end", "--skip-kernel"]);
    }
}

#[test]
fn the_checks_that_only_the_cpu_device_makes_are_listed() {
    let outcome = replay("memory,init", &["with_barrier"]).finish();
    assert_contains(&only_unchecked(&outcome), &["init", "--device cpu"]);
}

#[test]
fn a_small_launch_is_replayed_whole_and_leaves_no_trace() {
    let outcome = replay("memory,race", &["counts_once", "with_barrier"]).finish();
    outcome.assert_clean("0 3\n0 32");
    assert_eq!(outcome.report.unchecked().len(), 0, "{outcome}");
    for checks in ["memory,race", "race"] {
        assert_contains(&replay(checks, &["no_barrier"]).finish().only("data-race").message, &["tile"]);
    }
    replay("memory,init", &["branches_on_garbage"]).finish().only("uninitialised-read");
    assert_eq!(replay("memory", &["no_barrier", "branches_on_garbage"]).finish().kinds().len(), 0);
}

#[test]
fn a_sample_has_the_last_block_and_neighbours() {
    let outcome = replay("race", &["wide", "no_barrier_in_last_block"]).finish();
    outcome.only("data-race");
    assert_contains(&outcome.stderr, &["block 499"]);
    replay("race", &["wide", "lost_update"]).finish().only("data-race");
}

#[test]
fn what_a_sample_leaves_out_is_listed_and_a_flag_takes_it_in() {
    let run = || replay("race", &["wide", "no_barrier_in_one_block"]);
    assert_contains(&only_unchecked(&run().finish()), &["races and barriers", "--every-block"]);
    let outcome = run().flags(["--every-block"]).finish();
    outcome.only("data-race");
    assert_eq!(outcome.report.unchecked().len(), 0, "{outcome}");
    assert_contains(&only_unchecked(&replay("race", &["captured", "no_barrier"]).finish()), &["graphs"]);
}

#[test]
fn a_replay_sees_memory_as_its_launch_did_and_ends_before_results_arrive() {
    replay("race", &["overwritten", "spread_by_data"]).finish().assert_clean("0 5");
    replay("race", &["overwritten", "spread_by_data", "spread_by_data"]).finish().only("data-race");
    replay("race", &["killed", "no_barrier"]).finish().only("data-race");
    replay("race", &["unawaited", "no_barrier"]).finish().only("data-race");
    assert_contains(
        &replay("memory,init", &["sends_garbage"]).finish().only("uninitialised-read").message,
        &["reaches the host"],
    );
}

#[test]
fn a_graphs_kernel_is_checked_as_far_as_no_data_decides() {
    for way in ["captured", "node"] {
        replay("race", &[way, "plainly_no_barrier"]).finish().only("data-race");
        replay("race", &[way, "spread_by_data"]).finish().assert_clean("0 5");
    }
}

#[test]
fn a_graph_is_judged_by_the_blocks_that_live_at_its_launch() {
    let used = replay("memory", &["captured-then-freed", "spread_by_data"]).finish();
    assert_contains(&used.only("use-after-free").message, &["graph"]);
    let filled = replay("memory", &["captured-fill-of-freed", "counts_once"]).finish();
    assert_contains(&filled.only("use-after-free").message, &["graph"]);
    replay("memory", &["captured-then-freed", "counts_once"]).finish().assert_clean("0 5");
}

#[test]
fn a_twins_constants_follow_the_programs() {
    let steps = ["reads_constants", "new-weights", "reads_constants", "reads_constants", "captured", "reads_constants"];
    replay("memory", &steps).finish().assert_clean("0 3\n0 4\n0 5\n0 5");
}

#[test]
fn a_block_that_waits_for_one_outside_the_sample_is_no_deadlock() {
    replay("race", &["wide", "waits_for_the_block_before"]).finish().assert_clean("0 501");
}

#[test]
fn replayed_accesses_are_compared_between_streams() {
    let outcome = replay("race", &["two-streams", "with_barrier"]).finish();
    assert_contains(&outcome.only("stream-race").message, &["`with_barrier` writes"]);
    replay("race", &["two-streams-in-turn", "with_barrier"]).finish().assert_clean("0 32");
    replay("race", &["two-streams", "adds_and_counts"]).finish().only("stream-race");
    replay("race", &["two-streams", "counts_once"]).finish().assert_clean("0 6");
}

#[test]
fn kernels_that_a_flag_may_order_are_listed_and_not_compared() {
    let outcome = replay("race", &["two-streams", "raises_a_flag"]).finish();
    assert_contains(&only_unchecked(&outcome), &["only replayed blocks are compared", "--device cpu"]);
}

#[test]
fn a_cubin_with_line_info_is_checked_through_the_ptx_inside_it() {
    launch_from(&["-cubin", "-lineinfo", "-arch=sm_90"], &["global_past_the_end"]).finish().only("out-of-bounds");
}

#[test]
fn twins_are_cached_and_a_damaged_entry_is_made_again() {
    let cache = tempfile::tempdir().unwrap();
    let run = || launch(&["global_past_the_end"]).env("CUVET_CACHE_DIR", cache.path()).finish();
    run().only("out-of-bounds");
    let folder =
        PathBuf::from(succeed(std::process::Command::new("find").arg(cache.path()).args(["-name", "kernels"])).trim());
    let [name] = &listing(&folder)[..] else { panic!("wanted one entry in {}", folder.display()) };
    let (entry, text) = (folder.join(name), fs::read_to_string(folder.join(name)).unwrap());
    // A change to the entry shows in the report, so the entry was used.
    fs::write(&entry, text.replace("\"Read\"", "\"Write\"")).unwrap();
    assert_contains(&run().only("out-of-bounds").message, &["writes"]);
    fs::write(&entry, &text[..text.len() / 2]).unwrap();
    assert_contains(&run().only("out-of-bounds").message, &["reads"]);
    assert_eq!(fs::read_to_string(&entry).unwrap(), text);
}
