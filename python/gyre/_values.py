"""Tensors and slices, and how Python's values become handles of the current trace, and back.

Methods reach the ops through the package, as those are written in terms of this module.
"""

from __future__ import annotations

import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import gyre

from ._context import Context, current_context, state
from ._convert import (
    DTYPES, DTYPES_IN_ORDER, NUMBERS, Array, CData, address, axes, c_shape, c_tensor, dense,
    is_number_list, number_shape, string, structs,
)  # fmt: skip
from ._errors import InvalidError, NoConstructor, TracedValueError
from ._native import Kept, ffi, keep, lib, lone
from ._nest import Nest, map_leaves, sequence
from ._trace import NONE, Handle, OwnTrace, Trace, current, traced, traced_op

__all__ = ["IndexedSlices", "Tensor", "TensorLike"]

Axes: TypeAlias = int | Sequence[int] | None

_NO_DATA = (
    "this tensor is being traced, and has no data yet. In place of Python's `if` and `while`, use "
    "gy.cond and gy.while_loop. To keep an argument a Python number, mark it as static. To see "
    "values, use gy.host_call or gy.function(f, eager=True)"
)
_DIFFERENTIATED = (
    "this tensor is being differentiated, and what Python or NumPy computes from its numbers would "
    "have no gradient. Use Gyre's ops; or, if that is meant, take them from gy.stop_gradient(x)"
)
_ON_ANOTHER_THREAD = (
    "this tensor is being differentiated on another thread, and what this one computes from it "
    "would have no gradient. Compute it there; or, if that is meant, hand over "
    "np.asarray(gy.stop_gradient(x))"
)
_ESCAPED = (
    "this tensor escaped the function that was being traced when it was made; return it from there"
)
_OPERATORS: dict[np.ufunc, str] = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "div",
    np.floor_divide: "floor_div", np.remainder: "mod", np.power: "pow", np.matmul: "matmul",
    np.equal: "equal", np.not_equal: "not_equal", np.less: "less", np.less_equal: "less_equal",
    np.greater: "greater", np.greater_equal: "greater_equal", np.bitwise_and: "logical_and",
    np.bitwise_or: "logical_or", np.bitwise_xor: "logical_xor",
}  # fmt: skip
_PLAIN_DATA = (*NUMBERS, list, tuple)
_KEPT_POINTER = ffi.typeof("gy_kept *")

# The traces in which a `grad` is in progress, each with its thread.
differentiating: dict[Trace, int] = {}


def check_thread(x: Any) -> None:
    """Refuses a float tensor out of another thread's `grad`. Only that thread may ask its trace
    whether the tensor matters to the gradient."""
    here = threading.get_ident()
    if type(x) is Tensor and x._trace and differentiating.get(x._trace, here) != here:
        if not x._has_data() or x.dtype.kind == "f":
            raise TracedValueError(_ON_ANOTHER_THREAD)


def is_data(x: Any) -> bool:
    """Whether x is meant as a tensor, if it is no nest."""
    return isinstance(x, _PLAIN_DATA) or hasattr(type(x), "__array__")


def _binary(name: str, reflected: bool = False) -> Callable[[Operand, TensorLike], Tensor]:
    def method(self: Operand, other: TensorLike) -> Tensor:
        if not is_data(other):
            return NotImplemented
        op: Callable[..., Tensor] = getattr(gyre, name)
        return op(other, self) if reflected else op(self, other)

    return method


class Operand:
    """What tensors, variables and slices share: operators, indexing and conversion to NumPy."""

    __slots__ = ("__weakref__",)

    def _handle(self, trace: Trace) -> Handle:
        raise NotImplementedError

    def _data(self) -> Array:
        """The elements, not to be written. Those of a literal have 64 bits."""
        raise NotImplementedError

    def _taken(self) -> Array:
        """`_data`, for a caller who may compute with it where no gradient can follow."""
        if differentiating:
            check_thread(self)
        array, trace = self._data(), state.trace
        if trace is None or not trace.differentiated or array.dtype.kind != "f":
            return array
        home = getattr(self, "_trace", trace), getattr(self, "context", trace.context)
        if home != (trace, trace.context):
            return array
        value = self._handle(trace)
        has_ended = lib.gy_kind_of(value) == lib.GY_KIND_POISON
        if has_ended or any(lib.gy_depends_on(value, wrt) for wrt in trace.differentiated):
            raise TracedValueError(_DIFFERENTIATED)
        return array

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[Any, ...]:
        """The sizes. One that is known only at run time is an integer tensor."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Any:
        """The number of elements."""
        count = 1
        for size in self.shape:
            count = count * size
        return count

    # ---- Operators

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __floordiv__, __rfloordiv__ = _binary("floor_div"), _binary("floor_div", True)
    __mod__, __rmod__ = _binary("mod"), _binary("mod", True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __and__, __rand__ = _binary("logical_and"), _binary("logical_and", True)
    __or__, __ror__ = _binary("logical_or"), _binary("logical_or", True)
    __xor__, __rxor__ = _binary("logical_xor"), _binary("logical_xor", True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Tensor:
        return gyre.neg(self)

    def __pos__(self) -> Operand:
        return self

    def __abs__(self) -> Tensor:
        return gyre.abs(self)

    def __invert__(self) -> Tensor:
        return gyre.logical_not(self)

    def __getitem__(self, key: Any) -> Tensor:
        return gyre._indexing.index(self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        if not isinstance(self.shape[0], int):
            raise TracedValueError("the length is known only at run time; use .shape[0] or gy.scan")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    # ---- NumPy's usual methods

    @property
    def T(self) -> Tensor:
        """With the axes in reverse order."""
        return gyre.transpose(self)

    @property
    def mT(self) -> Tensor:
        """With the last two axes swapped."""
        return gyre.swapaxes(self, -1, -2)

    def astype(self, dtype: DTypeLike) -> Tensor:
        """`cast`."""
        return gyre.cast(self, dtype)

    def reshape(self, *shape: Any) -> Tensor:
        """`reshape`, to one shape or to the sizes given."""
        return gyre.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *order: Any) -> Tensor:
        """`transpose`, by one order or by the axes given."""
        return gyre.transpose(self, order[0] if len(order) == 1 else order or None)

    def squeeze(self, axis: int | None = None) -> Tensor:
        """`squeeze`."""
        return gyre.squeeze(self, axis)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`sum`."""
        return gyre.sum(self, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`mean`."""
        return gyre.mean(self, axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`max`."""
        return gyre.max(self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`min`."""
        return gyre.min(self, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`any`."""
        return gyre.any(self, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """`all`."""
        return gyre.all(self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None) -> Tensor:
        """`argmax`."""
        return gyre.argmax(self, axis)

    def cumsum(self, axis: int | None = None) -> Tensor:
        """`cumsum`."""
        return gyre.cumsum(self, axis)

    # ---- To Python and NumPy

    def item(self) -> Any:
        """The one element, as a Python number."""
        return self._taken().item()

    def tolist(self) -> Any:
        """The elements, as lists of Python numbers."""
        return self._taken().tolist()

    def __bool__(self) -> bool:
        return bool(self._data())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self._data().item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._data().item(), digits)

    def __index__(self) -> int:
        return operator.index(self._data())  # type: ignore[arg-type]

    def __format__(self, spec: str) -> str:
        return format(self._data().item(), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self._taken().astype(self.dtype if dtype is None else dtype, copy=copy is not False)
        if copy is False:
            array = array.view()
            array.flags.writeable = False
        return array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if ufunc in _OPERATORS and method == "__call__" and not kwargs:
            return getattr(gyre, _OPERATORS[ufunc])(*args)  # as in `array * tensor`
        return _in_numpy(getattr(ufunc, method), ufunc.__name__, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim):
            return getattr(self, function.__name__)
        return _in_numpy(function._implementation, function.__name__, args, kwargs)


TensorLike: TypeAlias = Operand | ArrayLike | Sequence[Any]
Size: TypeAlias = int | Operand
Shape: TypeAlias = Size | Sequence[Size]


def _in_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """Calls NumPy on arrays, unless that would silently cut a gradient's path."""

    def convert(x: Any) -> Any:
        if not isinstance(x, Operand):
            return x
        trace = state.trace
        if trace and getattr(x, "_trace", trace) is trace and x.dtype.kind == "f":
            raise TracedValueError(
                f"NumPy's {name} cannot be traced or differentiated; use Gyre's ops, or take the "
                "data of an eager tensor with np.asarray(gy.stop_gradient(x))"
            )
        array = np.asarray(x)
        array.flags.writeable = False  # a write would reach only this copy
        return array

    args, kwargs = map_leaves(convert, (args, kwargs))
    return function(*args, **kwargs)


class Tensor(Operand, NoConstructor):
    """An array that never changes. `constant` makes one, and `np.asarray` copies its data.

    A literal is one that came from Python's numbers alone. It keeps 64 bits until it meets a typed
    value, and then takes that type; if it never does, a float is f32.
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
    if isinstance(nest, dict):
        rows = ({"key": str(k), "value": pack(item, data, leaf)} for k, item in nest.items())
        return lib.gy_dict(current().pointer, structs("gy_entry", rows), len(nest))
    if isinstance(nest, (tuple, list)) and not (data and is_number_list(nest)):
        return tuple_of(pack(item, data, leaf) for item in nest)
    return leaf(nest)


def c_size(size: Size | None) -> int:
    """A number, the token of a run-time size, or GY_ANY for None."""
    if isinstance(size, Operand):
        return int(lib.gy_dim_from(handle(size), lib.GY_ANY))
    return int(lib.GY_ANY if size is None else operator.index(size))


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
    if not isinstance(like, dict) or set(map(str, like)) != set(items):
        like = dict.fromkeys(items)
    return {key: unpack(items[str(key)], part) for key, part in like.items()}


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
