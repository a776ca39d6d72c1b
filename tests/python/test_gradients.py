"""What a gradient by a variable counts, and the numbers that may not leave a `grad`."""

import copy
import math
from concurrent.futures import ThreadPoolExecutor

import gyre as gy
import numpy as np
import pytest


def test_each_of_two_optimizers_sees_the_read_that_its_loss_used(run):
    w, a, b = gy.Variable(1.0), gy.Variable(1.0), gy.Variable(1.0)
    first, second = gy.SGD(0.1), gy.SGD(0.1)

    def step():
        losses = w * a, 5 * w * b
        first.minimize(losses[0])
        second.minimize(losses[1])

    run(step)
    assert float(w) == pytest.approx(1 - 0.1 - 0.5)


def test_a_second_step_by_hand_is_not_differentiated_through_the_first(run):
    w = gy.Variable(1.0)

    def two_steps():
        for _ in range(2):
            w.assign_sub(0.1 * gy.gradients(w * w, w))

    run(two_steps)
    assert float(w) == pytest.approx(0.8**2)


def test_a_copy_of_a_weight_is_a_constant(run):
    w, target, sgd = gy.Variable(1.0), gy.Variable(0.0, frozen=True), gy.SGD(1.0)

    def step():
        target.assign(w)
        sgd.minimize((w - (1 + 0.9 * target)) ** 2)

    run(step)
    assert float(w) == pytest.approx(1 + 2 * 0.9)


def test_reads_in_loops_and_branches_all_count(run):
    w = gy.Variable(1.0)

    def trip(total, is_due):
        return total + gy.cond(is_due, lambda: w.assign(3 * w) ** 2, lambda: 10 * w), None

    def gradient():
        return gy.gradients(gy.scan(trip, 0.0, np.array([True, False, True]))[0], w)

    assert float(run(gradient)) == 2 * 3 + 10 + 2 * 9


def test_a_capture_from_before_an_update_is_not_dropped(run):
    w = gy.Variable(1.0)

    def step():
        early = w * w
        w.update(1.0)
        return gy.cond(w > 0, lambda: gy.gradients(early * w, w), lambda: 0.0)

    with pytest.raises(gy.InvalidError, match="captured from outside"):
        run(step)


def test_a_branch_by_rows_has_the_gradient_of_what_it_computes(run):
    x, chosen = np.array([1.0, 2.0, 4.0]), np.array([True, False, True])

    def f(x):
        return gy.cond_rows(chosen, lambda x: x * x.sum(), lambda x: x, x).sum()

    differences = [float(f(x + e) - f(x - e)) / 2e-6 for e in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(run(gy.grad(f), x), differences, rtol=1e-6)


TAKERS = {
    "math": math.sin,
    "float": float,
    "item": lambda x: x.item(),
    "tolist": lambda x: x.tolist(),
    "asarray": np.asarray,
    "in a list": lambda x: np.array([x, x])[0],
    "copy": copy.deepcopy,
    "variable": gy.Variable,
    "derived": lambda x: float(gy.scan(lambda c, _: (c * x, None), 1.0, np.zeros(2))[0]),
    "in a loop": lambda x: gy.scan(lambda c, _: (c * float(x), None), 1.0, np.zeros(2))[0],
    "in an inner grad": lambda x: gy.grad(lambda y: y * float(x))(2.0),
}


@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
@pytest.mark.parametrize("point", [lambda: 1.0, lambda: gy.Variable(1.0)], ids=["tensor", "variable"])
def test_the_number_of_a_differentiated_value_cannot_be_taken(take, point):
    with pytest.raises(gy.Error, match="being differentiated"):
        gy.grad(lambda x: x * take(x if take is not copy.deepcopy else x + 0))(point())


@pytest.mark.parametrize(
    "use", [lambda x: x * x, gy.sin, float, np.sin, lambda x: gy.function(lambda y: y * y)(x)]
)
def test_a_differentiated_value_is_no_constant_on_another_thread(use):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(gy.Error, match="on another thread"):
            gy.grad(lambda x: x * pool.submit(use, x).result())(3.0)

        def with_a_copy(x):
            return x * pool.submit(np.square, np.asarray(gy.stop_gradient(x))).result()

        assert float(gy.grad(with_a_copy)(3.0)) == 9


def test_other_numbers_can_be_taken_and_any_printed():
    scale, shown = gy.Variable(3.0), []

    def f(x):
        shown.extend([f"{x:.1f}", repr(x * 2)])
        inner = float(gy.grad(lambda y: y * y)(2.0))
        whole = int(x) if x > 0 else 0
        return x * float(scale * 2) * float(gy.stop_gradient(x)) * inner + (x - whole)

    assert float(gy.grad(f)(1.5)) == 6 * 1.5 * 4 + 1
    assert shown == ["1.5", "Tensor(3., dtype=float32)"]


def test_a_function_that_is_minimized_cannot_take_numbers_out_of_the_weights():
    w, scale, sgd = gy.Variable(2.0), gy.Variable(3.0), gy.SGD(0.125)
    scale.frozen = True
    with pytest.raises(gy.TracedValueError, match="differentiated"):
        sgd.minimize(lambda: w * float(w * w))
    with pytest.raises(gy.TracedValueError, match="differentiated"):
        sgd.minimize(lambda: w * float(w))
    sgd.minimize(lambda: w * float(scale) * float(gy.stop_gradient(w)))
    assert float(w) == 2 - 0.125 * 3 * 2
