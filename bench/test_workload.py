"""Checks one workload of gyre-bench against the peers' losses and gradient norms.

Usage: test_workload.py WORKLOAD COMMAND...
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).resolve().parent / "peers"
FASHION = Path(os.environ.get("GYRE_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SYNTHETIC = ["tiny", "online", "ode"]  # also quick enough to run in every mode
SKIPPED = 77


def missing_data(workload):
    if workload == "mlp":
        return None if FASHION.is_dir() else f"there is no {FASHION}"
    if workload in SYNTHETIC or os.environ.get("GYRE_DATA"):
        return None
    return "GYRE_DATA is not set"


def matches(command, reference, tolerance):
    actual = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    wrong = {
        key: value
        for key, value in reference.items()
        if actual.get(key) is None or abs(actual[key] - value) > tolerance * abs(value)
    }
    for key, value in wrong.items():
        print(f"{' '.join(command)}: {key} is {actual.get(key)}, not {value}")
    return not wrong


def main(workload, *command):
    if reason := missing_data(workload):
        print(f"Skipped: {reason}")
        return SKIPPED
    losses = json.loads((PEERS / "losses.json").read_text())[workload]
    norms = json.loads((PEERS / "gradient_norms.json").read_text())[workload]
    modes = ["--compiled-loop"] + (["--host-loop", "--eager"] if workload in SYNTHETIC else [])
    results = []
    for mode in modes:
        results.append(matches([*command, mode, "--untimed", workload], losses, 2e-4))
        results.append(matches([*command, mode, "--gradient-norms", workload], norms, 1e-3))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
