/* Loads and stores. A plan passes every value through memory. Here a load takes its value from an
   earlier store wherever it can, and the stores that no load is then left to see are dropped. So
   small tensors and scalars end up in registers, with no need to know which they are. */
#include <string.h>

#include "backend/cpu/emitter/body.h"

enum {
    MOST_CELLS = 64, /* in an area, which keeps a search short */
    RECENT = 16,     /* accesses, after which loading again beats holding on to a register */
    SHORT = 4,       /* lanes, which are quicker to take apart in registers than through memory */
    MOST_OFFSET = 1 << 30,
};

/* ---- Addresses */

static address with_offset(body *b, address at, int64_t bytes) {
    at.offset = (int64_t)((uint64_t)at.offset + (uint64_t)bytes);
    if (at.offset > -MOST_OFFSET && at.offset < MOST_OFFSET) return at;
    return (address){binary(b, P_ADD, at.base, integer(b, at.offset)), at.index, 0, at.area};
}

address address_in(body *b, int area, ref pointer, int64_t offset) {
    body_node sum = b->nodes.at[pointer];
    int64_t n;
    bool peels = sum.op == P_ADD && is_constant(b, sum.in[1], &n);
    return with_offset(b, (address){peels ? sum.in[0] : pointer, 0, peels ? n : 0, area}, offset);
}

address advance(body *b, address at, ref bytes) {
    int64_t n;
    if (is_constant(b, bytes, &n)) return with_offset(b, at, n);
    if (at.index) at.base = binary(b, P_ADD, at.base, at.index);
    at.index = bytes;
    return at;
}

address advance_by(body *b, address at, ref stride, int64_t count) {
    int64_t n;
    if (is_constant(b, stride, &n)) return with_offset(b, at, (int64_t)((uint64_t)n * count));
    return advance(b, at, binary(b, P_MUL, stride, integer(b, count)));
}

static bool same_pointer(const body *b, address x, address y) {
    const body_node *first = &b->nodes.at[x.base], *second = &b->nodes.at[y.base];
    bool same_argument = first->op == P_ARGUMENT && second->op == P_ARGUMENT;
    return (x.base == y.base || same_argument) && x.index == y.index;
}

/* ---- Cells. Those that have been written never overlap each other. */

static int64_t end_of(const cell *c) { return c->at.offset + bytes_of(c->form); }

static bool overlap(const cell *x, const cell *y) {
    return x->at.offset < end_of(y) && y->at.offset < end_of(x);
}

static bool covers(const cell *whole, const cell *part) {
    return whole->at.offset <= part->at.offset && end_of(part) <= end_of(whole);
}

static bool is_current(const body *b, const cell *c) {
    return c->time > b->forgotten && body_reaches(b, c->value);
}

static void remember(body *b, cell c) {
    area_state *a = &b->areas[c.at.area];
    c.time = ++b->time;
    if (c.at.area == AREA_SHARED) return;
    if (a->cells.count == MOST_CELLS) {
        int oldest = 0; /* one that was only read goes first */
        while (oldest < MOST_CELLS && a->cells.at[oldest].is_written) oldest++;
        oldest %= MOST_CELLS;
        memmove(a->cells.at + oldest, a->cells.at + oldest + 1,
                (size_t)(--a->cells.count - oldest) * sizeof(cell));
    }
    VEC_PUSH(b->arena, a->cells, c);
}

/* A written cell that overlaps the wanted one, or else a read one that is the same; or NULL. */
static const cell *find(const body *b, const cell *wanted) {
    const area_state *a = &b->areas[wanted->at.area];
    const cell *read = NULL;
    for (int i = a->cells.count - 1; i >= 0; i--) {
        const cell *c = &a->cells.at[i];
        if (!overlap(c, wanted) || !same_pointer(b, c->at, wanted->at) || !is_current(b, c))
            continue;
        if (c->is_written) return c;
        bool is_near = b->time - c->time < RECENT || b->nodes.at[c->value].depth < b->depth;
        if (is_near && c->at.offset == wanted->at.offset && c->form.size == wanted->form.size &&
            c->form.lanes == wanted->form.lanes)
            read = c;
    }
    return read;
}

bool holds_scalar(const body *b, address at) {
    const cell *c = find(b, &(cell){at, {1, 0}});
    return c && c->is_written && c->form.lanes <= 1;
}

/* ---- Loads */

/* A vector stays where it is, since an instruction can read it there for nothing. */
static int depth_for_load(const body *b, const body_node *n) {
    if (n->area == AREA_SHARED || n->form.lanes > 1) return b->depth;
    bool is_safe = b->nodes.at[n->in[0]].op == P_ARGUMENT && !n->in[1];
    int depth = b->depth, least = body_depth_of(b, n);
    while (depth > least && !(b->areas[n->area].writers >> depth & 1) &&
           (is_safe || !b->loops[depth].is_guarded))
        depth--;
    return depth;
}

/* Where a scalar lies, if it is part of a literal. Code behind a check that is going to fail may
   have any address. */
static const char *literal_in(const body *b, const cell *c) {
    const area_state *a = &b->areas[c->at.area];
    int64_t base;
    if (!a->literal || c->form.lanes > 1 || c->form.size == 2 || c->at.index ||
        !is_constant(b, c->at.base, &base))
        return NULL;
    uint64_t offset = (uint64_t)base + (uint64_t)c->at.offset - (uintptr_t)a->literal;
    return offset < (uint64_t)a->literal_bytes ? a->literal + offset : NULL;
}

static ref load_literal(body *b, const char *data, form f) {
    int32_t word;
    int64_t wide;
    if (f.size == 1) return integer(b, (uint8_t)*data);
    if (f.size == 4) return constant(b, f, *(int32_t *)memcpy(&word, data, sizeof word));
    return constant(b, f, *(int64_t *)memcpy(&wide, data, sizeof wide));
}

static ref load_from_memory(body *b, address at, form f) {
    body_node n = {P_LOAD, .form = f, .in = {at.base, at.index}, .area = at.area, .n = at.offset};
    ref x = body_place(b, n, depth_for_load(b, &n));
    remember(b, (cell){at, f, x});
    b->areas[at.area].last_read = b->time;
    return x;
}

/* Of lanes that lie inside a cell, at a multiple of their own size. */
static ref part_of(body *b, ref x, int64_t offset, int lanes) {
    for (form f; (f = form_of(b, x)).lanes > lanes; offset %= bytes_of(f) / 2)
        x = half(b, x, offset >= bytes_of(f) / 2);
    return x;
}

/* 0 if the lanes had best come from memory. A processor passes a wide store on to a narrow load
   quickly, but stalls on the reverse, so there the parts are joined. */
static ref forwarded(body *b, cell known, const cell *wanted) {
    form f = wanted->form;
    int64_t offset = wanted->at.offset - known.at.offset;
    if (known.form.size != f.size) return 0;
    if (!covers(&known, wanted)) {
        form part = with_lanes(f, f.lanes / 2);
        if (!part.lanes) return 0;
        ref low = load(b, wanted->at, part);
        return join(b, low, load(b, with_offset(b, wanted->at, bytes_of(part)), part));
    }
    if (!known.form.lanes) return f.lanes ? reshape(b, P_BITS, f, known.value) : known.value;
    bool is_near = known.form.lanes <= SHORT * f.lanes && offset % bytes_of(f) == 0;
    return is_near ? part_of(b, known.value, offset, f.lanes) : 0;
}

static ref load_part(body *b, address at, form f, bool may_narrow) {
    cell wanted = {at, f};
    const char *literal = literal_in(b, &wanted);
    if (literal) return load_literal(b, literal, f);
    const cell *known = find(b, &wanted);
    ref x = known && (may_narrow || known->form.lanes <= 1) ? forwarded(b, *known, &wanted) : 0;
    return x ? x : load_from_memory(b, at, f);
}

ref load(body *b, address at, form f) { return load_part(b, at, f, true); }

ref load_splat(body *b, address at, form f) {
    return splat(b, load_part(b, at, with_lanes(f, 1), f.lanes == 1), f.lanes);
}

static ref gather(body *b, address at, form f, ref stride) {
    if (f.lanes == 1) return load_part(b, at, f, false);
    form part = with_lanes(f, f.lanes / 2);
    ref low = gather(b, at, part, stride);
    return join(b, low, gather(b, advance_by(b, at, stride, part.lanes), part, stride));
}

ref load_strided(body *b, address at, form f, ref stride) {
    if (f.lanes <= 1 || is_integer(b, stride, f.size)) return load(b, at, f);
    return is_integer(b, stride, 0) ? load_splat(b, at, f) : gather(b, at, f, stride);
}

ref load_padded(body *b, address at, ref stride, int lanes, int64_t count, ref filler) {
    if (count <= 0) return splat(b, filler, lanes);
    if (count >= lanes) return load_strided(b, at, with_lanes(form_of(b, filler), lanes), stride);
    ref low = load_padded(b, at, stride, lanes / 2, count, filler);
    return join(b, low,
                load_padded(b, advance_by(b, at, stride, lanes / 2), stride, lanes / 2,
                            count - lanes / 2, filler));
}

/* ---- Stores */

/* Keeps what a store of a few lanes leaves of a short vector. */
static void keep_the_rest(body *b, cell whole, const cell *fresh) {
    while (whole.form.lanes > 1 && bytes_of(whole.form) > bytes_of(fresh->form)) {
        form part = with_lanes(whole.form, whole.form.lanes / 2);
        address second = with_offset(b, whole.at, bytes_of(part));
        cell halves[] = {{whole.at, part, half(b, whole.value, false), 0, true},
                         {second, part, half(b, whole.value, true), 0, true}};
        bool is_high = fresh->at.offset >= second.offset;
        if (!covers(&halves[is_high], fresh)) return;
        remember(b, halves[!is_high]);
        whole = halves[is_high];
    }
}

void store(body *b, address at, form f, ref value) {
    area_state *a = &b->areas[at.area];
    body_node n = {P_STORE, .form = f, .in = {at.base, at.index, value}, .area = at.area,
                   .n = at.offset};
    cell fresh = {at, f, value, body_place(b, n, b->depth), true};
    cell broken = {0};
    int kept = 0;
    FOR_EACH (cell, c, a->cells) {
        if (!is_current(b, c) || !same_pointer(b, c->at, at)) continue;
        if (!overlap(c, &fresh))
            a->cells.at[kept++] = *c;
        else if (covers(&fresh, c) && c->time > size_max(b->barrier, a->last_read))
            b->nodes.at[c->store].dead = true;
        else if (c->is_written && c->form.lanes <= SHORT)
            broken = *c;
    }
    a->cells.count = kept;
    keep_the_rest(b, broken, &fresh);
    remember(b, fresh);
    a->last_write = b->time;
}

void store_strided(body *b, address at, ref value, ref stride) {
    form f = form_of(b, value);
    if (f.lanes <= 1 || is_integer(b, stride, f.size)) {
        store(b, at, f, value);
        return;
    }
    store_strided(b, at, half(b, value, false), stride);
    store_strided(b, advance_by(b, at, stride, f.lanes / 2), half(b, value, true), stride);
}

void expose(body *b, int area) {
    b->areas[area].is_visible = true;
    b->areas[area].last_read = ++b->time;
}

/* ---- Loops that keep cells in registers */

typedef struct rehearsal {
    VEC(int) areas;  /* that a trip writes */
    VEC(cell) cells; /* that it leaves at fixed addresses */
} rehearsal;

static void note_writes(body *b, rehearsal *r, area_state *a, int number) {
    if (!a->last_write) return;
    a->last_write = 0;
    VEC_PUSH(b->arena, r->areas, number);
    FOR_EACH (cell, c, a->cells) {
        const body_node *base = &b->nodes.at[c->at.base];
        if (!c->is_written || !is_current(b, c) || base->op != P_ARGUMENT || c->at.index) continue;
        cell kept = *c;
        kept.at.base = (ref)base->n; /* the node is about to be taken back */
        VEC_PUSH(b->arena, r->cells, kept);
    }
}

/* Builds a trip to see what it stores, and takes it back. */
static bool rehearse(body *b, rehearsal *r, test (*trip)(void *), void *user) {
    ref count = b->nodes.count, last = b->last, horizon = b->horizon;
    b->barrier = b->forgotten = ++b->time;
    trip(user);
    bool is_straight = b->horizon == horizon;
    for (const body_node *n = &b->nodes.at[count]; n < b->nodes.at + b->nodes.count; n++)
        if (n->op == P_STORE) note_writes(b, r, &b->areas[n->area], n->area);
    b->nodes.count = count;
    b->nodes.at[b->last = last].next = 0;
    b->horizon = horizon;
    b->barrier = b->forgotten = ++b->time;
    return is_straight;
}

/* If no trip reads the cell from memory, it need only be stored after the last. */
static bool sinks(body *b, const cell *carried, int64_t start) {
    const cell *c = find(b, carried);
    if (b->areas[carried->at.area].last_read > start || !c || !covers(carried, c)) return false;
    b->nodes.at[c->store].dead = true;
    return true;
}

bool loop_in_registers(body *b, test (*trip)(void *user), void *user) {
    rehearsal r = {0};
    if (!rehearse(b, &r, trip, user)) return false;
    FOR_EACH (cell, c, r.cells) {
        c->at.base = argument(b, c->at.base);
        c->value = load_from_memory(b, c->at, c->form);
    }
    open_loop(b, (test){ALWAYS});
    int64_t start = b->time;
    FOR_EACH (int, number, r.areas) loop_writes(b, *number);
    FOR_EACH (cell, c, r.cells) {
        c->value = carry_new(b, c->value);
        c->store = 0;
        remember(b, *c);
    }
    test again = trip(user);
    FOR_EACH (cell, c, r.cells) carry_set_next(b, c->value, load(b, c->at, c->form));
    FOR_EACH (cell, c, r.cells) c->is_written = sinks(b, c, start);
    close_loop(b, again);
    FOR_EACH (cell, c, r.cells)
        if (c->is_written) store(b, c->at, c->form, c->value);
    return true;
}

/* ---- What is needed */

typedef struct marker {
    const body *b;
    bool *is_live;
    ref *stack, *stores, *earlier; /* an area's last store that still waits, and the one before */
    int count;
} marker;

static void mark(marker *m, ref x) {
    if (x && !m->is_live[x]) m->is_live[m->stack[m->count++] = x] = true;
}

void find_live(const body *b, bool *is_live) {
    marker m = {b, is_live, ARENA_NEW(b->arena, ref, b->nodes.count),
                ARENA_NEW(b->arena, ref, b->area_count), ARENA_NEW(b->arena, ref, b->nodes.count)};
    if (body_failed(b)) return;
    for (ref x = 1; x < b->nodes.count; x++) {
        const body_node *n = &b->nodes.at[x];
        if (n->op < P_STORE || n->dead) continue;
        if (n->op != P_STORE || b->areas[n->area].is_visible) {
            mark(&m, x);
        } else {
            m.earlier[x] = m.stores[n->area];
            m.stores[n->area] = x;
        }
    }
    while (m.count) {
        const body_node *n = &b->nodes.at[m.stack[--m.count]];
        for (int i = 0; i < 4; i++) mark(&m, n->in[i]);
        for (ref *s = &m.stores[n->area]; n->op == P_LOAD && *s; *s = m.earlier[*s]) mark(&m, *s);
    }
}
