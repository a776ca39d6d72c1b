#include "plan/operands.h"

typedef struct visitor {
    void (*fn)(void *user, int r);
    void *user;
} visitor;

static void visit(visitor v, const int *regs, int count) {
    for (int i = 0; i < count; i++) v.fn(v.user, regs[i]);
}

/* The register with the address, or the one that is the place itself. */
static int holder(int base, int64_t offset) {
    return base == REG_SELF ? register_at(base, offset) : base;
}

static void visit_access(visitor v, const strided *at, int rank) {
    v.fn(v.user, holder(at->base, at->offset));
    visit(v, at->strides, rank);
}

static void visit_call(visitor v, const call_work *w) {
    for (int k = 0; k <= w->count; k++) {
        const call_tensor *t = k < w->count ? &w->in[k] : &w->out;
        v.fn(v.user, holder(t->base, t->offset));
        visit(v, t->dims, t->rank);
    }
}

static void visit_nest(visitor v, const nest *n) {
    for (int k = 0; k < nest_access_count(n); k++) visit_access(v, &nest_access(n, k)->at, n->rank);
    visit(v, n->dims, n->rank);
}

static void visit_product(visitor v, const gemm_work *w) {
    const strided *matrices[] = {&w->a, &w->b, &w->addend, &w->c};
    for (int k = 0; k < 4; k++) visit_access(v, matrices[k], w->rank);
    visit(v, w->dims, w->rank);
    visit(v, (int[]){w->k, w->length_count}, 2);
    visit_access(v, &w->lengths, 0);
}

void each_operand(const plan *p, const instruction *i, void (*fn)(void *user, int r), void *user) {
    visitor v = {fn, user};
    if (is_tensor_work(i->op) && i->a)
        visit(v, p->tilings.at[i->a - 1].dims, p->tilings.at[i->a - 1].rank);
    if (i->op == I_BY_ROWS) {
        for (const instruction *inner = i + 1; inner < p->code.at + i->n; inner++)
            each_operand(p, inner, fn, user);
    } else if (i->op >= I_CHECK && i->op <= I_OUTPUT) {
        visit_call(v, i->work);
    } else if (i->op == I_NEST) {
        visit_nest(v, i->work);
    } else if (is_tensor_work(i->op)) {
        visit_product(v, i->work);
    } else {
        bool addresses = (i->op >= I_LOAD_1 && i->op <= I_STORE_8) || i->op == I_ACTIVE_ROWS ||
                         i->op == I_FINISHED_ROWS;
        visit(v, (int[]){i->o, addresses ? holder(i->a, i->n) : i->a, i->b, i->c}, 4);
    }
}
