/* A matrix that many products share as their right operand is laid out for the kernel once: outside
   the loops that use it or, if it is a constant or a variable that the program only reads, once for
   many calls.
 */
#include "passes/passes.h"

static void note_commits(const ir_region *region, map *written, arena *scratch) {
    FOR_EACH_NODE (node, region) {
        if (ir_is_loop(node) && node->control->first_step)
            note_commits(node->control->regions, written, scratch);
        const commit_targets *targets = node->op == &op_commit ? node->attrs.payload : NULL;
        for (int i = 0; targets && i < targets->count; i++)
            map_put(written, scratch, (uintptr_t)targets->vars[i], targets->vars[i]);
    }
}

static bool is_steady(const map *written, const ir_value *b) {
    const void *var = variable_behind(b);
    return var ? !map_get(written, (uintptr_t)var) : is_constant_behind(b);
}

/* The region around the outermost loop that b does not depend on; NULL if there is no such loop. */
static ir_region *outside_loops(ir_region *region, const ir_value *b) {
    ir_region *found = NULL;
    for (; region->outer && region != b->region; region = region->outer)
        if (ir_is_loop(region->owner)) found = region->outer;
    return found;
}

static bool replace(rewriter *r, const ir_node *node) {
    if (node->op->kind != KIND_PRODUCT || node->results->type.rank != 2 ||
        !dtype_is_float(node->results->type.dtype))
        return false;
    if (dim_is(node->results->type.dims[1], 1)) return false; /* a column is best left as it is */
    ir_graph *g = r->g;
    ir_value *operands[] = {rewritten(r, node->operands[0]), rewritten(r, node->operands[1]),
                            node->operand_count == 3 ? rewritten(r, node->operands[2]) : NULL};
    ir_region *here = g->region, *there = outside_loops(here, operands[1]);
    if (!there && !is_steady(r->user, operands[1])) return false;
    g->region = there ? there : here;
    operands[1] = IR_EMIT(g, &op_pack, NULL, &operands[1]->type, operands[1]);
    g->region = here;
    ir_type type = rewritten_type(r, &node->results->type);
    rewrite_as(r, node->results,
               ir_emit(g, &op_matmul, NULL, &type, operands, node->operand_count));
    return true;
}

void pass_pack(ir_graph *g, const ir_graph *old, arena *scratch) {
    map written = {0};
    note_commits(&old->top, &written, scratch);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = &written}, &old->top);
}
