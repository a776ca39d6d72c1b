/* An object is what a handle names: a tensor, an array, slices, a variable's reference, or a tuple
   or dict of other objects. Its leaves hold IR values. Objects count their references. */
#ifndef GYRE_TRACE_OBJECT_H
#define GYRE_TRACE_OBJECT_H

#include "gyre/variable.h"
#include "ir/ir.h"

/* An object's parts, by kind. Slices may lack their rows. */
enum {
    TENSOR = 0,
    ARRAY_LIST = 0,
    ARRAY_SIZE = 1,
    SLICES_VALUES = 0,
    SLICES_INDICES,
    SLICES_ROWS,
    PARTS
};

/* What is known of an array's elements while tracing. */
typedef struct element_info {
    bool dynamic_size, infer_shape;
    bool written; /* perhaps */
    bool ranked;
    unsigned open; /* the axes whose size in `type` means nothing */
    ir_type type;
} element_info;

typedef struct object object;

typedef struct item {
    const char *key; /* NULL in a tuple */
    object *value;
} item;

/* Never changes once it is made. */
struct object {
    int64_t references;
    object *next;
    gy_kind kind;
    bool weak; /* a literal */
    ir_value *parts[PARTS];
    gy_var *var;
    element_info element;
    int count, height;
    int64_t leaf_count, hollow_count; /* the latter of empty tuples and dicts, which cost as much */
    item *items;
};

typedef VEC(object *) object_vec;

static inline bool object_is_nest(const object *o) {
    return o->kind == GY_KIND_TUPLE || o->kind == GY_KIND_DICT;
}

/* These return `&t->poison` on failure. A leaf is a copy of `like`; a nest copies `items`. */
object *object_leaf(gy_trace *t, object like);
object *object_tensor(gy_trace *t, ir_value *x, bool weak);
object *object_nest(gy_trace *t, gy_kind kind, const item *items, int64_t count);
object *object_tuple(gy_trace *t, object *const *values, int count);

#define OBJECT_TUPLE(t, ...)                                                                       \
    object_tuple(t, (object *[]){__VA_ARGS__}, (int)GY_COUNT(object *, __VA_ARGS__))

object *object_retain(object *o);
void object_release(gy_trace *t, object *o);

/* Has the current scope hold an object, in exchange for the caller's reference. */
object *object_adopt(gy_trace *t, object *o);

/* "a tuple of 2", "f32[3]" and so on, for messages. */
type_text object_name(const object *o);

#endif
