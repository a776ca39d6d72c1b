"""Elementwise ops and reductions.

Operands broadcast as in NumPy, but two typed operands must have one type: `cast` converts.
"""

from collections.abc import Callable

from numpy.typing import DTypeLike

from ._convert import dtype_code
from ._native import lib
from ._trace import Handle, traced_op
from ._values import Axes, Tensor, TensorLike, apply, apply_with, handle, lone_op, tensor, together

__all__ = [
    "abs", "add", "all", "any", "argmax", "argsort", "atan2", "cast", "ceil", "clip", "cos",
    "cumsum", "div", "equal", "erf", "exp", "expm1", "floor", "floor_div", "greater",
    "greater_equal", "is_finite", "less", "less_equal", "log", "log1p", "log_softmax",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "max", "maximum",
    "mean", "min", "minimum", "mod", "mul", "neg", "not_equal", "pow", "relu", "round", "rsqrt",
    "sigmoid", "sign", "sin", "softmax", "softplus", "sqrt", "square", "sub", "sum", "tan", "tanh",
    "where",
]  # fmt: skip

# ---- Arithmetic


def add(a: TensorLike, b: TensorLike) -> Tensor:
    """a + b."""
    return apply(lib.gy_add, a, b)


def sub(a: TensorLike, b: TensorLike) -> Tensor:
    """a - b."""
    return apply(lib.gy_sub, a, b)


def mul(a: TensorLike, b: TensorLike) -> Tensor:
    """a * b."""
    return apply(lib.gy_mul, a, b)


def div(a: TensorLike, b: TensorLike) -> Tensor:
    """a / b. That of integers is f64, or f32 for u8."""
    return apply(lib.gy_div, a, b)


def floor_div(a: TensorLike, b: TensorLike) -> Tensor:
    """a // b, which rounds down."""
    return apply(lib.gy_floor_div, a, b)


def mod(a: TensorLike, b: TensorLike) -> Tensor:
    """a % b, which has the sign of b."""
    return apply(lib.gy_mod, a, b)


def maximum(a: TensorLike, b: TensorLike) -> Tensor:
    """The larger. NaN wins, and a tie splits the gradient equally."""
    return apply(lib.gy_maximum, a, b)


def minimum(a: TensorLike, b: TensorLike) -> Tensor:
    """The smaller. NaN wins, and a tie splits the gradient equally."""
    return apply(lib.gy_minimum, a, b)


def pow(x: TensorLike, exponent: TensorLike) -> Tensor:
    """x ** exponent. An integer's exponent must not be negative."""
    if type(exponent) is int and exponent == 2:
        return square(x)
    return apply(lib.gy_pow, x, exponent)


def clip(x: TensorLike, low: TensorLike, high: TensorLike) -> Tensor:
    """x, clamped. The gradient goes to x on the closed range. If the bounds cross, `high` wins."""
    return apply(lib.gy_clip, x, low, high)


def neg(x: TensorLike) -> Tensor:
    """-x."""
    return apply(lib.gy_neg, x)


def square(x: TensorLike) -> Tensor:
    """x * x."""
    return apply(lib.gy_square, x)


def sign(x: TensorLike) -> Tensor:
    """-1, 0 or 1."""
    return apply(lib.gy_sign, x)


def abs(x: TensorLike) -> Tensor:
    """|x|, with gradient 0 at 0."""
    return apply(lib.gy_abs, x)


def relu(x: TensorLike) -> Tensor:
    """max(x, 0), with gradient 0 at 0."""
    return apply(lib.gy_relu, x)


# ---- Functions of floats


def floor(x: TensorLike) -> Tensor:
    """Rounds down."""
    return apply(lib.gy_floor, x)


def ceil(x: TensorLike) -> Tensor:
    """Rounds up."""
    return apply(lib.gy_ceil, x)


def round(x: TensorLike) -> Tensor:
    """Rounds to the nearest whole number, and halves to the even one."""
    return apply(lib.gy_round, x)


def sqrt(x: TensorLike) -> Tensor:
    """The square root."""
    return apply(lib.gy_sqrt, x)


def rsqrt(x: TensorLike) -> Tensor:
    """1 / sqrt(x)."""
    return apply(lib.gy_rsqrt, x)


def exp(x: TensorLike) -> Tensor:
    """e ** x."""
    return apply(lib.gy_exp, x)


def expm1(x: TensorLike) -> Tensor:
    """exp(x) - 1, accurate near 0."""
    return apply(lib.gy_expm1, x)


def log(x: TensorLike) -> Tensor:
    """The natural logarithm."""
    return apply(lib.gy_log, x)


def log1p(x: TensorLike) -> Tensor:
    """log(1 + x), accurate near 0."""
    return apply(lib.gy_log1p, x)


def sin(x: TensorLike) -> Tensor:
    """The sine."""
    return apply(lib.gy_sin, x)


def cos(x: TensorLike) -> Tensor:
    """The cosine."""
    return apply(lib.gy_cos, x)


def tan(x: TensorLike) -> Tensor:
    """The tangent."""
    return apply(lib.gy_tan, x)


def tanh(x: TensorLike) -> Tensor:
    """The hyperbolic tangent."""
    return apply(lib.gy_tanh, x)


def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    return apply(lib.gy_sigmoid, x)


def softplus(x: TensorLike) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    return apply(lib.gy_softplus, x)


def erf(x: TensorLike) -> Tensor:
    """The error function."""
    return apply(lib.gy_erf, x)


def atan2(y: TensorLike, x: TensorLike) -> Tensor:
    """The angle of the point (x, y)."""
    return apply(lib.gy_atan2, y, x)


# ---- Comparisons, logic and selection


def equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a == b."""
    return apply(lib.gy_equal, a, b)


def not_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a != b."""
    return apply(lib.gy_not_equal, a, b)


def less(a: TensorLike, b: TensorLike) -> Tensor:
    """a < b."""
    return apply(lib.gy_less, a, b)


def less_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a <= b."""
    return apply(lib.gy_less_equal, a, b)


def greater(a: TensorLike, b: TensorLike) -> Tensor:
    """a > b."""
    return apply(lib.gy_greater, a, b)


def greater_equal(a: TensorLike, b: TensorLike) -> Tensor:
    """a >= b."""
    return apply(lib.gy_greater_equal, a, b)


def logical_and(a: TensorLike, b: TensorLike) -> Tensor:
    """a & b, for bools."""
    return apply(lib.gy_and, a, b)


def logical_or(a: TensorLike, b: TensorLike) -> Tensor:
    """a | b, for bools."""
    return apply(lib.gy_or, a, b)


def logical_xor(a: TensorLike, b: TensorLike) -> Tensor:
    """a ^ b, for bools."""
    return not_equal(logical_not(a), logical_not(b))


def logical_not(x: TensorLike) -> Tensor:
    """~x, for bools."""
    return apply(lib.gy_not, x)


def is_finite(x: TensorLike) -> Tensor:
    """False for NaN and the infinities."""
    return apply(lib.gy_is_finite, x)


@traced_op
def _where(condition: TensorLike, if_true: TensorLike, if_false: TensorLike) -> Tensor:
    return tensor(lib.gy_where(handle(condition), *together(if_true, if_false)))


def where(condition: TensorLike, if_true: TensorLike, if_false: TensorLike) -> Tensor:
    """Chooses by element. A NaN gradient on the side not chosen still spreads: see `cond_rows`."""
    made = lone_op(lib.gy_where, "?", (condition, if_true, if_false))
    return _where(condition, if_true, if_false) if made is None else made


def cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Converts. A float becomes an integer by dropping its fraction, and saturates."""
    return apply_with(lib.gy_cast, "d", x, dtype_code(dtype))


# ---- Reductions, over one axis, several, or with None all


def _reduce(op: Callable[..., Handle], x: TensorLike, axis: Axes, keepdims: bool) -> Tensor:
    return apply_with(op, "a", x, (axis, keepdims))


def sum(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum. That of integers or bools is i64."""
    return _reduce(lib.gy_reduce_sum, x, axis, keepdims)


def mean(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean. That of integers is f64, and that of bools is f32."""
    return _reduce(lib.gy_reduce_mean, x, axis, keepdims)


def max(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element. Ties share the gradient equally."""
    return _reduce(lib.gy_reduce_max, x, axis, keepdims)


def min(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element. Ties share the gradient equally."""
    return _reduce(lib.gy_reduce_min, x, axis, keepdims)


def any(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is true, or not zero."""
    return _reduce(lib.gy_reduce_max, cast(x, bool), axis, keepdims)


def all(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is true, or not zero."""
    return _reduce(lib.gy_reduce_min, cast(x, bool), axis, keepdims)


def logsumexp(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow."""
    return _reduce(lib.gy_logsumexp, x, axis, keepdims)


def softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """exp(x) / sum(exp(x)) along the axis."""
    return apply_with(lib.gy_softmax, "i", x, axis)


def log_softmax(x: TensorLike, axis: int = -1) -> Tensor:
    """x - logsumexp(x) along the axis."""
    return apply_with(lib.gy_log_softmax, "i", x, axis)


def _along(op: Callable[..., Handle], x: TensorLike, axis: int | None) -> Tensor:
    if axis is None:
        return apply_with(op, "i", apply_with(lib.gy_reshape, "s", x, -1), 0)
    return apply_with(op, "i", x, axis)


def cumsum(x: TensorLike, axis: int | None = None) -> Tensor:
    """The running sums along an axis, or of the flattened tensor. Those of integers are i64."""
    return _along(lib.gy_cumsum, x, axis)


def argmax(x: TensorLike, axis: int | None = None) -> Tensor:
    """The i64 position of the first maximum along an axis, or in the flattened tensor.

    NaN counts as larger than any number.
    """
    return _along(lib.gy_argmax, x, axis)


@traced_op
def argsort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The i64 positions that sort the axis. Equal values keep their order."""
    return tensor(lib.gy_argsort(handle(x), axis, descending))
