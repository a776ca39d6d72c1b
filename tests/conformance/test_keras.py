"""Keras's layers: with their weights imported or exported, Gyre's give the same results."""

from functools import partial

import gyre as gy
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from against_tensorflow import compare, dense
from agreement import MODES, assert_agree, integers, leaves, normal, run, uniform
from tf_keras.src.layers.rnn import legacy_cells

# Keras 3 says this of any mask that is passed by keyword, though it does apply it.
pytestmark = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")

X, IMAGES = normal(4, 7, 3).astype(np.float32), normal(2, 7, 6, 3).astype(np.float32)
IDS = integers(0, 9, 4, 7)
LENGTHS = np.array([7, 2, 5, 1])
MASK = np.arange(7) < LENGTHS[:, None]
H = 5


def recurrent(make, **settings):
    return lambda x: gy.dynamic_rnn(make("layer", H, **settings), x, None, LENGTHS)


def both_ways(x, name="layer"):
    cells = gy.lstm_cell(f"{name}/forward", H), gy.lstm_cell(f"{name}/backward", H)
    outputs, states = gy.bidirectional_dynamic_rnn(*cells, x, sequence_length=LENGTHS)
    return gy.concat(outputs, -1), states


def stack_of_cells(x):
    cell = gy.stacked_cell([gy.gru_cell("layer/0", H), gy.lstm_cell("layer/1", 2)])
    return gy.dynamic_rnn(cell, x, None, LENGTHS)


# Keras repeats a row's last output beyond its length, unless it is told otherwise.
STEPS = {"return_sequences": True, "return_state": True, "zero_output_for_mask": True}

# Keras's layer, from its module of layers; Gyre's; and the input.
PAIRS = {
    "dense": (lambda k: k.Dense(H), lambda x: gy.dense(x, "layer", H), X),
    "dense, no bias": (
        lambda k: k.TimeDistributed(k.Dense(H, use_bias=False)),
        lambda x: gy.dense(x, "layer", H, use_bias=False),
        X,
    ),
    "embedding": (lambda k: k.Embedding(9, H), lambda x: gy.embedding(x, "layer", 9, H), IDS),
    "conv1d": (
        lambda k: k.Conv1D(H, 3, padding="causal", dilation_rate=2),
        lambda x: gy.conv1d(x, "layer", H, 3, padding="causal", dilation=2),
        X,
    ),
    "conv2d": (
        lambda k: k.Conv2D(H, (3, 2), 2, "same"),
        lambda x: gy.conv2d(x, "layer", H, (3, 2), stride=2, padding="same"),
        IMAGES,
    ),
    "layer norm": (
        lambda k: k.LayerNormalization(),
        partial(gy.layer_norm, name="layer", epsilon=1e-3),
        X,
    ),
    "layer norm, no scale": (
        lambda k: k.LayerNormalization(scale=False),
        partial(gy.layer_norm, name="layer", epsilon=1e-3),
        X,
    ),
    "batch norm": (
        lambda k: k.BatchNormalization(),
        partial(gy.batch_norm, name="layer", epsilon=1e-3),
        X,
    ),
    "simple": (lambda k: k.SimpleRNN(H, **STEPS), recurrent(gy.simple_cell), X),
    "simple, relu": (
        lambda k: k.SimpleRNN(H, "relu", **STEPS),
        recurrent(gy.simple_cell, activation=gy.relu),
        X,
    ),
    "lstm": (lambda k: k.LSTM(H, **STEPS), recurrent(gy.lstm_cell), X),
    "lstm, no bias": (
        lambda k: k.LSTM(H, use_bias=False, **STEPS),
        recurrent(gy.lstm_cell, bias=0),
        X,
    ),
    "gru": (lambda k: k.GRU(H, **STEPS), recurrent(gy.gru_cell), X),
    "gru, no bias": (lambda k: k.GRU(H, use_bias=False, **STEPS), recurrent(gy.gru_cell), X),
    "gru, reset before": (
        lambda k: k.GRU(H, reset_after=False, **STEPS),
        recurrent(gy.gru_cell, reset_before=True),
        X,
    ),
    "bidirectional": (lambda k: k.Bidirectional(k.LSTM(H, **STEPS)), both_ways, X),
    "stacked": (lambda k: k.RNN([k.GRUCell(H), k.LSTMCell(2)], **STEPS), stack_of_cells, X),
}


@pytest.fixture(params=[keras, tf_keras], ids=["Keras 3", "Keras 2"])
def library(request):
    request.param.utils.set_random_seed(0)
    return request.param


def built(library, name):
    """Keras's layer, and a function that calls it."""
    make, _, x = PAIRS[name]
    layer = make(library.layers)
    is_recurrent = hasattr(layer, "return_sequences")
    call = partial(layer, mask=tf.constant(MASK)) if is_recurrent else layer
    call(tf.constant(x))
    return layer, call


def scramble(layer):
    """Vectors stay positive, since one may be a variance."""
    shapes = enumerate(w.shape for w in layer.get_weights())
    layer.set_weights([uniform(-0.6 if s[1:] else 0.1, 0.6, *s, seed=i) for i, s in shapes])


def total(add_up, sin, outputs):
    return sum(add_up(sin(y + i)) for i, y in enumerate(leaves(outputs)))


@pytest.mark.parametrize("name", PAIRS)
def test_imported_layers_give_the_same_outputs_and_take_the_same_step(library, name):
    """After a step down the gradient, exporting must give the weights that Keras reached."""
    _, ours, x = PAIRS[name]
    layer, theirs = built(library, name)
    scramble(layer)
    start, x = layer.get_weights(), tf.constant(x)
    inputs = [x] if x.dtype.is_floating else []
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = theirs(x)
        loss = total(tf.reduce_sum, tf.sin, outputs)
    by_input, by_weight = tape.gradient(loss, (inputs, layer.trainable_weights))
    for weight, gradient in zip(layer.trainable_weights, by_weight):
        weight.assign_sub(dense(gradient))
    stepped = layer.get_weights()

    def step(x):
        found = ours(x)
        loss = total(gy.sum, gy.sin, found)
        by_input = gy.gradients(loss, x)
        gy.SGD(1).minimize(loss)
        return found, by_input

    for mode in MODES:
        with gy.Context(seed=0, threads=1):
            layer.set_weights(start)
            gy.import_keras(layer, "layer")
            found = run(mode, step, x.numpy(), axes=(0, 1), training=False)
            assert_agree(found, (outputs, by_input), mode)
            gy.export_keras(layer, "layer")
            assert_agree(layer.get_weights(), stepped, mode)


@pytest.mark.parametrize("name", PAIRS)
def test_layers_that_gyre_made_can_be_exported(library, name):
    _, ours, x = PAIRS[name]
    layer, theirs = built(library, name)
    found = gy.function(ours)(x)
    gy.export_keras(layer, "layer")
    assert_agree(found, theirs(tf.constant(x)))


def test_a_whole_model_into_one_that_has_already_run(library):
    k = library.layers
    model = library.Sequential(
        [
            library.Input((7,), dtype="int64"),
            k.Embedding(10, 4, mask_zero=True, name="words"),
            k.Dropout(0.5),
            k.Bidirectional(k.LSTM(H), name="encoder"),
            k.Dense(2, name="logits"),
        ]
    )

    @gy.function
    def ours(ids):
        _, (forward, backward) = both_ways(gy.embedding(ids, "words", 10, 4), "encoder")
        return gy.dense(gy.concat([forward[0], backward[0]], -1), "logits", 2)

    ids = (IDS + 1) * MASK
    ours(ids)
    scramble(model)
    gy.import_keras(model)
    assert_agree(ours(ids), model(ids))


def test_batch_norm_in_training():
    layer = keras.layers.BatchNormalization(momentum=0.75)
    layer.build(X.shape)
    scramble(layer)
    start = layer.get_weights()

    def ours(x):
        return gy.batch_norm(x, "layer", epsilon=1e-3, update_rate=0.25, mask=MASK)

    outputs = layer(X, training=True, mask=MASK).numpy() * MASK[..., None]
    moved = layer.get_weights()
    for mode in MODES:
        layer.set_weights(start)
        gy.import_keras(layer, "layer")
        assert_agree(run(mode, ours, X, axes=(0, 1), training=True), outputs, mode)
        gy.export_keras(layer, "layer")
        assert_agree(layer.get_weights(), moved, mode)

    def theirs(x):
        return keras.layers.BatchNormalization(epsilon=1e-5)(x, training=True)

    compare(
        partial(gy.batch_norm, name="new"), theirs, X, dtype=np.float32, axes=(0, 1), training=True
    )


@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal):
    def ours(q, k, v):
        return gy.attention(q, k, v, heads=2, lengths=LENGTHS, causal=causal)

    def theirs(*tensors):
        q, k, v = (tf.reshape(x, (4, 7, 2, 3)) for x in tensors)
        found = keras.ops.dot_product_attention(q, k, v, mask=MASK[:, None, None], is_causal=causal)
        return tf.reshape(found, (4, 7, 6))

    compare(ours, theirs, *normal(3, 4, 7, 6), dtype=np.float32, axes=(0, 1))


def from_tf1(name, kernel, bias, order):
    """Makes a cell's variables from weights whose gates are in another order."""
    kernel, bias = (
        np.concatenate([np.split(x, len(order), -1)[i] for i in order], -1) for x in (kernel, bias)
    )
    for part, x in {"kernel": kernel[:3], "recurrent_kernel": kernel[3:], "bias": bias}.items():
        gy.Variable(x, name=f"{name}/{part}")


@pytest.mark.filterwarnings("ignore:.* is deprecated")
def test_tensorflow_1s_cells_are_laid_out_as_documented():
    lstm, gru = legacy_cells.LSTMCell(H), legacy_cells.GRUCell(H)

    def theirs(cell):
        return tf.compat.v1.nn.dynamic_rnn(cell, tf.constant(X), LENGTHS, dtype=tf.float32)

    for cell in lstm, gru:
        theirs(cell)
        scramble(cell)
    kernel, bias = lstm.get_weights()
    from_tf1("lstm", kernel, bias + np.float32([0, 0, 1, 0]).repeat(H), [0, 2, 1, 3])
    weights = gru.get_weights()
    from_tf1("gru", np.hstack(weights[::2]), np.hstack(weights[1::2]), [1, 0, 2])

    outputs, (c, h) = theirs(lstm)
    assert_agree(gy.dynamic_rnn(gy.lstm_cell("lstm", H), X, None, LENGTHS), (outputs, h, c))
    found = gy.dynamic_rnn(gy.gru_cell("gru", H, reset_before=True), X, None, LENGTHS)
    assert_agree(found, theirs(gru))


def snapshot():
    return {name: np.asarray(variable) for name, variable in gy.variables().items()}


@pytest.mark.parametrize(
    "theirs, ours, message",
    [
        ("gru", "gru, reset before", "recurrent_bias"),
        ("gru, reset before", "gru", "recurrent_bias"),
        ("lstm", "gru", r"\(20,\)"),
        ("dense", "dense, no bias", "bias"),
        ("dense, no bias", "dense", "bias"),
    ],
)
def test_layers_that_differ_are_refused_both_ways(theirs, ours, message):
    layer, _ = built(keras, theirs)
    PAIRS[ours][1](X)
    before = snapshot(), layer.get_weights()
    for exchange in gy.import_keras, gy.export_keras:
        with pytest.raises(gy.InvalidError, match=message):
            exchange(layer, "layer")
    np.testing.assert_equal((snapshot(), layer.get_weights()), before)


def test_what_would_be_lost_or_misread_is_refused():
    PAIRS["lstm"][1](X)
    with pytest.raises(gy.InvalidError, match='"layer/bias" would be lost'):
        gy.export_keras(built(keras, "lstm, no bias")[0], "layer")
    with pytest.raises(gy.InvalidError, match='no variables under "other"'):
        gy.export_keras(built(keras, "lstm")[0], "other")
    with pytest.raises(gy.InvalidError, match="has it been built"):
        gy.import_keras(keras.layers.Dense(3))
    with pytest.raises(TypeError, match="not list"):
        gy.import_keras([X])
    layers = [
        keras.Input((7, 3)),
        keras.layers.Dense(3, name="first"),
        keras.layers.Conv1DTranspose(3, 2),
    ]
    with pytest.raises(gy.InvalidError, match="a Conv1DTranspose"):
        gy.import_keras(keras.Sequential(layers))
    assert "first/kernel" not in gy.variables()
