"""SIGTERM, as schedulers and mpirun send it: a run that has a folder saves before the process ends.

That holds for a controller or a `fit` on the main thread. If one rank under mpirun gets the signal,
the whole job saves.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ._owner import Watch, on_main_thread

_received: list[int] = []


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    """The library is cancelled already. This ends a callback that is waiting, as Ctrl-C would."""
    _received.append(number)
    if len(_received) == 1:
        raise KeyboardInterrupt


def _restore_default() -> None:
    if signal.getsignal(signal.SIGTERM) is _on_sigterm:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


# A worker has nothing to save, and its pool ends it with SIGTERM.
os.register_at_fork(after_in_child=_restore_default)


@contextmanager
def saving_on_sigterm(watch: Watch, saves: bool) -> Iterator[None]:
    """Around a call that saves when it is cancelled. If the signal would have ended the process, it
    does so after the call. A handler of the user's runs as one for Ctrl-C does."""
    takes_over = saves and on_main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    watch.heed_sigterm(saves)
    try:
        try:
            if takes_over:
                signal.signal(signal.SIGTERM, _on_sigterm)
            yield
        finally:
            watch.heed_sigterm(False)
            if takes_over:
                _restore_default()
    finally:  # The handler may have raised in the block above.
        if takes_over and _received:
            _restore_default()
            _received.clear()
            signal.raise_signal(signal.SIGTERM)
