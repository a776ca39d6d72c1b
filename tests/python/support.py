"""Seeded arrays, comparisons and finite differences."""

import numpy as np


def normal(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def assert_same(actual, expected, tolerance=1e-12):
    """The type and shape of `expected`, and nearly its values."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual * 1, expected * 1, rtol=tolerance, atol=tolerance)


def assert_close(actual, expected, tolerance=1e-6):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def differences(f, x, step=1e-6):
    """The gradient of a scalar function, by central differences."""
    nudges = np.eye(x.size).reshape(-1, *x.shape) * step
    slopes = [(float(f(x + nudge)) - float(f(x - nudge))) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, x.shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))
