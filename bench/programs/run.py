#!/usr/bin/env python3
"""Times the programs in Gyre against a rival, checks that the two agree, and prints tables.

    jax        the fastest form of JAX, from the interpreters JAX_PYTHON and OLDJAX_PYTHON
    build      another build of Gyre, which --other names
    one-core   the same build on one core, while Gyre has two
    rewrite    the hand-tuned rewrite of each natural form in rewrites.py

Each side has a process of its own, and they take turns. A time is the best of the rounds' medians.
A speed-up is the rival's time over Gyre's. The exit status is 1 if a program fails or differs.
"""

import argparse
import contextlib
import itertools
import math
import os
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import worker
from catalogue import PROGRAMS, SUITE, TUNED
from sides import C_WORKER, WORKER, Failure, Gyre, GyreFromC, Side, jax_sides

SIZES = {"fixed": [1.0], "varying": [1.0, 0.7, 1.3]}  # the factors that calls cycle through
FULL, QUICK = (12, 0.05), (3, 0.02)  # rounds, and the seconds of each
TOLERANCE = 1e-3
HOPELESS = 3  # a rival this many times slower than another in the first round gets no more


@dataclass
class Timing:
    side: Side
    first_ms: float
    value: float
    norm: float
    us: float = math.inf

    def agrees_with(self, other: "Timing") -> bool:
        pairs = (self.value, other.value), (self.norm, other.norm)
        return all(math.isclose(a, b, rel_tol=TOLERANCE) for a, b in pairs)


@dataclass
class Contest:
    """A row of the table: one form of Gyre against the fastest of its rivals."""

    suffix: str
    gyre: Side
    rivals: Sequence[Side]


def make_contests(args: argparse.Namespace) -> list[Contest]:
    builds = [args.build, args.other] if args.rival == "build" else [args.build]
    kinds: dict[str, type[Gyre]] = {"": Gyre}
    if all((build / C_WORKER).exists() for build in builds):
        kinds[" from C"] = GyreFromC
    jax = jax_sides(os.environ.get("JAX_PYTHON"), os.environ.get("OLDJAX_PYTHON"))
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))]

    def contest(suffix: str, kind: type[Gyre]) -> Contest:
        gyre = kind("Gyre" + suffix, args.build)
        match args.rival:
            case "jax":
                return Contest(suffix, gyre, jax)
            case "build":
                return Contest(suffix, gyre, [kind("other build", args.other)])
            case "rewrite":
                return Contest(suffix, gyre, [kind("rewrite", args.build)])
        two = kind(gyre.label, args.build, ["taskset", "-c", ",".join(cores[:2])])
        return Contest(suffix, two, [kind("one core", args.build, ["taskset", "-c", cores[0]])])

    return [contest(*item) for item in kinds.items()]


def measure(
    contests: list[Contest], names: tuple[str, str], scales: list[float], quick: bool
) -> dict[Side, Timing]:
    """`names` has the program that Gyre runs, and the one that its rivals run."""
    programs = {contest.gyre: names[0] for contest in contests}
    programs |= {rival: names[1] for contest in contests for rival in contest.rivals}
    timings = {}
    for side, name in programs.items():
        side.load(name, scales)
        timings[side] = Timing(side, **side.ask("start"))
    rounds, duration = QUICK if quick else FULL
    racing = list(programs)
    for _ in range(rounds):
        for side in racing:
            timings[side].us = min(timings[side].us, side.ask("round", duration)["us"])
        for contest in contests:
            limit = HOPELESS * min(timings[rival].us for rival in contest.rivals)
            racing = [s for s in racing if s not in contest.rivals or timings[s].us <= limit]
    return timings


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_result(title: str, gyre: Timing, rival: Timing) -> None:
    peaks = [timing.side.peak_megabytes() for timing in (gyre, rival)]
    print_row(
        title,
        *(f"{timing.us:,.0f}" for timing in (gyre, rival)),
        f"{rival.us / gyre.us:.2f}",
        " / ".join(f"{timing.first_ms:,.0f}" for timing in (gyre, rival)),
        " / ".join(f"{peak:.1f}" for peak in peaks if peak is not None),
        rival.side.label,
    )


def print_table(contests: list[Contest], scales: list[float], args: argparse.Namespace) -> bool:
    """Returns whether every program ran, and gave the same on all sides."""
    print_row("Program", "Gyre µs", "Rival µs", "Speed-up", "First call ms", "Peak MB", "Rival")
    print("|---|--:|--:|--:|--:|--:|---|")
    speedups, faults = {}, []
    for name in args.names:
        entered = [contest for contest in contests if contest.gyre.has(name)]
        names = name, TUNED[name] if args.rival == "rewrite" else name
        try:
            timings = measure(entered, names, scales, args.quick)
        except Failure as failure:
            faults.append(f"{name} failed: {failure}.")
            continue
        first, *others = timings.values()
        for other in (other for other in others if not other.agrees_with(first)):
            found = (f"{t.side.label} has {t.value:.7g} and {t.norm:.7g}" for t in (first, other))
            faults.append(f"{name} differs in value or gradient norm: {'; '.join(found)}.")
        for contest in entered:
            gyre = timings[contest.gyre]
            rival = min((timings[side] for side in contest.rivals), key=lambda timing: timing.us)
            print_result(name + contest.suffix, gyre, rival)
            if gyre is first:
                speedups[name] = rival.us / gyre.us
    if speedups:
        mean = statistics.geometric_mean(speedups.values())
        worst = min(speedups, key=speedups.__getitem__)
        print(f"\nFrom Python the geometric mean is {mean:.2f},", end=" ")
        print(f"and the least is {speedups[worst]:.2f} ({worst}).")
    print(*faults, "", sep="\n", flush=True)
    return not faults


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rival", choices=["jax", "build", "one-core", "rewrite"])
    add("names", metavar="NAME", nargs="*", default=[], help="default: all the programs")
    add("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    add("--other", type=Path, metavar="BUILD", help="the build folder of the rival `build`")
    add("--scale", type=float, action="append", help="default: both 1 and 10")
    add("--sizes", choices=list(SIZES), action="append", help="default: both")
    add("--quick", action="store_true", help="3 rounds of 20 ms, in place of 12 of 50 ms")
    args = parser.parse_intermixed_args()
    usual, known = (TUNED, TUNED) if args.rival == "rewrite" else (SUITE, PROGRAMS)
    args.names = args.names or list(usual)
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"there is no {unknown[0]}; choose from {', '.join(known)}")
    if (args.rival == "build") != bool(args.other):
        parser.error("--other and the rival `build` go together")
    if args.rival == "jax" and not {"JAX_PYTHON", "OLDJAX_PYTHON"} & set(os.environ):
        parser.error("set JAX_PYTHON or OLDJAX_PYTHON, as bench/README.md describes")
    if args.rival == "one-core" and len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs two cores")
    return args


def main() -> int:
    args = parse_arguments()
    contests, passed = make_contests(args), True
    with contextlib.ExitStack() as stack:
        for contest in contests:
            for side in (contest.gyre, *contest.rivals):
                stack.callback(side.close)
        for sizes, scale in itertools.product(args.sizes or SIZES, args.scale or [1, 10]):
            print(f"### Scale {scale:g}, {sizes} sizes\n")
            passed &= print_table(contests, [scale * factor for factor in SIZES[sizes]], args)
    return 0 if passed else 1


def main_for(script: str, programs: dict[str, Any]) -> None:
    """The whole of another script that times programs of its own. It is also their worker."""
    PROGRAMS.update(programs)
    if sys.argv[1:] == ["worker"]:
        worker.main()
        return
    SUITE[:] = programs
    WORKER[:] = ["-B", script, "worker"]
    sys.exit(main())


if __name__ == "__main__":
    sys.exit(main())
