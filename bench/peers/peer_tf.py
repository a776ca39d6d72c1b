"""The workloads in TensorFlow, steps inside one tf.while_loop.

Usage: peer_tf.py [--xla] WORKLOAD...
"""

import sys

import numpy as np
import tensorflow as tf
import workloads as w
from tensorflow import Tensor

Weights = dict[str, tf.Variable]
State = tuple[Tensor, ...]

XLA = "--xla" in sys.argv
cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits


def dot(x: Tensor, m: Tensor) -> Tensor:
    return tf.tensordot(x, m, 1)


def norm(x: Tensor) -> Tensor:
    x = x - tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, keepdims=True) + 1e-5)


def gates(z: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = tf.split(z, 4, -1)
    return tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g), tf.sigmoid(o)


def run_lstm(x: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Tensor:
    def step(state: State, zx: Tensor) -> State:
        c, o = gates(zx + state[0] @ wh, state[1])
        return o * tf.tanh(c), c

    zero = tf.zeros((32, wh.shape[0]))
    return tf.scan(step, dot(x, wx) + b, (zero, zero))[0]


def tiny(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    return tf.reduce_mean((tf.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"] - y) ** 2)


def mlp(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    h = tf.nn.relu(tf.nn.relu(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"])
    return tf.reduce_mean(cross_entropy(y, h @ p["w3"] + p["b3"]))


def lstm(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    h = run_lstm(tf.gather(p["emb"], tf.transpose(x)), p["wx"], p["wh"], p["b"])
    return tf.reduce_mean(cross_entropy(tf.transpose(y), dot(h, p["wo"]) + p["bo"]))


def cell(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    def step(state: State, zx: Tensor) -> State:
        c, o = gates(zx + norm(state[0] @ p["wh"]) * p["gh"], state[1])
        return o * tf.tanh(norm(c) * p["gc"] + p["bc"]), c

    zero = tf.zeros((16, 128))
    zx = norm(dot(tf.gather(p["emb"], tf.transpose(x)), p["wx"])) * p["gx"] + p["b"]
    h = tf.scan(step, zx, (zero + p["h0"], zero))[0]
    return tf.reduce_mean(cross_entropy(tf.transpose(y), dot(h, p["wo"]) + p["bo"]))


def online(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    def step(h: Tensor, zx: Tensor) -> Tensor:
        (xr, xz, xn), (hr, hz, hn) = tf.split(zx, 3, -1), tf.split(h @ p["wh"] + p["bh"], 3, -1)
        z = tf.sigmoid(xz + hz)
        return (1 - z) * tf.tanh(xn + tf.sigmoid(xr + hr) * hn) + z * h

    h = tf.foldl(step, dot(tf.transpose(x, (1, 0, 2)), p["wx"]) + p["bx"], tf.zeros((1, 64)))
    return tf.reduce_mean((h @ p["wo"] + p["bo"] - y) ** 2)


def tagger(p: Weights, x: Tensor, y: Tensor, lengths: Tensor) -> Tensor:
    longest = tf.reduce_max(lengths)
    e = tf.gather(p["emb"], tf.transpose(x[:, :longest]))
    back = run_lstm(tf.reverse_sequence(e, lengths, 0, 1), p["wxb"], p["whb"], p["bb"])
    h = tf.concat(
        [run_lstm(e, p["wxf"], p["whf"], p["bf"]), tf.reverse_sequence(back, lengths, 0, 1)], -1
    )
    real = tf.transpose(tf.sequence_mask(lengths, dtype=tf.float32))
    losses = cross_entropy(tf.transpose(y[:, :longest]), dot(h, p["wo"]) + p["bo"])
    return tf.reduce_sum(losses * real) / tf.reduce_sum(real)


def ode(p: Weights, x: Tensor, target: Tensor) -> Tensor:
    def f(y: Tensor) -> Tensor:
        return tf.tanh(y @ p["w1"] + p["b1"]) @ p["w2"]

    def attempt(t: Tensor, dt: Tensor, y: Tensor) -> State:
        dt = tf.minimum(dt, 1 - t)
        k1 = f(y)
        k2 = f(y + dt * k1)
        error = (
            tf.stop_gradient(tf.sqrt(tf.reduce_mean((dt / 2 * (k2 - k1)) ** 2))) / w.ODE_TOLERANCE
        )
        t, y = tf.cond(error <= 1, lambda: (t + dt, y + dt / 2 * (k1 + k2)), lambda: (t, y))
        return t, dt * tf.clip_by_value(0.9 * tf.math.rsqrt(error), 0.2, 5.0), y

    y = tf.while_loop(
        lambda t, dt, y: t < 1 - 1e-6, attempt, (0.0, 0.1, x), maximum_iterations=w.ODE_MAX_TRIPS
    )[2]
    return tf.reduce_mean((y - target) ** 2)


def filter(p: Weights, y: Tensor) -> Tensor:
    alpha, beta, phi, omega, a, c = tf.unstack(tf.sigmoid(p["theta"]))

    def step(state: State, observed: Tensor) -> State:
        level, trend, variance, total = state
        guess = level + phi * trend
        e = observed - guess
        total += tf.math.log(variance) + e * e / variance
        return guess + alpha * e, phi * trend + beta * e, omega + a * e * e + c * variance, total

    zero = tf.zeros((), tf.float64)
    return tf.foldl(step, y, (y[0], zero, zero + 1, zero))[3] / y.shape[0]


def trainer(name: str, initial: w.Weights, data: w.Batches) -> w.Train:
    if name == "tagger":
        longest = max(x.shape[1] for x, _, _ in data)
        x, y = (
            np.stack([np.pad(b[k], ((0, 0), (0, longest - b[k].shape[1]))) for b in data])
            for k in (0, 1)
        )
        data = x, y, np.stack([b[2] for b in data])
    kind, rate = w.OPTIMIZERS[name]
    loss_fn, data = globals()[name], [tf.constant(a) for a in data]
    m, v = ({k: tf.Variable(np.zeros_like(a)) for k, a in initial.items()} for _ in range(2))
    p = {k: tf.Variable(a) for k, a in initial.items()}

    @tf.function(jit_compile=XLA, autograph=False)
    def loop(first: Tensor, last: Tensor, data: list[Tensor]) -> Tensor:
        def step(i: Tensor, _: Tensor) -> State:
            with tf.GradientTape() as tape:
                loss = loss_fn(p, *(a[i % a.shape[0]] for a in data))
            t = tf.cast(i + 1, tf.float32)
            for k, g in tape.gradient(loss, p).items():
                if kind == "adam":
                    g = tf.convert_to_tensor(g)
                    mean = m[k].assign(0.9 * m[k] + 0.1 * g) / (1 - 0.9**t)
                    square = v[k].assign(0.999 * v[k] + 0.001 * g * g) / (1 - 0.999**t)
                    p[k].assign_sub(rate * mean / (tf.sqrt(square) + 1e-8))
                elif isinstance(g, tf.IndexedSlices):
                    p[k].scatter_sub(tf.IndexedSlices(rate * g.values, g.indices))
                else:
                    p[k].assign_sub(rate * g)
            return i + 1, tf.cast(loss, tf.float32)

        return tf.while_loop(lambda i, _: i < last, step, (first, 0.0), parallel_iterations=1)[1]

    return lambda first, count: float(loop(tf.constant(first), tf.constant(first + count), data))


if __name__ == "__main__":
    for name in (a for a in sys.argv[1:] if a != "--xla"):
        w.report(
            name,
            f"tensorflow {tf.__version__}",
            "xla" if XLA else "graph",
            trainer(name, *w.load(name)),
        )
