"""Data that comes from Python: nests of arrays, and the elements of generators and sequences."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._cache import Pattern
from ._context import Context
from ._convert import DTYPES, NUMBERS, Array, CData, address, dtype_code, is_number_list, typed
from ._errors import InvalidError
from ._native import lib, match, point
from ._nest import Nest, Record, flatten, parts_of, records_in, to_paths
from ._owner import lend, lent
from ._spec import Spec
from ._trace import Callbacks
from ._values import KNOWN


def arrays_of(nest: Nest) -> dict[str, Array | None]:
    """The leaves of a nest of data under their paths, as the library can borrow them."""
    return {path: None if x is None else typed(x) for path, x in to_paths(nest).items()}


def _converted(x: Any, dtype: DTypeLike) -> Array | None:
    """x in a type, to which floats may be rounded. None if anything else would lose its value."""
    array = typed(x, dtype)
    if array.dtype.kind == "f" or array is x:
        return array
    if type(x) in NUMBERS or type(x) is list and array.ndim == 1:
        return array if array.tolist() == x else None  # much quicker than NumPy, for a few numbers
    return array if np.array_equal(np.asarray(x), array) else None


def _as_array(x: Any, pattern: Pattern) -> Array | None:
    is_leaf = x is not None and (parts_of(x) is None or is_number_list(x))
    return _converted(x, pattern[0]) if is_leaf else None


def _pattern(structure: Any, leaves: Iterator[Pattern]) -> Pattern:
    """For `match`, from what `flatten` gives and the pattern of each leaf."""
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    patterns = [_pattern(part, leaves) for part in parts]
    if type(kind) is Record:
        return ()  # `match` knows no dataclasses
    return kind, tuple(patterns if keys is None else itertools.chain(*zip(keys, patterns)))


class _Cursor:
    """Stands for one iterator in its source's table, for as long as the library holds it."""


@dataclass(slots=True)
class _Place:
    """Where an iterator stands in a source."""

    elements: Iterator[Nest]
    expected: tuple[int, int] | None = None  # the pass and index of the next of them, if known
    arrays: list[Array] | None = None  # of the latest, which the library is about to copy


class Source:
    """`start(index)` gives the elements from that one on. Datasets and iterators own this."""

    def __init__(self, start: Callable[[int], Iterable[Nest]], spec: Nest) -> None:
        self._start = start
        self._places: weakref.WeakKeyDictionary[_Cursor, _Place] = weakref.WeakKeyDictionary()
        # The pattern of the latest element, and where the specs' leaves are among its arrays.
        self._usual: tuple[Pattern, list[int] | None] = (), None
        self._is_inferred = spec is None
        if spec is None:
            first = list(itertools.islice(start(0), 1))
            if not first:
                raise InvalidError("there is no element to take types from; give a spec")
            self.records = records_in(first[0])
            leaves = arrays_of(first[0]).items()
            self.specs = {p: Spec(x.shape, x.dtype) for p, x in leaves if x is not None}
        else:
            self.records = records_in(spec)
            self.specs = {path: x for path, x in to_paths(spec).items() if x is not None}

    def _array(self, path: str, x: Any) -> Array:
        spec = self.specs[path]
        array = _converted(x, spec.dtype)
        if array is None:
            raise InvalidError(f'"{path}" holds values that are not of type {np.dtype(spec.dtype)}')
        if self._is_inferred and array.shape != spec.shape:
            raise InvalidError(
                f'"{path}" has the shape {array.shape}, but {spec.shape} in the first element; '
                "give a spec, with None for the sizes that vary"
            )
        return array

    def _leaf_pattern(self, path: str) -> Pattern:
        spec = self.specs[path]
        sizes = tuple(None if size is None else int(size) for size in spec.shape)
        return DTYPES[dtype_code(spec.dtype)], sizes, False

    def _arrays_in_full(self, element: Nest) -> list[Array]:
        """Checks an element that is unlike the one before it, and notes what it is like."""
        leaves = to_paths(element)
        paths = [path for path, x in leaves.items() if x is not None]
        if set(paths) != self.specs.keys():
            raise InvalidError(f"an element has the paths {paths}, not {[*self.specs]}")
        arrays = [self._array(path, leaves[path]) for path in self.specs]
        patterns = ((None,) if x is None else self._leaf_pattern(p) for p, x in leaves.items())
        order = None if paths == [*self.specs] else [paths.index(path) for path in self.specs]
        self._usual = _pattern(flatten(element, [], data=True), patterns), order
        return arrays

    def _arrays(self, element: Nest) -> list[Array]:
        pattern, order = self._usual
        found = match(KNOWN, pattern, element, _as_array)
        if found is None:
            return self._arrays_in_full(element)
        return found if order is None else [found[position] for position in order]

    def read(self, cursor: _Cursor, lap: int, index: int, tensors: int) -> int:
        """After a seek or a failure, the elements start over."""
        place = self._places.get(cursor)
        if place is None or place.expected != (lap, index):
            place = self._places[cursor] = _Place(iter(self._start(index)))
        place.expected = None
        for element in place.elements:
            place.arrays = self._arrays(element)
            point(tensors, place.arrays)
            place.expected = lap, index + 1
            return int(lib.GY_OK)
        return int(lib.GY_END_OF_DATA)


def element_fn(context: Context, source: Source) -> CData:
    """A gy_element_fn, but declared with addresses for pointers: cffi passes ints faster."""
    reference = weakref.ref(source)

    def element(user: int, state: CData, lap: int, index: int, tensors: int) -> int:
        alive = reference()
        if alive is None:
            return int(lib.GY_CANCELLED)
        if not state[0]:
            state[0] = address(lend(_Cursor()))
        try:
            return alive.read(lent(state[0]), lap, index, tensors)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            context._generator_error = error
            return int(lib.GY_INVALID)

    signature = "gy_status (*)(uintptr_t, uintptr_t *, int64_t, int64_t, uintptr_t)"
    return Callbacks(context).host(signature, element)
