"""Optimizers and schedules against Keras 2's, which sum a sparse gradient's repeated rows, and with
`formulas="keras"` against Keras 3's."""

from functools import partial

import gyre as gy
import keras
import numpy as np
import pytest
import tensorflow as tf
from agreement import FLOATS, MODES, assert_agree, in_type, integers, normal, run
from tf_keras.optimizers import AdamW, legacy, schedules

# Keras holds its settings in f32, which has these exactly.
RATE, BETA1, BETA2, EPSILON = 1 / 32, 7 / 8, 31 / 32, 1 / 1024
STEPS = 6
TABLE, KERNEL = normal(9, 4), normal(4, 2)
IDS = integers(
    0, 8, STEPS, 5
)  # some rows repeat in a step, some rest for several, one is never used


def our_adam(**settings):
    return gy.Adam(RATE, beta1=BETA1, beta2=BETA2, epsilon=EPSILON, formulas="keras", **settings)


PAIRS = {
    "sgd": (lambda: gy.SGD(RATE), lambda: legacy.SGD(RATE)),
    "momentum": (lambda: gy.SGD(RATE, momentum=BETA1), lambda: legacy.SGD(RATE, BETA1)),
    "nesterov": (
        lambda: gy.SGD(RATE, momentum=BETA1, nesterov=True),
        lambda: legacy.SGD(RATE, BETA1, True),
    ),
    "adam": (our_adam, lambda: legacy.Adam(RATE, BETA1, BETA2, EPSILON)),
    "adamw": (
        lambda: our_adam(weight_decay=0.25),
        lambda: AdamW(RATE, 0.25, BETA1, BETA2, EPSILON, jit_compile=False),
    ),
    "rmsprop": (
        lambda: gy.RMSProp(RATE, beta2=BETA1, epsilon=EPSILON),
        lambda: legacy.RMSprop(RATE, BETA1, epsilon=EPSILON),
    ),
    "adagrad": (
        lambda: gy.Adagrad(RATE, initial_accumulator=0.5, epsilon=EPSILON),
        lambda: legacy.Adagrad(RATE, 0.5, EPSILON),
    ),
    "clip_value": (lambda: gy.SGD(RATE, clip_value=0.25), lambda: legacy.SGD(RATE, clipvalue=0.25)),
    "clip_norm": (
        lambda: gy.SGD(RATE, clip_norm=0.5),
        lambda: legacy.SGD(RATE, global_clipnorm=0.5),
    ),
}

# Given slices, Keras 2 moves only their rows by momentum, and clips before it sums repeated rows.
# Gyre does what Keras does with the dense gradient.
AS_IF_DENSE = ["momentum", "nesterov", "clip_value", "clip_norm"]


def loss(m, table, kernel, ids):
    return m.sin(m.gather(table, ids) @ kernel)


def train_theirs(optimizer, dtype, sparse, batches=IDS):
    variable = keras.Variable if isinstance(optimizer, keras.Optimizer) else tf.Variable
    weights = [variable(x, dtype=x.dtype.name) for x in in_type(dtype, [TABLE, KERNEL])]
    for ids in batches:
        with tf.GradientTape() as tape:
            losses = loss(tf, *weights, ids)
        gradients = tape.gradient(losses, weights)
        assert isinstance(gradients[0], tf.IndexedSlices)
        gradients = gradients if sparse else map(tf.convert_to_tensor, gradients)
        optimizer.apply_gradients(zip(gradients, weights))
    return weights


def train_ours(optimizer, dtype, sparse, mode, batches=IDS):
    weights = [gy.Variable(x) for x in in_type(dtype, [TABLE, KERNEL])]

    def step(ids):
        gradients = gy.gradients(gy.sum(loss(gy, *weights, ids)), weights)
        assert isinstance(gradients[0], gy.IndexedSlices)
        gradients[0] = gradients[0] if sparse else gradients[0].to_dense()
        optimizer.apply_gradients(gradients, weights)

    if mode == "one loop":
        gy.function(lambda all_ids: gy.map(step, all_ids))(batches)
    else:
        for ids in batches:
            run(mode, step, ids)
    return weights


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", PAIRS)
def test_optimizer(name, sparse, dtype):
    ours, theirs = PAIRS[name]
    expected = train_theirs(theirs(), dtype, sparse and name not in AS_IF_DENSE)
    for mode in *MODES, "one loop":
        assert_agree(train_ours(ours(), dtype, sparse, mode), expected, mode)


@pytest.mark.parametrize("name", AS_IF_DENSE)
def test_where_keras_2_depends_on_the_form_of_the_gradient(name):
    tables = [train_theirs(PAIRS[name][1](), np.float64, sparse)[0] for sparse in (False, True)]
    assert not np.allclose(*tables, rtol=0, atol=1e-5)


# Gyre's class and settings; Keras 3's class and settings.
KERAS_3 = {
    "sgd": ("SGD", {}, "SGD", {}),
    "momentum": ("SGD", {"momentum": BETA1}) * 2,
    "nesterov": ("SGD", {"momentum": BETA1, "nesterov": True}) * 2,
    "adam": ("Adam", {"beta1": BETA1, "beta2": BETA2}, "Adam", {"beta_1": BETA1, "beta_2": BETA2}),
    "rmsprop": ("RMSProp", {"beta2": BETA1}, "RMSprop", {"rho": BETA1}),
    "rmsprop with momentum": (
        *("RMSProp", {"beta2": BETA1, "momentum": 0.5}),
        *("RMSprop", {"rho": BETA1, "momentum": 0.5}),
    ),
    "adagrad": (
        *("Adagrad", {"initial_accumulator": 0.5}),
        *("Adagrad", {"initial_accumulator_value": 0.5}),
    ),
}
UNIQUE_IDS = np.argsort(normal(STEPS, 8))[:, :3]


def keras_3_pair(name, formulas="keras", **shared):
    """Both halve their rate every other step."""
    ours, our_settings, theirs, their_settings = KERAS_3[name]
    shared |= {} if ours == "SGD" else {"epsilon": EPSILON}
    falling = keras.optimizers.schedules.ExponentialDecay(RATE, 2, 0.5, staircase=True)
    schedule = {"decay": "staircase", "decay_steps": 2, "decay_to": 0.5}
    return (
        getattr(gy, ours)(RATE, formulas=formulas, **schedule, **our_settings, **shared),
        getattr(keras.optimizers, theirs)(falling, **their_settings, **shared),
    )


@pytest.mark.parametrize("dtype, weight_decay", [(np.float32, None), (np.float64, 0.25)])
@pytest.mark.parametrize("rows", ["dense", "sparse", "repeated"])
@pytest.mark.parametrize("name", KERAS_3)
def test_keras_3s_formulas(name, rows, dtype, weight_decay):
    """Keras 3 may square repeated rows apart, so it is given their sum."""
    batches = UNIQUE_IDS if rows == "sparse" else IDS
    pair = partial(keras_3_pair, name, weight_decay=weight_decay)
    expected = train_theirs(pair()[1], dtype, rows == "sparse", batches)
    for mode in *MODES, "one loop":
        assert_agree(train_ours(pair()[0], dtype, rows != "dense", mode, batches), expected, mode)


@pytest.mark.parametrize("name", [*KERAS_3][1:])
def test_the_default_formulas_are_others(name):
    ours, theirs = keras_3_pair(name, "pytorch")
    found = train_ours(ours, np.float64, False, "one loop")
    assert not np.allclose(found[0], train_theirs(theirs, np.float64, False)[0], 0, 1e-6)


def test_keras_3_squares_repeated_rows_apart():
    ours, theirs = keras_3_pair("adagrad")
    found = train_ours(ours, np.float64, True, "one loop")
    assert not np.allclose(found[0], train_theirs(theirs, np.float64, True)[0], 0, 1e-6)


class LazyAdam(legacy.Adam):
    """Keras's dense Adam, undone in the rows that a sparse gradient does not name."""

    def _resource_apply_sparse(self, grad, var, indices, apply_state=None):
        state = [var, self.get_slot(var, "m"), self.get_slot(var, "v")]
        before = [x.numpy() for x in state]
        self._resource_apply_dense(
            tf.scatter_nd(indices[:, None], grad, var.shape), var, apply_state
        )
        named = np.isin(np.arange(len(TABLE)), indices)[:, None]
        for x, old in zip(state, before):
            x.assign(tf.where(named, x, old))


def test_lazy_adam():
    expected = train_theirs(LazyAdam(RATE, BETA1, BETA2, EPSILON), np.float64, True)
    for mode in *MODES, "one loop":
        assert_agree(train_ours(our_adam(lazy=True), np.float64, True, mode), expected, mode)


SCHEDULES = {
    "cosine": schedules.CosineDecay(RATE, 4, 0.25),
    "linear": schedules.PolynomialDecay(RATE, 4, RATE * 0.25),
    "exponential": schedules.ExponentialDecay(RATE, 4, 0.25),
    "staircase": schedules.ExponentialDecay(RATE, 4, 0.25, staircase=True),
}


@pytest.mark.parametrize("decay", SCHEDULES)
def test_schedule(decay):
    expected = train_theirs(legacy.SGD(SCHEDULES[decay]), np.float32, True)
    for mode in *MODES, "one loop":
        optimizer = gy.SGD(RATE, decay=decay, decay_steps=4, decay_to=0.25)
        assert_agree(train_ours(optimizer, np.float32, True, mode), expected, mode)
