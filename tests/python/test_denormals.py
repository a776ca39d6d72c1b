"""Eager and compiled code flush denormals alike, and the user's own code never does."""

import math

import gyre as gy
import numpy as np
import pytest

OPS = [gy.sqrt, gy.exp, gy.log, gy.tanh, gy.sigmoid, gy.sum, lambda x: x > 0, lambda x: 1 / x]
OPS += [lambda x: x * 0.25, lambda x: x + x, lambda x: x @ (0 * x + 1), gy.log1p, gy.expm1, gy.sin]


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", OPS)
def test_eager_and_compiled_agree(op, dtype, keep):
    tiny = np.finfo(dtype).tiny
    with gy.Context(seed=0, keep_denormals=keep):
        for number in tiny / 8, -tiny / 8, tiny * 2, np.log(tiny) - 3:
            x = np.full(9, number, dtype)
            eager, compiled = (np.asarray(f(x), float) for f in (gy.function(op, eager=True), gy.function(op)))
            folded = np.asarray(gy.function(lambda x=x: op(gy.constant(x)))(), float)
            slack = float(tiny) * (1e-5 if keep else 0.2)
            for got in compiled, folded:
                np.testing.assert_allclose(got, eager, rtol=1e-5, atol=slack)


def test_they_are_flushed_unless_kept(run):
    x = np.float32(1e-38)
    assert float(run(lambda x: x / 64, 16 * x * np.ones((), np.float32))) == 0
    with gy.Context(seed=0, keep_denormals=True):
        assert float(run(lambda x: x / 64, np.array(16 * x))) == float(16 * x / 64)


@pytest.mark.parametrize("ahead", [0, 2])
def test_callbacks_keep_their_own_arithmetic(ahead):
    seen, exponent = [], -720.0

    def numbers():
        for _ in range(4):
            seen.append(math.exp(exponent))
            yield np.float32(1)

    def step(x):
        gy.host_call(lambda _: seen.append(math.exp(exponent)), x)
        return x

    data = gy.Dataset.from_generator(numbers, gy.Spec())
    gy.Trainer(step, data.prefetch(ahead) if ahead else data).train(4)
    assert seen == [math.exp(exponent)] * 8 and seen[0] > 0
