/* Nests, as loops that a team's threads share. A block has few threads, so each hides the wait for
   memory by itself: it loads for a *batch* of several indices before it computes or stores any. */
#include "backend/cuda/writer.h"

/* Some axes of a nest, which are counted through as one, the last of them fastest. */
typedef struct axis_list {
    int count, axes[GY_MAX_RANK], sizes[GY_MAX_RANK];
} axis_list;

static void add_axis(axis_list *l, const nest *n, int axis) {
    l->sizes[l->count] = n->dims[axis];
    l->axes[l->count++] = axis;
}

static const char *total_of(c_writer *e, const axis_list *l) {
    return count_of(e, l->sizes, l->count);
}

/* Dividing in 32 bits is several times faster. */
static const char *index_type(const plan *p, const axis_list *l) {
    return elements_in(p, l->sizes, l->count, 0) < INT32_MAX ? "uint32_t" : "uint64_t";
}

/* Declares the index of each axis. */
static void write_indices(c_writer *e, const axis_list *l, const char *position) {
    const char *type = index_type(e->plan, l);
    for (int i = l->count - 1; i >= 0; i--) {
        const char *size = get_int(e, l->sizes[i]);
        say(&e->body, "const int64_t i%d = (%s)(%s)%s;", l->axes[i], type, position,
            i ? spell(e->arena, " %% (%s)%s", type, size) : "");
        position = spell(e->arena, "(%s)(%s) / (%s)%s", type, position, type, size);
    }
}

/* ---- Batches */

typedef struct batch {
    const axis_list *along;
    int size;
    const char *position, *is_there; /* of its index number u */
} batch;

/* Every index of a batch is a copy of the code, and holds a register for each load. */
static int batch_size(const kernel_writer *k, const nest *n, const axis_list *along,
                      int64_t threads) {
    enum { MOST_LOADED = 24, MOST_COST = 128 };
    int64_t each = (elements_in(k->e.plan, along->sizes, along->count, 0) - 1) / threads + 1;
    bool is_open = elements_in(k->e.plan, along->sizes, along->count, 0) >= INT32_MAX;
    int size = is_open && k->scope.rows                                ? 2
               : n->load_count <= 2 && n->store_count == 1 && !is_open ? 8
                                                                       : 4;
    while (size > 1 &&
           (size >= 2 * each || size * n->load_count > MOST_LOADED || size * n->cost > MOST_COST))
        size /= 2;
    return n->load_count ? size : 1;
}

static const char *combination_of(const term *fold) {
    return fold->op == &op_add ? "BY_SUM" : fold->op == &op_maximum ? "BY_MAXIMUM" : "BY_MINIMUM";
}

/* Positions often come in runs, such as those of padding, and reading back a store is slow. */
static void write_scattering(c_writer *e, const nest *n, const term *t) {
    say(&e->body, "if (target != &%s) total = *(target = &%s);", element_of(e, n, t),
        element_of(e, n, t));
    say(&e->body, "*target = total = %s;",
        formula(e, typed_op_of(n, t), (const char *[]){"total", spell(e->arena, "v%d", t->in[0])}));
}

static void write_terms(c_writer *e, const nest *n, int first, int end) {
    for (int i = first; i < end; i++) {
        const term *t = &n->terms[i];
        if (t->kind == TERM_FOLD)
            say(&e->body, "so_far%d = combined_%s(%s, so_far%d, v%d);", i, c_type(t->dtype),
                combination_of(t), i, t->in[0]);
        else if (t->kind == TERM_SCATTER)
            write_scattering(e, n, t);
        else
            write_term(e, n, t);
    }
}

static void open_batch(c_writer *e, const batch *b) {
    say(&e->body, "ALWAYS_UNROLLED for (int u = 0; u < %d; u++) {", b->size);
    say(&e->body, "if (!(%s)) continue;", b->is_there);
    write_indices(e, b->along, b->position);
}

/* Without a first value, an array that is written only under a condition would hold its registers
   throughout the kernel. */
static void write_batch(c_writer *e, const nest *n, batch b) {
    source *out = &e->body;
    int held = b.size > 1 ? n->load_count : 0;
    for (int i = 0; i < held; i++)
        say(out, "%s held%d[%d] = {0};", c_type(n->terms[i].dtype), i, b.size);
    if (held) {
        open_batch(e, &b);
        write_terms(e, n, 0, held);
        for (int i = 0; i < held; i++)
            if (is_written_out(n, &n->terms[i])) say(out, "held%d[u] = v%d;", i, i);
        say(out, "}");
    }
    open_batch(e, &b);
    for (int i = 0; i < held; i++)
        if (is_written_out(n, &n->terms[i]))
            say(out, "%s v%d = held%d[u];", c_type(n->terms[i].dtype), i, i);
    write_terms(e, n, held, n->count);
    say(out, "}");
}

/* Has the thread do the positions from `first` on, `apart` from each other. */
static void write_batches(c_writer *e, const nest *n, const axis_list *along, int size,
                          const char *first, const char *apart) {
    const char *total = total_of(e, along),
               *position = spell(e->arena, "first + (unsigned)(u * %s)", apart);
    const char *type = index_type(e->plan, along);
    say(&e->body, "NEVER_UNROLLED for (%s first = %s; first < (%s)(%s); first += %d * %s) {", type,
        first, type, total, size, apart);
    write_batch(e, n,
                (batch){along, size, position,
                        spell(e->arena, "!u || %s < (%s)(%s)", position, type, total)});
    say(&e->body, "}");
}

/* ---- Maps and scatters */

/* A scatter has its nest to itself. Its positions may repeat along an axis that does not also move
   its target. */
static bool may_collide(const plan *p, const nest *n, int axis) {
    return nest_has(n, TERM_SCATTER) && plan_knows_as(p, nest_stores(n)->at.strides[axis], 0);
}

/* Whether the scatter's positions are the same along all the shared axes. */
static bool may_deal_rows(const plan *p, const nest *n, const axis_list *shared) {
    const term *store = nest_stores(n);
    bool may = store->shift_stride;
    for (int i = 0; may && i < shared->count; i++)
        may = plan_knows_as(p, n->terms[store->shift].at.strides[shared->axes[i]], 0);
    return may;
}

/* The rows of the target are dealt out among warps. A warp looks at as many positions at a time as
   it has threads, and then does those that are its own, in their order. */
static void write_dealt_scatter(kernel_writer *k, const nest *n, const axis_list *shared,
                                const axis_list *walked) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const char *team = k->scope.team, *columns = total_of(e, shared), *terms = total_of(e, walked);
    int size = batch_size(k, n, walked, 1), shift = nest_stores(n)->shift;
    say(out, "const int64_t runs = pieces_of(%s, WARP), owners = owners_for(&%s, runs);", columns,
        team);
    say(out,
        "for (int64_t job = afresh(%s.rank) / WARP; job < runs * owners; job += %s.size / WARP) {",
        team, team);
    say(out, "const int64_t column = job / owners * WARP + THREAD %% WARP;");
    say(out, "NEVER_UNROLLED for (int64_t first = 0; first < %s; first += WARP) {", terms);
    say(out, "bool is_own = false;");
    say(out, "if (first + THREAD %% WARP < %s) {", terms);
    write_indices(e, walked, "first + THREAD % WARP");
    write_terms(e, n, shift, shift + 1);
    say(out, "is_own = !((v%d ^ job) & (owners - 1));", shift);
    say(out, "}");
    say(out, "for (unsigned hits = ballot(is_own); hits && column < %s;) {", columns);
    write_indices(e, shared, "column");
    say(out, "int taken[%d];", size);
    say(out, "take_hits(&hits, taken, %d);", size);
    write_batch(e, n, (batch){walked, size, "first + taken[u]", "taken[u] >= 0"});
    for (int i = 0; i < 3; i++) say(out, "}");
}

/* Neighbouring threads get neighbouring entries of the last axis. One thread walks the axes that
   may collide, in order, so no sum depends on timing. */
static void write_map(kernel_writer *k, const nest *n, const axis_list *shared,
                      const axis_list *walked) {
    c_writer *e = &k->e;
    const char *rank = spell(e->arena, "afresh(%s.rank)", k->scope.team);
    int threads = k->scope.blocks * k->device->threads;
    if (!walked->count) {
        write_batches(e, n, shared, batch_size(k, n, shared, threads), rank,
                      spell(e->arena, "%d", threads));
    } else if (may_deal_rows(e->plan, n, shared)) {
        write_dealt_scatter(k, n, shared, walked);
    } else {
        say(&e->body, "for (int64_t at = %s; at < %s; at += %d) {", rank, total_of(e, shared),
            threads);
        write_indices(e, shared, "at");
        write_batches(e, n, walked, batch_size(k, n, walked, 1), "0", "1");
        say(&e->body, "}");
    }
}

/* ---- Folds */

/* Whether the entries along the fold are adjacent, rather than those of the next output. */
static bool runs_along(const nest *n, const axis_list *outputs) {
    return !outputs->count || outputs->axes[outputs->count - 1] < n->fold_axis;
}

static void write_fold(kernel_writer *k, const nest *n, const axis_list *outputs,
                       const axis_list *terms) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const char *count = total_of(e, outputs);
    const term *end = n->terms + n->count, *folds = end;
    while (folds[-1].kind == TERM_FOLD) folds--;
    int64_t threads = k->scope.blocks * k->device->threads,
            lanes =
                threads /
                size_max(elements_in(e->plan, outputs->sizes, outputs->count, k->scope.rows), 1);
    say(out, "const lanes own = lanes_for(%s, %s, %d, %d, %d);", count, total_of(e, terms),
        k->scope.blocks, runs_along(n, outputs), n->cost > 4 * CHEAP ? 1 : 4);
    say(out,
        "NEVER_UNROLLED for (int64_t at = afresh(%s.block) * own.outputs + own.output; at - "
        "own.output < %s; at += %d * own.outputs) {",
        k->scope.team, count, k->scope.blocks);
    write_indices(e, outputs, "at");
    for (const term *t = folds; t < end; t++) {
        say(out, "%s so_far%d = start_of(%s);", c_type(t->dtype), (int)(t - n->terms),
            combination_of(t));
    }
    say(out, "if (at < %s) {", count);
    write_batches(e, n, terms,
                  batch_size(k, n, terms, size_max(size_min(lanes, k->device->threads / 4), 1)),
                  "own.own", "own.count");
    say(out, "}");
    for (const term *t = folds; t < end; t++) {
        int i = (int)(t - n->terms);
        say(out, "so_far%d = combine_lanes_%s(own, %s, so_far%d);", i, c_type(t->dtype),
            combination_of(t), i);
        say(out, "if (at < %s && !own.own) %s = so_far%d;", count, element_of(e, n, t), i);
    }
    say(out, "}");
}

static void write_long_fold(kernel_writer *k, const nest *n) {
    c_writer *e = &k->e;
    const term *from = n->terms, *to = from + 1;
    const char *team = k->scope.team, *type = c_type(to->dtype), *partials = "NULL",
               *x = pointer_to_copy(e, to->dtype, from->at.base, from->at.offset);
    k->uses_algebra[to->dtype] = true;
    if (k->scope.blocks > 1) {
        say(&e->body, "char *partials = room_for(l, &%s, %d, 8 * %s.size, false);", team,
            e->plan->buffers.count + PARTIALS_BUFFER, team);
        say(&e->body, "if (!partials) %s;", k->scope.leave);
        partials = "(double *)partials";
    }
    const char *start = to->op == &op_add ? spell(e->arena, "long_sum_%s(%s", type, team)
                                          : spell(e->arena, "long_extreme_%s(%s, %s", type, team,
                                                  combination_of(to));
    say(&e->body, "%s, %s, %s, %s, %s, %s, %s);", start,
        pointer_to(e, to->dtype, to->at.base, to->at.offset), x, get_int(e, n->dims[0]),
        get_int(e, n->dims[1]), get_int(e, n->dims[2]), partials);
}

void write_team_nest(kernel_writer *k, const nest *n) {
    const plan *p = k->e.plan;
    axis_list shared = {0}, walked = {0};
    for (int axis = 0; axis < n->rank; axis++) {
        if (plan_knows_as(p, n->dims[axis], 0) && axis != n->fold_axis) return;
        if (plan_knows_as(p, n->dims[axis], 1)) continue;
        add_axis(axis == n->fold_axis || may_collide(p, n, axis) ? &walked : &shared, n, axis);
    }
    say(&k->e.body, "{");
    if (nest_has(n, TERM_SCATTER))
        say(&k->e.body, "%ss *target = NULL, total = 0;", c_type(nest_stores(n)->dtype));
    if (n->is_long_fold)
        write_long_fold(k, n);
    else if (nest_has(n, TERM_FOLD))
        write_fold(k, n, &shared, &walked);
    else
        write_map(k, n, &shared, &walked);
    say(&k->e.body, "}");
}
