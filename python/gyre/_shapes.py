"""Ops that make, rearrange, cut and join tensors.

Wherever a size or an offset is taken, an integer scalar tensor serves as a run-time one.
"""

import math
import typing
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._context import state
from ._convert import dtype_code, one_or_more, typed
from ._errors import InvalidError
from ._math import cast, ceil, floor, maximum, minimum, where
from ._native import lib
from ._nest import flatten
from ._trace import Handle, current, traced_op
from ._values import (
    Axes, Operand, Shape, Size, Tensor, TensorLike, apply, apply_with, c_size, c_sizes, handle,
    lone_op, new_tensor, optional, settled, tensor, together, tuple_of, unpack,
)  # fmt: skip

__all__ = [
    "arange", "broadcast_to", "concat", "constant", "diag", "ensure_shape", "expand_dims", "full",
    "gather", "gather_along", "identity", "linspace", "moveaxis", "one_hot", "ones", "ones_like",
    "pad", "reshape", "reverse", "roll", "scatter", "scatter_add", "slice", "split", "squeeze",
    "stack", "swapaxes", "tile", "transpose", "tril", "triu", "update_slice", "zeros", "zeros_like",
]  # fmt: skip

_ENDLESS = "arange: the bounds and the step must be finite, and the step cannot be 0"
_NO_STEP = "arange: the step cannot be 0"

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


def _counting(count: Size) -> Tensor:
    return tensor(lib.gy_range(current().pointer, lib.GY_I64, 0, c_size(count)))


def _steps_between(start: Any, stop: Any, step: Any) -> Tensor:
    """Of whole numbers. Nothing negative is divided, so the count has a bound if both ends do."""
    start, stop, step = (cast(x, np.int64) for x in (start, stop, step))
    lib.gy_check(handle(step != 0), _NO_STEP.encode())
    low, high = where(step > 0, start, stop), where(step > 0, stop, start)
    distance = where(low < high, high - low, 0)
    stride = maximum(abs(maximum(step, 1 - 2**63)), 1)
    # A distance that has wrapped stays negative, and so is refused as a size.
    return where(distance > 0, maximum(distance - 1, 0) // stride + 1, minimum(distance, 0))


def _integer_range(start: Any, stop: Any, step: Any) -> Tensor:
    if not any(isinstance(x, Operand) for x in (start, stop, step)):
        count = max(-((int(start) - int(stop)) // int(step)), 0)
        return _counting(min(count, 2**63 - 1)) * step + start
    counted = _counting(_steps_between(start, stop, step))
    return counted * cast(step, np.int64) + cast(start, np.int64)


def _is_whole(x: Any) -> bool:
    return x.dtype.kind != "f" if isinstance(x, Operand) else abs(x) < 2**53 and x % 1 == 0


def _float_range(*given: Any) -> Tensor:
    """Works in f64 and as NumPy does, so that rounding gives the same count and the same values."""
    start, stop, step = (cast(x, np.float64) for x in given)
    is_open = any(isinstance(x, Operand) for x in given)
    if is_open and all(map(_is_whole, given)):
        count: Size = _steps_between(*given)
    elif is_open:
        steps = (stop - start) / step
        lib.gy_check(lib.gy_is_finite(handle(steps)), _ENDLESS.encode())
        count = cast(maximum(ceil(steps), 0), np.int64)
    elif math.isfinite(ratio := (float(given[1]) - float(given[0])) / float(given[2])):
        count = min(max(math.ceil(ratio), 0), 2**63 - 1)
    else:
        raise InvalidError(_ENDLESS)
    return cast(_counting(count), np.float64) * ((start + step) - start) + start


@traced_op
def arange(
    start: TensorLike,
    stop: TensorLike | None = None,
    step: TensorLike = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """start, start + step and so on, short of stop; or from 0 up to a lone bound.

    Integers give i64. Floats give their own type, and Python's give a literal. The count is
    NumPy's.
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    numbers = [tensor(handle(x)) for x in given]
    if any(x.ndim for x in numbers):
        raise InvalidError("arange: the bounds and the step must be scalars")
    if not isinstance(step, Operand) and step == 0:
        raise InvalidError(_NO_STEP)
    floats = [x for x in numbers if x.dtype.kind == "f"]
    values = _float_range(*given) if floats else _integer_range(*given)
    if dtype is None:
        dtype = next((x.dtype for x in floats if not x._literal), None if floats else np.int64)
    return tensor(lib.gy_literal(handle(values))) if dtype is None else cast(values, dtype)


@traced_op
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: Size = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`num` evenly spaced floats along a new first axis. Python's numbers give a literal.

    The bounds may be arrays. Integers that are not Python's give f64.
    """
    values = tensor(lib.gy_linspace(*together(start, stop), c_size(num), bool(endpoint)))
    if dtype is None:
        return values
    return cast(floor(values) if np.dtype(dtype).kind in "iu" else values, dtype)


@traced_op
def identity(n: Size, dtype: DTypeLike = np.float32) -> Tensor:
    """The identity matrix [n, n]."""
    return tensor(lib.gy_identity(current().pointer, dtype_code(dtype), c_size(n)))


@traced_op
def one_hot(indices: TensorLike, depth: Size, dtype: DTypeLike = np.float32) -> Tensor:
    """Adds a last axis of `depth`, with 1 at each index. One out of range is an error."""
    return tensor(lib.gy_one_hot(handle(indices), c_size(depth), dtype_code(dtype)))


# ---- Diagonals, where k counts from the main one upwards


@traced_op
def tril(x: TensorLike, k: Size = 0) -> Tensor:
    """x, with zeros above diagonal k of its last two axes."""
    return tensor(lib.gy_tril(handle(x), handle(k)))


@traced_op
def triu(x: TensorLike, k: Size = 0) -> Tensor:
    """x, with zeros below diagonal k of its last two axes."""
    return tensor(lib.gy_triu(handle(x), handle(k)))


def diag(x: TensorLike, k: int = 0) -> Tensor:
    """Diagonal k of a matrix; or for a vector, the matrix that has it as that diagonal."""
    return apply_with(lib.gy_diag, "i", x, k)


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


@traced_op
def moveaxis(x: TensorLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Moves one axis or several to new places. The others keep their order."""
    sources, places, rank = one_or_more(source), one_or_more(destination), _rank(x)
    if len(sources) == len(places) == 1:
        return tensor(lib.gy_moveaxis(handle(x), sources[0], places[0]))
    for named in sources, places:
        if len({axis % rank for axis in named if -rank <= axis < rank}) != len(named):
            raise InvalidError(f"moveaxis: {named} are not different axes of a tensor of rank {rank}")
    if len(sources) != len(places):
        raise InvalidError(f"moveaxis: {len(sources)} axes cannot go to {len(places)} places")
    moved = {place % rank: axis % rank for axis, place in zip(sources, places)}
    others = (axis for axis in range(rank) if axis not in moved.values())
    return transpose(x, [moved[place] if place in moved else next(others) for place in range(rank)])


def reverse(x: TensorLike, axis: int = 0) -> Tensor:
    """x, back to front along an axis."""
    return apply_with(lib.gy_reverse, "i", x, axis)


def _listed(sizes: Any) -> list[Any]:
    return [sizes] if isinstance(sizes, Operand) and not sizes.ndim else one_or_more(sizes)


@traced_op
def roll(x: TensorLike, shift: Size | Sequence[Size], axis: Axes = None) -> Tensor:
    """Moves entries `shift` places on, and those that pass the end to the start.

    Several shifts go with several axes. Without an axis, x is rolled as if it were flat.
    """
    value, shifts = handle(x), _listed(shift)
    if axis is None:
        flat = roll(reshape(x, -1), shifts, 0)
        return tensor(lib.gy_reshape(handle(flat), lib.gy_shape_of(value)))
    chosen = one_or_more(axis, len(shifts))
    if len(shifts) not in (1, len(chosen)):
        raise InvalidError(f"roll: {len(shifts)} shifts do not go with {len(chosen)} axes")
    for along, by in zip(chosen, shifts * len(chosen)):
        value = lib.gy_roll(value, along, handle(by))
    return tensor(value)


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
def split(x: TensorLike, parts: int | Sequence[Size] | Operand, axis: int = 0) -> list[Tensor]:
    """That many equal slices; or for a sequence of positions, those before, between and after them.

    A position counts as a slice's bound does, but one that is a tensor cannot be negative.
    """
    if not (parts.ndim if isinstance(parts, Operand) else np.iterable(parts)):
        return list(unpack(lib.gy_split(handle(x), axis, parts)))
    far = 2**60  # beyond any end, and short of the numbers that stand for run-time sizes
    positions = [
        c_size(max(min(int(at), far), -far) if isinstance(at, int | np.integer) else at)
        for at in _listed(parts)
    ]
    return list(unpack(lib.gy_split_at(handle(x), axis, positions, len(positions))))


@traced_op
def pad(
    x: TensorLike, before: Size, after: Size, axis: int = 0, *, fill: TensorLike | None = None
) -> Tensor:
    """Adds entries of the scalar `fill`, or of zero, at both ends of an axis."""
    return tensor(lib.gy_pad(handle(x), axis, c_size(before), c_size(after), optional(fill)))


@traced_op
def tile(x: TensorLike, times: Size | Sequence[Size], axis: int = -1) -> Tensor:
    """x, that many times over along an axis. Several counts are for the last axes, as in NumPy."""
    value = handle(x)
    if not isinstance(times, tuple | list) and not getattr(times, "ndim", 0):
        return tensor(lib.gy_tile(value, axis, c_size(typing.cast(Size, times))))
    if axis != -1:
        raise InvalidError("tile: an axis goes with one count, and not with several")
    counts = list(typing.cast(Sequence[Size], times))
    for _ in range(len(counts) - tensor(value).ndim):
        value = lib.gy_expand_dims(value, 0)
    for position, count in enumerate(counts, -len(counts)):
        value = lib.gy_tile(value, position, c_size(count))
    return tensor(value)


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


@traced_op
def scatter(x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0) -> Tensor:
    """x, with `updates` in place of what `gather` would read. The last of repeated indices wins."""
    return tensor(lib.gy_scatter(handle(x), axis, handle(indices), handle(updates)))
