/* The logarithm of the gamma function, and its derivatives. */
#include "ops/kernel.h"

FLOAT_MAPS(lgamma, log_gamma_of(a))
static ir_value *lgamma_vjp(vjp *v, int operand) {
    ir_value *x = vjp_in(v, operand);
    return ir_mul(v->g, v->dy, ir_binary(v->g, &op_polygamma, x, ir_like(v->g, x, 0)));
}
const op_def op_lgamma = {"lgamma", MAPS(FLOATS, lgamma, 8 * COSTLY), .vjp = lgamma_vjp};

FLOAT_MAPS(polygamma, polygamma_of(a, b))
static ir_value *polygamma_vjp(vjp *v, int operand) {
    if (operand == 1) return NULL;
    ir_value *next = ir_add(v->g, vjp_in(v, 1), ir_like(v->g, v->dy, 1));
    return ir_mul(v->g, v->dy, ir_binary(v->g, &op_polygamma, vjp_in(v, 0), next));
}
const op_def op_polygamma = {"polygamma", MAPS(FLOATS, polygamma, 8 * COSTLY),
                             .vjp = polygamma_vjp};
