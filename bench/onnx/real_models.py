"""The models that import is tested and timed on. scripts/onnx installs what they need.

They lie in the folder GYRE_ONNX_MODELS. PyTorch's are exported there on first use, and MiniLM comes
through Hugging Face's client.
"""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

Inputs = dict[str, Any]
FOLDER = Path(os.environ.get("GYRE_ONNX_MODELS", "build/onnx-models"))


class Tagger(nn.Module):
    """Two bidirectional layers of 128 units."""

    def __init__(self, kind: type[nn.RNNBase]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1000, 64)
        self.rnn = kind(64, 128, 2, batch_first=True, bidirectional=True)  # type: ignore
        self.out = nn.Linear(256, 17)

    def forward(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = self.embedding(ids)
        if lengths is None:
            return self.out(self.rnn(x)[0])
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        return self.out(nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], True)[0])


class Halting(nn.Module):
    """A while loop that the data ends, with a branch and a list."""

    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(32, 32), nn.Linear(32, 32)

    def forward(self, x: Tensor) -> Tensor:
        total, visited = torch.zeros(()), []
        while bool(total < 50):
            if bool(x.mean() > 0):
                x = torch.tanh(self.up(x))
            else:
                x = torch.tanh(self.down(x) + 0.1)
            total = total + x.abs().mean()
            visited.append(x)
        return torch.stack(visited)


class Greedy(nn.Module):
    """A decoder whose tokens grow, and that may stop early."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(100, 64)
        self.mix, self.out = nn.Linear(128, 64), nn.Linear(64, 100)

    def forward(self, h: Tensor) -> tuple[Tensor, Tensor]:
        tokens = torch.ones(1, dtype=torch.long)
        for _ in range(50):
            h = torch.tanh(self.mix(torch.cat([self.embedding(tokens[-1:]), h], 1)))
            token = self.out(h).argmax(1)
            tokens = torch.cat([tokens, token])
            if bool(token[0] == 0):
                break
        return h, tokens


def noise(*shape: int) -> Any:
    return np.random.default_rng(shape).normal(0, 0.1, shape).astype(np.float32)


def words(batch: int, steps: int) -> Inputs:
    return {"ids": np.random.default_rng(0).integers(0, 1000, (batch, steps))}


def ragged_words(batch: int, steps: int) -> Inputs:
    lengths = np.random.default_rng(1).integers(1, steps + 1, batch)
    lengths[batch // 2] = steps
    return words(batch, steps) | {"lengths": lengths}


def sentences(batch: int, steps: int) -> Inputs:
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, steps))
    mask = (np.arange(steps) < steps - 3 * np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def sound(batch: int, rate: int = 16000) -> Inputs:
    samples = 576 * rate // 16000
    return {"input": noise(batch, samples), "state": noise(2, batch, 128), "sr": np.array(rate)}


# How each module is made, an example of its inputs, and their open axes.
MODULES: dict[str, tuple[Callable[[], nn.Module], Inputs, dict[str, list[int]]]] = {
    "lstm": (lambda: Tagger(nn.LSTM), words(2, 9), {"ids": [0, 1]}),
    "gru": (lambda: Tagger(nn.GRU), words(2, 9), {"ids": [0, 1]}),
    "packed": (lambda: Tagger(nn.LSTM), ragged_words(2, 9), {"ids": [0, 1], "lengths": [0]}),
    "halting": (lambda: torch.jit.script(Halting()), {"x": noise(4, 32)}, {"x": [0]}),
    "greedy": (lambda: torch.jit.script(Greedy()), {"h": noise(1, 64)}, {"h": []}),
}


def module(name: str) -> nn.Module:
    torch.manual_seed(0)
    return MODULES[name][0]().eval()


def exported(name: str, dynamo: bool = False) -> Path:
    """By PyTorch's older exporter, or with `dynamo` by its default one."""
    path = FOLDER / f"{name}{'-dynamo' * dynamo}.onnx"
    if path.exists():
        return path
    _, example, axes = MODULES[name]
    how: dict[str, Any] = {"opset_version": 17, "dynamic_axes": axes}
    if dynamo:  # it can leave open only the batch of a recurrent layer
        how = {"dynamic_shapes": [{0: torch.export.Dim.DYNAMIC}]}
    arguments = tuple(map(torch.from_numpy, example.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module(name), arguments, path, dynamo=dynamo, input_names=[*axes], verbose=False, **how
        )
    return path


def silero(version: str, file: str = "silero_vad.onnx") -> Path:
    return FOLDER / f"silero-{version}" / "silero_vad" / "data" / file


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def session(path: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
