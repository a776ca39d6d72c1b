/* Translates elementwise arithmetic, comparisons and casts. Where ONNX's op of the same name
   differs from Gyre's, or leaves a case undefined, the difference is spelled out. */
#include <float.h>
#include <math.h>

#include "export/translator.h"

static ox_tensor *unary(const ox_site *s) {
    return ox_cast(ox_unary(s->op, ox_widened(s->x)), s->result->dtype);
}

/* onnxruntime drops a term or a factor that would be 0 or 1 as an f32, such as 1e-300. */
static ox_tensor *operand(ox_tensor *x) {
    if (x->dtype != GY_F64 || !x->data || gy_shape_count(x->shape) != 1) return ox_widened(x);
    double number = *(const double *)x->data, off = fabs(number - 1);
    bool is_at_risk = (number != 0 && fabs(number) < FLT_MIN) || (off != 0 && off < FLT_EPSILON);
    return is_at_risk ? ox_hidden(x) : x;
}

/* Narrowing drops the high bits, so a u8 wraps as it should. */
static ox_tensor *binary(const ox_site *s) {
    return ox_cast(ox_binary(s->op, operand(s->x), operand(s->y)), s->result->dtype);
}

static ox_tensor *comparison(const ox_site *s) {
    return OX_NODE(s->op, GY_BOOL, NULL, ox_widened(s->x), ox_widened(s->y));
}

/* Gyre spells "not" as a comparison with false. */
static ox_tensor *equal(const ox_site *s) {
    double number;
    if (s->y->dtype == GY_BOOL && ox_is_number(s->y, &number) && number == 0) return ox_not(s->x);
    return ox_equal(s->x, s->y);
}

static ox_tensor *maximum(const ox_site *s) {
    return s->x->dtype == GY_BOOL ? ox_or(s->x, s->y) : binary(s);
}

static ox_tensor *minimum(const ox_site *s) {
    return s->x->dtype == GY_BOOL ? ox_and(s->x, s->y) : binary(s);
}

static ox_tensor *where(const ox_site *s) { return ox_where(s->x, s->y, s->z); }

static ox_tensor *sub_peak(const ox_site *s) {
    return ox_where(ox_is(s->x, INFINITY), ox_like(s->x, 0), ox_sub(s->x, s->y));
}

/* ---- Casts. ONNX leaves a float that does not fit undefined, and Gyre saturates. */

static ox_tensor *saturated(ox_tensor *x, gy_dtype dtype) {
    ox_draft *d = x->draft;
    double low = dtype == GY_U8 ? 0 : dtype == GY_I32 ? -0x1p31 : -0x1p63;
    double beyond = dtype == GY_U8 ? 0x1p8 : -low;
    ox_tensor *high = dtype == GY_I64 ? ox_int(d, INT64_MAX) : ox_number(d, dtype, beyond - 1);
    ox_tensor *raised = ox_where(ox_below(x, low), ox_like(x, low), x);
    ox_tensor *fitting = ox_where(ox_below(raised, beyond), raised, ox_like(x, 0));
    ox_tensor *is_large = OX_NODE("LessOrEqual", GY_BOOL, NULL, ox_like(x, beyond), x);
    return ox_where(is_large, high, ox_cast(fitting, dtype));
}

static ox_tensor *cast(const ox_site *s) {
    gy_dtype to = s->result->dtype;
    bool saturates = ox_is_float(s->x) && (to == GY_I32 || to == GY_I64 || to == GY_U8);
    return saturates ? saturated(s->x, to) : ox_cast(s->x, to);
}

/* ---- Division that rounds down, and its remainder */

static bool is_positive(const ox_tensor *x) {
    double number;
    return ox_is_number(x, &number) && number > 0;
}

/* Dividing by 0, or the lowest integer by -1, would trap. Gyre gives a b for those two divisors,
   and no remainder. */
static ox_tensor *is_awkward(ox_tensor *b) { return ox_or(ox_is(b, 0), ox_is(b, -1)); }

static ox_tensor *safe_divisor(ox_tensor *b) {
    return is_positive(b) ? b : ox_where(is_awkward(b), ox_like(b, 1), b);
}

/* Div truncates, while Mod has the divisor's sign. So they agree unless the quotient was rounded
   up. */
static ox_tensor *integer_floor_div(ox_tensor *a, ox_tensor *b) {
    ox_tensor *safe = safe_divisor(b), *quotient = ox_div(a, safe);
    ox_tensor *agree = ox_equal(ox_sub(a, ox_mul(quotient, safe)), ox_binary("Mod", a, safe));
    quotient = ox_sub(quotient, ox_cast(ox_not(agree), a->dtype));
    return safe == b ? quotient : ox_where(is_awkward(b), ox_mul(a, b), quotient);
}

static ox_tensor *truncated_rest(ox_tensor *a, ox_tensor *b) {
    return OX_NODE("Mod", a->dtype, OX_WITH({"fmod", 1}), a, b);
}

static ox_tensor *has_wrong_sign(ox_tensor *rest, ox_tensor *b) {
    return ox_where(ox_below(b, 0), ox_above(rest, 0), ox_below(rest, 0));
}

static ox_tensor *float_floor_div(ox_tensor *a, ox_tensor *b) {
    ox_tensor *rest = truncated_rest(a, b), *whole = ox_unary("Round", ox_div(ox_sub(a, rest), b));
    whole = ox_sub(whole, ox_cast(has_wrong_sign(rest, b), a->dtype));
    return ox_where(ox_is(b, 0), ox_div(a, b), whole);
}

static ox_tensor *floor_div(const ox_site *s) {
    ox_tensor *quotient = ox_is_float(s->x)
                              ? float_floor_div(ox_cast(s->x, GY_F64), ox_cast(s->y, GY_F64))
                              : integer_floor_div(ox_widened(s->x), ox_widened(s->y));
    return ox_cast(quotient, s->result->dtype);
}

static ox_tensor *mod(const ox_site *s) {
    ox_tensor *a = ox_widened(s->x), *b = ox_widened(s->y);
    if (!ox_is_float(a)) return ox_cast(ox_binary("Mod", a, safe_divisor(b)), s->result->dtype);
    ox_tensor *rest = truncated_rest(a, b);
    return ox_where(has_wrong_sign(rest, b), ox_add(rest, b), rest);
}

/* ---- Powers and squares */

static ox_tensor *any_is_positive(ox_tensor *x) {
    return ox_above(ox_total(ox_cast(ox_above(x, 0), GY_I64)), 0);
}

/* By squaring, since runtimes compute an integer Pow in doubles, and lose its low bits. */
static ox_tensor *whole_pow(const ox_site *s) {
    ox_draft *d = s->t->draft;
    ox_tensor *ones = ox_expand(ox_int(d, 1), ox_sizes(s->t, s->result));
    ox_loop l = ox_loop_open(d, NULL, any_is_positive(s->y));
    ox_tensor *base = ox_loop_carry(&l, s->x), *exponent = ox_loop_carry(&l, s->y);
    ox_tensor *power = ox_loop_carry(&l, ones), *half = ox_over(exponent, 2);
    ox_loop_yield(&l, ox_mul(base, base), NULL);
    ox_loop_yield(&l, half, NULL);
    ox_tensor *is_odd = ox_less(ox_add(half, half), exponent);
    power = ox_loop_yield(&l, ox_where(is_odd, ox_mul(power, base), power), NULL);
    ox_loop_close(&l, any_is_positive(half));
    return power;
}

/* An optimizer's sum of squares is negative if it is counted in units of this number's square. */
static double large_root(const ox_tensor *sum) { return sum->dtype == GY_F32 ? 0x1p64 : 0x1p512; }

static ox_tensor *add_square(const ox_site *s) {
    double root = large_root(s->x), largest = s->x->dtype == GY_F32 ? FLT_MAX : DBL_MAX;
    ox_tensor *sum = s->x, *is_scaled = ox_below(sum, 0), *small = ox_over(s->y, root);
    ox_tensor *plain = ox_add(sum, ox_mul(s->y, s->y));
    ox_tensor *units = ox_where(is_scaled, ox_abs(sum), ox_over(ox_over(sum, root), root));
    units = ox_add(units, ox_mul(small, small));
    ox_tensor *capped = ox_where(ox_above(units, largest), ox_like(sum, largest), units);
    ox_tensor *scaled = ox_where(ox_below(units, 1), ox_times(ox_times(units, root), root),
                                 ox_unary("Neg", capped));
    return ox_where(ox_or(is_scaled, ox_above(plain, largest)), scaled, plain);
}

static ox_tensor *root_of_squares(const ox_site *s) {
    ox_tensor *root = ox_unary("Sqrt", ox_abs(s->x));
    return ox_where(ox_below(s->x, 0), ox_times(root, large_root(s->x)), root);
}

const ox_row ox_maps[] = {
    {"add", binary, "Add"},
    {"sub", binary, "Sub"},
    {"mul", binary, "Mul"},
    {"div", binary, "Div"},
    {"pow", binary, "Pow"},
    {"size_add", binary, "Add"},
    {"size_mul", binary, "Mul"},
    {"maximum", maximum, "Max"},
    {"minimum", minimum, "Min"},
    {"neg", unary, "Neg"},
    {"abs", unary, "Abs"},
    {"floor", unary, "Floor"},
    {"round", unary, "Round"},
    {"sqrt", unary, "Sqrt"},
    {"exp", unary, "Exp"},
    {"log", unary, "Log"},
    {"sin", unary, "Sin"},
    {"cos", unary, "Cos"},
    {"tanh", unary, "Tanh"},
    {"sigmoid", unary, "Sigmoid"},
    {"less", comparison, "Less"},
    {"less_equal", comparison, "LessOrEqual"},
    {"equal", equal},
    {"where", where},
    {"cast", cast},
    {"floor_div", floor_div},
    {"mod", mod},
    {"sub_peak", sub_peak},
    {"whole_pow", whole_pow},
    {"add_square", add_square},
    {"root_of_squares", root_of_squares},
    {NULL},
};
