/* Decides how many blocks share a piece of work. On an H100, handing data across a barrier takes
   about 100 cycles within one block and 2,000 among several, whatever their number. So a step stays
   in one block until it has about that much work, and beyond that it gets many.

   A cluster's barrier is no faster. So the passes split only loops, into as many parts as there can
   be teams, and one block of a team makes the trips alone. If the loop's weights do not fit its
   shared memory, the other blocks keep a share each and multiply the rows that it sends them
   (runtime/shapes.h). Only a loop with much work in each trip runs on the whole team, with
   barriers. */
#include "backend/cuda/call_forms.h"
#include "backend/cuda/writer.h"

enum {
    LONE_WORK = 1 << 18, /* additions */
    WORK_SHARE = 1 << 14,
    COST_OF_AN_ACCESS = 4,

    WEIGHT_SHARE = 32 << 10, /* bytes, below which more helpers gain nothing */
    MOST_KEPT_ROWS = 64,     /* with more, a tiled product reuses each weight well enough */
    MOST_MAILED_ROWS = 8,
};

/* The stages of two tiny tiles, which are more than any other use needs. Folds may be in f64. */
int scratch_bytes(const plan *p, const device *d) {
    int64_t size = 0;
    FOR_EACH (step *, s, p->steps)
        if ((*s)->kind == STEP_PRODUCT) size = size_max(size, gy_dtype_size((*s)->product->dtype));
    return d->threads * (int)size_max((d->threads == 256 ? 20 : 24) * size, sizeof(double));
}

/* Reading 128 kB of shared memory takes about as long as a request and its reply. */
int lone_weight_bytes(const device *d) { return (int)size_min(128 << 10, d->shared_bytes * 5 / 8); }

/* An open size within a part is most likely its rows. Any other may be huge. */
static int64_t size_in(const plan *p, int r, int64_t rows) {
    return plan_knows(p, r) ? p->slots.at[r].i : rows ? size_min(rows, MOST_KEPT_ROWS) : INT32_MAX;
}

int64_t elements_in(const plan *p, const int *dims, int rank, int64_t rows) {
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

static bool holds_loop(const step *s) {
    for (int i = 0; i < s->block_count; i++)
        for (const step *inner = s->blocks[i]; inner; inner = inner->next)
            if (holds_loop(inner)) return true;
    return s->kind == STEP_LOOP || s->kind == STEP_ROWS;
}

/* Only an innermost loop keeps weights, so no two need the shared memory at once. */
static bool may_keep_any(const step *loop) {
    enum { MOST_STEPS = 1000 }; /* the search takes the square of their number */
    int count = 0;
    for (const step *s = loop->blocks[0]; s; s = s->next)
        if (holds_loop(s) || ++count > MOST_STEPS) return false;
    return !loop->loop.first_step;
}

/* A thin product is as fast for a matrix that is small enough to stay in L1. */
static bool may_keep(const kernel_writer *k, const step *loop, const step *s) {
    const plan *p = k->e.plan;
    const product_work *w = s->product;
    if (s->kind != STEP_PRODUCT || w->rank != 2 || w->b.base == SLOT_SELF || !plan_knows(p, w->k) ||
        !plan_knows(p, w->dims[1]) || size_in(p, w->dims[0], MOST_KEPT_ROWS) > MOST_KEPT_ROWS ||
        size_mul(p->slots.at[w->k].i, p->slots.at[w->dims[1]].i) < 8 * k->device->threads)
        return false;
    slot_search search = {&w->b};
    each_operand(loop, find_write, &search);
    return !search.is_written && !may_write(&k->barriers, loop, w->b.base);
}

/* Gives the bytes of shared memory that each block needs, and fills in `kept` unless that is NULL.
 */
static int64_t lay_out(const kernel_writer *k, const step *loop, int blocks, kept_layout *kept) {
    enum { MOST_ROWS = 4, OPEN_ROWS = 2 };
    const plan *p = k->e.plan;
    int64_t bytes = k->scratch_bytes;
    for (const step *s = may_keep_any(loop) ? loop->blocks[0] : NULL; s; s = s->next) {
        if (!may_keep(k, loop, s)) continue;
        const product_work *w = s->product;
        int64_t terms = p->slots.at[w->k].i,
                share = 4 * size_parts(p->slots.at[w->dims[1]].i, 4 * (int64_t)blocks),
                rows = size_min(size_max(size_in(p, w->dims[0], OPEN_ROWS), 1), MOST_ROWS);
        if (share > 4 * k->device->threads) return INT64_MAX;
        if (kept)
            kept[s->number] = (kept_layout){(int)bytes, (int)terms, (int)share, (int)rows, blocks};
        bytes = size_add(
            bytes, size_aligned(size_mul(size_mul(terms, share + rows), gy_dtype_size(w->dtype))));
    }
    return bytes;
}

static bool fits(const kernel_writer *k, const step *loop, int blocks) {
    return lay_out(k, loop, blocks, NULL) <= k->device->shared_bytes;
}

void keep_weights(kernel_writer *k, const step *loop, int blocks) {
    if (fits(k, loop, blocks))
        k->made.shared_bytes =
            (int)size_max(k->made.shared_bytes, lay_out(k, loop, blocks, k->kept));
}

static int fewest_keepers(const kernel_writer *k, const step *loop) {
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

static int best_keepers(const kernel_writer *k, const step *loop) {
    int fewest = fewest_keepers(k, loop);
    int64_t bytes = size_mul(fewest, lay_out(k, loop, fewest, NULL) - k->scratch_bytes);
    if (fewest == 1 && bytes <= lone_weight_bytes(k->device)) return 1;
    return (int)size_min(size_max(size_parts(bytes, WEIGHT_SHARE), fewest), k->device->blocks);
}

/* ---- Blocks */

static int64_t work_of(const plan *p, const step *s, int64_t rows) {
    switch (s->kind) {
    case STEP_NEST:
        return size_mul(elements_in(p, s->nest->dims, s->nest->rank, rows),
                        s->nest->cost + COST_OF_AN_ACCESS * nest_access_count(s->nest));
    case STEP_PRODUCT:
        return size_mul(elements_in(p, s->product->dims, s->product->rank, rows),
                        size_mul(size_in(p, s->product->k, rows), 2));
    case STEP_CALL: {
        const call_tensor *box = is_shared_fold(s->call) ? s->call->in : &s->call->out;
        return size_mul(elements_in(p, box->dims, box->rank, rows), COSTLY);
    }
    default: return 0;
    }
}

int blocks_for(const kernel_writer *k, const step *first, const step *end, int64_t rows) {
    int64_t most = 1;
    for (const step *s = first; s != end; s = s->next) {
        int64_t work = work_of(k->e.plan, s, rows);
        if (work > LONE_WORK) most = size_max(most, size_parts(work, WORK_SHARE));
        if (s->kind == STEP_LOOP) most = size_max(most, best_keepers(k, s));
        for (int i = 0; i < s->block_count; i++)
            most = size_max(most, blocks_for(k, s->blocks[i], NULL, rows));
    }
    return (int)size_min(most, k->device->blocks);
}

int fewest_blocks_for(const kernel_writer *k, const step *s) {
    int64_t most = s->kind == STEP_LOOP ? fewest_keepers(k, s) : 1;
    for (int i = 0; i < s->block_count; i++)
        for (const step *inner = s->blocks[i]; inner; inner = inner->next)
            most = size_max(most, fewest_blocks_for(k, inner));
    return (int)most;
}

/* Whether one block does well with all of a trip but for the products that it can send to helpers.
 */
static bool suits_one_block(const kernel_writer *k, const step *loop, bool has_helpers) {
    int64_t rows = k->scope.rows;
    for (const step *s = loop->blocks[0]; s; s = s->next) {
        bool is_mailed = has_helpers && may_keep(k, loop, s);
        if (is_mailed ? size_in(k->e.plan, s->product->dims[0], rows) > MOST_MAILED_ROWS
                      : blocks_for(k, s, s->next, rows) > 1)
            return false;
    }
    return true;
}

int crew_for(const kernel_writer *k, const step *loop) {
    int crew = (int)size_min(best_keepers(k, loop), k->scope.blocks);
    return fits(k, loop, crew) && suits_one_block(k, loop, crew > 1) ? crew : 0;
}
