"""lbfgs, and all that it shares with least_squares, against closed forms and SciPy."""

import sys
from pathlib import Path

import gyre as gy
import numpy as np
import pytest
import scipy.optimize
from support import assert_close, differences, normal

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples"))
import many_series  # noqa: E402


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def by_lbfgs(residuals, x0, *more, **options):
    return gy.lbfgs(lambda x: (residuals(x) ** 2).sum() / 2, x0, *more, **options)


both_searches = pytest.mark.parametrize("search", [by_lbfgs, gy.least_squares])
VALLEY = np.array([-1.2, 1])


# ---- Finding the minimum


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-7), (np.float32, 1e-3)])
def test_rosenbrock(run, dtype, tolerance):
    found = run(lambda x0: gy.lbfgs(rosenbrock, x0), np.tile(VALLEY, 3).astype(dtype))
    assert found.converged and 20 < int(found.iterations) < 100
    assert (found.x.dtype, found.value.dtype) == (dtype, dtype)
    assert_close(found.x, np.ones(6), tolerance)
    assert float(found.value) == pytest.approx(0, abs=tolerance**2)


@pytest.mark.parametrize(
    "f, x0, best",
    [
        (lambda x: 1e-15 * rosenbrock(x), VALLEY, [1, 1]),
        (lambda x: 1e15 * rosenbrock(x), VALLEY, [1, 1]),
        (lambda x: 1e6 + rosenbrock(x), VALLEY, [1, 1]),
        (lambda x: 1e10 * (x[0] - 2) ** 2 + (x[1] - 1) ** 2, [1, 3], [2, 1]),
        (lambda x: ((x - [1e6, 2e-6]) ** 2).sum() + (x[0] * x[1] - 2) ** 2, [1, 1], [1e6, 2e-6]),
        (lambda x: ((x - 1) ** 4).sum(), [3, -2], [1, 1]),
        (lambda x: (x - 1) ** 2, [0], [1]),
        (lambda x: (x - 1e-3 * gy.log(x)).sum(), [5, 0.5], [1e-3, 1e-3]),
        (lambda x: gy.where(x < 1.01, (x - 1) ** 2, np.inf).sum(), [0.9, 0.7], [1, 1]),
        (lambda x: gy.where(x < 1.01, (x - 1) ** 2, -np.inf).sum(), [0.9, 0.7], [1, 1]),
        (lambda x: (gy.exp(x - 1) + gy.exp(1 - x)).sum(), [30, -10], [1, 1]),
        (lambda x: 1 + (gy.sin(x) ** 2).sum(), [np.pi, np.pi], [np.pi, np.pi]),
    ],
)
def test_bad_scales_and_walls(f, x0, best):
    found = gy.function(lambda x0: gy.lbfgs(f, x0))(np.array(x0, float))
    np.testing.assert_allclose(found.x, best, 1e-6)


def test_unknowns_of_very_different_sizes(run):
    x = np.linspace(80, 760, 14)

    def f(b):
        return ((b[0] * (1 - gy.exp(-b[1] * x)) - 240 * (1 - np.exp(-5.5e-4 * x))) ** 2).sum()

    np.testing.assert_allclose(run(lambda b: gy.lbfgs(f, b).x, np.array([250, 5e-4])), [240, 5.5e-4], 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("far", [1e3, 1e5])
def test_a_narrow_valley_is_not_taken_for_a_minimum(dtype, far):
    search = gy.function(lambda limit: gy.lbfgs(rosenbrock, np.full(2, far, dtype), limit))
    assert not any(search(limit).converged for limit in range(100))
    assert_close(search(5000).x, [1, 1], 1e-3)


def test_many_unknowns_known_only_at_run_time(run):
    curvatures, best = np.linspace(1, 30, 5000), normal(5000)

    def search(a, b):
        return gy.lbfgs(lambda x: (a * (x - b) ** 2).sum(), 0 * a).x

    assert_close(run(search, curvatures, best, varying={"a": 0, "b": 0}), best, 1e-6)


def test_a_search_that_only_adds_digits_at_its_limit_has_converged():
    curvatures = np.geomspace(1, 300, 40)
    search = gy.function(lambda n: gy.lbfgs(lambda x: (curvatures * x * x).sum(), np.ones(40), n))
    needed = int(search(1000).iterations)
    assert_close(search(needed - 5).x, np.zeros(40), 1e-6)
    assert not search(needed // 3).converged


@pytest.mark.parametrize("lower, upper", [(0, None), (-0.1, 0.05), (None, np.linspace(-1, 1, 12))])
def test_bounds_against_scipy(run, lower, upper):
    a, b = normal(30, 12), normal(30, seed=1)
    box = -np.inf if lower is None else lower, np.inf if upper is None else upper

    def f(x):
        gy.check((x >= box[0]) & (x <= box[1]))
        return ((a @ x - b) ** 2).sum()

    found = run(lambda x0: gy.lbfgs(f, x0, bounds=(lower, upper)), np.ones(12))
    truth = scipy.optimize.lsq_linear(a, b, box, "bvls")
    assert truth.active_mask.any()
    assert_close(found.x, truth.x, 1e-6)


def test_bounds_for_two_unknowns():
    assert_close(gy.lbfgs(lambda x: (x * x).sum(), VALLEY, bounds=([1, 2], [3, 4])).x, [1, 2], 0)
    assert_close(gy.lbfgs(lambda x: x[0] + x[1], (5.0, 5.0), bounds=((1, 2), (3, 4))).x, [1, 2], 0)


def test_infinite_slopes_at_bounds(run):
    def f(x):
        return gy.sqrt(x["root"]) + x["entropy"] * gy.log(x["entropy"]) + (x["free"] + 2) ** 2

    lower = {"root": 0, "entropy": 0, "free": None}
    x0 = dict.fromkeys(lower, np.float64(3))
    found = run(lambda x0: gy.lbfgs(f, x0, bounds=(lower, None)), x0)
    assert_close(list(found.x.values()), [0, np.exp(-1), -2])


@both_searches
def test_a_nest_of_numbers_takes_the_type_of_the_data(run, search):
    def fit(ys):
        def residuals(x):
            return x["line"][0] * np.arange(4, dtype=ys.dtype) + x["line"][1] - ys

        return search(residuals, {"line": (0, 0.0), "unused": [[1, 2]], "nothing": None})

    for dtype in np.float32, np.float64:
        found = run(fit, np.array([1, 3, 5, 7], dtype))
        assert found.x["unused"].dtype == dtype and found.x["nothing"] is None
        assert_close(found.x["line"], [2, 1], 1e-4)
        assert_close(found.x["unused"], [[1, 2]], 0)


# ---- Failing


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.sum(),
        lambda x: -(x * x).sum(),
        lambda x: gy.exp(x).sum(),
        lambda x: gy.where(x > 0.5, x * x, np.nan).sum(),
        lambda x: gy.log(-x).sum(),
        lambda x: (2 * gy.stop_gradient(x * x) - x * x).sum(),
    ],
    ids=["plane", "dome", "asymptote", "wall", "nan at the start", "wrong gradient"],
)
def test_no_minimum_gives_nan(f):
    found = gy.function(lambda x0: gy.lbfgs(f, x0))(np.array([1.0, 2]))
    assert not found.converged and np.isnan(found.x).all() and np.isnan(found.value)


@both_searches
def test_a_search_that_runs_out_can_be_resumed(run, search):
    def attempt(x0, limit, a=1.0):
        return search(lambda x: gy.stack([10 * (x[1] - x[0] ** 2), a - x[0]]), x0, limit)

    found = run(attempt, VALLEY, 3)
    assert not found.converged and int(found.iterations) == 3
    assert np.isnan(found.x).all() and np.isnan(found.value)
    assert rosenbrock(np.asarray(found.last)) < rosenbrock(VALLEY)
    assert_close(run(attempt, found.last, 200).x, [1, 1])
    assert np.isnan(run(gy.grad(lambda a: attempt(VALLEY, 3, a).x[0]), np.float64(1)))
    assert not run(attempt, VALLEY, 0).converged
    assert run(attempt, np.ones(2), 0).converged


@both_searches
def test_under_vmap_a_failure_loses_only_its_own_row(run, search):
    def root(a):
        return search(lambda x: gy.log(x) - gy.log(a) / 2, 1.0)

    a = np.array([4, -1, 1, 1e-4, 900])
    truth = np.array([2, np.nan, 1, 0.01, 30])
    found = run(gy.vmap(root), a)
    assert_close(found.x, truth)
    assert np.array_equal(found.converged, a > 0)
    assert found.iterations.tolist() == [int(run(root, one).iterations) for one in a]
    assert_close(run(gy.vmap(gy.grad(lambda a: root(a).x)), a), 0.5 / truth)


@both_searches
def test_a_search_goes_on_past_a_failed_odeint(search):
    times, paths = np.linspace(0, 1, 5), []

    def residuals(rate):
        path = gy.odeint(lambda t, y: rate * y * y, 1.0, times, maximum_steps=100)
        gy.host_call(paths.append, path)
        return path - 1 / (1 - 0.95 * times)

    assert_close(gy.function(lambda x0: search(residuals, x0).x)(np.float64(0)), 0.95, 1e-5)
    assert np.isnan(paths).any()


# ---- Derivatives

TIMES = np.linspace(0, 2, 7)


def decay(x, ys, exp=gy.exp):
    return x[0] * exp(-x[1] * TIMES) - ys


def best_decay(ys):
    """By Newton's method on the gradient, which is exact to rounding."""

    def gradient(x):
        return np.exp(-x[1] * TIMES) * [TIMES**0, -x[0] * TIMES] @ decay(x, ys, np.exp)

    return scipy.optimize.root(gradient, [2, 1], tol=1e-14).x


@both_searches
def test_derivatives_to_second_order_in_both_modes(run, search):
    def ours(ys):
        found = search(lambda x: decay(x, ys), np.ones(2))
        return found.x[0] * found.x[1] + 3 * found.value

    def truth(ys):
        x = best_decay(ys)
        return x[0] * x[1] + 1.5 * (decay(x, ys, np.exp) ** 2).sum()

    ys, along = 2 * np.exp(-TIMES) + 0.2 * normal(7), normal(7, seed=1)
    slopes = differences(truth, ys, 1e-5)
    bend = (truth(ys + 2e-4 * along) - 2 * truth(ys) + truth(ys - 2e-4 * along)) / 4e-8
    assert_close(run(gy.grad(ours), ys), slopes)
    assert_close(run(lambda ys: gy.jvp(ours, (ys,), (along,))[1], ys), slopes @ along)
    assert_close(along @ np.asarray(run(gy.hessian(ours), ys)) @ along, bend, 1e-4)
    assert_close(run(gy.grad(lambda ys: gy.grad(ours)(ys) @ along), ys) @ along, bend, 1e-4)


def test_a_third_derivative_is_not_finite(run):
    def root(a):
        return gy.lbfgs(lambda x: x**3 / 3 - a * x, 1.0).x

    assert_close(run(gy.grad(gy.grad(root)), np.float64(4)), -1 / 32)
    assert not np.isfinite(run(gy.grad(gy.grad(gy.grad(root))), np.float64(4)))


def test_an_entry_at_a_bound_follows_the_bound(run):
    def best(p):
        def f(x):
            return (x[0] - p[0]) ** 2 + (x[1] - p[0] * x[0]) ** 2

        found = gy.lbfgs(f, np.zeros(3), bounds=(None, [p[1], np.inf, np.inf]))
        return gy.concat([found.x, found.value[None]])

    p = np.array([3.0, 2])
    assert_close(run(best, p), [2, 6, 0, 1])
    assert_close(run(gy.jacobian(best), p), [[0, 1], [2, 3], [0, 0], [2, -2]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("power", [0.5, 1.5])
def test_infinite_derivatives_at_a_bound_leave_the_others_alone(run, dtype, power):
    def best(a):
        def f(x):
            return x[0] ** power * (1 + x[1] ** 2) + x[0] + (x[1] - a) ** 2 + a * a

        found = gy.lbfgs(f, np.ones(2, dtype), bounds=(0, None))
        return gy.concat([found.x, found.value[None]])

    a = dtype(2)
    assert_close(run(lambda a: gy.jvp(best, (a,), (dtype(1),))[1], a), [0, 1, 4], 1e-5)
    assert_close(run(gy.grad(lambda a: best(a).sum()), a), 5, 1e-5)


@both_searches
def test_the_value_has_a_derivative_where_the_hessian_is_singular(run, search):
    ys = np.sin(TIMES)

    def found(a):
        return search(lambda x: (x[0] + x[1]) * TIMES - a * ys, np.ones(2))

    a, slope = np.float64(2), 2 * (ys @ ys - (ys @ TIMES) ** 2 / (TIMES @ TIMES))
    assert_close(run(gy.grad(lambda a: found(a).value), a), slope)
    assert_close(run(lambda a: gy.jvp(lambda a: found(a).value, (a,), (a,))[1], a), a * slope)
    assert np.isnan(run(gy.grad(lambda a: found(a).x[0]), a))
    assert not np.isfinite(run(gy.grad(gy.grad(lambda a: found(a).value)), a))


def test_an_objective_with_a_custom_gradient(run):
    def root(a):
        def cube(x):
            return gy.custom_gradient(x, x**3, lambda x, y, dy: 3 * x * x * dy)

        return gy.lbfgs(lambda x: cube(x) / 3 - a * x, np.float64(1)).x

    assert_close(run(gy.grad(root), np.float64(4)), 0.25)


def test_without_the_hessian_only_the_value_has_a_derivative(run):
    def found(a):
        return gy.lbfgs(lambda x: x * x / 2 - a * x, 0.0, hessian=False)

    a = np.float64(3)
    assert_close(run(gy.grad(lambda a: found(a).value), a), -3)
    assert np.isnan(run(gy.grad(lambda a: found(a).x), a))
    assert not np.isfinite(run(gy.grad(gy.grad(lambda a: found(a).value)), a))


def test_the_hessian_of_many_unknowns_is_computed_only_on_demand():
    calls = []

    def total(a):
        def f(x):
            calls.append(1)
            return ((x - a) ** 2).sum()

        return gy.lbfgs(f, np.zeros(100)).x.sum()

    a = normal(100)
    unannounced = gy.function(lambda a: gy.gradients(total(a), a), eager=True)(a)
    assert len(calls) < 20 and np.isnan(unannounced).all()
    assert_close(gy.grad(total)(a), np.ones(100))
    assert "[100,100]" not in gy.function(total).text(a)
    assert "[100,100]" in gy.function(gy.grad(total)).text(a)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"f": lambda x: x}, r"the result of f must have shape \[\], not \[2\]"),
        ({"f": lambda x: (x, x)}, "must be a tensor, not a tuple"),
        ({"f": None}, "must be a function"),
        ({"x0": (VALLEY, np.ones(2, np.float32))}, "f64 throughout, not f32"),
        ({"bounds": (1, 0)}, "lower bound is above"),
        ({"bounds": (np.zeros(3), None)}, r"the lower bound has shape \[3\]"),
        ({"bounds": (np.nan, None)}, "or NaN"),
        ({"bounds": 1}, "must be a pair"),
        ({"bounds": [(0, 1), (2, 5)]}, "could be either"),
        ({"bounds": ((0, None), (2, 5))}, "could be either"),
        ({"bounds": [(0, 1)] * 3}, "not a pair for each unknown"),
        ({"maximum_iterations": -1}, "cannot be negative"),
        ({"tolerance": -1}, "tolerance must lie"),
        ({"history": 0}, "positive integer"),
    ],
)
def test_bad_arguments(run, change, message):
    with pytest.raises((gy.InvalidError, gy.CheckError), match=message):
        run(lambda: gy.lbfgs(**{"f": rosenbrock, "x0": VALLEY, **change}))


def test_the_example_of_many_series():
    many_series.main(100)
