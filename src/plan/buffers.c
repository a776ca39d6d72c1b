/* Gives storage its memory, in one sweep over time: a place in the arena if its size is fixed, and
   else one of the run's growing buffers. Storage that is no longer needed gives its memory back. */
#include <limits.h>
#include <string.h>

#include "base/sort.h"
#include "plan/planner.h"

typedef struct gap {
    int64_t offset, bytes;
} gap;

typedef struct tenant {
    storage *storage;
    gap room; /* for a buffer, its number and the guess at its size */
} tenant;

/* There are two: the run's own, and that which each thread has for the insides of ROWS steps. */
typedef struct memory {
    planner *p;
    int64_t *end;  /* of its arena */
    VEC(gap) gaps; /* in order, and never adjacent */
    VEC(gap) idle_buffers;
} memory;

static void remove_gap(memory *m, int i) {
    memmove(&m->gaps.at[i], &m->gaps.at[i + 1], (size_t)(--m->gaps.count - i) * sizeof(gap));
}

/* The smallest gap that fits; else the end of the arena. */
static int64_t take(memory *m, int64_t bytes) {
    int best = -1;
    for (int i = 0; i < m->gaps.count; i++)
        if (m->gaps.at[i].bytes >= bytes &&
            (best < 0 || m->gaps.at[i].bytes < m->gaps.at[best].bytes))
            best = i;
    int64_t *end = m->end, offset = *end;
    if (best >= 0) {
        offset = m->gaps.at[best].offset;
        m->gaps.at[best] = (gap){offset + bytes, m->gaps.at[best].bytes - bytes};
        if (!m->gaps.at[best].bytes) remove_gap(m, best);
        return offset;
    }
    const gap *last = m->gaps.count ? &m->gaps.at[m->gaps.count - 1] : NULL;
    if (last && last->offset + last->bytes == *end) offset = m->gaps.at[--m->gaps.count].offset;
    *end = size_add(offset, bytes);
    return offset;
}

static void give_back(memory *m, gap freed) {
    if (*m->end == INT64_MAX || !VEC_PUSH(m->p->scratch, m->gaps, freed)) return;
    gap *gaps = m->gaps.at;
    int at = m->gaps.count - 1;
    for (; at > 0 && gaps[at - 1].offset > freed.offset; at--) gaps[at] = gaps[at - 1];
    gaps[at] = freed;
    for (int i = at; i >= at - 1 && i >= 0; i--)
        if (i + 1 < m->gaps.count && gaps[i].offset + gaps[i].bytes == gaps[i + 1].offset) {
            gaps[i].bytes += gaps[i + 1].bytes;
            remove_gap(m, i + 1);
        }
}

static int64_t room_for(const storage *s) { return size_aligned(size_max(s->bytes, 1)); }

/* The smallest that is likely to do, since one that grows has to touch fresh pages. */
static gap take_buffer(memory *m, int64_t guess) {
    enum { MOST_TRIED = 64 };
    gap *idle = m->idle_buffers.at;
    int last = m->idle_buffers.count - 1, best = -1;
    for (int i = last; i >= 0 && i > last - MOST_TRIED; i--)
        if (idle[i].bytes >= guess && (best < 0 || idle[i].bytes < idle[best].bytes)) best = i;
    if (best < 0) return (gap){m->p->plan->buffers.count, guess};
    gap found = idle[best];
    idle[best] = idle[--m->idle_buffers.count];
    return found;
}

static void move_in(memory *m, tenant *t) {
    plan *out = m->p->plan;
    const storage *s = t->storage;
    if (s->kind == STORAGE_ARENA) {
        t->room = (gap){take(m, room_for(s)), room_for(s)};
        if (s->end == INT_MAX) out->about.at[s->base].room = 0;
        out->about.at[s->base].is_relocated = true;
        VEC_PUSH(&out->arena, out->relocations,
                 (relocation){s->base, t->room.offset, t->room.bytes, s->is_local});
        return;
    }
    t->room = take_buffer(m, s->guess);
    if (t->room.offset == out->buffers.count &&
        !VEC_PUSH(&out->arena, out->buffers, (plan_buffer){0, s->is_local}))
        return;
    plan_buffer *buffer = &out->buffers.at[t->room.offset];
    buffer->bound = size_max(buffer->bound, s->bytes);
    FOR_EACH (step *, made, s->allocators) (*made)->allocation.buffer = (int)t->room.offset;
}

static void move_out(memory *m, const tenant *t) {
    if (t->storage->kind == STORAGE_ARENA)
        give_back(m, t->room);
    else
        VEC_PUSH(m->p->scratch, m->idle_buffers, t->room);
}

static int compare(int a, int b, const storage *x, const storage *y) {
    return a != b ? (a > b) - (a < b) : x->base - y->base;
}

static int by_start(const void *a, const void *b) {
    const storage *x = ((const tenant *)a)->storage, *y = ((const tenant *)b)->storage;
    return compare(x->start, y->start, x, y);
}

static int by_end(const void *a, const void *b) {
    const storage *x = (*(const tenant *const *)a)->storage,
                  *y = (*(const tenant *const *)b)->storage;
    return compare(x->end, y->end, x, y);
}

void assign_memory(planner *p) {
    int count = p->storages.count;
    tenant *tenants = ARENA_NEW(p->scratch, tenant, count);
    const tenant **leaving = ARENA_NEW(p->scratch, const tenant *, count);
    if (!tenants || !leaving) return;
    for (int i = 0; i < count; i++) {
        tenants[i].storage = p->storages.at[i];
        leaving[i] = &tenants[i];
    }
    sort_items(tenants, count, sizeof *tenants, by_start);
    sort_items(leaving, count, sizeof(const tenant *), by_end);
    memory both[] = {{p, &p->plan->arena_bytes}, {p, &p->plan->local_bytes}};
    for (int i = 0, gone = 0; i < count && !planner_failed(p); i++) {
        for (; p->options.reuse && leaving[gone]->storage->end < tenants[i].storage->start; gone++)
            move_out(&both[leaving[gone]->storage->is_local], leaving[gone]);
        move_in(&both[tenants[i].storage->is_local], &tenants[i]);
    }
}
