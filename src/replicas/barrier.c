#include "replicas/barrier.h"

#include <sched.h>

#include "base/clock.h"

/* Replicas arrive within a small part of a step of each other, and waking a sleeper takes up to
   50 us. So a thread polls first, and offers its core in case the one it waits for has none. */
enum { POLLS_PER_YIELD = 256, SLEEP_AFTER_NS = 1000000 };

bool barrier_open(barrier *b, int threads, error *e) {
    if (pthread_mutex_init(&b->lock, NULL) == 0) {
        if (pthread_cond_init(&b->alarm, NULL) == 0) {
            b->threads = threads;
            return true;
        }
        pthread_mutex_destroy(&b->lock);
    }
    return error_set(e, GY_OUT_OF_MEMORY, "out of memory: there is no room for a lock");
}

void barrier_close(barrier *b) {
    if (!b->threads) return;
    pthread_cond_destroy(&b->alarm);
    pthread_mutex_destroy(&b->lock);
}

static bool ends_soon(const barrier *b, unsigned round) {
    for (int64_t start = 0;;) {
        for (int i = 0; i < POLLS_PER_YIELD; i++)
            if (b->round != round) return true;
        int64_t now = clock_nanoseconds();
        if (!start) start = now;
        if (now - start > SLEEP_AFTER_NS) return false;
        sched_yield();
    }
}

/* A sleeper counts itself and then reads the round; the last to arrive moves the round on and then
   reads the count. So one of the two sees the other. */
void barrier_wait(barrier *b) {
    unsigned round = b->round;
    if (++b->arrived == b->threads) {
        b->arrived = 0;
        b->round++;
        if (!b->sleepers) return;
        pthread_mutex_lock(&b->lock);
        pthread_cond_broadcast(&b->alarm);
        pthread_mutex_unlock(&b->lock);
    } else if (!ends_soon(b, round)) {
        pthread_mutex_lock(&b->lock);
        b->sleepers++;
        while (b->round == round) pthread_cond_wait(&b->alarm, &b->lock);
        b->sleepers--;
        pthread_mutex_unlock(&b->lock);
    }
}
