"""Weights from PyTorch's recurrent modules and Keras's layers, and back. Neither is imported here.

Names are whole paths in the current context, or in the weights that have been entered.
An import makes the variables, or sets them if the model has already run, keeping their types.
An import or an export that fails has changed nothing.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ._checkpoint import Checkpoint
from ._context import Context, state
from ._convert import Array
from ._errors import InvalidError
from ._variables import Variable, variables

__all__ = ["export_keras", "export_pytorch", "import_keras", "import_pytorch"]

Cells: TypeAlias = str | Sequence[str | Sequence[str]]
Weights: TypeAlias = dict[str, Array]  # of one layer, by the last part of their names


class Layer(NamedTuple):
    name: str
    weights: Weights
    neutral: Weights  # stand-ins for those that Gyre's layer has and the other does without


def _floats(x: ArrayLike) -> Array:
    array = np.asarray(x)
    if array.dtype.kind in "OSU":
        raise InvalidError(f"weights must be arrays of numbers, not {x!r:.60}")
    return array if array.dtype == np.float64 else array.astype(np.float32)


def _variables_of(name: str) -> dict[str, Variable]:
    every = variables()
    if f"{name}/input_norm/scale" in every:
        raise InvalidError(f'"{name}" is a layer_norm_lstm_cell, which has no counterpart')
    paths = ((path.rpartition("/"), variable) for path, variable in every.items())
    return {last: variable for (scope, _, last), variable in paths if scope == name}


def _weights_of(name: str) -> Weights:
    found = _variables_of(name)
    if not found:
        raise InvalidError(f'there are no variables under "{name}"; has that layer run yet?')
    return {key: np.asarray(variable) for key, variable in found.items()}


def _check_fit(layer: Layer, ours: Mapping[str, Variable | Array]) -> None:
    theirs = layer.weights | layer.neutral
    here, there = ({key: side[key].shape for key in sorted(side)} for side in (ours, theirs))
    if here != there:
        raise InvalidError(f'"{layer.name}" has the weights {here}, but the other side has {there}')


def _check_neutral(name: str, key: str, value: Array, neutral: ArrayLike) -> None:
    if np.any(value != neutral):
        raise InvalidError(f'"{name}/{key}" would be lost, since the other side has no such weight')


def _as_checkpoint(arrays: Weights) -> bytes:
    outer, state.trace = state.trace, None  # or else a hook's trace would choose the context
    try:
        with Context(threads=1):
            for path, array in arrays.items():
                Variable(array, name=path)
            return bytes(Checkpoint(weights_only=True))
    finally:
        state.trace = outer


def _import(layers: Sequence[Layer]) -> None:
    found = {layer.name: _variables_of(layer.name) for layer in layers}
    if len(found) < len(layers):
        raise InvalidError(f"the names must differ: {[layer.name for layer in layers]}")
    for layer in layers:
        if found[layer.name]:
            _check_fit(layer, found[layer.name])

    arrays, frozen = {}, []
    for name, weights, neutral in layers:
        for key, array in (weights | neutral).items():
            arrays[f"{name}/{key}"] = array.astype(found[name].get(key, array).dtype)
            if key in neutral or key in ("mean", "variance"):
                frozen.append(f"{name}/{key}")
    # By way of a checkpoint, which knows which model is meant and sets all or nothing.
    image = _as_checkpoint(arrays)
    Checkpoint.parse(image).restore(extra="create", allow_missing=True)
    every = variables()
    for path in frozen:
        every[path].frozen = True


# ---- PyTorch

_TORCH_PARTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"
_TORCH_KEY = re.compile(r"(weight|bias)_(ih|hh|hr)_l\d+(_reverse)?")


def _suffixes(cells: Cells) -> Iterator[tuple[str, str]]:
    """Each cell's name, and how PyTorch's keys for it end."""
    if not len(cells):
        raise InvalidError("no cell is named, so no weights would move")
    for depth, layer in enumerate([cells] if isinstance(cells, str) else cells):
        names = [layer] if isinstance(layer, str) else layer
        if len(names) not in (1, 2):
            raise InvalidError(f"a layer is a name, or a pair (forward, backward), not {layer!r}")
        yield from zip(names, (f"_l{depth}", f"_l{depth}_reverse"))


def _gate_count(what: str, recurrent_kernel: Array) -> int:
    for gates in 1, 3, 4:
        if recurrent_kernel.shape[1:] == (gates * len(np.atleast_1d(recurrent_kernel)),):
            return gates
    raise InvalidError(f"{what} does not have the shape of an LSTM's, a GRU's or a simple RNN's")


def _swap_gates(x: Array) -> Array:
    """Between a GRU's r, z, n and z, r, n, along the last axis."""
    first, second, candidate = np.split(x, 3, axis=-1)
    return np.concatenate([second, first, candidate], axis=-1)


def _from_torch(name: str, key: str, given: Mapping[str, Array]) -> Layer:
    kernel, recurrent = given["weight_ih"].T, given["weight_hh"].T
    gates = _gate_count(key, recurrent)
    zeros = np.zeros_like(recurrent, shape=recurrent.shape[1:])
    bias, recurrent_bias = given.get("bias_ih", zeros), given.get("bias_hh", zeros)
    if {kernel.shape[1:], bias.shape, recurrent_bias.shape} != {zeros.shape}:
        shapes = {part: x.shape for part, x in given.items()}
        raise InvalidError(f"the weights beside {key} do not fit together: {shapes}")
    kernels = {"kernel": kernel, "recurrent_kernel": recurrent}
    biases = {"bias": bias + recurrent_bias}
    if gates == 3:
        kernels = {part: _swap_gates(x) for part, x in kernels.items()}
        biases = {"bias": _swap_gates(bias), "recurrent_bias": _swap_gates(recurrent_bias)}
    return Layer(name, kernels | biases, {}) if "bias_ih" in given else Layer(name, kernels, biases)


def import_pytorch(state_dict: Mapping[str, ArrayLike], cells: Cells, *, prefix: str = "") -> None:
    """Sets `lstm_cell`s, `gru_cell`s or `simple_cell`s from an nn.LSTM, nn.GRU or nn.RNN.

    `cells` has an entry for each layer: a name, or if bidirectional a pair (forward, backward).
    `prefix`, such as "encoder.rnn.", picks the module out of a larger model. For a safetensors file,
    pass `Checkpoint.read(path).tensors()`. A module without biases gives frozen zeros.

    An LSTM and a simple cell have one bias, the sum of PyTorch's two. So under SGD it moves half as
    far as that sum does. An LSTM with `proj_size` has no counterpart.
    """
    keys = {key.removeprefix(prefix) for key in state_dict if key.startswith(prefix)}
    keys = set(filter(_TORCH_KEY.fullmatch, keys))
    if "weight_hr_l0" in keys:
        raise InvalidError("an LSTM with proj_size has no counterpart among Gyre's cells")
    places = list(_suffixes(cells))
    parts = _TORCH_PARTS if "bias_ih_l0" in keys else _TORCH_PARTS[:2]
    wanted = {part + suffix for _, suffix in places for part in parts}
    if missing := sorted(wanted - keys):
        raise InvalidError(f'there is no "{prefix}{missing[0]}" among {list(state_dict)!r:.300}')
    if spare := sorted(keys - wanted):
        raise InvalidError(f'{cells!r} names no cell for "{prefix}{spare[0]}"')

    layers = []
    for name, suffix in places:
        given = {part: _floats(state_dict[prefix + part + suffix]) for part in parts}
        layers.append(_from_torch(name, f'"{prefix}weight_hh{suffix}"', given))
    _import(layers)


def _to_torch(name: str) -> list[Array]:
    """In the order of _TORCH_PARTS, but transposed."""
    ours = _weights_of(name)
    if not ours.keys() >= {"kernel", "recurrent_kernel", "bias"}:
        raise InvalidError(f'"{name}" is not a recurrent cell: its weights are {sorted(ours)}')
    parts = [ours["kernel"], ours["recurrent_kernel"], ours["bias"]]
    if _gate_count(f'"{name}/recurrent_kernel"', ours["recurrent_kernel"]) != 3:
        return [*parts, np.zeros_like(ours["bias"])]
    if "recurrent_bias" not in ours:
        raise InvalidError(f'"{name}" is a GRU with reset_before, which PyTorch does not have')
    return [_swap_gates(x) for x in (*parts, ours["recurrent_bias"])]


def export_pytorch(cells: Cells, *, prefix: str = "", bias: bool = True) -> dict[str, Array]:
    """The reverse of `import_pytorch`: a state dict of NumPy arrays.

    Where a cell has one bias, that is "bias_ih", and "bias_hh" is zeros. Turn `bias` off for a
    module that has none.

    A GRU with `reset_before` is an error, since PyTorch has none.
    """
    state_dict = {}
    for name, suffix in _suffixes(cells):
        for part, array in zip(_TORCH_PARTS, _to_torch(name)):
            if bias or part.startswith("weight"):
                state_dict[prefix + part + suffix] = np.ascontiguousarray(array.T)
            else:
                _check_neutral(name, "bias", array, 0)
    return state_dict


# ---- Keras, whose layouts are Gyre's

_KERAS_CELLS = {"GRUCell", "LSTMCell", "SimpleRNNCell"}
_KERAS_NORMS = {"BatchNormalization", "LayerNormalization"}
_KERAS_LAYERS = {"Conv1D", "Conv2D", "Dense", "Embedding"} | _KERAS_CELLS | _KERAS_NORMS
_KERAS_NAMES = {
    "kernel": "kernel",
    "recurrent_kernel": "recurrent_kernel",
    "bias": "bias",
    "embeddings": "table",
    "gamma": "scale",
    "beta": "bias",
    "moving_mean": "mean",
    "moving_variance": "variance",
}


def _kinds(layer: Any) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__}


def _keras_parts(layer: Any) -> list[tuple[str, Any]] | None:
    """What a container holds, under names relative to its own."""
    kinds = _kinds(layer)
    if "Bidirectional" in kinds:
        return [("forward", layer.forward_layer), ("backward", layer.backward_layer)]
    if "RNN" in kinds:
        return [("", layer.cell)]
    if "TimeDistributed" in kinds:
        return [("", layer.layer)]
    if "StackedRNNCells" in kinds:
        return [(str(i), cell) for i, cell in enumerate(layer.cells)]
    return [(part.name, part) for part in layer.layers] if "Model" in kinds else None


def _keras_leaves(layer: Any, name: str) -> Iterator[tuple[Any, str]]:
    parts = _keras_parts(layer)
    if parts is None:
        yield layer, name
        return
    held = {id(weight) for _, part in parts for weight in part.weights}
    if own := [weight.name for weight in layer.weights if id(weight) not in held]:
        raise InvalidError(f'Keras\'s "{layer.name}" has weights outside its layers: {own}')
    for step, part in parts:
        if part.weights:
            yield from _keras_leaves(part, "/".join(filter(None, (name, step))))


def _keras_keys(layer: Any) -> list[str]:
    """Gyre's names for what `get_weights` gives. Keras 2 has names like "dense/kernel:0"."""
    names = [weight.name.rpartition("/")[2].partition(":")[0] for weight in layer.weights]
    if not _kinds(layer) & _KERAS_LAYERS or not _KERAS_NAMES.keys() >= set(names):
        raise InvalidError(
            f'Gyre has no layer like "{layer.name}", a {type(layer).__name__} with weights {names}'
        )
    return [_KERAS_NAMES[name] for name in names]


def _from_keras(layer: Any, name: str) -> Layer:
    weights = dict(zip(_keras_keys(layer), map(_floats, layer.get_weights())))
    kinds, fills = _kinds(layer), {}
    if kinds & _KERAS_CELLS:
        fills["bias"] = 0
        if getattr(layer, "reset_after", False):
            fills["recurrent_bias"] = 0
            if "bias" in weights:
                weights["bias"], weights["recurrent_bias"] = weights["bias"]
    elif kinds & _KERAS_NORMS:
        fills = {"scale": 1, "bias": 0}
    like = next(iter(weights.values()))
    absent = {key: fill for key, fill in fills.items() if key not in weights}
    neutral = {key: np.full_like(like, x, shape=like.shape[-1:]) for key, x in absent.items()}
    return Layer(name, weights, neutral)


def _keras_layers(layer: Any, name: str | None) -> list[tuple[Any, Layer]]:
    if "Layer" not in _kinds(layer):
        raise TypeError(f"expected a layer or a model of Keras, not {type(layer).__name__}")
    if not layer.weights:
        raise InvalidError(f'Keras\'s "{layer.name}" has no weights; has it been built?')
    if name is None:
        name = "" if "Model" in _kinds(layer) else layer.name
    return [(leaf, _from_keras(leaf, path)) for leaf, path in _keras_leaves(layer, name)]


def import_keras(layer: Any, name: str | None = None) -> None:
    """Sets the weights of the layer or cell called `name`, by default Keras's name for it.

    Takes Dense, Embedding, Conv1D, Conv2D, LayerNormalization, BatchNormalization, SimpleRNN, LSTM
    and GRU. The parts of a Bidirectional go under "forward" and "backward", stacked cells under "0",
    "1", ... and a model's layers under their own names. Only weights are copied: settings such as
    an activation or an epsilon are yours to repeat.
    """
    _import([found for _, found in _keras_layers(layer, name)])


def export_keras(layer: Any, name: str | None = None) -> None:
    """The reverse of `import_keras`: sets the weights of a layer or a model that has been built."""
    changes = []
    for leaf, theirs in _keras_layers(layer, name):
        ours = _weights_of(theirs.name)
        _check_fit(theirs, theirs.neutral | ours)
        for key in theirs.neutral.keys() & ours.keys():
            _check_neutral(theirs.name, key, ours[key], theirs.neutral[key])
        if "recurrent_bias" in theirs.weights:
            ours["bias"] = np.stack([ours["bias"], ours["recurrent_bias"]])
        changes.append((leaf, [ours[key] for key in _keras_keys(leaf)]))
    for leaf, weights in changes:
        leaf.set_weights(weights)
