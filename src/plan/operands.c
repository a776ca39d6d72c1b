#include "plan/operands.h"

typedef struct visitor {
    operand_fn fn;
    void *user;
} visitor;

static void visit(visitor v, const int *slots, int count, operand_role role) {
    for (int i = 0; i < count; i++) v.fn(v.user, slots[i], role);
}

static void visit_place(visitor v, int base, int64_t offset, operand_role if_slot) {
    bool is_slot = base == SLOT_SELF;
    v.fn(v.user, is_slot ? slot_at(base, offset) : base, is_slot ? if_slot : ROLE_PLACE);
}

static void visit_access(visitor v, const strided *at, int rank) {
    visit_place(v, at->base, at->offset, ROLE_NUMBER);
    visit(v, at->strides, rank, ROLE_NUMBER);
}

static void visit_scalar(visitor v, const step *s) {
    const scalar_work *w = &s->scalar;
    if (s->kind >= STEP_OFFSET) visit_place(v, w->in[0], w->offset, ROLE_NUMBER);
    visit(v, w->in + (s->kind >= STEP_OFFSET), 3 - (s->kind >= STEP_OFFSET), ROLE_NUMBER);
    v.fn(v.user, w->to, s->kind == STEP_STORE ? ROLE_NUMBER : ROLE_RESULT);
}

static void visit_nest(visitor v, const nest *n) {
    for (int i = 0; i < nest_access_count(n); i++) {
        visit_access(v, &nest_access(n, i)->at, n->rank);
        v.fn(v.user, nest_access(n, i)->shift_stride, ROLE_NUMBER);
    }
    visit(v, n->dims, n->rank, ROLE_NUMBER);
}

static void visit_product(visitor v, const product_work *w) {
    const strided *matrices[] = {&w->a, &w->b, &w->addend, &w->c};
    for (int i = 0; i < 4; i++) visit_access(v, matrices[i], w->rank);
    visit(v, w->dims, w->rank, ROLE_NUMBER);
    v.fn(v.user, w->k, ROLE_NUMBER);
    v.fn(v.user, w->version, ROLE_RESULT);
    v.fn(v.user, w->latest, ROLE_NUMBER);
}

/* A tensor that comes from the host brings its place and its open sizes. */
static void visit_call(visitor v, const step *s) {
    const call_work *w = s->call;
    bool receives = (s->kind == STEP_RECEIVE || s->kind == STEP_EXCHANGE) && w->count;
    int received = receives ? w->count - w->node->operand_count : 0;
    for (const call_tensor *t = w->in + received; t < w->in + w->count; t++) {
        visit_place(v, t->base, t->offset, ROLE_NUMBER);
        visit(v, t->dims, t->rank, ROLE_NUMBER);
    }
    visit(v, w->out.dims, w->out.rank, ROLE_NUMBER);
    visit_place(v, w->out.base, w->out.offset, ROLE_RESULT);
    for (const call_tensor *t = w->in; t < w->in + received; t++) {
        v.fn(v.user, t->base, ROLE_RESULT);
        visit(v, t->dims, t->rank, ROLE_RESULT);
    }
}

void each_own_operand(const step *s, operand_fn fn, void *user) {
    visitor v = {fn, user};
    const loop_work *loop = &s->loop;
    const rows_work *rows = &s->rows;
    switch (s->kind) {
    case STEP_MOVE:
    case STEP_APPLY:
    case STEP_OFFSET:
    case STEP_LOAD:
    case STEP_STORE: visit_scalar(v, s); break;
    case STEP_ALLOCATE:
        fn(user, s->allocation.bytes, ROLE_NUMBER);
        fn(user, s->allocation.to, ROLE_RESULT);
        break;
    case STEP_NEST: visit_nest(v, s->nest); break;
    case STEP_PRODUCT:
    case STEP_PACK: visit_product(v, s->product); break;
    case STEP_LOOP:
        visit(v, (int[]){loop->index, loop->limit, loop->enter, loop->first_step}, 4, ROLE_NUMBER);
        break;
    case STEP_CASE: fn(user, s->selector, ROLE_NUMBER); break;
    case STEP_ROWS:
        visit(v, (int[]){rows->count, rows->work}, 2, ROLE_NUMBER);
        visit(v, (int[]){rows->part, rows->first, rows->size}, 3, ROLE_RESULT);
        break;
    case STEP_DECIDE:
    case STEP_COMMITTED: break;
    default: visit_call(v, s);
    }
}

void each_operand(const step *s, operand_fn fn, void *user) {
    each_own_operand(s, fn, user);
    for (int i = 0; i < s->block_count; i++)
        for (const step *inner = s->blocks[i]; inner; inner = inner->next)
            each_operand(inner, fn, user);
    if (s->kind == STEP_LOOP) fn(user, s->loop.again, ROLE_NUMBER);
}
