#include "passes/passes.h"

#include <string.h>

#include "ir/verify.h"

/* In the order of their bits. */
static const char *const names[] = {
    "fold",     "share",  "hoist",  "algebra", "lift",  "sink",  "recompute", "epilogue", "pack",
    "contract", "select", "unroll", "fuse",    "reuse", "split", "ragged",    "emit"};

bool passes_parse(const char *spelled, unsigned *passes, error *e) {
    const size_t count = sizeof names / sizeof names[0];
    *passes = 0;
    for (const char *at = spelled; at && *(at += strspn(at, ", "));) {
        size_t length = strcspn(at, ", "), i = 0;
        while (i < count && (strncmp(at, names[i], length) != 0 || names[i][length])) i++;
        if (i == count && (length != 3 || strncmp(at, "all", 3) != 0)) {
            error_set(e, GY_INVALID, "compile: there is no pass \"%.*s\"; choose from all",
                      (int)size_min((int64_t)length, 100), at);
            for (i = 0; i < count; i++) error_append(e, ", %s", names[i]);
            return false;
        }
        *passes |= i < count ? 1U << i : PASS_ALL;
        at += length;
    }
    return true;
}

typedef void (*pass_fn)(ir_graph *g, const ir_graph *old, arena *scratch);

static ir_graph *apply(pass_fn pass, const ir_graph *old, unsigned passes, error *e) {
    ir_graph *g = ir_graph_new(old->arena.allocator, false, e);
    if (!g) return NULL;
    g->keep_denormals = old->keep_denormals;
    g->fold = passes & PASS_FOLD;
    g->share = passes & PASS_SHARE;
    g->hoist = passes & PASS_HOIST;
    g->simplify = passes & PASS_ALGEBRA ? simplify_algebra : NULL;
    arena scratch = {.allocator = old->arena.allocator, .error = &g->error};
    pass(g, old, &scratch);
#ifdef GYRE_SANITIZE
    if (!ir_failed(g)) ir_verify(g, &scratch, &g->error);
#endif
    arena_free(&scratch);
    if (!ir_failed(g)) return g;
    *e = g->error;
    ir_graph_free(g);
    return NULL;
}

/* The passes that have a node in the region to work on. */
static unsigned passes_with_work(const ir_region *region) {
    unsigned passes = 0;
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        if (node->op == &op_case) passes |= PASS_SELECT;
        if (node->op == &op_loop) passes |= PASS_LIFT | PASS_SINK | PASS_RECOMPUTE;
        if (node->op->kind == KIND_PRODUCT) passes |= PASS_EPILOGUE | PASS_PACK;
        if (node->op->expand) passes |= PASS_UNROLL;
        if (node->op == &op_mul) passes |= PASS_CONTRACT;
        for (int i = 0; c && i < c->region_count; i++) passes |= passes_with_work(&c->regions[i]);
    }
    return passes;
}

ir_graph *passes_run(const ir_graph *traced, unsigned passes, error *e) {
    /* Pruning follows whatever may leave nodes unused, for the next pass counts their uses. */
    static const struct {
        pass_fn pass;
        unsigned needs;
    } order[] = {{pass_select, PASS_SELECT},
                 {pass_prune, 0},
                 {pass_lift, PASS_LIFT},
                 {pass_prune, PASS_LIFT},
                 {pass_sink, PASS_SINK},
                 {pass_prune, PASS_SINK},
                 {pass_epilogue, PASS_EPILOGUE},
                 {pass_contract, PASS_CONTRACT},
                 {pass_prune, PASS_CONTRACT | PASS_RECOMPUTE},
                 {pass_recompute, PASS_RECOMPUTE},
                 {pass_pack, PASS_PACK},
                 {pass_unroll, PASS_UNROLL},
                 {pass_prune, 0}};
    ir_graph *g = apply(pass_prune, traced, passes, e);
    for (size_t i = 0; g && i < sizeof order / sizeof order[0]; i++) {
        if (order[i].needs & ~(passes & passes_with_work(&g->top))) continue;
        ir_graph *next = apply(order[i].pass, g, passes, e);
        ir_graph_free(g);
        g = next;
    }
    arena scratch = {.allocator = traced->arena.allocator, .error = e};
    bool sound = g && ir_verify(g, &scratch, e);
    arena_free(&scratch);
    if (!sound) ir_graph_free(g);
    return sound ? g : NULL;
}

ir_graph *passes_make_plain(const ir_graph *tuned, error *e) {
    return apply(pass_plain, tuned, 0, e);
}
