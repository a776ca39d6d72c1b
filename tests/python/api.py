"""Describes the package's API, a line for each thing that a program can rely on, and finds which
lines of an older description no longer hold. Run it to write api.txt anew, once the API has grown.

    dense(x, name, units, *, use_bias=...)   how to call it; `...` is a default that it keeps inside
    summary: kind 'text'                     a string that a parameter takes
    Adam is Optimizer                        a base class
    InputMode.SLICED = 5                     a constant
    Tensor.shape                             an attribute or an operator; `= set` if it can be set
"""

import ast
import enum
import inspect
import sys
import typing
from inspect import Parameter

import gyre as gy


def is_ours(x):
    return getattr(x, "__module__", "").startswith("gyre.")


class Shown(str):
    __repr__ = str.__str__


def shown(default):
    if isinstance(default, enum.Enum):
        return Shown(f"{type(default).__name__}.{default.name}")
    return Shown(default.__name__) if isinstance(default, type) else default


def parameters(f):
    """Those of `**options: Unpack[...]` appear one by one."""
    for p in inspect.signature(f, eval_str=True).parameters.values():
        if typing.get_origin(p.annotation) is typing.Unpack:
            for name, kind in typing.get_type_hints(*typing.get_args(p.annotation)).items():
                yield Parameter(name, p.KEYWORD_ONLY, default=Shown("..."), annotation=kind)
        elif p.name != "self":
            yield p if p.default is p.empty else p.replace(default=shown(p.default))


def choices(annotation):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return set(parts)
    return set().union(*map(choices, parts))


def describe_call(name, f):
    listed = list(parameters(f))
    yield f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in listed])}"
    for p in listed:
        yield from (f"{name}: {p.name} {choice!r}" for choice in sorted(choices(p.annotation)))


def describe_member(name, kind, key):
    member = inspect.getattr_static(kind, key, None)
    if isinstance(member, enum.Enum):
        yield f"{name} = {member.value}"
    elif inspect.isroutine(member) and (key == "__call__" or not key.startswith("_")):
        yield from describe_call(name, getattr(kind, key))
    else:
        yield name
        if isinstance(member, property) and member.fset:
            yield f"{name} = set"


def describe_class(name, kind, inherited):
    public = [b for b in kind.__mro__[1:] if b.__name__ in gy.__all__ or b.__module__ == "builtins"]
    yield from (f"{name} is {base.__name__}" for base in public if base is not object)
    if is_ours(kind.__init__) and not kind.__init__.__qualname__.startswith("NoConstructor"):
        yield from describe_call(name, kind)
    keys = set()
    for base in filter(is_ours, kind.__mro__):
        if inherited or not any(issubclass(other, base) for other in public):
            operators = {key for key, x in vars(base).items() if key[:2] == "__" and is_ours(x)}
            keys |= {key for key in [*vars(base), *inspect.get_annotations(base)] if key[0] != "_"}
            keys |= operators - {"__init__", "__del__", "__reduce__", "__setattr__", "__delattr__"}
    for key in sorted(keys):
        yield from describe_member(f"{name}.{key}", kind, key)


def describe(inherited=False):
    """With `inherited`, a class repeats what its public bases have."""
    for name in gy.__all__:
        x = getattr(gy, name)
        if is_ours(x) and inspect.isfunction(x):
            yield from describe_call(name, x)
        else:
            yield name
            if is_ours(x):
                yield from describe_class(name, x, inherited)


class Call:
    """A signature's parameters, with the text of each default or else None."""

    def __init__(self, line):
        a = ast.parse(f"def f{line[line.index('(') :]}: pass").body[0].args
        self.positional = [p.arg for p in a.posonlyargs + a.args]
        self.keywords = [p.arg for p in a.args + a.kwonlyargs]
        defaults = [None] * (len(self.positional) - len(a.defaults)) + a.defaults + a.kw_defaults
        names = self.positional + [p.arg for p in a.kwonlyargs]
        self.defaults = {name: d and ast.unparse(d) for name, d in zip(names, defaults)}
        self.more_positions, self.more_keywords = bool(a.vararg), bool(a.kwarg)

    def accepts_all_of(self, old):
        if len(self.positional) < len(old.positional) or not {*old.keywords} <= {*self.keywords}:
            return False
        now = {name: name for name in old.defaults} | dict(zip(old.positional, self.positional))
        added = self.defaults.keys() - now.values()
        return (
            all(now[name] == name for name in old.keywords)
            and all(d in (None, "...", self.defaults[now[n]]) for n, d in old.defaults.items())
            and all(self.defaults[now[name]] for name, d in old.defaults.items() if d)
            and all(self.defaults[name] for name in added)
            # A new parameter would catch what used to go to *args or **kwargs.
            and (not old.more_positions or self.more_positions)
            and (not old.more_positions or len(self.positional) == len(old.positional))
            and (not old.more_keywords or self.more_keywords and not added & {*self.keywords})
        )


def broken(old, new):
    """The lines of `old` that a program could rely on, and that `new` does not keep."""
    calls = {line.partition("(")[0]: Call(line) for line in new if "(" in line}

    def holds(line):
        call = calls.get(line.partition("(")[0])
        return call and call.accepts_all_of(Call(line)) if "(" in line else line in new

    return [line for line in old if not holds(line)]


if __name__ == "__main__":
    sys.stdout.writelines(f"{line}\n" for line in describe())
