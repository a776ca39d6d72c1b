"""The names of `shim.py`, in JAX."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
from jax import lax, nn

scan, cond, stop_gradient, rsqrt = lax.scan, lax.cond, lax.stop_gradient, lax.rsqrt
logsumexp, log_softmax, softmax = nn.logsumexp, nn.log_softmax, nn.softmax
relu, sigmoid, softplus = nn.relu, nn.sigmoid, nn.softplus
gradient, vmap, jacobian, hessian = jax.value_and_grad, jax.vmap, jax.jacfwd, jax.hessian
solve, put, wait = jnp.linalg.solve, jax.device_put, jax.block_until_ready


def __getattr__(name: str) -> Any:
    return getattr(jnp, name)


def log_det(a: Any) -> Any:
    return jnp.linalg.slogdet(a)[1]


def while_loop(test: Callable[..., Any], body: Callable[..., Any], state: Any, limit: int) -> Any:
    """JAX's own has no reverse mode, so this is a scan that skips the spare trips."""

    def trip(state: Any, _: None) -> tuple[Any, None]:
        return cond(test(state), body, lambda same: same, state), None

    return scan(trip, state, length=limit)[0]


def causal_conv(x: Any, kernel: Any, dilation: int) -> Any:
    padding, axes = [((len(kernel) - 1) * dilation, 0)], ("NWC", "WIO", "NWC")
    return lax.conv_general_dilated(x, kernel, [1], padding, None, [dilation], axes)


def precision(double: bool) -> contextlib.AbstractContextManager[None]:
    return (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(double)


def compiled(step: Callable[..., Any], varying: dict[Any, Any]) -> Callable[..., Any]:
    """JAX has no open sizes: it compiles once for each shape."""
    return jax.jit(step)
