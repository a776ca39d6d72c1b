/* The ports through which a step reaches the host, and the payloads of the ops that use them. A
   payload names a port, but never its owner. Eager traces and back ends share the code here, so a
   step means the same in both. */
#ifndef GYRE_OPS_PORTS_H
#define GYRE_OPS_PORTS_H

#include <stdatomic.h>

#include "base/growable.h"
#include "gyre/replicas.h"

/* Gives batches to steps. A step reads ahead of the feed's position, which only `advance` moves.
   Reading may wait, but not once `cancel`, which may be NULL, is set; it then clears the flag. */
typedef struct feed {
    /* Tells whether `take` would find a batch. */
    bool (*peek)(struct feed *f, atomic_bool *cancel, bool *found, error *e);

    /* Is false at the end, without setting `e`. The data lasts until the step ends, or until it
       takes another batch for the same `place`. */
    bool (*take)(struct feed *f, int place, atomic_bool *cancel, gy_tensor *tensors, error *e);

    /* Moves past what the step has taken, or else puts it back. This is harmless between steps. */
    void (*advance)(struct feed *f, bool committed);

    /* Between steps: gives the batch that lies so many beyond the position, as `take` would, and
       keeps it until it is taken. A failure is kept too. `tensors` may be NULL, and so may this
       function. */
    bool (*foresee)(struct feed *f, int64_t index, atomic_bool *cancel, gy_tensor *tensors,
                    error *e);

    int64_t weight;  /* of the latest batch; at 0 the step runs only for the sake of its update */
    bool only_moves; /* it does nothing on which the floating-point mode has a bearing */
    bool is_live;    /* a batch may depend on the steps before it, so none is to be read early */
} feed;

typedef VEC(feed *) feed_vec;

/* The result of the last whole step. The next one is written beside it, so that a commit has only
   to switch between the two, and cannot fail. Set `allocator`, and zero the rest. */
typedef struct step_result {
    const gy_allocator *allocator;
    growable blocks[2]; /* each has fields without paths, and then their data */
    int last;
    bool has_next;
} step_result;

static inline gy_field *result_fields(const step_result *r) {
    return (gy_field *)(void *)r->blocks[r->last].data;
}

/* Copies the tensors, which become the result if their step commits. */
bool result_offer(step_result *r, const gy_tensor *tensors, int count, error *e);
void result_free(step_result *r);

static inline void result_end_step(step_result *r, bool committed) {
    if (r->has_next && committed) r->last = !r->last;
    r->has_next = false;
}

typedef struct host_ports {
    feed_vec feeds;
    step_result *result;        /* NULL for a program that keeps none */
    const gy_replica *exchange; /* through which it meets the others; NULL if there are none */
    atomic_bool *cancel;
} host_ports;

/* Its place among the feeds, or -1. */
static inline int ports_find_feed(const host_ports *ports, const feed *wanted) {
    for (int i = 0; i < ports->feeds.count; i++)
        if (ports->feeds.at[i] == wanted) return i;
    return -1;
}

/* Ends a step for the feeds and the result. */
static inline void ports_end_step(const host_ports *ports, bool committed) {
    for (int i = 0; i < ports->feeds.count; i++)
        ports->feeds.at[i]->advance(ports->feeds.at[i], committed);
    if (ports->result) result_end_step(ports->result, committed);
}

/* ---- Tensors that come in */

typedef struct host_tensor {
    gy_dtype dtype;
    gy_shape shape;  /* GY_ANY for a size that may differ between calls */
    gy_shape bounds; /* as in gy_input_options */
} host_tensor;

static inline int64_t source_bound(const host_tensor *t, int axis) {
    return axis < t->bounds.rank && t->bounds.dims[axis] > 0 ? t->bounds.dims[axis] : INT64_MAX;
}

static inline bool source_fits(const host_tensor *t, const gy_tensor *x) {
    for (int i = 0; i < t->shape.rank; i++) {
        int64_t size = x->shape.dims[i];
        if (t->shape.dims[i] == GY_ANY ? size < 0 || size > source_bound(t, i)
                                       : size != t->shape.dims[i])
            return false;
    }
    return true;
}

/* Sets the error for a tensor that does not fit, and is false. */
bool source_refuse(const host_tensor *t, const gy_tensor *x, error *e);

/* Fills in the shape and data of each result. The data lasts until the same exchange runs again. */
typedef bool (*exchange_fn)(void *site, const gy_replica *self, const gy_tensor *operands,
                            gy_tensor *results, error *e);

typedef enum source_kind {
    SOURCE_INPUT,
    SOURCE_STEP_BATCH, /* the end of its feed ends the call in good order */
    SOURCE_BATCH,      /* here the end is a failure */
    SOURCE_HAS_BATCH,
    SOURCE_RESULT, /* of the last whole step */

    /* The rest are exchanges. The first is refused where replicas might not all come to it, which
       is under a branch or a loop that depends on an input, a batch or a draw. */
    SOURCE_COLLECTIVE,
    SOURCE_UNCHECKED, /* a collective that leaves this to be found out at run time */
    SOURCE_OWN,       /* it tells each replica something else, and waits for no other */
} source_kind;

/* `op_input` and `op_source` give an i64 for each GY_ANY in these shapes, and then the tensors. */
typedef struct host_source {
    source_kind kind;
    const char *name; /* of an input */
    int feed, place;
    exchange_fn exchange; /* it sees the node's operands; NULL for any other kind */
    void *site;
    int count;
    host_tensor tensors[];
} host_source;

static inline bool source_is_collective(const host_source *s) {
    return s->kind == SOURCE_COLLECTIVE || s->kind == SOURCE_UNCHECKED;
}

/* Does any source but an input. Its operands follow the room for its results in `tensors`. At the
   end of a SOURCE_STEP_BATCH, it is false without setting `e`. */
bool ports_receive(const host_ports *ports, const host_source *s, gy_tensor *tensors, error *e);

/* ---- Tensors that go out */

/* Also that of `op_output`, which names the results of a program and has no function. */
typedef struct host_callback {
    gy_status (*fn)(void *user, const gy_field *fields, int64_t count);
    void *user;
    const char *shown_as; /* in the message of a step that fails; NULL for the library's own */
    int feed;             /* whose batch it is about, or -1 */
    int count;
    const char *paths[];
} host_callback;

/* Whether a call about that feed's batch is to be made in this step. */
static inline bool ports_want_call(const host_ports *ports, int about) {
    return about < 0 || ports->feeds.at[about]->weight > 0;
}

/* Puts a host call's own status in `e`, unless it is GY_OK. */
bool host_call_succeeded(gy_status status, error *e);

/* `tensor_bytes` for a tensor that exists, whose size therefore cannot overflow. */
static inline size_t bytes_in_memory(const gy_tensor *x) {
    size_t bytes = (size_t)gy_dtype_size(x->dtype);
    for (int64_t axis = 0; axis < x->shape.rank; axis++) bytes *= (size_t)x->shape.dims[axis];
    return bytes;
}

/* Copies are kept as fields, followed at the next aligned address by the data of each. This gives
   the bytes of that data, with their alignment. */
int64_t copies_size(const gy_tensor *tensors, int count);

/* Leaves the paths as they are. */
void copies_make(gy_field *fields, char *data, const gy_tensor *tensors, int count);

/* Stores each operand in its variable, and ends the step. */
typedef struct commit_targets {
    exchange_fn vote; /* if not NULL, the last thing that can fail; it has no site and no tensors */
    bool is_step;     /* it ends a trip of the step loop */
    int count;
    struct gy_var *vars[];
} commit_targets;

#endif
