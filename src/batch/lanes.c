/* Weighs the narrow work of a vmap's body against the wide work. The answer affects only speed. */
#include "batch/lanes.h"

enum {
    WIDE = 32, /* elements along a last axis, which fill vectors well */
    SMALL_PRODUCT =
        1024,       /* multiply-adds, up to which elementwise ops can stand in for a product */
    OPEN_SIZE = 64, /* the guess */
    LANES = 8,
};

typedef struct scales {
    int64_t narrow, wide; /* vector instructions for each row */
    bool is_deep;         /* it has a loop or a product, and so does much with each element */
} scales;

static int64_t guess(ir_dim size) { return size.of ? OPEN_SIZE : size.n; }

static int64_t guess_trips(const ir_control *c) {
    return c->selector ? 1 : c->enter ? OPEN_SIZE : guess(ir_dim_of(c->limit));
}

static void weigh_op(scales *s, const ir_node *node, int64_t times) {
    const ir_type *box = &op_box(node)->type;
    int64_t count = 1, run = 1;
    for (int i = 0; i < box->rank; i++) {
        count = size_mul(count, guess(box->dims[i]));
        if (!dim_is(box->dims[i], 1)) run = guess(box->dims[i]);
    }
    bool is_wide = run >= WIDE;
    if (node->op->kind == KIND_PRODUCT) {
        count = size_mul(count, guess(node->operands[0]->type.dims[box->rank - 1]));
        is_wide = count > SMALL_PRODUCT;
        s->is_deep = true;
    }
    int64_t *side = is_wide ? &s->wide : &s->narrow;
    *side = size_add(*side, size_mul(times, count / LANES + 1));
}

static void weigh(scales *s, const ir_region *region, int64_t times) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        s->is_deep = s->is_deep || ir_is_loop(node);
        for (int i = 0; c && i < c->region_count; i++)
            weigh(s, &c->regions[i], size_mul(times, guess_trips(c)));
        if (node->result_count == 1 && !op_is_free(node->op) &&
            dtype_is_float(node->results->type.dtype))
            weigh_op(s, node, times);
    }
}

/* Wide work loses little in lanes, while narrow work gains a whole vector's width. But it must
   repay turning the inputs and the results. */
bool suits_lanes(const ir_region *body) {
    scales s = {0};
    weigh(&s, body, 1);
    return s.is_deep && s.narrow >= s.wide / 2;
}
