"""NumPy's indexing, in terms of slices and gathers, and `x.at[key]`, which undoes those in turn.

A size here is an int or an integer tensor.
"""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from . import _math, _shapes
from ._context import state
from ._convert import whole
from ._errors import InvalidError, OutOfRangeError
from ._native import lib
from ._trace import current, traced_op
from ._values import (
    IndexedSlices, Operand, Tensor, TensorLike, handle, lone_op, meeting, settled, tensor, together,
)  # fmt: skip
from ._variables import Variable


class _Walk:
    """A tensor on its way to the part that a key selects. Each move notes how to take a changed
    part back to the tensor before it, so that writing means just what reading does."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self._ways_back: list[Callable[[Tensor], Tensor]] = []
        self._gathered: tuple[Tensor, Any, int] | None = None  # if that was the last move

    def _move(self, part: Tensor, back: Callable[[Tensor], Tensor]) -> None:
        self.x, self._gathered = part, None
        self._ways_back.append(back)

    def slice(self, start: Any, count: Any, axis: int) -> None:
        x = self.x
        self._move(
            _shapes.slice(x, start, count, axis),
            lambda part: _shapes.update_slice(x, start, part, axis),
        )

    def gather(self, at: Any, axis: int) -> None:
        x = self.x
        self._move(_shapes.gather(x, at, axis), lambda part: _scatter(x, at, part, axis))
        self._gathered = x, at, axis

    def squeeze(self, axis: int) -> None:
        self._move(_shapes.squeeze(self.x, axis), lambda part: _shapes.expand_dims(part, axis))

    def expand(self, axis: int) -> None:
        self._move(_shapes.expand_dims(self.x, axis), lambda part: _shapes.squeeze(part, axis))

    def reverse(self, axis: int) -> None:
        self._move(_shapes.reverse(self.x, axis), lambda part: _shapes.reverse(part, axis))

    def regroup(self, order: list[int], sizes: list[Any]) -> None:
        moved = _shapes.transpose(self.x, order)
        back = sorted(range(len(order)), key=order.__getitem__)
        self._move(moved.reshape(sizes), lambda part: part.reshape(moved.shape).transpose(back))

    def put(self, part: Tensor, adds: bool) -> Tensor:
        """The first tensor, with `part` in place of the last, or added to it. Only the last move
        can have taken an element twice."""
        ways_back = self._ways_back
        if adds and self._gathered:
            x, at, axis = self._gathered
            part, ways_back = _shapes.scatter_add(x, at, part, axis), ways_back[:-1]
        elif adds:
            part = self.x + part
        for back in reversed(ways_back):
            part = back(part)
        return part


def _scatter(x: Tensor, at: Any, part: Tensor, axis: int) -> Tensor:
    return tensor(lib.gy_scatter(handle(x), axis, handle(at), handle(part)))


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


def _take_one(walk: _Walk, axis: int, at: int) -> None:
    size = walk.x.shape[axis]
    if isinstance(size, int) and not -size <= at < size:
        raise OutOfRangeError(f"index {at} is out of range for size {size}")
    start = _from_start(at, size)
    if isinstance(start, int):
        walk.slice(start, 1, axis)
        walk.squeeze(axis)
    else:
        walk.gather(start, axis)


def _take_range(walk: _Walk, axis: int, item: slice) -> None:
    step = 1 if item.step is None else _within_reach(whole("a slice's step", item.step))
    size = walk.x.shape[axis]
    if step == 0:
        raise InvalidError("a slice's step cannot be 0")

    def bound(at: Any, default: Any) -> Any:
        """Going backwards, a bound is taken from just after its entry."""
        if at is None:
            return default
        at = _as_index(at)
        if isinstance(at, Tensor) and at.ndim:
            raise InvalidError(
                f"a slice's bounds must be integers or integer scalars, not {at!r:.60}"
            )
        place = _from_start(_within_reach(at), size)
        return _smaller(_larger(place + 1 if step < 0 else place, 0), size)

    if item.start is not None or item.stop is not None:
        low, high = (item.start, item.stop) if step > 0 else (item.stop, item.start)
        start = bound(low, 0)
        walk.slice(start, _larger(bound(high, size) - start, 0), axis)
    if step < 0:
        walk.reverse(axis)
    if abs(step) > 1:
        arange: Any = np.arange if current().eager else _shapes.arange
        walk.gather(arange(0, walk.x.shape[axis], abs(step)), axis)


def _positions(mask: Tensor, sizes: tuple[Any, ...]) -> list[Tensor]:
    """NumPy's nonzero."""
    flat = _math.cast(_shapes.ensure_shape(mask, sizes), np.int64).reshape(math.prod(sizes))
    found = _shapes.slice(_math.argsort(flat, descending=True), 0, flat.sum())
    positions: list[Tensor] = []
    for size in sizes[:0:-1]:
        positions.insert(0, found % size)
        found = found // size
    return [found, *positions]


def _take_points(walk: _Walk, points: dict[int, Any], adjacent: bool) -> None:
    """Indexes several axes at once, by arrays that broadcast."""
    chosen, shape = list(points), walk.x.shape
    wrapped = [_from_start(at, shape[axis]) for axis, at in points.items()]
    if len(chosen) == 1:
        walk.gather(wrapped[0], chosen[0])
        return
    flat: Any = 0
    for axis, at in zip(chosen, wrapped):  # each gather checks its own axis's range
        flat = flat * shape[axis] + _shapes.gather(_shapes.arange(shape[axis]), at)
    place = chosen[0] if adjacent else 0
    others = [axis for axis in range(len(shape)) if axis not in points]
    sizes = [shape[axis] for axis in others]
    sizes.insert(place, math.prod(shape[axis] for axis in chosen))
    walk.regroup([*others[:place], *chosen, *others[place:]], sizes)
    walk.gather(flat, place)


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


def _items(key: tuple[Any, ...]) -> list[Any]:
    return [i if i is None or i is ... or isinstance(i, slice) else _as_index(i) for i in key]


def _walk(x: Any, items: list[Any]) -> _Walk:
    used = sum(i.ndim if _is_mask(i) else i is not None and i is not ... for i in items)
    if used > x.ndim:
        raise OutOfRangeError(f"{used} indices are too many for rank {x.ndim}")
    if sum(item is ... for item in items) > 1:
        raise InvalidError("an index can have only one ellipsis")

    has_arrays = any(isinstance(item, Tensor) and item.ndim for item in items)
    walk, spare, axis = _Walk(x), x.ndim - used, 0
    points: dict[int, Any] = {}
    places: list[int] = []
    for place, item in enumerate(items):
        if item is ...:
            axis += spare
        elif item is None:
            walk.expand(axis)
            axis += 1
        elif isinstance(item, slice):
            _take_range(walk, axis, item)
            axis += 1
        elif has_arrays:
            places.append(place)
            is_mask = _is_mask(item)
            for at in _positions(item, walk.x.shape[axis:][: item.ndim]) if is_mask else [item]:
                points[axis] = at
                axis += 1
        elif isinstance(item, int):
            _take_one(walk, axis, item)
        else:
            _take_points(walk, {axis: item}, True)
    if points:
        _take_points(walk, points, places[-1] - places[0] < len(places))
    return walk


@traced_op
def _index(operand: Operand, key: tuple[Any, ...]) -> Tensor:
    # A tensor of a variable's elements would be a copy of them all.
    in_place = current().is_brief and isinstance(operand, Variable)
    x = _walk(operand if in_place else tensor(lib.gy_to_dense(handle(operand))), _items(key)).x
    return x if isinstance(x, Tensor) else tensor(handle(x))


# ---- Writing


def _of_one_type(operand: Operand, values: TensorLike) -> tuple[Tensor, Tensor]:
    """Numbers and bools take the type of the tensor that they are written into."""
    first, second = (lib.gy_to_dense(value) for value in together(operand, values))
    given = tensor(second)
    if lib.gy_is_literal(first) and not given._literal:
        first = meeting(tensor(first), lib.gy_dtype_of(second))
    x = tensor(settled(tensor(first)))
    if given.dtype == bool or (given._literal and x.dtype.kind == "f"):
        return x, _math.cast(given, x.dtype)
    if given._literal and given.dtype.kind == "i" and x.dtype != bool:
        return x, _shapes.zeros((), x.dtype) + given  # unlike a cast, this checks that it fits
    if given.dtype != x.dtype:
        raise InvalidError(
            f"at: the tensor is {x.dtype}, but the values are {given.dtype}; use astype"
        )
    return x, given


def _spread(values: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """As in NumPy, the values may have more axes than their place, if those are of size 1."""
    while values.ndim > len(shape) and isinstance(values.shape[0], int) and values.shape[0] == 1:
        values = _shapes.squeeze(values, 0)
    return _shapes.broadcast_to(values, shape)


@traced_op
def _write(operand: Operand, key: Any, values: TensorLike, adds: bool) -> Tensor:
    x, given = _of_one_type(operand, values)
    if adds and x.dtype == bool:
        raise InvalidError("at: bools cannot be added to; convert them with astype")
    items = _items(key if isinstance(key, tuple) else (key,))
    if len(items) == 1 and _is_mask(mask := items[0]) and given.ndim <= x.ndim - mask.ndim:
        # Each place gets the same values, so there is no need to find out where the places are.
        sizes, rest = x.shape[: mask.ndim], x.shape[mask.ndim :]
        mask = _shapes.ensure_shape(mask, sizes).reshape([*sizes, *[1] * len(rest)])
        given = _spread(given, rest)
        return _math.where(mask, x + given if adds else given, x)
    walk = _walk(x, items)
    return walk.put(_spread(given, walk.x.shape), adds)


class Place:
    """What `x.at[key]` gives: the elements that `x[key]` would read. x itself never changes."""

    __slots__ = ("_key", "_operand")

    def __init__(self, operand: Operand, key: Any) -> None:
        self._operand, self._key = operand, key

    def set(self, values: TensorLike) -> Tensor:
        """x, with the values there. They broadcast, and of repeated indices the last one wins."""
        return _write(self._operand, self._key, values, False)

    def add(self, values: TensorLike) -> Tensor:
        """x, with the values added there. They broadcast, and repeated indices add up."""
        return _write(self._operand, self._key, values, True)


class At:
    """What `x.at` gives."""

    __slots__ = ("_operand",)

    def __init__(self, operand: Operand) -> None:
        self._operand = operand

    def __getitem__(self, key: Any) -> Place:
        return Place(self._operand, key)

    def __iter__(self) -> NoReturn:
        """Python would otherwise iterate by indexing, and never come to an end."""
        raise TypeError("x.at needs an index, as in x.at[i].set(values)")
