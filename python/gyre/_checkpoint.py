"""Checkpoints: copies of a context's variables, in the safetensors format."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np

from ._attributes import Guarded
from ._context import current_context
from ._convert import (
    Array, CData, Path, c_path, check_keywords, choice, fields_of, options, string, structs, text,
)  # fmt: skip
from ._dataset import Iterator
from ._native import ffi, lib
from ._owner import Owner

__all__ = ["Checkpoint", "load_weights", "save_weights"]

_EXTRAS = {
    "refuse": lib.GY_EXTRA_REFUSE,
    "ignore": lib.GY_EXTRA_IGNORE,
    "create": lib.GY_EXTRA_CREATE,
}


class Selection(TypedDict, total=False):
    weights_only: bool
    for_inference: bool
    only_scope: str | None
    except_scope: str | None


def _options(iterator: Iterator | None, selection: Selection, **rest: Any) -> CData:
    check_keywords("a checkpoint", selection, Selection)
    return options("checkpoint", iterator=iterator and iterator._pointer, **selection, **rest)


class Checkpoint(Owner, Guarded):
    """A copy in memory of the current context's variables, and of an iterator's position.

    `notes` become the file's metadata. `weights_only` leaves out the global step and the random
    counter, and `for_inference` also the optimizers' state and the states that RNNs keep.
    `only_scope` and `except_scope` go by the first parts of names, such as "adam".
    Inside `with model.weights:` it is about that model alone. Choosing nothing is an error.
    """

    def __init__(
        self,
        *,
        iterator: Iterator | None = None,
        notes: Mapping[str, str] | None = None,
        **selection: Unpack[Selection],
    ) -> None:
        rows = structs("gy_note", [{"key": k, "text": note} for k, note in (notes or {}).items()])
        settings = _options(iterator, selection, notes=rows, note_count=len(rows))
        self._open(iterator, lib.gy_checkpoint_new, settings)

    def _open(self, iterator: Iterator | None, make: Callable[..., int], *args: Any) -> Self:
        super().__init__("checkpoint")
        self.context = current_context()
        with self._claim(iterator):
            self.context._check(make(self.context._pointer, *args, self._box))
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """From any safetensors file, for the current context. F16 and BF16 widen to f32."""
        return cls.__new__(cls)._open(None, lib.gy_checkpoint_read, c_path(path))

    @classmethod
    def parse(cls, contents: bytes) -> Self:
        """The same, from what `bytes(checkpoint)` gives."""
        buffer = ffi.from_buffer(contents)
        return cls.__new__(cls)._open(None, lib.gy_checkpoint_parse, buffer, len(buffer))

    def restore(
        self,
        *,
        iterator: Iterator | None = None,
        extra: Literal["refuse", "ignore", "create"] = "refuse",
        allow_missing: bool = False,
        **selection: Unpack[Selection],
    ) -> None:
        """Sets the variables, and the iterator; on any mismatch, nothing changes.

        `extra` is for tensors without a variable: "create" loads a model before it is traced.
        `allow_missing` is for variables without a tensor.
        """
        treatment = choice("extra", extra, _EXTRAS)
        settings = _options(iterator, selection, extra=treatment, allow_missing=allow_missing)
        with self._claim(iterator):
            self.context._check(lib.gy_checkpoint_restore(self._pointer, settings))

    def write(self, path: Path) -> None:
        """Replaces the file atomically."""
        self.context._check(lib.gy_checkpoint_write(self._pointer, c_path(path)))

    def write_numbered(self, base: Path, *, keep: int = 5) -> int:
        """Writes BASE-ID.safetensors under the next ID, which it returns. Removes all but the
        `keep` highest, unless that is negative."""
        number = ffi.new("int64_t *")
        self.context._check(
            lib.gy_checkpoint_write_numbered(self._pointer, c_path(base), keep, number)
        )
        return int(number[0])

    def tensors(self) -> dict[str, Array]:
        """Copies of the tensors, by name."""
        found = fields_of(lib.gy_checkpoint_tensors, self._pointer)
        return {name: np.asarray(x) for name, x in found.items()}

    def note(self, key: str) -> str | None:
        """An entry of the metadata."""
        found = lib.gy_checkpoint_note(self._pointer, text(key))
        return string(found) if found else None

    def __bytes__(self) -> bytes:
        size = ffi.new("int64_t *")
        return bytes(ffi.buffer(lib.gy_checkpoint_bytes(self._pointer, size), size[0]))


def save_weights(path: Path) -> None:
    """Writes the current context's weights alone, as a safetensors file. A Model has `save`."""
    context = current_context()
    context._check(lib.gy_save_weights(context._pointer, c_path(path)))


def load_weights(path: Path) -> None:
    """Sets the current context's weights for inference, and makes those that do not exist yet.

    `path` is a file of `save_weights`, a training checkpoint, or a controller's folder, of which it
    takes the best variables, or the newest if the last run kept no best. A Model has `load`.
    """
    context = current_context()
    context._check(lib.gy_load_weights(context._pointer, c_path(path)))
