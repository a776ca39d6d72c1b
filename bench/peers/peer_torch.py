"""The workloads in PyTorch, with its fused layers.

Usage: peer_torch.py [--compile | --graph] WORKLOAD... The second flag replays a whole step as a CUDA
graph, which needs a GPU, fixed shapes and no branch on data.

`filter` is left out: it is 4,096 trips of scalar operations, each a separate call here.
"""

import itertools
import os
import sys
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
import workloads as w
from torch import Tensor

Weights = dict[str, Tensor]

COMPILE, GRAPH = "--compile" in sys.argv, "--graph" in sys.argv
DEVICE = os.environ.get("GYRE_DEVICE") or "cpu"
maybe_compile = torch.compile if COMPILE else lambda f: f
torch.set_num_threads(w.CORES)
torch.set_flush_denormal(True)


def run_lstm(x: Tensor, wx: Tensor, wh: Tensor, b: Tensor) -> Tensor:
    zero = x.new_zeros(1, x.shape[1], wh.shape[1])
    return torch.lstm(
        x, (zero, zero), (wx, wh, b, torch.zeros_like(b)), True, 1, 0.0, True, False, False
    )[0]


def token_loss(p: Weights, h: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(h, p["wo"], p["bo"]).flatten(0, -2), y.flatten())


@maybe_compile
def tiny(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(F.linear(F.linear(x, p["w1"], p["b1"]).tanh(), p["w2"], p["b2"]), y)


@maybe_compile
def mlp(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    h = F.linear(F.linear(x, p["w1"], p["b1"]).relu(), p["w2"], p["b2"]).relu()
    return F.cross_entropy(F.linear(h, p["w3"], p["b3"]), y)


def lstm(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    return token_loss(p, run_lstm(F.embedding(x.T, p["emb"]), p["wx"], p["wh"], p["b"]), y.T)


@maybe_compile
def cell_step(p: Weights, zx: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    i, f, g, o = (zx + F.layer_norm(F.linear(h, p["wh"]), (512,), p["gh"])).chunk(4, -1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * F.layer_norm(c, (128,), p["gc"], p["bc"]).tanh(), c


def cell(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    c = torch.zeros(16, 128, device=DEVICE)
    h, outputs = c + p["h0"], []
    for zx in F.layer_norm(F.linear(F.embedding(x.T, p["emb"]), p["wx"]), (512,), p["gx"], p["b"]):
        h, c = cell_step(p, zx, h, c)
        outputs.append(h)
    return token_loss(p, torch.stack(outputs), y.T)


def online(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    weights = p["wx"], p["wh"], p["bx"], p["bh"]
    h = torch.gru(x, x.new_zeros(1, 1, 64), weights, True, 1, 0.0, True, False, True)[1][0]
    return F.mse_loss(F.linear(h, p["wo"], p["bo"]), y)


def tagger(p: Weights, x: Tensor, y: Tensor, lengths: Tensor) -> Tensor:
    """Two fused padded passes, the second over reversed sentences."""
    t = torch.arange(x.shape[1], device=DEVICE)[:, None]
    real = t < lengths
    flip = torch.where(real, lengths - 1 - t, t)
    forward = run_lstm(F.embedding(x.T, p["emb"], sparse=True), p["wxf"], p["whf"], p["bf"])
    back = run_lstm(
        F.embedding(x.T.gather(0, flip), p["emb"], sparse=True), p["wxb"], p["whb"], p["bb"]
    )
    back = back.gather(0, flip[..., None].expand_as(back))
    return token_loss(p, torch.cat([forward[real], back[real]], -1), y.T[real])


@maybe_compile
def heun(p: Weights, y: Tensor, dt: Tensor | float) -> tuple[Tensor, Tensor]:
    k1 = F.linear(F.linear(y, p["w1"], p["b1"]).tanh(), p["w2"])
    k2 = F.linear(F.linear(y + dt * k1, p["w1"], p["b1"]).tanh(), p["w2"])
    return y + dt / 2 * (k1 + k2), (dt / 2 * (k2 - k1)).detach().square().mean().sqrt()


def ode(p: Weights, y: Tensor, target: Tensor) -> Tensor:
    t, dt = 0.0, 0.1
    for _ in range(w.ODE_MAX_TRIPS):
        if t >= 1 - 1e-6:
            break
        dt = min(dt, 1 - t)
        proposal, error = heun(p, y, torch.tensor(dt) if COMPILE else dt)
        error = float(error) / w.ODE_TOLERANCE
        if error <= 1:
            t, y = t + dt, proposal
        dt *= min(max(0.9 * error**-0.5, 0.2), 5.0)
    return F.mse_loss(y, target)


def replayed(step: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The first steps run as usual, on the stream that then records one."""
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), itertools.count()
    torch.cuda.synchronize()
    torch.cuda.set_stream(stream)
    fixed: list[Tensor] = []  # the graph's batch, and then its loss

    def run(*batch: Tensor) -> Tensor:
        if next(calls) < 3:
            return step(*batch)
        if not fixed:
            fixed.extend(x.clone() for x in batch)
            with torch.cuda.graph(graph, stream=stream):
                fixed.append(step(*fixed))
        for to, x in zip(fixed, batch):
            to.copy_(x)
        graph.replay()
        return fixed[-1]

    return run


def trainer(name: str, initial: w.Weights, data: w.Batches) -> w.Train:
    def tensor(a: np.ndarray) -> Tensor:
        return torch.tensor(a, dtype=torch.long if a.dtype.kind == "i" else None, device=DEVICE)

    p = {
        k: torch.tensor(v.T.copy() if k[0] == "w" else v, requires_grad=True, device=DEVICE)
        for k, v in initial.items()
    }
    batches = [tuple(map(tensor, b)) for b in (data if name == "tagger" else zip(*data))]
    kind, rate = w.OPTIMIZERS[name]
    optimizer = (
        torch.optim.Adam(p.values(), rate, fused=True, capturable=GRAPH)
        if kind == "adam"
        else torch.optim.SGD(p.values(), rate)
    )

    def step(*batch: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = globals()[name](p, *batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    run = replayed(step) if GRAPH else step

    def train(first: int, count: int) -> float:
        for i in range(first, first + count):
            loss = run(*batches[i % len(batches)])
        return loss.item()

    return train


if __name__ == "__main__":
    for name in (a for a in sys.argv[1:] if not a.startswith("--")):
        w.report(
            name,
            f"torch {torch.__version__}",
            "compile" if COMPILE else "graph" if GRAPH else "eager",
            trainer(name, *w.load(name)),
        )
