"""Optimizers, learning-rate schedules and gradient clipping, all computed inside the program."""

import functools
from collections.abc import Callable, Mapping, Set, ValuesView
from typing import Any, Literal, TypedDict, Unpack

from ._attributes import Guarded
from ._context import current_context, state
from ._convert import check_keywords, choice, number_or_null, options, real, text
from ._errors import InvalidError, NoConstructor, SettingError
from ._grad import require_step
from ._native import lib
from ._nest import Nest, flatten, map_together
from ._owner import Owner
from ._trace import NONE, Callbacks, current, traced, training_mode
from ._values import Tensor, TensorLike, handle, meeting, pack, tensor, tuple_of, unpack
from ._variables import Variable, used_variables

__all__ = [
    "Adagrad", "Adam", "Optimizer", "RMSProp", "SGD", "clip_global_norm", "clip_values",
    "global_norm",
]  # fmt: skip

_DECAYS = {
    "none": lib.GY_DECAY_NONE,
    "cosine": lib.GY_DECAY_COSINE,
    "linear": lib.GY_DECAY_LINEAR,
    "exponential": lib.GY_DECAY_EXPONENTIAL,
    "staircase": lib.GY_DECAY_STAIRCASE,
}
_FORMULAS = {"pytorch": lib.GY_FORMULAS_PYTORCH, "keras": lib.GY_FORMULAS_KERAS}


class Settings(TypedDict, total=False):
    name: str
    formulas: Literal["pytorch", "keras"]
    skip_nonfinite: bool
    weight_decay: float
    decay_matrices_only: bool
    clip_value: float
    clip_norm: float
    warmup_steps: int
    decay: Literal["none", "cosine", "linear", "exponential", "staircase"]
    decay_steps: int
    decay_to: float
    schedule: Callable[[Tensor], TensorLike]


class _Rate(float):
    """An optimizer's base rate, which can also be called for the rate of the next update."""

    _scheduled: Callable[[], Tensor]

    def __call__(self) -> Tensor:
        return self._scheduled()

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


class _RateAttribute:
    """Lets the method `learning_rate` be read as a number too, as `learning_rate *= 0.5` does. Not
    while compiling, where the number would be fixed in the program."""

    def __init__(self, method: Callable[[Any], Tensor]) -> None:
        self._method = method

    def __get__(self, optimizer: "Optimizer | None", owner: type | None = None) -> Any:
        if optimizer is None:
            return self._method
        scheduled = functools.partial(self._method, optimizer)
        if _is_compiling():
            return scheduled
        rate = _Rate(lib.gy_optimizer_learning_rate(optimizer._pointer))
        rate._scheduled = scheduled
        return rate


def _is_compiling() -> bool:
    return state.trace is not None and not state.trace.eager


def _fixed_rate(rate: Any) -> float:
    if isinstance(rate, Variable) or (callable(rate) and not isinstance(rate, float)):
        raise TypeError("the learning rate is a fixed number; `schedule` can make it change")
    return real("the learning rate", rate)


class Optimizer(NoConstructor, Owner, Guarded):
    """The base of the optimizers, whose state is in frozen variables under their name.

    All take these keywords, of which gy_optimizer_options has the details:

    name: by default the next of "adam", "adam_1", ..., and then the state goes with the optimizer.
        One that is given an earlier one's name carries on with its state. Each model has its own.
    formulas: "pytorch" by default, or "keras" for those of Keras 3. This changes no default.
    skip_nonfinite: pass over a step whose gradient holds NaN or an infinity, instead of raising.
    weight_decay, decay_matrices_only: decoupled, as in AdamW.
    clip_value, clip_norm: applied to the gradients in this order.
    warmup_steps, decay, decay_steps, decay_to: the rate rises, and then falls to that share.
    schedule: from the count of updates so far, as an f64 scalar, to a further factor on the rate.

    Assigning `learning_rate` sets the base rate from the next step on, without compiling again. No
    other setting can be changed.
    """

    _made_by = "gy.Adam or the like"
    name: str

    def _open(self, method: int, rate: float, settings: Settings, **own: Any) -> None:
        Owner.__init__(self, "optimizer")
        check_keywords(type(self).__name__, settings, Settings)
        rate = _fixed_rate(rate)
        self.context = context = current_context()
        self._callbacks = Callbacks(context)
        members: dict[str, Any] = {**settings, **own}
        self.name = members.pop("name", None) or context._new_name(
            type(self).__name__.lower(), "/step"
        )
        members |= {beta: number_or_null(own.get(beta)) for beta in ("beta1", "beta2")}
        members["formulas"] = choice("formulas", settings.get("formulas") or "pytorch", _FORMULAS)
        members["decay"] = choice("decay", settings.get("decay") or "none", _DECAYS)
        if schedule := settings.get("schedule"):
            members["schedule"] = self._callbacks.fn(lambda step: handle(schedule(tensor(step))))
        chosen = options("optimizer", **members)
        context._check(
            lib.gy_optimizer_new(context._pointer, text(self.name), method, rate, chosen, self._box)
        )
        if not settings.get("name"):
            lib.gy_optimizer_make_temporary(self._pointer)

    @traced
    def minimize(self, loss: Tensor | Callable[[], TensorLike], variables: Nest = None) -> Tensor:
        """One update of every trainable variable that the scalar loss depends on. Returns the loss.

        `variables` limits it to some: a nest of Variables, of their names, or of scopes such as
        "decoder", which stand for the variables under them that the step has used. Give each
        such set its own optimizer: Adam's bias correction and a schedule go by one count of steps.

        Outside a `function` or a step, pass a function that computes the loss. As inside `grad`,
        taking the numbers out of what depends on the weights is an error there.
        """
        with training_mode(current(), True, unless_told=True):
            current().differentiated.append(NONE)
            try:
                result = loss() if callable(loss) else loss
            finally:
                current().differentiated.pop()
        require_step("minimize", result)
        value = handle(result)
        if variables is None:
            lib.gy_minimize(self._pointer, value)
        else:
            refs = [lib.gy_ref(current().pointer, v._pointer) for v in _chosen(variables)]
            lib.gy_minimize_over(self._pointer, value, tuple_of(refs))
        return tensor(value)

    @traced
    def apply_gradients(self, gradients: Nest, variables: Nest = None) -> None:
        """Clips, updates and counts one step, from a nest of gradients like that of `variables`.

        Without those, `gradients` is a dict whose keys are variables or their names. None leaves a
        variable as it is, and so does any gradient of a frozen one.
        """
        fitted: dict[str, Any] = {}
        for key, gradient in _pairs(gradients, variables):
            name = key.name if isinstance(key, Variable) else key
            if name in fitted:
                raise InvalidError(f'"{name}" has two gradients; give it one')
            fitted[name] = self._fitted(key, gradient)
        if fitted:
            lib.gy_apply_gradients(self._pointer, pack(fitted))
        current().check()

    def _fitted(self, key: Variable | str, gradient: Any) -> Any:
        if isinstance(key, Variable):
            pointer = key._pointer
            lib.gy_ref(current().pointer, pointer)  # its name may mean another model's
        else:
            pointer = lib.gy_var_find(self.context._pointer, text(key))
        stored = lib.gy_var_type(pointer)
        return None if gradient is None else tensor(meeting(gradient, stored.dtype))

    @_RateAttribute
    @traced
    def learning_rate(self) -> Tensor:
        """The rate of the next update. Read or assigned as an attribute, it is the base rate, which
        the warm-up, the decay and the schedule multiply."""
        return tensor(lib.gy_learning_rate(current().pointer, self._pointer))

    def _assign(self, name: str, value: Any) -> None:
        if name != "learning_rate":
            super()._assign(name, value)
        elif _is_compiling():
            raise SettingError(
                "a compiled step would set the learning rate only once, as it is traced; set it "
                "between steps, or give the optimizer a `schedule`"
            )
        else:
            rate = _fixed_rate(value)
            self.context._check(lib.gy_optimizer_set_learning_rate(self._pointer, rate))


def _chosen(variables: Nest) -> list[Variable]:
    leaves: list[Any] = []
    flatten([*variables] if isinstance(variables, Set | ValuesView) else variables, leaves)
    found = []
    for leaf in leaves:
        if isinstance(leaf, Variable):
            found.append(leaf)
        elif isinstance(leaf, str):
            found += _used_under(leaf)
        elif leaf is not None:
            raise TypeError(f"minimize: variables holds Variables or names, but not {leaf!r:.60}")
    return found


def _used_under(scope: str) -> list[Variable]:
    used, prefix = used_variables(), scope.rstrip("/") + "/"
    found = [variable for variable in used if f"{variable.name}/".startswith(prefix)]
    if not found:
        names = [variable.name for variable in used if not variable.frozen]
        raise InvalidError(
            f'minimize: the step has used no variable under "{scope}", but only {names!r:.300}'
        )
    return found


def _pairs(gradients: Nest, variables: Nest) -> list[tuple[Variable | str, Any]]:
    pairs: list[tuple[Any, Any]] = []
    if variables is not None:
        what = "apply_gradients: the variables and the gradients"
        map_together(lambda *pair: pairs.append(pair), (variables, gradients), what)
    elif isinstance(gradients, Mapping):
        pairs += gradients.items()
    else:
        raise TypeError(
            f"apply_gradients: without variables, gradients must be a dict, not {gradients!r:.60}"
        )
    for key, _ in pairs:
        if not isinstance(key, Variable | str):
            raise TypeError(f"apply_gradients: a gradient is for {key!r:.60}, which is no Variable")
    return pairs


class SGD(Optimizer):
    """Gradient descent. Without momentum, a sparse gradient touches only its rows."""

    def __init__(
        self,
        learning_rate: float,
        *,
        momentum: float = 0,
        nesterov: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        self._open(lib.GY_SGD, learning_rate, settings, momentum=momentum, nesterov=nesterov)


class Adam(Optimizer):
    """Adam, or with `weight_decay` AdamW. If `lazy`, a sparse gradient touches only its rows."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        method = lib.GY_LAZY_ADAM if lazy else lib.GY_ADAM
        self._open(method, learning_rate, settings, beta1=beta1, beta2=beta2, epsilon=epsilon)


class RMSProp(Optimizer):
    """RMSProp, in which `beta2` is the decay of the mean square."""

    def __init__(
        self,
        learning_rate: float = 1e-3,
        *,
        beta2: float = 0.9,
        epsilon: float = 1e-8,
        momentum: float = 0,
        nesterov: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        own = {"beta2": beta2, "epsilon": epsilon, "momentum": momentum, "nesterov": nesterov}
        self._open(lib.GY_RMSPROP, learning_rate, settings, **own)


class Adagrad(Optimizer):
    """Adagrad. A sparse gradient touches only its rows."""

    def __init__(
        self,
        learning_rate: float,
        *,
        initial_accumulator: float = 0,
        epsilon: float = 1e-8,
        **settings: Unpack[Settings],
    ) -> None:
        own = {"initial_accumulator": initial_accumulator, "epsilon": epsilon}
        self._open(lib.GY_ADAGRAD, learning_rate, settings, **own)


# ---- On nests of float tensors, slices and Nones. Slices stay sparse.


@traced
def global_norm(nest: Nest) -> Tensor:
    """The root of the sum of all squares."""
    return tensor(lib.gy_global_norm(tuple_of([pack(nest, True)])))


@traced
def clip_global_norm(nest: Nest, limit: TensorLike) -> Any:
    """Scales all leaves alike, so that their global norm is at most `limit`."""
    return unpack(lib.gy_clip_global_norm(pack(nest, True), handle(limit)), nest)


@traced
def clip_values(nest: Nest, limit: TensorLike) -> Any:
    """Clamps each element to within `limit` of 0."""
    return unpack(lib.gy_clip_values(pack(nest, True), handle(limit)), nest)
