"""The C API, compiled by cffi. Its declarations are those of include/gyre/."""

from typing import Any

ffi: Any
lib: Any
