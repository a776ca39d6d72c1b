"""Whose weights they are: each model's own, under the same names, and what a name means outside.

The truth is a closed form, or the same model alone in a new context.
"""

import gc
from concurrent.futures import ThreadPoolExecutor

import gyre as gy
import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [3]])


def forward(x):
    return gy.dense(x, "out", 1)


def regression(f=forward, **options):
    model = gy.Model(f, **options)
    model.add_loss(gy.squared_error)
    return model


def fit(model, y=Y, optimizer=None, **options):
    model.fit(optimizer or gy.Adam(0.1), X, y, **{"batch_size": 4, "epochs": 2} | options)
    return model


def predict(model):
    return model.predict(X, batch_size=16)


def alone(make):
    with gy.Context(seed=gy.current_context().seed, threads=1):
        return predict(make())


def assert_equal(got, want):
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-5, atol=1e-6)


def stored(folder):
    return gy.Checkpoint.read(max(folder.glob("ckpt*s"), key=lambda p: (len(p.name), p))).tensors()


def start_at(value, name="out"):
    gy.Variable(np.zeros(1, "f4"), name=f"{name}/bias")
    return gy.Variable(np.full((3, 1), value, "f4"), name=f"{name}/kernel")


def times(value):
    return value * X.sum(1, keepdims=True)


def checkpoint_of(value):
    with gy.Context(threads=1):
        start_at(value)
        image = bytes(gy.Checkpoint())
    return gy.Checkpoint.parse(image)


# ---- Apart


@pytest.mark.parametrize("eager", [False, True])
def test_training_one_model_leaves_another_with_the_same_names(eager):
    first, second = regression(eager=eager), regression(eager=eager)
    before = predict(first)
    assert_equal(predict(fit(second)), alone(lambda: fit(regression())))
    assert_equal(predict(first), before)


def test_a_search_builds_the_same_model_again_in_other_sizes():
    def trained(units):
        return fit(regression(lambda x: forward(gy.dense(x, "hidden", units))), shuffle=True)

    models = [trained(units) for units in (2, 5, 2)]
    for model, units in zip(models, (2, 5, 2)):
        assert_equal(predict(model), alone(lambda: trained(units)))


@pytest.mark.parametrize("name", [None, "mine"])
def test_one_optimizer_has_a_state_for_each_model(name):
    adam, models = gy.Adam(0.1, name=name), [regression(), regression()]
    for model in models * 2:
        fit(model, optimizer=adam, epochs=1)
    for model in models:
        assert_equal(predict(model), alone(lambda: fit(regression())))


def test_models_train_on_threads_of_their_own():
    models = [regression() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(fit, models, [Y * i for i in range(4)], [gy.Adam(0.1) for _ in models])]
    for i, model in enumerate(models):
        assert_equal(predict(model), alone(lambda: fit(regression(), Y * i)))


def test_two_optimizers_of_one_name_do_not_count_each_others_steps(run):
    a, b = gy.Variable(1.0), gy.Variable(1.0)
    first, second, successor = (gy.Adam(0.1, name="adam") for _ in range(3))
    run(lambda: first.minimize(a * a))
    for _ in range(2):
        with pytest.raises(gy.InvalidError, match="its own name"):
            run(lambda: second.minimize(b * b))
    run(lambda: successor.minimize(a * a))
    assert gy.variables()["adam/step"].item() == 2


# ---- Stored names


def test_a_folder_does_not_depend_on_what_else_the_context_has(tmp_path):
    others = [fit(regression(), -Y), gy.Variable(1.0, name="other"), gy.Adam()]
    fit(regression(), checkpoint_dir=tmp_path, validation=(X, Y), best_metric="loss", lower_is_better=True)
    slots = {f"adam/out/{w}/{slot}" for w in ("kernel", "bias") for slot in "mv"}
    names = {name for name in stored(tmp_path) if not name.startswith("gyre/")}
    assert names == {"out/kernel", "out/bias", "adam/step", "global_step", "random/counter", *slots}
    assert stored(tmp_path)["global_step"] == stored(tmp_path)["adam/step"] == 8
    assert gy.Checkpoint.read(tmp_path / "best.safetensors").tensors().keys() == names
    assert_equal(predict(others[0]), alone(lambda: fit(regression(), -Y)))


@pytest.mark.parametrize("crowded_first", [False, True])
def test_a_folder_resumes_among_other_models(tmp_path, crowded_first):
    for epochs, is_crowded in (2, crowded_first), (4, not crowded_first):
        with gy.Context(seed=gy.current_context().seed, threads=1):
            others = [fit(regression(), -Y) for _ in range(2 * is_crowded)]
            model = fit(regression(), epochs=epochs, checkpoint_dir=tmp_path)
    assert_equal(predict(model), alone(lambda: fit(regression(), epochs=4)))
    for other in others:
        assert_equal(predict(other), alone(lambda: fit(regression(), -Y)))


def test_a_variable_that_a_callback_keeps_is_resumed(tmp_path):
    for epochs in 2, 5:
        with gy.Context(seed=1, threads=1):
            seen = gy.Variable(0, name="seen")
            fit(regression(), epochs=epochs, checkpoint_dir=tmp_path, after_epoch=lambda _: seen.assign_add(1))
    assert seen.item() == 5


def test_a_callback_means_the_model_that_is_running():
    first, second, seen = regression(), fit(regression(), -Y), []
    layer = gy.function(forward)
    layer(X)
    fit(first, after_epoch=lambda _: seen.append((layer(X), gy.global_step().item())))
    assert_equal(seen[-1][0], predict(first))
    assert [step for _, step in seen] == [4, 8] and second.weights is not first.weights


def test_exchanged_weights_keep_their_names():
    def cell(x):
        return gy.dynamic_rnn(gy.simple_cell("rnn", 1), x[:, None])[1]

    first, second = fit(regression(cell)), regression(cell)
    with first.weights:
        exported = gy.export_pytorch("rnn")
    with second.weights:
        gy.import_pytorch(exported, "rnn")
    assert_equal(predict(first), predict(second))
    third = regression(cell)
    gy.import_pytorch({key: 0 * x for key, x in exported.items()}, "rnn")
    assert not predict(third).any() and predict(second).all()


# ---- Names outside a model


def test_one_model_is_found_by_name_even_after_it_is_dropped():
    want = predict(fit(regression()))
    gc.collect()
    found = gy.variables()
    assert_equal(X @ np.asarray(found["out/kernel"]) + np.asarray(found["out/bias"]), want)
    assert_equal(gy.function(forward)(X), want)
    assert found["adam/step"].item() == gy.global_step().item() == 8


def test_names_follow_the_newest_model_and_are_refused_when_unsure():
    layer, models = gy.function(forward), []
    for i in range(3):
        models.append(fit(regression(), Y * i))
        assert_equal(layer(X), predict(models[-1]))
    want = predict(models[0])
    for unsure in lambda: layer(X), lambda: forward(X), gy.variables, gy.Checkpoint:
        with pytest.raises(gy.InvalidError, match="model.weights"):
            unsure()
    with models[0].weights:
        assert_equal(layer(X), want)
        assert_equal(forward(X), want)
        kept = gy.function(forward)
    assert_equal(kept(X), want)


def test_a_function_and_a_trainer_stay_with_the_model_that_they_were_made_for(tmp_path):
    first, sgd = fit(regression()), gy.SGD(0)
    layer, trainer = gy.function(forward), gy.Trainer(lambda: sgd.minimize(forward(X).sum()))
    want = layer(X)
    trainer.train(1)
    second = fit(regression(), -Y)
    assert_equal(layer(X), want)
    assert_equal(layer(X[:2]), want[:2])
    with gy.Controller(trainer, iterations_per_loop=1, checkpoint_dir=tmp_path) as controller:
        controller.train(20)
    assert_equal(X @ stored(tmp_path)["out/kernel"] + stored(tmp_path)["out/bias"], predict(first))
    assert_equal(predict(second), alone(lambda: fit(regression(), -Y)))


def test_a_function_does_not_start_afresh_when_its_model_is_dropped():
    layer, model = gy.function(forward), fit(regression())
    want = layer(X)
    model = fit(regression(lambda x: gy.dense(x, "other", 1)))
    assert_equal(layer(X), want)
    with pytest.raises(gy.InvalidError, match="has been dropped"):
        layer(X[:2])
    assert predict(model).any()


# ---- Starting from given weights


def test_every_model_starts_from_a_variable_that_was_made_first():
    kernel = start_at(2)
    first = fit(regression())
    assert_equal(X @ np.asarray(kernel) + np.asarray(gy.variables()["out/bias"]), predict(first))
    assert_equal(predict(regression()), times(2))


def test_each_fold_can_make_its_own_variables():
    def fold(value):
        start_at(value)
        return predict(regression())

    assert_equal([fold(1), fold(2)], [times(1), times(2)])
    models = []
    for value in 3, 4:
        models.append(regression())
        start_at(value)
        predict(models[-1])
    assert_equal([predict(model) for model in models], [times(3), times(4)])


@pytest.mark.parametrize("extra", ["create", "refuse"])
def test_a_restore_goes_to_the_model_that_was_just_made(extra):
    models = [fit(regression(), optimizer=gy.SGD(0.1))]
    for value in 1, 2:
        models.append(regression())
        checkpoint_of(value).restore(extra=extra, only_scope="out")
        predict(models[-1])
    assert_equal([predict(model) for model in models[1:]], [times(1), times(2)])
    assert_equal(predict(models[0]), alone(lambda: fit(regression(), optimizer=gy.SGD(0.1))))


@pytest.mark.parametrize("has_run", [False, True])
def test_a_whole_checkpoint_of_one_model_loads_into_the_next(has_run):
    first = fit(regression())
    saved, second = gy.Checkpoint(), regression()
    if has_run:
        predict(second)
    saved.restore()
    assert_equal(predict(second), predict(first))


def test_a_restore_before_each_model_of_a_loop():
    for value in 1, 2, 3:
        checkpoint_of(value).restore(extra="create")
        model = regression()
        assert_equal(predict(model), times(value))
    checkpoint_of(4).restore(extra="create")
    with pytest.raises(gy.InvalidError, match="older model"):
        predict(regression())


def test_a_restore_that_may_have_missed_its_model_is_noticed():
    first = regression()
    predict(first)
    unrelated = regression(lambda x: gy.dense(x, "other", 1))
    checkpoint_of(1).restore()
    with pytest.raises(gy.InvalidError, match="newer model"):
        predict(first)
    with first.weights:
        checkpoint_of(1).restore()
    assert_equal(predict(first), times(1))
    assert predict(unrelated).any()


def test_a_model_that_has_not_run_is_restored_whole():
    model, deeper = regression(), regression(lambda x: gy.dense(forward(x), "top", 1))
    for either in model, deeper:
        with either.weights:
            checkpoint_of(1).restore()
    assert_equal(predict(model), times(1))
    with pytest.raises(gy.InvalidError, match='"top/kernel" was not in the checkpoint'):
        predict(deeper)


# ---- Sharing


def test_models_share_the_weights_that_they_are_given():
    first = regression()
    doubled = gy.Model(lambda x: 2 * forward(x), weights=first.weights)
    assert_equal(predict(fit(first)) * 2, predict(doubled))


def test_models_share_a_variable_that_both_capture(tmp_path):
    w = gy.Variable(0.0, name="w")
    first, second = regression(lambda x: w + 0 * x[:, :1]), regression(lambda x: w + 0 * x[:, :1])
    fit(first, np.ones_like(Y), gy.SGD(0.5), checkpoint_dir=tmp_path)
    assert_equal(predict(second), np.ones_like(Y))
    assert stored(tmp_path)["w"] == 1


def test_a_student_uses_a_teacher_with_the_same_names():
    teacher = fit(regression())

    def gap(x):
        with teacher.weights:
            target = forward(x)
        return forward(x) - target

    student, want = regression(gap), predict(teacher)
    with pytest.raises(gy.InvalidError, match="freeze the variables of one"):
        fit(student, 0 * Y)
    with teacher.weights:
        for variable in gy.variables().values():
            variable.frozen = True
    fit(student, 0 * Y, gy.SGD(0.2), epochs=60)
    assert abs(predict(student)).max() < 1e-3
    assert_equal(predict(teacher), want)


# ---- Nothing


@pytest.mark.parametrize(
    "options",
    [
        {"only_scope": "encodr"},
        {"only_scope": "encoder/w/"},
        {"except_scope": "encoder"},
        {"except_scope": "haed"},
        {"only_scope": "random", "weights_only": True},
    ],
)
def test_a_scope_that_chooses_nothing_is_refused(options):
    w = gy.Variable(3.0, name="encoder/w")
    saved = gy.Checkpoint()
    w.assign(4)
    with pytest.raises(gy.InvalidError):
        gy.Checkpoint(**options)
    for lenience in {}, {"extra": "create", "allow_missing": True}:
        with pytest.raises(gy.InvalidError):
            saved.restore(**options, **lenience)
    assert w.item() == 4


def test_saving_or_restoring_no_weights_is_refused():
    model, _ = regression(), gy.Adam()
    with pytest.raises(gy.InvalidError, match="first run"):
        gy.Checkpoint()
    with pytest.raises(gy.InvalidError, match="none of its tensors"):
        checkpoint_of(1).restore(extra="ignore", allow_missing=True)
    gy.Variable(1.0, name="other")
    with pytest.raises(gy.InvalidError, match="none of its tensors"):
        checkpoint_of(1).restore(extra="ignore", allow_missing=True)
    with model.weights, pytest.raises(gy.InvalidError, match="nothing to save"):
        gy.Checkpoint()
    for exchange in lambda: gy.export_pytorch([]), lambda: gy.import_pytorch({}, []):
        with pytest.raises(gy.InvalidError, match="no cell"):
            exchange()


# ---- Lifetimes


def test_dropped_models_optimizers_and_variables_leave_the_context():
    kept = gy.Variable(1.0, name="kept")
    adam = gy.Adam(name="adam")
    counts = []
    for i in range(3):
        fit(regression(lambda x: gy.dense(x, f"layer_{i}", 1)), optimizer=gy.RMSProp())
        gy.Adam().minimize(lambda: kept * kept)
        w = gy.Variable(1.0)
        adam.minimize(lambda: w * kept)
        counts.append(len(gy.variables()))
    assert counts == counts[:1] * 3


def test_a_program_keeps_what_it_uses():
    def make():
        held = [gy.Variable(1.0), gy.SGD(0.25, momentum=0.5)]
        step = gy.function(lambda: held[1].minimize(held[0] * held[0]))
        step()
        held.clear()
        return step

    step = make()
    gc.collect()
    assert step().item() == 0.25 and gy.Checkpoint().tensors()["variable"] == 0
    del step
    assert [*gy.variables()] == ["random/counter"]


def test_a_checkpoint_outlives_an_optimizer_that_it_holds():
    w, adam = gy.Variable(1.0, name="w"), gy.Adam(0.5)
    adam.minimize(lambda: w * w)
    saved = gy.Checkpoint()
    del adam
    w.assign(9)
    saved.restore()
    assert_equal(w, 0.5)
