"""A model's weights alone: saved, loaded from any checkpoint, pickled, and trained in part."""

import copy
import multiprocessing
import pickle

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, normal

X = normal(8, 3, dtype=np.float32)
Y = X[:, :1] * 2
NAMES = ["hidden/bias", "hidden/kernel", "norm/bias", "norm/mean", "norm/scale", "norm/variance",
         "out/bias", "out/kernel"]  # fmt: skip


def forward(x):
    return gy.dense(gy.batch_norm(gy.tanh(gy.dense(x, "hidden", 4)), "norm"), "out", 1)


def fitted(f=forward, optimizer=None, epochs=3, **settings):
    model = gy.Model(f, eager=True)
    model.add_loss(gy.squared_error)
    model.add_metric("error", gy.metric_absolute_error)
    model.fit(optimizer or gy.Adam(0.1), X, Y, batch_size=8, epochs=epochs, **settings)
    return model


def predicted(model):
    return model.predict(X, batch_size=8)


def test_save_holds_the_weights_alone_and_load_takes_them_anywhere(tmp_path):
    model, other, path = fitted(), fitted(epochs=1), tmp_path / "model.safetensors"
    model.save(path)
    assert sorted(gy.Checkpoint.read(path).tensors()) == NAMES
    with gy.Context(seed=5):
        elsewhere = gy.Model(forward)
    for target in other, gy.Model(forward), elsewhere:
        target.load(path)
        assert_close(predicted(target), predicted(model))
    other.fit(gy.SGD(0.1), X, Y, batch_size=8)
    assert abs(predicted(other) - predicted(model)).max() > 1e-3
    with elsewhere.weights:
        assert gy.variables()["norm/mean"].frozen


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    path, small = tmp_path / "model", fitted(lambda x: gy.dense(x, "out", 1))
    with pytest.raises(gy.InvalidError, match="no weights yet"):
        gy.Model(forward).save(path)
    with pytest.raises(gy.FileError, match="has no checkpoint"):
        small.load(tmp_path)
    fitted().save(path)
    before = predicted(small)
    with pytest.raises(gy.InvalidError, match="out/kernel"):
        small.load(path)
    assert_same(predicted(small), before)
    deeper = gy.Model(lambda x: gy.dense(forward(x), "more", 1))
    deeper.load(path)
    with pytest.raises(gy.InvalidError, match="more/kernel"):
        predicted(deeper)


@pytest.mark.parametrize("name", [None, "my/optimizer"])
def test_a_training_checkpoint_loads_for_inference(tmp_path, name):
    optimizer = gy.Adam(0.1, name=name)
    expected = predicted(fitted(optimizer=optimizer, checkpoint_dir=tmp_path))
    for path in tmp_path, tmp_path / "ckpt-3.safetensors":
        with gy.Context(seed=1) as context:
            model = gy.Model(forward)
            model.load(path)
            assert_close(predicted(model), expected)
            with model.weights:
                assert gy.global_step() == 0 and context.seed == 1
                assert not [key for key in gy.variables() if key.endswith(("/m", "/step"))]
        with gy.Context():
            gy.load_weights(path)
            assert sorted(gy.variables()) == [*NAMES, "random/counter"]
            assert_close(forward(X), expected)
            gy.save_weights(tmp_path / "again")
            assert sorted(gy.Checkpoint.read(tmp_path / "again").tensors()) == NAMES


def test_a_folder_gives_its_best_weights(tmp_path):
    best = fitted(checkpoint_dir=tmp_path, validation=(X, -Y), best_metric="loss", epochs=6)
    last, model = gy.Model(forward), gy.Model(forward)
    last.load(tmp_path / "ckpt-6.safetensors")
    model.load(tmp_path)
    assert_close(predicted(model), predicted(best))
    assert abs(predicted(last) - predicted(best)).max() > 1e-3


def test_a_folder_gives_its_newest_weights_once_training_went_on_without_a_best(tmp_path):
    fitted(checkpoint_dir=tmp_path, validation=(X, -Y), best_metric="loss")
    last, model = fitted(checkpoint_dir=tmp_path, epochs=4), gy.Model(forward)
    model.load(tmp_path)
    assert_close(predicted(model), predicted(last))


def test_a_users_step_does_not_make_its_scope_an_optimizers():
    def counting(x):
        return gy.dense(x, "out", 1) + gy.cast(gy.parameter("out/step", (), 3, np.int64), "f4")

    model = fitted(counting)
    with model.weights:
        gy.variables()["out/step"].assign(9)
        saved = gy.Checkpoint()
    twin = gy.Model(counting)
    with twin.weights:
        saved.restore()
    assert_close(predicted(twin), predicted(model))


def test_a_kept_state_stays_behind_but_weights_named_like_state_do_not(tmp_path):
    def stream(x):
        gy.parameter("out/step", (), 3, np.int64).read()
        h = gy.dynamic_rnn(gy.gru_cell("gru", 2), x[:, None], keep_state="memory")[1]
        return gy.dense(h, "out", 1)

    fitted(stream, checkpoint_dir=tmp_path).save(tmp_path / "weights")
    assert "out/step" in gy.Checkpoint.read(tmp_path / "weights").tensors()
    found = []
    for path in tmp_path, tmp_path / "weights":
        model = gy.Model(stream)
        model.load(path)
        found.append(model.predict(X[:1], batch_size=1))
    assert_same(*found)


def test_a_callback_can_save_its_model(tmp_path):
    model, twin = fitted(), gy.Model(forward)
    model.fit(gy.SGD(0.1), X, Y, batch_size=8, after_epoch=lambda _: model.save(tmp_path / "w"))
    twin.load(tmp_path / "w")
    assert_close(predicted(twin), predicted(model))


# ---- Pickles


def pickled(x):
    return pickle.loads(pickle.dumps(x))


class Scaled(gy.Model):
    def __init__(self):
        self.scale = gy.Variable(1.0)
        super().__init__(self.call)
        self.add_loss(gy.squared_error)

    @gy.function
    def call(self, x):
        return forward(x) * self.scale


class Holder:
    def __init__(self):
        self.scale = gy.Variable(1.0, name="scale")

    def __call__(self, x):
        return forward(x) * self.scale

    @gy.function
    def compiled(self, x):
        return self(x)


@pytest.mark.parametrize("clone", [pickled, copy.deepcopy])
@pytest.mark.parametrize(
    "make", [fitted, lambda: fitted(gy.function(forward)), lambda: fitted(Holder()), Scaled]
)
def test_the_copy_of_a_model_predicts_alike_and_trains_apart(clone, make):
    model = make()
    model.fit(gy.SGD(0.1), X, Y, batch_size=8)
    expected, twin = predicted(model), clone(model)
    assert type(twin) is type(model)
    assert twin.evaluate(X, Y, batch_size=8) == model.evaluate(X, Y, batch_size=8)
    for either in twin, model:
        assert_same(predicted(either), expected)
        assert_same(predicted(clone(either)), expected)
        either.fit(gy.SGD(0.1), X, Y, batch_size=8)
    assert_close(predicted(twin), predicted(model))


def test_a_pickle_is_a_snapshot_with_freezing_bounds_and_sharing():
    model = fitted(Holder())
    with model.weights:
        gy.variables()["hidden/kernel"].frozen = True
        gy.variables()["out/bias"].bound([5], [6])
    before, data = predicted(model), pickle.dumps((model, copy.copy(model)))
    model.fit(gy.SGD(0.1), X, Y, batch_size=8)
    after = predicted(model)
    twin, sharing = pickle.loads(data)
    assert_same(predicted(model), after)
    assert_same(predicted(twin), before)
    twin.fit(gy.SGD(0.1), X, Y, batch_size=8)
    assert_close(predicted(sharing), after)


def test_an_object_with_variables_and_a_compiled_method():
    holder = Holder()
    holder.scale.assign(3)
    expected = holder.compiled(X)
    twin = pickled(holder)
    assert_same(twin.compiled(X), expected)
    twin.scale.assign(6)
    assert_close(twin.compiled(X), 2 * expected)
    assert_same(holder.compiled(X), expected)


# ---- Captured variables


def gained(gains, x):
    return gy.dense(x, "out", 1) * gains[1] + gains[0]


class Net(gy.Model):
    """It makes two variables in one order, and uses them in the other."""

    def __init__(self, *names, eager=False):
        self.gains = [gy.Variable(1.0, name=name) for name in names or (None, None)]
        super().__init__(self.call, eager=eager)
        self.add_loss(gy.squared_error)

    def call(self, x):
        return gained(self.gains, x)

    def trained(self, **settings):
        self.fit(gy.Adam(0.1), X, Y, batch_size=8, epochs=3, **settings)
        return self

    def values(self):
        return [gain.item() for gain in self.gains]


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize("is_called", [False, True])
def test_unnamed_variables_load_into_their_own_model_and_no_other(tmp_path, eager, is_called):
    a, b = Net().trained(), Net(eager=eager)
    a.save(tmp_path / "w")
    expected, values = predicted(a), a.values()
    a.gains[0].assign(7)
    if is_called:
        predicted(b)
    b.load(tmp_path / "w")
    assert_close(predicted(b), expected)
    assert b.values() == values and a.values() == [7, values[1]]


def test_an_assignment_after_the_load_stands(tmp_path):
    a, b = Net().trained(), Net()
    a.save(tmp_path / "w")
    b.load(tmp_path / "w")
    b.gains[0].assign(5)
    predicted(b)
    assert b.values() == [5, a.values()[1]]


@pytest.mark.parametrize("names", [(None, None), ("shift", "scale"), ("shift", None)])
def test_a_model_that_has_not_run_saves_what_it_captures(tmp_path, names):
    with gy.Context():
        model = Net(*names).trained()
        expected, data = predicted(model), pickle.dumps(model)
        copy.deepcopy(copy.deepcopy(model)).save(tmp_path / "copied")
    with gy.Context():
        pickle.loads(data).save(tmp_path / "pickled")
    with gy.Context():
        model = Net(*names)
        model.load(tmp_path / "pickled")
        model.save(tmp_path / "loaded")
        twin = pickled(model)
        twin.save(tmp_path / "both")
        assert_close(predicted(twin), expected)
    for path in tmp_path.iterdir():
        with gy.Context():
            assert set(filter(None, names)) < set(gy.Checkpoint.read(path).tensors())
            model = Net(*names)
            model.load(path)
            assert_close(predicted(model), expected)


def test_the_first_call_fails_if_the_file_has_less_or_more(tmp_path):
    def plain(x):
        return gy.dense(x, "out", 1)

    small, large = fitted(plain), Net().trained()
    small.save(tmp_path / "small")
    large.save(tmp_path / "large")
    for model, wrong, words, right, like in (
        (Net(), "small", "was not in the file", "large", large),
        (gy.Model(plain), "large", 'does not use "captured/0"', "small", small),
    ):
        model.load(tmp_path / wrong)
        for either in pickled(model) if wrong == "small" else model, model, model:
            with pytest.raises(gy.InvalidError, match=words):
                predicted(either)
        model.load(tmp_path / right)
        assert_close(predicted(model), predicted(like))


def test_a_training_checkpoint_goes_by_the_very_names(tmp_path):
    with gy.Context():
        a = Net().trained(checkpoint_dir=tmp_path)
        expected, b = predicted(a), Net()
        a.gains[0].assign(7)
        b.load(tmp_path)
        with pytest.raises(gy.InvalidError, match="best given a name"):
            predicted(b)
        assert a.gains[0] == 7
    with gy.Context():
        c = Net()
        c.load(tmp_path)
        assert_close(predicted(c), expected)


@pytest.mark.parametrize("is_called", [False, True])
def test_the_variables_of_a_loss_wait_until_it_runs(tmp_path, is_called):
    def made():
        model, noise = gy.Model(forward), gy.Variable(1.0)
        model.add_loss(lambda y, z: gy.squared_error(y * noise, z + gy.parameter("offset", ())))
        return model

    a, b, c = made(), made(), made()
    a.fit(gy.Adam(0.1), X, Y, batch_size=8, epochs=3)
    a.save(tmp_path / "a")
    if is_called:
        predicted(b)
    b.load(tmp_path / "a")
    assert_close(predicted(b), predicted(a))
    b.save(tmp_path / "b")
    c.load(tmp_path / "b")
    assert c.evaluate(X, Y, batch_size=8) == a.evaluate(X, Y, batch_size=8)


def test_layers_shared_with_another_model_are_loaded(tmp_path):
    def sharing(weights):
        def f(x):
            with weights:
                h = gy.dense(x, "shared", 2)
            return gy.dense(h, "head", 1)

        return f

    a, b = fitted(sharing(gy.Weights())), gy.Model(sharing(gy.Weights()))
    a.save(tmp_path / "w")
    b.load(tmp_path / "w")
    assert_close(predicted(b), predicted(a))


GAIN = gy.Variable(1.0, name="test_model_files/gain")


def with_gain(x):
    return forward(x) * GAIN


def test_another_process_gets_the_weights_and_the_globals():
    with GAIN.context, multiprocessing.get_context("spawn").Pool(1) as pool:
        model = fitted(with_gain)
        assert GAIN != 1
        assert_close(pool.apply(predicted, (model,)), predicted(model))


# ---- Chosen variables, and small gains


@pytest.mark.parametrize("choose", [lambda a: a, lambda a: {"k": [a, None, a]}, lambda a: "part"])
def test_minimize_moves_only_the_chosen(run, choose):
    a, b, sgd = gy.Variable(2.0, name="part/a"), gy.Variable(3.0, name="partner"), gy.SGD(0.5)
    assert run(lambda: sgd.minimize(a * b + gy.sqrt(b - 3), choose(a))) == 6
    assert (a.item(), b.item()) == (0.5, 3)


def test_minimize_refuses_a_choice_that_trains_nothing():
    a, b, sgd = gy.Variable(2.0, name="a"), gy.Variable(3.0, name="b"), gy.SGD(0.5)
    for chosen, words in (
        ([], "no variable is chosen"),
        ("c", 'under "c"'),
        (b, "none of the chosen"),
    ):
        with pytest.raises(gy.InvalidError, match=words):
            gy.function(lambda: sgd.minimize(a * a, chosen))()
    step = gy.function(lambda: sgd.minimize(a * b, gy.variables().values()))
    b.frozen = True
    step()
    b.frozen = False
    step()
    assert (a.item(), b.item()) == (-1, 2.75)


@pytest.mark.parametrize("metric", ["loss", "validation/loss"])
def test_min_delta(metric):
    best = gy.Best("loss", min_delta=0.25)
    assert [best.commit({"loss": x}) for x in (2, 1.75, 1.7, 1.5, 1.4)] == [1, 0, 1, 0, 1]

    # The weight halves in each epoch, so the losses are 1/4, 1/16, 1/64, ...
    model, ones = gy.Model(lambda x: x * gy.parameter("w", (), 1)), np.ones((1, 1), "f4")
    model.add_loss(gy.squared_error)
    data = {"x": ones, "y": 0 * ones, "validation": (ones, 0 * ones), "batch_size": 1, "epochs": 9}
    last = model.fit(gy.SGD(0.25), **data, best_metric=metric, patience=2, min_delta=0.1)
    assert last["epoch"] == 4 and model.predict(ones, batch_size=1) == 0.25
    for wrong, words in ({}, "needs a best_metric"), ({"best_metric": "loss"}, "at least 0"):
        with pytest.raises(gy.InvalidError, match=words):
            model.fit(gy.SGD(0.25), **data, **wrong, min_delta=-1 if wrong else 1)
