#!/usr/bin/env python3
"""Times vmap, Jacobians and Hessians. It takes the arguments of programs/run.py, as in

    derivatives.py jax --scale 1 --sizes fixed

and runs these programs with that script's workers, checks and tables.
"""

import sys
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "programs"))

import catalogue
import numpy as np
import run
import shim as xp
from assorted import kalman
from shim import Array, Draws, Params, Program

Step = Callable[..., tuple[Array, Params]]


def for_each_example(loss: Callable[..., Array]) -> Step:
    """The gradients of all the rows of the data, not summed."""

    def step(p: Params, *data: Array) -> tuple[Array, Params]:
        values, gradients = xp.vmap(lambda *row: xp.gradient(loss)(p, *row))(*data)
        return values.sum(), gradients

    return step


def hessian(loss: Callable[..., Array]) -> Step:
    def step(p: Params, *data: Array) -> tuple[Array, Params]:
        blocks = xp.hessian(loss)(p, *data)
        flat = {f"{a}/{b}": block for a, row in blocks.items() for b, block in row.items()}
        return sum(block.sum() for block in flat.values()), flat

    return step


def jacobian(f: Callable[..., Array]) -> Step:
    def step(p: Params, *data: Array) -> tuple[Array, Params]:
        blocks = xp.jacobian(f)(p, *data)
        return sum(block.sum() for block in blocks.values()), blocks

    return step


def gru(scale: float = 1) -> Program:
    """The loss of one sequence of 50 steps under a GRU of 64 units, for private training."""
    d, count, steps, inputs, units = Draws(), ceil(32 * scale), 50, 16, 64

    def loss(p: Params, xs: Array, target: Array) -> Array:
        def step(h: Array, x: Array) -> Any:
            a, b = x @ p["w"] + p["b"], h @ p["u"]
            r, z = xp.sigmoid(a[:units] + b[:units]), xp.sigmoid(a[units:-units] + b[units:-units])
            return z * h + (1 - z) * xp.tanh(a[-units:] + r * b[-units:]), None

        return (xp.scan(step, np.zeros(units, np.float32), xs)[0] @ p["out"] - target) ** 2

    params = {"w": d.weights(inputs, 3 * units), "u": d.weights(units, 3 * units)}
    params |= {"b": d.normal(3 * units, scale=0.1), "out": d.normal(units, scale=0.1)}
    return Program(loss, params, (d.normal(count, steps, inputs), d.normal(count)))


def garch(scale: float = 1) -> Program:
    """The likelihood of many series of 500 returns, each with three parameters of its own."""
    d, count = Draws(), ceil(1000 * scale)

    def likelihood(raw: Array, returns: Array) -> Array:
        level, shock, memory = xp.exp(raw[0]), 0.3 * xp.sigmoid(raw[1]), 0.7 * xp.sigmoid(raw[2])

        def step(state: Any, r: Array) -> Any:
            variance, total = state
            return (
                level + shock * r**2 + memory * variance,
                total + xp.log(variance) + r**2 / variance,
            ), None

        return xp.scan(step, (level, level * 0), returns)[0][1]

    def loss(p: Params, returns: Array) -> Array:
        return xp.vmap(likelihood)(p["raw"], returns).mean()

    return Program(loss, {"raw": d.normal(count, 3, scale=0.3)}, (d.normal(count, 500),))


def kepler(scale: float = 1) -> Program:
    """Positions on many orbits, each by as many of Newton's steps as it needs."""
    d, count = Draws(np.float64), ceil(10_000 * scale)

    def anomaly(mean: Array, e: Array) -> Array:
        def miss(x: Array) -> Array:
            return x - e * xp.sin(x) - mean

        return xp.while_loop(
            lambda x: xp.abs(miss(x)) > 1e-12, lambda x: x - miss(x) / (1 - e * xp.cos(x)), mean, 8
        )

    def loss(p: Params, means: Array) -> Array:
        return xp.cos(xp.vmap(anomaly)(means, p["e"])).mean()

    return Program(loss, {"e": d.uniform(0, 0.8, count)}, (d.uniform(0, 6, count),))


def pendulum(scale: float = 1) -> Program:
    """A driven pendulum's path of 1,000 steps, to be differentiated by its six parameters."""
    d = Draws(np.float64)

    def path(p: Params, times: Array) -> Array:
        k = p["k"]

        def step(state: Any, t: Array) -> Any:
            angle, speed = state
            speed += 0.01 * (k[0] * xp.cos(k[1] * t) - k[2] * speed - k[3] * xp.sin(angle))
            return (angle + 0.01 * speed, speed), angle

        return xp.scan(step, (k[4], k[5]), times)[1]

    return Program(path, {"k": d.uniform(0.5, 1, 6)}, (np.arange(ceil(1000 * scale)) * 0.01,))


PROGRAMS = {"gru_examples": gru, "kalman_hessian": kalman, "garch_series": garch}
PROGRAMS |= {"kepler_orbits": kepler, "pendulum_jacobian": pendulum}

if __name__ == "__main__":
    catalogue.DERIVATIVES |= {"gru_examples": for_each_example, "kalman_hessian": hessian}
    catalogue.DERIVATIVES |= {"pendulum_jacobian": jacobian}
    run.main_for(__file__, PROGRAMS)
