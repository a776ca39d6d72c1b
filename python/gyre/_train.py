"""Trainers and evaluators: each runs one step function over the batches of an iterator.

A step runs eagerly, compiled in a host loop, or inside one compiled loop; that changes only the
speed. After an error or Ctrl-C, the variables and the iterator are those of the last whole step.
Outputs are dicts from paths to NumPy values.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict, Unpack

from ._attributes import Guarded
from ._context import current_context, state
from ._control import Results
from ._convert import CData, by_path, check_keywords, fields_of, options, switch
from ._dataset import Dataset, Iterator, iterator_of
from ._errors import BY_STATUS, EndOfDataError, Error, InvalidError
from ._native import ffi, lib
from ._nest import Nest, map_leaves, records_in, with_records
from ._owner import Owner, Watch
from ._trace import Callbacks, Handle
from ._values import new_tensor, pack, unpack
from ._variables import Variable, variable_at

__all__ = ["Evaluator", "Trainer", "global_step"]

Output: TypeAlias = dict[str, Any]
Loop: TypeAlias = Callable[[int], object]


class Stepping(TypedDict, total=False):
    use_function: bool | None
    use_while_loop: bool | None
    check_numerics: bool
    build_loop: Callable[[Loop], Loop] | None


def global_step() -> Variable:
    """The i64 variable to which each step of a trainer adds one."""
    context = current_context()
    pointer = lib.gy_global_step(context._pointer)
    context._check(lib.GY_OK if pointer else lib.GY_INVALID)
    return variable_at(context, pointer)


def receiver(callbacks: Callbacks, fn: Callable[[Output], object] | None) -> CData:
    """A gy_host_fn that hands an output to fn."""

    def receive(user: CData, fields: CData, count: int) -> None:
        if fn is not None:
            fn(by_path(fields, count))

    return None if fn is None else callbacks.host("gy_host_fn", receive)


def _for_hook(value: Handle, like: Nest = None) -> Nest:
    """Nothing is differentiated in a hook, so it gets plain tensors, which NumPy accepts."""
    return map_leaves(lambda x: new_tensor(x._data(), x._literal), unpack(value, like))


class Stepper(Owner, Guarded):
    """What trainers and evaluators share."""

    iterator: Iterator | None

    def __init__(
        self,
        kind: str,
        step: Callable[..., Nest] | None,
        data: Dataset | Iterator | None,
        how: Stepping,
        members: Callable[[Callbacks, Callable[[Nest], Nest]], dict[str, Any]],
    ) -> None:
        super().__init__(kind)
        check_keywords(type(self).__name__, how, Stepping)
        self.iterator = None if data is None else iterator_of(data)
        self.context = self.iterator.context if self.iterator else current_context()
        self._callbacks = made = Callbacks(self.context)

        # Where the batches and the step's results have dataclasses. The callbacks share this, since
        # they must not refer to the stepper.
        records: dict[str, Any] = {"result": None}
        self._records = records
        records["batch"] = self.iterator and self.iterator._records

        def run_step(batch: Handle) -> Handle:
            assert step is not None
            nest = with_records(unpack(batch), records["batch"])
            result = step() if nest is None else step(nest)
            records["result"] = records_in(result)
            return pack(result)

        build_loop = how.get("build_loop")
        settings = options(
            kind,
            use_function=switch(how.get("use_function")),
            use_while_loop=switch(how.get("use_while_loop")),
            check_numerics=how.get("check_numerics"),
            build_loop=build_loop and self._builder(build_loop),
            **members(made, lambda result: with_records(result, records["result"])),
        )
        status = self._c("new")(
            self.context._pointer,
            self.iterator._pointer if self.iterator else ffi.NULL,
            made.fn(run_step) if step else ffi.NULL,
            ffi.NULL,
            settings,
            self._box,
        )
        self.context._check(status)
        self._watch = Watch(kind, self._pointer)

    def _c(self, name: str) -> Any:
        return getattr(lib, f"gy_{self._kind}_{name}")

    def _builder(self, build_loop: Callable[[Loop], Loop]) -> CData:
        context, box = self.context, self._box
        loops: list[Loop] = []
        passed: dict[Error, int] = {}  # failures of the library's loop, which has their messages

        def run_ours(user: CData, steps: int) -> int:
            try:
                loops[0](steps)
            except Error as error:
                if error in passed or isinstance(error, EndOfDataError):
                    return passed.get(error, int(lib.GY_END_OF_DATA))
                raise
            finally:
                passed.clear()
            return int(lib.GY_OK)

        ours = self._callbacks.host("gy_status (*)(void *, int64_t)", run_ours)

        def build(user: CData, loop: CData) -> None:
            run, stepper = loop.run, loop.user

            def run_theirs(steps: int) -> None:
                if not box[0]:
                    raise InvalidError("the loop's trainer or evaluator is gone")
                if status := run(stepper, steps):
                    if state.error is not None:
                        context._check(status)
                    error = BY_STATUS[status]("the loop stopped")
                    passed[error] = status
                    raise error

            loops[:] = [build_loop(run_theirs)]
            if not callable(loops[0]):
                raise TypeError(f"build_loop must return a function, not {loops[0]!r:.60}")
            loop.run = ours

        return self._callbacks.host("gy_build_loop_fn", build)

    def _call(self, name: str, *args: Any) -> None:
        with self._claim(self.iterator):
            self.context._check(self._watch.call(self._c(name), self._pointer, *args))

    def set_iterator(self, data: Dataset | Iterator) -> None:
        """Later steps read this, and are traced anew."""
        iterator = iterator_of(data)
        with self._claim():
            self.context._check(self._c("set_iterator")(self._pointer, iterator._pointer))
            self.iterator, self._records["batch"] = iterator, iterator._records

    def prepare(self) -> None:
        """Traces the step now, so that its variables exist before the first one runs."""
        self._call("prepare")

    def outputs(self) -> Output:
        """Those of the latest loop."""
        with self._claim():
            return fields_of(self._c("outputs"), self._pointer)

    def cancel(self) -> None:
        """Has the call in progress, or else the next, raise CancelledError. For any thread."""
        self._watch.cancel()


class Trainer(Stepper):
    """Runs `step(batch)`, or without data `step()`, in training mode.

    use_function, use_while_loop: compile the step, and the loop around it. Both default to on.
    use_summary_optimization: steps that record no summary run a program without that work.
    begin, end: run eagerly before and after each loop. `end` maps the last step's result to the
        one that takes its place.
    host_call: gets the result of steps 0, n, 2n, ... of each loop, as soon as they are committed.
    check_numerics: fails at the first op that computes a NaN or an infinity.
    build_loop: maps the library's `loop(steps)` to one of your own, which may call it.
    """

    def __init__(
        self,
        step: Callable[..., Nest] | None,
        data: Dataset | Iterator | None = None,
        *,
        use_summary_optimization: bool = False,
        begin: Callable[[], object] | None = None,
        end: Callable[[Any], Nest] | None = None,
        host_call: Callable[[Output], object] | None = None,
        host_call_every_n_steps: int | None = None,
        **how: Unpack[Stepping],
    ) -> None:
        if host_call_every_n_steps is not None and host_call_every_n_steps < 1:
            raise InvalidError("trainer: host_call_every_n_steps must be at least 1")

        def run_begin(none: Handle) -> Handle:
            assert begin is not None
            begin()
            return none

        def members(made: Callbacks, as_result: Callable[[Nest], Nest]) -> dict[str, Any]:
            return {
                "use_summary_optimization": use_summary_optimization,
                "begin": begin and made.fn(run_begin),
                "end": end and made.fn(lambda result: pack(end(as_result(_for_hook(result))))),
                "host_call": receiver(made, host_call),
                "host_call_every_n_steps": host_call_every_n_steps,
            }

        super().__init__("trainer", step, data, how, members)

    def train(self, steps: int) -> Output:
        """One loop. Returns its metrics and the last step's result, where a lone tensor is "loss".

        Raises EndOfDataError if the data ends first.
        """
        self._call("train", steps)
        return self.outputs()


class Evaluator(Stepper):
    """Runs `step(batch)` outside training mode.

    `state = begin()`; for each step `state = reduce(state, result)`; the output is `end(state)`.
    `reduce` is traced with the step, and the other two run eagerly. By default the state is None.

    use_function, use_while_loop: compile the step (on by default), and the loop around it (off).
    recreate_iterator_for_each_eval: start from the first batch, and not where the last one stopped.
    check_numerics, build_loop: as for a Trainer.
    """

    def __init__(
        self,
        step: Callable[..., Nest] | None,
        data: Dataset | Iterator | None = None,
        *,
        recreate_iterator_for_each_eval: bool = True,
        begin: Callable[[], Nest] | None = None,
        reduce: Callable[[Any, Any], Nest] | None = None,
        end: Callable[[Any], Nest] | None = None,
        **how: Unpack[Stepping],
    ) -> None:
        states = Results()

        def members(made: Callbacks, as_result: Callable[[Nest], Nest]) -> dict[str, Any]:
            def run_reduce(pair: Handle) -> Handle:
                assert reduce is not None
                state, result = unpack(pair, (states.last, None))
                return states.pack(reduce(state, as_result(result)))

            return {
                "recreate_iterator_for_each_eval": switch(recreate_iterator_for_each_eval),
                "begin": begin and made.fn(lambda _: states.pack(begin())),
                "reduce": reduce and made.fn(run_reduce),
                "end": end and made.fn(lambda last: pack(end(_for_hook(last, states.last)))),
            }

        super().__init__("evaluator", step, data, how, members)

    def evaluate(self, steps: int = -1) -> Output:
        """At most that many steps, or with -1 all the data. Returns the metrics and what `end`
        gave, where a lone tensor is "result"."""
        self._call("evaluate", steps)
        return self.outputs()
