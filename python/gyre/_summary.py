"""Summaries: scalars, histograms and text, in event files for TensorBoard."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ._attributes import Guarded
from ._context import current_context
from ._convert import Path, c_path, c_tensor, choice, dense, text
from ._native import lib
from ._owner import Owner
from ._trace import current, traced
from ._values import TensorLike, handle

__all__ = ["SummaryWriter", "summary"]

Kind: TypeAlias = Literal["scalar", "histogram", "text"]

_KINDS = {
    "scalar": lib.GY_SUMMARY_SCALAR,
    "histogram": lib.GY_SUMMARY_HISTOGRAM,
    "text": lib.GY_SUMMARY_TEXT,
}


def _data(x: Any) -> Any:
    return np.frombuffer(x.encode(errors="backslashreplace"), np.uint8) if isinstance(x, str) else x


@traced
def summary(kind: Kind, tag: str, x: TensorLike | str) -> None:
    """Records x in a trainer's or an evaluator's step, at a controller's `summary_interval`."""
    lib.gy_summary(choice("the kind", kind, _KINDS), text(tag), handle(_data(x)))
    current().check()


class SummaryWriter(Owner, Guarded):
    """A new event file in the folder, for values on the host."""

    def __init__(self, directory: Path) -> None:
        super().__init__("summary_writer")
        self.context = context = current_context()
        context._check(lib.gy_summary_writer_new(context._pointer, c_path(directory), self._box))

    def write(self, kind: Kind, tag: str, step: int, x: TensorLike | str) -> None:
        """Appends one event, which readers see at once."""
        event = choice("the kind", kind, _KINDS), text(tag), step, c_tensor(dense(_data(x)))
        with self._claim():
            self.context._check(lib.gy_summary_write(self._pointer, *event))
