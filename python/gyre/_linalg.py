"""Products and linear algebra. A matrix that cannot be factored gives NaN, and no error."""

from ._native import lib
from ._trace import traced_op
from ._values import Tensor, TensorLike, apply, handle, tensor

__all__ = [
    "cholesky", "diagonal", "log_abs_determinant", "log_determinant", "matmul", "solve",
    "triangular_solve",
]  # fmt: skip


def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    """a @ b, as in NumPy."""
    return apply(lib.gy_matmul, a, b)


def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """The x for which a @ x is b."""
    return apply(lib.gy_solve, a, b)


@traced_op
def triangular_solve(a: TensorLike, b: TensorLike, *, upper: bool = False) -> Tensor:
    """`solve`, reading only the lower or the upper triangle of a."""
    return tensor(lib.gy_triangular_solve(handle(a), handle(b), upper))


def cholesky(x: TensorLike) -> Tensor:
    """The lower triangular L for which L @ L.mT is x, whose lower triangle alone is read."""
    return apply(lib.gy_cholesky, x)


def log_determinant(x: TensorLike) -> Tensor:
    """log det x, which is NaN if the determinant is negative."""
    return apply(lib.gy_log_determinant, x)


def log_abs_determinant(x: TensorLike) -> Tensor:
    """log |det x|."""
    return apply(lib.gy_log_abs_determinant, x)


def diagonal(x: TensorLike) -> Tensor:
    """[..., N, N] to [..., N]."""
    return apply(lib.gy_diagonal, x)
