/* Translates products, and the factorisations and solves that ONNX lacks. Each of those is a loop
   over the columns, whose trips change all the matrices at once, under masks. They are of f64, and
   as in Gyre, a matrix that cannot be factored gives NaN. */
#include <math.h>

#include "export/translator.h"

enum { ROWS = -2, COLUMNS = -1 };

static ox_tensor *matmul(const ox_site *s) {
    return ox_cast(ox_binary("MatMul", ox_widened(s->x), ox_widened(s->y)), s->result->dtype);
}

/* The row and the column of each place in matrices of order n, as [n, 1] and [n]. */
typedef struct grid {
    ox_tensor *n, *rows, *columns;
    int64_t rank;
} grid;

static grid grid_of(const ox_site *s) {
    const gy_graph_value *x = s->node->operands[0];
    ox_tensor *n = ox_size(s->t, x, x->shape.rank + ROWS), *columns = ox_iota(n);
    return (grid){n, ox_unsqueeze(columns, 1), columns, x->shape.rank};
}

/* Row or column i, with its axis. */
static ox_tensor *line(ox_tensor *a, int64_t axis, ox_tensor *i) {
    return ox_gather(a, axis, OX_VECTOR(a->draft, i));
}

static ox_tensor *transposed(const grid *g, ox_tensor *a) {
    gy_shape order = {g->rank};
    for (int64_t i = 0; i < g->rank; i++)
        order.dims[i] = i < g->rank + ROWS ? i : 2 * g->rank - 3 - i;
    return ox_transpose(a, order);
}

static ox_tensor *sum_of_matrix(const grid *g, ox_tensor *a) {
    return ox_reduce("ReduceSum", a, g->rank + ROWS, 2);
}

static ox_tensor *on_diagonal(const grid *g, ox_tensor *a, double elsewhere) {
    return ox_where(ox_equal(g->rows, g->columns), a, ox_like(a, elsewhere));
}

static ox_tensor *is_pivot(ox_tensor *x) {
    ox_tensor *size = ox_abs(x);
    return ox_and(ox_above(size, 0), ox_below(size, INFINITY));
}

/* x, or NaN throughout each matrix for which a's diagonal has an entry that is no pivot. */
static ox_tensor *if_sound(const grid *g, ox_tensor *a, ox_tensor *x) {
    ox_tensor *faults = ox_where(is_pivot(on_diagonal(g, a, 1)), ox_like(a, 0), ox_like(a, NAN));
    return ox_add(x, sum_of_matrix(g, faults));
}

/* Ends a loop whose last carry becomes `next`, and returns that carry's result. */
static ox_tensor *close_with(ox_loop *l, ox_tensor *next) {
    ox_tensor *result = ox_loop_yield(l, next, NULL);
    ox_loop_close(l, NULL);
    return result;
}

/* The trips count up, or down from n - 1. */
static ox_tensor *position(const grid *g, const ox_loop *l, bool down) {
    return down ? ox_sub(ox_plus(g->n, -1), l->trip) : l->trip;
}

/* ---- Triangular systems */

/* With `unit`, the diagonal counts as ones. */
static ox_tensor *substitute(const grid *g, ox_tensor *a, bool upper, bool unit, ox_tensor *b) {
    ox_loop l = ox_loop_open(a->draft, g->n, NULL);
    ox_tensor *x = ox_loop_carry(&l, b), *i = position(g, &l, upper);
    ox_tensor *column = line(a, COLUMNS, i), *solved = line(x, ROWS, i);
    if (!unit) solved = ox_div(solved, line(column, ROWS, i));
    ox_tensor *is_ahead = upper ? ox_less(g->rows, i) : ox_less(i, g->rows);
    x = ox_where(is_ahead, ox_sub(x, ox_mul(column, solved)), x);
    x = close_with(&l, ox_where(ox_equal(g->rows, i), solved, x));
    return unit ? x : if_sound(g, a, x);
}

/* Of (b, a), with the flag for the upper triangle. */
static ox_tensor *triangular_solve(const ox_site *s) {
    grid g = grid_of(s);
    return substitute(&g, s->y, s->node->flag, false, s->x);
}

static ox_tensor *cholesky(const ox_site *s) {
    grid g = grid_of(s);
    ox_loop l = ox_loop_open(s->t->draft, g.n, NULL);
    ox_tensor *a = ox_loop_carry(&l, s->x), *i = l.trip, *column = line(a, COLUMNS, i);
    column = ox_div(column, ox_unary("Sqrt", line(column, ROWS, i)));
    column = ox_where(ox_less(g.rows, i), ox_like(a, 0), column);
    a = ox_where(ox_less(i, g.columns), ox_sub(a, ox_mul(column, transposed(&g, column))), a);
    a = close_with(&l, ox_where(ox_equal(g.columns, i), column, a));
    return if_sound(&g, a, a);
}

/* ---- P a = L U. The result has L below the diagonal, U on and above it, and in one more column
   the row that each step swapped with. Gyre may have folded some into constants, so the form is
   its. */

/* `other` has a row's number for each matrix. */
static ox_tensor *swap_rows(const grid *g, ox_tensor *x, ox_tensor *i, ox_tensor *other) {
    ox_tensor *order =
        ox_where(ox_equal(g->rows, i), other, ox_where(ox_equal(g->rows, other), i, g->rows));
    return ox_gather_elements(x, ROWS, ox_expand(order, ox_shape(x)));
}

static ox_tensor *lu(const ox_site *s) {
    grid g = grid_of(s);
    ox_tensor *unswapped = ox_expand(g.rows, ox_shape(ox_reduce("ReduceSum", s->x, g.rank - 1, 1)));
    ox_loop l = ox_loop_open(s->t->draft, g.n, NULL);
    ox_tensor *swaps = ox_loop_carry(&l, unswapped), *a = ox_loop_carry(&l, s->x), *i = l.trip;
    ox_tensor *sizes = ox_where(ox_less(g.rows, i), ox_like(a, -1), ox_abs(line(a, COLUMNS, i)));
    ox_tensor *best = ox_binary("Max", ox_argmax(sizes, ROWS), i);
    swaps = ox_loop_yield(&l, ox_where(ox_equal(g.rows, i), best, swaps), NULL);
    a = swap_rows(&g, a, i, best);

    ox_tensor *column = line(a, COLUMNS, i), *pivot = line(column, ROWS, i);
    ox_tensor *factors = ox_where(is_pivot(pivot), ox_div(column, pivot), ox_like(a, 0));
    ox_tensor *lower = ox_sub(a, ox_mul(factors, line(a, ROWS, i)));
    lower = ox_where(ox_less(i, g.columns), lower, ox_where(ox_equal(g.columns, i), factors, a));
    a = close_with(&l, ox_where(ox_less(i, g.rows), lower, a));
    return OX_CONCAT(COLUMNS, a, ox_cast(swaps, GY_F64));
}

static ox_tensor *factors_in(const grid *g, ox_tensor *lu) {
    return ox_slice(lu, COLUMNS, NULL, g->n);
}

static ox_tensor *swaps_in(const grid *g, ox_tensor *lu) {
    return ox_cast(line(lu, COLUMNS, g->n), GY_I64);
}

static ox_tensor *permute(const grid *g, ox_tensor *swaps, bool undo, ox_tensor *b) {
    ox_loop l = ox_loop_open(b->draft, g->n, NULL);
    ox_tensor *x = ox_loop_carry(&l, b), *i = position(g, &l, undo);
    return close_with(&l, swap_rows(g, x, i, line(swaps, ROWS, i)));
}

/* Of (b, a, lu), with the flag to solve with the transpose of a. */
static ox_tensor *solve(const ox_site *s) {
    grid g = grid_of(s);
    bool turned = s->node->flag;
    ox_tensor *a = factors_in(&g, s->z), *swaps = swaps_in(&g, s->z), *x = s->x;
    if (turned) a = transposed(&g, a);
    if (!turned) x = permute(&g, swaps, false, x);
    x = substitute(&g, a, true, turned, substitute(&g, a, false, !turned, x));
    return turned ? permute(&g, swaps, true, x) : x;
}

/* Of (a, lu), with the flag for the absolute value. Each swap or negative pivot turns the sign. */
static ox_tensor *log_determinant(const ox_site *s) {
    grid g = grid_of(s);
    ox_tensor *pivots = on_diagonal(&g, factors_in(&g, s->y), 1);
    ox_tensor *sum = sum_of_matrix(&g, ox_log(ox_abs(pivots)));
    if (s->node->flag) return sum;
    ox_tensor *swapped = ox_less(g.rows, swaps_in(&g, s->y));
    ox_tensor *turns = ox_add(sum_of_matrix(&g, ox_cast(ox_below(pivots, 0), GY_I64)),
                              sum_of_matrix(&g, ox_cast(swapped, GY_I64)));
    ox_tensor *is_negative = ox_is(ox_binary("Mod", turns, ox_like(turns, 2)), 1);
    return ox_where(ox_and(is_negative, ox_above(sum, -INFINITY)), ox_like(sum, NAN), sum);
}

const ox_row ox_matrices[] = {
    {"matmul", matmul},
    {"triangular_solve", triangular_solve},
    {"cholesky", cholesky},
    {"lu", lu},
    {"solve", solve},
    {"log_determinant", log_determinant},
    {NULL},
};
