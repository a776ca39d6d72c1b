/* The objects, values and callbacks that one call needs. Each is made when it is first asked for.
 */
#ifndef GYRE_TESTS_MISUSE_WORLD_H
#define GYRE_TESTS_MISUSE_WORLD_H

#include "support/allocator.h"
#include "support/functions.h"

/* The opaque types, with "A_" for "gy_". */
typedef enum kind {
    A_CONTEXT,
    A_TRACE,
    A_VAR,
    A_PROGRAM,
    A_RUN,
    A_FILE,
    A_DATASET,
    A_ITERATOR,
    A_CHECKPOINT,
    A_OPTIMIZER,
    A_TRAINER,
    A_EVALUATOR,
    A_CONTROLLER,
    A_BEST,
    A_MODEL,
    A_WEIGHTS,
    A_SUMMARY_WRITER,
    A_KEPT,
    A_PUBLISHER,
    KINDS
} kind;

typedef struct world {
    bool eager;
    counting_allocator memory;
    gy_allocator allocator; /* refuses what is large */
    int releases_due;
    bool was_traced; /* whether the mode has mattered */
} world;

extern world now;

#define ALLOCATOR now.allocator.allocate, now.allocator.deallocate, now.allocator.user
#define ARRAY_FILE "../array.idx"

void world_begin(bool eager);

/* Puts each object to its use, and differentiates and computes the value, if it is one. */
void world_use(gy_value result);
void world_end(void);

/* Whether the trace of either context has failed. */
bool world_trace_failed(void);

/* Takes the latest message from each context, and gives one that is not "", if there is one. */
const char *world_take_message(void);

void *the(kind k);

/* Another, of another context. */
void *foreign(kind k);

/* For an object that the call has freed. */
void disown(const void *object);

/* Where a function can put a new one, which the world then owns. */
void *place_for(kind k);

gy_controller *a_watcher(void);
gy_weights *entered_weights(void);
const char *saved_checkpoint(void);
int64_t checkpoint_size(void);

/* They come from variables, so that the compiler cannot fold them. */
gy_value ones(gy_dtype dtype, gy_shape shape);
gy_value matrix(void);
gy_value an_array(void);
gy_value some_slices(void);

/* It must be called once for each time that it is asked for. */
gy_release_fn counted_release(void);

gy_value never(gy_trace *t, gy_value in, void *user);
gy_value first_item(gy_trace *t, gy_value in, void *user);
gy_value sum_squares(gy_trace *t, gy_value in, void *user);
gy_value weigh(gy_trace *t, gy_value in, void *user);
gy_value decode_once(gy_trace *t, gy_value in, void *user);
gy_status ignore_graph(const gy_graph *graph, void *user);
gy_status ignore_fields(void *user, const gy_field *fields, int64_t count);
gy_status give_element(void *user, void **state, int64_t pass, int64_t index, gy_tensor *out);
gy_status make_input(gy_context *context, const gy_input_context *input, void *user,
                     gy_dataset **out);
gy_status use_replica(gy_context *replica, void *user);

#endif
