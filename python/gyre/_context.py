"""Contexts, what each thread is in the middle of, and how a status becomes an exception."""

from __future__ import annotations

import ctypes
import glob
import itertools
import os
import sys
import threading
import weakref
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias

from ._attributes import Guarded
from ._convert import CData, address, message, options, printed, string, switch, text
from ._errors import BY_STATUS, CopyError, Error
from ._native import ffi, lib

if TYPE_CHECKING:
    from ._trace import Trace
    from ._weights import Weights

# The weights that a thread is in, and whether by a `with` rather than by a call of their model.
Visit: TypeAlias = "tuple[weakref.ref[Weights], bool] | None"

__all__ = ["Context", "current_context"]


class ThreadState(threading.local):
    trace: Trace | None = None
    contexts: tuple[Context, ...] = ()
    scopes: tuple[str, ...] = ()  # those entered outside any trace
    visit: Visit = None
    visits: tuple[Visit, ...] = ()  # those around it
    error: BaseException | None = None  # from a callback, on its way through the library


state = ThreadState()


def _system_seed() -> int:
    return int.from_bytes(os.urandom(8))


def _show_unmade_calls(error: BaseException, reason: str) -> None:
    """An eager step's exception was raised before the step ended, so only the step's message has
    what its host calls were given. The user's own exceptions get that as a note."""
    _, heading, calls = reason.partition("\nThe step has made none of its host calls:")
    if heading and isinstance(error, Error) and len(error.args) == 1:
        error.args = (f"{error}{heading}{calls}",)
    elif heading:
        error.add_note(heading.lstrip() + calls)


class Shipment:
    """Lets the things of one context that travel in one pickle arrive in one context.

    Each of them refers to its context's Shipment. The pickle holds that only once, and so they all
    arrive with the same new one, in which they note where they went.
    """

    def __init__(self) -> None:
        self.variables: list[tuple[Any, str]] = []  # each with the name that it had
        self.in_models: set[bytes] = set()  # the names that models have brought along
        self.context: Context | None = None  # the one that a function has brought
        self.image = b""  # the checkpoint that it was made from

    def __reduce__(self) -> tuple[Any, ...]:
        return Shipment, ()


def _load_nvrtc() -> None:
    """The extra `cuda` puts NVRTC where the library would not look, but a loaded copy is found."""
    for folder in sys.path:
        for name in sorted(glob.glob(os.path.join(glob.escape(folder), "nvidia/cu13/lib/libnvrtc*"))):
            if ".alt." not in name:
                ctypes.CDLL(name)


class Context(Guarded):
    """Holds variables, threads and the random stream, and frees them when it is collected.

    `with Context(seed=1):` makes it the current one on this thread. Otherwise a default context is.
    The options are those of gy_context_options. Without a seed it draws one from the system, and
    again in a forked child; restoring a checkpoint then brings back the seed of that run. The
    replicas and ranks of one job share a seed.

    A forked child can call the functions and read the iterators that it inherits, but computes on
    one thread unless it makes a Context.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        threads: int | None = None,
        device: str | None = None,
        instruction_set: str | None = None,
        keep_denormals: bool = False,
        profile: bool = False,
        native: bool = False,
        reference_kernels: bool = False,
    ) -> None:
        if (device or os.environ.get("GYRE_DEVICE") or "cpu") != "cpu":
            _load_nvrtc()
        out = ffi.new("gy_context **")
        status = lib.gy_context_new(
            options(
                "context",
                seed=_system_seed() if seed is None else seed,
                fixed_seed=switch(seed is not None),
                threads=threads,
                device=device,
                instruction_set=instruction_set,
                keep_denormals=keep_denormals,
                profile=profile,
                native=native,
                reference_kernels=reference_kernels,
            ),
            out,
        )
        self._take(out[0])
        self._check(status)

    @classmethod
    def _holding(cls, pointer: CData) -> Self:
        """Takes over a reference to a context that the library made."""
        context = cls.__new__(cls)
        context._take(pointer)
        return context

    def _take(self, pointer: CData) -> None:
        self._pointer = ffi.gc(pointer, lib.gy_context_free)
        self._address = address(pointer)
        _living.add(self)
        self._variables: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._identity = os.urandom(16).hex()  # a forked child knows it by this too
        self._newest_weights: weakref.ref[Weights] | None = None
        self._era = 0  # names may mean other variables in another one
        self._counters: defaultdict[str, itertools.count[int]] = defaultdict(itertools.count)
        self._local = threading.local()
        self._shipment = Shipment()
        self._generator_error: BaseException | None = None  # may come from a prefetching thread

    def __enter__(self) -> Self:
        state.contexts += (self,)
        _open[threading.get_ident()] = [*_open.get(threading.get_ident(), []), self]
        return self

    def __exit__(self, *exception: object) -> None:
        state.contexts = state.contexts[:-1]
        if still_open := _open.get(threading.get_ident(), [])[:-1]:
            _open[threading.get_ident()] = still_open
        else:
            _open.pop(threading.get_ident(), None)

    def _is_open(self) -> bool:
        """Whether any thread is inside a `with` of it."""
        return any(self in entered for entered in [*_open.values()])

    def __reduce__(self) -> str:
        raise CopyError("a Context cannot be copied or pickled; use a Checkpoint")

    @property
    def seed(self) -> int:
        """The one in use, which repeats an unseeded run if it is given to another context."""
        return int(lib.gy_context_seed(self._pointer))

    @property
    def threads(self) -> int:
        """How many threads a run may use."""
        return int(lib.gy_context_threads(self._pointer))

    @property
    def device(self) -> str:
        """Where compiled functions run: "cpu", or such as "cuda:0"."""
        return string(lib.gy_context_device(self._pointer))

    @property
    def instruction_set(self) -> str:
        """The name of the kernels in use."""
        return string(lib.gy_context_instruction_set(self._pointer))

    def profile(self) -> str:
        """Where the programs have spent their time so far; empty without the option `profile`."""
        return printed(lambda *into: lib.gy_context_print_profile(self._pointer, *into))

    def _new_name(self, stem: str, suffix: str = "") -> str:
        """The next of stem, stem_1, ... under which, with the suffix, there is no variable."""
        names = (f"{stem}_{i}" if i else stem for i in self._counters[stem])
        return next(n for n in names if not lib.gy_var_find(self._pointer, text(n + suffix)))

    def _begin_era(self) -> None:
        self._era += 1

    def _check(self, status: int, why: CData = None) -> None:
        if status or state.error is not None:
            self._raise(status, why)

    def _raise(self, status: int, why: CData) -> NoReturn:
        """Raises what a callback raised, or else the exception for the status."""
        reason = message(why or lib.gy_context_message(self._pointer))
        error, state.error = state.error, None
        if error is None and "dataset_from_callback" in reason:
            error, self._generator_error = self._generator_error, None
        if error is not None:
            _show_unmade_calls(error, reason)
        try:
            raise BY_STATUS.get(status, Error)(reason) if error is None else error
        finally:
            del error  # this frame is in its traceback


DEFAULT_IDENTITY = "default"

_open: dict[int, list[Context]] = {}  # those that each thread has entered, if any
_default: list[Context] = []
_living: weakref.WeakSet[Context] = weakref.WeakSet()


def _disown_all() -> None:
    """A forked child has none of the library's threads, and freeing would wait for them."""
    for context in _living:
        ffi.gc(context._pointer, None)


def _reseed_all() -> None:
    """Otherwise every forked worker would draw what its parent and the others do."""
    for context in _living:
        lib.gy_context_reseed(context._pointer, _system_seed())


os.register_at_fork(after_in_child=_disown_all)
os.register_at_fork(after_in_child=_reseed_all)


def current_context() -> Context:
    """The one that new variables, datasets and optimizers go into, and that functions run in."""
    if state.trace is not None:
        return state.trace.context
    if state.contexts:
        return state.contexts[-1]
    return _default[0] if _default else default_context()


def default_context() -> Context:
    if not _default:
        made = Context()
        made._identity = DEFAULT_IDENTITY
        _default.append(made)
    return _default[0]


def context_open_elsewhere() -> Context | None:
    """The innermost one, if only one thread is inside any: that is likely who a pool works for."""
    stacks = [*_open.values()]
    return stacks[0][-1] if len(stacks) == 1 else None


def context_called(identity: str, make: bool = True) -> Context | None:
    """This process's counterpart of a context in the process that started it."""
    if identity == DEFAULT_IDENTITY and make:
        return default_context()
    return next((context for context in _living if context._identity == identity), None)
