"""Seeded loop bodies whose maps, gathers, scatters and folds all fit one nest, and whose results
take the places of their operands. NumPy runs the same text."""

import random
from types import SimpleNamespace

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal

ROWS, COLUMNS, TRIPS = 6, 12, 3
FORMS = [
    "X * X - X",
    "X + 1",
    "xp.gather(X, I)",
    "xp.scatter_add(X, I, X)",
    "xp.scatter_add(X, I, u)",
    "xp.scatter_add(zeros, I, u)",
    "X @ w",
    "X[::-1]",
]


def scatter_add(x, i, updates):
    x = x.copy()
    np.add.at(x, i, updates)
    return x


NUMPY = SimpleNamespace(gather=lambda x, i: x[i], scatter_add=scatter_add)


def source(seed):
    rng, names, lines, folds = random.Random(seed), ["a", "b", "c"], [], []
    for number in range(rng.randint(2, 6)):
        if rng.random() < 0.4:
            fold = rng.choice(["sum(0)", "sum(1)", "max(1)"])
            lines.append(f"f{number} = {rng.choice(names)}.{fold}")
            folds.append(f"f{number}")
        choices = {"X": names, "I": "ij"}
        form = "".join(rng.choice(choices.get(letter, letter)) for letter in rng.choice(FORMS))
        lines.append(f"v{number} = {form}")
        names.append(f"v{number}")
    carries = ", ".join(rng.sample(names[-5:], 3))
    opening = "def body(state, inputs): (a, b, c), (i, j, u) = state, inputs"
    return "; ".join([opening, *lines, f"return ({carries}), [{', '.join(folds)}]"])


def body_of(seed, xp):
    names = {"xp": xp, "w": normal(COLUMNS, COLUMNS) / 4, "zeros": np.zeros((ROWS, COLUMNS))}
    exec(source(seed), names)
    return names["body"]


def compare(seed, native):
    state = tuple(normal(3, ROWS, COLUMNS, seed=seed) / 3)
    positions = np.random.default_rng(seed).integers(0, ROWS, (2, TRIPS, ROWS))
    inputs = *positions, normal(TRIPS, ROWS, COLUMNS) / 3
    scan = gy.function(lambda *given: gy.scan(body_of(seed, gy), *given), native=native)
    found, stacks = scan(state, inputs)
    for trip in range(TRIPS):
        state, folds = body_of(seed, NUMPY)(state, [x[trip] for x in inputs])
        for stack, fold in zip(stacks, folds):
            assert_close(stack[trip], fold, 1e-7)
    for x, expected in zip(found, state):
        assert_close(x, expected, 1e-7)


@pytest.mark.parametrize("native", [None, False])
def test_nothing_is_overwritten_before_it_is_read(native):
    for seed in range(400):
        try:
            compare(seed, native)
        except AssertionError as error:
            pytest.fail(f"{source(seed)}\n{error}")
