#include "plan/operands.h"

typedef struct visitor {
    operand_fn fn;
    void *user;
} visitor;

static void reads(visitor v, const int *regs, int count) {
    for (int i = 0; i < count; i++) v.fn(v.user, regs[i], false);
}

/* The register with the address, or the one that is the place itself. */
static int holder(int base, int64_t offset) {
    return base == REG_SELF ? register_at(base, offset) : base;
}

static void reads_access(visitor v, const strided *at, int rank) {
    v.fn(v.user, holder(at->base, at->offset), false);
    reads(v, at->strides, rank);
}

static void visit_call(visitor v, const instruction *i) {
    const call_work *w = i->work;
    int filled = i->op == I_SOURCE ? ((const host_source *)w->node->attrs.payload)->count : 0;
    for (int k = 0; k < w->count; k++) {
        const call_tensor *t = &w->in[k];
        v.fn(v.user, holder(t->base, t->offset), k < filled);
        for (int axis = 0; axis < t->rank; axis++) v.fn(v.user, t->dims[axis], k < filled);
    }
    v.fn(v.user, holder(w->out.base, w->out.offset), w->out.base == REG_SELF);
    reads(v, w->out.dims, w->out.rank);
}

static void visit_work(visitor v, const instruction *i) {
    const map_work *elementwise = i->work;
    const gemm_work *product = i->work;
    const reduce_work *fold = i->work;
    if (i->op == I_REDUCE) {
        reads(v, (int[]){fold->outer, fold->n, fold->inner}, 3);
        reads_access(v, &fold->in, 0);
        reads_access(v, &fold->out, 0);
    } else if (i->op == I_GEMM || i->op == I_PACK) {
        const strided *matrices[] = {&product->a, &product->b, &product->addend, &product->c};
        for (int k = 0; k < 4; k++) reads_access(v, matrices[k], product->rank);
        reads(v, product->dims, product->rank);
        reads(v, (int[]){product->k, product->length_count}, 2);
        reads_access(v, &product->lengths, 0);
    } else {
        for (int k = 0; k < elementwise->stream_count; k++)
            reads_access(v, &elementwise->streams[k].at, elementwise->rank);
        reads(v, elementwise->dims, elementwise->rank);
    }
}

void each_operand(const plan *p, const instruction *i, operand_fn fn, void *user) {
    visitor v = {fn, user};
    if (i->op >= I_CHECK && i->op <= I_OUTPUT) {
        visit_call(v, i);
    } else if (is_tensor_work(i->op)) {
        if (i->a) reads(v, p->tilings.at[i->a - 1].dims, p->tilings.at[i->a - 1].rank);
        visit_work(v, i);
    } else if (i->op != I_IF_CHANGED) { /* whose registers are its own affair */
        bool addresses = (i->op >= I_LOAD_1 && i->op <= I_STORE_8) || i->op == I_ACTIVE_ROWS ||
                         i->op == I_FINISHED_ROWS;
        reads(v, (int[]){i->o, addresses ? holder(i->a, i->n) : i->a, i->b, i->c}, 4);
        if (i->op < I_STORE_1 || i->op > I_STORE_8) fn(user, i->o, true);
    }
}
