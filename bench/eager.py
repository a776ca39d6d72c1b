#!/usr/bin/env python3
"""Eager ops from Python: against JAX's on small arrays, and against `gy.function` on large ones.

    JAX_PYTHON=... bench/eager.py [WORD...]

JAX runs in the interpreter that JAX_PYTHON names, and is left out without it. The two sides take
turns on each op, and a figure is the least of many turns. Words pick the ops that contain one.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

# `m` is gyre or jax.numpy. x and y are matrices, `a` is one of NumPy's, `bias` is a row, `column` a
# column, `mask` is of bools, `batch` a stack of matrices, and `ids` names some rows.
OPS = [
    "x + y", "x * 2.0", "1 - x", "x * np.float32(2)", "x + a", "x + bias", "x / column", "-x",
    "x > y", "x ** 2", "m.tanh(x)", "m.exp(x)", "m.maximum(x, 0.0)", "relu(x)", "m.clip(x, -1, 1)",
    "m.where(mask, x, y)", "m.where(mask, x, 0.0)", "x.astype(np.float64)", "x.astype(np.int32)",
    "x.sum()", "x.sum(0)", "x.sum(1)", "x.mean(1)", "x.max(0)", "x.argmax(1)", "softmax(x)",
    "log_softmax(x)", "x @ y", "x @ y.T", "x.T @ y", "x @ bias", "bias @ y.T", "batch @ batch",
    "batch @ batch.mT", "x[1]", "x[1:]", "x[:, 1]", "x[2:-2, 2:-2]", "x[::2]", "x[::-1]", "x[ids]",
    "x.T", "x.T + y", "x.reshape(-1)", "concat([x, y], 0)", "concat([x, y], 1)", "m.stack([x, y])",
    "grad(lambda x: m.tanh(x * y).sum())(x)", "grad(lambda w: m.tanh(x @ w + bias).sum())(y)",
    "scan(lambda h, x: (m.tanh(h @ x), h), batch[0], batch)",
]  # fmt: skip


def arrays(side: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    shapes = {"x": (side, side), "y": (side, side), "a": (side, side), "bias": (side,)}
    shapes |= {"column": (side, 1), "batch": (16, side // 4, side // 4)}
    made = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    return made | {"mask": made["x"] > 0, "ids": rng.integers(0, side, side, np.int32)}


def bind(op: str, names: dict[str, Any], convert: Callable[[Any], Any], side: int) -> Any:
    """The op as a function, and its arguments."""
    used = compile(op, "op", "eval")
    inner = [name for code in used.co_consts for name in getattr(code, "co_names", ())]
    given = {k: x for k, x in arrays(side).items() if k in (*used.co_names, *inner)}
    f = eval(f"lambda {', '.join(given)}: {op}", {"np": np, **names})
    return f, [x if name == "a" else convert(x) for name, x in given.items()]


def turn(f: Callable[..., Any], args: list[Any], wait: Callable[[Any], Any] = id) -> float:
    """Microseconds a call, over about 2 ms."""
    start = time.perf_counter()
    wait(f(*args))
    count = max(int(0.002 / (time.perf_counter() - start)), 1)
    start = time.perf_counter()
    for _ in range(count):
        result = f(*args)
    wait(result)
    return (time.perf_counter() - start) / count * 1e6


def serve_jax() -> None:
    """Takes a turn on each op that comes in."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    names = {"m": jnp, "concat": jnp.concatenate, "grad": jax.grad, "scan": jax.lax.scan}
    names |= {name: getattr(jax.nn, name) for name in ("relu", "softmax", "log_softmax")}
    for line in sys.stdin:
        f, args = bind(line.strip(), names, jnp.asarray, 8)
        jax.block_until_ready(f(*args))
        print(turn(f, args, jax.block_until_ready), flush=True)


def main(words: list[str]) -> None:
    import gyre as gy

    names = {"m": gy, **vars(gy)}
    python = os.environ.get("JAX_PYTHON")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    jax: Any = python and subprocess.Popen([python, __file__, "--serve-jax"], **pipes)

    def jax_turn(op: str) -> float:
        if not jax:
            return np.nan
        print(op, file=jax.stdin, flush=True)
        return float(jax.stdout.readline())

    print(f"{'8 x 8, us':>18}{'1000 x 1000, us':>34}")
    print("   eager     JAX  ratio     eager  function  ratio")
    for op in (op for op in OPS if not words or any(word in op for word in words)):
        f, args = bind(op, names, gy.constant, 8)
        small, peer = np.min([(turn(f, args), jax_turn(op)) for _ in range(9)], 0)
        f, args = bind(op, names, gy.constant, 1000)
        compiled = gy.function(f)
        large, whole = np.min([(turn(f, args), turn(compiled, args)) for _ in range(15)], 0)
        print(f"{small:8.1f}{peer:8.1f}{small / peer:7.2f}", end="")
        print(f"{large:10.0f}{whole:10.0f}{large / whole:7.2f}  {op}", flush=True)
    if jax:
        jax.communicate()


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve-jax"]:
        serve_jax()
    else:
        main(sys.argv[1:])
