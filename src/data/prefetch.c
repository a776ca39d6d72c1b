/* Implements prefetching, which reads ahead on a thread. Each queued element carries the position
   after it, so the stage's position is just its input's, and says nothing of how far the thread has
   got.

   Nothing here may count on the thread. It can sit for ever in a user's callback that waits for
   data, and in a forked child it does not exist. */
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/context.h"
#include "base/thread.h"
#include "data/cursor.h"
#include "data/dataset.h"

enum { MAX_PREFETCH = 1 << 20 };

/* How long freeing waits for a read in progress before it leaves the thread to finish alone. */
enum { PATIENCE_NS = 500000000 };

typedef struct prefetch_stage {
    stage base;
    int64_t depth;
} prefetch_stage;

/* All that the thread uses. It is kept apart from the cursor, so that it can outlast that. */
typedef struct fetcher {
    stage *stage;  /* the input, which this holds a reference to */
    cursor *input; /* NULL if it was lost in a fork */
    pid_t process;
    pthread_t thread;
    bool has_thread; /* one that has yet to be joined */
    atomic_bool stop;

    /* The elements from `taken` to `made` are the consumer's, and the rest are the thread's. */
    shelf ring;
    error failure;

    pthread_mutex_t lock; /* guards the next six */
    pthread_cond_t changed;
    int64_t made, taken;
    gy_status ending; /* GY_OK until a read has given anything else */
    atomic_bool is_reading;
    bool is_orphan; /* the cursor is gone, so the thread frees all this */

    int64_t pass, position[]; /* where the thread reads next */
} fetcher;

/* The cursor's frontier is the position of the next element that the consumer will get. */
typedef struct prefetch_cursor {
    cursor base;
    fetcher *fetcher;
} prefetch_cursor;

static void fetcher_make_locks(fetcher *f) {
    f->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    f->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    f->process = getpid();
}

static void fetcher_free(fetcher *f) {
    stage *s = f->stage;
    pthread_cond_destroy(&f->changed);
    pthread_mutex_destroy(&f->lock);
    cursor_free(f->input);
    shelf_free(&f->ring, s);
    memory_free(&s->context->allocator, f);
    stage_release(s);
}

/* ---- The thread */

static void *read_ahead(void *argument) {
    fetcher *f = argument;
    const reader r = {&f->stage->context->allocator, &f->failure, &f->stop};
    pthread_mutex_lock(&f->lock);
    while (f->ending == GY_OK && !f->is_orphan && !atomic_load(&f->stop)) {
        if (f->made - f->taken == f->ring.count) {
            pthread_cond_wait(&f->changed, &f->lock);
            continue;
        }
        element *slot = &f->ring.at[f->made % f->ring.count];
        f->is_reading = true;
        pthread_mutex_unlock(&f->lock);
        gy_status status = cursor_next(f->input, f->pass, f->position, slot->cells, &r);
        position_copy(f->stage, slot->position, f->position);
        pthread_mutex_lock(&f->lock);
        f->is_reading = false;
        f->made += status == GY_OK;
        f->ending = status;
        pthread_cond_signal(&f->changed);
    }
    bool is_orphan = f->is_orphan;
    pthread_mutex_unlock(&f->lock);
    if (is_orphan) fetcher_free(f);
    return NULL;
}

/* ---- Starting and stopping it */

/* A forked child keeps the elements that were ready. If the fork came in the middle of a read, the
   input's cursor and the element being filled may be half changed, so they are not even freed. */
static void notice_fork(fetcher *f) {
    if (f->process == getpid()) return;
    fetcher_make_locks(f);
    f->has_thread = false;
    if (!atomic_exchange(&f->is_reading, false)) return;
    f->input = NULL;
    f->ring.at[f->made % f->ring.count].cells = NULL;
}

static bool replace_lost_parts(const prefetch_cursor *c, const reader *r) {
    fetcher *f = c->fetcher;
    for (element *slot = f->ring.at; slot < f->ring.at + f->ring.count; slot++)
        if (!slot->cells && !element_new(f->stage, slot, r)) return false;
    f->input = cursor_new(f->stage, c->base.seed, c->base.branch, r);
    return f->input != NULL;
}

static bool start_thread(const prefetch_cursor *c, const reader *r) {
    fetcher *f = c->fetcher;
    if (!f->input && !replace_lost_parts(c, r)) return false;
    position_copy(f->stage, f->position, c->base.frontier);
    error_clear(&f->failure);
    atomic_store(&f->stop, false);
    f->has_thread = thread_start(&f->thread, NULL, read_ahead, f);
    return f->has_thread ||
           error_set(r->error, GY_OUT_OF_MEMORY, "dataset_prefetch: cannot start a thread");
}

/* A cancel may come from a signal handler, which cannot wake a waiter, so waits are short. */
static void wait_briefly(fetcher *f) {
    const long second = 1000000000, wait = second / 100;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + wait) / second;
    until.tv_nsec = (until.tv_nsec + wait) % second;
    pthread_cond_timedwait(&f->changed, &f->lock, &until);
}

/* The lock must be held. Once the thread is not reading, it ends without delay. */
static void ask_to_stop(fetcher *f) {
    atomic_store(&f->stop, true);
    pthread_cond_signal(&f->changed);
}

static void join_thread(fetcher *f) {
    if (f->has_thread) pthread_join(f->thread, NULL);
    f->has_thread = false;
}

/* ---- The stage */

/* After a cancel the consumer is still where it was. The thread then goes on undisturbed, since a
   source that is a live stream could not give its elements again. */
static gy_status prefetch_resume(cursor *base, int64_t pass, const int64_t *position,
                                 const reader *r) {
    fetcher *f = ((prefetch_cursor *)base)->fetcher;
    size_t bytes = (size_t)base->stage->position_size * sizeof *position;
    notice_fork(f);
    pthread_mutex_lock(&f->lock);
    bool stays = f->has_thread && (f->ending == GY_OK || f->made > f->taken) && !f->stop &&
                 f->pass == pass && memcmp(base->frontier, position, bytes) == 0;
    if (!stays) ask_to_stop(f);
    while (!stays && f->is_reading && reader_may_go_on(r)) wait_briefly(f);
    pthread_mutex_unlock(&f->lock);
    if (stays || r->error->status != GY_OK) return r->error->status;

    join_thread(f);
    position_copy(base->stage, base->frontier, position);
    f->pass = pass;
    f->made = f->taken = 0;
    f->ending = GY_OK;
    return GY_OK;
}

static gy_status prefetch_next(cursor *base, int64_t pass, int64_t *position, cell *out,
                               const reader *r) {
    (void)pass;
    const prefetch_cursor *c = (prefetch_cursor *)base;
    fetcher *f = c->fetcher;
    notice_fork(f);
    if (!f->has_thread && f->made == f->taken && f->ending == GY_OK && !start_thread(c, r))
        return r->error->status;

    gy_status status = GY_OK;
    pthread_mutex_lock(&f->lock);
    while (f->made == f->taken && f->ending == GY_OK && reader_may_go_on(r)) wait_briefly(f);
    if (f->made > f->taken && r->error->status == GY_OK) {
        element *slot = &f->ring.at[f->taken++ % f->ring.count];
        cells_swap(base->stage, out, slot->cells);
        position_copy(base->stage, position, slot->position);
        position_copy(base->stage, base->frontier, position);
        pthread_cond_signal(&f->changed);
    } else if (f->ending == GY_END_OF_DATA) {
        status = GY_END_OF_DATA;
    } else if (f->ending != GY_OK) {
        error_set(r->error, f->failure.status, "%s", f->failure.message);
    }
    pthread_mutex_unlock(&f->lock);
    return r->error->status != GY_OK ? r->error->status : status;
}

static bool prefetch_open(cursor *base, const reader *r) {
    stage *input = base->stage->inputs[0];
    size_t size = sizeof(fetcher) + (size_t)input->position_size * sizeof(int64_t);
    fetcher *f = ((prefetch_cursor *)base)->fetcher = memory_zeroed(r->allocator, size, r->error);
    if (!f) return false;
    fetcher_make_locks(f);
    f->stage = stage_retain(input);
    f->input = base->inputs[0];
    base->inputs[0] = NULL;
    return shelf_reserve(&f->ring, input, ((const prefetch_stage *)base->stage)->depth, r);
}

/* Whether a read may go on after its iterator is freed. A user who lent a source memory, and gave
   no release function, may take that memory back as soon as the freeing has returned. */
static bool may_outlast_iterator(const stage *s) {
    for (int i = 0; i < s->input_count; i++)
        if (!may_outlast_iterator(s->inputs[i])) return false;
    bool is_callback = s->kind->next != NULL;
    return s->input_count > 0 || s->release || (is_callback && !s->user);
}

static void prefetch_close(cursor *base) {
    fetcher *f = ((prefetch_cursor *)base)->fetcher;
    if (!f) return;
    notice_fork(f);
    int64_t end = may_outlast_iterator(f->stage) ? clock_nanoseconds() + PATIENCE_NS : INT64_MAX;
    pthread_mutex_lock(&f->lock);
    ask_to_stop(f);
    while (f->is_reading && clock_nanoseconds() < end) wait_briefly(f);
    bool is_orphan = f->is_orphan = f->is_reading;
    if (is_orphan) pthread_detach(f->thread);
    pthread_mutex_unlock(&f->lock);
    if (is_orphan) return;
    join_thread(f);
    fetcher_free(f);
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
