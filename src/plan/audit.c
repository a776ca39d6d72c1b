/* Checks a plan: that each slot is set before it is read and holds what it is read as, that
   nests are well formed, that the parts of a ROWS step cannot get in each other's way, and that
   nothing can fail between the decision to commit and the commit. */
#include "plan/operands.h"

typedef struct auditor {
    const plan *plan;
    error *e;
    const step *step;
    const step *rows; /* that is being looked into */
    bool has_decided;
    struct setting {
        bool is_set;
        const step *rows; /* that it belongs to */
    } * slots;
} auditor;

static void require(const auditor *a, bool holds, const char *what) {
    if (!holds) error_set(a->e, GY_INVALID, "internal error: step %d: %s", a->step->number, what);
}

static void see_operand(void *user, int r, operand_role role) {
    auditor *a = user;
    require(a, r >= 0 && r < a->plan->slots.count, "it names no slot");
    if (!r || a->e->status != GY_OK) return;
    const slot_info *about = &a->plan->about.at[r];
    struct setting *s = &a->slots[r];
    require(a, role != ROLE_PLACE || about->holds == HOLDS_ADDRESS, "a number serves as a place");
    if (role != ROLE_RESULT) {
        require(a, s->is_set, "it reads a slot that nothing has set");
        require(a, !s->rows || s->rows == a->rows, "it reads what belongs to a part");
    } else if (!about->constant) { /* a received tensor names its fixed sizes too */
        require(a, !s->is_set || s->rows == a->rows, "a part writes what all parts share");
        *s = (struct setting){true, a->rows};
    }
}

static void audit_term(const auditor *a, const nest *n, const term *t) {
    int number = (int)(t - n->terms);
    bool reads = number < n->load_count, writes = t >= nest_stores(n);
    require(a, reads == (t->kind <= TERM_LOAD) && writes == (t->kind >= TERM_STORE),
            "its terms are out of order");
    require(a, !number || t[-1].kind != TERM_FOLD || t->kind == TERM_FOLD,
            "a term follows its folds");
    for (int i = 0; i < t->in_count; i++) {
        require(a, t->in[i] >= 0 && t->in[i] < number, "a term reads a later one");
        if (a->e->status != GY_OK) return;
        const term *in = &n->terms[t->in[i]];
        require(a, in->kind == TERM_LOAD || in->kind == TERM_APPLY,
                "a term reads one that gives no value");
    }
    if (t->op)
        require(a, t->op->map[typed_op_of(n, t).from], "an op does not take its operand's type");
    require(a, !t->shift_stride || (t->shift < number && n->terms[t->shift].kind == TERM_POSITION),
            "an access is shifted by no position");
    if (t->kind == TERM_FOLD)
        require(a, n->fold_axis >= 0 && plan_knows_as(a->plan, t->at.strides[n->fold_axis], 0),
                "a fold moves along its axis");
}

static void audit_nest(const auditor *a, const nest *n) {
    require(a,
            n->rank >= 2 && n->store_count > 0 && nest_op_count(n) <= NEST_MOST_OPS &&
                nest_access_count(n) <= NEST_MOST_ACCESSES,
            "a nest is too small or too large");
    for (const term *t = n->terms; t < n->terms + n->count; t++) audit_term(a, n, t);
    if (n->fold_axis < 0 || n->is_long_fold) return;
    int length = n->dims[n->fold_axis];
    int row = machine_is_gpu(a->plan->graph->machine) ? NEST_LONGEST_GPU_ROW : NEST_LONGEST_ROW;
    require(a,
            plan_knows(a->plan, length) &&
                a->plan->slots.at[length].i <=
                    (n->fold_axis == n->rank - 1 ? row : NEST_LONGEST_COLUMN),
            "a fold is too long for its nest");
}

static void audit_block(auditor *a, const step *first, const step *outer);

static void audit_step(auditor *a, const step *s) {
    const plan *p = a->plan;
    require(a, !a->rows || s->kind < STEP_ROWS, "a part deals with the host, or has parts itself");
    require(a,
            !a->has_decided ||
                (s->kind != STEP_ALLOCATE && s->kind != STEP_CHECK && s->kind != STEP_LOOP),
            "a step that has been decided on can fail");
    if (s->kind == STEP_DECIDE || s->kind == STEP_COMMITTED)
        a->has_decided = s->kind == STEP_DECIDE;
    if (s->kind == STEP_NEST) audit_nest(a, s->nest);
    if (s->kind == STEP_ALLOCATE)
        require(a,
                s->allocation.buffer < p->buffers.count &&
                    p->buffers.at[s->allocation.buffer].is_local == (a->rows != NULL),
                "it allocates in the wrong memory");
    if (s->kind == STEP_ROWS) a->rows = s;
    each_own_operand(s, see_operand, a);
    for (int i = 0; i < s->block_count; i++) audit_block(a, s->blocks[i], s);
    a->step = s;
    if (s->kind == STEP_LOOP) see_operand(a, s->loop.again, ROLE_NUMBER);
    if (s->kind == STEP_ROWS) a->rows = NULL;
}

static void audit_block(auditor *a, const step *first, const step *outer) {
    for (const step *s = first; s && a->e->status == GY_OK; s = s->next) {
        a->step = s;
        require(a, s->outer == outer && a->plan->steps.at[s->number] == s,
                "it is not where it says");
        audit_step(a, s);
    }
}

bool plan_verify(const plan *p, arena *scratch) {
    auditor a = {p, scratch->error, .slots = ARENA_NEW(scratch, struct setting, p->slots.count)};
    if (!a.slots) return false;
    for (int r = 0; r < p->slots.count; r++) a.slots[r].is_set = plan_knows(p, r);
    FOR_EACH (relocation, r, p->relocations) a.slots[r->slot].is_set = true;
    FOR_EACH (const product_work *, w, p->kept_packs) a.slots[(*w)->latest].is_set = true;
    audit_block(&a, p->first, NULL);
    return a.e->status == GY_OK;
}
