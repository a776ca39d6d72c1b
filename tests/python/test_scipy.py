"""SciPy's optimizers take `value_and_grad` as it is."""

import gyre as gy
import numpy as np
import pytest
import scipy.optimize
import scipy.stats

STEPS = 120
rng = np.random.default_rng(0)
TRANSITION = np.array([[1, 1], [0, 0.8]])  # a level, and a slope that decays
states = [np.zeros(2)]
for _ in range(STEPS - 1):
    states.append(TRANSITION @ states[-1] + rng.normal(size=2) * [0, 0.3])
SERIES = np.array(states)[:, 0] + rng.normal(size=STEPS) * 0.7


def kalman(theta, series):
    """The negative log likelihood of the decay, and of the logs of the two variances."""
    decay, q, r = theta[0], gy.exp(theta[1]), gy.exp(theta[2])
    a = gy.constant([[1, 1], [0, decay]])

    def step(state, y):
        mean, p = state
        miss, spread = y - mean[0], p[0, 0] + r
        gain = p[:, 0] / spread
        mean, p = mean + gain * miss, p - gain[:, None] * p[0]
        cost = (gy.log(2 * np.pi * spread) + miss**2 / spread) / 2
        return (a @ mean, a @ p @ a.T + q * np.diag([0.0, 1])), cost

    return gy.scan(step, (np.zeros(2), np.eye(2)), series)[1].sum()


def joint(theta):
    """The same without a filter: the series is one draw from a normal distribution."""
    a = np.array([[1, 1], [0, theta[0]]])
    rows = np.array([np.linalg.matrix_power(a, t)[0] for t in range(STEPS)])
    shocks = scipy.linalg.toeplitz(np.r_[0, rows[:-1, 1]], np.zeros(STEPS))
    covariance = rows @ rows.T + np.exp(theta[1]) * shocks @ shocks.T
    factor = np.linalg.cholesky(covariance + np.exp(theta[2]) * np.eye(STEPS))
    spread = scipy.stats.Covariance.from_cholesky(factor)
    return -scipy.stats.multivariate_normal(cov=spread).logpdf(SERIES)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP"])
def test_minimize_fits_a_kalman_filter(method):
    objective = gy.function(gy.value_and_grad(kalman))
    found = scipy.optimize.minimize(objective, [0.5, 0, 0], (SERIES,), method, jac=True, tol=1e-7)
    assert float(found.fun) == pytest.approx(joint(found.x), abs=1e-8)
    for nudge in np.eye(3) * 1e-4:
        assert abs(joint(found.x + nudge) - joint(found.x - nudge)) / 2e-4 < 0.02
    assert np.allclose([found.x[0], *np.exp(found.x[1:] / 2)], [0.8, 0.3, 0.7], atol=0.15)


def test_the_eager_gradient_is_the_compiled_one():
    theta, f = np.array([0.5, 0, 0]), gy.value_and_grad(kalman)
    for eager, compiled in zip(f(theta, SERIES[:9]), gy.function(f)(theta, SERIES[:9])):
        assert eager.dtype == np.float64 and np.allclose(eager, compiled, rtol=1e-12)
