"""Which context and which weights a compiled function has, and how they reach a copy of it.

Layers make their weights on first use. So a function that ran in another context than the one
that has its weights would not fail, but start from fresh ones. Nothing here lets that happen,
unless the caller has entered that other context on purpose.
"""

from __future__ import annotations

import itertools
import multiprocessing
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeAlias

from ._checkpoint import Checkpoint
from ._context import (
    DEFAULT_IDENTITY, Context, Shipment, context_called, context_open_elsewhere, current_context,
    default_context, state,
)  # fmt: skip
from ._convert import CData, address
from ._errors import CopyError, InvalidError
from ._native import ffi, lib
from ._nest import Nest, flatten
from ._trace import current
from ._variables import Variable, gather_shipment, variables
from ._weights import Weights, entered_weights

# The addresses of the variables that some names meant.
Meanings: TypeAlias = dict[bytes, int]

_COUNTERS = {b"global_step", b"random/counter"}


def _meaning(context: Context, name: bytes) -> int:
    return address(lib.gy_var_find(context._pointer, name))


def _has_all(context: Context, names: Iterable[bytes]) -> bool:
    return all(_meaning(context, name) for name in names)


def _has_variables(context: Context) -> bool:
    return bool(lib.gy_var_at(context._pointer, 1))  # besides the random counter


def _hold(context: Context, meanings: Meanings) -> bool:
    """Whether no name has come to mean another variable, or has become unsure."""
    found = ffi.new("gy_var **")
    return all(
        lib.gy_var_resolve(context._pointer, name, found) == lib.GY_OK
        and address(found[0]) in (at, 0)
        for name, at in meanings.items()
    )


def _used(trace: CData, start: int = 0) -> list[CData]:
    pointers = (lib.gy_trace_var_at(trace, i) for i in itertools.count(start))
    return [*itertools.takewhile(bool, pointers)]


class Home:
    """Where one function was made, and where it has used weights."""

    def __init__(self) -> None:
        self._around = state.contexts  # the `with` blocks around its definition
        self._context = current_context() if state.contexts or state.trace else None
        self._weights = entered_weights()
        made_in = self._context or context_called(DEFAULT_IDENTITY, make=False)
        self._newest = made_in._newest_weights if made_in else None  # the model it was made after

        self._model: weakref.ref[Weights] | None = None  # the one that it was last traced in

        self._has_run = False
        self._is_settled = True  # it has no weights, or has some in its own context
        self._names: set[bytes] = set()
        self._places: dict[str, weakref.ref[Context]] = {}  # by the contexts' identities
        self._layers: weakref.WeakKeyDictionary[Context, Meanings] = weakref.WeakKeyDictionary()
        self.has_weights_from_afar = False

    # ---- The context

    def choose(self) -> Context:
        """The context for a call on this thread."""
        entered = state.contexts
        if entered and entered != self._around[: len(entered)] and self._yields():
            return entered[-1]
        own = self._context or default_context()
        if self._is_settled and (self._has_run or self._context):
            return own
        if self._names and _has_all(own, self._names):
            return own
        employer = None if entered or self._context else context_open_elsewhere()
        if employer and _has_variables(employer) and _has_all(employer, self._names):
            return employer
        if self._is_settled:
            return own
        places = [context for place in self._places.values() if (context := place())]
        if len(places) == 1:
            return places[0]
        where = "several contexts" if places else "a context that is gone"
        raise InvalidError(
            f"the function has its weights in {where}, and would start from fresh ones here; call "
            "it inside the `with` of the context that you mean, which may be gy.current_context()"
        )

    def _yields(self) -> bool:
        """Whether a `with` around the call counts. It does, unless the block that the function was
        made in has ended and left it weights."""
        own = self._context
        if own is None or self._weights is not None:
            return own is None
        if own._is_open() or (own._identity == DEFAULT_IDENTITY and not self.has_weights_from_afar):
            return True
        if self._has_run or self.has_weights_from_afar:
            return own._identity not in self._places
        return not _has_variables(own)

    def check_inlined(self, context: Context) -> None:
        """Inside another trace, a function can only use that trace's context."""
        if not self._places or context._identity in self._places:
            return
        if self.choose() is not context and not _has_all(context, self._names):
            raise InvalidError(
                "the function has its weights in another context than the step that calls it; "
                "make that step inside the `with` of the function's context"
            )

    # ---- The model

    def _kept_weights(self, context: Context) -> Weights | None:
        """A function that was made after a model, and has used its layers, stays with it for as
        long as it lives. Any other follows the names to the newest model."""
        if self._weights is not None or state.visit:
            return self._weights
        weights, layers = self._newest() if self._newest else None, self._layers.get(context, {})
        if weights is None or weights.context is not context or _hold(context, layers):
            return None
        with weights:
            is_theirs = all(_meaning(context, name) == at for name, at in layers.items())
        return weights if is_theirs else None

    def _visiting(self, context: Context) -> AbstractContextManager[object]:
        return self._kept_weights(context) or nullcontext()

    def still_means(self, context: Context, meanings: Meanings) -> bool:
        """Whether a program that was traced with those is still the right one."""
        with self._visiting(context):
            return _hold(context, meanings)

    @contextmanager
    def tracing(self, arguments: Nest) -> Iterator[Meanings]:
        """Around the function's body. What it gives is filled in at the end."""
        trace, leaves = current(), list[Any]()
        meanings: Meanings = {}
        context, start = trace.context, len(_used(trace.pointer))
        flatten(arguments, leaves)
        passed = {x._address for x in leaves if isinstance(x, Variable)}
        is_plain = state.visit is None
        self._model = state.visit[0] if state.visit else None
        with self._visiting(context):
            if is_plain:
                self._check_not_dropped(context)
            yield meanings
            layers = {}
            for pointer in _used(trace.pointer, start):
                name, at = ffi.string(lib.gy_var_name(pointer)), address(pointer)
                if name in _COUNTERS or at in passed or _meaning(context, name) != at:
                    continue
                meanings[name] = at
                known = context._variables.get(at)
                is_temporary = known is not None and known._is_temporary
                if not lib.gy_var_is_frozen(pointer) and not is_temporary:
                    layers[name] = at
        if is_plain and layers:
            self._layers[context] = layers
        self._note(context, meanings)

    def _check_not_dropped(self, context: Context) -> None:
        layers = self._layers.get(context, {})
        if layers and not any(_meaning(context, name) for name in layers):
            raise InvalidError(
                f'the function would start from a fresh "{min(layers).decode()}", since the model '
                "that had it has been dropped; keep the model, or its `weights`"
            )

    def _note(self, context: Context, names: Iterable[bytes]) -> None:
        self._has_run = True
        if not names:
            return
        self._names = set(names)
        if context._identity not in self._places:
            living = {key: place for key, place in self._places.items() if place()}
            self._places = living | {context._identity: weakref.ref(context)}
        own = self._context._identity if self._context else DEFAULT_IDENTITY
        self._is_settled = own in self._places

    # ---- Copies

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Takes the weights along. Before the first call, any variable may be one of them."""
        if self._has_run and not self._names:
            return Home, ()
        try:
            context = self.choose()
            model = self._model() if self._model and not state.visit else None
            with context, model if model and model.context is context else self._visiting(context):
                found = variables()
                has_only_counts = all(v.dtype.kind == "i" and not v.ndim for v in found.values())
                if has_only_counts and not self._names:
                    return Home, ()
                image = bytes(Checkpoint())
        except InvalidError as error:
            raise CopyError(f"the function cannot be pickled: {error}") from None
        frozen = {name for name, variable in found.items() if variable.frozen}
        sender = os.getpid(), context._identity
        return _arrive, (*sender, image, frozen, self._names, context._shipment)


def _restored(context: Context, image: bytes) -> Context:
    """Without the random stream, or else every worker would draw the same."""
    with context:
        Checkpoint.parse(image).restore(extra="create", allow_missing=True, except_scope="random")
    return context


def _arrive(
    sender: int,
    identity: str,
    image: bytes,
    frozen: set[str],
    names: set[bytes],
    shipment: Shipment | None = None,
) -> Home:
    """A worker that has the sender's context, by a fork or by importing the same module, gets the
    weights there, since its function may capture Variables. Anything else gets a new context,
    unless the function is part of a model, which has brought the weights itself."""
    shipment = shipment or Shipment()
    if shipment.in_models and names <= shipment.in_models:
        return Home()
    is_worker = sender != os.getpid() and multiprocessing.parent_process() is not None
    context = context_called(identity) if is_worker else None
    if shipment.image == image:
        context = shipment.context
    try:
        context = _restored(context or Context(), image)
    except InvalidError:  # the worker has other variables under those names
        context = _restored(Context(), image)
    with context:
        for name, variable in variables().items():
            if name in frozen:
                variable.frozen = True
    if not shipment.context and not shipment.in_models:
        shipment.context, shipment.image = context, image
        gather_shipment(shipment)
    home = Home()
    home._context, home.has_weights_from_afar = context, True
    if names:
        home._note(context, names)
    return home
