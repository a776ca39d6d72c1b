"""Compiled functions: a program for each kind of arguments, traced when it is first needed."""

from __future__ import annotations

import copy
import functools
import importlib
import inspect
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any, Self, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from ._attributes import Guarded
from ._cache import NO_MATCH, Cache, Entry, Pattern
from ._context import Context, current_context, state
from ._convert import CODES, DTYPES, NUMBERS, Array, Path, check_keywords, dense, is_number_list
from ._errors import InvalidError, NoConstructor
from ._home import Home
from ._native import lib, match
from ._nest import CONTAINERS, Nest, Record, container, flatten, map_leaves, parts_of
from ._operand import check_thread, differentiating, is_data
from ._program import Export, OutOfDate, Program
from ._trace import Habit, Trace, eager_step, habitual_step, is_training, training_mode
from ._values import KNOWN, IndexedSlices, Operand, Tensor, handle, tensor
from ._variables import Variable

__all__ = ["Function", "function"]

VaryingAxes: TypeAlias = int | Sequence[int]

# What a program depends on in an argument: a function that makes the argument while
# tracing, and that function's hashable arguments.
Recipe: TypeAlias = tuple[Any, ...]

_NUMERIC = {dtype for dtype in CODES if dtype.kind != "b"}


class Settings(TypedDict, total=False):
    varying: VaryingAxes | Mapping[str | int, VaryingAxes]
    static: str | int | Iterable[str | int]
    training: bool | None
    check_numerics: bool
    eager: bool
    native: bool


# ---- Arguments


def _make_nest(program: Program, kind: Any, keys: Any, *parts: Recipe) -> Nest:
    return container(kind, keys, [_make(program, part) for part in parts])


def _make_slices(program: Program, values: Recipe, indices: Recipe, rows: Any) -> Operand:
    return IndexedSlices(_make(program, values), _make(program, indices), rows)


def _make_variable(program: Program, address: int) -> Variable:
    variable: Variable | None = current_context()._variables.get(address)
    if variable is None:
        raise InvalidError("a variable among the arguments belongs to another context")
    return variable


def _make_referent(program: Program, reference: weakref.ref[Any]) -> Any:
    return reference()


def _make_float(program: Program, kind: type, digits: str) -> Any:
    """As text, because 0.0 equals -0.0 and NaN does not equal itself."""
    return kind(float.fromhex(digits))


def _make_static(program: Program, kind: type, value: Any) -> Any:
    return value


def _make(program: Program, recipe: Recipe) -> Any:
    return recipe[0](program, *recipe[1:])


def _is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


def _is_settings(x: Any) -> bool:
    """Whether x is a hashable dataclass without arrays or tensors. Its numbers are then likely
    sizes and rates that Python needs, so it is fixed like any other hashable argument."""
    if isinstance(x, CONTAINERS) or parts_of(x) is None:
        return False
    leaves: list[Any] = []
    flatten(x, leaves, data=True)
    has_arrays = any(isinstance(leaf, np.ndarray | Tensor | IndexedSlices) for leaf in leaves)
    return not has_arrays and _is_hashable(x)


def _recipe(x: Any, varying: Sequence[int] | None, inputs: list[Array]) -> Recipe:
    """Describes a nest, and appends the arrays that it puts in. Without `varying`, it is static."""
    kind, literal = type(x), False
    if kind is np.ndarray and varying is not None:
        array = x if x.flags.carray and x.dtype in _NUMERIC else dense(x)
    elif kind is Tensor and varying is not None:
        array, literal = x._data(), x._literal
    elif isinstance(x, CONTAINERS) and (
        kind is not list or varying is None or not is_number_list(x)
    ):
        keys, items = (tuple(x), x.values()) if isinstance(x, dict) else (None, x)
        parts = [_make_nest, kind, keys]
        for item in items:
            parts.append(_recipe(item, varying, inputs))
        return tuple(parts)
    elif isinstance(x, Variable):
        return _make_variable, x._address
    elif (
        kind is not list
        and (record := parts_of(x))
        and not (_is_hashable(x) if varying is None else _is_settings(x))
    ):
        return _make_nest, *record[:2], *[_recipe(item, varying, inputs) for item in record[2]]
    elif varying is None or not is_data(x):
        if kind is float or isinstance(x, np.floating):
            return _make_float, kind, float(x).hex()
        if kind.__weakrefoffset__ and kind.__eq__ is object.__eq__ and isinstance(x, Hashable):
            return _make_referent, weakref.ref(
                x
            )  # such as a lambda, which its program must not keep
        return _make_static, kind, x
    elif isinstance(x, IndexedSlices):
        return (
            _make_slices,
            _recipe(x.values, (0,), inputs),
            _recipe(x.indices, (0,), inputs),
            x.rows,
        )
    else:
        array, literal = dense(x), kind in NUMBERS or kind is list
    inputs.append(array)
    if not varying:
        return Program.input, array.dtype, array.shape, literal
    sizes: list[int | None] = [*array.shape]
    for axis in varying:
        if -len(sizes) <= axis < len(sizes):
            sizes[axis] = None
    return Program.input, array.dtype, tuple(sizes), literal


def _leaves(recipes: Iterable[Recipe], maker: Callable[..., Any]) -> Iterator[Any]:
    """What the leaves of that kind are made from."""
    for recipe in recipes:
        if recipe[0] is _make_nest:
            yield from _leaves(recipe[3:], maker)
        elif recipe[0] is maker:
            yield recipe[1]


def _input_paths(recipe: Recipe, path: str) -> Iterator[str]:
    """A name for each array that the recipe puts in, in order."""
    if recipe[0] is _make_nest:
        keys, parts = recipe[2], recipe[3:]
        for key, part in zip(keys or range(len(parts)), parts):
            yield from _input_paths(part, f"{path}/{key}")
    elif recipe[0] is _make_slices:
        yield from (f"{path}/values", f"{path}/indices")
    elif recipe[0] is Program.input:
        yield path


def _as_tensor(x: Any) -> Any:
    """A leaf of the arguments of a function that runs inside another trace, or eagerly."""
    return x if isinstance(x, Operand) or not is_data(x) else tensor(handle(x))


# ---- The same arguments as last time, which `match` can tell without a recipe


def _is_all_literals(recipe: Recipe) -> bool:
    if recipe[0] is _make_nest:
        return all(map(_is_all_literals, recipe[3:]))
    return recipe[0] is Program.input and recipe[-1]


def _pattern(recipe: Recipe) -> Pattern:
    if recipe[0] is _make_nest:
        _, kind, keys, *parts = recipe
        if type(kind) is Record:
            return ()  # `match` knows no dataclasses
        if kind is list and _is_all_literals(recipe):
            return ()  # with numbers in their place, it would be one array
        patterns = map(_pattern, parts)
        return kind, tuple(patterns if keys is None else chain(*zip(keys, patterns)))
    if recipe[0] is _make_referent:
        return (recipe[1](),)
    if recipe[0] is _make_static:  # the same object may have another value by now
        kind, value = recipe[1:]
        is_constant = kind in (str, bytes, int, bool) or kind.__eq__ is object.__eq__
        return (value,) if is_constant or value is None else ()
    return (DTYPES[CODES[recipe[1]]], *recipe[2:]) if recipe[0] is Program.input else ()


def _as_array(x: Any, pattern: Pattern) -> Array | None:
    """For a Python number, or a result of eager ops that has no array yet."""
    literal = pattern[-1]
    if type(x) is Tensor:
        return x._data() if x._literal == literal and x._kept else None
    return np.asarray(x) if literal and type(x) in NUMBERS else None


def _whole_pattern(recipes: list[Recipe], keywords: tuple[str, ...]) -> Pattern:
    """Of (state.visit, state.scopes, args, kwargs)."""
    count = len(recipes) - len(keywords)
    parts = (
        _recipe(state.scopes, None, []),
        (_make_nest, tuple, None, *recipes[:count]),
        (_make_nest, dict, keywords, *recipes[count:]),
    )
    visit = (tuple, tuple((part,) for part in state.visit)) if state.visit else (None,)
    return tuple, (visit, *map(_pattern, parts))


class _Methods:
    """The compiled methods of one instance. A copy of it compiles its own programs, but its
    methods keep their homes, and so their weights."""

    def __init__(self, instance: Any, homes: dict[str, Home]) -> None:
        self.instance = instance
        self.homes = homes
        self.bound: dict[Function, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, (None, self.homes)


def _rebuilt(f: Callable[..., Any], settings: Settings, home: Home) -> Function:
    return object.__new__(Function)._wrap(f, settings, home)


def _imported(module: str, name: str, home: Home) -> Function:
    """A module's function. In another process that has no weights yet, so they come along."""
    found: Function = getattr(importlib.import_module(module), name)
    return _rebuilt(found._f, found._settings, home) if home.has_weights_from_afar else found


# ---- Functions


class Function(NoConstructor, Guarded):
    """What `function` returns."""

    _made_by = "gy.function"

    def _wrap(self, f: Callable[..., Any], settings: Settings, home: Home) -> Self:
        check_keywords("function", settings, Settings)
        functools.update_wrapper(self, f, updated=())
        self._f, self._settings, self._home = f, settings, home
        self._training, self._habit = settings.get("training"), Habit()
        self._mode = {"check_numerics": bool(settings.get("check_numerics"))}
        self._eager = settings.get("eager", False)
        self._programs: weakref.WeakKeyDictionary[Context, Cache] = weakref.WeakKeyDictionary()

        static, varying = settings.get("static", ()), settings.get("varying", ())
        self._usual_axes = () if isinstance(varying, Mapping) else _axes(varying)
        self._axes: dict[str | int, Sequence[int] | None] = {}  # None for a static argument
        for name, axes in varying.items() if isinstance(varying, Mapping) else ():
            self._axes |= dict.fromkeys(self._aliases(name), _axes(axes))
        for name in [static] if isinstance(static, str | int) else static:
            self._axes |= dict.fromkeys(self._aliases(name))
        return self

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
        if not hasattr(instance, "__dict__"):
            raise TypeError("a compiled method needs an instance with a __dict__ for its programs")
        methods: _Methods | None = vars(instance).get("_gyre_methods")
        if methods is None or methods.instance is not instance:
            homes = dict(methods.homes) if methods else {}
            methods = vars(instance)["_gyre_methods"] = _Methods(instance, homes)
        if self not in methods.bound:
            home = methods.homes.setdefault(getattr(self, "__qualname__", ""), Home())
            methods.bound[self] = _rebuilt(self._f.__get__(instance), self._settings, home)
        return methods.bound[self]

    def __copy__(self) -> Function:
        return self if self._is_modules() else _rebuilt(self._f, self._settings, self._home)

    def __deepcopy__(self, memo: dict[int, Any]) -> Function:
        if self._is_modules():
            return self
        return _rebuilt(copy.deepcopy(self._f, memo), self._settings, self._home)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without its programs, but with its weights."""
        if self._is_modules():
            return _imported, (self.__module__, vars(self)["__qualname__"], self._home)
        return _rebuilt, (self._f, self._settings, self._home)

    def _is_modules(self) -> bool:
        name = getattr(self, "__qualname__", "")
        return getattr(sys.modules.get(self.__module__), name, None) is self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if state.trace is not None:
            self._home.check_inlined(state.trace.context)
            return self._call_inside(state.trace, args, kwargs)
        if differentiating:
            map_leaves(check_thread, (args, kwargs))
        context = self._home.choose()
        if self._eager:
            return self._call_eagerly(context, functools.partial(self._inline, args, kwargs))
        try:
            programs = self._programs.get(context)
            if programs and programs.era == context._era:
                pattern, program = programs.latest
                given = state.visit, state.scopes, args, kwargs
                found = match(KNOWN, pattern, given, _as_array)
                if found is not None:
                    return program.call(context, found)
            inputs: list[Array] = []
            return self._program(context, args, kwargs, inputs).call(context, inputs)
        except OutOfDate:
            pass
        return self._call_renewed(context, args, kwargs)

    def _call_inside(self, trace: Trace, args: Any, kwargs: Any) -> Any:
        """It is a part of another step, for which its own settings still count."""
        if self._training and not is_training():
            raise InvalidError("a function with training=True is called in a step without it")
        with ExitStack() as restoring:
            if self._training is not None:
                restoring.enter_context(training_mode(trace, self._training))
            if self._mode["check_numerics"]:
                before = lib.gy_trace_set_check_numerics(trace.pointer, True)
                restoring.callback(lib.gy_trace_set_check_numerics, trace.pointer, before)
            return self._inline(args, kwargs)

    def _call_eagerly(self, context: Context, body: Callable[[], Any]) -> Any:
        if self._training is None:
            return habitual_step(context, body, self._habit, **self._mode)
        return eager_step(context, body, self._training, **self._mode)

    def _call_renewed(self, context: Context, args: Any, kwargs: Any) -> Any:
        inputs: list[Array] = []
        try:
            return self._program(context, args, kwargs, inputs, renew=True).call(context, inputs)
        except OutOfDate:
            raise InvalidError(
                "the function freezes, thaws or bounds a variable after updating it; do that "
                "between its calls"
            ) from None

    def text(self, /, *args: Any, **kwargs: Any) -> str:
        """The optimised program for such arguments, for people to read."""
        return self._print(lib.GY_FORMAT_TEXT, args, kwargs)

    def graphviz(self, /, *args: Any, **kwargs: Any) -> str:
        """The same, in Graphviz's language."""
        return self._print(lib.GY_FORMAT_GRAPHVIZ, args, kwargs)

    def plan(self, /, *args: Any, **kwargs: Any) -> str:
        """The steps that the program takes for such arguments, with its fusion and its threads."""
        return self._print(lib.GY_FORMAT_PLAN, args, kwargs)

    def export(self, path: Path, /, *args: Any, **kwargs: Any) -> None:
        """Writes the program for such arguments as `path`.c and `path`.h, which need only libc.

        The arguments' sizes are the bounds of their varying axes. Variables keep their present
        values: nothing is run.
        """
        context = self._home.choose()
        self._exported(context, args, kwargs).write(context, path)

    def export_onnx(self, path: Path, /, *args: Any, **kwargs: Any) -> None:
        """Writes the program for such arguments as an ONNX model, with inputs named after them.

        Varying axes take any size. Variables keep their present values, and one that the function
        assigns becomes an input "state/NAME" and an output "next_state/NAME". Nothing is run.
        """
        context = self._home.choose()
        self._exported(context, args, kwargs).write_onnx(context, path)

    def _exported(self, context: Context, args: Any, kwargs: Any) -> Export:
        inputs: list[Array] = []
        recipes = self._recipes(args, kwargs, inputs)
        names = [*(self._aliases(position)[-1] for position in range(len(args))), *kwargs]
        paths = [p for name, recipe in zip(names, recipes) for p in _input_paths(recipe, str(name))]
        body = functools.partial(self._trace, [*kwargs], recipes)
        return Export(context, body, [*zip(paths, inputs)], self._training, **self._mode)

    def _print(self, form: int, args: Any, kwargs: Any) -> str:
        return self._program(self._home.choose(), args, kwargs, [], renew=True).print(form)

    def _inline(self, args: Any, kwargs: Any) -> Any:
        def convert(name: str | int, nest: Nest) -> Nest:
            is_static = self._axes.get(name, ()) is None
            return nest if is_static else map_leaves(_as_tensor, nest, True, _is_settings)

        given = [convert(*item) for item in enumerate(args)]
        named = {name: convert(name, nest) for name, nest in kwargs.items()}
        with self._home.tracing((given, named)):
            result = self._f(*given, **named)
            return map_leaves(
                lambda x: x.read() if isinstance(x, Variable) else _as_tensor(x), result
            )

    def _recipes(self, args: Any, kwargs: Any, inputs: list[Array]) -> list[Recipe]:
        axes, usual = self._axes.get, self._usual_axes
        described = []
        for position, nest in enumerate(args):
            described.append(_recipe(nest, axes(position, usual), inputs))
        for name in kwargs:
            described.append(_recipe(kwargs[name], axes(name, usual), inputs))
        return described

    def _program(
        self, context: Context, args: Any, kwargs: Any, inputs: list[Array], renew: bool = False
    ) -> Program:
        """With `renew`, one that is out of date is replaced."""
        recipes = self._recipes(args, kwargs, inputs)
        key = (state.visit, state.scopes, tuple(kwargs), *recipes)
        programs = self._programs.get(context) or self._programs.setdefault(context, Cache())
        try:
            entry = programs.get(key)
        except TypeError as error:
            raise TypeError(f"an argument must be data, a nest or hashable: {error}") from None
        era, outdated = context._era, None
        if (
            entry
            and entry.era != era
            and not self._home.still_means(context, entry.program.meanings)
        ):
            entry = None
        if entry and renew and not entry.program.is_current():
            outdated, entry = entry.program, None

        if entry is None:
            body = functools.partial(self._trace, [*kwargs], recipes)
            entry = Entry(self._successor(context, body, outdated), None, era)
            referents = [reference() for reference in _leaves(recipes, _make_referent)]
            if not referents:
                entry.pattern = _whole_pattern(recipes, tuple(kwargs))
            variables = (context._variables[at] for at in _leaves(recipes, _make_variable))
            needed = [*referents, *(v for v in variables if v._is_temporary)]
            programs.add(key, entry, [*needed, state.visit[0]()] if state.visit else needed)
            programs.latest = (entry.pattern, entry.program) if entry.pattern else NO_MATCH
        else:
            pattern = entry.pattern or _whole_pattern(recipes, tuple(kwargs))
            programs.latest = pattern, entry.program
        programs.era = entry.era = era
        return entry.program

    def _successor(
        self, context: Context, body: Callable[[Program], Nest], outdated: Program | None
    ) -> Program:
        """Freezing and thawing by turns, as in training a GAN, needs only two programs."""
        program = outdated.previous if outdated else None
        if program is None or not program.is_current():
            native = self._settings.get("native")
            program = Program(context, body, native, self._training, **self._mode)
        if outdated:
            outdated.previous, program.previous = None, outdated
        return program

    def _trace(self, keywords: list[str], recipes: list[Recipe], program: Program) -> Nest:
        given = [_make(program, recipe) for recipe in recipes]
        count = len(given) - len(keywords)
        with self._home.tracing(given) as program.meanings:
            return self._f(*given[:count], **dict(zip(keywords, given[count:])))


def _axes(axes: VaryingAxes) -> tuple[int, ...]:
    listed = tuple(axes) if isinstance(axes, Sequence) else (axes,)
    if any(type(axis) is not int for axis in listed):
        raise TypeError(f"varying takes axes, or a dict from arguments to axes, not {axes!r}")
    return listed


@overload
def function(f: Callable[..., Any], /, **settings: Unpack[Settings]) -> Function: ...
@overload
def function(**settings: Unpack[Settings]) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    f: Callable[..., Any] | None = None, /, **settings: Unpack[Settings]
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compiles f, once for each structure, types and shapes of its arguments. Also a decorator.

    Numbers, arrays and tensors are inputs of the program. Variables count by identity and anything
    else by equality. Reordering a dict's keys, or passing an argument by keyword instead of
    position, compiles again. A hashable dataclass that holds no array or tensor counts as settings:
    it is fixed, and its numbers stay Python's. A TensorArray cannot be an argument or a result.
    Arrays that f captures are copied when it is traced.

    A call is a transaction: if it fails, no variable has changed. It fails even if f catches the
    op's error. A later call never overwrites a result. Inside another trace, f just runs there. It
    is traced again if a variable that it could train is frozen, thawed or given other bounds; do
    that between calls, not inside f.

    The function keeps its 64 latest programs, and the scratch memory of 12. A program is dropped
    when a lambda or an unnamed variable among its arguments is collected. Switching between
    programs, or passing a variable, adds a few microseconds to a call.

    A function that is defined inside `with context:` keeps that context, on any thread and after
    the block ends. While the block is open, or if the function was defined outside any, a `with`
    around the call takes precedence, as does a replica's context. With neither, the function runs
    in the context that has its weights, and raises an error if that is ambiguous or gone.

    A copy of the function shares its weights, and a pickle carries a copy of them.

    varying: the axes whose sizes may differ between calls without another compilation: for all
        arguments, or as a dict by name or position, such as {"x": (0, 1), "lengths": 0}.
    static: the arguments whose numbers are to stay Python's, with a program for each value.
    training: turns dropout and the updates of batch norm on or off. By default they are on if f
        updates weights; to find that out, f may be run once more.
    check_numerics: fails at the first op that computes a NaN or an infinity.
    eager: runs f itself on each call, as one step, for debugging.
    native: True fails where there can be no machine code, and False interprets the program.
    """
    if f is None:
        return functools.partial(function, **settings)
    return _rebuilt(f, settings, Home())
