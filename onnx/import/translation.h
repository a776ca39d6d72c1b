/* Translates graphs into a trace.

   An error sticks to a trace, yet some things show only when tracing fails: that a branch cannot
   take these sizes, or that a loop's state grows. So a model with control flow is first rehearsed,
   in traces that are thrown away. Each failure that an If or a Loop can mend becomes a lesson for
   the next attempt, and the user's trace gets the benefit of them all.

   A node is translated in one of three ways. If all its operands are known, it is computed at once
   (folding.h). If they are shapes, or computed from shapes, it is followed entry by entry
   (entries.h). Any other node is traced. */
#ifndef GYRE_ONNX_IMPORT_TRANSLATION_H
#define GYRE_ONNX_IMPORT_TRANSLATION_H

#include "import/model.h"
#include "import/op.h"
#include "import/value.h"
#include "import/workshop.h"

/* Whether a Loop's body can end it before its count of trips. It only moves down this list. */
typedef enum stopping { NOT_SEEN_YET, NEVER_STOPS, MAY_STOP } stopping;

/* What is known about one If or Loop, at one place in the tree of calls. */
typedef struct lesson {
    struct lesson *next;
    uint64_t place;

    const char *objection; /* why a branch cannot be traced, or NULL */
    int branch;
    int64_t era;       /* an objection holds only for the shapes of its time */
    gy_shape *fillers; /* for each output, the shape that a placeholder gets; or rank 0 */

    unsigned *varying; /* for each value of a loop's state, the axes whose sizes change */
    gy_dtype *stacked; /* the types of the values that it stacks */
    bool needs_arrays; /* for outputs that a scan cannot stack */
    stopping stopping;
} lesson;

/* What lasts through all attempts. */
typedef struct session {
    gy_onnx *model;
    ledger ledger;
    workshop workshop;
    int64_t maximum_trips;
    int64_t threads;  /* on which the user's program will run */
    lesson **lessons; /* a list for each slot, that of the step's first output */
    int64_t era;      /* rises with each lesson that changes a loop's shapes */
    int64_t steps_left;
    bool has_placeholders;
    bool is_pressed; /* half of the steps are spent */
} session;

/* One attempt. */
typedef struct translation {
    session *session;
    gy_trace *t;
    bool is_rehearsal;
    bool has_learned; /* so it must be repeated, and a later failure in it means nothing */
    ledger ledger;
    value *slots;
    int64_t folded_bytes;
} translation;

/* A step that is being translated. */
struct node {
    translation *translation;
    gy_trace *t; /* the translation's, or an eager one while constants are folded */
    const step *step;
    const node *caller; /* of the function that it is in, or NULL */
    uint64_t place;
    value *slots;
    const int *inputs, *outputs;
    int64_t input_count, output_count;
    onnx_type type; /* an op may set it: with OWN_TYPE for its result, and else for those after the
                       first */
};

static inline bool has_failed(const node *n) { return *gy_trace_message(n->t) != '\0'; }

/* Fails the trace if a ledger has run out. False if it has failed for any reason. */
bool check_memory(const node *n);

/* The values for the graph's inputs must be in their slots. `owner` is the node whose body, branch
   or function it is; for the model's own graph it has no step. */
void translate_graph(const node *owner, const graph *g);

/* The same for a branch of an If, whose outputs may still be placeholders. */
void translate_branch(const node *owner, const graph *g);

/* Only by tracing, in the node's trace. */
void trace_node(node *n);

/* The handle of a tensor, an array, or None. A sequence becomes an array. */
gy_value handle_of(const node *n, value *v);

/* The handles of a sequence's items. */
gy_value tuple_of_items(const node *n, const value *sequence);

/* A weight's variable, or the constant. */
value stored_value(const node *n, const stored *s);

/* The node's lesson, which is blank at first; or NULL after failing. */
lesson *lesson_of(const node *n);

/* Whether this is a rehearsal that has failed for a reason that a lesson might mend, and that
   nothing further inside has taken up. If so, the caller must learn one. */
bool take_up_failure(const node *n);

#endif
