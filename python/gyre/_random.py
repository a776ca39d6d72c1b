"""Random draws. Each depends only on the context's seed and on its place in the context's stream.

A draw's parameters broadcast with each other and with its `shape`. A float draw has the type of its
parameters, or is f32 if those are Python's numbers.
"""

import numpy as np
from numpy.typing import DTypeLike

from ._convert import dtype_code
from ._native import lib
from ._shapes import gather
from ._trace import Handle, current, traced_op
from ._values import Shape, Tensor, TensorLike, apply, c_size, c_sizes, handle, tensor

__all__ = [
    "random_categorical", "random_gamma", "random_integers", "random_normal", "random_permutation",
    "random_poisson", "random_truncated_normal", "random_uniform",
]  # fmt: skip


@traced_op
def random_uniform(shape: Shape = (), dtype: DTypeLike = np.float32) -> Tensor:
    """Draws in [0, 1), which depend only on the context's seed and their place in its stream."""
    return tensor(lib.gy_random_uniform(current().pointer, dtype_code(dtype), c_sizes(shape)))


@traced_op
def random_normal(shape: Shape = (), dtype: DTypeLike = np.float32) -> Tensor:
    """Draws with mean 0 and deviation 1."""
    return tensor(lib.gy_random_normal(current().pointer, dtype_code(dtype), c_sizes(shape)))


def random_categorical(logits: TensorLike) -> Tensor:
    """One i64 index for each row along the last axis, with probabilities softmax(logits)."""
    return apply(lib.gy_random_categorical, logits)


@traced_op
def random_permutation(x: TensorLike, axis: int = 0) -> Tensor:
    """x, shuffled along an axis; or for an integer n, the numbers from 0 to n - 1, shuffled."""
    given = tensor(handle(x))
    count = lib.gy_dim(handle(given), axis) if given.ndim else c_size(x if type(x) is int else given)
    order = tensor(lib.gy_random_permutation(current().pointer, count))
    return gather(given, order, axis) if given.ndim else order


@traced_op
def random_integers(
    low: TensorLike, high: TensorLike | None = None, shape: Shape = (), dtype: DTypeLike = np.int64
) -> Tensor:
    """Integers in [low, high), or from 0 up to a lone bound. All are equally likely."""
    bounds = map(handle, (0, low) if high is None else (low, high))
    return tensor(lib.gy_random_integers(*bounds, dtype_code(dtype), c_sizes(shape)))


def _float_code(dtype: DTypeLike | None, *parameters: Handle) -> int:
    if dtype is not None:
        return dtype_code(dtype)
    typed = [lib.gy_dtype_of(x) for x in parameters if not lib.gy_is_literal(x)]
    return int(lib.GY_F64 if lib.GY_F64 in typed else lib.GY_F32)


@traced_op
def random_truncated_normal(
    low: TensorLike = -2, high: TensorLike = 2, shape: Shape = (), dtype: DTypeLike | None = None
) -> Tensor:
    """Standard normal draws, given that they lie in [low, high]. Gradients reach the bounds."""
    bounds = handle(low), handle(high)
    code = _float_code(dtype, *bounds)
    return tensor(lib.gy_random_truncated_normal(*bounds, code, c_sizes(shape)))


@traced_op
def random_gamma(
    concentration: TensorLike, shape: Shape = (), dtype: DTypeLike | None = None
) -> Tensor:
    """Gamma draws of scale 1. They have a first derivative by the concentration, but no second."""
    value = handle(concentration)
    return tensor(lib.gy_random_gamma(value, _float_code(dtype, value), c_sizes(shape)))


@traced_op
def random_poisson(rate: TensorLike, shape: Shape = ()) -> Tensor:
    """Poisson counts, as i64, whose mean is the rate."""
    return tensor(lib.gy_random_poisson(handle(rate), c_sizes(shape)))
