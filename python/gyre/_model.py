"""Fit, evaluate and predict: the common case, over a trainer, an evaluator and a controller."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np

from ._attributes import Guarded
from ._captured import Captured
from ._context import current_context
from ._controller import Control, control_options
from ._convert import (
    CData, Path, c_fields, c_path, check_keywords, choice, fields_of, options, string, structs,
    text, typed,
)  # fmt: skip
from ._dataset import Dataset, Iterator, iterator_of
from ._elements import arrays_of
from ._native import ffi, lib
from ._nest import Nest, Records, from_paths, records_in, to_paths, with_records
from ._optimizers import Optimizer
from ._owner import RELEASE, Owner, Watch, lend
from ._sigterm import saving_on_sigterm
from ._spec import c_specs
from ._trace import Callbacks, Handle
from ._train import Output, receiver
from ._values import Tensor, TensorLike, handle, pack, tensor, unpack
from ._variables import Variable
from ._weights import Weights

__all__ = ["Model", "data_iterator"]

WeightMode: TypeAlias = Literal["samples", "temporal"]

_MODES = {"samples": lib.GY_WEIGHT_SAMPLES, "temporal": lib.GY_WEIGHT_TEMPORAL}


class Batching(TypedDict, total=False):
    sample_weights: Nest
    class_weights: Nest
    weight_mode: WeightMode | Sequence[WeightMode]
    batch_size: int | None
    steps_per_epoch: int | None
    epochs: int | None
    shuffle: bool
    inputs: Nest
    outputs: Nest


class Fitting(Batching, Control, total=False):
    pass


def _class_vectors(weights: Nest) -> Nest:
    """A dict by class becomes a vector, with NaN for a class that has no weight."""
    if isinstance(weights, dict) and weights:
        if all(isinstance(key, int | np.integer) and key >= 0 for key in weights):
            return typed([weights.get(i, np.nan) for i in range(max(weights) + 1)], np.float64)
        return {key: _class_vectors(item) for key, item in weights.items()}
    return (
        [_class_vectors(item) for item in weights] if isinstance(weights, list | tuple) else weights
    )


class _Data:
    """A gy_data and its gy_data_options."""

    def __init__(self, x: Nest, y: Nest, given: Mapping[str, Any]) -> None:
        check_keywords("batching", given, Batching)
        self.iterator = iterator_of(x) if isinstance(x, Dataset | Iterator) else None
        self.records = self.iterator._records if self.iterator else records_in((x, y))
        members: dict[str, Any] = {"size": ffi.sizeof("gy_data")}
        for name, count, nest in (
            ("x", "x_count", None if self.iterator else x),
            ("y", "y_count", y),
            ("sample_weights", "sample_weight_count", given.get("sample_weights")),
            ("class_weights", "class_weight_count", _class_vectors(given.get("class_weights"))),
        ):
            if nest is not None:
                members[name] = c_fields(arrays_of(nest))
                members[count] = len(members[name])
        if (modes := given.get("weight_mode")) is not None:
            listed = [modes] if isinstance(modes, str) else modes
            codes = [choice("a mode", mode, _MODES) for mode in listed]
            members["weight_modes"] = ffi.new("gy_weight_mode[]", codes)
            members["weight_mode_count"] = len(codes)
        members["iterator"] = self.iterator and self.iterator._pointer
        self._data = structs("gy_data", [members])

        chosen = {key: given.get(key) for key in ("batch_size", "steps_per_epoch", "shuffle")}
        epochs = given.get("epochs", 1)
        chosen["epochs"] = lib.GY_ENDLESS if epochs is None else epochs
        for side in "input", "output":
            if (expected := given.get(f"{side}s")) is not None:
                specs = chosen[f"{side}s"] = c_specs(to_paths(expected))
                chosen[f"{side}_count"] = len(specs)
        self.options = options("data", **chosen)

    def lent(self) -> CData:
        """For one call, which will release it."""
        self._data[0].user, self._data[0].release = lend(self._data), RELEASE
        return self._data


def data_iterator(x: Nest, y: Nest = None, **batching: Unpack[Batching]) -> tuple[Iterator, int]:
    """An iterator over batches (x,), (x, y) or (x, y, w), and the steps in each of its passes.

    x and y are nests of arrays with one leading size. The keywords, which a Model takes too:

    batch_size, steps_per_epoch: give either or both. The last batch of a pass may be short.
    epochs, shuffle: one pass by default, and None for endless ones; each in a new order.
    sample_weights, class_weights: for each output, by name or position. The second is a dict from
        class to weight, or a vector.
    weight_mode: "samples" for weights of [N], or "temporal" for [N, T].
    inputs, outputs: nests of Specs, batch axis included, that x and y are checked and picked by.
    """
    data, steps = _Data(x, y, batching), ffi.new("int64_t *")
    context = data.iterator.context if data.iterator else current_context()
    made = Iterator._empty(context)._having(data.records)
    context._check(
        lib.gy_data_iterator(context._pointer, data.lent(), data.options, made._box, steps)
    )
    return data.iterator or made, steps[0]


def _weighting(given: CData) -> dict[str, Any]:
    found = {"weights": unpack(given.weights), "mask": unpack(given.mask)}
    return {key: value for key, value in found.items() if value is not None}


class _Forward:
    """The user's functions as the library calls them, with dataclasses where the data had some."""

    def __init__(self, forward: Callable[[Any], Nest]) -> None:
        self._forward = forward
        self.batch: Records | None = None
        self.outputs: Records | None = None

    def __call__(self, x: Handle) -> Handle:
        batch = self.batch
        records = batch and (batch.below.get("0") if "0" in batch.below else batch)
        outputs = self._forward(with_records(unpack(x), records))
        self.outputs = records_in(outputs)
        return pack(outputs)

    def after(self, f: Callable[[Any, Any], Nest]) -> Callable[[Handle], Handle]:
        """For a function of (outputs, batch)."""

        def run(pair: Handle) -> Handle:
            outputs, batch = unpack(pair)
            return pack(f(with_records(outputs, self.outputs), with_records(batch, self.batch)))

        return run


class Model(Owner, Guarded):
    """`forward` maps x to the outputs, a nest of tensors whose first axis is the batch.

    `mask(outputs, batch)` gives the mask of the losses and metrics, and `regularizer(outputs,
    batch)` a scalar that is added to the loss. With `eager`, nothing is compiled.

    It has weights of its own, whatever its layers are called. To share, pass another's `weights`.

    The methods take arrays with the keywords of `data_iterator`, or in place of x a Dataset or an
    Iterator of batches (x, y) or (x, y, w).

    A pickle or a deep copy has the same functions, losses and metrics, and a copy of the weights,
    without the optimizers' state. `copy.copy` shares the weights.

    A pickle is loaded into the current context, and the model's functions cannot be lambdas. A
    Variable that is a global of their module is shared with the original within one process, and is
    set to its pickled value in any other.
    """

    weights: Weights

    def __init__(
        self,
        forward: Callable[[Any], Nest],
        *,
        mask: Callable[[Any, Any], Nest] | None = None,
        regularizer: Callable[[Any, Any], TensorLike] | None = None,
        eager: bool = False,
        check_numerics: bool = False,
        weights: Weights | None = None,
    ) -> None:
        earlier = set(vars(self))
        super().__init__("model")
        if weights is not None and not isinstance(weights, Weights):
            raise TypeError(f"weights must be a model's `weights`, not {weights!r:.60}")
        self.weights = weights or Weights()
        self.context = context = self.weights.context
        self._callbacks = made = Callbacks(context)
        self._tracing = tracing = _Forward(forward)
        settings = options(
            "model",
            mask=mask and made.fn(tracing.after(mask)),
            regularizer=regularizer and made.fn(tracing.after(regularizer)),
            eager=eager,
            check_numerics=check_numerics,
            weights=self.weights._pointer,
        )
        fn = made.fn(tracing)
        context._check(lib.gy_model_new(context._pointer, fn, ffi.NULL, settings, self._box))
        self._watch = Watch("model", self._pointer)

        # What a copy is made from. Any other attribute is a subclass's, and is copied as it is.
        self._arguments = {
            "forward": forward, "mask": mask, "regularizer": regularizer, "eager": eager,
            "check_numerics": check_numerics,
        }  # fmt: skip
        self._added: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._is_only_loaded = False  # and has not been called since
        self._own_attributes: set[str] = {*vars(self), "_own_attributes"} - earlier

    def add_loss(
        self, loss: Callable[..., TensorLike], *, output: str = "", weight: float = 1
    ) -> None:
        """Adds `weight` times `loss(output, target)`, such as `cross_entropy`, for the output at
        that path. If there are any, it also gets the keywords `weights` and `mask`."""

        def run(found: Handle, target: Handle, given: CData) -> Handle:
            return handle(loss(tensor(found), tensor(target), **_weighting(given)))

        fn = self._callbacks.tracing("gy_loss_fn", lambda x, *_: lib.gy_trace_of(x), run)
        with self._claim():
            self.context._check(lib.gy_model_add_loss(self._pointer, text(output), fn, weight))
        self._added.append(("add_loss", (loss,), {"output": output, "weight": weight}))

    def add_metric(
        self,
        name: str,
        measure: Callable[..., TensorLike],
        *,
        output: str = "",
        weighted: bool = False,
    ) -> None:
        """Adds `measure(name, output, target)`, such as `metric_accuracy`, with those keywords."""

        def run(label: CData, found: Handle, target: Handle, given: CData) -> Handle:
            return handle(
                measure(string(label), tensor(found), tensor(target), **_weighting(given))
            )

        fn = self._callbacks.tracing("gy_metric_fn", lambda _, x, *__: lib.gy_trace_of(x), run)
        with self._claim():
            self.context._check(
                lib.gy_model_add_metric(self._pointer, text(output), text(name), fn, weighted)
            )
        settings = {"output": output, "weighted": weighted}
        self._added.append(("add_metric", (name, measure), settings))

    def _call(self, call: Callable[[], int], *sets: _Data | None) -> Output:
        with self._claim(*[data.iterator for data in sets if data]), self.weights._running():
            self._tracing.batch = sets[0].records if sets[0] else None
            self.context._check(self._watch.call(call))
            self._is_only_loaded = False
            return fields_of(lib.gy_model_outputs, self._pointer)

    def fit(
        self,
        optimizer: Optimizer,
        x: Nest,
        y: Nest = None,
        *,
        validation: Sequence[Nest] | Dataset | Iterator | None = None,
        after_epoch: Callable[[Output], object] | None = None,
        **settings: Unpack[Fitting],
    ) -> Output:
        """Trains for `epochs`, of which those in a restored checkpoint count. Takes the keywords of
        a Controller too. `validation` is (x, y), (x, y, sample weights) or batches.

        Returns the last epoch's output, as `after_epoch` gets each: "epoch", "loss", the metrics,
        and the same under "validation/". With a `best_metric`, the best variables are restored.
        Without `log` or `progress`, the controller's warnings are RuntimeWarnings.
        """
        check_keywords("fit", settings, Fitting)
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"fit takes an optimizer, such as gy.Adam(), not {optimizer!r:.60}")
        control = {k: v for k, v in settings.items() if k in Control.__optional_keys__}
        batching = {k: v for k, v in settings.items() if k not in control}
        data, held_out = _Data(x, y, batching), _validation(validation, batching)
        made = Callbacks(self.context)
        chosen = options(
            "fit",
            controller=control_options(self.context, made, control),
            after_epoch=receiver(made, after_epoch),
        )

        def call() -> int:
            chosen[0].validation = held_out.lent() if held_out else ffi.NULL
            pointers = self._pointer, optimizer._pointer
            return int(lib.gy_model_fit(*pointers, data.lent(), data.options, chosen))

        with saving_on_sigterm(self._watch, control.get("checkpoint_dir") is not None):
            return self._call(call, data, held_out)

    def evaluate(self, x: Nest, y: Nest = None, **batching: Unpack[Batching]) -> Output:
        """The losses and metrics over one pass."""
        data = _Data(x, y, batching)
        return self._call(
            lambda: lib.gy_model_evaluate(self._pointer, data.lent(), data.options), data
        )

    def predict(self, x: Nest, **batching: Unpack[Batching]) -> Any:
        """The outputs for all rows, as a nest of NumPy arrays."""
        data = _Data(x, None, batching)
        found = self._call(
            lambda: lib.gy_model_predict(self._pointer, data.lent(), data.options), data
        )
        return with_records(from_paths(found), self._tracing.outputs)

    def save(self, path: Path) -> None:
        """Writes the weights alone, as a safetensors file: no optimizer's state, and no step.

        Variables that the model's steps capture are saved too. Those without a name are stored as
        "captured/0" and so on, in order of first use. Name them if that order can vary, as in an
        eager model. Also name them if you load a training checkpoint into a second instance in the
        same process, whose variables get other automatic names.
        """
        with self._claim():
            self.context._check(lib.gy_model_save(self._pointer, c_path(path)))

    def load(self, path: Path) -> None:
        """Sets the weights from a file of `save`, a training checkpoint, or the `checkpoint_dir` of
        a fit. Of that it takes the best variables, or the newest if the last fit kept no best.

        On any mismatch, nothing changes. The model need not have been called yet; it is then its
        first call that sets the Variables that it captures, and fails if the file does not fit.
        """
        with self._claim():
            self.context._check(lib.gy_model_load(self._pointer, c_path(path)))
        self._is_only_loaded = True
        self.context._begin_era()

    def cancel(self) -> None:
        """Has the call in progress, or else the next, raise CancelledError. For any thread."""
        self._watch.cancel()

    def __reduce__(self) -> tuple[Any, ...]:
        """The weights come first, since compiled functions look for them as they arrive."""
        others = {k: v for k, v in vars(self).items() if k not in self._own_attributes}
        parts = self._arguments, self._added, others
        captured = Captured.among(self.weights._captured(), parts)
        return _blank, (type(self),), (self.weights, *parts, captured, self._is_only_loaded)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        weights, arguments, added, others, captured, is_only_loaded = state
        vars(self).update(others)
        Model.__init__(self, **arguments, weights=weights)
        for method, args, kwargs in added:
            getattr(Model, method)(self, *args, **kwargs)
        if (used := captured.set_in(self.context)) and not weights._captured():
            _capture(weights, used)
        self._is_only_loaded = is_only_loaded
        if is_only_loaded:
            weights._reload("refuse")


def _blank(kind: type[Model]) -> Model:
    return object.__new__(kind)


def _capture(weights: Weights, used: list[Variable]) -> None:
    """Weights learn which variables belong with them only when a step uses those. So a copy runs a
    step that does nothing else, and can then be saved whole before it has ever been called."""

    def loss(output: Tensor, target: Tensor) -> Tensor:
        for variable in used:
            variable.read()
        return output.sum()

    reader, x = Model(lambda x: x, eager=True, weights=weights), np.zeros(1, np.float32)
    reader.add_loss(loss)
    reader.evaluate(x, x, batch_size=1)


def _validation(given: Any, batching: Mapping[str, Any]) -> _Data | None:
    if given is None or isinstance(given, Dataset | Iterator):
        return None if given is None else _Data(given, None, {})
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise TypeError(
            "validation must be (x, y), (x, y, sample weights), a Dataset or an Iterator"
        )
    weights = (
        {"sample_weights": given[2], "weight_mode": batching.get("weight_mode", ())}
        if given[2:]
        else {}
    )
    return _Data(given[0], given[1], weights)
