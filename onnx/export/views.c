/* Translates the ops that only choose and rearrange elements, and those that join tensors. ONNX
   clamps a slice and broadcasts any size of 1, where Gyre fails, so those cases are checked. */
#include "export/translator.h"

static ox_tensor *same(const ox_site *s) { return s->x; }

static ox_tensor *reshape(const ox_site *s) { return ox_reshape(s->x, ox_sizes(s->t, s->result)); }
static ox_tensor *broadcast(const ox_site *s) { return ox_expand(s->x, ox_sizes(s->t, s->result)); }
static ox_tensor *reverse(const ox_site *s) { return ox_reverse(s->x, s->node->axis); }

static ox_tensor *transpose(const ox_site *s) {
    gy_shape order = {s->result->shape.rank};
    for (int64_t i = 0; i < order.rank; i++) order.dims[i] = s->node->order[i];
    return ox_transpose(s->x, order);
}

/* The reshape moves nothing, but tells a reader of the model which sizes are now equal. */
static ox_tensor *ensure_shape(const ox_site *s) {
    ox_tensor *wanted = ox_sizes(s->t, s->result);
    ox_check(s, ox_not(ox_equal(ox_sizes(s->t, s->node->operands[0]), wanted)), "sizes differ");
    return ox_reshape(s->x, wanted);
}

/* Where `part` ends in operand 0, if it starts at operand 1. */
static ox_tensor *checked_end(const ox_site *s, const gy_graph_value *part) {
    ox_tensor *count = ox_size(s->t, part, s->node->axis);
    ox_tensor *room = ox_sub(ox_size(s->t, s->node->operands[0], s->node->axis), count);
    ox_check(s, ox_or(ox_below(s->y, 0), ox_less(room, s->y)), "the entries are out of range");
    return ox_add(s->y, count);
}

/* A reader cannot tell whether a cut is clamped, unless its end and the axis's size are constants.
   Otherwise a reshape states the result's sizes. */
static ox_tensor *with_sizes(const ox_site *s, ox_tensor *y, const ox_tensor *end) {
    bool is_plain = ox_is_int(end, &(int64_t){0}) && !s->node->operands[0]->sizes[s->node->axis];
    return is_plain ? y : ox_reshape(y, ox_sizes(s->t, s->result));
}

static ox_tensor *slice(const ox_site *s) {
    ox_tensor *end = checked_end(s, s->result);
    return with_sizes(s, ox_slice(s->x, s->node->axis, s->y, end), end);
}

/* With its flag, it adds to the entries that are there. */
static ox_tensor *update_slice(const ox_site *s) {
    int64_t axis = s->node->axis;
    ox_tensor *end = checked_end(s, s->node->operands[2]), *part = s->z;
    if (s->node->flag) part = ox_add(ox_slice(s->x, axis, s->y, end), part);
    ox_tensor *before = ox_slice(s->x, axis, NULL, s->y), *after = ox_slice(s->x, axis, end, NULL);
    return with_sizes(s, OX_CONCAT(axis, before, part, after), end);
}

static ox_tensor *concat(const ox_site *s) {
    int64_t count = s->node->operand_count;
    ox_tensor **parts = LEDGER_NEW(s->t->draft->ledger, ox_tensor *, count);
    if (!parts) return NULL;
    for (int64_t i = 0; i < count; i++) parts[i] = ox_value(s->t, s->node->operands[i]);
    return ox_concat(s->node->axis, parts, count);
}

const ox_row ox_views[] = {
    {"partition", same},      {"reshape", reshape},
    {"broadcast", broadcast}, {"reverse", reverse},
    {"transpose", transpose}, {"ensure_shape", ensure_shape},
    {"slice", slice},         {"update_slice", update_slice},
    {"concat", concat},       {NULL},
};
