"""A gradient that is not finite changes nothing: it fails its step, or is skipped."""

import functools

import gyre as gy
import numpy as np
import pytest


def snapshot():
    return {name: np.asarray(v) for name, v in gy.variables().items()}


def assert_unchanged(before):
    np.testing.assert_equal(snapshot(), before)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "at"), [(1, 0), (67, 66), (100_000, 3), (100_000, 99_999)])
def test_any_element_fails_the_step(run, bad, dtype, size, at):
    with gy.Context(seed=0, threads=2):
        w, adam = gy.Variable(np.ones(size, dtype), name="w"), gy.Adam(clip_value=1)
        g = np.full(size, np.finfo(dtype).max, dtype)
        run(lambda g: adam.apply_gradients({w: g}), g)
        before, g[at] = snapshot(), bad
        with pytest.raises(gy.CheckError, match='the gradient of "w" holds'):
            run(lambda g: adam.apply_gradients({w: g}), g)
        assert_unchanged(before)


OPTIMIZERS = [gy.SGD, gy.Adam, functools.partial(gy.Adam, lazy=True), gy.RMSProp, gy.Adagrad]


def trained(run, kind, batches, **options):
    """With a sparse gradient, a kept state and moving averages, all of which a batch goes into."""
    with gy.Context(seed=0):
        optimizer = kind(0.1, name="o", weight_decay=0.1, **options)

        def step(x):
            x = x + gy.embedding(np.array([[0, 2], [2, 1]]), "e", 5, 3)
            y = gy.dynamic_rnn(gy.gru_cell("g", 4), x, keep_state="s")[0]
            optimizer.minimize(gy.sin(gy.batch_norm(y, "n")).sum())

        for batch in batches:
            try:
                run(step, batch, training=True)
            except gy.CheckError:
                assert not options
        return snapshot()


@pytest.mark.parametrize("options", [{}, {"skip_nonfinite": True}], ids=["fails", "skips"])
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_training_goes_on_as_if_the_batch_had_not_been_there(run, kind, options):
    first, second = np.random.default_rng(0).normal(size=(2, 2, 2, 3)).astype(np.float32)
    spoiled = first.copy()
    spoiled[1, 0, 2] = np.nan
    got = trained(run, kind, [first, spoiled, second], **options)
    for name, expected in trained(run, kind, [first, second]).items():
        np.testing.assert_allclose(got[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_a_failed_trainer_keeps_its_last_whole_step():
    w, sgd, x = gy.Variable(0.0), gy.SGD(1.0), np.ones(10, np.float32)
    x[6] = np.nan
    trainer = gy.Trainer(lambda x: sgd.minimize(w * x), gy.Dataset.from_arrays(x))
    with pytest.raises(gy.CheckError, match="at step 7"):
        trainer.train(10)
    assert float(w) == -6
