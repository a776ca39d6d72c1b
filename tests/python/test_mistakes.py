"""A class or an option that is used wrongly gives an error that names the right way."""

import gyre as gy
import numpy as np
import pytest


@pytest.mark.parametrize("name", "Tensor Function Cell Dataset Iterator Optimizer".split())
def test_a_class_without_a_constructor_says_what_to_use(name):
    with pytest.raises(TypeError, match=f"{name} has no constructor; use "):
        getattr(gy, name)([1, 2])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: gy.squared_error(x, x, weight=1),
        lambda x: gy.metric_mean("m", x, weight=1),
        lambda x: gy.dense(x, "d", 1, weight=1),
        lambda x: gy.convolve(x, x, weight=1),
        lambda x: gy.Trainer(None, weight=1),
        lambda x: gy.Model(gy.tanh).fit(gy.SGD(1), x, weight=1),
    ],
)
def test_an_unknown_option_is_named_beside_the_known_ones(call):
    with pytest.raises(TypeError, match="has no option 'weight'; it takes .*, "):
        call(np.ones((1, 1, 1)))
