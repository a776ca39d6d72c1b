"""The lifetime of the library's objects and of what they borrow, and runs that Ctrl-C can stop.

The library's objects may be freed in any order, so each is freed when its Python owner goes. Memory
that a thread of the library may read is lent until the library releases it. Callbacks belong to
Python owners instead, where the collector can see any cycle through them.
"""

from __future__ import annotations

import _thread
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ._context import Context
from ._convert import CData
from ._errors import CopyError, InvalidError
from ._native import ffi, lib

_lent: dict[int, Any] = {}
_tickets = itertools.count(1)

# It runs no bytecode, in which a pending KeyboardInterrupt would be raised and lost.
_forget = ffi.callback("void (uintptr_t)", _lent.__delitem__)
RELEASE: CData = ffi.cast("gy_release_fn", _forget)


def lend(value: Any) -> CData:
    """A `user` pointer that keeps the value alive until the library calls RELEASE on it."""
    ticket = next(_tickets)
    _lent[ticket] = value
    return ffi.cast("void *", ticket)


def lent(ticket: int) -> Any:
    """The value of the `user` pointer with that address."""
    return _lent[ticket]


def on_main_thread() -> bool:
    return _thread.get_ident() == _main_thread


def _note_main_thread() -> None:
    """Every call of a function needs it, and `threading` is slow to tell."""
    global _main_thread
    _main_thread = threading.main_thread().ident


_main_thread: int | None = None
_note_main_thread()
os.register_at_fork(after_in_child=_note_main_thread)  # this runs after that of `threading`


def _release(free: Callable[[CData], None], box: CData) -> None:
    pointer, box[0] = box[0], ffi.NULL
    free(pointer)


def _here() -> tuple[int, int]:
    return os.getpid(), _thread.get_ident()


def _dispose(
    free: Callable[[CData], None], box: CData, busy: threading.RLock, maker: tuple[int, int]
) -> None:
    # A forked child leaves what it inherited to its parent, which may have been using it. Freeing
    # an iterator waits for its prefetching thread, and a collection can happen on that very thread.
    if os.getpid() != maker[0]:
        return
    if _here() != maker and not on_main_thread():
        _thread.start_new_thread(lambda: _dispose(free, box, busy, _here()), ())
    elif busy.acquire(blocking=False):  # at exit, a daemon thread may still be running it
        _release(free, box)
        busy.release()


class Owner:
    """Owns a gy_KIND, which a constructor of the library is to put into `_box`."""

    context: Context

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._box = ffi.new(f"gy_{kind} **")
        self._busy = threading.RLock()
        self._uses = 0
        free = getattr(lib, f"gy_{kind}_free")
        self._free = weakref.finalize(self, _dispose, free, self._box, self._busy, _here())

    def __reduce__(self) -> str | tuple[Any, ...]:
        raise CopyError(f"a {type(self).__name__} cannot be copied or pickled")

    @property
    def _pointer(self) -> CData:
        if not self._box[0]:
            raise InvalidError(f"the {self._kind} is closed")
        return self._box[0]

    def _claim(self, *others: Owner | None) -> Claim:
        return Claim([self, *(other for other in others if other is not None)])

    def _close(self) -> None:
        with self._claim():
            if self._uses > 1:
                raise InvalidError(f"the {self._kind} cannot be closed while it runs")
            self._free.detach()
            _release(getattr(lib, f"gy_{self._kind}_free"), self._box)


class Claim:
    """This thread's sole use of some objects, which the library lets only one use at a time."""

    def __init__(self, owners: list[Owner]) -> None:
        self._owners = owners
        self._held: list[Owner] = []

    def __enter__(self) -> None:
        try:
            for owner in self._owners:
                if not owner._busy.acquire(blocking=False):
                    raise InvalidError(f"the {owner._kind} is in use on another thread")
                owner._uses += 1
                self._held.append(owner)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        for owner in self._held:
            owner._uses -= 1
            owner._busy.release()


def c_watch(kind: str, pointer: CData) -> CData:
    cancel = ffi.cast("void (*)(void *)", ffi.addressof(lib, f"gy_{kind}_cancel"))
    return ffi.new("gyre_watch *", (cancel, pointer))


class Watch:
    """Lets Ctrl-C cancel the calls on one gy_KIND."""

    def __init__(self, kind: str, pointer: CData) -> None:
        self._watch = c_watch(kind, pointer)
        self._active = False

    def call(self, function: Callable[..., int], *arguments: Any) -> int:
        """Makes a call that may take long. Like every call through cffi, it releases the GIL."""
        watch = self._watch
        if self._active:  # from a callback of the same object, such as an action that saves
            return function(*arguments)
        # A Ctrl-C that came as the last call was ending has left its cancel for this one.
        leftover, watch.fired = watch.fired, False
        try:
            self._active = True
            if on_main_thread():
                lib.gyre_watch_begin(watch)
            status = function(*arguments)
            if leftover and status == lib.GY_CANCELLED and not watch.fired:
                status = function(*arguments)
            return status
        finally:
            self._active = False
            lib.gyre_watch_end(watch)

    def heed_sigterm(self, heeds: bool) -> None:
        """Has SIGTERM too cancel the calls that begin from now on, or not."""
        self._watch.heeds_sigterm = heeds

    def cancel(self) -> None:
        self._watch.fired = False
        self._watch.cancel(self._watch.target)
