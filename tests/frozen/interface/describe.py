"""Describes what programs can rely on in the C API, the Python API and the command's flags.

A description maps each thing, such as `Model.fit.epochs` or `gy_shape.rank`, to facts about it.
Run this at a release, with GYRE_COMMAND and the package of that release, to write the records anew.
"""

import enum
import inspect
import os
import re
import subprocess
import typing
from inspect import Parameter
from pathlib import Path

import gyre as gy
from gyre._native import ffi, lib

HERE = Path(__file__).resolve().parent
HEADERS = "".join(x.read_text("utf-8") for x in HERE.parents[2].glob("include/gyre/*.h"))

# ---- C, as the package's module has it from the headers

# These may gain fields though they do not begin with their size, since only the library makes them.
LIBRARY_STRUCTS = {"gy_replica", "gy_input_context"}


def spelled(kind):
    return re.sub(r"\b(struct|enum) ", "", kind.cname)


def describe_struct(name, struct):
    may_grow = struct.fields[0][0] == "size" or name in LIBRARY_STRUCTS
    yield name, [] if may_grow else [f"{ffi.sizeof(struct)} bytes"]
    # The padding after a field counts as its own, since a compiled program leaves anything there.
    ends = [field.offset for _, field in struct.fields[1:]] + [ffi.sizeof(struct)]
    for (key, field), end in zip(struct.fields, ends):
        yield f"{name}.{key}", [spelled(field.type), f"bytes {field.offset} to {end}"]


def describe_c():
    yield from ((name, []) for name in sorted({*re.findall(r"#define (GY_\w+)", HEADERS)}))
    for name in dir(lib):
        if name.startswith("GY_"):
            yield name, [str(getattr(lib, name))]
        elif name.startswith("gy_"):
            yield name, [spelled(ffi.typeof(getattr(lib, name))).replace("(*)", "", 1)]
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        if f"struct {name} {{" in HEADERS:
            yield from describe_struct(name, kind)
        elif name.startswith("gy_"):
            yield name, [spelled(kind)] if kind.kind == "function" else []


# ---- Python


def is_ours(x):
    return getattr(x, "__module__", "").startswith("gyre.")


def parameters(f):
    """Those of `**options: Unpack[...]` come one by one, with `...` for their hidden defaults."""
    for p in inspect.signature(f, eval_str=True).parameters.values():
        if typing.get_origin(p.annotation) is typing.Unpack:
            for name, kind in typing.get_type_hints(*typing.get_args(p.annotation)).items():
                yield Parameter(name, p.KEYWORD_ONLY, default=..., annotation=kind)
        elif p.name != "self":
            yield p


def choices(annotation):
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return set(parts)
    return set().union(*map(choices, parts))


def shown(default):
    if isinstance(default, enum.Enum):
        return default.name
    return default.__name__ if isinstance(default, type) else repr(default)


def describe_call(name, f):
    yield name, ["callable"]
    for position, p in enumerate(parameters(f)):
        facts = [f"at {position}"] if p.kind < p.KEYWORD_ONLY else []
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield f"{name}.{'*' if facts else '**'}", facts
            continue
        if p.kind != p.POSITIONAL_ONLY:
            facts.append("named")
        if p.default is p.empty:
            facts.append("required")
        elif p.default is not ...:
            facts.append(f"default {shown(p.default)}")
        yield f"{name}.{p.name}", facts + [f"takes {x!r}" for x in sorted(choices(p.annotation))]


def describe_member(name, kind, key):
    member = inspect.getattr_static(kind, key, None)
    if isinstance(member, enum.Enum):
        yield name, [str(member.value)]
    elif inspect.isroutine(member) and (key == "__call__" or not key.startswith("_")):
        yield from describe_call(name, getattr(kind, key))
    else:
        can_be_set = isinstance(member, property) and member.fset
        yield name, ["attribute", "settable"] if can_be_set else ["attribute"]


def describe_class(name, kind, inherited):
    public = [b for b in kind.__mro__[1:] if b.__name__ in gy.__all__ or b.__module__ == "builtins"]
    yield name, [f"is {base.__name__}" for base in public if base is not object]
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


def describe_python(inherited=True):
    """A record leaves out what classes inherit, so that it has each member only once."""
    for name in gy.__all__:
        x = getattr(gy, name)
        if not is_ours(x):
            yield name, []
        elif inspect.isclass(x):
            yield from describe_class(name, x, inherited)
        else:
            yield from describe_call(name, x)


# ---- The command, from its --help


def help_of(*words):
    command = [os.environ["GYRE_COMMAND"], *words, "--help"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def describe_command():
    usage = help_of().partition("Examples:")[0]
    for command in re.findall(r"^  gyre ([a-z]+(?: [a-z]+)?)", usage, re.MULTILINE):
        yield command, []
        flags = re.findall(r"^  (--\S+) ?(\S*)(.*(?:\n   .*)*)", help_of(*command.split()), re.M)
        for flag, value, words in flags:
            facts = [f"takes {x}" for x in value.split("|") if x.islower()]
            facts += [f"default {x}" for x in re.findall(r"\(default: (\S+)\)", words)]
            yield f"{command}.{flag}", ["has a value" if value else "has no value", *facts]


# ---- Records, which have a line for each thing


def collect(pairs):
    description = {}
    for thing, facts in pairs:
        description.setdefault(thing, []).extend(facts)
    return description


def read(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {thing: facts.split("; ") if facts else [] for thing, _, facts in lines}


def write(name, pairs):
    lines = (f"{x}: {'; '.join(facts)}" if facts else x for x, facts in collect(pairs).items())
    (HERE / f"{name}.txt").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    write("c", describe_c())
    write("python", describe_python(inherited=False))
    write("command", describe_command())
