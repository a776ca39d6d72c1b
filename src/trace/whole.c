/* Computes a function of sums over a replica's rows again, from the sums over all replicas.

   The sums cannot be made whole where they are taken. A program may go on to divide one by its own
   number of rows, or to add it up over the replicas itself. So that waits until the result is used
   as a loss, when the few ops between the sums and the loss are simply built a second time. */
#include "base/sort.h"
#include "trace/spread.h"
#include "trace/tracer.h"

typedef struct rebuilding {
    gy_trace *t;
    VEC(ir_value *) parts, functions;
    map copies; /* by id; at first each value stands for itself */
} rebuilding;

static void reach(rebuilding *r, ir_value *x) {
    arena *a = trace_temporary(r->t);
    spread mark = mark_of(x).spread;
    bool matters = mark == SPREAD_PART || mark == SPREAD_OF_PARTS;
    if (!matters || map_get(&r->copies, (uint64_t)x->id)) return;
    if (!map_put(&r->copies, a, (uint64_t)x->id, x)) return;
    if (mark == SPREAD_PART)
        VEC_PUSH(a, r->parts, x);
    else
        VEC_PUSH(a, r->functions, x);
}

/* False if a loop, a branch or a custom gradient lies in the way. */
static bool find_parts(rebuilding *r, ir_value *y) {
    reach(r, y);
    for (int i = 0; i < r->functions.count; i++) {
        const ir_node *node = r->functions.at[i]->node;
        if (node->control || node->op == &op_custom_gradient) return false;
        for (int k = 0; k < node->operand_count; k++) reach(r, node->operands[k]);
    }
    FOR_EACH (ir_value *, part, r->parts)
        if ((*part)->type.depth) return false;
    return true;
}

static ir_value *copy_of(const rebuilding *r, ir_value *x) {
    ir_value *copy = map_get(&r->copies, (uint64_t)x->id);
    return copy ? copy : x;
}

static void replace_parts(rebuilding *r, gy_value (*add_up)(gy_value)) {
    gy_trace *t = r->t;
    gy_value *parts = ARENA_NEW(trace_temporary(t), gy_value, r->parts.count);
    for (int i = 0; parts && i < r->parts.count; i++)
        parts[i] = handle_new(t, object_tensor(t, r->parts.at[i], false));
    gy_value totals = add_up(gy_tuple(t, parts, r->parts.count));
    for (int i = 0; i < r->parts.count; i++)
        map_put(&r->copies, trace_temporary(t), (uint64_t)r->parts.at[i]->id,
                as_tensor(t, handle_object(t, gy_at(totals, i))));
}

static int older_first(const void *a, const void *b) {
    int64_t x = (*(ir_value *const *)a)->id, y = (*(ir_value *const *)b)->id;
    return (x > y) - (x < y);
}

/* A new entry would stop the gradient here, as if this scope had begun with it. */
static void replace_functions(rebuilding *r) {
    arena *a = trace_temporary(r->t);
    sort_items(r->functions.at, r->functions.count, sizeof(ir_value *), older_first);
    FOR_EACH (ir_value *, y, r->functions) {
        const ir_node *node = (*y)->node;
        ir_value **in = ARENA_NEW(a, ir_value *, node->operand_count);
        if (trace_failed(r->t)) return;
        for (int i = 0; i < node->operand_count; i++) in[i] = copy_of(r, node->operands[i]);
        const op_def *op = node->op == &op_entry ? &op_identity : node->op;
        map_put(&r->copies, a, (uint64_t)(*y)->id,
                ir_emit(r->t->g, op, &node->attrs, &(*y)->type, in, node->operand_count));
    }
}

static const char *why_not_whole(const gy_trace *t, spread mark) {
    if (mark != SPREAD_UNSURE)
        return "a loop or a branch does more with a sum over this replica's rows than add it up, "
               "so "
               "the loss is not that of the whole batch; let reduce_loss take that sum or mean";
    if (spread_knows_batch(t))
        return "a sum is divided by a number that is both that of its terms on this replica and "
               "that of the rows on all; take a mean, or let reduce_loss take the sum";
    return "outside a trainer, replicas cannot tell whether their summed losses are parts of one "
           "batch or copies of it; minimize the loss in a trainer's step, or take its mean";
}

gy_value spread_make_whole(gy_value tensor, gy_value (*add_up)(gy_value), bool must) {
    call c;
    spread mark = spread_of(tensor);
    if (mark != SPREAD_PART && mark != SPREAD_OF_PARTS && mark != SPREAD_UNSURE) return tensor;
    if (!call_tensors(&c, "minimize", &tensor, 1)) return c.failure;
    rebuilding r = {c.t};
    if (mark != SPREAD_UNSURE && find_parts(&r, c.in[0])) {
        replace_parts(&r, add_up);
        replace_functions(&r);
        return call_result(&c, copy_of(&r, c.in[0]));
    }
    if (!must) return tensor;
    return call_result(&c, ir_fail(c.g, "%s", why_not_whole(c.t, mark)));
}
