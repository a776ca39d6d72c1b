"""Loops, branches, arrays, slices and gradients, against closed forms."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, differences, normal


def test_a_loop_runs_as_the_data_says_and_has_derivatives_of_any_order(run):
    def f(rate):
        return gy.while_loop(lambda x: x < 100, lambda x: x * rate, 1.0)

    assert_same(run(f, np.float64(2)), 128.0)
    assert_same(run(gy.grad(f), np.float64(2)), 7 * 2.0**6)
    assert_same(run(gy.grad(gy.grad(f)), np.float64(2)), 42 * 2.0**5)


def test_a_loop_carries_any_nest_up_to_its_limit(run):
    def f(limit):
        def body(s):
            i, j = s["pair"]
            return {"pair": [i + gy.trip(), j * 2.0], 1: None, "seen": gy.concat([s["seen"], [i]])}

        init = {"pair": [0, 1.0], 1: None, "seen": np.zeros(0, int)}
        return gy.while_loop(lambda s: True, body, init, limit, shape_invariants={"seen": [None]})

    last = run(f, 4)
    assert [x.item() for x in last["pair"]] == [6, 16] and last[1] is None
    assert last["seen"].tolist() == [0, 0, 1, 3]
    assert run(f, 0)["seen"].shape == (0,)


def test_scan_map_and_fold(run):
    def f(a):
        return gy.scan(lambda h, x: (a * h + x, {"h": a * h + x}), 0.0, [1.0, 2.0, 3.0])[1][
            "h"
        ].sum()

    assert [x.item() for x in run(gy.value_and_grad(f), 0.5)] == [7.75, 4]
    assert run(lambda x: gy.scan(lambda c, x: (c + x, c), 0, x, True)[1], [1, 2, 3]).tolist() == [
        5,
        3,
        0,
    ]
    assert run(lambda x: gy.map(lambda p: p[0] * p[1], (x, x), length=2), [1, 2, 3]).tolist() == [
        1,
        4,
    ]
    assert run(lambda x: gy.fold(gy.add, 0, x, condition=lambda c: c < 3), [1, 2, 3]).item() == 3
    assert run(lambda x: gy.map(gy.tanh, x), np.zeros((0, 2))).shape == (0, 2)


def test_a_memory_budget_leaves_the_gradient_as_it_is():
    def f(x, budget):
        return gy.fold(lambda h, _: gy.sin(h) + x, x, length=500, gradient_memory=budget).sum()

    slope = gy.grad(gy.function(f, static="budget"))
    assert_same(slope(normal(8), 16_000), slope(normal(8), None))
    assert slope.text(normal(8), 16_000) != slope.text(normal(8), None)


@pytest.mark.parametrize(
    "index, expected", [(0, [18, 12, 9, 0]), (1, [15, 5, 0, 3]), (7, [-3, -1, 0, 0])]
)
def test_an_untaken_branch_gives_zero_gradients(run, index, expected):
    def f(x, a, b, i):
        return gy.switch_case(i, {1: lambda: b * x, 0: lambda: a * x**2}, lambda: -x)

    value, slopes = run(gy.value_and_grad(f, (0, 1, 2)), 3.0, 2.0, 5.0, index)
    assert [x.item() for x in (value, *slopes)] == expected


def test_branches_must_agree():
    with pytest.raises(gy.InvalidError, match="list against a tuple"):
        gy.function(lambda p: gy.cond(p, lambda: [1], lambda: (1,)))(True)
    with pytest.raises(gy.InvalidError, match="keys must be 0 to 1"):
        gy.switch_case(0, {0: int, 2: int})


def test_a_row_has_no_nan_gradient_from_the_side_that_it_did_not_take(run):
    def f(p):
        squares = (p**2).sum(1)
        return gy.cond_rows(squares > 1, gy.sqrt, lambda s: gy.ones_like(s) * 2, squares).sum()

    assert_close(run(gy.grad(f), np.array([[0.0, 0], [6, 8]])), [[0, 0], [0.6, 0.8]])


def test_host_calls_follow_the_commit(run):
    v, seen = gy.Variable(0), []

    def f():
        def body(_, x):
            gy.host_call(lambda *args: seen.append((*args, v.item())), "x", {"x": v.assign_add(x)})

        gy.fold(body, None, [1, 2])

    run(f)
    assert seen == [("x", {"x": 1}, 3), ("x", {"x": 3}, 3)]


# ---- TensorArray and IndexedSlices


def test_an_array_goes_through_a_loop_and_has_gradients(run):
    def f(x):
        def body(s):
            i, array = s
            return i + 1, array.write(i, array.read(i - 1) * x)

        array = gy.TensorArray(x.dtype, dynamic_size=True).write(0, x)
        return gy.while_loop(lambda s: s[0] < 3, body, (1, array))[1].stack().sum()

    x = normal(2)
    assert_same(f(x), (x + x**2 + x**3).sum())
    assert_same(run(gy.grad(f), x), 1 + 2 * x + 3 * x**2)


def test_an_eager_array_outlives_errors_and_later_writes():
    empty = gy.TensorArray(np.float32, 3, element_shape=[2])
    first = empty.write(0, [1, 2])
    with pytest.raises(IndexError):
        first.read(3)
    second = first.scatter([2], [[5, 6]]).write(0, [3, 4])
    assert second.concat().tolist() == [3, 4, 0, 0, 5, 6]
    assert first.gather([0, 2]).tolist() == [[1, 2], [0, 0]] and empty.size().item() == 3
    assert gy.grad(lambda x: (first.read(0) * x).sum())(1.0).item() == 3
    assert empty.unstack(np.ones((3, 2), "f4")).stack().sum().item() == 6
    with pytest.raises(gy.InvalidError, match="cannot enter"):
        gy.function(first.stack)()
    with pytest.raises(gy.InvalidError, match="cannot return"):
        gy.function(lambda: gy.TensorArray("f4"))()


def test_the_gradient_of_a_gather_is_sparse_and_stays_so(run):
    slices = run(gy.grad(lambda table: gy.gather(table, [4, 0, 4]).sum()), np.ones((5, 1)))
    assert isinstance(slices, gy.IndexedSlices) and slices.shape == (5, 1)
    doubled = run(lambda s: (s + s).merge(), slices)
    assert (doubled.indices.tolist(), doubled.values.tolist()) == ([0, 4], [[2], [4]])
    assert_same(doubled, [[2.0], [0], [0], [0], [4]])
    assert_same(slices[4], [2.0])
    with pytest.raises(gy.InvalidError, match="no dense form"):
        np.asarray(gy.IndexedSlices([1.0], [0]))


# ---- Gradients


def test_a_gradient_has_the_nest_of_its_argument(run):
    def f(scale, p):
        return (p["w"] ** 2).sum() * scale, {"count": p["n"]}

    p = {"w": normal(3), "n": 2, "rest": [np.ones(2), None]}
    slopes, aux = run(gy.grad(f, 1, has_aux=True), 3.0, p)
    assert_same(slopes["w"], 6 * p["w"])
    assert_same(slopes["rest"][0], np.zeros(2))
    assert slopes["n"] is None and slopes["rest"][1] is None and aux["count"].item() == 2
    assert gy.grad(gy.square)(3).item() == 6


def test_a_gradient_counts_only_the_argument(run):
    assert run(lambda x: gy.grad(lambda y: x * y)(x), 3.0).item() == 3
    assert run(gy.grad(lambda x: x * gy.grad(lambda y: x + y)(x)), 3.0).item() == 1
    assert run(gy.grad(lambda x: x * gy.stop_gradient(x)), 3.0).item() == 3


def test_gradients_inside_a_step(run):
    v, unused = gy.Variable(np.array([1.0, 2.0])), gy.Variable(0.0)

    def f(x):
        return gy.gradients(v * x, [v, x, unused], cotangent=[1, 10])

    by_v, by_x, nothing = run(f, np.array([3.0, 4.0]))
    assert (by_v.tolist(), by_x.tolist(), nothing) == ([3, 40], [1, 20], None)
    with pytest.raises(gy.InvalidError, match="no record"):
        gy.gradients(v.sum(), v)


def test_a_custom_gradient_can_capture_and_be_checked(run):
    def root(a):
        x = gy.fold(lambda x, _: (x + a / x) / 2, a, length=30)
        two = gy.ones_like(a) * 2
        return gy.custom_gradient(a, x, lambda a, x, dx: dx / (two * x)).sum()

    a = np.array([2.0, 9.0])
    assert_close(run(gy.grad(root), a), differences(gy.function(root), a))
