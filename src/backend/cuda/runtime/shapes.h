
/* ---- Sums along one axis, for folds and for thin products. Several *lanes* of one block share the
   terms of an output, and then combine what they have. */

typedef enum combination { BY_SUM, BY_MAXIMUM, BY_MINIMUM } combination;

DEVICE double start_of(combination how) {
    return how == BY_SUM ? 0 : how == BY_MAXIMUM ? -INFINITY : INFINITY;
}

typedef struct lanes {
    int count, own, apart; /* the last is in threads */
    int outputs, output;   /* that a block has at a time, and the thread's own among them */
} lanes;

/* Neighbouring threads should read neighbouring memory, which is along the terms if `runs_along`.
   An output gets more lanes while threads are to spare, and each lane has at least `least` terms.
 */
DEVICE lanes lanes_for(int64_t outputs, int64_t terms, int blocks, bool runs_along, int least) {
    int count = 1;
    ALWAYS_UNROLLED for (int more = 2; more <= THREADS; more *= 2) {
        bool has_threads = (runs_along && more <= 8) || outputs <= blocks * (THREADS / more);
        if (has_threads && more / 2 * least < terms) count = more;
    }
    int each = THREADS / count;
    lanes along = {count, THREAD & (count - 1), 1, each, THREAD / count},
          across = {count, THREAD / each, each, each, THREAD & (each - 1)};
    return runs_along ? along : across;
}

/* ---- Scatters whose rows are dealt out among warps */

/* The most warps that each run of columns can have, as a power of two. */
DEVICE int64_t owners_for(const team *t, int64_t runs) {
    int64_t owners = 1;
    while (2 * owners * runs <= t->size / WARP) owners *= 2;
    return owners;
}

/* Moves the lowest bits into `taken`, as their numbers. Where they run out, that gets -1. */
DEVICE void take_hits(unsigned *hits, int *taken, int count) {
    ALWAYS_UNROLLED for (int i = 0; i < count; i++) {
        taken[i] = lowest_bit(*hits);
        *hits &= *hits - 1;
    }
}

/* ---- Products. The functions for each type follow. */

/* The strides count elements: for two axes of a batch, and then for the rows and the columns. */
typedef struct matrices {
    char *data;
    int64_t outer, inner, row, column;
} matrices;

/* c = addend + a b, where the addend's data may be NULL. */
typedef struct product {
    int64_t outer, inner, m, n, k;
    matrices a, b, addend, c;
} product;

DEVICE int64_t matrix_start(const product *w, const matrices *x, int64_t batch) {
    return w->outer == 1 ? batch * x->inner
                         : batch / w->inner * x->outer + batch % w->inner * x->inner;
}

/* A large product goes tile by tile, and through each tile in stages along k. The threads of a
   block form squares, in which each has `reach` by `reach` results. A small tile has several
   squares, which share the terms of each stage. */
enum { FULL_SIDE = THREADS == 256 ? 16 : 8, STAGE_LOADS = 8 };
typedef enum tile_size { LARGE_TILE, MEDIUM_TILE, SMALL_TILE, TINY_TILE } tile_size;

DEVICE int tile_width(int size) { return 8 * FULL_SIDE >> size; }
DEVICE int stage_depth(int size) { return STAGE_LOADS * THREADS / tile_width(size); }

/* The size that ends soonest, by the cycles that a stage of each takes on an H100. */
DEVICE int best_tile(const product *w, int blocks, int largest) {
    int best = largest;
    int64_t least = INT64_MAX;
    ALWAYS_UNROLLED for (int size = largest; size <= TINY_TILE; size++) {
        int64_t tiles = w->outer * w->inner * pieces_of(w->m, tile_width(size)) *
                        pieces_of(w->n, tile_width(size));
        int64_t cycles = pieces_of(tiles, blocks) * (pieces_of(w->k, stage_depth(size)) + 1) *
                         (700 + (2400 >> size));
        if (cycles < least) best = size, least = cycles;
    }
    return best;
}

APART int best_open_tile(const product *w, int blocks, int largest) {
    return best_tile(w, blocks, largest);
}

/* How a loop's blocks keep the b of a product in their shared memory, from `offset` on. Each has
   `share` of its columns, as [k, share]; and after those, `rows` rows of a at a time, as [k, rows].
 */
typedef struct keeping {
    int offset, k, share, rows, blocks;
} keeping;

/* ---- Helpers. Where a trip has little other work, one block does all of that, and needs no
   barrier with others. Those only keep their share of the weights, and multiply what it sends them.

   Each word of a message holds 32 bits of data and a tag, which tells the reader when it has come.
   So no fence is needed, and a message takes less than half the time of a barrier. Requests and
   replies alternate, and thus neither overwrites one that is still being read. */

typedef enum request_kind { LAST_ROWS, MORE_ROWS, DISMISSAL, REQUEST_KINDS = 4 } request_kind;
enum { WORDS_AT_ONCE = 8 };

typedef struct mailbox {
    uint64_t *requests, *replies;
    int request_words;
    unsigned tag; /* of the latest request, without its kind */
} mailbox;

/* For all of the team. It lacks `requests` if the heap is full. */
DEVICE mailbox open_mailbox(const launch *l, const team *t, int buffer, int request_words,
                            int reply_words) {
    int words = request_words + reply_words;
    uint64_t *first = (uint64_t *)room_for(l, t, buffer, words * (int64_t)sizeof *first, false);
    mailbox box = {first, first + request_words, request_words, 0};
    for (int i = afresh(t->rank); first && i < words; i += t->size) first[i] = 0;
    barrier(t);
    return box;
}

DEVICE void dismiss_helpers(const mailbox *box) {
    for (int i = THREAD; i < box->request_words; i += THREADS)
        store_relaxed(&box->requests[i], (uint64_t)(box->tag + REQUEST_KINDS + DISMISSAL) << 32);
}
