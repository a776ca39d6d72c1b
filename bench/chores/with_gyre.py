"""The chores in Gyre."""

import itertools
from typing import Any

import gyre as gy
from chore import CLASSES, RATE, READ_AHEAD, Chore, Inputs, one_pass, serve

# ---- Models


def trainer(i: Inputs) -> tuple[gy.Model, gy.Optimizer]:
    model = gy.Model(lambda x: gy.dense(gy.relu(gy.dense(x, "hidden", i.units)), "out", CLASSES))
    model.add_loss(gy.cross_entropy)
    model.add_metric("accuracy", gy.metric_accuracy)
    return model, gy.Adam(RATE)


def train(i: Inputs, model: gy.Model, optimizer: gy.Optimizer, **settings: Any) -> int:
    model.fit(optimizer, i.x, i.y, batch_size=i.batch, shuffle=True, **settings)
    return len(i.x)


def first_fit(i: Inputs) -> Chore:
    return lambda: train(i, *trainer(i))


def fit(i: Inputs) -> Chore:
    model, optimizer = trainer(i)
    return lambda: train(i, model, optimizer)


def resume(i: Inputs) -> Chore:
    epochs = itertools.count(1)
    return lambda: train(i, *trainer(i), epochs=next(epochs), checkpoint_dir="gyre", max_to_keep=1)


def evaluate(i: Inputs) -> Chore:
    model, _ = trainer(i)
    return lambda: len(model.evaluate(i.x, i.y, batch_size=i.batch))


def predict(i: Inputs) -> Chore:
    model, _ = trainer(i)
    return lambda: len(model.predict(i.x, batch_size=i.batch))


def predict_row(i: Inputs) -> Chore:
    model, _ = trainer(i)
    return lambda: len(model.predict(i.x[:1], batch_size=i.batch))


# ---- Datasets


def rows(i: Inputs) -> gy.Dataset:
    return gy.Dataset.from_arrays((i.x, i.y))


def batch(i: Inputs) -> Chore:
    return one_pass(rows(i).batch(i.batch))


def shuffle(i: Inputs) -> Chore:
    return one_pass(rows(i).shuffle().batch(i.batch))


def padded_batch(i: Inputs) -> Chore:
    return one_pass(gy.Dataset.from_ragged(i.tokens, i.offsets).shuffle().padded_batch(i.batch))


def map_rows(i: Inputs) -> Chore:
    return one_pass(rows(i).map(lambda row: (row[0] * 0.5 + 1, row[1])).batch(i.batch))


def map_batches(i: Inputs) -> Chore:
    return one_pass(rows(i).batch(i.batch).map(lambda part: (part[0] * 0.5 + 1, part[1])))


def prefetch(i: Inputs) -> Chore:
    return one_pass(rows(i).shuffle().batch(i.batch).prefetch(READ_AHEAD))


def generator(i: Inputs) -> Chore:
    return one_pass(gy.Dataset.from_generator(i.rows).batch(i.batch))


# ---- Checkpoints


def with_weights(i: Inputs) -> gy.Context:
    with gy.Context() as context:
        for number, weights in enumerate(i.weights):
            gy.Variable(weights, name=f"w{number}")
    return context


def save(i: Inputs) -> Chore:
    context = with_weights(i)

    def chore() -> int:
        with context:
            gy.Checkpoint().write("gyre.safetensors")
        return len(i.weights)

    return chore


def load(i: Inputs) -> Chore:
    context = with_weights(i)
    save(i)()

    def chore() -> int:
        with context:
            gy.Checkpoint.read("gyre.safetensors").restore()
        return len(i.weights)

    return chore


if __name__ == "__main__":
    serve(
        first_fit, fit, resume, evaluate, predict, predict_row, batch, shuffle, padded_batch,
        map_rows, map_batches, prefetch, generator, save, load,
    )  # fmt: skip
