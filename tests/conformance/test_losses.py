"""Weighted and masked losses, metrics and `fit`, against Keras 3 and TensorFlow's own losses."""

from functools import partial

import gyre as gy
import keras
import numpy as np
import pytest
import tensorflow as tf
from against_tensorflow import compare
from agreement import FLOATS, MODES, assert_agree, in_type, integers, normal, run, uniform

B, T, C = 4, 5, 3
LOGITS, LABELS = normal(B, T, C) * 2, integers(0, C, B, T)
SOFT = np.exp(normal(B, T, C, seed=1))
SOFT /= SOFT.sum(-1, keepdims=True)
WEIGHTS = uniform(0, 2, B, T) * (normal(B, T) > -1)
MASK = np.arange(T) < np.array([5, 2, 0, 3])[:, None]

losses = keras.losses
SMOOTH = {"label_smoothing": 0.25}

# Keras takes the mean over the last axis first, so the elementwise losses get one of size 1.
PAIRS = {
    "labels": (gy.cross_entropy, partial(losses.SparseCategoricalCrossentropy, True), LABELS),
    "probabilities": (gy.cross_entropy, partial(losses.CategoricalCrossentropy, True), SOFT),
    "smoothed": (
        partial(gy.cross_entropy, **SMOOTH),
        partial(losses.CategoricalCrossentropy, True, **SMOOTH),
        SOFT,
    ),
    "binary": (gy.binary_cross_entropy, partial(losses.BinaryCrossentropy, True), SOFT[..., :1]),
    "binary smoothed": (
        partial(gy.binary_cross_entropy, **SMOOTH),
        partial(losses.BinaryCrossentropy, True, **SMOOTH),
        SOFT[..., :1].round(),
    ),
    "squared": (gy.squared_error, losses.MeanSquaredError, SOFT[..., :1]),
    "huber": (partial(gy.huber, delta=1.5), partial(losses.Huber, 1.5), SOFT[..., :1]),
}
REDUCTIONS = {
    "mean": "sum_over_batch_size",
    "weighted_mean": "mean_with_sample_weight",
    "sum": "sum",
    "each": "none",
}
F32 = 2e-5  # Gyre reports metrics in f64, but they come from f32


@pytest.mark.parametrize("weighting", ["plain", "weights", "mask", "both"])
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("name", PAIRS)
def test_loss(name, reduction, weighting):
    our_loss, their_loss, targets = PAIRS[name]
    logits = LOGITS[..., :1] if targets.shape[-1] == 1 else LOGITS
    weighted, masked = weighting in ("weights", "both"), weighting in ("mask", "both")

    def ours(logits, targets, w, m):
        how = {"weights": w if weighted else None, "mask": m if masked else None}
        found = our_loss(logits, targets, reduction=reduction, **how)
        return found.reshape(B, T) if reduction == "each" else found

    def theirs(logits, targets, w, m):
        logits = tf.identity(logits)
        if masked:
            logits._keras_mask = m
        loss = their_loss(reduction=REDUCTIONS[reduction])
        return loss(targets, logits, w if weighted else None)

    compare(ours, theirs, logits, targets, WEIGHTS, MASK, dtype=np.float32, axes=(0, 1))


def test_unreduced_elementwise_losses_keep_their_last_axis_as_tensorflows_own_do():
    v1 = tf.compat.v1.losses
    compare(
        lambda x, y: [loss(x, y, reduction="each") for loss in (gy.squared_error, gy.huber)],
        lambda x, y: [
            loss(y, x, reduction="none") for loss in (v1.mean_squared_error, v1.huber_loss)
        ],
        LOGITS,
        SOFT,
        dtype=np.float32,
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_losses_against_tensorflows_ops_even_for_huge_logits(dtype):
    def ours(logits, labels, soft):
        return [
            gy.cross_entropy(logits, labels, reduction="each"),
            gy.cross_entropy(logits, soft, reduction="each"),
            gy.binary_cross_entropy(logits, soft, reduction="each"),
            gy.mean_squared_error(logits, soft),
        ]

    def theirs(logits, labels, soft):
        return [
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits),
            tf.nn.softmax_cross_entropy_with_logits(soft, logits),
            tf.nn.sigmoid_cross_entropy_with_logits(soft, logits),
            tf.reduce_mean(tf.math.squared_difference(logits, soft)),
        ]

    for scale in 0, 1, 500:
        compare(ours, theirs, LOGITS * scale, LABELS, SOFT, dtype=dtype)


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS[:, 0], WEIGHTS * 0], ids=["BT", "B", "zero"])
def test_weights_line_up_with_the_leading_axes(weights):
    def theirs(found, w):
        w = tf.reshape(w, (B, -1, 1))
        kinds = tf.compat.v1.losses.Reduction
        return [
            tf.compat.v1.losses.compute_weighted_loss(found, w, reduction=kind)
            for kind in (kinds.SUM_OVER_BATCH_SIZE, kinds.MEAN, kinds.SUM, kinds.NONE)
        ]

    def ours(found, w):
        return [gy.reduce_loss(found, weights=w, reduction=kind) for kind in REDUCTIONS]

    compare(ours, theirs, LOGITS, weights, dtype=np.float32)


METRICS = {
    "accuracy": (gy.metric_accuracy, keras.metrics.SparseCategoricalAccuracy, LABELS),
    "squared": (gy.metric_squared_error, keras.metrics.MeanSquaredError, SOFT),
    "absolute": (gy.metric_absolute_error, keras.metrics.MeanAbsoluteError, SOFT),
    "perplexity": (
        gy.metric_perplexity,
        partial(keras.metrics.SparseCategoricalCrossentropy, from_logits=True),
        LABELS,
    ),
}


@pytest.mark.parametrize("name", METRICS)
def test_metric(name):
    ours, theirs, targets = METRICS[name]
    logits, targets, weights = in_type(np.float32, [LOGITS, targets, WEIGHTS])
    expected = np.float64(theirs()(targets, logits, sample_weight=weights))
    for mode in MODES:
        found = run(mode, lambda x, y, w: ours(name, x, y, weights=w), logits, targets, weights)
        assert_agree(gy.log(found) if name == "perplexity" else found, expected, mode, F32)


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("weighting", ["sample", "class"])
def test_fit_with_weights_and_a_short_last_batch(weighting, eager):
    x, y, w = in_type(np.float32, [normal(10, 4), integers(0, C, 10), uniform(0, 2, 10)])
    weights = w if weighting == "sample" else {0: 0.5, 1: 2, 2: 0}
    keras.utils.set_random_seed(0)
    theirs = keras.Sequential([keras.Input((4,)), keras.layers.Dense(C, name="logits")])
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    theirs.compile(keras.optimizers.SGD(0.5), loss, loss_weights=[2.0], run_eagerly=True)
    gy.import_keras(theirs)
    ours = gy.Model(lambda x: gy.dense(x, "logits", C), eager=eager)
    ours.add_loss(gy.cross_entropy, weight=2)

    epochs, how = [], {"batch_size": 4, "epochs": 3, "shuffle": False}
    history = theirs.fit(x, y, verbose=0, **how, **{f"{weighting}_weight": weights}).history
    ours.fit(
        gy.SGD(0.5), x, y, after_epoch=epochs.append, **how, **{f"{weighting}_weights": weights}
    )
    assert_agree([np.float64(epoch["loss"]) for epoch in epochs], history["loss"], "losses", F32)
    assert_agree(ours.predict(x, batch_size=3), theirs(x), "predictions")
