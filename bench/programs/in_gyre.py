"""The names of `shim.py`, in Gyre."""

import contextlib
from collections.abc import Callable
from typing import Any

import gyre as gy

take_along_axis, log_det, put = gy.gather_along, gy.log_abs_determinant, gy.constant


def __getattr__(name: str) -> Any:
    return getattr(gy, name)


def causal_conv(x: Any, kernel: Any, dilation: int) -> Any:
    return gy.convolve(x, kernel, padding="causal", dilation=dilation)


def wait(results: Any) -> Any:
    return results


def precision(double: bool) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def gradient(loss: Callable[..., Any]) -> Callable[..., Any]:
    """The value and the gradient, which is dense for an embedding too, as JAX's is."""

    def dense(g: Any) -> Any:
        return g.to_dense() if isinstance(g, gy.IndexedSlices) else g

    def step(params: dict[str, Any], *data: Any) -> tuple[Any, dict[str, Any]]:
        value, gradients = gy.value_and_grad(loss)(params, *data)
        return value, {name: dense(g) for name, g in gradients.items()}

    return step


def compiled(step: Callable[..., Any], varying: dict[Any, Any]) -> Callable[..., Any]:
    return gy.function(step, varying=varying)
