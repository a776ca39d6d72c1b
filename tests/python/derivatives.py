"""Holds the derivatives of a function to finite differences, and its transforms to those."""

import gyre as gy
import numpy as np
from support import assert_close, normal


def check_derivatives(run, f, x, tolerance=1e-6, **settings):
    """f takes the f64 array x to a tensor or a tuple of them. Its results are mixed into one
    number, whose slope and curvature are compared along a random direction."""

    def loss(x):
        results = f(x)
        parts = results if isinstance(results, tuple) else (results,)
        return sum(gy.sin(part + 0.3 * i).sum() for i, part in enumerate(parts, 1))

    def orders(x, direction):
        bent = gy.grad(lambda y: (gy.grad(loss)(y) * direction).sum())(x)
        return gy.grad(loss)(x), bent

    direction, step = normal(*x.shape, seed=99), 1e-6
    gradient, bent = map(np.asarray, run(orders, x, direction, **settings))
    ends = [gy.value_and_grad(loss)(x + sign * step * direction) for sign in (1, -1)]
    slope, curvature = ((np.asarray(a) - np.asarray(b)) / (2 * step) for a, b in zip(*ends))
    assert np.abs(curvature).max() > 1e-3
    assert_close((gradient * direction).sum(), slope, tolerance * max(1, np.abs(gradient).max()))
    assert_close(bent / np.abs(curvature).max(), curvature / np.abs(curvature).max(), tolerance)


def check_transforms(run, f, xs):
    """Holds `vmap` over the first axis of xs to a loop, and `jvp` to reverse mode."""
    tangents = normal(*xs.shape, seed=98)

    def loss(x):
        results = f(x)
        return sum(gy.sin(y).sum() for y in (results if isinstance(results, tuple) else [results]))

    def each(x, tangent):
        return gy.grad(loss)(x), *gy.jvp(loss, (x,), (tangent,))

    mapped = run(lambda xs, tangents: gy.vmap(each)(xs, tangents), xs, tangents)
    for x, tangent, gradient, value, slope in zip(xs, tangents, *map(np.asarray, mapped)):
        expected, expected_gradient = map(np.asarray, gy.value_and_grad(loss)(x))
        assert_close(value, expected, 1e-10)
        assert_close(gradient, expected_gradient, 1e-9)
        assert_close(slope, (expected_gradient * tangent).sum(), 1e-9)
