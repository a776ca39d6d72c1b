/* Computes a function of sums and means over a replica's rows again, from those over all rows.

   The sums cannot be made whole where they are taken. A program may go on to divide one by its own
   number of rows, or to add it up over the replicas itself. So that waits until the result is used
   as a loss, when the few ops between the sums and the loss are simply built a second time. */
#include "base/sort.h"
#include "trace/marker.h"
#include "trace/steps.h"

typedef VEC(ir_value *) value_list;

typedef struct rebuilding {
    gy_trace *t;
    value_list means, parts, functions;
    map copies; /* by id; at first each value stands for itself */
} rebuilding;

static void reach(rebuilding *r, ir_value *x) {
    arena *a = trace_temporary(r->t);
    spread mark = mark_of(x).spread;
    value_list *kind = mark == SPREAD_MEAN       ? &r->means
                       : mark == SPREAD_PART     ? &r->parts
                       : mark == SPREAD_OF_PARTS ? &r->functions
                                                 : NULL;
    if (kind && !map_get(&r->copies, (uint64_t)x->id) && map_put(&r->copies, a, (uint64_t)x->id, x))
        VEC_PUSH(a, *kind, x);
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
    FOR_EACH (ir_value *, mean, r->means)
        if ((*mean)->type.depth) return false;
    return true;
}

static ir_value *copy_of(const rebuilding *r, ir_value *x) {
    ir_value *copy = map_get(&r->copies, (uint64_t)x->id);
    return copy ? copy : x;
}

static void replace(rebuilding *r, const value_list *values, spread mark, whole_fn fn) {
    gy_trace *t = r->t;
    gy_value *own = values->count ? ARENA_NEW(trace_temporary(t), gy_value, values->count) : NULL;
    if (!own) return;
    for (int i = 0; i < values->count; i++)
        own[i] = handle_new(t, object_tensor(t, values->at[i], false));
    gy_value whole = fn(gy_tuple(t, own, values->count), mark);
    for (int i = 0; i < values->count; i++)
        map_put(&r->copies, trace_temporary(t), (uint64_t)values->at[i]->id,
                as_tensor(t, handle_object(t, gy_at(whole, i))));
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
    if (mark == SPREAD_AMBIGUOUS)
        return "a sum over this replica's rows is scaled by a number that is both a likely "
               "constant "
               "and one that their count would give. For a mean, take one, or divide by the rows "
               "alone first. For a constant, scale in two steps, as by 7 and then by a seventh of "
               "it";
    if (mark != SPREAD_UNSURE)
        return "a loop or a branch does more with a sum or a mean over this replica's rows than "
               "add it up, so the loss is not that of the whole batch; do that after the loop, or "
               "let reduce_loss take the sum or the masked mean";
    if (spread_knows_batch(t))
        return "the gradient is not that of the whole batch, since the loss is not linear in its "
               "sums and means; pass the loss to minimize";
    return "outside a trainer, it is unknown whether summed losses are parts of one batch or "
           "copies "
           "of it; minimize the loss in a trainer's step, or take its mean";
}

gy_value spread_make_whole(gy_value tensor, whole_fn fn, bool must) {
    call c;
    spread mark = spread_of(tensor);
    bool is_doubtful = mark == SPREAD_UNSURE || mark == SPREAD_AMBIGUOUS;
    if (mark != SPREAD_PART && mark != SPREAD_OF_PARTS && !is_doubtful) return tensor;
    if (!call_tensors(&c, "replicas", &tensor, 1)) return c.failure;
    rebuilding r = {c.t};
    if (!is_doubtful && find_parts(&r, c.in[0])) {
        replace(&r, &r.means, SPREAD_MEAN, fn);
        replace(&r, &r.parts, SPREAD_PART, fn);
        replace_functions(&r);
        return call_result(&c, copy_of(&r, c.in[0]));
    }
    if (!must && mark != SPREAD_AMBIGUOUS) return tensor;
    return call_result(&c, ir_fail(c.g, "%s", why_not_whole(c.t, mark)));
}

/* Only right in a step are all the replicas sure to come by. */
gy_value spread_whole_now(gy_value x) {
    gy_trace *t = gy_trace_of(x);
    spread mark = spread_of(x);
    bool is_statistic = mark == SPREAD_MEAN || mark == SPREAD_PART || mark == SPREAD_OF_PARTS;
    if (!is_statistic || !spread_knows_batch(t) || !trace_is_at_step(t)) return x;
    whole_fn fn = ((const marker *)t->g->observer)->company.statistics;
    return mark == SPREAD_MEAN ? gy_at(fn(GY_TUPLE(t, x), mark), 0)
                               : spread_make_whole(x, fn, false);
}

gy_value whole_beside(gy_value x, gy_value other) {
    return has_rows((ir_mark){spread_of(other)}) ? spread_whole_now(x) : x;
}
