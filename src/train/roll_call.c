#include "train/roll_call.h"

#include <string.h>

#include "data/cursor.h"
#include "data/iterator.h"
#include "data/tensor.h"
#include "replicas/input_tiles.h"
#include "train/status.h"

/* ---- The replica's own batch */

static bool apply_hook(roll_call *c, const replica *self, error *e) {
    int count = c->layout.leaves.count;
    for (int i = 0; i < count; i++)
        c->hooked[i] = (gy_field){c->layout.leaves.at[i].path, c->tensors[i]};
    gy_status status =
        self->about.config->feed_hook(c->context, c->hooked, count, self->team->user);
    if (!callback_succeeded(c->context, status, "feed_hook", e)) return false;
    for (int i = 0; i < count; i++) {
        const gy_spec *leaf = &c->layout.leaves.at[i];
        const gy_tensor *x = &c->hooked[i].tensor;
        bool fits = x->dtype == leaf->dtype && x->shape.rank == leaf->shape.rank;
        for (int64_t axis = 0; fits && axis < x->shape.rank; axis++)
            fits = leaf->shape.dims[axis] < 0 || leaf->shape.dims[axis] == x->shape.dims[axis];
        if (!fits) error_set(e, GY_INVALID, "\"%s\" no longer fits the dataset's spec", leaf->path);
        if (!fits || !tensor_check(x, leaf->path, e)) {
            error_prepend(e, "feed_hook");
            return false;
        }
        c->tensors[i] = *x;
    }
    return true;
}

static int64_t rows_of(const roll_call *c) {
    return !c->has_element ? 0 : c->leader < 0 ? 1 : c->tensors[c->leader].shape.dims[0];
}

static bool look_ahead(roll_call *c, const replica *self, error *e) {
    c->has_element = true;
    if (!c->iterator) return true;
    if (!iterator_peek(c->iterator, &c->has_element, e)) return false;
    if (!c->has_element) return true;
    const cell *cells = iterator_peeked(c->iterator);
    for (int i = 0; i < c->layout.leaves.count; i++) c->tensors[i] = cells[i].tensor;
    return !self->about.config->feed_hook || rows_of(c) == 0 || apply_hook(c, self, e);
}

/* ---- The roll call */

static bool borrow(roll_call *c, replica *self, int64_t lender, error *e) {
    int count = c->layout.leaves.count;
    if (!replica_gather(self, (offer){TOPIC_BATCH}, c->tensors,
                        self->about.index == lender ? count : 0, e))
        return false;
    if (self->weight > 0) return true;
    const parcel *lent = replica_parcel(self, lender);
    int64_t bytes = replica_ticket(self, lender)->parcel_bytes;
    if (parcel_count(lent) != count)
        return error_set(e, GY_INVALID, "the replicas' batches have different leaves");
    if (!scratch_reserve(&c->borrowed, &c->context->allocator, bytes, e)) return false;
    const parcel *copy = memcpy(c->borrowed.data, lent, (size_t)bytes);
    for (int i = 0; i < count; i++) {
        c->tensors[i] = parcel_tensor(copy, i);
        const gy_spec *leaf = &c->layout.leaves.at[i];
        if (c->tensors[i].dtype != leaf->dtype || c->tensors[i].shape.rank != leaf->shape.rank)
            return error_set(e, GY_INVALID, "the replicas' batches differ in \"%s\"", leaf->path);
    }
    return true;
}

/* If the only batches are empty ones, they count as one row each, as there is nothing to borrow. */
static bool call_roll(roll_call *c, error *e) {
    if (c->is_called) return true;
    replica *self = replica_still_there(c->context->replica, e);
    if (!self || !look_ahead(c, self, e)) return false;
    self->weight = rows_of(c);
    self->has_same_batch = c->has_same_batches;
    if (!replica_meet(self, (offer){TOPIC_BATCH, .number = c->has_element}, e)) return false;

    int64_t first_busy = -1, first_fed = -1, busy = 0;
    c->all_rows = 0;
    for (int64_t i = self->about.count - 1; i >= 0; i--) {
        const ticket *other = replica_ticket(self, i);
        c->all_rows += other->weight;
        if (other->weight > 0) first_busy = i;
        if (other->number) first_fed = i;
        busy += other->weight > 0;
    }
    if (busy == 0) self->weight = c->has_element;
    c->feed.weight = self->weight;
    c->has_ended = first_fed < 0;
    c->is_called = c->has_ended || busy == self->about.count ||
                   borrow(c, self, busy ? first_busy : first_fed, e);
    return c->is_called;
}

/* ---- The feed. The iterator is watching the cancel flag already. */

static bool peek(feed *f, atomic_bool *cancel, bool *found, error *e) {
    (void)cancel;
    roll_call *c = (roll_call *)f;
    bool is_called = call_roll(c, e);
    *found = is_called && !c->has_ended;
    return is_called;
}

static bool take(feed *f, int place, atomic_bool *cancel, gy_tensor *tensors, error *e) {
    roll_call *c = (roll_call *)f;
    if (!call_roll(c, e) || c->has_ended) return false;
    c->is_taken = true;
    feed *own = c->iterator && c->has_element ? iterator_feed(c->iterator) : NULL;
    if (own && !own->take(own, place, cancel, tensors, e)) return false;
    for (int i = 0; i < c->layout.leaves.count; i++) tensors[i] = c->tensors[i];
    return tiles_load(replica_of(c->context), &c->layout, tensors, &c->tiles, e);
}

static void advance(feed *f, bool committed) {
    roll_call *c = (roll_call *)f;
    if (!c->is_taken) return;
    feed *own = c->iterator ? iterator_feed(c->iterator) : NULL;
    if (own) own->advance(own, committed);
    c->is_taken = c->is_called = false;
}

void roll_call_rest(roll_call *c, replica *self) {
    self->weight = 1;
    self->has_same_batch = false;
    c->is_called = false;
}

/* ---- Opening and closing */

static int leading_leaf(const layout *l) {
    for (int i = 0; i < l->leaves.count; i++)
        if (l->leaves.at[i].shape.rank > 0) return i;
    return -1;
}

/* One shard's batches may all be full while another's last is short, yet all must compile the same
   step. For the same reason it is not told of bounds. */
static bool agree_on_rows(roll_call *c, replica *self, int64_t rows, error *e) {
    if (!replica_meet(self, (offer){TOPIC_INPUT, .number = rows}, e)) return false;
    bool differ = false;
    for (int64_t i = 0; i < self->about.count; i++)
        differ |= replica_ticket(self, i)->number != rows;
    int64_t open_rows = layout_new_symbol(&c->layout);
    FOR_EACH (gy_spec, leaf, c->layout.leaves)
        if (differ && leaf->shape.rank > 0 && leaf->shape.dims[0] == rows)
            leaf->shape.dims[0] = open_rows;
    return true;
}

bool roll_call_open(roll_call *c, replica *self, gy_iterator *iterator, bool trains, error *e) {
    const layout *own = iterator ? &iterator_stage(iterator)->layout : &(layout){0};
    int leader = iterator ? leading_leaf(own) : -1;
    int64_t rows = leader < 0 ? 0 : own->leaves.at[leader].shape.dims[0];
    *c = (roll_call){{peek, take, advance},
                     self->context,
                     iterator,
                     {&self->context->allocator, e},
                     .leader = leader};
    layout_include(&c->layout, &c->arena, "", own);
    c->hooked = ARENA_NEW(&c->arena, gy_field, own->leaves.count);
    c->tensors = ARENA_NEW(&c->arena, gy_tensor, own->leaves.count);
    if (iterator && e->status == GY_OK) tiles_check(self, own, trains, e);
    if (agree_on_rows(c, self, rows, e)) return true;
    roll_call_close(c);
    return false;
}

void roll_call_close(roll_call *c) {
    if (!c->context) return;
    arena_free(&c->arena);
    memory_free(&c->context->allocator, c->borrowed.data);
    memory_free(&c->context->allocator, c->tiles.data);
    *c = (roll_call){0};
}
