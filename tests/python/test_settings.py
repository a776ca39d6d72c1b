"""A setting takes effect, even in what was compiled before, or else it is refused."""

import functools

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal

X = normal(8, 3, dtype=np.float32)
SEQUENCES = normal(2, 4, 3, dtype=np.float32)


@pytest.fixture(params=[False, True], ids=["compiled", "eager"])
def function(request):
    return functools.partial(gy.function, eager=request.param)


def values(scope):
    return {name: np.asarray(v) for name, v in gy.variables().items() if name.startswith(scope)}


def moved(before):
    return {name for name, x in before.items() if (np.asarray(gy.variables()[name]) != x).any()}


# ---- Freezing, thawing and bounds


def test_freezing_thawing_and_bounds_reach_a_function_that_has_run(function):
    w, other, sgd = gy.Variable(0.0), gy.Variable(0.0), gy.SGD(1)
    step = function(lambda: sgd.minimize(w + other))
    seen = []
    for frozen, low in (False, -9), (True, -9), (False, -9), (False, -2.5), (False, -9):
        w.frozen = frozen
        w.bound(low=low)
        step()
        seen.append(float(w))
    assert (seen, float(other)) == ([-1, -1, -2, -2.5, -3.5], -5)


def test_only_a_change_that_matters_compiles_again():
    w, other, unused, sgd, traces = (
        gy.Variable(0.0),
        gy.Variable(0.0),
        gy.Variable(0),
        gy.SGD(1),
        [],
    )
    step = gy.function(lambda: traces.append("step") or sgd.minimize(w + other))
    predict = gy.function(lambda: traces.append("predict") or w * 2)
    for turn in range(6):
        w.frozen, unused.frozen, sgd.learning_rate = turn % 2, turn % 3, turn
        step(), predict()
    assert traces == ["step", "predict", "step"]
    assert (float(w), float(other)) == (-6, -15)


def test_gradients_given_for_a_frozen_variable_move_nothing_and_clip_nothing(function):
    w, other, sgd = gy.Variable(0.0), gy.Variable(0.0), gy.SGD(1, clip_norm=5)
    step = function(lambda: sgd.apply_gradients({w: 8.0, other: 6.0}))
    step()
    w.frozen = True
    step()
    assert_close([float(w), float(other)], [-4, -8])


def test_thawing_everything_trains_no_kept_state_or_statistics(function):
    adam = gy.Adam()

    def loss(x):
        x = gy.batch_norm(x, "n")
        return gy.dynamic_rnn(gy.gru_cell("g", 2), x, keep_state="kept")[0].sum()

    step = function(lambda x: adam.minimize(loss(x)), training=False)
    step(SEQUENCES)
    names = set(gy.variables())
    for variable in gy.variables().values():
        variable.frozen = False
    step(SEQUENCES)
    assert set(gy.variables()) == names  # or else Adam would have made slots for them


def test_a_step_that_looks_at_frozen_follows_it(function):
    w = gy.Variable(0.0)
    step = function(lambda: None if w.frozen else w.assign_add(1))
    for w.frozen in False, True, False:
        step()
    assert w == 2


def test_a_step_may_freeze_a_variable_for_one_of_its_updates():
    a, b, sgd, traces = gy.Variable(0.0), gy.Variable(0.0), gy.SGD(1), []

    @gy.function
    def step():
        traces.append(None)
        sgd.minimize(a + b)
        a.frozen = True
        sgd.minimize(a + b)
        a.frozen = False

    step(), step()
    assert (float(a), float(b), len(traces)) == (-2, -4, 1)


@pytest.mark.parametrize("how", [{}, {"use_while_loop": False}, {"use_function": False}])
def test_a_host_call_reaches_the_next_step_of_its_loop(how):
    w, other, sgd = gy.Variable(0.0), gy.Variable(0.0), gy.SGD(1)

    def after_step(_):
        w.frozen = float(other) == -3
        sgd.learning_rate *= 2

    trainer = gy.Trainer(lambda: sgd.minimize(w + other), host_call=after_step, **how)
    trainer.train(4)
    assert (float(w), float(other), int(gy.global_step())) == (-11, -15, 4)


def test_fit_follows_what_an_epoch_changes():
    model = gy.Model(lambda x: x * gy.parameter("w", []) + gy.parameter("b", []))
    model.add_loss(lambda output, target: output.mean())
    sgd, one = gy.SGD(1), np.ones(1, np.float32)

    def after_epoch(output):
        sgd.learning_rate = 10
        gy.variables()["w"].frozen = True

    model.fit(sgd, one, one, batch_size=1, epochs=3, after_epoch=after_epoch)
    assert_close(model.predict(np.float32([0, 1]), batch_size=2), [-21, -22])


# ---- The learning rate


def test_the_learning_rate_can_be_set_and_read(function):
    w, sgd = gy.Variable(0.0), gy.SGD(1, warmup_steps=4)
    step = function(lambda: sgd.minimize(w + 0))
    step()
    sgd.learning_rate = 8
    assert (sgd.learning_rate, sgd.learning_rate()) == (8, 4)
    step()
    sgd.learning_rate *= 0.5
    step()
    assert w == -(1 * 1 + 8 * 2 + 4 * 3) / 4
    assert set(values("sgd")) == {"sgd/step"}


def test_a_rate_that_cannot_take_effect_is_refused():
    sgd = gy.SGD(1)
    for wrong in -1, np.nan, np.inf:
        with pytest.raises(gy.InvalidError, match="learning rate"):
            sgd.learning_rate = wrong
    with pytest.raises(TypeError, match="schedule"):
        sgd.learning_rate = gy.Variable(1.0)
    with pytest.raises(gy.InvalidError, match="between steps"):
        gy.function(lambda: setattr(sgd, "learning_rate", 2))()
    with pytest.raises(TypeError):  # the program would hold today's rate for ever
        gy.function(lambda: 2 * sgd.learning_rate)()
    assert sgd.learning_rate == 1


@pytest.mark.parametrize(
    "made_with, set_to, expected", [(0.1, None, 0.025), (0.2, None, 0.2), (0.1, 0.1, 0.1)]
)
def test_a_resumed_run_has_the_rate_that_was_set_unless_it_is_given_one(
    made_with, set_to, expected
):
    first, _ = gy.SGD(0.1), gy.Variable(1.0, name="w")
    first.learning_rate = 0.025
    saved = bytes(gy.Checkpoint())
    for _ in range(2):  # and so does a run that resumes from that one
        with gy.Context():
            sgd, _ = gy.SGD(made_with), gy.Variable(1.0, name="w")
            if set_to:
                sgd.learning_rate = set_to
            gy.Checkpoint.parse(saved).restore()
            assert sgd.learning_rate == expected
            saved = bytes(gy.Checkpoint())


def test_a_fit_that_lowers_its_rate_resumes_like_an_unbroken_one(tmp_path):
    def fitted(epochs):
        with gy.Context():
            model = gy.Model(lambda x: x * gy.parameter("w", []))
            model.add_loss(lambda output, target: output.mean())
            sgd, one = gy.SGD(8), np.ones(1, np.float32)

            def halve(_):
                sgd.learning_rate /= 2

            how = {"batch_size": 1, "after_epoch": halve, "checkpoint_dir": tmp_path}
            model.fit(sgd, one, one, epochs=epochs, **how)
            return model.predict(one, batch_size=1)[0]

    assert [fitted(2), fitted(4)] == [-(8 + 4), -(8 + 4 + 2 + 1)]


def test_replicas_must_set_the_same_rate():
    def train(spread):
        w, sgd = gy.Variable(0.0, name="w"), gy.SGD(1)
        trainer = gy.Trainer(lambda: sgd.minimize(w + 0))
        trainer.train(1)
        sgd.learning_rate = 2 + spread * gy.replica().number
        trainer.train(1)
        return float(w)

    assert gy.replicate(lambda: train(0), gy.RunConfig(num_shards=2)) == -3
    with pytest.raises(gy.InvalidError, match="optimizer"):
        gy.replicate(lambda: train(1), gy.RunConfig(num_shards=2))


# ---- Other attributes


@pytest.mark.parametrize(
    "make, names",
    [
        (lambda: gy.SGD(1), "lr momentum name schedule minimize"),
        (lambda: gy.Variable(1.0), "trainable requires_grad name context"),
        (lambda: gy.Model(gy.tanh), "trainable eager"),
        (lambda: gy.Trainer(lambda: 0), "iterator step"),
        (lambda: gy.Controller(gy.Trainer(lambda: 0), iterations_per_loop=1), "trainer patience"),
        (lambda: gy.lstm_cell("cell", 2), "units"),
        (lambda: gy.function(gy.tanh), "training"),
        (lambda: gy.Dataset.from_arrays(X), "batch_size"),
        (gy.Context, "seed threads"),
    ],
)
def test_an_attribute_that_nothing_would_read_is_refused(make, names):
    made = make()
    for name in names.split():
        with pytest.raises(gy.InvalidError, match=f"{name} would have no effect") as refusal:
            setattr(made, name, 1)
        assert isinstance(refusal.value, AttributeError)


def test_a_subclass_may_have_attributes_of_its_own():
    class Counting(gy.SGD):
        def __init__(self):
            self.calls = 0
            super().__init__(1)

    sgd = Counting()
    sgd.calls, sgd.learning_rate = 1, 2
    assert (sgd.calls, sgd.learning_rate()) == (1, 2)
    with pytest.raises(gy.InvalidError):
        sgd.name = "other"


def test_shuffle_is_refused_for_batches_that_it_cannot_reorder():
    rows = gy.Dataset.from_arrays((X, X))
    with pytest.raises(gy.InvalidError, match="shuffle the dataset"):
        gy.data_iterator(rows.batch(2), shuffle=True)
    gy.data_iterator(rows.shuffle().batch(2), shuffle=True)


def test_a_function_checks_its_numerics_inside_another_too(function):
    checked = gy.function(gy.log, check_numerics=True)
    with pytest.raises(gy.CheckError):
        function(lambda x: checked(x))(np.zeros(1))
    assert function(lambda x: checked(x + 1) + gy.log(x))(np.zeros(())) == -np.inf


# ---- Options for weights

FROZEN = gy.Initializer(frozen=True)
ALL_FROZEN = {"kernel": FROZEN, "recurrent_kernel": FROZEN, "bias": FROZEN}


def recurrent(make):
    return lambda x, frozen: gy.dynamic_rnn(make("a", 3, **(ALL_FROZEN if frozen else {})), x)[0]


LAYERS = {
    "dense": lambda x, f: gy.dense(x, "a", 3, kernel=f, bias=f),
    "conv1d": lambda x, f: gy.conv1d(x, "a", 3, 2, kernel=f, bias=f),
    "embedding": lambda x, f: gy.embedding(gy.argmax(x, -1), "a", 3, 3, table=f),
    "batch_norm": lambda x, f: gy.batch_norm(x, "a", frozen=f and True),
    "lstm": recurrent(gy.lstm_cell),
    "layer_norm_lstm": recurrent(gy.layer_norm_lstm_cell),
    "gru": recurrent(gy.gru_cell),
}


@pytest.mark.parametrize("exists", [False, True], ids=["new", "old"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_a_frozen_layer_starts_as_usual_and_stays_so_until_it_is_thawed(layer, exists):
    with gy.Context(seed=1):
        layer(SEQUENCES, None)
        usual = values("a/")
    with gy.Context(seed=1):
        if exists:
            layer(SEQUENCES, None)
        sgd = gy.SGD(0.1)
        step = gy.function(lambda x: sgd.minimize(gy.exp(gy.dense(layer(x, FROZEN), "o", 1)).sum()))
        step(SEQUENCES)
        assert moved(usual) == set()
        for name in usual.keys() - {"a/mean", "a/variance"}:
            gy.variables()[name].frozen = False
        step(SEQUENCES)
        assert moved(usual) == set(usual)


def test_zeros_can_still_be_asked_for_and_useless_options_are_refused():
    assert not np.any(gy.dense(X, "a", 2, kernel=0))
    assert not np.any(gy.dense(X, "b", 2, kernel=gy.Initializer("constant", 0, frozen=True)))
    with pytest.raises(gy.InvalidError, match="needs a kind"):
        gy.dense(X, "c", 2, kernel=gy.Initializer(scale=0.1))
    with pytest.raises(gy.InvalidError, match="no bias"):
        gy.dense(X, "c", 2, bias=1, use_bias=False)
    with pytest.raises(gy.InvalidError, match="use_bias=False"):
        gy.dense(X, "c", 2, bias=False)


@pytest.mark.parametrize("frozen", [None, False])
def test_a_frozen_batch_norm_uses_its_statistics_and_keeps_them(function, frozen):
    step = function(lambda x: gy.batch_norm(x, "n", frozen=frozen), training=True)
    step(X)
    before = values("n/")
    gy.variables()["n/scale"].frozen = gy.variables()["n/bias"].frozen = True
    own = X.mean(0), X.var(0)
    mean, variance = (before["n/mean"], before["n/variance"]) if frozen is None else own
    assert_close(step(X), (X - mean) / np.sqrt(variance + 1e-5), 1e-5)
    assert moved(before) == (set() if frozen is None else {"n/mean", "n/variance"})


# ---- State dropout


def leaves(nest):
    return [x for item in nest for x in leaves(item)] if isinstance(nest, tuple) else [nest]


def mapped(f, *nests):
    is_nest = isinstance(nests[0], tuple)
    return tuple(mapped(f, *items) for items in zip(*nests)) if is_nest else f(*nests)


def wrapped(cell, before=lambda x: x, after=lambda x: x):
    def step(x, state):
        y, state = cell(x, mapped(before, state))
        return y, mapped(after, state)

    step.zero_state = cell.zero_state
    return step


def by_hand(first, second):
    def step(x, state):
        x, one = first(x, state[0])
        x, two = second(x, state[1])
        return x, (one, two)

    step.zero_state = lambda x: (first.zero_state(x), second.zero_state(x))
    return step


def half(x):
    return x / 2


A, B, G = gy.lstm_cell("a", 40), gy.lstm_cell("b", 40), gy.gru_cell("g", 40)
STACK = gy.stacked_cell([A, B])
CELLS = {
    "stack": (STACK, "hchc"),
    "grus": (gy.stacked_cell([G, gy.gru_cell("f", 40)]), "hh"),
    "nested": (gy.stacked_cell([G, gy.residual_cell(STACK)]), "hhchc"),
    "dropped": (gy.dropout_cell(gy.dropout_cell(STACK, state=1e-9), output=0.1), "hchc"),
    "by_hand": (by_hand(A, B), "hchc"),
    "reset": (wrapped(STACK, before=half), "hchc"),
    "zoneout": (wrapped(STACK, after=half), "hchc"),
    "own_layers": (gy.stacked_cell([wrapped(A, half, half), wrapped(B, half, half)]), "hchc"),
}


@pytest.mark.parametrize("per_sequence", [False, True])
@pytest.mark.parametrize("cell, kinds", CELLS.values(), ids=CELLS)
def test_state_dropout_reaches_the_h_of_every_layer(function, cell, kinds, per_sequence):
    cell = gy.dropout_cell(cell, state=0.5, per_sequence=per_sequence)
    state = function(lambda x: gy.dynamic_rnn(cell, x)[1], training=True)(np.ones((50, 2, 1)))
    dropped = [np.asarray(x) == 0 for x in leaves(state)]
    assert_close([x.mean() for x in dropped], [0.5 * (kind == "h") for kind in kinds], 0.06)
    assert (dropped[0] != dropped[kinds.rindex("h")]).any()


def test_cell_dropout_that_cannot_take_effect_is_refused(function):
    x = np.ones((2, 2, 1))
    hidden = gy.dropout_cell(wrapped(STACK, half, half), state=0.5)
    with pytest.raises(gy.InvalidError, match="right around the stack"):
        function(lambda x: gy.dynamic_rnn(hidden, x), training=True)(x)
    called = wrapped(gy.dropout_cell(A, input=0.5, per_sequence=True))
    with pytest.raises(gy.InvalidError, match="per_sequence"):
        function(lambda x: gy.dynamic_rnn(called, x), training=True)(x)


# ---- Training mode


def dropped_sum(w):
    return gy.dropout(w, 0.5).sum()


UPDATES = {
    "minimize": lambda w, sgd: sgd.minimize(dropped_sum(w)),
    "callable": lambda w, sgd: sgd.minimize(lambda: dropped_sum(w)),
    "apply": lambda w, sgd: sgd.apply_gradients({w: gy.grad(dropped_sum)(w)}),
    "assign": lambda w, sgd: w.assign_sub(gy.grad(dropped_sum)(w)),
    "update": lambda w, sgd: w.update(-gy.gradients(dropped_sum(w), w)),
    "loop": lambda w, sgd: gy.map(lambda _: sgd.minimize(dropped_sum(w)), np.ones(1)),
}


@pytest.mark.parametrize("training, steps", [(None, {0, -2}), (True, {0, -2}), (False, {-1})])
@pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)
def test_a_step_that_updates_is_in_training_mode_unless_told(function, update, training, steps):
    w, sgd = gy.Variable(np.zeros(99)), gy.SGD(1)
    step = function(lambda: update(w, sgd), training=training)
    for _ in range(2):
        before = np.asarray(w)
        step()
        assert set(np.asarray(w) - before) == steps


def test_finding_the_mode_leaves_no_mark_on_the_step(function):
    def trained(**settings):
        with gy.Context(seed=1):
            sgd, calls = gy.SGD(0.1), []

            def step(x):
                gy.host_call(calls.append, gy.random_uniform([]))
                return sgd.minimize(dropped_sum(gy.batch_norm(x, "n")))

            function(step, **settings)(X)
            return calls, {name: x.tolist() for name, x in values("").items()}

    assert trained() == trained(training=True)


def test_an_eager_function_runs_twice_only_when_its_mode_changes():
    w, sgd, modes = gy.Variable(1.0), gy.SGD(1), []

    @gy.function(eager=True, static=0)
    def step(trains):
        modes.append(gy.is_training())
        return sgd.minimize(w + 0) if trains else gy.dropout(np.ones(99), 0.5)

    results = [step(trains) for trains in (True, True, False, False)]
    assert modes == [False, True, True, True, False, False]
    assert w == -1 and np.all(results[2])
    sgd.minimize(lambda: modes.append(gy.is_training()) or w + 0)
    assert modes[6:] == [True]


def test_a_gradient_by_weights_needs_its_mode_if_no_update_shows_it(function):
    w = gy.Variable(np.zeros(99))
    with pytest.raises(gy.InvalidError, match="training=True or training=False"):
        function(lambda: gy.gradients(dropped_sum(w), w))()
    with pytest.raises(gy.InvalidError, match="training=True or training=False"):
        gy.grad(dropped_sum)(w)
    assert np.all(function(gy.grad(dropped_sum), training=False)(w))
    assert np.all(function(gy.grad(dropped_sum))(np.zeros(99)))  # by an input, as for saliency


def test_a_part_of_a_training_step_can_be_told_otherwise(function):
    teacher = gy.function(lambda x: gy.dropout(x, 0.5), training=False)
    told, other = function(lambda x: (teacher(x), gy.dropout(x, 0.5)), training=True)(np.ones(99))
    assert np.all(told) and not np.all(other)


def line_and_batches():
    x = np.linspace(-1, 1, 12, dtype=np.float32)[:, None]
    model = gy.Model(lambda x: gy.dense(x, "out", 1))
    model.add_loss(gy.squared_error)
    return model, x, gy.Dataset.from_arrays((x, x)).batch(4)


@pytest.mark.parametrize("option", [{"batch_size": 6}, {"inputs": gy.Spec([None, 1])}])
def test_options_of_arrays_are_refused_beside_ready_batches(option):
    model, _, batches = line_and_batches()
    with pytest.raises(gy.InvalidError, match="for arrays"):
        model.fit(gy.SGD(0.1), batches, **option)
    with pytest.raises(gy.InvalidError, match="for arrays"):
        model.evaluate(batches, **option)


def test_a_batch_size_may_agree_with_ready_batches_or_serve_other_data():
    model, x, batches = line_and_batches()
    model.fit(gy.SGD(0.1), batches, batch_size=4)
    model.fit(gy.SGD(0.1), batches, batch_size=6, validation=(x, x))
    model.fit(gy.SGD(0.1), x, x, batch_size=6, validation=batches)
    assert int(gy.global_step()) == 3 + 3 + 2


def test_fit_warns_if_the_data_ends_before_the_epochs():
    model, _, batches = line_and_batches()
    once = iter([*batches])
    data = gy.Dataset.from_generator(lambda: once, batches.spec)
    with pytest.warns(RuntimeWarning, match="ends early"):
        assert model.fit(gy.SGD(0.1), data, epochs=3)["epoch"] == 1
