#include "passes/passes.h"

#include <string.h>

#include "ir/verify.h"

/* In the order of their bits. */
static const char *const names[] = {"fold",   "share",     "hoist",    "algebra", "lift",
                                    "sink",   "recompute", "epilogue", "pack",    "contract",
                                    "select", "unroll",    "fuse",     "reuse",   "split",
                                    "ragged", "emit",      "tables",   "vmap"};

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

static ir_graph *apply(pass_fn pass, const ir_graph *old, unsigned passes, ir_machine machine,
                       error *e) {
    ir_graph *g = ir_graph_new(old->arena.allocator, false, e);
    if (!g) return NULL;
    g->keep_denormals = old->keep_denormals;
    g->machine = machine;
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

/* ---- Which passes have work. Copying a graph takes time, and most programs need only a few. */

enum {
    HAS_TENSOR = 1 << 0,
    HAS_LOOP = 1 << 1,
    HAS_CASE = 1 << 2,
    HAS_PRODUCT = 1 << 3,
    HAS_MULTIPLICATION = 1 << 4,
    HAS_EXPANSION = 1 << 5,
    HAS_LOOKUP = 1 << 6,
    HAS_LENGTHS = 1 << 7,
    HAS_JOINED_PRODUCT = 1 << 8,
    HAS_VIEWED_MAP = 1 << 9,
    HAS_SLICED_PRODUCT = 1 << 10,
    HAS_SIZE_CHECK = 1 << 11,
    HAS_MAP = 1 << 12,
    HAS_CHANGED = 1 << 13, /* since it was last pruned */
};

static unsigned features_of_node(const ir_node *node) {
    const op_def *op = node->op;
    const ir_control *c = node->control;
    if (c)
        return (!control_is_loop(c) ? HAS_CASE
                : c->first_step     ? 0
                                    : HAS_LOOP) |
               (c->lengths ? HAS_LENGTHS : 0) | (c->mapping == MAP_OF_ROWS ? HAS_MAP : 0);
    if (node->result_count != 1) return 0;
    int rank = node->results->type.rank;
    op_kind first = node->operand_count ? node->operands[0]->node->op->kind : KIND_OPAQUE;
    bool compares_positions =
        op->flags & OP_PREDICATE && rank == 2 && node->operands[0]->type.dtype == GY_I64;
    return (rank ? HAS_TENSOR : 0) | (op->kind == KIND_PRODUCT ? HAS_PRODUCT : 0) |
           (op->flags & OP_BILINEAR ? HAS_MULTIPLICATION : 0) | (op->expand ? HAS_EXPANSION : 0) |
           (op->kind == KIND_GATHER && !node->attrs.axis ? HAS_LOOKUP : 0) |
           (op == &op_refine ? HAS_SIZE_CHECK : 0) | (compares_positions ? HAS_LENGTHS : 0) |
           (op->kind == KIND_PRODUCT && first == KIND_JOIN ? HAS_JOINED_PRODUCT : 0) |
           (op_is_view(op) && !op_repeats(op) && first == KIND_MAP ? HAS_VIEWED_MAP : 0) |
           (op == &op_slice && first == KIND_PRODUCT ? HAS_SLICED_PRODUCT : 0);
}

static unsigned features_of(const ir_region *region) {
    unsigned features = 0;
    FOR_EACH_NODE (node, region) {
        features |= features_of_node(node);
        for (int i = 0; node->control && i < node->control->region_count; i++)
            features |= features_of(&node->control->regions[i]);
    }
    return features;
}

/* ---- The order */

typedef struct stage {
    pass_fn pass;
    unsigned passes, features; /* it runs if it has all of these */
} stage;

/* Pruning follows whatever may leave nodes unused, for the next pass counts their uses. */
#define PRUNE                                                                                      \
    { pass_prune, 0, HAS_CHANGED }

static const stage optimising[] = {PRUNE,
                                   {pass_unify, PASS_SHARE, HAS_SIZE_CHECK},
                                   {pass_select, PASS_SELECT, HAS_CASE},
                                   PRUNE,
                                   {pass_separate, PASS_LIFT, HAS_LOOP | HAS_JOINED_PRODUCT},
                                   {pass_follow_products, PASS_FUSE, HAS_SLICED_PRODUCT},
                                   PRUNE,
                                   {pass_lift, PASS_LIFT, HAS_LOOP},
                                   PRUNE,
                                   {pass_sink, PASS_SINK, HAS_LOOP},
                                   PRUNE,
                                   {pass_tables, PASS_TABLES, HAS_LOOKUP | HAS_PRODUCT},
                                   PRUNE,
                                   {NULL}};

static const stage fitting[] = {{pass_unroll, PASS_UNROLL | PASS_VMAP, HAS_MAP | HAS_EXPANSION},
                                PRUNE,
                                {pass_vmap, PASS_VMAP, HAS_MAP},
                                PRUNE,
                                {pass_ragged, PASS_RAGGED, HAS_LENGTHS},
                                PRUNE,
                                {pass_epilogue, PASS_EPILOGUE, HAS_PRODUCT},
                                PRUNE,
                                {pass_follow_maps, PASS_FUSE, HAS_VIEWED_MAP},
                                PRUNE,
                                {pass_contract, PASS_CONTRACT, HAS_MULTIPLICATION},
                                PRUNE,
                                {pass_recompute, PASS_RECOMPUTE, HAS_TENSOR},
                                {pass_unroll, PASS_UNROLL, HAS_LOOP | HAS_EXPANSION},
                                PRUNE,
                                {pass_history, PASS_REUSE, HAS_LOOP | HAS_TENSOR},
                                PRUNE,
                                {pass_split, PASS_SPLIT, HAS_TENSOR},
                                {pass_pack, PASS_PACK, HAS_PRODUCT},
                                {pass_prune, 0, 0},
                                {NULL}};

/* The first copy also folds and simplifies the graph, which leaves more to prune. */
static ir_graph *run_stages(const stage *s, const ir_graph *first, unsigned passes,
                            ir_machine machine, error *e) {
    ir_graph *g = NULL;
    unsigned features = features_of(&first->top) | (s == optimising ? HAS_CHANGED : 0);
    for (; s->pass; s++) {
        if (s->passes & ~passes || s->features & ~features) continue;
        ir_graph *next = apply(s->pass, g ? g : first, passes, machine, e);
        bool has_changed = s->pass != pass_prune || !g;
        ir_graph_free(g);
        if (!(g = next)) return NULL;
        features = features_of(&g->top) | (has_changed ? HAS_CHANGED : 0);
        if (s->pass == pass_vmap && features & HAS_MAP)
            s -= 2; /* prunes, and does the next level */
    }
    arena scratch = {.allocator = first->arena.allocator, .error = e};
    bool sound = ir_verify(g, &scratch, e);
    arena_free(&scratch);
    if (!sound) ir_graph_free(g);
    return sound ? g : NULL;
}

ir_graph *passes_run(const ir_graph *traced, unsigned passes, error *e) {
    return run_stages(optimising, traced, passes, (ir_machine){1}, e);
}

ir_graph *passes_fit(const ir_graph *optimised, unsigned passes, ir_machine machine, error *e) {
    if (!(passes & PASS_SPLIT)) machine.cores = 1;
    return run_stages(fitting, optimised, passes, machine, e);
}
