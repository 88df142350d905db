"""Times cuvet's GPU device beside the plain program, and prints Markdown tables.

Usage: python3 bench/gpu.py CUVET [--rounds N] [--no-python]. It needs a GPU, and nvcc on the PATH.
"""

import argparse
import importlib.util
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def output(command: list[str]) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def kernel_times(plain: list[str], checked: list[str]) -> list[dict[str, float]]:
    """Each line has a name and milliseconds. What follows them must be the same on both sides."""
    sides = [[line.split() for line in output(command).splitlines()] for command in (plain, checked)]
    if [words[2:] for words in sides[0]] != [words[2:] for words in sides[1]]:
        raise SystemExit(f"the results differ: {sides}")
    return [{words[0]: float(words[1]) for words in side} for side in sides]


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def kernels(cuvet: list[str], rounds: int, source: str, *arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = [f"{folder}/kernels", *arguments]
        subprocess.run(["nvcc", "-O3", "-lineinfo", str(ROOT / source), "-o", program[0]], check=True)
        runs = [kernel_times(program, cuvet + program) for _ in range(rounds)]
        plain, checked = ({name: min(run[side][name] for run in runs) for name in runs[0][0]} for side in (0, 1))
    print()
    row("", *plain, "geometric mean")
    row(*["---"] * (len(plain) + 2))
    row("plain, ms", *(f"{milliseconds:.3f}" for milliseconds in plain.values()), "")
    ratios = [checked[name] / plain[name] for name in plain]
    row("cuvet", *(f"{ratio:.2f}" for ratio in ratios), f"{statistics.geometric_mean(ratios):.2f}")


def wall_time(command: list[str]) -> float:
    start = time.monotonic()
    output(command)
    return time.monotonic() - start


def frameworks(cuvet: list[str], rounds: int) -> None:
    print()
    row("", "plain, s", "cuvet, s", "ratio")
    row(*["---"] * 4)
    for package, workload in (("torch", "torch_training"), ("cupy", "cupy_arrays")):
        if importlib.util.find_spec(package):
            program = ["python3", str(ROOT / "tests/gpu/frameworks.py"), workload]
            runs = [(wall_time(program), wall_time(cuvet + program)) for _ in range(rounds)]
            plain, checked = (min(run[side] for run in runs) for side in (0, 1))
            row(workload, f"{plain:.2f}", f"{checked:.2f}", f"{checked / plain:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cuvet")
    parser.add_argument("--rounds", type=int, default=3, help="interleaved runs, of which the fastest counts")
    parser.add_argument("--no-python", action="store_true", help="leave out the frameworks, which take minutes")
    arguments = parser.parse_args()
    cuvet = [arguments.cuvet, "run", "--device", "gpu"]
    print(output(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]))
    kernels(cuvet, arguments.rounds, "bench/kernels.cu", "16")
    kernels(cuvet, arguments.rounds, "bench/patterns.cu")
    if not arguments.no_python:
        frameworks(cuvet, arguments.rounds)


if __name__ == "__main__":
    main()
