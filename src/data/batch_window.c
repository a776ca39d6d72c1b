/* Implements batches and windows. Both are stacks of `size` elements that start `shift` apart.
   Where the elements already lie end to end in memory, a stack is a view of them and not a copy. */
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/stack.h"
#include "data/tensor.h"

typedef struct batch_stage {
    stack_stage stack;
    int64_t size, shift;
    bool whole;          /* a short stack at the end is dropped */
    int64_t parts, part; /* unless `parts` is 0, only that portion of each stack is kept */
} batch_stage;

typedef struct window_cursor {
    cursor base;
    int64_t overlap; /* the held elements that the next window starts with */
} window_cursor;

static bool lie_end_to_end(const stage *rows, int64_t first, int64_t count) {
    return rows->run == INT64_MAX || (rows->run > 0 && count <= rows->run - first % rows->run);
}

static bool batch_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    const batch_stage *s = (const batch_stage *)c->stage;
    const stage *rows = c->stage->inputs[0];
    int64_t first = size_mul(index, s->shift);
    int64_t count = rows->length == GY_ENDLESS ? s->size : size_min(s->size, rows->length - first);
    if (s->parts) {
        portion kept = portion_of(count, s->parts, s->part);
        first += kept.count ? kept.first : 0;
        count = kept.count;
    }
    if (count == 0 || (!s->stack.paddings && lie_end_to_end(rows, first, count))) {
        for (int i = 0; i < rows->layout.leaves.count; i++) out[i].tensor.shape.dims[0] = count;
        return cursor_at(c->inputs[0], pass, first, out, r);
    }
    if (!shelf_reserve(&c->held, rows, count, r)) return false;
    for (int64_t i = 0; i < count; i++)
        if (!reader_may_go_on(r) ||
            !cursor_at(c->inputs[0], pass, size_add(first, i), c->held.at[i].cells, r))
            return false;
    return stack_rows(&s->stack, c->held.at, count, out, r);
}

static gy_status batch_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                            const reader *r) {
    const batch_stage *s = (const batch_stage *)c->stage;
    int64_t count = 0;
    gy_status status = cursor_fill(c, pass, position, &count, s->size, r);
    if (status == GY_END_OF_DATA && count > 0 && !s->whole) status = GY_OK;
    return status == GY_OK ? reader_status(r, stack_rows(&s->stack, c->held.at, count, out, r))
                           : status;
}

/* A window's position holds the number of elements to pass over, and then the input's position. */
enum { GAP, OWN_POSITION };

static gy_status window_resume(cursor *c, int64_t pass, const int64_t *position, const reader *r) {
    (void)pass;
    ((window_cursor *)c)->overlap = 0;
    position_copy(c->stage->inputs[0], c->frontier, position + OWN_POSITION);
    return reader_status(r, shelf_reserve(&c->held, c->stage->inputs[0], 1, r));
}

static gy_status window_next(cursor *base, int64_t pass, int64_t *position, cell *out,
                             const reader *r) {
    window_cursor *c = (window_cursor *)base;
    const batch_stage *s = (const batch_stage *)base->stage;
    gy_status status = cursor_skip(base->inputs[0], pass, base->frontier, position[GAP],
                                   base->held.at[0].cells, r);
    if (status == GY_OK) status = cursor_fill(base, pass, base->frontier, &c->overlap, s->size, r);
    if (status != GY_OK) return status;
    element *rows = base->held.at;
    if (!stack_rows(&s->stack, rows, s->size, out, r)) return r->error->status;

    int64_t dropped = size_min(s->shift, s->size);
    /* No stream is this long, and a saved position may hold no larger count. */
    position[GAP] = size_min(s->shift - dropped, INT64_MAX / 4);
    position_copy(base->stage->inputs[0], position + OWN_POSITION, rows[dropped - 1].position);
    c->overlap -= dropped;
    for (int64_t i = 0; i < c->overlap; i++) element_swap(&rows[i], &rows[i + dropped]);
    return GY_OK;
}

static uint64_t batch_digest(const stage *s) { return (uint64_t)((const batch_stage *)s)->part; }

static const stage_kind batch_kind = {
    "dataset_batch",        sizeof(batch_stage), 0, batch_at, batch_next,
    .digest = batch_digest, .only_moves = true};
static const stage_kind padded_kind = {
    "dataset_padded_batch", sizeof(batch_stage), 0, batch_at, batch_next, .only_moves = true};
static const stage_kind window_kind = {
    "dataset_window", sizeof(batch_stage), sizeof(window_cursor), batch_at,
    window_next,      window_resume,       .only_moves = true};

static bool configure(batch_stage *s, int64_t size, int64_t shift, bool whole, error *e) {
    if (!check_at_least("size", size, 1, e) || !check_at_least("shift", shift, 1, e)) return false;
    stage *base = &s->stack.base;
    int64_t rows = base->length, shortest = whole ? size : 1;
    bool counted = rows != GY_ANY && rows != GY_ENDLESS;
    if (counted) base->length = rows < shortest ? 0 : (rows - shortest) / shift + 1;
    s->size = size;
    s->shift = shift;
    s->whole = whole || rows == GY_ENDLESS || (counted && rows % size == 0);
    stage_identify(base, size);
    stage_identify(base, shift);
    stage_identify(base, whole);
    stage_thin_out(base, shift);
    if (!base->indexed) stage_make_stream(base, base->kind == &window_kind ? OWN_POSITION : 0);
    return stack_declare(&s->stack, s->whole || !counted ? size : size_min(size, rows), s->whole,
                         e);
}

static batch_stage *start_batch(gy_dataset *d, const stage_kind *kind, int64_t size,
                                const gy_batch_options *options) {
    batch_stage *s = transform_start(d, kind);
    gy_batch_options given;
    bool started = s && options_read(&given, sizeof given, options, &d->error) &&
                   configure(s, size, size, given.drop_remainder, &d->error);
    return started ? s : NULL;
}

gy_status gy_dataset_batch(gy_dataset *dataset, int64_t size, const gy_batch_options *options) {
    start_batch(dataset, &batch_kind, size, options);
    return transform_finish(dataset);
}

gy_status dataset_batch_part(gy_dataset *d, int64_t size, int64_t parts, int64_t part) {
    batch_stage *s = start_batch(d, &batch_kind, size, NULL);
    if (s) {
        s->parts = parts;
        s->part = part;
        stack_declare(&s->stack, portion_of(size, parts, 0).count, s->whole && size % parts == 0,
                      &d->error);
    }
    return transform_finish(d);
}

gy_status gy_dataset_padded_batch(gy_dataset *dataset, int64_t size, const gy_pad_rule *rules,
                                  int64_t rule_count, const gy_batch_options *options) {
    batch_stage *s = start_batch(dataset, &padded_kind, size, options);
    if (s) stack_declare_padding(&s->stack, rules, rule_count, &dataset->error);
    return transform_finish(dataset);
}

gy_status gy_dataset_window(gy_dataset *dataset, int64_t size, int64_t shift) {
    batch_stage *s = transform_start(dataset, &window_kind);
    if (s) configure(s, size, shift, true, &dataset->error);
    return transform_finish(dataset);
}
