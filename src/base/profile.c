/* Keeps and prints the profile. Lines are made under a lock and never move, so runs can add to
   their counts without one. */
#include "base/profile.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/context.h"
#include "base/map.h"
#include "base/sort.h"
#include "base/text.h"

typedef struct line_set {
    map by_label;
    VEC(profile_line *) lines;
} line_set;

struct profile {
    pthread_mutex_t lock; /* guards all but the counts */
    arena arena;
    line_set work, remarks;
    profile_line *total;
};

static profile_line *line_new(profile *p, const char *label) {
    profile_line *line = arena_new(&p->arena, 1, sizeof *line + strlen(label) + 1);
    if (line) memcpy(line->label, label, strlen(label) + 1);
    return line;
}

profile *profile_new(const gy_allocator *allocator, error *e) {
    profile *p = memory_zeroed(allocator, sizeof *p, e);
    if (!p) return NULL;
    p->arena = (arena){.allocator = allocator, .error = e};
    p->total = line_new(p, "");
    if (p->total && pthread_mutex_init(&p->lock, NULL) == 0) return p;
    error_set(e, GY_OUT_OF_MEMORY, "out of memory: there is no room for a lock");
    arena_free(&p->arena);
    memory_free(allocator, p);
    return NULL;
}

void profile_free(profile *p) {
    if (!p) return;
    pthread_mutex_destroy(&p->lock);
    arena_free(&p->arena);
    memory_free(p->arena.allocator, p);
}

static profile_line *line_in(profile *p, line_set *set, const char *label, error *e) {
    pthread_mutex_lock(&p->lock);
    p->arena.error = e;
    uint64_t key = hash_bytes(0, label, strlen(label));
    profile_line *line;
    while ((line = map_get(&set->by_label, key)) != NULL && strcmp(line->label, label) != 0) key++;
    if (!line) {
        line = line_new(p, label);
        if (line && !(VEC_PUSH(&p->arena, set->lines, line) &&
                      map_put(&set->by_label, &p->arena, key, line)))
            line = NULL;
    }
    pthread_mutex_unlock(&p->lock);
    return line;
}

profile_line *profile_line_for(profile *p, const char *label, error *e) {
    return line_in(p, &p->work, label, e);
}
profile_line *profile_total(profile *p) { return p->total; }
bool profile_remark(profile *p, const char *remark, error *e) {
    return line_in(p, &p->remarks, remark, e);
}

void profile_add(profile_line *line, int64_t start, int64_t operations) {
    atomic_fetch_add_explicit(&line->nanoseconds, clock_nanoseconds() - start,
                              memory_order_relaxed);
    atomic_fetch_add_explicit(&line->operations, operations, memory_order_relaxed);
    atomic_fetch_add_explicit(&line->calls, 1, memory_order_relaxed);
}

/* ---- Printing */

static int slowest_first(const void *a, const void *b) {
    const profile_line *x = *(profile_line *const *)a, *y = *(profile_line *const *)b;
    int64_t m = atomic_load(&x->nanoseconds), n = atomic_load(&y->nanoseconds);
    return m != n ? (m < n) - (m > n) : strcmp(x->label, y->label);
}

static void print_time(text *out, int64_t nanoseconds, int64_t total) {
    text_add(out, "%10.3f %5.1f%%", (double)nanoseconds / 1e6,
             100.0 * (double)nanoseconds / (double)size_max(total, 1));
}

static void print_profile(profile *p, text *out) {
    int64_t total = atomic_load(&p->total->nanoseconds), rest = total;
    sort_items(p->work.lines.at, p->work.lines.count, sizeof(profile_line *), slowest_first);
    text_add(out, "%10s %6s %10s %8s  %s\n", "ms", "share", "calls", "GFLOP/s", "work");
    FOR_EACH (profile_line *, entry, p->work.lines) {
        const profile_line *line = *entry;
        int64_t time = atomic_load(&line->nanoseconds), calls = atomic_load(&line->calls);
        if (!calls) continue;
        print_time(out, time, total);
        text_add(out, " %10" PRId64 " %8.1f  %s\n", calls,
                 (double)atomic_load(&line->operations) / (double)size_max(time, 1), line->label);
        rest -= time;
    }
    print_time(out, size_max(rest, 0), total);
    text_add(out, " %19s  scalars, control flow and the profile itself\n", "");
    FOR_EACH (profile_line *, remark, p->remarks.lines) text_add(out, "%s\n", (*remark)->label);
}

int64_t gy_context_print_profile(gy_context *context, char *buffer, int64_t capacity) {
    text out = text_into(buffer, capacity);
    profile *p = context ? context->profile : NULL;
    if (!p) return 0;
    pthread_mutex_lock(&p->lock);
    print_profile(p, &out);
    pthread_mutex_unlock(&p->lock);
    return out.length;
}
