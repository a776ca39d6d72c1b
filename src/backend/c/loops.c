/* Tensor work as plain loops, which a compiler can unroll and vectorise. */
#include <string.h>

#include "backend/c/writer.h"

static void open_loop(c_writer *e, int axis, int size, bool independent) {
    say(&e->body, "%sfor (ptrdiff_t i%d = 0; i%d < %s; i%d++) {", independent ? "INDEPENDENT " : "",
        axis, axis, get_int(e, size), axis);
}

/* Opens a block, and a loop over each axis that has more than one entry. Returns how many. */
static int open_loops(c_writer *e, const int *dims, int rank, bool independent) {
    int opened = 0, last = rank - 1;
    while (last > 0 && plan_knows_as(e->plan, dims[last], 1)) last--;
    for (int axis = 0; axis < rank; axis++) {
        if (plan_knows_as(e->plan, dims[axis], 1)) continue;
        open_loop(e, axis, dims[axis], independent && axis == last);
        opened++;
    }
    if (!opened) say(&e->body, "{");
    return opened ? opened : 1;
}

static void close_loops(c_writer *e, int count) {
    while (count--) say(&e->body, "}");
}

/* In those loops: how many elements on from its start a tensor is. */
const char *index_in(c_writer *e, const int *dims, int rank, const int *strides) {
    const char *sum = NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (plan_knows_as(e->plan, dims[axis], 1) || plan_knows_as(e->plan, strides[axis], 0))
            continue;
        const char *part = plan_knows_as(e->plan, strides[axis], 1)
                               ? spell(e->arena, "i%d", axis)
                               : spell(e->arena, "i%d * %s", axis, get_int(e, strides[axis]));
        sum = sum ? spell(e->arena, "%s + %s", sum, part) : part;
    }
    return sum ? sum : "0";
}

/* ---- Nests */

const char *element_of(c_writer *e, const nest *n, const term *t) {
    int r = slot_at(t->at.base, t->at.offset);
    if (r) return get(e, r, t->dtype);
    const char *index = index_in(e, n->dims, n->rank, t->at.strides);
    if (t->shift_stride)
        index = spell(e->arena, "%s + v%d * %s", index, t->shift, get_int(e, t->shift_stride));
    return spell(e->arena, "%s[%s]", pointer_to(e, t->dtype, t->at.base, t->at.offset), index);
}

/* A gather needs no position if its table is one scalar, or has all its rows in one place. */
bool is_written_out(const nest *n, const term *position) {
    if (position->kind != TERM_POSITION) return true;
    for (const term *t = n->terms; t < n->terms + n->count; t++)
        if (t->shift_stride && n->terms + t->shift == position &&
            !slot_at(t->at.base, t->at.offset))
            return true;
    return false;
}

void write_term(c_writer *e, const nest *n, const term *t) {
    if (!is_written_out(n, t)) return;
    const char *in[3] = {"", "", ""};
    for (int i = 0; i < t->in_count; i++) in[i] = spell(e->arena, "v%d", t->in[i]);
    if (t->kind == TERM_SCATTER)
        in[0] = formula(e, typed_op_of(n, t), (const char *[]){element_of(e, n, t), in[0]});
    if (t->kind >= TERM_STORE)
        say(&e->body, "%s = %s;", element_of(e, n, t), in[0]);
    else
        say(&e->body, "%s v%d = %s;", c_type(t->dtype), (int)(t - n->terms),
            t->kind <= TERM_LOAD ? element_of(e, n, t) : formula(e, typed_op_of(n, t), in));
}

static void write_map(c_writer *e, const nest *n) {
    for (int axis = 0; axis < n->rank; axis++)
        if (plan_knows_as(e->plan, n->dims[axis], 0)) return;
    int opened = open_loops(e, n->dims, n->rank, !nest_has(n, TERM_SCATTER));
    for (int i = 0; i < n->count; i++) write_term(e, n, &n->terms[i]);
    close_loops(e, opened);
}

static void write_fold(c_writer *e, const nest *w) {
    const strided *from = &w->terms[0].at, *to = &w->terms[1].at;
    const op_def *op = w->terms[1].op;
    gy_dtype dtype = w->terms->dtype;
    const char *type = c_type(dtype), *n = get_int(e, w->dims[1]), *inner = get_int(e, w->dims[2]);
    source *out = &e->body;
    open_loop(e, 0, w->dims[0], false);
    say(out, "const %ss *x = %s + i0 * %s * %s;", type,
        pointer_to(e, dtype, from->base, from->offset), n, inner);
    say(out, "%ss *y = %s + i0 * %s;", type, pointer_to(e, dtype, to->base, to->offset), inner);
    if (op == &op_add && plan_knows_as(e->plan, w->dims[2], 1)) {
        e->uses_products[dtype] = true;
        /* Inlined with an open length, the sum makes gcc warn of a small array's end. */
        say(out, "*y = %s_sum_%s(x, %s);", plan_knows(e->plan, w->dims[1]) ? "row" : "long", type,
            n);
    } else {
        say(out, "for (ptrdiff_t i2 = 0; i2 < %s; i2++) y[i2] = %s;", inner,
            op == &op_add       ? "0"
            : op == &op_maximum ? "-INFINITY"
                                : "INFINITY");
        open_loop(e, 1, w->dims[1], false);
        open_loop(e, 2, w->dims[2], true);
        const char *in[] = {"y[i2]", spell(e->arena, "x[i1 * %s + i2]", inner)};
        say(out, "y[i2] = %s;", formula(e, (typed_op){op, dtype, dtype, 2}, in));
        close_loops(e, 2);
    }
    close_loops(e, 1);
}

/* ---- Products */

/* Its address in the loops over the batch, and its row stride. */
static const char *matrix_fields(c_writer *e, const product_work *w, gy_dtype dtype,
                                 const strided *at) {
    const char *start = pointer_to(e, dtype, at->base, at->offset),
               *skip = index_in(e, w->dims, w->rank - 2, at->strides);
    if (strcmp(skip, "0") != 0) start = spell(e->arena, "%s + %s", start, skip);
    return spell(e->arena, "%s, %s", start, get_int(e, at->strides[w->rank - 2]));
}

static void write_product(c_writer *e, const product_work *w, gy_dtype dtype) {
    int last = w->rank - 1, opened = last > 1 ? open_loops(e, w->dims, last - 1, false) : 0;
    e->uses_products[dtype] = true;
    source *out = &e->body;
    const plan *p = e->plan;
    bool is_row = plan_knows_as(p, w->dims[last - 1], 1) && plan_knows(p, w->dims[last]) &&
                  plan_knows_as(p, w->b.strides[last], 1) && plan_knows(p, w->k);
    say(out, "%sproduct_%s((product){", is_row ? "row_" : "", c_type(dtype));
    say(out, "%s, %s, %s, %s,", get_int(e, w->dims[last - 1]), get_int(e, w->dims[last]),
        get_int(e, w->k), matrix_fields(e, w, dtype, &w->c));
    say(out, "%s, %s,", matrix_fields(e, w, dtype, &w->a), get_int(e, w->a.strides[last]));
    say(out, "%s, %s,", matrix_fields(e, w, dtype, &w->b), get_int(e, w->b.strides[last]));
    say(out, "%s,", w->has_addend ? matrix_fields(e, w, dtype, &w->addend) : "NULL, 0");
    say(out, "});");
    close_loops(e, opened);
}

void write_work(c_writer *e, const step *s) {
    if (s->kind == STEP_PRODUCT)
        write_product(e, s->product, s->product->dtype);
    else if (s->nest->is_long_fold)
        write_fold(e, s->nest);
    else
        write_map(e, s->nest);
}
