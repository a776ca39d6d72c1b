"""An unseeded context differs from run to run, and yet its runs resume exactly."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import gyre as gy
import numpy as np
import pytest

RELEASED = Path(__file__).parents[1] / "frozen" / "checkpoints" / "ckpt-6.safetensors"


def draws():
    return np.asarray(gy.random_uniform([4])).tolist()


def weights(name="w"):
    return np.asarray(gy.parameter(name, [4], gy.Initializer("normal"))).tolist()


def order(**options):
    return [int(i) for i in gy.Dataset.from_arrays(np.arange(40)).shuffle(**options)]


def noise():
    noisy = gy.Dataset.from_arrays(np.zeros(4, np.float32)).map(lambda x: gy.random_uniform([]))
    return [float(x) for x in noisy]


def under(seed, f):
    with gy.Context(seed=seed, threads=1):
        return f()


@pytest.mark.parametrize("f", [draws, weights, order, noise])
def test_unseeded_contexts_differ_and_their_seed_repeats_them(f):
    seed, first = under(None, lambda: (gy.current_context().seed, f()))
    assert under(None, f) != first == under(seed, f)
    assert under(0, f) == under(0, f) != under(1, f)


def test_the_default_context_is_unseeded():
    program = [sys.executable, "-c", "import gyre; print(gyre.random_uniform([4]))"]
    assert subprocess.check_output(program) != subprocess.check_output(program)


@pytest.mark.parametrize("seed", [0, 42])
def test_a_shuffle_with_a_seed_splits_alike_in_every_run(seed):
    assert under(None, lambda: order(seed=seed)) == under(0, lambda: order(seed=seed))


def in_a_child(f):
    forking = multiprocessing.get_context("fork")
    results = forking.SimpleQueue()
    child = forking.Process(target=lambda: results.put(f()))
    child.start()
    child.join()
    assert child.exitcode == 0
    return results.get()


@pytest.mark.parametrize("seed", [None, 0, 3])
def test_forked_children_differ_unless_there_is_a_seed(seed):
    with gy.Context(seed=seed, threads=1):
        compiled = gy.function(lambda: gy.random_uniform([4]))
        compiled()
        unread = iter(gy.Dataset.from_arrays(np.arange(40)).shuffle())
        for f in draws, weights, noise, lambda: compiled().tolist(), lambda: [*map(int, unread)]:
            assert (in_a_child(f) == in_a_child(f)) == (seed is not None)


def test_a_pass_that_a_fork_interrupts_still_has_each_element_once():
    with gy.Context(threads=1):
        numbers = iter(gy.Dataset.from_arrays(np.arange(40)).shuffle(10))
        begun = [int(next(numbers)) for _ in range(15)]
        assert sorted(begun + in_a_child(lambda: [*map(int, numbers)])) == [*range(40)]


def trained(folder, step):
    """What the weights are at that step, and what is drawn, shuffled and made after it."""
    rows = gy.Dataset.from_arrays(np.linspace(0, 1, 42, dtype=np.float32).reshape(14, 3)).shuffle()
    data = rows.map(lambda x: x + gy.random_normal([3])).batch(2).repeat().prefetch(2)
    sgd = gy.SGD(0.1, name="sgd")
    trainer = gy.Trainer(lambda x: sgd.minimize(gy.dropout(gy.dense(x, "d", 8), 0.5).sum()), data)
    with gy.Controller(trainer, iterations_per_loop=2, checkpoint_dir=folder) as controller:
        controller.train(step)
    return np.asarray(gy.variables()["d/kernel"]).tolist(), draws(), order(), weights("later")


def seed_in(folder):
    return int(gy.Checkpoint.read(next(folder.glob("ckpt*"))).note("gyre.seed"))


@pytest.mark.parametrize("first", [None, 0, 5])
@pytest.mark.parametrize("names_it", [False, True])
def test_a_run_resumes_with_the_seed_of_its_checkpoint(tmp_path, first, names_it):
    under(first, lambda: trained(tmp_path, 5))
    seed = seed_in(tmp_path)
    resumed = under(seed if names_it else None, lambda: trained(tmp_path, 20))
    assert resumed == under(seed, lambda: trained(None, 20))


def test_another_seed_does_not_resume_a_run(tmp_path):
    under(5, lambda: trained(tmp_path, 5))
    with pytest.raises(gy.InvalidError, match="the seed 5, not 0"):
        under(0, lambda: trained(tmp_path, 20))


def test_restoring_by_hand_brings_the_seed_unless_one_was_given():
    saved, after = under(None, lambda: (draws(), bytes(gy.Checkpoint()), draws())[1:])

    def restored():
        compiled = gy.function(lambda: gy.random_uniform([4]))
        compiled()
        gy.Checkpoint.parse(saved).restore()
        return compiled().tolist()

    assert under(None, restored) == after
    assert under(1, restored) == under(1, lambda: (draws(), draws())[1])


def test_weights_alone_bring_no_seed():
    saved = under(5, lambda: (weights(), bytes(gy.Checkpoint()))[1])
    with gy.Context() as context:
        seed = context.seed
        gy.Checkpoint.parse(saved).restore(weights_only=True, extra="create")
        assert context.seed == seed


@pytest.mark.parametrize("given, expected", [(None, 0), (7, 7)])
def test_a_checkpoint_without_a_seed_means_the_one_given_or_zero(given, expected):
    with gy.Context(seed=given) as context:
        gy.Checkpoint.read(RELEASED).restore(extra="create")
        assert context.seed == expected


def test_a_position_carries_its_shuffle_to_another_unseeded_context():
    def numbers():
        return iter(gy.Dataset.from_arrays(np.arange(40)).shuffle())

    first, second = under(None, numbers), under(None, numbers)
    next(first)
    second.seek(first.position())
    assert [*second] == [*first]


def test_replicas_share_the_seed_and_resume(tmp_path):
    def fitted(folder, epochs):
        def fit():
            x = np.linspace(0, 1, 48, dtype=np.float32).reshape(16, 3)
            model = gy.Model(lambda x: gy.dropout(gy.dense(x, "d", 3), 0.5))
            model.add_loss(gy.squared_error)
            settings = {"batch_size": 4, "shuffle": True, "checkpoint_dir": folder}
            model.fit(gy.SGD(0.1, name="sgd"), x, x, epochs=epochs, **settings)
            return model.predict(x, batch_size=4).tolist()

        return lambda: gy.replicate(fit, gy.RunConfig(num_shards=2))

    under(None, fitted(tmp_path, 1))
    assert under(None, fitted(tmp_path, 3)) == under(seed_in(tmp_path), fitted(None, 3))
