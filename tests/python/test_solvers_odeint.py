"""odeint, against closed forms and SciPy."""

import gyre as gy
import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from support import assert_close, differences

both_methods = pytest.mark.parametrize("stiff", [False, True])


def exactly(f, y0, times, method="DOP853", atol=1e-13):
    span = times[0], times[-1]
    return scipy.integrate.solve_ivp(f, span, y0, method, times, rtol=1e-11, atol=atol).y.T


def hunting(rates):
    a, b, c, d = rates
    return lambda t, y: [a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]]


RATES, START = np.array([1.5, 1, 3, 1]), np.array([1.0, 2])


@both_methods
@pytest.mark.parametrize("times", [np.linspace(0, 5, 200), np.array([4, 3.9, 1, -1])])
def test_against_scipy(stiff, times):
    ys = gy.function(lambda y0: gy.odeint(hunting(RATES), y0, times, 1e-8, 1e-10, stiff=stiff))(START)
    assert_close(ys, exactly(hunting(RATES), START, times), 1e-6)
    assert np.array_equal(ys[0], START)


@pytest.mark.parametrize("stiff, at_end, within", [(False, 6, 5), (True, 5, 4)])
def test_the_order_of_one_step_and_of_its_curve(stiff, at_end, within):
    """With so loose a tolerance, the first step goes all the way."""

    def f(t, y, cos=gy.cos):
        return [cos(t + y[1]) * y[0], y[0] * y[0] - t * y[1]]

    solve = gy.function(lambda ts: gy.odeint(f, START, ts, 0.1, 0.1, stiff=stiff, maximum_steps=1))
    errors = []
    for h in 0.1, 0.05:
        times = 0.5 + np.array([0, 0.3 * h, h])
        truth = exactly(lambda t, y: f(t, y, np.cos), START, times)
        errors.append(np.linalg.norm(np.asarray(solve(times)) - truth, axis=1)[1:])
    assert np.all(np.log2(errors[0] / errors[1]) > np.array([within, at_end]) - 0.3)


def test_stiff_problems_take_few_steps():
    def reactions(t, y):
        slow, fast = 0.04 * y[0] - 1e4 * y[1] * y[2], 3e7 * y[1] * y[1]
        return [-slow, slow - fast, fast]

    y0, times = np.array([1.0, 0, 0]), np.array([0, 1e-3, 1, 1e3, 1e6])

    @gy.function(static="stiff")
    def solve(stiff):
        return gy.odeint(reactions, y0, times, 1e-6, [1e-8, 1e-12, 1e-8], stiff=stiff, maximum_steps=400)

    np.testing.assert_allclose(solve(True), exactly(reactions, y0, times, "LSODA", 1e-16), 2e-5, 1e-8)
    assert np.isnan(solve(False)[-1]).all()


def test_a_very_stiff_element_is_right_between_the_steps():
    def f(t, y):
        return -1e8 * (y - gy.sin(t)) + gy.cos(t)

    times = np.linspace(0, 10, 300)
    ys = gy.function(lambda y0: gy.odeint(f, y0, times, stiff=True, maximum_steps=500))(0.0)
    assert_close(ys, np.sin(times), 3e-6)


@both_methods
def test_a_nest_with_sizes_known_only_at_run_time(run, stiff):
    def f(t, y):
        return {"clock": 1.0, "parts": (-y["parts"][0] * t, None)}

    def solve(first, times):
        return gy.odeint(f, {"parts": (first, None), "clock": 0.0}, times, stiff=stiff)

    first, times = np.arange(6.0).reshape(3, 2), np.array([0, 0, 0.5, 0.5, 2])
    ys = run(solve, first, times, varying={"first": 0, "times": 0})
    assert_close(ys["parts"][0], first * np.exp(-(times**2) / 2)[:, None, None], 1e-5)
    assert_close(ys["clock"], times)
    assert ys["parts"][1] is None


@both_methods
@pytest.mark.parametrize("times", [[2.0], [2.0, 2.0]])
def test_no_time_passes(run, stiff, times):
    ys = run(lambda y: gy.odeint(lambda t, y: y, y, times, stiff=stiff), START)
    assert_close(ys, [START] * len(times), 0)


def test_types(run):
    def decay(rate, y0, times):
        ys = run(lambda rate: gy.odeint(lambda t, y: -rate * y, y0, times), rate)
        assert_close(ys, np.exp([0, -1, -2]), 3e-6)
        return ys.dtype

    single = np.ones((), np.float32)
    assert decay(np.ones(()), 1, [0, 1, 2]) == np.float64
    assert decay(single, 1.0, np.arange(3)) == np.float32
    assert decay(single, single, 1e9 + np.arange(3.0)) == np.float32
    assert decay(1.0, 1.0, np.arange(3.0)) == np.float64
    assert decay(1.0, 1.0, [0, 1, 2]) == np.float32


def test_f_is_not_asked_past_the_last_time(run):
    ys = run(lambda y: gy.odeint(lambda t, y: gy.sqrt(0.7 - t), y, [0.1, 0.7]), np.float64(0))
    assert_close(ys[1], 0.6**1.5 / 1.5, 1e-4)


@both_methods
def test_derivatives_in_both_modes(run, stiff):
    def outcome(p, solve, sin):
        def f(t, y):
            return [p[0] * y[1] + sin(t), -p[1] * y[0] * y[0]]

        return (solve(f, p[2:4], p[4:]) * np.arange(8.0).reshape(4, 2)).sum()

    def ours(p):
        return outcome(p, lambda *given: gy.odeint(*given, 1e-9, 1e-11, stiff=stiff), gy.sin)

    p = np.array([0.7, 1.3, 1, -0.5, 0.2, 0.5, 0.51, 1.5])
    truth = differences(lambda p: outcome(p, exactly, np.sin), p, 1e-4)
    assert_close(run(gy.grad(ours), p), truth, 1e-5)
    assert_close(run(lambda p: gy.jvp(ours, (p,), (p,))[1], p), truth @ p, 1e-5)


@both_methods
@pytest.mark.parametrize("dtype, rtol", [(np.float32, 1e-6), (np.float64, 1e-6), (np.float64, 1e-9)])
def test_derivatives_at_and_near_an_equilibrium(stiff, dtype, rtol):
    def path(k):
        return gy.odeint(lambda t, y: k - 5 * y, 1.0, [0, 0.3, 10], rtol, rtol / 100, stiff=stiff)

    inflows = (5 + np.array([0, 1e-9, 1e-6, 1e-3, 1])).astype(dtype)
    slopes = gy.function(gy.vmap(gy.jacobian(path)))(inflows)
    assert_close(slopes, np.tile((1 - np.exp([0, -1.5, -50])) / 5, (5, 1)), 3 * rtol)


@both_methods
def test_derivatives_that_oscillate_while_the_state_rests(run, stiff):
    def prey(rates):
        return gy.odeint(hunting(rates), np.ones(2), [0, 10], stiff=stiff)[1, 0]

    sine, versine = np.sin(10), 1 - np.cos(10)
    assert_close(run(gy.grad(prey), np.ones(4)), [sine, -sine, versine, -versine], 2e-5)


@both_methods
def test_derivatives_of_modes_that_rest_while_another_moves(stiff):
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    a = basis @ scipy.linalg.block_diag(-0.1, -5, [[0, 3], [-3, 0]]) @ basis.T
    flow = gy.jacobian(lambda y0: gy.odeint(lambda t, y: a @ y, y0, [0, 10], stiff=stiff)[1])
    assert_close(gy.function(flow)(basis[:, 0]), scipy.linalg.expm(10 * a), 1e-4)


def test_derivatives_at_rest_with_a_custom_gradient_and_a_changing_rate(run):
    def f(t, y):
        return gy.cos(10 * t) * gy.custom_gradient(y, gy.sin(y), lambda y, _, dy: gy.cos(y) * dy)

    slope = run(gy.grad(lambda y0: gy.odeint(f, y0, [0, 3])[1]), np.float64(0))
    assert_close(slope, np.exp(np.sin(30) / 10), 2e-5)


@both_methods
def test_a_state_may_rest_where_f_is_not_smooth(run, stiff):
    def f(t, y):
        return [-gy.sign(y[0]), gy.sqrt(y[1]), gy.where(t > 5, -y[2], 0)]

    ys = run(lambda y0: gy.odeint(f, y0, [0, 9], stiff=stiff, maximum_steps=300), np.zeros(3, np.float32))
    assert_close(ys, np.zeros((2, 3)), 0)


@both_methods
def test_times_in_f64_reach_f_unrounded_beside_a_state_in_f32(run, stiff):
    def solve(y0, times):
        return gy.odeint(lambda t, y: gy.cos(t - 1.7e9) + (gy.sin(t - 1.7e9) - y) * (t / 1.7e9), y0, times, stiff=stiff)

    ys = run(solve, np.float32(0), 1.7e9 + np.arange(11.0))
    assert ys.dtype == np.float32
    assert_close(ys, np.sin(np.arange(11)), 1e-5)


@both_methods
@pytest.mark.parametrize("sign", [1, -1])
def test_maximum_step_catches_a_pulse(stiff, sign):
    def total(dose, longest):
        def f(t, y):
            return gy.where(abs(sign * t - 61) < 0.25, dose, 0)

        return gy.odeint(f, 0.0, [0, sign * 100], stiff=stiff, maximum_step=longest)[1]

    dose = np.float64(4)
    assert_close(gy.function(total)(dose, np.inf), 0, 0)
    assert_close(gy.function(total)(dose, 0.4), 2 * sign, 1e-4)
    assert_close(gy.function(gy.grad(total))(dose, 0.4), 0.5 * sign, 1e-4)


@both_methods
def test_second_derivatives(run, stiff):
    def end(rate):
        return gy.odeint(lambda t, y: -rate * y * y, 1.0, [0, 2], 1e-8, stiff=stiff)[1]

    assert_close(run(gy.grad(gy.grad(end)), np.float64(0.5)), 1.0, 1e-5)  # of 1 / (1 + 2 rate)


@both_methods
def test_a_rejected_step_that_gave_nan_leaves_the_gradient_alone(run, stiff):
    def end(rate, seen=None):
        def f(t, y):
            slope = -rate * gy.exp(gy.log(y))
            if seen is not None:
                gy.host_call(seen.append, slope)
            return slope

        return gy.odeint(f, 1.0, [0, 0.01, 9], 1e-4, 1e-4, stiff=stiff)[1:].sum()

    seen = []
    gy.function(lambda rate: end(rate, seen), eager=True)(np.float64(2))
    assert np.isnan(seen).any()
    assert_close(run(gy.grad(end), np.float64(2)), -0.01 * np.exp(-0.02), 1e-4)


def test_a_memory_budget_gives_the_same_gradient():
    def slope(memory):
        def total(rates):
            return gy.odeint(hunting(rates), START, [0, 7, 30], gradient_memory=memory).sum()

        return gy.function(gy.grad(total))(RATES)

    assert_close(slope(4000), np.asarray(slope(None)), 1e-10)


@both_methods
def test_nan_from_the_first_time_that_is_not_reached(run, stiff):
    def solve(y0, times):
        return gy.odeint(lambda t, y: y * y, y0, times, 1e-5, stiff=stiff)

    times, one = np.array([0, 0.5, 0.9, 1.1, 2]), np.float64(1)
    assert_close(run(solve, one, times), [1, 2, 10, np.nan, np.nan], 1e-3)
    assert np.isnan(run(gy.grad(lambda y0: solve(y0, times)[-1]), one))
    assert_close(run(solve, np.float64(1e200), times), [1e200] + 4 * [np.nan])
    assert_close(run(solve, one, np.array([0, np.nan, 0.5])), [1, np.nan, np.nan])


@both_methods
def test_under_vmap_each_row_has_its_own_steps_and_failure(stiff):
    def solve(y0, times):
        return gy.odeint(lambda t, y: y * y, y0, times, 1e-7, stiff=stiff, maximum_steps=300)

    y0 = np.array([0.1, -30, 2, 0.4, 0.5])
    times = np.outer([1, 1, 1, 2, -3], np.linspace(0, 1, 4))
    truth = y0[:, None] / (1 - y0[:, None] * times)
    truth[2, 2:] = np.nan
    assert_close(gy.function(gy.vmap(solve))(y0, times), truth, 1e-5)
    slopes = gy.function(gy.vmap(gy.grad(lambda *given: solve(*given)[-1])))(y0, times)
    assert_close(slopes, (truth[:, -1] / y0) ** 2, 1e-5)


def test_many_unknowns_and_times():
    a = np.random.default_rng(0).normal(size=(60, 60)) / 8
    times = np.linspace(0, 2, 3001)
    ys = gy.function(lambda y0: gy.odeint(lambda t, y: a @ y, y0, times))(np.ones(60))
    assert_close(ys[::1000], [scipy.linalg.expm(a * t).sum(1) for t in times[::1000]], 1e-5)


def test_check_numerics_sees_only_a_failure(run):
    def solve(y0):
        return gy.odeint(lambda t, y: -2 * gy.exp(gy.log(y)), y0, [0, 9], 1e-4, 1e-4)

    assert_close(run(solve, np.float64(1), check_numerics=True), [1, 0], 1e-4)
    with pytest.raises(gy.CheckError, match="NaN"):
        run(solve, np.float64(-1), check_numerics=True)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"times": [0, 2, 1]}, "rise throughout"),
        ({"times": np.zeros(0)}, "at least one"),
        ({"times": 1.0}, "must be a vector"),
        ({"y0": np.array([1, 2])}, "y0 must hold f64 throughout, not i64"),
        ({"y0": None}, "y0 must hold a tensor"),
        ({"y0": np.zeros(0)}, "no elements"),
        ({"f": lambda t, y: np.ones(3)}, r"shape \[3\] where the unknowns have \[2\]"),
        ({"f": lambda t, y: np.ones(2, np.float32)}, "f64 throughout, not f32"),
        ({"f": lambda t, y: y[0]}, r"shape \[\] where the unknowns have \[2\]"),
        ({"f": lambda t, y: None}, "must be a tensor, not None"),
        ({"f": lambda t, y: {"b": y["a"]}, "y0": {"a": START}}, 'the path "b"'),
        ({"f": 3}, "must be a function"),
        ({"rtol": -1.0}, "cannot be negative"),
        ({"maximum_step": 0}, "maximum_step must be positive"),
        ({"maximum_step": [1, 2]}, "maximum_step must have shape"),
        ({"maximum_steps": 0.5}, "must hold integers"),
    ],
)
def test_bad_arguments(run, change, message):
    with pytest.raises((gy.InvalidError, gy.CheckError), match=message):
        run(lambda: gy.odeint(**{"f": lambda t, y: y, "y0": START, "times": [0, 1], **change}))
