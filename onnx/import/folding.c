/* Implements folding. A result may be about as large as its operands, and all results together a
   few times as large as the model. */
#include "import/folding.h"

#include "import/node.h"

enum {
    ALWAYS_KEPT = 256, /* bytes; shapes and axes must be known whatever else has been folded */
    SMALL_RESULT = 64 << 10,
    SMALL_TOTAL = 16 << 20,
    WORKING_ROOM = 1 << 20,
};

typedef struct folding {
    node n;       /* with the eager trace */
    int64_t room; /* for results */
    int64_t cap;  /* the workshop's, before */
} folding;

static bool begin_folding(folding *f, const node *n, unsigned operands) {
    translation *tr = n->translation;
    int64_t bytes = 0;
    for (int64_t i = 0; i < n->input_count; i++) {
        const value *v = operand_value(n, i);
        if (v->kind == ABSENT || (i < 16 && !(operands & OPERAND(i)))) continue;
        if (!v->data) return false;
        bytes += bytes_of(v);
    }
    workshop *w = &tr->session->workshop;
    int64_t left = SMALL_TOTAL + 4 * tr->session->model->ledger.used - tr->folded_bytes;
    *f = (folding){*n, least_of(SMALL_RESULT + 2 * bytes, left), w->cap};
    if (f->room < ALWAYS_KEPT) f->room = ALWAYS_KEPT;
    f->n.t = workshop_trace(w, true);
    if (f->n.t) w->cap = least_of(w->cap, w->used + WORKING_ROOM + 4 * f->room);
    return f->n.t != NULL;
}

static void end_folding(const folding *f) {
    gy_trace_free(f->n.t);
    f->n.translation->session->workshop.cap = f->cap;
}

/* Makes a value of the eager trace a known one. */
static bool keep_result(folding *f, value *v) {
    if (v->kind == ABSENT) return true;
    int64_t count = gy_shape_count(v->shape);
    gy_tensor x;
    if (count < 0 || count > f->room || bytes_of(v) > f->room || gy_fetch(v->traced, &x) != GY_OK)
        return false;
    translation *tr = f->n.translation;
    f->room -= bytes_of(v);
    tr->folded_bytes += bytes_of(v);
    *v = known_value(v->type, x.shape, ledger_copy(&tr->ledger, x.data, (size_t)bytes_of(v)));
    return v->data != NULL;
}

bool fold_node(node *n) {
    folding f;
    if (n->step->op->flags & DRAWS || !begin_folding(&f, n, ~n->step->op->unread)) return false;
    trace_node(&f.n);
    bool is_folded = !has_failed(&f.n);
    for (int64_t i = 0; is_folded && i < n->output_count; i++)
        is_folded = keep_result(&f, output_value(n, i));
    end_folding(&f);
    return is_folded;
}

gy_value precomputed(node *n, unsigned operands, gy_value (*make)(node *n, const void *user),
                     const void *user) {
    folding f;
    if (gy_trace_is_eager(n->t) || !begin_folding(&f, n, operands)) return make(n, user);
    gy_value x = make(&f.n, user);
    value v = traced_value(x, type_like(gy_dtype_of(x)));
    bool is_folded = !has_failed(&f.n) && keep_result(&f, &v);
    end_folding(&f);
    return is_folded ? handle_of(n, &v) : make(n, user);
}
