"""Loops, branches, checks and host calls. They nest up to 200 deep, and carry any nest.

Compiled, a body is called only to trace it, perhaps more than once. Eagerly, it runs each trip.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ._convert import CData, c_shape, copy_of, is_number_list, options, structs, text
from ._errors import InvalidError
from ._native import ffi, lib
from ._nest import Nest, fill, flatten, map_together, parts_of
from ._trace import NONE, Handle, callbacks, current, traced, user_line
from ._values import (
    Size, Tensor, TensorLike, handle, optional, pack, settled, tensor, tuple_of, unpack,
)  # fmt: skip

__all__ = [
    "check", "cond", "cond_rows", "fold", "host_call", "map", "map_nest", "scan", "switch_case",
    "trip", "while_loop",
]  # fmt: skip


class Results:
    """Notes what callbacks return, so that the library's result can have the same containers."""

    def __init__(self) -> None:
        self.last: Nest = None

    def pack(self, nest: Nest) -> Handle:
        self.last = nest
        return pack(nest)


# ---- Loops


@traced
def while_loop(
    cond: Callable[[Any], TensorLike],
    body: Callable[[Any], Nest],
    init: Nest,
    maximum_iterations: Size | None = None,
    *,
    shape_invariants: Mapping[str, Sequence[int | None]] | None = None,
    gradient_memory: int | None = None,
) -> Any:
    """`while cond(state): state = body(state)`, from `init`. Returns the last state.

    Reaching `maximum_iterations` is no error. `shape_invariants` maps the path of a tensor in the
    state, such as "" or "1/h", to a shape with None on the axes where its size may change.
    `gradient_memory` is the most bytes that the gradient may keep, met by running trips again.
    """
    made, invariants = callbacks(), shape_invariants or {}
    rows = ({"path": path, "shape": c_shape(shape)} for path, shape in invariants.items())
    settings = options(
        "while",
        maximum_iterations=optional(maximum_iterations),
        invariants=structs("gy_invariant", rows),
        invariant_count=len(invariants),
        gradient_memory=gradient_memory,
    )
    condition = made.fn(lambda state: handle(cond(unpack(state, init))))
    step = made.fn(lambda state: pack(body(unpack(state, init))))
    last = lib.gy_while(current().pointer, condition, step, pack(init), ffi.NULL, settings)
    return unpack(last, init)


@traced
def scan(
    f: Callable[[Any, Any], tuple[Nest, Nest]],
    init: Nest,
    xs: Nest = None,
    reverse: bool = False,
    *,
    length: Size | None = None,
    condition: Callable[[Any], TensorLike] | None = None,
    gradient_memory: int | None = None,
) -> tuple[Any, Any]:
    """For each x along the first axis of the nest `xs`: `carry, y = f(carry, x)`, from `init`.

    Returns the last carry and the stacked ys. `length` scans only the first entries, or counts the
    trips without `xs`. The loop stops early once `condition(carry)` is false.
    """
    made, results = callbacks(), Results()
    settings = options(
        "scan",
        reverse=reverse,
        length=optional(length),
        condition=condition and made.fn(lambda carry: handle(condition(unpack(carry, init)))),
        gradient_memory=gradient_memory,
    )
    body = made.fn(lambda pair: results.pack(f(*unpack(pair, (init, xs)))))
    pair = lib.gy_scan(current().pointer, body, pack(init), pack(xs, True), ffi.NULL, settings)
    current().check()
    return unpack(lib.gy_at(pair, 0), init), unpack(
        lib.gy_at(pair, 1), results.last and results.last[1]
    )


def map(
    f: Callable[[Any], Nest],
    xs: Nest,
    reverse: bool = False,
    *,
    length: Size | None = None,
    gradient_memory: int | None = None,
) -> Any:
    """A `scan` without a carry: the stack of f(x)."""
    return scan(
        lambda _, x: (None, f(x)), None, xs, reverse, length=length, gradient_memory=gradient_memory
    )[1]


def fold(
    f: Callable[[Any, Any], Nest],
    init: Nest,
    xs: Nest = None,
    reverse: bool = False,
    *,
    length: Size | None = None,
    condition: Callable[[Any], TensorLike] | None = None,
    gradient_memory: int | None = None,
) -> Any:
    """A `scan` without outputs: `carry = f(carry, x)`. Returns the last carry."""
    return scan(
        lambda carry, x: (f(carry, x), None),
        init,
        xs,
        reverse,
        length=length,
        condition=condition,
        gradient_memory=gradient_memory,
    )[0]


def map_nest(f: Callable[..., Any], nest: Nest, *others: Nest) -> Any:
    """A nest like the first, with `f(leaf, *others)` for each leaf. None in it stays None.

    The others must have its structure, but for the order of keys; where it has a leaf, f gets
    whatever they have there. So `map_nest(lambda p, g: p - 0.1 * g, parameters, gradients)` is a
    step of gradient descent. Leaves may be anything, and nothing is traced but what f does.

    To Gyre, a dataclass is the dict of its fields, so their names are its paths in datasets and
    outputs. A field with `metadata={"static": True}` is passed through unchanged, and a function
    compiles again for another value of it. When Gyre rebuilds an instance it runs neither
    `__init__` nor `__post_init__`, so only the fields are kept.
    """
    return map_together(f, (nest, *others), "map_nest: the nests")


@traced
def trip() -> Tensor:
    """The innermost loop's counter: the trips so far, or in a scan the position of x."""
    return tensor(lib.gy_trip(current().pointer))


# ---- Branches


def _lists_match(a: Nest, b: Nest) -> bool:
    """The library compares all else about two results, but takes a list for a tuple."""
    first, second = parts_of(a), parts_of(b)
    if first is None or second is None or (first[1] is None) != (second[1] is None):
        return True
    if first[1] is None:
        return isinstance(a, list) == isinstance(b, list) and all(
            _lists_match(x, y) for x, y in zip(a, b)
        )
    others = dict(zip(second[1] or (), second[2]))
    return all(_lists_match(x, others.get(key)) for key, x in zip(first[1], first[2]))


def _branches(fns: Sequence[Callable[..., Nest]], emit: Callable[..., Handle], *rows: Nest) -> Any:
    made, results = callbacks(), Results()

    def branch(fn: Callable[..., Nest]) -> CData:
        def run(operand: Handle) -> Handle:
            result = fn(*(unpack(operand, like) for like in rows))
            if not _lists_match(results.last, result):
                raise InvalidError("the branches differ in structure: a list against a tuple")
            return results.pack(result)

        return made.fn(run)

    value = emit(current().pointer, *[branch(fn) for fn in fns])
    return unpack(value, results.last)


@traced
def cond(pred: TensorLike, true_fn: Callable[[], Nest], false_fn: Callable[[], Nest]) -> Any:
    """`true_fn() if pred else false_fn()`. The results must agree in structure and types."""
    return _branches(
        (true_fn, false_fn), lambda t, *fns: lib.gy_cond(t, handle(pred), *fns, NONE, ffi.NULL)
    )


@traced
def switch_case(
    index: TensorLike,
    branches: Sequence[Callable[[], Nest]] | Mapping[int, Callable[[], Nest]],
    default: Callable[[], Nest] | None = None,
) -> Any:
    """`branches[index]()`. Any other index runs `default`, or without one the last branch."""
    count = len(branches)
    if isinstance(branches, Mapping) and set(branches) != set(range(count)):
        raise InvalidError(f"switch_case: the keys must be 0 to {count - 1}, not {list(branches)}")

    def emit(t: CData, *fns: CData) -> Handle:
        fallback = fns[count] if default else ffi.NULL
        return lib.gy_switch_case(t, handle(index), fns[:count], count, fallback, NONE, ffi.NULL)

    return _branches([branches[i] for i in range(count)] + ([default] if default else []), emit)


@traced
def cond_rows(
    pred: TensorLike, true_fn: Callable[[Any], Nest], false_fn: Callable[[Any], Nest], rows: Nest
) -> Any:
    """A `cond` for each row: `pred` is [B], and `rows` and both results are nests of [B, ...].

    A row gives no value, NaN gradient or index error on the side that it did not choose. Pass all
    that differs by row in `rows`, which the branches get: captured tensors are not protected.
    """

    def emit(t: CData, *fns: CData) -> Handle:
        return lib.gy_cond_rows(t, handle(pred), *fns, pack(rows, True), ffi.NULL)

    return _branches((true_fn, false_fn), emit, rows)


# ---- Effects


@traced
def check(condition: TensorLike, message: str = "a check failed") -> None:
    """Fails the step with a CheckError if any element of the condition is false."""
    trace = current()
    lib.gy_check(handle(condition), text(message if trace.eager else f"{user_line()}: {message}"))
    trace.check()


def _labels(nest: Nest, label: str = "") -> list[str]:
    """What the message of a failed step calls each leaf: its key, or the string just before it."""
    if (parts := parts_of(nest)) is None or is_number_list(nest):
        return [label]
    _, keys, items = parts
    before = [label, *[item if isinstance(item, str) else "" for item in items]]
    names = before if keys is None else [str(key) for key in keys]
    return [found for name, item in zip(names, items) for found in _labels(item, name)]


def _labelled(value: Handle, label: str) -> Handle:
    key = "".join(c for c in label if c.isprintable()).strip(" :=")[:60]
    return pack({key: value}, leaf=lambda given: given) if key else value


@traced
def host_call(fn: Callable[..., object], *nests: Nest) -> None:
    """Calls `fn(*nests)` with NumPy arrays after the step's commit, each time that execution passes
    here. Strings pass as they are, so `host_call(print, "loss", loss)` works.

    A step that fails makes none of its calls. Its exception shows what the last of them were given.
    There, a tensor is named by the string before it.
    """
    leaves: list[Any] = []
    structure = flatten(nests, leaves, data=True)
    fixed = {i: leaf for i, leaf in enumerate(leaves) if leaf is None or isinstance(leaf, str)}
    total = len(leaves)

    def receive(user: CData, fields: CData, count: int) -> None:
        arrays = (copy_of(fields[i].tensor) for i in range(count))
        fn(*fill(structure, (fixed[i] if i in fixed else next(arrays) for i in range(total))))

    trace, made = current(), callbacks()
    labels = _labels(nests)
    sent = tuple_of(
        _labelled(lib.gy_to_dense(settled(x)), labels[i])
        for i, x in enumerate(leaves)
        if i not in fixed
    )
    callback = made.host("gy_host_fn", receive)
    lib.gy_host_call(trace.pointer, callback, sent, *trace.keep(callback))
    trace.check()
