/* Solves, factorisations and determinants. The primitives are f64 only, and the builders widen f32
   for them: the matrices are small, and elimination loses digits. Each gradient rule is made of
   these same primitives, which gives every order. */
#include "ops/linalg.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* ---- Kernels, for one matrix. Those that return false could not factor it. */

#if EXPORTABLE
/* A matrix that may be transposed, or part of a wider one. */
typedef struct matrix {
    const double *data;
    int64_t n, row_stride, column_stride;
} matrix;

static double entry(matrix a, int64_t i, int64_t j) {
    return a.data[i * a.row_stride + j * a.column_stride];
}

static bool is_pivot(double x) { return x != 0 && isfinite(x); }

static void swap_rows(double *x, int64_t stride, int64_t count, int64_t i, int64_t j) {
    for (int64_t c = 0; c < count; c++) {
        double held = x[i * stride + c];
        x[i * stride + c] = x[j * stride + c];
        x[j * stride + c] = held;
    }
}

enum { AT_ONCE = 4 }; /* rows, so that x passes through memory less often */

/* Subtracts multiples of `count` rows from x[k], in their order. The factors are the first row of
   `factors`. */
static void subtract_rows(double *x, int64_t k, matrix factors, const double *rows, int64_t stride,
                          int64_t count) {
    int64_t j = 0;
    for (; j + AT_ONCE <= count; j += AT_ONCE) {
        const double *r = rows + j * stride;
        double f0 = entry(factors, 0, j), f1 = entry(factors, 0, j + 1);
        double f2 = entry(factors, 0, j + 2), f3 = entry(factors, 0, j + 3);
        for (int64_t c = 0; c < k; c++)
            x[c] = x[c] - f0 * r[c] - f1 * r[stride + c] - f2 * r[2 * stride + c] -
                   f3 * r[3 * stride + c];
    }
    for (; j < count; j++) {
        double factor = entry(factors, 0, j);
        for (int64_t c = 0; c < k; c++) x[c] -= factor * rows[j * stride + c];
    }
}

static matrix from_entry(matrix a, int64_t i, int64_t j) {
    a.data += i * a.row_stride + j * a.column_stride;
    return a;
}

/* Solves for x [n][k] in place. With `unit`, the diagonal counts as ones. */
static bool substitute(matrix a, bool upper, bool unit, double *x, int64_t k) {
    for (int64_t done = 0; done < a.n; done++) {
        int64_t i = upper ? a.n - 1 - done : done, first = upper && done ? i + 1 : 0;
        subtract_rows(x + i * k, k, from_entry(a, i, first), x + first * k, k, done);
        if (unit) continue;
        double pivot = entry(a, i, i);
        if (!is_pivot(pivot)) return false;
        for (int64_t c = 0; c < k; c++) x[i * k + c] /= pivot;
    }
    return true;
}

/* Each column of L is made as a row, above the diagonal. Those are cleared at the end. */
static bool factor_cholesky(const double *a, int64_t n, double *l) {
    for (int64_t i = 0; i < n; i++) {
        double *row = l + i * n;
        memcpy(row + i, a + i * n + i, (size_t)(n - i) * sizeof *a);
        subtract_rows(row + i, n - i, (matrix){row, n, n, 1}, l + i, n, i);
        row[i] = sqrt(row[i]);
        if (!is_pivot(row[i])) return false;
        for (int64_t c = i + 1; c < n; c++) l[c * n + i] = row[c] /= row[i];
    }
    for (int64_t i = 0; i < n; i++)
        for (int64_t c = i + 1; c < n; c++) l[i * n + c] = 0;
    return true;
}

/* Step i of an elimination, within the columns before `end`. */
static void eliminate(double *lu, int64_t n, int64_t i, int64_t end) {
    int64_t width = n + 1, best = i;
    for (int64_t r = i + 1; r < n; r++)
        if (fabs(lu[r * width + i]) > fabs(lu[best * width + i])) best = r;
    swap_rows(lu, width, n, i, best);
    lu[i * width + n] = (double)best;
    double pivot = lu[i * width + i];
    for (int64_t r = i + 1; r < n; r++) {
        double factor = lu[r * width + i] = is_pivot(pivot) ? lu[r * width + i] / pivot : 0;
        for (int64_t c = i + 1; c < end; c++) lu[r * width + c] -= factor * lu[i * width + c];
    }
}

/* P a = L U, as [n][n + 1]: L below the diagonal, U on and above it, and last in row i the row that
   step i swapped it with. A failure shows as a diagonal entry that is no pivot, rather than as NaN
   throughout, so that the swaps are always safe to follow. */
static void factor_lu(const double *a, int64_t n, double *lu) {
    int64_t width = n + 1;
    for (int64_t i = 0; i < n; i++) memcpy(lu + i * width, a + i * n, (size_t)n * sizeof *a);
    for (int64_t first = 0; first < n; first += AT_ONCE) {
        int64_t end = first + AT_ONCE < n ? first + AT_ONCE : n;
        for (int64_t i = first; i < end; i++) eliminate(lu, n, i, end);
        for (int64_t r = first + 1; r < n; r++)
            subtract_rows(lu + r * width + end, n - end,
                          (matrix){lu + r * width + first, n, width, 1}, lu + first * width + end,
                          width, (r < end ? r : end) - first);
    }
}

static int64_t swapped_with(const double *lu, int64_t n, int64_t i) {
    return (int64_t)lu[i * (n + 1) + n];
}

static bool solve_lu(const double *lu, int64_t n, bool transposed, double *x, int64_t k) {
    matrix a = {lu, n, transposed ? 1 : n + 1, transposed ? n + 1 : 1};
    for (int64_t i = 0; !transposed && i < n; i++) swap_rows(x, k, k, i, swapped_with(lu, n, i));
    if (!substitute(a, false, !transposed, x, k) || !substitute(a, true, transposed, x, k))
        return false;
    for (int64_t i = n - 1; transposed && i >= 0; i--)
        swap_rows(x, k, k, i, swapped_with(lu, n, i));
    return true;
}

static double log_determinant(const double *lu, int64_t n, bool absolute) {
    double sum = 0;
    bool negative = false;
    for (int64_t i = 0; i < n; i++) {
        double pivot = lu[i * (n + 1) + i];
        sum += log(fabs(pivot));
        negative ^= (pivot < 0) != (swapped_with(lu, n, i) != i);
    }
    return negative && !absolute && sum != -INFINITY ? NAN : sum;
}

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
    subtract_rows(work, k, (matrix){v + stride, count, 0, stride}, x + stride, stride, count - 1);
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
    subtract_rows(w, k, (matrix){v, k, 0, 1}, s, stride, k);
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
    for (int64_t i = 1; i < n; i++) memmove(z + i * n + 1, z + i * n, (size_t)(n - 1) * sizeof *z);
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
    double scale = ldexp(1, exponent < 1000 ? -exponent : -1000);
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
        double sign = copysign(1, row[peak]);
        for (int64_t c = 0; c < n; c++) row[c] *= sign;
        d[i] /= scale;
        e[i] = 0;
    }
    return true;
}

/* ---- Batches of them */

/* Matrix i of an operand or of the result. */
static double *matrix_at(const gy_tensor *x, int64_t i) {
    return (double *)x->data + i * shape_product(&x->shape, x->shape.rank - 2, x->shape.rank);
}

static int64_t rows_of(const gy_tensor *x) { return x->shape.dims[x->shape.rank - 2]; }
static int64_t columns_of(const gy_tensor *x) { return x->shape.dims[x->shape.rank - 1]; }

static int64_t batch_size(const op_call *c) {
    return tensor_count(&c->out) ? shape_product(&c->out.shape, 0, c->out.shape.rank - 2) : 0;
}

static void give_nan(const op_call *c, int64_t i) {
    for (double *x = matrix_at(&c->out, i); x < matrix_at(&c->out, i + 1); x++) *x = NAN;
}
#endif

/* ---- Primitives. Their operands have the same leading axes. */

static const op_def op_triangular_solve, op_solve;

static axis_use mixes_matrices(const ir_node *node, int operand, int axis) {
    return (axis_use){axis < node->operands[operand]->type.rank - 2 ? AXIS_KEPT : AXIS_MIXED, axis};
}

/* Each column of a right-hand side is a problem of its own. */
static axis_use solve_axis(const ir_node *node, int operand, int axis) {
    bool column = operand == 0 && axis == node->results->type.rank - 1;
    return (column ? keeps_axes : mixes_matrices)(node, operand, axis);
}

#define BY_MATRIX .axis = mixes_matrices, .batch = batch_map

/* [n, n]: compare(column, row). */
static ir_value *triangle(ir_graph *g, const op_def *compare, ir_dim n) {
    ir_value *positions = ir_iota(g, n);
    return ir_binary(g, compare, positions, ir_expand(g, positions, 1));
}

static ir_dim order_of(const ir_value *a) {
    return a->type.rank < 2 ? dim_fixed(0) : a->type.dims[a->type.rank - 2];
}

#if EXPORTABLE
/* Of (b, a); attrs.flag is set for the upper triangle. */
static bool triangular_solve_eval(const op_call *c) {
    int64_t n = rows_of(&c->out);
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!substitute((matrix){matrix_at(&c->in[1], i), n, n, 1}, c->node->attrs.flag, false,
                        matrix_at(&c->out, i), columns_of(&c->out)))
            give_nan(c, i);
    return true;
}
#endif

static ir_value *triangular(ir_graph *g, ir_value *a, ir_value *b, bool upper) {
    return IR_EMIT(g, &op_triangular_solve, ATTRS(.flag = upper), &b->type, b, a);
}

/* db = a^-T dx, and da = -db x^T within the triangle. */
static ir_value *triangular_solve_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    bool upper = v->node->attrs.flag;
    ir_value *db = triangular(g, ir_swap_last(g, vjp_in(v, 1)), v->dy, !upper);
    if (operand == 0) return db;
    ir_value *da = ir_neg(g, ir_matmul(g, db, ir_swap_last(g, vjp_out(v))));
    ir_value *zero = ir_like(g, da, 0);
    return upper ? ir_where(g, triangle(g, &op_less, order_of(da)), zero, da)
                 : ir_where(g, triangle(g, &op_less_equal, order_of(da)), da, zero);
}

static const op_def op_triangular_solve = {"triangular_solve",
                                           OP_IN_PLACE,
                                           .axis = solve_axis,
                                           .batch = batch_map,
                                           OP_EVAL(triangular_solve_eval),
                                           .expand = expand_triangular_solve,
                                           .vjp = triangular_solve_vjp};

#if EXPORTABLE
/* Of a symmetric matrix. */
static bool cholesky_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!factor_cholesky(matrix_at(c->in, i), rows_of(c->in), matrix_at(&c->out, i)))
            give_nan(c, i);
    return true;
}
#endif

/* With P the lower triangle of L^T dL, its diagonal halved: da = L^-T P^T L^-1. That is right up to
   an antisymmetric part, which the mirroring in the builder removes. */
static ir_value *cholesky_vjp(vjp *v, int operand) {
    (void)operand;
    ir_graph *g = v->g;
    ir_value *upper = ir_swap_last(g, vjp_out(v)), *p = ir_matmul(g, upper, v->dy);
    ir_dim n = order_of(p);
    p = ir_where(g, triangle(g, &op_equal, n), ir_mul(g, p, ir_like(g, p, 0.5)), p);
    p = ir_where(g, triangle(g, &op_less_equal, n), p, ir_like(g, p, 0));
    return triangular(g, upper, ir_swap_last(g, triangular(g, upper, p, true)), true);
}

static const op_def op_cholesky = {"cholesky", BY_MATRIX, OP_EVAL(cholesky_eval),
                                   .expand = expand_cholesky, .vjp = cholesky_vjp};

#if EXPORTABLE
static bool lu_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        factor_lu(matrix_at(c->in, i), rows_of(c->in), matrix_at(&c->out, i));
    return true;
}
#endif

/* It has no gradient. The ops that read it also take a, only to pass their gradient to, and so one
   factorisation serves them all, at every order. */
static const op_def op_lu = {"lu", BY_MATRIX, OP_EVAL(lu_eval), .expand = expand_lu};

static ir_value *factored(ir_graph *g, ir_value *a) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = type_with(a->type, a->type.rank - 1, dim_add(g, order_of(a), dim_fixed(1)));
    return IR_EMIT(g, &op_lu, NULL, &type, ir_alias(g, &op_stop_gradient, a));
}

#if EXPORTABLE
/* Of (b, a, lu); attrs.flag is set to solve with the transpose of a. */
static bool solve_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!solve_lu(matrix_at(&c->in[2], i), rows_of(&c->out), c->node->attrs.flag,
                      matrix_at(&c->out, i), columns_of(&c->out)))
            give_nan(c, i);
    return true;
}
#endif

static ir_value *solve(ir_graph *g, ir_value *a, ir_value *lu, ir_value *b, bool transposed) {
    return IR_EMIT(g, &op_solve, ATTRS(.flag = transposed), &b->type, b, a, lu);
}

static ir_value *solve_vjp(vjp *v, int operand) {
    if (operand == 2) return NULL;
    ir_graph *g = v->g;
    bool transposed = v->node->attrs.flag;
    ir_value *db = solve(g, vjp_in(v, 1), vjp_in(v, 2), v->dy, !transposed);
    if (operand == 0) return db;
    ir_value *x = vjp_out(v);
    return ir_neg(g, ir_matmul(g, transposed ? x : db, ir_swap_last(g, transposed ? db : x)));
}

static const op_def op_solve = {"solve",
                                OP_IN_PLACE,
                                .axis = solve_axis,
                                .batch = batch_map,
                                OP_EVAL(solve_eval),
                                .expand = expand_solve,
                                .vjp = solve_vjp};

#if EXPORTABLE
/* Of (a, lu), as [..., 1, 1]; attrs.flag is set for the absolute value. */
static bool log_determinant_eval(const op_call *c) {
    for (int64_t i = 0; i < batch_size(c); i++)
        *matrix_at(&c->out, i) =
            log_determinant(matrix_at(&c->in[1], i), rows_of(c->in), c->node->attrs.flag);
    return true;
}
#endif

/* da = dy a^-T */
static ir_value *log_determinant_vjp(vjp *v, int operand) {
    if (operand == 1) return NULL;
    ir_graph *g = v->g;
    ir_value *a = vjp_in(v, 0);
    ir_value *scaled = ir_where(g, triangle(g, &op_equal, order_of(a)), v->dy, ir_like(g, a, 0));
    return solve(g, a, vjp_in(v, 1), scaled, true);
}

static const op_def op_log_determinant = {
    "log_determinant", BY_MATRIX, OP_EVAL(log_determinant_eval), .expand = expand_log_determinant,
    .vjp = log_determinant_vjp};

/* `count` rows of the matrices x, from `first` on. */
static ir_value *some_rows(ir_graph *g, ir_value *x, ir_dim first, ir_dim count) {
    if (ir_failed(g)) return &g->poison;
    return ir_part(g, x, x->type.rank - 2, ir_dim_value(g, first), count);
}

/* The symmetric matrices that have the lower triangles of a. */
static ir_value *mirrored(ir_graph *g, ir_value *a) {
    if (ir_failed(g)) return &g->poison;
    return ir_where(g, triangle(g, &op_less_equal, order_of(a)), a, ir_swap_last(g, a));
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
    return ir_swap_last(g, triangular(g, r, ir_swap_last(g, sum), true));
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

static ir_type with_sizes(ir_type type, ir_dim rows, ir_dim columns) {
    return type_with(type_with(type, type.rank - 2, rows), type.rank - 1, columns);
}

ir_value *ir_square_matrix(ir_graph *g, ir_value *a) {
    if (ir_failed(g)) return &g->poison;
    int last = a->type.rank - 1;
    if (last < 1 || dims_conflict(order_of(a), a->type.dims[last]))
        return ir_fail(g, "%s is not a square matrix", type_name(&a->type).text);
    ir_dim n = dim_preferred(order_of(a), a->type.dims[last]);
    return ir_refine(g, a, with_sizes(a->type, n, n));
}

static ir_value *widened(ir_graph *g, ir_value *a) {
    if (!dtype_is_float(a->type.dtype))
        return ir_fail(g, "%s does not hold floats", type_name(&a->type).text);
    return ir_cast(g, a, GY_F64);
}

ir_value *ir_wide_matrix(ir_graph *g, ir_value *a) { return widened(g, ir_square_matrix(g, a)); }

ir_value *ir_unit_matrix(ir_graph *g, gy_dtype dtype, ir_dim n) {
    return ir_cast(g, triangle(g, &op_equal, n), dtype);
}

/* The operands of a solve, widened, with one order, and with b broadcast to the result's shape. */
typedef struct equations {
    ir_value *a, *b;
} equations;

static equations pose(ir_graph *g, ir_value *a, ir_value *b) {
    equations failed = {&g->poison, &g->poison};
    ir_value *wide = ir_wide_matrix(g, a);
    if (ir_failed(g)) return failed;
    ir_type batch = a->type, other = b->type;
    batch.rank -= 2;
    other.rank -= 2;
    const char *fault = NULL;
    if (other.rank < 0 || dims_conflict(order_of(wide), order_of(b)))
        fault = "they need as many rows";
    else if (!broadcast_shapes(&batch, &other))
        fault = "leading sizes differ";
    else if (a->type.dtype != b->type.dtype)
        fault = "they need one type";
    if (fault) {
        ir_fail(g, "%s and %s: %s", type_name(&a->type).text, type_name(&b->type).text, fault);
        return failed;
    }
    ir_dim n = dim_preferred(order_of(wide), order_of(b)), k = b->type.dims[other.rank + 1];
    b = ir_cast(g, ir_refine(g, b, with_sizes(b->type, n, k)), GY_F64);
    batch.rank += 2;
    return (equations){ir_refine(g, wide, with_sizes(wide->type, n, n)),
                       ir_broadcast(g, b, with_sizes(batch, n, k))};
}

/* The matrices of a, with the leading axes of b. */
static ir_value *spread(ir_graph *g, ir_value *a, const ir_value *b) {
    if (ir_failed(g)) return &g->poison;
    return ir_broadcast(g, a, with_sizes(b->type, order_of(a), a->type.dims[a->type.rank - 1]));
}

ir_value *ir_solve(ir_graph *g, ir_value *a, ir_value *b) {
    equations s = pose(g, a, b);
    ir_value *lu = spread(g, factored(g, s.a), s.b);
    return ir_cast(g, solve(g, spread(g, s.a, s.b), lu, s.b, false), a->type.dtype);
}

ir_value *ir_triangular_solve(ir_graph *g, ir_value *a, ir_value *b, bool upper) {
    equations s = pose(g, a, b);
    return ir_cast(g, triangular(g, spread(g, s.a, s.b), s.b, upper), a->type.dtype);
}

ir_value *ir_cholesky(ir_graph *g, ir_value *a) {
    ir_value *symmetric = mirrored(g, ir_wide_matrix(g, a));
    return ir_cast(g, IR_EMIT(g, &op_cholesky, NULL, &symmetric->type, symmetric), a->type.dtype);
}

ir_value *ir_log_determinant(ir_graph *g, ir_value *a, bool absolute) {
    ir_value *wide = ir_wide_matrix(g, a), *lu = factored(g, wide);
    if (ir_failed(g)) return &g->poison;
    ir_type type = with_sizes(wide->type, dim_fixed(1), dim_fixed(1));
    ir_value *y = IR_EMIT(g, &op_log_determinant, ATTRS(.flag = absolute), &type, wide, lu);
    type.rank -= 2;
    return ir_cast(g, ir_reshape(g, y, type), a->type.dtype);
}

ir_value *ir_inverse(ir_graph *g, ir_value *a) {
    a = ir_square_matrix(g, a);
    return ir_solve(g, a, ir_unit_matrix(g, a->type.dtype, order_of(a)));
}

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
