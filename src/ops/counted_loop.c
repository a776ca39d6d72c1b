/* Counted loops for ops and their rules. An eager graph gets them unrolled. */
#include "ops/ops.h"

ir_value *ir_repeat(ir_graph *g, ir_dim count, ir_value *state, repeat_fn body, void *user) {
    if (g->eager) {
        for (int64_t i = 0; i < count.n && !ir_failed(g); i++)
            state = body(g, ir_int(g, i), state, user);
        return state;
    }
    ir_control *loop = loop_open(g, ir_dim_value(g, count), NULL, false);
    if (!loop) return &g->poison;
    ir_value *param = loop_carry(g, loop, state, 0);
    ir_value *result = loop_yield(g, param, body(g, loop->index, param, user));
    control_close(g, loop);
    return result;
}

ir_value *ir_join_eagerly(ir_graph *g, int64_t count, ir_type type, repeat_fn body, void *user) {
    if (count == 0) return ir_zeros(g, type_with(type, 0, dim_fixed(0)));
    if (count > INT32_MAX) return ir_fail_with(g, GY_OUT_OF_MEMORY, "too many parts to join");
    ir_value **parts =
        memory_new(g->arena.allocator, (size_t)count * sizeof(ir_value *), &g->error);
    for (int64_t i = 0; i < count && !ir_failed(g); i++)
        parts[i] = body(g, ir_int(g, i), NULL, user);
    ir_value *joined = ir_failed(g) ? &g->poison : ir_concat(g, parts, (int)count, 0);
    memory_free(g->arena.allocator, parts);
    return joined;
}

typedef struct closure {
    repeat_fn body;
    void *user;
} closure;

static ir_value *as_row(ir_graph *g, ir_value *index, ir_value *state, void *user) {
    const closure *c = user;
    return ir_expand(g, c->body(g, index, state, c->user), 0);
}

ir_value *ir_tabulate(ir_graph *g, ir_dim count, ir_type type, repeat_fn body, void *user) {
    if (type.rank == GY_MAX_RANK) return ir_fail(g, "a tensor has at most %d axes", GY_MAX_RANK);
    if (g->eager)
        return ir_join_eagerly(g, count.n, type_insert(type, 0, count), as_row,
                               &(closure){body, user});
    ir_control *loop = loop_open(g, ir_dim_value(g, count), NULL, false);
    if (!loop) return &g->poison;
    ir_value *stack = loop_stack(g, loop, body(g, loop->index, NULL, user));
    control_close(g, loop);
    return stack;
}
