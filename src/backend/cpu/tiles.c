/* Runs one instruction by tiles. A tile is a box in the tiling's axes, and so a series of runs of
   the entries that they count; each run is a share of the work, as in a forked loop. */
#include "backend/cpu/vm.h"

typedef struct tile_job {
    const machine *m;
    const instruction *i;
    const tiling *t;
} tile_job;

typedef struct box {
    int64_t size[GY_MAX_RANK], first[GY_MAX_RANK], count[GY_MAX_RANK];
    int last; /* the axes after this one are whole */
} box;

static box box_of(const reg *r, const tiling *t, int tile) {
    box b = {0};
    for (int axis = t->rank - 1; axis >= 0; tile /= t->parts[axis--]) {
        int64_t n = b.size[axis] = r[t->dims[axis]].i, each = (n - 1) / t->parts[axis] + 1;
        b.first[axis] = size_min(n, each * (tile % t->parts[axis]));
        b.count[axis] = size_min(each, n - b.first[axis]);
        if (!b.last && t->parts[axis] > 1) b.last = axis;
    }
    return b;
}

static void run_tile(void *job, int part, int worker) {
    const tile_job *j = job;
    const tiling *t = j->t;
    box b = box_of(j->m->regs, t, part / t->spare);
    machine share = {j->m->run, j->m->regs, NULL, worker, .rows = 1};
    int64_t runs = 1, inner = 1;
    for (int axis = 0; axis < t->rank; axis++) {
        share.rows *= b.size[axis];
        if (axis < b.last) runs *= b.count[axis];
        if (axis > b.last) inner *= b.size[axis];
    }
    int64_t length = b.count[b.last] * inner, piece = part % t->spare;
    for (int64_t run = 0; length && run < runs; run++) {
        int64_t start = b.first[b.last] * inner, stride = b.size[b.last] * inner, left = run;
        for (int axis = b.last - 1; axis >= 0; left /= b.count[axis], stride *= b.size[axis--])
            start += (b.first[axis] + left % b.count[axis]) * stride;
        share.first_row = start + length * piece / t->spare;
        share.end_row = start + length * (piece + 1) / t->spare;
        if (share.first_row < share.end_row) run_share(&share, j->i);
    }
}

void run_tiled(const machine *m, const instruction *i) {
    const tiling *t = &m->run->code->plan->tilings.at[i->a - 1];
    int parts = t->spare;
    for (int axis = 0; axis < t->rank; axis++) parts *= t->parts[axis];
    pool_run(m->pool, parts, run_tile, &(tile_job){m, i, t});
}
