/* A job is dealt into shares: parts w, w + threads, ... go to worker w, and the caller is worker 0.
   Anyone may claim a part of any share. The caller claims all that is left when its own share is
   done, so it waits only for parts that have begun, never for a thread to wake or get a core.

   A share's description is read only by a thread that holds one of its parts. The job cannot end
   while a part is held, so a worker that comes late never sees a stale or half-written job. */
#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/thread.h"

/* Waking a sleeper takes up to 50 us, which is longer than many jobs and the gaps between them,
   so a thread polls for a while first. An idle worker soon offers its core between polls. */
enum { YIELD_AFTER_NS = 5000, SLEEP_AFTER_NS = 200000, POLLS_PER_CLOCK_READ = 16 };

/* Handing over a share moves this one cache line. */
typedef struct share {
    alignas(MEMORY_ALIGNMENT) atomic_int unclaimed;
    atomic_int unfinished;
    int size;
    bool uneven; /* some share has several parts, so it is worth helping the others */
    pool_task task;
    void *job;
    cpu_float_mode mode;
} share;

typedef struct worker {
    share share;
    pool *pool;
    int index;
    atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t alarm;
    pthread_t thread;
} worker;

struct pool {
    const gy_allocator *allocator;
    int threads;
    int started;   /* the workers that pool_free has to stop */
    pid_t process; /* a forked child has none of them */
    atomic_bool closing;
    alignas(MEMORY_ALIGNMENT) atomic_bool busy;
    worker workers[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

typedef bool (*condition)(worker *w);

static bool is_wanted(worker *w) { return w->share.unclaimed > 0 || w->pool->closing; }
static bool is_finished(worker *w) { return w->share.unfinished == 0; }

/* The sleeper sets its flag and then tests the condition; a waker makes the condition true and then
   tests the flag. All four are sequentially consistent, so one of the two sees the other. */
static void sleep_until(worker *self, condition holds, worker *subject) {
    pthread_mutex_lock(&self->lock);
    self->asleep = true;
    if (!holds(subject))
        while (self->asleep) pthread_cond_wait(&self->alarm, &self->lock);
    self->asleep = false;
    pthread_mutex_unlock(&self->lock);
}

/* A forked child has no workers to wake, and one of them may have held its lock at the fork. The
   caller there simply claims all the parts. */
static void wake(worker *w) {
    if (!w->asleep) return;
    if (w->pool->process != getpid()) {
        w->asleep = false;
        return;
    }
    pthread_mutex_lock(&w->lock);
    w->asleep = false;
    pthread_mutex_unlock(&w->lock);
    pthread_cond_signal(&w->alarm);
}

/* A worker that wakes to find its share taken polls afresh, to be in time for the next job. The
   caller never yields: on a busy core that would cost the job a whole time slice. */
static void wait_until(worker *self, condition holds, worker *subject) {
    for (int64_t start = 0;;) {
        for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
            if (holds(subject)) return;
            relax();
        }
        int64_t now = clock_nanoseconds();
        if (!start) start = now;
        if (now - start > SLEEP_AFTER_NS) {
            sleep_until(self, holds, subject);
            start = 0;
        } else if (now - start > YIELD_AFTER_NS && self->index > 0) {
            sched_yield();
        }
    }
}

/* Runs the parts of `owner`'s share that nobody has claimed. True if one was of an uneven job. */
static bool drain(const worker *self, worker *owner) {
    pool *p = self->pool;
    share *s = &owner->share;
    bool uneven = false;
    for (int left = s->unclaimed; left > 0;) {
        if (!atomic_compare_exchange_weak(&s->unclaimed, &left, left - 1)) continue;
        uneven = s->uneven;
        if (self->index > 0) cpu_set_float_mode(s->mode);
        s->task(s->job, owner->index + (s->size - left) * p->threads, self->index);
        if (--s->unfinished == 0) wake(&p->workers[0]);
        left = s->unclaimed;
    }
    return uneven;
}

static void *work(void *argument) {
    worker *self = argument;
    pool *p = self->pool;
    while (!p->closing) {
        if (drain(self, self))
            for (int i = 1; i < p->threads; i++)
                drain(self, &p->workers[(self->index + i) % p->threads]);
        wait_until(self, is_wanted, self);
    }
    return NULL;
}

void pool_run(pool *p, int parts, pool_task task, void *job) {
    if (parts <= 1 || pool_threads(p) == 1 || atomic_exchange(&p->busy, true)) {
        for (int part = 0; part < parts; part++) task(job, part, 0);
        return;
    }
    int shares = parts < p->threads ? parts : p->threads;
    cpu_float_mode mode = cpu_get_float_mode();
    for (int w = 0; w < shares; w++) {
        share *s = &p->workers[w].share;
        s->size = (parts - w - 1) / p->threads + 1;
        s->uneven = parts > p->threads;
        s->task = task;
        s->job = job;
        s->mode = mode;
        atomic_store_explicit(&s->unfinished, s->size, memory_order_relaxed);
        s->unclaimed = s->size;
        wake(&p->workers[w]);
    }
    worker *self = &p->workers[0];
    for (int w = 0; w < shares; w++) drain(self, &p->workers[w]);
    for (int w = 0; w < shares; w++) wait_until(self, is_finished, &p->workers[w]);
    atomic_store_explicit(&p->busy, false, memory_order_release);
}

int pool_threads(const pool *p) { return p ? p->threads : 1; }

static bool start_worker(worker *w) {
    if (pthread_mutex_init(&w->lock, NULL) != 0) return false;
    if (pthread_cond_init(&w->alarm, NULL) == 0) {
        if (w->index == 0 || thread_start(&w->thread, NULL, work, w)) return true;
        pthread_cond_destroy(&w->alarm);
    }
    pthread_mutex_destroy(&w->lock);
    return false;
}

pool *pool_new(const gy_allocator *allocator, int threads, error *e) {
    if (threads < 1) {
        error_set(e, GY_INVALID, "threads: %d were asked for, but the least is 1", threads);
        return NULL;
    }
    pool *p = memory_zeroed(allocator, sizeof *p + (size_t)threads * sizeof(worker), e);
    if (!p) return NULL;
    p->allocator = allocator;
    p->threads = threads;
    p->process = getpid();
    for (; p->started < threads; p->started++) {
        worker *w = &p->workers[p->started];
        w->pool = p;
        w->index = p->started;
        if (!start_worker(w)) {
            error_set(e, GY_OUT_OF_MEMORY, "threads: the system allowed only %d of %d", p->started,
                      threads);
            pool_free(p);
            return NULL;
        }
    }
    return p;
}

void pool_free(pool *p) {
    if (!p) return;
    if (p->process != getpid()) p->started = 0;
    p->closing = true;
    for (int w = 1; w < p->started; w++) wake(&p->workers[w]);
    for (int w = 1; w < p->started; w++) pthread_join(p->workers[w].thread, NULL);
    for (int w = 0; w < p->started; w++) {
        pthread_cond_destroy(&p->workers[w].alarm);
        pthread_mutex_destroy(&p->workers[w].lock);
    }
    memory_free(p->allocator, p);
}
