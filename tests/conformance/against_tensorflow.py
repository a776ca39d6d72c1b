"""Compares a function in Gyre's ops with one in TensorFlow's: values, and derivatives by order."""

from functools import partial

import gyre as gy
import numpy as np
import tensorflow as tf
from agreement import MODES, assert_agree, in_type, leaves, run

# The reference is the graph as it was written, which also starts much sooner.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def dense(x):
    """Slices of either library as the tensor that they stand for."""
    if isinstance(x, tf.IndexedSlices):
        return tf.convert_to_tensor(x)
    return x.to_dense() if isinstance(x, gy.IndexedSlices) else x


def is_float(x):
    return tf.as_dtype(x.dtype).is_floating


def their_derivatives(f, order, args):
    """A list of leaves for each order, and the cotangents that lead from each to the next."""
    if order == 0:
        return [[dense(y) for y in leaves(f(*args))]], []
    floats = list(filter(is_float, args))
    with tf.GradientTape() as tape:
        tape.watch(floats)
        results, used = their_derivatives(f, order - 1, args)
    ys = list(filter(is_float, results[-1]))
    if not ys or not floats:
        return results, used
    weights = [
        tf.random.stateless_normal(tf.shape(y), (order, i), dtype=y.dtype) for i, y in enumerate(ys)
    ]
    found = tape.gradient(ys, floats, weights, "zero")
    return [*results, list(map(dense, found))], [*used, weights]


def our_derivatives(f, count, cotangent_counts):
    """A function of `count` arguments, and then of all the cotangents."""

    def derivatives(*given):
        args, weights = given[:count], iter(given[count:])
        results = [[dense(y) for y in leaves(f(*args))]]
        for needed in cotangent_counts:
            ys, floats = list(filter(is_float, results[-1])), list(filter(is_float, args))
            assert len(ys) == needed
            found = gy.gradients(ys, floats, [next(weights) for _ in ys], unconnected_zeros=True)
            results.append(list(map(dense, found)))
        return results

    return derivatives


def compare(
    ours, theirs, *args, dtype=np.float64, order=1, graph=False, each=(None,), modes=MODES, **how
):
    """With `graph`, TensorFlow compiles too, and so uses its own loops and branches.

    `each` has values for one more argument. They share TensorFlow's graph, which is slow to make.
    """
    reference = partial(their_derivatives, theirs, order)
    reference = tf.function(reference, autograph=False) if graph else reference
    for last in each:
        given = in_type(dtype, leaves([args, last]))
        expected, weights = reference([tf.constant(x) for x in given])
        f = our_derivatives(ours, len(given), [len(group) for group in weights])
        for mode in modes:
            with gy.Context(seed=0, threads=1):
                found = run(mode, f, *given, *map(np.asarray, leaves(weights)), **how)
            for n, pair in enumerate(zip(found, expected, strict=True)):
                assert_agree(*pair, f"{mode}, derivative {n}, last argument {last}")
