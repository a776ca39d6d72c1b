/* Makes objects, and counts the references to them. The current scope holds the first reference to
   each new object, through the trace's list of fresh ones. */
#include "trace/object.h"

#include <stdio.h>

#include "ir/eager.h"
#include "trace/tracer.h"

/* Trees are walked by recursion, which limits their height. They may share subtrees, so a small one
   could have any number of leaves if that were not limited too. */
enum { MAX_HEIGHT = 64, MAX_LEAVES = 1 << 24 };

static object *allocate(gy_trace *t, const object *like, int64_t count) {
    if (trace_failed(t)) return NULL;
    size_t size = sizeof(object) + (size_t)count * sizeof(item);
    object *o = memory_new_small(&t->context->allocator, size, &t->g->error);
    if (!o) return NULL;
    *o = *like;
    o->references = 1;
    o->items = (item *)(o + 1);
    o->next = t->fresh;
    return t->fresh = o;
}

object *object_leaf(gy_trace *t, object like) {
    if (like.kind == GY_KIND_NONE) return &t->none;
    like.leaf_count = 1;
    object *o = allocate(t, &like, 0);
    if (!o) return &t->poison;
    for (int i = 0; i < PARTS; i++) ir_retain(t->g, o->parts[i]);
    return o;
}

object *object_tensor(gy_trace *t, ir_value *x, bool weak) {
    weak = weak && (x->type.dtype == GY_F64 || x->type.dtype == GY_I64);
    return object_leaf(t, (object){.kind = GY_KIND_TENSOR, .weak = weak, .parts = {x}});
}

object *object_nest(gy_trace *t, gy_kind kind, const item *items, int64_t count) {
    if (trace_failed(t)) return &t->poison;
    object like = {.kind = kind, .count = (int)count, .height = 1, .hollow_count = count == 0};
    for (int64_t i = 0; i < count; i++) {
        like.height = (int)size_max(like.height, items[i].value->height + 1);
        like.leaf_count += size_max(items[i].value->leaf_count, 0);
        like.hollow_count += items[i].value->hollow_count;
    }
    if (like.height > MAX_HEIGHT) ir_fail(t->g, "a nest is at most %d deep", MAX_HEIGHT);
    if (like.leaf_count + like.hollow_count > MAX_LEAVES)
        ir_fail(t->g, "a nest has at most %d leaves", MAX_LEAVES);
    object *o = allocate(t, &like, count);
    if (!o) return &t->poison;
    for (int i = 0; i < count; i++)
        o->items[i] = (item){items[i].key, object_retain(items[i].value)};
    return o;
}

object *object_tuple(gy_trace *t, object *const *values, int count) {
    item few[4], *items = count <= 4 ? few : ARENA_NEW(trace_temporary(t), item, count);
    if (trace_failed(t)) return &t->poison;
    for (int i = 0; i < count; i++) items[i] = (item){NULL, values[i]};
    return object_nest(t, GY_KIND_TUPLE, items, count);
}

object *object_retain(object *o) {
    o->references++;
    return o;
}

void object_release(gy_trace *t, object *o) {
    if (!o || --o->references) return;
    for (int i = 0; i < o->count; i++) object_release(t, o->items[i].value);
    for (int i = 0; i < PARTS; i++) ir_release(t->g, o->parts[i]);
    memory_free(&t->context->allocator, o);
}

/* An object is on the list of fresh ones at most once, so a copy goes there. */
object *object_adopt(gy_trace *t, object *o) {
    object *copy =
        object_is_nest(o) ? object_nest(t, o->kind, o->items, o->count) : object_leaf(t, *o);
    object_release(t, o);
    return copy;
}

type_text object_name(const object *o) {
    type_text name, part = o->parts[0] ? type_name(&o->parts[0]->type) : (type_text){{0}};
    char *text = name.text;
    const size_t size = sizeof name.text;
    switch (o->kind) {
    case GY_KIND_TENSOR:
        (void)snprintf(text, size, "%s%.150s", o->weak ? "a literal " : "", part.text);
        break;
    case GY_KIND_TUPLE: (void)snprintf(text, size, "a tuple of %d", o->count); break;
    case GY_KIND_DICT: (void)snprintf(text, size, "a dict of %d", o->count); break;
    case GY_KIND_ARRAY:
        (void)snprintf(text, size, "an array of %.150s",
                       o->element.ranked ? type_name(&o->element.type).text
                                         : gy_dtype_name(o->element.type.dtype));
        break;
    case GY_KIND_SLICES:
        (void)snprintf(text, size, "slices of %.120s with %s indices%s", part.text,
                       gy_dtype_name(o->parts[SLICES_INDICES]->type.dtype),
                       o->parts[SLICES_ROWS] ? "" : " and no rows");
        break;
    case GY_KIND_VARIABLE:
        (void)snprintf(text, size, "a reference to \"%.150s\"", o->var->name);
        break;
    default: (void)snprintf(text, size, "None");
    }
    return name;
}
