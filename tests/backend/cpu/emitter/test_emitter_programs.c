/* Random programs as machine code and on the VM, which must give the same bits. Work of fixed sizes
   becomes part of the program's routine, and a map of open sizes gets one of its own. */
#include <stdio.h>

#include "backend/cpu/emitter/trials.h"
#include "backend/cpu/kernels/kernels.h"
#include "support/fixture.h"
#include "support/kernel_sets.h"

enum { MOST_INPUTS = 8, MOST_INPUT_BYTES = 1 << 20, MOST_VALUES = 128, DTYPES = GY_BOOL + 1 };

typedef struct maker {
    gy_trace *t;
    uint64_t *random;
    int lanes;      /* of the main type */
    gy_dtype dtype; /* that of most values */
    bool is_open, is_mixed;
    int awkwardness; /* one element in so many may be a NaN or the like */
    gy_tensor inputs[MOST_INPUTS];
    gy_value values[MOST_VALUES];
    int input_count, value_count;
} maker;

static fenced fences[MOST_INPUTS];

static int64_t below(maker *m, int64_t n) { return random_below(m->random, n); }
static bool one_in(maker *m, int64_t n) { return below(m, n) == 0; }

/* ---- Operands */

static void fill(maker *m, gy_tensor x) {
    int64_t size = gy_dtype_size(x.dtype);
    for (int64_t i = 0; i < gy_shape_count(x.shape); i++) {
        uint64_t bits =
            (one_in(m, m->awkwardness) ? awkward_bits : ordinary_bits)(m->random, x.dtype);
        memcpy((char *)x.data + i * size, &bits, (size_t)size);
    }
}

static const char *input_name(int i) {
    static const char names[MOST_INPUTS][2] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    return names[i];
}

/* A size of 1 stays fixed, so that it broadcasts. */
static gy_value input(maker *m, gy_dtype dtype, gy_shape shape) {
    int i = m->input_count++;
    int64_t bytes = gy_shape_count(shape) * gy_dtype_size(dtype);
    m->inputs[i] = (gy_tensor){dtype, shape, fenced_place(&fences[i], bytes, !one_in(m, 4))};
    fill(m, m->inputs[i]);
    for (int axis = 0; axis < shape.rank; axis++)
        if (m->is_open && shape.dims[axis] != 1 && !one_in(m, 4)) shape.dims[axis] = GY_ANY;
    return gy_input(m->t, input_name(i), dtype, shape, NULL);
}

static gy_value scalar_constant(maker *m, gy_dtype dtype) {
    gy_tensor x = {dtype, GY_SCALAR, &(uint64_t){0}};
    fill(m, x);
    return gy_constant(m->t, x);
}

/* An input, or a transposed, reversed or sliced view of one. */
static gy_value view(maker *m, gy_dtype dtype, gy_shape shape) {
    if (!shape.rank || !one_in(m, 3) || gy_shape_count(shape) > MOST_INPUT_BYTES / 64)
        return input(m, dtype, shape);
    int64_t axis = below(m, shape.rank), other = below(m, shape.rank), size = shape.dims[axis];
    gy_axes order = {.count = shape.rank, .axes = {0, 1, 2, 3, 4, 5, 6, 7}};
    switch (below(m, 5)) {
    case 0: return gy_reverse(view(m, dtype, shape), axis);
    case 1: shape.dims[axis] += 2; return gy_slice(view(m, dtype, shape), axis, below(m, 3), size);
    case 2:
        shape.dims[shape.rank++] = 2;
        return gy_squeeze(gy_slice(input(m, dtype, shape), -1, below(m, 2), 1), -1);
    default:
        shape.dims[axis] = shape.dims[other];
        shape.dims[other] = size;
        order.axes[axis] = other;
        order.axes[other] = axis;
        return gy_transpose(view(m, dtype, shape), &order);
    }
}

/* One that broadcasts to the shape. */
static gy_value smaller_view(maker *m, gy_dtype dtype, gy_shape shape) {
    gy_shape own = {0};
    for (int64_t axis = below(m, shape.rank + 1); axis < shape.rank; axis++)
        own.dims[own.rank++] = one_in(m, 3) ? 1 : shape.dims[axis];
    return view(m, dtype, own);
}

static int64_t any_length(maker *m) {
    return one_in(m, 4) ? below(m, 5) : below(m, 3 * m->lanes + 2);
}

/* One axis, mostly the last, is the long one. */
static gy_shape any_shape(maker *m, int64_t least_rank) {
    gy_shape shape = {least_rank + below(m, 4 - least_rank)};
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = below(m, 4) + !one_in(m, 16);
    if (!shape.rank) return shape;
    int64_t length =
        one_in(m, 8) ? below(m, one_in(m, 4) ? 3000 / shape.rank : 300) : any_length(m);
    shape.dims[one_in(m, 4) ? below(m, shape.rank) : shape.rank - 1] = length;
    return shape;
}

/* ---- Chains of elementwise ops */

enum { FLOATS = 1 << GY_F32 | 1 << GY_F64, BOOLS = 1 << GY_BOOL, ANY = (1 << DTYPES) - 1 };
enum { NUMBERS = ANY & ~BOOLS };

static const struct elementwise {
    unsigned dtypes;
    gy_value (*of_one)(gy_value);
    gy_value (*of_two)(gy_value, gy_value);
} elementwise[] = {
    /* clang-format off */
    {NUMBERS, gy_neg}, {NUMBERS, gy_square}, {NUMBERS, gy_sign}, {NUMBERS, gy_abs},
    {NUMBERS, gy_relu}, {FLOATS, gy_floor}, {FLOATS, gy_ceil}, {FLOATS, gy_round},
    {FLOATS, gy_sqrt}, {FLOATS, gy_rsqrt}, {FLOATS, gy_exp}, {FLOATS, gy_expm1}, {FLOATS, gy_log},
    {FLOATS, gy_lgamma}, {FLOATS, gy_digamma},
    {FLOATS, gy_log1p}, {FLOATS, gy_sin}, {FLOATS, gy_cos}, {FLOATS, gy_tan}, {FLOATS, gy_tanh},
    {FLOATS, gy_sigmoid}, {FLOATS, gy_softplus}, {FLOATS, gy_erf}, {FLOATS, gy_is_finite},
    {BOOLS, gy_not}, {BOOLS, NULL, gy_and}, {BOOLS, NULL, gy_or},
    {NUMBERS, NULL, gy_div}, {NUMBERS, NULL, gy_floor_div}, {NUMBERS, NULL, gy_mod},
    {NUMBERS, NULL, gy_pow}, {NUMBERS, NULL, gy_maximum}, {NUMBERS, NULL, gy_minimum},
    {FLOATS, NULL, gy_atan2}, {ANY, NULL, gy_equal}, {ANY, NULL, gy_not_equal},
    {NUMBERS, NULL, gy_less}, {NUMBERS, NULL, gy_less_equal}, {NUMBERS, NULL, gy_greater},
    {NUMBERS, NULL, gy_greater_equal},
    /* clang-format on */
};

/* These come often, so that products meet sums and are contracted. */
static const struct elementwise arithmetic[] = {
    {NUMBERS, NULL, gy_add}, {NUMBERS, NULL, gy_sub}, {NUMBERS, NULL, gy_mul}};

static gy_value keep(maker *m, gy_value x) { return m->values[m->value_count++] = x; }
static gy_value latest(const maker *m) { return m->values[m->value_count - 1]; }

/* A nest runs on vectors only if its numbers have one size, so most programs have one type. */
static gy_dtype some_dtype(maker *m) {
    return m->is_mixed && one_in(m, 2) ? (gy_dtype)below(m, DTYPES)
           : one_in(m, 6)              ? GY_BOOL
                                       : m->dtype;
}

static gy_value operand(maker *m, gy_dtype dtype) {
    if (one_in(m, 6)) return scalar_constant(m, dtype);
    gy_value x = latest(m);
    for (int tries = one_in(m, 2) ? 0 : 3; tries > 0; tries--) {
        x = m->values[below(m, m->value_count)];
        if (gy_dtype_of(x) == dtype) break;
    }
    return gy_cast(x, dtype);
}

static gy_value add_op(maker *m) {
    gy_dtype dtype = some_dtype(m);
    gy_value x = operand(m, dtype), y = operand(m, dtype);
    if (one_in(m, 10)) return keep(m, gy_where(operand(m, GY_BOOL), x, y));
    for (;;) {
        const struct elementwise *op = one_in(m, 3) ? &arithmetic[below(m, LENGTH(arithmetic))]
                                                    : &elementwise[below(m, LENGTH(elementwise))];
        if (!(op->dtypes >> dtype & 1)) continue;
        /* A negative power of an integer would end most runs. */
        if (op->of_two == gy_pow && !is_float_type(dtype) && !one_in(m, 8)) y = gy_relu(y);
        return keep(m, op->of_one ? op->of_one(x) : op->of_two(x, y));
    }
}

static gy_value chain(maker *m) {
    for (int64_t count = below(m, one_in(m, 4) ? 40 : 6); count > 0; count--) add_op(m);
    return add_op(m);
}

static gy_value some_values(maker *m) {
    gy_value results[8] = {latest(m)};
    int64_t count = 1 + below(m, one_in(m, 2) ? 2 : LENGTH(results));
    for (int i = 1; i < count; i++) results[i] = m->values[below(m, m->value_count)];
    return gy_tuple(m->t, results, count);
}

/* Scans a few trips, or none, of a body that gives the next state and an output. */
static gy_value in_loop(maker *m, gy_fn body, gy_value state) {
    gy_value length = gy_int(m->t, below(m, 5));
    if (one_in(m, 2)) length = gy_mod(input(m, GY_I64, GY_SCALAR), gy_int(m->t, 5));
    return gy_scan(m->t, body, state, GY_NONE, m, GY_OPTIONS(gy_scan_options, .length = length));
}

/* Has the type and the shape of the state. */
static gy_value next_state(gy_trace *t, gy_value state, void *user) {
    maker *m = user;
    int outside = m->value_count;
    keep(m, state);
    gy_value next = gy_cast(chain(m), m->dtype);
    next = gy_where(one_in(m, 2) ? gy_bool(t, true) : operand(m, GY_BOOL), next, state);
    m->value_count = outside;
    return next;
}

static gy_value chain_trip(gy_trace *t, gy_value state_and_x, void *user) {
    const gy_fn branches[] = {next_state, next_state, next_state};
    maker *m = user;
    gy_value state = gy_at(state_and_x, 0);
    gy_value next = one_in(m, 4)
                        ? gy_switch_case(t, gy_trip(t), branches, 2 + below(m, 2), NULL, state, m)
                        : next_state(t, state, m);
    return GY_TUPLE(t, next, m->is_open ? GY_NONE : next_state(t, next, m));
}

static gy_value make_maps(maker *m) {
    gy_shape shape = any_shape(m, 0);
    for (int64_t count = below(m, 5); count > 0; count--)
        keep(m, (one_in(m, 3) ? smaller_view : view)(m, some_dtype(m), shape));
    gy_value whole = keep(m, view(m, m->dtype, shape));
    if (one_in(m, 4)) return in_loop(m, chain_trip, whole);
    chain(m);
    return some_values(m);
}

/* ---- Folds */

static gy_value make_folds(maker *m) {
    gy_value (*const folds[])(gy_value, const gy_axes *) = {
        gy_reduce_sum, gy_reduce_max, gy_reduce_min, gy_reduce_mean, gy_logsumexp};
    gy_shape shape = any_shape(m, 1);
    gy_value x = keep(m, view(m, m->dtype, shape));
    if (one_in(m, 4)) x = gy_add(x, gy_cast(chain(m), m->dtype));
    gy_axes axes = {one_in(m, 2), 1, {below(m, shape.rank)}};
    if (shape.rank == 3 && one_in(m, 4)) axes.axes[axes.count++] = (axes.axes[0] + 1) % 3;
    bool is_float = is_float_type(m->dtype);
    if (is_float && one_in(m, 12)) return gy_softmax(x, axes.axes[0]);
    return folds[below(m, is_float && one_in(m, 4) ? 5 : 3)](x, one_in(m, 6) ? NULL : &axes);
}

/* ---- Products */

/* A variable's packed copy is kept from call to call. */
static gy_value weights(maker *m, gy_shape shape) {
    if (m->is_open || !one_in(m, 3)) return view(m, m->dtype, shape);
    const char *name = input_name(m->input_count);
    input(m, m->dtype, shape);
    return gy_read(m->t, variable_of(gy_trace_context(m->t), name, m->inputs[m->input_count - 1]));
}

/* The matrix does not change from trip to trip, so the plan may pack it. */
static gy_value product_trip(gy_trace *t, gy_value state_and_x, void *user) {
    maker *m = user;
    gy_value state = gy_at(state_and_x, 0), square = m->values[0], other = m->values[1];
    gy_value next = gy_matmul(state, square);
    if (one_in(m, 2)) next = gy_add(next, state);
    return GY_TUPLE(t, next, m->is_open ? GY_NONE : gy_matmul(next, other));
}

static gy_shape with_batch(maker *m, gy_shape shape, int64_t batch) {
    if (shape.rank < 2 || !batch || one_in(m, 3)) return shape;
    return GY_SHAPE(one_in(m, 6) ? 1 : batch, shape.dims[0], shape.dims[1]);
}

static gy_value make_products(maker *m) {
    int64_t rows = below(m, 10) + !one_in(m, 16), columns = any_length(m), depth = any_length(m);
    int64_t batch = one_in(m, 4) ? 1 + below(m, 5) : 0;
    if (one_in(m, 16)) rows = below(m, 70);
    if (one_in(m, 16)) depth = below(m, 300);
    gy_shape left = one_in(m, 6) ? GY_SHAPE(depth) : GY_SHAPE(rows, depth);
    gy_shape right = one_in(m, 5) ? GY_SHAPE(depth) : GY_SHAPE(depth, columns);
    gy_value a = view(m, m->dtype, with_batch(m, left, batch));
    if (one_in(m, 4)) {
        keep(m, weights(m, GY_SHAPE(depth, depth)));
        keep(m, weights(m, right));
        return in_loop(m, product_trip, a);
    }
    gy_value product = gy_matmul(a, weights(m, with_batch(m, right, batch)));
    if (one_in(m, 2)) return product;
    gy_shape bias = {0};
    if (left.rank == 2) bias.dims[bias.rank++] = rows;
    if (right.rank == 2) bias.dims[bias.rank++] = columns;
    return gy_add(product, (one_in(m, 2) ? smaller_view : view)(m, m->dtype, bias));
}

static gy_value make_solves(maker *m) {
    int64_t n = 1 + below(m, 7), batch = one_in(m, 4) ? 1 + below(m, 3) : 0;
    gy_shape shape = with_batch(m, GY_SHAPE(n, n), batch);
    gy_value a = view(m, m->dtype, shape);
    shape.dims[shape.rank - 1] = 1 + below(m, 9);
    gy_value b = view(m, m->dtype, shape);
    switch (below(m, 4)) {
    case 0: return gy_solve(a, b);
    case 1: return gy_triangular_solve(a, b, one_in(m, 2));
    case 2: return gy_log_abs_determinant(a);
    default: /* mostly positive definite */
        return gy_cholesky(gy_add(a, gy_mul(gy_identity(m->t, m->dtype, n), gy_scalar(m->t, 12))));
    }
}

/* ---- Comparing */

typedef struct outcome {
    gy_run *run;
    gy_status status;
    char message[512];
} outcome;

static outcome run_once(const maker *m, gy_value results, gy_switch native) {
    gy_context *context = gy_trace_context(m->t);
    gy_program *program;
    outcome o = {0};
    if (gy_compile(m->t, results,
                   GY_OPTIONS(gy_compile_options, .skip_passes = "", .native = native),
                   &program) != GY_OK)
        fail_msg("%s", gy_context_message(context));
    assert_int_equal(gy_run_new(program, &o.run), GY_OK);
    gy_program_free(program);
    for (int i = 0; i < m->input_count; i++)
        assert_int_equal(gy_run_bind(o.run, input_name(i), m->inputs[i]), GY_OK);
    o.status = gy_run_call(o.run);
    if (o.status != GY_OK) snprintf(o.message, sizeof o.message, "%s", gy_context_message(context));
    return o;
}

/* A NaN need only be a NaN. */
static void assert_same_bits(gy_field actual, gy_tensor expected) {
    gy_tensor x = actual.tensor;
    int64_t size = gy_dtype_size(x.dtype);
    assert_int_equal(x.shape.rank, expected.shape.rank);
    assert_memory_equal(x.shape.dims, expected.shape.dims, (size_t)x.shape.rank * sizeof(int64_t));
    for (int64_t i = 0; i < gy_shape_count(x.shape); i++) {
        double got = element_at(x, i), wanted = element_at(expected, i);
        if (memcmp((char *)x.data + i * size, (char *)expected.data + i * size, (size_t)size) !=
                0 &&
            !(isnan(got) && isnan(wanted)))
            fail_msg("element %d of \"%s\" is %a, but %a on the VM", (int)i, actual.path, got,
                     wanted);
    }
}

static void compare(const maker *m, gy_value results) {
    if (gy_trace_status(m->t) != GY_OK) fail_msg("%s", gy_trace_message(m->t));
    outcome expected = run_once(m, results, GY_OFF), actual = run_once(m, results, GY_ON);
    assert_string_equal(actual.message, expected.message);
    assert_int_equal(actual.status, expected.status);
    int64_t count;
    const gy_field *wanted = gy_run_outputs(expected.run, &count),
                   *got = gy_run_outputs(actual.run, &count);
    for (int64_t i = 0; i < count; i++) assert_same_bits(got[i], wanted[i].tensor);
    for (int i = 0; i < m->input_count; i++) fenced_check(&fences[i]);
    gy_run_free(expected.run);
    gy_run_free(actual.run);
}

/* Half of the programs have floats, and the rest have any of the first `dtypes` types. */
static void try_program(cpu_isa isa, uint64_t *random, gy_value (*make)(maker *), int dtypes) {
    maker m = {.random = random};
    m.dtype = (gy_dtype)below(&m, one_in(&m, 2) ? GY_F64 + 1 : dtypes);
    m.lanes = kernels_for(isa, gy_dtype_size(m.dtype) == 8 ? GY_F64 : GY_F32)->lanes;
    m.is_open = one_in(&m, make == make_maps ? 2 : 8);
    m.is_mixed = one_in(&m, 3);
    m.awkwardness = 1 << 3 * below(&m, 4);
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1,
                                               .instruction_set = cpu_isa_name(isa),
                                               .keep_denormals = one_in(&m, 2)),
                                    &context),
                     GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &m.t), GY_OK);
    compare(&m, make(&m));
    gy_trace_free(m.t);
    gy_context_free(context);
}

static void try_maps(cpu_isa isa, uint64_t *random) { try_program(isa, random, make_maps, DTYPES); }
static void try_folds(cpu_isa isa, uint64_t *random) {
    try_program(isa, random, make_folds, GY_BOOL);
}
static void try_products(cpu_isa isa, uint64_t *random) {
    try_program(isa, random, make_products, GY_F64 + 1);
}
static void try_solves(cpu_isa isa, uint64_t *random) {
    try_program(isa, random, make_solves, GY_F64 + 1);
}

TEST(maps_have_the_bits_of_the_vm) { run_trials(2000, try_maps); }
TEST(folds_have_the_bits_of_the_vm) { run_trials(1000, try_folds); }
TEST(products_have_the_bits_of_the_vm) { run_trials(600, try_products); }
TEST(solves_have_the_bits_of_the_vm) { run_trials(200, try_solves); }

int main(void) {
    const struct CMUnitTest tests[] = {
        TRIALS(maps_have_the_bits_of_the_vm),
        TRIALS(folds_have_the_bits_of_the_vm),
        TRIALS(products_have_the_bits_of_the_vm),
        TRIALS(solves_have_the_bits_of_the_vm),
    };
    for (int i = 0; i < MOST_INPUTS; i++) fences[i] = fenced_new(MOST_INPUT_BYTES);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
