"""Losses and metrics. Weights and masks line up with the leading axes of what they weigh.

With weights w, mask m and losses l, the reductions are "mean", sum(w m l) / sum(m);
"weighted_mean", sum(w m l) / sum(w m); "sum"; and "each", which is none. Where the mask is false,
the other tensors may hold anything.

A metric is a weighted mean over all the steps of a trainer's loop or an evaluation, and appears
under its name in their output. Each call returns that of its own batch.
"""

from collections.abc import Callable
from typing import Any, Literal, TypedDict, Unpack

from ._convert import CData, choice, options, text
from ._native import lib
from ._trace import Handle, traced
from ._values import Tensor, TensorLike, handle, meeting, optional, tensor

__all__ = [
    "binary_cross_entropy", "cross_entropy", "huber", "mean_squared_error", "metric_absolute_error",
    "metric_accuracy", "metric_mean", "metric_perplexity", "metric_squared_error", "reduce_loss",
    "squared_error",
]  # fmt: skip

REDUCTIONS = {
    "mean": lib.GY_LOSS_MEAN,
    "weighted_mean": lib.GY_LOSS_WEIGHTED_MEAN,
    "sum": lib.GY_LOSS_SUM,
    "each": lib.GY_LOSS_EACH,
}


class Weighting(TypedDict, total=False):
    weights: TensorLike | None
    mask: TensorLike | None


class Reduction(Weighting, total=False):
    reduction: Literal["mean", "weighted_mean", "sum", "each"]


def _weighting(*, weights: Any = None, mask: Any = None) -> dict[str, Handle]:
    return {"weights": optional(weights), "mask": optional(mask)}


def _loss(
    class_weights: Any = None, smoothing: float = 0, /, reduction: str = "mean", **weighting: Any
) -> CData:
    return options(
        "loss",
        reduction=choice("reduction", reduction, REDUCTIONS),
        class_weights=optional(class_weights),
        label_smoothing=smoothing,
        **_weighting(**weighting),
    )


def _pair(a: TensorLike, b: TensorLike) -> tuple[Handle, Handle]:
    """Two tensors of floats, of which the second may be given as Python's integers."""
    first = handle(a)
    return first, handle(b) if lib.gy_is_literal(first) else meeting(b, lib.gy_dtype_of(first))


@traced
def cross_entropy(
    logits: TensorLike,
    targets: TensorLike,
    *,
    class_weights: TensorLike | None = None,
    label_smoothing: float = 0,
    **how: Unpack[Reduction],
) -> Tensor:
    """-log_softmax(logits) at integer targets [...], or under probabilities [..., classes]."""
    settings = _loss(class_weights, label_smoothing, **how)
    return tensor(lib.gy_cross_entropy(handle(logits), handle(targets), settings))


@traced
def binary_cross_entropy(
    logits: TensorLike,
    targets: TensorLike,
    *,
    class_weights: TensorLike | None = None,
    label_smoothing: float = 0,
    **how: Unpack[Reduction],
) -> Tensor:
    """Between sigmoid(logits) and targets in [0, 1]."""
    settings = _loss(class_weights, label_smoothing, **how)
    return tensor(lib.gy_binary_cross_entropy(handle(logits), handle(targets), settings))


@traced
def squared_error(a: TensorLike, b: TensorLike, **how: Unpack[Reduction]) -> Tensor:
    """(a - b) ** 2, of two tensors of one shape."""
    return tensor(lib.gy_squared_error(*_pair(a, b), _loss(**how)))


def mean_squared_error(a: TensorLike, b: TensorLike) -> Tensor:
    """`squared_error` without options."""
    return squared_error(a, b)


@traced
def huber(a: TensorLike, b: TensorLike, delta: float = 1.0, **how: Unpack[Reduction]) -> Tensor:
    """With e = |a - b|: e ** 2 / 2 up to `delta`, and linear beyond it."""
    return tensor(lib.gy_huber(*_pair(a, b), delta, _loss(**how)))


@traced
def reduce_loss(losses: TensorLike, **how: Unpack[Reduction]) -> Tensor:
    """Weights, masks and reduces losses of your own."""
    return tensor(lib.gy_reduce_loss(handle(losses), _loss(**how)))


# ---- Metrics


@traced
def _metric(op: Callable[..., Handle], name: str, *operands: TensorLike, how: Weighting) -> Tensor:
    return tensor(op(text(name), *map(handle, operands), options("metric", **_weighting(**how))))


def metric_mean(name: str, values: TensorLike, **how: Unpack[Weighting]) -> Tensor:
    """The mean of any tensor."""
    return _metric(lib.gy_metric_mean, name, values, how=how)


def metric_accuracy(
    name: str, predictions: TensorLike, targets: TensorLike, **how: Unpack[Weighting]
) -> Tensor:
    """The share of predictions, as classes or as float scores [..., classes], that are right."""
    return _metric(lib.gy_metric_accuracy, name, predictions, targets, how=how)


def metric_squared_error(
    name: str, predictions: TensorLike, targets: TensorLike, **how: Unpack[Weighting]
) -> Tensor:
    """The mean of (predictions - targets) ** 2."""
    return _metric(lib.gy_metric_squared_error, name, predictions, targets, how=how)


def metric_absolute_error(
    name: str, predictions: TensorLike, targets: TensorLike, **how: Unpack[Weighting]
) -> Tensor:
    """The mean of |predictions - targets|."""
    return _metric(lib.gy_metric_absolute_error, name, predictions, targets, how=how)


def metric_perplexity(
    name: str, logits: TensorLike, targets: TensorLike, **how: Unpack[Weighting]
) -> Tensor:
    """The exponential of the mean `cross_entropy`."""
    return _metric(lib.gy_metric_perplexity, name, logits, targets, how=how)
