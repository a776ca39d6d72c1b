"""The workloads in JAX, each as one jitted multi-step loop.

Usage: peer_jax.py [--tuned] WORKLOAD...
"""

import os
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import workloads as w
from jax import Array, lax
from jax.nn import relu, sigmoid

Weights = dict[str, Array]
State = Any  # what a loop carries: a tuple of arrays, or of nests of them

TUNED = "--tuned" in sys.argv
if TUNED:  # Makes XLA compile each inner loop as one function, whatever its size.
    os.environ["XLA_FLAGS"] = (
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    )


def cross_entropy(logits: Array, y: Array) -> Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], -1)[..., 0]


def norm(x: Array) -> Array:
    x = x - x.mean(-1, keepdims=True)
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def gates(z: Array, c: Array) -> tuple[Array, Array]:
    i, f, g, o = jnp.split(z, 4, -1)
    return sigmoid(f) * c + sigmoid(i) * jnp.tanh(g), sigmoid(o)


def run_lstm(x: Array, wx: Array, wh: Array, b: Array) -> Array:
    def step(state: State, zx: Array) -> tuple[State, Array]:
        c, o = gates(zx + state[0] @ wh, state[1])
        h = o * jnp.tanh(c)
        return (h, c), h

    zero = jnp.zeros((x.shape[1], wh.shape[0]))
    return lax.scan(step, (zero, zero), x @ wx + b)[1]


def tiny(p: Weights, x: Array, y: Array) -> Array:
    return jnp.mean((jnp.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"] - y) ** 2)


def mlp(p: Weights, x: Array, y: Array) -> Array:
    h = relu(relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])
    return cross_entropy(h @ p["w3"] + p["b3"], y).mean()


def lstm(p: Weights, x: Array, y: Array) -> Array:
    h = run_lstm(p["emb"][x.T], p["wx"], p["wh"], p["b"])
    return cross_entropy(h @ p["wo"] + p["bo"], y.T).mean()


def cell(p: Weights, x: Array, y: Array) -> Array:
    def step(state: State, zx: Array) -> tuple[State, Array]:
        c, o = gates(zx + norm(state[0] @ p["wh"]) * p["gh"], state[1])
        h = o * jnp.tanh(norm(c) * p["gc"] + p["bc"])
        return (h, c), h

    zero = jnp.zeros((16, 128))
    h = lax.scan(step, (zero + p["h0"], zero), norm(p["emb"][x.T] @ p["wx"]) * p["gx"] + p["b"])[1]
    return cross_entropy(h @ p["wo"] + p["bo"], y.T).mean()


def online(p: Weights, x: Array, y: Array) -> Array:
    def step(h: Array, zx: Array) -> tuple[Array, None]:
        (xr, xz, xn), (hr, hz, hn) = jnp.split(zx, 3, -1), jnp.split(h @ p["wh"] + p["bh"], 3, -1)
        z = sigmoid(xz + hz)
        return (1 - z) * jnp.tanh(xn + sigmoid(xr + hr) * hn) + z * h, None

    h = lax.scan(step, jnp.zeros((1, 64)), x.swapaxes(0, 1) @ p["wx"] + p["bx"])[0]
    return jnp.mean((h @ p["wo"] + p["bo"] - y) ** 2)


def ode(p: Weights, x: Array, target: Array) -> Array:
    """while_loop has no reverse mode, so this is a bounded scan that skips the spare trips."""

    def f(y: Array) -> Array:
        return jnp.tanh(y @ p["w1"] + p["b1"]) @ p["w2"]

    def attempt(t: Array, dt: Array, y: Array) -> State:
        dt = jnp.minimum(dt, 1 - t)
        k1 = f(y)
        k2 = f(y + dt * k1)
        error = lax.stop_gradient(jnp.sqrt(jnp.mean((dt / 2 * (k2 - k1)) ** 2))) / w.ODE_TOLERANCE
        t, y = lax.cond(error <= 1, lambda: (t + dt, y + dt / 2 * (k1 + k2)), lambda: (t, y))
        return t, dt * jnp.clip(0.9 * lax.rsqrt(error), 0.2, 5.0), y

    def trip(state: State, _: None) -> tuple[State, None]:
        return lax.cond(state[0] < 1 - 1e-6, attempt, lambda *s: s, *state), None

    y = lax.scan(trip, (jnp.float32(0), jnp.float32(0.1), x), length=w.ODE_MAX_TRIPS)[0][2]
    return jnp.mean((y - target) ** 2)


def filter(p: Weights, y: Array) -> Array:
    alpha, beta, phi, omega, a, c = sigmoid(p["theta"])

    def step(state: State, observed: Array) -> tuple[State, None]:
        level, trend, variance, total = state
        guess = level + phi * trend
        e = observed - guess
        total += jnp.log(variance) + e * e / variance
        return (
            guess + alpha * e,
            phi * trend + beta * e,
            omega + a * e * e + c * variance,
            total,
        ), None

    return lax.scan(step, (y[0], 0.0, 1.0, 0.0), y)[0][3] / len(y)


def dense_trainer(name: str, p: w.Weights, data: w.Batches) -> w.Train:
    kind, rate = w.OPTIMIZERS[name]
    loss_fn, data = globals()[name], jax.device_put(data)

    def step(i: Array, carry: State, data: w.Batches) -> State:
        p, m, v, _ = carry
        loss, g = jax.value_and_grad(loss_fn)(p, *(a[i % len(a)] for a in data))
        if kind == "adam":
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            a, b = 1 / (1 - 0.9 ** (i + 1.0)), 1 / (1 - 0.999 ** (i + 1.0))
            g = jax.tree.map(lambda m, v: m * a / (jnp.sqrt(v * b) + 1e-8), m, v)
        return jax.tree.map(lambda p, g: p - rate * g, p, g), m, v, loss

    loop = jax.jit(
        lambda carry, first, last, data: lax.fori_loop(
            first, last, lambda i, c: step(i, c, data), carry
        ),
        donate_argnums=0,
    )
    m, v = (jax.tree.map(jnp.zeros_like, p) if kind == "adam" else None for _ in range(2))
    carry = jax.tree.map(jnp.array, p), m, v, jnp.zeros(())

    def train(first: int, count: int) -> float:
        nonlocal carry
        carry = loop(carry, first, first + count, data)
        return float(carry[3])

    return train


def tagger_trainer(name: str, p: w.Weights, batches: w.Batches) -> w.Train:
    """One compilation for each padded length (multiples of 8); the table gets a scatter update."""
    rate = w.OPTIMIZERS[name][1]

    def loss_fn(p: Weights, e: Array, y: Array, lengths: Array) -> Array:
        t = jnp.arange(e.shape[0])[:, None]
        flip = jnp.where(t < lengths, lengths - 1 - t, t)[..., None]
        back = run_lstm(jnp.take_along_axis(e, flip, 0), p["wxb"], p["whb"], p["bb"])
        h = jnp.concatenate(
            [run_lstm(e, p["wxf"], p["whf"], p["bf"]), jnp.take_along_axis(back, flip, 0)], -1
        )
        return (cross_entropy(h @ p["wo"] + p["bo"], y) * (t < lengths)).sum() / lengths.sum()

    def update(
        p: Weights, emb: Array, x: Array, y: Array, lengths: Array
    ) -> tuple[Weights, Array, Array]:
        loss, (g, rows) = jax.value_and_grad(loss_fn, (0, 1))(p, emb[x], y, lengths)
        return jax.tree.map(lambda p, g: p - rate * g, p, g), emb.at[x].add(-rate * rows), loss

    def pad(a: np.ndarray) -> Array:
        return jnp.array(np.pad(a, ((0, 0), (0, -a.shape[1] % 8))).T)

    step = jax.jit(update, donate_argnums=(0, 1))
    batches = [(pad(x), pad(y), jnp.array(n)) for x, y, n in batches]
    p = jax.tree.map(jnp.array, p)
    emb = p.pop("emb")

    def train(first: int, count: int) -> float:
        nonlocal p, emb
        for i in range(first, first + count):
            p, emb, loss = step(p, emb, *batches[i % len(batches)])
        return float(loss)

    return train


if __name__ == "__main__":
    for name in (a for a in sys.argv[1:] if a != "--tuned"):
        jax.config.update("jax_enable_x64", name == "filter")
        trainer = tagger_trainer if name == "tagger" else dense_trainer
        w.report(
            name,
            f"jax {jax.__version__}",
            "tuned" if TUNED else "jit",
            trainer(name, *w.load(name)),
        )
