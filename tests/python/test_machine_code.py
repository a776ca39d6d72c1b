"""Small loops as machine code: the switch, and the passes that make their bodies straight."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close


def passing_100(rate):
    return gy.while_loop(lambda x: x < 100, lambda x: x * rate, 1.0)


def test_machine_code_needs_no_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert_close(gy.function(gy.grad(passing_100), native=True)(2.0), 7 * 2.0**6)


@pytest.mark.parametrize("in_context", [False, True])
@pytest.mark.parametrize("settings", [{}, {"native": False}, {"native": True}])
def test_the_function_overrides_the_context(in_context, settings):
    f = gy.function(passing_100, **settings)
    with gy.Context(threads=1, native=in_context, instruction_set="portable"):
        if settings.get("native", in_context):
            with pytest.raises(gy.InvalidError, match="instruction set"):
                f(2.0)
        else:
            assert f(2.0) == 128


def test_a_cheap_branch_is_a_select_and_hides_its_nan():
    def total(xs):
        def step(s, x):
            return gy.cond(x > 0, lambda: s + gy.sqrt(x), lambda: s - x), None

        return gy.scan(step, 0.0, xs)[0]

    f, xs = gy.function(gy.value_and_grad(total)), np.array([4.0, -1, 0, 16])
    value, slopes = f(xs)
    assert value == 7
    assert_close(slopes, [0.25, -1, -1, 0.125])
    assert "case" not in f.text(xs)


def test_a_branch_that_can_fail_stays_a_branch():
    @gy.function
    def total(positions):
        def step(s, i):
            return gy.cond(i < 2, lambda: s + gy.constant([1.0, 2.0])[i], lambda: s), None

        return gy.scan(step, np.float32(0), positions)[0]

    assert total(np.array([1, 5, 0])) == 3


def test_a_product_with_two_readers_is_not_contracted():
    f = gy.function(lambda x, s: gy.max(x * s - gy.max(x * s)))
    assert f(np.float32([1e10, 3e10, 2e10, 1, 2]), np.float32(0.3)) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "difference",
    [
        lambda x, y: x * x - y**2,
        lambda x, y: gy.mean(gy.square(gy.stack([x, x])), 0) - gy.square(y),
        lambda x, y: (2 * x) ** 2 - 4 * y * x,
    ],
    ids=["squares", "variance", "discriminant"],
)
def test_equal_squares_cancel_under_a_root(difference, dtype):
    x = np.random.default_rng(0).random(100).astype(dtype)
    assert not np.any(gy.function(lambda x, y: gy.sqrt(difference(x, y)))(x, x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5, 2.5, -2.5])
def test_a_power_in_halves_has_the_special_values_of_pow(exponent, dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, 4], dtype)
    at_zero, at_infinity = (0, np.inf) if exponent > 0 else (np.inf, 0)
    y = np.asarray(gy.function(lambda x: x**exponent)(x))
    expected = [at_zero, at_zero, at_infinity, at_infinity, np.nan, np.nan, 4**exponent]
    np.testing.assert_array_equal(y, expected)
    assert not np.signbit(y[:4]).any()


def in_a_loop(f, *stacks):
    def step(zero, xs):  # f depends on the carry, so it stays in the loop
        return zero * zero, f(*(x + zero for x in xs))

    compiled = gy.function(lambda *xs: gy.scan(step, np.float64(0), xs)[1])
    return np.asarray(compiled(*stacks)), compiled.text(*stacks)


@pytest.mark.parametrize("n", range(1, 8))
def test_small_solves_in_a_loop_match_numpy(n):
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(20, n, n)), rng.normal(size=(20, n, 3))
    positive = a @ a.swapaxes(1, 2) + np.eye(n)
    sign, log_size = np.linalg.slogdet(a)

    def by_transpose(m, y):
        return gy.grad(lambda x: (gy.solve(m, x) * y).sum())(y)

    def by_upper(m, y):
        return gy.triangular_solve(m, y, upper=True)

    for f, operands, expected in [
        (gy.solve, (a, b), np.linalg.solve(a, b)),
        (by_transpose, (a, b), np.linalg.solve(a.swapaxes(1, 2), b)),
        (gy.triangular_solve, (positive, b), np.linalg.solve(np.tril(positive), b)),
        (by_upper, (positive, b), np.linalg.solve(np.triu(positive), b)),
        (gy.cholesky, (positive,), np.linalg.cholesky(positive)),
        (gy.log_abs_determinant, (a,), log_size),
        (gy.log_determinant, (a,), np.where(sign > 0, log_size, np.nan)),
    ]:
        found, text = in_a_loop(f, *operands)
        np.testing.assert_allclose(found, expected, 1e-8, 1e-10)
        assert any(f"= {op} " in text for op in ("lu", "cholesky", "triangular_solve")) == (n > 6)


def test_small_solves_in_a_loop_fail_as_the_kernels_do():
    a = np.float64([[[1, 2], [2, 4]], [[0, 0], [0, 1]], [[np.inf, 1], [1, 1]], [[-1, 0], [0, 1]]])
    b = np.ones((4, 2, 1))
    for f, operands in [
        (gy.solve, (a, b)),
        (gy.triangular_solve, (a, b)),
        (gy.cholesky, (a,)),
        (gy.log_determinant, (a,)),
        (gy.log_abs_determinant, (a,)),
    ]:
        np.testing.assert_allclose(in_a_loop(f, *operands)[0], np.asarray(f(*operands)), 1e-15)


@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_division_by_constants_and_by_variables_matches_numpy(dtype):
    top = np.iinfo(dtype).max
    divisors = dtype([1, 2, 3, 7, 10, 1001, 65537, top // 2, top // 2 + 2, top, -1, -7])
    rng = np.random.default_rng(0)
    multiples = [m for d in np.abs(divisors).tolist() for m in (d, top // d * d)]
    edges = [m + k for m in multiples for k in (-1, 0)]
    xs = dtype([0, top, -top - 1, *edges, *(-e for e in edges)])
    xs = np.concatenate([xs, rng.integers(-top, top, 500, dtype)])

    @gy.function
    def divide(xs, given):
        def step(_, x):
            each = [*divisors.tolist(), *given]
            return _, (gy.stack([x // d for d in each]), gy.stack([x % d for d in each]))

        return gy.scan(step, 0, xs)[1]

    with np.errstate(over="ignore"):
        expected = np.divmod(xs[:, None], np.tile(divisors, 2))
    np.testing.assert_array_equal(divide(xs, divisors), expected)
