/* Decides how many blocks share a piece of work. A barrier within one block costs a few
   nanoseconds, and one among several about a microsecond, so work gets the fewest blocks that do:
   those that hold a loop's weights in their shared memory, and that leave each a fair share of the
   largest step.

   The shares are estimates. They have not been tuned on a GPU. */
#include "backend/cuda/writer.h"

enum {
    NEST_SHARE = 1 << 15,    /* additions */
    PRODUCT_SHARE = 1 << 17, /* multiply-adds */
    MOST_KEPT_ROWS = 64,     /* with more, a tiled product reuses each weight well enough */
};

/* Two tiles of f64, as in runtime/folds_and_products.h. They also cover the slots of
   `combine_lanes`. */
int scratch_bytes(const device *d) {
    int side = d->threads == 256 ? 16 : d->threads == 64 ? 8 : 4;
    return (int)size_aligned((int64_t)sizeof(double) * 2 * 16 * (4 * side + 1));
}

static int64_t pieces_of(int64_t n, int64_t size) { return n <= size ? 1 : (n - 1) / size + 1; }

/* An open size within a part is most likely its rows. Any other may be huge. */
static int64_t size_in(const plan *p, int r, int64_t rows) {
    return plan_knows(p, r) ? p->slots.at[r].i : rows ? size_min(rows, MOST_KEPT_ROWS) : INT32_MAX;
}

static int64_t elements_in(const plan *p, const int *dims, int rank, int64_t rows) {
    int64_t count = 1;
    for (int i = 0; i < rank; i++) count = size_mul(count, size_in(p, dims[i], rows));
    return count;
}

/* ---- Weights that stay in shared memory */

typedef struct slot_search {
    const strided *at;
    bool is_written;
} slot_search;

static void find_write(void *user, int r, operand_role role) {
    slot_search *s = user;
    s->is_written |= role == ROLE_RESULT &&
                     (r == s->at->base || r == s->at->strides[0] || r == s->at->strides[1]);
}

static bool may_keep(const kernel_writer *k, const step *loop, const step *s) {
    const plan *p = k->e.plan;
    const product_work *w = s->product;
    if (s->kind != STEP_PRODUCT || w->rank != 2 || w->b.base == SLOT_SELF || !plan_knows(p, w->k) ||
        !plan_knows(p, w->dims[1]) || size_in(p, w->dims[0], MOST_KEPT_ROWS) > MOST_KEPT_ROWS)
        return false;
    slot_search search = {&w->b};
    each_operand(loop, find_write, &search);
    return !search.is_written && !may_write(&k->barriers, loop, w->b.base);
}

/* Only an innermost loop keeps weights, so no two need the shared memory at once. Gives the bytes
   that each block then needs, and sets `kept_at` unless that is NULL. */
static int64_t lay_out(const kernel_writer *k, const step *loop, int blocks, int *kept_at) {
    enum { MOST_STEPS = 1000 }; /* the search takes the square of their number */
    const plan *p = k->e.plan;
    int64_t bytes = scratch_bytes(k->device);
    int count = 0;
    for (const step *s = loop->blocks[0]; s; s = s->next)
        if (s->block_count || ++count > MOST_STEPS || loop->loop.first_step) return bytes;
    for (const step *s = loop->blocks[0]; s; s = s->next) {
        if (!may_keep(k, loop, s)) continue;
        const product_work *w = s->product;
        int64_t share = pieces_of(p->slots.at[w->dims[1]].i, blocks);
        if (kept_at) kept_at[s->number] = (int)bytes;
        bytes = size_add(bytes, size_aligned(size_mul(size_mul(p->slots.at[w->k].i, share),
                                                      gy_dtype_size(w->dtype))));
    }
    return bytes;
}

static bool fits(const kernel_writer *k, const step *loop, int blocks) {
    return lay_out(k, loop, blocks, NULL) <= k->device->shared_bytes;
}

void keep_weights(kernel_writer *k, const step *loop) {
    if (k->scope.blocks && fits(k, loop, k->scope.blocks))
        k->made.shared_bytes =
            (int)size_max(k->made.shared_bytes, lay_out(k, loop, k->scope.blocks, k->kept_at));
}

/* ---- Blocks */

static int64_t blocks_for_weights(const kernel_writer *k, const step *loop) {
    int low = 1, high = k->device->blocks;
    while (low < high) {
        int middle = (low + high) / 2;
        if (fits(k, loop, middle))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static int64_t blocks_for_step(const kernel_writer *k, const step *s, int64_t rows) {
    const plan *p = k->e.plan;
    switch (s->kind) {
    case STEP_NEST:
        return pieces_of(
            size_mul(elements_in(p, s->nest->dims, s->nest->rank, rows), s->nest->cost),
            NEST_SHARE);
    case STEP_PRODUCT:
        return pieces_of(size_mul(elements_in(p, s->product->dims, s->product->rank, rows),
                                  size_in(p, s->product->k, rows)),
                         PRODUCT_SHARE);
    case STEP_CALL:
        return pieces_of(
            size_mul(elements_in(p, s->call->out.dims, s->call->out.rank, rows), COSTLY),
            NEST_SHARE);
    case STEP_LOOP: return blocks_for_weights(k, s);
    default: return 1;
    }
}

int blocks_for(const kernel_writer *k, const step *first, const step *end, int64_t rows) {
    int64_t most = 1;
    for (const step *s = first; s != end; s = s->next) {
        most = size_max(most, blocks_for_step(k, s, rows));
        for (int i = 0; i < s->block_count; i++)
            most = size_max(most, blocks_for(k, s->blocks[i], NULL, rows));
    }
    return (int)size_min(most, k->device->blocks);
}
