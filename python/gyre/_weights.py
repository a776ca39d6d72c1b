"""Sets of weights: each model has one, so that two models may have layers of the same name."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from ._attributes import Guarded
from ._context import Context, current_context, state
from ._errors import CopyError
from ._native import ffi, lib

__all__ = ["Weights"]


class Weights(Guarded):
    """The variables of a model's layers, its global step, and its optimizers' state.

    Inside `with model.weights:`, names mean these: to layers, `variables`, `Variable`, checkpoints
    and the exchange of weights, and for ever to the functions and trainers that are made there.
    Models that are given one `Weights` share their layers by name.
    """

    context: Context

    def __init__(self) -> None:
        self.context = context = current_context()
        out = ffi.new("gy_weights **")
        context._check(lib.gy_weights_new(context._pointer, out))
        self._pointer = ffi.gc(out[0], lib.gy_weights_free)
        context._newest_weights = weakref.ref(self)
        weakref.finalize(self, context._begin_era)

    def __enter__(self) -> Self:
        self.context._check(lib.gy_weights_enter(self._pointer))
        self.context.__enter__()
        state.visits += (state.visit,)
        state.visit = weakref.ref(self), True
        return self

    def __exit__(self, *exception: object) -> None:
        state.visit, state.visits = state.visits[-1], state.visits[:-1]
        self.context.__exit__()
        self.context._check(lib.gy_weights_leave(self._pointer))

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Around a call of a model, which enters its weights by itself."""
        outer, state.visit = state.visit, (weakref.ref(self), False)
        try:
            yield
        finally:
            state.visit = outer
            self.context._begin_era()

    def __reduce__(self) -> str:
        raise CopyError("Weights cannot be copied or pickled; use a Checkpoint")


def entered_weights() -> Weights | None:
    """Those of the `with` that this thread is in."""
    return state.visit[0]() if state.visit and state.visit[1] else None
