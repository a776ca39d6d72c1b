/* The tables by which the rows of a ragged batch are packed, with no padding between them.

   The batch's rows are sorted, longest first, and dealt into groups like cards. A packed tensor has
   the groups one after another. A group has its trips in order, and a trip has the group's rows
   that are long enough, which are always its first ones. Only a pass makes these nodes. */
#include "ops/ops.h"

#if EXPORTABLE
enum { LENGTHS, SORTED, TRIPS, GROUPS };

/* Calls `visit` for each row of each trip of each group, and with a row of -1 before each trip and
   at the end. */
static void walk_packed(const op_call *c,
                        void (*visit)(int64_t **out, int64_t at, int64_t trip, int64_t row)) {
    const int64_t *lengths = (const int64_t *)c->in[LENGTHS].data,
                  *sorted = (const int64_t *)c->in[SORTED].data;
    int64_t rows = c->in[LENGTHS].shape.dims[0], trips = tensor_int(&c->in[TRIPS]);
    int64_t groups = tensor_int(&c->in[GROUPS]), *out = (int64_t *)c->out.data, at = 0;
    for (int64_t group = 0; group < groups; group++)
        for (int64_t trip = 0; trip < trips; trip++) {
            visit(&out, at, trip, -1);
            for (int64_t i = group; i < rows && trip < lengths[sorted[i]]; i += groups)
                visit(&out, at++, trip, sorted[i]);
        }
    visit(&out, at, trips, -1);
}

static void note_start(int64_t **out, int64_t at, int64_t trip, int64_t row) {
    (void)trip;
    if (row < 0) *(*out)++ = at;
}

static void note_trip(int64_t **out, int64_t at, int64_t trip, int64_t row) {
    if (row >= 0) (*out)[at] = trip;
}

static void note_row(int64_t **out, int64_t at, int64_t trip, int64_t row) {
    (void)trip;
    if (row >= 0) (*out)[at] = row;
}

static void deal_rows(const op_call *c) {
    const int64_t *sorted = (const int64_t *)c->in[SORTED].data;
    int64_t rows = c->in[SORTED].shape.dims[0], groups = tensor_int(&c->in[GROUPS]),
            *out = (int64_t *)c->out.data;
    for (int64_t group = 0; group < groups; group++)
        for (int64_t i = group; i < rows; i += groups) *out++ = sorted[i];
}

static bool table_eval(const op_call *c) {
    packed_table which = (packed_table)c->node->attrs.flag;
    if (which == PACKED_ORDER)
        deal_rows(c);
    else
        walk_packed(c, which == PACKED_STARTS  ? note_start
                       : which == PACKED_TRIPS ? note_trip
                                               : note_row);
    return true;
}
#endif

const op_def op_packed_table = {"packed_table", OP_EVAL(table_eval)};

ir_value *ir_packed_table(ir_graph *g, packed_table which, ir_dim size, ir_value *lengths,
                          ir_value *trips, ir_value *groups) {
    ir_type type = {GY_I64, 1, .dims = {size}};
    return IR_EMIT(g, &op_packed_table, ATTRS(.flag = (int16_t)which), &type, lengths,
                   ir_argsort(g, lengths, 0, true), trips, groups);
}
