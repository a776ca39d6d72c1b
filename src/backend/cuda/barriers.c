/* A walk along each block keeps the accesses since the last barrier, and places another before the
   first step that conflicts with any of them. A loop or a case counts as one step with all the
   accesses within it, so what comes before it never costs a barrier in each trip. */
#include "backend/cuda/barriers.h"

#include <string.h>

#include "backend/cuda/call_forms.h"

/* ---- Where each slot may point */

/* The last two are those of which each team has its own. */
enum { ARENA, BUFFERS, FETCHED, VARIABLES, LOCAL_ARENA, LOCAL_BUFFERS };

static stretch stretch_in(int kind, int64_t offset, int64_t bytes) {
    const int64_t room = INT64_C(1) << 59;
    int64_t begin = kind * room + size_min(offset, room / 2);
    return (stretch){begin, begin + size_min(bytes, room / 2)};
}

static bool overlap(stretch a, stretch b) { return a.begin < b.end && b.begin < a.end; }

/* Gives whether `to` has grown. */
static bool widen(stretch *to, stretch more) {
    if (!more.end || (to->end && to->begin <= more.begin && more.end <= to->end)) return false;
    *to = (stretch){to->end ? size_min(to->begin, more.begin) : more.begin,
                    size_max(to->end, more.end)};
    return true;
}

static bool follow_addresses(const plan *p, const step *s, stretch *reach) {
    if (s->kind == STEP_MOVE || s->kind == STEP_OFFSET)
        return widen(&reach[s->scalar.to], reach[s->scalar.in[0]]);
    if (s->kind == STEP_ALLOCATE)
        return widen(
            &reach[s->allocation.to],
            stretch_in(p->buffers.at[s->allocation.buffer].is_local ? LOCAL_BUFFERS : BUFFERS,
                       s->allocation.buffer, 1));
    bool has_grown = false;
    for (int i = 0; s->kind == STEP_RECEIVE && is_fetched(s) && i < s->call->count; i++)
        has_grown |= widen(&reach[s->call->in[i].base], stretch_in(FETCHED, s->number, 1));
    return has_grown;
}

/* Inputs and literals are never written, so they reach nothing. */
static void find_reach(const plan *p, stretch *reach) {
    FOR_EACH (relocation, r, p->relocations)
        reach[r->slot] = stretch_in(r->is_local ? LOCAL_ARENA : ARENA, r->offset, r->bytes);
    for (int i = 0; i < p->variables.count; i++)
        reach[p->variables.at[i].address] = stretch_in(VARIABLES, i, 1);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        FOR_EACH (step *, s, p->steps) has_grown |= follow_addresses(p, *s, reach);
    }
}

/* ---- The accesses of a step */

typedef struct access {
    stretch where;
    bool writes, is_by_leader;
    const nest *nest; /* if not NULL, the thread of each element follows from this and the term */
    const term *term;
} access;

typedef bool (*access_fn)(const void *user, access a);

typedef struct visitor {
    const barriers *b;
    access_fn fn; /* true ends the visit */
    const void *user;
} visitor;

static bool visit(visitor v, int base, access a) {
    a.where = v.b->reach[base];
    return a.where.end && v.fn(v.user, a);
}

static bool is_fixed(const plan *p, const nest *n, const term *t) {
    const slot_info *base = &p->about.at[t->at.base];
    bool fixed = (base->constant || base->is_relocated) && !t->shift_stride;
    for (int i = 0; i < n->rank; i++)
        fixed = fixed && plan_knows(p, n->dims[i]) && plan_knows(p, t->at.strides[i]);
    return fixed;
}

static bool visit_nest(visitor v, const nest *n) {
    bool is_map = n->fold_axis < 0 && !nest_has(n, TERM_SCATTER);
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *t = nest_access(n, i);
        const nest *owner = is_map && is_fixed(v.b->plan, n, t) ? n : NULL;
        if (visit(v, t->at.base, (access){.writes = i >= n->load_count, .nest = owner, t}))
            return true;
    }
    return false;
}

static bool visit_call(visitor v, const step *s) {
    const call_work *w = s->call;
    for (int i = 0; i < w->count; i++)
        if (visit(v, w->in[i].base, (access){.writes = s->kind == STEP_RECEIVE})) return true;
    return visit(v, w->out.base, (access){.writes = true});
}

static bool visit_own(visitor v, const step *s) {
    const access read = {0}, written = {.writes = true};
    switch (s->kind) {
    case STEP_LOAD: return visit(v, s->scalar.in[0], read);
    case STEP_STORE:
        return visit(v, s->scalar.in[0], (access){.writes = true, .is_by_leader = true});
    case STEP_NEST: return visit_nest(v, s->nest);
    case STEP_PRODUCT:
        return visit(v, s->product->a.base, read) || visit(v, s->product->b.base, read) ||
               visit(v, s->product->addend.base, read) || visit(v, s->product->c.base, written);
    case STEP_CHECK:
    case STEP_CALL:
    case STEP_RECEIVE:
    case STEP_EXCHANGE:
    case STEP_SEND: return visit_call(v, s);
    default: return false;
    }
}

static bool visit_all(visitor v, const step *s) {
    for (int i = 0; i < s->block_count; i++)
        for (const step *inner = s->blocks[i]; inner; inner = inner->next)
            if (visit_all(v, inner)) return true;
    return visit_own(v, s);
}

static bool writes_into(const void *where, access a) {
    return a.writes && overlap(a.where, *(const stretch *)where);
}

bool may_write(const barriers *b, const step *s, int address) {
    return visit_all((visitor){b, writes_into, &b->reach[address]}, s);
}

/* ---- Conflicts */

/* More than this many cost a barrier, which keeps the walk linear. */
enum { MOST_PENDING = 256 };

typedef struct pending {
    access *at; /* has room for MOST_PENDING */
    int count;
    bool has_overflowed;
} pending;

/* Constants are shared, so equal slots are equal numbers. */
static bool has_same_threads(access a, access b) {
    if (!a.nest || !b.nest) return a.is_by_leader && b.is_by_leader;
    const strided *x = &a.term->at, *y = &b.term->at;
    size_t bytes = (size_t)a.nest->rank * sizeof(int);
    return a.nest->rank == b.nest->rank && a.term->dtype == b.term->dtype && x->base == y->base &&
           x->offset == y->offset && memcmp(a.nest->dims, b.nest->dims, bytes) == 0 &&
           memcmp(x->strides, y->strides, bytes) == 0;
}

static bool conflicts(const void *user, access a) {
    const pending *before = user;
    for (const access *b = before->at; b < before->at + before->count; b++)
        if ((a.writes || b->writes) && overlap(a.where, b->where) && !has_same_threads(a, *b))
            return true;
    return false;
}

/* The steps within another may have a team of their own, and so other threads. */
static bool conflicts_in_any_team(const void *user, access a) {
    return conflicts(user, (access){a.where, a.writes});
}

static bool needs_barrier(const barriers *b, const pending *before, const step *s) {
    return before->has_overflowed ||
           (before->count &&
            visit_all((visitor){b, s->block_count ? conflicts_in_any_team : conflicts, before}, s));
}

static bool add(const void *user, access a) {
    pending *p = (pending *)user;
    p->has_overflowed |= p->count == MOST_PENDING;
    if (!p->has_overflowed) p->at[p->count++] = a;
    return false;
}

/* ---- The walk */

/* What a trip leaves pending meets the steps of the next, up to their first barrier. */
static void close_loop(barriers *b, const step *first, const pending *left) {
    for (const step *s = first; s && !b->before[s->number]; s = s->next) {
        b->before[s->number] = needs_barrier(b, left, s);
        if (b->before[s->number] || ends_with_barrier(s)) return;
    }
}

/* Parts may run at once, so one after another they can conflict only in their team's own memory. */
static void keep_local(pending *p) {
    int count = 0;
    for (int i = 0; i < p->count; i++)
        if (p->at[i].where.end > stretch_in(LOCAL_ARENA, 0, 0).begin) p->at[count++] = p->at[i];
    p->count = count;
}

static pending walk(barriers *b, const step *first) {
    pending p = {ARENA_NEW(b->arena, access, MOST_PENDING)};
    for (const step *s = first; s && p.at; s = s->next) {
        if ((b->before[s->number] = needs_barrier(b, &p, s))) p = (pending){p.at};
        visit_own((visitor){b, add, &p}, s);
        for (int i = 0; i < s->block_count; i++) {
            pending left = walk(b, s->blocks[i]);
            if (s->kind == STEP_ROWS) keep_local(&left);
            if (s->kind != STEP_CASE) close_loop(b, s->blocks[i], &left);
            for (int k = 0; k < left.count; k++)
                add(&p, (access){left.at[k].where, left.at[k].writes});
            p.has_overflowed |= left.has_overflowed;
        }
        if (ends_with_barrier(s)) p = (pending){p.at};
    }
    return p;
}

barriers barriers_place(const plan *p, arena *a) {
    barriers b = {p, a, ARENA_NEW(a, stretch, p->slots.count), ARENA_NEW(a, bool, p->steps.count)};
    if (!b.reach || !b.before) return b;
    find_reach(p, b.reach);
    walk(&b, p->first);
    return b;
}
