/* The routine of a map that the VM runs, for any number of rows and columns. */
#include <stddef.h>

#include "backend/cpu/emitter/sweep.h"
#include "backend/cpu/nest.h"

static ref field(body *b, size_t offset) {
    return load(b, address_in(b, AREA_STEADY, argument(b, 0), (int64_t)offset), INTEGER);
}

static walk row_at(const sweep *s, ref row) {
    body *b = s->t->b;
    walk w = {nest_access_count(s->n)};
    for (int i = 0; i < w.count; i++) {
        size_t own = offsetof(rectangle, of) + (size_t)i * sizeof(struct rectangle_rows);
        ref skip = binary(b, P_MUL, row, field(b, own + offsetof(struct rectangle_rows, bytes)));
        ref first = field(b, own + offsetof(struct rectangle_rows, first));
        w.at[i] = (address){binary(b, P_ADD, first, skip),
                            .area = i < s->n->load_count ? AREA_STEADY : AREA_SHARED};
    }
    return w;
}

static walk column_at(const sweep *s, const walk *row, ref column) {
    body *b = s->t->b;
    walk w = {row->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance(b, row->at[i], binary(b, P_MUL, column, s->strides[s->n->rank - 1][i]));
    return w;
}

/* Takes `count` pieces at a time while the column is less than `end`, and returns where it stops.
 */
static ref sweep_columns(sweep *s, const walk *row, ref first, ref end, int lanes, int count) {
    body *b = s->t->b;
    open_loop(b, (test){IS_LESS, first, end});
    ref column = carry_new(b, first);
    walk start = column_at(s, row, column);
    for (int i = 0; i < count; i++) {
        walk w = sweep_advance(s, &start, (int64_t)i * lanes);
        sweep_add(s, &w, lanes);
    }
    sweep_flush(s);
    close_counted_loop(b, column, (int64_t)count * lanes, end);
    return column;
}

/* The last vector may overlap the one before. It is computed first, since a store may replace what
   a load reads. */
static void sweep_long_row(sweep *s, const walk *row, ref columns) {
    body *b = s->t->b;
    ref whole = binary(b, P_AND, columns, integer(b, -s->lanes));
    ref last = binary(b, P_ADD, columns, integer(b, -s->lanes));
    ref end = binary(b, P_ADD, whole, integer(b, -(int64_t)(s->together - 1) * s->lanes));
    if (s->n->code->has_whole_rows) {
        ref done = sweep_columns(s, row, integer(b, 0), end, s->lanes, s->together);
        sweep_columns(s, row, done, columns, s->lanes, 1);
        return;
    }
    walk tail = column_at(s, row, last);
    bundle held[NEST_MOST_ACCESSES];
    sweep_add(s, &tail, s->lanes);
    sweep_compute(s);
    s->count = 0;
    for (int i = 0; i < s->n->store_count; i++) held[i] = sweep_results(s)[i];
    ref done = sweep_columns(s, row, integer(b, 0), end, s->lanes, s->together);
    sweep_columns(s, row, done, last, s->lanes, 1);
    sweep_store(s, &tail, held, 0, s->lanes);
}

static void sweep_rows(sweep *s, bool are_long) {
    body *b = s->t->b;
    ref rows = field(b, offsetof(rectangle, rows)),
        columns = field(b, offsetof(rectangle, columns));
    open_loop(b, (test){ALWAYS});
    ref row = carry_new(b, integer(b, 0));
    walk w = row_at(s, row);
    if (are_long)
        sweep_long_row(s, &w, columns);
    else
        sweep_columns(s, &w, integer(b, 0), columns, 1, 1);
    close_counted_loop(b, row, 1, rows);
}

bool translate_rectangle(translator *t, const nest *n) {
    body *b = t->b;
    sweep s;
    sweep_init(&s, t, n, lane_size(n, false));
    if (!s.size) return false;
    nest_code *c = n->code;
    int64_t columns = fixed_size(t, n->dims[n->rank - 1]);
    bool wastes_work = is_costly(n) && !c->is_flat && columns % s.lanes && columns < 4 * s.lanes;
    c->takes_rows =
        lies_in_rows(t, n, false) && (columns < 0 || (columns >= s.lanes && !wastes_work));
    c->has_whole_rows = c->takes_rows && !c->is_flat && columns > 0 && columns % s.lanes == 0;
    c->lanes = s.lanes;
    c->takes_any_width = c->takes_rows && columns < 0;
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *access = nest_access(n, i);
        bool stays = c->takes_rows && is_level(t, n, access);
        s.strides[n->rank - 1][i] = integer(b, stays ? 0 : gy_dtype_size(access->dtype));
    }
    int wide = label_new(b), end = label_new(b);
    if (c->takes_any_width) {
        jump(b, (test){IS_AT_LEAST, field(b, offsetof(rectangle, columns)), integer(b, s.lanes)},
             wide);
        sweep_rows(&s, false);
        jump(b, (test){ALWAYS}, end);
    }
    label(b, wide);
    sweep_rows(&s, true);
    label(b, end);
    finish(b);
    return true;
}
