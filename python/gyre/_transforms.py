"""`vmap`, forward mode, Jacobians and Hessians. They combine with `grad` and with each other."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ._convert import CData, options, structs
from ._errors import InvalidError
from ._grad import as_floats, differentiated_by, positions_of, target, transformed
from ._native import ffi, lib
from ._nest import Nest, Structure, fill, flatten
from ._trace import NONE, Handle, callbacks, current, traced, traced_op
from ._values import Tensor, TensorLike, pack, tensor, together, tuple_of, unpack
from ._variables import Variable

__all__ = ["hessian", "jacobian", "jvp", "straight_through", "vmap"]


def _flat(nest: Nest, data: bool = True) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, flatten(nest, leaves, data)


def _packed(leaves: Sequence[Any]) -> Handle:
    return tuple_of(pack(x, True) for x in leaves)


def _count(structure: Structure) -> int:
    return 1 if structure is None else sum(map(_count, structure[2]))


def _keys(structure: Structure) -> list[Any]:
    return [] if structure is None else list(structure[1] or range(len(structure[2])))


def _above(top: Structure, whole: Structure, what: str, first: int = 0) -> list[int]:
    """`top` nests like the top of `whole`. For each leaf of that, the number of the one above it."""
    if top is None:
        return [first] * _count(whole)
    if whole is None or set(_keys(top)) != set(_keys(whole)):
        found = "a leaf" if whole is None else f"the items {_keys(whole)}"
        raise InvalidError(f"{what} has the items {_keys(top)} where there should be {found}")
    parts = {}
    for key, part in zip(_keys(top), top[2]):
        parts[key] = part, first
        first += _count(part)
    pairs = ((parts[key], below) for key, below in zip(_keys(whole), whole[2]))
    return [n for (part, start), below in pairs for n in _above(part, below, what, start)]


# ---- vmap


def _axis(axis: Any) -> int:
    if axis is None:
        return int(lib.GY_UNMAPPED)
    rank = getattr(axis, "ndim", 0)
    if rank or not hasattr(axis, "__index__") or abs(axis) > lib.GY_MAX_RANK:
        raise InvalidError(f"vmap: {axis!r:.60} is no axis")
    return operator.index(axis)


def _mapped_axes(axes: Sequence[int]) -> CData:
    """For the items of a tuple."""
    return structs("gy_mapped_axis", ({"path": str(i), "axis": a} for i, a in enumerate(axes)))


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that calls f on each row of its arguments, and stacks the results.

    `in_axes` says which axis has the rows: one number for all the arguments, or a tuple with an
    entry for each, which may nest as that argument does. None passes an argument as it is. Keyword
    arguments are mapped along axis 0. `out_axes` says in the same way where the rows of the results
    go, and None is for a result that all rows share.

    Each row makes its own trips, takes its own branches and has its own random draws. Inside
    `function`, many rows run at once; eagerly, f is called for each row. If f is a compiled
    function, so is this.
    """
    (ins, in_top), (outs, out_top) = _flat(in_axes, False), _flat(out_axes, False)
    ins, outs = [*map(_axis, ins)], [*map(_axis, outs)]

    @traced
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = _flat((args, kwargs))
        axes = [ins[i] for i in _above(in_top, structure[2][0], "vmap: in_axes")]
        axes += [0] * (len(leaves) - len(axes))
        found: list[Any] = []

        def row(given: Handle) -> Handle:
            """Gives a tuple of leaves for each entry of out_axes."""
            own = zip(leaves, axes, unpack(given))
            positional, named = fill(structure, (x if a == lib.GY_UNMAPPED else y for x, a, y in own))
            results, nesting = _flat(f(*positional, **named))
            groups = _above(out_top, nesting, "vmap: out_axes")
            found[:] = nesting, groups
            members = ([y for y, g in zip(results, groups) if g == i] for i in range(len(outs)))
            return tuple_of(_packed(group or [None]) for group in members)

        settings = options(
            "vmap",
            in_axes=_mapped_axes(axes),
            in_axis_count=len(axes),
            out_axes=_mapped_axes(outs),
            out_axis_count=len(outs),
        )
        xs, body = _packed([None if a == lib.GY_UNMAPPED else x for x, a in zip(leaves, axes)]), callbacks().fn(row)
        stacks = [*map(iter, unpack(lib.gy_vmap(current().pointer, body, xs, ffi.NULL, settings)))]
        return fill(found[0], (next(stacks[group]) for group in found[1]))

    return transformed(f, mapped)


# ---- Derivatives


def _differentiate(
    op: Callable[..., Handle], f: Callable[..., Nest], points: Sequence[Nest], *more: Handle
) -> tuple[Any, Structure]:
    """Calls a C function on the leaves of `f(*points)`. Also gives the structure of that result."""
    leaves, structure = _flat(tuple(points))
    found: list[Structure] = [None]

    def call(given: Handle) -> Handle:
        own = (
            x if isinstance(x, Variable) else unpack(lib.gy_at(given, i))
            for i, x in enumerate(leaves)
        )
        results, found[0] = _flat(f(*fill(structure, own)))
        return _packed(results)

    wrt, body = tuple_of(NONE if x is None else target(x) for x in leaves), callbacks().fn(call)
    with differentiated_by(wrt):
        return unpack(op(current().pointer, body, wrt, *more, ffi.NULL)), found[0]


@traced
def jvp(
    f: Callable[..., Nest], primals: Sequence[Nest], tangents: Sequence[Nest]
) -> tuple[Any, Any]:
    """`(f(*primals), its derivative along tangents)`, in forward mode, which saves nothing.

    Both are tuples with a nest for each argument, and the primals may hold variables. A tangent of
    None is zero. The derivative of an integer or a bool is None.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise InvalidError("jvp: primals and tangents must be tuples, with an item for each argument")
    points = tuple(map(as_floats, primals))
    given, top = _flat(tuple(tangents))
    directions = [given[i] for i in _above(top, _flat(points)[1], "jvp: tangents")]
    (ys, dys), structure = _differentiate(lib.gy_jvp, f, points, _packed(directions))
    return fill(structure, iter(ys)), fill(structure, iter(dys))


def _blocks(flat: Any, structures: Sequence[Structure]) -> Nest:
    """Gives each level of tuples within tuples its structure."""
    if flat is None or not structures:
        return flat
    parts: Iterator[Nest] = (_blocks(item, structures[1:]) for item in flat)
    return fill(structures[0], parts)


def _matrix(
    op: Callable[..., Handle], order: int, f: Callable[..., Nest], argnums: int | Sequence[int]
) -> Callable[..., Any]:
    @traced
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        positions = positions_of(argnums, args)
        points = tuple(as_floats(args[i]) for i in positions)

        def call(*own: Any) -> Nest:
            given = dict(zip(positions, own))
            return f(*(given.get(i, x) for i, x in enumerate(args)), **kwargs)

        flat, structure = _differentiate(op, call, points)
        by = _flat(points if isinstance(argnums, Sequence) else points[0])[1]
        return _blocks(flat, [structure] + [by] * order)

    return transformed(f, differentiated)


def jacobian(f: Callable[..., Nest], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """A function that returns the derivative of f by the arguments at `argnums`.

    It nests like f's result, and each leaf of that like the arguments. A block has the axes of the
    result and then those of the argument. f runs once, and the cheaper of forward and reverse mode
    is used. If f is a compiled function, so is this.
    """
    return _matrix(lib.gy_jacobian, 1, f, argnums)


def hessian(f: Callable[..., Nest], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The `jacobian` of f's `jacobian`. For a scalar and a vector, that is the usual matrix."""
    return _matrix(lib.gy_hessian, 2, f, argnums)


@traced_op
def straight_through(value: TensorLike, surrogate: TensorLike) -> Tensor:
    """`value`, with the derivatives of `surrogate`, as in `straight_through(round(x), x)`."""
    return tensor(lib.gy_straight_through(*together(value, surrogate)))
