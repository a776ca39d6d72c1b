"""The C API, compiled by cffi. Its declarations are those of include/gyre/."""

from collections.abc import Callable
from typing import Any

ffi: Any
lib: Any

# Wherever a function takes `known`, that is KNOWN of _values.py.

def call(
    known: tuple[Any, ...], run: int, watch: int, inputs: int, arrays: list[Any]
) -> list[Any] | int:
    """Binds the arrays to a gy_run, under the names and types of the gy_fields `inputs`, and calls
    it without the GIL, under a gyre_watch or 0. Those three are addresses. Returns a failing
    status, or copies of the outputs as Tensors."""

def capsule(managed: int) -> Any:
    """Wraps what `gy_dlpack_copy` has made, and frees that unless another library takes it."""

def copies(
    fields: int, count: int, empty: Callable[..., Any], dtypes: tuple[Any, ...]
) -> list[Any]:
    """Copies of the gy_fields at an address, in arrays from `empty(shape, dtypes[gy_dtype])`."""

def point(tensors: int, arrays: list[Any]) -> None:
    """Gives the gy_tensors at an address the shapes and the data of dense arrays."""

def assemble(outline: Any, leaves: list[Any]) -> Any:
    """A nest like the outline, which is made of tuples, dicts and None. In place of an int, it has
    the leaf at that position, and in place of a function, what that makes of all the leaves."""

def match(
    known: tuple[Any, ...],
    pattern: tuple[Any, ...],
    nest: Any,
    convert: Callable[[Any, Any], Any],
) -> list[Any] | None:
    """The arrays of a nest that fits the pattern, or else None. A pattern is one of:

    (value,): that very object.
    (container's type, its items' patterns): a dict has each key before its item's pattern.
    (dtype, sizes, literal): a dense array, a NumPy scalar or a Tensor. The type is one of DTYPES,
        and None is any size. What does not fit as it is goes through `convert(x, pattern)`, which
        gives an array or None.
    (): nothing fits.
    """

class Kept:
    """Owns a gy_kept. If its elements are in order, it is a read-only buffer of them."""

    address: int
    dtype: int
    shape: tuple[int, ...]
    literal: bool
    in_order: bool

def keep(kind: type[Kept], context: int, id: int, generation: int) -> Kept | None:
    """gy_keep of the handle with those fields. None if it is no tensor, or its trace has failed."""

def lone(
    known: tuple[Any, ...],
    context: Any,
    address: int,
    op: int,
    form: str,
    operands: tuple[Any, ...],
    detail: Any,
) -> Kept | None:
    """Calls the function at the address `op` in an eager trace of its own, in the context at
    `address`. None if the op fails, or an argument is other than plain. The form says what the
    function takes:

    "=": one to three operands, which go `together`. "?": the same after a condition.
    "i", "d", "s": an operand, and as `detail` an int, a gy_dtype or a shape.
    "a": an operand and gy_axes, whose `detail` is (axes or None for all, keep).
    "j": a tuple of the operands, and an int.
    "c": gy_slice, once for each (axis, start, count, 1 to squeeze the axis or 0) of a list.
    "k", "o": there is no function; the operand is kept as it is, or with its elements in order.
    """
