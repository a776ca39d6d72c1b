#include "passes/late.h"

#include "ops/ops.h"

typedef struct lateness {
    const int *uses;
    int *late_uses;
    bool *is_late;
} lateness;

int find_commit(const ir_region *region) {
    int at = region->nodes.count - 1;
    while (at >= 0 && region->nodes.at[at]->op != &op_commit) at--;
    return at;
}

static bool may_be_late(const ir_node *node) {
    const op_def *op = node->op;
    if (node->result_count != 1 || op->flags & OP_EFFECT) return false;
    bool is_safe = op_is_elementwise(op) || (op_is_view(op) && !op_can_fail(node));
    return (is_safe || op->flags & OP_IN_PLACE) && type_is_static(&node->results->type);
}

/* An op that works in place may be late if only the tensor that it changes is: then the rest can
   be checked beforehand. */
static void visit_region(const lateness *l, const ir_region *region) {
    FOR_EACH_NODE (node, region)
        for (int i = 0; node->control && i < node->control->region_count; i++)
            visit_region(l, &node->control->regions[i]);
    for (int commit = find_commit(region), at = commit; at >= 0; at--) {
        const ir_node *node = region->nodes.at[at];
        if (at < commit) {
            if (!may_be_late(node)) continue;
            int64_t id = node->results->id;
            l->is_late[id] = l->late_uses[id] && l->late_uses[id] == l->uses[id];
            if (!l->is_late[id]) continue;
        }
        for (int i = 0; i < (node->op->flags & OP_IN_PLACE ? 1 : node->operand_count); i++)
            l->late_uses[node->operands[i]->id] += node->operands[i]->region == region;
    }
}

const bool *find_late(const ir_graph *g, const int *uses, arena *a) {
    lateness l = {uses, ARENA_NEW(a, int, g->value_count), ARENA_NEW(a, bool, g->value_count)};
    if (!l.late_uses || !l.is_late) return NULL;
    visit_region(&l, &g->top);
    return l.is_late;
}
