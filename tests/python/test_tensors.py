"""Tensors against NumPy: types, operators, ops and indexing."""

import operator
import pickle

import gyre as gy
import numpy as np
import pytest
import scipy.special
from support import assert_close, assert_same, differences, normal, sigmoid

A, B, CUBE = normal(3, 4), normal(4, seed=1), normal(4, 5, 3, seed=2)
POSITIVE = np.abs(A) + 0.1
SQUARE = A @ A.T + np.eye(3)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u1", "?"])
def test_arrays_keep_their_type_and_are_copied(run, dtype):
    array = np.ones((2, 3), dtype)
    made = gy.constant(array)
    array[0] = 0
    np.asarray(made)[1] = 0
    assert_same(run(lambda x: x, made), np.ones((2, 3), dtype))


def test_any_layout_of_an_array_is_read_rightly(run):
    unaligned = np.frombuffer(b"\0" + B.tobytes(), offset=1)
    for array in A.T, A[::-1, ::2], A.astype(">f8"), unaligned, np.broadcast_to(B, (2, 4)), A[:0]:
        assert_same(run(lambda x: x + 1, array), array + 1)


def test_numbers_take_the_type_that_they_meet_or_else_f32(run):
    assert_same(run(lambda a, x: a * (x + 0.1), 0.3, B), 0.3 * (B + 0.1), 0)
    assert_same(run(lambda a, x: a * x, 2, np.uint8([1, 2])), np.uint8([2, 4]))
    assert_same(run(lambda a: gy.tanh(a), 0.5), np.float32(np.tanh(0.5)))
    assert_same(run(lambda a: a * a, [1.0, 2.0]), np.float32([1, 4]))
    assert_same(run(lambda a, x: a * x, [0.1] * 4, B), 0.1 * B, 0)
    assert_same(gy.constant(0.1), np.float32(0.1))
    assert_same(gy.constant([[1, 2]]), np.int64([[1, 2]]))
    assert_same(gy.sqrt(2.0) * B, np.sqrt(2) * B, 0)
    assert_same(gy.constant([1.0]) / np.sqrt(4), np.float32([0.5]))
    assert_same(gy.constant([gy.sum(B), 0.1]), [B.sum(), 0.1])


def test_what_is_no_tensor_is_refused():
    with pytest.raises(gy.InvalidError, match="f32.*f64"):
        gy.constant([1.0]) + B
    with pytest.raises(gy.InvalidError, match="no type int16"):
        gy.neg(np.int16([1]))
    with pytest.raises(gy.InvalidError, match="at most 8 axes"):
        gy.neg(np.ones((1,) * 9))
    for bad in None, "1", {"x": 1}, 2**70:
        with pytest.raises(TypeError, match="expected a tensor"):
            gy.neg(bad)


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow lt le gt ge eq ne matmul".split()
)
def test_operators_work_from_both_sides(run, name):
    op, row = getattr(operator, name), POSITIVE[0]
    expected = op(POSITIVE, row)
    for f in lambda a, b: op(a, b), lambda a, b: op(a, row), lambda a, b: op(POSITIVE, b):
        result = run(f, POSITIVE, row)
        assert isinstance(result, gy.Tensor)
        assert_same(result, expected)
    if name != "matmul":
        assert_same(op(2, gy.constant(row)), op(2, row))


INDICES = np.array([[2, 0], [0, 0], [1, 2]])
OPS = {
    name: (lambda x, name=name: getattr(gy, name)(x), getattr(np, name), POSITIVE)
    for name in "sqrt exp expm1 log log1p sin cos tan tanh".split()
} | {
    name: (lambda x, name=name: getattr(gy, name)(x), getattr(np, name), A)
    for name in "square sign abs floor ceil round sum mean max min any all cumsum argmax argsort "
    "transpose zeros_like ones_like".split()
}
OPS |= {
    "neg": (lambda x: -x, np.negative, A),
    "relu": (gy.relu, lambda x: x.clip(0), A),
    "rsqrt": (gy.rsqrt, lambda x: x**-0.5, POSITIVE),
    "sigmoid": (gy.sigmoid, sigmoid, A),
    "softplus": (gy.softplus, lambda x: np.logaddexp(x, 0), A),
    "erf": (gy.erf, scipy.special.erf, A),
    "atan2": (lambda x: gy.atan2(x, B), lambda x: np.arctan2(x, B), A),
    "maximum": (lambda x: gy.maximum(x, B), lambda x: np.maximum(x, B), A),
    "minimum": (lambda x: gy.minimum(x, B), lambda x: np.minimum(x, B), A),
    "clip": (lambda x: gy.clip(x, -0.5, 1), lambda x: x.clip(-0.5, 1), A),
    "logic": (lambda x: ~(x > 0) & (x > -1) | (x > 1), None, A),
    "count": (lambda x: ((x > 0) ^ (x > 1)).sum(0), None, A),
    "share": (lambda x: (x > 0).mean(1), lambda x: (x > 0).mean(1, np.float32), A),
    "is_finite": (gy.is_finite, np.isfinite, np.array([0, np.inf, np.nan])),
    "where": (lambda x: gy.where(x > 0, x, 2), lambda x: np.where(x > 0, x, 2), A),
    "astype": (lambda x: (x * 3).astype(np.int32), None, A),
    "reordering": (lambda x: x[None].squeeze().transpose(2, 0, 1).cumsum(1).argmax(0), None, CUBE),
    "reversed axes": (lambda x: x.transpose() + x.transpose((2, 1, 0)), None, CUBE),
    "methods": (
        lambda x: x.sum(0) + x.max((0, 2), keepdims=True) + x.mean(keepdims=True),
        None,
        CUBE,
    ),
    "more methods": (
        lambda x: (x > 0).any(1) & (x.reshape(3, 2, -1).min(1).T > -1).all(0),
        None,
        A,
    ),
    "logsumexp": (lambda x: gy.logsumexp(x, 1), lambda x: scipy.special.logsumexp(x, 1), A),
    "softmax": (lambda x: gy.softmax(x, 0), lambda x: scipy.special.softmax(x, 0), A),
    "log_softmax": (gy.log_softmax, lambda x: scipy.special.log_softmax(x, -1), A),
    "descending": (lambda x: gy.argsort(x, 0, descending=True), lambda x: np.argsort(-x, 0), A),
    "top_k": (lambda x: gy.top_k(x, 2)[0], lambda x: -np.sort(-x)[:, :2], A),
    "solve": (lambda x: gy.solve(x, A), lambda x: np.linalg.solve(x, A), SQUARE),
    "triangular_solve": (
        lambda x: gy.triangular_solve(x, A, upper=True),
        lambda x: np.linalg.solve(np.triu(x), A),
        SQUARE,
    ),
    "cholesky": (gy.cholesky, np.linalg.cholesky, SQUARE),
    "log_determinant": (gy.log_determinant, lambda x: np.linalg.slogdet(x)[1], SQUARE),
    "log_abs_determinant": (gy.log_abs_determinant, lambda x: np.linalg.slogdet(x)[1], -SQUARE),
    "diagonal": (gy.diagonal, np.diagonal, SQUARE),
    "identity": (lambda x: gy.identity(x.shape[0], x.dtype), lambda x: np.eye(3), A),
    "full": (
        lambda x: gy.full(x.shape, 2, "f8") + gy.ones(4, "f8") + gy.zeros((), "f8"),
        lambda x: x * 0 + 3,
        A,
    ),
    "arange": (lambda x: gy.arange(x[0], x[1], -3), lambda x: np.arange(*x, -3), np.array([9, -1])),
    "one_hot": (lambda x: gy.one_hot(x, 3), lambda x: np.eye(3, dtype="f4")[x], INDICES),
    "broadcast_to": (lambda x: gy.broadcast_to(x, (2, 4)), lambda x: np.stack([x, x]), B),
    "squeeze": (lambda x: gy.squeeze(gy.expand_dims(x, 1)[:1]), lambda x: x[0], A),
    "order": (lambda x: gy.transpose(x, (1, 2, 0)).mT, lambda x: x.transpose(1, 0, 2), CUBE),
    "reverse": (lambda x: gy.reverse(x, 1), lambda x: x[:, ::-1], A),
    "slice": (lambda x: gy.slice(x, 1, 2, axis=1), lambda x: x[:, 1:3], A),
    "update_slice": (lambda x: gy.update_slice(x, 3, [7]), lambda x: np.r_[x[:3], 7], B),
    "concat": (lambda x: gy.concat([x, A], 1), lambda x: np.hstack([x, A]), A),
    "stack": (
        lambda x: gy.stack(gy.split(x, 2, 1), 2),
        lambda x: np.stack(np.split(x, 2, 1), 2),
        A,
    ),
    "pad": (lambda x: gy.pad(x, 1, 2, fill=7), lambda x: np.r_[7, x, 7, 7], B),
    "tile": (lambda x: gy.tile(x, 2), lambda x: np.tile(x, 2), A),
    "gather": (lambda x: gy.gather(x, INDICES, 1), lambda x: x[:, INDICES], A),
    "gather_along": (
        lambda x: gy.gather_along(x, INDICES, 1),
        lambda x: np.take_along_axis(x, INDICES, 1),
        A,
    ),
    "scatter_add": (lambda x: gy.scatter_add(x, [1, 1], [2, 3]), lambda x: x + [0, 5, 0, 0], B),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_gives_what_numpy_does(name):
    ours, theirs, x = OPS[name]
    expected = (theirs or ours)(x)
    assert_same(ours(gy.constant(x)), expected)
    assert_same(gy.function(ours)(x), expected)


def random_key(rng):
    def bound():
        return rng.choice([None, *range(-6, 7)])

    def item(size):
        return [
            int(rng.integers(-size, size)),
            slice(bound(), bound(), rng.choice([None, 1, 2, -1, -3])),
            slice(None),
            rng.integers(-size, size, (2, 1)),
            list(rng.integers(-size, size, 1).tolist()),
            np.arange(size) == rng.integers(size),
        ][rng.integers(6)]

    key = [item(size) for size in CUBE.shape]
    if rng.random() < 0.4:
        start = rng.integers(4)
        key[start : rng.integers(start, 4)] = [...]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


def test_indexing_is_numpys():
    rng = np.random.default_rng(0)
    masks = [CUBE > 0, (CUBE[..., 0] > 0, 1), (0, CUBE[0] > 9), [], ()]
    for key in masks + [random_key(rng) for _ in range(150)]:
        assert_same(gy.constant(CUBE)[key], CUBE[key])
        assert_same(gy.function(lambda x, key=key: x[key], varying=(0, 1, 2))(CUBE), CUBE[key])


def test_indices_can_be_known_only_at_run_time():
    def f(x, i, j):
        return x[i], x[i:j], x[:, j:i:-1], x[x > i], x[i, j]

    compiled = gy.function(f)
    for i, j in (0, 2), (-1, 1), (2, -4), (-3, -1):
        for ours, theirs in zip(compiled(A, i, j), f(A, i, j)):
            assert_same(ours, theirs)


def test_indexing_has_gradients(run):
    def f(x):
        return (x[1:, ::-2] ** 2).sum() + (x[[0, 0, 2], [1, 1, 3]] ** 3).sum() + x[x > 0].sum()

    assert_close(run(gy.grad(f), A), differences(f, A))


@pytest.mark.parametrize("key", [3, -4, (0, 0, 0), [0, 3], ([0], [4]), ([1], [-5])])
def test_an_index_out_of_range_is_an_index_error(run, key):
    with pytest.raises(IndexError):
        run(lambda x: x[key], A)


def test_a_tensor_converts_like_an_array():
    x = gy.constant(A)
    assert (x.shape, x.ndim, x.size, len(x), x.tolist()) == (A.shape, 2, 12, 3, A.tolist())
    assert [row.tolist() for row in x] == A.tolist()
    assert (float(x[0, 0]), f"{x[0, 0]:.2f}") == (A[0, 0], f"{A[0, 0]:.2f}")
    assert "abc"[gy.constant(1)] == "b" and not gy.constant(0) and x != None  # noqa: E711
    assert x.sum() == pytest.approx(A.sum()) and round(x.sum(), 3) == round(A.sum(), 3)
    assert repr(gy.constant([1, 2])) == "Tensor([1, 2], dtype=int64)"
    assert_same(pickle.loads(pickle.dumps(x)), A)
    assert np.sum(x) == A.sum() and np.allclose(np.concatenate([x, x]), np.vstack([A, A]))
    total = np.zeros((3, 4))
    total += x
    assert_same(total, A)


def test_numpy_never_silently_cuts_a_gradient(run):
    for f in np.sin, np.linalg.norm:
        with pytest.raises(gy.TracedValueError, match="Gyre's ops"):
            run(gy.grad(f), 1.0)


def test_draws_depend_on_the_seed_and_not_on_the_mode():
    def draw():
        return gy.random_uniform(3), gy.random_normal((2, 2), "f8"), gy.random_categorical(A)

    with gy.Context(seed=1):
        first, second = draw(), draw()
    with gy.Context(seed=1):
        for ours, theirs in zip(gy.function(draw)(), first):
            assert_same(ours, theirs)
    assert first[0].tolist() not in (second[0].tolist(), draw()[0].tolist())


def test_axes_and_windows_may_be_arrays():
    x = normal(2, 4, 6, 3)
    assert_same(gy.transpose(x, np.argsort(x.shape)), x.transpose(0, 3, 1, 2))
    assert_same(gy.sum(x, np.arange(1, 3)), x.sum((1, 2)))
    assert_same(gy.max_pool(x, np.array([4, 6])), x.max((1, 2), keepdims=True))


def test_an_operator_in_place_does_not_silently_replace_a_variable():
    weight = gy.Variable(1.0)
    with pytest.raises(TypeError, match="assign_sub"):
        weight -= 0.5
