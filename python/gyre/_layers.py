"""Layers. Each makes or finds its weights with `parameter` under its name, so calls with one name
share them. Features lie along the last axis, and weights have the type of x."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ._convert import (
    CData, axes, c_shape, check_keywords, choice, dtype_code, one_or_more, options, switch,
    text,
)  # fmt: skip
from ._errors import InvalidError
from ._native import lib
from ._trace import Handle, traced
from ._values import (
    Axes, Operand, Size, Tensor, TensorLike, apply, c_size, handle, optional, settled, tensor,
    unpack,
)  # fmt: skip
from ._variables import InitializerLike, bias_options, var_options

__all__ = [
    "attention", "batch_norm", "conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose",
    "convolve", "convolve_transpose", "dense", "dropout", "embedding", "layer_norm", "max_pool",
    "mean_pool", "rms_norm", "sequence_mask", "sequence_max", "sequence_mean", "top_k",
]  # fmt: skip

Padding: TypeAlias = Literal["valid", "same", "causal"]
PerAxis: TypeAlias = int | Sequence[int]

_PADDINGS = {"valid": lib.GY_PAD_VALID, "same": lib.GY_PAD_SAME, "causal": lib.GY_PAD_CAUSAL}


class Weights(TypedDict, total=False):
    kernel: InitializerLike | None
    bias: InitializerLike | None
    use_bias: bool


class Sliding(TypedDict, total=False):
    padding: Padding
    stride: PerAxis
    dilation: PerAxis
    groups: int


class Spreading(Sliding, total=False):
    output_size: Size | Sequence[Size] | None


class Convolution(Sliding, Weights, total=False):
    pass


class TransposedConvolution(Spreading, Weights, total=False):
    pass


def _weights(given: Weights) -> dict[str, Any]:
    return {
        "kernel": var_options(given.get("kernel")),
        "bias": bias_options(given.get("bias")),
        "no_bias": not given.get("use_bias", True),
    }


@traced
def dense(x: TensorLike, name: str, units: int, **weights: Unpack[Weights]) -> Tensor:
    """[..., D] to [..., units], by the variables "kernel" and, unless `use_bias` is off, "bias".

    The keywords `kernel` and `bias` are their initializers: by default Glorot uniform and zeros.
    """
    check_keywords("dense", weights, Weights)
    settings = options("dense", **_weights(weights))
    return tensor(lib.gy_dense(settled(x), text(name), units, settings))


@traced
def embedding(
    indices: TensorLike,
    name: str,
    rows: int,
    units: int,
    *,
    dtype: DTypeLike = np.float32,
    table: InitializerLike | None = None,
) -> Tensor:
    """Integers [...] to [..., units], from "table" [rows, units], whose gradient is sparse."""
    settings = options("embedding", dtype=dtype_code(dtype), table=var_options(table))
    return tensor(lib.gy_embedding(handle(indices), text(name), rows, units, settings))


# ---- Normalisation and dropout


@traced
def layer_norm(x: TensorLike, name: str, *, epsilon: float = 1e-5, use_bias: bool = True) -> Tensor:
    """Gives the last axis mean 0 and variance 1, then applies "scale" and "bias"."""
    settings = options("layer_norm", epsilon=epsilon, no_bias=not use_bias)
    return tensor(lib.gy_layer_norm(settled(x), text(name), settings))


@traced
def rms_norm(x: TensorLike, name: str, *, epsilon: float = 1e-5) -> Tensor:
    """Divides the last axis by the root of its mean square, then applies "scale"."""
    return tensor(lib.gy_rms_norm(settled(x), text(name), options("rms_norm", epsilon=epsilon)))


@traced
def batch_norm(
    x: TensorLike,
    name: str,
    *,
    epsilon: float = 1e-5,
    update_rate: float = 0.1,
    mask: TensorLike | None = None,
    frozen: bool | None = None,
) -> Tensor:
    """Normalises each feature over all other axes, then applies "scale" and "bias".

    Training uses the batch's statistics, where `mask` is true, and moves "mean" and "variance"
    towards them. Otherwise those two are used, as they are by a frozen layer: one whose "scale"
    and "bias" are both frozen. `frozen=True` freezes those; with `frozen=False` the statistics move
    even so.
    """
    settings = options(
        "batch_norm",
        epsilon=epsilon,
        update_rate=update_rate,
        mask=optional(mask),
        frozen=switch(frozen),
    )
    return tensor(lib.gy_batch_norm(settled(x), text(name), settings))


@traced
def dropout(x: TensorLike, rate: float, *, shared: Axes = None) -> Tensor:
    """In training, zeroes each element with that probability and scales up the rest. One draw
    serves all along the `shared` axes."""
    settings = options("dropout", shared=None if shared is None else axes(shared))
    return tensor(lib.gy_dropout(settled(x), rate, settings))


# ---- Convolution and pooling, of [B, T, C] or [B, H, W, C]


def _per_axis(what: str, sizes: PerAxis, count: int) -> list[int]:
    listed = one_or_more(sizes, count)
    if len(listed) != count or any(size < 1 for size in listed):
        raise InvalidError(f"{what} needs a positive size for each of {count} axes, not {sizes}")
    return listed


def _window_axes(x: Handle) -> int:
    return 2 if lib.gy_shape_of(x).rank >= 4 else 1


def _output_size(sizes: Any, count: int) -> list[int] | None:
    """Each may be a run-time size, such as one from the shape of an encoder's tensor."""
    if sizes is None:
        return None
    listed = list(sizes) if isinstance(sizes, Sequence) or np.ndim(sizes) else [sizes] * count
    if len(listed) != count or any(not isinstance(n, Operand) and n < 1 for n in listed):
        raise InvalidError(f"output_size needs a positive size for each of {count} axes")
    return [c_size(size) for size in listed]


def _conv(count: int, given: Any, allowed: type) -> CData:
    check_keywords("a convolution", given, allowed)
    if given.get("groups") == 0:
        raise InvalidError("groups cannot be 0; leave it out for the default")
    return options(
        "conv",
        padding=choice("padding", given.get("padding", "valid"), _PADDINGS),
        stride=_per_axis("stride", given.get("stride", 1), count),
        dilation=_per_axis("dilation", given.get("dilation", 1), count),
        groups=given.get("groups", 1),
        output_size=_output_size(given.get("output_size"), count),
        **_weights(given),
    )


@traced
def convolve(x: TensorLike, kernel: TensorLike, **how: Unpack[Sliding]) -> Tensor:
    """Slides a kernel, [width, C, filters] or [height, width, C, filters], over x, unflipped.

    `padding` is "valid" (the default), "same" or "causal". `stride` and `dilation` are 1 by
    default, and may be given for each axis. With `groups`, the kernel has C / groups channels, and
    each run of filters sees only its own run of channels; `groups=C` is depthwise.
    """
    value = handle(x)
    return tensor(lib.gy_convolve(value, handle(kernel), _conv(_window_axes(value), how, Sliding)))


@traced
def conv1d(
    x: TensorLike, name: str, filters: int, window: int, **how: Unpack[Convolution]
) -> Tensor:
    """A layer for [B, T, C], with the keywords of `convolve` and of `dense`."""
    settings = _conv(1, how, Convolution)
    return tensor(lib.gy_conv1d(settled(x), text(name), filters, window, settings))


@traced
def conv2d(
    x: TensorLike, name: str, filters: int, window: PerAxis, **how: Unpack[Convolution]
) -> Tensor:
    """The same for [B, H, W, C]."""
    height, width = _per_axis("window", window, 2)
    settings = _conv(2, how, Convolution)
    return tensor(lib.gy_conv2d(settled(x), text(name), filters, height, width, settings))


@traced
def convolve_transpose(x: TensorLike, kernel: TensorLike, **how: Unpack[Spreading]) -> Tensor:
    """Spreads each entry of x over a window, by a kernel [..., filters / groups, C], and so
    enlarges x by the stride. It is the gradient of `convolve`, but "causal" padding stays causal.

    With a stride, several sizes convolve to the size of x, and `output_size` chooses among them. By
    default it is size * stride, or with "valid" padding the least one.
    """
    value = handle(x)
    settings = _conv(_window_axes(value), how, Spreading)
    return tensor(lib.gy_convolve_transpose(value, handle(kernel), settings))


@traced
def conv1d_transpose(
    x: TensorLike, name: str, filters: int, window: int, **how: Unpack[TransposedConvolution]
) -> Tensor:
    """A layer for [B, T, C], with the keywords of `convolve_transpose` and of `dense`."""
    settings = _conv(1, how, TransposedConvolution)
    return tensor(lib.gy_conv1d_transpose(settled(x), text(name), filters, window, settings))


@traced
def conv2d_transpose(
    x: TensorLike, name: str, filters: int, window: PerAxis, **how: Unpack[TransposedConvolution]
) -> Tensor:
    """The same for [B, H, W, C]."""
    height, width = _per_axis("window", window, 2)
    settings = _conv(2, how, TransposedConvolution)
    return tensor(lib.gy_conv2d_transpose(settled(x), text(name), filters, height, width, settings))


@traced
def _pool(
    op: Callable[..., Handle], x: TensorLike, window: PerAxis, padding: str, stride: PerAxis | None
) -> Tensor:
    value = handle(x)
    count = _window_axes(value)
    settings = options(
        "pool",
        padding=choice("padding", padding, _PADDINGS),
        stride=None if stride is None else _per_axis("stride", stride, count),
    )
    return tensor(op(value, c_shape(_per_axis("window", window, count)), settings))


def max_pool(
    x: TensorLike, window: PerAxis, *, padding: Padding = "valid", stride: PerAxis | None = None
) -> Tensor:
    """The maximum of each window. The stride is the window by default."""
    return _pool(lib.gy_max_pool, x, window, padding, stride)


def mean_pool(
    x: TensorLike, window: PerAxis, *, padding: Padding = "valid", stride: PerAxis | None = None
) -> Tensor:
    """The mean of each window, in which padding does not count."""
    return _pool(lib.gy_mean_pool, x, window, padding, stride)


# ---- Padded sequences, attention and selection


@traced
def sequence_mask(lengths: TensorLike, steps: Size) -> Tensor:
    """Bools [B, steps]: true where t < lengths[b]."""
    return tensor(lib.gy_sequence_mask(handle(lengths), c_size(steps)))


def sequence_max(x: TensorLike, lengths: TensorLike) -> Tensor:
    """[B, T, ...] to [B, ...], the maximum over each row's own steps. An empty row gives zeros."""
    return apply(lib.gy_sequence_max, x, lengths)


def sequence_mean(x: TensorLike, lengths: TensorLike) -> Tensor:
    """[B, T, ...] to [B, ...], the mean over each row's own steps. An empty row gives zeros."""
    return apply(lib.gy_sequence_mean, x, lengths)


@traced
def attention(
    queries: TensorLike,
    keys: TensorLike,
    values: TensorLike,
    *,
    heads: int = 1,
    scale: float | None = None,
    mask: TensorLike | None = None,
    lengths: TensorLike | None = None,
    causal: bool = False,
    dropout: float = 0,
    with_weights: bool = False,
) -> Any:
    """softmax(scale * queries @ keys.mT) @ values, by head; or `with_weights`, (that, weights).

    `mask` is true where a query may see a key: [B, Q, K], or [B, 1, K] for padding, which `lengths`
    can hide too.
    """
    settings = options(
        "attention",
        heads=heads,
        scale=scale,
        mask=optional(mask),
        lengths=optional(lengths),
        causal=causal,
        dropout=dropout,
        with_weights=with_weights,
    )
    return unpack(lib.gy_attention(handle(queries), handle(keys), handle(values), settings))


@traced
def top_k(x: TensorLike, k: Size) -> tuple[Tensor, Tensor]:
    """(values, positions) of the k largest along the last axis, the largest first."""
    values, positions = unpack(lib.gy_top_k(handle(x), c_size(k)))
    return values, positions
