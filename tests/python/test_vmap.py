"""vmap, against calling the function on each row by itself."""

import gyre as gy
import numpy as np
import pytest

rng = np.random.default_rng(0)
modes = pytest.mark.parametrize("mode", [lambda f: f, gy.function], ids=["eager", "compiled"])


def weights(x):
    n = x.shape[0]
    return np.cos(np.arange(n * n).reshape(n, n)) / np.sqrt(n)


def trips(x):
    """From 0 to 5."""
    return gy.cast(gy.abs(x[0]) * 7, np.int64) % 6


def shrink(x, w):
    """A finished row would go on to the root of a negative number."""
    return gy.while_loop(
        lambda s: s[0] > 0,
        lambda s: (s[0] - 0.4, gy.tanh(s[1] @ weights(x) * w) * gy.sqrt(s[0])),
        (x[0], x),
    )[1]


def branch(x, w):
    def positive():
        return gy.log(x[0]) * shrink(x, w)

    return gy.cond(x[0] > 0, positive, lambda: gy.sqrt(-x[0]) * x * w)


def switch(x, w):
    table = gy.stack([x, x * w])
    branches = [lambda: table[trips(x)], lambda: table[trips(x) - 1] ** 2]
    return gy.switch_case(trips(x), branches, lambda: gy.sin(x) + w)


def nested(x, w):
    def outer(state):
        return state[0] + 1, shrink(gy.cos(state[1] * 3) + 0.2, w) + x

    return gy.while_loop(lambda s: s[0] < trips(x), outer, (0, x))[1]


def own_length(x, w):
    steps = gy.stack([x * k for k in range(1, 7)])
    last, ys = gy.scan(lambda h, a: (gy.sin(h * w + a), h), x, steps, length=trips(x))
    back = gy.fold(lambda h, y: gy.tanh(h + y), w, ys, reverse=True)
    return (
        last + back + (ys * ys).sum(0) + gy.concat([ys, steps]).max(0) + gy.concat([ys, steps])[3]
    )


def array(x, w):
    def body(state):
        i, a = state
        return i + 1, a.write(i + 1, gy.sin(a.read(i) * w) + x)

    first = gy.TensorArray(np.float64, 7).write(0, x)
    return gy.while_loop(lambda s: s[0] < trips(x), body, (0, first))[1].stack()


def growing_array(x, w):
    def body(state):
        return state[0] + 1, state[1].write(state[0], x * w * gy.cast(state[0], np.float64))

    first = gy.TensorArray(np.float64, 0, dynamic_size=True, element_shape=x.shape)
    return (gy.while_loop(lambda s: s[0] < trips(x), body, (0, first))[1].stack() ** 2).sum(0)


def history(x, w):
    def body(state):
        i, k, kept, added = state
        kept = gy.update_slice(
            gy.update_slice(kept, i, gy.sin(x * w + kept[i - 1])[None]), k, (x * x)[None]
        )
        return (
            i + 1,
            k - 1,
            kept,
            gy.scatter_add(
                gy.scatter_add(added, k, kept[i]), i, gy.log(gy.cast(k, np.float64)) * w
            ),
        )

    zeros = gy.zeros((6, x.shape[0]), np.float64)
    return gy.stack(gy.while_loop(lambda s: s[1] > 0, body, (0, trips(x), zeros, zeros))[2:])


def long_history(x, w):
    def body(state):
        k, kept = state
        return k - 1, gy.update_slice(kept, 7 * k, gy.stack([x * w, kept[7 * k + 6] + x]))

    return gy.while_loop(
        lambda s: s[0] > 0, body, (trips(x), gy.zeros((42, x.shape[0]), np.float64))
    )[1]


def shared_solve(x, w):
    return gy.solve(
        np.cos(np.arange(81.0)).reshape(9, 9) * w[0] + 9 * np.eye(9), np.arange(9.0)[:, None] * x
    )


def empty_table(x, w):
    n = trips(x)
    places = gy.arange(n)
    return gy.cond(
        n == 0, lambda: (gy.ones([2 * n], np.float64) * w[0])[places].sum() + x, lambda: x * w
    )


def array_with_a_fixed_start(x, w):
    def body(state):
        return state[0] + 1, state[1].write(state[0] + 1, state[1].read(state[0]) * x[1] + w[0])

    first = gy.TensorArray(np.float64, 0, dynamic_size=True).write(0, np.float64(1))
    return gy.while_loop(lambda s: s[0] < trips(x), body, (0, first))[1].stack().sum()


def own_slot(x, w):
    return gy.TensorArray(np.float64, 6).write(trips(x), x * w).stack()


def indexing(x, w):
    k = trips(x)
    table = x[:, None] * np.arange(8.0) + w[:, None]
    table = gy.update_slice(table, k, table[:, :2] ** 2, axis=1)
    table = gy.scatter_add(table, gy.stack([k, k, 7 - k]), table[:, 1:4], axis=1)
    shared = (w[:, None] * np.arange(8.0)).T
    return gy.slice(table, k, 2, axis=1).T + shared[k] + table[:, k] + x[gy.argsort(x)]


def algebra(x, w):
    m = weights(x) * x + gy.identity(x.shape[0], np.float64) * 4
    shared = weights(x) * w
    return gy.solve(m, x) + m @ m @ x + (shared @ m @ shared).sum(0) + gy.cumsum(x) * gy.softmax(x)


def solves_in_a_loop(x, w):
    return gy.fold(lambda h, _: gy.solve(weights(x) * h + 3 * np.eye(x.shape[0]), w), x, length=3)


def inner_vmap(x, w):
    return gy.vmap(lambda a: nested(x * a, w))(np.array([1.0, -0.5, 2.0]))


def inner_jacobian(x, w):
    return gy.jacobian(lambda a: branch(x * a[0] + a[1], w))(x[:2])


FUNCTIONS = [
    shrink, branch, switch, nested, own_length, array, growing_array, history, long_history,
    shared_solve, empty_table, array_with_a_fixed_start, own_slot, indexing, algebra,
    solves_in_a_loop, inner_vmap, inner_jacobian,
]  # fmt: skip
ROW_BY_ROW = [own_slot]


def close(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-10)


def is_vectorised(f, *args):
    """Whether no loop is left that has a trip for each of the rows."""
    return f"below {len(args[0])}\n" not in f.text(*args)


@pytest.mark.parametrize("width", [3, 48], ids=["lanes", "wide"])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_values_and_gradients(f, width):
    def loss(x, w):
        return gy.sin(f(x, w)).sum()

    def total(xs, w):
        return gy.sin(gy.vmap(f, (0, None))(xs, w)).sum()

    xs, w = rng.normal(size=(37, width)), rng.normal(size=width)
    alone = gy.function(lambda x, w: (f(x, w), *gy.grad(loss, (0, 1))(x, w)))
    ys, by_x, by_w = (np.stack(c) for c in zip(*[map(np.asarray, alone(x, w)) for x in xs]))

    mapped = gy.function(gy.vmap(f, (0, None)))
    close(mapped(xs, w), ys)
    assert is_vectorised(mapped, xs, w) == (f not in ROW_BY_ROW)
    inside = gy.function(gy.vmap(gy.grad(loss, (0, 1)), (0, None)))
    close(inside(xs, w), (by_x, by_w))
    assert is_vectorised(inside, xs, w) == (f not in ROW_BY_ROW)
    outside = gy.function(gy.grad(total, (0, 1)), varying={0: 0})
    for n in (0, 1, 37):
        close(outside(xs[:n], w)[0], by_x[:n])
        close(outside(xs[:n], w)[1], by_w[:n].sum(0))
    close(gy.grad(total, 1)(xs[:3], w), by_w[:3].sum(0))


def test_the_cores_change_no_bit():
    xs, w = rng.normal(size=(1500, 3)), rng.normal(size=3)
    found = []
    for threads in (1, 3):
        with gy.Context(threads=threads):
            f = gy.grad(lambda xs, w: gy.vmap(nested, (0, None))(xs, w).sum(), (0, 1))
            found.append([np.asarray(x).tobytes() for x in gy.function(f)(xs, w)])
    assert found[0] == found[1]


@modes
def test_axes(mode):
    a, b = rng.normal(size=(2, 5, 3)), rng.normal(size=(3, 5))

    def f(p, scale, name, *, shift):
        return {name: p["a"] @ p["b"] * scale + shift, "same": p["c"] * 2, "nothing": None}

    mapped = gy.vmap(
        f, ({"c": None, "b": -1, "a": 1}, None, None), {"y": 1, "same": None, "nothing": 0}
    )
    found = mode(lambda a, b: mapped({"a": a, "b": b, "c": b}, 2, "y", shift=b[0]))(a, b)
    close(found["y"], np.einsum("irk,kr->ir", a, b) * 2 + b[0])
    close(found["same"], b * 2)
    assert found["nothing"] is None


def test_gradients_by_variables_for_each_example():
    table, w = gy.Variable(rng.normal(size=(9, 40))), gy.Variable(rng.normal(size=(40, 40)) / 6)
    words = rng.integers(0, 9, (6, 5))

    def loss(variables, row):
        return gy.fold(lambda h, i: gy.tanh(h @ w + table[i]), gy.zeros(40, np.float64), row).sum()

    alone = [[*map(np.asarray, gy.grad(loss)((table, w), row))] for row in words]
    each = gy.function(lambda rows: gy.vmap(gy.grad(loss), (None, 0))((table, w), rows))(words)
    summed = gy.function(
        lambda rows: gy.grad(lambda v: gy.vmap(loss, (None, 0))(v, rows).sum())((table, w))
    )(words)
    for i in range(2):
        close(each[i], [g[i] for g in alone])
        close(np.asarray(summed[i]), sum(g[i] for g in alone))


@modes
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda k: gy.gather(np.arange(30.0), k), "index 30 is out of range for size 30"),
        (lambda k: gy.slice(np.arange(31.0), k, 2), "2 entries from 30 on"),
        (lambda k: gy.check(k < 30, "too large"), "too large"),
        (lambda k: gy.zeros([29 - k]).sum(), "a size cannot be -1"),
        (lambda k: gy.ensure_shape(gy.zeros([k // 30]), [0]).sum(), r"\[1\] where \[0\]"),
    ],
)
def test_an_error_names_its_row_unless_that_row_sits_out(mode, f, message):
    rows = np.arange(31)
    with pytest.raises(gy.Error, match=f"{message}.*at trip 30$"):
        mode(gy.vmap(f))(rows)
    mode(gy.vmap(lambda k: gy.cond(k < 30, lambda: f(k), lambda: f(k * 0))))(rows)


def test_each_row_has_its_own_draws():
    def walk(limit):
        steps = gy.while_loop(
            lambda s: s[0] < limit,
            lambda s: (s[0] + 1, s[1] + gy.random_normal(2)),
            (0, gy.zeros(2)),
        )
        return gy.concat([steps[1], gy.random_uniform(1)])

    def walks(mode, limits):
        with gy.Context(seed=3):
            f = mode(gy.vmap(walk))
            return np.stack([np.asarray(f(limits)), np.asarray(f(limits))])

    limits = np.arange(40) % 4 + 1
    found = walks(gy.function, limits)
    np.testing.assert_allclose(found, walks(lambda f: f, limits), atol=1e-5)
    assert len(np.unique(found)) == found.size
    assert (walks(gy.function, np.append(limits[:-1], 9))[0, :-1] == found[0, :-1]).all()
    many = walks(gy.function, np.full(20000, 4))
    assert (
        abs(many[..., :2].var() - 4) < 0.1
        and abs(np.corrcoef(many[0, 1:, 2], many[0, :-1, 2])[0, 1]) < 0.03
    )


@modes
def test_rows_with_effects_take_turns(mode):
    total, seen = gy.Variable(np.int64(0)), []

    def f(k):
        total.assign(total * 10 + k)
        gy.host_call(seen.append, k)
        return total + 0

    assert np.asarray(mode(gy.vmap(f))(np.array([1, 2, 3]))).tolist() == [1, 12, 123]
    assert seen == [1, 2, 3]


@modes
def test_custom_gradients(mode):
    def f(x):
        return gy.custom_gradient(x, x * x, lambda x, y, dy: dy * gy.cos(x))

    xs = rng.normal(size=(20, 2))
    close(mode(gy.grad(lambda xs: gy.vmap(f)(xs).sum()))(xs), np.cos(xs))


@modes
def test_misuse(mode):
    x = np.ones((2, 3)).cumsum(0)
    for f, message in [
        (gy.vmap(gy.add, (0, 1)), "first size differs"),
        (gy.vmap(gy.add, (0, 2)), "no axis 2"),
        (gy.vmap(gy.add, (0, 0, 0)), "in_axes has the items"),
        (gy.vmap(gy.add, None), "no argument is mapped"),
        (gy.vmap(gy.add, 0, (0, 0)), "out_axes has the items"),
        (gy.vmap(gy.add, 0, 2), "axis 2 is out of range"),
        (gy.vmap(gy.add, 0, None), "differs between the rows"),
    ]:
        with pytest.raises(gy.InvalidError, match=message):
            mode(f)(x, x)


@modes
def test_the_rows_may_order_their_keys_as_they_like(mode):
    def f(r):
        return gy.cond(r > 0, lambda: {"a": r, "b/": r * 100}, lambda: {"b/": r * 100, "a": r})

    found = mode(gy.vmap(f))(np.array([2.0, -1.0]))
    close(found["a"], [2, -1])
    close(found["b/"], [200, -100])
    with pytest.raises(gy.InvalidError):
        mode(gy.vmap(lambda r: gy.cond(r > 0, lambda: {"a": r}, lambda: {"z": r})))(
            np.array([2.0, -1.0])
        )


@pytest.mark.parametrize(
    "draw",
    [gy.random_gamma, gy.random_poisson, lambda r: gy.random_integers(0, gy.cast(r, np.int64))],
)
def test_a_draw_checks_only_the_rows_that_make_it(draw):
    def draws(mode):
        with gy.Context(seed=1):
            f = gy.vmap(lambda r: gy.cond(r > 0, lambda: gy.cast(draw(r), np.float64), lambda: r))
            return mode(f)(np.array([-2.0, 20.0, -1.0, 9.0]))

    close(draws(gy.function), draws(lambda f: f))


def test_check_numerics_sees_each_row_alone():
    f = gy.function(gy.vmap(gy.cumsum), check_numerics=True)
    with pytest.raises(gy.CheckError, match="at trip 1"):
        f(np.array([[-np.inf, 1], [1e308, 1e308]]))
