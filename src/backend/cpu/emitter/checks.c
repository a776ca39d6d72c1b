/* Checks whose usual outcome takes a comparison or two. Where that raises a doubt, the VM makes the
   check itself, and so every error is worded in one place. */
#include "backend/cpu/emitter/translate.h"

static ref scalar_of(translator *t, const call_tensor *x) {
    int r = slot_at(x->base, x->offset);
    if (r) return read_slot(t, r, x->dtype);
    return load(t->b, locate(t, x->base, x->offset), form_for(x->dtype, 1, 0));
}

/* -1 unless it is fixed. */
static int64_t count_of(const translator *t, const call_tensor *x) {
    int64_t count = 1;
    for (int i = 0; i < x->rank; i++) {
        if (fixed_size(t, x->dims[i]) < 0) return -1;
        count = size_mul(count, fixed_size(t, x->dims[i]));
    }
    return count;
}

static ref is_outside(body *b, ref x, ref most) {
    return binary(b, P_OR, binary(b, P_LESS, x, integer(b, 0)), binary(b, P_LESS, most, x));
}

/* Whether `count` entries from the position in operand 1 on may fail to lie in operand 0. */
static ref leaves_axis(translator *t, const call_work *w, ref count) {
    ref size = read_integer(t, w->in[0].dims[w->node->attrs.axis]);
    return is_outside(t->b, scalar_of(t, &w->in[1]), binary(t->b, P_SUB, size, count));
}

static ref sizes_differ(translator *t, const call_work *w) {
    ref any = integer(t->b, 0);
    for (int i = 0; i < w->out.rank; i++) {
        ref has = read_integer(t, w->in->dims[i]), needs = read_integer(t, w->out.dims[i]);
        any = binary(t->b, P_OR, any, binary(t->b, P_XOR, has, needs));
    }
    return any;
}

/* Zero times a finite number is zero, and times any other is NaN. */
static ref any_not_finite(translator *t, const call_work *w) {
    enum { MOST_BYTES = 8192, CHAINS = 4 };
    body *b = t->b;
    int64_t bytes = 0;
    for (const call_tensor *x = w->in; x < w->in + w->count; x++) {
        if (count_of(t, x) < 0 || x->dtype != w->in->dtype) return 0;
        bytes = size_add(bytes, size_mul(count_of(t, x), gy_dtype_size(x->dtype)));
    }
    if (bytes > MOST_BYTES) return 0;
    int size = (int)gy_dtype_size(w->in->dtype), turn = 0;
    form whole = {(uint8_t)size, (uint8_t)(t->vector_bytes / size)};
    ref zero = constant(b, whole, 0), chain[CHAINS] = {zero, zero, zero, zero};
    for (const call_tensor *x = w->in; x < w->in + w->count; x++)
        for (int64_t done = 0; done < count_of(t, x); done += whole.lanes, turn++) {
            ref v = load_padded(b, locate(t, x->base, x->offset + done * size), integer(b, size),
                                whole.lanes, count_of(t, x) - done,
                                constant(b, with_lanes(whole, 1), 0));
            chain[turn % CHAINS] = ternary(b, P_FMA, v, zero, chain[turn % CHAINS]);
        }
    ref low = binary(b, P_FADD, chain[0], chain[1]), high = binary(b, P_FADD, chain[2], chain[3]);
    return signs(b, unary(b, P_IS_NAN, binary(b, P_FADD, low, high)));
}

/* An integer that is zero only if the check passes; or 0. */
static ref doubt_of(translator *t, const call_work *w) {
    body *b = t->b;
    const op_def *op = w->node->op;
    int axis = w->node->attrs.axis;
    if (op == &op_check) return binary(b, P_EQUAL, scalar_of(t, w->in), integer(b, 0));
    if (op == &op_as_size) return is_outside(b, scalar_of(t, w->in), integer(b, w->node->attrs.n));
    if (op == &op_slice) return leaves_axis(t, w, read_integer(t, w->out.dims[axis]));
    if (op == &op_update_slice) return leaves_axis(t, w, read_integer(t, w->in[2].dims[axis]));
    if ((op == &op_gather || op == &op_scatter_add) && count_of(t, &w->in[1]) == 1)
        return leaves_axis(t, w, integer(b, 1));
    if (op == &op_refine) return sizes_differ(t, w);
    return op == &op_check_gradients ? any_not_finite(t, w) : 0;
}

bool translate_call(translator *t, const step *s) {
    const call_work *w = s->call;
    if (s->kind == STEP_CALL && w->node->op == &op_as_size) {
        write_slot(t, slot_at(w->out.base, w->out.offset), GY_I64, scalar_of(t, w->in));
        return true;
    }
    ref doubt = s->kind == STEP_CHECK ? doubt_of(t, w) : 0;
    if (doubt) hand_over(t, test_nonzero(t->b, doubt), s);
    return doubt != 0;
}
