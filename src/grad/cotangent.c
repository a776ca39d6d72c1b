/* Sums of cotangents. Rows and slices are kept apart for as long as they can be, so that the
   gradient of reading a small part of a tensor costs as much as that part.

   This keeps an embedding's gradient sparse, and turns the gradient of a split into a concat. */

#include "base/sort.h"
#include "grad/reverse.h"

cotangent *cotangent_of(const frame *f, const ir_value *x) {
    return x ? map_get(&f->cotangents, (uint64_t)x->id) : NULL;
}

/* x's cotangent, which is about to be added to. NULL if x is not active. */
static cotangent *account_of(frame *f, ir_value *x) {
    if (ir_failed(f->g) || !is_active(f->activity, x)) return NULL;
    cotangent *c = cotangent_of(f, x);
    if (c) return c;
    c = ARENA_NEW(f->scratch, cotangent, 1);
    if (!c || !map_put(&f->cotangents, f->scratch, (uint64_t)x->id, c)) return NULL;
    c->of = x;
    return VEC_PUSH(f->scratch, f->credited, c) ? c : NULL;
}

void credit_piece(frame *f, ir_value *x, op_piece piece) {
    cotangent *c = piece.value ? account_of(f, x) : NULL;
    if (!c) return;
    if (piece.kind != PIECE_WHOLE) VEC_PUSH(f->scratch, c->pieces, piece);
    if (piece.kind == PIECE_WHOLE)
        c->dense = c->dense ? ir_accumulate(f->g, c->dense, piece.value) : piece.value;
}

void credit(frame *f, ir_value *x, ir_value *dense) {
    credit_piece(f, x, (op_piece){.value = dense});
}

/* The state of an eager loop gathers pieces as it goes back through the trips, so they are shared
   and not copied where that can be. Only x may then use the room behind them. */
void credit_all(frame *f, ir_value *x, cotangent *c) {
    cotangent *own = c ? account_of(f, x) : NULL;
    if (!own) return;
    credit(f, x, c->dense);
    if (own->pieces.count) {
        FOR_EACH (op_piece, piece, c->pieces) credit_piece(f, x, *piece);
        return;
    }
    own->pieces = c->pieces;
    c->pieces.capacity = c->pieces.count;
}

bool cotangent_is_rows(const cotangent *c) {
    FOR_EACH (op_piece, piece, c->pieces)
        if (piece->kind != PIECE_ROWS) return false;
    return !c->dense;
}

op_piece cotangent_rows(frame *f, const cotangent *c) {
    value_vec indices = {0}, values = {0};
    FOR_EACH (op_piece, piece, c->pieces) {
        if (piece->kind != PIECE_ROWS) continue;
        VEC_PUSH(f->scratch, indices, piece->at);
        VEC_PUSH(f->scratch, values, piece->value);
    }
    if (!values.count || ir_failed(f->g)) return (op_piece){0};
    return (op_piece){PIECE_ROWS, 0, ir_concat(f->g, indices.at, indices.count, 0),
                      ir_concat(f->g, values.at, values.count, 0)};
}

ir_value *cotangent_add_to(frame *f, ir_value *base, const cotangent *c, bool skip_rows) {
    if (c->dense) base = ir_accumulate(f->g, base, c->dense);
    FOR_EACH (op_piece, p, c->pieces) {
        if (p->kind == PIECE_SLICE)
            base = ir_update_slice(f->g, base, p->axis, p->at, p->value, true);
        if (p->kind == PIECE_ENTRIES || (p->kind == PIECE_ROWS && !skip_rows))
            base = ir_scatter_add(f->g, base, p->axis, 0, p->at, p->value);
    }
    return base;
}

/* Nothing eager works in place, so adding pieces one by one would copy `base` for each. */
static ir_value *scatter_pieces(frame *f, ir_value *base, const cotangent *c) {
    ir_graph *g = f->g;
    for (int axis = 0; axis < base->type.rank; axis++) {
        value_vec indices = {0}, values = {0};
        FOR_EACH (op_piece, p, c->pieces) {
            if (p->axis != axis) continue;
            ir_value *at = p->at;
            if (p->kind == PIECE_SLICE) at = ir_add(g, ir_iota(g, p->value->type.dims[axis]), at);
            VEC_PUSH(f->scratch, indices, at);
            VEC_PUSH(f->scratch, values, p->value);
        }
        if (!values.count || ir_failed(g)) continue;
        ir_value *all = ir_concat(g, indices.at, indices.count, 0);
        base = ir_scatter_add(g, base, axis, 0, all, ir_concat(g, values.at, values.count, axis));
    }
    return base;
}

static int64_t start_of(const op_piece *p) { return *(const int64_t *)p->at->data; }
static int64_t length_of(const op_piece *p) { return p->value->type.dims[p->axis].n; }

static int by_start(const void *a, const void *b) {
    const op_piece *x = a, *y = b;
    if (start_of(x) != start_of(y)) return start_of(x) < start_of(y) ? -1 : 1;
    return (x->value->id > y->value->id) - (x->value->id < y->value->id);
}

/* Slices at fixed places on one axis, which is what a split gives, as one concat: its parts can
   then be computed in place. NULL if the pieces are anything else. */
static ir_value *join_slices(frame *f, const cotangent *c, const ir_type *type) {
    if (!c->pieces.count || type->dims[c->pieces.at->axis].of) return NULL;
    int axis = c->pieces.at->axis, count = c->pieces.count;
    FOR_EACH (op_piece, p, c->pieces)
        if (p->kind != PIECE_SLICE || p->axis != axis || !p->at->data ||
            p->value->type.dims[axis].of)
            return NULL;
    op_piece *sorted = arena_copy(f->scratch, c->pieces.at, (size_t)count * sizeof *sorted);
    if (!sorted) return NULL;
    sort_items(sorted, count, sizeof *sorted, by_start);

    value_vec parts = {0};
    int64_t end = 0;
    for (int i = 0; i <= count; i++) {
        int64_t start = i < count ? start_of(&sorted[i]) : type->dims[axis].n;
        if (start < end) return NULL;
        if (start > end) {
            ir_value *gap = ir_zeros(f->g, type_with(*type, axis, dim_fixed(start - end)));
            VEC_PUSH(f->scratch, parts, gap);
        }
        if (i < count) VEC_PUSH(f->scratch, parts, sorted[i].value);
        if (i < count) end = start + length_of(&sorted[i]);
    }
    return ir_failed(f->g) ? NULL : ir_concat(f->g, parts.at, parts.count, axis);
}

ir_value *dense_cotangent(frame *f, ir_value *x) {
    ir_graph *g = f->g;
    const cotangent *c = cotangent_of(f, x);
    ir_type type = primal_type(f, &x->type);
    if (!c) return ir_zeros(g, type);
    ir_value *sum = join_slices(f, c, &type);
    if (sum && c->dense) sum = ir_add(g, c->dense, sum);
    if (!sum) {
        cotangent pieces = *c;
        pieces.dense = NULL;
        sum = c->dense ? c->dense : ir_zeros(g, type);
        sum = g->eager ? scatter_pieces(f, sum, c) : cotangent_add_to(f, sum, &pieces, false);
    }
    return ir_refine(g, sum, type);
}
