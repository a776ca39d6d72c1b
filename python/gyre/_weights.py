"""Sets of weights: each model has one, so that two models may have layers of the same name."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

from ._attributes import Guarded
from ._checkpoint import Checkpoint
from ._context import Context, Shipment, current_context, state
from ._convert import text
from ._errors import InvalidError
from ._native import ffi, lib
from ._variables import Snapshot, Variable, variable_at, variables

__all__ = ["Weights"]


class Weights(Guarded):
    """The variables of a model's layers, its global step, and its optimizers' state.

    Inside `with model.weights:`, names mean these: to layers, `variables`, `Variable`, checkpoints
    and the exchange of weights, and for ever to the functions and trainers that are made there.
    Models that are given one `Weights` share their layers by name. A copy or a pickle has what
    `Model.save` writes of its own variables, and also their bounds and whether they are frozen.

    A function that is defined after a model, and has used its variables, keeps them too. A function
    that is defined before all models uses those of the newest. To share a single variable between
    models, capture one Variable in both.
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

    # ---- Copies

    def _owns(self, variable: Variable) -> bool:
        return bool(lib.gy_var_weights(variable._pointer) == self._pointer)

    def _for_inference(self) -> Checkpoint | None:
        """What `Model.save` writes."""
        with self:
            try:
                return Checkpoint(for_inference=True)
            except InvalidError:  # there are no weights yet
                return None

    def _reload(self, extra: Literal["refuse", "create"]) -> None:
        """Loads its own values, so that those which are for captured variables will go to them."""
        if own := self._for_inference():
            with self:
                own.restore(for_inference=True, extra=extra)

    def _captured(self) -> list[Variable]:
        """The loose variables that the model's steps have used, in the order of their first use."""
        found: list[Variable] = []
        with self:
            for place in itertools.count():
                pointer = lib.gy_var_find(self.context._pointer, text(f"captured/{place}"))
                if not pointer or lib.gy_var_weights(pointer):
                    break
                found.append(variable_at(self.context, pointer))
        return found

    def _snapshots(self) -> list[Snapshot]:
        saved = self._for_inference()
        names = saved.tensors() if saved else {}
        with self:
            own = filter(self._owns, variables().values())
        return [v._snapshot()._replace(name=v.name) for v in own if v.name in names]

    def __copy__(self) -> Weights:
        with self.context:
            return _arrive(self._snapshots(), set(), Shipment())

    def __deepcopy__(self, memo: dict[int, Any]) -> Weights:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        with self:
            own = filter(self._owns, variables().values())
        names = {text(variable.name) for variable in (*own, *self._captured())}
        return _arrive, (self._snapshots(), names, self.context._shipment)


def _arrive(snapshots: list[Snapshot], names: set[bytes], shipment: Shipment) -> Weights:
    with shipment.context or current_context(), Weights() as weights:
        for snapshot in snapshots:
            snapshot.create()
    weights._reload("create")
    shipment.in_models |= names
    return weights


def entered_weights() -> Weights | None:
    """Those of the `with` that this thread is in."""
    return state.visit[0]() if state.visit and state.visit[1] else None
