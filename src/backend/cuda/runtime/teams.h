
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
DEVICE team team_of(const launch *l, int number, int block, int blocks) {
    team_state *state = state_number(l, number);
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
    if (t->blocks == 1) return block_any(objects);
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
