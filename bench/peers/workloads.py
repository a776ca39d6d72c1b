"""Data, initial weights and the timing method of the eight workloads."""

import gzip
import json
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Weights = dict[str, np.ndarray]
Batches = Any  # stacked arrays, or for the tagger a list of (x, y, lengths)
# train(first, count) runs `count` steps from step `first`, and returns the last loss.
Train = Callable[[int, int], float]

FASHION = Path(os.environ.get("GYRE_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
CORES = len(os.sched_getaffinity(0))
ROUND_STEPS = {
    "tiny": 5000,
    "mlp": 300,
    "lstm": 10,
    "cell": 20,
    "online": 300,
    "tagger": 62,
    "ode": 100,
    "filter": 100,
}
ODE_TOLERANCE = 1e-3
ODE_MAX_TRIPS = 64
OPTIMIZERS = {
    "tiny": ("sgd", 0.01),
    "mlp": ("adam", 1e-3),
    "lstm": ("adam", 1e-3),
    "cell": ("adam", 1e-3),
    "online": ("sgd", 0.01),
    "tagger": ("sgd", 0.5),
    "ode": ("sgd", 0.01),
    "filter": ("sgd", 0.1),
}


def uniform(seed: int, *shape: int) -> np.ndarray:
    """Values in [-1, 1) from the splitmix64 finalizer, so that C can make the same ones."""
    z = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64((seed << 32) + 1)
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return ((z >> np.uint64(40)) / 2.0**23 - 1).astype(np.float32).reshape(shape)


def _weight(seed: int, rows: int, cols: int) -> np.ndarray:
    return uniform(seed, rows, cols) / np.float32(np.sqrt(rows))


def _zeros(n: int) -> np.ndarray:
    return np.zeros(n, np.float32)


def _ones(n: int) -> np.ndarray:
    return np.ones(n, np.float32)


def _batches(size: int, *arrays: np.ndarray) -> Batches:
    n = len(arrays[0]) // size
    return tuple(a[: n * size].reshape(n, size, *a.shape[1:]) for a in arrays)


def _data(name: str) -> Path:
    if not os.environ.get("GYRE_DATA"):
        raise SystemExit(f"set GYRE_DATA to the folder that holds {name}")
    return Path(os.environ["GYRE_DATA"], name)


def _characters(batch: int) -> Batches:
    text = np.frombuffer(_data("tinyshakespeare.txt").read_bytes(), np.uint8)
    ids = np.unique(text, return_inverse=True)[1].astype(np.int32)
    n = (len(ids) - 1) // 64 * 64
    return _batches(batch, ids[:n].reshape(-1, 64), ids[1 : n + 1].reshape(-1, 64))


def _idx(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8)[header:]


def _sentences() -> Batches:
    words: dict[str, int] = {}
    tags: dict[str, int] = {}
    sentences = []
    text = gzip.decompress(_data("ewt-dev.conllu.gz").read_bytes()).decode()
    for block in text.strip().split("\n\n"):
        rows = [r for r in (line.split("\t") for line in block.split("\n")) if r[0].isdigit()]
        sentences.append(
            [(words.setdefault(r[1], len(words)), tags.setdefault(r[3], len(tags))) for r in rows]
        )
    batches = []
    for start in range(0, len(sentences) - 31, 32):
        group = sentences[start : start + 32]
        lengths = np.array([len(s) for s in group], np.int32)
        padded = np.zeros((32, lengths.max(), 2), np.int32)
        for row, sentence in zip(padded, group):
            row[: len(sentence)] = sentence
        batches.append((padded[..., 0].copy(), padded[..., 1].copy(), lengths))
    return batches


def load(name: str) -> tuple[Weights, Batches]:
    if name == "tiny":
        x = uniform(1, 4096, 16)
        p = {"w1": _weight(2, 16, 32), "b1": _zeros(32), "w2": _weight(3, 32, 1), "b2": _zeros(1)}
        return p, _batches(8, x, np.sin(x[:, :1] + x[:, 1:2]))
    if name == "mlp":
        x = _idx("train-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
        y = _idx("train-labels-idx1-ubyte.gz", 8).astype(np.int32)
        p = {
            "w1": _weight(1, 784, 256),
            "b1": _zeros(256),
            "w2": _weight(2, 256, 128),
            "b2": _zeros(128),
        }
        return p | {"w3": _weight(3, 128, 10), "b3": _zeros(10)}, _batches(64, x, y)
    if name in ("lstm", "cell"):
        h = 256 if name == "lstm" else 128
        p = {"emb": uniform(1, 65, 64), "wx": _weight(2, 64, 4 * h), "wh": _weight(3, h, 4 * h)}
        p |= {"b": _zeros(4 * h), "wo": _weight(4, h, 65), "bo": _zeros(65)}
        if name == "cell":
            p |= {"gx": _ones(4 * h), "gh": _ones(4 * h) / 4, "gc": _ones(h), "bc": _zeros(h)}
            p |= {"h0": uniform(5, h) * np.float32(0.1)}
        return p, _characters(32 if name == "lstm" else 16)
    if name == "online":
        x = uniform(1, 1024, 32, 8)
        p = {
            "wx": _weight(2, 8, 192),
            "wh": _weight(3, 64, 192),
            "bx": _zeros(192),
            "bh": _zeros(192),
        }
        p |= {"wo": _weight(4, 64, 1), "bo": _zeros(1)}
        return p, _batches(1, x, x[:, -2, :1] + x[:, -1, :1])
    if name == "tagger":
        p = {"emb": uniform(1, 50000, 64), "wo": _weight(6, 256, 17), "bo": _zeros(17)}
        for side, seed in (("f", 2), ("b", 4)):
            p["wx" + side], p["wh" + side] = _weight(seed, 64, 512), _weight(seed + 1, 128, 512)
            p["b" + side] = _zeros(512)
        return p, _sentences()
    if name == "ode":
        x = uniform(1, 4096, 8)
        p = {"w1": _weight(2, 8, 32) * 4, "b1": _zeros(32), "w2": _weight(3, 32, 8) * 4}
        return p, _batches(16, x, -x)
    if name == "filter":
        series = np.loadtxt(_data("ETTh1.csv"), delimiter=",", skiprows=1, usecols=7)
        return {"theta": np.zeros(6)}, (series[: 4 * 4096].reshape(4, 4096),)
    raise SystemExit(f"unknown workload {name!r}: choose from {', '.join(OPTIMIZERS)}")


def report(name: str, peer: str, form: str, train: Train) -> None:
    """Notes three losses, then times six rounds, and prints the median of the last five."""
    start = time.perf_counter()
    losses = {"loss_1": train(0, 1)}
    first_step_s = time.perf_counter() - start
    losses |= {"loss_3": train(1, 2), "loss_20": train(3, 17)}
    count, times = ROUND_STEPS[name], []
    for first in range(20, 20 + 6 * count, count):
        start = time.perf_counter()
        train(first, count)
        times.append((time.perf_counter() - start) / count)
    row: dict[str, object] = {"workload": name, "peer": peer, "form": form, "cores": CORES}
    row |= {
        "us_per_step": round(statistics.median(times[1:]) * 1e6, 2),
        "first_step_s": round(first_step_s, 3),
    }
    print(json.dumps(row | {k: round(v, 6) for k, v in losses.items()}), flush=True)
