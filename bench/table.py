#!/usr/bin/env python3
"""Prints the output of peers/compare.py as a table in Markdown: table.py < RESULTS"""

import json
import sys

PEERS = {"jax": "JAX", "torch": "PyTorch", "tensorflow": "TensorFlow"}
FORMS = {"tuned": ", tuned", "compile": ", compiled", "xla": ", XLA"}


def rounded(x: float, digits: int) -> str:
    return f"{float(f'{x:.{digits}g}'):,g}"


def main() -> None:
    print("| Workload | Gyre | Fastest peer | Its time | Speed-up |\n|---|--:|---|--:|--:|")
    for row in (json.loads(line) for line in sys.stdin if line.strip()):
        peer, version = row["peer"].split()
        cells = [
            f"`{row['workload']}`",
            rounded(row["gyre_us_per_step"], 3),
            f"{PEERS[peer]} {version}{FORMS.get(row['form'], '')}",
            rounded(row["us_per_step"], 3),
            rounded(row["speedup"], 2),
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
