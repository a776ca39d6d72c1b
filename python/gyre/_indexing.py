"""NumPy's indexing, in terms of slices and gathers. A size here is an int or an integer tensor."""

import math
import operator
from typing import Any

import numpy as np

from . import _math, _shapes
from ._context import state
from ._errors import InvalidError, OutOfRangeError
from ._native import lib
from ._trace import current, traced_op
from ._values import IndexedSlices, Operand, Tensor, handle, lone_op, tensor
from ._variables import Variable


def _larger(a: Any, b: Any) -> Any:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else _math.maximum(a, b)


def _smaller(a: Any, b: Any) -> Any:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else _math.minimum(a, b)


def _within_reach(at: Any) -> Any:
    """A bound or a step that means the same for any tensor, and whose arithmetic cannot wrap."""
    return _larger(_smaller(at, 2**62), -(2**62))


def _from_start(at: Any, size: Any) -> Any:
    if isinstance(at, int):
        return at + size if at < 0 else at
    return _math.where(at < 0, at + size, at)


def _as_index(item: Any) -> Any:
    """An int, or a tensor of i64 or of bools."""
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return int(item)
    found = tensor(handle(np.zeros(0, int) if isinstance(item, list) and not item else item))
    if found.dtype.kind == "f" or (found.dtype == bool and not found.ndim):
        raise InvalidError(f"an index must be of integers or an array of bools, not {item!r:.60}")
    return found if found.dtype in (bool, np.int64) else _math.cast(found, np.int64)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == bool


def _take_one(x: Tensor, axis: int, at: int) -> Tensor:
    size = x.shape[axis]
    if isinstance(size, int) and not -size <= at < size:
        raise OutOfRangeError(f"index {at} is out of range for size {size}")
    start = _from_start(at, size)
    if not isinstance(start, int):
        return _shapes.gather(x, start, axis)
    return _shapes.squeeze(_shapes.slice(x, start, 1, axis), axis)


def _take_range(x: Tensor, axis: int, item: slice) -> Tensor:
    step = 1 if item.step is None else _within_reach(operator.index(item.step))
    size = x.shape[axis]
    if step == 0:
        raise InvalidError("a slice's step cannot be 0")

    def bound(at: Any, default: Any) -> Any:
        """Going backwards, a bound is taken from just after its entry."""
        if at is None:
            return default
        place = _from_start(_within_reach(_as_index(at)), size)
        return _smaller(_larger(place + 1 if step < 0 else place, 0), size)

    if item.start is not None or item.stop is not None:
        low, high = (item.start, item.stop) if step > 0 else (item.stop, item.start)
        start = bound(low, 0)
        x = _shapes.slice(x, start, _larger(bound(high, size) - start, 0), axis)
    if step < 0:
        x = _shapes.reverse(x, axis)
    if abs(step) > 1:
        arange: Any = np.arange if current().eager else _shapes.arange
        x = _shapes.gather(x, arange(0, x.shape[axis], abs(step)), axis)
    return x


def _positions(mask: Tensor, sizes: tuple[Any, ...]) -> list[Tensor]:
    """NumPy's nonzero."""
    flat = _math.cast(_shapes.ensure_shape(mask, sizes), np.int64).reshape(math.prod(sizes))
    found = _shapes.slice(_math.argsort(flat, descending=True), 0, flat.sum())
    positions: list[Tensor] = []
    for size in sizes[:0:-1]:
        positions.insert(0, found % size)
        found = found // size
    return [found, *positions]


def _take_points(x: Tensor, points: dict[int, Any], adjacent: bool) -> Tensor:
    """Indexes several axes at once, by arrays that broadcast."""
    chosen, shape = list(points), x.shape
    wrapped = [_from_start(at, shape[axis]) for axis, at in points.items()]
    if len(chosen) == 1:
        return _shapes.gather(x, wrapped[0], chosen[0])
    flat: Any = 0
    for axis, at in zip(chosen, wrapped):  # each gather checks its own axis's range
        flat = flat * shape[axis] + _shapes.gather(_shapes.arange(shape[axis]), at)
    place = chosen[0] if adjacent else 0
    others = [axis for axis in range(len(shape)) if axis not in points]
    x = _shapes.transpose(x, [*others[:place], *chosen, *others[place:]])
    sizes = [shape[axis] for axis in others]
    sizes.insert(place, math.prod(shape[axis] for axis in chosen))
    return _shapes.gather(x.reshape(sizes), flat, place)


def _is_plain(item: slice) -> bool:
    return item.step is None and {type(item.start), type(item.stop)} <= {int, type(None)}


def _cuts(shape: tuple[int, ...], items: tuple[Any, ...]) -> list[tuple[int, ...]] | None:
    """What `_native.lone` takes, if there are only ints in range, plain slices and an ellipsis."""
    for place, item in enumerate(items):
        if item is ...:
            spare = (slice(None),) * (len(shape) - len(items) + 1)
            items = (*items[:place], *spare, *items[place + 1 :])
            break
    cuts: list[tuple[int, ...]] = []
    axis = 0
    for size, item in zip(shape, items):
        if type(item) is int and -size <= item < size:
            cuts.append((axis, item % size, 1, 1))
        elif type(item) is slice and _is_plain(item):
            start, stop, _ = item.indices(size)
            cuts.append((axis, start, max(stop - start, 0), 0))
            axis += 1
        else:
            return None
    return cuts if len(cuts) == len(items) else None


def index(operand: Operand, key: Any) -> Tensor:
    """operand[key]."""
    items = key if isinstance(key, tuple) else (key,)
    if state.trace is None and not isinstance(operand, IndexedSlices):
        cuts = _cuts(operand.shape, items)
        if cuts and (made := lone_op(lib.gy_slice, "c", (operand,), cuts)) is not None:
            return made
    return _index(operand, items)


@traced_op
def _index(operand: Operand, key: tuple[Any, ...]) -> Tensor:
    # A tensor of a variable's elements would be a copy of them all.
    in_place = current().is_brief and isinstance(operand, Variable)
    x: Any = operand if in_place else tensor(lib.gy_to_dense(handle(operand)))
    items: list[Any] = [
        item if item is None or item is ... or isinstance(item, slice) else _as_index(item)
        for item in key
    ]
    used = sum(i.ndim if _is_mask(i) else i is not None and i is not ... for i in items)
    if used > x.ndim:
        raise OutOfRangeError(f"{used} indices are too many for rank {x.ndim}")
    if sum(item is ... for item in items) > 1:
        raise InvalidError("an index can have only one ellipsis")

    has_arrays = any(isinstance(item, Tensor) and item.ndim for item in items)
    spare, axis = x.ndim - used, 0
    points: dict[int, Any] = {}
    places: list[int] = []
    for place, item in enumerate(items):
        if item is ...:
            axis += spare
        elif item is None or isinstance(item, slice):
            x = _shapes.expand_dims(x, axis) if item is None else _take_range(x, axis, item)
            axis += 1
        elif has_arrays:
            places.append(place)
            for at in _positions(item, x.shape[axis:][: item.ndim]) if _is_mask(item) else [item]:
                points[axis] = at
                axis += 1
        elif isinstance(item, int):
            x = _take_one(x, axis, item)
        else:
            x = _take_points(x, {axis: item}, True)
    if points:
        return _take_points(x, points, places[-1] - places[0] < len(places))
    return x if isinstance(x, Tensor) else tensor(handle(x))
