"""The RNN drivers against those of tf.compat.v1.nn, with ragged lengths in both layouts."""

from functools import partial

import gyre as gy
import numpy as np
import pytest
import tensorflow as tf
from against_tensorflow import compare
from agreement import FLOATS, MODES, assert_agree, normal, run

v1 = tf.compat.v1.nn

B, T, D, H = 5, 6, 3, 4
X, H0, C0 = normal(B, T, D), normal(B, H), normal(B, H, seed=1)
W, U = normal(D, H), normal(H, H) / 2
RAGGED, SHORT, EMPTY = np.int32([[3, 6, 0, 1, 3], [2, 4, 1, 1, 3], [0] * B])
WITHIN = [RAGGED, SHORT, EMPTY]
BEYOND = np.int32([9, -2, 6, 2, 0])


class Cell:
    """A cell over nests in plain ops, with the attributes that TensorFlow's drivers ask for."""

    output_size = {"h": H, "gate": tf.TensorShape([2, H // 2])}
    state_size = (H, H)

    def __init__(self, m, w, u):
        self.m, self.w, self.u = m, w, u

    def __call__(self, x, state):
        h, c = state
        gate = self.m.sigmoid(x @ self.w + c)
        c = gate * c + self.m.tanh(h @ self.u + x @ self.w)
        h = self.m.tanh(c)
        return {"h": h, "gate": self.m.reshape(gate, (-1, 2, H // 2))}, (h, c)

    def get_initial_state(self, inputs, batch_size, dtype):
        return (tf.zeros((batch_size, H), dtype),) * 2


class FlatCell(Cell):
    """TensorFlow's bidirectional driver cannot reverse a nest of outputs."""

    output_size = H

    def __call__(self, x, state):
        outputs, state = super().__call__(x, state)
        return outputs["h"], state


def agree(program, lengths, *args, **how):
    """Each of the `lengths` is the program's last input in turn, and None stands for none."""
    ours, theirs = partial(program, gy, gy), partial(program, tf, v1)
    compare(ours, theirs, *args, graph=True, each=lengths, **how)


def laid_out(x, time_major):
    return x.swapaxes(0, 1) if time_major else x


@pytest.mark.parametrize("time_major", [False, True])
def test_dynamic_rnn(time_major):
    def program(m, nn, x, h, c, w, u, n=None):
        return nn.dynamic_rnn(
            Cell(m, w, u), x, initial_state=(h, c), sequence_length=n, time_major=time_major
        )

    agree(program, [*WITHIN, BEYOND, None], laid_out(X, time_major), H0, C0, W, U)


def test_dynamic_rnn_over_nests_with_state_that_is_not_masked():
    def program(m, nn, x, h, w, n):
        def cell(x, state):
            h = m.tanh(x["a"] @ w + state[0] * state[1]) * x["b"]
            return h, (h, state[1] * 0.9)

        cell.output_size, cell.state_size, cell.zero_state = H, (H, tf.TensorShape([])), None
        inputs = {"a": x, "b": x[..., :1]}
        return nn.dynamic_rnn(cell, inputs, initial_state=(h, w[0, 0]), sequence_length=n)

    agree(program, [SHORT], X, H0, W, axes=(0, 1))


def test_static_rnn():
    def program(m, nn, x, h, c, w, u, n=None):
        steps = [x[:, t] for t in range(T)]
        return nn.static_rnn(Cell(m, w, u), steps, initial_state=(h, c), sequence_length=n)

    agree(program, [*WITHIN, BEYOND, None], X, H0, C0, W, U)


@pytest.mark.parametrize("time_major", [False, True])
def test_bidirectional_dynamic_rnn(time_major):
    def program(m, nn, x, h, c, w, u, n=None):
        return nn.bidirectional_dynamic_rnn(
            Cell(m, w, u),
            FlatCell(m, -w, u * u),
            x,
            initial_state_fw=(h, c),
            initial_state_bw=(c, h),
            sequence_length=n,
            time_major=time_major,
        )

    agree(program, [*WITHIN, None], laid_out(X, time_major), H0, C0, W, U)


@pytest.mark.parametrize("time_major", [False, True])
def test_raw_rnn_that_reads_its_inputs(time_major):
    def program(m, nn, x, h, c, w, u, n):
        def loop_fn(time, output, state, loop_state):
            step = m.gather(x, m.minimum(time, T - 1), axis=0 if time_major else 1)
            finished = m.cast(time, np.int32) >= n
            return finished, step, (h, c) if output is None else state, output, None

        emits, state, last = nn.raw_rnn(Cell(m, w, u), loop_fn)
        assert last is None
        return tf.nest.map_structure(stacked, emits), state

    agree(program, WITHIN, laid_out(X, time_major), H0, C0, W, U)


def stacked(emits):
    return emits.stack() if isinstance(emits, tf.TensorArray) else emits


@pytest.mark.parametrize("dtype", FLOATS)
def test_raw_rnn_that_feeds_on_its_outputs(dtype):
    """Each row is flagged at one step only, and the emit and the loop state are its own."""

    def program(m, nn, x, h, c, w, u, n):
        def loop_fn(time, output, state, total):
            finished = m.equal(m.cast(time, np.int32), n)
            if output is None:
                return finished, x[:, 0], (h, c), m.zeros(D, dtype), h * 0
            fed = m.sin(output["h"] @ m.transpose(w))
            return finished, fed, (state[0], state[1] / 2), fed * 2, total + output["h"]

        emits, state, total = nn.raw_rnn(Cell(m, w, u), loop_fn)
        return stacked(emits), state, total

    agree(program, WITHIN, X, H0, C0, W, U, dtype=dtype)


@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (2, 0), (0, 2)])
@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_reverse_sequence(dtype, axes):
    batch, time = axes
    compare(
        lambda x, n: gy.reverse_sequence(x, n, batch_axis=batch, time_axis=time),
        lambda x, n: tf.reverse_sequence(x, n, time, batch),
        np.moveaxis(X * 9, (0, 1), axes).astype(dtype),
        each=WITHIN,
        dtype=dtype,
    )


@pytest.mark.parametrize(
    "lengths, batch, time",
    [([1] * B, 0, 0), ([1] * B, 0, 3), ([1] * 4, 0, 1), ([-1] * B, 0, 1), ([T + 1] * B, 0, 1)],
)
def test_reverse_sequence_errors(lengths, batch, time):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.reverse_sequence(X, lengths, time, batch)
    for mode in MODES:
        with pytest.raises(gy.Error, match="reverse_sequence|sizes differ"):
            run(
                mode,
                lambda x, n: gy.reverse_sequence(x, n, batch_axis=batch, time_axis=time),
                X,
                np.array(lengths),
            )


def test_nan_in_the_padding_spoils_only_tensorflows_gradient():
    def loss(m, nn, w, x):
        cell, state = Cell(m, w, m.constant(U)), (m.constant(H0), m.constant(C0))
        outputs, _ = nn.dynamic_rnn(cell, x, initial_state=state, sequence_length=RAGGED)
        return outputs["h"][2, 0, 0] + outputs["h"][0, 2, 1]

    @tf.function(autograph=False)
    def theirs(w, x):
        return tf.gradients(loss(tf, v1, w, x), w)[0]

    padded = np.where(np.arange(T)[:, None] < RAGGED[:, None, None], X, np.nan)
    assert np.isnan(theirs(W, padded)).all()
    for mode in MODES:
        assert_agree(run(mode, gy.grad(partial(loss, gy, gy)), W, padded), theirs(W, X), mode)


def test_only_tensorflow_makes_a_trip_when_every_row_is_empty():
    def trips(m, nn, x):
        def cell(x, state):
            return x, state + 1

        cell.output_size, cell.state_size, cell.zero_state = D, tf.TensorShape([]), None
        none = EMPTY
        return nn.dynamic_rnn(cell, x, initial_state=m.constant(0.0), sequence_length=none)[1]

    x = X.astype(np.float32)
    assert tf.function(partial(trips, tf, v1), autograph=False)(x) == 1
    assert [float(run(mode, partial(trips, gy, gy), x)) for mode in MODES] == [0] * len(MODES)
