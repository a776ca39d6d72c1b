/* Computes a function of sums and means over a replica's rows again, from those over all rows.

   The sums cannot be made whole where they are taken. A program may go on to divide one by its own
   number of rows, or to add it up over the replicas itself. So that waits until the result is used
   as a loss, when the few ops between the sums and the loss are simply built a second time. The
   same goes for the number of rows, which a program needs as it is for its indices and shapes. */
#include "base/sort.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/steps.h"
#include "trace/tracer.h"

typedef VEC(ir_value *) value_list;

typedef struct rebuilding {
    gy_trace *t;
    value_list means, parts, counts, functions;
    map copies; /* by id; at first each value stands for itself */
} rebuilding;

static marker *marker_of(const gy_trace *t) { return t->g->observer; }

static const double *surveyed_whole(const gy_trace *t, const ir_value *x) {
    return map_get(&marker_of(t)->wholes, (uint64_t)x->id);
}

static value_list *list_for(rebuilding *r, ir_value *x) {
    switch ((spread)mark_of(x).spread) {
    case SPREAD_MEAN: return &r->means;
    case SPREAD_PART: return &r->parts;
    case SPREAD_COUNT:
    case SPREAD_PER_ROW: return &r->counts;
    case SPREAD_OF_COUNT: return surveyed_whole(r->t, x) ? &r->counts : &r->functions;
    case SPREAD_OF_PARTS: return &r->functions;
    default: return NULL;
    }
}

static void reach(rebuilding *r, ir_value *x) {
    arena *a = trace_temporary(r->t);
    value_list *kind = list_for(r, x);
    if (kind && !map_get(&r->copies, (uint64_t)x->id) && map_put(&r->copies, a, (uint64_t)x->id, x))
        VEC_PUSH(a, *kind, x);
}

/* A divisor of the replica's own, such as the counter of a loop, may or may not count its rows. */
static bool divides_by_unknown(const ir_node *node) {
    if (node->op != &op_div) return false;
    ir_mark divisor = mark_of(node->operands[1]);
    return mark_of(node->operands[0]).spread == SPREAD_PART && divisor.spread == SPREAD_OWN &&
           !is_from(divisor, FROM_WHOLE);
}

/* Gives the reason if something lies in the way, and else NULL. */
static const char *find_parts(rebuilding *r, ir_value *y) {
    static const char *const in_control =
        "a loop or a branch does more with a sum or a mean over this replica's rows than add it "
        "up, so the loss is not that of the whole batch; do that after the loop, or let "
        "reduce_loss take the sum or the masked mean";
    reach(r, y);
    for (int i = 0; i < r->functions.count; i++) {
        const ir_node *node = r->functions.at[i]->node;
        if (node->control || node->op == &op_custom_gradient) return in_control;
        if (divides_by_unknown(node))
            return "a sum over this replica's rows is divided by a value of its own, whose value "
                   "for the whole batch is unknown; divide by a size or a sum, or take a mean";
        for (int k = 0; k < node->operand_count; k++) reach(r, node->operands[k]);
    }
    FOR_EACH (ir_value *, part, r->parts)
        if ((*part)->type.depth) return in_control;
    FOR_EACH (ir_value *, mean, r->means)
        if ((*mean)->type.depth) return in_control;
    return NULL;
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

/* Scales a count of this replica's rows up to the whole batch. A replica without rows has a share
   of 0, so it uses 1 instead; what it computes counts for nothing anyway. */
static ir_value *for_all_rows(gy_trace *t, ir_value *x) {
    ir_graph *g = t->g;
    const double *whole = surveyed_whole(t, x);
    if (whole) return ir_broadcast(g, ir_number(g, x->type.dtype, *whole), x->type);
    ir_value *share = as_tensor(t, handle_object(t, marker_of(t)->company.share(t)));
    share = ir_where(g, ir_equal(g, share, ir_like(g, share, 0)), ir_like(g, share, 1), share);
    const op_def *op = mark_of(x).spread == SPREAD_COUNT ? &op_div : &op_mul;
    ir_value *y = ir_binary(g, op, ir_cast(g, x, GY_F64), share);
    return ir_cast(g, dtype_is_float(x->type.dtype) ? y : ir_unary(g, &op_round, y), x->type.dtype);
}

static void replace_counts(rebuilding *r) {
    FOR_EACH (ir_value *, x, r->counts)
        map_put(&r->copies, trace_temporary(r->t), (uint64_t)(*x)->id,
                marked(r->t->g, for_all_rows(r->t, *x),
                       (ir_mark){SPREAD_SAME, (int8_t)(mark_of(*x).axis | FROM_COUNT)}));
}

static int older_first(const void *a, const void *b) {
    int64_t x = (*(ir_value *const *)a)->id, y = (*(ir_value *const *)b)->id;
    return (x > y) - (x < y);
}

/* Builds the functions again from the new operands. An `entry` is copied as an identity, since a
   new entry would stop the gradient here, as if this scope had begun with it. */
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

/* Why a value with that mark cannot be made whole, whatever it was built from; or NULL. */
static const char *why_not_whole(const marker *m, ir_mark mark) {
    if (mark.spread == SPREAD_MIXED)
        return "the loss mixes rows in a way that sees only this replica's: a table of all pairs, "
               "a running sum, or a maximum or a softmax inside a loop or a branch. Move that out "
               "of the loop, give it a stop_gradient if the replica's own rows will do, or train "
               "on one replica";
    bool is_counted = mark.spread == SPREAD_PER_ROW || is_from(mark, FROM_COUNT);
    bool is_scaled_total = is_from(mark, FROM_TOTAL) && is_from(mark, FROM_SCALING) && !is_counted;
    if (m->is_unsure && (is_partial(mark) || is_scaled_total))
        return "the loss has a sum over rows, and it is unknown which numbers stand for those "
               "rows, since the step cannot be traced in the same way with more of them; take a "
               "mean, or give reduce_loss the rows with their weights and use its sum as it is";
    if (mark.spread != SPREAD_UNSURE) return NULL;
    if (m->knows_batch)
        return "the gradient is not that of the whole batch, since the loss is not linear in its "
               "sums and means; pass the loss to minimize";
    return "outside a trainer, it is unknown whether summed losses are parts of one batch or "
           "copies of it; minimize the loss in a trainer's step, or take its mean";
}

/* If no survey has been made yet, this refuses nothing, since the step will be traced again after
   one and that may clear the doubt up. */
static ir_value *rebuild(gy_trace *t, ir_value *x, whole_fn fn, bool must) {
    marker *m = marker_of(t);
    ir_mark mark = mark_of(x);
    rebuilding r = {t};
    const char *why = must || mark.spread > SPREAD_ROWS ? why_not_whole(m, mark) : NULL;
    if (!why && !is_partial(mark) && !is_count(mark)) return x;
    if (!why) why = find_parts(&r, x);
    m->has_doubts = true;
    if (why) return must && !lacks_survey(m) ? ir_fail(t->g, "%s", why) : x;
    replace(&r, &r.means, SPREAD_MEAN, fn);
    replace(&r, &r.parts, SPREAD_PART, fn);
    replace_counts(&r);
    replace_functions(&r);
    return copy_of(&r, x);
}

ir_value *whole_count(gy_trace *t, ir_value *x) {
    return is_count(mark_of(x)) ? rebuild(t, x, marker_of(t)->company.statistics, true) : x;
}

gy_value spread_make_whole(gy_value tensor, whole_fn fn, bool must) {
    const object *o = handle_peek(tensor);
    gy_trace *t = gy_trace_of(tensor);
    if (!o || !o->parts[TENSOR] || !t->g->observer) return tensor;
    call c;
    if (!call_objects(&c, "replicas", &tensor, 1)) return c.failure;
    ir_mark mark = mark_of(o->parts[TENSOR]);
    if (!is_partial(mark) && !is_count(mark) && !why_not_whole(marker_of(t), mark)) return tensor;
    c.weak = o->weak;
    return call_result(&c, rebuild(t, as_tensor(t, o), fn, must || mark.spread == SPREAD_MIXED));
}

/* This works only directly in a step, since not every replica is sure to enter a loop or a
   branch. */
gy_value spread_whole_now(gy_value x) {
    gy_trace *t = gy_trace_of(x);
    spread mark = spread_of(x);
    bool is_statistic =
        mark == SPREAD_MEAN || is_partial((ir_mark){mark}) || is_count((ir_mark){mark});
    if (!is_statistic || !spread_knows_batch(t) || !trace_is_at_step(t)) return x;
    whole_fn fn = marker_of(t)->company.statistics;
    return mark == SPREAD_MEAN ? gy_at(fn(GY_TUPLE(t, x), mark), 0)
                               : spread_make_whole(x, fn, false);
}

gy_value spread_as_expected(gy_value x) {
    bool is_off = is_partial((ir_mark){spread_of(x)}) && marker_of(gy_trace_of(x))->scales_rows;
    return is_off ? spread_whole_now(x) : x;
}

/* Among integers a count is an index or a size, and stays this replica's own. It also stays so
   beside a sum or a mean of this replica's rows, since it turns the one into the other. */
gy_value whole_beside(gy_value x, gy_value other, bool divides) {
    const object *a = handle_peek(x), *b = handle_peek(other);
    if (!a || !b || a->kind != GY_KIND_TENSOR || b->kind != GY_KIND_TENSOR) return x;
    ir_value *own = a->parts[TENSOR], *its = b->parts[TENSOR];
    ir_mark mark = mark_of(its);
    if (!is_count(mark_of(own))) return has_rows(mark) ? spread_whole_now(x) : x;

    bool computes = divides || dtype_is_float(own->type.dtype) || dtype_is_float(its->type.dtype);
    bool is_whole =
        mark.spread == SPREAD_ZERO || (is_from(mark, FROM_WHOLE) && mark.spread <= SPREAD_OWN);
    if (!computes || !(has_rows(mark) || is_whole)) return x;
    gy_trace *t = gy_trace_of(x);
    marker_of(t)->scales_rows |= has_rows(mark);
    return handle_new(t, object_tensor(t, whole_count(t, own), a->weak));
}
