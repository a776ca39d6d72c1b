
/* ---- Teams. A team is the threads of some neighbouring blocks, which run the same steps: at first
   the whole grid, and within a ROWS step or a small loop a part of it. Each thread computes all the
   scalars for itself, so all go the same way, and they share out only the work on tensors. */

typedef struct team {
    int rank, size;    /* in threads; rank 0 is the leader */
    int block, blocks; /* likewise in blocks */
    team_state *state;
    heap_buffer *buffers;
    uint64_t votes;
    unsigned trips, tellings;
} team;

DEVICE team_state *state_number(const launch *l, int n) {
    return (team_state *)(l->states + n * (sizeof(team_state) + BUFFERS * sizeof(heap_buffer)));
}

/* The grid has the state numbered 0. */
DEVICE team team_of(const launch *l, int number, int blocks) {
    team_state *state = state_number(l, number);
    int block = BLOCK % blocks;
    team t = {block * THREADS + THREAD,  blocks * THREADS, block, blocks, state,
              (heap_buffer *)(state + 1)};
    return t;
}

DEVICE int64_t pieces_of(int64_t n, int64_t size) { return n <= size ? 1 : (n - 1) / size + 1; }

/* The rows in a part of a ROWS step. See `ir_parts`. */
DEVICE int64_t part_size(int64_t count, int64_t most, int64_t unit, int64_t teams) {
    return unit ? size_min(most, pieces_of(pieces_of(count, teams), unit) * unit) : most;
}

/* The arrivals of all the blocks add up to the top bit, whatever their number. So the counter needs
   no reset, and may serve teams of any size in turn. */
DEVICE void barrier(const team *t) {
    const uint64_t top = UINT64_C(1) << 63;
    block_barrier();
    if (t->blocks == 1) return;
    if (THREAD == 0) {
        uint64_t before =
            add_releasing(&t->state->arrivals, t->block ? 1 : top - (uint64_t)(t->blocks - 1));
        while (!((load_acquiring(&t->state->arrivals) ^ before) & top)) spin();
    }
    block_barrier();
}

/* A barrier that tells whether any thread objects, after which the team must stop. The alarm holds
   the number of its vote, since a fast thread may raise it while a slow one reads the vote before.
 */
DEVICE bool any(team *t, bool objects) {
    t->votes++;
    if (objects) store_relaxed(&t->state->alarm, t->votes);
    barrier(t);
    return load_relaxed(&t->state->alarm) == t->votes;
}

/* Words that the leader fills in before a barrier, and that all read after it. There are two sets,
   so that the leader can fill the next while others still read. */
DEVICE int64_t *words_to_tell(team *t) { return t->state->told[t->tellings++ % 2]; }

DEVICE void copy_bytes(const team *t, char *to, const char *from, int64_t bytes) {
    uintptr_t bits = (uintptr_t)to | (uintptr_t)from;
    int64_t whole = bits % 16 ? 0 : bytes / 16;
    NEVER_UNROLLED for (int64_t i = afresh(t->rank); i < whole;
                        i += t->size)((sixteen_bytes *)to)[i] = ((const sixteen_bytes *)from)[i];
    NEVER_UNROLLED for (int64_t i = 16 * whole + afresh(t->rank); i < bytes; i += t->size) to[i] =
        from[i];
}

/* ---- Stopping */

/* Gives the board's words to the leader of the first team that stops, and NULL to everyone else. */
APART int64_t *report(const launch *l, int rank, stop_cause cause, int step, int64_t need,
                      int64_t posted) {
    if (rank || add_relaxed(&state_number(l, 0)->stops, 1)) return NULL;
    l->reports->cause = cause;
    l->reports->step = step;
    l->reports->need = need;
    l->reports->posted = posted;
    return (int64_t *)(l->reports + 1);
}

/* A loop asks the host only now and then, since that takes as long as many short trips. */
DEVICE bool is_cancelled(const launch *l, team *t) {
    return ++t->trips % 1024 == 0 &&
           any(t, !t->rank && acquire_from_host(&l->reports->news.cancels));
}

/* ---- The heap, which holds the tensors whose sizes are open. Nothing in it is ever freed, but a
   buffer at least doubles when it grows. */

/* For a leader. If it gives NULL, it has reported that. */
APART char *cut_from_heap(const launch *l, int64_t bytes) {
    uint64_t size = (uint64_t)(size_min(bytes, INT64_C(1) << 52) + 255) / 256 * 256;
    uint64_t end = add_relaxed(&state_number(l, 0)->heap_used, size) + size;
    if (end <= (uint64_t)l->heap_bytes) return l->heap + (end - size);
    report(l, 0, STOP_NO_HEAP, 0, (int64_t)end, 0);
    return NULL;
}

#define TAKE_MEMORY(allocator, size) cut_from_heap((const launch *)(allocator), (int64_t)(size))

APART char *grow_buffer(const launch *l, team t, int number, int64_t bytes, bool keeps) {
    heap_buffer *b = &t.buffers[number], old = *b;
    barrier(&t);
    if (!t.rank) {
        b->capacity = size_max(bytes, 2 * old.capacity);
        b->data = cut_from_heap(l, b->capacity);
    }
    barrier(&t);
    if (!b->data || !keeps) return b->data;
    copy_bytes(&t, b->data, old.data, old.capacity);
    barrier(&t);
    return b->data;
}

/* NULL if the heap is full. */
DEVICE char *room_for(const launch *l, const team *t, int number, int64_t bytes, bool keeps) {
    heap_buffer b = t->buffers[number];
    return b.data && bytes <= b.capacity ? b.data : grow_buffer(l, *t, number, bytes, keeps);
}

/* ---- The host */

/* The kernel's side of the rings. Every thread keeps its own. */
typedef struct progress {
    int64_t letters, steps, posted, taken[FEEDS + 1];
    const host_news *news;
    char *result, *next_result;
    unsigned polls;
    bool is_last;
    int lap;
    uint64_t lap_start;
} progress;

DEVICE void begin_lap(const launch *l, progress *p, int step) {
    if (BLOCK || THREAD) return;
    uint64_t now = nanoseconds();
    if (p->lap_start) add_relaxed(&l->laps[p->lap].nanoseconds, now - p->lap_start);
    add_relaxed(&l->laps[step].calls, 1);
    p->lap = step;
    p->lap_start = now;
}

/* One thread asks the host, so that all see the same. */
DEVICE void read_news(const launch *l, const team *grid, progress *p) {
    host_news *seen = &grid->state->seen[p->polls++ % 2];
    if (grid->rank < 3 + FEEDS)
        ((int64_t *)seen)[grid->rank] =
            acquire_from_host((int64_t *)&l->reports->news + grid->rank);
    barrier(grid);
    p->news = seen;
}

/* One letter is kept free, for a commit that follows the last step. */
DEVICE bool may_begin_step(const launch *l, const team *grid, progress *p) {
    int64_t unread = p->letters + 2 - l->letters.depth;
    if (p->news->letters_read < unread) read_news(l, grid, p);
    return p->news->letters_read >= unread && !p->news->pauses && !p->is_last;
}

/* Whether the host has said if the feed has another batch. */
DEVICE bool knows_of_batch(const launch *l, const team *grid, progress *p, int feed) {
    if (p->news->staged[feed] <= 2 * p->taken[feed]) read_news(l, grid, p);
    return p->news->staged[feed] > 2 * p->taken[feed];
}

static const u8 truth[] = {0, 1};

DEVICE bool has_batch(const progress *p, int feed) {
    return p->news->staged[feed] / 2 > p->taken[feed];
}

/* Copies a record from pinned memory into a buffer, and gives that or NULL. `bytes` is 0 if only
   the record knows its length. The caller has waited for the readers of the last copy. */
DEVICE char *fetch(const launch *l, team *grid, const char *record, int64_t bytes, int buffer) {
    if (!bytes) {
        int64_t *words = words_to_tell(grid);
        if (!grid->rank) *words = ((const int64_t *)record)[RECORD_BYTES];
        barrier(grid);
        bytes = *words;
    }
    char *copy = room_for(l, grid, buffer, bytes, false);
    if (copy) copy_bytes(grid, copy, record, bytes);
    return copy;
}

/* Room for a record in the step's letter, or NULL. */
DEVICE char *post(const launch *l, const team *grid, progress *p, int step, int64_t bytes) {
    int64_t start = (int64_t)sizeof(letter) + p->posted;
    if (start + bytes > l->letters.bytes) {
        report(l, grid->rank, STOP_NO_LETTER, step, start + bytes, 0);
        return NULL;
    }
    char *record = ring_entry(&l->letters, p->letters) + start;
    if (!grid->rank) ((int64_t *)record)[RECORD_STEP] = step;
    if (!grid->rank) ((int64_t *)record)[RECORD_BYTES] = bytes;
    p->posted += bytes;
    return record;
}

/* The barrier of the step's decision has waited for all who wrote in the letter. */
DEVICE void send_letter(const launch *l, const team *grid, progress *p, int commit, int64_t trip) {
    if (!grid->rank) {
        letter *head = (letter *)ring_entry(&l->letters, p->letters);
        head->bytes = p->posted;
        head->commit = commit;
        head->trip = trip;
        head->is_last = p->is_last;
        ALWAYS_UNROLLED for (int i = 0; i < FEEDS; i++) head->taken[i] = p->taken[i];
        release_to_host(&l->reports->letters_sent, p->letters + 1);
    }
    p->letters++;
    p->posted = 0;
    p->result = p->next_result;
}

/* ---- Sums along one axis, for folds and for thin products. Several *lanes* of one block share the
   terms of an output, and then combine what they have through shared memory. */

typedef enum combination { BY_SUM, BY_MAXIMUM, BY_MINIMUM } combination;

DEVICE double combined(combination how, double a, double b) {
    if (how == BY_SUM) return a + b;
    return (how == BY_MAXIMUM ? b > a : b < a) || b != b ? b : a;
}

typedef struct lanes {
    int count, own, apart; /* the last is in threads */
    int outputs, output;   /* that a block has at a time, and the thread's own among them */
} lanes;

/* Neighbouring threads should read neighbouring memory, which is along the terms if `runs_along`.
 */
DEVICE lanes lanes_for(int64_t outputs, int64_t terms, int blocks, bool runs_along) {
    int count = 1;
    while (count < THREADS && 4 * count < terms &&
           ((runs_along && count < 32) || outputs <= blocks * THREADS / (2 * count)))
        count *= 2;
    int each = THREADS / count;
    lanes along = {count, THREAD % count, 1, each, THREAD / count},
          across = {count, THREAD / each, each, each, THREAD % each};
    return runs_along ? along : across;
}

/* Gives lane 0 the whole. Each round has slots of its own, so one barrier is enough for it. */
DEVICE double combine_lanes(lanes n, combination how, double x) {
    double *slots = (double *)SHARED;
    for (int half = n.count / 2; half; half /= 2) {
        if (n.own >= half && n.own < 2 * half) slots[THREAD] = x;
        block_barrier();
        if (n.own < half) x = combined(how, x, slots[THREAD + half * n.apart]);
    }
    if (n.count > 1) block_barrier();
    return x;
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
    return batch / w->inner * x->outer + batch % w->inner * x->inner;
}

/* A block is a square of threads, each of which has REACH by REACH results of a tile. */
enum {
    SIDE = THREADS == 256  ? 16
           : THREADS == 64 ? 8
                           : 4,
    REACH = 4,
    TILE = SIDE * REACH,
    DEPTH = 16
};
