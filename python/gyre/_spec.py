"""Descriptions of the leaves of a dataset's elements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._convert import DTYPES, CData, c_shape, dtype_code, string, structs
from ._native import ffi, lib
from ._nest import Nest, from_paths

__all__ = ["Spec"]


@dataclass(frozen=True)
class Spec:
    """A leaf's shape and type. None is a size that may differ between elements, up to `bounds`."""

    _is_leaf = True  # of a nest of Specs, although it is a dataclass

    shape: Sequence[int | None] = ()
    dtype: DTypeLike = np.float32
    _: KW_ONLY
    bounds: Sequence[int | None] | None = None


def c_specs(specs: Mapping[str, Spec]) -> CData:
    def members(path: str, spec: Spec) -> dict[str, Any]:
        if not isinstance(spec, Spec):
            raise TypeError(f"a spec is a nest of Specs, but holds {spec!r:.60}")
        bounds = None if spec.bounds is None else c_shape(spec.bounds)
        dtype, shape = dtype_code(spec.dtype), c_shape(spec.shape)
        return {"path": path, "dtype": dtype, "shape": shape, "bounds": bounds}

    return structs("gy_spec", [members(*item) for item in specs.items()])


def specs_of(get: Callable[[CData, CData], CData], pointer: CData) -> Nest:
    """The nest that gy_dataset_spec or gy_iterator_spec describes."""

    def sizes(shape: CData) -> tuple[int | None, ...]:
        return tuple(None if n == lib.GY_ANY else n for n in ffi.unpack(shape.dims, shape.rank))

    def spec(leaf: CData) -> Spec:
        shape, bounds = sizes(leaf.shape), sizes(leaf.bounds)
        return Spec(
            shape, DTYPES[leaf.dtype], bounds=bounds if bounds and bounds != shape else None
        )

    count = ffi.new("int64_t *")
    leaves = get(pointer, count)
    return from_paths({string(leaves[i].path): spec(leaves[i]) for i in range(count[0])})
