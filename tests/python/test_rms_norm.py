"""rms_norm, against its formula."""

import gyre as gy
import numpy as np
from derivatives import check_derivatives
from support import assert_same, normal


def test_values_and_derivatives(run):
    x, scale = normal(2, 3, 5) + 1, normal(5, seed=1)
    gy.rms_norm(x, "norm")
    assert [name for name in gy.variables() if name.startswith("norm")] == ["norm/scale"]
    assert_same(gy.variables()["norm/scale"], np.ones(5))
    gy.variables()["norm/scale"].assign(scale)
    expected = x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.25) * scale
    assert_same(run(lambda x: gy.rms_norm(x, "norm", epsilon=0.25), x), expected)
    check_derivatives(run, lambda x: gy.rms_norm(x, "norm"), x)


def test_huge_values_and_zeros(run):
    x = np.array([[3e30, -4e30], [0, 0]], np.float32)
    expected = np.array([[0.6, -0.8], [0, 0]], np.float32) * np.float32(np.sqrt(2))
    assert_same(run(lambda x: gy.rms_norm(x, "norm"), x), expected, 1e-6)
