"""Random draws against SciPy's distributions. Each test is seeded, and a wrong distribution would be
far below the p-value that is asked for."""

import gyre as gy
import numpy as np
import pytest
from scipy import special, stats
from support import assert_close, assert_same

COUNT, LEAST_P, INF = 20_000, 1e-4, np.inf


def assert_uniform(ranks):
    assert stats.kstest(np.asarray(ranks), "uniform").pvalue > LEAST_P


def seeded(f, *args, threads=1, **settings):
    with gy.Context(seed=7, threads=threads):
        return [np.asarray(x) for x in gy.function(f, **settings)(*args)]


@pytest.mark.parametrize(("low", "high"), [(-3, 4), (0, 3 * 2**61), (-(2**63), 2**62), (2**63 - 8, 2**63 - 1)])
def test_integers_fill_any_range_evenly(low, high):
    """A plain remainder would favour the first third of the two wide ranges."""
    drawn = gy.random_integers(low, high, COUNT).tolist()
    assert low <= min(drawn) and max(drawn) < high
    for cells in [(x - low) * 7 // (high - low) for x in drawn], [(x - low) % 7 for x in drawn]:
        assert stats.chisquare(np.bincount(cells, minlength=7)).pvalue > LEAST_P


def test_integers_take_types_and_arrays_of_bounds(run):
    pixels = np.asarray(run(lambda: gy.random_integers(256, shape=5000, dtype=np.uint8)))
    assert pixels.dtype == np.uint8 and len(set(pixels)) == 256
    drawn = np.asarray(run(lambda high: gy.random_integers(5, high, (200, 1)), np.int32([6, 8])))
    assert (set(drawn[:, 0]), set(drawn[:, 1])) == ({5}, {5, 6, 7})


def test_all_permutations_are_equally_likely():
    def many():
        return gy.scan(lambda _, i: (None, gy.random_permutation(4)), None, gy.arange(6000))[1]

    orders, counts = np.unique(np.asarray(gy.function(many)()), axis=0, return_counts=True)
    assert len(orders) == 24 and (np.sort(orders) == range(4)).all()
    assert stats.chisquare(counts).pvalue > LEAST_P


def test_a_permutation_of_a_tensor_moves_whole_entries(run):
    x = np.arange(40.0).reshape(2, 20)
    shuffled = np.asarray(run(lambda x: gy.random_permutation(x, 1), x, varying={"x": 1}))
    assert (shuffled != x).any()
    assert_same(shuffled[:, np.argsort(shuffled[0])], x)
    assert sorted(run(gy.random_permutation, np.array(5)).tolist()) == [0, 1, 2, 3, 4]
    assert gy.random_permutation(0).shape == (0,)


BOUNDS = [(-2, 2), (-INF, INF), (0, INF), (-INF, -5), (-0.3, 9), (8, 8.01), (29.9, 31), (-41, -40), (1e3, INF)]


@pytest.mark.parametrize(("low", "high"), BOUNDS)
def test_a_truncated_normal_is_the_quantile_of_a_uniform_draw(low, high):
    [u] = seeded(lambda: [gy.random_uniform(2000, np.float64)])
    [x] = seeded(lambda: [gy.random_truncated_normal(low, high, 2000, np.float64)])
    assert_same(x, stats.truncnorm(low, high).ppf(u), 1e-11)
    narrow = np.asarray(gy.random_truncated_normal(low, high, 2000))
    assert narrow.dtype == np.float32
    assert np.float32(low) <= narrow.min() and narrow.max() <= np.float32(high)


def test_a_truncated_normal_stays_within_extreme_bounds():
    low, high = np.array([[1e8, 1e200, -INF, 3, -1e300], [INF, 2e200, -1e12, 3, 1e300]])
    x = np.asarray(gy.random_truncated_normal(low, high, (500, 1)))
    assert ((low <= x) & (x <= high)).all()
    assert_close(x[:, :4] / [1e8, 1e200, -1e12, 3], np.ones((500, 4)), 1e-13)
    assert_uniform(special.ndtr(x[:, 4]))


@pytest.mark.parametrize("eager", [True, False])
def test_gradients_reach_the_bounds_of_a_truncated_normal(eager):
    def total(bounds):
        return gy.sin(gy.random_truncated_normal(bounds[0], bounds[1], (9, 1))).sum()

    bounds, step = np.array([[-1, 0.5, -INF, 40, -7], [2, INF, 0, 41, -6]]), 1e-6
    nudges = np.eye(10).reshape(10, 2, 5) * step
    for f in total, lambda bounds: gy.grad(total)(bounds).sum():
        above, below = (
            np.array([seeded(lambda b: [f(b)], b, eager=True)[0] for b in bounds + side])
            for side in (nudges, -nudges)
        )
        [slopes] = seeded(lambda b: [gy.grad(f)(b)], bounds, eager=eager)
        assert_close(slopes, (above - below).reshape(2, 5) / (2 * step), 1e-5)


@pytest.mark.parametrize("a", [0.02, 0.5, 1, 1.01, 3, 50, 1e6, 1e15])
def test_gamma(a):
    x = np.asarray(gy.random_gamma(a, COUNT, np.float64))
    assert_uniform(special.gammainc(a, x) if a < 1e9 else special.ndtr((x - a) / np.sqrt(a)))


def test_the_gradient_of_a_gamma_draw_is_that_of_its_quantile(run):
    def total(a):
        x = gy.random_gamma(a)
        return x.sum(), x

    a = np.repeat([0.05, 0.3, 1, 2, 7.5, 100, 9999, 1e4, 1e5], 300)
    slopes, x = map(np.asarray, run(gy.grad(total, has_aux=True), a))
    step, lower, upper = 1e-5 * a, special.gammainc(a, x), special.gammaincc(a, x)

    def quantile(a):
        return np.where(lower < 0.5, special.gammaincinv(a, lower), special.gammainccinv(a, upper))

    expected = x * (np.log(quantile(a + step)) - np.log(quantile(a - step))) / (2 * step)
    np.testing.assert_allclose(slopes, expected, 2e-8)
    assert_same(run(gy.grad(total, has_aux=True), np.zeros(1, np.float32)), np.zeros((2, 1), np.float32))


def test_a_second_derivative_of_a_gamma_draw_is_refused(run):
    with pytest.raises(gy.InvalidError, match="random_gamma.*no second"):
        run(gy.grad(gy.grad(gy.random_gamma)), 2.0)
    scaled = gy.grad(gy.grad(lambda scale: (scale * gy.random_gamma(2.0)) ** 2))
    assert float(run(scaled, 1.0)) > 0


@pytest.mark.parametrize("rate", [0.01, 1, 9.99, 10, 17.5, 300, 1e7, 1e13, 8e18])
def test_poisson(rate):
    k = np.asarray(gy.random_poisson(rate, 5 * COUNT))
    assert k.dtype == np.int64
    if rate > 1e9:
        assert_uniform(special.ndtr((k - int(rate)) / np.sqrt(rate)))
        assert stats.binomtest(int((k % 2).sum()), len(k)).pvalue > LEAST_P
    else:  # spreading each count over its own probability gives a uniform number
        spread = np.random.default_rng(0).random(len(k)) * stats.poisson.pmf(k, rate)
        assert_uniform(stats.poisson.cdf(k, rate) - spread)


def all_draws(x):
    def step(total, _):
        return total + gy.random_gamma(total) * gy.random_poisson(2.0).astype(np.float64), total

    return [
        gy.random_integers(-5, 2**40, x.shape),
        gy.random_permutation(x),
        gy.random_truncated_normal(-x, x + 1),
        gy.random_gamma(x),
        gy.random_poisson(x * 9),
        gy.scan(step, x[0, 0], x[:4])[1],
        gy.random_uniform(3),
    ]


def test_draws_do_not_depend_on_how_they_are_run():
    x = np.random.default_rng(0).uniform(0, 3, (1500, 8))
    expected = seeded(all_draws, x, eager=True)
    for settings in {}, {"native": False}, {"varying": {"x": 0}}, {"threads": 2}:
        for found, plain in zip(seeded(all_draws, x, **settings), expected, strict=True):
            assert_same(found, plain, 1e-14)
    assert gy.random_poisson(0.0, 3).tolist() == [0, 0, 0]


def test_each_mapped_entry_has_draws_of_its_own(run):
    def ranks(a):
        count, x = gy.random_poisson(a), gy.random_truncated_normal(a, INF)
        return gy.random_gamma(a), x, count, gy.random_integers(2**40), gy.random_permutation(5)

    a = np.linspace(1, 20, 3000)
    gamma, x, count, whole, orders = map(np.asarray, run(gy.vmap(ranks), a))
    assert_uniform(special.gammainc(a, gamma))
    assert_uniform(special.ndtr(-x) / special.ndtr(-a))
    assert_uniform(whole / 2**40)
    assert abs((count - a).sum()) < 4 * np.sqrt(a.sum())
    assert len(np.unique(orders, axis=0)) == 120


@pytest.mark.parametrize("draw", [gy.random_gamma, lambda a: gy.random_truncated_normal(a, 2 * a)])
def test_forward_mode_gives_a_draw_the_same_gradient(draw):
    a = np.linspace(0.5, 9, 20)
    [backward] = seeded(lambda a: [gy.grad(lambda a: draw(a).sum())(a)], a)
    assert_same(seeded(lambda a: gy.jvp(draw, (a,), (np.ones(20),)), a)[1], backward)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: gy.random_integers(3, 3), r"random_integers: no integer lies in \[3, 3\)"),
        (lambda: gy.random_integers(0.5, 3), "integer type"),
        (lambda: gy.random_integers(257, dtype=np.uint8), "does not fit"),
        (lambda: gy.random_integers(2, dtype=np.float32), "does not give f32"),
        (lambda: gy.random_permutation(2.5), "integer type"),
        (lambda: gy.random_permutation(-2), "-2"),
        (lambda: gy.random_truncated_normal(1, 0), r"no number lies in \[1, 0\]"),
        (lambda: gy.random_truncated_normal(INF, INF), "no number"),
        (lambda: gy.random_truncated_normal(dtype=int), "does not give i64"),
        (lambda: gy.random_gamma([1, -1]), "random_gamma: the concentration.*-1"),
        (lambda: gy.random_gamma(np.ones(2), 3), r"\[2\] does not broadcast with \[3\]"),
        (lambda: gy.random_poisson(np.nan), "random_poisson: the rate.*nan"),
        (lambda: gy.random_poisson(1e19), "rate"),
    ],
)
def test_a_mistake_is_named(run, mistake, words):
    with pytest.raises(gy.InvalidError, match=words):
        run(mistake)
