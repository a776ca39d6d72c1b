"""Tensors and slices, and how Python's values become handles of the current trace, and back."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import gyre

from ._context import Context, current_context, state
from ._convert import (
    DLPACK_CUDA, on_host,
    DTYPES, DTYPES_IN_ORDER, Array, CData, address, axes, c_shape, c_tensor, dense,
    int64, is_number_list, number_shape, string, structs,
)  # fmt: skip
from ._errors import InvalidError, NoConstructor, TracedValueError
from ._native import Kept, ffi, keep, lib, lone
from ._nest import Nest, container, parts_of, sequence
from ._operand import Axes as Axes
from ._operand import Operand as Operand
from ._operand import Shape as Shape
from ._operand import Size as Size
from ._operand import TensorLike as TensorLike
from ._operand import check_thread, differentiating
from ._trace import NONE, Handle, OwnTrace, Trace, current, traced, traced_op

__all__ = ["IndexedSlices", "Tensor", "TensorLike", "from_dlpack", "to_dlpack"]

_NO_DATA = (
    "this tensor is being traced, and has no data yet. In place of Python's `if` and `while`, use "
    "gy.cond and gy.while_loop. To keep an argument a Python number, mark it as static. To see "
    "values, use gy.host_call or gy.function(f, eager=True)"
)
_ESCAPED = (
    "this tensor escaped the function that was being traced when it was made; return it from there"
)
_KEPT_POINTER = ffi.typeof("gy_kept *")


class Tensor(Operand, NoConstructor):
    """An array that never changes. `constant` makes one, and `np.asarray` copies its data.

    A literal is one that came from Python's numbers alone. It keeps 64 bits until it meets a typed
    value, and then takes that type; if it never does, a float is f32.

    An op takes a NumPy array with its own type, and refuses one with masked elements. Beside a
    tensor in an elementwise op, a NumPy scalar counts as a Python number, as in `x / np.sqrt(2)`;
    elsewhere it keeps its type. NumPy's functions accept tensors, but inside a function or a
    gradient they refuse float ones, because the gradient would be lost.
    """

    # The elements are the library's, or NumPy's, or both at once; a traced tensor has neither.
    __slots__ = ("_array", "_kept", "_literal", "_trace", "_value")
    _made_by = "gy.constant"
    _array: Array | None
    _kept: Kept | None
    _literal: bool
    _trace: Trace | None
    _value: Handle

    def _handle(self, trace: Trace) -> Handle:
        if self._trace is trace:
            return self._value
        if differentiating:
            check_thread(self)
        if trace.eager and (kept := self._kept or self._keep(trace.context, "k")):
            return lib.gy_kept_value(trace.pointer, ffi.cast(_KEPT_POINTER, kept.address))
        return _constant(trace, self._data(), self._literal)

    def _keep(self, context: Context, form: str) -> Kept | None:
        kept = lone(KNOWN, context, context._address, 0, form, (self,), None)
        self._kept = kept or self._kept
        return kept

    def _data(self) -> Array:
        if self._array is not None:
            return self._array
        kept: Any = self._kept
        if kept is None:
            raise TracedValueError(_NO_DATA if self._trace is state.trace else _ESCAPED)
        if not kept.in_order and not (kept := self._keep(current_context(), "o")):
            current_context()._check(lib.GY_OUT_OF_MEMORY)
        self._array = np.ndarray(kept.shape, DTYPES[kept.dtype], kept)
        return self._array

    def _has_data(self) -> bool:
        return self._kept is not None or self._array is not None

    def _is_symbolic(self) -> bool:
        return not self._has_data() and self._trace is state.trace

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._kept is not None:
            found = DTYPES[self._kept.dtype]
        elif self._is_symbolic():
            found = DTYPES[lib.gy_dtype_of(self._value)]
        else:
            found = self._data().dtype
        return np.dtype(np.float32) if self._literal and found.kind == "f" else found

    @property
    def shape(self) -> tuple[Any, ...]:
        if self._kept is not None:
            return self._kept.shape
        if not self._is_symbolic():
            return self._data().shape
        shape = lib.gy_shape_of(self._value)
        current().check()
        return tuple(_size_value(size) for size in ffi.unpack(shape.dims, shape.rank))

    def __repr__(self) -> str:
        if self._has_data():
            array = self._data().astype(self.dtype)
            data = np.array2string(array, separator=", ", prefix="Tensor(")
            return f"Tensor({data}, dtype={self.dtype})"
        if not self._is_symbolic() or lib.gy_kind_of(self._value) == lib.GY_KIND_POISON:
            return "Tensor(<escaped from a trace>)"
        sizes = ", ".join(str(size) if isinstance(size, int) else "?" for size in self.shape)
        return f"Tensor(<traced>, shape=[{sizes}], dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        return new_tensor, (self._taken(), self._literal)


def new_tensor(
    array: Array | None, literal: bool = False, trace: Trace | None = None, value: Handle = None
) -> Tensor:
    made = object.__new__(Tensor)
    made._array, made._literal, made._trace, made._value = array, literal, trace, value
    made._kept = None
    return made


def from_dlpack(x: Any) -> Tensor:
    """A tensor with a copy of any array that has `__dlpack__`, such as PyTorch's, CuPy's or JAX's.

    The array may be on a GPU. The other way is that library's own `from_dlpack`, which gets a copy,
    or with `copy=False` a read-only view.
    """
    if isinstance(x, Operand):
        return gyre.constant(x)
    if not hasattr(x, "__dlpack__") or isinstance(x, type):
        raise TypeError(f"from_dlpack takes an array that has __dlpack__, not {x!r:.60}")
    try:
        array = x if isinstance(x, np.ndarray) else np.from_dlpack(on_host(x))
    except (BufferError, RuntimeError) as error:  # a type such as bfloat16, ...
        raise InvalidError(f"from_dlpack: {error}") from None
    return gyre.constant(array)


class _ForGpu:
    def __init__(self, x: Tensor, ordinal: int) -> None:
        self._x, self._device = x, (DLPACK_CUDA, ordinal)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, dl_device: Any = None, copy: Any = None, **ignored: Any) -> Any:
        return self._x.__dlpack__(dl_device=dl_device or self._device, copy=copy)


def to_dlpack(x: TensorLike, gpu: int = 0) -> Any:
    """What another library's `from_dlpack` takes for an array on that GPU. It gets a copy of x."""
    return _ForGpu(gyre.constant(x), gpu)


def _kept_tensor(kept: Kept, trace: Trace | None = None, value: Handle = None) -> Tensor:
    made = new_tensor(None, kept.literal, trace, value)
    made._kept = kept
    return made


# What the native module works with, in the order of known.h.
KNOWN = (
    Kept, Tensor, Operand, np.ndarray, np.generic, np.empty, DTYPES_IN_ORDER, "dtype",
    "_array", "_literal", "_kept", "_trace", "_value",
)  # fmt: skip


class IndexedSlices(Operand):
    """A tensor that is zero but for some rows, as the gradient of a gather is.

    Row `indices[k]` holds `values[k]`, and repeated indices add up. `rows` is the first size of the
    dense tensor; without it there is none. Slices stay sparse when added to slices, negated or
    scaled, and in loops, branches and optimizers. Anything else takes them as the dense tensor.
    """

    __slots__ = ("indices", "rows", "values")
    values: Tensor
    indices: Tensor
    rows: Any

    @traced
    def __init__(self, values: TensorLike, indices: TensorLike, rows: Size | None = None) -> None:
        made = unpack(lib.gy_slices(settled(values), handle(indices), optional(rows)))
        self.values, self.indices, self.rows = made.values, made.indices, made.rows

    @classmethod
    def _of(cls, values: Tensor, indices: Tensor, rows: Any) -> IndexedSlices:
        self = cls.__new__(cls)
        self.values, self.indices, self.rows = values, indices, rows
        return self

    def _handle(self, trace: Trace) -> Handle:
        return lib.gy_slices(handle(self.values), handle(self.indices), optional(self.rows))

    def _data(self) -> Array:
        return self.to_dense()._data()

    def _taken(self) -> Array:
        return self.to_dense()._taken()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return (self.rows, *self.values.shape[1:])

    @traced
    def to_dense(self) -> Tensor:
        """The tensor that the slices stand for."""
        return tensor(lib.gy_to_dense(handle(self)))

    @traced
    def merge(self) -> IndexedSlices:
        """The same tensor, with its indices in rising order and each only once."""
        merged: IndexedSlices = unpack(lib.gy_slices_merge(handle(self)))
        return merged

    def __repr__(self) -> str:
        return f"IndexedSlices(values={self.values}, indices={self.indices}, rows={self.rows})"


class ArrayHandle:
    """The part of a TensorArray that lives in a trace: see the module `_trace`."""

    context: Context
    _home: OwnTrace | None = None

    def _adopt(self, value: Handle) -> None:
        self._trace, self._value = current(), value
        self._trace.check()
        self.context = self._trace.context
        if self._trace.home:
            self._trace.arrays.append(weakref.ref(self))

    def _handle(self, trace: Trace) -> Handle:
        if self._trace is trace or (self._home and self._home is trace.home):
            return self._value
        raise InvalidError(
            "a TensorArray cannot enter or leave a function, or go to another thread; "
            "use stack and unstack"
        )

    def __del__(self) -> None:
        if self._home:
            self._home.dead.append(self._value)

    def __reduce__(self) -> str:
        raise TypeError("a TensorArray cannot be copied or pickled")


# ---- Into the current trace


def _constant(trace: Trace, array: Array, literal: bool) -> Handle:
    if trace.is_brief:
        trace.kept.append(array)
        value = lib.gy_borrow(trace.pointer, c_tensor(array), ffi.NULL, ffi.NULL)
    else:
        value = lib.gy_constant(trace.pointer, c_tensor(array))
    return lib.gy_literal(value) if literal else value


def tuple_of(items: Iterable[Handle]) -> Handle:
    listed = list(items)
    return lib.gy_tuple(current().pointer, listed, len(listed))


def handle(x: Any) -> Handle:
    """An operand of an op. Lists are stacked."""
    trace = current()
    if isinstance(x, (Operand, ArrayHandle)):
        return x._handle(trace)
    if type(x) is float:
        return lib.gy_scalar(trace.pointer, x)
    if type(x) is int and -(2**63) <= x < 2**63:
        return lib.gy_int(trace.pointer, x)
    if number_shape(x) is not None:
        return _constant(trace, dense(x), True)
    if isinstance(x, (list, tuple)):
        return lib.gy_stack(tuple_of(map(handle, x)), 0)
    return _constant(trace, dense(x), False)


def optional(x: Any) -> Handle:
    return NONE if x is None else handle(x)


def meeting(x: Any, dtype: int) -> Handle:
    """An operand that, if it is a literal, takes that float type."""
    value = handle(x)
    converts = lib.gy_is_literal(value) and dtype in (lib.GY_F32, lib.GY_F64)
    return lib.gy_cast(value, dtype) if converts else value


def settled(x: Any) -> Handle:
    """An operand that sets a type, as the input of a layer does for its weights."""
    value = handle(x)
    is_float = lib.gy_is_literal(value) and lib.gy_dtype_of(value) == lib.GY_F64
    return lib.gy_cast(value, lib.GY_F32) if is_float else value


def together(*operands: Any) -> list[Handle]:
    """Operands that must agree in type. Beside a tensor, a NumPy scalar counts as a number, so that
    `x / np.sqrt(2)` suits any float x."""
    values = [*map(handle, operands)]
    scalar = [isinstance(x, np.generic) for x in operands]
    if True in scalar and any(not s and not lib.gy_is_literal(v) for s, v in zip(scalar, values)):
        return [lib.gy_literal(v) if s else v for s, v in zip(scalar, values)]
    return values


def pack(nest: Nest, data: bool = False, leaf: Callable[[Any], Handle] = handle) -> Handle:
    """A nest. With `data`, a list of numbers is one tensor."""
    if nest is None:
        return NONE
    if (parts := parts_of(nest)) is None or (data and is_number_list(nest)):
        return leaf(nest)
    _, keys, items = parts
    if keys is None:
        return tuple_of(pack(item, data, leaf) for item in items)
    rows = ({"key": str(k), "value": pack(item, data, leaf)} for k, item in zip(keys, items))
    return lib.gy_dict(current().pointer, structs("gy_entry", rows), len(keys))


def c_size(size: Size | None) -> int:
    """A number, the token of a run-time size, or GY_ANY for None."""
    if isinstance(size, Operand):
        return int(lib.gy_dim_from(handle(size), lib.GY_ANY))
    return int(lib.GY_ANY if size is None else int64("a size", size))


def c_sizes(shape: Any) -> CData:
    """A gy_shape, from one size or several."""
    return c_shape([c_size(size) for size in (shape if np.iterable(shape) else [shape])])


# ---- Out of it


def _size_value(size: int) -> Any:
    return size if size >= 0 else tensor(lib.gy_dim_value(current().pointer, size))


def _unpack_slices(value: Handle) -> IndexedSlices:
    rows = lib.gy_slices_rows(value)
    known = lib.gy_kind_of(rows) != lib.GY_KIND_NONE
    return IndexedSlices._of(
        tensor(lib.gy_slices_values(value)),
        tensor(lib.gy_slices_indices(value)),
        _size_value(lib.gy_dim_from(rows, lib.GY_ANY)) if known else None,
    )


def _unpack_tuple(value: Handle, like: Nest) -> Nest:
    count = lib.gy_length(value)
    if not isinstance(like, (tuple, list)) or len(like) != count:
        like = (None,) * count
    return sequence(type(like), [unpack(lib.gy_at(value, i), like[i]) for i in range(count)])


def _unpack_dict(value: Handle, like: Nest) -> Nest:
    items = {string(lib.gy_key(value, i)): lib.gy_at(value, i) for i in range(lib.gy_length(value))}
    kind, keys, parts = parts_of(like) or (dict, None, ())
    if keys is None or set(map(str, keys)) != set(items):
        kind, keys, parts = dict, tuple(items), [None] * len(items)
    return container(kind, keys, [unpack(items[str(k)], part) for k, part in zip(keys, parts)])


def unpack(value: Handle, like: Nest = None) -> Any:
    """The reverse of `pack`, with the containers of `like` where they fit. Raises any error."""
    trace = current()
    if trace.eager and state.error is None:
        kept = keep(Kept, trace.context._address, value.id, value.generation)
        if kept is not None:
            return _kept_tensor(kept, trace, value)
    trace.check()
    match lib.gy_kind_of(value):
        case lib.GY_KIND_TENSOR:
            return new_tensor(None, lib.gy_is_literal(value), trace, value)
        case lib.GY_KIND_NONE:
            return None
        case lib.GY_KIND_TUPLE:
            return _unpack_tuple(value, like)
        case lib.GY_KIND_DICT:
            return _unpack_dict(value, like)
        case lib.GY_KIND_SLICES:
            return _unpack_slices(value)
        case lib.GY_KIND_ARRAY:
            array = gyre.TensorArray.__new__(gyre.TensorArray)
            array._adopt(value)
            return array
    raise InvalidError(_ESCAPED)


def tensor(value: Handle) -> Tensor:
    """The result of an op."""
    result: Tensor = unpack(value)
    return result


@functools.cache
def _address_of(op: Callable[..., Handle]) -> int:
    return address(ffi.addressof(lib, op.__name__))


def lone_op(
    op: Callable[..., Handle], form: str, operands: tuple[Any, ...], detail: Any = None
) -> Tensor | None:
    """The short way to make an op outside any step, as `_native.lone` describes it. If this gives
    None, the caller takes the general way, which also raises any error."""
    if state.trace is not None or differentiating:
        return None
    context = current_context()
    kept = lone(KNOWN, context, context._address, _address_of(op), form, operands, detail)
    return None if kept is None else _kept_tensor(kept)


@traced_op
def _apply(op: Callable[..., Handle], *operands: TensorLike) -> Tensor:
    return tensor(op(*together(*operands)))


def apply(op: Callable[..., Handle], *operands: TensorLike) -> Tensor:
    """An op of the library that takes nothing but one to three tensors."""
    made = lone_op(op, "=", operands)
    return _apply(op, *operands) if made is None else made


def _some_axes(value: Handle, detail: tuple[Axes, bool]) -> CData:
    chosen, keepdims = detail
    if chosen is None and not keepdims:
        return ffi.NULL
    return axes(range(lib.gy_shape_of(value).rank) if chosen is None else chosen, keepdims)


@traced_op
def _apply_with(op: Callable[..., Handle], form: str, x: TensorLike, detail: Any) -> Tensor:
    value = handle(x)
    if form == "a":
        return tensor(op(value, _some_axes(value, detail)))
    return tensor(op(value, c_sizes(detail) if form == "s" else detail))


def apply_with(op: Callable[..., Handle], form: str, x: TensorLike, detail: Any) -> Tensor:
    """An op of one tensor and an int, a type, a shape or axes: the forms of `_native.lone`."""
    made = lone_op(op, form, (x,), detail)
    return _apply_with(op, form, x, detail) if made is None else made
