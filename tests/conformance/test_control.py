"""Loops, branches, TensorArrays and IndexedSlices, against those of TensorFlow's graphs.

Each program is written once, over a namespace `m` that stands for either library.
"""

from functools import partial
from types import SimpleNamespace

import gyre as gy
import numpy as np
import pytest
import tensorflow as tf
from against_tensorflow import compare, dense
from agreement import FLOATS, MODES, assert_agree, integers, normal, run


def their_while(cond, body, init, maximum_iterations=None, shape_invariants=None):
    shapes = shape_invariants and [tf.TensorShape(shape_invariants[""])]
    return tf.while_loop(
        cond, lambda state: [body(state)], [init], shapes, maximum_iterations=maximum_iterations
    )[0]


def their_scan(f, init, xs, reverse=False):
    first = tf.nest.map_structure(lambda x: x[0], xs)
    carries, ys = tf.scan(
        lambda state, x: f(state[0], x), xs, (init, f(init, first)[1]), reverse=reverse
    )
    return carries[0 if reverse else -1], ys


def their_slices(values, indices, rows=None):
    shape = rows and tf.constant([rows, *values.shape[1:]], tf.int64)
    return tf.IndexedSlices(values, indices, shape)


def their_custom_gradient(x, y, backward):
    return tf.custom_gradient(lambda x: (tf.stop_gradient(y), lambda dy: backward(x, y, dy)))(x)


TF = SimpleNamespace(
    while_loop=their_while,
    scan=their_scan,
    map=tf.map_fn,
    fold=lambda f, init, xs, reverse: (tf.foldr if reverse else tf.foldl)(f, xs, init),
    cond=tf.cond,
    switch_case=tf.switch_case,
    TensorArray=partial(tf.TensorArray, clear_after_read=False),
    IndexedSlices=their_slices,
    custom_gradient=their_custom_gradient,
    sum=tf.reduce_sum,
    **{name: getattr(tf, name) for name in "cast concat constant gather round sin tanh".split()},
)


def agree(program, *args, **how):
    compare(partial(program, gy), partial(program, TF), *args, graph=True, **how)


def both_refuse(program, *args, modes=MODES, match=None):
    with pytest.raises((AssertionError, TypeError, ValueError, tf.errors.OpError)):
        tf.function(partial(program, TF), autograph=False)(*map(tf.constant, args))
    for mode in modes:
        with pytest.raises((gy.InvalidError, gy.OutOfRangeError), match=match):
            run(mode, partial(program, gy), *args)


X, W, XS = normal(3, 4), normal(4, 4) / 2, normal(5, 3, 4)
TABLE, IDS = normal(6, 4), np.array([[1, 4, 1], [0, 1, 5], [4, 4, 2]])
ZERO, ONE = np.int32(0), np.int32(1)
TRIPS = [ZERO, ONE, np.int32(3)]
BOTH = [True, False]
COMPILED = ["compiled", "varying"]  # an eager trace sees only the bodies and branches that run


def repeat(m, trips, body, init):
    """`init = body(i, init)` for each i below `trips`."""
    return m.while_loop(lambda s: s[0] < trips, lambda s: (s[0] + 1, body(*s)), (ZERO, init))[1]


# ---- Loops


@pytest.mark.parametrize("dtype", FLOATS)
def test_while_loop_with_a_capture(dtype):
    def program(m, x, w, trips):
        return repeat(m, trips, lambda i, h: m.tanh(h @ w) + m.cast(i, h.dtype), x)

    agree(program, X, W, dtype=dtype, order=2, each=TRIPS)


def test_while_loop_until_the_data_or_the_limit_stops_it():
    def program(m, x, rate, limit):
        return m.while_loop(lambda h: m.sum(h * h) < 200, lambda h: h * rate + m.sin(h), x, limit)

    agree(program, X, 1.2, each=np.int32([-1, 0, 2, 100]))


def test_while_loop_over_a_nest_with_constant_swapped_and_overwritten_leaves():
    def program(m, x, w, unused):
        def body(i, s):
            a, b = s["pair"]
            return {"pair": (b, m.tanh(a @ s["w"])), "w": s["w"], "last": a * b, "odd": ~s["odd"]}

        init = {"pair": (x, x * 2), "w": w, "last": x, "odd": m.constant(False)}
        return repeat(m, 3, body, init)

    agree(program, X, W, XS, order=2)


def test_while_loop_with_a_predicate_of_size_one():
    agree(lambda m, x: m.while_loop(lambda h: h < 9, lambda h: h * h, x), [[1.2]])


def test_while_loop_whose_state_grows():
    def program(m, x, w):
        return m.while_loop(
            lambda h: m.sum(h * 0 + 1) < 40,
            lambda h: m.concat([h, m.tanh(h @ w)], 0),
            x,
            shape_invariants={"": (None, 4)},
        )

    agree(program, X, W)


def test_nested_loops_and_branches():
    def program(m, x, w, trips):
        def inner(j, h):
            return m.cond(m.sum(h) > 0, lambda: m.tanh(h @ w) - 1, lambda: m.sin(h) * x + 1)

        return repeat(m, trips, lambda i, h: repeat(m, i, inner, h) * 1.1, x)

    agree(program, X, W, each=TRIPS)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_map_and_fold(reverse):
    def program(m, x, w, xs):
        return (
            m.scan(lambda h, x: (m.tanh(h @ w + x), h * x), x, xs, reverse),
            m.map(lambda row: m.sin(row @ w), xs),
            m.fold(lambda h, row: m.tanh(h @ w) * row, x, xs, reverse),
        )

    agree(program, X, W, XS)


def test_gradient_memory_changes_nothing():
    def program(while_loop, m, x, w):
        return while_loop(lambda s: s[0] < 40, lambda s: (s[0] + 1, m.sin(s[1] @ w) + x), (ZERO, x))

    ours = partial(program, partial(gy.while_loop, gradient_memory=1500), gy)
    compare(ours, partial(program, their_while, TF), X, W, graph=True)


def test_a_variable_is_captured_by_reference():
    def program(m, v, x):
        before = v * 1
        total = repeat(m, 3, lambda i, total: total + v.assign(v * x) + before, x)
        return total, v * 1

    expected = tf.function(partial(program, TF), autograph=False)(
        tf.Variable(X), tf.constant(XS[0])
    )
    for mode in MODES:
        assert_agree(run(mode, partial(program, gy), gy.Variable(X), XS[0]), expected, mode)


def test_custom_gradient():
    def program(m, x):
        return m.sin(m.custom_gradient(x, m.round(x), lambda x, y, dy: dy * (x - y)))

    compare(partial(program, gy), partial(program, TF), X)


@pytest.mark.parametrize(
    "body",
    [
        lambda m, h: (h, h),
        lambda m, h: m.cast(h, np.float32),
        lambda m, h: m.concat([h, h], 0),
        lambda m, h: h[0],
    ],
    ids=["structure", "type", "size", "rank"],
)
def test_a_body_must_give_what_it_got(body):
    both_refuse(lambda m, x: repeat(m, 2, lambda i, h: body(m, h), x), X, modes=["compiled"])


def test_a_predicate_must_be_one_bool():
    both_refuse(lambda m, x: m.while_loop(lambda h: h < 0, lambda h: h + 1, x), X)


# ---- Branches


@pytest.mark.parametrize("dtype", FLOATS)
def test_cond(dtype):
    def program(m, x, w, only_true, pred):
        return m.cond(
            pred,
            lambda: {"a": m.tanh(x @ w) * only_true, "b": (x, None, ONE)},
            lambda: {"a": x * x, "b": (m.sin(w[:3]), None, ZERO)},
        )

    agree(program, X, W, XS[0], dtype=dtype, order=2, each=BOTH)


def test_cond_with_sizes_that_differ():
    agree(lambda m, x, w, pred: m.sin(m.cond(pred, lambda: x @ w, lambda: w * w)), X, W, each=BOTH)


def test_the_branch_not_taken_gives_no_nan_and_no_error():
    def program(m, x, at):
        return m.cond(at < 3, lambda: m.gather(x, at) / 0, lambda: x[0] * x[1])

    agree(program, X, np.int32(7))


def test_cond_rows_is_a_cond_for_each_row():
    def root(x):
        return x**0.5

    def theirs(x):
        return tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: root(row), lambda: row * row), x)

    rows = np.abs(TABLE) * np.array([1, -1, -1, 1, 0, 1])[:, None]
    compare(lambda x: gy.cond_rows(x[:, 0] > 0, root, lambda x: x * x, x), theirs, rows, graph=True)


@pytest.mark.parametrize("has_default", [False, True])
def test_switch_case(has_default):
    def program(m, x, w, index):
        branches = {2: lambda: x * x, 0: lambda: m.tanh(x @ w), 1: lambda: w[:3]}
        return m.switch_case(index, branches, (lambda: m.sin(x)) if has_default else None)

    agree(program, X, W, order=2, each=np.int32([-1, 0, 1, 2, 3]))


def test_switch_case_in_a_loop():
    def program(m, x, w, indices):
        def body(i, h):
            return m.switch_case(indices[i], [lambda: h @ w, lambda: m.sin(h), lambda: h * x])

        return repeat(m, 6, body, x)

    agree(program, X, W, np.int32([2, 0, 1, 9, 0, -4]))


@pytest.mark.parametrize(
    "other",
    [
        lambda m, x: [x, x],
        lambda m, x: (x,),
        lambda m, x: (x, None),
        lambda m, x: (x, m.cast(x, np.float32)),
        lambda m, x: (x, m.IndexedSlices(x, m.constant(IDS[0]), 6)),
    ],
    ids=["list", "length", "none", "type", "slices"],
)
def test_branches_must_agree(other):
    def program(m, pred, x):
        return m.cond(pred, lambda: (x, x), lambda: other(m, x))

    both_refuse(program, np.True_, X, modes=COMPILED)


def test_switch_case_needs_every_key():
    both_refuse(lambda m, i: m.switch_case(i, {0: lambda: i, 2: lambda: i}), ZERO)


# ---- TensorArrays


@pytest.mark.parametrize("dtype", FLOATS)
def test_array_writes_overwrites_and_reads(dtype):
    def program(m, x, y):
        old = m.TensorArray(dtype, 4).write(0, x).write(2, x * y)
        new = old.write(0, m.sin(y) * old.read(0))
        return new.stack(), new.read(2) * new.read(2), new.read(3), m.cast(new.size(), np.int32)

    agree(program, X, XS[0], dtype=dtype, order=2)


def test_array_unstack_scatter_gather_and_concat():
    def program(m, xs, at):
        array = m.TensorArray(xs.dtype, 5).unstack(xs).scatter(at, m.sin(xs[:2]))
        return array.gather(np.int32([4, 1, 0])), array.concat(), array.stack()

    agree(program, XS, np.int32([3, 1]))


def test_array_of_ragged_elements():
    def program(m, x, w):
        array = m.TensorArray(x.dtype, 2, element_shape=(None, 4), infer_shape=False)
        return m.sin(array.write(0, x).write(1, w).concat())

    agree(program, X, W)


@pytest.mark.parametrize("dynamic", [False, True])
def test_array_as_a_loop_variable(dynamic):
    def program(m, x, w, trips):
        def body(i, array):
            return array.write(i + 1, m.tanh(array.read(i) @ w) + array.read(i // 2))

        array = m.TensorArray(x.dtype, 1 if dynamic else 5, dynamic_size=dynamic).write(0, x)
        return repeat(m, trips, body, array).stack()

    agree(program, X, W, each=TRIPS)


def test_array_as_the_result_of_a_branch():
    def program(m, x, pred):
        array = m.TensorArray(x.dtype, 3).write(0, x)
        return m.cond(pred, lambda: array.write(2, x * x), lambda: array.write(0, m.sin(x))).stack()

    agree(program, X, each=BOTH)


def test_a_write_past_the_end_grows_a_dynamic_array():
    def program(m, x, at):
        return m.TensorArray(x.dtype, 0, dynamic_size=True).write(at, x).stack()

    agree(program, X, np.int32(3), order=0)


@pytest.mark.parametrize(
    "use",
    [
        lambda array, x, n: array.write(0, x).read(n),
        lambda array, x, n: array.write(n, x).stack(),
        lambda array, x, n: array.write(0, x).write(1, x[:1]).stack(),
        lambda array, x, n: array.write(0, n).stack(),
        lambda array, x, n: array.read(0),
        lambda array, x, n: array.stack(),
    ],
    ids=["read", "write", "shape", "type", "shapeless read", "shapeless stack"],
)
def test_array_errors(use):
    both_refuse(lambda m, x, n: use(m.TensorArray(x.dtype, 2), x, n), X, np.int32(2))


# ---- IndexedSlices


def parts(slices):
    assert isinstance(slices, gy.IndexedSlices | tf.IndexedSlices)
    return slices.values, slices.indices


def test_slices_add_up_when_made_dense():
    agree(lambda m, x, at: m.sin(dense(m.IndexedSlices(x, at, 6))), X, IDS[0], order=2)
    both_refuse(lambda m, x, at: dense(m.IndexedSlices(x, at)), X, IDS[0])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_slices_as_the_result_of_a_branch(index_type):
    def program(m, x, a, b, pred):
        return parts(
            m.cond(pred, lambda: m.IndexedSlices(x * x, a, 6), lambda: m.IndexedSlices(x[:2], b, 6))
        )

    modes = MODES if index_type == np.int32 else COMPILED
    agree(
        program, X, IDS[0].astype(np.int32), IDS[1, :2].astype(index_type), each=BOTH, modes=modes
    )


def test_slices_as_a_loop_variable():
    def program(m, x, at, trips):
        def body(i, slices):
            return m.IndexedSlices(m.sin(slices.values), (slices.indices + 1) % 6, 6)

        return parts(repeat(m, trips, body, m.IndexedSlices(x, at, 6)))

    agree(program, X, IDS[0], each=TRIPS)


def test_an_error_about_slices_names_the_same_position():
    def program(m, pred, x):
        sparse = m.IndexedSlices(x, m.constant(IDS[0]), 6)
        return m.cond(pred, lambda: (None, x, sparse), lambda: (None, x, x))

    with pytest.raises(TypeError, match="tf.cond 2-th outputs"):
        tf.function(partial(program, TF), autograph=False)(tf.constant(True), tf.constant(X))
    both_refuse(program, np.True_, X, modes=COMPILED, match="cond: at position 2")


def their_gradient(loss, *args):
    @tf.function(autograph=False)
    def gradient(table, *rest):
        return tf.gradients(loss(TF, table, *rest), table)[0]

    return gradient(*map(tf.constant, args))


def our_gradient(mode, loss, *args):
    return run(mode, lambda table, *rest: gy.gradients(loss(gy, table, *rest), table), *args)


def looked_up(m, table, ids):
    return m.sum(m.sin(m.gather(table, ids)))


def one_branch(m, table, ids, other):
    return m.cond(ids[0, 0] == 1, lambda: looked_up(m, table, ids), other)


GRADIENTS = {
    "a gather": (looked_up, True),
    "two gathers": (lambda m, t, ids: looked_up(m, t, ids[0]) * looked_up(m, t, ids[1:]), True),
    "a gather and a dense use": (lambda m, t, ids: looked_up(m, t, ids) + m.sum(t * t), False),
    "both branches": (
        lambda m, t, ids: one_branch(m, t, ids, lambda: looked_up(m, t, ids[1])),
        True,
    ),
    "beside a dense branch": (lambda m, t, ids: one_branch(m, t, ids, lambda: m.sum(t * t)), True),
}


@pytest.mark.parametrize("ids", [IDS, integers(2, 6, 3, 3)], ids=["true", "false"])
@pytest.mark.parametrize("name", GRADIENTS)
def test_which_gradients_are_sparse(name, ids):
    loss, is_sparse = GRADIENTS[name]
    expected = their_gradient(loss, TABLE, ids)
    assert isinstance(expected, tf.IndexedSlices) == is_sparse
    for mode in MODES:
        found = our_gradient(mode, loss, TABLE, ids)
        assert_agree(dense(found), dense(expected), mode)
        if mode != "eager" or "dense branch" not in name:
            assert isinstance(found, gy.IndexedSlices) == is_sparse
            if is_sparse:  # repeats are kept
                assert sorted(found.indices.tolist()) == sorted(expected.indices.numpy())


@pytest.mark.parametrize("trips", TRIPS)
def test_a_table_gathered_in_a_loop_keeps_a_sparse_gradient_only_in_gyre(trips):
    def loss(m, table, ids, trips):
        return repeat(m, trips, lambda i, s: m.sin(s) + looked_up(m, table, ids[i]), np.float64(0))

    expected = their_gradient(loss, TABLE, IDS, trips)
    assert isinstance(expected, tf.Tensor)
    for mode in MODES if trips else COMPILED:
        found = our_gradient(mode, loss, TABLE, IDS, trips)
        assert sorted(found.indices.tolist()) == sorted(IDS[:trips].ravel())
        assert_agree(dense(found), expected, mode)


def test_what_is_not_connected_has_no_gradient():
    def loss(m, unused, x):
        return m.sum(repeat(m, 2, lambda i, h: m.sin(h), x))

    assert their_gradient(loss, W, X) is None
    assert [our_gradient(mode, loss, W, X) for mode in MODES] == [None] * len(MODES)
