/* Chooses the kernels and the tiles for a nest. */
#include "backend/cpu/tiling.h"

op_map kernel_for(cpu_isa isa, typed_op op) {
    bool widens = op.op == &op_casts[op.to] && (op.from == GY_BOOL || op.from == GY_U8);
    const kernel_set *set = kernels_for(isa, widens ? op.to : op.from);
    op_map fast = set ? set->find_map(widens ? "from_u8" : op.op->name) : NULL;
    return fast ? fast : op.op->map[op.from];
}

typedef struct tiles {
    int of[NEST_MOST_TERMS];
    int last_read[NEST_MOST_TERMS]; /* a term's number */
    int busy_until[NEST_MOST_TERMS];
} tiles;

/* Whether the store replaces what is still to be read once its value has been computed. */
static bool comes_too_soon(const nest *n, const tiles *t, const term *store) {
    for (int i = 0; i < n->load_count; i++) {
        const strided *read = &n->terms[i].at;
        if (read->base == store->at.base && read->offset == store->at.offset &&
            t->last_read[i] > store->in[0])
            return true;
    }
    return false;
}

/* A result that is stored is computed in the store's tile. A temporary is reused once it has been
   read for the last time, which keeps the tiles in L1. */
static void choose_tiles(const nest *n, tile_code *c, tiles *t) {
    int end = n->count - n->store_count, accesses = c->tile_count = nest_access_count(n);
    for (int i = 0; i < n->count; i++) {
        t->of[i] = i < n->load_count ? i : -1;
        for (int k = 0; k < n->terms[i].in_count; k++) t->last_read[n->terms[i].in[k]] = i;
    }
    for (int i = n->load_count; i < accesses; i++) {
        const term *store = nest_access(n, i);
        bool computes_there = store->kind == TERM_STORE && t->of[store->in[0]] < 0;
        if (computes_there) t->of[store->in[0]] = i;
        c->buffered |= (uint64_t)(!computes_there || comes_too_soon(n, t, store)) << i;
    }
    for (int i = n->load_count; i < end; i++) {
        if (t->of[i] >= 0) continue;
        int tile = accesses;
        while (tile < c->tile_count && t->busy_until[tile] >= i) tile++;
        c->tile_count += tile == c->tile_count;
        t->busy_until[t->of[i] = tile] = t->last_read[i];
    }
    c->tile_count++;
}

static reduce_kernel fold_for(cpu_isa isa, const term *t) {
    const op_def *fold = t->op == &op_add       ? &op_sum
                         : t->op == &op_maximum ? &op_reduce_max
                                                : &op_reduce_min;
    /* cppcheck-suppress CastIntegerToAddressAtReturn ; it misreads the member's type */
    return kernels_for(isa, t->dtype)->find_reduce(fold->name);
}

const tile_code *tile_code_new(const nest *n, cpu_isa isa, arena *a) {
    tile_code *c = arena_new(a, 1, sizeof *c + (size_t)n->count * sizeof(tile_op));
    if (!c) return NULL;
    tiles t = {0};
    choose_tiles(n, c, &t);
    for (int i = n->load_count; i < n->count; i++) {
        const term *own = &n->terms[i];
        tile_op *op = &c->ops[i];
        if (own->op) op->kernel = kernel_for(isa, typed_op_of(n, own));
        if (own->kind == TERM_FOLD) op->fold = fold_for(isa, own);
        op->out = (uint8_t)t.of[i];
        for (int k = 0; k < 3; k++) op->in[k] = (uint8_t)t.of[own->in[k < own->in_count ? k : 0]];
    }
    return c;
}
