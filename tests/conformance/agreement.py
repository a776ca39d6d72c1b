"""Seeded inputs, the three ways to run Gyre, and what it means to agree with a peer."""

from collections import Counter

import gyre as gy
import numpy as np

compared = Counter()

FLOATS = [np.float32, np.float64]
TOLERANCES = {np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-11}

# "varying" is compiled with sizes that are known only at run time.
MODES = ["eager", "compiled", "varying"]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def uniform(low, high, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape)


def integers(low, high, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape)


def in_type(dtype, arrays):
    """The floats among them in that type, and the others as they are."""
    arrays = map(np.asarray, arrays)
    return [x.astype(dtype) if x.dtype.kind == "f" else x for x in arrays]


def leaves(nest):
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in leaves(item)]
    return [] if nest is None else [nest]


def run(mode, f, *args, axes=range(8), fixed=(), **settings):
    """Of the `axes` of each array, those of size 1 never vary, so that they still broadcast.
    Nor does any axis of the arguments at the positions in `fixed`."""
    varying = {
        i: [axis for axis, size in enumerate(x.shape) if size != 1 and axis in axes]
        for i, x in enumerate(args)
        if mode == "varying" and isinstance(x, np.ndarray) and i not in fixed
    }
    return gy.function(lambda *xs: f(*xs), eager=mode == "eager", varying=varying, **settings)(
        *args
    )


def assert_agree(ours, theirs, what="", tolerance=None):
    """The same types, shapes, NaNs and infinities. Floats are close, and all else is equal."""
    ours, theirs = leaves(ours), leaves(theirs)
    assert len(ours) == len(theirs) > 0, what
    for i, (a, b) in enumerate(zip(map(np.asarray, ours), map(np.asarray, theirs))):
        place = f"{what}, leaf {i}"
        assert (a.dtype, a.shape) == (b.dtype, b.shape), place
        if a.dtype.kind == "f":
            close = tolerance or TOLERANCES[a.dtype]
            np.testing.assert_allclose(a, b, rtol=close, atol=close, err_msg=place)
        else:
            np.testing.assert_array_equal(a, b, err_msg=place)
        compared.update({"arrays compared": 1, "elements": a.size})
