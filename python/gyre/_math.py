"""Elementwise ops, reductions and sums of products.

Operands broadcast as in NumPy, but two typed numbers must have one type: `cast` converts. A bool
beside a number counts as 0 or 1, and integers beside a Python float become floats.
"""

from collections.abc import Callable

from numpy.typing import DTypeLike

from ._convert import choice, dtype_code, text
from ._native import lib
from ._trace import NONE, Handle, traced_op
from ._values import (
    Axes, Tensor, TensorLike, _some_axes, apply, apply_with, handle, lone_op, tensor, together,
    tuple_of,
)  # fmt: skip

__all__ = [
    "abs", "add", "all", "any", "argmax", "argmin", "argsort", "atan2", "cast", "ceil", "clip",
    "cos", "cumprod", "cumsum", "digamma", "div", "einsum", "equal", "erf", "exp", "expm1", "floor",
    "floor_div", "gelu", "greater", "greater_equal", "is_finite", "isinf", "isnan", "less",
    "less_equal", "lgamma", "log", "log1p", "log_softmax", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logsumexp", "max", "maximum", "mean", "min",
    "minimum", "mod", "mul", "neg", "not_equal", "outer", "pow", "prod", "relu", "round", "rsqrt",
    "searchsorted", "sigmoid", "sign", "silu", "sin", "softmax", "softplus", "sort", "sqrt",
    "square", "std", "sub", "sum", "tan", "tanh", "var", "where",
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


@traced_op
def _clip_openly(x: TensorLike, low: TensorLike | None, high: TensorLike | None) -> Tensor:
    values = iter(together(*(given for given in (x, low, high) if given is not None)))
    return tensor(lib.gy_clip(*(NONE if part is None else next(values) for part in (x, low, high))))


def clip(
    x: TensorLike,
    low: TensorLike | None = None,
    high: TensorLike | None = None,
    *,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
) -> Tensor:
    """x, clamped to the bounds that are not None. If they cross, `high` wins.

    The gradient goes to x on the closed range. `min` and `max` are NumPy's names for the bounds.
    """
    if (low is not None and min is not None) or (high is not None and max is not None):
        raise TypeError("clip: a bound is given twice; min is low, and max is high")
    low, high = min if low is None else low, max if high is None else high
    if low is None or high is None:
        return _clip_openly(x, low, high)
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


def lgamma(x: TensorLike) -> Tensor:
    """The logarithm of the gamma function's absolute value."""
    return apply(lib.gy_lgamma, x)


def digamma(x: TensorLike) -> Tensor:
    """The derivative of `lgamma`."""
    return apply(lib.gy_digamma, x)


@traced_op
def gelu(x: TensorLike, *, approximate: bool = False) -> Tensor:
    """x times the normal distribution function of x, or else times its approximation by tanh."""
    if isinstance(approximate, str):  # PyTorch's "none" would count as true
        raise TypeError(f"gelu: approximate is True or False, not {approximate!r}")
    return tensor(lib.gy_gelu(handle(x), bool(approximate)))


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x)."""
    return apply(lib.gy_silu, x)


def logaddexp(a: TensorLike, b: TensorLike) -> Tensor:
    """log(exp(a) + exp(b)), without overflow. If both are minus infinity, their gradient is 0."""
    return apply(lib.gy_logaddexp, a, b)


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


def isnan(x: TensorLike) -> Tensor:
    """True for NaN."""
    return apply(lib.gy_isnan, x)


def isinf(x: TensorLike) -> Tensor:
    """True for the two infinities."""
    return apply(lib.gy_isinf, x)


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


@traced_op
def _spread(op: Callable[..., Handle], x: TensorLike, axes: tuple[Axes, bool], ddof: float) -> Tensor:
    value = handle(x)
    return tensor(op(value, _some_axes(value, axes), ddof))


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: the squared distances from the mean, over their count less `ddof`."""
    return _spread(lib.gy_reduce_var, x, (axis, keepdims), ddof)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The root of `var`. Where it is 0, so is its gradient."""
    return _spread(lib.gy_reduce_std, x, (axis, keepdims), ddof)


def prod(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The product. That of integers or bools is i64. Zeros do not harm its gradients."""
    return _reduce(lib.gy_reduce_prod, x, axis, keepdims)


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


def cumprod(x: TensorLike, axis: int | None = None) -> Tensor:
    """The running products along an axis, or of the flattened tensor. Those of integers are i64."""
    return _along(lib.gy_cumprod, x, axis)


# ---- Order


def _position(op: Callable[..., Handle], x: TensorLike, axis: int | None, keep: bool) -> Tensor:
    found = _along(op, x, axis)
    if not keep:
        return found
    if axis is not None:
        return apply_with(lib.gy_expand_dims, "i", found, axis)
    return apply_with(lib.gy_reshape, "s", found, [1] * apply(lib.gy_stop_gradient, x).ndim)


def argmax(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The i64 position of the first maximum along an axis, or in the flattened tensor.

    NaN counts as larger than any number.
    """
    return _position(lib.gy_argmax, x, axis, keepdims)


def argmin(x: TensorLike, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The i64 position of the first minimum, or of the first NaN if there is one."""
    return _position(lib.gy_argmin, x, axis, keepdims)


@traced_op
def argsort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The i64 positions that sort the axis. Equal values keep their order."""
    return tensor(lib.gy_argsort(handle(x), axis, descending))


@traced_op
def sort(x: TensorLike, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """x, sorted along an axis, or with None flattened and sorted. NaN counts as the largest."""
    if axis is None:
        x, axis = apply_with(lib.gy_reshape, "s", x, -1), 0
    return tensor(lib.gy_sort(handle(x), axis, descending))


@traced_op
def searchsorted(sorted: TensorLike, values: TensorLike, side: str = "left") -> Tensor:
    """The i64 places at which the values would go into a rising vector.

    A value goes in front of entries that equal it, or with `side="right"` behind them.
    """
    right = choice("searchsorted: side", side, {"left": False, "right": True})
    return tensor(lib.gy_searchsorted(*together(sorted, values), right))


# ---- Sums of products


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix of each element of a times each element of b. Both are flattened first."""
    return apply(lib.gy_outer, a, b)


@traced_op
def einsum(equation: str, *operands: TensorLike) -> Tensor:
    """NumPy's einsum, as in `einsum("bij,bjk->bik", a, b)`. It chooses the order of the products.

    NumPy's form with lists of numbers in place of an equation is not supported.
    """
    if not isinstance(equation, str):
        raise TypeError(f'einsum begins with an equation such as "ij,jk->ik", not {equation!r:.60}')
    return tensor(lib.gy_einsum(text(equation), tuple_of(together(*operands))))
