"""Every op against TensorFlow's: values, and first and second derivatives, in f32 and f64.

The inputs at which the two are meant to differ are in test_differences.py.
"""

from functools import partial

import gyre as gy
import numpy as np
import pytest
import tensorflow as tf
from against_tensorflow import compare
from agreement import FLOATS, MODES, in_type, integers, normal, run, uniform

CASES = []


def case(name, ours, theirs, *args, **how):
    """`ours` maps Gyre's op of that name, and the arguments, to the result. None just calls it."""
    op = getattr(gy, name)
    f = op if ours is None else partial(ours, op)
    has_floats = any(np.asarray(x).dtype.kind == "f" for x in args)
    for dtype in FLOATS if has_floats else FLOATS[:1]:
        settings = {"order": 2, "dtype": dtype, **how}
        label = f"{name}-{len(CASES)}"
        CASES.append(pytest.param(f, theirs, args, settings, id=label))


def given(*args, **kwargs):
    """For an op that takes these after its tensors."""
    return lambda op, *tensors: op(*tensors, *args, **kwargs)


def by_numpy(function, **kwargs):
    """For an op without a gradient, where TensorFlow's value is not NumPy's."""

    def call(*tensors):
        with np.errstate(all="ignore"):
            return tf.constant(function(*map(np.asarray, tensors), **kwargs))

    return call


def clip_in_order(x, low, high):
    """If the bounds cross, `high` wins, as in NumPy."""
    return tf.minimum(tf.maximum(x, low), high)


# Rows of 37 fill whole vectors of every instruction set, and leave a tail.
X, Y, POSITIVE = normal(5, 37), normal(5, 37, seed=1), uniform(0.2, 3, 5, 37)
CUBE, EMPTY = normal(3, 4, 5), normal(0, 4)
INTS = integers(-9, 10, 5, 37)
DIVISORS = integers(1, 5, 5, 37, seed=1) * np.where(Y < 0, -1, 1)
FINITE = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-20, -1e-20, 30, -30, 1e3, -1e3])
EDGES = np.array([*FINITE, np.inf, -np.inf, np.nan])

# ---- Elementwise

UNARY = {
    "abs": tf.abs, "ceil": tf.math.ceil, "cos": tf.cos, "erf": tf.math.erf, "exp": tf.exp,
    "expm1": tf.math.expm1, "floor": tf.floor, "is_finite": tf.math.is_finite, "log": tf.math.log,
    "log1p": tf.math.log1p, "neg": tf.negative, "relu": tf.nn.relu, "round": tf.round,
    "rsqrt": tf.math.rsqrt, "sigmoid": tf.sigmoid, "sign": tf.sign, "sin": tf.sin,
    "softplus": tf.nn.softplus, "sqrt": tf.sqrt, "square": tf.square, "tan": tf.tan,
    "tanh": tf.tanh, "stop_gradient": tf.stop_gradient, "zeros_like": tf.zeros_like,
    "ones_like": tf.ones_like,
}  # fmt: skip
for name, theirs in UNARY.items():
    case(name, None, theirs, POSITIVE if name in ("log", "log1p", "sqrt", "rsqrt") else X)
    case(name, None, theirs, FINITE, order=1)
    case(name, None, theirs, EDGES[~np.isinf(EDGES)] if name == "erf" else EDGES, order=0)
    case(name, None, theirs, EMPTY)
for name, theirs in ("isnan", tf.math.is_nan), ("isinf", tf.math.is_inf):
    case(name, None, theirs, EDGES)
for name, theirs in ("lgamma", tf.math.lgamma), ("digamma", tf.math.digamma):
    case(name, None, theirs, POSITIVE)
case("silu", None, tf.nn.silu, X)
# tf.nn.gelu rounds its constants to f32 even for f64, so these two are written out.
case("gelu", None, lambda x: x / 2 * (1 + tf.math.erf(x / 2**0.5)), X)
case(
    "gelu",
    given(approximate=True),
    lambda x: x / 2 * (1 + tf.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    X,
)
for name in "abs", "neg", "relu", "sign", "square", "zeros_like", "ones_like":
    case(name, None, UNARY[name], INTS)
    case(name, None, UNARY[name], INTS.astype(np.int32))

BINARY = {
    "add": tf.add, "sub": tf.subtract, "mul": tf.multiply, "div": tf.divide,
    "floor_div": by_numpy(np.floor_divide), "mod": tf.math.floormod, "maximum": tf.maximum,
    "minimum": tf.minimum, "pow": tf.pow, "atan2": tf.atan2, "equal": tf.equal,
    "not_equal": tf.not_equal, "less": tf.less, "less_equal": tf.less_equal, "greater": tf.greater,
    "greater_equal": tf.greater_equal,
}  # fmt: skip
for name, theirs in BINARY.items():
    left = POSITIVE if name == "pow" else X
    right = np.copysign(POSITIVE[::-1], Y)
    case(name, None, theirs, left, right)
    case(name, None, theirs, left[:, None, :1], right[:3])
    case(name, None, theirs, left[0, 0], right)
    case(name, None, theirs, EMPTY, right[0, :4])
    case(name, None, theirs, EDGES[:, None], EDGES, order=0)
    if name not in ("pow", "atan2"):
        case(name, None, theirs, INTS, DIVISORS)
        case(name, None, theirs, INTS.astype(np.int32), DIVISORS[0].astype(np.int32))
        case(name, None, theirs, INTS.astype(np.uint8), DIVISORS.astype(np.uint8))
case("pow", None, tf.pow, np.array([[0.0], [3]]), np.array([1.0, 2, 3]), order=1)
case("pow", None, tf.pow, -POSITIVE, INTS[0] / 3 // 1, order=1)
for dtype in np.int32, np.int64:  # some of these wrap
    case("pow", None, tf.pow, INTS.astype(dtype), (INTS[0] ** 2).astype(dtype))
case("pow", given(3), partial(tf.pow, y=3), INTS)
case("div", None, tf.divide, INTS, INTS[0] % 2)
for name in "floor_div", "mod":  # quotients that round up to a whole number
    case(name, None, BINARY[name], np.arange(-18, 19.0), np.c_[[0.1, -0.2, 1 / 3]], order=0)
case("pow", given(3), partial(tf.pow, y=3), X)
for exponent in 2, 3, -1, 0.5, -0.5, 1, 0:
    case("pow", given(exponent), partial(tf.pow, y=exponent), POSITIVE)

case("logaddexp", None, lambda a, b: tf.reduce_logsumexp([a, b], 0), X, Y)
case("logical_and", None, tf.logical_and, X > 0, Y[0] > 0)
case("logical_or", None, tf.logical_or, X > 0, Y[0] > 0)
case("logical_xor", None, tf.math.logical_xor, X > 0, Y[0] > 0)
case("logical_not", None, tf.logical_not, X > 0)
case("where", None, tf.where, X > 0, X, Y)
case("where", None, tf.where, X[:, :1] > 0, X[0], Y[0, 0])
case("where", None, tf.where, X > 0, INTS, DIVISORS)
case("where", None, tf.where, np.isfinite(EDGES), EDGES, np.ones_like(EDGES))
case("clip", given(-0.5, 1.5), lambda x: tf.clip_by_value(x, -0.5, 1.5), EDGES[:-1])
case("clip", None, tf.clip_by_value, X, -POSITIVE, POSITIVE[::-1] / 2)
case("clip", None, clip_in_order, X, Y, Y[::-1])  # half of the bounds cross
case("clip", None, clip_in_order, *np.meshgrid(*[[-1.0, 0, 1]] * 3))
case("clip", None, clip_in_order, *np.meshgrid(*[EDGES[-6:]] * 3), order=0)
case("clip", given(-3, 4), lambda x: tf.clip_by_value(x, -3, 4), INTS)
for dtype in np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_:
    signed = X * 20 if dtype != np.uint8 else POSITIVE * 80
    for x in signed, INTS * 50, INTS.astype(np.int32), INTS.astype(np.uint8), X > 0:
        case("cast", given(dtype), partial(tf.cast, dtype=dtype), x)

# ---- Reductions

REDUCTIONS = {
    "sum": tf.reduce_sum, "mean": tf.reduce_mean, "max": tf.reduce_max, "min": tf.reduce_min,
    "logsumexp": tf.reduce_logsumexp, "any": tf.reduce_any, "all": tf.reduce_all,
}  # fmt: skip
for name, theirs in REDUCTIONS.items():
    x = {"any": CUBE > 1, "all": CUBE > -1}.get(name, CUBE)
    for axis, keep in (
        (None, False),
        (None, True),
        (0, False),
        (-1, True),
        ((0, 2), False),
        ((), False),
    ):
        case(name, given(axis, keepdims=keep), partial(theirs, axis=axis, keepdims=keep), x)
    case(name, given(0), partial(theirs, axis=0), x[:0], order=0)
for name in "sum", "mean", "max", "min", "logsumexp":
    for axis in 0, 1:
        case(name, given(axis), partial(REDUCTIONS[name], axis=axis), normal(70, 131))
    pairs = np.stack(np.meshgrid(EDGES, EDGES), -1)
    case(name, given(-1), partial(REDUCTIONS[name], axis=-1), pairs, order=0)
case("mean", given(1), by_numpy(np.mean, axis=1), INTS.astype(np.uint8))
case("mean", given(0), by_numpy(np.mean, axis=0), (INTS * 2**27).astype(np.int32))
for name in "sum", "mean", "max", "min":
    case(name, given(1), by_numpy(getattr(np, name), axis=1), INTS.astype(np.int32))
    if name != "mean":
        case(name, given(1), partial(REDUCTIONS[name], axis=1), INTS[:, :0])
    case(name, given(1), partial(REDUCTIONS[name], axis=1), X.round())  # with ties
for name, theirs in (
    ("prod", tf.reduce_prod),
    ("var", tf.math.reduce_variance),
    ("std", tf.math.reduce_std),
):
    for axis in None, 1, (0, 2):
        case(name, given(axis), partial(theirs, axis=axis), CUBE)

ALONG = {
    "softmax": tf.nn.softmax, "log_softmax": tf.nn.log_softmax, "cumsum": tf.cumsum,
    "argmax": tf.argmax, "argmin": tf.argmin, "expand_dims": tf.expand_dims,
    "reverse": lambda x, axis: tf.reverse(x, [axis]),
    "argsort": lambda x, axis: tf.cast(tf.argsort(x, axis, stable=True), tf.int64),
}  # fmt: skip
for name, theirs in ALONG.items():
    for x, axis in (CUBE, 0), (CUBE, 1), (X, -1), (X.round() * 300 + 0.0, 1):
        case(name, given(axis), partial(theirs, axis=axis), x)
for name, theirs in ("cumprod", tf.math.cumprod), ("sort", tf.sort):
    for axis in 0, -1:
        case(name, given(axis), partial(theirs, axis=axis), CUBE)
for side in "left", "right":
    theirs = partial(tf.searchsorted, side=side, out_type=tf.int64)
    case("searchsorted", given(side), theirs, np.sort(X[0].round()), Y[0].round())
for name in "softmax", "log_softmax":
    case(name, None, ALONG[name], np.where(Y > 1, -np.inf, X), order=1)
for name in "cumsum", "argmax", "argsort":
    case(name, given(1), partial(ALONG[name], axis=1), INTS)
for axis in 0, 1:
    case("argmax", given(axis), by_numpy(np.argmax, axis=axis), np.where(Y > 0, np.nan, X))
case("argmax", given(-1), by_numpy(np.argmax, axis=-1), np.stack(np.meshgrid(EDGES, EDGES), -1))
case(
    "argsort",
    given(descending=True),
    lambda x: tf.cast(tf.argsort(x, direction="DESCENDING", stable=True), tf.int64),
    INTS,
)


def their_top_k(x, k):
    values, positions = tf.math.top_k(x, k)
    return values, tf.cast(positions, tf.int64)


for x, k in (X, 4), (X.round() + 0.0, 9), (CUBE, 5):
    case("top_k", given(k), partial(their_top_k, k=k), x)

# ---- Products and linear algebra

for a, b in [
    ((1, 1), (1, 1)), ((1, 40), (40, 70)), ((33, 20), (20, 65)), ((7, 19), (19, 1)),
    ((2, 3, 4), (4, 5)), ((3, 4), (2, 4, 5)), ((2, 1, 3, 4), (5, 4, 2)), ((3, 0), (0, 2)),
]:  # fmt: skip
    case("matmul", None, tf.matmul, normal(*a), normal(*b, seed=1))
case("matmul", None, tf.linalg.matvec, CUBE, normal(5))
case("matmul", None, partial(tf.tensordot, axes=1), X[0], Y[0])
case("matmul", lambda op, a, b: op(a.mT, b), partial(tf.matmul, transpose_a=True), X, Y)
case("matmul", lambda op, a, b: op(a, b.mT), partial(tf.matmul, transpose_b=True), X, Y)
case("outer", None, partial(tf.tensordot, axes=0), X[0], Y[:, 0])
for equation, shapes in ("bij,bjk->bik", [(2, 3, 4), (2, 4, 5)]), ("ij,kj,k->i", [(3, 4), (5, 4), (5,)]):
    operands = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
    case("einsum", lambda op, *xs, e=equation: op(e, *xs), partial(tf.einsum, equation), *operands)

SQUARES = normal(2, 5, 5) / 2 + 3 * np.eye(5)
PIVOTED = SQUARES[:, [1, 0, 2, 4, 3]] * np.array([1, -1])[:, None, None]
RIGHT = normal(2, 5, 3)


def symmetric(x):
    return (x + tf.linalg.matrix_transpose(x)) / 2


def mirrored(x):
    return tf.where(np.tri(x.shape[-1], dtype=bool), x, tf.linalg.matrix_transpose(x))


case("solve", None, tf.linalg.solve, PIVOTED, RIGHT)
case("solve", None, lambda a, b: tf.linalg.solve(a, b[:, None])[:, 0], PIVOTED[0], normal(5))
for upper in False, True:
    theirs = partial(tf.linalg.triangular_solve, lower=not upper)
    case("triangular_solve", given(upper=upper), theirs, SQUARES, RIGHT)
    case("triangular_solve", given(upper=upper), theirs, SQUARES[0], RIGHT)
case(
    "cholesky",
    lambda op, x: op((x + x.mT) / 2),
    lambda x: tf.linalg.cholesky(symmetric(x)),
    SQUARES,
)
case("cholesky", None, tf.linalg.cholesky, SQUARES, order=0)
case("cholesky", None, lambda x: tf.linalg.cholesky(mirrored(x)), SQUARES)
SINGULAR = np.array([[[1.0, 2], [2, 4]], [[0, 0], [0, 0]], [[2, 1], [1, 3]], [[np.inf, 0], [0, 1]]])
case("log_abs_determinant", None, lambda x: tf.linalg.slogdet(x)[1], SINGULAR, order=0)
case("log_determinant", None, tf.linalg.logdet, SINGULAR, order=0)
case("log_determinant", None, lambda x: tf.math.log(tf.linalg.det(x)), SQUARES)
case("log_abs_determinant", None, lambda x: tf.linalg.slogdet(x)[1], PIVOTED)
case("diagonal", None, tf.linalg.diag_part, SQUARES)
for k in 0, 1, -2:
    case("diag", given(k), partial(tf.linalg.diag, k=k), X[:, 0])
    case("diag", given(k), partial(tf.linalg.diag_part, k=k), SQUARES[0])
    case("tril", given(k), partial(tf.experimental.numpy.tril, k=k), CUBE)
    case("triu", given(k), partial(tf.experimental.numpy.triu, k=k), CUBE)

# ---- Making tensors

N = np.int32(4)
case("constant", lambda op: op([[1.5, 2]]), lambda: tf.constant([[1.5, 2]]))
case("constant", lambda op: op(INTS, np.int32), lambda: tf.constant(INTS, tf.int32))
case("zeros", lambda op, n: op((n, 3)), lambda n: tf.zeros((n, 3)), N)
case("ones", lambda op, n: op((2, n), np.int32), lambda n: tf.ones((2, n), tf.int32), N)
case("full", lambda op, n, x: op((n, 3), x), lambda n, x: tf.fill((n, 3), x), N, 2.5)
case("identity", None, tf.eye, N)
for bounds in (0, 5, 1), (2, 11, 3), (7, -2, -2), (3, 3, 1):
    ends = np.array(bounds[:2])
    case("arange", given(bounds[2]), partial(tf.range, delta=bounds[2]), *ends)
case("linspace", given(7), partial(tf.linspace, num=7), X[0], Y[0])
case("one_hot", given(7), partial(tf.one_hot, depth=7), integers(0, 7, 3, 4))
case("one_hot", None, tf.one_hot, integers(0, 4, 6).astype(np.uint8), N)
case("sequence_mask", given(5), partial(tf.sequence_mask, maxlen=5), np.array([0, 2, 5, 7, -1]))

# ---- Shapes

case("reshape", given((2, -1, 3)), partial(tf.reshape, shape=(2, -1, 3)), CUBE)
case("reshape", lambda op, x, n: op(x, (n, -1)), lambda x, n: tf.reshape(x, (n, -1)), CUBE, N)
case("broadcast_to", given((2, 3, 4, 5)), partial(tf.broadcast_to, shape=(2, 3, 4, 5)), CUBE[:, :1])
case("ensure_shape", given((3, None, 5)), partial(tf.ensure_shape, shape=(3, None, 5)), CUBE)
case("squeeze", None, tf.squeeze, CUBE[:1, :, :1])
case("squeeze", given(-1), partial(tf.squeeze, axis=-1), CUBE[:1, :, :1])
case("transpose", None, tf.transpose, CUBE)
case("transpose", given((1, 2, 0)), partial(tf.transpose, perm=(1, 2, 0)), CUBE)
case("swapaxes", given(-1, 1), tf.linalg.matrix_transpose, CUBE)
case("moveaxis", given(0, -1), partial(tf.transpose, perm=(1, 2, 0)), CUBE)
for shift, axis in (2, 1), (-7, 2), ((1, 2), (0, 2)):
    case("roll", given(shift, axis), partial(tf.roll, shift=shift, axis=axis), CUBE)
case("slice", given(1, 2, 1), lambda x: tf.slice(x, (0, 1, 0), (-1, 2, -1)), CUBE)
case("slice", given(axis=1), lambda x, n: tf.slice(x, (0, n), (-1, -1)), X, N)
case(
    "update_slice",
    None,
    lambda x, n, rows: tf.tensor_scatter_nd_update(x, n + tf.range(3)[:, None], rows),
    X.T,
    N,
    Y.T[:3],
)
for axis in 0, 1, -1:
    for name, theirs in ("concat", tf.concat), ("stack", tf.stack):
        ours = partial(lambda op, a, b, axis: op([a, b, a], axis), axis=axis)
        case(name, ours, partial(lambda f, axis, a, b: f([a, b, a], axis), theirs, axis), X, Y)
case("concat", lambda op, *xs: op(xs), lambda *xs: tf.concat(xs, 0), CUBE[0].T, EMPTY, normal(1, 4))
case("split", given(2, 1), partial(tf.split, num_or_size_splits=2, axis=1), CUBE)
case("split", lambda op, x: op(x, 3)[1], lambda x: tf.split(x, 3)[1], CUBE)
case("pad", given(2, 1, 1), lambda x: tf.pad(x, [(0, 0), (2, 1), (0, 0)]), CUBE)
case("pad", given(0, 3, fill=1.5), lambda x: tf.pad(x, [(0, 3), (0, 0)], constant_values=1.5), X)
case("tile", given(3, 1), partial(tf.tile, multiples=(1, 3, 1)), CUBE)
case("tile", None, lambda x, n: tf.tile(x, (1, n)), X, N)

# ---- By indices, some of which repeat

for axis in 0, 1, -1:
    for indices in integers(0, 3, 7), integers(0, 3, 2, 4).astype(np.int32), np.int64(2):
        case("gather", given(axis), partial(tf.gather, axis=axis), CUBE, indices)
case("gather", None, tf.gather, X, integers(0, 3, 0))
case("gather_along", given(1), partial(tf.gather, batch_dims=1), X, integers(0, 37, 5, 50))
case("gather_along", given(-1), partial(tf.gather, batch_dims=2), CUBE, integers(0, 5, 3, 4, 2))
case(
    "scatter_add",
    None,
    lambda x, at, rows: tf.tensor_scatter_nd_add(x, at[..., None], rows),
    X,
    integers(0, 5, 2, 4),
    normal(2, 4, 37),
)
case(
    "scatter",
    None,
    lambda x, at, rows: tf.tensor_scatter_nd_update(x, at[..., None], rows),
    X,
    np.array([3, 0]),
    Y[:2],
)
for key in np.s_[1, -1, 1:, ::-1, ::2, -9:9, 3:1], np.s_[(..., 2), (None, 0), (1, ..., None)]:
    for item in key:
        case("slice", lambda _, x, item=item: x[item], lambda x, item=item: x[item], CUBE)
case("slice", lambda _, x: x[1:, -1:0:-2, :-1], lambda x: x[1:, -1:0:-2, :-1], CUBE)
case("gather", lambda _, x, mask: x[mask], tf.boolean_mask, CUBE, CUBE[..., 0] > 0)
case(
    "gather",
    lambda _, x, i, j: x[i, j],
    lambda x, i, j: tf.gather_nd(x, tf.stack([i, j], -1)),
    CUBE,
    integers(0, 3, 9),
    integers(0, 4, 9, seed=1),
)

# ---- Windows, padded sequences and norms

for padding in "valid", "same":
    for stride, dilation in (1, 1), (2, 1), (3, 1), (1, 2):
        ours = given(padding=padding, stride=stride, dilation=dilation)
        theirs = partial(
            tf.nn.convolution, strides=stride, padding=padding.upper(), dilations=dilation
        )
        how = {"fixed": [1], "order": 1}  # TensorFlow's second derivative fails
        case("convolve", ours, theirs, normal(2, 11, 3), normal(4, 3, 5) / 3, axes=(0, 1), **how)
        case(
            "convolve", ours, theirs, normal(2, 7, 8, 2), normal(3, 2, 2, 3), axes=(0, 1, 2), **how
        )
    for window, stride in (2, 2), (3, 2), (3, 1):
        ours = given(window, padding=padding, stride=stride)
        for name, pool in ("max_pool", tf.nn.max_pool), ("mean_pool", tf.nn.avg_pool):
            theirs = partial(pool, ksize=window, strides=stride, padding=padding.upper())
            case(name, ours, theirs, normal(2, 11, 3), axes=(0, 1))
            case(name, ours, theirs, normal(2, 7, 8, 2), axes=(0, 1, 2))

for name, reduce in ("sequence_max", tf.reduce_max), ("sequence_mean", tf.reduce_mean):
    theirs = partial(lambda f, x, n: f(tf.RaggedTensor.from_tensor(x, n), 1), reduce)
    case(name, None, theirs, CUBE, np.array([4, 1, 3]))

case("global_norm", lambda op, *xs: op(xs), lambda *xs: tf.linalg.global_norm(xs), X, CUBE)
case("clip_values", given(0.5), lambda x: tf.clip_by_value(x, -0.5, 0.5), X)
for limit in 2, 100:
    ours = partial(lambda op, *xs, limit: op(xs, limit), limit=limit)
    theirs = partial(lambda *xs, limit: tf.clip_by_global_norm(xs, limit)[0], limit=limit)
    case("clip_global_norm", ours, theirs, X, CUBE)


@pytest.mark.parametrize("ours, theirs, args, settings", CASES)
def test_op(ours, theirs, args, settings):
    compare(ours, theirs, *args, **settings)


# ---- What one refuses, so does the other


def outcome(call):
    try:
        return np.shape(call())
    except (gy.Error, tf.errors.InvalidArgumentError):
        return "refused"


def test_a_negative_power_of_an_integer():
    assert outcome(lambda: tf.pow(INTS, INTS)) == "refused"
    assert {outcome(partial(run, mode, gy.pow, INTS, INTS)) for mode in MODES} == {"refused"}


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(
    "ours, theirs",
    [
        (partial(gy.max_pool, window=7), partial(tf.nn.max_pool, ksize=7)),
        (partial(gy.mean_pool, window=7), partial(tf.nn.avg_pool, ksize=7)),
        (
            partial(gy.convolve, kernel=normal(7, 2, 3)),
            partial(tf.nn.convolution, filters=normal(7, 2, 3)),
        ),
    ],
)
def test_a_window_longer_than_its_input(ours, theirs, stride):
    inputs = [normal(2, length, 2) for length in range(8)]
    expected = [outcome(partial(theirs, x, strides=stride, padding="VALID")) for x in inputs]
    assert "refused" in expected
    for mode in MODES:
        call = partial(run, mode, partial(ours, stride=stride), axes=(0, 1))
        assert [outcome(partial(call, x)) for x in inputs] == expected


# ---- Random draws come from other streams, so only their distributions can agree

DRAWS, LOGITS = 20_000, np.log([0.1, 0.2, 0.3, 0.4])
RANDOM = {
    "random_uniform": (
        lambda logits: gy.random_uniform(DRAWS, logits.dtype),
        lambda logits: tf.random.stateless_uniform([DRAWS], (1, 2), dtype=logits.dtype),
    ),
    "random_normal": (
        lambda logits: gy.random_normal(DRAWS, logits.dtype),
        lambda logits: tf.random.stateless_normal([DRAWS], (1, 2), dtype=logits.dtype),
    ),
    "random_categorical": (
        lambda logits: gy.random_categorical(gy.broadcast_to(logits, (DRAWS, 4))),
        lambda logits: tf.random.stateless_categorical([logits], DRAWS, (1, 2))[0],
    ),
    "dropout": (
        lambda logits: gy.dropout(gy.ones(DRAWS, logits.dtype), 0.75),
        lambda logits: tf.nn.experimental.stateless_dropout(
            np.ones(DRAWS, logits.dtype), 0.75, (1, 2)
        ),
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", RANDOM)
def test_random_draws(name, dtype):
    ours, theirs = RANDOM[name]
    (logits,) = in_type(dtype, [LOGITS])
    expected = theirs(logits).numpy()
    for mode in MODES:
        found = np.asarray(run(mode, ours, logits, training=True))
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        # Kolmogorov and Smirnov's test, at a level of one in a thousand.
        below = [np.searchsorted(np.sort(x), expected, "right") for x in (found, expected)]
        assert np.abs(below[0] - below[1]).max() < 1.95 * np.sqrt(2 * DRAWS)


def test_no_op_is_left_out():
    covered = {param.id.partition("-")[0] for param in CASES} | RANDOM.keys()
    assert {*gy._math.__all__, *gy._shapes.__all__} - covered == set()
