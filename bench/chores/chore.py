"""What the sides of `time_chores.py` share: the inputs, and the way in which they are asked.

A side is started in a folder that holds inputs.npz. For each line of input, which names a chore, it
does that chore once, and prints the seconds that it took and the count that it gave. If it has no
such chore, it prints an empty line. Preparing a chore, before its first turn, is not timed.
"""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

CLASSES, RATE, READ_AHEAD = 10, 1e-3, 4

# It gives the number of batches, rows or tensors that it handled, on which all sides must agree.
Chore: TypeAlias = Callable[[], int]


def write_inputs(path: str, rows: int, width: int, batch: int, units: int, side: int) -> None:
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, width + 1, rows)])
    arrays: dict[str, Any] = {
        "x": rng.standard_normal((rows, width), np.float32),
        "y": rng.integers(0, CLASSES, rows),
        "tokens": rng.integers(0, 1000, offsets[-1], np.int32),
        "weights": rng.standard_normal((16, side, side), np.float32),
    }
    np.savez(path, offsets=offsets, batch=batch, units=units, **arrays)


class Inputs:
    """Rows `x` with labels `y`, as many sentences, and the `weights` for a checkpoint."""

    def __init__(self) -> None:
        with np.load("inputs.npz") as file:
            self.x, self.y, self.weights = file["x"], file["y"], file["weights"]
            self.tokens, self.offsets = file["tokens"], file["offsets"]
            self.batch, self.units = int(file["batch"]), int(file["units"])

    def rows(self) -> Iterator[tuple[np.ndarray, np.int64]]:
        yield from zip(self.x, self.y)


def one_pass(batches: Iterable[Any]) -> Chore:
    return lambda: sum(1 for _ in batches)


def sync(*paths: str) -> None:
    """Gyre does not return from a save until the file is on the disk, so the peers wait too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def serve(*makers: Callable[[Inputs], Chore]) -> None:
    inputs, by_name = Inputs(), {make.__name__: make for make in makers}
    prepared = functools.cache(lambda name: by_name[name](inputs))
    for name in map(str.strip, sys.stdin):
        if name in by_name:
            chore = prepared(name)
            start = time.perf_counter()
            count = chore()
            print(time.perf_counter() - start, count, end="")
        print(flush=True)
