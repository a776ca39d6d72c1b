"""Compares a model's results with those of the function that it was exported from."""

import gyre as gy
import numpy as np


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_same(found, expected, tolerance=1e-12, floor=None):
    """Lists of arrays, with the same types and shapes. Integers must be exact, and floats within
    the tolerance of themselves, or within `floor`, which by default is that too."""
    for k, (x, y) in enumerate(zip(found, map(np.asarray, expected), strict=True)):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"result {k}: {x!r} and {y!r}"
        if x.dtype.kind == "f":
            least = tolerance if floor is None else floor
            np.testing.assert_allclose(x, y, tolerance, least, err_msg=f"result {k}")
        else:
            np.testing.assert_array_equal(x, y, err_msg=f"result {k}")


def assert_agrees(model, f, tolerance=1e-12, floor=None, **arguments):
    """f gives a list or a tuple. It runs eagerly, and so owes nothing to the exported graph."""
    assert_same(model(**arguments), gy.function(f, eager=True)(**arguments), tolerance, floor)
