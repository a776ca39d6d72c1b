"""Compiled functions: a program for each kind of arguments, traced when it is first needed."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from ._context import Context, current_context, state
from ._convert import CODES, NUMBERS, Array, c_shape, c_tensor, copy_of, dense, printed
from ._errors import InvalidError
from ._native import ffi, lib
from ._nest import Nest, Structure, fill, flatten, map_leaves
from ._owner import Owner, Watch
from ._trace import Handle, OwnTrace, Trace, current, eager_step, in_scopes, is_training
from ._values import ArrayHandle, IndexedSlices, Operand, Tensor, handle, tensor, tuple_of
from ._variables import Variable, variable_at

__all__ = ["Function", "function"]

VaryingAxes: TypeAlias = int | Sequence[int]

# What a program depends on in one leaf of its arguments: a function that makes the leaf while
# tracing, and that function's hashable arguments.
Recipe: TypeAlias = tuple[Any, ...]


class Settings(TypedDict, total=False):
    varying: VaryingAxes | Mapping[str | int, VaryingAxes]
    static: str | int | Iterable[str | int]
    training: bool
    check_numerics: bool
    eager: bool


# ---- Arguments


def _make_tensor(names: Iterator[bytes], dtype: np.dtype[Any], shape: Any, literal: bool) -> Tensor:
    value = lib.gy_input(current().pointer, next(names), CODES[dtype], c_shape(shape), ffi.NULL)
    return tensor(lib.gy_literal(value) if literal else value)


def _make_slices(names: Iterator[bytes], values: Recipe, indices: Recipe, rows: Any) -> Operand:
    return IndexedSlices(_make(names, values), _make(names, indices), rows)


def _make_variable(names: Iterator[bytes], name: str) -> Variable:
    context = current_context()
    return variable_at(context, lib.gy_var_find(context._pointer, name.encode()))


def _make_static(names: Iterator[bytes], kind: type, value: Any) -> Any:
    return value


def _make(names: Iterator[bytes], recipe: Recipe) -> Any:
    return recipe[0](names, *recipe[1:])


def _is_data(x: Any) -> bool:
    return type(x) in NUMBERS or type(x) is list or hasattr(type(x), "__array__")


def _recipe(x: Any, varying: Sequence[int], inputs: list[Array]) -> Recipe:
    """Describes a leaf, and appends the arrays that it puts in."""
    if type(x) is np.ndarray:
        array, literal = dense(x), False
    elif type(x) is Tensor:
        array, literal = x._data(), x._literal
    elif isinstance(x, Variable):
        if x.context is not current_context():
            raise InvalidError(f'"{x.name}" belongs to another context')
        return _make_variable, x.name
    elif isinstance(x, IndexedSlices):
        parts = _recipe(x.values, (0,), inputs), _recipe(x.indices, (0,), inputs)
        return _make_slices, *parts, x.rows
    elif _is_data(x):
        array, literal = dense(x), type(x) in NUMBERS or type(x) is list
    else:
        return _make_static, type(x), x
    inputs.append(array)
    shape: Any = array.shape
    if varying:
        rank = array.ndim
        shape = tuple(
            [None if i in varying or i - rank in varying else shape[i] for i in range(rank)]
        )
    return _make_tensor, array.dtype, shape, literal


def _as_tensor(x: Any) -> Any:
    """A leaf of the arguments of a function that runs inside another trace, or eagerly."""
    return x if isinstance(x, Operand) or not _is_data(x) else tensor(handle(x))


# ---- Programs


class Run(Owner):
    """The scratch memory for one call at a time."""

    def __init__(self, context: Context, program: Program) -> None:
        super().__init__("run")
        context._check(lib.gy_run_new(program._pointer, self._box))
        self.watch = Watch("run", self._pointer)
        self.tensors = ffi.new("gy_tensor[]", len(program.names))
        self.shapes: list[Any] = [None] * len(program.names)
        self.count = ffi.new("int64_t *")

    def call(self, context: Context, names: list[bytes], inputs: list[Array]) -> list[Array]:
        with self._busy:
            run, status = self._pointer, 0
            for i, array in enumerate(inputs):
                if array.shape != self.shapes[i]:
                    self.tensors[i], self.shapes[i] = c_tensor(array), array.shape
                bound = self.tensors[i]
                bound.data = ffi.from_buffer(array)
                status = status or lib.gy_run_bind(run, names[i], bound)
            status = status or self.watch.call(lib.gy_run_call, run)
            if status:
                context._check(status, lib.gy_run_message(run))
            fields = lib.gy_run_outputs(run, self.count)
            return [copy_of(fields[i].tensor) for i in range(self.count[0])]


class Program(Owner):
    """A compiled function. It does not keep its Context alive, which is its key in a weak cache."""

    def __init__(
        self,
        context: Context,
        body: Callable[[Iterator[bytes]], Nest],
        inputs: int,
        **settings: bool,
    ) -> None:
        super().__init__("program")
        self.names = [str(i).encode() for i in range(inputs)]
        self._kept: list[Any] = []
        self._readers: list[Callable[[Iterator[Array]], Any]] = []
        self._structure: Structure = None
        own = OwnTrace(context, **settings)
        try:
            trace = Trace(context, own._pointer, self._kept)
            outputs = in_scopes(trace, lambda: self._outputs(body(iter(self.names))))
            trace.check()
            context._check(lib.gy_compile(trace.pointer, outputs, ffi.NULL, self._box))
        finally:
            own._close()
        self._idle: list[Run] = []

    def _outputs(self, result: Nest) -> Handle:
        leaves: list[Any] = []
        values: list[Handle] = []
        self._structure = flatten(result, leaves)
        self._readers = [_reader(leaf, values) for leaf in leaves]
        return tuple_of(values)

    def call(self, context: Context, inputs: list[Array]) -> Nest:
        try:
            run = self._idle.pop()
        except IndexError:
            run = Run(context, self)
        try:
            arrays = iter(run.call(context, self.names, inputs))
        finally:
            self._idle.append(run)
        return fill(self._structure, iter([read(arrays) for read in self._readers]))


def _reader(x: Any, values: list[Handle]) -> Callable[[Iterator[Array]], Any]:
    """Appends the outputs for a leaf of the result, and returns what makes it from their data."""
    if isinstance(x, IndexedSlices):
        parts = [_reader(part, values) for part in (x.values, x.indices, x.rows)]

        def read(arrays: Iterator[Array]) -> IndexedSlices:
            entries, indices, rows = (part(arrays) for part in parts)
            return IndexedSlices._of(entries, indices, None if rows is None else int(rows))

        return read
    if x is None or isinstance(x, str):
        return lambda arrays: x
    if isinstance(x, ArrayHandle):
        raise InvalidError("a compiled function cannot return a TensorArray; return its stack()")
    values.append(handle(x))
    literal = lib.gy_is_literal(values[-1])
    return lambda arrays: Tensor(next(arrays), literal)


# ---- Functions


class Function:
    """What `function` returns."""

    def __init__(self, f: Callable[..., Any], **settings: Unpack[Settings]) -> None:
        if unknown := settings.keys() - Settings.__optional_keys__:
            raise TypeError(f"function() has no option {unknown.pop()!r}")
        functools.update_wrapper(self, f, updated=())
        self._f, self._settings = f, settings
        self._mode = {key: bool(settings.get(key)) for key in ("training", "check_numerics")}
        self._eager = settings.get("eager", False)
        self._programs: weakref.WeakKeyDictionary[Context, dict[Any, Program]]
        self._programs = weakref.WeakKeyDictionary()

        static, varying = settings.get("static", ()), settings.get("varying", ())
        listed = [static] if isinstance(static, str | int) else static
        self._static = {alias for name in listed for alias in self._aliases(name)}
        by_name = varying if isinstance(varying, Mapping) else {}
        self._varying = {a: _axes(by_name[name]) for name in by_name for a in self._aliases(name)}
        self._always_varying = () if isinstance(varying, Mapping) else _axes(varying)

    def _aliases(self, argument: str | int) -> list[str | int]:
        """The position and the keyword by which an argument may be given."""
        parameters = inspect.signature(self._f).parameters.values()
        kinds = {p.kind for p in parameters}
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if isinstance(argument, int):
            if 0 <= argument < len(names):
                return [argument, names[argument]]
            known = argument >= 0 and inspect.Parameter.VAR_POSITIONAL in kinds
        elif argument in names:
            return [names.index(argument), argument]
        else:
            keywords = [p.name for p in parameters if p.kind == p.KEYWORD_ONLY]
            known = argument in keywords or inspect.Parameter.VAR_KEYWORD in kinds
        if not known:
            raise InvalidError(f"the function has no argument {argument!r}")
        return [argument]

    def __get__(self, instance: Any, owner: type | None = None) -> Function:
        """As a method, it keeps its programs in the instance, and they go with that."""
        if instance is None:
            return self
        key = f"_gyre_function_{id(self)}"
        method: Function | None = vars(instance).get(key)
        if method is None or getattr(method._f, "__self__", None) is not instance:
            method = vars(instance)[key] = Function(self._f.__get__(instance), **self._settings)
        return method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.trace is not None:
            if self._mode["training"] and not is_training():
                raise InvalidError("a function with training=True is called in a step without it")
            return self._inline(args, kwargs)
        context = current_context()
        if self._eager:
            return eager_step(context, lambda: self._inline(args, kwargs), **self._mode)
        inputs: list[Array] = []
        return self._program(context, args, kwargs, inputs).call(context, inputs)

    def text(self, *args: Any, **kwargs: Any) -> str:
        """The optimised program for such arguments, for people to read."""
        return self._print(lib.GY_FORMAT_TEXT, args, kwargs)

    def graphviz(self, *args: Any, **kwargs: Any) -> str:
        """The same, in Graphviz's language."""
        return self._print(lib.GY_FORMAT_GRAPHVIZ, args, kwargs)

    def _print(self, form: int, args: Any, kwargs: Any) -> str:
        program = self._program(current_context(), args, kwargs, [])
        return printed(lambda *into: lib.gy_program_print(program._pointer, form, *into))

    def _inline(self, args: Any, kwargs: Any) -> Any:
        def convert(name: str | int, nest: Nest) -> Nest:
            return nest if name in self._static else map_leaves(_as_tensor, nest, data=True)

        result = self._f(
            *[convert(*item) for item in enumerate(args)],
            **{name: convert(name, nest) for name, nest in kwargs.items()},
        )
        return map_leaves(lambda x: x.read() if isinstance(x, Variable) else _as_tensor(x), result)

    def _program(self, context: Context, args: Any, kwargs: Any, inputs: list[Array]) -> Program:
        described = []
        for name, nest in [*enumerate(args), *kwargs.items()]:
            leaves: list[Any] = []
            if name in self._static:
                structure = flatten(nest, leaves)
                recipes = [(_make_static, type(x), x) for x in leaves]
            else:
                structure = flatten(nest, leaves, True)
                varying = self._varying.get(name, self._always_varying)
                recipes = [_recipe(x, varying, inputs) for x in leaves]
            described.append((name, structure, *recipes))

        key = state.scopes, *described
        programs = self._programs.get(context)
        if programs is None:
            programs = self._programs.setdefault(context, {})
        try:
            program = programs.get(key)
        except TypeError as error:
            raise TypeError(f"an argument must be data, a nest or hashable: {error}") from None
        if program is None:
            body = functools.partial(self._trace, described)
            program = programs[key] = Program(context, body, len(inputs), **self._mode)
        return program

    def _trace(self, described: list[Any], names: Iterator[bytes]) -> Nest:
        given = {
            name: fill(structure, iter([_make(names, recipe) for recipe in recipes]))
            for name, structure, *recipes in described
        }
        args = [given.pop(i) for i in list(given) if isinstance(i, int)]
        return self._f(*args, **given)


def _axes(axes: VaryingAxes) -> tuple[int, ...]:
    listed = tuple(axes) if isinstance(axes, Sequence) else (axes,)
    if any(type(axis) is not int for axis in listed):
        raise TypeError(f"varying takes axes, or a dict from arguments to axes, not {axes!r}")
    return listed


@overload
def function(f: Callable[..., Any], /, **settings: Unpack[Settings]) -> Function: ...
@overload
def function(**settings: Unpack[Settings]) -> Callable[[Callable[..., Any]], Function]: ...
def function(f: Callable[..., Any] | None = None, /, **settings: Unpack[Settings]) -> Any:
    """Compiles f, once for each structure, types and shapes of its arguments. Also a decorator.

    Numbers, arrays and tensors are inputs of the program. Variables count by identity and anything
    else by equality. Arrays that f captures are copied when it is traced. A call is a transaction:
    if it fails, no variable has changed. Inside another trace, f just runs there.

    varying: the axes whose sizes may differ between calls without another compilation: for all
        arguments, or as a dict by name or position, such as {"x": (0, 1), "lengths": 0}.
    static: the arguments whose numbers are to stay Python's, with a program for each value.
    training: turns on dropout and the updates of batch norm.
    check_numerics: fails at the first op that computes a NaN or an infinity.
    eager: runs f itself on each call, as one step, for debugging.
    """
    return functools.partial(Function, **settings) if f is None else Function(f, **settings)
