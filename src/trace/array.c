/* Implements TensorArrays. An array is an IR list, its number of slots, and what the trace knows of
   its elements' shape. No array ever changes: a write makes a new one. */
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/object.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

/* An array being read or changed. */
typedef struct array {
    call c;
    object state;
    ir_value *indices, *elements; /* of a whole-array op; the former may be NULL for 0, 1, ... */
    ir_type type;                 /* of the elements being read */
} array;

gy_value gy_array(gy_trace *t, gy_dtype dtype, int64_t slots, const gy_array_options *options) {
    call c;
    gy_array_options o;
    if (!call_on(&c, "array", t) || !call_options(&c, &o, sizeof o, options) ||
        !call_switch(&c, o.infer_shape, "infer_shape"))
        return handle_new(t, NULL);
    element_info e = {.dynamic_size = o.dynamic_size,
                      .infer_shape = o.infer_shape != GY_OFF,
                      .ranked = o.element_shape != NULL};
    e.type = as_type(t, dtype, e.ranked ? *o.element_shape : GY_SCALAR, &e.open);
    object made = {.kind = GY_KIND_ARRAY, .element = e};
    made.parts[ARRAY_LIST] = ir_zeros(c.g, type_list_of(&e.type));
    made.parts[ARRAY_SIZE] = ir_dim_value(c.g, as_size(t, slots));
    return handle_new(t, object_leaf(t, made));
}

static bool begin(array *a, const char *name, const gy_value *xs, int count) {
    *a = (array){0};
    if (!call_objects(&a->c, name, xs, count)) return false;
    a->state = *a->c.objects[0];
    if (is_kind(a->c.t, &a->state, GY_KIND_ARRAY)) return true;
    a->c.failure = handle_new(a->c.t, NULL);
    return false;
}

static ir_dim slot_count(const array *a) { return ir_dim_of(a->state.parts[ARRAY_SIZE]); }

gy_value gy_array_size(gy_value array_value) {
    array a;
    if (!begin(&a, "array_size", &array_value, 1)) return a.c.failure;
    return gy_dim_value(a.c.t, size_token(a.c.t, slot_count(&a)));
}

static ir_value *index_vector(array *a) {
    ir_value *indices = as_indices(a->c.t, a->c.objects[1], "the indices");
    if (indices->type.rank == 1) return indices;
    return ir_fail(a->c.g, "the indices must be a vector, not %s", type_name(&indices->type).text);
}

static ir_value *slot_at(ir_graph *g, const array *a, ir_value *position) {
    return a->indices ? ir_entry_at(g, a->indices, position) : position;
}

/* ---- Reading */

/* The type of the element in a slot, of which `count` will be read. */
static ir_type element_type(array *a, ir_value *slot, ir_dim count) {
    ir_graph *g = a->c.g;
    const element_info *e = &a->state.element;
    ir_value *elements = a->state.parts[ARRAY_LIST];
    if (!e->ranked)
        ir_fail(g, "the elements' shape is unknown: give element_shape, or write one first");
    if (e->open) {
        ir_value *none = ir_equal(g, ir_dim_value(g, count), ir_int(g, 0));
        ir_check(
            g, ir_maximum(g, none, ir_list_has_tensor(g, elements)), GY_INVALID,
            located(
                a->c.t,
                "array: the elements' shape is unknown: give element_shape, or write one first"));
    }
    ir_type type = e->type;
    for (int i = 0; i < type.rank; i++)
        if (e->open >> i & 1) type.dims[i] = ir_list_size(g, elements, slot, i);
    return type;
}

gy_value gy_array_read(gy_value array_value, gy_value index) {
    array a;
    if (!begin(&a, "array_read", VALUES(array_value, index))) return a.c.failure;
    ir_value *slot = as_integer(a.c.t, a.c.objects[1], "the index");
    ir_check_index(a.c.g, slot, a.state.parts[ARRAY_SIZE], a.c.g->origin.subject);
    ir_type type = element_type(&a, slot, dim_fixed(1));
    return call_result(&a.c, ir_list_get(a.c.g, a.state.parts[ARRAY_LIST], slot, type));
}

static ir_value *read_one(ir_graph *g, ir_value *position, ir_value *state, void *user) {
    (void)state;
    const array *a = user;
    ir_value *slot = slot_at(g, a, position);
    if (a->indices) ir_check_index(g, slot, a->state.parts[ARRAY_SIZE], g->origin.subject);
    return ir_list_get(g, a->state.parts[ARRAY_LIST], slot, a->type);
}

static gy_value read_all(array *a, ir_dim count) {
    ir_graph *g = a->c.g;
    ir_value *sample = ir_int(g, 0); /* any slot that will be read, if one will */
    if (a->indices && a->state.element.open)
        sample = ir_maximum(g, sample, ir_reduce_all(g, &op_reduce_max, a->indices));
    a->type = element_type(a, sample, count);
    return call_result(&a->c, ir_tabulate(g, count, a->type, read_one, a));
}

gy_value gy_array_gather(gy_value array_value, gy_value indices) {
    array a;
    if (!begin(&a, "array_gather", VALUES(array_value, indices))) return a.c.failure;
    a.indices = index_vector(&a);
    return read_all(&a, a.indices->type.dims[0]);
}

gy_value gy_array_stack(gy_value array_value) {
    array a;
    return begin(&a, "array_stack", &array_value, 1) ? read_all(&a, slot_count(&a)) : a.c.failure;
}

gy_value gy_array_concat(gy_value array_value) {
    array a;
    if (!begin(&a, "array_concat", &array_value, 1)) return a.c.failure;
    ir_graph *g = a.c.g;
    ir_dim count = slot_count(&a);
    a.type = element_type(&a, ir_int(g, 0), count);
    if (!a.type.rank) ir_fail(g, "scalars have no axis to be joined along; stack them");
    if (a.state.element.open & 1)
        return call_result(&a.c, ir_list_concat(g, a.state.parts[ARRAY_LIST], count, a.type));
    ir_type joined = type_with(a.type, 0, dim_mul(g, count, a.type.dims[0]));
    return call_result(&a.c, ir_reshape(g, ir_tabulate(g, count, a.type, read_one, &a), joined));
}

/* ---- Writing */

/* Checks what is being written against what is known of the elements, and records what it shows of
   their shape. The first `outer` axes of it count elements. */
static ir_value *fit(array *a, object *given, int outer) {
    gy_trace *t = a->c.t;
    element_info *e = &a->state.element;
    object model = {.kind = GY_KIND_TENSOR, .parts = {a->state.parts[ARRAY_LIST]}};
    ir_value *x = as_tensor(t, adapt(t, given, &model));
    if (x->type.rank < outer)
        return ir_fail(t->g, "a scalar has no first axis to take elements from");
    ir_type own = outer ? type_remove(x->type, 0) : x->type;
    if (!e->ranked) {
        e->type.rank = own.rank;
        e->open = (1U << own.rank) - 1;
    }
    for (int i = 0; i < e->type.rank; i++)
        if (e->open >> i & 1) e->type.dims[i] = own.dims[i];
    if (own.dtype != e->type.dtype || types_conflict(&own, &e->type))
        return ir_fail(t->g, "an element of %s is incompatible with %s", type_name(&own).text,
                       object_name(a->c.objects[0]).text);
    if (e->infer_shape) e->open = 0;
    e->ranked = e->written = true;
    return ir_refine(t->g, x, outer ? type_insert(e->type, 0, x->type.dims[0]) : e->type);
}

/* Checks the slots from `low` to `high`, or grows to hold them. There are none if high < low. */
static void make_room(array *a, ir_value *low, ir_value *high) {
    ir_graph *g = a->c.g;
    ir_value **size = &a->state.parts[ARRAY_SIZE], *zero = ir_int(g, 0);
    if (a->state.element.dynamic_size) *size = ir_maximum(g, *size, ir_add(g, high, ir_int(g, 1)));
    if (low == high) {
        ir_check_index(g, low, *size, g->origin.subject);
        return;
    }
    ir_value *none = ir_less(g, high, low), *worst = ir_where(g, ir_less(g, low, zero), low, high);
    ir_check_index(g, ir_where(g, none, zero, worst), ir_where(g, none, ir_int(g, 1), *size),
                   g->origin.subject);
}

gy_value gy_array_write(gy_value array_value, gy_value index, gy_value element) {
    array a;
    if (!begin(&a, "array_write", VALUES(array_value, index, element))) return a.c.failure;
    ir_value *slot = as_integer(a.c.t, a.c.objects[1], "the index"),
             *x = fit(&a, a.c.objects[2], 0);
    make_room(&a, slot, slot);
    ir_value **elements = &a.state.parts[ARRAY_LIST];
    *elements = ir_list_set(a.c.g, *elements, slot, x, a.state.element.infer_shape);
    return handle_new(a.c.t, object_leaf(a.c.t, a.state));
}

static ir_value *write_one(ir_graph *g, ir_value *position, ir_value *elements, void *user) {
    const array *a = user;
    ir_value *slot = slot_at(g, a, position);
    return ir_list_set(g, elements, slot, ir_entry_at(g, a->elements, position),
                       a->state.element.infer_shape);
}

static gy_value write_all(array *a) {
    ir_value **elements = &a->state.parts[ARRAY_LIST];
    *elements = ir_repeat(a->c.g, a->elements->type.dims[0], *elements, write_one, a);
    return handle_new(a->c.t, object_leaf(a->c.t, a->state));
}

gy_value gy_array_scatter(gy_value array_value, gy_value indices, gy_value elements) {
    array a;
    if (!begin(&a, "array_scatter", VALUES(array_value, indices, elements))) return a.c.failure;
    ir_graph *g = a.c.g;
    a.indices = index_vector(&a);
    a.elements = fit(&a, a.c.objects[2], 1);
    a.elements = ir_refine(g, a.elements, type_with(a.elements->type, 0, a.indices->type.dims[0]));
    ir_value *low = ir_reduce_all(g, &op_reduce_min, a.indices);
    make_room(&a, low, ir_reduce_all(g, &op_reduce_max, a.indices));
    return write_all(&a);
}

gy_value gy_array_unstack(gy_value array_value, gy_value elements) {
    array a;
    if (!begin(&a, "array_unstack", VALUES(array_value, elements))) return a.c.failure;
    ir_graph *g = a.c.g;
    a.elements = fit(&a, a.c.objects[1], 1);
    ir_value *last = ir_sub(g, ir_dim_value(g, a.elements->type.dims[0]), ir_int(g, 1));
    make_room(&a, ir_int(g, 0), last);
    return write_all(&a);
}
