/* Solves, Cholesky factors and determinants. The primitives are f64 only, and the builders widen
   f32 for them: the matrices are small, and elimination loses digits. Each gradient rule is made of
   these same primitives, which gives every order. */
#include "ops/linalg.h"

#include <math.h>
#include <string.h>

#include "ops/matrices.h"

/* ---- Kernels, for one matrix. Those that return false could not factor it. */

#if EXPORTABLE
static double entry(matrix a, int64_t i, int64_t j) {
    return a.data[i * a.row_stride + j * a.column_stride];
}

static bool is_pivot(double x) { return x != 0 && isfinite(x); }

enum { AT_ONCE = 4 }; /* rows, so that x passes through memory less often */

void subtract_rows(double *x, int64_t k, matrix factors, const double *rows, int64_t stride,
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
        subtract_rows(row + i, n - i, LITERAL(matrix){row, n, n, 1}, l + i, n, i);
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
                          LITERAL(matrix){lu + r * width + first, n, width, 1},
                          lu + first * width + end, width, (r < end ? r : end) - first);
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
#endif

/* ---- Primitives. Their operands have the same leading axes. */

static const op_def op_triangular_solve, op_solve;

/* Each column of a right-hand side is a problem of its own. */
static axis_use solve_axis(const ir_node *node, int operand, int axis) {
    bool column = operand == 0 && axis == node->results->type.rank - 1;
    return (column ? keeps_axes : mixes_matrices)(node, operand, axis);
}

#if EXPORTABLE
/* Of (b, a); attrs.flag is set for the upper triangle. */
static bool triangular_solve_eval(const op_call *c) {
    int64_t n = rows_of(&c->out);
    for (int64_t i = 0; i < batch_size(c); i++)
        if (!substitute(LITERAL(matrix){matrix_at(&c->in[1], i), n, n, 1}, c->node->attrs.flag,
                        false, matrix_at(&c->out, i), columns_of(&c->out)))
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

/* ---- Builders */

ir_value *ir_square_matrix(ir_graph *g, ir_value *a) {
    if (ir_failed(g)) return &g->poison;
    int last = a->type.rank - 1;
    if (last < 1 || dims_conflict(order_of(a), a->type.dims[last]))
        return ir_fail(g, "%s is not a square matrix", type_name(&a->type).text);
    ir_dim n = dim_preferred(order_of(a), a->type.dims[last]);
    return ir_refine(g, a, with_sizes(a->type, n, n));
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
