"""Ops that make, rearrange, cut and join tensors.

Wherever a size or an offset is taken, an integer scalar tensor serves as a run-time one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._context import state
from ._convert import dtype_code, typed
from ._errors import InvalidError
from ._math import cast, where
from ._native import lib
from ._nest import flatten
from ._trace import Handle, current, traced_op
from ._values import (
    Axes, Operand, Shape, Size, Tensor, TensorLike, apply, apply_with, c_size, c_sizes, handle,
    lone_op, new_tensor, optional, settled, tensor, tuple_of, unpack,
)  # fmt: skip

__all__ = [
    "arange", "broadcast_to", "concat", "constant", "ensure_shape", "expand_dims", "full", "gather",
    "gather_along", "identity", "one_hot", "ones", "ones_like", "pad", "random_categorical",
    "random_normal", "random_uniform", "reshape", "reverse", "scatter_add", "slice", "split",
    "squeeze", "stack", "swapaxes", "tile", "transpose", "update_slice", "zeros", "zeros_like",
]  # fmt: skip

# ---- Making tensors


def constant(x: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with a copy of x. Arrays keep their type; Python's floats are f32, its ints i64."""
    leaves: list[Any] = []
    flatten(x, leaves, data=True)
    if any(isinstance(leaf, Operand) for leaf in leaves):
        return _typed(x) if dtype is None else cast(x, dtype)
    made = new_tensor(typed(x, dtype).copy())
    if state.trace is not None:  # one value, so that a gradient can be taken by it
        made._value, made._trace = handle(made), state.trace
    return made


@traced_op
def _typed(x: TensorLike) -> Tensor:
    return tensor(lib.gy_to_dense(settled(x)))


@traced_op
def zeros(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    """A tensor of zeros."""
    return tensor(lib.gy_zeros(current().pointer, dtype_code(dtype), c_sizes(shape)))


def ones(shape: Shape, dtype: DTypeLike = np.float32) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1, dtype)


def full(shape: Shape, value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
    """`constant(value, dtype)`, broadcast to the shape."""
    return broadcast_to(constant(value, dtype), shape)


def zeros_like(x: TensorLike) -> Tensor:
    """Zeros with the type and shape of x."""
    return apply(lib.gy_zeros_like, x)


@traced_op
def ones_like(x: TensorLike) -> Tensor:
    """Ones with the type and shape of x."""
    zero = zeros_like(x)
    return ~zero if zero.dtype == bool else zero + 1


def _whole(bound: Size) -> Tensor:
    if tensor(handle(bound)).dtype.kind == "f":
        raise TypeError("arange takes whole numbers; round its bounds, and convert them with cast")
    return cast(bound, np.int64)


@traced_op
def arange(
    start: Size, stop: Size | None = None, step: int = 1, dtype: DTypeLike = np.int64
) -> Tensor:
    """The whole numbers of Python's `range`, in any type."""
    first, end = (0, start) if stop is None else (start, stop)
    if step == 0:
        raise InvalidError("arange: the step cannot be 0")
    if isinstance(first, Operand) or isinstance(end, Operand):
        first, end = _whole(first), _whole(end)
        is_empty = first >= end if step > 0 else first <= end  # their difference may wrap
        count: Size = where(is_empty, 0, -((first - end) // step))
    else:
        count = len(range(first, end, step))
    counted = tensor(lib.gy_range(current().pointer, lib.GY_I64, 0, c_size(count)))
    return cast(counted * step + first, dtype)


@traced_op
def identity(n: Size, dtype: DTypeLike = np.float32) -> Tensor:
    """The identity matrix [n, n]."""
    return tensor(lib.gy_identity(current().pointer, dtype_code(dtype), c_size(n)))


@traced_op
def one_hot(indices: TensorLike, depth: Size, dtype: DTypeLike = np.float32) -> Tensor:
    """Adds a last axis of `depth`, with 1 at each index. One out of range is an error."""
    return tensor(lib.gy_one_hot(handle(indices), c_size(depth), dtype_code(dtype)))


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


# ---- Shapes


def reshape(x: TensorLike, shape: Shape) -> Tensor:
    """The same elements in another shape, of which one size may be -1."""
    return apply_with(lib.gy_reshape, "s", x, shape)


def broadcast_to(x: TensorLike, shape: Shape) -> Tensor:
    """x, repeated along new leading axes and those of size 1."""
    return apply_with(lib.gy_broadcast, "s", x, shape)


def ensure_shape(x: TensorLike, shape: Sequence[Size | None]) -> Tensor:
    """x, checked against a shape whose sizes it takes on. None matches any size."""
    return apply_with(lib.gy_ensure_shape, "s", x, shape)


def expand_dims(x: TensorLike, axis: int) -> Tensor:
    """Inserts an axis of size 1."""
    return apply_with(lib.gy_expand_dims, "i", x, axis)


def _rank(x: TensorLike) -> int:
    return (x if isinstance(x, Operand | np.ndarray) else _typed(x)).ndim


@traced_op
def _squeeze_all(x: TensorLike) -> Tensor:
    value = handle(x)
    shape = lib.gy_shape_of(value)
    for found in reversed(range(shape.rank)):
        if shape.dims[found] == 1:
            value = lib.gy_squeeze(value, found)
    return tensor(value)


def squeeze(x: TensorLike, axis: int | None = None) -> Tensor:
    """Removes an axis of size 1, or all that are known to have that size."""
    return _squeeze_all(x) if axis is None else apply_with(lib.gy_squeeze, "i", x, axis)


def transpose(x: TensorLike, order: Axes = None) -> Tensor:
    """Axis i of the result is axis order[i] of x. By default the axes are reversed."""
    chosen = [*range(_rank(x))][::-1] if order is None else order
    return apply_with(lib.gy_transpose, "a", x, (chosen, False))


def swapaxes(x: TensorLike, a: int, b: int) -> Tensor:
    """Exchanges two axes."""
    rank = _rank(x)
    order = list(range(rank))
    if not (-rank <= a < rank and -rank <= b < rank):
        raise InvalidError(f"swapaxes: axis {a} or {b} is out of range for rank {rank}")
    order[a], order[b] = order[b], order[a]
    return transpose(x, order)


def reverse(x: TensorLike, axis: int = 0) -> Tensor:
    """x, back to front along an axis."""
    return apply_with(lib.gy_reverse, "i", x, axis)


@traced_op
def slice(x: TensorLike, start: Size, count: Size | None = None, axis: int = 0) -> Tensor:
    """`count` entries from `start` on, or the rest. Unlike indexing, it never clamps."""
    return tensor(lib.gy_slice(handle(x), axis, c_size(start), c_size(count)))


@traced_op
def update_slice(x: TensorLike, start: Size, update: TensorLike, axis: int = 0) -> Tensor:
    """x, with `update` in place of its entries from `start` on."""
    return tensor(lib.gy_update_slice(handle(x), axis, c_size(start), handle(update)))


@traced_op
def _join_any(op: Callable[..., Handle], tensors: Sequence[TensorLike], axis: int) -> Tensor:
    return tensor(op(tuple_of(map(handle, tensors)), axis))


def _join(op: Callable[..., Handle], tensors: Sequence[TensorLike], axis: int) -> Tensor:
    made = lone_op(op, "j", tuple(tensors), axis) if type(tensors) in (list, tuple) else None
    return _join_any(op, tensors, axis) if made is None else made


def concat(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have."""
    return _join(lib.gy_concat, tensors, axis)


def stack(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors along a new axis."""
    return _join(lib.gy_stack, tensors, axis)


@traced_op
def split(x: TensorLike, parts: int, axis: int = 0) -> list[Tensor]:
    """That many equal slices."""
    return list(unpack(lib.gy_split(handle(x), axis, parts)))


@traced_op
def pad(
    x: TensorLike, before: Size, after: Size, axis: int = 0, *, fill: TensorLike | None = None
) -> Tensor:
    """Adds entries of the scalar `fill`, or of zero, at both ends of an axis."""
    return tensor(lib.gy_pad(handle(x), axis, c_size(before), c_size(after), optional(fill)))


@traced_op
def tile(x: TensorLike, times: Size, axis: int = -1) -> Tensor:
    """x, that many times over along an axis."""
    return tensor(lib.gy_tile(handle(x), axis, c_size(times)))


# ---- By indices, which here must not be negative


@traced_op
def gather(x: TensorLike, indices: TensorLike, axis: int = 0) -> Tensor:
    """Replaces the axis with those of `indices`. Along axis 0, the gradient is IndexedSlices."""
    return tensor(lib.gy_gather(handle(x), axis, handle(indices)))


@traced_op
def gather_along(x: TensorLike, indices: TensorLike, axis: int) -> Tensor:
    """NumPy's take_along_axis: `indices` has the sizes of x on every other axis."""
    return tensor(lib.gy_gather_along(handle(x), axis, handle(indices)))


@traced_op
def scatter_add(x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0) -> Tensor:
    """x, with `updates` added where `gather` would read. Repeated indices add up."""
    return tensor(lib.gy_scatter_add(handle(x), axis, handle(indices), handle(updates)))
