/* Tensor work as plain loops, which a compiler can unroll and vectorise. */
#include <string.h>

#include "emit/emitter.h"

static void open_loop(emitter *e, int axis, int size, bool independent) {
    say(&e->body, "%sfor (ptrdiff_t i%d = 0; i%d < %s; i%d++) {", independent ? "INDEPENDENT " : "",
        axis, axis, get_int(e, size), axis);
}

/* Opens a block, and a loop over each axis that has more than one entry. Returns how many. */
static int open_loops(emitter *e, const int *dims, int rank, bool independent) {
    int opened = 0, last = rank - 1;
    while (last > 0 && is_known_as(e, dims[last], 1)) last--;
    for (int axis = 0; axis < rank; axis++) {
        if (is_known_as(e, dims[axis], 1)) continue;
        open_loop(e, axis, dims[axis], independent && axis == last);
        opened++;
    }
    if (!opened) say(&e->body, "{");
    return opened ? opened : 1;
}

static void close_loops(emitter *e, int count) {
    while (count--) say(&e->body, "}");
}

/* In those loops: how many elements on from its start a tensor is. */
static const char *index_in(emitter *e, const int *dims, int rank, const int *strides) {
    const char *sum = NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (is_known_as(e, dims[axis], 1) || is_known_as(e, strides[axis], 0)) continue;
        const char *term = is_known_as(e, strides[axis], 1)
                               ? spell(e->arena, "i%d", axis)
                               : spell(e->arena, "i%d * %s", axis, get_int(e, strides[axis]));
        sum = sum ? spell(e->arena, "%s + %s", sum, term) : term;
    }
    return sum ? sum : "0";
}

/* ---- Maps and copies */

static const ir_value *literal_behind(const map_stream *s) {
    const ir_value *x = ir_unbroadcast((ir_value *)s->value);
    return x->data && type_count(&x->type) == 1 ? x : NULL;
}

static const char *value_name(emitter *e, const map_work *w, const ir_value *x) {
    for (int i = 0; i < w->input_count; i++) {
        const ir_value *literal = w->streams[i].value == x ? literal_behind(&w->streams[i]) : NULL;
        if (literal) return spell_number(e->arena, x->type.dtype, literal->data, 0);
        if (w->streams[i].value == x) return spell(e->arena, "in%d", i);
    }
    int member = 0;
    while (w->ops[member]->results != x) member++;
    return spell(e->arena, "v%d", member);
}

/* All is read before anything is written, since an output may replace an input. */
void write_element(emitter *e, source *out, const map_work *w, const char *const *elements) {
    for (int i = 0; i < w->input_count; i++)
        if (!literal_behind(&w->streams[i]))
            say(out, "%s in%d = %s;", c_type(w->streams[i].dtype), i, elements[i]);
    for (int member = 0; member < w->op_count; member++) {
        const ir_node *node = w->ops[member];
        const char *in[3] = {"", "", ""};
        for (int i = 0; i < node->operand_count; i++) in[i] = value_name(e, w, node->operands[i]);
        say(out, "%s v%d = %s;", c_type(node->results->type.dtype), member,
            formula_of(e, node, in));
    }
    for (int i = w->input_count; i < w->stream_count; i++)
        say(out, "%s = %s;", elements[i], value_name(e, w, w->streams[i].value));
}

static void write_map(emitter *e, const map_work *w) {
    for (int axis = 0; axis < w->rank; axis++)
        if (is_known_as(e, w->dims[axis], 0)) return;
    const char *elements[MAP_MAX_STREAMS] = {0};
    for (int i = 0; i < w->stream_count; i++) {
        const map_stream *s = &w->streams[i];
        if (s->value && i < w->input_count && literal_behind(s)) continue;
        int r = register_at(s->at.base, s->at.offset);
        elements[i] =
            r ? get(e, r, s->dtype)
              : spell(e->arena, "%s[%s]", pointer_to(e, s->dtype, s->at.base, s->at.offset),
                      index_in(e, w->dims, w->rank, s->at.strides));
    }
    int opened = open_loops(e, w->dims, w->rank, true);
    if (w->op_count)
        write_element(e, &e->body, w, elements);
    else
        say(&e->body, "%s = %s;", elements[1], elements[0]);
    close_loops(e, opened);
}

/* ---- Reductions and products */

static void write_reduce(emitter *e, const reduce_work *w, const ir_node *node) {
    gy_dtype dtype = node->results->type.dtype;
    const op_def *op = node->op == &op_sum          ? &op_add
                       : node->op == &op_reduce_max ? &op_maximum
                                                    : &op_minimum;
    const char *type = c_type(dtype), *n = get_int(e, w->n), *inner = get_int(e, w->inner);
    source *out = &e->body;
    open_loop(e, 0, w->outer, false);
    say(out, "const %ss *x = %s + i0 * %s * %s;", type,
        pointer_to(e, dtype, w->in.base, w->in.offset), n, inner);
    say(out, "%ss *y = %s + i0 * %s;", type, pointer_to(e, dtype, w->out.base, w->out.offset),
        inner);
    if (op == &op_add && is_known_as(e, w->inner, 1)) {
        e->uses_products[dtype] = true;
        say(out, "*y = row_sum_%s(x, %s);", type, n);
    } else {
        say(out, "for (ptrdiff_t i2 = 0; i2 < %s; i2++) y[i2] = %s;", inner,
            op == &op_add       ? "0"
            : op == &op_maximum ? "-INFINITY"
                                : "INFINITY");
        open_loop(e, 1, w->n, false);
        open_loop(e, 2, w->inner, true);
        const char *in[] = {"y[i2]", spell(e->arena, "x[i1 * %s + i2]", inner)};
        say(out, "y[i2] = %s;", formula(e, op, dtype, dtype, in, 2));
        close_loops(e, 2);
    }
    close_loops(e, 1);
}

/* Its address in the loops over the batch, and its row stride. */
static const char *matrix_fields(emitter *e, const gemm_work *w, gy_dtype dtype,
                                 const strided *at) {
    const char *start = pointer_to(e, dtype, at->base, at->offset),
               *skip = index_in(e, w->dims, w->rank - 2, at->strides);
    if (strcmp(skip, "0") != 0) start = spell(e->arena, "%s + %s", start, skip);
    if (w->packed && at == &w->b) return spell(e->arena, "%s, %d", start, w->kernels->panel);
    return spell(e->arena, "%s, %s", start, get_int(e, at->strides[w->rank - 2]));
}

static void write_product(emitter *e, const gemm_work *w, gy_dtype dtype) {
    int last = w->rank - 1, opened = last > 1 ? open_loops(e, w->dims, last - 1, false) : 0;
    e->uses_products[dtype] = true;
    source *out = &e->body;
    say(out, "product_%s((product){", c_type(dtype));
    say(out, "%s, %s, %s, %s,", get_int(e, w->dims[last - 1]), get_int(e, w->dims[last]),
        get_int(e, w->k), matrix_fields(e, w, dtype, &w->c));
    say(out, "%s, %s,", matrix_fields(e, w, dtype, &w->a), get_int(e, w->a.strides[last]));
    say(out, "%s, %s, %d,", matrix_fields(e, w, dtype, &w->b),
        w->packed ? "1" : get_int(e, w->b.strides[last]), w->packed ? w->kernels->panel : 0);
    say(out, "%s,", w->has_addend ? matrix_fields(e, w, dtype, &w->addend) : "NULL, 0");
    say(out, "});");
    close_loops(e, opened);
}

void write_work(emitter *e, const instruction *i) {
    const ir_node *node = e->plan->origins.at[i - e->plan->code.at];
    if (i->op == I_GEMM)
        write_product(e, i->work, node->results->type.dtype);
    else if (i->op == I_REDUCE)
        write_reduce(e, i->work, node);
    else
        write_map(e, i->work);
}
