"""What tensors, variables and slices share: operators, NumPy's methods, and the ways out to Python,
NumPy and other libraries. Those refuse to hand out numbers that a gradient still has to pass.

Methods reach the ops through the package, as those are written in terms of this module.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import gyre

from ._context import Context, current_context, state
from ._convert import DLPACK_CUDA, NUMBERS, Array, address, c_tensor, whole
from ._errors import InvalidError, TracedValueError
from ._native import capsule, ffi, lib
from ._nest import map_leaves
from ._trace import Handle, Trace

if TYPE_CHECKING:
    from ._indexing import At

Axes: TypeAlias = int | Sequence[int] | None

_DLPACK_CPU = 1, 0


def _copy_on_gpu(array: Array, ordinal: int) -> Any:
    """The copy is complete on return, so it suits whatever stream reads it."""
    context, name = current_context(), f"cuda:{ordinal}"
    if context.device != name:
        context = Context(device=name, threads=1)
    managed, dense = ffi.new("void **"), np.asarray(array, order="C")
    context._check(lib.gy_dlpack_copy(context._pointer, c_tensor(dense), managed))
    return capsule(address(managed[0]))


_DIFFERENTIATED = (
    "this tensor is being differentiated, and what Python or NumPy computes from its numbers would "
    "have no gradient. Use Gyre's ops; or, if that is meant, take them from gy.stop_gradient(x)"
)
_ON_ANOTHER_THREAD = (
    "this tensor is being differentiated on another thread, and what this one computes from it "
    "would have no gradient. Compute it there; or, if that is meant, hand over "
    "np.asarray(gy.stop_gradient(x))"
)
_OPERATORS: dict[np.ufunc, str] = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "div",
    np.floor_divide: "floor_div", np.remainder: "mod", np.power: "pow", np.matmul: "matmul",
    np.equal: "equal", np.not_equal: "not_equal", np.less: "less", np.less_equal: "less_equal",
    np.greater: "greater", np.greater_equal: "greater_equal", np.bitwise_and: "logical_and",
    np.bitwise_or: "logical_or", np.bitwise_xor: "logical_xor",
}  # fmt: skip
_PLAIN_DATA = (*NUMBERS, list, tuple)

# The traces in which a `grad` is in progress, each with its thread.
differentiating: dict[Trace, int] = {}


def check_thread(x: Any) -> None:
    """Refuses a float tensor out of another thread's `grad`. Only that thread may ask its trace
    whether the tensor matters to the gradient."""
    here = threading.get_ident()
    if type(x) is gyre.Tensor and x._trace and differentiating.get(x._trace, here) != here:
        if not x._has_data() or x.dtype.kind == "f":
            raise TracedValueError(_ON_ANOTHER_THREAD)


def is_data(x: Any) -> bool:
    """Whether x is meant as a tensor, if it is no nest."""
    return isinstance(x, _PLAIN_DATA) or hasattr(type(x), "__array__")


def _only(array: Array) -> Any:
    if array.size != 1:
        raise InvalidError(
            f"only a tensor of one element is a number, not one of shape {array.shape}"
        )
    return array.item()


def _finite(array: Array) -> Any:
    if not np.isfinite(number := _only(array)):
        raise InvalidError(f"the tensor holds {number}, which no integer is near")
    return number


def _binary(name: str, reflected: bool = False) -> Callable[[Operand, TensorLike], gyre.Tensor]:
    def method(self: Operand, other: TensorLike) -> gyre.Tensor:
        if not is_data(other):
            return NotImplemented
        op: Callable[..., gyre.Tensor] = getattr(gyre, name)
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

    def __neg__(self) -> gyre.Tensor:
        return gyre.neg(self)

    def __pos__(self) -> Operand:
        return self

    def __abs__(self) -> gyre.Tensor:
        return gyre.abs(self)

    def __invert__(self) -> gyre.Tensor:
        return gyre.logical_not(self)

    def __getitem__(self, key: Any) -> gyre.Tensor:
        return gyre._indexing.index(self, key)

    def __setitem__(self, key: Any, values: Any) -> NoReturn:
        raise TypeError(
            "a tensor never changes: x.at[key].set(values) gives a new one, which a Variable can "
            "be assigned"
        )

    @property
    def at(self) -> At:
        """`x.at[key].set(values)` and `x.at[key].add(values)` give a tensor like x, but changed in
        the elements that `x[key]` would read. Gradients reach both x and the values. The values
        broadcast, and must be numbers, bools or of the type of x.
        """
        return gyre._indexing.At(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        if not isinstance(self.shape[0], int):
            raise TracedValueError("the length is known only at run time; use .shape[0] or gy.scan")
        return self.shape[0]

    def __iter__(self) -> Iterator[gyre.Tensor]:
        return (self[i] for i in range(len(self)))

    # ---- NumPy's usual methods

    @property
    def T(self) -> gyre.Tensor:
        """With the axes in reverse order."""
        return gyre.transpose(self)

    @property
    def mT(self) -> gyre.Tensor:
        """With the last two axes swapped."""
        return gyre.swapaxes(self, -1, -2)

    def astype(self, dtype: DTypeLike) -> gyre.Tensor:
        """`cast`."""
        return gyre.cast(self, dtype)

    def reshape(self, *shape: Any) -> gyre.Tensor:
        """`reshape`, to one shape or to the sizes given."""
        return gyre.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *order: Any) -> gyre.Tensor:
        """`transpose`, by one order or by the axes given."""
        return gyre.transpose(self, order[0] if len(order) == 1 else order or None)

    def flatten(self) -> gyre.Tensor:
        """The elements as a vector."""
        return gyre.reshape(self, -1)

    def ravel(self) -> gyre.Tensor:
        """`flatten`."""
        return self.flatten()

    def swapaxes(self, a: int, b: int) -> gyre.Tensor:
        """`swapaxes`."""
        return gyre.swapaxes(self, a, b)

    def clip(
        self,
        low: TensorLike | None = None,
        high: TensorLike | None = None,
        *,
        min: TensorLike | None = None,
        max: TensorLike | None = None,
    ) -> gyre.Tensor:
        """`clip`."""
        return gyre.clip(self, low, high, min=min, max=max)

    def squeeze(self, axis: int | None = None) -> gyre.Tensor:
        """`squeeze`."""
        return gyre.squeeze(self, axis)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`sum`."""
        return gyre.sum(self, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`mean`."""
        return gyre.mean(self, axis, keepdims=keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> gyre.Tensor:
        """`var`."""
        return gyre.var(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> gyre.Tensor:
        """`std`."""
        return gyre.std(self, axis, ddof=ddof, keepdims=keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`prod`."""
        return gyre.prod(self, axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`max`."""
        return gyre.max(self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`min`."""
        return gyre.min(self, axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`any`."""
        return gyre.any(self, axis, keepdims=keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`all`."""
        return gyre.all(self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`argmax`."""
        return gyre.argmax(self, axis, keepdims=keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> gyre.Tensor:
        """`argmin`."""
        return gyre.argmin(self, axis, keepdims=keepdims)

    def argsort(self, axis: int = -1, *, descending: bool = False) -> gyre.Tensor:
        """`argsort`."""
        return gyre.argsort(self, axis, descending=descending)

    def sort(self, axis: int | None = -1, *, descending: bool = False) -> gyre.Tensor:
        """`sort`. Unlike NumPy's method, it gives a new tensor and leaves this one as it is."""
        return gyre.sort(self, axis, descending=descending)

    def cumprod(self, axis: int | None = None) -> gyre.Tensor:
        """`cumprod`."""
        return gyre.cumprod(self, axis)

    def cumsum(self, axis: int | None = None) -> gyre.Tensor:
        """`cumsum`."""
        return gyre.cumsum(self, axis)

    # ---- To Python and NumPy

    def item(self) -> Any:
        """The one element, as a Python number."""
        return _only(self._taken())

    def numpy(self) -> Array:
        """A copy of the elements, as `np.asarray` gives it."""
        return self.__array__()

    def tolist(self) -> Any:
        """The elements, as lists of Python numbers."""
        return self._taken().tolist()

    def __bool__(self) -> bool:
        array = self._data()
        if array.size != 1:
            raise InvalidError(
                f"a tensor of shape {array.shape} is neither true nor false; use any() or all()"
            )
        return bool(array)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(_finite(self._data()))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return round(_finite(self._data()))
        return round(_only(self._data()), whole("the number of digits", digits))

    def __index__(self) -> int:
        array = self._data()
        if array.ndim or array.dtype.kind not in "iu":
            raise TypeError(
                f"an index or a size must be an integer scalar, not a tensor of {self.dtype} with "
                f"shape {array.shape}"
            )
        return int(array)

    def __format__(self, spec: str) -> str:
        return format(_only(self._data()), spec) if spec else str(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self._taken().astype(self.dtype if dtype is None else dtype, copy=copy is not False)
        if copy is False:
            array = array.view()
            array.flags.writeable = False
        return array

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        """Gives a copy, since PyTorch and others let their users write to what they get. Only with
        `copy=False` does it share the elements, which it marks as read-only."""
        if dl_device is not None and dl_device[0] == DLPACK_CUDA and copy is not False:
            return _copy_on_gpu(self.__array__(), dl_device[1])
        if stream is not None or dl_device not in (None, _DLPACK_CPU):
            raise BufferError("a tensor is on the CPU, which has no streams; a GPU can get only a copy")
        if copy is not False:
            array = self.__array__()
        elif isinstance(self, gyre.Tensor) and self._data().dtype == self.dtype:
            array = self.__array__(copy=False)
        else:
            raise BufferError("a variable, slices or a literal can be exported only as a copy")
        try:
            return array.__dlpack__(max_version=max_version)
        except TypeError:  # NumPy before 2.1, which has only the first version
            return array.__dlpack__()

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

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
