/* Implements iterators. An iterator's position is always the one after the last whole step: a step
   reads ahead of it, and only the step's commit moves it. */
#include "data/iterator.h"

#include <string.h>

#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/element_digest.h"
#include "data/foresight.h"
#include "data/pass_number.h"
#include "data/tensor.h"

/* A saved position. The checksum covers all that follows it, and the last word is the seed. */
enum { CHECKSUM, IDENTITY, PASS, POSITION };

/* An element that has been read ahead, with the position after it. */
typedef struct lookahead {
    element element;
    enum { UNREAD, FOUND, ENDED } state;
} lookahead;

struct gy_iterator {
    feed feed; /* first, so that its functions can find the rest */
    atomic_int references;
    atomic_bool own_cancel; /* all that follows can be exchanged */
    stage *stage;
    cursor *cursor;
    atomic_bool *cancel;
    int64_t *saved, *marked; /* in one block */
    gy_field *fields;
    int64_t first_pass;
    bool was_rewound;
    likeness likeness;
    bool awaits_opening;
    pass_opening opening;

    /* From its start until its first read, an iterator follows the context's seed. It then keeps
       that one, or else a change would repeat some elements of a pass and drop others. */
    bool has_seed;

    bool is_reading; /* and so perhaps calling the user */
    int64_t drawn;   /* in this step */
    /* The element at the saved position, which is kept if the step fails; and that after the step's
       draws. With each further draw, the first one's position moves on. */
    lookahead first, later;
    shelf places; /* hold the elements that a step draws after its first */
    foresight further;
};

static const gy_allocator *allocator_of(const gy_iterator *it) {
    return &it->stage->context->allocator;
}

static int saved_size(const gy_iterator *it) { return POSITION + it->stage->position_size + 1; }
static size_t saved_bytes(const gy_iterator *it) {
    return (size_t)saved_size(it) * sizeof(int64_t);
}

static uint64_t seed_of(gy_iterator *it) {
    int64_t *word = &it->saved[saved_size(it) - 1];
    if (!it->has_seed) *word = (int64_t)it->stage->context->seed;
    return (uint64_t)*word;
}

static const feed iterator_as_feed;

static bool only_moves(const stage *s) {
    bool moves = s->kind->only_moves;
    for (int i = 0; moves && i < s->input_count; i++) moves = only_moves(s->inputs[i]);
    return moves;
}

/* A source that gives its elements only in order may have to wait for each. */
static bool is_live(const stage *s) {
    bool found = !s->input_count && !s->indexed;
    for (int i = 0; !found && i < s->input_count; i++) found = is_live(s->inputs[i]);
    return found;
}

static bool iterator_open(gy_iterator *it, error *e) {
    const stage *s = it->stage;
    const reader r = {allocator_of(it), e};
    it->saved = memory_zeroed(r.allocator, 2 * saved_bytes(it), e);
    if (!it->saved) return false;
    it->marked = it->saved + saved_size(it);
    it->saved[IDENTITY] = (int64_t)(s->identity.of_any_seed >> 1);
    it->fields = memory_new(r.allocator, (size_t)s->layout.leaves.count * sizeof(gy_field), e);
    if (!it->fields) return false;
    return cursor_renew(&it->cursor, s, seed_of(it), &r) &&
           element_new(s, &it->first.element, &r) && element_new(s, &it->later.element, &r);
}

gy_status gy_iterator_new(const gy_dataset *dataset, gy_iterator **out) {
    if (out) *out = NULL;
    if (!dataset) return GY_INVALID;
    gy_context *context = dataset->context;
    if (dataset->error.status != GY_OK) return context_report(context, &dataset->error);
    if (!out) return context_fail(context, GY_INVALID, "iterator_new: `out` is NULL");
    error e = {GY_OK};
    gy_iterator *it = memory_zeroed(&context->allocator, sizeof *it, &e);
    if (!it) return context_report(context, &e);
    it->feed = iterator_as_feed;
    atomic_init(&it->references, 1);
    it->stage = stage_retain(dataset->stage);
    it->feed.only_moves = only_moves(it->stage);
    it->feed.is_live = is_live(it->stage);
    if (iterator_open(it, &e)) iterator_set_first_pass(it, passes_next(it->stage, &e));
    if (e.status == GY_OK)
        *out = it;
    else
        gy_iterator_free(it);
    return context_report(context, &e);
}

gy_iterator *iterator_retain(gy_iterator *it) {
    atomic_fetch_add(&it->references, 1);
    return it;
}

void gy_iterator_free(gy_iterator *iterator) {
    if (!iterator || atomic_fetch_sub(&iterator->references, 1) > 1) return;
    stage *s = iterator->stage;
    const gy_allocator *allocator = allocator_of(iterator);
    cursor_free(iterator->cursor);
    element_free(s, &iterator->first.element);
    element_free(s, &iterator->later.element);
    shelf_free(&iterator->places, s);
    foresight_free(&iterator->further, s);
    memory_free(allocator, iterator->fields);
    memory_free(allocator, iterator->saved);
    memory_free(allocator, iterator);
    stage_release(s);
}

gy_status iterator_stand_in(const gy_iterator *it, gy_iterator **out) {
    static const stage_kind empty = {"stand-in", sizeof(stage)};
    gy_dataset *d;
    gy_status status;
    *out = NULL;
    stage *s = source_start(it->stage->context, &empty, NULL, NULL, &d, &status);
    if (!s) return status;
    s->indexed = true;
    layout_include(&s->layout, &s->arena, "", &it->stage->layout);
    FOR_EACH (gy_spec, leaf, s->layout.leaves) leaf->bounds = shape_without_symbols(leaf->shape);
    status = source_finish(&d);
    if (status == GY_OK) status = gy_iterator_new(d, out);
    gy_dataset_free(d);
    return status;
}

bool iterator_covers(const gy_iterator *stand_in, const gy_iterator *it) {
    return layouts_alike(&stand_in->stage->layout, &it->stage->layout);
}

void iterator_exchange(gy_iterator *a, gy_iterator *b) {
    char kept[sizeof *a - offsetof(gy_iterator, stage)];
    char *x = (char *)a + offsetof(gy_iterator, stage),
         *y = (char *)b + offsetof(gy_iterator, stage);
    memcpy(kept, x, sizeof kept);
    memcpy(x, y, sizeof kept);
    memcpy(y, kept, sizeof kept);
}

gy_context *iterator_context(const gy_iterator *it) { return it->stage->context; }
feed *iterator_feed(gy_iterator *it) { return &it->feed; }
stage *iterator_stage(const gy_iterator *it) { return it->stage; }
likeness *iterator_likeness(gy_iterator *it) { return &it->likeness; }
int64_t iterator_first_pass(const gy_iterator *it) { return it->first_pass; }
bool iterator_is_endless(const gy_iterator *it) { return it->stage->endless; }

void iterator_watch_cancel(gy_iterator *it, atomic_bool *flag) { it->cancel = flag; }

void gy_iterator_cancel(gy_iterator *iterator) {
    if (iterator) atomic_store(&iterator->own_cancel, true);
}

void iterator_set_first_pass(gy_iterator *it, int64_t pass) {
    it->first_pass = pass;
    bool has_begun = it->was_rewound || it->has_seed;
    if (!has_begun) it->saved[PASS] = pass;
}

const gy_spec *gy_iterator_spec(const gy_iterator *iterator, int64_t *count) {
    if (count) *count = iterator ? iterator->stage->layout.leaves.count : 0;
    return iterator ? iterator->stage->spec : NULL;
}

static bool is_idle(const gy_iterator *it, error *e) {
    return !it->is_reading ||
           error_set(e, GY_INVALID, "an iterator cannot be used from inside its own callback");
}

/* Notes the first element of a pass. One that was read under another seed than the context's is not
   noted, since it could not be read again after a restore. */
static void note_opening(gy_iterator *it) {
    if (it->first.state != FOUND || seed_of(it) != it->stage->context->seed) return;
    for (int i = 0; i < it->stage->position_size; i++)
        if (it->saved[POSITION + i] != 0) return;
    it->opening =
        (pass_opening){it->saved[PASS], digest_of_element(it->stage, it->first.element.cells)};
    it->awaits_opening = false;
}

void iterator_await_opening(gy_iterator *it) {
    it->awaits_opening = true;
    it->opening = (pass_opening){0};
    note_opening(it);
}

pass_opening iterator_opening(const gy_iterator *it) { return it->opening; }

/* Reads the element at its own position. A flag that the iterator watches comes before that of the
   calling run, which may be NULL, and that before its own. */
static gy_status read_element(gy_iterator *it, element *read, atomic_bool *cancel, error *e) {
    if (it->cancel) cancel = NULL;
    const reader r = {allocator_of(it), e,
                      it->cancel ? it->cancel
                      : cancel   ? cancel
                                 : &it->own_cancel};
    if (!cursor_renew(&it->cursor, it->stage, seed_of(it), &r)) return e->status;
    it->has_seed = it->is_reading = true;
    gy_status status = cursor_next(it->cursor, it->saved[PASS], read->position, read->cells, &r);
    it->is_reading = false;
    if (status == GY_CANCELLED) atomic_store(&it->own_cancel, false);
    if (status == GY_CANCELLED && cancel) atomic_store(cancel, false);
    return status;
}

/* What the next draw would find; NULL on failure. */
static lookahead *look_ahead(gy_iterator *it, atomic_bool *cancel, error *e) {
    lookahead *ahead = it->drawn ? &it->later : &it->first;
    if (ahead->state != UNREAD) return ahead;
    if (!is_idle(it, e)) return NULL;
    element *read = &ahead->element;
    position_copy(it->stage, read->position,
                  it->drawn ? it->first.element.position : it->saved + POSITION);
    gy_status status = foresight_has_next(&it->further) ? foresight_take(&it->further, read, e)
                                                        : read_element(it, read, cancel, e);
    if (status != GY_OK && status != GY_END_OF_DATA) return NULL;
    ahead->state = status == GY_OK ? FOUND : ENDED;
    if (it->awaits_opening) note_opening(it);
    return ahead;
}

static void forget_ahead(gy_iterator *it) {
    it->first.state = UNREAD;
    foresight_clear(&it->further);
}

const cell *iterator_peeked(const gy_iterator *it) { return it->first.element.cells; }

/* Gives NULL at the end, without setting `e`. */
static const cell *draw(gy_iterator *it, int place, atomic_bool *cancel, error *e) {
    lookahead *ahead = look_ahead(it, cancel, e);
    if (!ahead || ahead->state == ENDED) return NULL;
    if (ahead == &it->first) {
        it->drawn++;
        return ahead->element.cells;
    }
    if (!shelf_reserve(&it->places, it->stage, place + 1, &(reader){allocator_of(it), e}))
        return NULL;
    element *held = &it->places.at[place];
    element_swap(held, &ahead->element);
    position_copy(it->stage, it->first.element.position, held->position);
    ahead->state = UNREAD;
    it->drawn++;
    return held->cells;
}

static bool peek(feed *f, atomic_bool *cancel, bool *found, error *e) {
    const lookahead *ahead = look_ahead((gy_iterator *)f, cancel, e);
    *found = ahead && ahead->state == FOUND;
    return ahead != NULL;
}

static bool take(feed *f, int place, atomic_bool *cancel, gy_tensor *tensors, error *e) {
    gy_iterator *it = (gy_iterator *)f;
    const cell *cells = draw(it, place, cancel, e);
    for (int i = 0; cells && i < it->stage->layout.leaves.count; i++) tensors[i] = cells[i].tensor;
    return cells != NULL;
}

static void advance(feed *f, bool committed) {
    gy_iterator *it = (gy_iterator *)f;
    if (it->drawn == 0) return;
    if (committed) {
        position_copy(it->stage, it->saved + POSITION, it->first.element.position);
        it->first.state = it->later.state;
        if (it->later.state != UNREAD) element_swap(&it->first.element, &it->later.element);
    } else if (it->drawn > 1) {
        forget_ahead(it);
    }
    it->later.state = UNREAD;
    it->drawn = 0;
}

/* The element at the position is `first`, and `later` is not in use between steps. */
static bool foresee(feed *f, int64_t index, atomic_bool *cancel, gy_tensor *tensors, error *e) {
    gy_iterator *it = (gy_iterator *)f;
    foresight *further = &it->further;
    const lookahead *first = look_ahead(it, cancel, e);
    if (!first && e->status != GY_CANCELLED) foresight_add(further, e->status, e);
    if (!first || first->state == ENDED) return false;
    while (foresight_count(further) < index && !further->end.status) {
        element *read = foresight_room(further, it->stage, first->element.position,
                                       &(reader){allocator_of(it), e});
        if (!read) return false;
        error cause = {GY_OK};
        gy_status status = read_element(it, read, cancel, &cause);
        if (status == GY_CANCELLED) return error_set(e, status, "%s", cause.message);
        foresight_add(further, status, &cause);
    }
    const element *found = index ? foresight_at(further, index - 1, e) : &first->element;
    for (int i = 0; found && tensors && i < it->stage->layout.leaves.count; i++)
        tensors[i] = found->cells[i].tensor;
    return found != NULL;
}

static const feed iterator_as_feed = {peek, take, advance, foresee, .weight = 1};

bool iterator_peek(gy_iterator *it, bool *found, error *e) {
    return peek(&it->feed, NULL, found, e);
}

static gy_status check_between_steps(const gy_iterator *it, const char *call) {
    if (!it) return GY_INVALID;
    if (it->drawn == 0 && !it->is_reading) return GY_OK;
    error e = {GY_OK};
    if (is_idle(it, &e))
        error_set(&e, GY_INVALID, "a step has drawn from the iterator, and has not ended");
    error_prepend(&e, call);
    context_report(iterator_context(it), &e);
    return GY_INVALID;
}

gy_status gy_iterator_next(gy_iterator *iterator, const gy_field **fields, int64_t *count) {
    if (fields) *fields = NULL;
    if (count) *count = 0;
    gy_status status = check_between_steps(iterator, "iterator_next");
    if (status != GY_OK) return status;
    error e;
    error_clear(&e);
    const cell *cells = draw(iterator, 0, NULL, &e);
    if (!cells) {
        error_set(&e, GY_END_OF_DATA, "the iterator has no element left");
        return context_report(iterator_context(iterator), &e);
    }
    advance(&iterator->feed, true);

    const stage *s = iterator->stage;
    for (int i = 0; i < s->layout.leaves.count; i++) {
        iterator->fields[i].path = s->spec[i].path;
        iterator->fields[i].tensor = cells[i].tensor;
    }
    if (fields) *fields = iterator->fields;
    if (count) *count = s->layout.leaves.count;
    return GY_OK;
}

gy_status gy_iterator_rewind(gy_iterator *iterator, int64_t pass) {
    gy_status status = check_between_steps(iterator, "iterator_rewind");
    if (status != GY_OK) return status;
    if (pass < 0)
        return context_fail(iterator_context(iterator), GY_INVALID,
                            "iterator_rewind: the pass is negative");
    memset(iterator->saved + POSITION, 0, (size_t)iterator->stage->position_size * sizeof(int64_t));
    iterator->saved[PASS] = pass;
    iterator->has_seed = false;
    iterator->was_rewound = true;
    forget_ahead(iterator);
    return GY_OK;
}

epoch_mark iterator_epoch(const gy_iterator *it) {
    const epoch_counter *c = &it->stage->epochs;
    const int64_t *position = it->saved + POSITION;
    if (!c->per_epoch) return (epoch_mark){it->saved[PASS]};
    bool is_over = c->end && position[c->end_word] >= c->end;
    return (epoch_mark){it->saved[PASS], position[c->word] / c->per_epoch + is_over};
}

void iterator_start_epoch(gy_iterator *it, epoch_mark mark) {
    const epoch_counter *c = &it->stage->epochs;
    (void)gy_iterator_rewind(it, mark.pass);
    if (c->per_epoch)
        it->saved[POSITION + c->word] = size_min(size_mul(mark.epoch, c->per_epoch), INT64_MAX / 4);
}

gy_tensor gy_iterator_position(gy_iterator *iterator) {
    if (!iterator) return (gy_tensor){GY_I64, {1, {0}}, NULL};
    (void)seed_of(iterator);
    iterator->saved[CHECKSUM] =
        integers_hash(iterator->saved + IDENTITY, saved_size(iterator) - IDENTITY);
    return (gy_tensor){GY_I64, {1, {saved_size(iterator)}}, iterator->saved};
}

static void go_to(gy_iterator *it, const int64_t *position, uint64_t seed) {
    memmove(it->saved + PASS, position + PASS,
            (size_t)(saved_size(it) - 1 - PASS) * sizeof *position);
    it->saved[saved_size(it) - 1] = (int64_t)seed;
    it->has_seed = true;
    forget_ahead(it);
}

void iterator_mark(gy_iterator *it) {
    memcpy(it->marked, gy_iterator_position(it).data, saved_bytes(it));
}
void iterator_return(gy_iterator *it) {
    go_to(it, it->marked, (uint64_t)it->marked[saved_size(it) - 1]);
}

/* Gives the seed to go on with. */
static bool check_position(const gy_iterator *it, const gy_tensor *position, uint64_t *seed,
                           error *e) {
    if (!tensor_check(position, "position", e)) return false;
    const int64_t *words = position->data, count = position->shape.dims[0];
    bool sound = position->dtype == GY_I64 && position->shape.rank == 1 && count > POSITION &&
                 count <= INT32_MAX &&
                 words[CHECKSUM] == integers_hash(words + IDENTITY, (int)count - IDENTITY);
    bool records_seed = count != saved_size(it) - 1;
    /* No count gets near the limit by reading, so none overflows afterwards. */
    for (int64_t i = PASS; sound && i < count - records_seed; i++)
        sound = words[i] >= 0 && (i == PASS || words[i] < INT64_MAX / 2);
    if (!sound) return error_set(e, GY_INVALID, "the position is damaged, or is not one");

    const gy_context *context = iterator_context(it);
    const identity *own = &it->stage->identity;
    uint64_t hash = records_seed ? own->of_any_seed : own->of_given_seed;
    uint64_t recorded = records_seed ? (uint64_t)words[count - 1] : context_given_seed(context);
    *seed = context->seed_is_fixed ? context->seed : recorded;
    return (count + !records_seed == saved_size(it) && words[IDENTITY] == (int64_t)(hash >> 1) &&
            (*seed == recorded || !own->seeded_stages)) ||
           error_set(e, GY_INVALID,
                     "the position is of another dataset: its sizes, seed or transforms differ");
}

gy_status gy_iterator_seek(gy_iterator *iterator, gy_tensor position) {
    gy_status status = check_between_steps(iterator, "iterator_seek");
    if (status != GY_OK) return status;
    error e = {GY_OK};
    uint64_t seed = 0;
    if (!check_position(iterator, &position, &seed, &e)) {
        error_prepend(&e, "iterator_seek");
        return context_report(iterator_context(iterator), &e);
    }
    go_to(iterator, position.data, seed);
    return GY_OK;
}
