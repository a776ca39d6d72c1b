"""Solvers for differential equations, minima and least squares. docs/solvers.md is their manual.

A solver that fails gives NaN in place of its answer and of the answer's derivatives, and no error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ._context import state
from ._convert import options, switch
from ._errors import InvalidError
from ._native import ffi, lib
from ._nest import Nest
from ._trace import Handle, callbacks, current, traced
from ._values import Size, Tensor, TensorLike, handle, optional, pack, unpack

__all__ = ["Optimum", "lbfgs", "least_squares", "odeint"]


class Optimum(NamedTuple):
    """What `lbfgs` and `least_squares` give. `x` and `value` are NaN unless the search has converged.

    `last` is the point where it ended in any case, from which another search can go on.
    """

    x: Any
    value: Tensor
    converged: Tensor
    iterations: Tensor
    last: Any


def _require_function(solver: str, f: object) -> None:
    if not callable(f):
        raise InvalidError(f"{solver}: the first argument must be a function, not {f!r:.60}")


def _pack_like(nest: Nest, unknowns: Handle) -> Handle:
    """Where the unknowns are one tensor, a list or a tuple is stacked into one, as in SciPy."""
    is_lone = lib.gy_kind_of(unknowns) == lib.GY_KIND_TENSOR
    return handle(nest) if is_lone and isinstance(nest, list | tuple) else pack(nest, True)


@traced
def odeint(
    f: Callable[[Tensor, Any], Nest],
    y0: Nest,
    times: TensorLike,
    rtol: Nest = 1e-6,
    atol: Nest = 1e-8,
    *,
    stiff: bool = False,
    maximum_step: TensorLike | None = None,
    maximum_steps: Size = 100_000,
    gradient_memory: int | None = None,
) -> Any:
    """Solves dy/dt = f(t, y) from the nest `y0` at `times[0]`, and stacks the state at each time.

    The times rise or fall. The result holds NaN from the first that could not be reached. The
    method is explicit and of fifth order, or with `stiff` an implicit one. Derivatives go to `y0`,
    `times` and whatever f captures. No step is longer than `maximum_step`: set it if f has short
    pulses. `maximum_steps` limits their number, and `gradient_memory` is as in `while_loop`. Where
    the state is one vector, f may return a list.
    """
    _require_function("odeint", f)
    start = pack(y0, True)
    settings = options(
        "odeint",
        rtol=_pack_like(rtol, start),
        atol=_pack_like(atol, start),
        maximum_step=optional(maximum_step),
        maximum_steps=optional(maximum_steps),
        gradient_memory=gradient_memory,
        stiff=bool(stiff),
    )
    slope = callbacks().fn(lambda pair: _pack_like(f(*unpack(pair, (None, y0))), start))
    return unpack(lib.gy_odeint(current().pointer, slope, start, handle(times), ffi.NULL, settings), y0)


def _hessian_switch(hessian: bool | None) -> int:
    """An eager trace computes the Hessian at once, so it helps to know whether a derivative is on its
    way. Outside a step, none can be."""
    if hessian is None and state.trace is None:
        return switch(False)
    if hessian is None and current().differentiated:
        return switch(True)
    return switch(hessian)


def _check_bounds(bounds: Any, x0: Nest) -> None:
    """SciPy's `minimize` takes a pair for each unknown, which for two looks like (lower, upper)."""
    form = "lbfgs: bounds must be a pair (lower, upper), not a pair for each unknown"
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise InvalidError(form)
    if all(isinstance(side, tuple | list) and len(side) == 2 for side in bounds):
        has_foreign_tuples = isinstance(bounds[0], tuple) and not isinstance(x0, tuple)
        if isinstance(bounds, list) or has_foreign_tuples:
            raise InvalidError(f"{form}. These could be either: write ([low0, low1], [high0, high1])")


@traced
def _search(
    solver: str, f: Callable[[Any], Nest], x0: Nest, limit: Size, tolerance: TensorLike | None,
    bounds: tuple[Nest, Nest] | None = None, **more: Any,
) -> Optimum:  # fmt: skip
    _require_function(solver, f)
    start = pack(x0, True)
    if bounds is not None:
        _check_bounds(bounds, x0)
        more.update(lower=_pack_like(bounds[0], start), upper=_pack_like(bounds[1], start))
    settings = options(solver, maximum_iterations=optional(limit), tolerance=optional(tolerance), **more)
    objective = callbacks().fn(lambda x: pack(f(unpack(x, x0)), True))
    found = getattr(lib, f"gy_{solver}")(current().pointer, objective, start, ffi.NULL, settings)
    return Optimum(**unpack(found, Optimum(x0, None, None, None, x0)._asdict()))  # type: ignore[arg-type]


def lbfgs(
    f: Callable[[Any], TensorLike],
    x0: Nest,
    maximum_iterations: Size = 200,
    *,
    bounds: tuple[Nest, Nest] | None = None,
    tolerance: TensorLike | None = None,
    history: int | None = None,
    hessian: bool | None = None,
) -> Optimum:
    """A local minimum of the smooth scalar f(x), by L-BFGS from the nest `x0`.

    `bounds` is (lower, upper): each is None, a number, or a nest like `x0`. A list of pairs, as in
    SciPy's `minimize`, is refused. The search ends when steps change each unknown by less than
    `tolerance` of its size: by default 1e-7, or 1e-4 in f32.

    `x` and `value` have first and second derivatives by whatever f captures. Those take f's dense
    Hessian; with `hessian=False`, only `value` has one, and the others are not finite. By default,
    eager code computes the Hessian inside `grad` and the other derivatives, and elsewhere in a step
    only for up to 32 unknowns. Outside a step it never does.
    """
    if history is not None and (not hasattr(history, "__index__") or not 0 < history < 2**31):
        raise InvalidError(f"lbfgs: history must be a positive integer, not {history!r:.60}")
    hessian_switch = _hessian_switch(hessian)
    return _search(
        "lbfgs", f, x0, maximum_iterations, tolerance, bounds, history=history, hessian=hessian_switch
    )


def least_squares(
    residuals: Callable[[Any], Nest],
    x0: Nest,
    maximum_iterations: Size = 5000,
    *,
    tolerance: TensorLike | None = None,
    hessian: bool | None = None,
) -> Optimum:
    """A local minimum of half the sum of the squares of the nest `residuals(x)`, which is its `value`.

    The method is Levenberg-Marquardt, from the nest `x0`. The search ends when a step changes each
    unknown by less than `tolerance` of its size: by default 1e-10, or 1e-5 in f32. Derivatives and
    `hessian` are as in `lbfgs`.
    """
    hessian_switch = _hessian_switch(hessian)
    return _search("least_squares", residuals, x0, maximum_iterations, tolerance, hessian=hessian_switch)
