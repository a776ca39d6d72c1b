"""The chores in Keras, tf.data and tf.train."""

import glob
import itertools
from typing import Any

import keras
import tensorflow as tf
from chore import CLASSES, RATE, READ_AHEAD, Chore, Inputs, one_pass, serve, sync

# ---- Models


def trainer(i: Inputs) -> Any:
    layers = [keras.layers.Dense(i.units, "relu"), keras.layers.Dense(CLASSES)]
    model = keras.Sequential([keras.Input(i.x.shape[1:]), *layers])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(RATE), loss, metrics=["accuracy"], steps_per_execution=32)
    return model


def train(i: Inputs, model: Any, **settings: Any) -> int:
    model.fit(i.x, i.y, batch_size=i.batch, shuffle=True, verbose=0, **settings)
    return len(i.x)


def first_fit(i: Inputs) -> Chore:
    return lambda: train(i, trainer(i))


def fit(i: Inputs) -> Chore:
    model = trainer(i)
    return lambda: train(i, model)


def resume(i: Inputs) -> Chore:
    epochs = itertools.count(1)
    backup = keras.callbacks.BackupAndRestore("keras", delete_checkpoint=False)
    return lambda: train(i, trainer(i), epochs=next(epochs), callbacks=[backup])


def evaluate(i: Inputs) -> Chore:
    model = trainer(i)
    return lambda: len(model.evaluate(i.x, i.y, batch_size=i.batch, verbose=0))


def predict(i: Inputs) -> Chore:
    model = trainer(i)
    return lambda: len(model.predict(i.x, batch_size=i.batch, verbose=0))


def predict_row(i: Inputs) -> Chore:
    model = trainer(i)
    return lambda: len(model.predict_on_batch(i.x[:1]))


# ---- Datasets


def rows(i: Inputs) -> Any:
    return tf.data.Dataset.from_tensor_slices((i.x, i.y))


def batch(i: Inputs) -> Chore:
    return one_pass(rows(i).batch(i.batch))


def shuffle(i: Inputs) -> Chore:
    return one_pass(rows(i).shuffle(len(i.x)).batch(i.batch))


def padded_batch(i: Inputs) -> Chore:
    ragged = tf.RaggedTensor.from_row_splits(i.tokens, i.offsets)
    sentences = tf.data.Dataset.from_tensor_slices(ragged).map(tf.identity).cache()
    return one_pass(sentences.shuffle(len(i.x)).padded_batch(i.batch))


def map_rows(i: Inputs) -> Chore:
    return one_pass(rows(i).map(lambda x, y: (x * 0.5 + 1, y)).batch(i.batch))


def map_batches(i: Inputs) -> Chore:
    return one_pass(rows(i).batch(i.batch).map(lambda x, y: (x * 0.5 + 1, y)))


def prefetch(i: Inputs) -> Chore:
    return one_pass(rows(i).shuffle(len(i.x)).batch(i.batch).prefetch(READ_AHEAD))


def generator(i: Inputs) -> Chore:
    spec = tf.TensorSpec(i.x.shape[1:]), tf.TensorSpec((), tf.int64)
    return one_pass(tf.data.Dataset.from_generator(i.rows, output_signature=spec).batch(i.batch))


# ---- Checkpoints


def with_weights(i: Inputs) -> Any:
    return tf.train.Checkpoint(weights=[tf.Variable(weights) for weights in i.weights])


def save(i: Inputs) -> Chore:
    checkpoint = with_weights(i)

    def chore() -> int:
        sync(*glob.glob(checkpoint.write("tensorflow") + ".*"))
        return len(i.weights)

    return chore


def load(i: Inputs) -> Chore:
    checkpoint = with_weights(i)
    save(i)()

    def chore() -> int:
        checkpoint.read("tensorflow").assert_consumed()
        return len(i.weights)

    return chore


if __name__ == "__main__":
    serve(
        first_fit, fit, resume, evaluate, predict, predict_row, batch, shuffle, padded_batch,
        map_rows, map_batches, prefetch, generator, save, load,
    )  # fmt: skip
