"""Exact gradients, in reverse mode, through every op, loop and branch, and to any order."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ._convert import is_number_list, options, switch, whole
from ._errors import InvalidError
from ._function import Function, function
from ._native import lib
from ._nest import Nest, map_leaves
from ._operand import differentiating
from ._owner import RELEASE, lend
from ._trace import Handle, callbacks, current, traced, traced_op
from ._values import ArrayHandle, IndexedSlices, Tensor, handle, pack, tensor, unpack
from ._variables import Variable

__all__ = ["custom_gradient", "grad", "gradients", "stop_gradient", "value_and_grad"]


def _own(x: Any) -> Any:
    """An argument as a value of its own, whose gradient counts no other use of x."""
    if isinstance(x, Variable | ArrayHandle):
        return x
    if isinstance(x, IndexedSlices):
        return IndexedSlices(_own(x.values), x.indices, x.rows)
    value = handle(x)
    return tensor(lib.gy_ensure_shape(value, lib.gy_shape_of(value)))


def as_floats(x: Any) -> Any:
    """3 and [1, 2] are meant as points, and not as integers, which have no gradient."""
    if is_number_list(x):
        return [as_floats(item) for item in x]
    return float(x) if type(x) is int else x


def positions_of(argnums: int | Sequence[int], args: Sequence[Any]) -> list[int]:
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    positions = [whole("each of argnums", i) for i in positions]
    if not all(-len(args) <= i < len(args) for i in positions):
        raise InvalidError(f"argnums is {argnums!r:.60}, but there are {len(args)} arguments")
    return [i % len(args) for i in positions]


def target(x: Any) -> Handle:
    """What a derivative is taken by."""
    return lib.gy_ref(current().pointer, x._pointer) if isinstance(x, Variable) else handle(x)


@contextmanager
def differentiated_by(wrt: Handle) -> Iterator[None]:
    """Meanwhile, an eager value that depends on `wrt` cannot be taken out of the trace unnoticed."""
    trace = current()
    trace.differentiated.append(wrt)
    differentiating[trace] = threading.get_ident()
    try:
        yield
    finally:
        trace.differentiated.pop()
        if not trace.differentiated:
            del differentiating[trace]


def transformed(f: Callable[..., Any], made: Callable[..., Any]) -> Callable[..., Any]:
    """What is made from a compiled function is compiled too."""
    if not callable(f):
        raise TypeError(f"expected a function, not {f!r:.60}")
    functools.update_wrapper(made, f, updated=())
    return function(made, **f._settings) if isinstance(f, Function) else made


def _differentiate(
    f: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    choose: Callable[[Any, Any], Any],
) -> Callable[..., Any]:
    @traced
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        given, positions = list(args), positions_of(argnums, args)
        for i in positions:
            given[i] = map_leaves(_own, as_floats(args[i]), data=True)
        points = [given[i] for i in positions]
        wrt = pack(points)
        with differentiated_by(wrt):
            result = f(*given, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise InvalidError("with has_aux, the function must return a pair (value, aux)")
        value = tensor(pack(result[0] if has_aux else result))
        settings = options("grad", unconnected_zeros=lib.GY_ON)
        found = unpack(lib.gy_grad(pack(value), wrt, settings), points)
        gradient = tuple(found) if isinstance(argnums, Sequence) else found[0]
        return choose((value, result[1]) if has_aux else value, gradient)

    return transformed(f, differentiated)


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns (f's result, its `grad`), from one evaluation."""
    return _differentiate(f, argnums, has_aux, lambda result, gradient: (result, gradient))


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that returns the gradient of f's scalar result by the arguments at `argnums`.

    Those are nests of tensors or variables. A gradient is zeros where the result does not depend on
    a float, None for integers, and IndexedSlices for what was only gathered from. With `has_aux`,
    f returns (value, aux) and this (gradient, aux). If f is a compiled function, so is this.
    """
    return _differentiate(
        f, argnums, has_aux, lambda result, gradient: (gradient, result[1]) if has_aux else gradient
    )


def require_step(what: str, nest: Nest) -> None:
    """Outside a step nothing is recorded, so a gradient would silently be nothing."""

    def check(x: Any) -> None:
        if isinstance(x, Tensor) and x._trace is not current():
            raise InvalidError(
                f"{what}: the tensor was computed before this step began, so there is no record of "
                "how; do both inside one gy.function (which may be eager=True), or use gy.grad"
            )

    map_leaves(check, nest)


@traced
def gradients(
    y: Nest, wrt: Nest, cotangent: Nest = None, *, unconnected_zeros: bool | None = None
) -> Any:
    """The gradient of y by a nest of variables, or of tensors, all inside one `function` or step.

    y is a scalar, or any nest with a `cotangent` like it. The gradient by a variable sums over all
    of its reads that y depends on. What y does not depend on gets None, or zeros with
    `unconnected_zeros`, which is the default inside a loop.
    """
    require_step("gradients", (y, wrt))
    settings = options(
        "grad", cotangent=pack(cotangent, True), unconnected_zeros=switch(unconnected_zeros)
    )
    return unpack(lib.gy_grad(pack(y), pack(wrt, leaf=target), settings), wrt)


@traced_op
def stop_gradient(nest: Nest) -> Any:
    """The same nest, which no gradient passes through."""
    return unpack(lib.gy_stop_gradient(pack(nest, True)), nest)


@traced
def custom_gradient(x: Nest, y: Nest, backward: Callable[[Any, Any, Any], Nest]) -> Any:
    """The nest y, whose gradient goes only to the nest x, as `backward(x, y, dy)` says."""
    like = map_leaves(lambda _: None, (x, y, y), data=True)
    rule = callbacks().fn(lambda given: pack(backward(*unpack(given, like))))
    value = lib.gy_custom_gradient(pack(x, True), pack(y, True), rule, lend(rule), RELEASE)
    return unpack(value, y)
