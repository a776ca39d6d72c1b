"""least_squares against SciPy, on ill-conditioned models with made-up data and poor starts."""

import gyre as gy
import numpy as np
import pytest
import scipy.optimize
from support import assert_close, normal


def cubics(b, x, m):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def decays(b, x, m):
    return sum(b[i] * m.exp(-b[i + 1] * x) for i in (0, 2, 4))


# The model, the range of x, the true parameters, the noise, and the start.
MODELS = {
    "enzyme": (
        lambda b, x, m: b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]),
        (0.05, 3), [0.3, 0.2, 0.1, 0.15], 2e-3, [30, 35, 45, 40],
    ),
    "thermistor": (
        lambda b, x, m: b[0] * m.exp(b[1] / (x + b[2])),
        (40, 130), [0.008, 5500, 320], 2, [1, 3e5, 2e4],
    ),
    "two decays": (
        lambda b, x, m: b[0] + b[1] * m.exp(-x * b[3]) + b[2] * m.exp(-x * b[4]),
        (0, 300), [0.4, 2, -1.5, 0.012, 0.024], 1e-3, [40, 120, -90, 0.8, 1.7],
    ),
    "power": (
        lambda b, x, m: b[0] * (b[1] + x) ** (-1 / b[2]),
        (7, 13), [-2400, 44, 0.95], 1e-3, [-1800, 52, 0.8],
    ),
    "saturation": (
        lambda b, x, m: b[0] * (1 - m.exp(-b[1] * x)), (1, 10), [240, 0.5], 15, [1, 1],
    ),
    "nearly a line": (
        lambda b, x, m: b[0] * (1 - m.exp(-b[1] * x)), (50, 800), [260, 4e-4], 0.1, [600, 1e-4],
    ),
    "peak": (
        lambda b, x, m: b[0] / b[1] * m.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
        (300, 400), [1.7, 4.5, 352], 5e-3, [1, 10, 398],
    ),
    "growth": (
        lambda b, x, m: b[0] / (1 + m.exp(b[1] - b[2] * x)) ** (1 / b[3]),
        (1, 16), [650, 5, 0.7, 1.3], 20, [100, 9, 1, 1],
    ),
    "cubics": (
        cubics, (-3, 2), [1300, 1500, 580, 75, 0.95, 0.4, 0.05], 10, [1e3, 1e3, 400, 40, 0.7, 0.3, 0.03],
    ),
    "three decays": (decays, (0, 1.2), [0.1, 1, 0.9, 3, 1.5, 5], 1e-5, [1, 0.4, 5, 4, 6, 8]),
    "no noise": (decays, (0, 1.2), [0.1, 1, 0.9, 3, 1.5, 5], 0, [1, 0.4, 5, 4, 6, 8]),
}  # fmt: skip


def by_scipy(residuals, near):
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
    return scipy.optimize.least_squares(residuals, near, "cs", x_scale="jac", **tight)


@pytest.mark.parametrize("name", MODELS)
def test_it_reaches_scipys_optimum_from_afar(name):
    model, span, true, noise, start = MODELS[name]
    x = np.linspace(*span, 31)
    ys = model(true, x, np) + noise * normal(3, 31)
    fit = gy.vmap(lambda y: gy.least_squares(lambda b: model(b, x, gy) - y, np.array(start, float)))
    found = gy.function(fit)(ys)
    truths = [by_scipy(lambda b, y=y: model(b, x, np) - y, true) for y in ys]
    np.testing.assert_allclose(found.x, [truth.x for truth in truths], 1e-6)
    np.testing.assert_allclose(found.value, [truth.cost for truth in truths], 1e-8, 1e-28)


def test_a_fit_that_the_normal_equations_would_lose(run):
    powers = np.vander(np.linspace(0, 1, 40), 14)
    assert np.linalg.cond(powers) > 1e9
    found = run(lambda y: gy.least_squares(lambda b: powers @ b - y, np.zeros(14)), powers.sum(1))
    assert_close(found.x, np.ones(14), 1e-5)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(unit):
    found = gy.least_squares(lambda x: unit * (gy.exp(x * [1 / unit, 1]) - 2), np.array([unit, 1]))
    np.testing.assert_allclose(found.x, np.log(2) * np.array([unit, 1]), 1e-12)


def test_large_residuals_that_full_steps_never_settle(run):
    def residuals(x):
        return gy.stack([x + 1, -3 * x * x + x - 1])

    assert_close(run(lambda x0: gy.least_squares(residuals, x0).x, np.float64(0.5)), 0, 1e-7)


def test_unknowns_that_the_data_cannot_tell_apart(run):
    x, y = np.arange(5.0), normal(5)
    product = run(lambda x0: gy.least_squares(lambda b: b[0] * b[1] * x - y, x0).x, np.ones(2))
    assert_close(product[0] * product[1], x @ y / (x @ x), 1e-7)
    point = run(lambda x0: gy.least_squares(lambda b: (b * b).sum() - 4, x0).x, np.ones(3))
    assert_close(np.linalg.norm(np.asarray(point)), 2, 1e-10)


def test_a_step_may_switch_an_unknown_off(run):
    """Only the second search allows that."""
    found = run(lambda x0: gy.least_squares(lambda x: (gy.relu(x[0] - x[1]), x[1] + 1, gy.relu(x[2]) + 1), x0), np.ones(3))
    assert_close(found.value, 0.5, 1e-12)


@pytest.mark.parametrize("dtype, rate", [(np.float64, -100), (np.float32, -30)])
def test_columns_that_shrink_by_many_orders(dtype, rate):
    t = np.linspace(0, 1, 50, dtype=dtype)
    fit = gy.function(lambda x0: gy.least_squares(lambda b: b[0] * gy.exp(-b[1] * t) - 3 * np.exp(-2 * t), x0))
    assert_close(fit(np.array([1, rate], dtype)).x, [3, 2], 1e-5)


def test_a_fit_that_starts_at_an_equilibrium():
    times = np.linspace(0, 100, 11)

    def residuals(b):
        return gy.odeint(lambda t, y: b[0] - b[1] * y, 1.0, times) - (0.4 + 0.6 * np.exp(-times / 2))

    assert_close(gy.function(lambda x0: gy.least_squares(residuals, x0).x)(np.ones(2)), [0.2, 0.5], 1e-4)


def test_a_wrong_and_huge_jacobian_does_not_pass_for_convergence():
    def residuals(x):
        return x - 3 - 1e7 * (x - gy.stop_gradient(x))

    assert not gy.function(lambda x0: gy.least_squares(residuals, x0))(np.ones(2)).converged


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("residuals", [lambda x: 1 / x, lambda x: 1 + 1 / x, lambda x: gy.exp(-x)])
def test_an_unknown_that_runs_to_infinity_has_not_converged(dtype, residuals):
    assert not gy.function(lambda x0: gy.least_squares(residuals, x0))(dtype(1)).converged


def test_a_nest_of_residuals_with_sizes_known_only_at_run_time(run):
    def ridge(a, y):
        return gy.least_squares(lambda b: {"data": a @ b - y, "prior": b / 2}, 0 * a[0])

    a, y = normal(9, 3, dtype=np.float32), normal(9, seed=1, dtype=np.float32)
    found = run(ridge, a, y, varying={"a": (0, 1), "y": 0})
    assert found.x.dtype == np.float32
    assert_close(found.x, np.linalg.solve(a.T @ a + np.eye(3) / 4, a.T @ y), 1e-5)


@pytest.mark.parametrize(
    "residuals",
    [lambda x: gy.where(x > 0.5, x, np.nan), lambda x: gy.log(-x), lambda x: gy.sqrt(x) + 1],
    ids=["wall", "nan at the start", "edge"],
)
def test_no_minimum_gives_nan(residuals):
    found = gy.function(lambda x0: gy.least_squares(residuals, x0))(np.array([1.0, 2]))
    assert not found.converged and np.isnan(found.x).all() and np.isnan(found.value)


@pytest.mark.parametrize(
    "residuals, message",
    [(lambda x: None, "must hold a tensor"), (lambda x: x[:0], "no elements"), (lambda x: x > 0, "not bool")],
)
def test_bad_residuals(run, residuals, message):
    with pytest.raises(gy.InvalidError, match=message):
        run(lambda x0: gy.least_squares(residuals, x0), np.ones(2))
