"""The API can only grow: api.txt is what programs may rely on."""

from pathlib import Path

import api
import gyre as gy
import numpy as np
import pytest


def test_the_listed_api_still_holds():
    listed = Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines()
    assert len(listed) > len(gy.__all__)
    assert api.broken(listed, set(api.describe(inherited=True))) == []


OLD = "f(a, /, b, c=1, *, d=2, e=...)"


@pytest.mark.parametrize(
    "new",
    [
        "f(renamed, /, b, c=1, *, e=..., d=2)",
        "f(a, b=0, c=1, d=2, e=3)",
        "f(a, /, b, c=1, more=0, *rest, d=2, e=..., other=None)",
    ],
)
def test_growth_is_no_break(new):
    assert api.broken([OLD, "E.A = 1"], {new, "E.A = 1", "E.B = 2", "g()"}) == []


@pytest.mark.parametrize(
    "old, new",
    [
        (OLD, "g(a, /, b, c=1, *, d=2, e=...)"),
        (OLD, "f(a, /, renamed, c=1, *, d=2, e=...)"),
        (OLD, "f(a, b, /, c=1, *, d=2, e=...)"),
        (OLD, "f(a, /, b, *, c=1, d=2, e=...)"),
        (OLD, "f(a, /, b, more=0, c=1, *, d=2, e=...)"),
        (OLD, "f(a, /, b, c=2, *, d=2, e=...)"),
        (OLD, "f(a, /, b, c=1, *, d=..., e=...)"),
        (OLD, "f(a, /, b, c=1, *, d=2, e)"),
        (OLD, "f(a, /, b, c=1, *, d=2)"),
        (OLD, "f(a, /, b, c=1, *, d=2, e=..., needed)"),
        ("f(*xs)", "f(x=0, *xs)"),
        ("f(*xs)", "f()"),
        ("f(**named)", "f(*, key=0, **named)"),
        ("E.A = 1", "E.A = 2"),
        ("T.shape", "T.shape()"),
        ("f: mode 'sum'", "f: mode 'total'"),
    ],
)
def test_a_break_is_found(old, new):
    assert api.broken([old], {new}) == [old]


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
