"""Models that are imported from ONNX."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple, Unpack

import numpy as np

from ._array import TensorArray
from ._context import current_context, state
from ._convert import (
    DTYPES, Array, CData, Path, c_fields, c_path, dense, options, string, text, typed,
)  # fmt: skip
from ._errors import CopyError, InvalidError
from ._function import Function, Recipe, Settings
from ._home import Home
from ._native import ffi, lib
from ._owner import Owner
from ._trace import current
from ._values import Operand, pack, unpack
from ._variables import Variable, variable_at

__all__ = ["OnnxModel", "OnnxPort", "import_onnx"]

# The types that Gyre holds in wider ones. NumPy has bfloat16 only through ml_dtypes.
_WIDER = {
    "float16": np.float32, "bfloat16": np.float32, "int8": np.int32, "int16": np.int32,
    "uint16": np.int32, "uint32": np.int64,
}  # fmt: skip


class OnnxPort(NamedTuple):
    """An input or an output, as the file declares it. None is an open size or shape.

    An input that `must_be_fixed` decides such things as axes, so each value of it gets a program.
    """

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None
    is_sequence: bool
    is_optional: bool
    must_be_fixed: bool


def _listed(at: Callable[[CData, int], CData], model: CData) -> Iterator[CData]:
    return takewhile(bool, (at(model, position) for position in count()))


def _ports(at: Callable[[CData, int], CData], model: CData) -> dict[str, OnnxPort]:
    def port(p: CData) -> OnnxPort:
        sizes = (None if n == lib.GY_ANY else n for n in p.shape.dims[0 : max(p.shape.rank, 0)])
        shape = None if p.shape.rank == lib.GY_ANY else tuple(sizes)
        return OnnxPort(DTYPES[p.dtype], shape, p.is_sequence, p.is_optional, p.must_be_fixed)

    return {string(p.name): port(p) for p in _listed(at, model)}


def _widened(x: Any) -> Any:
    if isinstance(x, np.ndarray | np.generic) and x.dtype.name in _WIDER:
        return x.astype(_WIDER[x.dtype.name])
    return x


def _as_list(x: Any) -> Any:
    """A sequence, where its length can be had. Anything else stays as it is."""
    if isinstance(x, TensorArray) and current().eager:
        return [x.read(i) for i in range(int(x.size()))]
    return list(x) if type(x) is tuple else x


class _Fixed:
    """An input's value as a static argument, which counts by equality."""

    def __init__(self, x: Any, port: OnnxPort | None) -> None:
        is_untyped = isinstance(x, int | float | list | tuple) and not isinstance(x, np.generic)
        if port and is_untyped and np.can_cast(np.asarray(x).dtype, port.dtype, "same_kind"):
            x = typed(x, port.dtype)
        self.array = dense(_widened(x)).copy()
        self._key = self.array.dtype, self.array.shape, self.array.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Fixed) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class _Graph(Owner):
    def __init__(self, path: Path, memory_limit: int | None) -> None:
        super().__init__("onnx")
        self.context = current_context()
        settings = options("onnx", memory_limit=memory_limit)
        self.context._check(
            lib.gy_onnx_read(self.context._pointer, c_path(path), settings, self._box)
        )
        self.inputs = _ports(lib.gy_onnx_input_at, self._pointer)
        self.outputs = _ports(lib.gy_onnx_output_at, self._pointer)
        self.fixed: dict[str, _Fixed] = {}
        self.maximum_trips: int | None = None

    def apply(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        fixed = self.fixed | {name: x for name, x in inputs.items() if isinstance(x, _Fixed)}
        given = {name: x for name, x in inputs.items() if not isinstance(x, _Fixed)}
        settings = options(
            "onnx_apply",
            fixed=c_fields({name: x.array for name, x in fixed.items()}),
            fixed_count=len(fixed),
            maximum_trips=self.maximum_trips,
        )
        found = unpack(lib.gy_onnx_apply(current().pointer, self._pointer, pack(given), settings))
        return {name: _as_list(found[name]) for name in self.outputs}


class OnnxModel(Function):
    """What `import_onnx` returns: a compiled function from a dict of inputs to a dict of outputs.

    inputs, outputs: an OnnxPort for each name, in the file's order.
    weights: the shape of each weight that can be trained, by name.
    variables: those that are being trained, by the same names.
    """

    _made_by = "gy.import_onnx"
    _graph: _Graph
    inputs: dict[str, OnnxPort]
    outputs: dict[str, OnnxPort]
    weights: dict[str, tuple[int, ...]]
    variables: dict[str, Variable]

    def __call__(self, /, inputs: Mapping[str, Any]) -> dict[str, Any]:  # type: ignore[override]
        outputs: dict[str, Any] = Function.__call__(self, self._prepared(inputs))
        return outputs

    def _prepared(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"the inputs must be a dict with the keys {[*self.inputs]}")
        return {name: self._prepared_one(x, self.inputs.get(name)) for name, x in inputs.items()}

    def _prepared_one(self, x: Any, port: OnnxPort | None) -> Any:
        if port is None or x is None or isinstance(x, _Fixed):
            return _widened(x)
        if port.must_be_fixed and not (isinstance(x, Operand) and state.trace is not None):
            return _Fixed(x, port)
        if port.is_sequence and isinstance(x, list | tuple):
            return tuple(map(_widened, x))
        return x if getattr(x, "dtype", None) is port.dtype else _widened(x)

    def _recipes(self, args: Any, kwargs: Any, inputs: list[Array]) -> list[Recipe]:
        return super()._recipes([*map(self._prepared, args)], kwargs, inputs)

    def _matching(self, pattern: str) -> list[str]:
        if pattern in self.weights:
            return [pattern]
        if names := [name for name in self.weights if fnmatch.fnmatchcase(name, pattern)]:
            return names
        some = ", ".join([*self.weights][:5]) or "none"
        raise InvalidError(f"no weight matches {pattern!r}; `weights` lists them: {some}")

    def _train(self, patterns: Iterable[str], scope: str) -> None:
        context, out = self._graph.context, ffi.new("gy_var **")
        for name in [name for pattern in patterns for name in self._matching(pattern)]:
            path = text(f"{scope}/{name}")
            context._check(lib.gy_onnx_train(self._graph._pointer, text(name), path, out))
            self.variables[name] = variable_at(context, out[0])

    def save(self, path: Path) -> None:
        """Writes the model as it was read, but with the present values of its variables.

        External data goes inside the file, which can have at most 2 GiB.
        """
        with self._graph._claim():
            self._graph.context._check(lib.gy_onnx_write(self._graph._pointer, c_path(path)))

    def __copy__(self) -> OnnxModel:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> OnnxModel:
        raise CopyError("an ONNX model cannot be copied or pickled; save it, and import it again")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__deepcopy__({}), ()


def import_onnx(
    path: Path,
    *,
    train: bool | str | Iterable[str] = False,
    name: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    maximum_trips: int | None = None,
    memory_limit: int | None = None,
    **settings: Unpack[Settings],
) -> OnnxModel:
    """Reads an ONNX model. `net({"input": x, ...})` then gives a dict by output name.

    train: the weights that become variables: True for all, or names, in which * and ? stand for any
        characters. The others stay constants, which run faster.
    name: starts the variables' names. The default is the next of "onnx", "onnx_1", ...
    fixed: inputs that always have these values, and are not given in a call.
    maximum_trips: a Loop that would make more fails. Export as C needs such a bound.
    memory_limit: the most bytes that reading the model may take; by default 16 GiB.

    The other settings are those of `function`. `varying` applies to those axes of all inputs,
    except where the file declares a fixed size. To choose for each input, call the model inside a
    function of your own. An input that has an initializer is not in `net.inputs`, but a call may
    give it in place of that default.

    A sequence is a list, and an absent optional value is None. A model that gives a sequence is
    eager by default, since a compiled function cannot return a list whose length varies. A loop
    whose state changes its rank or type also needs `eager=True`.
    """
    if not hasattr(lib, "gy_onnx_read"):
        raise InvalidError("this Gyre was built without ONNX, which needs protobuf-c")
    if maximum_trips == 0:
        raise InvalidError("maximum_trips cannot be 0; leave it out for no limit")
    graph = _Graph(path, memory_limit)
    graph.maximum_trips = maximum_trips
    graph.fixed = {key: _Fixed(x, graph.inputs.get(key)) for key, x in (fixed or {}).items()}
    if unknown := graph.fixed.keys() - graph.inputs.keys():
        raise InvalidError(f"the model has no input {min(unknown)!r}; it has {[*graph.inputs]}")
    settings.setdefault("eager", any(port.is_sequence for port in graph.outputs.values()))

    net = object.__new__(OnnxModel)._wrap(graph.apply, settings, Home())
    net._graph, net.outputs, net.variables = graph, graph.outputs, {}
    net.inputs = {key: port for key, port in graph.inputs.items() if key not in graph.fixed}
    net.weights = {
        string(w.path): tuple(w.tensor.shape.dims[0 : w.tensor.shape.rank])
        for w in _listed(lib.gy_onnx_weight_at, graph._pointer)
    }
    if train:
        patterns = net.weights if train is True else [train] if isinstance(train, str) else train
        net._train(patterns, graph.context._new_name("onnx") if name is None else name)
    return net
