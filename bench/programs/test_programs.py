"""Holds every program, at small scales, to its eager evaluation. Nothing is timed.

GYRE_BUILD names the build folder.
"""

import functools
import os
from pathlib import Path

import catalogue
import numpy as np
import pytest
import shim
from sides import GyreFromC

SCALES = [0.06, 0.14]  # small, and far enough apart that every program's size differs
FROM_C = GyreFromC("C", Path(os.environ["GYRE_BUILD"]))


@functools.cache
def programs(name):
    return [catalogue.PROGRAMS[name](scale) for scale in SCALES]


@functools.cache
def eager(name, index):
    loss, params, data = programs(name)[index]
    tensors = {key: shim.put(p) for key, p in params.items()}
    return shim.gradient(loss)(tensors, *map(shim.put, data))


def assert_same(actual, expected):
    np.testing.assert_allclose(float(actual[0]), float(expected[0]), rtol=1e-4)
    assert actual[1].keys() == expected[1].keys()
    assert catalogue.norm(expected[1]) > 0
    for key, gradient in expected[1].items():
        wanted = np.asarray(gradient)
        slack = 1e-3 * np.abs(wanted).max()
        np.testing.assert_allclose(np.asarray(actual[1][key]), wanted, atol=slack, equal_nan=False)


@pytest.mark.parametrize("name", catalogue.PROGRAMS)
def test_fixed_sizes(name):
    loss, params, data = programs(name)[-1]
    assert_same(shim.compiled(shim.gradient(loss), {})(params, *data), eager(name, len(SCALES) - 1))


@pytest.mark.parametrize("name", catalogue.PROGRAMS)
def test_one_compilation_serves_every_scale(name):
    traced, axes = [], catalogue.varying_axes(programs(name))
    assert any(axes.values())

    def loss(*arguments):
        traced.append(name)
        return programs(name)[0].loss(*arguments)

    step = shim.compiled(shim.gradient(loss), axes)
    for index, (_, params, data) in enumerate(programs(name)):
        assert_same(step(params, *data), eager(name, index))
    assert len(traced) == 1


@pytest.mark.parametrize("name", catalogue.TUNED)
def test_a_rewrite_computes_the_same(name):
    assert_same(eager(name, 0), eager(catalogue.TUNED[name], 0))


@pytest.mark.parametrize("scales", [SCALES[-1:], SCALES], ids=["fixed", "varying"])
@pytest.mark.parametrize("name", [name for name in catalogue.PROGRAMS if FROM_C.has(name)])
def test_the_c_form_computes_the_same(name, scales):
    FROM_C.send(name, scales)
    found = FROM_C.ask("start")
    FROM_C.close()
    value, gradients = eager(name, len(SCALES) - 1)
    assert found["value"] == pytest.approx(float(value), rel=1e-4)
    assert found["norm"] == pytest.approx(catalogue.norm(gradients), rel=1e-3)
