/* Implements the public ops that pick a matrix's elements by the diagonal that they lie on. */
#include <inttypes.h>

#include "gyre/ops.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/sizes.h"

/* The number of each element's diagonal, which is its column less its row. */
static ir_value *diagonal_numbers(ir_graph *g, ir_dim rows, ir_dim columns) {
    return ir_sub(g, ir_iota(g, columns), ir_expand(g, ir_iota(g, rows), 1));
}

static gy_value triangle(const char *name, gy_value x, gy_value k, bool upper) {
    call c;
    bool has_k = gy_kind_of(k) != GY_KIND_NONE;
    if (!call_tensors(&c, name, (gy_value[]){x, k}, 1 + has_k)) return c.failure;
    ir_graph *g = c.g;
    const ir_type *type = &c.in[0]->type;
    if (!type->rank) return call_result(&c, ir_fail(g, "a scalar is no matrix"));
    ir_value *edge = has_k ? as_integer(c.t, c.objects[1], "k") : ir_int(g, 0);
    ir_value *numbers =
        diagonal_numbers(g, type->dims[size_max(type->rank - 2, 0)], type->dims[type->rank - 1]);
    ir_value *kept = upper ? ir_less_equal(g, edge, numbers) : ir_less_equal(g, numbers, edge);
    return call_result(&c, ir_where(g, kept, c.in[0], ir_like(g, c.in[0], 0)));
}

gy_value gy_tril(gy_value x, gy_value k) { return triangle("tril", x, k, false); }
gy_value gy_triu(gy_value x, gy_value k) { return triangle("triu", x, k, true); }

/* Above the main diagonal, an entry's place in the vector is its row; below, it is its column. */
static ir_value *as_matrix(ir_graph *g, ir_value *vector, int64_t k) {
    ir_value *padding = ir_zeros(g, type_with(vector->type, 0, dim_fixed(k < 0 ? -k : k)));
    if (k) vector = ir_concat(g, (ir_value *[]){vector, padding}, 2, 0);
    ir_dim n = vector->type.dims[0];
    ir_value *is_on = ir_equal(g, diagonal_numbers(g, n, n), ir_int(g, k));
    return ir_where(g, is_on, k > 0 ? ir_expand(g, vector, 1) : vector, ir_like(g, vector, 0));
}

/* In the flattened matrix, a diagonal's elements are one row and one column apart. */
static ir_value *as_vector(ir_graph *g, ir_value *matrix, int64_t k) {
    ir_value *rows = ir_dim_value(g, matrix->type.dims[0]), *row = ir_int(g, size_max(-k, 0));
    ir_value *columns = ir_dim_value(g, matrix->type.dims[1]), *column = ir_int(g, size_max(k, 0));
    ir_value *room = ir_minimum(g, ir_sub(g, rows, row), ir_sub(g, columns, column));
    ir_value *steps = ir_iota(g, ir_dim_of(ir_maximum(g, room, ir_int(g, 0))));
    ir_value *first = ir_add(g, ir_mul(g, row, columns), column);
    ir_value *at = ir_add(g, ir_mul(g, steps, ir_add(g, columns, ir_int(g, 1))), first);
    ir_type flat = {.rank = 1, .dims = {dim_product(g, &matrix->type, 0, 2)}};
    return ir_take(g, ir_reshape(g, matrix, flat), 0, at);
}

gy_value gy_diag(gy_value x, int64_t k) {
    call c;
    if (!call_tensors(&c, "diag", &x, 1)) return c.failure;
    int rank = c.in[0]->type.rank;
    if (rank != 1 && rank != 2)
        ir_fail(c.g, "it takes a vector or a matrix, not %s", type_name(&c.in[0]->type).text);
    if (size_is_token(k)) ir_fail(c.g, "k must be known while tracing");
    if (k == INT64_MIN) ir_fail(c.g, "k cannot be %" PRId64, k);
    if (ir_failed(c.g)) return call_result(&c, &c.g->poison);
    return call_result(&c, (rank == 1 ? as_matrix : as_vector)(c.g, c.in[0], k));
}
