/* Work that the user has assigned to cores by cutting an input into tiles. The first work on that
   input goes by its tiles, and later work on the same batch goes by the tiles' rows. Loops share
   their rows by a rule of their own. */
#include "plan/planner.h"

static const ir_value *partition_behind(const ir_value *x) {
    if (ir_is(x, &op_reshape)) x = ir_operand(x, 0);
    return ir_is(x, &op_partition) ? x : NULL;
}

static int add_tiling(planner *p, const ir_value *cut, int rank, bool direct) {
    tiling t = {.rank = rank, .spare = 1, .direct = direct};
    for (int i = 0; i < cut->type.rank; i++) {
        t.dims[i] = reg_of_dim(p, cut->type.dims[i]);
        t.parts[i] = cut->node->attrs.order[i];
        if (i >= rank) t.spare *= t.parts[i];
    }
    t.cut_rank = cut->type.rank;
    return VEC_PUSH(&p->plan->arena, p->plan->tilings, t) ? p->plan->tilings.count : 0;
}

/* How many of the first axes of `whole` make up the first `count` of x; 0 if no number does. */
static int matching_axes(const ir_type *whole, const ir_type *x, int count) {
    ir_type lead = *x, prefix = *whole;
    lead.rank = count;
    while (prefix.rank && !same_count(&prefix, &lead)) prefix.rank--;
    return prefix.rank;
}

int tiling_for(planner *p, ir_value *const *reads, int count, int free_axes) {
    FOR_EACH (const task *, loop, p->loops)
        if (!(*loop)->node->control->first_step) return 0;
    for (int i = 0; i < count; i++) {
        const ir_value *cut = partition_behind(reads[i]);
        int rank = cut ? matching_axes(&cut->type, &reads[i]->type, free_axes) : 0;
        if (rank) return add_tiling(p, cut, rank, true);
    }
    const ir_value *cut = p->batch_cut, *x = reads[0];
    if (!cut || !free_axes || !region_holds(cut->region, p->region)) return 0;
    if (ir_is(x, &op_reshape) && !dim_same(x->type.dims[0], cut->type.dims[0])) {
        if (!matching_axes(&ir_operand(x, 0)->type, &x->type, 1)) return 0;
        x = ir_operand(x, 0);
    }
    bool same = x->type.rank && dim_same(x->type.dims[0], cut->type.dims[0]);
    return same ? add_tiling(p, cut, 1, false) : 0;
}
