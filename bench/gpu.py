"""Times large ops and a large LSTM on a GPU beside PyTorch, which uses cuBLAS and cuDNN for them.

Inputs are variables, and so are on the GPU beforehand. Each time is that of one call with its wait:
the median of 20, in microseconds. Both sides compute in full f32.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import gyre as gy
import numpy as np
import torch

Case = tuple[list[tuple[int, ...]], Callable[..., Any], Callable[..., Any]]


def our_lstm(x: Any, wx: Any, wh: Any) -> Any:
    def step(state: Any, x_now: Any) -> Any:
        i, f, g, o = gy.split(x_now @ wx.T + state[0] @ wh.T, 4, -1)
        c = gy.sigmoid(f) * state[1] + gy.sigmoid(i) * gy.tanh(g)
        h = gy.sigmoid(o) * gy.tanh(c)
        return (h, c), h

    zero = gy.zeros((x.shape[1], wh.shape[1]))
    return gy.scan(step, (zero, zero), x)[1].sum()


def our_gradient(x: Any, wx: Any, wh: Any) -> Any:
    return sum(gy.square(g).sum() for g in gy.grad(our_lstm, (1, 2))(x, wx.read(), wh.read()))


def their_gradient(x: Any, wx: Any, wh: Any) -> Any:
    zero, weights = x.new_zeros(1, x.shape[1], wh.shape[1]), (wx.requires_grad_(), wh.requires_grad_())
    total = torch.lstm(x, (zero, zero), weights, False, 1, 0.0, True, False, False)[0].sum()
    return sum(g.square().sum() for g in torch.autograd.grad(total, weights))


def product(n: int) -> Case:
    def peak(a: Any, b: Any) -> Any:
        return (a @ b).max()

    return [(n, n), (n, n)], peak, peak


def lstm(batch: int, units: int) -> Case:
    return [(64, batch, 64), (4 * units, 64), (4 * units, units)], our_gradient, their_gradient


CASES: dict[str, Case] = {
    "product 512": product(512),
    "product 2048": product(2048),
    "product 4096": product(4096),
    "sum of squares, 2^26": ([(1 << 26,)], lambda x: (x * x).sum(), lambda x: (x * x).sum()),
    "softmax, 2^13 by 2^13": (
        [(1 << 13, 1 << 13)],
        lambda x: gy.softmax(x).max(),
        lambda x: x.softmax(-1).max(),
    ),
    "lstm, 256 rows of 128 units": lstm(256, 128),
    "lstm, 32 rows of 512 units": lstm(32, 512),
    "lstm, 32 rows of 1024 units": lstm(32, 1024),
    "lstm, 256 rows of 1024 units": lstm(256, 1024),
}


def median_time(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(20):
        start = time.perf_counter()
        float(call())
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def compare(name: str, case: Case) -> None:
    shapes, ours, theirs = case
    draw = np.random.default_rng(0).standard_normal
    arrays = [draw(shape, np.float32) / np.float32(min(shape[-1], 1024) ** 0.5) for shape in shapes]
    tensors = [torch.tensor(array, device="cuda") for array in arrays]
    with gy.Context(device="cuda"):
        variables = [gy.Variable(array) for array in arrays]
        compiled = gy.function(lambda: ours(*variables))
        np.testing.assert_allclose(float(compiled()), float(theirs(*tensors)), rtol=1e-3)
        gyre_us, torch_us = median_time(compiled), median_time(lambda: theirs(*tensors))
    print(f"| {name} | {gyre_us:.0f} | {torch_us:.0f} | {torch_us / gyre_us:.2f} |", flush=True)


if __name__ == "__main__":
    torch.backends.cudnn.allow_tf32 = False
    print("| Work | Gyre | PyTorch | Speed-up |\n|---|--:|--:|--:|")
    for case_name, shapes_and_forms in CASES.items():
        compare(case_name, shapes_and_forms)
