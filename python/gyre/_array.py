"""TensorArrays."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from ._attributes import Guarded
from ._convert import dtype_code, options, switch
from ._native import ffi, lib
from ._trace import Handle, current, traced
from ._values import (
    ArrayHandle, Size, Tensor, TensorLike, c_size, c_sizes, handle, tensor, unpack,
)  # fmt: skip

__all__ = ["TensorArray"]


def _array(value: Handle) -> TensorArray:
    array: TensorArray = unpack(value)
    return array


class TensorArray(ArrayHandle, Guarded):
    """Numbered slots that hold tensors of one type and rank, for use in loops.

    Writing gives a new array and leaves the old one valid. With `dynamic_size`, a write past the
    end grows the array. An unwritten slot reads as zeros, provided that `element_shape`, in which
    None is any size, or some write tells their shape. With `infer_shape`, the first write fixes it.
    """

    @traced
    def __init__(
        self,
        dtype: DTypeLike,
        size: Size = 0,
        dynamic_size: bool = False,
        element_shape: Sequence[Size | None] | None = None,
        *,
        infer_shape: bool = True,
    ) -> None:
        shape = None if element_shape is None else ffi.new("gy_shape *", c_sizes(element_shape))
        settings = options(
            "array", dynamic_size=dynamic_size, element_shape=shape, infer_shape=switch(infer_shape)
        )
        self._adopt(lib.gy_array(current().pointer, dtype_code(dtype), c_size(size), settings))

    @traced
    def size(self) -> Tensor:
        """The number of slots."""
        return tensor(lib.gy_array_size(handle(self)))

    @traced
    def read(self, index: TensorLike) -> Tensor:
        """The element in one slot."""
        return tensor(lib.gy_array_read(handle(self), handle(index)))

    @traced
    def write(self, index: TensorLike, element: TensorLike) -> TensorArray:
        """The array with the element in that slot."""
        return _array(lib.gy_array_write(handle(self), handle(index), handle(element)))

    @traced
    def gather(self, indices: TensorLike) -> Tensor:
        """The slots that a vector names, stacked."""
        return tensor(lib.gy_array_gather(handle(self), handle(indices)))

    @traced
    def scatter(self, indices: TensorLike, elements: TensorLike) -> TensorArray:
        """The array with elements[k] in slot indices[k]."""
        return _array(lib.gy_array_scatter(handle(self), handle(indices), handle(elements)))

    @traced
    def stack(self) -> Tensor:
        """All the elements, along a new first axis."""
        return tensor(lib.gy_array_stack(handle(self)))

    @traced
    def unstack(self, elements: TensorLike) -> TensorArray:
        """The array with elements[k] in slot k."""
        return _array(lib.gy_array_unstack(handle(self), handle(elements)))

    @traced
    def concat(self) -> Tensor:
        """All the elements, joined along their first axis."""
        return tensor(lib.gy_array_concat(handle(self)))
