"""Runs a job on the GPU and on the CPU, and has a small model for it."""

import gyre as gy
import numpy as np

X = np.random.default_rng(0).normal(size=(400, 6)).astype(np.float32)


def on_both(job):
    """Gives what the job makes of a context on the GPU, and of one on the CPU."""
    results = []
    for device in "cuda", "cpu":
        with gy.Context(seed=1, device=device):
            results.append(job())
    return results


def assert_alike(job, tolerance=2e-5):
    for found, expected in zip(*on_both(job), strict=True):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


class Regression:
    """A trainer with Adam and dropout. `also` may add to its step."""

    def __init__(self, data=None, also=lambda batch: None):
        self.w, adam = gy.Variable(np.zeros((6, 1), np.float32), name="w"), gy.Adam(0.05, name="adam")

        def step(x):
            also(x)
            return adam.minimize(gy.square(gy.dropout(x, 0.2) @ self.w - x[:, :1]).mean())

        data = gy.Dataset.from_arrays(X).shuffle(400).repeat().batch(4) if data is None else data
        self.trainer = gy.Trainer(step, data)

    def train(self, steps):
        return self.trainer.train(steps)
