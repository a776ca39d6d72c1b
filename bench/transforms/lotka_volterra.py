#!/usr/bin/env python3
"""Fits the four rates of 1,000 noisy Lotka-Volterra series, by `vmap` of `lbfgs` of `odeint`.

    lotka_volterra.py [--fits N] [--repeats N] [gyre] [jax]

JAX runs in the interpreter that JAX_PYTHON names, with diffrax and optimistix, in each of several
forms. Both sides work in f64, with the method of Tsitouras and the same tolerances for it. `error` is
the largest relative distance of a rate from its optimum, which SciPy finds for a sample of the series.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

TIMES = np.linspace(0, 10, 30)
START = np.array([1.0, 1.0])
GUESS = np.log([1.5, 1.0, 3.0, 1.0])
RTOL, ATOL = 1e-6, 1e-8
SAMPLE = 8

# A minimiser, how it differentiates the solver, and the series in one vmap: 0 is all, and 1 a plain loop.
JAX_FORMS = [
    "BFGS,forward,1", "BFGS,reverse,1", "LBFGS,forward,1", "BFGS,forward,16", "BFGS,forward,0",
]  # fmt: skip


def slopes(y: Any, rates: Any) -> list[Any]:
    prey, hunters = y[0], y[1]
    return [prey * (rates[0] - rates[1] * hunters), hunters * (rates[3] * prey - rates[2])]


def simulate(rates: Any) -> Any:
    """[series, times, 2] for rates [series, 4], by many small Runge-Kutta steps."""
    y, h = np.outer(START, np.ones(len(rates))), (TIMES[1] - TIMES[0]) / 40
    path = [y]
    for _ in range(40 * (len(TIMES) - 1)):
        k = [np.array(slopes(y, rates.T))]
        for share in 0.5, 0.5, 1:
            k.append(np.array(slopes(y + share * h * k[-1], rates.T)))
        y = y + h / 6 * (k[0] + 2 * k[1] + 2 * k[2] + k[3])
        path.append(y)
    return np.transpose(path[::40], (2, 0, 1))


def observations(count: int) -> Any:
    rates = np.exp(GUESS + np.random.default_rng(0).uniform(-0.1, 0.1, (count, 4)))
    return simulate(rates) + 0.05 * np.random.default_rng(1).normal(size=(count, len(TIMES), 2))


def optimum(series: Any) -> Any:
    from scipy.integrate import odeint
    from scipy.optimize import least_squares

    def misses(logs: Any) -> Any:
        path = odeint(lambda y, t: slopes(y, np.exp(logs)), START, TIMES, rtol=1e-11, atol=1e-12)
        return (path - series).ravel()

    return least_squares(misses, GUESS, "3-point", xtol=1e-9, ftol=1e-14, gtol=1e-14).x


def with_gyre() -> Callable[[Any], Any]:
    import gyre as gy

    def fit(series: Any) -> Any:
        def loss(logs: Any) -> Any:
            rates = gy.exp(logs)
            path = gy.odeint(lambda t, y: slopes(y, rates), START, TIMES, RTOL, ATOL)
            return gy.mean((path - series) ** 2)

        found = gy.lbfgs(loss, GUESS)
        return found.x, found.converged, found.iterations

    return gy.function(gy.vmap(fit))


def with_jax(form: str) -> Callable[[Any], Any]:
    import diffrax
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    jnp = jax.numpy
    minimiser, mode, batch = form.split(",")
    is_forward = mode == "forward"

    def loss(logs: Any, series: Any) -> Any:
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, rates: jnp.stack(slopes(y, rates))),
            diffrax.Tsit5(),
            TIMES[0],
            TIMES[-1],
            None,
            jnp.asarray(START),
            jnp.exp(logs),
            saveat=diffrax.SaveAt(ts=TIMES),
            stepsize_controller=diffrax.PIDController(RTOL, ATOL),
            adjoint=diffrax.ForwardMode() if is_forward else diffrax.RecursiveCheckpointAdjoint(256),
            max_steps=256,  # a step too far would otherwise hold up every row for thousands
            throw=False,
        ).ys
        return jnp.mean((path - series) ** 2)

    def fit(series: Any) -> Any:
        solver = getattr(optimistix, minimiser)(rtol=1e-5, atol=1e-6)
        settings = {"autodiff_mode": "fwd" if is_forward else "bwd"}
        found = optimistix.minimise(
            loss, solver, jnp.asarray(GUESS), series, settings, max_steps=200, throw=False
        )
        return found.value, found.result == optimistix.RESULTS.successful, found.stats["num_steps"]

    def fit_all(data: Any) -> Any:
        if batch == "0":
            return jax.vmap(fit)(data)
        return jax.lax.map(fit, data, batch_size=None if batch == "1" else int(batch))

    return jax.jit(fit_all)


def measure(side: str, fits: int, repeats: int) -> dict[str, Any]:
    data, fit = observations(fits), with_gyre() if side == "gyre" else with_jax(side)
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        logs, converged, iterations = map(np.asarray, fit(data))
        seconds.append(time.perf_counter() - start)
    return {
        "side": side,
        "seconds": min(seconds[1:]),
        "first_call_adds": seconds[0] - min(seconds[1:]),
        "converged": int(converged.sum()),
        "iterations": float(iterations.mean()),
        "error": float(np.abs(logs[:SAMPLE] - [optimum(x) for x in data[:SAMPLE]]).max()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", default=["gyre", "jax"], help="or one of JAX's forms")
    parser.add_argument("--fits", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worker", action="store_true", help="measure one side in this process")
    given = parser.parse_args()
    if given.worker:
        print(json.dumps(measure(given.sides[0], given.fits, given.repeats)))
        return
    results = []
    for side in (form for name in given.sides for form in (JAX_FORMS if name == "jax" else [name])):
        python = sys.executable if side == "gyre" else os.environ["JAX_PYTHON"]
        sizes = f"--fits={given.fits}", f"--repeats={given.repeats}"
        line = subprocess.check_output([python, "-B", __file__, side, "--worker", *sizes], text=True)
        print(line, end="", flush=True)
        results.append(json.loads(line))
    ours = [r["seconds"] for r in results if r["side"] == "gyre"]
    theirs = [r["seconds"] for r in results if r["side"] != "gyre"]
    if ours and theirs:
        print(f"Gyre is {min(theirs) / ours[0]:.2f} times as fast as the fastest form in JAX")


if __name__ == "__main__":
    main()
