"""Each op gives in onnxruntime what it gives in Gyre, for every type and on the awkward values."""

import gyre as gy
import numpy as np
import pytest
from comparing import assert_agrees, assert_same, normal

FLOATS, INTEGERS = [np.float32, np.float64], [np.int32, np.int64, np.uint8]
NUMBERS = FLOATS + INTEGERS
ALL_TYPES = [*NUMBERS, np.bool_]


def awkward(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in INTEGERS:
        ends = np.iinfo(dtype)
        numbers = [ends.min, ends.min + 1, -(2**31) - 5, -7, -2, -1, 0, 1, 2, 3, 7, 100]
        numbers += [2**31 + 5, 2**32 + 1, 2**53 + 1, ends.max - 1, ends.max]
        return np.array([n for n in numbers if ends.min <= n <= ends.max], dtype)
    sizes = np.array(
        [0, 1e-20, 1e-7, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.3, 30, 255.5, 256, 2**31, 2**63]
    )
    return np.array([*sizes, *-sizes, np.inf, -np.inf, np.nan], dtype)


def tolerance(dtype):
    return 2e-6 if dtype is np.float32 else 1e-14


def pairs(dtype):
    return {"a": awkward(dtype)[:, None], "b": awkward(dtype)}


@pytest.mark.parametrize("dtype", NUMBERS)
def test_arithmetic_wraps_and_rounds_down(exported, dtype):
    def f(a, b):
        divisor = b if dtype in FLOATS else gy.where(b == 0, b + 1, b)
        return [a + b, a - b, a * b, a // divisor, a % divisor, a // 3, a % 3, -a, abs(a)]

    assert_agrees(exported(f, **pairs(dtype)), f, tolerance(dtype), 1e-37, **pairs(dtype))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_comparing_and_choosing(exported, dtype):
    def f(a, b):
        chosen = [gy.maximum(a, b), gy.minimum(a, b), gy.where(a < b, b, a)]
        return [a == b, a != b, a < b, a <= b, *chosen]

    assert_agrees(exported(f, **pairs(dtype)), f, 0, **pairs(dtype))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_casts_saturate(exported, dtype):
    def f(x):
        return [x.astype(to).astype(on) for to in ALL_TYPES for on in ALL_TYPES]

    assert_agrees(exported(f, x=awkward(dtype)), f, 0, x=awkward(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", "floor ceil round sqrt exp expm1 log log1p erf sign relu".split())
def test_functions_keep_their_digits_even_near_zero(exported, name, dtype):
    def f(x):
        return [getattr(gy, name)(x)]

    x = np.concatenate([awkward(dtype), np.linspace(-7, 7, 701, dtype=dtype)])
    assert_agrees(exported(f, x=x), f, tolerance(dtype), 0, x=x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_bounded_functions(exported, dtype):
    def f(x):
        return [gy.sin(x), gy.cos(x), gy.tanh(x), gy.sigmoid(x), gy.softplus(x)]

    assert_agrees(exported(f, x=awkward(dtype)), f, tolerance(dtype), x=awkward(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_angles_and_powers(exported, dtype):
    def f(a, b):
        return [gy.atan2(a, b), a**b, a / b]

    assert_agrees(exported(f, **pairs(dtype)), f, tolerance(dtype), 1e-37, **pairs(dtype))


def test_doubles_that_are_nearly_0_or_1_are_not_dropped(exported):
    def f(x):
        return [gy.log(abs(x) + 1e-300), abs(x) * (1 + 1e-9) - 2, abs(x) / np.array([1 - 1e-9]) - 2]

    x = np.array([0.0, 2])
    assert_agrees(exported(f, x=x), f, 1e-6, 0, x=x)


def test_an_integer_power_keeps_its_low_bits(exported):
    given = {"a": awkward(np.int64)[:, None], "b": np.array([0, 1, 2, 5, 39, 2**40 + 1])}
    assert_same(exported(lambda a, b: [a**b], **given)(**given), [given["a"] ** given["b"]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_lgamma_and_three_of_its_derivatives(exported, dtype):
    def slope(g):
        return gy.grad(lambda x: g(x).sum())

    def f(x):
        first = slope(gy.lgamma)
        return [gy.lgamma(x), first(x), slope(first)(x), slope(slope(first))(x)]

    x = np.concatenate([np.linspace(-12.03, 14, 301), [0, 1, 2, -3, 1e-9, 1e6, np.inf, np.nan]])
    x = x.astype(dtype)
    assert_agrees(exported(f, x=x), f, max(tolerance(dtype), 1e-11), x=x)


def shuffled(dtype, *shape):
    return np.random.default_rng(1).choice(awkward(dtype), shape)


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_extremes_and_order_count_nan_as_largest(exported, dtype, axis):
    def f(x):
        extremes = [x.max(axis), x.min(axis), x.max(), gy.argmax(x, axis), gy.argmin(x, axis)]
        return [*extremes, gy.argsort(x, axis), gy.argsort(x, axis, descending=True)]

    x = shuffled(dtype, 5, 40, 9)
    assert_agrees(exported(f, (0, 1, 2), x=x), f, 0, x=x)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_sums_and_products(exported, dtype):
    def f(x):
        return [x.sum(1), x.sum(), gy.cumsum(x, 0), x @ x.T, gy.cumprod(x[:4], 0)]

    x = normal(6, 5).astype(dtype) if dtype in FLOATS else shuffled(dtype, 6, 5)
    assert_agrees(exported(f, x=x), f, 10 * tolerance(dtype), x=x)


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (1, 1)])
def test_empty_tensors(exported, dtype, shape):
    def f(x):
        folds = [
            g(x, axis) for g in (gy.max, gy.min, gy.sum, gy.cumsum, gy.argsort) for axis in (0, 1)
        ]
        views = [x[::-1], x.T, gy.concat([x, x], 1), gy.broadcast_to(x[:1].max(0), x.shape)]
        return folds + views + ([] if dtype is np.bool_ else [x @ x.T, gy.cumprod(x, 1)])

    x = np.ones(shape, dtype)
    for varying in [(), (0, 1)]:
        assert_agrees(exported(f, varying, x=x), f, x=x)


def test_a_running_product_and_its_gradients(exported):
    def f(x):
        slope = gy.grad(lambda y: gy.sin(gy.cumprod(y, 1)).sum())
        return [gy.cumprod(x, 1), slope(x), gy.grad(lambda y: (slope(y) ** 2).sum())(x)]

    x = normal(2, 5, 3)
    x[0, 2, 1] = 0
    assert_agrees(exported(f, 1, x=x), f, x=x)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_gathers_and_scatters_with_repeated_indices(exported, dtype):
    def f(x, i):
        rows = gy.gather(x, i, 1)
        return [
            rows,
            gy.gather_along(x, gy.stack([i, 4 - i, i // 2], 2), 1),
            gy.scatter_add(x, i, rows, 1),
            gy.update_slice(x, i[0, 0] // 2, x[:, :2], 1),
        ]

    given = {"x": (abs(normal(2, 5, 3)) * 80).astype(dtype), "i": np.array([[4, 0, 4], [1, 1, 1]])}
    assert_agrees(exported(f, 1, **given), f, tolerance(dtype), **given)


def test_composed_ops(exported):
    def f(x):
        real, imaginary = gy.rfft(x)
        return [
            real,
            gy.irfft(real, imaginary, 12),
            gy.einsum("ij,kj->ik", x, x),
            gy.expm(x[:, :3]),
            gy.softmax(x),
            gy.sort(x),
            gy.roll(x, 5, 1),
            gy.tril(x),
            x[x > 0],
            x[::2, ::-3],
        ]

    assert_agrees(exported(f, x=normal(3, 12)), f, 1e-11, x=normal(3, 12))


def linear_algebra(a, b):
    def loss(a, b):
        square = a @ gy.swapaxes(a, -1, -2)
        parts = [gy.solve(a, b), gy.cholesky(square), gy.inv(a), gy.log_abs_determinant(a)]
        parts += [gy.triangular_solve(a, b, upper=upper) for upper in (False, True)]
        return sum(gy.tanh(x).sum() for x in parts), [*parts, gy.log_determinant(a)]

    slopes, parts = gy.grad(loss, argnums=(0, 1), has_aux=True)(a, b)
    return [*parts, *slopes]


@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
def test_solves_and_determinants_with_their_gradients(exported, batch):
    model = exported(linear_algebra, (-1, -2), a=normal(*batch, 3, 3), b=normal(*batch, 3, 2))
    for n in (0, 1, 2, 7):
        a, b = normal(*batch, n, n, seed=n), normal(*batch, n, 2)
        assert_agrees(model, linear_algebra, 1e-8, a=a, b=b)
        assert_same(model(a=a, b=b)[:1], [np.linalg.solve(a, b)], 1e-9)


def test_a_matrix_that_cannot_be_factored_spoils_only_itself(exported):
    def f(a, b):
        return [gy.solve(a, b), gy.cholesky(a), gy.triangular_solve(a, b), gy.log_determinant(a)]

    a = np.array(
        [[[2.0, 1], [1, 2]], [[1, 1], [1, 1]], [[0, 1], [1, 0]], [[1, np.nan], [np.nan, 1]]]
    )
    assert_agrees(exported(f, a=a, b=normal(4, 2, 3)), f, a=a, b=normal(4, 2, 3))


def test_a_factorisation_that_gyre_has_folded_still_solves(exported):
    a, b = normal(5, 5), normal(5, 2)
    assert_same(exported(lambda b: [gy.solve(a, b)], b=b)(b=b), [np.linalg.solve(a, b)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_draws_are_the_very_numbers_of_gyre(exported, dtype):
    def f(x):
        return [
            gy.random_uniform(x.shape, dtype),
            gy.random_uniform((), dtype),
            gy.random_permutation(9),
        ]

    model = exported(f, 0, x=np.ones((3, 7)))
    for rows in (3, 0, 1, 1000):
        assert_agrees(model, f, 0, x=np.ones((rows, 7)))
