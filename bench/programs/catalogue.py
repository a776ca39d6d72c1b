"""Every program by its name, and what is derived from a program's inputs."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import assorted
import fields
import numpy as np
import rewrites
from shim import Program

PROGRAMS = {f.__name__: f for f in assorted.PROGRAMS + fields.PROGRAMS + rewrites.PROGRAMS}
SUITE = [f.__name__ for f in assorted.PROGRAMS + fields.PROGRAMS]
TUNED = {natural.__name__: tuned.__name__ for natural, tuned in rewrites.TUNED.items()}

# What to time in place of a program's gradient. Each makes a step that gives a value and a dict.
DERIVATIVES: dict[str, Callable[..., Callable[..., Any]]] = {}


def varying_axes(programs: Sequence[Program]) -> dict[int, list[int]]:
    """For each argument of the loss, the axes whose sizes differ among these scales of it."""

    def differing(arrays: Iterable[np.ndarray]) -> list[int]:
        sizes = zip(*(array.shape for array in arrays))
        return [axis for axis, seen in enumerate(sizes) if len(set(seen)) > 1]

    leaves = zip(*(program.params.values() for program in programs))
    of_params = sorted({axis for arrays in leaves for axis in differing(arrays)})
    of_data = map(differing, zip(*(program.data for program in programs)))
    return dict(enumerate([of_params, *of_data]))


def norm(gradients: dict[str, Any]) -> float:
    return math.hypot(*(np.linalg.norm(np.asarray(g, float)) for g in gradients.values()))


def save_inputs(programs: Sequence[Program], folder: Path) -> None:
    """Writes 0.npz, 1.npz and so on, which is how the C forms get the same inputs."""
    for number, program in enumerate(programs):
        arrays: dict[str, Any] = {f"params/{name}": p for name, p in program.params.items()}
        arrays |= {f"data/{position}": x for position, x in enumerate(program.data)}
        np.savez(folder / f"{number}.npz", **arrays)
