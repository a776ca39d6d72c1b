#!/usr/bin/env python3
"""Times each workload under several conditions, and prints a Markdown table of their ratios.

The conditions take turns, and each one's best time counts, because a shared machine changes speed
from second to second. GYRE_DATA names the folder with the data.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WORKLOADS = ["tiny", "mlp", "lstm", "cell", "online", "tagger", "ode", "filter"]
CORES = sorted(os.sched_getaffinity(0))[:2]

# For each: how many of the cores it may use, and its flags.
CONDITIONS = {
    "one core": (1, []),
    "two cores": (2, []),
    "one of two busy": (2, []),
    "8 threads": (2, ["--threads", "8"]),
    "host loop": (2, ["--host-loop"]),
    "virtual machine": (2, []),
}


def pinned(cores: list[int], *command: str) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *command]


def measure(bench: str, workload: str, condition: str) -> dict[str, Any]:
    count, flags = CONDITIONS[condition]
    spin = pinned(CORES[1:], sys.executable, "-c", "while True: pass")
    rival = subprocess.Popen(spin) if "busy" in condition else None
    try:
        command = pinned(CORES[:count], bench, *flags, workload)
        skipped = {"GYRE_SKIP_PASSES": "emit"} if condition == "virtual machine" else {}
        return json.loads(subprocess.check_output(command, env=os.environ | skipped))
    finally:
        if rival:
            rival.kill()
            rival.wait()


def report(bench: str, workload: str, repeats: int) -> list[str]:
    turns = [{c: measure(bench, workload, c) for c in CONDITIONS} for _ in range(repeats)]

    def least(condition: str, key: str) -> float:
        return min(turn[condition][key] for turn in turns)

    def start_ms(condition: str) -> str:
        extra = least(condition, "first_step_s") * 1e3 - least(condition, "us_per_step") / 1e3
        return f"{extra:.1f}"

    one, *others = (least(c, "us_per_step") for c in CONDITIONS)
    ratios = [f"{time / one:.2f}" for time in others]
    peak = f"{least('two cores', 'peak_bytes') / 1e6:.0f}"
    return [f"`{workload}`", f"{one:,.1f}", *ratios, start_ms("two cores"), peak]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--gyre", default=str(HERE.parent / "build" / "gyre-bench"))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if len(CORES) < 2:
        parser.error("it needs two cores")
    head = ["", "one core, µs", *list(CONDITIONS)[1:], "start, ms", "peak MB"]
    print("| " + " | ".join(head) + " |\n|---" + "|--:" * (len(head) - 1) + "|")
    for workload in args.workloads:
        print("| " + " | ".join(report(args.gyre, workload, args.repeats)) + " |", flush=True)


if __name__ == "__main__":
    main()
