/* Implements what is common to reading every kind of stage: making cursors, keeping their caches in
   step with the position, and the memory of elements. */
#include "data/cursor.h"

#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "data/tensor.h"

static bool cursor_open(cursor *c, const reader *r) {
    const stage *s = c->stage;
    c->inputs = memory_zeroed(r->allocator, (size_t)s->input_count * sizeof(cursor *), r->error);
    if (!c->inputs) return false;
    for (int i = 0; i < s->input_count; i++) {
        int64_t branch = i == 0 ? c->branch : integers_hash((int64_t[]){c->branch, i}, 2);
        c->inputs[i] = cursor_new(s->inputs[i], c->seed, branch, r);
        if (!c->inputs[i]) return false;
    }
    if (!s->indexed && s->kind->resume) {
        size_t count = (size_t)s->position_size + (size_t)s->inputs[0]->position_size;
        c->expected = memory_new(r->allocator, count * sizeof(int64_t), r->error);
        if (!c->expected) return false;
        c->frontier = c->expected + s->position_size;
    }
    return !s->kind->open || s->kind->open(c, r);
}

cursor *cursor_new(const stage *s, uint64_t seed, int64_t branch, const reader *r) {
    size_t size = s->kind->cursor_size ? s->kind->cursor_size : sizeof(cursor);
    cursor *c = memory_zeroed(r->allocator, size, r->error);
    if (!c) return NULL;
    c->stage = s;
    c->seed = seed;
    c->branch = branch;
    if (cursor_open(c, r)) return c;
    cursor_free(c);
    return NULL;
}

void cursor_free(cursor *c) {
    if (!c) return;
    const stage *s = c->stage;
    const gy_allocator *allocator = &s->context->allocator;
    if (s->kind->close) s->kind->close(c);
    if (s->input_count > 0) shelf_free(&c->held, s->inputs[0]);
    for (int i = 0; c->inputs && i < s->input_count; i++) cursor_free(c->inputs[i]);
    memory_free(allocator, c->inputs);
    memory_free(allocator, c->expected);
    memory_free(allocator, c);
}

bool cursor_renew(cursor **c, const stage *s, uint64_t seed, const reader *r) {
    if (*c && (*c)->seed == seed) return true;
    cursor *fresh = cursor_new(s, seed, 0, r);
    if (!fresh) return false;
    cursor_free(*c);
    *c = fresh;
    return true;
}

bool reader_may_go_on(const reader *r) {
    return !r->stop || !atomic_load_explicit(r->stop, memory_order_relaxed) ||
           error_set(r->error, GY_CANCELLED, "cancelled while reading data");
}

static gy_status next_through_cache(cursor *c, int64_t pass, int64_t *position, cell *out,
                                    const reader *r) {
    const stage *s = c->stage;
    bool warm = c->warm && c->pass == pass &&
                memcmp(c->expected, position, (size_t)s->position_size * sizeof *position) == 0;
    c->warm = false;
    gy_status status = warm ? GY_OK : s->kind->resume(c, pass, position, r);
    if (status != GY_OK) return status;
    status = s->kind->next(c, pass, position, out, r);
    c->warm = status == GY_OK || status == GY_END_OF_DATA;
    c->pass = pass;
    position_copy(s, c->expected, position);
    return status;
}

gy_status cursor_next(cursor *c, int64_t pass, int64_t *position, cell *out, const reader *r) {
    const stage *s = c->stage;
    if (!reader_may_go_on(r)) return GY_CANCELLED;
    if (s->indexed)
        return *position >= s->length ? GY_END_OF_DATA
                                      : reader_status(r, cursor_at(c, pass, (*position)++, out, r));
    return s->kind->resume ? next_through_cache(c, pass, position, out, r)
                           : s->kind->next(c, pass, position, out, r);
}

gy_status cursor_skip(cursor *c, int64_t pass, int64_t *position, int64_t count, cell *scratch,
                      const reader *r) {
    gy_status status = GY_OK;
    for (int64_t i = 0; i < count && status == GY_OK; i++)
        status = cursor_next(c, pass, position, scratch, r);
    return status;
}

gy_status cursor_fill(cursor *c, int64_t pass, int64_t *position, int64_t *count, int64_t size,
                      const reader *r) {
    const stage *input = c->stage->inputs[0];
    for (; *count < size; ++*count) {
        if (*count >= c->held.count && !shelf_reserve(&c->held, input, *count + 1, r))
            return r->error->status;
        element *row = &c->held.at[*count];
        gy_status status = cursor_next(c->inputs[0], pass, position, row->cells, r);
        if (status != GY_OK) return status;
        position_copy(input, row->position, position);
    }
    return GY_OK;
}

int64_t integers_hash(const int64_t *integers, int count) {
    return (int64_t)(hash_bytes(0, integers, (size_t)count * sizeof *integers) >> 2);
}

/* Cells trade their memory, and would each meet the largest element only after many passes. Going
   straight to the bound ends allocation early, where it does not waste too much. */
static int64_t capacity_for(int64_t bytes, const gy_spec *leaf) {
    const int64_t most_waste = 16, negligible = 4096;
    bool bounded = gy_shape_count(leaf->bounds) >= 0;
    int64_t most = bounded ? bytes_from_axis(leaf->dtype, &leaf->bounds, 0) : INT64_MAX;
    if (most <= size_max(size_mul(bytes, most_waste), negligible)) return size_max(most, bytes);
    return size_aligned(size_add(bytes, bytes / 2));
}

bool cell_allocate(cell *c, const gy_spec *leaf, const reader *r) {
    int64_t bytes = tensor_bytes(&c->tensor);
    if (bytes > c->capacity || !c->memory) {
        memory_free(r->allocator, c->memory);
        c->capacity = capacity_for(bytes, leaf);
        c->memory = memory_new(r->allocator, (size_t)c->capacity, r->error);
    }
    c->tensor.data = c->memory;
    return c->memory != NULL;
}

bool cell_assign(cell *c, const gy_spec *leaf, const gy_tensor *x, const reader *r) {
    c->tensor.shape = x->shape;
    if (!cell_allocate(c, leaf, r)) return false;
    int64_t bytes = tensor_bytes(x);
    if (bytes > 0) memcpy(c->tensor.data, x->data, (size_t)bytes);
    return true;
}

void cells_swap(const stage *s, cell *a, cell *b) {
    for (int i = 0; i < s->layout.leaves.count; i++) {
        cell kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }
}

bool element_new(const stage *s, element *out, const reader *r) {
    size_t count = (size_t)s->layout.leaves.count;
    out->cells = memory_new(
        r->allocator, count * sizeof(cell) + (size_t)s->position_size * sizeof(int64_t), r->error);
    if (!out->cells) return false;
    out->position = (int64_t *)(void *)(out->cells + count);
    for (size_t i = 0; i < count; i++) out->cells[i] = (cell){{s->spec[i].dtype, s->spec[i].shape}};
    return true;
}

void element_free(const stage *s, element *e) {
    const gy_allocator *allocator = &s->context->allocator;
    for (int i = 0; e->cells && i < s->layout.leaves.count; i++)
        memory_free(allocator, e->cells[i].memory);
    memory_free(allocator, e->cells);
}

bool shelf_reserve(shelf *sh, const stage *s, int64_t count, const reader *r) {
    if (count > sh->capacity) {
        int64_t capacity = size_max(count, 2 * sh->capacity);
        element *larger =
            memory_new(r->allocator, (size_t)size_mul(capacity, sizeof *larger), r->error);
        if (!larger) return false;
        if (sh->count > 0) memcpy(larger, sh->at, (size_t)sh->count * sizeof *larger);
        memory_free(r->allocator, sh->at);
        sh->at = larger;
        sh->capacity = capacity;
    }
    for (; sh->count < count; sh->count++)
        if (!element_new(s, &sh->at[sh->count], r)) return false;
    return true;
}

void shelf_free(shelf *sh, const stage *s) {
    for (int64_t i = 0; i < sh->count; i++) element_free(s, &sh->at[i]);
    memory_free(&s->context->allocator, sh->at);
}
