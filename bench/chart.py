#!/usr/bin/env python3
"""Draws the speed-ups in the output of peers/compare.py: chart.py < RESULTS > CHART.svg"""

import json
import math
import sys
from html import escape

LEFT, WIDTH, ROW = 70, 520, 26
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16]


def x_of(ratio: float) -> float:
    """On a logarithmic scale."""
    ratio = min(max(ratio, TICKS[0]), TICKS[-1])
    return LEFT + WIDTH * math.log(ratio / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def main() -> None:
    rows = [json.loads(line) for line in sys.stdin if line.strip()]
    bottom = 34 + ROW * len(rows)
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 100}" '
        f'height="{bottom + 26}" font-family="sans-serif" font-size="13">'
        '<rect width="100%" height="100%" fill="white"/>'
    )
    print(text(LEFT, 18, "The fastest peer's time over Gyre's", "start"))
    for tick in TICKS:
        colour = "#444" if tick == 1 else "#ddd"
        print(f'<path d="M{x_of(tick):.0f} 28V{bottom}" stroke="{colour}"/>')
        print(text(x_of(tick), bottom + 16, f"{tick:g}x", "middle"))
    for i, row in enumerate(rows):
        top, (start, end) = 34 + ROW * i, sorted([x_of(1), x_of(row["speedup"])])
        colour = "#2b6cb0" if row["speedup"] >= 1 else "#c05621"
        print(f'<rect x="{start:.0f}" y="{top}" width="{end - start:.0f}" height="18" fill="{colour}"/>')
        print(text(LEFT - 8, top + 14, row["workload"], "end"))
        print(text(end + 6, top + 14, f"{row['speedup']:.2g}x {row['peer']}", "start"))
    print("</svg>")


if __name__ == "__main__":
    main()
