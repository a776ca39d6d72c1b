#!/usr/bin/env python3
"""Times spectral losses and their gradients. It takes the arguments of programs/run.py, as in

    spectral.py jax --scale 1 --sizes fixed

and runs these programs with that script's workers, checks and tables.
"""

import os
import sys
from math import ceil
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "programs"))

import numpy as np
import run
import shim as xp
from shim import Array, Draws, Params, Program

IN_JAX = os.environ.get("BACKEND") == "jax"


def frames(x: Array, size: int) -> Array:
    """Frames that start a quarter of their size apart. JAX is faster by slices than by a gather."""
    if not IN_JAX:
        return xp.frames(x, size, size // 4)
    blocks = x.reshape(x.shape[0], -1, size // 4)
    return xp.concat([blocks[:, i : blocks.shape[1] - 3 + i] for i in range(4)], axis=-1)


def magnitudes(x: Array) -> Array:
    windowed = x * np.hanning(x.shape[-1]).astype(np.float32)
    if IN_JAX:
        spectrum = xp.fft.rfft(windowed)
        real, imaginary = spectrum.real, spectrum.imag
    else:
        real, imaginary = xp.rfft(windowed)
    return xp.sqrt(real**2 + imaginary**2 + 1e-7)


def distance(x: Array, y: Array) -> Array:
    """Between the magnitudes of two sets of frames, and between their logarithms."""
    a, b = magnitudes(x), magnitudes(y)
    return xp.abs(a - b).mean() + xp.abs(xp.log(a) - xp.log(b)).mean()


def multi_resolution(scale: float = 1) -> Program:
    """The loss of a neural vocoder: short-time transforms of four sizes, on clips of one second."""
    d, clips, samples = Draws(), ceil(8 * scale), 16_384

    def loss(p: Params, target: Array) -> Any:
        sizes = 256, 512, 1024, 2048
        return sum(distance(frames(p["audio"], n), frames(target, n)) for n in sizes)

    return Program(loss, {"audio": d.normal(clips, samples)}, (d.normal(clips, samples),))


def of_frames(size: int) -> Any:
    """One resolution, on a batch of frames that are cut already."""

    def program(scale: float = 1) -> Program:
        d, count = Draws(), ceil(64 * scale)

        def loss(p: Params, target: Array) -> Array:
            return distance(p["audio"], target)

        return Program(loss, {"audio": d.normal(count, size)}, (d.normal(count, size),))

    return program


PROGRAMS = {"multi_resolution": multi_resolution}
PROGRAMS |= {f"frames_{size}": of_frames(size) for size in (256, 400, 512, 1024, 2048, 1009)}

if __name__ == "__main__":
    run.main_for(__file__, PROGRAMS)
