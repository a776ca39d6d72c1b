#!/usr/bin/env python3
"""The workloads `cell` and `ode`, written in Python. Prints a line of JSON, as gyre-bench does."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gyre as gy

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))
import workloads  # noqa: E402

Weights = dict[str, gy.Variable]


def cell_loss(p: Weights, x: gy.Tensor, y: gy.Tensor) -> gy.Tensor:
    def norm(z: gy.Tensor, gain: gy.Variable) -> gy.Tensor:
        z = z - z.mean(-1, keepdims=True)
        return z * gy.rsqrt((z**2).mean(-1, keepdims=True) + 1e-5) * gain

    def cell(x: gy.Tensor, state: Any) -> Any:
        h, c = state
        z = norm(x @ p["wx"], p["gx"]) + p["b"] + norm(h @ p["wh"], p["gh"])
        i, f, g, o = gy.split(z, 4, axis=-1)
        c = gy.sigmoid(f) * c + gy.sigmoid(i) * gy.tanh(g)
        h = gy.sigmoid(o) * gy.tanh(norm(c, p["gc"]) + p["bc"])
        return h, (h, c)

    shape = len(x), len(p["h0"])
    start = gy.broadcast_to(p["h0"], shape), gy.zeros(shape)
    outputs, _ = gy.dynamic_rnn(cell, gy.gather(p["emb"], x), start)
    return gy.cross_entropy(outputs @ p["wo"] + p["bo"], y)


def ode_loss(p: Weights, x: gy.Tensor, target: gy.Tensor) -> gy.Tensor:
    def slope(y: gy.Tensor) -> gy.Tensor:
        return gy.tanh(y @ p["w1"] + p["b1"]) @ p["w2"]

    def attempt(state: Any) -> Any:
        time, dt, y = state
        dt = gy.minimum(dt, 1 - time)
        half, k1 = dt / 2, slope(y)
        k2 = slope(y + dt * k1)
        gap = gy.stop_gradient(gy.sqrt(((half * (k2 - k1)) ** 2).mean()))
        error = gap / workloads.ODE_TOLERANCE
        time, y = gy.cond(error <= 1, lambda: (time + dt, y + half * (k1 + k2)), lambda: (time, y))
        return time, dt * gy.clip(0.9 * gy.rsqrt(error), 0.2, 5), y

    last = gy.while_loop(lambda s: s[0] < 1 - 1e-6, attempt, (0.0, 0.1, x), workloads.ODE_MAX_TRIPS)
    return gy.mean_squared_error(last[2], target)


LOSSES: dict[str, Callable[..., gy.Tensor]] = {"cell": cell_loss, "ode": ode_loss}


def build(name: str, form: str) -> Callable[[int, int], float]:
    """train(first, count) runs that many steps from step `first`, and returns the last loss."""
    weights, batches = workloads.load(name)
    p = {key: gy.Variable(value, name=key) for key, value in weights.items()}
    method, rate = workloads.OPTIMIZERS[name]
    optimizer = gy.Adam(rate) if method == "adam" else gy.SGD(rate)

    def step(batch: Any) -> gy.Tensor:
        return optimizer.minimize(LOSSES[name](p, *batch))

    if form == "trainer":
        trainer = gy.Trainer(step, gy.Dataset.from_arrays(batches).repeat())
        return lambda first, count: float(trainer.train(count)["loss"])

    compiled, pairs = gy.function(step), list(zip(*batches))

    def train(first: int, count: int) -> float:
        for k in range(first, first + count):
            loss = compiled(pairs[k % len(pairs)])
        return float(loss)

    return train


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=LOSSES)
    parser.add_argument(
        "--form",
        choices=["trainer", "function"],
        default="trainer",
        help="many steps in one compiled loop, or a Python loop over a compiled step",
    )
    given = parser.parse_args()
    workloads.report(given.workload, "gyre-python", given.form, build(given.workload, given.form))
