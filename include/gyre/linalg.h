/* Linear algebra on small dense matrices [..., N, N] of f32 or f64, with gradients to any order.

   A matrix that cannot be factored gives NaN and no error, so that a line search can go on. The
   other matrices of its batch are not affected. The algorithms are unblocked, and work in f64
   inside. */
#ifndef GYRE_LINALG_H
#define GYRE_LINALG_H

#include "gyre/trace.h"

/* The x for which a x = b, by elimination with partial pivoting. b is [..., N, K], whose leading
   axes broadcast with those of a, or a vector [N]. It is NaN if a pivot is 0 or is not finite. */
GY_API gy_value gy_solve(gy_value a, gy_value b);

/* The same, reading only the lower or the upper triangle of a, with the diagonal. It is NaN if an
   entry of the diagonal is 0 or is not finite. */
GY_API gy_value gy_triangular_solve(gy_value a, gy_value b, bool upper);

/* The lower triangular L for which L L^T = a, which must be positive definite. It reads only the
   lower triangle of a, and so the gradient is zero above the diagonal. */
GY_API gy_value gy_cholesky(gy_value a);

/* log det a, which is NaN if the determinant is negative, and log |det a|. Both are [...], and
   minus infinity for a singular matrix. The second is NaN only if a holds NaN. */
GY_API gy_value gy_log_determinant(gy_value a);
GY_API gy_value gy_log_abs_determinant(gy_value a);

/* The inverse, which is NaN where `gy_solve` is. To apply it to a few vectors, `gy_solve` is faster
   and more accurate. */
GY_API gy_value gy_inv(gy_value a);

/* The tuple (q, r) for which q r = a, by Householder reflections. For a [..., M, N] and K the less
   of M and N, q is [..., M, K] with orthonormal columns, and r is [..., K, N] and upper triangular.
   The signs are LAPACK's. The gradient needs the first K columns of a to be independent. The result
   is NaN if they are not finite. */
GY_API gy_value gy_qr(gy_value a);

/* The tuple (values [..., N], vectors [..., N, N]) of a symmetric matrix, of which it reads only
   the lower triangle. The values ascend. Column i of `vectors` goes with value i, has length 1, and
   its largest entry is positive. The result is NaN if the triangle is not finite.

   Where values are equal but for rounding, their vectors are not unique, and the gradient leaves
   out how those mix. It stays finite. It is right for a loss that treats the equal values alike,
   and uses their vectors only through the space that they span. */
GY_API gy_value gy_eigh(gy_value a);

/* The matrix exponential. Each matrix of a batch is squared only as often as it needs. The result
   is NaN if a^6 is not finite in f64. */
GY_API gy_value gy_expm(gy_value a);

/* [..., N, N] to [..., N], for any type. */
GY_API gy_value gy_diagonal(gy_value a);

/* [n, n], of any type. */
GY_API gy_value gy_identity(gy_trace *t, gy_dtype dtype, int64_t n);

#endif
