"""Layers, cells, drivers, losses and optimizers against NumPy: each option reaches the library."""

import gyre as gy
import numpy as np
import pytest
import scipy.special
from support import assert_close, assert_same, differences, normal, sigmoid

X, LENGTHS = normal(3, 4, 2), np.array([4, 0, 2])
MASK = np.arange(4) < LENGTHS[:, None]


def weights(scope, *names):
    return [np.asarray(gy.variables()[f"{scope}/{name}"]) for name in names]


def test_dense_and_embedding(run):
    y = run(lambda x: gy.dense(x, "d", 5, kernel="orthogonal", bias=2), X)
    (kernel,) = weights("d", "kernel")
    assert_same(y, X @ kernel + 2)
    assert_same(kernel @ kernel.T, np.eye(2))
    assert_same(
        run(lambda x: gy.dense(x, "e", 1, kernel=1, use_bias=False), [1.0, 2.0]), np.float32([3])
    )
    assert "e/bias" not in gy.variables()
    assert_same(
        run(lambda i: gy.embedding(i, "t", 5, 2, dtype="f8"), LENGTHS),
        weights("t", "table")[0][LENGTHS],
    )


def test_norms(run):
    centred = X - X.mean(-1, keepdims=True)
    expected = centred / np.sqrt(X.var(-1, keepdims=True) + 0.5)
    assert_same(run(lambda x: gy.layer_norm(x, "l", epsilon=0.5), X), expected)
    run(lambda x: gy.batch_norm(x, "b", update_rate=0.5, mask=MASK), X, training=True)
    assert_same(weights("b", "mean")[0], X[MASK].mean(0) / 2)
    dropped = np.asarray(
        run(lambda x: gy.dropout(x, 0.5, shared=1), np.ones((9, 5)), training=True)
    )
    assert (dropped == dropped[:, :1]).all() and dropped.std() > 0


def test_windows(run):
    kernel, image = normal(2, 2, 1), normal(1, 4, 6, 1)
    assert_same(
        run(lambda x: gy.convolve(x, kernel, dilation=2), X),
        X[:, :2] @ kernel[0] + X[:, 2:] @ kernel[1],
    )
    causal = run(lambda x: gy.conv1d(x, "c", 1, 4, padding="causal", kernel=1, bias=1), X)
    assert_same(causal, X.sum(2, keepdims=True).cumsum(1) + 1)
    blocks = image.reshape(1, 2, 2, 2, 3, 1)
    assert_same(
        run(lambda x: gy.conv2d(x, "k", 1, (2, 3), stride=(2, 3), kernel=1), image),
        blocks.sum((2, 4)),
    )
    assert_same(run(lambda x: gy.max_pool(x, (2, 3)), image), blocks.max((2, 4)))
    assert_same(run(lambda x: gy.mean_pool(x, 2, stride=1), X), (X[:, 1:] + X[:, :-1]) / 2)
    with pytest.raises(gy.InvalidError, match="'valid', 'same', 'causal'"):
        gy.max_pool(X, 2, padding="full")


def test_sequences_and_attention(run):
    assert_same(run(lambda n: gy.sequence_mask(n, 4), LENGTHS), MASK)
    assert_same(run(gy.sequence_max, X, LENGTHS), [X[0].max(0), [0, 0], X[2, :2].max(0)])
    assert_same(run(gy.sequence_mean, X, LENGTHS), [X[0].mean(0), [0, 0], X[2, :2].mean(0)])
    seen = scipy.special.softmax(np.where(np.tri(4), 2 * X @ X.swapaxes(1, 2), -np.inf), -1)
    y, found = run(lambda x: gy.attention(x, x, x, scale=2, causal=True, with_weights=True), X)
    assert_same(y, seen @ X)
    assert_same(found, seen[:, None])


# ---- RNNs


def unrolled(step, state, x=X):
    outputs = []
    for t in range(x.shape[1]):
        y, new = step(x[:, t], state)
        state = np.where(MASK[:, t, None], new, state)
        outputs.append(y * MASK[:, t, None])
    return np.stack(outputs, 1), state


def decay(x, h):
    return 0.5 * h + x, 0.5 * h + x


def test_the_drivers_agree_on_ragged_batches(run):
    start = normal(3, 2, seed=1)
    outputs, state = unrolled(decay, start)
    for found in (
        run(lambda x: gy.dynamic_rnn(decay, x, start, LENGTHS), X),
        run(
            lambda x: (
                gy.swapaxes((r := gy.dynamic_rnn(decay, x, start, LENGTHS, True))[0], 0, 1),
                r[1],
            ),
            X.swapaxes(0, 1),
        ),
        run(
            lambda x: (gy.stack((r := gy.static_rnn(decay, x, start, LENGTHS))[0], 1), r[1]),
            list(X.swapaxes(0, 1)),
        ),
    ):
        assert_same(found[0], outputs)
        assert_same(found[1], state)

    (fw, bw), (_, last) = run(
        lambda x: gy.bidirectional_dynamic_rnn(decay, decay, x, start, start, LENGTHS), X
    )
    back, state = unrolled(decay, start, np.asarray(gy.reverse_sequence(X, LENGTHS)))
    assert_same(fw, outputs)
    assert_same(bw[2, :2], back[2, 1::-1])
    assert_same(last, state)


def test_nan_padding_spoils_no_gradient(run):
    def f(w):
        x = np.array([[[1.0], [3], [np.nan], [np.nan]]])
        return gy.dynamic_rnn(lambda x, h: (w * h + x,) * 2, x, np.ones((1, 1)), [2])[0].sum()

    assert [x.item() for x in run(gy.value_and_grad(f), 2.0)] == [12, 6]


def test_a_cell_keeps_its_containers_and_may_have_a_zero_state(run):
    class Summing:
        def __call__(self, x, state):
            total = state[0] + x["x"]
            return {"y": [total]}, [total]

        def zero_state(self, x):
            return [gy.zeros_like(x["x"])]

    outputs, state = run(lambda x: gy.dynamic_rnn(Summing(), {"x": x}), X)
    assert isinstance(outputs["y"], list) and isinstance(state, list)
    assert_same(outputs["y"][0], X.cumsum(1))


def test_raw_rnn_feeds_back_until_each_row_is_done(run):
    def f(start):
        def loop(time, output, state, count):
            if output is None:
                return start[:, 0] > 9, start, {"h": start}, None, 0
            return output[:, 0] > 9, output, None, None, count + 1

        return gy.raw_rnn(lambda x, s: (x + s["h"], {"h": x + s["h"]}), loop)

    emits, state, count = run(f, np.array([[2.0], [5.0]]))
    assert emits[..., 0].tolist() == [[4, 10], [8, 0], [16, 0]]
    assert state["h"].tolist() == [[16], [10]] and count.item() == 3


def test_the_lstm_cell(run):
    cell = gy.lstm_cell("lstm", 3, activation=gy.sin)
    outputs, (h, c) = run(lambda x: gy.dynamic_rnn(cell, x, sequence_length=LENGTHS), X)
    w, u, b = weights("lstm", "kernel", "recurrent_kernel", "bias")

    def step(x, state):
        i, f, g, o = np.split(x @ w + state[:, :3] @ u + b, 4, 1)
        c = sigmoid(f) * state[:, 3:] + sigmoid(i) * np.sin(g)
        return sigmoid(o) * np.sin(c), np.hstack([sigmoid(o) * np.sin(c), c])

    expected, state = unrolled(step, np.zeros((3, 6)))
    assert_same(outputs, expected)
    assert_same(gy.concat([h, c], 1), state)
    assert_same(cell(X[:, 0], cell.zero_state(X[:, 0]))[0][0], expected[0, 0])


def test_cells_compose_with_pythons(run):
    gru = gy.gru_cell("gru", 2, reset_before=True)
    cells = [gy.layer_norm_lstm_cell("ln", 2), gy.residual_cell(gru), decay]
    stack = gy.dropout_cell(gy.stacked_cell(cells), output=0.5)
    zero = np.zeros((3, 2))

    def f(x):
        return gy.dynamic_rnn(stack, x, ((zero, zero), zero, zero))[0]

    first = gy.dynamic_rnn(cells[0], X)[0]
    expected = gy.dynamic_rnn(decay, first + gy.dynamic_rnn(gru, first)[0], zero)[0]
    assert_same(run(f, X), expected)
    assert "gru/recurrent_bias" not in gy.variables()
    assert (run(f, X, training=True) == 0).any()
    total = gy.function(lambda x: f(x).sum())
    assert_close(gy.grad(total)(X), differences(total, X), 1e-5)


def test_a_kept_state_goes_on_from_call_to_call(run):
    cell = gy.simple_cell("cell", 2)
    halves = [
        run(lambda x: gy.dynamic_rnn(cell, x, keep_state="kept")[0], x) for x in np.split(X, 2, 1)
    ]
    assert_same(gy.concat(halves, 1), gy.dynamic_rnn(cell, X)[0])


# ---- Losses and optimizers


def test_losses_and_metrics():
    losses, w = np.array([1.0, 2, 3]), [1, 0, 3]
    for reduction, expected in (
        ("mean", 10 / 3),
        ("weighted_mean", 2.5),
        ("sum", 10),
        ("each", [1, 0, 9]),
    ):
        assert_close(gy.reduce_loss(losses, weights=w, reduction=reduction), expected)
    logits, labels = normal(3, 2), np.array([1, 0, -1])
    logs, mask = scipy.special.log_softmax(logits, 1), labels >= 0
    each = -logs[[0, 1], [1, 0]]
    assert_close(
        gy.cross_entropy(logits, labels, mask=mask, class_weights=[1, 3]), each @ [3, 1] / 2
    )
    assert_close(
        gy.cross_entropy(logits, [0, 0, 0], label_smoothing=0.5), -logs.mean(0) @ [0.75, 0.25]
    )
    assert_close(gy.binary_cross_entropy(losses, [1, 1, 1]), -np.log(sigmoid(losses)).mean())
    assert_close(gy.huber(losses, [1, 1, 0], 2, reduction="each"), [0, 0.5, 4])
    assert_close(gy.squared_error(losses, w, mask=mask), 2)
    assert_close(gy.mean_squared_error(losses, w), 4 / 3)
    assert_close(gy.metric_mean("m", losses, weights=w), 2.5)
    assert_close(gy.metric_accuracy("m", labels, [1, 1, 1], mask=mask), 0.5)
    assert_close(gy.metric_squared_error("m", losses, w), 4 / 3)
    assert_close(gy.metric_absolute_error("m", losses, w), 2 / 3)
    assert_close(gy.metric_perplexity("m", logits, labels, mask=mask), np.exp(each.mean()))
    with pytest.raises(TypeError, match="weight"):
        gy.huber(losses, w, weight=w)


@pytest.mark.parametrize(
    "make, expected",
    [  # two steps from 1, with gradient 2
        (lambda: gy.SGD(0.1), 0.6),
        (lambda: gy.SGD(0.1, momentum=0.5, nesterov=True), 1 - 0.3 - 0.35),
        (lambda: gy.SGD(0.1, clip_value=1, warmup_steps=2), 0.85),
        (lambda: gy.SGD(0.1, decay="linear", decay_steps=2, clip_norm=1), 0.85),
        (lambda: gy.SGD(0.1, schedule=lambda step: step * 3), 0.4),
        (lambda: gy.Adam(0.1, epsilon=2), 0.9),
        (lambda: gy.Adam(0.1, beta1=0, lazy=True, weight_decay=1), 0.62),
        (lambda: gy.RMSProp(0.1, beta2=0.75), 0.8 - 0.2 / np.sqrt(1.75)),
        (lambda: gy.Adagrad(0.1, initial_accumulator=5), 1 - 0.2 / 3 - 0.2 / np.sqrt(13)),
    ],
)
def test_optimizers(run, make, expected):
    w, optimizer = gy.Variable(np.float64(1)), make()
    run(lambda: optimizer.minimize(2 * w))
    optimizer.apply_gradients([gy.grad(lambda w: 2 * w)(w)], [w])
    assert_close(w, expected)


def test_steps_in_one_loop_see_each_others_updates(run):
    w, sgd = gy.Variable(1.0), gy.SGD(0.5)
    losses = run(lambda: gy.map(lambda _: sgd.minimize((w - 5) ** 2 / 2), [0, 1, 2]))
    assert losses.tolist() == [8, 2, 0.5] and w.item() == 4.5


def test_outside_a_step_minimize_needs_a_function():
    w, sgd = gy.Variable(1.0), gy.SGD(0.25)
    with pytest.raises(gy.InvalidError, match="no record"):
        sgd.minimize(w * w)
    assert sgd.minimize(lambda: w * w).item() == 1 and w.item() == 0.5
    sgd.apply_gradients({w: 2})
    assert w.item() == 0 and (sgd.name, gy.SGD(1).name) == ("sgd", "sgd_1")


def test_clipping_merges_repeated_rows():
    slopes = {"e": gy.IndexedSlices([1.0, 2.0, 4.0], [2, 2, 0], 4), "none": None}
    assert gy.global_norm(slopes).item() == 5
    assert_close(gy.clip_global_norm(slopes, 1)["e"], [0.8, 0, 0.6, 0])
    assert_close(gy.clip_values(slopes, 3.5)["e"], [3.5, 0, 3, 0])


def test_a_variable_cannot_get_two_gradients():
    w = gy.Variable(0.0)
    for given in ([1, 2], [w, w]), ({w: 1, w.name: 2},):
        with pytest.raises(gy.InvalidError, match="two gradients"):
            gy.SGD(1).apply_gradients(*given)
    assert w == 0


def test_a_rate_that_is_meant_to_change_needs_a_schedule():
    rate = gy.Variable(np.float64(0.5))
    for changing in rate, lambda step: 0.5:
        with pytest.raises(TypeError, match="schedule"):
            gy.SGD(changing)
    sgd = gy.SGD(1, schedule=lambda step: rate)
    rate.assign(0.25)
    assert sgd.learning_rate() == 0.25
