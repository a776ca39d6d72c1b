/* Axis classes, in loops over a square state, so that no size tells one axis from the other. */
#include "batch/axes.h"
#include "ops/ops.h"
#include "support/testing.h"

typedef ir_value *(*body_fn)(ir_graph *g, ir_value *h, ir_value *outer);

static ir_value *elementwise(ir_graph *g, ir_value *h, ir_value *outer) {
    return ir_add(g, ir_mul(g, h, outer), ir_swap_last(g, outer));
}

static ir_value *from_right(ir_graph *g, ir_value *h, ir_value *w) { return ir_matmul(g, h, w); }
static ir_value *from_left(ir_graph *g, ir_value *h, ir_value *w) { return ir_matmul(g, w, h); }

static ir_value *turned(ir_graph *g, ir_value *h, ir_value *outer) {
    return ir_add(g, ir_swap_last(g, h), outer);
}

static ir_value *centred(ir_graph *g, ir_value *h, ir_value *outer) {
    return ir_sub(g, ir_mul(g, h, outer), ir_reduce(g, &op_sum, h, 1));
}

static ir_value *mirrored(ir_graph *g, ir_value *h, ir_value *outer) {
    return ir_add(g, ir_reverse(g, h, 1), outer);
}

TEST(an_axis_is_independent_unless_an_op_mixes_it) {
    const struct {
        body_fn body;
        bool is_independent[2];
    } cases[] = {{elementwise, {true, true}}, {from_right, {true, false}},
                 {from_left, {false, true}},  {turned, {false, false}},
                 {centred, {false, true}},    {mirrored, {true, false}}};
    for (int i = 0; i < LENGTH(cases); i++) {
        error e = {0};
        arena scratch = {&default_allocator, &e};
        ir_graph *g = ir_graph_new(&default_allocator, false, &e);
        ir_value *outer = ir_zeros(g, (ir_type){GY_F32, 2, .dims = {dim_fixed(4), dim_fixed(4)}});
        ir_control *loop = loop_open(g, ir_int(g, 3), NULL, false);
        ir_value *h = loop_carry(g, loop, outer, 0);
        loop_yield(g, h, cases[i].body(g, h, outer));
        control_close(g, loop);

        axis_classes classes;
        assert_true(axes_find(&classes, loop, &scratch));
        assert_null(axis_class_of(&classes, outer, 0));
        for (int axis = 0; axis < 2; axis++)
            assert_int_equal(axis_class_is_independent(axis_class_of(&classes, h, axis)),
                             cases[i].is_independent[axis]);
        arena_free(&scratch);
        ir_graph_free(g);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_axis_is_independent_unless_an_op_mixes_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
