#!/usr/bin/env python3
"""Measures the CPU device against the same algorithms as plain loops, and how its cost grows with the data.

    bench/kernels.py target/release/cuvet

Each time is the best of several interleaved runs, and each ratio is of figures from this one run.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

# On a shared machine, fewer often leave one side without an undisturbed run.
ROUNDS = 15
GROWTH_ROUNDS = 3
HERE = Path(__file__).parent
GROWTH_CASES = ["words", "bytes", "shared", "scattered", "few-blocks"]
SMALL_MEGABYTES = 40
CHECK_SETS = {"`--checks memory`": "memory", "All checks": "memory,init,race,leak"}

Times = dict[str, float]


def start(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def finish(process: subprocess.Popen[str]) -> tuple[Times, float]:
    """The milliseconds that the program prints for each name, and its peak memory in megabytes."""
    assert process.stdout
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{process.args!r} exited with {process.returncode}:\n{output}")
    return {name: float(value) for name, value in map(str.split, output.splitlines())}, usage.ru_maxrss / 1024


def alone(command: list[str]) -> Callable[[], Times]:
    return lambda: finish(start(command))[0]


def side_by_side(command: list[str]) -> Callable[[], Times]:
    """Two copies at once, and the mean of their times."""

    def run() -> Times:
        (first, _), (second, _) = map(finish, [start(command), start(command)])
        return {name: (first[name] + second[name]) / 2 for name in first}

    return run


def best(contenders: dict[str, Callable[[], Times]]) -> dict[str, Times]:
    rounds = [{label: run() for label, run in contenders.items()} for _ in range(ROUNDS)]
    return {
        label: {name: min(each[label][name] for each in rounds) for name in rounds[0][label]} for label in contenders
    }


def compare_kernels(run: list[str], kernels: str, plain: str, asan: str) -> float:
    """Returns how many times the work of one plain program two do at once."""

    def checked(threads: int, checks: str) -> Callable[[], Times]:
        return alone([*run, "--threads", str(threads), "--checks", checks, kernels, "1"])

    contenders = {"plain": alone([plain]), "g++ with ASan": alone([asan]), "pair": side_by_side([plain])}
    contenders |= {label: checked(1, checks) for label, checks in CHECK_SETS.items()}
    contenders |= {f"two: {label}": checked(2, checks) for label, checks in CHECK_SETS.items()}
    times = best(contenders)
    names = list(times["plain"])

    def ratios(label: str, against: str) -> list[float]:
        return [times[label][name] / times[against][name] for name in names]

    print("| |", " | ".join(names), "| geomean |\n|" + " --- |" * (len(names) + 2))
    print("| Plain, ms |", " | ".join(f"{times['plain'][name]:.1f}" for name in names), "| |")
    for label in ["g++ with ASan", *CHECK_SETS]:
        row = ratios(label, "plain")
        print(f"| {label} |", " | ".join(f"{ratio:.2f}" for ratio in row), f"| **{geometric_mean(row):.2f}** |")
    possible = 2 * geometric_mean(ratios("plain", "pair"))
    print(f"\nTwo plain programs at once do {possible:.2f} times the work of one.")
    for label in CHECK_SETS:
        gained = geometric_mean(ratios(label, f"two: {label}"))
        print(f"{label}: two threads are {gained:.2f} times as fast as one, {gained / possible:.0%} of that.")
    return possible


def compare_threads(run: list[str], program: str, possible: float) -> None:
    times = best({count: alone([*run, "--threads", count, program]) for count in ("1", "2")})
    for name, one in times["1"].items():
        gained = one / times["2"][name]
        print(f"Blocks that communicate, `{name}`: {gained:.2f} times, {gained / possible:.0%}.")


def compare_shapes(run: list[str], program: str) -> None:
    contenders = {
        label: alone([*run, "--threads", "1", "--checks", it, program, "device"]) for label, it in CHECK_SETS.items()
    }
    times = best({"plain": alone([program, "host"]), **contenders})
    print("\n| | Plain, ms |", " | ".join(CHECK_SETS), "|\n| --- | --- | --- | --- |")
    ratios = {name: [times[label][name] / plain for label in CHECK_SETS] for name, plain in times["plain"].items()}
    for name, row in ratios.items():
        print(f"| `{name}` | {times['plain'][name]:.2f} |", " | ".join(f"{ratio:.1f}" for ratio in row), "|")
    print("| Geometric mean | |", " | ".join(f"**{geometric_mean(it):.2f}**" for it in zip(*ratios.values())), "|\n")


def measure_garbage(run: list[str], program: str) -> None:
    command = [*run, "--threads", "1", "--error-exitcode", "0", program]
    times = best({state: alone([*command, state]) for state in ("written", "unwritten")})
    print("\n| | Written input, ms | Unwritten, times that |\n| --- | --- | --- |")
    for name, written in times["written"].items():
        print(f"| {name} | {written:.1f} | {times['unwritten'][name] / written:.1f} |")


def time_start(command: list[str]) -> None:
    def once() -> float:
        before = time.perf_counter()
        finish(start(command))
        return (time.perf_counter() - before) * 1000

    print(f"A trivial program starts and ends in {min(once() for _ in range(ROUNDS)):.0f} ms.")


def measure_growth(command: list[str]) -> None:
    large = 10 * SMALL_MEGABYTES
    print(f"\n| | Time at {large} MB / at {SMALL_MEGABYTES} MB | Peak memory / {large} MB |\n| --- | --- | --- |")
    # Both runs last about as long, since the best of several short runs would dodge noise that a long one cannot.
    loads = [[str(SMALL_MEGABYTES), "10"], [str(large), "1"]]
    for case in GROWTH_CASES:
        rounds = [[finish(start([*command, case, *load])) for load in loads] for _ in range(GROWTH_ROUNDS)]
        few, many = (min(times[case] for times, _ in runs) for runs in zip(*rounds))
        print(f"| {case} | {many / few:.1f} | {max(peak for _, (_, peak) in rounds) / large:.1f} |", flush=True)


def measure_race_patterns(run: list[str], program: str) -> None:
    command = [*run, "--threads", "1", "--error-exitcode", "0", "--checks"]
    times = best({checks: alone([*command, checks, program]) for checks in ("memory", "memory,race")})
    print("\n| | `--checks memory`, ms | With `race`, times that |\n| --- | --- | --- |")
    for name, without in times["memory"].items():
        print(f"| {name} | {without:.1f} | {times['memory,race'][name] / without:.1f} |")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    cuvet = sys.argv[1]
    run = [cuvet, "run", "--device", "cpu"]
    with tempfile.TemporaryDirectory() as folder:

        def build(compiler: list[str], source: str, name: str) -> str:
            subprocess.run([*compiler, "-O2", str(HERE / source), "-o", f"{folder}/{name}"], check=True)
            return f"{folder}/{name}"

        nvcc = [cuvet, "nvcc", "-g", "-lineinfo"]
        kernels, trivial, growth = (build(nvcc, f"{name}.cu", name) for name in ("kernels", "trivial", "growth"))
        plain, asan = (
            build(["g++"], "baseline.cpp", "plain"),
            build(["g++", "-fsanitize=address"], "baseline.cpp", "asan"),
        )
        possible = compare_kernels(run, kernels, plain, asan)
        compare_threads(run, build(nvcc, "communicating.cu", "communicating"), possible)
        compare_shapes(run, build(nvcc, "shapes.cu", "shapes"))
        time_start([*run, trivial])
        measure_garbage(run, build(nvcc, "garbage.cu", "garbage"))
        measure_race_patterns(run, build(nvcc, "races.cu", "races"))
        measure_growth([*run, "--threads", "1", growth])


if __name__ == "__main__":
    main()
