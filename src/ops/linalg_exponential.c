/* The matrix exponential, by scaling and squaring: exp(a) is exp(a / 2^s) squared s times, and for
   a small enough matrix the Pade approximant of degree 13 is exact to the rounding of f64. It is
   made of products, one solve and a loop, which give its gradients. */
#include <math.h>

#include "ops/linalg.h"

enum {
    DEGREE = 13,
    MOST_SQUARINGS = 170, /* a matrix that needs more overflows in its sixth power */
};

static ir_value *number(ir_graph *g, double x) { return ir_number(g, GY_F64, x); }

/* The k-th root of the 1-norm of a's k-th power, as [..., 1, 1]. */
static ir_value *growth_rate(ir_graph *g, ir_value *power, int k) {
    if (ir_failed(g)) return &g->poison;
    unsigned columns = 1U << (power->type.rank - 1);
    ir_value *sizes = ir_unary(g, &op_abs, ir_alias(g, &op_stop_gradient, power));
    ir_value *norm =
        ir_reduce(g, &op_reduce_max, ir_reduce(g, &op_sum, sizes, columns / 2), columns);
    return ir_binary(g, &op_pow, ir_maximum(g, norm, number(g, 0)), number(g, 1.0 / k));
}

/* The error goes by how fast the powers grow. That can be far less than the norm of a itself, and
   each needless squaring would double the rounding error. */
static ir_value *count_squarings(ir_graph *g, ir_value *fourth, ir_value *sixth) {
    const double largest_rate = 4.25; /* at which the approximant is exact */
    ir_value *rate = ir_maximum(g, growth_rate(g, fourth, 4), growth_rate(g, sixth, 6));
    ir_value *excess = ir_maximum(g, ir_div(g, rate, number(g, largest_rate)), number(g, 1));
    ir_value *halvings = ir_div(g, ir_unary(g, &op_log, excess), number(g, -log(2)));
    return ir_neg(g, ir_unary(g, &op_floor, halvings));
}

/* The sum of c[2 k] x^(2 k) for k from 0 to 6, given x^0, x^2, x^4 and x^6. */
static ir_value *even_polynomial(ir_graph *g, const double *c, ir_value *const *powers) {
    ir_value *low = ir_mul(g, powers[0], number(g, c[0])), *high = NULL;
    for (size_t k = 1; k <= 3; k++) {
        ir_value *term = ir_mul(g, powers[k], number(g, c[2 * k + 6]));
        high = high ? ir_add(g, high, term) : term;
        low = ir_add(g, low, ir_mul(g, powers[k], number(g, c[2 * k])));
    }
    return ir_add(g, ir_matmul(g, powers[3], high), low);
}

/* p(x) / p(-x), where the odd and the even terms of p serve for both. */
static ir_value *approximant(ir_graph *g, ir_value *x, ir_value *const *powers) {
    double c[DEGREE + 1] = {1};
    for (int k = 0; k < DEGREE; k++) c[k + 1] = c[k] * (DEGREE - k) / ((2 * DEGREE - k) * (k + 1));
    ir_value *even = even_polynomial(g, c, powers);
    ir_value *odd = ir_matmul(g, x, even_polynomial(g, c + 1, powers));
    return ir_solve(g, ir_sub(g, even, odd), ir_add(g, even, odd));
}

/* Squares those matrices of x whose count is above `index`. */
static ir_value *square_some(ir_graph *g, ir_value *index, ir_value *x, void *counts) {
    return ir_where(g, ir_less(g, index, counts), ir_matmul(g, x, x), x);
}

/* The traced loop has a condition and a fixed limit, so that the count of its trips is data and not
   a size, and the memory of its gradient has a bound. */
static ir_value *square_repeatedly(ir_graph *g, ir_value *x, ir_value *counts) {
    ir_value *most = ir_reduce_all(g, &op_reduce_max, counts);
    if (ir_failed(g)) return &g->poison;
    if (g->eager) return ir_repeat(g, ir_dim_of(most), x, square_some, counts);
    ir_control *loop =
        loop_open(g, ir_int(g, MOST_SQUARINGS), ir_less(g, ir_int(g, 0), most), false);
    if (!loop) return &g->poison;
    ir_value *carried = loop_carry(g, loop, x, 0);
    ir_value *result = loop_yield(g, carried, square_some(g, loop->index, carried, counts));
    loop->again = ir_less(g, ir_add(g, loop->index, ir_int(g, 1)), most);
    control_close(g, loop);
    return result;
}

ir_value *ir_exponential(ir_graph *g, ir_value *a) {
    ir_value *x = ir_wide_matrix(g, a);
    if (ir_failed(g)) return &g->poison;
    ir_value *powers[4] = {ir_unit_matrix(g, GY_F64, x->type.dims[x->type.rank - 1]),
                           ir_matmul(g, x, x)};
    for (int k = 2; k <= 3; k++) powers[k] = ir_matmul(g, powers[k - 1], powers[1]);

    /* A matrix whose powers are not finite is scaled by NaN, and is not squared. */
    ir_value *counts = count_squarings(g, powers[2], powers[3]);
    ir_value *is_sound = ir_less_equal(g, counts, number(g, MOST_SQUARINGS));
    ir_value *scale =
        ir_where(g, is_sound, ir_binary(g, &op_pow, number(g, 0.5), counts), number(g, NAN));
    counts = ir_cast(g, ir_where(g, is_sound, counts, number(g, 0)), GY_I64);
    ir_value *squared = ir_mul(g, scale, scale), *factor = squared;
    for (int k = 1; k <= 3; k++) {
        powers[k] = ir_mul(g, powers[k], factor);
        if (k < 3) factor = ir_mul(g, factor, squared);
    }
    ir_value *y = square_repeatedly(g, approximant(g, ir_mul(g, x, scale), powers), counts);
    return ir_cast(g, y, a->type.dtype);
}
