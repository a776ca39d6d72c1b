/* Builds nests, and lowers the work that is a single one: copies, additions in place and folds. */
#include "plan/planner.h"

nest *nest_new(planner *p, int most_terms) {
    nest *n = ARENA_NEW(&p->plan->arena, nest, 1);
    if (n) n->terms = ARENA_NEW(&p->plan->arena, term, most_terms);
    return planner_failed(p) ? NULL : n;
}

int nest_load(planner *p, nest *n, gy_dtype dtype, place from) {
    n->terms[n->count] = (term){TERM_LOAD, dtype, .at = touch(p, from)};
    n->load_count++;
    return n->count++;
}

int nest_apply(nest *n, const op_def *op, gy_dtype dtype, const int *in, int in_count) {
    term *t = &n->terms[n->count];
    *t = (term){TERM_APPLY, dtype, op, .in_count = in_count};
    for (int i = 0; i < in_count; i++) t->in[i] = in[i];
    n->cost += op->cost;
    return n->count++;
}

void nest_store(planner *p, nest *n, int value, place to) {
    n->terms[n->count++] =
        (term){TERM_STORE, n->terms[value].dtype, NULL, {value}, 1, touch(p, to)};
    n->store_count++;
}

static int *strides_of(nest *n, int access) { return ((term *)nest_access(n, access))->at.strides; }

/* Merges each axis into the next where every access steps over the two as over one. */
void nest_set_axes(planner *p, nest *n, const ir_type *type) {
    int rank = 0, accesses = nest_access_count(n);
    for (int i = 0; i < type->rank; i++) {
        if (dim_is(type->dims[i], 1)) continue;
        int size = reg_of_dim(p, type->dims[i]);
        bool merges = rank > 0;
        for (int a = 0; merges && a < accesses; a++)
            merges = reg_is_product(p, strides_of(n, a)[rank - 1], strides_of(n, a)[i], size);
        n->dims[rank - merges] = merges ? reg_apply(p, I_MUL, n->dims[rank - 1], size) : size;
        for (int a = 0; a < accesses; a++) strides_of(n, a)[rank - merges] = strides_of(n, a)[i];
        rank += !merges;
    }
    for (; rank < 2; rank++) {
        n->dims[1] = n->dims[0];
        n->dims[0] = reg_int(p, 1);
        for (int a = 0; a < accesses; a++) {
            int *strides = strides_of(n, a);
            strides[1] = strides[0];
            strides[0] = reg_int(p, rank == 0);
        }
    }
    n->rank = rank;
    if (!n->cost) n->cost = 1;
}

void emit_copy(planner *p, const ir_type *type, place to, place from) {
    touch(p, to);
    int held = register_at(from.at.base, from.at.offset);
    if (held && to.at.base != REG_SELF && type_is_static(type) && type_count(type) == 1) {
        emit_transfer(p, I_STORE_1, type, held, to, reg_int(p, 0), reg_int(p, 0));
        return;
    }
    nest *n = place_same(to, from, type) ? NULL : nest_new(p, 2);
    if (!n) return;
    nest_store(p, n, nest_load(p, n, type->dtype, from), to);
    nest_set_axes(p, n, type);
    emit(p, (instruction){I_NEST, .work = n});
}

void emit_addition(planner *p, const ir_type *type, place to, place from) {
    nest *n = nest_new(p, 4);
    if (!n) return;
    int sum = nest_load(p, n, type->dtype, to), addend = nest_load(p, n, type->dtype, from);
    nest_store(p, n, nest_apply(n, &op_add, type->dtype, (int[]){sum, addend}, 2), to);
    nest_set_axes(p, n, type);
    emit(p, (instruction){I_NEST, .work = n});
}

void emit_transfer(planner *p, opcode first, const ir_type *type, int r, place at, int index,
                   int stride) {
    int64_t size = gy_dtype_size(type->dtype);
    int step = reg_apply(p, I_MUL, stride, reg_int(p, size));
    strided a = touch(p, at);
    emit(p, (instruction){
                (opcode)(first + (size > 1) + (size > 4)), r, a.base, index, step, {a.offset}});
}

const op_def *fold_combiner(const ir_node *node) {
    if (!node->result_count || !dtype_is_float(node->results->type.dtype)) return NULL;
    return node->op == &op_sum          ? &op_add
           : node->op == &op_reduce_max ? &op_maximum
           : node->op == &op_reduce_min ? &op_minimum
                                        : NULL;
}

static place with_strides(place at, int outer, int middle, int inner) {
    at.at.strides[0] = outer;
    at.at.strides[1] = middle;
    at.at.strides[2] = inner;
    return at;
}

void lower_fold(planner *p, const ir_node *node) {
    nest *n = nest_new(p, 2);
    if (!n) return;
    const ir_type *type = &node->operands[0]->type;
    int first = node->attrs.axis, end = first + node->attrs.span;
    int inner = reg_product(p, type, end, type->rank), one = reg_int(p, 1);
    *n = (nest){3,
                {reg_product(p, type, 0, first), reg_product(p, type, first, end), inner},
                .cost = CHEAP,
                .terms = n->terms};
    place from = dense_place_of(p, node->operands[0]);
    place to = destination(p, node->results, &(writer){WRITES_DENSE, node->operands, 1, 0, 0});
    from = with_strides(from, reg_product(p, type, first, type->rank), inner, one);
    nest_store(p, n, nest_load(p, n, type->dtype, from),
               with_strides(to, inner, reg_int(p, 0), one));
    n->terms[1].op = fold_combiner(node);
    emit(p, (instruction){I_NEST, .a = tiling_for(p, node->operands, 1, first), .work = n});
}
