/* What the ops' rows claim, against what their kernels do. All sizes are equal, so that a claim
   about the wrong axis would pass every check of shapes. */
#include <math.h>
#include <stdlib.h>

#include "base/context.h"
#include "ir/eager.h"
#include "ops/linalg.h"
#include "ops/ops.h"
#include "support/testing.h"

enum { N = 3, CUBE = N * N * N };

typedef struct bench {
    ir_graph *g;
    unsigned seed;
    int claims, seen; /* a change may go unseen, as behind a larger element or an unused index */
} bench;

static ir_type cube_type(int rank) {
    ir_type type = {.dtype = GY_F64, .rank = rank};
    for (int i = 0; i < rank; i++) type.dims[i] = dim_fixed(N);
    return type;
}

static ir_value *noise(bench *b, ir_type type) {
    double data[CUBE * N * N];
    for (int64_t i = 0; i < type_count(&type); i++) {
        double x = rand_r(&b->seed) % 1000 / 1000.0;
        number_set(type.dtype, data, i, dtype_is_float(type.dtype) ? 0.5 + x : floor(2 * x));
    }
    return ir_constant(b->g, &type, data);
}

static ir_value *floats(bench *b, int rank) { return noise(b, cube_type(rank)); }

static ir_value *integers(bench *b, gy_dtype dtype, int rank) {
    ir_type type = cube_type(rank);
    type.dtype = dtype;
    return noise(b, type);
}

/* An eager node forgets operands that pass no gradient, so nodes are taken from a traced graph. */
static void add_samples(bench *b) {
    ir_graph *g = b->g;
    ir_value *x = floats(b, 3), *y = floats(b, 3), *one = ir_int(g, 1);
    ir_where(g, integers(b, GY_BOOL, 3), ir_sub(g, x, y), ir_div(g, ir_mul(g, x, y), y));
    ir_neg(g, ir_cast(g, ir_unary(g, &op_tanh, x), GY_F32));
    ir_matmul(g, x, y);
    ir_transpose(g, x, (const uint8_t[]){1, 2, 0});
    ir_broadcast(g, noise(b, type_with(cube_type(2), 1, dim_fixed(1))), cube_type(3));
    ir_reshape(g, x, type_with(cube_type(2), 0, dim_fixed((int64_t)N * N)));
    ir_reshape(g, x, type_with(cube_type(2), 1, dim_fixed((int64_t)N * N)));
    for (int axis = 0; axis < 3; axis++) {
        ir_squeeze(g, ir_expand(g, x, axis), axis);
        ir_reverse(g, x, axis);
        ir_update_slice(g, y, axis, one, ir_slice(g, x, axis, one, dim_fixed(2)), axis == 1);
        ir_concat(g, (ir_value *[]){x, y}, 2, axis);
        ir_reduce(g, axis ? &op_sum : &op_reduce_max, x, 3U << axis & 7);
        ir_cumsum(g, x, axis);
        ir_recurrence(g, x, y, axis);
        ir_argmax(g, x, axis);
        ir_argsort(g, x, axis, false);
        for (int batch = 0; batch <= axis; batch++) {
            ir_value *at = integers(b, GY_I64, 2);
            ir_scatter_add(g, y, axis, batch, at, ir_gather(g, x, axis, batch, at));
        }
    }
    ir_triangular_solve(g, x, y, true);
}

/* The node once more, evaluated on these operands. */
static ir_value *evaluate(bench *b, const ir_node *node, ir_value **in) {
    ir_value *y =
        ir_emit(b->g, node->op, &node->attrs, &node->results->type, in, node->operand_count);
    assert_string_equal(b->g->error.message, "");
    return y;
}

static double element(const ir_value *x, int64_t i) {
    return number_get(x->type.dtype, x->data, i);
}

static int64_t position(const ir_value *x, int64_t i, int axis) {
    gy_shape shape = type_shape(&x->type);
    return i / shape_product(&shape, axis + 1, shape.rank) % shape.dims[axis];
}

static ir_value *with_entry_changed(bench *b, ir_value *x, int axis, int64_t entry) {
    ir_value *copy = ir_constant(b->g, &x->type, x->data);
    for (int64_t i = 0; i < type_count(&x->type); i++)
        if (position(x, i, axis) == entry)
            number_set(x->type.dtype, copy->data, i,
                       dtype_is_float(x->type.dtype) ? 4 * element(x, i) : !element(x, i));
    return copy;
}

/* Changes one entry of an operand's axis, and sees which entries of the result change. */
static void check_axis(bench *b, const ir_node *node, ir_value **in, int operand, int axis) {
    axis_use use = op_axis(node, operand, axis);
    if (use.way == AXIS_MIXED || use.way == AXIS_FOLDED) return;
    ir_value *own = in[operand], *before = evaluate(b, node, in);
    int64_t size = own->type.dims[axis].n, entry = size / 2, reached = -1;
    in[operand] = with_entry_changed(b, own, axis, entry);
    const ir_value *after = evaluate(b, node, in);
    in[operand] = own;
    int64_t out_size = before->type.dims[use.axis].n;
    for (int64_t i = 0; i < type_count(&before->type); i++) {
        if (element(before, i) == element(after, i)) continue;
        int64_t at = position(before, i, use.axis);
        if (use.way == AXIS_KEPT) assert_int_equal(at, entry);
        if (use.way == AXIS_MOVED && reached >= 0) assert_int_equal(at, reached);
        if (use.way == AXIS_REGROUPED) /* the two entries cover some of the same elements */
            assert_true(at * size < (entry + 1) * out_size && entry * out_size < (at + 1) * size);
        reached = at;
    }
    b->claims++;
    b->seen += reached >= 0;
    if (use.way == AXIS_KEPT) assert_int_equal(size, out_size);
}

static void assert_elements(const ir_value *actual, const ir_value *expected, double factor) {
    assert_true(type_same(&actual->type, &expected->type));
    for (int64_t i = 0; i < type_count(&actual->type); i++)
        assert_true(fabs(element(actual, i) - factor * element(expected, i)) < 1e-6);
}

/* Doubling all linear operands doubles the result, or quadruples that of a product. */
static void check_linear(bench *b, const ir_node *node, ir_value **in) {
    ir_value *doubled[3];
    for (int i = 0; i < node->operand_count; i++)
        doubled[i] = op_is_linear_in(node->op, i) ? ir_add(b->g, in[i], in[i]) : in[i];
    assert_elements(evaluate(b, node, doubled), evaluate(b, node, in),
                    node->op->flags & OP_BILINEAR ? 4 : 2);
}

/* With one operand given for each entry of a new axis, each entry is the node's own result. */
static void check_batch(bench *b, const ir_node *node, ir_value **in, int operand) {
    ir_value *own = in[operand], *all = noise(b, type_insert(own->type, 0, dim_fixed(N))),
             *given[3];
    for (int i = 0; i < node->operand_count; i++) given[i] = i == operand ? all : in[i];
    ir_type type = type_insert(node->results->type, 0, dim_fixed(N));
    ir_value *batched = node->op->batch(b->g, node, &type, given);
    for (int64_t entry = 0; entry < N; entry++) {
        in[operand] = ir_entry_at(b->g, all, ir_int(b->g, entry));
        assert_elements(ir_entry_at(b->g, batched, ir_int(b->g, entry)), evaluate(b, node, in), 1);
    }
    in[operand] = own;
}

static void check_node(bench *b, const ir_node *node) {
    ir_value *in[3];
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        in[i] = x->type.rank ? noise(b, x->type) : ir_constant(b->g, &x->type, x->data);
    }
    for (int i = 0; i < node->operand_count; i++) {
        for (int axis = 0; axis < in[i]->type.rank; axis++) check_axis(b, node, in, i, axis);
        if (node->op->batch && in[i]->type.rank) check_batch(b, node, in, i);
    }
    if (node->op->linear) check_linear(b, node, in);
}

TEST(rows_say_what_kernels_do) {
    error e = {0};
    gy_context *context;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    bench traced = {ir_graph_new(&context->allocator, false, &e), 1};
    bench eager = {ir_graph_new(&context->allocator, true, &e), 2};
    add_samples(&traced);
    assert_string_equal(traced.g->error.message, "");
    unsigned kinds = 0;
    FOR_EACH_NODE (node, &traced.g->top) {
        kinds |= 1U << node->op->kind;
        check_node(&eager, node);
    }
    assert_int_equal(kinds, (2U << KIND_PRODUCT) - 1);
    assert_true(eager.claims > 200 && eager.seen > eager.claims * 9 / 10);
    ir_drain(eager.g, NULL);
    ir_graph_free(eager.g);
    ir_graph_free(traced.g);
    gy_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_say_what_kernels_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
