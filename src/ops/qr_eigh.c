/* The QR factorisation and the symmetric eigenproblem, both by Householder's reflections. As in
   linalg.c, the primitives are f64 only, and their gradients are made of differentiable ops. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ops/linalg.h"
#include "ops/matrices.h"

/* ---- Kernels, for one matrix. Those that return false could not factor it. */

#if EXPORTABLE
static bool all_are_finite(const double *x, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(x[i])) return false;
    return true;
}

static double largest_size(const double *x, int64_t stride, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (fabs(x[i * stride]) > largest) largest = fabs(x[i * stride]);
    return largest;
}

/* Finds the reflection I - tau v v^T that takes the column x to a multiple of its first axis, and
   returns tau. That multiple replaces x[0], and v, whose first entry is 1, replaces the rest. */
static double find_reflection(double *x, int64_t stride, int64_t count) {
    double unit = largest_size(x + stride, stride, count - 1), sum = 0;
    if (unit == 0) return 0;
    unit = fmax(unit, fabs(*x)); /* so that the squares neither overflow nor vanish */
    for (int64_t i = 0; i < count; i++) sum += x[i * stride] / unit * (x[i * stride] / unit);
    double image = -copysign(unit * sqrt(sum), *x), lead = *x - image;
    for (int64_t i = 1; i < count; i++) x[i * stride] /= lead;
    *x = image;
    return -lead / image;
}

/* Applies that reflection to the k columns on the right of v. `work` has room for k numbers. */
static void reflect_columns(double *v, int64_t stride, int64_t count, int64_t k, double tau,
                            double *work) {
    double *x = v + 1;
    for (int64_t c = 0; c < k; c++) work[c] = -x[c];
    subtract_rows(work, k, LITERAL(matrix){v + stride, count, 0, stride}, x + stride, stride,
                  count - 1);
    for (int64_t c = 0; c < k; c++) x[c] += work[c] *= tau;
    for (int64_t i = 1; i < count; i++)
        for (int64_t c = 0; c < k; c++) x[i * stride + c] += v[i * stride] * work[c];
}

/* Column j of q [m][n] has a tau on the diagonal, and its v below. This replaces them with the
   first n columns of the reflections' product. `work` has room for n - 1 numbers. */
static void multiply_reflections(double *q, int64_t stride, int64_t m, int64_t n, double *work) {
    for (int64_t j = n - 1; j >= 0; j--) {
        double *v = q + j * stride + j, tau = *v;
        for (int64_t c = 1; c < n - j; c++) v[c] = 0;
        reflect_columns(v, stride, m - j, n - j - 1, tau, work);
        *v = 1 - tau;
        for (int64_t i = 1; i < m - j; i++) v[i * stride] *= -tau;
    }
}

/* For m >= n >= 1. The result is Q [m][n] and then R [n][n], whose last row has zeros enough to
   serve as scratch. */
static bool factor_qr(const double *a, int64_t m, int64_t n, double *q) {
    double *r = q + m * n, *work = r + (n - 1) * n;
    if (!all_are_finite(a, m * n)) return false;
    memcpy(q, a, (size_t)(m * n) * sizeof *a);
    for (int64_t j = 0; j < n; j++) {
        double *v = q + j * n + j, tau = find_reflection(v, n, m - j);
        reflect_columns(v, n, m - j, n - j - 1, tau, work);
        for (int64_t c = 0; c < n; c++) r[j * n + c] = c < j ? 0 : q[j * n + c];
        *v = tau;
    }
    multiply_reflections(q, n, m, n, work);
    for (int64_t c = 0; c < n - 1; c++) work[c] = 0;
    return true;
}

/* Replaces the symmetric s [k][k] with H s H, for the reflection H = I - tau v v^T. That is
   s - v w^T - w v^T, where p = tau s v and w = p - tau (p . v) v / 2. */
static void reflect_both_sides(double *s, int64_t stride, int64_t k, const double *v, double tau,
                               double *w) {
    double along = 0;
    for (int64_t c = 0; c < k; c++) w[c] = 0;
    subtract_rows(w, k, LITERAL(matrix){v, k, 0, 1}, s, stride, k);
    for (int64_t c = 0; c < k; c++) along += (w[c] *= -tau) * v[c];
    for (int64_t c = 0; c < k; c++) w[c] -= tau * along / 2 * v[c];
    for (int64_t i = 0; i < k; i++)
        for (int64_t c = 0; c < k; c++) s[i * stride + c] -= v[i] * w[c] + w[i] * v[c];
}

/* Replaces the symmetric z [n][n] with the U for which U z U^T is tridiagonal. That matrix has d on
   its diagonal and e beside it. */
static void make_tridiagonal(double *z, int64_t n, double *d, double *e) {
    for (int64_t j = 0; j + 1 < n; j++) {
        int64_t k = n - j - 1;
        double *corner = z + j * n + j, *column = corner + n, *v = corner + 1;
        double tau = find_reflection(column, n, k);
        for (int64_t i = 0; i < k; i++) v[i] = i ? column[i * n] : 1;
        reflect_both_sides(column + 1, n, k, v, tau, d + j + 1);
        d[j] = *corner;
        e[j] = *column;
        *column = tau;
    }
    d[n - 1] = z[n * n - 1];
    multiply_reflections(z + n, n, n - 1, n - 1, z);
    /* No reflection moves the first axis, so their product belongs one column further right. */
    for (int64_t i = 1; i < n; i++)
        for (int64_t c = n - 1; c > 0; c--) z[i * n + c] = z[i * n + c - 1];
    for (int64_t i = 0; i < n; i++) z[i] = z[i * n] = i == 0;
    for (int64_t i = 1; i < n; i++)
        for (int64_t c = i + 1; c < n; c++) swap_rows(z, 1, 1, i * n + c, c * n + i);
}

/* One step of the QR algorithm on rows `first` to `last` of that tridiagonal matrix. The first
   rotation brings in Wilkinson's shift, and each later one clears the entry that the one before
   left outside the band. The rows of u are rotated alike. */
static void sweep_rotations(double *d, double *e, int64_t first, int64_t last, double *u,
                            int64_t n) {
    double half = (d[last - 1] - d[last]) / 2, b = e[last - 1];
    double shift = d[last] - b * (b / (half + copysign(hypot(half, b), half)));
    double x = d[first] - shift, y = e[first];
    for (int64_t k = first; k < last; k++) {
        double length = hypot(x, y), c = length > 0 ? x / length : 1;
        double s = length > 0 ? y / length : 0, t = s * (d[k + 1] - d[k]) + 2 * c * e[k];
        if (k > first) e[k - 1] = length;
        d[k] += s * t;
        d[k + 1] -= s * t;
        x = e[k] = c * t - e[k];
        if (k + 1 < last) {
            y = s * e[k + 1];
            e[k + 1] *= c;
        }
        for (double *at = u + k * n; at < u + (k + 1) * n; at++) {
            double held = *at;
            *at = c * held + s * at[n];
            at[n] = c * at[n] - s * held;
        }
    }
}

/* Whether e[k] is lost in rounding, in a matrix whose largest entries are near 1. */
static bool is_decoupled(const double *d, const double *e, int64_t k) {
    const double rounding = 0x1p-53;
    return fabs(e[k]) <= rounding * (fabs(d[k]) + fabs(d[k + 1]) + rounding);
}

/* Of a symmetric matrix. The result is [n + 2][n]: the eigenvectors as rows, then the eigenvalues,
   and then a row that served as scratch. */
static bool factor_eigh(const double *a, int64_t n, double *u) {
    enum { MOST_SWEEPS = 30 }; /* for each eigenvalue, where two are usual */
    double *d = u + n * n, *e = d + n;
    if (!all_are_finite(a, n * n)) return false;
    int exponent;
    (void)frexp(fmax(largest_size(a, 1, n * n), 0x1p-1000), &exponent);
    double scale = ldexp(1.0, exponent < 1000 ? -exponent : -1000);
    for (int64_t i = 0; i < n * n; i++) u[i] = a[i] * scale;
    make_tridiagonal(u, n, d, e);
    for (int64_t last = n - 1, sweeps = 0; last > 0;) {
        int64_t first = last;
        while (first > 0 && !is_decoupled(d, e, first - 1)) first--;
        if (first == last)
            last--;
        else if (++sweeps > MOST_SWEEPS * n)
            return false;
        else
            sweep_rotations(d, e, first, last, u, n);
    }
    for (int64_t i = 0; i < n; i++) {
        int64_t least = i, peak = 0;
        for (int64_t j = i + 1; j < n; j++)
            if (d[j] < d[least]) least = j;
        swap_rows(d, 1, 1, i, least);
        swap_rows(u, n, n, i, least);
        double *row = u + i * n;
        for (int64_t c = 1; c < n; c++)
            if (fabs(row[c]) > fabs(row[peak])) peak = c;
        double sign = copysign(1.0, row[peak]);
        for (int64_t c = 0; c < n; c++) row[c] *= sign;
        d[i] /= scale;
        e[i] = 0;
    }
    return true;
}
#endif

/* ---- Primitives */

/* `count` rows of the matrices x, from `first` on. */
static ir_value *some_rows(ir_graph *g, ir_value *x, ir_dim first, ir_dim count) {
    if (ir_failed(g)) return &g->poison;
    return ir_part(g, x, x->type.rank - 2, ir_dim_value(g, first), count);
}

/* a b^T */
static ir_value *times_transposed(ir_graph *g, ir_value *a, ir_value *b) {
    return ir_failed(g) ? &g->poison : ir_matmul(g, a, ir_swap_last(g, b));
}

#if EXPORTABLE
/* Of a matrix that is no wider than it is tall. */
static bool qr_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!factor_qr(matrix_at(c->in, i), rows_of(c->in), columns_of(c->in),
                       matrix_at(&c->out, i)))
            give_nan(c, i);
    return true;
}
#endif

/* With S the lower triangle of R dR^T - dQ^T Q, mirrored: da = (dQ + Q S) R^-T. */
static ir_value *qr_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_type type = vjp_type(v, operand);
    ir_dim top = dim_fixed(0), m = type.dims[type.rank - 2], n = type.dims[type.rank - 1];
    ir_value *q = some_rows(g, vjp_out(v), top, m), *r = some_rows(g, vjp_out(v), m, n);
    ir_value *dq = some_rows(g, v->dy, top, m), *dr = some_rows(g, v->dy, m, n);
    ir_value *s = ir_sub(g, times_transposed(g, r, dr), ir_matmul(g, ir_swap_last(g, dq), q));
    ir_value *sum = ir_add(g, dq, ir_matmul(g, q, mirrored(g, s)));
    return ir_swap_last(g, ir_triangular_solve(g, r, ir_swap_last(g, sum), true));
}

static const op_def op_qr = {"qr", BY_MATRIX, OP_EVAL(qr_eval), .vjp = qr_vjp};

#if EXPORTABLE
/* Of a symmetric matrix; attrs.flag is set if it was widened from f32. */
static bool eigh_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!factor_eigh(matrix_at(c->in, i), rows_of(c->in), matrix_at(&c->out, i)))
            give_nan(c, i);
    return true;
}
#endif

/* For eigenvalues [..., 1, n]: whether each pair differs by more than the rounding of the input's
   type, and than the error of the factorisation, which goes by the largest of them all. */
static ir_value *are_distinct(ir_graph *g, ir_value *values, ir_value *gaps, double rounding) {
    if (ir_failed(g)) return &g->poison;
    ir_value *sizes = ir_unary(g, &op_abs, ir_alias(g, &op_stop_gradient, values));
    ir_value *largest = ir_reduce(g, &op_reduce_max, sizes, 1U << (values->type.rank - 1));
    ir_value *own = ir_maximum(g, sizes, ir_swap_last(g, sizes));
    ir_value *slack = ir_add(g, ir_mul(g, own, ir_like(g, own, 4 * rounding)),
                             ir_mul(g, largest, ir_like(g, own, 16 * DBL_EPSILON)));
    return ir_less(g, slack, ir_unary(g, &op_abs, gaps));
}

/* With the eigenvectors as the rows of U: da = U^T S U, where S has the cotangents of the values w
   on its diagonal, and elsewhere (U dU^T)[i][j] / (w[j] - w[i]). As with Cholesky's, the mirroring
   in the builder removes an antisymmetric part. */
static ir_value *eigh_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_type type = vjp_type(v, operand);
    ir_dim top = dim_fixed(0), one = dim_fixed(1), n = type.dims[type.rank - 1];
    ir_value *u = some_rows(g, vjp_out(v), top, n), *w = some_rows(g, vjp_out(v), n, one);
    ir_value *gaps = ir_sub(g, w, ir_swap_last(g, w));
    ir_value *distinct = are_distinct(g, w, gaps, v->node->attrs.flag ? FLT_EPSILON : DBL_EPSILON);
    ir_value *turns = ir_div(g, times_transposed(g, u, some_rows(g, v->dy, top, n)),
                             ir_where(g, distinct, gaps, ir_like(g, w, 1)));
    ir_value *s = ir_where(g, triangle(g, &op_equal, n), some_rows(g, v->dy, n, one),
                           ir_where(g, distinct, turns, ir_like(g, w, 0)));
    return ir_matmul(g, ir_swap_last(g, u), ir_matmul(g, s, u));
}

static const op_def op_eigh = {"eigh", BY_MATRIX, OP_EVAL(eigh_eval), .vjp = eigh_vjp};

/* ---- Builders */

/* The primitive takes only the first K columns. Any others add Q^T times themselves to R. */
factor_pair ir_qr(ir_graph *g, ir_value *a) {
    int last = a->type.rank - 1;
    if (last < 1) ir_fail(g, "%s is not a matrix", type_name(&a->type).text);
    ir_value *wide = widened(g, a);
    if (ir_failed(g)) return (factor_pair){&g->poison, &g->poison};
    ir_dim m = order_of(a), n = a->type.dims[last], k = n;
    if (!dim_same(m, n)) k = ir_dim_of(ir_minimum(g, ir_dim_value(g, m), ir_dim_value(g, n)));
    ir_type type = with_sizes(wide->type, dim_add(g, m, k), k);
    ir_value *both = IR_EMIT(g, &op_qr, NULL, &type, ir_slice(g, wide, last, ir_int(g, 0), k));
    ir_value *q = some_rows(g, both, dim_fixed(0), m), *r = some_rows(g, both, m, k);
    if (!dim_same(k, n) && !ir_failed(g)) {
        ir_value *start = ir_dim_value(g, k);
        ir_dim more = dim_from(g, ir_sub(g, ir_dim_value(g, n), start), INT64_MAX);
        ir_value *rest = ir_matmul(g, ir_swap_last(g, q), ir_part(g, wide, last, start, more));
        r = ir_refine(g, ir_concat(g, (ir_value *[]){r, rest}, 2, last), with_sizes(type, k, n));
    }
    return (factor_pair){ir_cast(g, q, a->type.dtype), ir_cast(g, r, a->type.dtype)};
}

factor_pair ir_eigh(ir_graph *g, ir_value *a) {
    ir_value *symmetric = mirrored(g, ir_wide_matrix(g, a));
    if (ir_failed(g)) return (factor_pair){&g->poison, &g->poison};
    gy_dtype dtype = a->type.dtype;
    ir_dim n = order_of(symmetric);
    ir_type type = with_sizes(symmetric->type, dim_add(g, n, dim_fixed(2)), n);
    ir_value *both = IR_EMIT(g, &op_eigh, ATTRS(.flag = dtype == GY_F32), &type, symmetric);
    ir_value *values = ir_squeeze(g, some_rows(g, both, n, dim_fixed(1)), type.rank - 2);
    ir_value *vectors = ir_swap_last(g, some_rows(g, both, dim_fixed(0), n));
    return (factor_pair){ir_cast(g, values, dtype), ir_cast(g, vectors, dtype)};
}
