/* A plan as text, with a line for each step and for each term of a nest. A slot is s and its
   number, but a constant size is given as it is. An access is its place and then its strides. */
#include <inttypes.h>

#include "plan/plan.h"

typedef struct lister {
    const plan *plan;
    text *out;
    int depth;
} lister;

static void add_typed(const lister *l, const char *before, int r, gy_dtype dtype) {
    const slot *value = &l->plan->slots.at[r];
    if (!plan_knows(l->plan, r) || l->plan->about.at[r].holds != HOLDS_NUMBER)
        text_add(l->out, "%ss%d", before, r);
    else if (dtype == GY_I64)
        text_add(l->out, "%s%" PRId64, before, value->i);
    else
        text_add(l->out, "%s%g", before, number_get(dtype, value, 0));
}

static void add_size(const lister *l, const char *before, int r) {
    add_typed(l, before, r, GY_I64);
}

static void add_sizes(const lister *l, const int *sizes, int count) {
    text_add(l->out, "[");
    for (int i = 0; i < count; i++) add_size(l, i ? "," : "", sizes[i]);
    text_add(l->out, "]");
}

/* False if the place is a slot. */
static bool add_place(const lister *l, const char *before, gy_dtype dtype, int base,
                      int64_t offset) {
    add_typed(l, before, base == SLOT_SELF ? slot_at(base, offset) : base, dtype);
    if (base != SLOT_SELF && offset) text_add(l->out, "%+" PRId64, offset);
    return base != SLOT_SELF;
}

static void add_access(const lister *l, const char *before, gy_dtype dtype, const strided *at,
                       int rank) {
    if (add_place(l, before, dtype, at->base, at->offset)) add_sizes(l, at->strides, rank);
}

static void new_line(const lister *l, int deeper) {
    text_add(l->out, "%s%*s", l->out->length ? "\n" : "", 2 * (l->depth + deeper), "");
}

static void list_scalar(const lister *l, const step *s) {
    const scalar_work *w = &s->scalar;
    add_typed(l, s->kind == STEP_STORE ? "store " : "", w->to, w->op.to);
    if (s->kind == STEP_MOVE) add_typed(l, " = ", w->in[0], w->op.to);
    if (s->kind == STEP_APPLY) text_add(l->out, " = %s", w->op.op->name);
    for (int i = 0; s->kind == STEP_APPLY && i < w->op.in_count; i++)
        add_typed(l, i ? ", " : " ", w->in[i], operand_type(w->op, i));
    if (s->kind < STEP_OFFSET) return;
    add_place(l,
              s->kind == STEP_OFFSET ? " = "
              : s->kind == STEP_LOAD ? " = load "
                                     : " at ",
              w->op.to, w->in[0], w->offset);
    if (plan_knows_as(l->plan, w->in[1], 0)) return;
    add_size(l, " + ", w->in[1]);
    add_size(l, " * ", w->in[2]);
}

static void list_nest(const lister *l, const nest *n) {
    static const char *const kinds[] = {"position", "load", "", "store", "fold ", "scatter "};
    text_add(l->out, "nest ");
    add_sizes(l, n->dims, n->rank);
    for (const term *t = n->terms; t < n->terms + n->count; t++) {
        new_line(l, 1);
        if (t->kind < TERM_STORE) text_add(l->out, "t%d = ", (int)(t - n->terms));
        text_add(l->out, "%s%s", kinds[t->kind], t->op ? t->op->name : "");
        for (int i = 0; i < t->in_count; i++) text_add(l->out, "%s t%d", i ? "," : "", t->in[i]);
        if (t->kind != TERM_APPLY)
            add_access(l, t->in_count ? " at " : " ", t->dtype, &t->at, n->rank);
        if (t->shift_stride) text_add(l->out, " + t%d", t->shift);
        if (t->shift_stride) add_size(l, " * ", t->shift_stride);
    }
}

static void list_product(const lister *l, const step *s) {
    const product_work *w = s->product;
    text_add(l->out, s->kind == STEP_PACK ? "pack " : "product ");
    add_sizes(l, w->dims, w->rank);
    if (s->kind == STEP_PRODUCT) add_size(l, " over ", w->k);
    add_access(l, ": ", w->dtype, &w->c, w->rank);
    if (s->kind == STEP_PRODUCT) add_access(l, " = ", w->dtype, &w->a, w->rank);
    add_access(l,
               s->kind == STEP_PACK ? " = "
               : w->packed          ? " @ packed "
                                    : " @ ",
               w->dtype, &w->b, w->rank);
    if (w->has_addend) add_access(l, " + ", w->dtype, &w->addend, w->rank);
}

static void list_call(const lister *l, const char *verb, const call_work *w) {
    text_add(l->out, "%s %s", verb, w->node->op->name);
    for (int i = 0; i <= w->count; i++) {
        const call_tensor *t = i < w->count ? &w->in[i] : &w->out;
        if (t->base == SLOT_SELF && !t->offset) continue; /* only its shape is of interest */
        if (add_place(l, i == w->count ? " to " : " ", t->dtype, t->base, t->offset))
            add_sizes(l, t->dims, t->rank);
    }
}

static void list_loop(const lister *l, const loop_work *w) {
    add_size(l, w->reverse ? "loop down " : "loop ", w->index);
    if (!plan_knows_as(l->plan, w->limit, INT64_MAX)) add_size(l, " below ", w->limit);
    if (!plan_knows(l->plan, w->enter)) add_size(l, " if ", w->enter);
    if (!plan_knows(l->plan, w->again)) add_size(l, " again if ", w->again);
}

static void list_rows(const lister *l, const rows_work *w) {
    add_size(l, "rows ", w->count);
    if (w->most < INT64_MAX)
        text_add(l->out, " in parts of %s%" PRId64, w->unit ? "at most " : "", w->most);
    add_size(l, ": part ", w->part);
    add_size(l, " from ", w->first);
    add_size(l, " has ", w->size);
}

static void list_step(const lister *l, const step *s) {
    switch (s->kind) {
    case STEP_ALLOCATE:
        text_add(l->out, "s%d = buffer %d", s->allocation.to, s->allocation.buffer);
        add_size(l, s->allocation.keeps ? " grown to " : " of ", s->allocation.bytes);
        break;
    case STEP_NEST: list_nest(l, s->nest); break;
    case STEP_PRODUCT:
    case STEP_PACK: list_product(l, s); break;
    case STEP_CHECK: list_call(l, "check", s->call); break;
    case STEP_CALL: list_call(l, "call", s->call); break;
    case STEP_LOOP: list_loop(l, &s->loop); break;
    case STEP_CASE: add_size(l, "case ", s->selector); break;
    case STEP_ROWS: list_rows(l, &s->rows); break;
    case STEP_RECEIVE: list_call(l, "receive", s->call); break;
    case STEP_SEND: list_call(l, "send", s->call); break;
    case STEP_EXCHANGE: list_call(l, "exchange", s->call); break;
    case STEP_OUTPUT: list_call(l, "give", s->call); break;
    case STEP_DECIDE: text_add(l->out, "decide"); break;
    case STEP_COMMITTED: text_add(l->out, "committed"); break;
    default: list_scalar(l, s);
    }
}

static void list_block(lister l, const step *first) {
    for (const step *s = first; s; s = s->next) {
        new_line(&l, 0);
        list_step(&l, s);
        for (int i = 0; i < s->block_count; i++) {
            if (s->kind == STEP_CASE) new_line(&l, 0);
            if (s->kind == STEP_CASE) text_add(l.out, "branch %d", i);
            list_block((lister){l.plan, l.out, l.depth + 1}, s->blocks[i]);
        }
    }
}

void plan_print(const plan *p, text *out) {
    list_block((lister){p, out}, p->first);
    text_add(out, "\n");
}
