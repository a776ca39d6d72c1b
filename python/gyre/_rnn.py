"""Recurrent cells, and the drivers that run them over sequences.

A cell is any `cell(x, state)` that returns (output, state). All three are nests whose tensors have
the batch as their first axis. A row whose sequence has ended outputs zeros and keeps its state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

from ._attributes import Guarded
from ._control import Results
from ._convert import CData, check_keywords, options, text
from ._errors import InvalidError, NoConstructor
from ._native import ffi, lib
from ._nest import Nest
from ._trace import Callbacks, Handle, callbacks, current, is_training, traced
from ._values import (
    Size, Tensor, TensorLike, handle, optional, pack, settled, tensor, tuple_of, unpack,
)  # fmt: skip
from ._variables import InitializerLike, bias_options, var_options

__all__ = [
    "Cell", "bidirectional_dynamic_rnn", "dropout_cell", "dynamic_rnn", "gru_cell",
    "layer_norm_lstm_cell", "lstm_cell", "raw_rnn", "residual_cell", "reverse_sequence",
    "simple_cell", "stacked_cell", "static_rnn",
]  # fmt: skip

CellLike: TypeAlias = Callable[[Any, Any], tuple[Nest, Nest]]


class Builder:
    """Makes the gy_cells for one call: those of the library last no longer than a handle does."""

    def __init__(self, for_one_step: bool = False) -> None:
        self.for_one_step = for_one_step
        self.t = current().pointer
        self.made: Callbacks = callbacks()

    def cell(self, cell: CellLike, like: Nest = None, results: Results | None = None) -> CData:
        """`like` is the containers of (input, state), and `results` notes those of the result."""
        if isinstance(cell, Cell):
            return cell._build(self)
        noted = results or Results()
        step = self.made.fn(lambda pair: noted.pack(cell(*unpack(pair, like))))
        start = getattr(cell, "zero_state", None)
        zero_state = self.made.fn(lambda x: pack(start(unpack(x)))) if start else ffi.NULL
        return step, zero_state, ffi.NULL


class Cell(NoConstructor, Guarded):
    """One of the library's cells. Its weights are parameters, made when it first steps.

    A cell of your own may have a method `zero_state` too, for drivers to use in place of None.
    """

    _made_by = "gy.lstm_cell or the like; any callable serves as a cell of your own"
    _build: Callable[[Builder], CData]

    @traced
    def __call__(self, x: Nest, state: Nest) -> tuple[Any, Any]:
        """One step. Returns (output, state)."""
        builder = Builder(for_one_step=True)
        cell = self._build(builder)
        argument = tuple_of([_data(self, x), _data(self, state)])
        output, state = unpack(cell.step(builder.t, argument, cell.user))
        return output, state

    @traced
    def zero_state(self, x: Nest) -> Any:
        """The state to start from, for one step's input x."""
        builder = Builder()
        cell = self._build(builder)
        return unpack(cell.zero_state(builder.t, _data(self, x), cell.user))


def _new_cell(build: Callable[[Builder], CData]) -> Cell:
    made = object.__new__(Cell)
    made._build = build
    return made


def _data(cell: CellLike, nest: Nest) -> Handle:
    """The library's cells take their type from what they get, so there a literal is f32."""
    return pack(nest, True, settled if isinstance(cell, Cell) else handle)


# ---- Cells


class CellOptions(TypedDict, total=False):
    kernel: InitializerLike
    recurrent_kernel: InitializerLike
    bias: InitializerLike
    activation: Callable[[Tensor], TensorLike]


def _gated(
    make: Callable[..., CData],
    name: str,
    units: int,
    given: CellOptions,
    reset_before: bool = False,
) -> Cell:
    check_keywords("a cell", given, CellOptions)
    activation = given.get("activation")

    def build(builder: Builder) -> CData:
        settings = options(
            "cell",
            kernel=var_options(given.get("kernel")),
            recurrent_kernel=var_options(given.get("recurrent_kernel")),
            bias=bias_options(given.get("bias")),
            activation=activation
            and builder.made.tracing(
                "gy_value (*)(gy_value)", lib.gy_trace_of, lambda x: handle(activation(tensor(x)))
            ),
            reset_before=reset_before,
        )
        return make(builder.t, text(name), units, settings)

    return _new_cell(build)


def simple_cell(name: str, units: int, **settings: Unpack[CellOptions]) -> Cell:
    """h' = tanh(x W + h U + b), with "kernel", "recurrent_kernel" and "bias" under `name`.

    Like the three below, it takes initializers for those, and an `activation` in place of tanh.
    """
    return _gated(lib.gy_simple_cell, name, units, settings)


def lstm_cell(name: str, units: int, **settings: Unpack[CellOptions]) -> Cell:
    """An LSTM with gates i, f, g, o. The state is (h, c)."""
    return _gated(lib.gy_lstm_cell, name, units, settings)


def layer_norm_lstm_cell(name: str, units: int, **settings: Unpack[CellOptions]) -> Cell:
    """An LSTM with `layer_norm` on x W, on h U and on the c that it outputs."""
    return _gated(lib.gy_layer_norm_lstm_cell, name, units, settings)


def gru_cell(
    name: str, units: int, *, reset_before: bool = False, **settings: Unpack[CellOptions]
) -> Cell:
    """A GRU with gates z, r, n. Unless `reset_before`, h U has a "recurrent_bias" of its own."""
    return _gated(lib.gy_gru_cell, name, units, settings, reset_before)


def stacked_cell(cells: Sequence[CellLike]) -> Cell:
    """Feeds each cell's output to the next. The state is the tuple of their states."""
    listed = list(cells)
    return _new_cell(lambda b: lib.gy_stacked_cell(b.t, [b.cell(c) for c in listed], len(listed)))


def residual_cell(cell: CellLike) -> Cell:
    """Adds the cell's input to its output."""
    return _new_cell(lambda b: lib.gy_residual_cell(b.t, b.cell(cell)))


def dropout_cell(
    cell: CellLike,
    *,
    input: float = 0,
    output: float = 0,
    state: float = 0,
    per_sequence: bool = False,
) -> Cell:
    """Applies `dropout` at these rates; `state` is for the h of each layer inside. `per_sequence`
    has a driver use the same masks at every step.

    So a cell with `per_sequence` can be trained only by a driver, and not by calling it yourself.
    """
    settings = options(
        "dropout_cell", input=input, output=output, state=state, per_sequence=per_sequence
    )

    def build(builder: Builder) -> CData:
        if per_sequence and builder.for_one_step and is_training():
            raise InvalidError(
                "dropout_cell: a cell that is called by hand does not know where a sequence begins, "
                "so per_sequence needs it given to a driver, by itself or in the library's wrappers"
            )
        return lib.gy_dropout_cell(builder.t, builder.cell(cell), settings)

    return _new_cell(build)


# ---- Drivers


def _rnn_options(lengths: TensorLike | None, reset: TensorLike | None = None, **rest: Any) -> CData:
    return options("rnn", lengths=optional(lengths), reset=optional(reset), **rest)


def _containers(results: Results, state: Nest) -> tuple[Nest, Nest]:
    """Those of (output, state)."""
    pair = results.last if isinstance(results.last, tuple | list) and results.last else (None,)
    return pair[0], pair[-1] if state is None else state


@traced
def dynamic_rnn(
    cell: CellLike,
    inputs: Nest,
    initial_state: Nest = None,
    sequence_length: TensorLike | None = None,
    time_major: bool = False,
    *,
    gradient_memory: int | None = None,
    keep_state: str | None = None,
    reset: TensorLike | None = None,
) -> tuple[Any, Any]:
    """Runs the cell in one loop over inputs of [B, T, ...], or [T, B, ...] if `time_major`.

    Returns (outputs, final state). The padding beyond `sequence_length`, which is [B], is never
    read. `keep_state` names frozen variables that carry the state from one call to the next, except
    in the rows where `reset` is true.
    """
    builder, results = Builder(), Results()
    settings = _rnn_options(
        sequence_length,
        reset,
        time_major=time_major,
        gradient_memory=gradient_memory,
        keep_state=keep_state,
    )
    built = builder.cell(cell, (inputs, initial_state), results)
    pair = lib.gy_dynamic_rnn(
        builder.t, built, _data(cell, inputs), _data(cell, initial_state), settings
    )
    outputs, state = unpack(pair, _containers(results, initial_state))
    return outputs, state


@traced
def static_rnn(
    cell: CellLike,
    inputs: Sequence[Nest],
    initial_state: Nest = None,
    sequence_length: TensorLike | None = None,
    *,
    keep_state: str | None = None,
    reset: TensorLike | None = None,
) -> tuple[list[Any], Any]:
    """`dynamic_rnn`, unrolled over a list of T inputs. The outputs are a list too."""
    builder, results, steps = Builder(), Results(), list(inputs)
    pair = lib.gy_static_rnn(
        builder.t,
        builder.cell(cell, (steps[0] if steps else None, initial_state), results),
        tuple_of(_data(cell, x) for x in steps),
        _data(cell, initial_state),
        _rnn_options(sequence_length, reset, keep_state=keep_state),
    )
    output, state = _containers(results, initial_state)
    outputs, state = unpack(pair, ([output] * len(steps), state))
    return outputs, state


@traced
def bidirectional_dynamic_rnn(
    cell_fw: CellLike,
    cell_bw: CellLike,
    inputs: Nest,
    initial_state_fw: Nest = None,
    initial_state_bw: Nest = None,
    sequence_length: TensorLike | None = None,
    time_major: bool = False,
    *,
    gradient_memory: int | None = None,
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """Runs `cell_bw` from each row's last step to its first.

    Returns ((outputs_fw, outputs_bw), (state_fw, state_bw)).
    """
    builder, forward, backward = Builder(), Results(), Results()
    pairs = lib.gy_bidirectional_dynamic_rnn(
        builder.t,
        builder.cell(cell_fw, (inputs, initial_state_fw), forward),
        builder.cell(cell_bw, (inputs, initial_state_bw), backward),
        _data(cell_fw, inputs),
        _data(cell_fw, initial_state_fw),
        _data(cell_bw, initial_state_bw),
        _rnn_options(sequence_length, time_major=time_major, gradient_memory=gradient_memory),
    )
    like = zip(_containers(forward, initial_state_fw), _containers(backward, initial_state_bw))
    outputs, states = unpack(pairs, tuple(like))
    return outputs, states


@traced
def raw_rnn(
    cell: CellLike,
    loop_fn: Callable[[Tensor, Any, Any, Any], tuple[Nest, Nest, Nest, Nest, Nest]],
    maximum_iterations: Size | None = None,
    *,
    gradient_memory: int | None = None,
) -> tuple[Any, Any, Any]:
    """Runs the cell until every row has finished, on inputs that `loop_fn` chooses.

    `loop_fn(time, output, state, loop_state)` returns (finished [B], next input, next state, emit,
    loop_state). It is called first with time 0 and three Nones, and then after each step. None
    stands for the cell's state, its output and the previous loop_state.

    Returns (emits [trips, B, ...], final state, final loop_state).
    """
    builder, results = Builder(), Results()
    like: list[Nest] = [None] * 5  # the latest that loop_fn gave in each place
    fed: list[Nest] = [None, None]  # of those, the cell's input and state

    def loop(argument: Handle) -> Handle:
        given = loop_fn(*unpack(argument, (None, *_containers(results, None), like[4])))
        if isinstance(given, tuple | list) and len(given) == len(like):
            like[:] = [old if new is None else new for old, new in zip(like, given)]
            fed[:] = like[1:3]
            return tuple_of(pack(part, data=i < 2) for i, part in enumerate(given))
        return pack(given)

    built = builder.cell(cell, fed, results)
    settings = options(
        "raw_rnn", maximum_iterations=optional(maximum_iterations), gradient_memory=gradient_memory
    )
    triple = lib.gy_raw_rnn(builder.t, built, builder.made.fn(loop), ffi.NULL, settings)
    output, state = _containers(results, like[2])
    emits, state, last = unpack(triple, (output if like[3] is None else like[3], state, like[4]))
    return emits, state, last


@traced
def reverse_sequence(
    x: Nest, lengths: TensorLike | None, *, batch_axis: int = 0, time_axis: int = 1
) -> Any:
    """Reverses the first lengths[b] steps of each row b, and leaves the rest in place."""
    value = lib.gy_reverse_sequence(pack(x, True), optional(lengths), batch_axis, time_axis)
    return unpack(value, x)
