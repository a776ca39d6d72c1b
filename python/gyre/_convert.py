"""Between Python's strings, options and arrays and those of the C API."""

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import Error, InvalidError
from ._native import copies, ffi, lib

CData: TypeAlias = Any
Array: TypeAlias = NDArray[Any]
Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

DTYPES: dict[int, np.dtype[Any]] = {
    lib.GY_F32: np.dtype(np.float32),
    lib.GY_F64: np.dtype(np.float64),
    lib.GY_I32: np.dtype(np.int32),
    lib.GY_I64: np.dtype(np.int64),
    lib.GY_U8: np.dtype(np.uint8),
    lib.GY_BOOL: np.dtype(np.bool_),
}
CODES = {dtype: code for code, dtype in DTYPES.items()}
DTYPES_IN_ORDER = tuple(DTYPES[code] for code in range(len(DTYPES)))
NUMBERS = (float, int, bool)
_NUMBER_TYPES = frozenset(NUMBERS)


def _without_nul(encoded: bytes, given: object) -> bytes:
    if b"\0" in encoded:
        raise InvalidError(f"{given!r} holds a NUL character")
    return encoded


def text(name: str) -> bytes:
    """A name, in UTF-8, for a `const char *`."""
    if not isinstance(name, str):
        raise TypeError(f"a name or a text must be a string, not {name!r:.60}")
    try:
        return _without_nul(name.encode(errors="surrogateescape"), name)
    except UnicodeEncodeError:
        raise InvalidError(f"{name!r:.60} cannot be written in UTF-8") from None


def whole(what: str, number: Any) -> int:
    """Anything that Python takes as an index."""
    if hasattr(type(number), "__index__") and not isinstance(number, np.ndarray) or (
        isinstance(number, np.ndarray) and number.dtype.kind in "iu" and not number.ndim
    ):
        return operator.index(number)
    raise TypeError(f"{what} must be an integer, not {number!r:.60}")


def real(what: str, number: Any) -> float:
    try:
        if not isinstance(number, str | bytes):
            return float(number)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError):
        pass
    raise TypeError(f"{what} must be a number, not {number!r:.60}")


def int64(what: str, number: Any) -> int:
    """`whole`, for an int64_t."""
    found = number if type(number) is int else whole(what, number)
    if not -(2**63) <= found < 2**63:
        raise InvalidError(f"{what} must fit in 64 bits, which {found!r:.60} does not")
    return found


def c_path(path: Path) -> bytes:
    """A file's path, in the bytes that Python's own `open` would use."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"a path must be a string or a Path, not {path!r:.60}")
    try:
        return _without_nul(os.fsencode(path), path)
    except UnicodeEncodeError:
        raise InvalidError(f"the file system cannot have the path {path!r:.60}") from None


def address(pointer: CData) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def string(pointer: CData) -> str:
    return str(ffi.string(pointer).decode(errors="surrogateescape"))


def message(pointer: CData) -> str:
    """Text for people, which may have been cut in the middle of a character."""
    return str(ffi.string(pointer).decode(errors="replace"))


def printed(write: Callable[[CData, int], int]) -> str:
    """The text of a function that works like snprintf."""
    buffer = ffi.new("char[]", write(ffi.NULL, 0) + 1)
    write(buffer, len(buffer))
    return message(buffer)


def choice(what: str, name: str, choices: Mapping[str, int]) -> int:
    """The value of an enum, from its name."""
    if not isinstance(name, str) or name not in choices:
        raise InvalidError(f"{what} must be one of {', '.join(map(repr, choices))}, not {name!r}")
    return choices[name]


def check_keywords(what: str, given: Mapping[str, Any], allowed: Any) -> None:
    """For a signature's `**given: Unpack[allowed]`, which only a type checker would enforce."""
    if unknown := given.keys() - allowed.__optional_keys__:
        known = ", ".join(allowed.__annotations__)
        raise TypeError(f"{what} has no option {min(unknown)!r}; it takes {known}")


def switch(value: bool | None) -> int:
    return int(lib.GY_DEFAULT if value is None else lib.GY_ON if value else lib.GY_OFF)


class _Storage(bytearray):
    kept: Any


def c_array(kind: str, items: list[Any]) -> CData:
    """A C array that keeps its items alive, and so whatever they point to."""
    storage = _Storage(ffi.sizeof(kind) * len(items))
    storage.kept = items
    array = ffi.from_buffer(f"{kind}[]", storage)
    array[0 : len(items)] = items
    return array


def _name_misfit(kind: str, items: list[dict[str, Any]]) -> None:
    """cffi says which C type a value does not fit, but not which member it was for."""
    types = {name: field.type for name, field in ffi.typeof(kind).fields}
    for name, value in (member for item in items for member in item.items()):
        try:
            ffi.new(f"{kind} *", {name: value})
        except (TypeError, ValueError, OverflowError, IndexError) as error:
            wanted = _MEMBERS.get(types[name].cname, "something else")
            shown = repr(string(value) if _is_c_text(value) else value)[:60]
            if isinstance(error, OverflowError):
                raise InvalidError(f"{name} must be {wanted}, not {shown}") from None
            raise TypeError(f"{name} must be {wanted}, not {shown}") from None


def _is_c_text(value: Any) -> bool:
    return isinstance(value, ffi.CData) and ffi.typeof(value).cname == "char[]"


_MEMBERS = {
    "int64_t": "an integer of 64 bits",
    "uint64_t": "an integer from 0 to 2**64 - 1",
    "double": "a number",
    "_Bool": "True or False",
    "char *": "a string",
}


def structs(kind: str, rows: Iterable[Mapping[str, Any]]) -> CData:
    """A `c_array` of structs. A field that is None stays zero."""

    items = []
    for row in rows:  # this is on the way of every call of a model, so it is spelled out
        item = {}
        for name, value in row.items():
            if value is not None:
                encoded = text(value) if isinstance(value, str) else value
                item[name] = ffi.new("char[]", encoded) if isinstance(encoded, bytes) else value
        items.append(item)
    try:
        return c_array(kind, items)
    except (TypeError, ValueError, OverflowError, IndexError):
        _name_misfit(kind, items)
        raise


# In these, C takes a zero for the default, which is not what a zero says in Python.
_NEVER_ZERO = {
    "batch_size", "buffer", "epochs", "epsilon", "gradient_memory", "heads", "max_to_keep",
    "memory_limit", "patience", "scale", "steps_per_epoch", "threads", "update_rate",
}  # fmt: skip

_PATHS = {"checkpoint_dir", "eval_summary_dir", "file", "summary_dir"}


def options(subject: str, /, **members: Any) -> CData:
    """What GY_OPTIONS(gy_SUBJECT_options, ...) is in C."""
    for name in _NEVER_ZERO.intersection(members):
        if isinstance(members[name], int | float | np.number) and members[name] == 0:
            raise InvalidError(f"{name} cannot be 0; leave it out for the default")
    for name in _PATHS.intersection(members):
        members[name] = None if members[name] is None else c_path(members[name])
    kind = f"gy_{subject}_options"
    return structs(kind, [{"size": ffi.sizeof(kind), **members}])


def number_or_null(value: float | None) -> CData:
    return None if value is None else ffi.new("double *", value)


def dtype_code(dtype: DTypeLike) -> int:
    try:
        found = np.dtype(dtype).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError, KeyError, OverflowError):
        raise TypeError(f"dtype must be a type such as gy.float32, not {dtype!r:.60}") from None
    if found not in CODES:
        names = ", ".join(map(str, CODES))
        raise InvalidError(f"Gyre has no type {found}; convert to one of {names}")
    return CODES[found]


def padded(what: str, numbers: Sequence[int]) -> list[int]:
    if len(numbers) > lib.GY_MAX_RANK:
        raise InvalidError(f"{what} has at most {lib.GY_MAX_RANK} axes, not {len(numbers)}")
    return [*numbers, *[0] * (lib.GY_MAX_RANK - len(numbers))]


def c_shape(sizes: Sequence[int | None]) -> CData:
    """Initialises a gy_shape. None is GY_ANY."""
    if not isinstance(sizes, tuple | list) and (isinstance(sizes, str) or not np.iterable(sizes)):
        raise TypeError(f"a shape must be a sequence of sizes, not {sizes!r:.60}")
    listed = [lib.GY_ANY if n is None else int64("a size", n) for n in sizes]
    return len(listed), padded("a tensor", listed)


def one_or_more(numbers: Any, copies: int = 1) -> list[int]:
    """The items of a sequence or an array, or copies of a lone number."""
    is_lone = type(numbers) is int or not np.iterable(numbers)  # NumPy finds out by an exception
    return [numbers] * copies if is_lone else list(numbers)


def axes(axis: int | Sequence[int], keep: bool = False) -> CData:
    listed = [int64("an axis", number) for number in one_or_more(axis)]
    return ffi.new("gy_axes *", (bool(keep), len(listed), padded("a tensor", listed)))


def number_shape(x: Any) -> tuple[int, ...] | None:
    """The shape of a Python number, or of rectangular lists of them. None for anything else."""
    if type(x) in NUMBERS:
        return ()
    if type(x) not in (list, tuple):
        return None
    if _NUMBER_TYPES.issuperset(map(type, x)):
        return (len(x),)
    shapes = {number_shape(item) for item in x}
    shape = shapes.pop()
    return None if shapes or shape is None else (len(x), *shape)


def is_number_list(x: Any) -> bool:
    """Whether x is one array, and not a nest, where data is expected."""
    return type(x) is list and bool(x) and number_shape(x) is not None


def _unmasked(x: Any) -> Any:
    if isinstance(x, np.ndarray) and np.any(getattr(x, "mask", False)):
        raise InvalidError("the array has masked elements; fill them, and pass the mask by itself")
    return x


def _as_array(x: Any, dtype: np.dtype[Any] | None = None) -> Array:
    try:
        if x is not None:  # which NumPy would take for NaN
            return np.asarray(on_host(_unmasked(x)), dtype)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        if hasattr(type(x), "__array__") and not isinstance(x, np.ndarray):
            raise  # it has its own reasons
        kind = "an array" if dtype is None else f"an array of {dtype}"
        raise InvalidError(f"{x!r:.60} cannot be made {kind}: {error}") from None
    raise TypeError("expected a tensor, an array or numbers of 64 bits, not None")


def dense(x: Any) -> Array:
    """An array that the library can read, without a copy if x is one."""
    array = x if type(x) is np.ndarray else _as_array(x)
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        array = np.asarray(array.view(np.uint8) != 0)  # NumPy takes any byte but 0 for true
    flags = array.flags
    if array.dtype in CODES and flags.c_contiguous and flags.aligned:
        return array
    if array.dtype.kind in "OSU" and not isinstance(x, np.ndarray):
        raise TypeError(f"expected a tensor, an array or numbers of 64 bits, not {x!r:.60}")
    return np.array(array, DTYPES[dtype_code(array.dtype)], order="C")


def typed(x: Any, dtype: DTypeLike | None = None) -> Array:
    """`dense`, for data that will meet no other type: Python's floats become f32."""
    if dtype is not None:
        return dense(_as_array(x, DTYPES[dtype_code(dtype)]))
    array = dense(x)
    is_literal = array.dtype == np.float64 and number_shape(x) is not None
    return array.astype(np.float32) if is_literal else array


DLPACK_CUDA = 2


def on_host(x: Any) -> Any:
    """x itself, unless it is another library's array on a GPU, which that library then copies."""
    where = None if type(x) is np.ndarray else getattr(x, "__dlpack_device__", None)
    if where is None or isinstance(x, type) or where()[0] != DLPACK_CUDA:
        return x
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":
        raise InvalidError("an array on a GPU needs NumPy 2.1 or later")
    return np.from_dlpack(x, device="cpu")


def c_tensor(array: Array) -> CData:
    """Initialises a gy_tensor that points into a `dense` array."""
    return CODES[array.dtype], c_shape(array.shape), ffi.from_buffer(array)


def copy_of(tensor: CData) -> Array:
    """A gy_tensor's data, in an array of its own."""
    shape = tensor.shape
    array = np.empty(ffi.unpack(shape.dims, shape.rank), DTYPES[tensor.dtype])
    ffi.memmove(array, tensor.data, array.nbytes)
    return array


def copies_of(fields: CData, count: int) -> list[Array]:
    """The data of gy_fields, in arrays of their own."""
    return copies(address(fields), count, np.empty, DTYPES_IN_ORDER)


def by_path(fields: CData, count: int) -> dict[str, Any]:
    """Copies of gy_fields. One without axes becomes a NumPy scalar."""
    return {string(fields[i].path): x[()] for i, x in enumerate(copies_of(fields, count))}


def fields_of(get: Callable[[CData, CData], CData], pointer: CData) -> dict[str, Any]:
    """`by_path` of what a function such as gy_trainer_outputs gives."""
    count = ffi.new("int64_t *")
    return by_path(get(pointer, count), count[0])


def c_fields(arrays: Mapping[str, Array | None]) -> CData:
    """gy_fields that point into `dense` arrays."""
    rows = ({"path": p, "tensor": None if a is None else c_tensor(a)} for p, a in arrays.items())
    return structs("gy_field", rows)
