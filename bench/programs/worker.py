"""Runs programs in Gyre or in JAX for `run.py`. It answers each line of input with one of JSON.

    load NAME SCALE...   puts the inputs in place; with several scales, calls cycle through them
    start                compiles and makes the first calls; gives first_ms, value and norm
    round SECONDS        gives us, the median time of a call over about that long

`c/main.c` answers the same requests. An error ends the process.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import catalogue
import numpy as np
import shim


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


class Loaded:
    """A program, with its inputs at each scale."""

    def __init__(self, name: str, scales: list[float]) -> None:
        programs = [catalogue.PROGRAMS[name](scale) for scale in scales]
        self.double = any(p.dtype == np.float64 for p in programs[0].params.values())
        step = catalogue.DERIVATIVES.get(name, shim.gradient)(programs[0].loss)
        self.step = shim.compiled(step, catalogue.varying_axes(programs))
        self.wait = shim.wait
        with shim.precision(self.double):
            self.inputs = [
                ({key: shim.put(p) for key, p in params.items()}, *map(shim.put, data))
                for _, params, data in programs
            ]

    def cycle(self) -> None:
        for inputs in self.inputs:
            self.wait(self.step(*inputs))

    def start(self) -> dict[str, float]:
        with shim.precision(self.double):
            first = seconds(self.cycle)
            value, gradients = self.step(*self.inputs[-1])
        return {"first_ms": first * 1e3, "value": float(value), "norm": catalogue.norm(gradients)}

    def round(self, duration: float) -> dict[str, float]:
        times: list[float] = []
        end = time.perf_counter() + duration
        with shim.precision(self.double):
            while len(times) < 3 or time.perf_counter() < end:
                times.append(seconds(self.cycle))
        return {"us": statistics.median(times) * 1e6 / len(self.inputs)}


def main() -> None:
    for line in sys.stdin:
        answer: dict[str, float] = {}
        match line.split():
            case ["load", name, *scales]:
                loaded = Loaded(name, [float(scale) for scale in scales])
            case ["start"]:
                answer = loaded.start()
            case ["round", duration]:
                answer = loaded.round(float(duration))
            case _:
                sys.exit(f"unknown request: {line}")
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
