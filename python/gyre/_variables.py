"""Variables: named tensors that last between calls. They belong to a model or a context."""

from __future__ import annotations

import itertools
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ._attributes import Guarded
from ._context import Context, Shipment, current_context, state
from ._convert import (
    CODES, DTYPES, Array, CData, address, c_shape, c_tensor, choice, copy_of, dtype_code, options,
    real, string, text, typed,
)  # fmt: skip
from ._errors import InvalidError
from ._native import ffi, lib
from ._trace import Handle, Trace, current, traced
from ._values import Operand, Shape, Tensor, TensorLike, apply, c_sizes, handle, new_tensor, tensor

__all__ = ["Initializer", "Variable", "parameter", "trainable", "variables"]

_KINDS = {
    "constant": lib.GY_INIT_CONSTANT,
    "uniform": lib.GY_INIT_UNIFORM,
    "normal": lib.GY_INIT_NORMAL,
    "glorot_uniform": lib.GY_INIT_GLOROT_UNIFORM,
    "he_normal": lib.GY_INIT_HE_NORMAL,
    "orthogonal": lib.GY_INIT_ORTHOGONAL,
}
Kind: TypeAlias = Literal[
    "constant", "uniform", "normal", "glorot_uniform", "he_normal", "orthogonal"
]


@dataclass(frozen=True)
class Initializer:
    """How a parameter starts. Random values depend only on the seed and the parameter's name.

    `kind` is "constant", "uniform", "normal", "glorot_uniform", "he_normal" or "orthogonal", and
    `scale` multiplies its values. A kind alone, or a number for a constant, does as well.
    Without a kind, a layer's weight starts as usual. `frozen` also freezes one that exists already.
    """

    kind: Kind | None = None
    scale: float = 1.0
    _: KW_ONLY
    frozen: bool = False

    def __post_init__(self) -> None:
        real("Initializer: scale", self.scale)


InitializerLike: TypeAlias = Initializer | Kind | float


def var_options(initializer: InitializerLike | None) -> CData:
    if initializer is None:
        return ffi.NULL
    if isinstance(initializer, str):
        initializer = Initializer(initializer)
    elif not isinstance(initializer, Initializer):
        if isinstance(initializer, np.ndarray | Operand) and initializer.ndim:
            raise TypeError(
                "an initializer is a kind or a number, and not an array; to start from given "
                'values, first make gy.Variable(values, name="LAYER/kernel")'
            )
        initializer = Initializer("constant", float(initializer))
    if initializer.kind is None:
        if initializer.scale != 1:
            raise InvalidError('an initializer with a scale needs a kind, such as "normal"')
        return options("var", frozen=initializer.frozen)
    kind = choice("an initializer", initializer.kind, _KINDS)
    return options(
        "var",
        initializer=kind if initializer.scale else lib.GY_INIT_CONSTANT,
        scale=initializer.scale or None,
        frozen=initializer.frozen,
    )


def bias_options(initializer: InitializerLike | None) -> CData:
    """In PyTorch, a bool says whether there is a bias. Here it would only be a first value."""
    if isinstance(initializer, bool):
        raise InvalidError(
            "bias is an initializer, and not a switch; to go without one, pass use_bias=False, or to "
            'a cell bias=gy.Initializer("constant", 0, frozen=True)'
        )
    return var_options(initializer)


class Variable(Operand, Guarded):
    """A tensor that can be assigned. In an op it stands for its value at that point of the step.

    The name, a path such as "encoder/kernel", must be new to the context; it is what checkpoints
    and layers go by. The default is the next of "variable", "variable_1", ... A variable without a
    name of its own is freed when it is dropped and no program uses it.

    A copy or a pickle is a new variable. It keeps the name if that is free, and otherwise gets a
    number after it.
    """

    __slots__ = ("_address", "_is_temporary", "_original", "_pointer", "context")
    _pointer: CData
    _address: int
    _is_temporary: bool
    _original: str | None  # for a copy that has a number after its name: the name without it
    context: Context

    def __init__(
        self,
        value: TensorLike,
        dtype: DTypeLike | None = None,
        *,
        name: str | None = None,
        frozen: bool = False,
    ) -> None:
        if state.trace is not None and not state.trace.eager:
            raise InvalidError(
                "a compiled function cannot make a Variable on each call; make it outside, or use "
                "gy.parameter"
            )
        context, array, out = current_context(), typed(value, dtype), ffi.new("gy_var **")
        status = lib.gy_var_create(
            context._pointer,
            text(context._new_name("variable") if name is None else name),
            CODES[array.dtype],
            c_shape(array.shape),
            options("var", data=ffi.from_buffer(array), frozen=frozen),
            out,
        )
        context._check(status)
        self._hold(context, lib.gy_var_retain(out[0]))
        if name is None:
            lib.gy_var_make_temporary(self._pointer)
            self._is_temporary = True

    def _hold(self, context: Context, reference: CData) -> Variable:
        self.context, self._pointer = context, ffi.gc(reference, lib.gy_var_free)
        self._address, self._is_temporary, self._original = address(reference), False, None
        known: Variable = context._variables.setdefault(self._address, self)
        return known

    def _stored(self) -> CData:
        """Its gy_tensor, which lacks data only if a GPU could not give it back."""
        stored = lib.gy_var_peek(self._pointer)
        if not stored.data:
            self.context._raise(lib.GY_IO_ERROR, None)
        return stored

    def _handle(self, trace: Trace) -> Handle:
        if trace.is_brief and trace.context is self.context:
            return lib.gy_borrow(trace.pointer, self._stored(), ffi.NULL, ffi.NULL)
        return lib.gy_read(trace.pointer, self._pointer)

    def _data(self) -> Array:
        return self.read()._data()

    @property
    def name(self) -> str:
        """The whole path."""
        return string(lib.gy_var_name(self._pointer))

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[lib.gy_var_type(self._pointer).dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        stored = lib.gy_var_type(self._pointer)
        return tuple(ffi.unpack(stored.shape.dims, stored.shape.rank))

    @property
    def frozen(self) -> bool:
        """Whether optimizers leave it as it is. Like bounds, this counts from the next step on:
        what was compiled otherwise is traced again."""
        trace = state.trace
        if trace is not None and trace.context is self.context:
            return bool(lib.gy_is_frozen(trace.pointer, self._pointer))
        return bool(lib.gy_var_is_frozen(self._pointer))

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        if isinstance(frozen, np.ndarray | Operand) and frozen.ndim:
            raise TypeError("frozen is True or False, for all of a variable's elements")
        lib.gy_var_freeze(self._pointer, bool(frozen))

    def bound(self, low: TensorLike | None = -np.inf, high: TensorLike | None = np.inf) -> None:
        """Has `update`, and so every optimizer, clamp the variable. Each bound is a number, None,
        or an array that broadcasts to the variable's shape, whose values are copied now."""
        given = -np.inf if low is None else low, np.inf if high is None else high
        ends = [typed(end, np.float64) for end in given]
        if self.dtype.kind != "f" or not any(end.ndim for end in ends):
            status = lib.gy_var_bound(self._pointer, *[0 if x.ndim else float(x) for x in ends])
        else:
            with np.errstate(over="ignore"):
                ends = [end.astype(self.dtype) for end in ends]
            status = lib.gy_var_bound_each(self._pointer, *map(c_tensor, ends))
        self.context._check(status)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """Copies of (low, high), as `bound` has set them."""
        low, high = (copy_of(lib.gy_var_bounds(self._pointer, upper)) for upper in (False, True))
        return low, high

    def read(self) -> Tensor:
        """The value now, which later assignments leave as it is."""
        if state.trace is None:
            return new_tensor(copy_of(self._stored()))
        return tensor(handle(self))

    @traced
    def assign(self, value: TensorLike) -> Tensor:
        """Sets the variable, and returns a read of it. No gradient passes on to `value`."""
        return tensor(lib.gy_assign(current().pointer, self._pointer, handle(value)))

    @traced
    def assign_add(self, change: TensorLike) -> Tensor:
        """assign(self + change)."""
        return self.assign(apply(lib.gy_add, self, change))

    @traced
    def assign_sub(self, change: TensorLike) -> Tensor:
        """assign(self - change)."""
        return self.assign(apply(lib.gy_sub, self, change))

    @traced
    def update(self, change: TensorLike) -> None:
        """Adds a tensor or slices as an optimizer does: within bounds, and without a gradient."""
        lib.gy_update(current().pointer, self._pointer, handle(change))
        current().check()

    def _in_place(self, other: TensorLike) -> NoReturn:
        raise TypeError(
            "an operator such as -= would put a tensor in the Variable's place, and leave that as it "
            "was; use assign, assign_add or assign_sub"
        )

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _in_place
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _in_place

    def __repr__(self) -> str:
        """In an eager step it shows what has been assigned so far."""
        trace, start = state.trace, f"Variable({self.name!r}, "
        if trace is None or trace.context is not self.context or lib.gy_trace_status(trace.pointer):
            values = copy_of(self._stored())
        elif trace.eager:
            values = self._data()
        else:
            return f"{start}<traced>, shape={self.shape}, dtype={self.dtype})"
        shown = np.array2string(values, separator=", ", prefix=start)
        return f"{start}{shown}, shape={self.shape}, dtype={self.dtype})"

    # ---- Copies, which are variables of their own

    def _snapshot(self) -> Snapshot:
        name = self._original if self._is_temporary else self.name
        values = copy_of(self._stored())
        return Snapshot(name, values, bool(lib.gy_var_is_frozen(self._pointer)), self.bounds)

    def __copy__(self) -> Variable:
        with self.context:
            return _copy_from(self._snapshot())

    def __deepcopy__(self, memo: dict[int, Any]) -> Variable:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self._snapshot(), self.name, self.context._shipment)

    def _move_to(self, other: Variable) -> None:
        """Gives up its own variable, and from now on stands for that of `other`."""
        lib.gy_var_make_temporary(self._pointer)
        self.context._variables.pop(self._address, None)
        other.context._variables.pop(other._address, None)
        self._hold(other.context, lib.gy_var_retain(other._pointer))


class Snapshot(NamedTuple):
    """All that makes a variable."""

    name: str | None
    values: Array
    frozen: bool
    bounds: tuple[Array, Array]

    def create(self) -> Variable:
        return self.bounding(Variable(self.values, name=self.name, frozen=self.frozen))

    def bounding(self, variable: Variable) -> Variable:
        if variable.dtype.kind == "f":
            variable.bound(*self.bounds)
        return variable


def _copy_from(snapshot: Snapshot) -> Variable:
    """If the name is taken, the copy has a number after it, and lasts like one without a name."""
    context, name = current_context(), snapshot.name
    if name is None or not lib.gy_var_find(context._pointer, text(name)):
        return snapshot.create()
    names = (f"{name}_{number}" for number in itertools.count(1))
    free = next(n for n in names if not lib.gy_var_find(context._pointer, text(n)))
    made = snapshot._replace(name=free).create()
    lib.gy_var_make_temporary(made._pointer)
    made._is_temporary, made._original = True, name
    return made


def _arrive(snapshot: Snapshot, name: str, shipment: Shipment) -> Variable:
    with shipment.context or current_context():
        made = _copy_from(snapshot)
    shipment.variables.append((made, name))
    gather_shipment(shipment)
    return made


def gather_shipment(shipment: Shipment) -> None:
    """A function arrives with a copy of its whole context. The Variables that came with it have to
    be the ones in there, or it could not use them."""
    while shipment.context and shipment.variables:
        variable, name = shipment.variables.pop()
        pointer = lib.gy_var_find(shipment.context._pointer, text(name))
        snapshot = variable._snapshot()
        if pointer and address(pointer) != variable._address:
            brought = variable_at(shipment.context, pointer)
            if np.array_equal(brought._snapshot().values, snapshot.values, equal_nan=True):
                variable._move_to(snapshot.bounding(brought))


def variable_at(context: Context, pointer: CData) -> Variable:
    """The one Python object for a gy_var."""
    return Variable.__new__(Variable)._hold(context, lib.gy_var_retain(pointer))


@traced
def parameter(
    name: str, shape: Shape, initializer: InitializerLike = 0, dtype: DTypeLike = np.float32
) -> Variable:
    """The variable of that name under the open scopes, which is made on first use."""
    trace = current()
    pointer = lib.gy_parameter(
        trace.pointer, text(name), dtype_code(dtype), c_sizes(shape), var_options(initializer)
    )
    trace.check()
    return variable_at(trace.context, pointer)


def variables() -> dict[str, Variable]:
    """The current context's variables by name, with those of optimizers and the library.

    Of several models with the same names it has the newest, or the one whose `weights` are entered.
    """
    context, count = current_context(), ffi.new("int64_t *")
    room = ffi.new("gy_var *[]", 0)
    while True:
        context._check(lib.gy_var_list(context._pointer, room, len(room), count))
        if count[0] <= len(room):
            break
        room = ffi.new("gy_var *[]", count[0])
    found = [Variable.__new__(Variable)._hold(context, room[i]) for i in range(count[0])]
    return {variable.name: variable for variable in found}


def used_variables() -> list[Variable]:
    """Those that the current trace has used so far."""
    trace = current()
    pointers = (lib.gy_trace_var_at(trace.pointer, i) for i in itertools.count())
    return [variable_at(trace.context, pointer) for pointer in itertools.takewhile(bool, pointers)]


@traced
def trainable() -> dict[str, Variable]:
    """The float variables that the step has used so far, by name, frozen ones aside."""
    trace = current()
    used = lib.gy_trainable(trace.pointer)
    pointers = [lib.gy_var_of(lib.gy_at(used, i)) for i in range(lib.gy_length(used))]
    trace.check()
    return {v.name: v for v in (variable_at(trace.context, pointer) for pointer in pointers)}
