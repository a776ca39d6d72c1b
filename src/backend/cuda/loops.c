/* Tensor work, as loops that a team's threads share. */
#include "backend/cuda/writer.h"

/* ---- Nests */

/* A scatter's positions may repeat along an axis that does not also move its target. */
static bool may_collide(const plan *p, const nest *n, int axis) {
    for (const term *t = nest_stores(n); t < n->terms + n->count; t++)
        if (t->kind == TERM_SCATTER && plan_knows_as(p, t->at.strides[axis], 0)) return true;
    return false;
}

/* Dividing in 32 bits is several times faster. */
static const char *index_type(const plan *p, const int *dims, int rank) {
    int64_t count = 1;
    for (int i = 0; i < rank; i++)
        count = size_mul(count, plan_knows(p, dims[i]) ? p->slots.at[dims[i]].i : INT32_MAX);
    return count < INT32_MAX ? "uint32_t" : "uint64_t";
}

/* Neighbouring threads get neighbouring entries of the last axis. The axes that may collide are
   walked in order by each thread, so no sum depends on timing. If that leaves threads idle, a lone
   scatter also deals out the rows of its target. */
static void write_map(kernel_writer *k, const nest *n) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const char *team = k->scope.team;
    int shared[GY_MAX_RANK], sizes[GY_MAX_RANK], walked[GY_MAX_RANK], count = 0, walks = 0;
    for (int axis = 0; axis < n->rank; axis++) {
        if (plan_knows_as(e->plan, n->dims[axis], 0)) return;
        if (plan_knows_as(e->plan, n->dims[axis], 1)) continue;
        if (may_collide(e->plan, n, axis)) {
            walked[walks++] = axis;
        } else {
            sizes[count] = n->dims[axis];
            shared[count++] = axis;
        }
    }
    const term *store = nest_stores(n);
    bool deals_rows = walks && n->store_count == 1 && store->shift_stride;
    const char *type = index_type(e->plan, sizes, count), *total = count_of(e, sizes, count);
    const char *owners =
        deals_rows ? spell(e->arena, "size_max(%s.size / size_max(%s, 1), 1)", team, total) : "1";
    say(out,
        "NEVER_UNROLLED for (%s at = afresh(%s.rank), owners = %s; at < %s * owners; at += "
        "%s.size) {",
        type, team, owners, total, team);
    say(out, "%s rest = at;", type);
    for (int i = count - 1; i >= 0; i--) {
        const char *size = get_int(e, sizes[i]);
        if (i || deals_rows)
            say(out, "const int64_t i%d = rest %% (%s)%s; rest /= (%s)%s;", shared[i], type, size,
                type, size);
        else
            say(out, "const int64_t i%d = rest;", shared[i]);
    }
    for (int i = 0; i < walks; i++)
        say(out, "for (int64_t i%d = 0; i%d < %s; i%d++) {", walked[i], walked[i],
            get_int(e, n->dims[walked[i]]), walked[i]);
    for (int i = 0; i < n->count; i++) {
        write_term(e, n, &n->terms[i]);
        if (deals_rows && i == store->shift)
            say(out, "if ((%s)v%d %% owners != rest) continue;", type, i);
    }
    for (int i = 0; i <= walks; i++) say(out, "}");
}

static void write_fold(kernel_writer *k, const nest *n) {
    c_writer *e = &k->e;
    const term *from = n->terms, *to = from + 1;
    k->uses_algebra[to->dtype] = true;
    say(&e->body, "{");
    const char *x = pointer_to_copy(e, to->dtype, from->at.base, from->at.offset);
    say(&e->body, "fold_%s(&%s, %s, %s, %s, %s, %s, %s);", c_type(to->dtype), k->scope.team,
        to->op == &op_add       ? "BY_SUM"
        : to->op == &op_maximum ? "BY_MAXIMUM"
                                : "BY_MINIMUM",
        pointer_to(e, to->dtype, to->at.base, to->at.offset), x, get_int(e, n->dims[0]),
        get_int(e, n->dims[1]), get_int(e, n->dims[2]));
    say(&e->body, "}");
}

void write_team_nest(kernel_writer *k, const nest *n) {
    if (n->is_long_fold)
        write_fold(k, n);
    else
        write_map(k, n);
}

/* ---- Products. The runtime shares out the last two axes of a batch, and loops here walk any
 * others. */

enum { OWN_AXES = 4 };

static const char *last_four(c_writer *e, const int *slots, int rank, const char *absent) {
    const char *joined = "";
    for (int i = rank - OWN_AXES; i < rank; i++)
        joined = spell(e->arena, "%s%s%s", joined, *joined ? ", " : "",
                       i < 0 ? absent : get_int(e, slots[i]));
    return joined;
}

static const char *matrices_of(c_writer *e, const product_work *w, const strided *at) {
    if (!at) return "{NULL}";
    const char *start = pointer_to_copy(e, w->dtype, at->base, at->offset);
    return spell(e->arena, "{(char *)(%s + %s), %s}", start,
                 index_in(e, w->dims, w->rank - OWN_AXES, at->strides),
                 last_four(e, at->strides, w->rank, "0"));
}

static void declare_product(kernel_writer *k, const product_work *w, const strided *const *operands,
                            const char *sizes) {
    c_writer *e = &k->e;
    const char *fields[4];
    for (int i = 0; i < 4; i++) fields[i] = matrices_of(e, w, operands[i]);
    say(&e->body, "const product w = {%s, %s,", sizes, get_int(e, w->k));
    for (int i = 0; i < 4; i++) say(&e->body, "    %s%s", fields[i], i < 3 ? "," : "};");
    k->uses_algebra[w->dtype] = true;
}

void write_keeping(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    const product_work *w = s->product;
    say(&e->body, "{");
    declare_product(k, w, (const strided *[]){NULL, &w->b, NULL, NULL},
                    spell(e->arena, "1, 1, 1, %s", get_int(e, w->dims[1])));
    say(&e->body, "keep_columns_%s(&%s, &w, %d);", c_type(w->dtype), k->scope.team,
        k->kept_at[s->number]);
    say(&e->body, "}");
}

static bool is_below(const plan *p, int r, int64_t n) {
    return plan_knows(p, r) && p->slots.at[r].i < n;
}

void write_team_product(kernel_writer *k, const step *s) {
    c_writer *e = &k->e;
    source *out = &e->body;
    const product_work *w = s->product;
    const char *team = k->scope.team, *type = c_type(w->dtype);
    int walks = (int)size_max(w->rank - OWN_AXES, 0);
    for (int i = 0; i < walks; i++)
        say(out, "for (int64_t i%d = 0; i%d < %s; i%d++) {", i, i, get_int(e, w->dims[i]), i);
    say(out, "{");
    declare_product(k, w,
                    (const strided *[]){&w->a, &w->b, w->has_addend ? &w->addend : NULL, &w->c},
                    last_four(e, w->dims, w->rank, "1"));
    bool is_thin = is_below(e->plan, w->dims[w->rank - 2], 32) ||
                   is_below(e->plan, w->dims[w->rank - 1], 16) || is_below(e->plan, w->k, 8);
    if (k->kept_at[s->number])
        say(out, "kept_product_%s(&%s, &w, %d);", type, team, k->kept_at[s->number]);
    else
        say(out, "%s_product_%s(%s.block, %s.blocks, &w);", is_thin ? "thin" : "tiled", type, team,
            team);
    for (int i = 0; i <= walks; i++) say(out, "}");
}
