"""Work that is large enough to run in parts, on several threads. Eager mode is the truth."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal


def normalised(x, w, i):
    x = x - x.mean(-1, keepdims=True)
    return gy.sin(x / gy.sqrt((x * x).mean(-1, keepdims=True) + 1) @ w).sum()


def classified(x, w, i):
    return -gy.gather_along(gy.log_softmax(gy.tanh(x @ w) @ w), i[:, None], 1).mean()


def by_columns(x, w, i):
    return (gy.softmax(x @ w, 0) * x).sum()


def looked_up(x, w, i):
    return gy.logsumexp(gy.gather(w, i) * x, 1).sum()


def drawn(x, w, i):
    return gy.softmax(x * gy.random_uniform(x.shape, x.dtype))[:, 0].sum() * w.sum()


def recurrent(x, w, i):
    def step(h, _):
        return gy.tanh(h @ w + x), h.max(1)

    return gy.scan(step, x, length=6)[1].sum()


def outputs(loss, rows, threads, eager=False, varying=()):
    def f(x, w, i):
        value, (by_x, by_w) = gy.value_and_grad(loss, (0, 1))(x, w, i)
        return value, by_x, by_w.to_dense() if isinstance(by_w, gy.IndexedSlices) else by_w

    arguments = normal(rows, 40), normal(40, 40, seed=1) / 6, np.arange(rows) * 7 % 40
    with gy.Context(seed=0, threads=threads, reference_kernels=eager):
        function = gy.function(f, eager=eager, varying=varying)
        assert eager or "rows " in function.plan(*arguments)
        return [np.asarray(y) for y in function(*arguments)]


@pytest.mark.parametrize("varying", [(), {"x": [0], "i": [0]}])
@pytest.mark.parametrize("rows", [1024, 1031])
@pytest.mark.parametrize("loss", [normalised, classified, by_columns, looked_up, drawn, recurrent])
def test_parts_give_the_eager_values_and_threads_change_no_bit(loss, rows, varying):
    alone = outputs(loss, rows, 1, varying=varying)
    for found, expected in zip(alone, outputs(loss, rows, 1, eager=True)):
        assert_close(found, expected, 1e-9)
    for threads in (2, 5):
        for found, expected in zip(outputs(loss, rows, threads, varying=varying), alone):
            np.testing.assert_array_equal(found, expected)


def test_a_run_gives_the_same_bits_while_it_tries_one_core_and_all():
    x, w, i = normal(256, 40), normal(40, 40) / 6, np.arange(256) % 40
    with gy.Context(threads=2):
        f = gy.function(gy.grad(classified, 1))
        assert len({np.asarray(f(x, w, i)).tobytes() for _ in range(40)}) == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_the_first_bad_index_is_reported_and_the_function_works_afterwards(threads):
    x, w, i = normal(4000, 40), normal(40, 40), np.arange(4000) % 40
    bad = i.copy()
    bad[[2500, 3900]] = 77, 99
    with gy.Context(threads=threads):
        f = gy.function(looked_up)
        assert "\n  check gather" in f.plan(x, w, i)
        with pytest.raises(gy.Error, match="index 77 is out of range for size 40"):
            f(x, w, bad)
        assert_close(f(x, w, i), np.log(np.exp(w[i] * x).sum(1)).sum(), 1e-10)
