"""Nests on the host: trees of tuples, lists, dicts and dataclasses. Anything else is a leaf, None
included. To the library, a dataclass is the dict of its fields."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from ._convert import is_number_list
from ._errors import InvalidError

Nest: TypeAlias = Any

# Hashable: None for a leaf, or else the container's kind, its keys and its items' structures.
Structure: TypeAlias = Any

# A container's kind, which is a type or a Record; its keys, or None for a sequence; its items.
Parts: TypeAlias = tuple[Any, tuple[Any, ...] | None, Sequence[Any]]

CONTAINERS = (tuple, list, dict)


class Record(NamedTuple):
    """The kind of a dataclass's instance. Its static fields are no items, and stay as they are."""

    cls: type
    statics: tuple[tuple[str, Any], ...]


@functools.lru_cache(maxsize=512)
def fields_of_class(cls: type) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The names of a dataclass's items, and of its static fields. None if it is no nest."""
    if not dataclasses.is_dataclass(cls) or hasattr(cls, "__array__") or hasattr(cls, "_is_leaf"):
        return None
    fields = dataclasses.fields(cls)
    statics = tuple(field.name for field in fields if field.metadata.get("static"))
    return tuple(field.name for field in fields if field.name not in statics), statics


def parts_of(nest: Nest) -> Parts | None:
    """None for a leaf."""
    kind: type = type(nest)
    if isinstance(nest, CONTAINERS):
        return (
            (dict, tuple(nest), [*nest.values()]) if isinstance(nest, dict) else (kind, None, nest)
        )
    if (fields := fields_of_class(kind)) is None:
        return None
    statics = tuple((name, getattr(nest, name, None)) for name in fields[1])
    return Record(kind, statics), fields[0], [getattr(nest, name, None) for name in fields[0]]


def sequence(kind: Any, items: list[Any]) -> Nest:
    return kind._make(items) if kind is not tuple and hasattr(kind, "_make") else kind(items)


def container(kind: Any, keys: Sequence[Any] | None, items: list[Any]) -> Nest:
    """The reverse of `parts_of`. A dataclass's `__init__` is not run, since it may change its
    arguments or test them, and these may be gradients or have no data."""
    if keys is None:
        return sequence(kind, items)
    if type(kind) is not Record:
        return dict(zip(keys, items))
    made: Any = object.__new__(kind.cls)
    for name, value in (*zip(keys, items), *kind.statics):
        object.__setattr__(made, name, value)
    return made


def flatten(
    nest: Nest, leaves: list[Any], data: bool = False, is_leaf: Callable[[Any], bool] | None = None
) -> Structure:
    """Appends the leaves. With `data`, a list of numbers is one leaf."""
    parts = parts_of(nest)
    if parts is None or (data and is_number_list(nest)) or (is_leaf and is_leaf(nest)):
        leaves.append(nest)
        return None
    return parts[0], parts[1], tuple([flatten(item, leaves, data, is_leaf) for item in parts[2]])


def fill(structure: Structure, leaves: Iterator[Any]) -> Nest:
    """The reverse of `flatten`."""
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    return container(kind, keys, [fill(part, leaves) for part in parts])


def map_leaves(
    f: Callable[[Any], Any],
    nest: Nest,
    data: bool = False,
    is_leaf: Callable[[Any], bool] | None = None,
) -> Nest:
    """The nest with f of each leaf but None."""
    leaves: list[Any] = []
    structure = flatten(nest, leaves, data, is_leaf)
    return fill(structure, iter([None if leaf is None else f(leaf) for leaf in leaves]))


# ---- Nests side by side


def _described(nest: Nest) -> str:
    parts, name = parts_of(nest), type(nest).__name__
    if parts is None:
        return "None" if nest is None else f"a leaf of type {name}"
    return f"a {name} of {len(nest)}" if parts[1] is None else f"a {name} with {[*parts[1]]}"


def items_beside(first: Nest, other: Nest, what: str, path: str) -> Sequence[Any]:
    """The items of `other`, in the order of those of the container `first`."""
    ours, theirs = parts_of(first), parts_of(other)
    if ours and theirs and len(ours[2]) == len(theirs[2]):
        if ours[1] is None and theirs[1] is None:
            return theirs[2]
        by_key = dict(zip(theirs[1] or (), theirs[2]))
        if ours[1] is not None and by_key.keys() == set(ours[1]):
            return [by_key[key] for key in ours[1]]
    raise InvalidError(
        f'{what} differ in structure at the path "{path}": {_described(first)} against '
        f"{_described(other)}"
    )


def _below(path: str, key: Any) -> str:
    return f"{path}/{key}" if path else str(key)


def map_together(f: Callable[..., Any], nests: Sequence[Nest], what: str, path: str = "") -> Nest:
    """The first nest with f of each leaf but None, and of what the others have in its place."""
    first = nests[0]
    if (parts := parts_of(first)) is None:
        return None if first is None else f(*nests)
    kind, keys, items = parts
    columns = zip(items, *[items_beside(first, other, what, path) for other in nests[1:]])
    rows = zip(keys or range(len(items)), columns)
    return container(kind, keys, [map_together(f, row, what, _below(path, k)) for k, row in rows])


# ---- Paths


def to_paths(nest: Nest, prefix: str = "") -> dict[str, Any]:
    """The leaves of a nest of data under their paths, such as "state/0"."""
    if (parts := parts_of(nest)) is None or is_number_list(nest):
        return {prefix: nest}
    found: dict[str, Any] = {}
    for key, item in zip(parts[1] or range(len(parts[2])), parts[2]):
        for path, leaf in to_paths(item, _below(prefix, key)).items():
            if path in found:
                raise InvalidError(f'two leaves have the path "{path}"')
            found[path] = leaf
    return found


def from_paths(leaves: Mapping[str, Any]) -> Nest:
    """The reverse, by the rules of gy_nest."""
    if not leaves or "" in leaves:
        return leaves.get("")
    groups: dict[str, dict[str, Any]] = {}
    for path, leaf in leaves.items():
        head, _, rest = path.partition("/")
        groups.setdefault(head, {})[rest] = leaf
    items = {head: from_paths(group) for head, group in groups.items()}
    if all(key.isdecimal() and len(key) <= 6 and key == str(int(key)) for key in items):
        return tuple(items.get(str(i)) for i in range(max(map(int, items)) + 1))
    return items


# ---- Data that passes through the library by its paths comes back as tuples and dicts


@dataclasses.dataclass(frozen=True)
class Records:
    """Where a nest has dataclasses, so that they can be put back."""

    kind: Any  # a Record, or None for another container
    below: "dict[str, Records | None]"


def records_among(
    items: Mapping[Any, Records | None], kind: Record | None = None
) -> Records | None:
    """For a container whose items have those. None if there is no dataclass at all."""
    below = {str(key): records for key, records in items.items()}
    return Records(kind, below) if kind or any(below.values()) else None


def records_in(
    nest: Nest, of_leaf: Callable[[Any], Records | None] = lambda _: None
) -> Records | None:
    if (parts := parts_of(nest)) is None or is_number_list(nest):
        return of_leaf(nest)
    kind, keys, items = parts
    below = {k: records_in(item, of_leaf) for k, item in zip(keys or range(len(items)), items)}
    return records_among(below, kind if type(kind) is Record else None)


def with_records(nest: Nest, records: Records | None) -> Nest:
    """Fields without a leaf are None. A dict that has gained a key of another name stays a dict."""
    if records is None or (parts := parts_of(nest)) is None:
        return nest
    kind, keys, items = parts
    names = keys or range(len(items))
    found = {k: with_records(item, records.below.get(str(k))) for k, item in zip(names, items)}
    if records.kind and keys and found.keys() <= records.below.keys():
        return container(records.kind, [*records.below], [found.get(key) for key in records.below])
    return container(kind, keys, [*found.values()])
