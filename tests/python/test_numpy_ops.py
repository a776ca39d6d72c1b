"""The ops that have NumPy's or SciPy's names, against those: values, types and gradients."""

import gyre as gy
import numpy as np
import pytest
from scipy import special
from support import assert_close, assert_same, differences, normal

INF, NAN = np.inf, np.nan
TYPES = [np.float32, np.float64, np.int32, np.int64, np.uint8, bool]


@pytest.fixture(params=["eager", "compiled", "open"])
def call(request):
    """call(f, x, ...) runs f eagerly, compiled, or compiled with all the sizes of x left open."""

    def run(f, x, *rest):
        varying = {"x": list(range(np.ndim(x)))} if request.param == "open" else {}
        wrapped = gy.function(lambda x, rest: f(x, *rest), eager=request.param == "eager", varying=varying)
        return wrapped(x, rest)

    return run


def table(*shape, dtype=np.float64):
    """Small whole numbers, with ties and zeros."""
    return np.random.default_rng(1).integers(0, 4, shape).astype(dtype)


def assert_like_numpy(call, f, *arrays, tolerance=1e-12):
    """f(xp, ...) gives a list of results, with `xp` as either package."""
    found = call(lambda *xs: f(gy, *xs), *arrays)
    for ours, theirs in zip(found, f(np, *arrays), strict=True):
        theirs = np.asarray(theirs)  # NumPy multiplies u8 as u64, which Gyre lacks
        assert_same(ours, theirs.astype(np.int64) if theirs.dtype == np.uint64 else theirs, tolerance)


def assert_derivatives(call, f, x, orders=3):
    """Each derivative, in a fixed direction, against differences of the one before."""

    def weighted(f, seed):
        def scalar(x):
            y = f(x).reshape(-1)
            return (y * gy.cos(gy.arange(y.shape[0], dtype=np.float64) + seed)).sum()

        return scalar

    for order in range(orders):
        scalar = weighted(f, order)
        f = gy.grad(scalar)
        assert_close(call(f, x), differences(scalar, x), 2e-6)


# ---- Elementwise


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


ACTIVATIONS = {
    "gelu": (gy.gelu, lambda x: x * special.ndtr(x)),
    "tanh_gelu": (lambda x: gy.gelu(x, approximate=True), tanh_gelu),
    "silu": (gy.silu, lambda x: x * special.expit(x)),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(run, name):
    ours, theirs = ACTIVATIONS[name]
    x = np.linspace(-30, 30, 241)
    assert_same(run(ours, x), theirs(x), 1e-14)
    assert_same(run(ours, np.float32(x)), np.float32(theirs(x)), 1e-6)
    assert_derivatives(run, ours, np.array([-3, -0.5, 0, 1, 4.0]))
    far = np.float32([-INF, -1e30, 1e30, INF, NAN])
    assert_same(run(ours, far), np.maximum(far, 0))
    assert_same(run(gy.grad(lambda x: ours(x).sum()), far[:4]), np.float32([0, 0, 1, 1]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logaddexp(run, dtype):
    a = np.array([-INF, -1e30, -800, -1, 0, 1e-9, 3, 800, 1e30, INF, NAN], dtype)
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp(a[:, None], a)
    assert_same(run(gy.logaddexp, a[:, None], a), expected, 4 * np.finfo(dtype).eps)
    np.testing.assert_allclose(run(gy.logaddexp, dtype(0), dtype(-60)), np.exp(-60), 1e-6)


def test_logaddexp_has_gradients_at_ties_and_infinities(run):
    assert_derivatives(run, lambda x: gy.logaddexp(x[0], x[1]), np.array([[1.0, 2, -3], [1, 0, 5]]))
    a, b = np.array([[-INF, -INF, 2, INF, INF, INF], [-INF, 1, -INF, 1, -INF, INF]])
    slopes = run(gy.grad(lambda a, b: gy.logaddexp(a, b).sum(), (0, 1)), a, b)
    assert_same(slopes, [[0, 0, 1, 1, 1, 0.5], [0, 1, 0, 0, 0, 0.5]])


POSITIVE = np.concatenate([np.geomspace(1e-300, 1e300, 61), np.linspace(0.01, 25, 500)])
NEGATIVE = -np.concatenate([np.geomspace(1e-30, 0.9, 31), np.linspace(1.013, 40.013, 313), [1e9 + 0.25]])


def test_lgamma(run):
    np.testing.assert_allclose(run(gy.lgamma, POSITIVE), special.gammaln(POSITIVE), 1e-14)
    assert_same(run(gy.lgamma, NEGATIVE), special.gammaln(NEGATIVE), 1e-14)
    edges = np.array([1, 2, 0, -1, -2, -1e20, INF, -INF, NAN])
    assert_same(run(gy.lgamma, edges), [0, 0, *[INF] * 6, NAN], 0)
    x = np.float32(POSITIVE[61:])
    np.testing.assert_allclose(run(gy.lgamma, x), special.gammaln(np.float64(x)), 1e-7)
    step = 2.0**-40  # beside its zeros, it is its slope times the step
    beside = run(gy.lgamma, np.array([1 + step, 2 - step]))
    np.testing.assert_allclose(beside, special.digamma([1, 2]) * [step, -step], 1e-11)


def test_lgamma_has_the_polygamma_functions_as_derivatives(run):
    x = np.concatenate([POSITIVE[27:34], POSITIVE[61:], NEGATIVE[15:-1]])
    assert_same(run(gy.digamma, x), special.digamma(x), 2e-13)
    f = gy.lgamma
    for order in range(6):
        f = gy.grad(lambda x, f=f: f(x).sum())
        assert_same(run(f, x), special.polygamma(order, x), 1e-12)
    assert_same(run(gy.digamma, np.array([0, -1, INF, -INF, NAN])), [-INF, NAN, INF, NAN, NAN])


@pytest.mark.parametrize("dtype", TYPES)
def test_isnan_and_isinf(run, dtype):
    x = np.array([0, 1, 255, *([INF, -INF, NAN] if np.dtype(dtype).kind == "f" else [])]).astype(dtype)
    assert_like_numpy(run, lambda xp, x: [xp.isnan(x), xp.isinf(x)], x)


# ---- Along axes


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_var_and_std(call, dtype):
    def f(xp, x):
        settings = [(None, 0, False), (0, 1, True), ((0, 2), 1, False), (-1, 0.5, False)]
        return [op(x, a, ddof=d, keepdims=k) for op in (xp.var, xp.std) for a, d, k in settings]

    assert_like_numpy(call, f, table(3, 4, 5, dtype=dtype), tolerance=1e-6 if dtype == np.float32 else 1e-13)


def test_var_and_std_at_their_edges(call):
    assert_close(call(gy.var, np.float32([1, 2, 3]) + 1e6), 2 / 3)
    assert np.isnan(np.asarray(call(lambda x: gy.var(x, ddof=1), np.ones(1))))
    assert np.isnan(np.asarray(call(gy.std, np.ones(0))))
    assert float(call(lambda x: gy.var(x, ddof=5), np.arange(2.0))) == INF
    assert_close(call(gy.var, np.array([True, False])), 0.25)
    assert_same(call(gy.grad(gy.std), np.ones(3)), np.zeros(3))
    assert_derivatives(call, lambda x: gy.std(x, 1, ddof=1) + gy.var(x), normal(2, 3), 2)


@pytest.mark.parametrize("dtype", TYPES)
def test_products(call, dtype):
    def f(xp, x):
        wholes = [xp.prod(x, axis, keepdims=axis == 1) for axis in (0, 1, -1, (0, 1))]
        return [*wholes, xp.prod(x[:1, :2]), xp.cumprod(x[0, :2]), *(xp.cumprod(x, a) for a in range(3))]

    assert_like_numpy(call, f, table(2, 3, 11, dtype=dtype))
    assert_like_numpy(call, f, table(2, 3, 11, dtype=dtype) + dtype(1))
    assert_like_numpy(call, f, table(2, 3, 0, dtype=dtype))


def test_a_running_product_keeps_numpys_order_and_signs(call):
    x = np.array([1e-300, 1e300, 1e300, -0.0, 2, -1, INF])
    with np.errstate(invalid="ignore"):
        assert np.asarray(call(gy.cumprod, x))[:6].tobytes() == np.cumprod(x)[:6].tobytes()
    assert_same(call(gy.grad(gy.prod), np.array([*[1] * 9, INF])), [*[INF] * 9, 1])


def test_products_have_all_gradients_at_zeros(call):
    x = normal(3, 9) / 2 + 1
    x[1, 4] = x[2, 0] = x[2, 8] = 0
    assert_derivatives(call, lambda x: gy.prod(x, 1), x)
    assert_derivatives(call, lambda x: gy.cumprod(x, 1).sum(0) + gy.cumprod(x, 0)[2] + gy.prod(x, 0), x)
    assert_same(call(gy.grad(gy.prod), np.ones(0)), np.ones(0))


@pytest.mark.parametrize("dtype", TYPES)
def test_argmin_and_sort(call, dtype):
    x = table(5, 40, dtype=dtype)
    if x.dtype.kind == "f":
        x[1, [3, 9]], x[2, 7], x[3, :3] = NAN, -INF, [-0.0, INF, -2]
    elif dtype is not bool:
        x[1, 3], x[2, :] = np.iinfo(dtype).min, np.iinfo(dtype).max
    axes = None, 0, -1
    assert_like_numpy(call, lambda xp, x: [op(x, a) for op in (xp.argmin, xp.sort) for a in axes], x)
    assert_same(call(lambda x: gy.sort(x, descending=True), x), np.sort(x)[:, ::-1])


def test_sorting_is_stable_on_any_pattern():
    n = np.arange(3000)
    for x in n, -n, n % 2, n % 97, np.minimum(n, 2999 - n), normal(3000), n * 0, n[:0], 1 - n[:2]:
        assert_same(gy.argsort(x), np.argsort(x, kind="stable"))
        assert_same(gy.argsort(x, descending=True), np.argsort(-x, kind="stable"))


@pytest.mark.parametrize("k", [0, 1, 2, 7, 50, 51, 200])
def test_top_k_is_the_start_of_a_stable_sort(call, k):
    n = np.arange(200.0)
    x = np.stack([n, -n, n % 7, n * 0, normal(200), np.where(n % 60 == 9, NAN, -INF)])
    order = np.argsort(-np.where(np.isnan(x), INF, x), kind="stable")[:, :k]
    values, positions = call(lambda x: gy.top_k(x, k), x)
    assert_same(positions, order)
    assert_same(values, np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 100])
def test_searchsorted(call, count):
    def f(xp, x, values):
        whole = x[~xp.isnan(x)].astype(np.int64)
        found = [xp.searchsorted(x, values, side) for side in ("left", "right")]
        return [*found, xp.searchsorted(whole, 1.5), xp.searchsorted(whole, [1, 2], "right")]

    x = np.sort(table(count))
    x[6:][-2:] = NAN
    assert_like_numpy(call, f, x, np.array([[-INF, -1, 0, 0.5], [2, 3, INF, NAN]]))


# ---- Shapes


@pytest.mark.parametrize("dtype", [np.float32, np.int64, bool])
@pytest.mark.parametrize("shape", [(3, 5), (4, 2), (0, 3)])
def test_rearranging(call, dtype, shape):
    def f(xp, x, k):
        found = [op(y, j) for op in (xp.tril, xp.triu) for y in (x, x[None], x[:, 0]) for j in (0, 2, k)]
        found += [xp.diag(y, j) for y in (x, x[:, 0]) for j in (0, 1, -2, 9)]
        found += [xp.roll(x, by, axis) for by in (0, 1, -13, k, (1, k)) for axis in (None, 0, (0, 1))]
        for places in [], [1], [1, -1], [2, 1, 99], np.array([-99, 2]), [-k, 2]:
            found += [*xp.split(x, places), *xp.split(x, places, 1)]
        cube = x[..., None, None]
        moves = (0, -1), (2, 1), ([0, 1], [-1, 1]), ([], [])
        return [*found, *(xp.moveaxis(cube, *move) for move in moves), xp.outer(x, x[:, 0])]

    assert_like_numpy(call, f, table(*shape, dtype=dtype), np.array(-1))


def test_gradients_of_rearranging(call):
    def f(x):
        parts = [gy.tril(x, 1), gy.triu(x), gy.diag(x, 1), gy.diag(x[0], -1), gy.roll(x, 1, 1)]
        parts += [gy.roll(x, x.shape[0]), gy.sort(x, 0), gy.moveaxis(x, 0, 1), gy.outer(x[0], x)]
        parts += [*gy.split(x, [2, 1], 1), gy.linspace(x[0], x[1], 4)]
        return gy.concat([part.reshape(-1) for part in parts]) ** 2

    assert_derivatives(call, f, normal(2, 3), 2)


def test_a_triangle_hides_what_it_drops(run):
    assert_same(run(gy.tril, np.array([[1, NAN], [INF, 2]])), [[1, 0], [INF, 2]])


@pytest.mark.parametrize("indices", [2, [1], [], [3, 0, 3, 1, 3], [[2, 0], [0, 1]]])
@pytest.mark.parametrize("dtype", [np.float32, bool])
def test_scatter_keeps_the_last_of_repeated_indices(call, indices, dtype):
    x, at = table(2, 4, 3, dtype=dtype), np.array(indices, np.int32)
    updates = normal(2, *at.shape, 3).round().astype(dtype)
    expected, filled = x.copy(), x.copy()
    for place in np.ndindex(at.shape):
        expected[:, at[place]], filled[:, at[place]] = updates[:, *place], True
    assert_same(call(lambda x, at, u: gy.scatter(x, at, u, 1), x, at, updates), expected)
    assert_same(call(lambda at, x: gy.scatter(x, at, True, -2), at, x), filled)


def test_scatter_has_exact_gradients(call):
    x = normal(4, 2)
    assert_derivatives(call, lambda x: gy.scatter(x, [2, 0, 2], x[1:] ** 2) ** 2, x, 2)
    assert_derivatives(call, lambda x: gy.scatter(x, 1, x[:, 0] ** 2, 1) ** 2, x, 2)
    assert_same(call(lambda x: gy.scatter(x, [0, 1], 5.0), np.array([NAN, INF, 1])), [5.0, 5, 1])
    for at in 4, -1, [0, 4], [-1, 0], [-1, -1]:
        with pytest.raises(gy.OutOfRangeError, match="scatter"):
            call(gy.scatter, x, np.array(at), 0.0)


def mixture(x):
    """Many ops on [rows, 12], each of which keeps the rows apart."""
    x = gy.cumprod(gy.tanh(x), 1) + gy.prod(gy.tanh(x), 1, keepdims=True) + gy.sort(gy.gelu(x))
    x = gy.scatter(gy.roll(x, 5, 1), [3, 0, 3], gy.lgamma(x[:, :3] ** 2 + 1), 1)
    levels = gy.searchsorted(np.linspace(-2, 2, 9), x) * 0.1
    mixed = gy.einsum("bi,ij->bj", gy.logaddexp(x, levels), gy.tril(normal(12, 12) / 9))
    return mixed * (x > 0) + gy.std(x, 1, keepdims=True)


@pytest.mark.parametrize("lengths", [None, np.arange(700) % 6])
def test_the_ops_compile_in_large_and_ragged_loops(lengths):
    def loss(xs):
        def cell(x, state):
            state = gy.tanh(mixture(state + x))
            return state, state

        return gy.sin(gy.dynamic_rnn(cell, xs, xs[:, 0] * 0, lengths)[0]).sum()

    xs = normal(700, 5, 12)
    value, slopes = gy.value_and_grad(loss)(xs)
    with gy.Context(threads=2):
        found = gy.function(gy.value_and_grad(loss), varying={"xs": 0})(xs)
    assert_close(found[0], value, 1e-10)
    assert_close(found[1], slopes, 1e-9)


def by_own_positions(x):
    """Ops whose tables, shifts and indices differ from one mapped entry to the next."""
    at = gy.argmin(x, 1)
    found = gy.searchsorted(gy.sort(x[0]), x) * 0.5 + gy.roll(x, at[0], 1) + gy.triu(x, at[1] - 2)
    return mixture(gy.scatter(x, at, x[:, :2] ** 2, 1) + gy.scatter(found, at[0], x[:, 0], 1))


def test_the_ops_can_be_mapped_and_run_forward(run):
    xs, direction = normal(3, 2, 12), normal(3, 2, 12, seed=1)

    def looped(xs):
        return np.stack([by_own_positions(gy.constant(x)) for x in xs])

    values, slopes = run(lambda xs: gy.jvp(gy.vmap(by_own_positions), (xs,), (direction,)), xs)
    assert_close(values, looped(xs), 1e-12)
    assert_close(slopes, (looped(xs + 1e-6 * direction) - looped(xs - 1e-6 * direction)) / 2e-6)


# ---- Ranges


def test_linspace_of_bytes(run):
    def f(xp, x):
        ends = (x, x[::-1]), (x, 300), (0.5, x)
        return [xp.linspace(*pair, 31) for pair in ends] + [xp.linspace(*ends[0], 31, dtype="u1")]

    assert_like_numpy(run, f, np.uint8([0, 7, 200, 255]))


def test_linspace(run):
    def f(xp, a, b, n):
        found = [xp.linspace(a, b, count, end) for count in (0, 1, 2, 7, n) for end in (True, False)]
        return [*found, xp.linspace(a[0], 9), xp.linspace(n, 2 * n, 3), xp.linspace(-3, a[1], 6, dtype=int)]

    assert_like_numpy(run, f, np.array([0.1, 2]), np.array([[0.7], [-1e9]]), np.array(4), tolerance=1e-15)
    assert np.asarray(run(gy.linspace, np.float32(0.1), np.float32(0.9)))[-1] == np.float32(0.9)


@pytest.mark.parametrize("bounds", [(2.5,), (0, 1, 0.1), (1, 1.3, 0.1), (3, -1.5, -0.7), (2.0, 1), (0, 9, 4)])
def test_arange_gives_numpys_count_and_values(run, bounds):
    expected = np.arange(*bounds)
    assert_same(run(lambda: gy.arange(*bounds, dtype=expected.dtype)), expected, 1e-15)
    assert_same(run(gy.arange, *map(np.array, bounds)), expected, 1e-15)


@pytest.mark.parametrize("step", [0, 0.0, NAN])
def test_arange_checks_a_run_time_step(run, step):
    with pytest.raises(gy.CheckError, match="arange.*step"):
        run(gy.arange, 0, 5, np.array(step))


def test_ranges_of_python_floats_take_the_type_that_they_meet(run):
    assert gy.arange(0, 1, 0.1).dtype == gy.linspace(0, 1).dtype == np.float32
    assert gy.arange(np.float32(2)).dtype == np.float32
    found = run(lambda x: x + gy.arange(0, 1, 0.1) + gy.linspace(0, 1, 10), np.zeros(10))
    assert_same(found, np.arange(0, 1, 0.1) + np.linspace(0, 1, 10), 1e-15)


# ---- Mixing types


@pytest.mark.parametrize("dtype", TYPES[:5])
def test_a_bool_beside_a_number_is_zero_or_one(run, dtype):
    def f(xp, x):
        mask = x > 1
        found = [x * mask, mask + x, x - mask, xp.maximum(mask, x), x == mask, mask * (x < 3), mask @ x]
        found += [xp.where(x > 2, x, mask), xp.clip(x, mask, 2), x * True, x**mask]
        return [*found, 1 - mask, mask == 1]

    assert_like_numpy(run, f, table(4, 4, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mask_and_python_numbers_suit_any_floats(run, dtype):
    x = normal(5, dtype=dtype)
    found = run(lambda x: x * (1 - (x > 0)) + (x > 0) * 0.1, x)
    assert_same(found, np.where(x > 0, dtype(0.1), x))
    assert_same(run(gy.grad(lambda x: (x * (x > 0)).sum()), x), dtype(x > 0))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint8])
def test_integers_beside_a_float_become_what_a_division_gives(run, dtype):
    def f(xp, x):
        return [x * 0.5, 0.25 + x, x**0.5, x // 0.7, xp.clip(x, 0.5, 2), xp.where(x > 1.5, x, 0.5)]

    x = np.array([0, 1, 2, np.iinfo(dtype).max], dtype)
    for ours, theirs in zip(run(lambda x: f(gy, x), x), f(np, x), strict=True):
        assert_same(ours, theirs.astype((gy.constant(x) / 2).dtype), 1e-7 if dtype == np.uint8 else 1e-15)


def test_clip_takes_one_bound(run):
    x = np.float32([-1, 1, 2, NAN])
    assert_like_numpy(run, lambda xp, x: [xp.clip(x, 1, None), xp.clip(x, None, x[1])], x)
    assert_same(run(gy.clip, x), x)
    assert_same(run(lambda x: gy.clip(x, high=np.float64(0)), x), np.minimum(x, 0))
    assert_same(run(gy.grad(lambda x: gy.clip(x, 1, None).sum()), x[:3]), np.float32([0, 1, 1]))


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: gy.mul(np.int32([1]), np.float32([1])), "i32.*f32"),
        (lambda: gy.add(X > 0, X > 0), "add.*bool"),
        (lambda: gy.gelu(np.int32([1])), "gelu.*floats"),
        (lambda: gy.lgamma(np.int32([1])), "lgamma.*floats"),
        (lambda: gy.logaddexp(X, np.float32(X)), "logaddexp.*f64.*f32"),
        (lambda: gy.var(X, 2), "var: axis 2"),
        (lambda: gy.std(X, ddof=NAN), "std: ddof"),
        (lambda: gy.prod(X, (0, 0)), "prod.*repeated"),
        (lambda: gy.cumprod(X, 2), "cumprod: axis 2"),
        (lambda: gy.argmin(X[:0], 0), "argmin.*empty"),
        (lambda: gy.sort(1.0), "sort: axis -1"),
        (lambda: gy.searchsorted(X, 1), "searchsorted.*vector"),
        (lambda: gy.searchsorted(X[0], np.float32([1])), "searchsorted.*f64.*f32"),
        (lambda: gy.searchsorted(X[0], 1, "middle"), "side.*'left'"),
        (lambda: gy.roll(X, 0.5), "roll.*integer"),
        (lambda: gy.roll(X, (1, 2, 3), (0, 1)), "3 shifts.*2 axes"),
        (lambda: gy.tril(1.0), "tril.*scalar"),
        (lambda: gy.diag(X[None]), "diag.*vector or a matrix"),
        (lambda: gy.moveaxis(X, 0, 2), "moveaxis: axis 2"),
        (lambda: gy.moveaxis(X, [0, -2], [0, 1]), "different axes"),
        (lambda: gy.moveaxis(X, [0, 1], 0), "2 axes"),
        (lambda: gy.linspace(0, 1, -2), "linspace.*-2"),
        (lambda: gy.arange(0, INF), "finite"),
        (lambda: gy.arange(0, 1, 0.0), "cannot be 0"),
        (lambda: gy.arange(X), "scalars"),
        (lambda: gy.scatter(X, [0], np.float32([1])), "scatter.*f32.*f64"),
        (lambda: gy.scatter(X, [0, 1], np.ones((3, 3))), "scatter.*broadcast"),
    ],
)
def test_a_mistake_is_named(run, mistake, words):
    with pytest.raises(gy.InvalidError, match=words):
        run(mistake)
