"""A compiled program and its runs. The path of a call is kept short: microseconds count there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._context import Context
from ._convert import (
    CODES, Array, CData, Path, address, c_path, c_shape, options, printed, structs, switch, text,
)  # fmt: skip
from ._errors import InvalidError
from ._native import assemble, call, ffi, lib
from ._nest import Nest, container, parts_of
from ._owner import Claim, Owner, c_watch, on_main_thread
from ._trace import Handle, OwnTrace, Trace, check_mode, current, in_right_mode, in_scopes
from ._values import (
    KNOWN, ArrayHandle, IndexedSlices, Tensor, handle, new_tensor, pack, tensor, tuple_of,
)  # fmt: skip


class OutOfDate(Exception):
    """A program was not run, because a variable was frozen, thawed or bounded after its tracing."""


class Run(Owner):
    """The scratch memory for one call at a time."""

    def __init__(self, context: Context, program: Program) -> None:
        super().__init__("run")
        context._check(lib.gy_run_new(program._pointer, self._box))
        self.watch = c_watch("run", self._pointer)
        self.addresses = address(self._pointer), address(self.watch), address(program.inputs)


class Program(Owner):
    """Compiles `body(program)`, which declares its inputs with `input` and returns a nest.

    It does not keep its Context alive, which is its key in a weak cache.
    """

    def __init__(
        self,
        context: Context,
        body: Callable[[Program], Nest],
        native: bool | None,
        training: bool | None = None,
        **settings: bool,
    ) -> None:
        super().__init__("program")
        self.meanings: dict[bytes, int] = {}  # the variables that it found by name

        def attempt(mode: bool | None) -> None:
            self._declared: list[dict[str, Any]] = []
            self._kept: list[Any] = []
            own = OwnTrace(context, **settings)
            try:
                trace = Trace(context, own._pointer, self._kept)
                lib.gy_trace_set_training(trace.pointer, switch(mode))
                outputs = in_scopes(trace, lambda: self._declare_outputs(body(self)))
                trace.check()
                how = options("compile", native=switch(native))
                context._check(lib.gy_compile(trace.pointer, outputs, how, self._box))
            except BaseException as failure:
                check_mode(own._pointer, failure)
                raise
            finally:
                own._close()

        in_right_mode(attempt, training)
        self.previous: Program | None = None  # the one that it replaced, for other settings
        self.inputs = structs("gy_field", self._declared)
        self._iterators = [kept for kept in self._kept if isinstance(kept, Owner)]
        self._idle: list[Run] = []

    def input(self, dtype: np.dtype[Any], shape: Sequence[int | None], literal: bool) -> Tensor:
        name, bounds = self._describe_input(len(self._declared))
        described = CODES[dtype], c_shape(shape)
        self._declared.append({"path": name, "tensor": (*described, ffi.NULL)})
        value = lib.gy_input(current().pointer, text(name), *described, bounds)
        return tensor(lib.gy_literal(value) if literal else value)

    def _describe_input(self, position: int) -> tuple[str, CData]:
        return str(position), ffi.NULL

    def _declare_outputs(self, result: Nest) -> Handle:
        values: list[Handle] = []
        self._outline = _outline(result, values)
        return tuple_of(values)

    def free_scratch(self) -> None:
        """The next call gets it again."""
        self._idle = []
        if self.previous:
            self.previous.free_scratch()

    def is_current(self) -> bool:
        return bool(lib.gy_program_is_current(self._pointer))

    def print(self, form: int) -> str:
        return printed(lambda *into: lib.gy_program_print(self._pointer, form, *into))

    def call(self, context: Context, inputs: list[Array]) -> Nest:
        if not self._iterators:
            return assemble(self._outline, self._run(context, inputs))
        with Claim(self._iterators):
            return assemble(self._outline, self._run(context, inputs))

    def _run(self, context: Context, inputs: list[Array]) -> list[Tensor]:
        try:
            run = self._idle.pop()
        except IndexError:
            run = Run(context, self)
        pointer, watch, fields = run.addresses
        with run._busy:
            if not run._box[0]:
                raise InvalidError("the interpreter is exiting")
            outputs = call(KNOWN, pointer, watch if on_main_thread() else 0, fields, inputs)
        if isinstance(outputs, int):
            if outputs == lib.GY_OUT_OF_DATE:
                self._idle.append(run)
                raise OutOfDate
            context._raise(outputs, lib.gy_run_message(run._pointer))
        if not run.watch.fired:  # or else its cancel might be left for the next call
            self._idle.append(run)
        return outputs


class Export(Program):
    """Its inputs have names and bounds, and its outputs have paths, which show in what is written."""

    def __init__(
        self,
        context: Context,
        body: Callable[[Program], Nest],
        largest: Sequence[tuple[str, Array]],
        training: bool | None = None,
        **settings: bool,
    ) -> None:
        self._largest = largest
        super().__init__(context, body, False, training, **settings)

    def _describe_input(self, position: int) -> tuple[str, CData]:
        name, array = self._largest[position]
        return name, options("input", bounds=c_shape(array.shape))

    def _declare_outputs(self, result: Nest) -> Handle:
        return pack(result)

    def write(self, context: Context, path: Path) -> None:
        context._check(lib.gy_program_export(self._pointer, c_path(path)))

    def write_onnx(self, context: Context, path: Path) -> None:
        if not hasattr(lib, "gy_program_export_onnx"):
            raise InvalidError("export_onnx: Gyre was built without protobuf-c, which ONNX needs")
        context._check(lib.gy_program_export_onnx(self._pointer, c_path(path), ffi.NULL))


def _outline(x: Nest, values: list[Handle]) -> Any:
    """Appends the outputs for a part of the result. Returns how `assemble` makes it from them."""
    if isinstance(x, dict):
        return {key: _outline(item, values) for key, item in x.items()}
    if opened := parts_of(x):
        (kind, keys, _), parts = opened, tuple(_outline(item, values) for item in opened[2])
        if kind is tuple:
            return parts
        return lambda found: container(kind, keys, assemble(parts, found))
    if isinstance(x, IndexedSlices):
        parts = _outline((x.values, x.indices, x.rows), values)
        return lambda found: _slices(*assemble(parts, found))
    if x is None:
        return None
    if isinstance(x, str):
        return lambda found: x
    if isinstance(x, ArrayHandle):
        raise InvalidError("a compiled function cannot return a TensorArray; return its stack()")
    position = len(values)
    values.append(handle(x))
    if lib.gy_is_literal(values[position]):
        return lambda found: new_tensor(found[position]._array, literal=True)
    return position


def _slices(entries: Tensor, indices: Tensor, rows: Tensor | None) -> IndexedSlices:
    return IndexedSlices._of(entries, indices, None if rows is None else int(rows))
