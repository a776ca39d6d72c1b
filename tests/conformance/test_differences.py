"""The full list of differences from TensorFlow and its kin. docs/coming-from.md has the main ones.

DIFFERENCES below pins down both sides of each case that it has. Gyre follows NumPy for a quotient
that rounds up (to agree with %), the mean of integers, NaN in argmax and bounds of clip that cross.
A tie shares its gradient, so that one rule serves all maxima whatever their order. An index out of
range is an error everywhere. A singular matrix gives NaN, so that a line search can go on. The
gradient of cholesky differs, but the parameters of a matrix that is built to be symmetric get the
same. In argsort and top_k, NaN is the largest value.

The rest of this list is not tested in this file.

Ops, against TensorFlow's:
- A sum of integers is i64, and does not keep their type. A Python integer that meets no tensor is
  i64, the type of sizes and counters, and not int32.
- A cast of a float beyond an integer type saturates, and NaN gives 0. There it depends on the
  processor.
- A logit of infinity takes all the probability, and does not give NaN.
- A function that fails changes no variable. There it keeps the assignments so far.
- A size that is 1 only at run time does not broadcast when compiled, since one program serves all
  sizes.
- Random draws come from other streams, which depend on no thread count or fusion.

Control flow and RNNs:
- None may be a loop variable, which is an error in TensorFlow.
- A negative index in a switch takes the default or the last branch, as in TensorFlow. JAX takes
  branch 0.
- The gradient of a table that is gathered in a loop is the slices of all trips, and is not dense.
- A negative index in a write to a dynamic array is an error. It crashes a compiled function of
  TensorFlow.
- NaN in an RNN's padding reaches nothing. There it makes the gradient of the input weights NaN.
- When every length is 0, dynamic_rnn makes no trip, and not one.
- The emits of raw_rnn are stacked already, and are not a TensorArray.
- Inside a training loop, an RNN's weights are read once for each step of training. There they are
  not cached.

Against Keras:
- Class weights are an error if a row has several labels. Keras takes those of the first label.
- Sample weights and class weights are multiplied. Early versions of Keras ignore the second.
- A batch that is wholly masked has a loss of 0, and not NaN as in Keras 2.
- Given a sparse gradient, momentum moves all rows, as in Keras 3. Keras 2 moves only its rows.
- Repeated rows of a sparse gradient are always summed first. Keras 2 clips them apart, and Keras 3
  may square them apart.

data_iterator, against Keras's convert_to_iterator:
- It shuffles all the rows anew in each pass, and the short batch comes last. Keras shuffles whole
  batches, in a window of 10,000.
- Steps without a batch size give batches of ceil(N / steps), and not unbatched rows.
- One None among the weights gives that output weight 1, and one None among the targets leaves only
  that output without a loss. Keras drops all the weights, or all the targets.

Against Orbit:
- A trainer reads an iterator, which Python makes from a dataset.
- A loop that advances the global step wrongly is an error and not a warning, and the end of the
  data is reported.
- The summary optimization records on every multiple of the interval, and not only on a loop's first
  step.
- A compiled evaluation needs neither a number of steps nor a state other than None.
- Without a checkpoint interval, forced checkpoints are still saved. Orbit saves nothing.
- After a restart, evaluations come at the steps of the unbroken run. Orbit counts from the restart.

Against TPU Estimator:
- An iterations_per_loop with a trailing bar or newline is an error, and so is a
  host_call_every_n_steps below 1. It accepts both.
- SLICED with a batch that does not divide fails at once, and not at the split.
- With BROADCAST training beside SLICED evaluation, only the evaluation is sliced, and not both.
- Datasets in PER_SHARD_V1, SLICED on CPUs, and evaluation across hosts in PER_HOST_V1 are allowed.
  It refuses them.
"""

from functools import partial

import gyre as gy
import numpy as np
import pytest
import tensorflow as tf
from agreement import MODES, run
from numpy import inf, nan


def our_slope(f):
    return lambda x: gy.grad(lambda x: gy.sum(f(x)))(x)


def their_slope(f):
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return tape.gradient(y, x)

    return slope


def twice(array_type, x):
    return array_type(x.dtype, 1).unstack(x).gather([0, 0])


def read_twice(array_type, x):
    array = array_type(x.dtype, 1).unstack(x)
    return array.read(0) + array.read(0)


REFUSED = gy.Error, tf.errors.InvalidArgumentError
LOWEST = np.finfo(np.float64).min

# The input; Gyre's function and result; TensorFlow's function and result.
DIFFERENCES = {
    "a quotient that rounds up": (1.0, (lambda x: x // 0.1, 9), (lambda x: x // 0.1, 10)),
    "the mean of integers": ([1, 2], (gy.mean, 1.5), (tf.reduce_mean, 1)),
    "NaN in argmax": ([1, nan, 0], (gy.argmax, 1), (tf.argmax, 0)),
    "bounds of clip that cross": (
        0.0,
        (lambda x: gy.clip(x, 2, 1), 1),
        (lambda x: tf.clip_by_value(x, 2, 1), 2),
    ),
    "a tie in maximum": (
        1.0,
        (our_slope(lambda x: gy.maximum(x, 1)), 0.5),
        (their_slope(lambda x: tf.maximum(x, 1)), 1),
    ),
    "a tie in minimum": (
        1.0,
        (our_slope(lambda x: gy.minimum(1, x)), 0.5),
        (their_slope(lambda x: tf.minimum(np.float64(1), x)), 0),
    ),
    "a tie in max_pool": (
        [[[1.0], [1.0]]],
        (our_slope(lambda x: gy.max_pool(x, 2)), [[[0.5], [0.5]]]),
        (their_slope(lambda x: tf.nn.max_pool(x, 2, 2, "VALID")), [[[1], [0]]]),
    ),
    "the slope of x ** 0 at 0": (
        0.0,
        (our_slope(lambda x: x**0.0), 0),
        (their_slope(lambda x: x**0.0), nan),
    ),
    "the slope of logsumexp over nothing but minus infinity": (
        [-inf, -inf],
        (our_slope(gy.logsumexp), [0, 0]),
        (their_slope(tf.reduce_logsumexp), [nan, nan]),
    ),
    "an impossible class with probability 0": (
        [[-inf, 2]],
        (lambda x: gy.cross_entropy(x, [[0.0, 1]], reduction="each"), [0]),
        (partial(tf.nn.softmax_cross_entropy_with_logits, [[0.0, 1]]), [nan]),
    ),
    "erf of infinity in f64": ([inf] * 8, (gy.erf, [1] * 8), (tf.math.erf, [nan] * 8)),
    "NaN in argsort": (
        [1, nan, 0, 2, nan, -1],
        (partial(gy.argsort, descending=True), [1, 4, 3, 0, 2, 5]),
        (partial(tf.argsort, direction="DESCENDING"), [3, 0, 1, 2, 4, 5]),
    ),
    "argmax of the lowest number": ([-inf, LOWEST], (gy.argmax, 1), (tf.argmax, 0)),
    "the slope of clip at NaN": (
        nan,
        (our_slope(lambda x: gy.clip(x, 0, 1)), 1),
        (their_slope(lambda x: tf.clip_by_value(x, 0, 1)), 0),
    ),
    "the slope of relu at NaN": (nan, (our_slope(gy.relu), 1), (their_slope(tf.nn.relu), 0)),
    "one_hot out of range": (
        -1,
        (lambda i: gy.one_hot(i, 2), REFUSED),
        (lambda i: tf.one_hot(i, 2), [0, 0]),
    ),
    "solve with a singular matrix": (
        [[0.0]],
        (lambda a: gy.solve(a, a), [[nan]]),
        (lambda a: tf.linalg.solve(a, a), REFUSED),
    ),
    "triangular_solve with a singular matrix": (
        [[0.0]],
        (lambda a: gy.triangular_solve(a, a + 1), [[nan]]),
        (lambda a: tf.linalg.triangular_solve(a, a + 1), [[inf]]),
    ),
    "the slope of the logarithm of a determinant of 0": (
        [[0.0]],
        (our_slope(gy.log_abs_determinant), [[nan]]),
        (their_slope(lambda a: tf.linalg.slogdet(a)[1]), [[0]]),
    ),
    "the slope of cholesky, which does not read above the diagonal": (
        [[1.0, 0], [0, 1]],
        (our_slope(lambda a: gy.cholesky(a)[1, 0]), [[0, 0], [1, 0]]),
        (their_slope(lambda a: tf.linalg.cholesky(a)[1, 0]), [[0, 0.5], [0.5, 0]]),
    ),
    "the slope of an array's gather with a repeated index": (
        [1.0],
        (our_slope(partial(twice, gy.TensorArray)), [2]),
        (their_slope(tf.function(partial(twice, tf.TensorArray), autograph=False)), [1]),
    ),
    "reading an array's slot twice, eagerly": (
        [1.0],
        (partial(read_twice, gy.TensorArray), 2),
        (partial(read_twice, tf.TensorArray), REFUSED),
    ),
}


def assert_gives(call, expected):
    if expected is REFUSED:
        with pytest.raises(REFUSED):
            call()
    else:
        np.testing.assert_array_equal(
            np.asarray(call(), float), np.asarray(expected, float), strict=True
        )


@pytest.mark.parametrize("name", DIFFERENCES)
def test_difference(name):
    x, (ours, our_result), (theirs, their_result) = DIFFERENCES[name]
    assert_gives(partial(theirs, tf.constant(np.array(x))), their_result)
    for mode in MODES:
        assert_gives(partial(run, mode, ours, np.array(x)), our_result)
