"""Four natural forms of a program, each beside the rewrite that someone tuning it would make.

The two of a pair have the same parameters, value and gradient, and should take the same time.
"""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
import shim as xp
from assorted import cross_entropy
from shim import Array, Draws, Params, Program

STEPS, WIDTH, UNITS, CLASSES = 50, 48, 64, 100


def lstm(gates: Array, c: Array) -> tuple[Array, Array]:
    i, f, g, o = xp.split(gates, 4, 1)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    return xp.sigmoid(o) * xp.tanh(c), c


def at_rest(batch: Any) -> tuple[Array, Array]:
    return xp.zeros((batch, UNITS)), xp.zeros((batch, UNITS))


def outputs(p: Params, x: Array) -> Array:
    """The tuned LSTM: time-major, with the input's product for all steps made before the loop."""

    def step(state: Any, projected: Any) -> Any:
        h, c = lstm(projected + state[0] @ p["w"][WIDTH:], state[1])
        return (h, c), h

    return xp.scan(step, at_rest(x.shape[1]), x @ p["w"][:WIDTH] + p["b"])[1]


def tagger(loss: Callable[..., Array], scale: float) -> Program:
    d, batch = Draws(), ceil(16 * scale)
    params = {"w": d.weights(WIDTH + UNITS, 4 * UNITS), "b": d.normal(4 * UNITS, scale=0.1)}
    data = d.normal(STEPS, batch, WIDTH), d.integers(0, CLASSES, STEPS, batch)
    return Program(loss, params | {"out": d.weights(UNITS, CLASSES)}, data)


def tuned_lstm(scale: float = 1) -> Program:
    """Two products, time-major input, and the loss after the loop."""
    return tagger(lambda p, x, labels: cross_entropy(outputs(p, x) @ p["out"], labels), scale)


def joined_product(scale: float = 1) -> Program:
    """One product of the input joined to the state."""

    def loss(p: Params, x: Array, labels: Array) -> Array:
        def step(state: Any, row: Any) -> Any:
            h, c = lstm(xp.concat([row, state[0]], axis=1) @ p["w"] + p["b"], state[1])
            return (h, c), h

        return cross_entropy(xp.scan(step, at_rest(x.shape[1]), x)[1] @ p["out"], labels)

    return tagger(loss, scale)


def loss_inside(scale: float = 1) -> Program:
    """The loss is summed in the loop."""

    def loss(p: Params, x: Array, labels: Array) -> Array:
        def step(state: Any, inputs: Any) -> Any:
            (h, c, total), (projected, label) = state, inputs
            h, c = lstm(projected + h @ p["w"][WIDTH:], c)
            return (h, c, total + cross_entropy(h @ p["out"], label)), None

        inputs = x @ p["w"][:WIDTH] + p["b"], labels
        return xp.scan(step, (*at_rest(x.shape[1]), 0.0), inputs)[0][2] / STEPS

    return tagger(loss, scale)


def batch_major(scale: float = 1) -> Program:
    """The input, the logits and the labels have the batch first."""

    def loss(p: Params, x: Array, labels: Array) -> Array:
        hidden = xp.swapaxes(outputs(p, xp.swapaxes(x, 0, 1)), 0, 1)
        return cross_entropy(hidden @ p["out"], labels)

    _, params, data = tagger(loss, scale)
    return Program(loss, params, tuple(np.ascontiguousarray(x.swapaxes(0, 1)) for x in data))


def convolutions(convolve: Callable[[Array, Array, int], Array], scale: float) -> Program:
    d, batch, samples, taps, channels, layers = Draws(), ceil(8 * scale), 256, 3, 32, 4

    def loss(p: Params, x: Array, target: Array) -> Array:
        for i in range(layers):
            x = x + xp.relu(convolve(x, p[f"taps{i}"], 2**i))
        return ((x - target) ** 2).mean()

    params = {f"taps{i}": d.weights(taps, channels, channels) for i in range(layers)}
    return Program(loss, params, tuple(d.normal(2, batch, samples, channels)))


def convolution(scale: float = 1) -> Program:
    """The library's convolution."""
    return convolutions(lambda *arguments: xp.causal_conv(*arguments), scale)


def shifted_products(scale: float = 1) -> Program:
    """A product for each tap, of a shifted view of the padded input."""

    def convolve(x: Array, kernel: Array, dilation: int) -> Array:
        batch, samples, channels = x.shape
        padded = xp.concat([xp.zeros((batch, (len(kernel) - 1) * dilation, channels)), x], axis=1)
        terms = [padded[:, k * dilation :][:, :samples] @ tap for k, tap in enumerate(kernel)]
        return sum(terms[1:], terms[0])

    return convolutions(convolve, scale)


TUNED = dict.fromkeys([joined_product, loss_inside, batch_major], tuned_lstm)
TUNED |= {convolution: shifted_products}
PROGRAMS = [*TUNED, tuned_lstm, shifted_products]
