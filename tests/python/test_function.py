"""Compiled functions, variables and errors."""

import collections
import copy
import dataclasses
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, normal

Pair = collections.namedtuple("Pair", "a b")


def counted(f, **settings):
    """The compiled function, and a list with an entry for each time that it is traced."""
    traces = []

    def noted(x, y=None):
        traces.append(None)
        return f(x, y)

    return gy.function(noted, **settings), traces


def test_it_compiles_once_for_each_shape_and_numbers_are_inputs():
    f, traces = counted(lambda x, y: x * y)
    for size, factor in (2, 1.0), (2, 5.0), (3, 2.0), (2, 7.0):
        assert_same(f(np.ones(size), factor), np.full(size, factor))
    assert len(traces) == 2
    assert_same(f(np.ones(2, "f4"), 3.0), np.float32([3, 3]))
    assert len(traces) == 3


@pytest.mark.parametrize("varying", [(0, 1), {"x": [0, -2], 1: 0}, {0: (0, 1), "y": 0}])
def test_varying_axes_share_one_program(varying):
    f, traces = counted(lambda x, y: (x.sum(1) + y[:, None]) / x.shape[0], varying=varying)
    for rows, steps in (2, 3), (5, 1), (1, 0):
        x, y = normal(rows, steps, 4), normal(rows)
        assert_same(f(x, y), (x.sum(1) + y[:, None]) / rows)
    assert len(traces) == 1
    with pytest.raises(gy.InvalidError):
        f(normal(2, 3, 4), normal(3))


@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_static_floats_count_by_their_bits(kind):
    f, traces = counted(lambda x, y: x / y, static="y")
    found = [f(1.0, kind(y)).item() for y in ("0", "-0", "nan", "nan", "0.25")]
    np.testing.assert_equal(found, [np.inf, -np.inf, np.nan, np.nan, 4])
    assert len(traces) == 4


def test_static_arguments_stay_pythons():
    f, traces = counted(lambda x, y: x + y if y > 1 else x, static="y")
    assert [f(1, 2).item(), f(5, 2).item(), f(5, 0).item(), f(5, y=3).item()] == [3, 7, 5, 8]
    assert len(traces) == 3
    g = gy.function(lambda x, how, after: after(getattr(gy, how)(x)))
    assert [g([1, 2], "sum", gy.neg).item(), g([1, 2], "max", gy.neg).item()] == [-3, -2]
    with pytest.raises(TypeError, match="hashable"):
        g([1], {"sum"}, gy.neg)
    with pytest.raises(gy.InvalidError, match="no argument 'z'"):
        counted(None, static="z")
    with pytest.raises(TypeError, match="no option 'vary'"):
        counted(None, vary=0)


def test_nests_keep_their_containers(run):
    nest = {"z": Pair(1.0, [np.ones(2), None]), 3: (), "a/b": "text"}
    result = run(lambda x: x, nest)
    assert list(result) == list(nest) and (result[3], result["a/b"]) == ((), "text")
    assert isinstance(result["z"], Pair) and result["z"].b[1:] == [None]


def test_captures_are_copied_and_results_are_never_overwritten():
    captured = np.ones(3)
    f = gy.function(lambda x: x + captured)
    first = f(np.zeros(3))
    captured[:] = 9
    assert_same(f(first), np.full(3, 2.0))
    assert_same(first, np.ones(3))


def test_a_method_has_programs_for_each_instance():
    class Counter:
        def __init__(self, start):
            self.total = gy.Variable(start)

        @gy.function(static="n")
        def add(self, n):
            return self.total.assign_add(len(range(n)))

    a, b = Counter(0), Counter(10)
    assert [a.add(1).item(), b.add(1).item(), a.add(2).item()] == [1, 11, 3]


@gy.function
def doubled(x):
    return 2 * x


class Scaler:
    def __init__(self, factor):
        self.factor = factor
        self.repeated = gy.function(self._repeated, static="times")

    @gy.function
    def once(self, x):
        return self.factor * x

    def _repeated(self, x, times):
        return x * self.factor ** len(range(times))


def pickled(x):
    return pickle.loads(pickle.dumps(x))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, pickled])
def test_a_copy_of_an_instance_compiles_its_own_programs(clone):
    original = Scaler(2)
    assert (original.once(1), original.repeated(1, 2), doubled(1)) == (2, 4, 2)
    twin = clone(original)
    twin.factor = 3
    assert (twin.once(1), original.once(1), clone(original.once)(1)) == (3, 2, 2)
    assert twin.repeated(1, 2) == (4 if clone is copy.copy else 9)
    assert clone(doubled) is doubled


def test_one_function_serves_many_threads(context):
    f = gy.function(lambda x: gy.fold(lambda c, _: c + x, 0, length=20_000))

    def work(x):
        with context:
            return [f(x).item(), (gy.constant(x) * 20_000).item()]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [[20_000 * x] * 2 for x in range(40)]


def test_the_program_can_be_printed():
    f = gy.function(gy.tanh)
    assert "tanh" in f.text(1.0) and f.graphviz(1.0).startswith("digraph")


# ---- Variables


def test_a_variable_is_read_at_each_call(run):
    v = gy.Variable([1.0, 2.0])
    before = v.read()
    assert_same(run(lambda w: w.assign_add([1, 1]) + v, v), np.float32([4, 6]))
    v.assign_sub(1)
    assert_same(v, np.float32([1, 2]))
    v.bound(high=2.5)
    v.update([1, 1])
    assert_same(v, np.float32([2, 2.5]))
    assert_same(before, np.float32([1, 2]))


def test_a_failed_call_changes_no_variable(run):
    v = gy.Variable(1)

    def f(ok):
        v.assign_add(1)
        gy.check(ok, "not today")

    with pytest.raises(gy.CheckError, match="not today"):
        run(f, False)
    run(f, True)
    assert v.item() == 2


def test_parameters_are_named_by_their_scopes(run):
    def f(x):
        with gy.scope("inner"):
            y = (
                x
                * gy.parameter("w", (), 3)
                * gy.parameter("k", 1, gy.Initializer("constant", 2, frozen=True))
            )
        assert list(gy.trainable()) == ["outer/inner/w"]
        return y

    with gy.scope("outer"):
        assert run(f, 1.0).tolist() == [6]
    assert gy.variables()["outer/inner/k"].frozen
    with pytest.raises(gy.InvalidError, match="exists already"):
        gy.Variable(0, name="outer/inner/w")


def test_variables_belong_to_their_context():
    with gy.Context(seed=0):
        other = gy.Variable(2.0, name="v")
    gy.Variable(5.0, name="v")
    assert (other * other).item() == 4
    for f in lambda: gy.function(gy.neg)(other), gy.function(lambda: -other):
        with pytest.raises(gy.InvalidError, match="another context"):
            f()
    with pytest.raises(gy.InvalidError, match="gy.parameter"):
        gy.function(lambda: gy.Variable(0))()
    with pytest.raises(gy.InvalidError, match="tpu"):
        gy.Context(device="tpu")


def test_training_mode_belongs_to_the_outermost_function(run):
    def f(x):
        return gy.dropout(x, 0.5)

    assert set(run(f, np.ones(99), training=True).tolist()) == {0, 2}
    assert set(run(f, np.ones(99)).tolist()) == {1}
    with pytest.raises(gy.InvalidError, match="training=True"):
        run(gy.function(f, training=True), np.ones(9))


# ---- Errors


def test_a_tracing_error_points_to_the_users_line(run):
    def body(x):
        return x @ np.ones((5, 2))

    with pytest.raises(gy.InvalidError, match="matmul") as caught:
        run(lambda x: gy.while_loop(lambda x: True, body, x), np.ones((2, 3)))
    lines = [frame.line for frame in traceback.extract_tb(caught.value.__traceback__)]
    assert "return x @ np.ones((5, 2))" in lines


@pytest.mark.parametrize(
    "fails",
    [
        lambda x, i: gy.gather(x, i),
        lambda x, i: x[i],
        lambda x, i: gy.slice(x, i, 1),
        lambda x, i: gy.check(i < 2),
        lambda x, i: gy.embedding(i, "table", 3, 2),
        lambda x, i: gy.TensorArray("f8", 3, element_shape=()).read(i),
        lambda x, i: gy.log(x - 5),
        lambda x, i: i // (i - 7),
    ],
)
def test_an_error_in_a_compiled_run_names_the_users_line(fails):
    with pytest.raises(gy.Error, match=f"test_function.py:{fails.__code__.co_firstlineno}: "):
        gy.function(fails, check_numerics=True)(np.ones(3), 7)


@pytest.mark.parametrize("use", [bool, float, int, np.asarray, range, lambda x: 1 if x > 0 else 2])
def test_a_traced_value_in_python_says_what_to_use(use):
    with pytest.raises(gy.TracedValueError, match="gy.cond and gy.while_loop"):
        gy.function(use)(1)


def test_an_escaped_tensor_is_an_error_and_never_a_lost_gradient(run):
    seen = []

    def f(x):
        gy.cond(True, lambda: seen.append(x * 2), lambda: None)
        return seen[-1] * x

    with pytest.raises(gy.InvalidError, match="escaped"):
        run(gy.grad(f), 1.0)
    gy.function(seen.append)(1.0)
    with pytest.raises(gy.TracedValueError, match="escaped"):
        seen[-1] + 1
    assert "escaped" in repr(seen[-1])


class Mine(BaseException):
    pass


@pytest.mark.parametrize(
    "call",
    [
        lambda f: gy.while_loop(f, f, 0),
        lambda f: gy.scan(lambda c, x: gy.cond(True, f, f), 0, [1]),
        lambda f: gy.host_call(f, 1),
        lambda f: gy.grad(lambda x: gy.custom_gradient(x, x, f))(1.0),
        lambda f: gy.dynamic_rnn(gy.stacked_cell([f]), np.ones((1, 1, 1)), (0,)),
        lambda f: gy.dynamic_rnn(gy.gru_cell("g", 2, activation=f), np.ones((1, 1, 1))),
        lambda f: gy.SGD(1, schedule=f).learning_rate(),
    ],
)
def test_an_exception_in_a_callback_comes_through_unchanged(run, call, capfd):
    mine = Mine()

    def fail(*args):
        raise mine

    with pytest.raises(Mine) as caught:
        run(lambda: call(fail))
    assert caught.value is mine and caught.traceback[-1].name == "fail"
    assert capfd.readouterr() == ("", "")
    assert_close(run(gy.neg, 1.0), -1)


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
ALIKE = [
    *(GRID, GRID[:1], GRID[:, :2].copy(), GRID[0], GRID[:, ::-1], np.asfortranarray(GRID)),
    *(GRID.astype(">f4"), GRID.astype(np.int32), np.ma.array(GRID), GRID.tolist()),
    np.frombuffer(b"." + GRID.tobytes(), np.float32, offset=1).reshape(2, 3),
    *(1.0, 2.0, 1, True, np.array(1.0), np.float64(1), None, "a", "b"),
    *((GRID, 1.0), [GRID, 1.0], Pair(GRID, 1.0), (1.0, 1.0), [1.0, 1.0], (GRID,), (), {}),
    *({"a": GRID, "b": -GRID}, {"b": GRID, "a": -GRID}, {"a": GRID}, {"c": GRID}),
    collections.OrderedDict(a=GRID),
]


@pytest.mark.parametrize("varying", [(), 0])
def test_no_call_is_mistaken_for_the_one_before(varying):
    """Each follows each, and must give what it gives to a function that is new."""

    def echo(x):
        return x, repr(x), str(getattr(x, "_literal", None))

    arguments = [*ALIKE, gy.constant(GRID), gy.constant(1.0, np.float64), gy.neg(1.0)]
    arguments.append([gy.neg(1.0), 1.0])
    expected = [repr(gy.function(echo, varying=varying)(x)) for x in arguments]
    f = gy.function(echo, varying=varying)
    for before in arguments:
        for x, result in zip(arguments, expected):
            f(before)
            assert repr(f(x)) == result


def test_numpy_scalars_keep_their_values_and_types_from_call_to_call():
    same = gy.function(lambda x: x)
    for kind in np.float32, np.float64, np.int32, np.int64, np.uint8, np.bool_:
        for value in map(kind, (0, 1, 0)):
            assert (same(value).dtype, same(value).item()) == (kind, value)


def test_nor_are_its_keywords_scopes_or_static_values():
    f = gy.function(lambda a=0.0, b=0.0, n=1: (a - b) * n + gy.parameter("p", ()), static="n")
    assert [float(f(**how)) for how in ({"a": 1.0}, {"b": 1.0}, {"a": 1.0})] == [1, -1, 1]
    assert [float(f(1.0, n=n)) for n in (2, 3, 0.5, 0.25)] == [2, 3, 0.5, 0.25]
    with gy.scope("inner"):
        gy.parameter("p", (), 10)
    assert float(f(1.0)) == 1
    with gy.scope("inner"):
        assert float(f(1.0)) == 11


def test_nor_is_a_fixed_argument_that_has_changed():
    @dataclasses.dataclass(unsafe_hash=True)
    class Config:
        factor: int

    f, config = gy.function(lambda x, config: x * config.factor), Config(1)
    for config.factor in 1, 2, 3, 1:
        assert f(1, config) == config.factor


def test_any_byte_but_zero_is_true_as_in_numpy(run):
    """Pillow makes such arrays, of images with one bit a pixel."""
    f = gy.function(lambda x: (x.sum(), x == np.ones(3, bool)))
    for raw in [1, 0, 1], [255, 0, 2]:
        x = np.array(raw, np.uint8).view(bool)
        count, same = f(x)
        assert (count.item(), same.tolist()) == (2, [True, False, True])
        assert run(lambda x=x: gy.sum(x)) == 2


@pytest.mark.parametrize(
    "use", [gy.sum, gy.function(gy.sum), gy.Dataset.from_arrays, lambda x: gy.Variable(x, "f4")]
)
def test_a_mask_is_never_dropped(use):
    use(np.ma.array([1.0, 2.0], mask=False))
    with pytest.raises(gy.InvalidError, match="masked"):
        use(np.ma.array([1.0, 2.0], mask=[False, True]))
