"""Assigning an attribute takes effect or is refused.

Most settings are copied into the library when their object is made. Python would accept a later
`optimizer.momentum = 0.9`, or a misspelt `optimizer.lr = 0.1`, and nothing would ever read it.
"""

import inspect
import sys
from typing import TYPE_CHECKING, Any

from ._errors import SettingError


def _is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == __package__


def _may_assign(kind: type, name: str) -> bool:
    """A user's subclass may have attributes of its own, but cannot hide ours."""
    member = getattr(kind, name, None)
    if isinstance(member, property):
        return member.fset is not None
    ours = filter(_is_ours, kind.__mro__)
    is_taken = any(name in vars(base) or name in inspect.get_annotations(base) for base in ours)
    return not _is_ours(kind) and not is_taken


class Guarded:
    """The base of public classes, whose users can assign only what has a setter."""

    __slots__ = ()

    if not TYPE_CHECKING:  # or else a type checker would let any name pass

        def __setattr__(self, name: str, value: Any) -> None:
            if name.startswith("_") or sys._getframe(1).f_globals.get("__package__") == __package__:
                object.__setattr__(self, name, value)
            else:
                self._assign(name, value)

    def _assign(self, name: str, value: Any) -> None:
        """Takes an assignment that the user makes."""
        kind = type(self)
        if not _may_assign(kind, name):
            raise SettingError(
                f"assigning {kind.__name__}.{name} would have no effect; it is no setting that can "
                f"change once the {kind.__name__} is made"
            )
        object.__setattr__(self, name, value)
