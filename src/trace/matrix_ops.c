/* Implements the public ops of linear algebra, on the builders in ops/linalg.c. */
#include "gyre/linalg.h"
#include "gyre/nest.h"
#include "ops/linalg.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

typedef enum part { WHOLE, LOWER, UPPER } part;

static gy_value solve(const char *name, gy_value a, gy_value b, part p) {
    call c;
    if (!call_tensors(&c, name, VALUES(a, b))) return c.failure;
    bool vector = c.in[1]->type.rank == 1;
    ir_value *columns = vector ? ir_expand(c.g, c.in[1], 1) : c.in[1];
    ir_value *x = p == WHOLE ? ir_solve(c.g, c.in[0], columns)
                             : ir_triangular_solve(c.g, c.in[0], columns, p == UPPER);
    return call_result(&c, vector && !ir_failed(c.g) ? ir_squeeze(c.g, x, x->type.rank - 1) : x);
}

gy_value gy_solve(gy_value a, gy_value b) { return solve("solve", a, b, WHOLE); }

gy_value gy_triangular_solve(gy_value a, gy_value b, bool upper) {
    return solve("triangular_solve", a, b, upper ? UPPER : LOWER);
}

static gy_value of_matrix(const char *name, ir_value *(*build)(ir_graph *, ir_value *),
                          gy_value a) {
    call c;
    if (!call_tensors(&c, name, &a, 1)) return c.failure;
    return call_result(&c, build(c.g, c.in[0]));
}

gy_value gy_cholesky(gy_value a) { return of_matrix("cholesky", ir_cholesky, a); }
gy_value gy_inv(gy_value a) { return of_matrix("inv", ir_inverse, a); }
gy_value gy_expm(gy_value a) { return of_matrix("expm", ir_exponential, a); }

static gy_value factor(const char *name, factor_pair (*build)(ir_graph *, ir_value *), gy_value a) {
    call c;
    if (!call_tensors(&c, name, &a, 1)) return c.failure;
    factor_pair pair = build(c.g, c.in[0]);
    return GY_TUPLE(c.t, call_result(&c, pair.first), call_result(&c, pair.second));
}

gy_value gy_qr(gy_value a) { return factor("qr", ir_qr, a); }
gy_value gy_eigh(gy_value a) { return factor("eigh", ir_eigh, a); }

static gy_value log_determinant(const char *name, gy_value a, bool absolute) {
    call c;
    if (!call_tensors(&c, name, &a, 1)) return c.failure;
    return call_result(&c, ir_log_determinant(c.g, c.in[0], absolute));
}

gy_value gy_log_determinant(gy_value a) { return log_determinant("log_determinant", a, false); }

gy_value gy_log_abs_determinant(gy_value a) {
    return log_determinant("log_abs_determinant", a, true);
}

/* Every (n + 1)th element of the flattened matrix. */
gy_value gy_diagonal(gy_value a) {
    call c;
    if (!call_tensors(&c, "diagonal", &a, 1)) return c.failure;
    ir_graph *g = c.g;
    ir_value *square = ir_square_matrix(g, c.in[0]);
    if (ir_failed(g)) return call_result(&c, square);
    int axis = square->type.rank - 2;
    ir_dim n = square->type.dims[axis];
    ir_type flat = type_with(type_remove(square->type, axis), axis, dim_mul(g, n, n));
    ir_value *stride = ir_dim_value(g, dim_add(g, n, dim_fixed(1)));
    ir_value *positions = ir_mul(g, ir_iota(g, n), stride);
    return call_result(&c, ir_gather(g, ir_reshape(g, square, flat), axis, 0, positions));
}

gy_value gy_identity(gy_trace *t, gy_dtype dtype, int64_t n) {
    call c;
    if (!call_on(&c, "identity", t)) return c.failure;
    return call_result(&c, ir_unit_matrix(c.g, as_dtype(t, dtype), as_size(t, n)));
}
