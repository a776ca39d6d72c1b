
/* ---- The host */

/* The kernel's side of the rings. Every thread keeps its own. */
typedef struct progress {
    int64_t letters, steps, posted, taken[FEEDS + 1];
    int64_t questions, answer_at; /* the second is in bytes */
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
    if (grid->rank < 4 + FEEDS)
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

/* Puts the question that has just been posted, and gives whether its answer has come. */
DEVICE bool ask(const launch *l, team *grid, progress *p, char *record) {
    int64_t *words = words_to_tell(grid);
    p->posted = record - ring_entry(&l->letters, p->letters) - (int64_t)sizeof(letter);
    barrier(grid);
    if (!grid->rank) {
        const host_news *news = &l->reports->news;
        l->reports->question = record;
        release_to_host(&l->reports->questions, p->questions + 1);
        bool has_come = false;
        for (int64_t i = 0; i < l->patience && !has_come && !acquire_from_host(&news->pauses);
             i++) {
            rest();
            has_come = acquire_from_host(&news->answers) > p->questions;
        }
        *words = has_come;
    }
    barrier(grid);
    return *words;
}

/* A copy of the next answer, or NULL. */
DEVICE char *take_answer(const launch *l, team *grid, progress *p, int buffer) {
    char *copy = fetch(l, grid, l->answers + p->answer_at, 0, buffer);
    if (!copy) return NULL;
    barrier(grid);
    p->questions++;
    p->answer_at += ((int64_t *)copy)[RECORD_BYTES];
    return copy;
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
