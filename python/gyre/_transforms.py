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


def _mapped_axes(axes: dict[Any, int]) -> CData:
    return structs("gy_mapped_axis", ({"path": str(k), "axis": a} for k, a in axes.items()))


def _paths(structure: Structure, path: str = "") -> Iterator[str]:
    """A name for each leaf, as messages show it. No two are alike, and none continues another."""
    if structure is None:
        yield path or "result"
    for key, part in zip(_keys(structure), structure[2] if structure else ()):
        yield from _paths(part, f"{path}[{key!r}]".replace("/", "\\x2f"))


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
        paths = [*_paths(structure[2][0]), *_paths(structure[2][1])]
        own = {path: x for path, x, a in zip(paths, leaves, axes) if a != lib.GY_UNMAPPED}
        moved = {path: axis for path, axis in zip(paths, axes) if path in own and axis}
        first: list[
            Any
        ] = []  # the structure of the first row's result, and its entries of out_axes

        def row(given: Handle) -> Handle:
            rows = unpack(given) or {}
            positional, named = fill(structure, map(rows.get, paths, leaves))
            results, nesting = _flat(f(*positional, **named))
            if not first or not current().eager:
                first[:] = nesting, _above(out_top, nesting, "vmap: out_axes")
            if _count(nesting) != _count(first[0]):
                raise InvalidError("vmap: the results of the rows differ in structure")
            order = _above(nesting, first[0], "vmap: a later row's result")
            groups: list[dict[str, Any]] = [{} for _ in outs]
            for path, i, group in zip(_paths(first[0]), order, first[1]):
                groups[group][path] = results[i]
            return tuple_of(pack(group or None, True) for group in groups)

        settings = options(
            "vmap",
            in_axes=_mapped_axes(moved),
            in_axis_count=len(moved),
            out_axes=_mapped_axes(dict(enumerate(outs))),
            out_axis_count=len(outs),
        )
        body = callbacks().fn(row)
        stacks = unpack(lib.gy_vmap(current().pointer, body, pack(own, True), ffi.NULL, settings))
        return fill(first[0], (stacks[g][path] for path, g in zip(_paths(first[0]), first[1])))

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
        raise InvalidError(
            "jvp: primals and tangents must be tuples, with an item for each argument"
        )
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
        if len(set(positions)) < len(positions):
            raise InvalidError(f"argnums is {argnums}, which names an argument twice")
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
