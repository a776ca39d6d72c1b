/* A cursor reads a stage (see stage.h). These functions drive cursors, and manage the memory that
   elements are read into. */
#ifndef GYRE_DATA_CURSOR_H
#define GYRE_DATA_CURSOR_H

#include "data/stage.h"

/* The stage must outlive the cursor. NULL on failure. */
cursor *cursor_new(const stage *s, uint64_t seed, int64_t branch, const reader *r);
void cursor_free(cursor *c);

/* Makes sure that `*c` is a root cursor with this seed. If it is NULL or has another seed, which
   makes all that it holds stale, it is replaced. */
bool cursor_renew(cursor **c, const stage *s, uint64_t seed, const reader *r);

/* Reads the next element as a kind's `next` does, whether the stage is indexed or not. */
gy_status cursor_next(cursor *c, int64_t pass, int64_t *position, cell *out, const reader *r);

static inline bool cursor_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    return c->stage->kind->at(c, pass, index, out, r);
}

/* Passes over elements, and may use `scratch` for them. */
gy_status cursor_skip(cursor *c, int64_t pass, int64_t *position, int64_t count, cell *scratch,
                      const reader *r);

/* Reads the first input into the held elements from number `*count` on, until `*count` reaches
   `size`. Each gets the position after it. */
gy_status cursor_fill(cursor *c, int64_t pass, int64_t *position, int64_t *count, int64_t size,
                      const reader *r);

/* Fails the read with GY_CANCELLED if it has been asked to stop. */
bool reader_may_go_on(const reader *r);

/* The status of a read: GY_OK if it succeeded, and otherwise that of the reader's error. */
static inline gy_status reader_status(const reader *r, bool succeeded) {
    return succeeded ? GY_OK : r->error->status;
}

static inline void position_copy(const stage *s, int64_t *to, const int64_t *from) {
    for (int i = 0; i < s->position_size; i++) to[i] = from[i];
}

/* A hash that is not negative, and is far from overflowing. */
int64_t integers_hash(const int64_t *integers, int count);

/* Points the tensor, whose shape is set, at memory of the cell's own. */
bool cell_allocate(cell *c, const gy_spec *leaf, const reader *r);

/* Gives the cell a copy of a tensor that fits the leaf. */
bool cell_assign(cell *c, const gy_spec *leaf, const gy_tensor *x, const reader *r);

void cells_swap(const stage *s, cell *a, cell *b);

bool element_new(const stage *s, element *out, const reader *r);
void element_free(const stage *s, element *e);

static inline void element_swap(element *a, element *b) {
    element kept = *a;
    *a = *b;
    *b = kept;
}

/* Makes the first `count` elements, where they do not exist yet. */
bool shelf_reserve(shelf *sh, const stage *s, int64_t count, const reader *r);
void shelf_free(shelf *sh, const stage *s);

#endif
