"""PyTorch's recurrent modules, loaded from safetensors and written back, and its optimizers."""

import gyre as gy
import numpy as np
import pytest
import torch
from agreement import MODES, assert_agree, integers, leaves, normal, run
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import load_file, save_file
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

B, T, D, H = 6, 9, 7, 20
LENGTHS = np.array([4, 9, 1, 7, 9, 2])
X = normal(B, T, D).astype(np.float32)
CELLS = {"LSTM": gy.lstm_cell, "GRU": gy.gru_cell, "RNN": gy.simple_cell}
TOLERANCE = 1e-5

TWO_WAY = [("low/forward", "low/backward"), ("high/forward", "high/backward")]
ONE_WAY = ["low", "high"]


def module_like(kind, names, **settings):
    torch.manual_seed(0)
    settings = {"bidirectional": names is TWO_WAY, "batch_first": True, **settings}
    return getattr(torch.nn, kind)(D, H, len(names), **settings)


def theirs(module, x, *state):
    """The outputs, then h and for an LSTM c, of [layers * directions, B, H]."""
    packed = pack_padded_sequence(x, LENGTHS, module.batch_first, enforce_sorted=False)
    outputs, last = module(packed, state if len(state) == 2 else (*state, None)[0])
    return [pad_packed_sequence(outputs, module.batch_first)[0], *leaves(last)]


def ours(kind, names, x, *state, time_major=False):
    def start(i):
        parts = tuple(part[i] for part in state)
        return parts if len(parts) == 2 else (*parts, None)[0]

    finals = []
    for i, layer in enumerate(names):
        if isinstance(layer, str):
            x, last = gy.dynamic_rnn(CELLS[kind](layer, H), x, start(i), LENGTHS, time_major)
            finals.append(leaves(last))
        else:
            cells = [CELLS[kind](name, H) for name in layer]
            starts = start(2 * i), start(2 * i + 1)
            outputs, lasts = gy.bidirectional_dynamic_rnn(*cells, x, *starts, LENGTHS, time_major)
            x = gy.concat(outputs, -1)
            finals += map(leaves, lasts)
    return [x, *map(gy.stack, zip(*finals))]


def arrays(tensors):
    return [x.detach().numpy() for x in tensors]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("time_major", [False, True])
@pytest.mark.parametrize("names", [TWO_WAY, ONE_WAY], ids=["bidirectional", "one way"])
@pytest.mark.parametrize("kind", CELLS)
def test_outputs_and_gradients_on_a_ragged_batch(kind, names, time_major, mode, tmp_path):
    module, path = (
        module_like(kind, names, batch_first=not time_major),
        tmp_path / "rnn.safetensors",
    )
    save_file(module.state_dict(), path)
    gy.import_pytorch(gy.Checkpoint.read(path).tensors(), names)

    state = normal(2 if kind == "LSTM" else 1, len(leaves(names)), B, H).astype(np.float32)
    args = [X.swapaxes(0, 1).copy() if time_major else X, *state]
    inputs = [torch.tensor(x, requires_grad=True) for x in args]
    outputs = theirs(module, *inputs)
    cotangents = [normal(*y.shape, seed=i).astype(np.float32) for i, y in enumerate(outputs)]
    torch.autograd.backward(outputs, list(map(torch.tensor, cotangents)))

    def step(*args):
        found = ours(kind, names, *args, time_major=time_major)
        return found, *gy.gradients(found, (args, gy.trainable()), cotangents)

    found, by_input, by_weight = run(mode, step, *args, axes=(0, 1))
    assert_agree(found, arrays(outputs), "outputs", TOLERANCE)
    assert_agree(by_input, arrays(x.grad for x in inputs), "by the inputs", TOLERANCE)

    # Gradients are laid out as the weights are, so an export puts them in PyTorch's order.
    for name, gradient in by_weight.items():
        gy.variables()[name].assign(gradient)
    exported = gy.export_pytorch(names)
    for key, weight in module.named_parameters():
        shared = key if kind == "GRU" else key.replace("bias_hh", "bias_ih")
        assert_agree(exported[shared], weight.grad.numpy(), key, TOLERANCE)


@pytest.mark.parametrize("kind", CELLS)
def test_cells_trained_in_gyre_load_into_pytorch(kind, tmp_path):
    adam = gy.Adam(0.01)
    train = gy.function(lambda x: adam.minimize(gy.mean(gy.sin(ours(kind, TWO_WAY, x)[0]))))
    for _ in range(3):
        train(X)
    save_arrays(gy.export_pytorch(TWO_WAY, prefix="encoder."), tmp_path / "model.safetensors")
    model = torch.nn.ModuleDict({"encoder": module_like(kind, TWO_WAY)})
    model.load_state_dict(load_file(tmp_path / "model.safetensors"))
    expected = arrays(theirs(model["encoder"], torch.tensor(X)))
    assert_agree(ours(kind, TWO_WAY, X), expected, kind, TOLERANCE)


@pytest.mark.parametrize("kind", CELLS)
def test_a_module_without_biases_inside_a_model_into_cells_that_have_run(kind):
    module = module_like(kind, ONE_WAY, bias=False, dtype=torch.float64)
    model = torch.nn.ModuleDict({"rnn": module, "rnn2": module_like("GRU", TWO_WAY)})
    x, program = X.astype(np.float64), gy.function(lambda x: ours(kind, ONE_WAY, x))
    program(x)
    gy.import_pytorch(model.state_dict(), ONE_WAY, prefix="rnn.")
    assert_agree(program(x), arrays(theirs(module, torch.tensor(x))))

    gy.SGD(0.1).minimize(lambda: gy.sum(program(x)[0]))  # which leaves the biases at zero
    exported = gy.export_pytorch(ONE_WAY, bias=False)
    module.load_state_dict({key: torch.from_numpy(x) for key, x in exported.items()})
    assert_agree(program(x), arrays(theirs(module, torch.tensor(x))))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_weights_of_half_precision_widen(dtype, tmp_path):
    module = module_like("LSTM", TWO_WAY).to(dtype)
    save_file(module.state_dict(), tmp_path / "half.safetensors")
    gy.import_pytorch(gy.Checkpoint.read(tmp_path / "half.safetensors").tensors(), TWO_WAY)
    expected = arrays(theirs(module.float(), torch.tensor(X)))
    assert_agree(ours("LSTM", TWO_WAY, X), expected, "outputs", TOLERANCE)


def test_a_projection_is_refused():
    with pytest.raises(gy.InvalidError, match="proj_size"):
        gy.import_pytorch(module_like("LSTM", ONE_WAY, proj_size=3).state_dict(), ONE_WAY)


# Gyre puts epsilon where PyTorch does, so here the settings carry over as they are.
optim = torch.optim
OPTIMIZERS = {
    "nesterov": (
        lambda: gy.SGD(0.1, momentum=0.9, nesterov=True),
        lambda w: optim.SGD(w, 0.1, 0.9, nesterov=True),
    ),
    "adam": (gy.Adam, optim.Adam),
    "adamw": (
        lambda: gy.Adam(0.1, epsilon=0.01, weight_decay=0.2),
        lambda w: optim.AdamW(w, 0.1, eps=0.01, weight_decay=0.2),
    ),
    "rmsprop": (
        lambda: gy.RMSProp(0.1, beta2=0.8, momentum=0.5, epsilon=0.01),
        lambda w: optim.RMSprop(w, 0.1, 0.8, 0.01, momentum=0.5),
    ),
    "adagrad": (lambda: gy.Adagrad(0.1, epsilon=0.01), lambda w: optim.Adagrad(w, 0.1, eps=0.01)),
    "lazy adam": (
        lambda: gy.Adam(0.1, epsilon=1e-30, lazy=True),
        lambda w: optim.SparseAdam(w, 0.1, eps=1e-30),  # which alone adds it as Keras does
    ),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimizer(name):
    make_ours, make_theirs = OPTIMIZERS[name]
    start, batches = normal(9, 4), integers(0, 8, 6, 5)
    expected = torch.tensor(start, requires_grad=True)
    optimizer = make_theirs([expected])
    for ids in torch.tensor(batches):
        optimizer.zero_grad()
        torch.nn.functional.embedding(ids, expected, sparse="lazy" in name).sin().sum().backward()
        optimizer.step()

    def train(table, optimizer, batches):
        gy.map(lambda ids: optimizer.minimize(gy.sum(gy.sin(gy.gather(table, ids)))), batches)
        return table

    for mode in MODES:
        found = run(mode, train, gy.Variable(start), make_ours(), batches)
        assert_agree(found, arrays([expected]), mode)
