"""The loose variables that a pickled model uses, even those that pickle does not come across.

Pickle stores a function by its name, so a Variable that is a global of its module stays behind. In
another process it would have its first value again, and the model would quietly predict something
else. So its value travels with the model, and is set there.
"""

import io
import os
import pickle
import types
from contextlib import suppress
from typing import Any, NamedTuple

from ._context import Context
from ._convert import Array, c_tensor, text
from ._home import Home
from ._native import lib
from ._owner import Owner
from ._variables import Variable, variable_at
from ._weights import Weights

_TOKEN = os.urandom(16)  # two runs may well have the same process id


class _Search(pickle.Pickler):
    """Pickles only to see which Variables that comes across."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: set[int] = set()

    def persistent_id(self, x: Any) -> int | None:
        if isinstance(x, Variable):
            self.found.add(x._address)
        is_end = isinstance(x, Variable | Weights | Owner | Home | types.FunctionType | type)
        return 0 if is_end else None


class Captured(NamedTuple):
    process: tuple[bytes, int]
    values: dict[str, Array]  # of those that stay behind
    used: list[Variable | str]  # in order; for one that stays behind, its name

    @classmethod
    def among(cls, loose: list[Variable], pickled: Any) -> "Captured":
        search = _Search()
        if loose:
            with suppress(Exception):  # if it matters, the real pickling will raise it
                search.dump(pickled)
        values = {v.name: v._snapshot().values for v in loose if v._address not in search.found}
        used: list[Variable | str] = [v.name if v.name in values else v for v in loose]
        return cls((_TOKEN, os.getpid()), values, used)

    def set_in(self, context: Context) -> list[Variable]:
        """Returns those that the context has, up to the first that it lacks.

        In the process that they came from, the original model has them too, so their values stay.
        """
        found = {}
        for name, values in self.values.items():
            pointer = lib.gy_var_find(context._pointer, text(name))
            if pointer and not lib.gy_var_weights(pointer):
                found[name] = variable_at(context, pointer)
                if self.process != (_TOKEN, os.getpid()):
                    context._check(lib.gy_var_set(pointer, c_tensor(values)))
        here: list[Variable] = []
        for item in self.used:
            variable = found.get(item) if isinstance(item, str) else item
            if variable is None or variable.context is not context:
                break
            here.append(variable)
        return here
