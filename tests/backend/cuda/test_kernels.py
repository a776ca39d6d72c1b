"""Each way in which a team shares out a step, against NumPy. These also run on a real GPU, where the
sizes are larger, so as to reach the same ways with its many more threads."""

import ctypes

import gyre as gy
import numpy as np
import pytest
from both_devices import assert_alike, normal, on_both

IS_DOUBLE = hasattr(ctypes.CDLL("libcuda.so.1"), "cuda_double")
SCALE = 1 if IS_DOUBLE else 9


@pytest.fixture(autouse=True)
def on_gpu():
    with gy.Context(device="cuda"):
        yield


@pytest.mark.parametrize(("dtype", "varying"), [(np.float32, []), (np.float64, [0])])
def test_products_of_every_tile_size_and_layout(dtype, varying):
    shapes = [(190, 125, 137), (90, 61, 35), (45, 31, 70), (19, 13, 300), (3, 50, 41), (50, 1, 99)]
    given = [
        (normal(m * SCALE, k).astype(dtype), normal(k, n * SCALE, seed=1).astype(dtype))
        for m, n, k in shapes
    ]
    given.append((normal(2, 3, 20, 30).astype(dtype), normal(3, 30, 17, seed=1).astype(dtype)))

    def products(pairs, turned):
        plain = [a @ b + b[..., 0, None, :] for a, b in pairs]
        return plain + [a.T @ b.T for a, b in turned]

    turned = [(a.T.copy(), b.T.copy()) for a, b in given[:-1]]
    found = gy.function(products, varying=varying)(given, turned)
    for y, expected in zip(found, products(given, turned), strict=True):
        np.testing.assert_allclose(y, expected, atol=1e-4 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("shape", [(1, 3000, 1), (700, 5, 1), (3, 300, 1), (2, 100, 7), (1, 2000, 3), (1, 40000, 1), (2, 9000, 3), (7 * SCALE**2, 1100, 1)])
def test_folds_along_an_axis(shape):
    x = normal(*shape)
    x[0, 1:4, 0] = x.max() + 1
    y = np.where(np.arange(shape[1])[:, None] >= 3, np.nan, x)
    whole = (x * 50).astype(np.int32) - 500

    def folds(m, x, y, whole):
        floats = (x * x).sum(1), x.min(1), y.max(1), m.argmax(x, 1), m.argmax(y, 1)
        return *floats, whole.sum(1), m.cumsum(whole, 1), m.cumsum(x * x, 1), whole.max(1), whole.min(1), m.all(whole < -400, 1), m.any(whole > -400, 1)

    found = gy.function(lambda *given: folds(gy, *given))(x, y, whole)
    for value, expected in zip(found, folds(np, x.astype(float), y, whole), strict=True):
        np.testing.assert_allclose(value, expected, rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(5, 1), (300, 70), (2, 700)])
def test_a_scatter_adds_in_the_order_of_its_positions(rows, columns):
    positions = np.random.default_rng(0).integers(0, rows, 150)
    positions[40:110] = 1
    terms = normal(150, columns)
    found = gy.function(gy.grad(lambda table, at, terms: (gy.gather(table, at) * terms).sum()))(
        normal(rows, columns), positions, terms
    )
    expected = np.zeros((rows, columns), np.float32)
    np.add.at(expected, positions, terms)
    np.testing.assert_array_equal(np.asarray(found), expected)


def test_sorts_are_stable_whether_they_count_or_not():
    short, long = np.round(normal(3, 40, 2) * 3), np.round(normal(80000 if IS_DOUBLE else 9) * 99)
    found = gy.function(lambda a, b: (gy.argsort(a, 1), gy.argsort(b)))(short, long)
    np.testing.assert_array_equal(found[0], np.argsort(short, 1, kind="stable"))
    np.testing.assert_array_equal(found[1], np.argsort(long, kind="stable"))


# ---- Loops with helpers

UNITS = 70 if IS_DOUBLE else 250


def two_layers(u, v, h, limit):
    def step(state):
        h, trips = state
        h = gy.tanh(gy.tanh(h @ u + 1) @ v)
        gy.check(trips < 6, "too many trips")
        return h / gy.abs(h).max(), trips + 1

    return gy.square(gy.while_loop(lambda state: state[1] < limit, step, (h, 0))[0]).sum()


@pytest.mark.parametrize(("dtype", "rows"), [(np.float32, 1), (np.float32, 6), (np.float64, 3)])
@pytest.mark.parametrize("reverses", [False, True])
def test_helpers_serve_each_product_until_the_loop_ends_or_fails(dtype, rows, reverses, monkeypatch):
    if reverses:
        monkeypatch.setenv("GYRE_DOUBLE_REVERSE", "1")
    n = UNITS if dtype == np.float32 else UNITS * 2 // 3
    u, v = normal(n, n + 3) / n**0.5, normal(n + 3, n, seed=1) / n**0.5
    given = [x.astype(dtype) for x in (u, v, normal(rows, n, seed=2))]

    def job():
        f = gy.function(gy.grad(two_layers, (0, 1, 2)))
        with pytest.raises(gy.CheckError, match="too many trips"):
            f(*given, 9)
        return [*f(*given, 0), *f(*given, 4)]

    assert_alike(job, 1e-3 if dtype == np.float32 else 1e-11)


def test_a_ragged_lstm_has_the_cpu_s_gradient():
    lengths = np.array([5, 0, 3, 5, 1, 2, 4, 4, 1])

    def job():
        cell = gy.lstm_cell("cell", UNITS // 2)

        def loss(x, lengths):
            outputs, state = gy.dynamic_rnn(cell, x, sequence_length=lengths)
            return gy.square(outputs).sum() + state[1].sum()

        return gy.function(gy.value_and_grad(loss))(normal(9, 5, 8), lengths)

    found, expected = on_both(job)
    for value, truth in zip(found, expected, strict=True):
        np.testing.assert_allclose(value, truth, atol=1e-4, rtol=1e-4)
