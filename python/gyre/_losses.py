"""Losses and metrics. Weights and masks line up with the leading axes of what they weigh."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypedDict, Unpack

from ._convert import CData, check_keywords, choice, options, text
from ._native import lib
from ._trace import Handle, traced
from ._values import Tensor, TensorLike, handle, meeting, optional, tensor

__all__ = [
    "binary_cross_entropy", "cross_entropy", "ctc_loss", "huber", "mean_squared_error",
    "metric_absolute_error", "metric_accuracy", "metric_mean", "metric_perplexity",
    "metric_squared_error", "reduce_loss", "squared_error",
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


class Classes(Reduction, total=False):
    class_weights: TensorLike | None
    label_smoothing: float


def _options(subject: str, how: Mapping[str, Any], allowed: type) -> CData:
    check_keywords(f"this {subject}", how, allowed)
    members = dict(how)
    for name in how.keys() & {"weights", "mask", "class_weights"}:
        members[name] = optional(how[name])
    if "reduction" in how:
        members["reduction"] = choice("reduction", how["reduction"], REDUCTIONS)
    return options(subject, **members)


def _pair(a: TensorLike, b: TensorLike) -> tuple[Handle, Handle]:
    """Two tensors of floats, of which the second may be given as Python's integers."""
    first = handle(a)
    return first, handle(b) if lib.gy_is_literal(first) else meeting(b, lib.gy_dtype_of(first))


@traced
def cross_entropy(logits: TensorLike, targets: TensorLike, **how: Unpack[Classes]) -> Tensor:
    """-log_softmax(logits) at integer targets [...], or under probabilities [..., classes].

    Takes the keywords of `reduce_loss`, a vector of `class_weights`, and `label_smoothing`.
    """
    settings = _options("loss", how, Classes)
    return tensor(lib.gy_cross_entropy(handle(logits), handle(targets), settings))


@traced
def binary_cross_entropy(logits: TensorLike, targets: TensorLike, **how: Unpack[Classes]) -> Tensor:
    """Between sigmoid(logits) and targets in [0, 1], with the keywords of `cross_entropy`."""
    settings = _options("loss", how, Classes)
    return tensor(lib.gy_binary_cross_entropy(handle(logits), handle(targets), settings))


@traced
def ctc_loss(
    logits: TensorLike,
    labels: TensorLike,
    logit_lengths: TensorLike | None = None,
    label_lengths: TensorLike | None = None,
    *,
    blank: int = 0,
    **how: Unpack[Reduction],
) -> Tensor:
    """-log of the probability that the frames of logits [B, T, classes] spell labels [B, U], once
    repeats are merged and the class `blank` is dropped. Takes the keywords of `reduce_loss`.

    Each row has one loss, which is not divided by its length. It is infinite, with a gradient of
    zero, if the row has too few frames for its labels.
    """
    lengths = optional(logit_lengths), optional(label_lengths)
    settings = _options("loss", how, Reduction)
    return tensor(lib.gy_ctc_loss(handle(logits), handle(labels), *lengths, blank, settings))


@traced
def squared_error(predictions: TensorLike, targets: TensorLike, **how: Unpack[Reduction]) -> Tensor:
    """(predictions - targets) ** 2, with the keywords of `reduce_loss`. They never broadcast."""
    settings = _options("loss", how, Reduction)
    return tensor(lib.gy_squared_error(*_pair(predictions, targets), settings))


def mean_squared_error(predictions: TensorLike, targets: TensorLike) -> Tensor:
    """`squared_error` without options."""
    return squared_error(predictions, targets)


@traced
def huber(
    predictions: TensorLike, targets: TensorLike, delta: float = 1.0, **how: Unpack[Reduction]
) -> Tensor:
    """Half the `squared_error` for errors up to `delta`, and linear beyond it."""
    settings = _options("loss", how, Reduction)
    return tensor(lib.gy_huber(*_pair(predictions, targets), delta, settings))


@traced
def reduce_loss(losses: TensorLike, **how: Unpack[Reduction]) -> Tensor:
    """Reduces losses l of your own, under `weights` w and a `mask` m along their leading axes.

    The `reduction` is "mean", sum(w m l) / sum(m); "weighted_mean", sum(w m l) / sum(w m); "sum";
    or "each", which is none. Where the mask is false, the other tensors may hold anything.
    """
    return tensor(lib.gy_reduce_loss(handle(losses), _options("loss", how, Reduction)))


# ---- Metrics


@traced
def _metric(op: Callable[..., Handle], name: str, *operands: TensorLike, how: Weighting) -> Tensor:
    return tensor(op(text(name), *map(handle, operands), _options("metric", how, Weighting)))


def metric_mean(name: str, values: TensorLike, **how: Unpack[Weighting]) -> Tensor:
    """The mean of any tensor, under `weights` and a `mask` as in `reduce_loss`.

    Without those, a scalar that is a mean, such as a batch's loss, counts by that mean's divisor.

    Like every metric, it covers all the steps of a trainer's loop or an evaluation, and appears
    under its name in their output. Each call returns that of its own batch.
    """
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
