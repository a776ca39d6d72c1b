"""Compiled cells skip the padding of a ragged batch, and must still agree with eager ones.

The cells are wide enough for their lifted and sunk products to skip it too. A batch may have as many
rows as the cell has units, so that a weight's axis can be mistaken for the batch's.
"""

import gyre as gy
import numpy as np
import pytest

UNITS, STEPS = 64, 3


def plain(x, h, w):
    h = gy.tanh(x @ w + h @ w)
    return h, h


def transposed(x, h, w):
    h = gy.tanh(x + h @ w.T)
    return h, h


def projected(x, h, w):
    return h @ (w * 0.5), gy.tanh(x + h @ w)


def sliced(x, h, w):
    h = gy.tanh(x[:, :9] @ w[:9] + h[:, 9:] @ w[9:])
    return h + x, h


def mixing(x, h, w):
    """Finished rows still count in the sum."""
    h = gy.tanh(x + h @ w)
    y = h @ w
    return y - y.sum(0, keepdims=True) / UNITS, h


def loss_of(cell):
    def loss(w, x, h, lengths):
        outputs, last = gy.dynamic_rnn(lambda x, h: cell(x, h, w), x, h, lengths, time_major=True)
        return gy.sin(outputs @ w).sum() + gy.cos(last).sum()

    return loss


def differentiate(f):
    return lambda *arguments: gy.sin(gy.grad(f)(*arguments) / 10).sum()


def batch(random, rows):
    """Some lengths are negative, zero or too long, and the padding is NaN."""
    lengths = random.permutation(rows) % (STEPS + 3) - 1
    x = random.normal(size=(STEPS, rows, UNITS))
    x[np.arange(STEPS)[:, None] >= lengths] = np.nan
    return x, random.normal(size=(rows, UNITS)), lengths


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(("rows", "threads"), [(UNITS, 1), (13, 3)])
@pytest.mark.parametrize("cell", [plain, transposed, projected, sliced, mixing])
def test_gradients_agree_with_eager_ones(cell, rows, threads, order):
    random = np.random.default_rng(0)
    w = random.normal(size=(UNITS, UNITS)) / 8
    gradient = gy.grad(loss_of(cell) if order == 1 else differentiate(loss_of(cell)))
    with gy.Context(seed=0, threads=threads):
        compiled = gy.function(gradient)
        for _ in range(2):  # the second call finds the first one's values in its padding
            arguments = w, *batch(random, rows)
            expected = np.asarray(gradient(*map(gy.constant, arguments)))
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(compiled(*arguments), expected, rtol=1e-8, atol=1e-8)
