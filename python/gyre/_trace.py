"""Traces, and the callbacks through which the library calls Python.

Ops go to the thread's current trace. Where there is none, each call is an eager step of its own,
whose results outlast it (see `Kept`); so no handle outlives its step, and none needs the collector.
The exception is a TensorArray, which has no form on the host: while one lives, its thread's steps
share the eager trace that holds it.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType, TracebackType
from typing import Any, ParamSpec, TypeAlias, TypeVar

from ._context import Context, current_context, state
from ._convert import CData, options, switch, text
from ._errors import CancelledError
from ._native import ffi, lib
from ._owner import RELEASE, Owner, lend

__all__ = ["is_training", "scope"]

Handle: TypeAlias = CData  # a gy_value
P = ParamSpec("P")
T = TypeVar("T")

NONE: Handle = ffi.new("gy_value *")[0]
POISON: Handle = lib.gy_scalar(ffi.NULL, 0)  # fails whichever trace gets it


class Trace:
    """A view of a gy_trace. What its programs will call is added to `kept`."""

    is_brief = False  # none of the user's code runs in it, so it may borrow the user's arrays

    def __init__(self, context: Context, pointer: CData, kept: list[Any]) -> None:
        self.context = context
        self.pointer = pointer
        self.kept = kept
        self.eager = bool(lib.gy_trace_is_eager(pointer))
        self.home: OwnTrace | None = None  # during an eager step that is ours
        self.differentiated: list[Handle] = []  # the `wrt` of each `grad` in progress
        self.arrays: list[weakref.ref[Any]] = []

    def check(self) -> None:
        status = lib.gy_trace_status(self.pointer)
        if status or state.error is not None:
            self.context._check(status, lib.gy_trace_message(self.pointer))

    def keep(self, value: Any) -> tuple[CData, CData]:
        """The `user` and `release` that keep a callback alive for as long as it may be called."""
        if self.eager:
            return lend(value), RELEASE
        self.kept.append(value)
        return ffi.NULL, ffi.NULL

    def uses(self, owner: Owner) -> None:
        """Notes an object that the trace's programs will need."""
        if not self.eager:
            self.kept.append(owner)

    def locate(self) -> None:
        """An eager error has a traceback, but one in a compiled run needs the line in its text."""
        if not self.eager:
            lib.gy_trace_locate(self.pointer, text(user_line()))

    def run(self, body: Callable[[], T]) -> T:
        outer, state.trace = state.trace, self
        try:
            return body()
        finally:
            state.trace = outer


class OwnTrace(Owner):
    """A trace that the package made, and not a trainer or a dataset."""

    def __init__(self, context: Context, **settings: bool) -> None:
        super().__init__("trace")
        context._check(lib.gy_trace_new(context._pointer, options("trace", **settings), self._box))
        self.running = False
        self.dead: list[Handle] = []  # of collected arrays, for the trace's thread to discard


def current() -> Trace:
    trace = state.trace
    assert trace is not None, "only inside a function that is @traced"
    return trace


def user_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return f"{frame.f_code.co_filename[-200:]}:{frame.f_lineno}" if frame else "gyre"


# ---- Callbacks. An exception fails the call, waits in `state.error`, and is raised again after it.


def _without_plumbing(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") not in (__name__, Context.__module__):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def _stash(kind: object, error: BaseException, traceback: TracebackType | None) -> None:
    if state.error is None:
        state.error = error.with_traceback(_without_plumbing(traceback))


def _stash_as_status(kind: object, error: BaseException, traceback: TracebackType | None) -> int:
    _stash(kind, error, traceback)
    return int(
        lib.GY_CANCELLED
        if isinstance(error, KeyboardInterrupt | SystemExit | CancelledError)
        else lib.GY_INVALID
    )


class Callbacks:
    """Makes the callbacks of one object or one call, and keeps them alive.

    The callbacks do not refer to this, so that dropping it frees them without a collection.
    """

    def __init__(self, context: Context, trace: Trace | None = None) -> None:
        self._made: list[CData] = []
        self._context = context
        self._trace = trace
        self._kept: list[Any] = []

    def _add(self, kind: str, function: Callable[..., Any], **on_error: Any) -> CData:
        self._made.append(ffi.callback(kind, function, **on_error))
        return self._made[-1]

    def tracing(
        self, kind: str, find_trace: Callable[..., CData], body: Callable[..., Handle]
    ) -> CData:
        """A callback of that C type, which runs inside the trace that its arguments tell."""
        context, known, kept = self._context, self._trace, self._kept

        def run(*arguments: Any) -> Handle:
            pointer = find_trace(*arguments)
            if lib.gy_trace_status(pointer):
                return POISON
            trace = known or state.trace
            if trace is None or trace.pointer != pointer:
                trace = Trace(context, pointer, kept)
            try:
                trace.locate()
                result = trace.run(lambda: body(*arguments))
                trace.locate()
                return result
            except BaseException as error:
                lib.gy_fail(pointer, text(f"a callback raised {type(error).__name__}"))
                if isinstance(error, Exception) and lib.gy_trace_is_trial(pointer):
                    return POISON
                raise

        return self._add(kind, run, error=POISON, onerror=_stash)

    def fn(self, body: Callable[[Handle], Handle]) -> CData:
        """A gy_fn."""
        return self.tracing("gy_fn", lambda t, *_: t, lambda t, argument, user: body(argument))

    def host(self, kind: str, body: Callable[..., Any], on_error: Any = None) -> CData:
        """A callback that runs outside any trace. One that returns a status may give None."""
        context = self._context
        result = ffi.typeof(kind).result
        gives_status = result is ffi.typeof("gy_status")

        def run(*arguments: Any) -> Any:
            outer = state.trace, state.contexts, state.scopes
            state.trace, state.contexts, state.scopes = None, (context,), ()
            try:
                value = body(*arguments)
            finally:
                state.trace, state.contexts, state.scopes = outer
            return lib.GY_OK if gives_status and value is None else value

        return self._add(
            kind, run, error=on_error, onerror=_stash_as_status if gives_status else _stash
        )


def callbacks() -> Callbacks:
    """For one call in the current trace."""
    trace = current()
    return Callbacks(trace.context, trace)


# ---- Training mode


class OtherMode(Exception):
    """A step has turned out to need another mode than it ran in, and is to be run again."""


class Habit:
    """Whether an eager function needed training mode last time. Its next call begins in that mode,
    so that its Python code is not run twice for every step."""

    trains = False


@contextmanager
def training_mode(trace: Trace, training: bool | None, unless_told: bool = False) -> Iterator[None]:
    """Sets the mode for a part of a step."""
    before = lib.gy_trace_set_training(trace.pointer, switch(training))
    if unless_told and before != lib.GY_DEFAULT:
        lib.gy_trace_set_training(trace.pointer, before)
    try:
        yield
    finally:
        lib.gy_trace_set_training(trace.pointer, before)


def in_right_mode(attempt: Callable[[bool | None], T], training: bool | None) -> T:
    """Makes the attempt again in training mode, if it raises OtherMode."""
    try:
        return attempt(training)
    except OtherMode:
        pass
    return attempt(True)


def check_mode(pointer: CData, failure: BaseException) -> None:
    """Raises OtherMode in place of a failure that training mode would have avoided."""
    if isinstance(failure, Exception) and lib.gy_trace_needs_training(pointer):
        raise OtherMode from None


# ---- Eager steps


def _shared_trace(context: Context) -> OwnTrace | None:
    """The one that holds this thread's arrays, if there are any."""
    reference = getattr(context._local, "eager", None)
    return None if reference is None else reference()


def in_scopes(trace: Trace, body: Callable[[], T]) -> T:
    """Runs the body under the scopes that were entered before the trace began."""
    names = state.scopes
    for name in names:
        lib.gy_scope_enter(trace.pointer, text(name))
    result = trace.run(body)
    for _ in names:
        lib.gy_scope_leave(trace.pointer)
    return result


def eager_step(
    context: Context, body: Callable[[], T], training: bool | None = None, **settings: bool
) -> T:
    """Runs the body as one transaction. Unless told, it is in training mode if it updates weights."""
    return in_right_mode(lambda mode: _eager_attempt(context, body, mode, settings), training)


def habitual_step(context: Context, body: Callable[[], T], habit: Habit, **settings: bool) -> T:
    """`eager_step` for a body that is run again and again, and is not told its mode."""

    def updating() -> T:
        result = body()
        if not lib.gy_trace_updates(current().pointer):
            raise OtherMode
        return result

    def attempt(training: bool | None) -> T:
        habit.trains = bool(training)
        return _eager_attempt(context, body, training, settings)

    if habit.trains:
        with suppress(OtherMode):
            return _eager_attempt(context, updating, True, settings)
    return in_right_mode(attempt, None)


def _eager_attempt(
    context: Context, body: Callable[[], T], training: bool | None, settings: dict[str, bool]
) -> T:
    """A branch around the body ends all the handles that it makes."""
    is_plain, shared = not any(settings.values()), _shared_trace(context)
    if is_plain and shared is not None and not shared.running:
        home = shared
    else:
        home = OwnTrace(context, eager=True, **settings)
    t = home._pointer
    trace = Trace(context, t, [])
    results: list[T] = []
    survivors: list[Any] = []

    def branch(_: Handle) -> Handle:
        results.append(in_scopes(trace, body))
        alive = (reference() for reference in trace.arrays)
        survivors.extend(a for a in alive if a and lib.gy_kind_of(a._value) == lib.GY_KIND_ARRAY)
        if not survivors:
            return NONE
        return lib.gy_stop_gradient(lib.gy_tuple(t, [a._value for a in survivors], len(survivors)))

    trace.home, home.running = home, True
    try:
        lib.gy_trace_set_training(t, switch(training))
        while home.dead:
            lib.gy_discard(home.dead.pop())
        made = Callbacks(context, trace)
        fn, always = made.fn(branch), lib.gy_bool(t, True)
        arrays = lib.gy_cond(t, always, fn, fn, NONE, ffi.NULL)
        home.dead += always, arrays
        for i, array in enumerate(survivors):
            array._value, array._home = lib.gy_at(arrays, i), home
        if survivors and is_plain and shared is None:
            context._local.eager = weakref.ref(home)
        lib.gy_trace_commit(t)
        trace.check()
        return results[0]
    except BaseException as failure:
        try:
            check_mode(t, failure)
        finally:
            lib.gy_trace_rollback(t)
        raise
    finally:
        trace.home, home.running = None, False
        if home is not shared and not survivors:
            home._close()  # and not in a finalizer, which would swallow a KeyboardInterrupt


def _context_of(arguments: tuple[Any, ...]) -> Context:
    for argument in arguments:
        if isinstance(context := getattr(argument, "context", None), Context):
            return context
    return current_context()


def traced(function: Callable[P, T]) -> Callable[P, T]:
    """Runs a function in the current trace, or else as an eager step in its arguments' context."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if state.trace is not None:
            state.trace.locate()
            return function(*args, **kwargs)
        return eager_step(_context_of(args), lambda: function(*args, **kwargs))

    return run


_EAGER = options("trace", eager=True)


def _brief_step(context: Context, body: Callable[[], T]) -> T:
    out = ffi.new("gy_trace **")
    context._check(lib.gy_trace_new(context._pointer, _EAGER, out))
    with ffi.gc(out[0], lib.gy_trace_free) as pointer:
        trace = Trace(context, pointer, [])
        trace.is_brief = True
        try:
            result = in_scopes(trace, body)
            lib.gy_trace_commit(pointer)
            trace.check()
            return result
        finally:
            trace.kept.clear()


def traced_op(function: Callable[P, T]) -> Callable[P, T]:
    """`traced` with a cheaper step, for an op that has no callback and gives only tensors."""

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        if state.trace is not None:
            state.trace.locate()
            return function(*args, **kwargs)
        context = _context_of(args)
        step = _brief_step if _shared_trace(context) is None else eager_step
        return step(context, lambda: function(*args, **kwargs))

    return run


@contextmanager
def scope(name: str) -> Iterator[None]:
    """`with scope("encoder"):` prefixes the names of parameters, and appears in messages."""
    trace, outer, encoded = state.trace, state.scopes, text(name)
    if trace is None:
        state.scopes += (name,)
    else:
        lib.gy_scope_enter(trace.pointer, encoded)
        trace.check()
    try:
        yield
    finally:
        state.scopes = outer
        if trace is not None:
            lib.gy_scope_leave(trace.pointer)


def is_training() -> bool:
    """True in a trainer's step, in `fit`, and in a `function` that has `training=True` or that
    updates weights without being told its mode."""
    return state.trace is not None and bool(lib.gy_trace_is_training(state.trace.pointer))
