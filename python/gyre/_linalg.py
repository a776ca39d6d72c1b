"""Products and linear algebra. A matrix that cannot be factored gives NaN, and no error."""

from ._native import lib
from ._trace import traced, traced_op
from ._values import Tensor, TensorLike, apply, handle, tensor, unpack

__all__ = [
    "cholesky", "diagonal", "eigh", "expm", "inv", "log_abs_determinant", "log_determinant",
    "matmul", "qr", "solve", "triangular_solve",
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


def inv(x: TensorLike) -> Tensor:
    """The inverse. To apply it to a few vectors, `solve` is faster and more accurate."""
    return apply(lib.gy_inv, x)


@traced
def qr(x: TensorLike) -> tuple[Tensor, Tensor]:
    """(q, r), for which q @ r is x: q has orthonormal columns, and r is upper triangular.

    It is NumPy's reduced form, so [..., M, N] gives [..., M, K] and [..., K, N] for K = min(M, N).
    """
    q, r = unpack(lib.gy_qr(handle(x)))
    return q, r


@traced
def eigh(x: TensorLike) -> tuple[Tensor, Tensor]:
    """(values, vectors) of a symmetric matrix, whose lower triangle alone is read.

    The values ascend. Column i of `vectors` goes with value i, and its largest entry is positive.
    """
    values, vectors = unpack(lib.gy_eigh(handle(x)))
    return values, vectors


def expm(x: TensorLike) -> Tensor:
    """The matrix exponential."""
    return apply(lib.gy_expm, x)


def diagonal(x: TensorLike) -> Tensor:
    """[..., N, N] to [..., N]."""
    return apply(lib.gy_diagonal, x)
