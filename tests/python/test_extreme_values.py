"""Huge, tiny and infinite numbers in norms, optimizers and losses, against formulas in f64."""

import functools

import gyre as gy
import numpy as np
import pytest
from support import normal

INF = np.inf


def f32(*numbers):
    return np.array(numbers, np.float32)


def assert_near(actual, expected, tolerance=1e-5):
    """By relative error alone, so that a tiny value is not as good as 0."""
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=0)


# ---- Norms and clipping

SCALES = [(np.float32, s) for s in (1e-30, 1e-19, 1, 1e19, 6e37)]
SCALES += [(np.float64, s) for s in (1e-300, 1e30, 3e307)]


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_the_global_norm(run, dtype, scale):
    def measure(a, b):
        nest = {"a": a, "b": gy.IndexedSlices(b, [1, 1], 3), "c": None}
        clipped = gy.clip_global_norm(nest, min(1.0, scale))
        return gy.global_norm(nest), clipped["a"], clipped["b"].to_dense()

    norm, a, b = run(measure, np.array([3 * scale, 0], dtype), np.array([-2 * scale] * 2, dtype))
    assert_near(norm, 5 * scale)
    assert_near(np.concatenate([a, b]), np.array([0.6, 0, 0, -0.8, 0]) * min(1, scale))
    slopes = run(gy.grad(gy.global_norm), np.array([3 * scale, -4 * scale], dtype))
    assert_near(slopes, [0.6, -0.8])


def test_norms_of_zeros_infinity_and_nan(run):
    for x, norm in (0, 0), (INF, INF), (np.nan, np.nan):
        assert_near(run(gy.global_norm, f32(x, 0)), norm)
    assert_near(run(lambda x: gy.clip_global_norm(x, 1), f32(0, 0)), [0, 0])
    assert_near(run(gy.global_norm, (f32(3e38, 0), np.array([4e38]))), 5e38)
    assert_near(run(gy.global_norm, (f32(0, 0), np.array([1e-200]))), 1e-200)


def test_clipping_works_beyond_the_largest_norm(run):
    assert_near(run(lambda x: gy.clip_global_norm(x, 2), np.full(400, 3e38, np.float32)), 0.1)


@pytest.mark.parametrize("scale", [1e12, 1e20, 1e34])
@pytest.mark.parametrize("axis", [0, 1])
def test_layer_and_batch_norm(run, scale, axis):
    x, slopes = normal(5, 19), normal(5, 19, seed=1)
    layer = gy.layer_norm if axis else gy.batch_norm

    def weighted(x):
        y = layer(x, "norm")
        return (y * slopes.astype(np.float32)).sum(), y

    gradient, y = run(gy.grad(weighted, has_aux=True), (x * scale).astype(np.float32), training=True)
    z = (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)
    rest = slopes - slopes.mean(axis, keepdims=True) - z * (slopes * z).mean(axis, keepdims=True)
    np.testing.assert_allclose(y, z, atol=1e-5)
    np.testing.assert_allclose(np.asarray(gradient) * scale, rest / x.std(axis, keepdims=True), atol=1e-3)
    assert all(np.isfinite(np.asarray(v)).all() for v in gy.variables().values())


def test_equal_huge_values_normalise_to_zero(run):
    assert_near(run(lambda x: gy.layer_norm(x, "norm"), np.full((2, 7), 3e38, np.float32)), 0)


# ---- Optimizers

# A column for each weight: one spike, lasting or changing sizes, and ordinary and tiny ones.
GRADIENTS = np.tile(
    f32(
        [1e20, 1e30, 2e38, 2e19, 1e25, 1, 0.5, 1e-30, 0],
        [1, 1e30, -2e38, -3e19, 1e24, 1e37, -1, 1e-30, 0],
        [1, 1e30, 1e38, 1e20, -3e25, 1, 2, 1e-25, 0],
        [1, 1e30, 1, 4e19, 1e25, 1, 0.1, 1e-30, 0],
    ),
    3,
)


def descend(method, keras, epsilon=1e-8):
    """The weights after each step at a rate of 0.1, and the last sums of squares."""
    w, m, v, path = 0, 0, 0, []
    for k, g in enumerate(GRADIENTS.astype(np.float64), 1):
        if method == "adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            share = np.sqrt(1 - 0.999**k)
            step = m / (1 - 0.9**k) / (np.sqrt(v) / share + epsilon / (share if keras else 1))
        else:
            v = 0.9 * v + 0.1 * g * g if method == "rmsprop" else v + g * g
            step = g / (np.sqrt(v + epsilon) if keras else np.sqrt(v) + epsilon)
        w = w - 0.1 * step
        path.append(w)
    return path, v


OPTIMIZERS = {
    "adam": (gy.Adam, "v"),
    "lazy adam": (functools.partial(gy.Adam, lazy=True), "v"),
    "rmsprop": (gy.RMSProp, "v"),
    "adagrad": (gy.Adagrad, "accumulator"),
}


@pytest.mark.parametrize("mode", [{"eager": True}, {}])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("formulas", ["pytorch", "keras"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizers_follow_their_formulas(name, formulas, sparse, mode):
    kind, slot = OPTIMIZERS[name]
    count = GRADIENTS.shape[1]
    w, optimizer = gy.Variable(gy.zeros(count), name="w"), kind(0.1, name="o", formulas=formulas)

    def step(g):
        optimizer.apply_gradients({w: gy.IndexedSlices(g, gy.arange(count), count) if sparse else g})

    step = gy.function(step, **mode)
    path, squares = descend(name.split()[-1], formulas == "keras")
    for g, expected in zip(GRADIENTS, path):
        step(g)
        assert_near(w, expected, 1e-4)
    stored, fits = np.asarray(gy.variables()[f"o/w/{slot}"]), (squares > 1e-30) & (squares < 3e38)
    assert np.isfinite(stored).all()
    assert_near(stored[fits], squares[fits])


@pytest.mark.parametrize("settings", [{}, {"instruction_set": "portable"}])
def test_the_vm_takes_huge_gradients_too(settings, monkeypatch):
    monkeypatch.setenv("GYRE_SKIP_PASSES", "emit")
    with gy.Context(threads=1, **settings):
        test_optimizers_follow_their_formulas("adam", "pytorch", False, {})


@pytest.mark.parametrize(("dtype", "spike"), [(np.float32, 1e21), (np.float64, 1e156)])
def test_a_mean_square_comes_back_into_range(run, dtype, spike):
    w, rmsprop = gy.Variable(np.zeros(17, dtype), name="w"), gy.RMSProp(0.1, name="o", beta2=0.5)

    def step(_, g):
        rmsprop.apply_gradients({w: g})
        return None, None

    gradients = np.zeros((20, 17), dtype)
    gradients[0] = spike
    run(lambda gs: gy.scan(step, None, gs), gradients)
    assert_near(gy.variables()["o/w/v"], (spike / 2**10) ** 2)


def test_a_vanishing_square_takes_no_huge_step(run):
    w, adam = gy.Variable(f32(0, 0, 0)), gy.Adam(0.1, epsilon=1e-60)
    run(lambda g: adam.apply_gradients({w: g}), f32(1e-25, 0, 1e-10))
    assert np.abs(w).max() <= 0.1001
    assert_near(w[1:], [0, -0.1])


def test_a_clipped_step_has_the_length_of_the_limit(run):
    w, sgd = gy.Variable(f32(0, 0)), gy.SGD(1.0, clip_norm=1)
    run(lambda slopes: sgd.minimize((w * slopes).sum()), f32(3e19, 4e19))
    assert_near(w, [-0.6, -0.8])


# ---- Softmax and the losses


@pytest.mark.parametrize("gap", [12, 16.5, 18, 60])
@pytest.mark.parametrize("classes", [3, 40])
def test_a_class_that_is_all_but_certain(run, gap, classes):
    logits = np.where(np.arange(classes) == 1, 0, -gap).astype(np.float32)
    other = np.exp(-gap) / (1 + (classes - 1) * np.exp(-gap))
    loss = np.log1p((classes - 1) * np.exp(-gap))
    slopes = np.where(logits == 0, -(classes - 1) * other, other)
    for f in (
        lambda x: -gy.log_softmax(x)[1],
        lambda x: gy.cross_entropy(x[None] + 5, [1]),
        lambda x: gy.cross_entropy(x, gy.one_hot(1, classes)),
    ):
        value, gradient = run(gy.value_and_grad(f), logits)
        assert_near(value, loss)
        assert_near(gradient, slopes)
    assert_near(run(gy.logsumexp, logits), loss)
    assert_near(run(gy.grad(lambda x: gy.softmax(x)[1]), logits), -slopes * np.exp(-loss))


def test_infinite_logits_take_all_the_probability(run):
    logits = f32([INF, 0, -INF], [INF, INF, 1], [0, -INF, 0])
    p = np.array([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5]])
    assert_near(run(gy.softmax, logits), p)
    assert_near(run(lambda x: gy.exp(gy.log_softmax(x)), logits), p)
    assert_near(run(lambda x: gy.logsumexp(x, 1), logits), [INF, INF, np.log(2)])
    assert_near(run(gy.grad(lambda x: gy.logsumexp(x, 1).sum()), logits), p)
    assert np.asarray(run(gy.random_categorical, f32(0, INF, 5))) == 1
    for label, loss in (0, 2 * np.log(2)), (1, INF):
        hot = np.eye(3, dtype=np.float32)[[label] * 3]
        for targets in [label] * 3, hot:
            f = gy.value_and_grad(lambda x, y=targets: gy.cross_entropy(x, y, reduction="sum"))
            value, gradient = run(f, logits)
            assert_near(value, loss)
            assert_near(gradient, p - hot)


def test_nan_is_no_probability(run):
    for logits in f32(0, np.nan), f32(INF, np.nan), f32(-INF, -INF):
        assert np.isnan(np.asarray(run(gy.softmax, logits))).all()
    assert np.isnan(np.asarray(run(gy.logsumexp, f32(INF, np.nan))))
    assert np.isnan(np.asarray(run(gy.binary_cross_entropy, f32(np.nan), f32(0))))


def test_certain_binary_predictions(run):
    logits, labels = f32(-INF, INF, INF, -INF, 0, 40, -40, 3e38), f32(0, 1, 0, 1, 1, 1, 0, 1)
    tiny = np.exp(-40)
    each = run(lambda x: gy.binary_cross_entropy(x, labels, reduction="each"), logits)
    assert_near(each, [0, 0, INF, INF, np.log(2), tiny, tiny, 0])
    slopes = run(gy.grad(lambda x: gy.binary_cross_entropy(x, labels, reduction="sum")), logits)
    assert_near(slopes, [0, 0, 1, -1, -0.5, -tiny, tiny, 0])


def test_a_weight_of_zero_cancels_an_infinite_loss(run):
    f = gy.value_and_grad(lambda x: gy.cross_entropy(x, [0, 0], weights=[0, 2]))
    value, gradient = run(f, f32([-INF, 0], [0, 0]))
    assert_near(value, np.log(2))
    assert_near(gradient, [[0, 0], [-0.5, 0.5]])


def test_softplus_huber_and_angles(run):
    x = f32(-INF, -60, 60, 3e38, INF)
    assert_near(run(gy.softplus, x), [0, np.exp(-60), 60, 3e38, INF])
    assert_near(run(gy.grad(lambda x: gy.softplus(x).sum()), x), [0, np.exp(-60), 1, 1, 1])
    huber = gy.grad(lambda x: gy.huber(x, gy.zeros(5), reduction="sum"))
    assert_near(run(huber, x), [-1, -1, 1, 1, 1])
    for scale in 1e-25, 1e25:
        slopes = run(gy.grad(lambda p: gy.atan2(p[0], p[1])), f32(3 * scale, 4 * scale))
        assert_near(slopes, np.array([4, -3]) / 25 / scale)
