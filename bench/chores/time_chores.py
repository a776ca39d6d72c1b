#!/usr/bin/env python3
"""Times what surrounds a step: fit, evaluate, predict, datasets and checkpoints. Prints tables.

Gyre runs from C and from Python. Its peers are TensorFlow and PyTorch, if TF_PYTHON and
TORCH_PYTHON name their interpreters, and the safetensors package. Each side has a process of its
own, they take turns, and the least time counts. The speed-up is the best peer's over Python's.
"""

import argparse
import contextlib
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from chore import write_inputs

HERE = Path(__file__).resolve().parent
CHORES = """first_fit fit resume evaluate predict predict_row batch shuffle padded_batch map_rows
map_batches prefetch generator save load""".split()
SIZES = {
    "small": {"rows": 2048, "width": 16, "batch": 32, "units": 32, "side": 32},
    "large": {"rows": 20_000, "width": 784, "batch": 128, "units": 256, "side": 1024},
}
TURN_SECONDS = 0.05  # a turn repeats a short chore for this long


class Side:
    """A process that answers as chore.py describes."""

    def __init__(self, command: list[str], folder: str, **environment: str) -> None:
        quiet, pipe = {"TF_CPP_MIN_LOG_LEVEL": "3"}, subprocess.PIPE
        env = os.environ | quiet | environment
        self.process = subprocess.Popen(
            command, cwd=folder, env=env, text=True, stdin=pipe, stdout=pipe
        )

    def ask(self, chore: str) -> list[str]:
        assert self.process.stdout
        print(chore, file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{chore} failed in {self.process.args!r}")
        return line.split()

    def turn(self, chore: str) -> float:
        least, end = math.inf, time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            least = min(least, float(self.ask(chore)[0]))
        return least

    def close(self) -> None:
        self.process.communicate()


def start_sides(args: argparse.Namespace, folder: Path) -> dict[str, Side]:
    """Each works in a folder of its own, beside the one file of inputs."""
    sides = {}

    def start(label: str, *command: str, **environment: str) -> None:
        own = tempfile.mkdtemp(dir=folder)
        Path(own, "inputs.npz").symlink_to(folder / "inputs.npz")
        sides[label] = Side([*command], own, **environment)

    def start_python(label: str, python: str, library: str, **environment: str) -> None:
        start(label, python, "-B", str(HERE / f"with_{library}.py"), **environment)

    start("Gyre, C", str(args.build.resolve() / "gyre-bench-chores"))
    for label, build in ("Gyre, Python", args.build), ("Other build", args.other):
        if build:
            start_python(label, sys.executable, "gyre", PYTHONPATH=str(build.resolve() / "python"))
    if python := os.environ.get("TF_PYTHON"):
        start_python("TensorFlow", python, "keras")
    if python := os.environ.get("TORCH_PYTHON"):
        start_python("PyTorch", python, "torch")
    start_python("safetensors", sys.executable, "safetensors")
    return sides


def measure(chore: str, sides: dict[str, Side], turns: int) -> dict[str, float]:
    """The least seconds of each side that has the chore, after once that is not timed."""
    counts = {label: answer[1] for label, side in sides.items() if (answer := side.ask(chore))}
    if len(set(counts.values())) > 1:
        sys.exit(f"the sides did not do the same in {chore}: their counts are {counts}")
    rounds = [{label: sides[label].turn(chore) for label in counts} for _ in range(turns)]
    return {label: min(times[label] for times in rounds) for label in counts}


def print_table(size: str, args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        write_inputs(f"{folder}/inputs.npz", **SIZES[size])
        sides = start_sides(args, Path(folder))
        for side in sides.values():
            stack.callback(side.close)
        print(f"| {size.title()}, ms | {' | '.join(sides)} | Speed-up |")
        print("|---" + "|--:" * (len(sides) + 1) + "|")
        for chore in args.chores or CHORES:
            times = measure(chore, sides, args.turns)
            peers = [seconds for label, seconds in times.items() if not label.startswith("Gyre")]
            cells = [f"{times[label] * 1e3:,.3f}" if label in times else "" for label in sides]
            speedup = f"{min(peers) / times['Gyre, Python']:.2f}" if peers else ""
            print(f"| {chore} | {' | '.join(cells)} | {speedup} |", flush=True)
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("chores", metavar="CHORE", nargs="*", default=[], help=", ".join(CHORES))
    add("--size", choices=list(SIZES), action="append", help="default: both")
    add("--turns", type=int, default=5)
    add("--build", type=Path, default=HERE.parents[1] / "build")
    add("--other", type=Path, metavar="BUILD", help="another build, whose Python is a peer")
    args = parser.parse_intermixed_args()
    for size in args.size or SIZES:
        print_table(size, args)


if __name__ == "__main__":
    main()
