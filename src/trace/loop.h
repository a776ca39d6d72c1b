/* Every public loop is one `loop_spec`, which is either traced into a node or run trip by trip. */
#ifndef GYRE_TRACE_LOOP_H
#define GYRE_TRACE_LOOP_H

#include "trace/bindings.h"
#include "trace/object.h"

typedef struct loop_spec {
    gy_trace *t;
    gy_fn condition, body;
    void *user;
    bool takes_state, takes_x, gives_y; /* a body that takes or gives two things has a pair */

    object *state, *xs;
    unsigned *varying; /* for each leaf of the state, the axes of part 0 that may change size */
    ir_value *limit;   /* a size, or NULL */
    bool reverse, is_vmap;
    ir_value *first_step; /* of the step loop */
    int64_t gradient_memory;
} loop_spec;

typedef struct trip_result {
    object_vec state; /* leaves */
    object *y;
} trip_result;

/* Calls the condition, and returns its answer. This and the next two are in loop.c, and work in the
   current scope. */

ir_value *loop_ask(const loop_spec *l, object *state, ir_value *trip);

/* Calls the body, and checks that what it gives nests like the state. */
trip_result loop_trip(const loop_spec *l, object *state, object *x);

/* Checks a leaf's kind, type and fixed sizes against its next value, and converts literals. */
bool loop_settle(const loop_spec *l, int leaf, object **now, object **next);

/* The first traces the loop into a node, and the second runs it eagerly. Both return (state,
   ys). */
object *loop_record(loop_spec *l);
object *loop_perform(loop_spec *l);

/* The stacks of body(x) for each x of the nest `xs`, as a loop that is marked as a vmap. */
object *loop_over_rows(gy_trace *t, gy_fn body, object *xs, void *user);

/* In ragged.c: withdraws the lengths of a traced loop whose body does not keep its rows apart. */
void loop_check_lengths(gy_trace *t, ir_control *loop, const binding_vec *assigned);

#endif
