"""The chores in PyTorch. Models index their tensors, which is faster than a DataLoader."""

import os
from collections.abc import Iterator
from typing import Any

import torch
from chore import CLASSES, RATE, Chore, Inputs, one_pass, serve, sync
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, default_collate

# ---- Models


def tensors(i: Inputs) -> tuple[Any, Any]:
    return torch.from_numpy(i.x), torch.from_numpy(i.y)


def trainer(i: Inputs) -> tuple[Any, Any]:
    model = nn.Sequential(nn.Linear(i.x.shape[1], i.units), nn.ReLU(), nn.Linear(i.units, CLASSES))
    return model, torch.optim.Adam(model.parameters(), RATE, fused=True)


def measures(model: Any, x: Any, y: Any) -> tuple[Any, Any]:
    logits = model(x)
    return nn.functional.cross_entropy(logits, y), (logits.argmax(1) == y).sum()


def train(i: Inputs, model: Any, optimizer: Any) -> int:
    x, y = tensors(i)
    for chosen in torch.randperm(len(x)).split(i.batch):
        optimizer.zero_grad()
        measures(model, x[chosen], y[chosen])[0].backward()
        optimizer.step()
    return len(x)


def first_fit(i: Inputs) -> Chore:
    return lambda: train(i, *trainer(i))


def fit(i: Inputs) -> Chore:
    model, optimizer = trainer(i)
    return lambda: train(i, model, optimizer)


def resume(i: Inputs) -> Chore:
    def chore() -> int:
        parts = trainer(i)
        for part, state in zip(parts, torch.load("run.pt") if os.path.exists("run.pt") else ()):
            part.load_state_dict(state)
        count = train(i, *parts)
        torch.save([part.state_dict() for part in parts], "run.pt")
        sync("run.pt")
        return count

    return chore


def evaluate(i: Inputs) -> Chore:
    model, _ = trainer(i)

    def chore() -> int:
        with torch.inference_mode():
            batches = zip(*(whole.split(i.batch) for whole in tensors(i)))
            parts = [measures(model, x, y) for x, y in batches]
            return len([torch.stack(found).sum().item() for found in zip(*parts)])

    return chore


def predictions(model: Any, x: Any, size: int) -> int:
    with torch.inference_mode():
        return len(torch.cat([model(part) for part in torch.from_numpy(x).split(size)]).numpy())


def predict(i: Inputs) -> Chore:
    model, _ = trainer(i)
    return lambda: predictions(model, i.x, i.batch)


def predict_row(i: Inputs) -> Chore:
    model, _ = trainer(i)
    return lambda: predictions(model, i.x[:1], i.batch)


# ---- Datasets


def loader(i: Inputs, **settings: Any) -> Chore:
    return one_pass(DataLoader(TensorDataset(*tensors(i)), i.batch, **settings))


def batch(i: Inputs) -> Chore:
    return loader(i)


def shuffle(i: Inputs) -> Chore:
    return loader(i, shuffle=True)


def padded_batch(i: Inputs) -> Chore:
    def pad(sentences: Any) -> Any:
        return nn.utils.rnn.pad_sequence(sentences, batch_first=True)

    sentences = torch.from_numpy(i.tokens).tensor_split(i.offsets[1:-1].tolist())
    return one_pass(DataLoader(sentences, i.batch, shuffle=True, collate_fn=pad))


def map_rows(i: Inputs) -> Chore:
    return loader(i, collate_fn=lambda rows: default_collate([(x * 0.5 + 1, y) for x, y in rows]))


def map_batches(i: Inputs) -> Chore:
    def collate(rows: Any) -> Any:
        x, y = default_collate(rows)
        return x * 0.5 + 1, y

    return loader(i, collate_fn=collate)


def prefetch(i: Inputs) -> Chore:
    return loader(i, shuffle=True, num_workers=1, persistent_workers=True, prefetch_factor=4)


def generator(i: Inputs) -> Chore:
    class Rows(IterableDataset):
        def __iter__(self) -> Iterator[Any]:
            return i.rows()

    return one_pass(DataLoader(Rows(), i.batch))


# ---- Checkpoints


def with_weights(i: Inputs) -> Any:
    return nn.ParameterList([torch.tensor(weights) for weights in i.weights])


def save(i: Inputs) -> Chore:
    model = with_weights(i)

    def chore() -> int:
        torch.save(model.state_dict(), "weights.pt")
        sync("weights.pt")
        return len(model)

    return chore


def load(i: Inputs) -> Chore:
    model = with_weights(i)
    save(i)()

    def chore() -> int:
        model.load_state_dict(torch.load("weights.pt"))
        return len(model)

    return chore


if __name__ == "__main__":
    serve(
        first_fit, fit, resume, evaluate, predict, predict_row, batch, shuffle, padded_batch,
        map_rows, map_batches, prefetch, generator, save, load,
    )  # fmt: skip
