/* Finds a scalar's terms by reading the ops that made it. Only those of the current scope are read,
   and only those that an eager trace keeps, so that both kinds of trace find the same terms. */
#include "trace/terms.h"

#include "gyre/nest.h"
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/tracer.h"

/* A longer expression is not taken apart any further. */
enum { MAX_VISITS = 512 };

typedef struct search {
    gy_trace *t;
    term_list *all;
    const reductions *known;
    bool has_rows;
    map origins;
    int visits;
    ir_value *rest; /* the sum of what was not recognised, or NULL */
} search;

void reductions_note(reductions *r, gy_value result, mean_term parts) {
    const gy_trace *t = gy_trace_of(result);
    if (trace_failed(t)) return;
    if (r->generation != t->generation) *r = (reductions){t->generation};
    r->latest[r->count++ % MAX_REDUCTIONS] = (struct reduction_note){result, parts};
}

/* NULL for None, and for a handle that is stale. */
static ir_value *tensor_behind(gy_value x) {
    const object *o = handle_peek(x);
    return o && o->kind == GY_KIND_TENSOR ? o->parts[TENSOR] : NULL;
}

static const mean_term *noted_parts(const search *s, const ir_value *x) {
    for (int i = 0; s->known->generation == s->t->generation && i < MAX_REDUCTIONS; i++)
        if (tensor_behind(s->known->latest[i].result) == x) return &s->known->latest[i].parts;
    return NULL;
}

static bool can_be_opened(search *s, const ir_value *x) {
    return x->stamp == s->t->scope->stamp && x->node->op->vjp && dtype_is_float(x->type.dtype) &&
           s->visits++ < MAX_VISITS;
}

/* ---- What a tensor is made from. Of two origins together, the later one in this list holds. */

typedef enum origin {
    CONSTANT, /* numbers and variables alone */
    UNSEEN,   /* integers or bools, whose operands an eager trace does not keep */
    ROWS,     /* the batch's rows, each by itself */
    MIXED,    /* several rows at once, or anything else */
} origin;

static void remember(search *s, const ir_value *x, origin found) {
    static const origin all[] = {CONSTANT, UNSEEN, ROWS, MIXED};
    map_put(&s->origins, trace_temporary(s->t), (uintptr_t)x, (void *)&all[found]);
}

/* Whether the node leaves that operand's rows apart, and in front. A reshape is trusted to, since
   with a batch of one row its sizes do not tell. A number that rows are divided by may be their
   count, which an eager trace shows as a constant. */
static bool keeps_rows_apart(const ir_node *node, int operand) {
    if (!node->results->type.rank) return false;
    if (node->op == &op_reshape) return true;
    if (node->op == &op_div && !ir_unbroadcast(node->operands[1])->type.rank) return false;
    axis_use use = op_axis(node, operand, 0);
    return use.way == AXIS_KEPT && use.axis == 0;
}

static origin origin_of(search *s, ir_value *x) {
    const origin *known = map_get(&s->origins, (uintptr_t)x);
    if (known) return *known;
    if (ir_is(x, &op_constant) || ir_is(x, &op_load)) return CONSTANT;
    if (!dtype_is_float(x->type.dtype)) /* a literal is the identity of a constant */
        return x->type.rank ? UNSEEN : ir_is(x, &op_identity) ? CONSTANT : MIXED;
    if (!can_be_opened(s, x)) return MIXED;

    origin found = CONSTANT;
    for (int i = 0; i < x->node->operand_count; i++) {
        origin part = origin_of(s, ir_operand(x, i));
        if (part == ROWS && !keeps_rows_apart(x->node, i)) part = MIXED;
        found = (origin)size_max(found, part);
    }
    if (found == UNSEEN && !x->type.rank) found = MIXED; /* a count, perhaps over all the rows */
    remember(s, x, found);
    return found;
}

/* ---- Scalars */

/* The op that made x, once x has been moved back past casts and aliases; NULL if it is hidden. */
static const op_def *open_up(search *s, ir_value **x) {
    while (!noted_parts(s, *x) && can_be_opened(s, *x)) {
        const op_def *op = (*x)->node->op;
        if (!(op->flags & OP_ALIAS) && op != &op_casts[(*x)->type.dtype]) return op;
        *x = ir_operand(*x, 0);
    }
    return NULL;
}

/* Which operand of x is a constant; -1 if neither is. */
static int constant_operand(search *s, const ir_value *x) {
    for (int i = 1; i >= 0; i--)
        if (origin_of(s, ir_operand(x, i)) == CONSTANT) return i;
    return -1;
}

/* Whether x is a sum over rows. */
static bool is_total(search *s, ir_value *x) {
    const op_def *op = open_up(s, &x);
    const mean_term *parts = noted_parts(s, x);
    if (parts) return !tensor_behind(parts->divisor);
    if (op == &op_neg) return is_total(s, ir_operand(x, 0));
    if (op == &op_add || op == &op_sub)
        return is_total(s, ir_operand(x, 0)) && is_total(s, ir_operand(x, 1));
    if (op == &op_mul) {
        int factor = constant_operand(s, x);
        return factor >= 0 && is_total(s, ir_operand(x, 1 - factor));
    }
    /* A reduction to a scalar ends in a reshape, and that of one element is nothing more. */
    if (!s->has_rows) return ir_is(x, &op_reshape);
    if (op != &op_reshape) return false;
    while ((ir_is(x, &op_sum) || ir_is(x, &op_reshape)) && can_be_opened(s, x))
        x = ir_operand(x, 0);
    return origin_of(s, x) == ROWS;
}

/* The count that x stands for, without any guard against 0; NULL if x may be something else. */
static ir_value *count_behind(search *s, ir_value *x) {
    const op_def *op = open_up(s, &x);
    if (!dtype_is_float(x->type.dtype) || op == &op_reshape || origin_of(s, x) == CONSTANT)
        return x;
    int constant = op == &op_maximum || op == &op_add ? constant_operand(s, x) : -1;
    return constant < 0 ? NULL : count_behind(s, ir_operand(x, 1 - constant));
}

static ir_value *times(ir_graph *g, ir_value *factor, ir_value *x) {
    return ir_mul(g, factor, ir_cast(g, x, GY_F64));
}

static gy_value handle_of(const search *s, ir_value *x) {
    return handle_new(s->t, object_tensor(s->t, ir_cast(s->t->g, x, GY_F64), false));
}

/* Adds a mean to the list. If the list is full, the mean is rescaled to the last one's divisor and
   added to that. */
static void add_mean(const search *s, ir_value *total, ir_value *divisor) {
    mean_term mean = {handle_of(s, total), handle_of(s, divisor)};
    if (s->all->count < MAX_MEANS) {
        s->all->means[s->all->count++] = mean;
        return;
    }
    mean_term *last = &s->all->means[MAX_MEANS - 1];
    gy_value one = gy_scalar(s->t, 1), is_empty = gy_equal(mean.divisor, gy_scalar(s->t, 0));
    gy_value value = gy_div(mean.total, gy_where(is_empty, one, mean.divisor));
    last->total = gy_add(last->total, gy_mul(value, last->divisor));
}

static void add_sum(const search *s, ir_value *total) {
    gy_value *sum = &s->all->sum, more = handle_of(s, total);
    *sum = gy_kind_of(*sum) == GY_KIND_NONE ? more : gy_add(*sum, more);
}

/* Replicas add up their divisors, so each brings its share of one that is the whole batch's. */
static ir_value *own_share_of(const search *s, ir_value *divisor) {
    const marker *m = s->t->g->observer;
    ir_value *share = m->knows_batch ? tensor_behind(m->company.share(s->t)) : NULL;
    return share ? times(s->t->g, share, divisor) : divisor;
}

static bool counts_rows(ir_value *x) {
    ir_mark m = mark_of(x);
    return is_count(m) || (m.spread == SPREAD_SAME && is_from(m, FROM_COUNT));
}

/* Whether x is scaled by the number of rows, which a replica's terms would not add up to. */
static bool has_count(const op_def *op, ir_value *x, bool in_mean) {
    if (op != &op_mul && (op != &op_div || in_mean)) return is_count(mark_of(x));
    return counts_rows(ir_operand(x, 0)) || counts_rows(ir_operand(x, 1));
}

/* A replica's own mean serves as it is, since the replicas' terms are averaged. */
static ir_value *of_whole_batch(const search *s, ir_value *x, bool in_mean) {
    if (in_mean || !(is_partial(mark_of(x)) || is_count(mark_of(x)))) return x;
    return as_tensor(s->t, handle_object(s->t, spread_whole_now(handle_of(s, x))));
}

static void add_rest(search *s, ir_value *term) {
    s->rest = s->rest ? ir_add(s->t->g, s->rest, term) : term;
}

/* `term` is the whole batch's value of x, which `has_count`. */
static void add_counted(search *s, const op_def *op, ir_value *x, ir_value *term) {
    ir_value *by = op == &op_div ? ir_operand(x, 1) : NULL;
    bool counts = by && (mark_of(by).spread != SPREAD_OF_COUNT || count_behind(s, by));
    if (!counts || !is_total(s, ir_operand(x, 0))) {
        add_rest(s, term);
        return;
    }
    ir_value *count = ir_cast(s->t->g, whole_count(s->t, by), GY_F64);
    ir_value *divisor = own_share_of(s, count);
    add_mean(s, times(s->t->g, term, divisor), divisor);
}

/* Adds the terms of factor * x. `in_mean` says that the factor makes a replica's mean of it. */
static void take_apart(search *s, ir_value *x, ir_value *factor, bool in_mean) {
    ir_graph *g = s->t->g;
    in_mean |= mark_of(x).spread == SPREAD_MEAN;
    bool is_part = !in_mean && mark_of(x).spread == SPREAD_PART;
    ir_value *given = x;
    const op_def *op = open_up(s, &x);
    if (has_count(op, x, in_mean)) {
        add_counted(s, op, x, times(g, factor, of_whole_batch(s, given, in_mean)));
        return;
    }
    const mean_term *parts = noted_parts(s, x);
    ir_value *total = parts ? tensor_behind(parts->total) : NULL;
    ir_value *divisor = parts ? tensor_behind(parts->divisor) : NULL;
    if (op == &op_div && is_total(s, ir_operand(x, 0))) {
        divisor = count_behind(s, ir_operand(x, 1));
        total = divisor ? ir_operand(x, 0) : NULL;
    } else if (op == &op_reshape && is_total(s, x)) {
        total = x;
    }
    int constant = op == &op_mul || op == &op_div ? constant_operand(s, x) : -1;

    if (total && divisor) {
        add_mean(s, times(g, factor, total), is_part ? own_share_of(s, divisor) : divisor);
    } else if (total && s->has_rows) {
        add_sum(s, times(g, factor, total));
    } else if (op == &op_neg) {
        take_apart(s, ir_operand(x, 0), ir_neg(g, factor), in_mean);
    } else if (op == &op_add || op == &op_sub) {
        take_apart(s, ir_operand(x, 0), factor, in_mean);
        take_apart(s, ir_operand(x, 1), op == &op_add ? factor : ir_neg(g, factor), in_mean);
    } else if (op == &op_mul && constant >= 0) {
        take_apart(s, ir_operand(x, 1 - constant), times(g, factor, ir_operand(x, constant)),
                   in_mean);
    } else if (op == &op_div && constant == 1) {
        take_apart(s, ir_operand(x, 0), ir_div(g, factor, ir_cast(g, ir_operand(x, 1), GY_F64)),
                   in_mean);
    } else {
        add_rest(s, times(g, factor, of_whole_batch(s, given, in_mean)));
    }
}

void terms_add(term_list *all, gy_value x, const reductions *known, gy_value rows,
               gy_value weight) {
    gy_value leaves = gy_flatten(gy_trace_of(x), rows);
    call c;
    if (!call_tensors(&c, "metric", VALUES(x, weight))) return;
    spread_note_report(x);
    search s = {c.t, all, known, gy_kind_of(rows) != GY_KIND_NONE};
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        ir_value *leaf = tensor_behind(gy_at(leaves, i));
        /* The loss may have been given another alias of the same tensor. */
        while (leaf && ir_is(leaf, &op_identity) && can_be_opened(&s, leaf))
            leaf = ir_operand(leaf, 0);
        if (leaf && leaf->type.rank) remember(&s, leaf, ROWS);
    }
    ir_value *zero = ir_number(c.g, GY_F64, 0), *divisor = ir_cast(c.g, c.in[1], GY_F64);
    take_apart(&s, c.in[0], ir_number(c.g, GY_F64, 1), false);
    if (!s.rest) return;
    ir_value *counted = ir_where(c.g, ir_equal(c.g, divisor, zero), zero, s.rest);
    add_mean(&s, ir_mul(c.g, counted, divisor), divisor);
}
