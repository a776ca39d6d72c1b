"""Dataclasses go wherever nests do, and `map_nest` goes over any nest."""

import collections
from dataclasses import dataclass, field
from typing import Any

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, normal


@dataclass
class Line:
    slope: Any
    offset: Any = None


@dataclass(frozen=True, slots=True)
class Frozen:
    slope: Any
    offset: Any = None
    name: str = field(default="line", metadata={"static": True})

    def __post_init__(self):
        assert not isinstance(self.slope, gy.Tensor) or self.name != "checked"


KINDS = pytest.mark.parametrize("kind", [Line, Frozen])
X = normal(6)


@KINDS
def test_arguments_results_and_gradients(run, kind):
    def cost(line, x):
        return ((line.slope * x + line.offset["b"]) ** 2).sum()

    residuals = 2 * X + 1
    found = run(gy.grad(cost), kind(np.array(2.0), {"b": np.array(1.0)}), X)
    assert type(found) is kind
    assert_same(found.slope, 2 * (residuals * X).sum())
    assert_same(found.offset["b"], 2 * residuals.sum())


@KINDS
def test_one_program_serves_all_values(kind):
    traced = []
    f = gy.function(lambda line: traced.append(1) or kind(line.slope * 2), varying=0)
    for x in X, X[:2], gy.constant(X), gy.constant(-X):
        assert_same(f(kind(x)).slope, np.asarray(x) * 2)
    assert len(traced) == 1


def test_static_fields_stay_and_the_constructor_is_not_run_again(run):
    def f(line):
        return line, len(line.name)

    for name in "checked", "ab":
        line, length = run(f, Frozen(X, name=name))
        assert (line.name, line.offset, length) == (name, None, len(name))


def test_a_hashable_one_without_arrays_is_fixed_like_other_settings(run):
    def f(settings, x):
        assert type(settings.slope) is int
        return gy.dense(x, "d", settings.slope)

    assert run(f, Frozen(3, 0.5), X[None]).shape == (1, 3)
    assert_close(run(gy.grad(lambda line: line.slope**2), Frozen(3.0)).slope, 6)


@KINDS
def test_loops_and_branches(run, kind):
    def f(x):
        def step(total, row):
            return kind(total.slope + row.slope * row.offset), kind(row.offset)

        total, rows = gy.scan(step, kind(np.float64(0)), kind(x, x))
        doubled = gy.while_loop(lambda s: s.slope < 100, lambda s: kind(s.slope * 2), kind(3))
        return total, rows, gy.cond(x[0] < 9, lambda: doubled, lambda: kind(0))

    total, rows, doubled = run(f, X)
    assert type(total) is type(rows) is type(doubled) is kind and doubled.slope == 192
    assert_same(total.slope, X @ X)
    assert_same(rows.slope, X)


@KINDS
def test_datasets(kind):
    rows = [kind(x, np.int32(i)) for i, x in enumerate(X)]
    for data in (
        gy.Dataset.from_arrays(kind(X, np.arange(6, dtype=np.int32))),
        gy.Dataset.from_sequence(rows),
        gy.Dataset.from_generator(lambda: rows, kind(gy.Spec((), float), gy.Spec((), np.int32))),
    ):
        assert type(data.spec) is kind
        even = data.filter(lambda row: row.offset % 2 == 0).map(lambda row: {"a": kind(-row.slope)})
        batch, other = next(iter(gy.Dataset.zip((even, data)).batch(3)))
        assert type(batch["a"]) is type(other) is kind and batch["a"].offset is None
        assert_same(batch["a"].slope, -X[::2])

    evaluator = gy.Evaluator(
        lambda batch: kind(batch.slope.sum()),
        data.batch(4),
        begin=lambda: kind(np.float64(0)),
        reduce=lambda state, result: kind(state.slope + result.slope),
    )
    assert_close(evaluator.evaluate()["slope"], X.sum())
    assert_same(gy.function(lambda it=iter(data): it.draw().slope)(), X[0])


@KINDS
def test_a_model_and_an_optimizer(kind):
    model = gy.Model(
        lambda x: kind(x.slope * gy.parameter("w", (), dtype=float) + x.offset),
        regularizer=lambda outputs, batch: 0 * (outputs.slope * batch[0].slope).mean(),
    )
    model.add_loss(gy.squared_error, output="slope")
    model.fit(gy.SGD(0.5), kind(X, X), kind(4 * X), batch_size=6, epochs=100)
    assert_close(model.predict(kind(X, X), batch_size=4).slope, 4 * X)

    line = kind(gy.Variable(1.0), gy.Variable(2.0))
    gy.SGD(0.5).apply_gradients(gy.grad(lambda p: p.slope * p.offset)(line), line)
    assert (line.slope.item(), line.offset.item()) == (0, 1.5)


def test_map_nest():
    Pair = collections.namedtuple("Pair", "a b")
    first = {"p": Pair(1, [2, None]), "q": Frozen(3, name="kept")}
    second = {"q": Frozen(30), "p": (10, (20, "unused"))}
    found = gy.map_nest(lambda a, b: a + b, first, second)
    assert found == {"p": (11, [22, None]), "q": Frozen(33, name="kept")} and found["p"].a == 11
    assert gy.map_nest(str, 1) == "1"
    assert gy.map_nest(lambda n, rest: rest[n], (0, 1), ([5, 6], [7, 8])) == (5, 8)
    for other, words in [({"p": 1}, 'path ""'), ({**second, "p": (1, 2)}, 'path "p/1"')]:
        with pytest.raises(gy.InvalidError, match=words):
            gy.map_nest(max, first, other)


def test_map_nest_inside_a_loop(run):
    def descend(p):
        slope = gy.grad(lambda p: (p.slope**2).sum() + p.offset**2)
        return gy.fold(lambda p, _: gy.map_nest(lambda x, g: x - g / 4, p, slope(p)), p, length=3)

    assert_same(run(descend, Line(X, np.array(8.0))).slope, X / 8)
