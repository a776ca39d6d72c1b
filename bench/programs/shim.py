"""One set of names for Gyre and JAX, so that a program is written once.

The environment variable BACKEND, "gyre" or "jax", chooses the library. A name that is not defined
here is that of `in_gyre.py` or `in_jax.py`.
"""

import functools
import importlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a Gyre tensor or a JAX array
Params: TypeAlias = dict[str, Array]


class Program(NamedTuple):
    """What is timed is the value of `loss(params, *data)` and its dense gradient by `params`.

    A function that makes one takes a scale, by which it multiplies the size that users would grow.
    The loss reads that size from its arguments, so that one compilation can serve every scale.
    """

    loss: Callable[..., Array]
    params: dict[str, np.ndarray]
    data: tuple[np.ndarray, ...]


class Draws:
    """Seeded inputs of one float type."""

    def __init__(self, dtype: type = np.float32) -> None:
        self.rng, self.dtype = np.random.default_rng(0), dtype

    def array(self, values: Any) -> np.ndarray:
        return np.asarray(values, self.dtype)

    def normal(self, *shape: int, scale: float = 1.0) -> np.ndarray:
        return self.array(self.rng.normal(0, scale, shape))

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return self.array(self.rng.uniform(low, high, shape))

    def weights(self, *shape: int) -> np.ndarray:
        return self.normal(*shape, scale=float(np.prod(shape[:-1])) ** -0.5)

    def integers(self, low: int, high: int, *shape: int) -> np.ndarray:
        return self.rng.integers(low, high, shape, np.int32)


@functools.cache
def _library() -> ModuleType:
    """It is imported late, because making a program's inputs needs neither library."""
    return importlib.import_module("in_" + os.environ.get("BACKEND", "gyre"))


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # `from shim import` asks for `__path__`
        raise AttributeError(name)
    return getattr(_library(), name)
