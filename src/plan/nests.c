#include "plan/nests.h"

#include "plan/bounds.h"
#include "plan/slots.h"

nest *nest_new(planner *p, int most_terms) {
    nest *n = ARENA_NEW(&p->plan->arena, nest, 1);
    if (n) *n = (nest){.fold_axis = -1, .terms = ARENA_NEW(&p->plan->arena, term, most_terms)};
    return planner_failed(p) ? NULL : n;
}

static term *add_term(nest *n, term t) {
    n->terms[n->count] = t;
    return &n->terms[n->count++];
}

term *nest_input(planner *p, nest *n, term_kind kind, gy_dtype dtype, place from) {
    n->load_count++;
    return add_term(n, (term){kind, dtype, .at = touch(p, from)});
}

term *nest_apply(nest *n, const op_def *op, gy_dtype dtype, const int *in, int in_count) {
    term *t = add_term(n, (term){TERM_APPLY, dtype, op, .in_count = in_count});
    for (int i = 0; i < in_count; i++) t->in[i] = in[i];
    n->cost += op->cost;
    return t;
}

term *nest_output(planner *p, nest *n, term_kind kind, int value, place to) {
    n->store_count++;
    return add_term(n, (term){kind, n->terms[value].dtype, NULL, {value}, 1, touch(p, to)});
}

/* ---- Axes */

static term *access_of(nest *n, int i) { return (term *)nest_access(n, i); }

static bool steps_as_one(planner *p, const nest *n, int outer, int inner, int size) {
    for (int i = 0; i < nest_access_count(n); i++) {
        const int *strides = nest_access(n, i)->at.strides;
        if (!slot_is_product(p, strides[outer], strides[inner], size)) return false;
    }
    return true;
}

bool nest_merges(planner *p, const nest *n, const ir_type *box, int first, int end) {
    for (int axis = first, outer = -1; axis < end; axis++) {
        if (dim_is(box->dims[axis], 1)) continue;
        if (outer >= 0 && !steps_as_one(p, n, outer, axis, slot_of_dim(p, box->dims[axis])))
            return false;
        outer = axis;
    }
    return true;
}

static void move_axis(nest *n, int to, int from) {
    for (int i = 0; i < nest_access_count(n); i++)
        access_of(n, i)->at.strides[to] = access_of(n, i)->at.strides[from];
}

/* Merges each axis into the one before where every access allows it, and drops those of size 1. */
static void set_axes(planner *p, nest *n, const ir_type *box, const ir_node *fold) {
    for (int axis = 0; axis < box->rank; axis++) {
        if (dim_is(box->dims[axis], 1)) continue;
        bool folds = fold && dim_is(fold->results->type.dims[axis], 1);
        int size = slot_of_dim(p, box->dims[axis]), last = n->rank - 1;
        if (last >= 0 && folds == (last == n->fold_axis) && steps_as_one(p, n, last, axis, size))
            n->dims[last] = slot_apply(p, &op_mul, n->dims[last], size);
        else
            n->dims[n->rank++] = size;
        move_axis(n, n->rank - 1, axis);
        if (folds) n->fold_axis = n->rank - 1;
    }
    for (; n->rank < 2; n->rank++) {
        n->dims[1] = n->dims[0];
        n->dims[0] = slot_int(p, 1);
        n->fold_axis += n->fold_axis >= 0;
        move_axis(n, 1, 0);
        for (int i = 0; i < nest_access_count(n); i++)
            access_of(n, i)->at.strides[0] = slot_int(p, n->rank == 0);
    }
}

/* ---- A large nest that is not in a ROWS step yet gets one to itself */

static int64_t fixed_or(const planner *p, int size, int64_t otherwise) {
    return plan_knows(p->plan, size) ? p->plan->slots.at[size].i : otherwise;
}

/* The first axis that deals out evenly enough, or -1. A scatter's positions may repeat. */
static int axis_to_share(const planner *p, const nest *n) {
    enum { MANY = 8 };
    int64_t cores = p->options.target.machine.cores;
    for (int axis = 0; axis < (n->is_long_fold ? 1 : n->rank) && !nest_has(n, TERM_SCATTER);
         axis++) {
        int64_t size = fixed_or(p, n->dims[axis], INT64_MAX);
        if (axis != n->fold_axis && (size % cores == 0 || size >= MANY * cores)) return axis;
    }
    return -1;
}

static rows_work rows_for(planner *p, const nest *n, int axis) {
    enum { LINE = 16 }; /* elements, so that cores do not share a cache line */
    const ir_type size = type_scalar(GY_I64);
    rows_work rows = {n->dims[axis], slot_int(p, n->cost), INT64_MAX,
                      axis == n->rank - 1 ? LINE : 1};
    for (int i = 0; i < n->rank; i++)
        rows.work = slot_apply(p, &op_size_mul, rows.work, n->dims[i]);
    rows.part = slot_new(p, &size);
    rows.first = slot_new(p, &size);
    rows.size = slot_new(p, &size);
    int64_t shares =
        size_min(p->options.target.machine.cores, fixed_or(p, rows.work, 0) / SHARED_WORK);
    int64_t count = fixed_or(p, rows.count, 0);
    if (count && shares && count % (shares * rows.unit) == 0) {
        rows.most = count / shares;
        rows.unit = 0;
    }
    return rows;
}

static void emit_shared(planner *p, nest *n, int axis) {
    int apart[NEST_MOST_ACCESSES] = {0};
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *t = nest_access(n, i);
        apart[i] =
            slot_apply(p, &op_mul, t->at.strides[axis], slot_int(p, gy_dtype_size(t->dtype)));
    }
    step *shared = emit(p, (step){STEP_ROWS, .block_count = 1, .rows = rows_for(p, n, axis)});
    if (!shared) return;
    const rows_work *rows = &shared->rows;
    p->plan->has_rows = true;
    enter_block(p, shared, 0);
    n->dims[axis] = rows->unit ? rows->size : slot_int(p, rows->most);
    strided whole[NEST_MOST_ACCESSES];
    for (int i = 0; i < nest_access_count(n); i++) {
        strided *at = &access_of(n, i)->at;
        whole[i] = *at;
        if (at->base == SLOT_SELF || slot_is(p, apart[i], 0)) continue;
        int same = 0; /* a store over a load must still be seen to have the same place */
        while (whole[same].base != whole[i].base || apart[same] != apart[i]) same++;
        at->base = same < i ? nest_access(n, same)->at.base : slot_new_address(p);
        if (same == i)
            emit(p,
                 (step){STEP_OFFSET, .scalar = {at->base, {whole[i].base, rows->first, apart[i]}}});
    }
    emit(p, (step){STEP_NEST, .nest = n});
    leave_blocks(p, shared);
}

static void emit_finished(planner *p, nest *n, const ir_type *box) {
    if (!n->cost) n->cost = CHEAP;
    bool shares = p->options.split && p->options.target.machine.cores > 1 &&
                  !machine_is_gpu(p->options.target.machine) && !p->is_in_rows &&
                  size_mul(bound_of_count(p, box), n->cost) >= 2 * SHARED_WORK;
    int axis = shares && !planner_failed(p) ? axis_to_share(p, n) : -1;
    if (axis < 0)
        emit(p, (step){STEP_NEST, .nest = n});
    else
        emit_shared(p, n, axis);
}

void emit_nest(planner *p, nest *n, const ir_type *box, const ir_node *fold) {
    set_axes(p, n, box, fold);
    emit_finished(p, n, box);
}

/* ---- Nests of a few terms */

void emit_copy(planner *p, const ir_type *type, place to, place from) {
    touch(p, to);
    int held = slot_at(from.at.base, from.at.offset);
    if (held && to.at.base != SLOT_SELF && type_is_static(type) && type_count(type) == 1) {
        emit_transfer(p, STEP_STORE, type, held, to, slot_int(p, 0), slot_int(p, 0));
        return;
    }
    nest *n = place_same(to, from, type) ? NULL : nest_new(p, 2);
    if (!n) return;
    nest_input(p, n, TERM_LOAD, type->dtype, from);
    nest_output(p, n, TERM_STORE, 0, to);
    emit_nest(p, n, type, NULL);
}

void emit_addition(planner *p, const ir_type *type, place to, place from) {
    nest *n = nest_new(p, 4);
    if (!n) return;
    nest_input(p, n, TERM_LOAD, type->dtype, to);
    nest_input(p, n, TERM_LOAD, type->dtype, from);
    nest_apply(n, &op_add, type->dtype, (int[]){0, 1}, 2);
    nest_output(p, n, TERM_STORE, 2, to);
    emit_nest(p, n, type, NULL);
}

static place with_strides(place at, int outer, int middle, int inner) {
    at.at.strides[0] = outer;
    at.at.strides[1] = middle;
    at.at.strides[2] = inner;
    return at;
}

void emit_fold(planner *p, const ir_node *fold, place to, place from) {
    nest *n = nest_new(p, 2);
    if (!n) return;
    const ir_type *box = &fold->operands[0]->type;
    int first = fold->attrs.axis, end = first + fold->attrs.span;
    int inner = slot_product(p, box, end, box->rank), one = slot_int(p, 1);
    n->is_long_fold = !is_short_fold(p, fold);
    if (n->is_long_fold) {
        from = with_strides(from, slot_product(p, box, first, box->rank), inner, one);
        to = with_strides(to, inner, slot_int(p, 0), one);
        *n = (nest){3,
                    {slot_product(p, box, 0, first), slot_product(p, box, first, end), inner},
                    1,
                    true,
                    .terms = n->terms};
    }
    for (int axis = first; !n->is_long_fold && axis < end; axis++)
        to.at.strides[axis] = slot_int(p, 0);
    nest_input(p, n, TERM_LOAD, box->dtype, from);
    nest_output(p, n, TERM_FOLD, 0, to)->op = fold->op->combines;
    if (!n->is_long_fold) set_axes(p, n, box, fold);
    emit_finished(p, n, box);
}

void emit_transfer(planner *p, step_kind kind, const ir_type *type, int r, place at, int index,
                   int stride) {
    int apart = slot_apply(p, &op_mul, stride, slot_int(p, gy_dtype_size(type->dtype)));
    strided a = touch(p, at);
    emit(p, (step){kind, .scalar = {r, {a.base, index, apart}, {.to = type->dtype}, a.offset}});
}
