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
