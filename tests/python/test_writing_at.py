"""`x.at[key].set` and `.add` agree with NumPy's assignment and `np.add.at`, for any key."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, differences, normal

X = normal(4, 3, 5)
S = np.s_
KEYS = [
    1, -1, (), ..., S[:], S[1:3], S[::2], S[::-1], S[3:0:-2], S[2:2], S[-9:9], (2, 1), (0, -1, 4),
    S[:, 1], S[..., -2:], S[None, 1, :, None], S[1:, ::-1, 1::3], [2, 0, 2], [], S[:, [-1, 0, 2]],
    np.array([[0, 1], [3, 0]], np.int32), ([0, 0, 3], [1, 1, -1]), S[[[0], [1]], :, [4, 0]],
    S[1, :, [0, 0]], S[::2, [0, 1], [2, 2]], X > 0, X[:, 0, 0] > 0, S[:, X[0] > 0],
    S[X[:, 0, 0] > 0, 1, ::2], np.zeros(4, bool), np.array(2), S[:, np.int64(1)],
]  # fmt: skip


def written(x, key, values, how):
    x = x.copy()
    if how == "set":
        x[key] = values
    else:
        places = np.arange(x.size).reshape(x.shape)[key]
        np.add.at(x.reshape(-1), places, values)
    return x


def write(x, key, values, how):
    return getattr(x.at[key], how)(values)


@pytest.mark.parametrize("how", ["set", "add"])
def test_every_kind_of_key(run, how):
    cases = [(key, values) for key in KEYS for values in (normal(*X[key].shape, seed=1), 2.5)]
    found = run(lambda x: [write(x, key, values, how) for key, values in cases], X)
    for (key, values), y in zip(cases, found):
        assert_same(y, written(X, key, values, how))


def test_outside_any_step_and_from_a_variable():
    v = gy.Variable(X)
    for key in KEYS:
        assert_same(v.at[key].set(1), written(X, key, 1, "set"))
    assert_same(v, X)


def test_sizes_and_positions_known_only_at_run_time():
    f = gy.function(
        lambda x, i, rows: (
            x.at[i].set(7), x.at[i:, -1].add(1), x.at[rows, ::-2].set(x[rows, ::2] * 2),
            x.at[x > 0].set(-x[x > 0]), x.at[-1].add(x[0]),
        ),
        varying=0,
    )  # fmt: skip
    for x, i, rows in (X, -1, [3, 1]), (X[:2], 0, [1]):
        expected = (
            written(x, i, 7, "set"), written(x, S[i:, -1], 1, "add"),
            written(x, S[rows, ::-2], x[rows, ::2] * 2, "set"), -abs(x),
            written(x, -1, x[0], "add"),
        )  # fmt: skip
        for a, b in zip(f(x, i, np.array(rows)), expected):
            assert_same(a, b)


@pytest.mark.parametrize("how", ["set", "add"])
@pytest.mark.parametrize("key", [S[1, ::-2], ([0, 0, 1], [1, 1, 2]), X[:2, :, 0] > 0])
def test_gradients(run, key, how):
    x = X[:2, :, 0].copy()
    values = normal(*x[key].shape, seed=2)
    found = run(gy.grad(lambda x, v: gy.sin(write(x, key, v * v, how)).sum(), (0, 1)), x, values)
    assert_close(found[0], differences(lambda x: np.sin(written(x, key, values**2, how)).sum(), x))
    assert_close(found[1], differences(lambda v: np.sin(written(x, key, v**2, how)).sum(), values))


def test_a_loop_fills_a_table(run):
    def fibonacci(table):
        return gy.fold(lambda t, i: t.at[i].set(t[i - 1] + t[i - 2]), table, np.arange(2, 8))

    assert run(fibonacci, np.ones(8, np.int32)).tolist() == [1, 1, 2, 3, 5, 8, 13, 21]


def test_types_and_mistakes():
    small, x = gy.zeros(3, np.uint8), gy.zeros((2, 3))
    assert_same(small.at[1].set(200), np.array([0, 200, 0], np.uint8))
    assert_same(x.at[0].set([[True, False, True]])[0], np.array([1, 0, 1], np.float32))
    assert_same(gy.zeros(2, bool).at[1].set(True), [False, True])
    assert_same(x.at[0, 0].set(np.float64(0.5))[0, 0], np.float32(0.5))
    for wrong, words in [
        (lambda: small.at[0].set(256), "does not fit"),
        (lambda: small.at[0].set(0.5), "astype"),
        (lambda: x.at[0].set(np.ones(3)), "astype"),
        (lambda: x.at[0].set([1, 2]), "broadcast"),
        (lambda: x.at[[2]].set(1), "out of range"),
        (lambda: x.at[0, 3].add(1), "out of range"),
    ]:
        with pytest.raises(gy.Error, match=words):
            wrong()
    with pytest.raises(TypeError, match=r"x.at\[key\].set"):
        x[0] = 1
