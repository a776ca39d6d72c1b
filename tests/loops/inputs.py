"""The arrays that a program is called with."""

import numpy as np
from program import Style
from source import arguments
from statements import AXES, FLOATS

MATRICES = "mUWQGM"


def shape(name, sizes):
    sizes = sizes | {"D": 2 * sizes["H"], "1": 1, "3": 3}
    return [sizes[axis] for axis in AXES[name]]


def lengths(rng, sizes):
    """In any order, sorted either way, mostly padding, or with no padding at all."""
    drawn = rng.integers(0, sizes["T"] + 1, sizes["B"])
    ordered, full = np.sort(drawn), np.full_like(drawn, sizes["T"])
    forms = [drawn, ordered, ordered[::-1].copy(), drawn // 3, full]
    return forms[rng.choice(len(forms), p=[0.45, 0.1, 0.25, 0.15, 0.05])]


def array(program, call, name):
    """Each has a stream of its own, so that deleting a statement changes no other input."""
    rng, sizes = np.random.default_rng([program.seed, call, ord(name)]), program.calls[call]
    dims = shape(name, sizes)
    if name not in FLOATS:
        return lengths(rng, sizes) if name == "L" else rng.integers(0, sizes["V"], dims)
    x = rng.normal(size=dims) * (0.7 / np.sqrt(max(dims[-2:])) if name in MATRICES else 0.6)
    if program.style is Style.PADDED:
        if name in "XY":
            x[np.arange(sizes["T"])[:, None] >= array(program, call, "L")] = np.nan
    elif name in "XYap" and rng.random() < 0.25:  # rows of zeros, which are not padding
        x *= rng.random([*dims[:-1], 1]) < 0.5
    return np.asarray(x, program.dtype)


def inputs(program, call):
    return {name: array(program, call, name) for name in arguments(program)}


def poison(program):
    """A call with these leaves NaN in every buffer, where a later call must not read it."""
    given = inputs(program, 0)
    given |= {name: np.full_like(x, np.nan) for name, x in given.items() if name in FLOATS}
    if "L" in given:
        given["L"][:] = program.calls[0]["T"]
    return given


def shaken(given, seed):
    """The same inputs, but for a few units in the last place."""
    rng = np.random.default_rng(seed)

    def shake(x):
        return np.asarray(x * (1 + 4 * np.finfo(x.dtype).eps * rng.normal(size=x.shape)), x.dtype)

    return {name: shake(x) if name in FLOATS else x for name, x in given.items()}
