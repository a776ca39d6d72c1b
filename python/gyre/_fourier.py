"""Fourier transforms of real signals. A spectrum is a pair: its real and its imaginary part."""

from ._errors import InvalidError
from ._native import lib
from ._trace import traced, traced_op
from ._values import Operand, Size, Tensor, TensorLike, c_size, handle, tensor, unpack

__all__ = ["frames", "irfft", "rfft"]


@traced
def rfft(x: TensorLike, axis: int = -1) -> tuple[Tensor, Tensor]:
    """(real, imaginary) of NumPy's `rfft`: n samples on the axis give n // 2 + 1 frequencies."""
    real, imaginary = unpack(lib.gy_rfft(handle(x), axis))
    return real, imaginary


@traced_op
def irfft(real: TensorLike, imaginary: TensorLike, n: Size | None = None, axis: int = -1) -> Tensor:
    """The n samples that have this spectrum, which is cut or padded to n // 2 + 1 frequencies.

    For m frequencies, n is 2 * (m - 1) by default, so an odd length has to be given.
    """
    size = c_size(n)
    if size < 1 and n is not None and not isinstance(n, Operand):
        raise InvalidError(f"irfft: n must be at least 1, not {n}")
    return tensor(lib.gy_irfft(handle(real), handle(imaginary), size, axis))


@traced_op
def frames(x: TensorLike, length: int, step: int, axis: int = -1) -> Tensor:
    """Cuts an axis into frames that start `step` apart, which makes it two: [frames, length].

    Entries after the last whole frame are left out, so pad x first to keep them.
    """
    return tensor(lib.gy_frames(handle(x), length, step, axis))
