"""Replicas train as a single context does, however the loss is summed, masked or looped over."""

import gyre as gy
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*take turns")

# Batches of 6 give three replicas two rows each, and then one, one and none. There are as many
# time steps as rows, so that no size tells which axis is which.
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 8, 3))
MASK = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1], [1, 0, 1], [1, 1, 1], [1, 0, 0], [1, 1, 1]]) > 0  # fmt: skip


def over_time(loss, **options):
    def total(w, x, y, mask):
        def trip(total, now):
            return total + loss(w, *now), None

        return gy.scan(trip, gy.constant(0.0, np.float64), (x.T, y.T, mask.T), **options)[0]

    return total


def over_rows(loss, reduce):
    def total(w, *batch):
        return reduce(gy.scan(lambda none, row: (none, loss(w, *row)), None, batch)[1])

    return total


def in_a_branch(loss):
    return lambda w, *batch: gy.cond(w < 100, lambda: loss(w, *batch), lambda: np.float64(0))


def summed(w, x, y, mask):
    return gy.squared_error(w * x, y, reduction="sum")


def masked(w, x, y, mask):
    return gy.squared_error(w * x, y, mask=mask)


def by_hand(w, x, y, mask):
    return ((w * x - y) ** 2).sum()


def masked_by_hand(w, x, y, mask):
    return gy.where(mask, (w * x - y) ** 2, 0).sum() / gy.maximum(mask.sum(), 1).astype(np.float64)


def penalty(w):
    return gy.reduce_loss(gy.stack([w * w, w]), reduction="sum")


def of_sequences(w, x, y, mask):
    lengths = mask.sum(1)
    states, _ = gy.dynamic_rnn(gy.gru_cell("gru", 3), (w * x)[:, :, None], None, lengths)
    logits = gy.layer_norm(states, "norm").reshape(-1, 3)
    return gy.cross_entropy(logits, mask.astype(np.int32).reshape(-1), reduction="sum")


def through_an_array(w, x, y, mask):
    steps = gy.TensorArray(np.float64, 3)
    for i in range(3):
        steps = steps.write(i, w * x[:, i])
    return gy.squared_error(steps.stack(), y.T, reduction="sum")


def row_after_row(w, x, y, mask):
    def trip(state):
        i, total = state
        return i + 1, total + masked(w, x[i], y[i], mask[i])

    start = np.int64(0), gy.constant(0.0, np.float64)
    return gy.while_loop(lambda state: state[0] < x.shape[0], trip, start)[1] / x.shape[0]


def aligned(w, x, y, mask):
    logits, labels = gy.stack([w * x, y], -1), gy.ones_like(mask[:, :1].astype(np.int32))
    return gy.ctc_loss(logits, labels, mask.sum(1), reduction="sum")


def spectral(w, x, y, mask):
    real, imaginary = gy.rfft(gy.frames(gy.concat([w * x, y] * 20, 1), 96, 24))
    return (gy.irfft(real * w, imaginary, 96) ** 2).sum() / 1000


def upsampled(w, x, y, mask):
    both = gy.stack([w * x, y, x, y], -1)
    return (gy.conv1d_transpose(both, "up", 2, 3, stride=2, groups=2) ** 2).sum()


LOSSES = {
    "summed alignments": aligned,
    "spectral by hand": spectral,
    "upsampled by hand": upsampled,
    "exponentials by hand": lambda w, x, y, _: gy.sin(gy.expm(w * x[:, None] * y[..., None])).sum(),
    "summed over sequences": of_sequences,
    "summed from an array": through_an_array,
    "masked row after row": row_after_row,
    "summed": summed,
    "root of a sum": lambda *given: gy.sqrt(summed(*given)),
    "sum over the global batch": lambda *given: summed(*given) / 6,
    "sum and penalty": lambda w, *batch: summed(w, *batch) + penalty(w),
    "summed over time": over_time(summed),
    "masked over time": over_time(masked),
    "masked in a branch": in_a_branch(masked),
    "mean of masked rows": over_rows(masked, gy.mean),
    "mean of summed rows": over_rows(summed, gy.mean),
    "sum of masked rows": over_rows(masked, gy.sum),
    "by hand": by_hand,
    "half by hand, and penalty": lambda w, *batch: 0.5 * by_hand(w, *batch) + w * w,
    "root by hand": lambda *given: gy.sqrt(by_hand(*given)),
    "by hand over time": over_time(by_hand),
    "by hand in a branch": in_a_branch(by_hand),
    "masked by hand": masked_by_hand,
    "mean by hand": lambda w, x, *rest: by_hand(w, x, *rest) / x.shape[0],
    "shares by hand": lambda w, x, y, mask: ((w * x - y) ** 2 / (3 * x.shape[0])).sum(),
    "root of a mean": lambda w, x, y, mask: gy.sqrt(gy.squared_error(w * x, y)),
    "ratio of means": lambda w, x, y, mask: ((w * x - y) ** 2).mean() / (w + y * y).mean(),
    "product of columns": lambda w, x, y, mask: (w * w * x[:, 0]) @ y[:, 0],
    "carried through the rows": lambda w, *batch: gy.scan(
        lambda total, row: (total + summed(w, *row), None), gy.constant(0.0, np.float64), batch
    )[0],
    "sum of row means": lambda w, x, y, mask: ((w * x - y) ** 2).mean(1).sum(),
    "mean of row sums": lambda w, x, y, mask: ((w * x - y) ** 2).T.sum(0).mean(),
    "summed over the rows": lambda w, x, *rest: summed(w, x, *rest) / x.shape[0],
    "two kinds of sums over the rows": lambda w, x, *rest: (
        (summed(w, x, *rest) + 0.5 * gy.abs(w * x).sum()) / x.shape[0]
    ),
    "summed over time, over the rows": lambda w, x, *rest: over_time(summed)(w, x, *rest) / x.shape[0],
    "sum and penalty over the rows": lambda w, x, *rest: (by_hand(w, x, *rest) + w * w) / x.shape[0],
    "norm over the rows": lambda w, x, *rest: gy.sqrt(by_hand(w, x, *rest)) / x.shape[0],
    "over a count of ones": lambda w, x, *rest: by_hand(w, x, *rest) / gy.ones_like(x).sum(),
    "weights that add up to one": lambda w, x, y, _: (w * w * x * (y * y / (y * y).sum())).sum(),
    "centred rows": lambda w, x, y, _: ((x + w * y - (x + w * y).mean(0)) ** 4).mean(),
    "by hand over a constant": lambda w, x, *_: gy.square(w * x[:, 0]).sum() / 7.5,
    "square of scaled rows": lambda w, x, y, _: ((w * x / 3 - y) ** 2).sum(),
    "means of a layer's columns": lambda w, x, y, _: (
        gy.dense(w * x[:, :, None] * y[:, None], "out", 2).mean(0) ** 2
    ).sum(),
    "maximum over the batch": lambda w, x, y, _: ((w * x - y) ** 2).max(),
    "minima of columns": lambda w, x, y, _: ((w * x - y).min(0) * y).mean(),
    "maximum with ties": lambda w, x, y, mask: (w * w * mask.astype(np.float64)).max(),
    "softmax over the batch": lambda w, x, y, _: (gy.softmax(w * x, 0) * y).sum(),
    "log softmax over the batch": lambda w, x, y, _: (gy.log_softmax(w * x, 0) * y).mean(),
    "logsumexp over the batch": lambda w, x, y, _: gy.logsumexp(w * x - y),
    "mean and penalty in a loop": over_time(lambda w, x, *r: by_hand(w, x, *r) / x.shape[0] + w * w),
    "summed over the rows in a loop": over_time(lambda w, x, *r: summed(w, x, *r) / x.shape[0]),
    "variance over the batch": lambda w, x, y, _: gy.var(w * x - y),
    "deviations with ddof": lambda w, x, y, _: gy.std(w * x - y, 0, ddof=1).sum(),
    "rows over their deviation": lambda w, x, y, _: ((w * x - y) / gy.std(w * x + y, 0)).mean(),
    "einsum of all": lambda w, x, y, _: gy.einsum("ti,it->", (w * w * x).T, y),
    "einsum over rows and time": lambda w, x, y, _: gy.square(
        gy.einsum("tbi,btj->ij", gy.stack([x.T, w * y.T], 2), gy.stack([w * x, y], 2))
    ).sum(),
    "einsum that keeps the rows": lambda w, x, y, _: gy.square(
        gy.einsum("tbi,ij->tjb", gy.stack([x.T, w * y.T], 2), np.eye(2) + 1).sum(2)
    ).sum(),
    "einsum with a mean": lambda w, x, y, _: gy.einsum("bi,i->b", y, (w * x).mean(0)).mean(),
    "batch norm": lambda w, x, y, mask: gy.squared_error(gy.batch_norm(x + w * y, "n"), y * y),
}


def trained(loss, batches, steps=2, **how):
    """The variables at the end, and the loss of the last step."""
    w, sgd = gy.Variable(np.float64(0.5), name="w"), gy.SGD(0.01)

    def step(batch):
        value = loss(w.read(), *batch[0])
        sgd.minimize(value)
        return value

    last = gy.Trainer(step, batches(), **how).train(steps)["loss"]
    return np.hstack([last, *(np.ravel(v) for v in gy.variables().values() if v.dtype == np.float64)])


def shared_arrays(rows=8):
    return lambda: gy.data_iterator((X[:rows], Y[:rows], MASK[:rows]), batch_size=6, epochs=2)[0]


def assert_as_alone(train, replicas, **config):
    with gy.Context(seed=1):
        alone = train()
    with gy.Context(seed=1):
        together = gy.replicate(train, gy.RunConfig(num_shards=replicas, **config))
    np.testing.assert_allclose(together, alone, rtol=1e-10, atol=1e-14)


def test_a_summed_loss_adds_up_the_rows_of_all():
    def train():
        w, sgd = gy.Variable(0.0, name="w"), gy.SGD(1.0)
        batches, _ = gy.data_iterator(np.float32([1, 2, 3, 4]), batch_size=4)
        step = lambda batch: sgd.minimize(gy.reduce_loss(w * batch[0], reduction="sum"))  # noqa: E731
        gy.Trainer(step, batches).train(1)
        return float(w)

    for replicas in 1, 2, 4:
        assert gy.replicate(train, gy.RunConfig(num_shards=replicas)) == -10


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("rows", "replicas"), [(8, 3), (6, 2), (6, 6)])
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_is_that_of_the_whole_batch(name, rows, replicas, compiled):
    assert_as_alone(
        lambda: trained(LOSSES[name], shared_arrays(rows), use_function=compiled), replicas
    )


SCALINGS = {
    "twice the rows": lambda total, n, w: total / (2 * n),
    "a reciprocal": lambda total, n, w: 1 / n * total,
    "a negative reciprocal": lambda total, n, w: -1 / n * -total,
    "a weight over the rows": lambda total, n, w: 0.3 / n * total,
    "an epsilon": lambda total, n, w: total / (n + 1e-12),
    "a half, and then the rows": lambda total, n, w: 0.5 * total / n,
    "a term for each row": lambda total, n, w: (total / gy.exp(w) + n * w) / n,
    "a weight": lambda total, n, w: 0.01 * total,
    "the global batch": lambda total, n, w: total / 48,
    "a constant that equals the rows": lambda total, n, w: total / 16 / n,
    "a multiple of them": lambda total, n, w: total / 320,
    "one row less": lambda total, n, w: total / (n - 1),
    "their root": lambda total, n, w: total / n**0.5,
    "a term for each row alone": lambda total, n, w: total + n * w,
}


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("rows", [48, 69])  # with a short batch, the size is not fixed
@pytest.mark.parametrize("name", SCALINGS)
def test_a_sum_may_be_scaled_by_its_rows_in_any_way(name, rows, compiled):
    def loss(w, x):
        n = x.shape[0] if isinstance(x.shape[0], int) else x.shape[0].astype(np.float64)
        return SCALINGS[name](((w * x - 1) ** 2).sum(), n, w)

    def batches():
        return gy.data_iterator((np.cos(np.arange(rows)),), batch_size=48, epochs=2)[0]

    assert_as_alone(lambda: trained(loss, batches, use_function=compiled), 3)


def ones(n):
    return gy.ones([n], np.float64)


def noise_of_ones(n):
    return gy.ceil(gy.random_uniform([n], dtype=np.float64))


# Each gets the losses of the rows, their number, and the weight.
COUNTINGS = {
    "a weight over the rows": lambda rows, n, w: 0.3 / n * rows.sum(),
    "over a sum of ones": lambda rows, n, w: rows.sum() / ones(n).sum(),
    "a product with shares": lambda rows, n, w: rows @ (ones(n) / n),
    "a product with filled shares": lambda rows, n, w: rows @ gy.full([n], 1 / n, np.float64),
    "Gyre's sum over twice the rows": lambda rows, n, w: gy.reduce_loss(rows, reduction="sum") / (2 * n),
    "a mean times the rows": lambda rows, n, w: rows.mean() * n,
    "Gyre's mean times the rows": lambda rows, n, w: gy.reduce_loss(rows) * n,
    "a masked mean times the rows": lambda rows, n, w: gy.reduce_loss(rows, mask=rows > 0.5) * n,
    "a mean of scaled rows": lambda rows, n, w: (rows * n).mean(),
    "a penalty over the rows": lambda rows, n, w: rows.mean() + w * w / n,
    "a sum over noise": lambda rows, n, w: (w * w * noise_of_ones(n)).sum(),
    "rows over a constant": lambda rows, n, w: (rows / 10).sum(),
    "a square of shares": lambda rows, n, w: ((rows / n) ** 2).sum(),
    "chosen shares": lambda rows, n, w: (gy.where(rows > 0.5, 1 / n, 0) * rows).sum(),
    "one row less": lambda rows, n, w: rows.sum() / (n - 1),
    "rows by their index": lambda rows, n, w: gy.gather(rows, gy.arange(n)).sum() / n,
}
HOST_COUNTINGS = {
    "NumPy's shares": lambda rows, n, w: rows @ (np.ones(n) / n),
    "a length": lambda rows, n, w: rows.sum() / float(len(rows)),
    "NumPy's root": lambda rows, n, w: rows.sum() / np.sqrt(n),
    "a host's loop": lambda rows, n, w: sum(rows[i] for i in range(n)) / n,
}


def counted(count, rows, **how):
    def batches():
        return gy.data_iterator((np.cos(np.arange(rows)),), batch_size=20, epochs=2)[0]

    return trained(lambda w, x: count((w * x - 1) ** 2, x.shape[0], w), batches, **how)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("rows", [20, 27, 33])
@pytest.mark.parametrize("name", COUNTINGS)
def test_the_number_of_rows_is_that_of_the_whole_batch(name, rows, compiled):
    assert_as_alone(lambda: counted(COUNTINGS[name], rows, use_function=compiled), 2)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", HOST_COUNTINGS)
def test_the_host_may_compute_with_the_number_of_rows(name, compiled):
    assert_as_alone(lambda: counted(HOST_COUNTINGS[name], 20, use_function=compiled), 2)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "report",
    [
        lambda rows, n: gy.replica_mean(rows.sum() / n),
        lambda rows, n: gy.replica_mean((rows / n).sum()),
        lambda rows, n: gy.replica_sum(rows.sum()) / (n * gy.replica().replicas),
    ],
)
def test_a_step_may_combine_its_means_itself(report, compiled):
    def train():
        batches, _ = gy.data_iterator(np.arange(20.0), batch_size=20)
        step = lambda batch: report(batch[0], len(batch[0]))  # noqa: E731
        return gy.Trainer(step, batches, use_function=compiled).train(1)["loss"]

    assert gy.replicate(train, gy.RunConfig(num_shards=2)) == pytest.approx(9.5)


@pytest.mark.parametrize("loss", [summed, masked, by_hand])
def test_gradients_may_be_divided_by_the_rows(loss):
    def train():
        w, sgd = gy.Variable(np.float64(0.5), name="w"), gy.SGD(0.01)

        def step(batch):
            sgd.apply_gradients({w: gy.gradients(loss(w, *batch[0]), w) / len(batch[0][0])})

        gy.Trainer(step, shared_arrays(6)()).train(2)
        return float(w)

    assert_as_alone(train, 2)


def test_an_eager_step_may_read_its_loss_and_change_its_weight():
    def train(reads):
        w, sgd, weights = gy.Variable(np.float64(0.5), name="w"), gy.SGD(0.01), [0.7]

        def step(batch):
            loss = weights[0] / len(batch[0][0]) * by_hand(w, *batch[0])
            if reads:
                assert float(gy.stop_gradient(loss)) > 0
            sgd.minimize(loss)

        trainer = gy.Trainer(step, shared_arrays(6)(), use_function=False)
        trainer.train(1)
        weights[0] = 0.7 if reads else 0.4
        trainer.train(1)
        return float(w)

    assert_as_alone(lambda: train(True), 2)
    assert_as_alone(lambda: train(False), 2)


def with_a_state(reduce):
    def loss(w, x, y, mask):
        state = gy.parameter("state", [x.shape[0], 3], dtype=np.float64, initializer="constant")
        return reduce((w * x + gy.stop_gradient(state) - y) ** 2)

    return loss


@pytest.mark.parametrize(
    "reduce",
    [
        lambda rows: 0.5 * rows.sum() / len(rows),
        lambda rows: 0.5 * rows.mean(),
        lambda rows: rows.sum() / rows.size,
        lambda rows: gy.reduce_loss(rows, reduction="sum") / len(rows),
        lambda rows: 0.5 * gy.reduce_loss(rows, reduction="sum") / rows.size,
    ],
)
def test_a_step_that_only_works_with_its_own_rows_may_divide_by_them(reduce):
    def last_loss():
        return trained(with_a_state(reduce), shared_arrays(6))[:1]

    assert_as_alone(last_loss, 2)


@pytest.mark.parametrize("loss", [masked, lambda w, x, y, _: (w * x - y).mean(), summed])
def test_a_step_with_a_plain_loss_is_traced_once(loss):
    def traces():
        calls = []
        batches = lambda: gy.data_iterator((X, Y, MASK), batch_size=8, epochs=2)[0]  # noqa: E731
        trained(lambda *given: calls.append(1) or loss(*given), batches)
        return len(calls)

    assert gy.replicate(traces, gy.RunConfig(num_shards=2)) == 1


@pytest.mark.parametrize("loss", [summed, by_hand])
def test_replicas_that_all_get_the_whole_batch_count_it_once(loss):
    def whole(*_):
        return gy.Dataset.from_arrays(((X, Y, MASK),)).map(lambda row: row).batch(6)

    everywhere = {"per_host_input_for_training": gy.InputMode.BROADCAST}
    assert_as_alone(lambda: trained(loss, whole), 2)
    assert_as_alone(lambda: trained(loss, shared_arrays()), 2, **everywhere)
    assert_as_alone(lambda: trained(loss, lambda: gy.distribute(whole, 6)), 2, **everywhere)


@pytest.mark.parametrize("loss", [summed, by_hand])
def test_gradients_that_the_step_takes_itself_are_those_of_the_whole_batch(loss):
    def train():
        w, sgd = gy.Variable(np.float64(0.5), name="w"), gy.SGD(0.01)

        def step(batch):
            sgd.apply_gradients({w: gy.gradients(loss(w, *batch[0]), w)})

        gy.Trainer(step, shared_arrays()()).train(2)
        return float(w)

    assert_as_alone(train, 3)


def test_a_model_fits_and_reports_a_summed_loss():
    def fit():
        model = gy.Model(lambda x: x * gy.parameter("w", [], dtype=np.float64))
        model.add_loss(lambda out, y: gy.squared_error(out, y, reduction="sum"))
        model.add_metric("error", lambda name, out, y: gy.metric_mean(name, out - y))
        last = model.fit(gy.SGD(0.01), X, Y, batch_size=6, epochs=2)
        return [last["loss"], last["error"], *model.predict(X, batch_size=6).ravel()]

    assert_as_alone(fit, 3)
    assert_as_alone(fit, 2, per_host_input_for_training=gy.InputMode.BROADCAST)


@pytest.mark.parametrize(
    "loss",
    [
        lambda out, y: ((out - y) ** 2).sum(),
        lambda out, y: ((out - y) ** 2).sum() / 7.5,
        lambda out, y: ((out - y) ** 2).sum() / (out.shape[0] - 1),
        lambda out, y: ((out - y) ** 2 / out.shape[0]).sum(),
        lambda out, y: ((out - y) ** 2).mean() * out.shape[0],
        lambda out, y: gy.huber(out, y, reduction="sum") / out.shape[0],
        lambda out, y: ((out - y) ** 2).sum() / 2 / out.shape[0],
        lambda out, y: (gy.huber(out, y, reduction="sum") + (out * out).sum()) / out.shape[0],
    ],
)
def test_a_model_reports_scaled_sums_as_a_single_context_does(loss):
    def fit():
        model = gy.Model(lambda x: x * gy.parameter("w", [], dtype=np.float64))
        model.add_loss(loss)
        model.add_metric("again", lambda name, out, y: gy.metric_mean(name, loss(out, y)))
        last = model.fit(gy.SGD(0.01), X, Y, batch_size=8, epochs=2)
        return [last["loss"], last["again"]]

    assert_as_alone(fit, 2)


def test_predictions_on_a_dataset_that_all_have_come_once():
    def predict():
        return gy.Model(lambda x: x + 1).predict(gy.Dataset.from_arrays(X).batch(3))

    assert_as_alone(predict, 2)


def test_a_count_in_a_steps_result_is_that_of_all_rows():
    def count():
        step = lambda batch: batch[0][2].sum()  # noqa: E731
        add = lambda total, more: more if total is None else total + more  # noqa: E731
        return gy.Evaluator(step, shared_arrays()(), reduce=add).evaluate()["result"]

    assert gy.replicate(count, gy.RunConfig(num_shards=3)) == 2 * MASK.sum()


def in_a_loop_of_ones_own(loss, eager):
    w, sgd = gy.Variable(np.float64(0.5), name="w"), gy.SGD(0.01)
    step = gy.function(lambda *batch: sgd.minimize(loss(w.read(), *batch)), eager=eager)
    for (batch,) in shared_arrays()():
        step(*batch)
    return float(w)


@pytest.mark.parametrize("eager", [False, True])
def test_means_outside_a_trainer_are_those_of_the_whole_batch(eager):
    for loss in masked, lambda w, x, y, mask: gy.squared_error(w * x, y):
        assert_as_alone(lambda: in_a_loop_of_ones_own(loss, eager), 3)  # noqa: B023


def until_own_end(w, x, y, mask):
    def trip(state):
        return state[0] + 1, state[1] + masked(w, x, y, mask)

    return gy.while_loop(lambda s: s[0] < mask.sum(), trip, (np.int64(0), 0 * w))[1]


@pytest.mark.parametrize(
    ("train", "message"),
    [
        (lambda: trained(until_own_end, shared_arrays(6)), "the same course"),
        (lambda: trained(over_time(masked_by_hand), shared_arrays(6)), "reduce_loss"),
        (lambda: trained(lambda w, x, y, _: (w * x @ y.T).mean(), shared_arrays(6)), "all pairs"),
        (lambda: trained(lambda w, x, *_: gy.abs(w * x[:, None] - x).mean(), shared_arrays()), "pairs"),
        (lambda: trained(lambda w, x, *_: gy.cumsum(w * x, 0).mean(), shared_arrays(6)), "running"),
        (lambda: trained(lambda w, x, *_: gy.prod(w * x), shared_arrays(6)), "mixes rows"),
        (lambda: trained(lambda w, x, y, _: (gy.sort(w * x, 0) * y).sum(), shared_arrays(6)), "mixes"),
        (lambda: trained(lambda w, x, y, _: gy.outer(w * x, y).mean(), shared_arrays(6)), "all pairs"),
        (lambda: trained(over_time(lambda w, x, *_: (w * x).max()), shared_arrays(6)), "a maximum"),
        (lambda: trained(with_a_state(lambda rows: rows.sum() / 7), shared_arrays(6)), "take a mean"),
        (lambda: trained(over_time(masked, gradient_memory=1), shared_arrays(6)), "trips again"),
        (lambda: in_a_loop_of_ones_own(summed, False), "outside a trainer"),
    ],
)
def test_a_loss_that_cannot_be_made_whole_is_refused(train, message):
    with pytest.raises(gy.InvalidError, match=message):
        gy.replicate(train, gy.RunConfig(num_shards=2))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "assign",
    [
        lambda w, x: w.assign(x.mean()),
        lambda w, x: w.assign_sub(gy.gradients((w * x).mean(), w)),
        lambda w, x: w.assign_add(gy.random_uniform([], dtype=np.float64)),
        lambda w, x: gy.cond(x[0] > 2, lambda: w.assign(np.float64(7)), lambda: w.assign(w + 1)),
    ],
)
def test_a_step_that_would_part_the_weights_fails_and_changes_nothing(assign, compiled):
    def train():
        w = gy.Variable(np.float64(1), name="w")
        batches, _ = gy.data_iterator(np.arange(1.0, 5), batch_size=4)
        trainer = gy.Trainer(lambda batch: assign(w, batch[0]), batches, use_function=compiled)
        with pytest.raises(gy.InvalidError, match='variable "w" as this step would leave it'):
            trainer.train(1)
        return float(w)

    assert gy.replicate(train, gy.RunConfig(num_shards=2)) == 1


def test_a_step_may_assign_what_is_the_same_on_all():
    def train():
        w = gy.Variable(np.float64(1), name="w")
        batches, _ = gy.data_iterator(np.arange(1.0, 5), batch_size=4)
        gy.Trainer(lambda batch: w.assign(gy.replica_mean(batch[0].mean())), batches).train(1)
        return float(w)

    assert gy.replicate(train, gy.RunConfig(num_shards=2)) == 2.5


def test_an_update_outside_a_trainer_notices_weights_that_differ():
    def train():
        w, sgd = gy.Variable(float(gy.replica().number), name="w"), gy.SGD(0.1)
        gy.function(lambda: sgd.minimize(w * w))()

    with pytest.raises(gy.InvalidError, match='differ in the trainable variable "w"'):
        gy.replicate(train, gy.RunConfig(num_shards=2))
