"""Padding reaches no gradient, whatever a cell computes in the rows that have finished.

The truth is the same cell on each row by itself, cut to its length. Every cell here gives NaN for an
input of zeros, and all sizes are equal, so that no axis can be told by its size.
"""

import gyre as gy
import numpy as np
import pytest

N = 4
LENGTHS = np.array([4, 2, 0, 3])


def unit(y):
    return y * gy.rsqrt((y * y).sum(-1, keepdims=True))


def normalised(x, h, w):
    return gy.tanh(h @ w + unit(x @ w))


def scaled(x, h, w):
    return gy.tanh(h + gy.log(x * x) * w[0] + gy.sqrt(gy.abs(x * w[1])))


def turned(x, h, w):
    return gy.tanh(h + (w @ unit(x @ w).T).T)


def with_heads(x, h, w):
    heads = gy.stack([x, x * h + x], 1)
    return gy.tanh(h + (unit(heads @ w) @ w).mean(1))


def branching(x, h, w):
    y = x @ w
    return gy.cond(w[0, 0] < 100, lambda: gy.tanh(h + unit(y * w[0]) @ w), lambda: h)


def looping(x, h, w):
    def refine(y, _):
        return unit(y @ w), None

    return gy.tanh(h + gy.scan(refine, x @ w, np.zeros(2))[0])


def with_own_gradient(x, h, w):
    y = unit(x @ w)
    return gy.tanh(h + gy.custom_gradient(y, gy.sin(y), lambda x, y, dy: dy * gy.cos(x)))


def with_array(x, h, w):
    return gy.tanh(h + gy.TensorArray(np.float64, 1).write(0, unit(x @ w)).read(0))


def solving(x, h, w):
    return gy.tanh(h + gy.solve(w + 5 * np.eye(N), unit(x @ w).T).T)


def ragged_inside(x, h, w):
    def cell(x, h):
        h = normalised(x, h, w)
        return h, h

    lengths = 1 + (x[:, 0] > 0).astype(np.int64)
    return gy.dynamic_rnn(cell, gy.stack([x, x @ w], 1), h, lengths)[1]


CELLS = [normalised, scaled, turned, with_heads, branching, looping]
CELLS += [with_own_gradient, with_array, solving, ragged_inside]


def dynamic(cell, x, h, lengths, **options):
    return gy.dynamic_rnn(cell, x, h, lengths, **options)


def within_budget(cell, x, h, lengths):
    return dynamic(cell, x, h, lengths, gradient_memory=2000)


def static(cell, x, h, lengths):
    outputs, last = gy.static_rnn(cell, [x[:, t] for t in range(x.shape[1])], h, lengths)
    return gy.stack(outputs, 1), last


def bidirectional(cell, x, h, lengths):
    outputs, last = gy.bidirectional_dynamic_rnn(cell, cell, x, h, h, lengths)
    return outputs[0] + outputs[1], last[0] + last[1]


def derivative(step, driver, order):
    def loss(w, x, h, lengths):
        def cell(x, h):
            h = step(x, h, w)
            return h, h

        outputs, last = driver(cell, x, h, lengths)
        return gy.sin(outputs).sum() + gy.cos(last).sum()

    def along_ones(*arguments):
        return gy.grad(loss)(*arguments).sum()

    return gy.grad(loss if order == 1 else along_ones, (0, 1))


def compare(f, call):
    random = np.random.default_rng(0)
    w, h = random.normal(size=(2, N, N)) / 2
    x = random.normal(size=(N, N, N))
    by_w, by_x = np.zeros_like(w), np.zeros_like(x)
    for row, length in enumerate(LENGTHS):
        if length:
            alone = f(w, x[row : row + 1, :length], h[row : row + 1], None)
            by_w += np.asarray(alone[0])
            by_x[row, :length] = np.asarray(alone[1])[0]
        x[row, length:] = np.nan
    for got, expected in zip(call(w, x, h, LENGTHS), (by_w, by_x)):
        np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("mode", ["eager", "compiled", "varying", "no passes"])
@pytest.mark.parametrize("step", CELLS)
def test_any_cell(step, mode, order, monkeypatch):
    f = derivative(step, dynamic, order)
    if mode == "no passes":
        monkeypatch.setenv("GYRE_SKIP_PASSES", "all")
    varying = {1: (0, 1), 2: 0, 3: 0} if mode == "varying" else ()
    compare(f, gy.function(lambda *all: f(*all), eager=mode == "eager", varying=varying))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("driver", [within_budget, static, bidirectional])
def test_any_driver(run, driver, order):
    f = derivative(normalised, driver, order)
    compare(f, lambda *arguments: run(f, *arguments))


def test_a_cell_may_mix_the_states_of_all_rows(run):
    """The finished rows count in the mean. The truth is the same cell, made safe by hand."""
    random = np.random.default_rng(0)
    w, x = random.normal(size=(N, N)), random.normal(size=(N, N, N))

    def gradient(floor):
        def cell(x, h, w):
            y = x @ w
            h = gy.tanh(h.mean(0) @ w + y * gy.rsqrt((y * y).sum(-1, keepdims=True) + floor))
            return h, h

        return gy.grad(lambda w: dynamic(lambda x, h: cell(x, h, w), x, 0 * w, LENGTHS)[0].sum())

    np.testing.assert_allclose(run(gradient(0), w), gradient(1e-100)(w), rtol=1e-9, equal_nan=False)


def test_nan_in_an_active_row_is_not_hidden(run):
    x = np.ones((N, N, N))
    x[1, 0] = 0
    by_w, _ = run(derivative(normalised, dynamic, 1), np.eye(N), x, x[0], LENGTHS)
    assert np.isnan(np.asarray(by_w)).any()


def test_zero_rows_hide_no_nan_in_a_product(run):
    a, b = np.zeros((64, 256), np.float32), np.ones((256, 256), np.float32)
    a[:8], b[0, 0] = 1, np.nan
    np.testing.assert_array_equal(run(gy.matmul, a, b), a @ b)
    np.testing.assert_array_equal(run(lambda a, b: b.T @ a.T, a, b), b.T @ a.T)


def test_units_are_not_taken_for_rows(run):
    random = np.random.default_rng(0)
    u = random.normal(size=(N, N))

    def loss(w, x, c, lengths):
        def cell(x, state):
            h = gy.tanh(x + state[0] + (u @ state[1].T).T @ w)
            return h, (h, state[1])

        return gy.dynamic_rnn(cell, x, (0 * c, c), lengths)[0].sum()

    f = gy.grad(loss, (0, 1))
    compare(f, lambda *arguments: run(f, *arguments))


@pytest.mark.parametrize("skipped", ["", "all"])
def test_rows_are_followed_through_a_reshape_when_each_input_has_its_own_size(skipped, monkeypatch):
    def slope(h, x, w, lengths):
        def cell(x, h):
            h = gy.tanh(gy.sqrt(gy.square(x @ w).sum(1, keepdims=True)) + h)
            h = (gy.stack([h, h], 1) @ np.eye(2))[:, 1]
            return h, h

        return gy.gradients(gy.dynamic_rnn(cell, x, h, lengths)[1].sum(), [w])[0]

    monkeypatch.setenv("GYRE_SKIP_PASSES", skipped)
    f = gy.function(slope, varying={"h": 0, "x": 0, "lengths": 0})
    found = f(np.ones((3, 2)), np.ones((3, 1, 2)), np.ones((2, 2)), np.array([1, 0, 1]))
    # Two rows of two units each are tanh(|x w| + 1), where x w is (2, 2).
    np.testing.assert_allclose(found, np.full((2, 2), 4 / np.cosh(8**0.5 + 1) ** 2 / 2**0.5))
