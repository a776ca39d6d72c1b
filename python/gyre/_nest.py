"""Nests on the host: trees of tuples, lists and dicts. Anything else is a leaf, None included."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from ._convert import is_number_list
from ._errors import InvalidError

Nest: TypeAlias = Any

# Hashable: None for a leaf, or else the container's type, its keys and its items' structures.
Structure: TypeAlias = Any

CONTAINERS = (tuple, list, dict)


def flatten(nest: Nest, leaves: list[Any], data: bool = False) -> Structure:
    """Appends the leaves. With `data`, a list of numbers is one leaf."""
    if not isinstance(nest, CONTAINERS) or (data and is_number_list(nest)):
        leaves.append(nest)
        return None
    if isinstance(nest, dict):
        return dict, tuple(nest), tuple([flatten(item, leaves, data) for item in nest.values()])
    return type(nest), None, tuple([flatten(item, leaves, data) for item in nest])


def sequence(kind: Any, items: list[Any]) -> Nest:
    return kind._make(items) if kind is not tuple and hasattr(kind, "_make") else kind(items)


def fill(structure: Structure, leaves: Iterator[Any]) -> Nest:
    """The reverse of `flatten`."""
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [fill(part, leaves) for part in parts]
    return sequence(kind, items) if keys is None else dict(zip(keys, items))


def map_leaves(f: Callable[[Any], Any], nest: Nest, data: bool = False) -> Nest:
    """The nest with f of each leaf but None."""
    leaves: list[Any] = []
    structure = flatten(nest, leaves, data)
    return fill(structure, iter([None if leaf is None else f(leaf) for leaf in leaves]))


def to_paths(nest: Nest, prefix: str = "") -> dict[str, Any]:
    """The leaves of a nest of data under their paths, such as "state/0"."""
    if not isinstance(nest, CONTAINERS) or is_number_list(nest):
        return {prefix: nest}
    found: dict[str, Any] = {}
    for key, item in nest.items() if isinstance(nest, dict) else enumerate(nest):
        for path, leaf in to_paths(item, f"{prefix}/{key}" if prefix else str(key)).items():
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
