/* Flattens nests of objects into their leaves, and builds them again. */
#ifndef GYRE_TRACE_TREE_H
#define GYRE_TRACE_TREE_H

#include "ir/op.h"
#include "trace/object.h"

/* The vectors below last until the scope ends or the user's code runs in it. */
object_vec tree_leaves(gy_trace *t, object *nest);
object *tree_fill(gy_trace *t, object *like, object *const *leaves);
const char *tree_path(gy_trace *t, const object *nest, int64_t leaf);

/* The nest with an alias of each float part. */
object *tree_alias(gy_trace *t, object *nest, const op_def *op);

/* A nest as the host sees it: see `gy_run_outputs`. */
typedef struct fields {
    VEC(ir_value *) values;
    VEC(const char *) paths;
} fields;

fields tree_fields(gy_trace *t, object *nest);

#endif
