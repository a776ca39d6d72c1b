/* The kernels of linalg.c for one small matrix of a fixed size, as scalar ops in the same order.
   Where a kernel branches, these select. */
#include <math.h>

#include "ops/linalg.h"

enum { MOST_ORDER = 6, MOST_COLUMNS = 8 };

typedef struct grid {
    ir_graph *g;
    int rows, columns;
    ir_value *at[MOST_ORDER][MOST_COLUMNS];
} grid;

static bool is_small(const ir_value *x) {
    const ir_type *type = &x->type;
    return type->rank == 2 && type_is_static(type) && type_count(type) &&
           type->dims[0].n <= MOST_ORDER && type->dims[1].n <= MOST_COLUMNS;
}

static grid take_apart(ir_graph *g, ir_value *x, bool transposed) {
    grid m = {g, (int)x->type.dims[0].n, (int)x->type.dims[1].n};
    for (int i = 0; i < m.rows; i++)
        for (int j = 0; j < m.columns; j++) {
            bool turns = transposed && j < m.rows;
            m.at[turns ? j : i][turns ? i : j] =
                ir_entry_at(g, ir_entry_at(g, x, ir_int(g, i)), ir_int(g, j));
        }
    return m;
}

static ir_value *number(ir_graph *g, double x) { return ir_number(g, GY_F64, x); }

/* All NaN unless `is_sound`, which may be NULL. */
static ir_value *put_together(const grid *m, ir_value *is_sound) {
    ir_graph *g = m->g;
    ir_value *parts[MOST_ORDER * MOST_COLUMNS];
    for (int i = 0; i < m->rows * m->columns; i++) {
        ir_value *x = m->at[i / m->columns][i % m->columns];
        parts[i] = ir_expand(g, is_sound ? ir_where(g, is_sound, x, number(g, NAN)) : x, 0);
    }
    if (ir_failed(g)) return &g->poison;
    ir_type type = {.rank = 2, .dims = {dim_fixed(m->rows), dim_fixed(m->columns)}};
    return ir_reshape(g, ir_concat(g, parts, m->rows * m->columns, 0), type);
}

static ir_value *size_of(ir_graph *g, ir_value *x) { return ir_unary(g, &op_abs, x); }

/* Whether x is a pivot, and `so_far` is true or NULL. */
static ir_value *and_is_pivot(ir_graph *g, ir_value *so_far, ir_value *x) {
    ir_value *is_finite = ir_less(g, size_of(g, x), number(g, INFINITY));
    ir_value *is_pivot = ir_minimum(g, ir_less(g, number(g, 0), size_of(g, x)), is_finite);
    return so_far ? ir_minimum(g, so_far, is_pivot) : is_pivot;
}

static ir_value *minus_product(ir_graph *g, ir_value *x, ir_value *a, ir_value *b) {
    return ir_sub(g, x, ir_mul(g, a, b));
}

/* The first `count` entries of row i and of the row whose number is `other`, which is no less. */
static void swap_rows(grid *x, int count, int i, ir_value *other) {
    ir_graph *g = x->g;
    for (int c = 0; c < count; c++) {
        ir_value *held = x->at[i][c];
        for (int r = i + 1; r < x->rows; r++) {
            ir_value *is_it = ir_equal(g, other, number(g, r));
            x->at[i][c] = ir_where(g, is_it, x->at[r][c], x->at[i][c]);
            x->at[r][c] = ir_where(g, is_it, held, x->at[r][c]);
        }
    }
}

/* Returns whether it went well, or NULL if nothing can go wrong. */
static ir_value *substitute(const grid *a, bool upper, bool unit, grid *x) {
    ir_graph *g = x->g;
    ir_value *is_sound = NULL;
    for (int done = 0; done < x->rows; done++) {
        int i = upper ? x->rows - 1 - done : done, first = upper ? i + 1 : 0;
        for (int c = 0; c < x->columns; c++) {
            for (int j = first; j < first + done; j++)
                x->at[i][c] = minus_product(g, x->at[i][c], a->at[i][j], x->at[j][c]);
            if (!unit) x->at[i][c] = ir_div(g, x->at[i][c], a->at[i][i]);
        }
        if (!unit) is_sound = and_is_pivot(g, is_sound, a->at[i][i]);
    }
    return is_sound;
}

ir_value *expand_triangular_solve(ir_graph *g, const ir_node *node, ir_value **in) {
    if (!is_small(in[0]) || !is_small(in[1])) return NULL;
    grid x = take_apart(g, in[0], false), a = take_apart(g, in[1], false);
    return put_together(&x, substitute(&a, node->attrs.flag, false, &x));
}

ir_value *expand_cholesky(ir_graph *g, const ir_node *node, ir_value **in) {
    (void)node;
    if (!is_small(in[0])) return NULL;
    grid l = take_apart(g, in[0], false);
    ir_value *is_sound = NULL;
    for (int i = 0; i < l.rows; i++) {
        for (int j = 0; j <= i; j++) {
            ir_value *rest = l.at[i][j];
            for (int p = 0; p < j; p++) rest = minus_product(g, rest, l.at[i][p], l.at[j][p]);
            l.at[i][j] = j < i ? ir_div(g, rest, l.at[j][j]) : ir_unary(g, &op_sqrt, rest);
        }
        is_sound = and_is_pivot(g, is_sound, l.at[i][i]);
        for (int j = i + 1; j < l.rows; j++) l.at[i][j] = number(g, 0);
    }
    return put_together(&l, is_sound);
}

/* The number of the row from i on whose entry in column i is largest. */
static ir_value *best_row(const grid *lu, int i) {
    ir_graph *g = lu->g;
    ir_value *best = number(g, i), *largest = size_of(g, lu->at[i][i]);
    for (int r = i + 1; r < lu->rows; r++) {
        ir_value *size = size_of(g, lu->at[r][i]), *wins = ir_less(g, largest, size);
        best = ir_where(g, wins, number(g, r), best);
        largest = ir_where(g, wins, size, largest);
    }
    return best;
}

ir_value *expand_lu(ir_graph *g, const ir_node *node, ir_value **in) {
    (void)node;
    if (!is_small(in[0])) return NULL;
    grid lu = take_apart(g, in[0], false);
    int n = lu.columns++;
    for (int i = 0; i < n; i++) {
        swap_rows(&lu, n, i, lu.at[i][n] = best_row(&lu, i));
        ir_value *is_pivot = and_is_pivot(g, NULL, lu.at[i][i]);
        for (int r = i + 1; r < n; r++) {
            ir_value *factor = ir_div(g, lu.at[r][i], lu.at[i][i]);
            lu.at[r][i] = ir_where(g, is_pivot, factor, lu.at[r][i]);
            for (int c = i + 1; c < n; c++)
                lu.at[r][c] = ir_where(
                    g, is_pivot, minus_product(g, lu.at[r][c], factor, lu.at[i][c]), lu.at[r][c]);
        }
    }
    return put_together(&lu, NULL);
}

ir_value *expand_solve(ir_graph *g, const ir_node *node, ir_value **in) {
    if (!is_small(in[0]) || !is_small(in[2])) return NULL;
    bool transposed = node->attrs.flag;
    grid x = take_apart(g, in[0], false), lu = take_apart(g, in[2], transposed);
    int n = x.rows;
    for (int i = 0; !transposed && i < n; i++) swap_rows(&x, x.columns, i, lu.at[i][n]);
    ir_value *lower = substitute(&lu, false, !transposed, &x);
    ir_value *upper = substitute(&lu, true, transposed, &x);
    for (int i = n - 1; transposed && i >= 0; i--) swap_rows(&x, x.columns, i, lu.at[i][n]);
    return put_together(&x, transposed ? lower : upper);
}

ir_value *expand_log_determinant(ir_graph *g, const ir_node *node, ir_value **in) {
    if (!is_small(in[1])) return NULL;
    grid lu = take_apart(g, in[1], false), sum = {g, 1, 1, {{number(g, 0)}}};
    ir_value *is_positive = ir_number(g, GY_BOOL, 1);
    for (int i = 0; i < lu.rows; i++) {
        ir_value *pivot = lu.at[i][i], *stays = ir_equal(g, lu.at[i][lu.rows], number(g, i));
        sum.at[0][0] = ir_add(g, sum.at[0][0], ir_unary(g, &op_log, size_of(g, pivot)));
        ir_value *flips = ir_equal(g, ir_less(g, pivot, number(g, 0)), stays);
        is_positive = ir_equal(g, is_positive, ir_not(g, flips));
    }
    ir_value *is_singular = ir_equal(g, sum.at[0][0], number(g, -INFINITY));
    return put_together(&sum, node->attrs.flag ? NULL : ir_maximum(g, is_positive, is_singular));
}
