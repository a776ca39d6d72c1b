/* Reading ahead on a thread. Each queued element carries the position after it, so the stage's
   position is just its input's, and says nothing of how far the thread has got. */
#include <time.h>

#include "base/context.h"
#include "base/thread.h"
#include "data/cursor.h"
#include "data/dataset.h"

enum { MAX_PREFETCH = 1 << 20 };

typedef struct prefetch_stage {
    stage base;
    int64_t depth;
} prefetch_stage;

/* While the thread runs, it alone uses the input and the frontier. The held elements are a ring:
   those from `taken` to `made` are the consumer's, and the rest the thread's. */
typedef struct prefetch_cursor {
    cursor base;
    bool opened, running;
    pthread_t thread;
    int64_t pass;
    atomic_bool stop;

    pthread_mutex_t lock; /* guards the three below */
    pthread_cond_t changed;
    int64_t made, taken;
    gy_status ending; /* GY_OK until the thread has stopped */
    error failure;
} prefetch_cursor;

static void *read_ahead(void *argument) {
    prefetch_cursor *c = argument;
    const stage *s = c->base.stage;
    const shelf *ring = &c->base.held;
    const reader r = {&s->context->allocator, &c->failure, &c->stop};
    pthread_mutex_lock(&c->lock);
    while (c->ending == GY_OK && !atomic_load(&c->stop)) {
        if (c->made - c->taken == ring->count) {
            pthread_cond_wait(&c->changed, &c->lock);
            continue;
        }
        element *slot = &ring->at[c->made % ring->count];
        pthread_mutex_unlock(&c->lock);
        gy_status status =
            cursor_next(c->base.inputs[0], c->pass, c->base.frontier, slot->cells, &r);
        position_copy(s, slot->position, c->base.frontier);
        pthread_mutex_lock(&c->lock);
        c->made += status == GY_OK;
        c->ending = status;
        pthread_cond_signal(&c->changed);
    }
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

static void stop_thread(prefetch_cursor *c) {
    if (!c->running) return;
    pthread_mutex_lock(&c->lock);
    atomic_store(&c->stop, true);
    pthread_cond_signal(&c->changed);
    pthread_mutex_unlock(&c->lock);
    pthread_join(c->thread, NULL);
    c->running = false;
}

static gy_status prefetch_resume(cursor *base, int64_t pass, const int64_t *position,
                                 const reader *r) {
    prefetch_cursor *c = (prefetch_cursor *)base;
    stop_thread(c);
    position_copy(base->stage, base->frontier, position);
    c->pass = pass;
    c->made = c->taken = 0;
    c->ending = GY_OK;
    error_clear(&c->failure);
    atomic_store(&c->stop, false);
    c->running = thread_start(&c->thread, NULL, read_ahead, c);
    return reader_status(r, c->running || error_set(r->error, GY_OUT_OF_MEMORY,
                                                    "dataset_prefetch: cannot start a thread"));
}

/* A cancel may come from a signal handler, which cannot wake a waiter, so waits are short. */
static void wait_briefly(prefetch_cursor *c) {
    const long second = 1000000000, wait = second / 100;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + wait) / second;
    until.tv_nsec = (until.tv_nsec + wait) % second;
    pthread_cond_timedwait(&c->changed, &c->lock, &until);
}

static gy_status prefetch_next(cursor *base, int64_t pass, int64_t *position, cell *out,
                               const reader *r) {
    (void)pass;
    prefetch_cursor *c = (prefetch_cursor *)base;
    gy_status status = GY_OK;
    pthread_mutex_lock(&c->lock);
    while (c->made == c->taken && c->ending == GY_OK && reader_may_go_on(r)) wait_briefly(c);
    element *slot = &base->held.at[c->taken % base->held.count];
    if (c->made > c->taken) {
        cells_swap(base->stage, out, slot->cells);
        position_copy(base->stage, position, slot->position);
        c->taken++;
        pthread_cond_signal(&c->changed);
    } else if (c->ending == GY_END_OF_DATA) {
        status = GY_END_OF_DATA;
    } else if (c->ending != GY_OK) {
        error_set(r->error, c->failure.status, "%s", c->failure.message);
    }
    pthread_mutex_unlock(&c->lock);
    return r->error->status != GY_OK ? r->error->status : status;
}

static bool prefetch_open(cursor *base, const reader *r) {
    prefetch_cursor *c = (prefetch_cursor *)base;
    if (pthread_mutex_init(&c->lock, NULL) == 0) {
        c->opened = pthread_cond_init(&c->changed, NULL) == 0;
        if (!c->opened) pthread_mutex_destroy(&c->lock);
    }
    if (!c->opened)
        return error_set(r->error, GY_OUT_OF_MEMORY, "dataset_prefetch: cannot make a lock");
    return shelf_reserve(&base->held, base->stage->inputs[0],
                         ((const prefetch_stage *)base->stage)->depth, r);
}

static void prefetch_close(cursor *base) {
    prefetch_cursor *c = (prefetch_cursor *)base;
    if (!c->opened) return;
    stop_thread(c);
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->lock);
}

static const stage_kind prefetch_kind = {
    "dataset_prefetch", sizeof(prefetch_stage), sizeof(prefetch_cursor), NULL,
    prefetch_next,      prefetch_resume,        prefetch_open,           prefetch_close};

gy_status gy_dataset_prefetch(gy_dataset *dataset, int64_t count) {
    prefetch_stage *s = transform_start(dataset, &prefetch_kind);
    if (s && check_at_least("count", count, 1, &dataset->error)) {
        s->depth = size_min(count, MAX_PREFETCH);
        s->base.identity = s->base.inputs[0]->identity;
        stage_make_stream(&s->base, 0);
    }
    return transform_finish(dataset);
}
