#include "backend/cpu/emitter/lifetimes.h"

#include <limits.h>

typedef struct walk {
    lifetimes *l;
    const body *b;
    int at;
    int loops[MOST_DEPTH], depth; /* the positions of those that are open */
} walk;

static void count_use(walk *w, ref x) { w->l->of[x].use_count++; }

static void note_use(walk *w, ref x) {
    lifetime *life = &w->l->of[x];
    life->uses[life->use_count++] = w->at;
    int depth = 0;
    while (depth < w->depth && w->loops[depth] < life->start) depth++;
    life->end = (int)size_max(life->end, depth < w->depth ? w->l->repeat[w->loops[depth]] : w->at);
}

static void each_use(walk *w, void (*visit)(walk *, ref)) {
    const body_node *nodes = w->b->nodes.at;
    for (w->at = 0; w->at < w->l->order.count; w->at++) {
        const body_node *n = &nodes[w->l->order.at[w->at]];
        for (int i = 0; n->op != P_CARRY && i < 4; i++)
            if (n->in[i]) visit(w, n->in[i]);
        if (n->op == P_LOOP) {
            FOR_EACH_CARRY(x, w->l, w->b, w->at) visit(w, nodes[x].in[0]);
            w->loops[w->depth++] = w->at;
        } else if (n->op == P_REPEAT) {
            int loop = w->loops[w->depth - 1];
            FOR_EACH_CARRY(x, w->l, w->b, loop) {
                visit(w, nodes[x].in[1]);
                w->l->of[nodes[x].in[1]].carry = x;
            }
            w->l->repeat[loop] = w->at;
            w->depth--;
        }
    }
}

bool lifetimes_find(lifetimes *l, const body *b) {
    arena *a = b->arena;
    int count = b->nodes.count;
    bool *is_live = ARENA_NEW(a, bool, count);
    *l = (lifetimes){.of = ARENA_NEW(a, lifetime, count),
                     .ended = ARENA_NEW(a, ref, count),
                     .repeat = ARENA_NEW(a, int, count)};
    if (!body_failed(b)) find_live(b, is_live);
    if (body_failed(b)) return false;
    for (ref x = 0; x < count; x++) l->of[x].start = -1;
    for (ref x = b->nodes.at[0].next; x; x = b->nodes.at[x].next)
        if (is_live[x] && VEC_PUSH(a, l->order, x)) l->of[x].start = l->order.count - 1;
    if (body_failed(b)) return false;

    walk w = {l, b};
    each_use(&w, count_use);
    int64_t total = 0;
    for (ref x = 0; x < count; x++) total += is_live[x] + l->of[x].use_count;
    int *uses = ARENA_NEW(a, int, total);
    if (!uses) return false;
    for (ref x = 0; x < count; x++) {
        if (!is_live[x]) continue;
        lifetime *life = &l->of[x];
        life->uses = uses;
        uses += life->use_count;
        *uses++ = INT_MAX;
        life->use_count = 0;
    }
    each_use(&w, note_use);
    for (ref x = 0; x < count; x++) {
        if (!l->of[x].use_count) continue;
        l->of[x].next_ended = l->ended[l->of[x].end];
        l->ended[l->of[x].end] = x;
    }
    return true;
}
