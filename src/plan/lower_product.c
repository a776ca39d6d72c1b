/* Lowers matrix products, and the packing of their right operands. */
#include <limits.h>

#include "plan/lower.h"
#include "variables/variable.h"

static product_work *product_new(planner *p, const ir_type *type, ir_dim k) {
    product_work *w = ARENA_NEW(&p->plan->arena, product_work, 1);
    if (!w) return NULL;
    w->dtype = type->dtype;
    w->rank = type->rank;
    for (int i = 0; i < type->rank; i++) w->dims[i] = slot_of_dim(p, type->dims[i]);
    w->k = slot_of_dim(p, k);
    p->plan->multiplies = true;
    return w;
}

void lower_product(planner *p, const ir_node *node) {
    const ir_value *a = node->operands[0], *b = node->operands[1], *y = node->results;
    int last = y->type.rank - 1;
    product_work *w = product_new(p, &y->type, a->type.dims[last]);
    if (!w) return;
    w->packed = ir_is(b, &op_pack);
    w->has_addend = node->operand_count == 3;
    w->a = touch(p, place_of(p, a));
    w->b = touch(p, place_of(p, b));
    writer writes = {WRITES_ROWS, node->operands, node->operand_count, 2, 3};
    if (w->has_addend) {
        place addend = place_of(p, node->operands[2]);
        if (!slot_is(p, addend.at.strides[last], 1) && !dim_is(y->type.dims[last], 1))
            addend = dense_place_of(p, node->operands[2]);
        w->addend = touch(p, addend);
    }
    w->c = touch(p, destination_over(p, y, &writes, w->has_addend ? node->operands[2] : NULL));
    emit(p, (step){STEP_PRODUCT, .product = w});
}

bool is_committed(const planner *p, const gy_var *var, int after, int until) {
    FOR_EACH (const task *, commit, p->commits) {
        const commit_targets *targets = (*commit)->node->attrs.payload;
        for (int i = 0;
             (*commit)->position > after && (*commit)->position <= until && i < targets->count; i++)
            if (targets->vars[i] == var) return true;
    }
    return false;
}

/* A variable that the program never writes stays packed from call to call. */
int64_t unchanging_version(void) {
    static const uint64_t version = 0;
    return (intptr_t)&version;
}

void lower_pack(planner *p, const ir_node *node) {
    const ir_value *b = node->operands[0];
    product_work *w = product_new(p, &b->type, b->type.dims[0]);
    if (!w) return;
    ir_type padded = b->type;
    bool fixed = type_is_static(&padded);
    padded.dims[1] = dim_fixed(p->options.target.pack_columns);
    int64_t bound = size_add(bound_of_bytes(p, &b->type), bound_of_bytes(p, &padded));
    storage *s = storage_new(p, fixed, bound);
    if (!fixed)
        storage_allocate(p, s,
                         slot_apply(p, &op_add, slot_bytes(p, &b->type), slot_bytes(p, &padded)),
                         bound, false);
    place at = place_dense(p, s, s->base, 0, &b->type);
    settle(p, node->results, at);
    w->b = touch(p, place_of(p, b));
    w->c = touch(p, at);

    gy_var *var = fixed ? variable_behind(b) : NULL;
    if ((var ? !is_committed(p, var, 0, INT_MAX) : fixed && is_constant_behind(b)) &&
        !p->is_in_rows) {
        s->start = 0;
        s->end = INT_MAX;
        w->var = var;
        w->version = slot_new(p, &(ir_type){.dtype = GY_I64});
        w->latest = slot_new(p, &(ir_type){.dtype = GY_I64});
        if (planner_failed(p)) return;
        p->plan->slots.at[w->version].i = -1;
        p->plan->slots.at[w->latest].i = var ? (intptr_t)&var->version : unchanging_version();
        VEC_PUSH(&p->plan->arena, p->plan->kept_packs, w);
    }
    emit(p, (step){STEP_PACK, .product = w});
}
