"""Loops, branches and arrays, with their gradients, and the checks that make a run fail."""

import gyre as gy
import numpy as np
import pytest
from comparing import assert_agrees, assert_same, normal


def with_gradients(g):
    """g's result, and the first two gradients of losses that are made of it."""

    def f(x):
        slope = gy.grad(lambda y: gy.sin(g(gy.tanh(y))).sum())
        return [g(x), slope(x), gy.grad(lambda y: (slope(y) * gy.cos(y)).sum())(x)]

    return f


def scanned(x, reverse=False):
    def step(h, row):
        return gy.tanh(h + row), h * row

    return gy.scan(step, gy.ones(x.shape[1:], x.dtype), x, reverse=reverse)[1]


def reversed_scan(x):
    return scanned(x, reverse=True)


def nested_whiles(x):
    """Each inner loop makes its own number of trips, so a gradient saves lists of lists."""

    def halve(h):
        return gy.while_loop(lambda h: (h * h).sum() > 0.02, lambda h: gy.sin(h) * 0.6, h)

    def settle(h):
        return gy.while_loop(
            lambda s: s[0] < (h[0] > 0) + 1, lambda s: (s[0] + 1, halve(s[1] + h)), (0, h)
        )[1]

    return gy.map(settle, x)


def growing(x):
    def body(state):
        k, kept = state
        return k + 1, gy.concat([gy.sin(kept), x[k][None] + kept.sum()])

    return gy.while_loop(
        lambda s: s[0] < x.shape[0], body, (0, x[:0]), shape_invariants={"1": (None, None)}
    )[1]


def filled_array(x):
    """The writes skip slots, and some overwrite others."""

    def body(state):
        k, array = state
        return k + 1, array.write(k * 6 % 8, gy.sin(x[k]))

    first = gy.TensorArray(x.dtype, 9, element_shape=x.shape[1:])
    return gy.while_loop(lambda s: s[0] < x.shape[0], body, (0, first))[1].stack()


def ragged_array(x):
    def body(state):
        k, array = state
        return k + 1, array.write(k + 1, gy.sin(x[: k + 1]) * array.read(k // 2).sum())

    first = gy.TensorArray(x.dtype, 0, True, infer_shape=False).write(0, x[:2])
    return gy.while_loop(lambda s: s[0] < x.shape[0], body, (0, first))[1].concat()


def branching(x):
    return gy.cond(x.sum() > 0, lambda: gy.concat([x, x * x]), lambda: scanned(x))


@pytest.mark.parametrize(
    "g", [scanned, reversed_scan, nested_whiles, growing, filled_array, ragged_array, branching]
)
def test_loops_of_no_one_and_many_trips(exported, g):
    f = with_gradients(g)
    model = exported(f, (0, 1), x=normal(2, 3))
    for seed, shape in enumerate([(0, 3), (1, 3), (2, 1), (6, 2), (7, 3)]):
        assert_agrees(model, f, 1e-10, x=normal(*shape, seed=seed))


def test_a_loop_stops_at_its_limit_or_its_condition(exported):
    def doubled(x, most):
        return [gy.while_loop(lambda h: h < 100, lambda h: h * 2, x, most)]

    model = exported(doubled, x=1.0, most=3)
    for x, most, expected in [(1.0, 3, 8.0), (1.0, 50, 128.0), (1.0, 0, 1.0), (200.0, 3, 200.0)]:
        assert_same(model(x=x, most=most), [expected])


@pytest.mark.parametrize("count", [1, 2, 3, 100])
def test_a_switch_runs_its_last_branch_for_any_other_index(exported, count):
    def f(index, x):
        return [gy.switch_case(index, [lambda k=k: x[: k + 1].sum() for k in range(count)])]

    model = exported(f, index=0, x=np.ones(100))
    for index in [-(2**63), -1, *range(count + 1), 2**63 - 1]:
        expected = index + 1 if 0 <= index < count else count
        assert_same(model(index=index, x=np.ones(100)), [float(expected)])


def test_an_ode_and_its_gradient(exported):
    def f(rate):
        def end(rate):
            return gy.odeint(lambda t, y: -rate * y, np.ones(1), np.array([0.0, 2.0]))[-1, 0]

        return [*gy.value_and_grad(end)(rate)]

    assert_same(exported(f, rate=0.5)(rate=0.7), [np.exp(-1.4), -2 * np.exp(-1.4)], 1e-5)


def test_filling_an_array_does_not_copy_it_on_each_trip(exported):
    def ops_in_loops(graph):
        bodies = [a.g for node in graph.node for a in node.attribute if a.name == "body"]
        return [[node.op_type for node in body.node] for body in bodies]

    writing = ops_in_loops(exported(filled_array, 0, x=normal(5, 3)).model.graph)[0]
    assert "Mod" in writing and "Concat" not in writing


# ---- What ONNX would let pass fails, as it does in Gyre


def checked_in_a_branch_in_a_loop(x, i):
    def body(state):
        return state[0] + 1, gy.cond(state[0] == 2, lambda: checked(state[1], i), lambda: state[1])

    return gy.while_loop(lambda s: s[0] < 4, body, (0, x))[1]


def checked(x, i):
    gy.check(i >= 0, "too few")
    return x


def never_checked(x, i):
    return gy.cond(i < 0, lambda: checked(x, gy.constant(-1)), lambda: x)


FAILURES = [
    (checked, -1, "too few"),
    (checked_in_a_branch_in_a_loop, -1, "too few"),
    (never_checked, -1, "too few"),
    (lambda x, i: gy.gather(x, i), -1, "gather: an index is out of range"),
    (lambda x, i: gy.scatter_add(x, i, 1.0), -1, "an index is out of range"),
    (lambda x, i: gy.slice(x, i, 2), 3, "out of range|cannot be reshaped"),
    (lambda x, i: gy.update_slice(x, i, x[:2]), -1, "out of range|cannot be reshaped"),
    (lambda x, i: x[:i] + x[:2], 1, "sizes differ|cannot be reshaped"),
    (lambda x, i: gy.TensorArray(x.dtype, 4).unstack(x).read(i), 4, "an index is out of range"),
    (lambda x, i: 6 // i, 0, "zero"),
]


@pytest.mark.parametrize(("g", "wrong", "message"), FAILURES)
def test_a_run_fails_where_gyre_does(exported, g, wrong, message):
    def f(x, i):
        return [g(x, i)]

    x = normal(4)
    with pytest.raises(gy.Error):
        gy.function(f)(x, wrong)
    model = exported(f, x=x, i=2)
    assert_agrees(model, f, x=x, i=2)
    with pytest.raises(Exception, match=message):
        model(x=x, i=wrong)
