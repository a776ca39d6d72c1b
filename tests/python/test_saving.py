"""A run's folder keeps what was good, and says so when it has nothing to do with a new run.

Run as a script, this trains until it is told to end.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gyre as gy
import numpy as np
import pytest


def saved(folder):
    """The tensors of each checkpoint, by step."""
    found = [gy.Checkpoint.read(path).tensors() for path in folder.glob("ckpt-*.safetensors")]
    return {int(tensors["global_step"]): tensors for tensors in found}


def becoming(w, *values):
    """A trainer that gives w these values, one in each step."""
    return gy.Trainer(w.assign, gy.Dataset.from_arrays(np.array(values, np.float32)))


# Saving without being asked


def test_a_folder_alone_saves_after_the_first_loop_and_at_the_end(tmp_path):
    trainer, seen = becoming(gy.Variable(0.0, name="w"), *range(6)), []
    with gy.Controller(trainer, iterations_per_loop=2, checkpoint_dir=tmp_path) as controller:
        controller.add_actions("training", lambda _: seen.append([*saved(tmp_path)]))
        controller.train(6)
    assert seen[:2] == [[], [2]] and [*saved(tmp_path)] == [6]


def train_until_ended(how, folder):
    def note_start(*_):
        (folder / f"{os.getpid()}.pid").touch()

    def batches():
        yield from [np.float32(1)] * 3
        note_start()
        time.sleep(600)

    def count():
        w = gy.Variable(0, name="w")
        data = gy.Dataset.from_generator(batches, gy.Spec()) if "waiting" in how else None
        calls = None if data else lambda out: out["loss"][0] == 2 and note_start()
        trainer = gy.Trainer(lambda *_: w.assign_add(1)[None], data, host_call=calls)
        gy.Controller(trainer, iterations_per_loop=10**15, checkpoint_dir=folder).train(10**15)

    if "handler" in how:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    if how == "fit":
        model = gy.Model(lambda x: gy.dense(x, "d", 1))
        model.add_loss(gy.squared_error)
        ones = gy.Dataset.from_generator(batches, gy.Spec()).map(lambda x: (x[None], x[None]))
        model.fit(gy.SGD(0.1), ones.batch(1), checkpoint_dir=folder, iterations_per_loop=100)
    elif how == "replicas":
        gy.replicate(count, gy.RunConfig(num_shards=2))
    else:
        count()


def terminated(command, folder, processes=1):
    with subprocess.Popen([*command, folder], stdin=subprocess.DEVNULL) as job:
        try:
            while not (started := [*folder.glob("*.pid")]) and job.poll() is None:
                time.sleep(0.01)
            for file in started[:processes]:
                os.kill(int(file.stem), signal.SIGTERM)
            return job.wait(60)
        finally:
            job.kill()


@pytest.mark.parametrize(
    "how", ["loop", "waiting", "fit", "replicas", "handler", "handler while waiting"]
)
def test_sigterm_saves_and_then_has_its_usual_effect(tmp_path, how):
    status = terminated([sys.executable, "-B", __file__, how], tmp_path)
    assert status == (3 if "handler" in how else -signal.SIGTERM)
    ((step, tensors),) = saved(tmp_path).items()
    assert step >= 2 and tensors.get("w", step) == step


@pytest.mark.skipif("GYRE_MPIRUN" not in os.environ, reason="the build has no MPI")
def test_sigterm_to_a_rank_saves_the_job(tmp_path):
    job = [os.environ["GYRE_MPIRUN"], "vader", "2", sys.executable, "-B", __file__, "replicas"]
    assert terminated(job, tmp_path) != 0
    ((step, tensors),) = saved(tmp_path).items()
    assert tensors["w"] == step >= 2


def test_sigterm_is_left_as_it_was(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    gy.Controller(gy.Trainer(lambda: 1), iterations_per_loop=1, checkpoint_dir=tmp_path).train(1)
    assert signal.getsignal(signal.SIGTERM) is before


# Weights that are not finite


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("interval", [None, 1])
def test_spoiled_weights_push_out_no_checkpoint(tmp_path, bad, interval):
    trainer = becoming(gy.Variable(0.0, name="w"), 1, bad, bad)
    saving = {"checkpoint_dir": tmp_path, "checkpoint_interval": interval, "max_to_keep": 1}
    with gy.Controller(trainer, iterations_per_loop=1, **saving) as controller:
        for call in lambda: controller.train(3), controller.save:
            with pytest.raises(gy.CheckError, match='"w" has become'):
                call()
    assert {step: tensors["w"] for step, tensors in saved(tmp_path).items()} == {1: 1}


def test_spoiled_weights_are_never_the_best():
    w = gy.Variable(0.0, name="w")
    rising = gy.Evaluator(lambda: gy.metric_mean("accuracy", gy.global_step() + 0))
    controller = gy.Controller(
        becoming(w, 1, 2, np.nan), rising, iterations_per_loop=1, best_metric="accuracy"
    )
    controller.train_and_evaluate(3, eval_steps=1, eval_interval=1)
    controller.restore_best()
    assert w.item() == 2


def test_spoiled_weights_replace_no_file_of_ones_own(tmp_path):
    w = gy.Variable(1.0, name="w")
    gy.Checkpoint().write(tmp_path / "one")
    gy.Checkpoint().write_numbered(tmp_path / "many", keep=1)
    w.assign(np.nan)
    with pytest.raises(gy.CheckError, match='one: "w" has become NaN'):
        gy.Checkpoint().write(tmp_path / "one")
    with pytest.raises(gy.CheckError):
        gy.Checkpoint().write_numbered(tmp_path / "many", keep=1)
    assert [gy.Checkpoint.read(path).tensors()["w"] for path in tmp_path.iterdir()] == [1, 1]
    for _ in range(2):
        gy.Checkpoint().write(tmp_path / "to look at")


def test_masks_and_running_extremes_can_be_saved(tmp_path):
    def run(step):
        gy.Variable(np.zeros(2, np.float32), name="mask").assign([0, -np.inf])
        gy.Variable(np.nan, name="unset")
        least, frozen = gy.Variable(np.inf, name="least"), gy.Variable(0.0, name="f", frozen=True)

        def track(x):
            least.assign(x)
            frozen.assign(-x)

        data = gy.Dataset.from_arrays(np.array([2, 1, np.inf], np.float32))
        with gy.Controller(
            gy.Trainer(track, data), iterations_per_loop=1, checkpoint_dir=tmp_path
        ) as controller:
            controller.train(step)

    for step in 2, 3:
        with gy.Context(seed=0):
            run(step)
    assert saved(tmp_path)[3]["least"] == np.inf == -saved(tmp_path)[3]["f"]


def test_a_running_minimum_can_be_saved_by_hand_after_it_starts_anew(tmp_path):
    least = gy.Variable(np.inf, name="least")
    for value in 1, np.inf:
        least.assign(value)
        gy.Checkpoint().write(tmp_path / "saved")
    assert gy.Checkpoint.read(tmp_path / "saved").tensors()["least"] == np.inf


# The best


def halving(**settings):
    """The weight after a fit whose validation losses are 16, 4, 1 and 1/4."""
    model = gy.Model(lambda x: x * gy.parameter("w", []))
    model.add_loss(gy.squared_error)
    model.add_metric("off", gy.metric_absolute_error)
    model.add_metric("size", lambda name, y, target: gy.metric_mean(name, y))
    x, y = np.ones(1, np.float32), np.full(1, 8, np.float32)
    model.fit(gy.SGD(0.25), x, y, batch_size=1, epochs=4, validation=(x, y), **settings)
    return model.predict(x, batch_size=1).item()


@pytest.mark.parametrize(
    "metric, lower, weight",
    [("loss", None, 7.5), ("off", None, 7.5), ("loss", False, 4), ("size", True, 4), ("size", False, 7.5)],
)
def test_the_best_epoch_is_kept(metric, lower, weight):
    assert halving(best_metric=metric, lower_is_better=lower) == weight


def test_an_unknown_direction_is_refused_before_any_training():
    with pytest.raises(gy.InvalidError, match='"size" is no loss .* lower_is_better'):
        halving(best_metric="size")
    assert gy.global_step().item() == 0
    with pytest.raises(gy.InvalidError, match="lower_is_better"):
        gy.Best("score")
    for name, value in ("loss", 1), ("digits/accuracy", 3):
        best = gy.Best(name)
        assert [best.commit({name: float(x)}) for x in (2, 1, 3)].count(True) == 2
        assert best.value == value


# Nothing left to do


@pytest.mark.parametrize("has_folder", [False, True])
def test_a_second_trainer_is_not_done_by_the_steps_of_the_first(tmp_path, has_folder):
    def controller(trainer, name):
        folder = tmp_path / name if has_folder else None
        evaluator = gy.Evaluator(lambda: 1)
        return gy.Controller(trainer, evaluator, iterations_per_loop=1, checkpoint_dir=folder)

    a, b = gy.Variable(0.0, name="a"), gy.Variable(0.0, name="b")
    first = becoming(a, 1, 2)
    controller(first, "a").train(2)
    controller(first, "again").train(2)
    second = controller(becoming(b, 3, 4), "b")
    for call in lambda: second.train(2), lambda: second.train_and_evaluate(1, eval_steps=1):
        with pytest.raises(gy.InvalidError, match="the global step is 2 already"):
            call()
    gy.global_step().assign(0)
    second.train(2)
    assert (a.item(), b.item()) == (2, 4)


def as_arrays(y):
    return (np.zeros((8, 1), np.float32), y), {"batch_size": 2, "shuffle": True}


def as_generator(y):
    return (gy.Dataset.from_generator(lambda: ((0 * row, row) for row in y)).batch(2),), {}


def as_map(y):
    zeros = gy.Dataset.from_arrays(np.zeros((8, 1), np.float32))
    return (zeros.map(lambda x: (x, x + y[0])).batch(2),), {}


def fitted(folder, form, y, epochs=20, replicas=None, **settings):
    """The prediction, which is the mean of the targets."""

    def fit():
        model = gy.Model(lambda x: gy.dense(x, "out", 1))
        model.add_loss(gy.squared_error)
        data, batching = form(np.resize(np.float32(y), (8, 1)))
        sgd = gy.SGD(0.2, name="sgd")
        model.fit(sgd, *data, epochs=epochs, checkpoint_dir=folder, **batching, **settings)
        return model.predict(np.zeros((2, 1), np.float32), batch_size=2)[0, 0]

    with gy.Context(threads=1):
        return gy.replicate(fit, gy.RunConfig(num_shards=replicas)) if replicas else fit()


@pytest.mark.filterwarnings("ignore:.*nothing was trained")
@pytest.mark.parametrize("replicas", [None, 2])
@pytest.mark.parametrize("form", [as_arrays, as_generator, as_map])
def test_a_finished_folder_stands_only_for_its_own_data(tmp_path, form, replicas):
    for _ in range(2):
        assert fitted(tmp_path, form, 2, replicas=replicas) == pytest.approx(2)
    with pytest.raises(gy.InvalidError, match="on other data"):
        fitted(tmp_path, form, 5, replicas=replicas)
    for _ in range(2):
        assert fitted(tmp_path, form, 5, 40, replicas) == pytest.approx(5)


def test_a_finished_folder_says_that_it_trains_nothing(tmp_path):
    def fit(activation):
        model = gy.Model(lambda x: activation(gy.dense(x, "out", 1)))
        model.add_loss(gy.squared_error)
        x = np.ones((2, 1), np.float32)
        model.fit(gy.SGD(0.1, name="sgd"), x, x, batch_size=2, epochs=1, checkpoint_dir=tmp_path)

    with gy.Context():
        fit(gy.tanh)
    with gy.Context(), pytest.warns(match="nothing was trained"):
        fit(gy.sigmoid)


def test_relative_folders_stay_where_they_were_after_a_chdir(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    trainer = becoming(gy.Variable(0.0, name="w"), 1, 2, 3)
    with gy.Controller(trainer, iterations_per_loop=1, checkpoint_dir="run") as controller:
        monkeypatch.chdir("elsewhere")
        controller.train(3)
    assert any("3" in file.name for file in (tmp_path / "run").iterdir())
    assert not any((tmp_path / "elsewhere").iterdir())


def test_one_changed_value_is_other_data(tmp_path):
    def run(*values):
        with gy.Context():
            trainer = becoming(gy.Variable(0.0, name="w"), *values)
            with gy.Controller(trainer, iterations_per_loop=1, checkpoint_dir=tmp_path) as c:
                c.train(3)

    run(1, 2, 3)
    with pytest.raises(gy.InvalidError, match="on other data"):
        run(1, 2, 4)


@pytest.mark.filterwarnings("ignore:.*cannot be compared")
def test_a_generator_that_draws_by_itself_is_not_taken_for_other_data(tmp_path):
    random = np.random.default_rng(0)

    def noisy(y):
        def rows():
            return ((0 * row, row + random.random(1, np.float32)) for row in y)

        return (gy.Dataset.from_generator(rows).batch(2),), {}

    assert fitted(tmp_path, noisy, 2) == fitted(tmp_path, noisy, 2)


def test_the_best_of_other_validation_data_is_not_kept(tmp_path):
    x = np.zeros((2, 1), np.float32)
    fitted(tmp_path, as_arrays, 2, validation=(x, x + 2), best_metric="loss")
    with pytest.raises(gy.InvalidError, match="chosen on other data"):
        fitted(tmp_path, as_arrays, 5, 40, validation=(x, x + 5), best_metric="loss")


if __name__ == "__main__":
    train_until_ended(sys.argv[1], Path(sys.argv[2]))


def test_evaluating_a_folder_without_a_checkpoint_is_an_error(tmp_path):
    def step(x):
        gy.metric_mean("score", gy.dense(x, "out", 1))

    evaluator = gy.Evaluator(step, gy.Dataset.from_arrays(np.ones((4, 1), np.float32)).batch(2))
    with pytest.raises(gy.InvalidError, match="no checkpoint"):
        gy.Controller(evaluator=evaluator, checkpoint_dir=tmp_path / "misspelt").evaluate()
