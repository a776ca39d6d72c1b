"""Fits a thousand series in one call, each by the likelihood of a Kalman filter of its own.

Each series is a hidden level that drifts back toward zero, seen through noise. One of them is
spoiled, to show that a fit which fails says so and costs the others nothing.
"""

from typing import Any

import gyre as gy
import numpy as np

DAYS = 400
GUESS = {"memory": 0.5, "drift": 1.0, "noise": 1.0}  # the last two are variances
LOWER = {"memory": -0.999, "drift": 1e-6, "noise": 1e-6}
UPPER = {"memory": 0.999, "drift": None, "noise": None}


def surprise(model: dict[str, Any], series: Any) -> Any:
    """The negative log-likelihood for each day, but for a constant."""

    def day(belief: Any, seen: Any) -> Any:
        level, doubt = belief
        spread, miss = doubt + model["noise"], seen - level
        level, doubt = level + doubt / spread * miss, doubt * model["noise"] / spread
        tomorrow = model["memory"] * level, model["memory"] ** 2 * doubt + model["drift"]
        return tomorrow, (gy.log(spread) + miss**2 / spread) / 2

    return gy.scan(day, (0.0, model["drift"]), series)[1].mean()


def fit(series: Any) -> gy.Optimum:
    return gy.lbfgs(lambda model: surprise(model, series), GUESS, bounds=(LOWER, UPPER))


def simulate(truth: dict[str, Any], rng: np.random.Generator) -> Any:
    count = len(truth["memory"])
    levels = np.sqrt(truth["drift"]) * rng.normal(size=(DAYS, count))
    for day in range(1, DAYS):
        levels[day] += truth["memory"] * levels[day - 1]
    return (levels + np.sqrt(truth["noise"]) * rng.normal(size=(DAYS, count))).T


def main(count: int = 1000) -> None:
    rng = np.random.default_rng(0)
    ranges = {"memory": (0.7, 0.98), "drift": (0.2, 1), "noise": (0.2, 2)}
    truth = {name: rng.uniform(low, high, count) for name, (low, high) in ranges.items()}
    series = simulate(truth, rng)
    series[0, 5] = np.nan  # spoiled on purpose, so that its fit must fail

    found = gy.function(gy.vmap(fit))(series)

    failed = np.flatnonzero(~np.asarray(found.converged))
    print("Series 0 was given a NaN on purpose, so its fit should fail and no other.")
    print(f"{count - len(failed)} of {count} fits converged. Failed: {failed}")
    assert list(failed) == [0]
    for name, values in truth.items():
        miss = np.nanmedian(np.abs(np.asarray(found.x[name]) / values - 1))
        print(f"{name} is typically within {miss:.0%} of the truth")
        assert miss < 0.2
    # No model, not even the true one, explains a series better than the one fitted to it.
    at_truth = np.asarray(gy.function(gy.vmap(surprise))(truth, series))
    assert np.all(np.asarray(found.value)[1:] <= at_truth[1:])


if __name__ == "__main__":
    main()
