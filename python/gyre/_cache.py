"""The programs of one function in one context, of which only so many are kept."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ._program import Program

Pattern: TypeAlias = tuple[Any, ...]

MOST_PROGRAMS = 64
MOST_WITH_SCRATCH = 12  # scratch memory is the larger part, and is much quicker to get again

NO_MATCH: tuple[Pattern, Any] = (), None


@dataclass(slots=True)
class Entry:
    program: Program
    pattern: Pattern | None  # None if it would keep an argument alive
    era: int  # the context's, when the program's names were last known to be right
    watchers: list[weakref.ref[Any]] = field(default_factory=list)


class Cache:
    """The least recently used program goes first. Threads may share this, since each step on the
    dicts is atomic, and the worst that a race can do is to compile a program twice."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Entry] = OrderedDict()
        self._warm: OrderedDict[int, weakref.ref[Program]] = OrderedDict()
        self.latest = NO_MATCH
        self.era = 0

    def get(self, key: Hashable) -> Entry | None:
        entry = self._entries.get(key)
        if entry is not None:
            try:
                self._entries.move_to_end(key)
            except KeyError:
                return entry
            self._keep_warm(entry.program)
        return entry

    def add(self, key: Hashable, entry: Entry, needed: Iterable[object]) -> None:
        """The entry goes when any of `needed` does, since no later call could have its key."""
        cache = weakref.ref(self)

        def forget(_: object) -> None:
            if (alive := cache()) is not None:
                alive.remove(key)

        entry.watchers = [weakref.ref(x, forget) for x in needed]
        self._entries[key] = entry
        if len(self._entries) > MOST_PROGRAMS:
            self._entries.popitem(last=False)
        self._keep_warm(entry.program)

    def remove(self, key: Hashable) -> None:
        entry = self._entries.pop(key, None)
        if entry is not None and self.latest[1] is entry.program:
            self.latest = NO_MATCH

    def _keep_warm(self, program: Program) -> None:
        self._warm.pop(id(program), None)
        self._warm[id(program)] = weakref.ref(program)
        if len(self._warm) > MOST_WITH_SCRATCH:
            if (coldest := self._warm.popitem(last=False)[1]()) is not None:
                coldest.free_scratch()
