"""What users of NumPy and PyTorch expect of a tensor or a variable: methods, DLPack, printing,
copies, and bounds for each element."""

import copy
import pickle

import gyre as gy
import numpy as np
import pytest
from support import assert_same, normal

X = normal(3, 4)


@pytest.mark.parametrize("make", [gy.constant, gy.Variable])
def test_methods_give_numpys_values(make):
    for name, args, kwargs in [
        ("flatten", (), {}), ("ravel", (), {}), ("swapaxes", (0, 1), {}), ("clip", (None, 0.5), {}),
        ("var", (1,), {"ddof": 1}), ("std", (), {"keepdims": True}), ("prod", (0,), {}),
        ("cumprod", (1,), {}), ("argmin", (), {}), ("argsort", (0,), {}),
    ]:  # fmt: skip
        assert_same(getattr(make(X), name)(*args, **kwargs), getattr(X, name)(*args, **kwargs))
    assert_same(make(X).sort(0), np.sort(X, 0))


def test_flatten_at_any_size():
    f = gy.function(lambda x: x.T.flatten(), varying=0)
    for x in X, X[:1], X[:0]:
        assert_same(f(x), x.T.flatten())


@pytest.mark.parametrize("take", [lambda x: x.numpy(), np.from_dlpack])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u1", "?"])
def test_what_is_taken_out_is_a_copy(take, dtype):
    data = abs(X * 9).astype(dtype).T
    for x in gy.constant(data.T).T, gy.Variable(data):
        array = take(x)
        assert_same(array, data)
        array[...] = 0
        assert_same(x, data)


def test_dlpack_shares_only_what_is_read_only():
    x = gy.constant(X) + 1
    first, second = (np.from_dlpack(x, copy=False) for _ in range(2))
    assert np.shares_memory(first, second) and not first.flags.writeable
    del x, second
    assert_same(first, X + 1)
    assert_same(np.from_dlpack(gy.add(1.0, 2.0)), np.float32(3))
    with pytest.raises(BufferError):
        np.from_dlpack(gy.Variable(X), copy=False)


class Foreign:
    """An array of another library, which NumPy can read only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_from_dlpack_copies():
    data = X.copy()
    x = gy.from_dlpack(Foreign(data[::-1, ::2]))
    data[...] = 0
    assert_same(x, X[::-1, ::2])
    with pytest.raises(gy.InvalidError, match="no type float16"):
        gy.from_dlpack(Foreign(X.astype("f2")))


@pytest.mark.parametrize("take", [lambda x: x.numpy(), np.from_dlpack])
def test_neither_cuts_a_gradient_quietly(run, take):
    with pytest.raises(gy.TracedValueError):
        run(gy.grad(lambda x: gy.sum(take(x))), X)


def test_a_variable_prints_its_values():
    v, shown = gy.Variable([1.5, 2], name="w"), []
    assert str(v) == "Variable('w', [1.5, 2. ], shape=(2,), dtype=float32)"
    for eager in True, False:
        gy.function(lambda: (v.assign([7, 8]), shown.append(repr(v))), eager=eager)()
    assert "[7., 8.]" in shown[0] and "<traced>" in shown[1]
    assert len(repr(gy.Variable(np.zeros((500, 500))))) < 600


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_the_copy_of_a_variable_is_its_own(clone):
    v = gy.Variable(X, name="w", frozen=True)
    v.bound(X - 1, None)
    twin = clone(v)
    twin.update(np.full_like(X, -5))
    assert_same(v, X)
    assert_same(twin, X - 1)
    assert twin.frozen and twin.name == "w_1"
    del twin
    assert "w_1" not in gy.variables()


def test_a_pickled_variable_keeps_a_name_that_is_free():
    data = pickle.dumps(gy.Variable(X, name="w"))
    with gy.Context():
        pickle.loads(data)
        assert_same(gy.variables()["w"], X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_for_each_element(run, dtype):
    w, sgd = gy.Variable(np.zeros((3, 4), dtype), name="w"), gy.SGD(1.0)
    low, high = np.array([-0.1, -np.inf, -0.5, 0]), np.array([[0.25], [np.inf], [0]])
    w.bound(low, high)
    run(lambda g: sgd.apply_gradients({w: g}), -X.astype(dtype))
    assert_same(w, X.clip(low, high).astype(dtype), 1e-7)
    gy.Checkpoint.parse(bytes(gy.Checkpoint())).restore()
    w.update(gy.IndexedSlices(np.full((1, 4), -9, dtype), [1], 3))
    assert_same(w[1], (X[1].clip(low) - 9).clip(low).astype(dtype), 1e-6)


def test_a_program_follows_new_bounds():
    w, traced = gy.Variable([0.0, 0.0]), []
    step = gy.function(lambda: traced.append(1) or w.update([9.0, 9.0]))
    for high, expected in ([1, 2], [1, 2]), ([1, 2], [1, 2]), ([3, 1], [3, 1]), (4, [4, 4]):
        w.bound(high=high)
        step()
        assert w.tolist() == expected
    assert len(traced) == 3


def test_a_model_starts_with_the_bounds_of_the_variable_that_it_copies():
    gy.Variable([0.0, 0.0], name="w").bound(high=[1, 2])
    for _ in range(2):
        model, x = gy.Model(lambda x: x * gy.parameter("w", 2)), np.ones((1, 2), "f4")
        model.add_loss(gy.squared_error)
        model.fit(gy.SGD(1.0), x, 9 * x, batch_size=1)
        assert model.predict(x, batch_size=1).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [([0, 3], 2, "no number lies"), ([0, np.nan], 2, "no number lies"), ([[0, 0]], 1, "broadcast")],
)
def test_wrong_bounds_change_nothing(low, high, words):
    w = gy.Variable([0.0, 0.0])
    w.bound([-1, -2], [1, 2])
    with pytest.raises(gy.InvalidError, match=words):
        w.bound(low, high)
    assert [x.tolist() for x in w.bounds] == [[-1, -2], [1, 2]]


def test_numpys_keywords_and_counts(run):
    def f(xp, x):
        found = [x.clip(min=0.25), x.clip(max=0), x.clip(-1, max=0.5), xp.tile(x, np.array([2, 1]))]
        found += [xp.tile(x, times) for times in ((1, 40), [3], (2, 1, 2), (0, 1), ())]
        for axis in None, 0, -1:
            found += [x.argmin(axis, keepdims=True), xp.argmax(x, axis, keepdims=True)]
        return found

    for ours, theirs in zip(run(lambda x: f(gy, x), X), f(np, X), strict=True):
        assert_same(ours, theirs)
    with pytest.raises(TypeError, match="given twice"):
        gy.clip(X, 0, min=1)
    with pytest.raises(gy.InvalidError, match="one count"):
        gy.tile(X, (1, 2), 0)
    with pytest.raises(TypeError, match="not an array"):
        gy.dense(X, "d", 2, kernel=np.ones((4, 2)))
