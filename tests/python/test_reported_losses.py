"""What fit, evaluate and evaluators report is what one batch of all the rows would give."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal

X, Y = normal(7, 4, seed=1), normal(7, 4, seed=2)
W = np.array([1, 0, 3, 0.5, 2, 0, 1])
KEPT = np.arange(4) < np.array([4, 1, 0, 2, 3, 0, 1])[:, None]
PADDED = np.where(KEPT, Y, -9)
E = (X - Y) ** 2
ROW_WEIGHTS = W[:, None] * KEPT
SIZES = 1, 2, 3, 4, 7

both_ways = pytest.mark.parametrize("eager", [False, True])


def kept(outputs, batch):
    return batch[1] > -9


def assert_reports(model, expected, y=Y, name="loss", **weights):
    found = [model.evaluate(X, y, batch_size=n, **weights)[name] for n in SIZES]
    assert_close(found, [expected] * len(SIZES), 1e-12)


def masked_mean(losses, mask):
    return gy.where(mask, losses, 0).sum() / mask.astype(np.float64).sum()


MASKED = {
    "mean": (gy.squared_error, (E * ROW_WEIGHTS).sum() / KEPT.sum()),
    "weighted mean": (
        lambda o, t, **how: gy.squared_error(o, t, reduction="weighted_mean", **how),
        (E * ROW_WEIGHTS).sum() / ROW_WEIGHTS.sum(),
    ),
    "sum": (
        lambda o, t, **how: gy.squared_error(o, t, reduction="sum", **how),
        (E * ROW_WEIGHTS).sum(),
    ),
    "each": (
        lambda o, t, **how: gy.squared_error(o, t, reduction="each", **how),
        (E * ROW_WEIGHTS).sum() / KEPT.sum(),
    ),
    "sum for each row": (
        lambda o, t, **how: gy.squared_error(o, t, reduction="sum", **how) / o.shape[0],
        (E * ROW_WEIGHTS).sum() / len(X),
    ),
    "by hand": (lambda o, t, mask, weights: masked_mean((o - t) ** 2, mask), E[KEPT].mean()),
    "without the mask": (lambda o, t, **how: (o * o).mean(), (X * X).mean()),
    "in a branch": (
        lambda o, t, mask, weights: gy.cond(
            o.sum() < 99, lambda: gy.squared_error(o, t, mask=mask), lambda: o.sum()
        ),
        E[KEPT].mean(),
    ),
    "several": (
        lambda o, t, mask, weights: (
            2 * gy.squared_error(o, t, mask=mask) / 8
            - gy.reduce_loss(o, weights=weights, reduction="weighted_mean")
            + 3
        ),
        E[KEPT].mean() / 4 - np.average(X.mean(1), weights=W) + 3,
    ),
}


@both_ways
@pytest.mark.parametrize("name", MASKED)
def test_masks_and_weights(name, eager):
    loss, expected = MASKED[name]
    model = gy.Model(lambda x: x + 0, mask=kept, eager=eager)
    model.add_loss(loss)
    assert_reports(model, expected, PADDED, sample_weights=W)


PLAIN = {
    "its own mask": (lambda o, t: gy.squared_error(o, t, mask=t > 0), E[Y > 0].mean()),
    "its own mask by hand": (lambda o, t: masked_mean((o - t) ** 2, t > 0), E[Y > 0].mean()),
    "mean": (lambda o, t: ((o - t) ** 2).mean(), E.mean()),
    "mean of means": (lambda o, t: ((o - t) ** 2).mean(1).mean(), E.mean()),
    "mean over rows first": (lambda o, t: ((o - t) ** 2).mean(0).mean(), E.mean()),
    "sum of means": (lambda o, t: ((o - t) ** 2).mean(0).sum(), E.mean(0).sum()),
    "sum": (lambda o, t: 0.5 * ((o - t) ** 2).sum(), E.sum() / 2),
    "sum of shares": (lambda o, t: ((o - t) ** 2 / o.shape[0]).sum(), E.sum() / len(X)),
    "sum of products": (lambda o, t: gy.abs(o @ Y.T).sum(), abs(X @ Y.T).sum()),
    "sum of shares of a mask": (
        lambda o, t: (o / gy.ones_like(t > 0).astype(np.float64).sum()).sum(),
        X.mean(),
    ),
    "sum of one column": (lambda o, t: gy.abs(o - t)[:, :1].sum(), abs(X - Y)[:, 0].sum()),
}


@both_ways
@pytest.mark.parametrize("name", PLAIN)
def test_losses_of_the_users_own(name, eager):
    loss, expected = PLAIN[name]
    model = gy.Model(lambda x: x + 0, eager=eager)
    model.add_loss(loss)
    assert_reports(model, expected)


@both_ways
def test_regularizers(eager):
    w = gy.Variable(np.arange(4.0))  # as many as one of the batches has rows
    model = gy.Model(
        lambda x: x + 0,
        mask=kept,
        regularizer=lambda o, batch: (w * w).sum() + 0.1 * gy.abs(o).sum() + (o * o).mean(),
        eager=eager,
    )
    model.add_loss(gy.squared_error)
    assert_reports(model, E[KEPT].mean() + 14 + 0.1 * abs(X).sum() + (X * X).mean(), PADDED)


@both_ways
def test_each_output_has_its_own_mask(eager):
    model = gy.Model(
        lambda x: {"a": x + 0, "b": x + 0}, mask=lambda o, b: {"a": b[1]["a"] > -9}, eager=eager
    )
    model.add_loss(gy.squared_error, output="a", weight=3)
    model.add_loss(gy.squared_error, output="b")
    y = {"a": PADDED, "b": Y}
    assert_reports(model, E[KEPT].mean(), y, "a/loss")
    assert_reports(model, 3 * E[KEPT].mean() + E.mean(), y)


def test_fit_and_its_validation():
    w = gy.Variable(np.float64(0))
    model = gy.Model(lambda x: x + 0 * w, mask=kept)
    model.add_loss(gy.squared_error)
    for size in 1, 3:
        found = model.fit(gy.SGD(0.1), X, PADDED, batch_size=size, validation=(X, PADDED))
        assert_close([found["loss"], found["validation/loss"]], [E[KEPT].mean()] * 2, 1e-12)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_metric_of_a_batchs_mean_counts_by_its_divisor(compiled):
    def step(batch):
        x, y = batch
        gy.metric_mean("loss", gy.squared_error(x, y, mask=y > -9))
        gy.metric_mean("share", (x > 0).astype(np.int32).mean())
        gy.metric_mean("count", (x > 0).sum() / x.shape[0])
        gy.metric_mean("per step", x.sum())

    for size in SIZES:
        batches, steps = gy.data_iterator(X, PADDED, batch_size=size)
        found = gy.Evaluator(step, batches, use_function=compiled).evaluate()
        expected = E[KEPT].mean(), (X > 0).mean(), (X > 0).sum() / len(X), X.sum() / steps
        assert_close([found[k] for k in ("loss", "share", "count", "per step")], expected, 1e-12)


def test_a_term_of_some_steps_counts_by_their_share():
    def step(x):
        gy.metric_mean("loss", x.mean() + (x * x).mean() if x[0] > 2 else x.mean())

    batches = gy.Dataset.from_arrays(np.array([[1.0], [3.0]]))
    assert gy.Evaluator(step, batches, use_function=False).evaluate()["loss"] == 6.5


def test_replicas_report_the_same():
    def evaluate():
        found = []
        for name in "mean", "weighted mean", "sum", "several":
            model = gy.Model(lambda x: x + 0, mask=kept)
            model.add_loss(MASKED[name][0])
            loss = model.evaluate(X, PADDED, sample_weights=W, batch_size=4)["loss"]
            found.append(loss - MASKED[name][1])
        return np.abs(found).max()

    assert gy.replicate(evaluate, gy.RunConfig(num_shards=2)) < 1e-12
