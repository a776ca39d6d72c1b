/* Implements einsum and the outer product, as views, sums and matrix products.

   Each operand is first brought to a form in which no label is repeated or broadcast. Two operands
   at a time are then replaced by their contraction, until one is left. */
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/equation.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/tracer.h"

typedef struct contraction {
    ir_graph *g;
    labelled *operands;
    int count;
    label_list result;
    ir_dim sizes[LABEL_COUNT];
} contraction;

/* ---- Lists of labels */

/* The first place of the label, or -1. */
static int place_of(const label_list *labels, int label) {
    for (int i = 0; i < labels->count; i++)
        if (labels->at[i] == label) return i;
    return -1;
}

/* Those of the list that are in the set. */
static label_list among(const label_list *labels, label_set set) {
    label_list chosen = {0};
    for (int i = 0; i < labels->count; i++)
        if (set & label_bit(labels->at[i])) chosen.at[chosen.count++] = labels->at[i];
    return chosen;
}

static label_list joined(label_list first, label_list second) {
    for (int i = 0; i < second.count && first.count < GY_MAX_RANK; i++)
        first.at[first.count++] = second.at[i];
    return first;
}

static ir_type type_of(const contraction *e, label_list labels) {
    ir_type type = {.rank = labels.count};
    for (int i = 0; i < labels.count; i++) type.dims[i] = e->sizes[labels.at[i]];
    return type;
}

/* ---- One operand */

/* Gives each label its size. As in NumPy, a 1 stretches between operands, but not within one. */
static void find_sizes(contraction *e) {
    for (int label = 0; label < LABEL_COUNT; label++) e->sizes[label] = dim_fixed(1);
    for (int i = 0; i < e->count; i++)
        for (int axis = 0; axis < e->operands[i].labels.count; axis++) {
            const labelled *a = &e->operands[i];
            int label = a->labels.at[axis];
            ir_dim own = a->x->type.dims[axis], *size = &e->sizes[label];
            ir_dim other = a->x->type.dims[place_of(&a->labels, label)];
            if (dim_same(own, other) && !dim_is(own, 1) && !dim_is(*size, 1)) other = *size;
            if (dims_conflict(own, other))
                ir_fail(e->g, "'%s' has size %lld, but in operand %d, %s, it has size %lld",
                        label_name(label).text, (long long)other.n, i, type_name(&a->x->type).text,
                        (long long)own.n);
            if (!dim_is(own, 1)) *size = dim_is(*size, 1) ? own : dim_preferred(*size, own);
        }
}

/* The tensor with its axes in that order. Labels that it lacks get axes of size 1. */
static ir_value *arranged(const contraction *e, const labelled *a, label_list order) {
    uint8_t axes[GY_MAX_RANK] = {0};
    ir_type type = type_of(e, order);
    for (int i = 0, next = 0; i < order.count; i++) {
        int axis = place_of(&a->labels, order.at[i]);
        if (axis >= 0) axes[next++] = (uint8_t)axis;
        if (axis < 0) type.dims[i] = dim_fixed(1);
    }
    return ir_reshape(e->g, ir_transpose(e->g, a->x, axes), type);
}

static void drop_label(labelled *a, int axis) {
    a->labels.count--;
    for (int i = axis; i < a->labels.count; i++) a->labels.at[i] = a->labels.at[i + 1];
}

/* Keeps the elements whose positions along two axes are equal, along the first of the two. */
static void take_diagonal(ir_graph *g, labelled *a, int first, int second) {
    ir_value *x = ir_move_axis(g, a->x, second, first + 1);
    ir_dim n = x->type.dims[first];
    ir_type flat = type_with(type_remove(x->type, first), first, dim_mul(g, n, n));
    ir_value *at = ir_mul(g, ir_iota(g, n), ir_dim_value(g, dim_add(g, n, dim_fixed(1))));
    a->x = ir_take(g, ir_reshape(g, x, flat), first, at);
    drop_label(a, second);
}

/* Drops the axes that only stretch, checks the run-time sizes of the others, and takes diagonals.
 */
static void normalise(const contraction *e, labelled *a) {
    ir_type type = a->x->type;
    for (int axis = type.rank - 1; axis >= 0; axis--) {
        if (!dim_is(type.dims[axis], 1) || dim_is(e->sizes[a->labels.at[axis]], 1)) continue;
        type = type_remove(type, axis);
        drop_label(a, axis);
    }
    a->x = ir_refine(e->g, ir_reshape(e->g, a->x, type), type_of(e, a->labels));
    for (int axis = a->labels.count - 1; axis > 0; axis--) {
        int first = place_of(&a->labels, a->labels.at[axis]);
        if (first < axis) take_diagonal(e->g, a, first, axis);
    }
}

/* Sums over the labels that are not in the set. */
static labelled summed(const contraction *e, labelled a, label_set kept) {
    unsigned axes = 0;
    for (int i = 0; i < a.labels.count; i++)
        axes |= (unsigned)!(kept & label_bit(a.labels.at[i])) << i;
    if (!axes) return a;
    label_list rest = among(&a.labels, kept);
    ir_value *sum = ir_reshape(e->g, ir_reduce(e->g, &op_sum, a.x, axes), type_of(e, rest));
    return (labelled){mark_sum(e->g, sum, a.x, axes), rest};
}

/* ---- Two operands */

/* The label of the axis that has a replica's rows of the batch, or -1: see spread.h. */
static int label_of_rows(const labelled *a) {
    ir_mark m = mark_of(a->x);
    return has_rows(m) && m.axis >= 0 ? a->labels.at[m.axis] : -1;
}

/* Merging axes for a product can hide the rows from the marks, but their label still shows them. */
static labelled with_marks(ir_graph *g, labelled y, const labelled *a, const labelled *b) {
    if (!g->observer || ir_failed(g)) return y;
    int rows = label_of_rows(a), other = label_of_rows(b), place = place_of(&y.labels, rows);
    if (rows < 0) return other < 0 ? y : with_marks(g, y, b, a);
    unsigned axis = 1U << mark_of(a->x).axis;
    if (other >= 0 && other != rows)
        y.x = mark_mixing(g, y.x, a->x, axis);
    else
        y.x = place < 0 ? mark_sum(g, y.x, a->x, axis)
                        : marked(g, y.x, (ir_mark){SPREAD_ROWS, (int8_t)place});
    return y;
}

/* The tensor as a batch of matrices. The batch's axes are not merged, since that might take a copy.
 */
static ir_value *as_matrices(const contraction *e, const labelled *a, label_list batch,
                             label_list rows, label_list columns) {
    ir_type type = type_of(e, batch), down = type_of(e, rows), across = type_of(e, columns);
    type = type_insert(type, type.rank, dim_product(e->g, &down, 0, down.rank));
    type = type_insert(type, type.rank, dim_product(e->g, &across, 0, across.rank));
    return ir_reshape(e->g, arranged(e, a, joined(joined(batch, rows), columns)), type);
}

/* A run-time size is taken to be this, when the order of the work is chosen. */
enum { GUESSED_SIZE = 64 };

static double elements_in(const contraction *e, label_set set) {
    double count = 1;
    for (; set; set &= set - 1) {
        ir_dim size = e->sizes[__builtin_ctzll(set)];
        count *= size.of ? GUESSED_SIZE : (double)size.n;
    }
    return count;
}

/* a times b, summed over the labels that are not kept. */
static labelled contracted(const contraction *e, labelled a, labelled b, label_set kept) {
    a = summed(e, a, kept | labels_in(&b.labels));
    b = summed(e, b, kept | labels_in(&a.labels));
    label_set left = labels_in(&a.labels), right = labels_in(&b.labels), shared = left & right;

    /* The side whose labels come first in the result goes first, which may save a transpose. */
    label_list unshared = among(&e->result, left ^ right);
    if (unshared.count && right & label_bit(unshared.at[0])) return contracted(e, b, a, kept);

    label_list rows = among(&a.labels, ~right), columns = among(&b.labels, ~left);
    if (!(shared & ~kept) || left == right) { /* there is no sum, or only dot products */
        labelled y = {.labels = joined(a.labels, columns)};
        ir_value *first = arranged(e, &a, y.labels);
        y.x = ir_mul(e->g, first, arranged(e, &b, y.labels));
        return summed(e, with_marks(e->g, y, &a, &b), kept);
    }

    /* The larger side sets the order of the shared axes, so that only the smaller may be copied. */
    const label_list *larger = elements_in(e, left) < elements_in(e, right) ? &b.labels : &a.labels;
    label_list batch = among(larger, shared & kept), inner = among(larger, shared & ~kept);
    labelled y = {.labels = joined(joined(batch, rows), columns)};
    ir_value *first = as_matrices(e, &a, batch, rows, inner);
    ir_value *product = ir_matmul(e->g, first, as_matrices(e, &b, batch, inner, columns));
    y.x = ir_reshape(e->g, product, type_of(e, y.labels));
    return with_marks(e->g, y, &a, &b);
}

/* ---- The order of the work */

typedef struct candidate {
    int first, second;
    label_set kept;
    bool is_outer; /* the two share no label */
    double growth; /* the elements of the result, less those of the two */
    double work;
} candidate;

static bool is_better(const candidate *p, const candidate *q) {
    if (p->is_outer != q->is_outer) return q->is_outer;
    return p->growth != q->growth ? p->growth < q->growth : p->work < q->work;
}

/* The pair whose contraction shrinks the operands most. Its `first` is -1 if none has few enough
   axes. */
static candidate best_pair(const contraction *e) {
    label_set once = labels_in(&e->result), twice = 0, thrice = 0;
    for (int i = 0; i < e->count; i++) {
        label_set own = labels_in(&e->operands[i].labels);
        thrice |= twice & own;
        twice |= once & own;
        once |= own;
    }
    candidate best = {.first = -1};
    for (int i = 0; i < e->count; i++)
        for (int k = i + 1; k < e->count; k++) {
            label_set a = labels_in(&e->operands[i].labels), b = labels_in(&e->operands[k].labels);
            candidate p = {i, k, (a & b & thrice) | ((a ^ b) & twice), !(a & b)};
            p.growth = elements_in(e, p.kept) - elements_in(e, a) - elements_in(e, b);
            p.work = elements_in(e, a | b);
            bool fits = __builtin_popcountll(p.kept) <= GY_MAX_RANK;
            if (fits && (best.first < 0 || is_better(&p, &best))) best = p;
        }
    return best;
}

static ir_value *evaluate(contraction *e) {
    find_sizes(e);
    for (int i = 0; i < e->count && !ir_failed(e->g); i++) normalise(e, &e->operands[i]);
    while (e->count > 1 && !ir_failed(e->g)) {
        candidate p = best_pair(e);
        if (p.first < 0)
            return ir_fail(e->g, "an intermediate result would have more than %d axes",
                           GY_MAX_RANK);
        e->operands[p.first] = contracted(e, e->operands[p.first], e->operands[p.second], p.kept);
        e->operands[p.second] = e->operands[--e->count];
    }
    if (ir_failed(e->g)) return &e->g->poison;
    labelled y = summed(e, e->operands[0], labels_in(&e->result));
    return arranged(e, &y, e->result);
}

/* ---- The public functions */

/* The tuple's tensors, in one type. On replicas, each has only a share of the batch. So if one
   operand has the batch's rows, and another is a sum or mean over them, the latter is replaced with
   its value over all the replicas. `gy_mul` does the same. */
static labelled *operands_of(call *c, gy_value tuple) {
    int count = c->objects[0]->count;
    object **items = ARENA_NEW(trace_temporary(c->t), object *, count);
    labelled *operands = ARENA_NEW(trace_temporary(c->t), labelled, count);
    const char *subject = c->g->origin.subject;
    for (int i = 0; i < count && !ir_failed(c->g); i++) {
        gy_value x = gy_at(tuple, i);
        for (int k = 0; c->g->observer && k < count; k++)
            x = whole_beside(x, gy_at(tuple, k), false);
        c->g->origin.subject = subject;
        items[i] = handle_object(c->t, x);
        if (items[i]->kind != GY_KIND_TENSOR)
            items[i] = object_tensor(c->t, as_tensor(c->t, items[i]), false);
    }
    promote_all(c->t, items, count);
    for (int i = 0; i < count && !ir_failed(c->g); i++) {
        operands[i].x = items[i]->parts[TENSOR];
        c->weak = items[i]->weak;
        if (operands[i].x->type.dtype != operands->x->type.dtype)
            ir_fail(c->g, "the types of %s and %s differ; convert one with cast",
                    type_name(&operands->x->type).text, type_name(&operands[i].x->type).text);
    }
    return ir_failed(c->g) ? NULL : operands;
}

static gy_value einsum(const char *name, const char *equation, gy_value tuple, bool flattens) {
    call c;
    if (!call_objects(&c, name, &tuple, 1)) return c.failure;
    ir_graph *g = c.g;
    if (is_kind(c.t, c.objects[0], GY_KIND_TUPLE) && !c.objects[0]->count)
        ir_fail(g, "there is no operand");
    if (!equation) ir_fail(g, "the equation is NULL");
    contraction e = {g, ir_failed(g) ? NULL : operands_of(&c, tuple), c.objects[0]->count};
    if (!e.operands) return handle_new(c.t, NULL);

    /* A sum of products of bools is true where any product is. */
    gy_dtype dtype = e.operands->x->type.dtype;
    for (int i = 0; i < e.count; i++) {
        ir_value *x = ir_cast(g, e.operands[i].x, dtype == GY_BOOL ? GY_F64 : dtype);
        if (flattens)
            x = ir_reshape(
                g, x, (ir_type){.rank = 1, .dims = {dim_product(g, &x->type, 0, x->type.rank)}});
        e.operands[i].x = x;
    }
    e.result = equation_read(g, equation, e.operands, e.count);
    return call_result(&c, ir_failed(g) ? &g->poison : ir_cast(g, evaluate(&e), dtype));
}

gy_value gy_einsum(const char *equation, gy_value tuple) {
    return einsum("einsum", equation, tuple, false);
}

gy_value gy_outer(gy_value a, gy_value b) {
    call c;
    if (!call_tensors(&c, "outer", VALUES(a, b))) return c.failure;
    return einsum("outer", "i,j", GY_TUPLE(c.t, a, b), true);
}
