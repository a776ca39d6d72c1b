"""Trainers, evaluators, the controller, checkpoints, summaries and models."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, normal

MODES = [{"use_function": False}, {"use_while_loop": False}, {"use_while_loop": True}]
COUNTING = np.arange(1.0, 11)


def halving(data=COUNTING, shuffle=False, **settings):
    """w <- w / 2 + batch."""
    w = gy.Variable(np.float64(0), name="w")

    def step(x):
        gy.metric_mean("mean", x)
        gy.summary("scalar", "x", x)
        return w.assign(w / 2 + x)

    dataset = gy.Dataset.from_arrays(data)
    return gy.Trainer(step, dataset.shuffle().repeat() if shuffle else dataset, **settings), w


@pytest.mark.parametrize("mode", MODES)
def test_a_trainer_in_each_mode(mode):
    seen, begun = [], []
    trainer, w = halving(
        begin=lambda: begun.append(gy.global_step().item()),
        end=lambda last: {"w": np.negative(last)},
        host_call=seen.append,
        host_call_every_n_steps=3,
        **mode,
    )
    assert trainer.train(4) == {"w": -6.125, "mean": 2.5}
    assert seen == [{"loss": 1}, {"loss": 6.125}]
    with pytest.raises(gy.EndOfDataError):
        trainer.train(7)
    assert begun == [0, 4] and w.item() == 18.001953125
    trainer.set_iterator(gy.Dataset.from_arrays(COUNTING))
    assert trainer.train(1)["mean"] == 1


@pytest.mark.parametrize("mode", MODES)
def test_an_evaluator_in_each_mode(mode):
    evaluator = gy.Evaluator(
        lambda x: x.sum(),
        gy.Dataset.from_arrays(COUNTING).batch(4),
        begin=lambda: [0.0, 0],
        reduce=lambda state, total: [state[0] + total, state[1] + 1],
        end=lambda state: {"total": state.pop(0), "batches": state.pop()},
        **mode,
    )
    assert evaluator.evaluate() == {"total": 55, "batches": 3}
    assert evaluator.evaluate(1) == {"total": 10, "batches": 1}


def test_a_step_without_data_is_in_training_mode():
    trainer = gy.Trainer(lambda: gy.dense(gy.ones(1), "d", 1).sum() * 0 + int(gy.is_training()))
    trainer.prepare()
    assert "d/kernel" in gy.variables() and trainer.train(2) == {"loss": 1}


def test_a_loop_of_ones_own_can_wrap_the_librarys():
    calls = []

    def build(loop):
        def one_by_one(steps):
            for _ in range(steps):
                calls.append(loop(1))

        return one_by_one

    def step(x):
        gy.check(x != 4, "not four")

    trainer = gy.Trainer(step, gy.Dataset.from_arrays(COUNTING), build_loop=build)
    with pytest.raises(gy.CheckError, match="not four"):
        trainer.train(5)
    trainer.set_iterator(gy.Dataset.from_arrays([1, 2]))
    with pytest.raises(gy.EndOfDataError, match="after step 5"):
        trainer.train(5)
    assert len(calls) == 5


def test_a_controller_resumes_with_the_same_bits(tmp_path):
    def train(folder, until):
        with gy.Context(seed=0, threads=1):
            trainer, w = halving(normal(6), shuffle=True)
            settings = {"iterations_per_loop": 4, "checkpoint_dir": tmp_path / folder}
            with gy.Controller(trainer, init=lambda: w.assign(1), **settings) as controller:
                controller.train(until)
            with pytest.raises(gy.InvalidError, match="closed"):
                controller.train(until)
            return w.item()

    assert train("stopped", 5) != train("whole", 15) == train("stopped", 15)


def test_actions_logs_and_the_best_evaluation(tmp_path):
    trainer, w = halving()
    evaluator = gy.Evaluator(
        lambda x: gy.metric_mean("gap", abs(w - 6)), gy.Dataset.from_arrays([0])
    )
    lines, loops, better = [], [], []
    controller = gy.Controller(
        trainer,
        evaluator,
        iterations_per_loop=2,
        checkpoint_dir=tmp_path,
        best_metric="gap",
        lower_is_better=True,
        patience=2,
        log=lambda level, line: lines.append(level),
    )
    best = gy.Best("gap", lower_is_better=True)
    assert best.value is None and best.test({"gap": 9})
    controller.add_actions("training", loops.append, lambda _: controller.save())
    controller.add_actions("evaluation", better.append, condition=best.commit)
    controller.train_and_evaluate(10, eval_interval=2)
    assert [loop["mean"] for loop in loops] == [1.5, 3.5, 5.5, 7.5] and set(lines) == {"info"}
    assert better == [{"gap": 3.5}, {"gap": 0.125}] and best.value == 0.125
    controller.restore_best()
    assert controller.evaluate() == {"gap": 0.125}

    controller.add_actions("evaluation", lambda _: controller.close())
    with pytest.raises(gy.InvalidError, match="while it runs"):
        controller.evaluate()
    controller.close()
    watcher = gy.Controller(None, evaluator, checkpoint_dir=tmp_path)
    assert watcher.evaluate_continuously(timeout=0) == {"gap": 8.0078125}
    with pytest.raises(ZeroDivisionError):
        watcher.evaluate_continuously(timeout=0, timeout_fn=lambda: 1 / 0)


@pytest.mark.parametrize(
    "settings", [{"iterations_per_loop": "1.5h"}, {"iterations_per_loop": 0}, {"loops": 1}]
)
def test_a_controllers_options_are_checked(settings):
    with pytest.raises((gy.InvalidError, TypeError), match="loop"):
        gy.Controller(halving()[0], **settings)


def test_summaries_reach_event_files(tmp_path):
    trainer = halving()[0]
    gy.Controller(
        trainer, iterations_per_loop=2, summary_dir=tmp_path / "a", summary_interval=2
    ).train(4)
    writer = gy.SummaryWriter(tmp_path / "b")
    writer.write("text", "note", 1, "naïve")
    writer.write("histogram", "spread", 1, COUNTING)
    steps, host = (next((tmp_path / name).iterdir()).read_bytes() for name in "ab")
    for x, recorded in (1, True), (2, False), (3, True):
        assert (b"\x01x\x15" + np.float32(x).tobytes() in steps) == recorded
    assert "naïve".encode() in host and b"spread" in host


def test_checkpoints(tmp_path):
    w = gy.Variable(normal(2, 3), name="layer/w")
    iterator = iter(gy.Dataset.from_arrays(COUNTING))
    next(iterator)
    saved = gy.Checkpoint(iterator=iterator, notes={"why": "test"})
    saved.write(tmp_path / "saved")
    w.assign(0), next(iterator)
    gy.Checkpoint.parse(bytes(saved)).restore(iterator=iterator)
    assert_same(w, normal(2, 3), 0)
    assert next(iterator) == 2 and (saved.note("why"), saved.note("how")) == ("test", None)
    assert list(gy.Checkpoint(only_scope="layer").tensors()) == ["layer/w"]
    assert [saved.write_numbered(tmp_path / "model", keep=1) for _ in range(2)] == [0, 1]

    with gy.Context(seed=0, threads=1):
        loaded = gy.Checkpoint.read(tmp_path / "saved")
        with pytest.raises(gy.InvalidError, match="layer/w"):
            loaded.restore()
        loaded.restore(extra="create", weights_only=True)
        assert_same(gy.variables()["layer/w"], normal(2, 3), 0)
    with pytest.raises(gy.BadFileError):
        gy.Checkpoint.parse(bytes(saved)[:-1])


# ---- Models


@pytest.mark.parametrize("eager", [False, True])
def test_fit_finds_a_line(eager):
    x = normal(20, 2)
    y, history = x @ [2, -1] + 3, []
    model = gy.Model(lambda x: gy.dense(x, "line", 1), eager=eager)
    model.add_loss(gy.squared_error)
    model.add_metric("error", gy.metric_absolute_error)
    last = model.fit(
        gy.SGD(0.2),
        x,
        y,
        batch_size=8,
        epochs=50,
        shuffle=True,
        validation=(x, y),
        after_epoch=history.append,
    )
    assert last == history[-1] and last["epoch"] == 50 and history[0]["loss"] > 1
    assert last["validation/error"] == model.evaluate(x, y, batch_size=8)["error"] < 1e-4
    assert_close(model.predict(x, batch_size=7), y[:, None], 1e-4)


def test_a_model_with_masks_weights_and_losses_of_ones_own():
    def cubed(output, target, **weighting):
        return gy.reduce_loss(abs(output - target) ** 3, **weighting)

    model = gy.Model(
        lambda x: {"a": x, "b": -x},
        mask=lambda outputs, batch: batch[0] < 4,
        regularizer=lambda outputs, batch: 100.0,
    )
    model.add_loss(cubed, output="a")
    model.add_loss(gy.squared_error, output="b", weight=10)
    x, zeros = COUNTING[:4], np.zeros(4)
    found = model.evaluate(x, {"a": zeros, "b": zeros}, sample_weights={"a": x}, batch_size=4)
    assert found == pytest.approx({"a/loss": 98 / 3, "b/loss": 14 / 3, "loss": 238 / 3 + 100})
    assert_same(model.predict(gy.Dataset.from_arrays(x).batch(3))["b"], -x)


def test_fit_takes_generators_and_a_controllers_options(tmp_path):
    def batches():
        yield np.float32([[1], [-1]]), np.array([1, 0])

    model = gy.Model(lambda x: gy.dense(x, "logits", 2))
    model.add_loss(gy.cross_entropy)
    model.add_metric("accuracy", gy.metric_accuracy)
    data = gy.Dataset.from_generator(batches)
    last = model.fit(
        gy.SGD(1),
        data,
        epochs=50,
        validation=data,
        checkpoint_dir=tmp_path,
        best_metric="accuracy",
        patience=3,
    )
    assert last["validation/accuracy"] == 1 and last["epoch"] < 50
    assert (tmp_path / "best.safetensors").exists()


ONES = np.ones((2, 2, 2), np.float32)


@pytest.mark.parametrize(
    "name, call",
    [
        ("batch_size", lambda **o: gy.data_iterator(ONES, steps_per_epoch=1, **o)),
        ("buffer", lambda **o: gy.Dataset.from_arrays(ONES).shuffle(**o)),
        ("epochs", lambda **o: gy.data_iterator(ONES, batch_size=1, **o)),
        ("epsilon", gy.Adam),
        ("epsilon", lambda **o: gy.layer_norm(ONES, "n", **o)),
        ("heads", lambda **o: gy.attention(ONES, ONES, ONES, **o)),
        ("scale", lambda **o: gy.attention(ONES, ONES, ONES, **o)),
        ("threads", gy.Context),
        ("update_rate", lambda **o: gy.batch_norm(ONES, "n", **o)),
    ],
)
def test_a_zero_is_not_taken_for_the_default_as_it_is_in_c(name, call):
    call(**{name: 1})
    with pytest.raises(gy.InvalidError, match=f"{name} cannot be 0"):
        call(**{name: 0})


@pytest.mark.parametrize("optimizer", ["adam", gy.Adam])
def test_fit_says_what_an_optimizer_is(optimizer):
    with pytest.raises(TypeError, match=r"gy.Adam\(\)"):
        gy.Model(gy.neg).fit(optimizer, ONES, ONES, batch_size=1)


def test_evaluate_and_predict_need_no_batch_size():
    x = np.arange(300.0).reshape(300, 1)
    model = gy.Model(lambda x: 2 * x)
    model.add_loss(gy.squared_error)
    assert_close(model.predict(x), 2 * x)
    assert_close(model.evaluate(x, x)["loss"], np.mean(x**2))
