"""Twelve programs from six fields, two from each, written as a user of JAX would write them."""

from math import ceil
from typing import Any

import numpy as np
import shim as xp
from shim import Array, Draws, Params, Program

# ---- Control


def riccati(scale: float = 1) -> Program:
    """Inverse optimal control in f64: the costs under which LQR follows a demonstration."""
    d, steps, states, controls = Draws(np.float64), ceil(200 * scale), 8, 3

    def loss(p: Params, a: Array, b: Array, shown: Array) -> Array:
        q, r = p["q"] @ p["q"].T, np.eye(controls) * xp.exp(p["log_r"])

        def backward(cost: Any, _: Any) -> Any:
            gain = xp.solve(r + b.T @ cost @ b, b.T @ cost @ a)
            closed = a - b @ gain
            return q + gain.T @ r @ gain + closed.T @ cost @ closed, gain

        def forward(x: Any, gain: Any) -> Any:
            return a @ x - b @ (gain @ x), x

        gains = xp.scan(backward, q, length=shown.shape[0], reverse=True)[1]
        return ((xp.scan(forward, shown[0], gains)[1] - shown) ** 2).sum()

    params = {"q": d.weights(states, states), "log_r": d.normal(controls)}
    a = np.eye(states) + d.normal(states, states, scale=0.05)
    return Program(loss, params, (a, d.normal(states, controls) / 10, d.normal(steps, states)))


def world_model(scale: float = 1) -> Program:
    """Learns a robot's dynamics: a network of three layers, rolled out on its own predictions."""
    d, batch, steps, states, actions, units = Draws(), ceil(32 * scale), 25, 17, 6, 128

    def swish(x: Array) -> Array:
        return x * xp.sigmoid(x)

    def loss(p: Params, seen: Array, done: Array) -> Array:
        def step(s: Any, action: Any) -> Any:
            h = swish(xp.concat([s, action], axis=-1) @ p["w1"] + p["b1"])
            h = swish(h @ p["w2"] + p["b2"])
            s = s + 0.1 * (h @ p["w3"] + p["b3"])
            return s, s

        predicted = xp.swapaxes(xp.scan(step, seen[:, 0], xp.swapaxes(done, 0, 1))[1], 0, 1)
        error = xp.abs(predicted - seen[:, 1:])
        return xp.where(error < 1, 0.5 * error**2, error - 0.5).mean()

    params: Params = {}
    for i, shape in enumerate([(states + actions, units), (units, units), (units, states)], 1):
        params |= {f"w{i}": d.weights(*shape), f"b{i}": d.normal(shape[1], scale=0.1)}
    data = d.normal(batch, steps + 1, states), d.normal(batch, steps, actions)
    return Program(loss, params, data)


# ---- Physics


def molecules(scale: float = 1) -> Program:
    """Fits charges and a Morse potential to a trajectory, with forces between all pairs."""
    d, steps, atoms, dt = Draws(), ceil(30 * scale), 48, 0.002

    def loss(p: Params, velocity: Array, observed: Array) -> Array:
        def force(x: Array) -> Array:
            apart = x[:, None, :] - x[None, :, :]
            r = xp.sqrt((apart**2).sum(-1) + 0.05)
            decay = xp.exp(p["stiffness"] * (p["length"] - r))
            push = p["depth"] * decay * (decay - 1) + p["charge"][:, None] * p["charge"] / r**2
            return (apart * (push / r)[..., None]).sum(1)

        def verlet(state: Any, _: Any) -> Any:
            x, v, f = state
            x = x + dt * v + 0.5 * dt**2 * f
            after = force(x)
            return (x, v + 0.5 * dt * (f + after), after), x

        start = observed[0], velocity, force(observed[0])
        return ((xp.scan(verlet, start, length=observed.shape[0])[1] - observed) ** 2).mean()

    params = {"stiffness": 1.2, "length": 1.0, "depth": 0.5, "charge": d.normal(atoms, scale=0.3)}
    data = d.normal(atoms, 3), d.uniform(0, 4, atoms, 3) + d.normal(steps, atoms, 3, scale=0.1)
    return Program(loss, {k: d.array(v) for k, v in params.items()}, data)


def shallow_water(scale: float = 1) -> Program:
    """Finds a channel's bed and friction from several floods, by finite volumes between walls."""
    d, floods, cells, steps, ratio, g = Draws(), ceil(8 * scale), 200, 80, 0.1, 9.8

    def walled(u: Array, sign: float) -> Array:
        return xp.concat([sign * u[:, :1], u, sign * u[:, -1:]], axis=1)

    def change(u: Array, flux: Array, speed: Array) -> Array:
        through = 0.5 * (flux[:, 1:] + flux[:, :-1] - speed * (u[:, 1:] - u[:, :-1]))
        return ratio * (through[:, :-1] - through[:, 1:])

    def loss(p: Params, start: Array, final: Array) -> Array:
        slope = p["bed"][1:] - p["bed"][:-1]

        def step(state: Any, _: Any) -> Any:
            depth, flow = state
            h, q = walled(depth, 1), walled(flow, -1)
            fastest = xp.abs(q / h) + xp.sqrt(g * h)
            speed = xp.maximum(fastest[:, 1:], fastest[:, :-1])
            drag = ratio * (g * depth * slope + p["friction"] * flow * xp.abs(flow) / depth**2)
            flow = flow + change(q, q**2 / h + 0.5 * g * h**2, speed) - drag
            return (depth + change(h, q, speed), flow), None

        depth = xp.scan(step, (start, xp.zeros_like(start)), length=steps)[0][0]
        return ((depth - final) ** 2).mean()

    params = {"bed": d.normal(cells + 1, scale=0.005), "friction": d.array(0.02)}
    return Program(loss, params, tuple(d.uniform(1, 1.5, 2, floods, cells)))


# ---- Audio


def wavenet(scale: float = 1) -> Program:
    """Models a guitar amplifier with a stack of gated, dilated causal convolutions."""
    d, batch, samples, channels, layers = Draws(), 2, ceil(1024 * scale), 16, 8

    def emphasise(x: Array) -> Array:
        return x[:, 1:] - 0.95 * x[:, :-1]

    def loss(p: Params, dry: Array, wet: Array) -> Array:
        x, skips = dry[..., None] * p["in"], []
        for i in range(layers):
            signal, gate = xp.split(xp.causal_conv(x, p[f"taps{i}"], 2**i) + p[f"bias{i}"], 2, -1)
            skips.append(xp.tanh(signal) * xp.sigmoid(gate))
            x = x + skips[-1] @ p[f"mix{i}"]
        out = xp.relu(x + sum(skips)) @ p["out"]
        return (emphasise(out - wet) ** 2).sum() / (emphasise(wet) ** 2).sum()

    params = {"in": d.normal(channels), "out": d.normal(channels, scale=0.1)}
    for i in range(layers):
        params[f"taps{i}"] = d.weights(3, channels, 2 * channels)
        params[f"bias{i}"] = d.normal(2 * channels, scale=0.1)
        params[f"mix{i}"] = d.weights(channels, channels)
    return Program(loss, params, (d.normal(batch, samples), d.normal(batch, samples)))


def ctc(scale: float = 1) -> Program:
    """The CTC loss of a speech recogniser's last layer, for recordings of several lengths."""
    d, batch, frames, features, letters, length = Draws(), ceil(8 * scale), 150, 80, 29, 30
    never = -1e5

    def shifted(alpha: Array, by: int) -> Array:
        return xp.concat([never + xp.zeros_like(alpha[:, :by]), alpha[:, :-by]], axis=1)

    def loss(p: Params, x: Array, labels: Array, live: Array) -> Array:
        blank = xp.zeros_like(labels)
        spaced = xp.stack([blank, labels], axis=-1).reshape(-1, 2 * length)
        spaced = xp.concat([spaced, blank[:, :1]], axis=1)
        may_skip = (spaced != 0) & (spaced != xp.roll(spaced, 2, 1))

        def step(alpha: Any, inputs: Any) -> Any:
            scores, is_live = inputs
            new = xp.logaddexp(alpha, shifted(alpha, 1))
            new = xp.where(may_skip, xp.logaddexp(new, shifted(alpha, 2)), new)
            new = new + xp.take_along_axis(scores, spaced, 1)
            return xp.where(is_live[:, None], new, alpha), None

        scores = xp.log_softmax(x @ p["w"] + p["b"])
        start = xp.zeros(spaced.shape) + d.array([0] + [never] * (2 * length))
        alpha = xp.scan(step, start, (xp.swapaxes(scores, 0, 1), live.T))[0]
        return -xp.logaddexp(alpha[:, -1], alpha[:, -2]).mean()

    live = np.arange(frames) < d.integers(100, frames + 1, batch, 1)
    data = d.normal(batch, frames, features), d.integers(1, letters, batch, length), live
    return Program(loss, {"w": d.weights(features, letters), "b": d.normal(letters)}, data)


# ---- Finance


def heston(scale: float = 1) -> Program:
    """Calibrates stochastic volatility to the prices of Asian options, by Monte Carlo."""
    d, paths, steps, dt = Draws(), ceil(4096 * scale), 50, 0.02

    def loss(p: Params, noise: Array, strikes: Array, quoted: Array) -> Array:
        def step(state: Any, z: Any) -> Any:
            log_price, variance = state
            spread = xp.sqrt(xp.maximum(variance, 1e-4) * dt)
            shock = p["rho"] * z[0] + xp.sqrt(1 - p["rho"] ** 2) * z[1]
            log_price = log_price + 0.03 * dt - 0.5 * spread**2 + spread * z[0]
            variance += p["kappa"] * (p["theta"] - variance) * dt + p["xi"] * spread * shock
            return (log_price, variance), xp.exp(log_price)

        zeros = xp.zeros(noise.shape[-1])
        average = xp.scan(step, (zeros, zeros + p["v0"]), noise)[1].mean(0)
        prices = xp.maximum(average[:, None] - strikes, 0).mean(0)
        return ((prices - quoted) ** 2).sum()

    params = {"v0": 0.04, "kappa": 2.0, "theta": 0.05, "xi": 0.2, "rho": -0.7}
    data = d.normal(steps, 2, paths), d.array(np.linspace(0.8, 1.2, 9)), d.uniform(0, 0.2, 9)
    return Program(loss, {k: d.array(v) for k, v in params.items()}, data)


def portfolio(scale: float = 1) -> Program:
    """The Sharpe ratio, after trading costs, of weights that follow signals and momentum."""
    d, days, assets, signals, window = Draws(), ceil(1500 * scale), 50, 6, 20

    def loss(p: Params, x: Array, returns: Array) -> Array:
        level = xp.cumsum(xp.log1p(returns), 0)
        momentum = level[window - 1 : -1] - level[:-window]
        scores = x[window:] @ p["signals"] + p["momentum"] * momentum + p["tilt"]
        weights = xp.softmax(scores)
        traded = xp.abs(weights[1:] - weights[:-1]).sum(1)
        gain = (weights[1:] * returns[window + 1 :]).sum(1) - 0.001 * traded
        sharpe = gain.mean() / xp.sqrt(((gain - gain.mean()) ** 2).mean())
        return (xp.minimum(xp.cumsum(gain, 0), 0) ** 2).mean() - sharpe

    params = {"signals": d.normal(signals), "momentum": d.array(2), "tilt": d.normal(assets)}
    data = d.normal(days, assets, signals), d.normal(days, assets, scale=0.01)
    return Program(loss, params, data)


# ---- Statistics


def mixture(scale: float = 1) -> Program:
    """The likelihood of a mixture of Gaussians with diagonal covariances."""
    d, points, parts, width = Draws(), ceil(5000 * scale), 10, 8

    def loss(p: Params, x: Array) -> Array:
        z = (x[:, None, :] - p["means"]) / xp.exp(p["log_scales"])
        density = (-0.5 * z**2 - p["log_scales"] - 0.9189385).sum(-1)
        return -xp.logsumexp(density + xp.log_softmax(p["logits"]), axis=1).mean()

    params = {"means": d.normal(parts, width), "log_scales": d.normal(parts, width, scale=0.2)}
    return Program(loss, params | {"logits": d.normal(parts)}, (d.normal(points, width),))


def multilevel(scale: float = 1) -> Program:
    """The log density, in f64, that a sampler needs for a hierarchical logistic model of polls."""
    d, answers, counties, states, weeks = Draws(np.float64), ceil(30_000 * scale), 1000, 50, 100

    def loss(p: Params, x: Array, county: Array, week: Array, state: Array, yes: Array) -> Array:
        spread = xp.exp(p["log_spread"])
        intercept = (spread[0] * p["state"])[state] + spread[1] * p["county"]
        trend = xp.cumsum(spread[2] * p["week"], 0)
        slope = spread[3] * p["slope"][state[county]]
        logit = intercept[county] + trend[week] + x @ p["beta"] + slope * x[:, 0]
        prior = sum((value**2).sum() for value in p.values()) / 2
        return prior + (xp.softplus(logit) - yes * logit).sum()

    sizes = {"state": states, "slope": states, "county": counties, "week": weeks, "beta": 5}
    params = {name: d.normal(size) for name, size in sizes.items()}
    groups = d.integers(0, counties, answers), d.integers(0, weeks, answers)
    yes = d.array(d.integers(0, 2, answers))
    data = d.normal(answers, 5), *groups, d.integers(0, states, counties), yes
    return Program(loss, params | {"log_spread": d.array([-1, -1, -3, -2])}, data)


# ---- Language


def translator(scale: float = 1) -> Program:
    """A GRU decoder that attends to the encoded source at every word, as Bahdanau's does."""
    d, batch, source, steps, words, units = Draws(), ceil(16 * scale), 24, 20, 500, 64

    def loss(p: Params, memory: Array, present: Array, tokens: Array) -> Array:
        keys = memory @ p["key"]

        def step(h: Any, word: Any) -> Any:
            scores = xp.tanh(keys + (h @ p["query"])[:, None, :]) @ p["score"]
            attention = xp.softmax(xp.where(present, scores, -1e9))
            context = (attention[:, :, None] * memory).sum(1)
            xr, xz, xn = xp.split(xp.concat([word, context], axis=1) @ p["input"], 3, 1)
            hr, hz, hn = xp.split(h @ p["state"], 3, 1)
            z = xp.sigmoid(xz + hz)
            h = z * h + (1 - z) * xp.tanh(xn + xp.sigmoid(xr + hr) * hn)
            return h, xp.concat([h, context], axis=1) @ p["out"]

        logits = xp.scan(step, memory[:, 0], p["table"][tokens[:-1]])[1]
        return -xp.take_along_axis(xp.log_softmax(logits), tokens[1:, :, None], -1).mean()

    params = {name: d.weights(units, units) for name in ("key", "query")}
    params |= {"input": d.weights(2 * units, 3 * units), "state": d.weights(units, 3 * units)}
    params |= {"score": d.normal(units, scale=0.2), "table": d.normal(words, units)}
    present = np.arange(source) < d.integers(12, source + 1, batch, 1)
    data = d.normal(batch, source, units), present, d.integers(0, words, steps + 1, batch)
    return Program(loss, params | {"out": d.weights(2 * units, words)}, data)


def sentiment(scale: float = 1) -> Program:
    """A layer-normalised LSTM over batch-major, padded reviews, pooled by the maximum."""
    d, batch, steps, words, width, units = Draws(), 16, ceil(60 * scale), 2000, 48, 64

    def norm(x: Array, gain: Array, bias: Array) -> Array:
        x = x - x.mean(-1, keepdims=True)
        return x * xp.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain + bias

    def loss(p: Params, tokens: Array, liked: Array) -> Array:
        def step(state: Any, inputs: Any) -> Any:
            (h, c), (x, live) = state, inputs
            gates = norm(x @ p["input"] + h @ p["state"], p["gain"], p["bias"])
            i, f, g, o = xp.split(gates, 4, -1)
            new_c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
            new_h = xp.sigmoid(o) * xp.tanh(norm(new_c, p["cell_gain"], p["cell_bias"]))
            return (xp.where(live, new_h, h), xp.where(live, new_c, c)), new_h

        live, zeros = (tokens > 0)[..., None], xp.zeros((batch, units))
        inputs = xp.swapaxes(p["table"][tokens], 0, 1), xp.swapaxes(live, 0, 1)
        outputs = xp.swapaxes(xp.scan(step, (zeros, zeros), inputs)[1], 0, 1)
        logit = xp.where(live, outputs, -1e9).max(1) @ p["out"]
        return (xp.softplus(logit) - liked * logit).mean()

    params = {"table": d.normal(words, width), "out": d.normal(units, scale=0.1)}
    params |= {"input": d.weights(width, 4 * units), "state": d.weights(units, 4 * units)}
    params |= {"gain": d.uniform(0.5, 1.5, 4 * units), "bias": d.normal(4 * units, scale=0.1)}
    params |= {"cell_gain": d.uniform(0.5, 1.5, units), "cell_bias": d.normal(units, scale=0.1)}
    lengths = d.integers(ceil(steps / 2), steps + 1, batch, 1)
    tokens = d.integers(1, words, batch, steps) * (np.arange(steps) < lengths)
    return Program(loss, params, (tokens, d.array(d.integers(0, 2, batch))))


PROGRAMS = [riccati, world_model, molecules, shallow_water, wavenet, ctc]
PROGRAMS += [heston, portfolio, mixture, multilevel, translator, sentiment]
