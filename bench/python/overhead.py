#!/usr/bin/env python3
"""What Python adds: the time of calls on small arrays, and of the import. Prints a line of JSON."""

import json
import os
import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import gyre as gy
import numpy as np

IMPORT = "import numpy, time; t = time.perf_counter(); import gyre; print(time.perf_counter() - t)"


def microseconds(call: Callable[[], object], number: int = 1000) -> float:
    call()
    return round(statistics.median(timeit.repeat(call, number=number, repeat=25)) / number * 1e6, 2)


def import_milliseconds() -> float:
    """The first import leaves bytecode behind, as installing does."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", IMPORT]
    times = [float(subprocess.check_output(command, env=environment)) for _ in range(6)]
    return round(statistics.median(times[1:]) * 1e3, 1)


if __name__ == "__main__":
    x, w, b = np.ones((8, 16), np.float32), np.ones((16, 4), np.float32), np.ones(4, np.float32)
    one = gy.function(gy.tanh)
    three = gy.function(lambda x, w, b: gy.tanh(x @ w + b), varying={"x": 0})
    slope = gy.function(gy.value_and_grad(lambda p, x: gy.tanh(x @ p["w"] + p["b"]).sum()))
    many = {f"w{i}": gy.constant(b) for i in range(100)}
    doubled = gy.function(lambda p: {name: 2 * value for name, value in p.items()})
    batches = iter(gy.Dataset.from_arrays((x, x)).repeat().batch(4))
    figures = {
        "one_array_us": microseconds(lambda: one(x)),
        "three_arrays_us": microseconds(lambda: three(x, w, b)),
        "value_and_grad_of_dict_us": microseconds(lambda: slope({"w": w, "b": b}, x)),
        "hundred_in_and_out_us": microseconds(lambda: doubled(many), 100),
        "next_batch_us": microseconds(lambda: next(batches)),
        "numpy_tanh_us": microseconds(lambda: np.tanh(x)),
        "import_after_numpy_ms": import_milliseconds(),
    }
    print(json.dumps(figures))
