"""jvp, jacobian and hessian, against closed forms and finite differences."""

import gyre as gy
import numpy as np
import pytest

rng = np.random.default_rng(0)
A, V = rng.normal(size=(3, 3)), rng.normal(size=3)
modes = pytest.mark.parametrize("mode", [lambda f: f, gy.function], ids=["eager", "compiled"])


def settle(x):
    return gy.while_loop(lambda h: (h * h).sum() > 0.1, lambda h: gy.tanh(h @ A) * 0.3 * x, x * 2)


def grow(x):
    def body(state):
        return state[0] + 1, gy.concat([state[1], gy.sin(state[1][-1:]) * x[:1]])

    return gy.while_loop(lambda s: s[0] < 3, body, (0, x), shape_invariants={"1": [None]})[1][2:5]


def through_array(x):
    def body(state):
        i, array = state
        return i + 1, array.write(i, gy.cos(array.read(i - 1)) * x)

    first = gy.TensorArray(np.float64, 4).write(0, x)
    return gy.while_loop(lambda s: s[0] < 4, body, (1, first))[1].stack()


def branches(x):
    def step(h, a):
        return gy.cond(a > 0, lambda: gy.sqrt(a) * h * x, lambda: h - gy.exp(x)), h

    return gy.scan(step, x, V, reverse=True)[1]


def spd(x):
    return A @ A.T + gy.identity(3, np.float64) * gy.exp(x)


FUNCTIONS = {
    "maps": lambda x: gy.pow(gy.exp(x), x) / gy.atan2(x, 1 + x * x)
    + gy.maximum(x, 0.1) * gy.erf(x),
    "folds": lambda x: gy.stack([gy.logsumexp(x), (x * x).max(), gy.cumsum(x * x)[1]]),
    "indexing": lambda x: (x * x)[np.array([2, 2, 0])] * gy.concat([x[1:], x[:1]])[::-1],
    "products": lambda x: (A * x) @ (A * x).T @ x,
    "solves": lambda x: gy.solve(spd(x), x) * gy.log_determinant(spd(x)) @ gy.cholesky(spd(x)),
    "while": settle,
    "growing": grow,
    "array": through_array,
    "branches": branches,
    "budget": lambda x: gy.fold(lambda h, a: gy.sin(h * a + x), x, V, gradient_memory=1 << 12),
    "vmap": lambda x: gy.vmap(lambda a: settle(x * a))(V),
}
each_function = pytest.mark.parametrize("f", FUNCTIONS.values(), ids=FUNCTIONS)
X = np.array([0.7, -0.4, 1.1])


def differences(f, x, step=1e-5):
    moves = np.eye(len(x)) * step
    columns = [np.asarray(f(gy.constant(x + d)) - f(gy.constant(x - d))) for d in moves]
    return np.stack(columns, -1) / (2 * step)


def close(got, expected, tolerance=1e-6):
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@modes
@each_function
def test_jvp_and_jacobian(mode, f):
    expected = differences(f, X)
    y, dy = mode(lambda x, v: gy.jvp(f, (x,), (v,)))(X, V)
    close(y, f(gy.constant(X)), 1e-12)
    close(dy, expected @ V)
    close(mode(gy.jacobian(f))(X), expected)
    close(mode(gy.jacobian(lambda x: f(x).reshape(-1)[-2:]))(X), expected.reshape(-1, 3)[-2:])


@modes
@each_function
def test_second_derivatives_in_every_order(mode, f):
    def loss(x):
        return gy.sin(f(x)).sum()

    def along(x):
        return gy.jvp(loss, (x,), (V,))[1]

    expected = differences(gy.grad(loss), X)
    close(mode(gy.hessian(loss))(X), expected, 1e-5)
    close(mode(gy.grad(along))(X), expected @ V, 1e-5)
    close(mode(lambda x: gy.jvp(gy.grad(loss), (x,), (V,))[1])(X), expected @ V, 1e-5)
    close(mode(lambda x: gy.jvp(along, (x,), (V,))[1])(X), V @ expected @ V, 1e-5)


@modes
def test_nests_and_integers(mode):
    def f(p, n):
        return {"y": p["a"] * p["b"].sum() * gy.cast(n, np.float64), "n": n + 1}

    p, n = {"b": V, "a": np.float64(2)}, np.int64(3)
    found = mode(gy.jacobian(f, (0, 1)))(p, n)
    assert found["n"] is None and found["y"][1] is None
    close(found["y"][0]["a"], 3 * V.sum())
    close(found["y"][0]["b"], [6, 6, 6])
    close(mode(gy.hessian(lambda q: f(q, n)["y"]))(p)["a"]["b"], [3, 3, 3])
    _, dy = mode(lambda q: gy.jvp(f, (q, n), ({"a": 1.0, "b": None}, None)))(p)
    assert dy["n"] is None
    close(dy["y"], 3 * V.sum())


@modes
def test_by_a_variable(mode):
    w = gy.Variable(X)

    def loss(_):
        return gy.fold(lambda total, a: total + (a * w**3).sum(), np.float64(0), V)

    close(mode(lambda: gy.jvp(loss, (w,), (V,))[1])(), 3 * V.sum() * X**2 @ V)
    close(mode(lambda: gy.hessian(loss)(w))(), np.diag(6 * V.sum() * X))


@modes
def test_effects_and_draws_happen_once(mode):
    count, seen = gy.Variable(np.int64(0)), []

    def f(x):
        def step(h, _):
            count.assign_add(1)
            gy.host_call(seen.append, h)
            return h * gy.random_uniform((), np.float64)

        y = gy.fold(step, x, length=2)
        gy.host_call(seen.append, y)
        return y

    found = mode(gy.jacobian(f))(X)
    assert int(count) == 2 and len(seen) == 3
    close(found, np.diag(seen[-1] / X), 1e-12)


def test_sizes_that_are_known_only_at_run_time():
    f = gy.function(gy.hessian(lambda x: (gy.cumsum(x) ** 2).sum()), varying=0)
    for n in (0, 1, 5, 40):
        ones = np.tril(np.ones((n, n)))
        close(f(np.ones(n)), 2 * ones.T @ ones)


@modes
def test_custom_gradients_go_only_backwards(mode):
    def f(x):
        return gy.custom_gradient(x, x * x, lambda x, y, dy: dy * 3 * x)

    close(mode(gy.jacobian(f))(X), np.diag(3 * X))
    with pytest.raises(gy.InvalidError, match="custom gradient"):
        mode(lambda x: gy.jvp(f, (x,), (V,)))(X)


@modes
def test_stopped_and_straight_through(mode):
    def f(x):
        return gy.straight_through(gy.round(x), x**3) + gy.stop_gradient(x) * x

    y, dy = mode(lambda x: gy.jvp(f, (x,), (V,)))(X)
    close(y, np.round(X) + X * X)
    close(dy, (3 * X**2 + X) * V)
    close(mode(gy.hessian(lambda x: f(x).sum()))(X), np.diag(6 * X))


def test_misuse():
    with pytest.raises(gy.InvalidError, match="tuples"):
        gy.jvp(gy.sin, X, V)
    with pytest.raises(gy.InvalidError, match="tangents has the items"):
        gy.jvp(gy.sin, (X,), (V, V))
    with pytest.raises(gy.InvalidError, match="the tangent"):
        gy.jvp(gy.sin, (X,), (V[:2],))
    with pytest.raises(gy.InvalidError, match="argnums"):
        gy.jacobian(gy.sin, 1)(X)
    with pytest.raises(gy.InvalidError, match="more than 8 axes"):
        gy.jacobian(gy.sin)(np.ones((1,) * 5))


@modes
def test_a_tangent_of_zero_passes_an_infinite_slope(mode):
    def roots(a):
        return gy.fold(lambda c, _: gy.sqrt(c) + a, np.float64(0), length=20)

    def clipped(a):
        return gy.sqrt(gy.cond(a > 0, lambda: a, lambda: np.float64(0)))

    close(mode(gy.jacobian(roots))(np.float64(1)), 1 + 5**-0.5)
    assert mode(gy.jacobian(clipped))(np.float64(-1)) == 0
    close(mode(gy.jacobian(gy.sqrt))(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])
