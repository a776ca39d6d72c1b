/* An op is one primitive, a formula of the kernels', or a few primitives that are spelled out here.
   Any other is a call of its kernel, so a new op needs no work in the emitter. */
#include "backend/cpu/emitter/primitives.h"

recorded each_of(primitive op, int64_t n, const recorded *in, int count) {
    const recorded *known = in;
    while (!known->values) known++;
    body *b = known->values->body;
    bundle *y = ARENA_NEW(b->arena, bundle, 1);
    if (!y) return *known;
    *y = *known->values;
    for (int i = 0; i < y->count; i++) {
        body_node made = {op, .form = form_of(b, y->at[i]), .n = n};
        for (int k = 0; k < count; k++)
            made.in[k] =
                in[k].values ? in[k].values->at[i] : constant(b, made.form, (int64_t)in[k].bits);
        y->at[i] = make(b, made);
    }
    return (recorded){y};
}

static const struct row {
    const op_def *op;
    primitive for_floats, for_integers;
} rows[] = {
    {&op_add, P_FADD, P_ADD},
    {&op_sub, P_FSUB, P_SUB},
    {&op_mul, P_FMUL, P_MUL},
    {&op_div, P_FDIV},
    {&op_fma, P_FMA},
    {&op_fms, P_FMS},
    {&op_fnma, P_FNMA},
    {&op_sqrt, P_SQRT},
    {&op_floor, P_FLOOR},
    {&op_round, P_ROUND},
    {&op_less, P_FLESS, P_LESS},
    {&op_less_equal, P_FLESS_EQUAL},
    {&op_equal, P_FEQUAL, P_EQUAL},
};

static primitive primitive_for(typed_op op) {
    for (const struct row *r = rows; r < rows + sizeof rows / sizeof *rows; r++)
        if (r->op == op.op) return dtype_is_float(op.from) ? r->for_floats : r->for_integers;
    return P_NONE;
}

static const formula *formula_for(typed_op op) {
    const formula *f = op.from == GY_F32 ? f32_formulas : f64_formulas;
    while (f->op && f->op != op.op) f++;
    return f->op && dtype_is_float(op.from) ? f : NULL;
}

static bool is_cast(typed_op op) { return op.op == &op_casts[op.to]; }

bool works_on_lanes(typed_op op, int size) {
    const op_def *o = op.op;
    if (o == &op_where || (is_cast(op) && (op.from == GY_BOOL || op.to == GY_BOOL))) return true;
    if (op.from == GY_BOOL) return o == &op_minimum || o == &op_maximum || o == &op_equal;
    if (dtype_is_float(op.from)) return primitive_for(op) || formula_for(op);
    return gy_dtype_size(op.from) == size &&
           (o == &op_minimum || o == &op_maximum || o == &op_less_equal || o == &op_neg ||
            o == &op_abs || (primitive_for(op) && o != &op_mul));
}

/* ---- Truth values */

static ref like(body *b, ref x, int64_t bits) { return constant(b, form_of(b, x), bits); }

static ref negated(body *b, ref truth) {
    return binary(b, P_XOR, truth, like(b, truth, form_of(b, truth).lanes ? -1 : 1));
}

/* A comparison of float scalars gives a mask, where a bool is an integer. */
static ref as_bool(body *b, ref mask) {
    return form_of(b, mask).lanes == 1 ? signs(b, mask) : mask;
}

/* The mask that a bool was taken from, if its lane has that size; else 0. */
static ref mask_behind(const body *b, ref truth, int size) {
    const body_node *n = &b->nodes.at[truth];
    return n->op == P_SIGNS && n->n == 1 && n->form.size == size ? n->in[0] : 0;
}

/* For selecting between values of that form. */
static ref as_mask(body *b, ref truth, form f) {
    if (!f.lanes || form_of(b, truth).lanes) return truth;
    if (mask_behind(b, truth, f.size)) return splat(b, mask_behind(b, truth, f.size), f.lanes);
    ref ones = binary(b, P_SUB, binary(b, P_EQUAL, truth, integer(b, 0)), integer(b, 1));
    return splat(b, reshape(b, P_BITS, with_lanes(f, 1), ones), f.lanes);
}

static ref choose(body *b, ref truth, ref yes, ref no) {
    return ternary(b, P_SELECT, as_mask(b, truth, form_of(b, no)), yes, no);
}

/* ---- Integers */

/* Integer arithmetic wraps. */
static ref wrapped(body *b, gy_dtype dtype, ref x) {
    if (form_of(b, x).lanes || dtype == GY_I64 || dtype == GY_BOOL) return x;
    if (dtype == GY_I32) return reshape(b, P_EXTEND, INTEGER, x);
    return binary(b, P_AND, x, integer(b, UINT8_MAX));
}

/* Of a number that is not negative. With 2^(bits - 1) < d < 2^bits, multiplying by 2^(63 + bits) /
   d rounded up errs by less than 1 / d after the shift, which changes no quotient. */
static ref divided_by_constant(body *b, ref x, uint64_t d) {
    if (!(d & (d - 1))) return shift(b, P_SHIFT_RIGHT, x, __builtin_ctzll(d));
    int bits = 64 - __builtin_clzll(d);
    uint64_t factor = 0, rest = 1;
    for (int i = 0; i < 63 + bits; i++, rest %= d) {
        rest *= 2;
        factor = 2 * factor + (rest >= d);
    }
    ref high = binary(b, P_MUL_HIGH, x, integer(b, (int64_t)(factor + 1)));
    return shift(b, P_SHIFT_RIGHT, high, bits - 1);
}

/* As `integer_floor_div` and `integer_mod` do, for a positive divisor. */
static ref divided(body *b, bool wants_rest, ref x, ref divisor) {
    int64_t d;
    bool is_known = is_constant(b, divisor, &d);
    if (is_known && wants_rest && !(d & (d - 1))) return binary(b, P_AND, x, integer(b, d - 1));
    /* For x < 0, the floor of x / d is ~(~x / d). */
    ref flip = binary(b, P_SUB, integer(b, 0), binary(b, P_LESS, x, integer(b, 0)));
    ref size = binary(b, P_XOR, x, flip);
    size = is_known ? divided_by_constant(b, size, (uint64_t)d) : binary(b, P_DIV, size, divisor);
    ref quotient = binary(b, P_XOR, size, flip);
    return wants_rest ? binary(b, P_SUB, x, binary(b, P_MUL, quotient, divisor)) : quotient;
}

/* 0 if it takes a kernel. */
static ref on_integers(body *b, typed_op op, ref x, ref y) {
    const op_def *o = op.op;
    int size = form_of(b, x).size;
    ref left = mask_behind(b, x, size), right = mask_behind(b, y, size);
    if (left && op.from == GY_BOOL && op.op != &op_less && op.op != &op_less_equal &&
        (right || is_integer(b, y, 0)))
        return on_integers(b, op, left, right ? right : like(b, left, 0));
    bool are_masks = op.from == GY_BOOL && form_of(b, x).lanes;
    if (are_masks && (o == &op_minimum || o == &op_maximum))
        return binary(b, o == &op_minimum ? P_AND : P_OR, x, y);
    if (primitive_for(op)) return binary(b, primitive_for(op), x, y);
    if (o == &op_less_equal) return negated(b, binary(b, P_LESS, y, x));
    if (o == &op_minimum) return choose(b, binary(b, P_LESS, x, y), x, y);
    if (o == &op_maximum) return choose(b, binary(b, P_LESS, y, x), x, y);
    if (o == &op_neg) return binary(b, P_SUB, like(b, x, 0), x);
    if (o == &op_abs)
        return choose(b, binary(b, P_LESS, x, like(b, x, 0)), binary(b, P_SUB, like(b, x, 0), x),
                      x);
    return 0;
}

/* ---- Casts */

/* As `saturate_to` does. */
static ref saturated(body *b, gy_dtype to, ref x) {
    const form wide = {8, 1};
    int64_t high = to == GY_I64 ? INT64_MAX : to == GY_I32 ? INT32_MAX : UINT8_MAX;
    int64_t low = to == GY_U8 ? 0 : -high - 1;
    if (form_of(b, x).size == 4) x = reshape(b, P_CONVERT, wide, x);
    ref is_low = signs(b, binary(b, P_FLESS_EQUAL, x, real_constant(b, wide, (double)low)));
    ref is_high = signs(b, binary(b, P_FLESS_EQUAL, real_constant(b, wide, (double)high), x));
    ref y = choose(b, is_high, integer(b, high), reshape(b, P_TRUNCATE, INTEGER, x));
    y = choose(b, is_low, integer(b, low), y);
    return choose(b, signs(b, unary(b, P_IS_NAN, x)), integer(b, 0), y);
}

static ref cast(body *b, typed_op op, ref x) {
    form from = form_of(b, x), to = form_for(op.to, from.lanes, from.size);
    if (op.to == GY_BOOL) {
        ref is_zero = binary(b, dtype_is_float(op.from) ? P_FEQUAL : P_EQUAL, x, like(b, x, 0));
        return negated(b, as_bool(b, is_zero));
    }
    if (from.lanes > 1)
        return binary(b, P_AND, x, dtype_is_float(op.to) ? real_constant(b, to, 1) : like(b, x, 1));
    if (to.lanes) return reshape(b, from.lanes ? P_CONVERT : P_TO_FLOAT, to, x);
    return from.lanes ? saturated(b, op.to, x) : wrapped(b, op.to, x);
}

/* ---- Any op */

/* Unless `is_unusual` is 0, only where that is true. */
static ref by_kernel(body *b, op_map kernel, form f, ref x, ref y, ref usual, ref is_unusual) {
    if (is_unusual && is_integer(b, is_unusual, 0)) return usual;
    return make(b, (body_node){P_KERNEL, .form = f, .in = {x, y, usual, is_unusual},
                               .n = (int64_t)(intptr_t)kernel});
}

/* Sizes saturate, which those below 2^31 need not. */
static ref on_sizes(body *b, typed_op op, ref x, ref y) {
    ref usual = binary(b, op.op == &op_size_add ? P_ADD : P_MUL, x, y);
    ref is_large = shift(b, P_SHIFT_RIGHT, binary(b, P_OR, x, y), 31);
    return by_kernel(b, op.op->map[GY_I64], INTEGER, x, y, usual, is_large);
}

static ref on_division(body *b, typed_op op, ref x, ref y) {
    ref is_unusual = binary(b, P_LESS, y, integer(b, 1));
    ref usual = divided(b, op.op == &op_mod, x, choose(b, is_unusual, integer(b, 1), y));
    return by_kernel(b, op.op->map[op.from], form_for(op.to, 1, 0), x, y, usual, is_unusual);
}

static ref without_formula(body *b, cpu_isa isa, typed_op op, ref x, ref y, ref z) {
    if (op.op == &op_where) return choose(b, x, y, z);
    if (is_cast(op)) return cast(b, op, x);
    if (op.op == &op_size_add || op.op == &op_size_mul) return on_sizes(b, op, x, y);
    if ((op.op == &op_floor_div || op.op == &op_mod) && !dtype_is_float(op.from))
        return on_division(b, op, x, y);
    primitive p = primitive_for(op);
    ref result = !dtype_is_float(op.from) ? on_integers(b, op, x, y)
                 : !p                     ? 0
                 : op.in_count == 1       ? unary(b, p, x)
                 : op.in_count == 2       ? binary(b, p, x, y)
                                          : ternary(b, p, x, y, z);
    if (!result)
        return by_kernel(b, kernel_for(isa, op),
                         form_for(op.to, form_of(b, x).lanes, form_of(b, x).size), x, y, 0, 0);
    if (op.to == GY_BOOL) return as_bool(b, result);
    return dtype_is_float(op.to) ? result : wrapped(b, op.to, result);
}

bundle apply(cpu_isa isa, typed_op op, const bundle *in) {
    body *b = in->body;
    const formula *f = formula_for(op);
    bundle x = in[0], y = in[op.in_count > 1], z = in[op.in_count - 1];
    bundle result = f ? *f->usual((recorded){&x}, (recorded){&y}).values : x;
    for (int i = 0; !f && i < x.count; i++)
        result.at[i] = without_formula(b, isa, op, x.at[i], y.at[i], z.at[i]);
    if (!f || !f->is_unusual) return result;
    bundle is_unusual = *f->is_unusual((recorded){&x}, (recorded){&y}).values;
    for (int i = 0; i < x.count; i++)
        result.at[i] = by_kernel(b, kernel_for(isa, op), form_of(b, x.at[i]), x.at[i], y.at[i],
                                 result.at[i], signs(b, is_unusual.at[i]));
    return result;
}

ref apply_one(body *b, cpu_isa isa, typed_op op, ref x, ref y, ref z) {
    return apply(isa, op, (bundle[]){{b, 1, {x}}, {b, 1, {y}}, {b, 1, {z}}}).at[0];
}

/* ---- Elements in memory, where a bool is a byte */

ref load_elements(body *b, address at, gy_dtype dtype, form f, ref stride, int count) {
    if (count < f.lanes) {
        form part = with_lanes(f, f.lanes / 2);
        if (count == 1) return load_elements(b, at, dtype, f, integer(b, 0), f.lanes);
        ref low = load_elements(b, at, dtype, part, stride, (int)size_min(count, part.lanes));
        at = advance_by(b, at, stride, size_min(count - 1, part.lanes));
        return join(
            b, low,
            load_elements(b, at, dtype, part, stride, (int)size_max(count - part.lanes, 1)));
    }
    if (dtype != GY_BOOL || !f.lanes) return load_strided(b, at, f, stride);
    if (is_integer(b, stride, 0)) return as_mask(b, load(b, at, (form){1, 0}), f);
    ref bytes = f.lanes >= 4 ? load(b, at, (form){4, f.lanes / 4})
                             : reshape(b, P_BITS, (form){4, 1}, load(b, at, (form){2, 0}));
    return binary(b, P_LESS, constant(b, f, 0), reshape(b, P_WIDEN, f, bytes));
}

/* Copies the bits to every byte, keeps bit i in byte i, and carries it up to that byte's top. */
static ref spread_to_bytes(body *b, ref bits) {
    const int64_t ones = 0x0101010101010101;
    ref kept = binary(b, P_AND, binary(b, P_MUL, bits, integer(b, ones)),
                      integer(b, (int64_t)UINT64_C(0x8040201008040201)));
    ref tops = binary(b, P_ADD, kept, integer(b, 0x7f * ones));
    return binary(b, P_AND, shift(b, P_SHIFT_RIGHT, tops, 7), integer(b, ones));
}

void store_elements(body *b, address at, gy_dtype dtype, ref value, ref stride, int count) {
    form f = form_of(b, value);
    if (count < f.lanes || (dtype == GY_BOOL && f.lanes > 8)) {
        int low = f.lanes / 2;
        store_elements(b, at, dtype, half(b, value, false), stride, (int)size_min(count, low));
        if (count > low)
            store_elements(b, advance_by(b, at, stride, low), dtype, half(b, value, true), stride,
                           count - low);
    } else if (!f.lanes) {
        store(b, at, form_for(dtype, 1, 0), value);
    } else if (dtype != GY_BOOL) {
        store_strided(b, at, value, stride);
    } else {
        store(b, at, (form){f.lanes, 0}, spread_to_bytes(b, signs(b, value)));
    }
}
