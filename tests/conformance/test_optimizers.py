"""Optimizers and schedules against Keras 2's, which sum a sparse gradient's repeated rows."""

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


def adam_epsilon(step):
    """Keras adds epsilon before the correction for bias, and Gyre after it."""
    return EPSILON * np.sqrt(1 - BETA2 ** (step + 1))


def our_adam(**settings):
    return gy.Adam(RATE, beta1=BETA1, beta2=BETA2, epsilon=EPSILON, **settings)


PAIRS = {
    "sgd": (lambda: gy.SGD(RATE), lambda: legacy.SGD(RATE)),
    "momentum": (lambda: gy.SGD(RATE, momentum=BETA1), lambda: legacy.SGD(RATE, BETA1)),
    "nesterov": (
        lambda: gy.SGD(RATE, momentum=BETA1, nesterov=True),
        lambda: legacy.SGD(RATE, BETA1, True),
    ),
    "adam": (our_adam, lambda: legacy.Adam(RATE, BETA1, BETA2)),
    "adamw": (
        lambda: our_adam(weight_decay=0.25),
        lambda: AdamW(RATE, 0.25, BETA1, BETA2, jit_compile=False),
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


def train_theirs(optimizer, dtype, sparse):
    variable = keras.Variable if isinstance(optimizer, keras.Optimizer) else tf.Variable
    weights = [variable(x, dtype=x.dtype.name) for x in in_type(dtype, [TABLE, KERNEL])]
    for step, ids in enumerate(IDS):
        with tf.GradientTape() as tape:
            losses = loss(tf, *weights, ids)
        gradients = tape.gradient(losses, weights)
        assert isinstance(gradients[0], tf.IndexedSlices)
        if hasattr(optimizer, "beta_2"):
            optimizer.epsilon = adam_epsilon(step)
        gradients = gradients if sparse else map(tf.convert_to_tensor, gradients)
        optimizer.apply_gradients(zip(gradients, weights))
    return weights


def train_ours(optimizer, dtype, sparse, mode):
    weights = [gy.Variable(x) for x in in_type(dtype, [TABLE, KERNEL])]

    def step(ids):
        gradients = gy.gradients(gy.sum(loss(gy, *weights, ids)), weights)
        assert isinstance(gradients[0], gy.IndexedSlices)
        gradients[0] = gradients[0] if sparse else gradients[0].to_dense()
        optimizer.apply_gradients(gradients, weights)

    if mode == "one loop":
        gy.function(lambda batches: gy.map(step, batches))(IDS)
    else:
        for ids in IDS:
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


@pytest.mark.parametrize("nesterov", [False, True])
def test_sparse_momentum_is_that_of_keras_3(nesterov):
    expected = train_theirs(keras.optimizers.SGD(RATE, BETA1, nesterov), np.float32, True)
    assert_agree(
        train_ours(gy.SGD(RATE, momentum=BETA1, nesterov=nesterov), np.float32, True, "one loop"),
        expected,
    )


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
    expected = train_theirs(LazyAdam(RATE, BETA1, BETA2), np.float64, True)
    for mode in *MODES, "one loop":
        assert_agree(train_ours(our_adam(lazy=True), np.float64, True, mode), expected, mode)


def test_under_momentum_only_gyres_rate_scales_the_whole_velocity():
    """The gradient is always 1, and the rate drops to 0 after the first step."""
    ours, theirs = gy.Variable(0.0), tf.Variable(0.0)
    our_sgd = gy.SGD(1, momentum=0.5, schedule=lambda step: gy.where(step < 1, 1.0, 0.0))
    their_sgd = legacy.SGD(schedules.PiecewiseConstantDecay([0], [1.0, 0.0]), 0.5)
    for _ in range(2):
        our_sgd.apply_gradients({ours: 1.0})
        their_sgd.apply_gradients([(tf.constant(1.0), theirs)])
    assert (float(ours), float(theirs.numpy())) == (-1, -1.5)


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
