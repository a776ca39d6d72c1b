"""Names the argument that is to blame when a public function fails in the midst of the package.

Checking every argument of every call would cost more than a small op does, and would refuse much
that works, such as an array in place of a list. So a call is simply made. Only if Python, NumPy or
cffi then raises something are the arguments held against their annotations; if one does not fit,
the error says so instead. If all fit, the fault is ours or a callback's, and its error stands.

What is only stored for later would fail far from its cause, so that is checked beforehand.
"""

import collections.abc as abc
import functools
import inspect
import opcode
import operator
import os
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._errors import Error, InvalidError
from ._operand import Operand, TensorLike

_LISTED = list, tuple, np.ndarray

# ---- Annotations


def _converts(convert: Callable[[Any], Any], x: Any) -> bool:
    try:
        convert(x)
    except Exception:
        return isinstance(x, Operand) and not x.ndim and x.dtype.kind in "iu"  # it is being traced
    return True


def _is_union(hint: Any) -> bool:
    return typing.get_origin(hint) in (typing.Union, types.UnionType)


def _includes(hint: Any, alias: Any) -> bool:
    """Whether it is the alias, or a union with that in it."""
    return _is_union(hint) and {*(typing.get_args(alias) or [alias])} <= {*typing.get_args(hint)}


def _is_collection(x: Any, sized: bool) -> bool:
    if isinstance(x, Operand | np.ndarray):
        return x.ndim > 0
    if isinstance(x, str | bytes):
        return False
    if sized:  # or anything else that has a length and can be indexed
        return hasattr(x, "__len__") and hasattr(x, "__getitem__") and not isinstance(x, dict)
    return isinstance(x, abc.Iterable)


def fits(x: Any, hint: Any) -> bool:
    """Whether x may be meant by the annotation. What is unknown here passes, and so does data,
    whose conversion has errors of its own."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is DTypeLike or _includes(hint, DTypeLike):
        return _converts(np.dtype, x) and not isinstance(x, Operand)
    if _is_union(hint):
        return _includes(hint, TensorLike) or any(fits(x, part) for part in parts)
    if origin is typing.Literal:
        return isinstance(x, str | int) and x in parts
    if hint is bool:
        return isinstance(x, bool | np.bool_ | int) and x in (0, 1)
    if hint is int:
        return _converts(lambda n: np.int64(operator.index(n)), x)
    if hint is float:
        return not isinstance(x, str | bytes) and _converts(float, x)
    if origin is abc.Callable:
        return callable(x)
    if origin in (abc.Mapping, dict):
        pairs = x.items() if isinstance(x, abc.Mapping) and parts else ()
        return isinstance(x, abc.Mapping) and all(all(map(fits, pair, parts)) for pair in pairs)
    if origin in (abc.Sequence, abc.Iterable, list, tuple):
        if not _is_collection(x, origin is not abc.Iterable):
            return False
        # A tensor may have no data, but all its items are numbers. Other things may be used up.
        items = [0] if isinstance(x, Operand) else x if isinstance(x, _LISTED) else ()
        return origin is tuple or not parts or all(fits(item, parts[0]) for item in items)
    is_class = isinstance(origin, type) and origin is not Any
    return not is_class or getattr(origin, "_is_protocol", False) or isinstance(x, origin)


_WORDS: dict[Any, str] = {
    int: "an integer", float: "a number", bool: "True or False", str: "a string", bytes: "bytes",
    type(None): "None", abc.Callable: "a function", os.PathLike: "a Path", Operand: "a tensor",
    Any: "anything",
}  # fmt: skip


def described(hint: Any) -> str:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is DTypeLike or _includes(hint, DTypeLike):
        return "a type such as gy.float32"
    if _includes(hint, TensorLike):
        return "a tensor"
    if _is_union(hint) or origin is typing.Literal:
        words = [*dict.fromkeys(map(described if _is_union(hint) else repr, parts))]
        return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
    if origin in (abc.Mapping, dict) and parts:
        return f"a dict from {described(parts[0])} to {described(parts[1])}"
    if origin in (abc.Sequence, abc.Iterable, list) and parts and parts[0] is not Any:
        return f"a sequence in which each is {described(parts[0])}"
    if origin in (abc.Sequence, abc.Iterable, list, tuple):
        return "a sequence"
    name = getattr(origin, "__name__", "other value")
    return _WORDS.get(origin) or f"{'an' if name[0] in 'AEIOUo' else 'a'} {name}"


def _is_function(hint: Any) -> bool:
    parts = typing.get_args(hint) if _is_union(hint) else (hint,)
    return all((typing.get_origin(p) or p) in (abc.Callable, type(None)) for p in parts)


def _is_too_large(x: Any) -> bool:
    items = x if isinstance(x, list | tuple) else [x]
    return any(type(item) is int and not -(2**63) <= item < 2**63 for item in items)


# ---- Calls


def _is_raw(error: BaseException) -> bool:
    """False if the package raised it on purpose, or if it passed through the user's code."""
    entry, on_purpose = error.__traceback__, False
    while entry:
        frame = entry.tb_frame
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in (__package__, "numpy") and package not in sys.stdlib_module_names:
            return False
        instruction = frame.f_code.co_code[entry.tb_lasti]
        on_purpose = package == __package__ and instruction == opcode.opmap["RAISE_VARARGS"]
        entry = entry.tb_next
    return not on_purpose


class _Parameters:
    """Those of one function. They are read on first need, which keeps the import short."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._signature = inspect.signature(function)
        self._hints = typing.get_type_hints(function)

    @functools.cached_property
    def may_take_functions(self) -> bool:
        return any(
            typing.get_origin(hint) is typing.Unpack or _is_function(hint)
            for name, hint in self._hints.items()
            if name != "return"
        )

    def _given(self, args: Any, kwargs: Any) -> Iterator[tuple[str, Any, Any]]:
        """The name, the value and the annotation of each argument."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:  # Python's own message is the best one
            return
        for name, value in bound.arguments.items():
            kind, hint = self._signature.parameters[name].kind, self._hints.get(name, Any)
            if kind is inspect.Parameter.VAR_POSITIONAL:
                yield from ((f"each of {name}", item, hint) for item in value)
            elif kind is not inspect.Parameter.VAR_KEYWORD:
                yield name, value, hint
            elif typing.get_origin(hint) is typing.Unpack:
                hints = _keywords(*typing.get_args(hint))
                yield from ((key, x, hints[key]) for key, x in value.items() if key in hints)

    def check(self, args: Any, kwargs: Any, only: Callable[[Any], bool] | None = None) -> None:
        """`only` is given for a check beforehand. None is blamed last, since it often works."""
        if only is _is_function and not self.may_take_functions:
            return
        for name, value, hint in sorted(self._given(args, kwargs), key=lambda row: row[1] is None):
            if (only and (not only(hint) or self._may_work(name, value, hint))) or fits(
                value, hint
            ):
                continue
            if _is_too_large(value) and fits(0 if type(value) is int else [0], hint):
                raise InvalidError(f"{self._name}: {name} is too large: {value!r:.60}") from None
            wanted = described(hint)
            raise TypeError(f"{self._name}: {name} must be {wanted}, not {value!r:.60}") from None

    def _may_work(self, name: str, value: Any, hint: Any) -> bool:
        """An option among `**keywords` takes None for its default, a switch takes whatever is true
        or false, and what is only listed once may be an iterator."""
        if hint in (bool, bool | None):
            return _converts(bool, value)
        is_option = name not in self._signature.parameters
        return isinstance(value, abc.Iterator | abc.MappingView) or (is_option and value is None)


_keywords = functools.cache(typing.get_type_hints)


def _allows_function(hint: Any) -> bool:
    """For an annotation that may still be text."""
    if isinstance(hint, str):
        return "Callable" in hint
    parts = typing.get_args(hint) if _is_union(hint) else (hint,)
    return any(typing.get_origin(part) is abc.Callable for part in parts)


def _checked_beforehand(function: Callable[..., Any]) -> Callable[[Any], bool] | None:
    """Which annotations, if any. What makes a function or a cell only stores its arguments, and
    constructors and methods store their callbacks."""
    hints = function.__annotations__
    if _allows_function(hints.get("return")) or hints.get("return") == "Cell":
        return lambda hint: True
    if "." not in function.__qualname__ or hasattr(function, "__wrapped__"):
        return None
    stores = function.__name__ == "__init__" or any(map(_allows_function, hints.values()))
    return _is_function if stores else None


def _takes_only_data(function: Callable[..., Any]) -> bool:
    hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
    return all(hint is TensorLike or hint == "TensorLike" for hint in hints)


def checked(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The function with the checks that this module describes."""
    if _takes_only_data(function):  # these are the quickest ops, and would gain nothing
        return function
    parameters = functools.cache(lambda: _Parameters(function, name))
    beforehand = _checked_beforehand(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if beforehand:
            parameters().check(args, kwargs, beforehand)
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if not isinstance(error, Error) and _is_raw(error):
                parameters().check(args, kwargs)
            raise

    return call


def _check_methods(kind: type, is_public: bool) -> None:
    for name, member in [*vars(kind).items()]:
        function = member.__func__ if isinstance(member, classmethod) else member
        is_constructor = is_public and name == "__init__"
        if not inspect.isfunction(function) or (name.startswith("_") and not is_constructor):
            continue
        made = checked(function, kind.__name__ if is_constructor else name)
        setattr(kind, name, classmethod(made) if isinstance(member, classmethod) else made)


def check_public(names: dict[str, Any]) -> None:
    """Puts the checks around each public function of the package, and each method of its classes.
    A function is replaced in its own module too, since pickle looks for it there."""
    seen: set[type] = set()
    for name, x in [*names.items()]:
        if name.startswith("_") or not getattr(x, "__module__", "").startswith(f"{__package__}."):
            continue
        if inspect.isfunction(x):
            names[name] = checked(x, name)
            if getattr(sys.modules[x.__module__], x.__name__, None) is x:
                setattr(sys.modules[x.__module__], x.__name__, names[name])
        elif isinstance(x, type):
            for kind in x.__mro__:
                if kind.__module__.startswith(f"{__package__}.") and kind not in seen:
                    seen.add(kind)
                    _check_methods(kind, names.get(kind.__name__) is kind)
