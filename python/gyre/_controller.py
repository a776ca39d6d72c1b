"""The controller: the outer loop that trains, evaluates, saves checkpoints and writes summaries."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self, TypedDict, Unpack

from ._attributes import Guarded
from ._context import Context, current_context
from ._convert import (
    CData, Path, by_path, c_fields, check_keywords, choice, dense, message, number_or_null, options,
    switch, text,
)  # fmt: skip
from ._native import ffi, lib
from ._owner import Claim, Owner, Watch
from ._sigterm import saving_on_sigterm
from ._trace import Callbacks
from ._train import Evaluator, Output, Trainer, receiver

__all__ = ["Best", "Controller"]

_PHASES = {"training": lib.GY_AFTER_TRAINING, "evaluation": lib.GY_AFTER_EVALUATION}
_LEVELS = {lib.GY_LOG_INFO: "info", lib.GY_LOG_WARNING: "warning"}


class Control(TypedDict, total=False):
    iterations_per_loop: int | str
    checkpoint_dir: Path | None
    checkpoint_interval: int | None
    max_to_keep: int | None
    init: Callable[[], object] | None
    summary_dir: Path | None
    eval_summary_dir: Path | None
    summary_interval: int | None
    best_metric: str | None
    lower_is_better: bool | None
    patience: int | None
    min_delta: float
    progress: bool
    log: Callable[[str, str], object] | None


def _direction(lower_is_better: bool | None) -> dict[str, bool]:
    if lower_is_better is None:
        return {}
    return {"lower_is_better": bool(lower_is_better), "higher_is_better": not lower_is_better}


def _warn(level: str, line: str) -> None:
    """Without a log, data that ends early or a damaged checkpoint would go unnoticed."""
    if level == "warning":
        warnings.warn(line, RuntimeWarning, stacklevel=1)


def control_options(context: Context, made: Callbacks, control: Mapping[str, Any]) -> CData:
    check_keywords("a controller", control, Control)
    if not control.get("log") and not control.get("progress"):
        control = {**control, "log": _warn}
    members = {**control, **_direction(control.get("lower_is_better"))}
    if (iterations := control.get("iterations_per_loop")) is not None:
        parsed = ffi.new("gy_iterations *")
        context._check(lib.gy_iterations_parse(context._pointer, text(str(iterations)), parsed))
        members["iterations_per_loop"] = parsed[0]
    init, log = control.get("init"), control.get("log")

    def run_init(user: CData) -> None:
        control["init"]()

    def run_log(user: CData, level: int, line: CData) -> None:
        control["log"](_LEVELS[level], message(line))

    members["init"] = init and made.host("gy_status (*)(void *)", run_init)
    members["log"] = log and made.host("void (*)(void *, gy_log_level, const char *)", run_log)
    return options("controller", **members)


class Controller(Owner, Guarded):
    """Runs a trainer, an evaluator or both, and begins by restoring the newest checkpoint.

    Stopped or killed at any moment, the same program resumes and ends with the same bits. Ctrl-C
    and SIGTERM save a checkpoint. The keywords are those of gy_controller_options:

    iterations_per_loop: steps, or a duration such as "30s". Required with a trainer.
    checkpoint_dir, checkpoint_interval, max_to_keep: the folder is locked until `close`. Without
        an interval, there is a checkpoint after the first loop, every minute and at the end.
    init: runs if there is no checkpoint to restore.
    summary_dir, eval_summary_dir, summary_interval: for TensorBoard.
    best_metric, lower_is_better, patience: keep the best evaluation's variables, and stop early.
        The direction is known for "loss" and for Gyre's metrics, and must be given for any other.
    min_delta: an evaluation is better only if it beats the best by more than this.
    progress, log: a bar on standard error; `log(level, line)`, with "info" or "warning".
        Without either, warnings are RuntimeWarnings.
    """

    trainer: Trainer | None
    evaluator: Evaluator | None

    def __init__(
        self,
        trainer: Trainer | None = None,
        evaluator: Evaluator | None = None,
        **control: Unpack[Control],
    ) -> None:
        super().__init__("controller")
        self.trainer, self.evaluator = trainer, evaluator
        either = trainer or evaluator
        self.context = context = either.context if either else current_context()
        self._callbacks = Callbacks(context)
        with self._claim_all():
            status = lib.gy_controller_new(
                context._pointer,
                trainer._pointer if trainer else ffi.NULL,
                evaluator._pointer if evaluator else ffi.NULL,
                control_options(context, self._callbacks, control),
                self._box,
            )
        context._check(status)
        self._watch = Watch("controller", self._pointer)
        self._saves = trainer is not None and control.get("checkpoint_dir") is not None

    def _claim_all(self) -> Claim:
        steppers = [stepper for stepper in (self.trainer, self.evaluator) if stepper]
        return self._claim(*steppers, *[stepper.iterator for stepper in steppers])

    def _call(self, function: Callable[..., int], *args: Any) -> None:
        with self._claim_all(), saving_on_sigterm(self._watch, self._saves):
            self.context._check(self._watch.call(function, self._pointer, *args))

    def train(self, step: int, *, checkpoint_at_completion: bool = True) -> Output:
        """Trains until the global step is `step`. Returns the output of the latest loop."""
        settings = options(
            "controller_train", checkpoint_at_completion=switch(checkpoint_at_completion)
        )
        self._call(lib.gy_controller_train, step, settings)
        return self.trainer.outputs() if self.trainer else {}

    def evaluate(self, steps: int = -1) -> Output:
        """As the evaluator does, with actions, log and summaries."""
        self._call(lib.gy_controller_evaluate, steps)
        return self._evaluation()

    def train_and_evaluate(
        self, step: int, *, eval_steps: int = -1, eval_interval: int | None = None
    ) -> Output:
        """Trains until `step`, or until the patience runs out, evaluating after every
        `eval_interval` steps and at the end. Returns the latest evaluation."""
        self._call(lib.gy_controller_train_and_evaluate, step, eval_steps, eval_interval or 0)
        return self._evaluation()

    def evaluate_continuously(
        self,
        steps: int = -1,
        *,
        timeout: float | None = None,
        timeout_fn: Callable[[], bool] | None = None,
    ) -> Output:
        """Without a trainer: evaluates the newest checkpoint, and then each newer one. Ends after
        `timeout` seconds without one, unless `timeout_fn` then returns false."""
        made = Callbacks(self.context)
        ask = timeout_fn and made.host("bool (*)(void *)", lambda _: bool(timeout_fn()), True)
        settings = options("continuous", timeout=number_or_null(timeout), timeout_fn=ask)
        self._call(lib.gy_controller_evaluate_continuously, steps, settings)
        return self._evaluation()

    def _evaluation(self) -> Output:
        return self.evaluator.outputs() if self.evaluator else {}

    def save(self) -> None:
        """Forces a checkpoint, unless this step has one."""
        self._call(lib.gy_controller_save)

    def restore_best(self) -> None:
        """Sets the variables to those of the best evaluation."""
        self._call(lib.gy_controller_restore_best)

    def add_actions(
        self,
        after: Literal["training", "evaluation"],
        *actions: Callable[[Output], object],
        condition: Callable[[Output], bool] | None = None,
    ) -> None:
        """Hands the output of each loop or evaluation to the actions, if `condition` holds."""
        made = self._callbacks

        def test(user: CData, fields: CData, count: int, holds: CData) -> None:
            holds[0] = condition is None or bool(condition(by_path(fields, count)))

        self._call(
            lib.gy_controller_add_actions,
            choice("the phase", after, _PHASES),
            made.host("gy_condition_fn", test) if condition else ffi.NULL,
            [receiver(made, action) for action in actions],
            len(actions),
            ffi.NULL,
            ffi.NULL,
        )

    def cancel(self) -> None:
        """Has the call in progress, or else the next, save a checkpoint and raise CancelledError.
        For any thread."""
        if self._box[0]:
            self._watch.cancel()

    def close(self) -> None:
        """Unlocks the checkpoints' folder now, as leaving a `with` does, and not when collected."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Best(Owner, Guarded):
    """The best value so far of one number in an output. `file` keeps it between runs, as JSON.

    `lower_is_better` must be given, unless the metric's name is one such as "loss" or "accuracy".
    A value is better only if it beats the best by more than `min_delta`.
    """

    def __init__(
        self,
        metric: str,
        *,
        lower_is_better: bool | None = None,
        file: Path | None = None,
        min_delta: float = 0,
    ) -> None:
        super().__init__("best")
        self.context = current_context()
        settings = options("best", file=file, min_delta=min_delta, **_direction(lower_is_better))
        self.context._check(
            lib.gy_best_new(self.context._pointer, text(metric), settings, self._box)
        )

    @property
    def value(self) -> float | None:
        """None until there is one."""
        value: float = lib.gy_best_value(self._pointer)
        return None if math.isnan(value) else value

    def _ask(self, function: Callable[..., int], output: Output) -> bool:
        fields, better = c_fields({path: dense(x) for path, x in output.items()}), ffi.new("bool *")
        with self._claim():
            self.context._check(function(self._pointer, fields, len(fields), better))
        return bool(better[0])

    def test(self, output: Output) -> bool:
        """Whether the output is strictly better."""
        return self._ask(lib.gy_best_test, output)

    def commit(self, output: Output) -> bool:
        """The same, and records it if so. This suits an action's `condition`."""
        return self._ask(lib.gy_best_commit, output)
