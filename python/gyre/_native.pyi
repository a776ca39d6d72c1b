"""The C API, compiled by cffi. Its declarations are those of include/gyre/."""

from collections.abc import Callable
from typing import Any

ffi: Any
lib: Any

def call(
    run: int,
    watch: int,
    inputs: int,
    arrays: list[Any],
    empty: Callable[..., Any],
    dtypes: tuple[Any, ...],
) -> list[Any] | int:
    """Binds the arrays to a gy_run, under the names and types of the gy_fields `inputs`, and calls
    it without the GIL, under a gyre_watch or 0. Those three are addresses. Returns a failing
    status, or copies of the outputs in arrays from `empty(shape, dtypes[gy_dtype])`."""

def match(
    pattern: tuple[Any, ...],
    nest: Any,
    as_array: Callable[[Any, bool], Any],
    ndarray: type,
    get_dtype: Callable[[Any], Any],
) -> list[Any] | None:
    """The arrays of a nest that fits the pattern, or else None. A pattern is one of:

    (value,): that very object.
    (container's type, its items' patterns): a dict has each key before its item's pattern.
    (dtype, sizes, literal): a dense array, in which None is any size. What is no `ndarray` goes
        through `as_array(x, literal)`, which may give None.
    (): nothing fits.
    """
