"""Datasets, which are recipes for a sequence of nests of tensors, and their iterators."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from ._attributes import Guarded
from ._context import Context, current_context
from ._convert import (
    Array, CData, Path, c_array, c_fields, c_path, c_tensor, copies_of, copy_of, dense, fields_of,
    options, string, structs, text,
)  # fmt: skip
from ._elements import Source, arrays_of, element_fn
from ._errors import InvalidError, NoConstructor
from ._native import assemble, ffi, lib
from ._nest import Nest, Records, from_paths, records_in, to_paths, with_records
from ._owner import RELEASE, Owner, Watch, lend
from ._spec import c_specs, specs_of
from ._trace import Callbacks, Handle, current, traced
from ._values import Tensor, TensorLike, pack, settled, tensor, unpack

__all__ = ["Dataset", "Iterator", "read_arrays"]


def _file_options(names: Sequence[str] | None, memory_limit: int | None) -> CData:
    if names is not None and (isinstance(names, str) or not len(names)):
        raise InvalidError(f"names is a list of one or more, or None for all, not {names!r:.60}")
    texts = [ffi.new("char[]", text(name)) for name in names or ()]
    listed = c_array("char *", texts) if texts else None
    return options("file", names=listed, name_count=len(texts), memory_limit=memory_limit)


def read_arrays(
    path: Path, *, names: Sequence[str] | None = None, memory_limit: int | None = None
) -> Any:
    """The array of an npy or IDX file, or a dict of those of an npz file. It may be gzipped."""
    context, out = current_context(), ffi.new("gy_file **")
    try:
        settings = _file_options(names, memory_limit)
        context._check(lib.gy_file_read(context._pointer, c_path(path), settings, out))
        found = fields_of(lib.gy_file_tensors, out[0])
    finally:
        lib.gy_file_free(out[0])
    return found.get("", found)


# ---- Datasets


def _pad_rules(
    lengths: Mapping[str, str] | None,
    fill: Mapping[str, float] | None,
    pad_to: Mapping[str, int] | None,
) -> tuple[CData, int]:
    rules: dict[str, dict[str, Any]] = {}
    for member, by_path in ("lengths", lengths), ("fill", fill), ("length", pad_to):
        if not isinstance(by_path, Mapping | None):
            raise TypeError(f"lengths, fill and pad_to are dicts by path, not {by_path!r:.60}")
        for path, value in (by_path or {}).items():
            rules.setdefault(path, {"path": path})[member] = value
    return structs("gy_pad_rule", rules.values()), len(rules)


class _Pipeline(NoConstructor, Owner):
    """Keeps alive what the library will call."""

    _kept: tuple[object, ...]
    _records: Records | None = None  # the dataclasses in its elements

    @classmethod
    def _empty(cls, context: Context, kept: Iterable[object] = ()) -> Self:
        """For the library to fill."""
        made = object.__new__(cls)
        Owner.__init__(made, "dataset" if isinstance(made, Dataset) else "iterator")
        made.context, made._kept = context, tuple(kept)
        return made

    def _having(self, records: Records | None) -> Self:
        self._records = records
        return self


class Dataset(_Pipeline, Guarded):
    """Start from one of the class methods. Each transform returns a new dataset.

    Elements are nests of tuples, dicts and dataclasses. A path such as "x" or "0/ids" names one of
    their leaves, and "" a lone tensor. Iterating gives NumPy arrays, and shuffles and draws anew
    each time.
    """

    _made_by = "Dataset.from_arrays or the like"

    @classmethod
    def _make(cls, make: Callable[..., int], *args: Any, kept: Iterable[object] = ()) -> Self:
        made = cls._empty(current_context(), kept)
        made.context._check(make(made.context._pointer, *args, made._box))
        return made

    @classmethod
    def from_arrays(cls, arrays: Nest) -> Self:
        """Element i holds row i of each array. The arrays are not copied, if their layout suits."""
        fields = c_fields(arrays_of(arrays))
        made = cls._make(lib.gy_dataset_from_arrays, fields, len(fields), lend(fields), RELEASE)
        return made._having(records_in(arrays))

    @classmethod
    def from_ragged(cls, values: Nest, offsets: TensorLike) -> Self:
        """Element i holds rows offsets[i] to offsets[i + 1] - 1 of each array of `values`.

        For a list of arrays, give `np.concatenate(rows)` and `np.cumsum([0, *map(len, rows)])`.
        """
        fields, bounds = c_fields(arrays_of(values)), c_tensor(dense(offsets))
        return cls._make(
            lib.gy_dataset_from_ragged, fields, len(fields), bounds, lend(fields), RELEASE
        )._having(records_in(values))

    @classmethod
    def from_file(
        cls, path: Path, *, names: Sequence[str] | None = None, memory_limit: int | None = None
    ) -> Self:
        """The rows of what `read_arrays` finds."""
        return cls._make(lib.gy_dataset_from_file, c_path(path), _file_options(names, memory_limit))

    @classmethod
    def _from_source(cls, source: Source, length: int) -> Self:
        specs, fn = c_specs(source.specs), element_fn(current_context(), source)
        settings = options("callback", length=length, release_state=RELEASE)
        described = specs, len(specs), ffi.cast("gy_element_fn", fn), lend(fn), RELEASE, settings
        made = cls._make(lib.gy_dataset_from_callback, *described, kept=[source])
        return made._having(source.records)

    @classmethod
    def from_generator(cls, generator: Callable[[], Iterable[Nest]], spec: Nest = None) -> Self:
        """What `generator()` yields. It is called for each pass, and again to resume in one.

        `spec` is a nest of Specs. Without it, `generator` is called now too, and all elements must
        have the types and shapes of the first. Under `prefetch` it runs on another thread.
        """
        if not callable(generator):
            raise TypeError("from_generator takes a function, so that each pass can start afresh")

        def start(first: int) -> Iterable[Nest]:
            elements = generator()
            if not isinstance(elements, Iterable) and not hasattr(elements, "__getitem__"):
                raise TypeError(
                    f"from_generator: the function must yield, not return {elements!r:.60}"
                )
            return itertools.islice(elements, first, None)

        return cls._from_source(Source(start, spec), 0)

    @classmethod
    def from_sequence(cls, elements: Sequence[Nest], spec: Nest = None) -> Self:
        """Anything with a length and indexing, such as a list of nests. Elements are fetched as
        they are needed, even after a shuffle. `spec` is as for `from_generator`."""
        length = len(elements)
        source = Source(lambda first: (elements[i] for i in range(first, length)), spec)
        return cls._from_source(source, length)

    @classmethod
    def zip(cls, datasets: Nest) -> Self:
        """Reads a nest of datasets side by side, until the shortest ends."""
        parts = to_paths(datasets)
        if not all(isinstance(part, Dataset) for part in parts.values()):
            raise TypeError("zip takes a nest of datasets")
        rows = structs(
            "gy_zip_part", [{"path": p, "dataset": d._pointer} for p, d in parts.items()]
        )
        kept = [part._kept for part in parts.values()]
        made = cls._make(lib.gy_dataset_zip, rows, len(rows), kept=kept)
        return made._having(records_in(datasets, lambda part: part._records))

    @property
    def spec(self) -> Nest:
        """A nest of Specs that describes every element."""
        return with_records(specs_of(lib.gy_dataset_spec, self._pointer), self._records)

    @property
    def length(self) -> int | float | None:
        """The number of elements: infinity if they never end, None if only reading can tell."""
        length: int = lib.gy_dataset_length(self._pointer)
        return {lib.GY_ENDLESS: np.inf, lib.GY_ANY: None}.get(length, length)

    def __iter__(self) -> Iterator:
        made = Iterator._empty(self.context, self._kept)._having(self._records)
        self.context._check(lib.gy_iterator_new(self._pointer, made._box))
        return made

    def _with(self, transform: Callable[..., int], *args: Any) -> Self:
        made = self._empty(self.context, self._kept)._having(self._records)
        self.context._check(
            lib.gy_dataset_copy(self._pointer, made._box) or transform(made._pointer, *args)
        )
        return made

    def _with_traced(self, transform: Callable[..., int], f: Callable[[Any], Nest]) -> Self:
        callbacks, given = Callbacks(self.context), self._records
        results: list[Records | None] = [None]

        def run(element: Handle) -> Handle:
            result = f(with_records(unpack(element), given))
            results[0] = records_in(result)
            return pack(result, True, settled)

        made = self._with(transform, callbacks.fn(run), ffi.NULL)
        made._kept += (callbacks,)
        return made._having(results[0])

    def map(self, f: Callable[[Any], Nest]) -> Self:
        """f(element), which is compiled now. It may draw random numbers, but use no variables."""
        return self._with_traced(lib.gy_dataset_map, f)

    def filter(self, predicate: Callable[[Any], TensorLike]) -> Self:
        """The elements for which the predicate, compiled like a map, is true."""
        return self._with_traced(lib.gy_dataset_filter, predicate)._having(self._records)

    def shuffle(
        self, buffer: int | None = None, *, seed: int | None = None, same_order: bool = False
    ) -> Self:
        """Permutes all elements, or each run of `buffer`; anew in each pass unless `same_order`.
        With a `seed`, every run has the same orders, in an unseeded context too."""
        settings = options(
            "shuffle", buffer=buffer, seed=seed, use_seed_zero=seed == 0, same_order=same_order
        )
        return self._with(lib.gy_dataset_shuffle, settings)

    def repeat(self, passes: int | None = None) -> Self:
        """That many passes, or endless ones."""
        return self._with(lib.gy_dataset_repeat, lib.GY_ENDLESS if passes is None else passes)

    def take(self, count: int) -> Self:
        """The first elements."""
        return self._with(lib.gy_dataset_take, count)

    def skip(self, count: int) -> Self:
        """All but the first elements. With a `take` of the same shuffle, it splits that for good."""
        return self._with(lib.gy_dataset_skip, count)

    def shard(self, shards: int, index: int) -> Self:
        """Elements index, index + shards, ..."""
        return self._with(lib.gy_dataset_shard, shards, index)

    def window(self, size: int, shift: int = 1) -> Self:
        """Stacks of `size` consecutive elements, starting at 0, shift, ... Each is whole."""
        return self._with(lib.gy_dataset_window, size, shift)

    def batch(self, size: int, *, drop_remainder: bool = False) -> Self:
        """Stacks each run of `size` elements, which must agree in shape."""
        return self._with(
            lib.gy_dataset_batch, size, options("batch", drop_remainder=drop_remainder)
        )

    def padded_batch(
        self,
        size: int,
        *,
        drop_remainder: bool = False,
        lengths: Mapping[str, str] | None = None,
        fill: Mapping[str, float] | None = None,
        pad_to: Mapping[str, int] | None = None,
    ) -> Self:
        """Batches whose elements are padded at the end of each axis, to the largest among them.

        The keywords go by a leaf's path. `lengths` gives the path of a new i32 leaf with its first
        sizes, `fill` the padding in place of 0, and `pad_to` a fixed first size.
        """
        rules, settings = (
            _pad_rules(lengths, fill, pad_to),
            options("batch", drop_remainder=drop_remainder),
        )
        return self._with(lib.gy_dataset_padded_batch, size, *rules, settings)

    def bucket(
        self,
        path: str,
        batch_sizes: Mapping[int | None, int],
        *,
        drop_remainder: bool = False,
        lengths: Mapping[str, str] | None = None,
        fill: Mapping[str, float] | None = None,
        pad_to: Mapping[str, int] | None = None,
    ) -> Self:
        """Padded batches of elements whose leaves at `path` are of like length. `batch_sizes` goes
        by each bucket's longest length, in rising order; a last None takes the rest."""
        buckets = [(lib.GY_ANY if most is None else most, n) for most, n in batch_sizes.items()]
        rules, settings = (
            _pad_rules(lengths, fill, pad_to),
            options("batch", drop_remainder=drop_remainder),
        )
        return self._with(
            lib.gy_dataset_bucket, text(path), buckets, len(buckets), *rules, settings
        )

    def prefetch(self, count: int) -> Self:
        """Has a thread read that many elements ahead."""
        return self._with(lib.gy_dataset_prefetch, count)


class Iterator(_Pipeline):
    """What `iter(dataset)` gives. It reads on the host with `next`, and in a step with `draw`."""

    _made_by = "iter(dataset)"

    def __iter__(self) -> Self:
        return self

    @functools.cached_property
    def _watch(self) -> Watch:
        return Watch("iterator", self._pointer)

    def _interruptibly(self, read: Callable[..., Any], *arguments: Any) -> Any:
        """Lets Ctrl-C end a read. Only a pipeline with Python's functions in it can take long."""
        return self._watch.call(read, *arguments) if self._kept else read(*arguments)

    @functools.cached_property
    def _reading(self) -> tuple[CData, CData, Nest]:
        """Where a read leaves its fields and their count, and how `assemble` nests them."""
        count = ffi.new("int64_t *")
        leaves = lib.gy_iterator_spec(self._pointer, count)
        outline = from_paths({string(leaves[i].path): i for i in range(count[0])})
        return ffi.new("gy_field **"), count, outline

    def __next__(self) -> Any:
        with self._claim():
            fields, count, outline = self._reading
            status = self._interruptibly(lib.gy_iterator_next, self._pointer, fields, count)
            if status == lib.GY_END_OF_DATA:
                raise StopIteration
            self.context._check(status)
            element = assemble(outline, copies_of(fields[0], count[0]))
            return with_records(element, self._records) if self._records else element

    @property
    def spec(self) -> Nest:
        """As for its dataset."""
        return with_records(specs_of(lib.gy_iterator_spec, self._pointer), self._records)

    def _in_step(self, op: Callable[[CData, CData], CData]) -> CData:
        trace = current()
        trace.uses(self)
        with self._claim():
            return self._interruptibly(op, trace.pointer, self._pointer)

    @traced
    def draw(self) -> Any:
        """The next element, at run time. If the step fails, it is put back."""
        return with_records(unpack(self._in_step(lib.gy_iterator_draw)), self._records)

    @traced
    def has_next(self) -> Tensor:
        """Whether a `draw` at this point would find an element."""
        return tensor(self._in_step(lib.gy_iterator_has_next))

    def rewind(self, lap: int = 0) -> None:
        """Goes back to the first element. Shuffles and random maps depend on the lap's number."""
        with self._claim():
            self.context._check(lib.gy_iterator_rewind(self._pointer, lap))

    def cancel(self) -> None:
        """Has the read in progress, or else the next, raise CancelledError. For any thread."""
        self._watch.cancel()

    def position(self) -> Array:
        """Where it stands after the last whole step, as a short vector."""
        with self._claim():
            return copy_of(lib.gy_iterator_position(self._pointer))

    def seek(self, position: TensorLike) -> None:
        """Goes to a position, which may come from another process."""
        with self._claim():
            self.context._check(lib.gy_iterator_seek(self._pointer, c_tensor(dense(position))))


def iterator_of(data: Dataset | Iterator) -> Iterator:
    if not isinstance(data, Dataset | Iterator):
        raise TypeError(f"expected a Dataset or an Iterator, not {type(data).__name__}")
    return data.__iter__()
