#!/usr/bin/env python3
"""Runs Gyre and its peers in turn, each on one core and on all, and compares their best times.

With GYRE_DEVICE=cuda, all of them run on the GPU instead.

Prints a line of JSON for each workload, and fails if Gyre's losses differ from the fastest peer's.
JAX_PYTHON, OLDJAX_PYTHON, TORCH_PYTHON and TF_PYTHON name the peers' interpreters, which
bench/README.md says how to install. The default for each is the one that runs this script.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

HERE = Path(__file__).resolve().parent
WORKLOADS = ["tiny", "mlp", "lstm", "cell", "online", "tagger", "ode", "filter"]
LOSSES = ["loss_1", "loss_3", "loss_20"]
FORMS = {  # peer and flags: the workloads that it can run
    "jax": WORKLOADS,
    "jax --tuned": WORKLOADS,
    # JAX 0.4.31 compiles a whole program as one function, so small steps cost it less.
    "oldjax": ["tiny", "online", "ode", "filter"],
    "torch": WORKLOADS[:-1],
    "torch --compile": ["tiny", "mlp", "cell", "ode"],
    "tf": WORKLOADS[:-1],
    "tf --xla": [name for name in WORKLOADS if name != "tagger"],
}
ON_GPU = os.environ.get("GYRE_DEVICE", "").startswith("cuda")
GPU_FORMS = {
    "jax": WORKLOADS,
    "torch": WORKLOADS[:-1],
    "torch --graph": ["tiny", "mlp", "lstm", "cell", "online"],
}
USUAL_WINNERS = {"lstm": ["torch"], "tagger": ["torch"], "mlp": ["jax"], "cell": ["jax"]}
USUAL_WINNERS |= dict.fromkeys(FORMS["oldjax"], ["jax --tuned", "oldjax"])


def peer_command(form: str) -> list[str]:
    peer, *flags = form.split()
    python = os.environ.get(f"{peer.upper()}_PYTHON", sys.executable)
    return [python, str(HERE / f"peer_{peer.removeprefix('old')}.py"), *flags]


def best(rows: Iterable[Row]) -> Row:
    return min(rows, key=lambda row: row["us_per_step"])


def fastest(commands: Iterable[list[str]], workload: str, data: Path) -> Row:
    """On a GPU, it also shows the time of each form, since cuDNN's is of interest by itself."""
    cores = sorted(os.sched_getaffinity(0))
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "GYRE_DATA": str(data)}
    for forced in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # each peer picks its own kernels
        env.pop(forced, None)
    rows = []
    for command in commands:
        for allowed in dict.fromkeys([",".join(map(str, cores)), str(cores[0])][: 2 - ON_GPU]):
            pinned = ["taskset", "-c", allowed, *command, workload]
            done = subprocess.run(pinned, check=False, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{done.stderr[-2000:]}\n{shlex.join(pinned)} failed")
            rows.append(json.loads(done.stdout.splitlines()[-1]))
            if ON_GPU:
                print(json.dumps(rows[-1]), file=sys.stderr)
    return best(rows)


def losses_agree(ours: Row, theirs: Row) -> bool:
    return all(
        ours[k] is not None and abs(ours[k] - theirs[k]) <= 2e-4 * abs(theirs[k]) + 2e-6
        for k in LOSSES
    )


def choose_forms(workload: str, quick: bool, peer: str | None) -> list[str]:
    if quick:
        return USUAL_WINNERS[workload]
    forms = GPU_FORMS if ON_GPU else FORMS
    return [f for f, able in forms.items() if workload in able and peer in (None, f.split()[0])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="the folder with tinyshakespeare.txt, ewt-dev.conllu.gz, ETTh1.csv"
    )
    parser.add_argument("workloads", nargs="*", default=WORKLOADS, help=", ".join(WORKLOADS))
    parser.add_argument(
        "--gyre",
        default=shlex.quote(str(HERE.parents[1] / "build" / "gyre-bench")),
        help="the command that times one workload (default: %(default)s)",
    )
    parser.add_argument(
        "--repeats",
        type=int,
        default=1,
        help="turns for each side, on a machine whose speed varies",
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--quick", action="store_true", help="run only the peers that usually win")
    only.add_argument("--peer", choices=["jax", "oldjax", "torch", "tf"], help="run only this one")
    args = parser.parse_intermixed_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    for name in args.workloads:
        if name not in WORKLOADS:
            parser.error(f"unknown workload {name!r}: choose from {', '.join(WORKLOADS)}")
    return args


def main() -> int:
    args = parse_arguments()
    agree = True
    for name in args.workloads:
        forms = choose_forms(name, args.quick, args.peer)
        if not forms:
            print(f"Skipping {name}, which {args.peer} does not run", file=sys.stderr)
            continue
        turns = [
            (
                fastest([shlex.split(args.gyre)], name, args.data),
                fastest(map(peer_command, forms), name, args.data),
            )
            for _ in range(args.repeats)
        ]
        ours, row = (best(side) for side in zip(*turns, strict=True))
        same = losses_agree(ours, row)
        agree &= same
        speedup = round(row["us_per_step"] / ours["us_per_step"], 2)
        row |= {"gyre_us_per_step": ours["us_per_step"], "gyre_cores": ours["cores"]}
        print(json.dumps(row | {"speedup": speedup, "losses_agree": same}), flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
