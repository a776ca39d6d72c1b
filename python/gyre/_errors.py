"""The exceptions: one for each failing status of the library, and that of a wrong constructor."""

from typing import Any, ClassVar

from ._native import lib

__all__ = [
    "BadFileError", "CancelledError", "CheckError", "CopyError", "EndOfDataError", "Error",
    "FileError", "InvalidError", "OutOfMemoryError", "OutOfRangeError", "SettingError",
    "TracedValueError",
]  # fmt: skip


class Error(Exception):
    """The base of all the library's errors.

    An argument of the wrong Python type gives a plain TypeError that names it. An exception in a
    body, a generator, a hook or any other callback reaches the caller unchanged, with a note of
    what the failed step's host calls were given.
    """


class InvalidError(Error, ValueError):
    """An argument, type or shape is wrong."""


class SettingError(InvalidError, AttributeError):
    """An attribute was assigned that nothing would read."""


class TracedValueError(Error, TypeError):
    """Python needed the data of a tensor that is only being traced."""


class CopyError(Error, TypeError):
    """An object cannot be copied or pickled, since the copy would lose its state."""


class OutOfRangeError(Error, IndexError):
    """An index or a size lies outside what it refers to."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out, or a size overflowed."""


class CheckError(Error):
    """A `check` failed, or an optimizer or `check_numerics` found a NaN or an infinity."""


class CancelledError(Error):
    """A run was cancelled. The variables are those of the last whole step.

    Ctrl-C raises KeyboardInterrupt instead, unless a handler of your own raises nothing. It does
    not interrupt compiling, or reading one element with `next`.
    """


class EndOfDataError(Error):
    """A step needed a batch after the last one."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class BadFileError(Error, ValueError):
    """A file is damaged, or not of the expected format."""


BY_STATUS: dict[int, type[Error]] = {
    lib.GY_INVALID: InvalidError,
    lib.GY_OUT_OF_RANGE: OutOfRangeError,
    lib.GY_OUT_OF_MEMORY: OutOfMemoryError,
    lib.GY_CHECK_FAILED: CheckError,
    lib.GY_CANCELLED: CancelledError,
    lib.GY_END_OF_DATA: EndOfDataError,
    lib.GY_IO_ERROR: FileError,
    lib.GY_BAD_FILE: BadFileError,
    lib.GY_OUT_OF_DATE: InvalidError,
}


class NoConstructor:
    """The base of the public classes whose instances only the package makes."""

    __slots__ = ()
    _made_by: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"{type(self).__name__} has no constructor; use {self._made_by}")
