"""Eager ops on the fast kernels agree with the reference kernels, and share memory unnoticed."""

import gc
import pickle
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import gyre as gy
import numpy as np
import pytest

VIEWS = {
    "dense": lambda x: x,
    "swapped": lambda x: (x.mT + 0).mT,
    "turned": lambda x: (x.transpose(1, 2, 0) + 0).transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, :, ::-1],
    "cut": lambda x: gy.pad(gy.pad(x, 1, 2, axis=1), 2, 1, axis=2)[:, 1:-2, 2:-1],
    "stretched": lambda x: gy.broadcast_to(x[:, :1], x.shape),
}

OPS = [
    lambda x: x,
    lambda x: gy.tanh(x) * 2 - x[0, 0],
    lambda x: x[:, :, :1] / (3 + gy.abs(x)),
    lambda x: gy.where(x > 0, x, x[0]),
    lambda x: (x > 0).astype(x.dtype) + (x * 100).astype(np.int32).astype(x.dtype) * 0,
    lambda x: x.sum(),
    lambda x: x.mean(0),
    lambda x: x.max(1),
    lambda x: x.min((0, 2)),
    lambda x: gy.log_softmax(x),
    lambda x: x @ x.mT[:, :, :40],
    lambda x: x[0].T[:40] @ x,
    lambda x: x[:, None].reshape(x.shape[0], -1),
    lambda x: gy.concat([x, x[:, :, ::-1], x[:, :, :1]], 2),
    lambda x: gy.stack([x, x], 1),
    lambda x: x[:, ::2, [0, -1]],
    lambda x: gy.grad(lambda y: (gy.sigmoid(y) * y[0]).sum())(x),
]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 7), (2, 3, 1100), (3, 190, 130), (9, 600, 2)])
def test_fast_ops_agree_with_the_reference_kernels_on_every_view(view, shape):
    dtype = np.float32 if len(view) % 2 else np.float64
    data = np.random.default_rng(0).normal(size=shape).astype(dtype)

    def results():
        x = VIEWS[view](gy.constant(data))
        return [op(x) for op in OPS]

    with gy.Context(reference_kernels=True):
        expected = results()
    with gy.Context(threads=3):
        found = results() + gy.function(results, eager=True)()
    for y, truth in zip(found, expected * 2):
        assert (y.dtype, y.shape) == (truth.dtype, truth.shape)
        rounding = (np.abs(np.asarray(truth)).max() + 1) * np.finfo(dtype).eps
        np.testing.assert_allclose(np.asarray(y), np.asarray(truth), atol=200 * rounding)


def test_the_reference_kernels_are_other_than_the_fast_ones():
    """The plain sum is taken in f64, in order, and so loses none of the ones."""
    x = np.float32([2**25, *[1] * 4095, -(2**25)])
    with gy.Context(reference_kernels=True):
        assert float(gy.sum(x)) == 4095
    assert float(gy.sum(x)) == float(gy.function(gy.sum)(x)) != 4095


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_result_is_unchanged_by_later_writes_to_its_operands(size):
    array = np.ones((size, 2), np.float32)
    variable = gy.Variable(array)
    views = [gy.transpose, gy.stop_gradient, lambda x: gy.reshape(x, -1), lambda x: gy.slice(x, 1)]
    views += [lambda x: gy.cast(x, np.float32), lambda x: gy.concat([x])]
    views += [lambda x: gy.split(x, 1)[0]]
    results = [view(x) for view in views for x in (array, variable)] + [variable[...]]
    array[:] = 2
    variable.assign(array)
    assert all((np.asarray(y) == 1).all() for y in results)


@pytest.mark.parametrize("make", [gy.constant, gy.Variable])
def test_plain_indexing_gives_numpys_result(make):
    data = np.arange(60.0).reshape(3, 4, 5)
    x = make(data)
    items = [0, -1, 2, slice(None), slice(1, None), slice(-9, 2), slice(2, 1), slice(5, 2**70)]
    items += [slice(None, None, 2), slice(None, None, -2), ..., None]
    for key in [(), *items, *((a, b, -2) for a in items for b in items if not a is b is ...)]:
        np.testing.assert_array_equal(np.asarray(x[key]), data[key], strict=True)


def test_a_gradient_uses_an_array_as_it_was_when_the_op_read_it():
    array = np.ones(100_000, np.float32)

    def f(x):
        y = (x * array).sum()
        array[:] = 5
        return y

    assert (np.asarray(gy.grad(f)(np.zeros_like(array))) == 1).all()


def test_a_view_outlasts_its_operand_and_its_context():
    data = np.arange(120_000, dtype=np.float32).reshape(300, 400)
    with gy.Context():
        view = (gy.constant(data) + 1).T
    gc.collect()
    [gy.constant(data) * 0 for _ in range(4)]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(view.T.T)), data.T + 1)
    np.testing.assert_array_equal(gy.function(lambda x: x - 1)(view), data.T)
    variable = gy.Variable(np.zeros((400, 300), np.float32))
    variable.assign(view.T.T)
    np.testing.assert_array_equal(variable, data.T + 1)


def test_a_small_slice_does_not_keep_a_large_result_alive():
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    x = gy.ones((1000, 1000))
    before = peak()
    rows = [(x + i)[0] for i in range(300)]
    assert peak() - before < 100e6
    assert float(rows[7][0]) == 8


def test_threads_share_a_context_and_a_tensor():
    x = gy.constant(np.ones((400, 400), np.float32)).T

    def work(i):
        return all(float(((x + i) @ x).max()) == 400 * (i + 1) for _ in range(5))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


@pytest.mark.parametrize(
    "operand",
    [
        2, 2.5, True, 2**70, np.float64(2), np.float32(2), np.int64(2), np.int16(2), [1, 2],
        np.datetime64(1, "s"), np.ones(2, np.float32), np.ones(2, ">f4"), np.ones(2),
        np.ones(4, np.float32)[::2], np.ones(3, np.float32), np.ones((0, 2), np.float32),
        np.uint8([0, 7]).view(bool),
    ],
    ids=repr,
)  # fmt: skip
def test_an_op_is_the_same_inside_a_step_and_outside(operand):
    def outcome(op, x):
        try:
            y = op(x, operand)
        except (gy.Error, TypeError) as error:
            return type(error), str(error)
        return y.dtype, y.shape, y.tolist(), y._literal

    def in_step(op, x):
        found = []
        with suppress(gy.Error):  # a failure sticks to the step
            gy.function(lambda: found.append(outcome(op, x)), eager=True)()
        return found[0]

    for x in (gy.constant([1.0, 2.0]), gy.constant([1, 2], np.uint8), 1.5, np.float64(3), True):
        for op in (gy.add, gy.equal, lambda a, b: gy.where(True, a, b), lambda *xs: gy.stack(xs)):
            assert outcome(op, x) == in_step(op, x)
