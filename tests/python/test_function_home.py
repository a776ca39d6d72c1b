"""A function keeps its context, its copies keep its weights, and its programs are bounded."""

import copy
import gc
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import gyre as gy
import numpy as np
import pytest


def scale(x):
    return gy.parameter("w", [], 1) * x


def set_to(value):
    gy.variables()["w"].assign(value)


def on_a_thread(f, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f, *args).result()


@pytest.mark.parametrize("eager", [False, True])
def test_it_keeps_its_context_on_any_thread_and_after_the_block(eager):
    with gy.Context(threads=1):
        f, unused = gy.function(scale, eager=eager), gy.function(scale, eager=eager)
        f(1.0)
        set_to(7)
        assert on_a_thread(f, 1.0) == 7
    gc.collect()
    assert f(1.0) == unused(1.0) == on_a_thread(f, 1.0) == 7 and f(np.ones(2, "f4"))[0] == 7
    with gy.Context(threads=1):
        assert f(1.0) == 7
        with pytest.raises(gy.InvalidError, match="another context"):
            gy.Trainer(lambda: f(1.0)).train(1)


def test_it_runs_in_a_context_that_is_entered_around_the_call():
    f = gy.function(scale)
    f(1.0)
    set_to(7)
    with gy.Context(threads=1):
        assert f(1.0) == 1
    assert gy.replicate(lambda: f(1.0), gy.RunConfig(num_shards=2)) == 1 and f(1.0) == 7


def test_it_finds_the_one_context_that_has_its_weights_or_says_why_not():
    f = gy.function(scale)
    with gy.Context(threads=1) as first:
        f(1.0)
        set_to(7)
    assert f(1.0) == on_a_thread(f, 1.0) == 7
    with gy.Context(threads=1) as second:
        f(1.0)
    with pytest.raises(gy.InvalidError, match="several contexts"):
        f(1.0)
    del first, second
    gc.collect()
    with pytest.raises(gy.InvalidError, match="gone"):
        f(1.0)
    gy.Variable(3.0, name="w")
    assert f(1.0) == 3


def test_a_trainer_and_a_model_keep_their_context():
    with gy.Context(threads=1):
        gy.Variable(7.0, name="w")
        f = gy.function(scale)
        trainer, model = gy.Trainer(lambda: f(1.0)), gy.Model(f)
    assert on_a_thread(trainer.train, 1)["loss"] == 7
    assert on_a_thread(lambda: model.predict(np.ones(1, "f4"), batch_size=1)) == 7
    for either in trainer, model.context:
        for clone in copy.copy, copy.deepcopy, pickle.dumps:
            with pytest.raises(TypeError, match="cannot be copied"):
                clone(either)


class Scaler:
    @gy.function
    def __call__(self, x):
        return scale(x)


def call(f):
    return float(f(1.0))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))])
def test_a_copy_has_the_weights(clone):
    with gy.Context(threads=1):
        f, unused, scaler = gy.function(scale), gy.function(scale), Scaler()
        f(1.0), scaler(1.0)
        set_to(7)
    assert [call(clone(original)) for original in (f, unused, scaler)] == [7, 7, 7]


@gy.function
def at_the_top(x):
    return scale(x)


@gy.function
def also_at_the_top(x):
    return scale(x)


def test_a_pool_works_in_the_context_of_the_thread_that_it_serves():
    for value in 7.0, 8.0:
        with gy.Context(threads=1):
            gy.Variable(value, name="w")
            assert on_a_thread(also_at_the_top, 1.0) == value


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_worker_gets_the_weights_of_the_moment(method):
    functions = [gy.function(scale), at_the_top, Scaler()]
    with multiprocessing.get_context(method).Pool(1) as pool:
        [f(1.0) for f in functions]
        for value in 7, 8:
            set_to(value)
            assert pool.map(call, functions, 1) == [value] * 3


# ---- Programs


def test_only_so_many_programs_are_kept_and_the_used_ones_among_them():
    traced = []
    f = gy.function(lambda x: traced.append(x.shape[0]) or x.sum())
    for size in *range(2, 100), 2:
        assert f(np.ones(size)) == size and f(np.ones(1)) == 1
    assert (traced.count(1), traced.count(2)) == (1, 2)


def test_a_program_goes_with_its_lambda_or_its_variable():
    f, traced = gy.function(lambda g, v: traced.append(1) or g(v)), []
    captured, v = np.ones(3, "f4"), gy.Variable(2.0)
    g = (lambda array: lambda v: v * array)(captured)
    assert f(g, v).tolist() == f(g, v).tolist() == [2, 2, 2] and len(traced) == 1
    assert f(gy.neg, v) == -2
    gone = weakref.ref(captured)
    del g, captured, v
    assert gone() is None and [*gy.variables()] == ["random/counter"]
