"""State dicts in PyTorch's layout. tests/conformance has the comparisons with the real peers."""

import gyre as gy
import numpy as np
import pytest
from support import assert_same, normal, sigmoid

D, H = 3, 2
X = normal(4, 5, D)


def state_dict(gates, suffixes=("_l0",)):
    shapes = {"weight_ih": (D,), "weight_hh": (H,), "bias_ih": (), "bias_hh": ()}
    keys = [(part + suffix, shape) for suffix in suffixes for part, shape in shapes.items()]
    return {key: normal(gates * H, *shape, seed=i) for i, (key, shape) in enumerate(keys)}


def snapshot():
    return {name: np.asarray(variable) for name, variable in gy.variables().items()}


def test_a_gru_steps_as_pytorch_documents_it(run):
    weights, x, h = state_dict(3), X[:, 0], normal(4, H)
    gy.import_pytorch(weights, "gru")
    a = np.split(x @ weights["weight_ih_l0"].T + weights["bias_ih_l0"], 3, 1)
    u = np.split(h @ weights["weight_hh_l0"].T + weights["bias_hh_l0"], 3, 1)
    r, z = sigmoid(a[0] + u[0]), sigmoid(a[1] + u[1])
    assert_same(run(gy.gru_cell("gru", H), x, h)[0], (1 - z) * np.tanh(a[2] + r * u[2]) + z * h)
    np.testing.assert_equal(gy.export_pytorch("gru"), weights)


def test_variables_that_exist_keep_their_type():
    gy.dynamic_rnn(gy.lstm_cell("lstm", H), X.astype(np.float32))
    weights = state_dict(4)
    gy.import_pytorch(weights, "lstm")
    assert_same(snapshot()["lstm/bias"], np.float32(weights["bias_ih_l0"] + weights["bias_hh_l0"]))


BOTH_WAYS = state_dict(4, ("_l0", "_l0_reverse"))


@pytest.mark.parametrize(
    "weights, cells, message",
    [
        (BOTH_WAYS, "new", 'no cell for "bias_hh_l0_reverse"'),
        (BOTH_WAYS, ["new", "other"], 'no "bias_hh_l1"'),
        (BOTH_WAYS, [("new", "new")], "must differ"),
        (BOTH_WAYS, [("a", "b", "c")], "or a pair"),
        (BOTH_WAYS, [("new", "gru")], '"gru" has the weights'),
        (BOTH_WAYS, [("new", "normed")], "layer_norm_lstm_cell"),
        (BOTH_WAYS, [], "no cell"),
        ({}, "new", 'no "weight_hh_l0"'),
        (state_dict(2), "new", "does not have the shape"),
        (state_dict(4) | {"weight_hh_l0": 1.0}, "new", "does not have the shape"),
        (state_dict(4) | {"bias_hh_l0": [1.0]}, "new", "do not fit together"),
        (state_dict(3), "gru", "recurrent_bias"),
    ],
)
def test_an_import_that_does_not_fit_changes_nothing(weights, cells, message):
    gy.dynamic_rnn(gy.gru_cell("gru", H, reset_before=True), X)
    gy.dynamic_rnn(gy.layer_norm_lstm_cell("normed", H), X)
    before = snapshot()
    with pytest.raises(gy.InvalidError, match=message):
        gy.import_pytorch(weights, cells)
    np.testing.assert_equal(snapshot(), before)


@pytest.mark.parametrize(
    "name, message",
    [("gru", "reset_before"), ("dense", "not a recurrent"), ("lstm", "lost"), ("new", "run yet")],
)
def test_what_pytorch_cannot_hold_is_not_exported(name, message):
    gy.dynamic_rnn(gy.gru_cell("gru", H, reset_before=True), X)
    gy.dynamic_rnn(gy.lstm_cell("lstm", H), gy.dense(X, "dense", H))
    with pytest.raises(gy.InvalidError, match=message):
        gy.export_pytorch(name, bias=False)
