/* A trace's insides. A handle names an object; an object is a tree whose leaves hold IR values.

   Each callback runs in a scope. A scope owns the handles, objects and eager nodes made in it, and
   drops them when it ends; so code in this folder holds plain pointers, and retains only what must
   outlast the scope that made it. */
#ifndef GYRE_TRACE_TRACER_H
#define GYRE_TRACE_TRACER_H

#include "gyre/gyre.h"
#include "ir/eager.h"
#include "ops/ops.h"
#include "trace/keeper.h"
#include "trace/settings.h"
#include "variables/draws.h"
#include "variables/variable.h"

/* ---- object.c */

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

/* ---- tree.c */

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

/* ---- match.c: two nests that must agree */

typedef struct match {
    gy_trace *t;
    const object *nest;         /* either one, for paths */
    const char *first, *second; /* what each is to the user */
} match;

/* If `strict`, tuples differ from dicts, and keys count. */
bool match_structure(const match *m, const object *a, const object *b, bool strict);

/* Fails with the leaf's position and path, both sides, and `hint`. Returns false. */
bool match_fail(const match *m, int leaf, const object *a, const object *b, const char *hint);

/* Checks that two leaves have one kind, type and rank, after converting literals, and with
   `widen` the indices of slices. */
bool match_leaves(const match *m, int leaf, object **a, object **b, bool widen);

/* What holds of an array that is one of the two, outside `region`, which may be NULL. */
element_info element_merge(element_info a, element_info b, const ir_region *region);

/* ---- scope.c */

/* Of callbacks, which recurse, and of the user's scopes, each of which keeps its whole path. */
enum { MAX_NESTING = 200 };

/* A variable in a scope. Its data and its gradient go different ways: see variables.c. */
typedef struct binding {
    gy_var *var;
    ir_value *entry, *current; /* the data, as the scope began and now */
    ir_value *anchor;          /* what stands for the variable in a gradient */
    ir_value *read;            /* `current` as the user gets it; NULL until it is asked for */
    bool assigned;
    void *home;       /* in an eager trace, the memory that it was loaded from */
    uint64_t version; /* of the variable when it was loaded */
} binding;

typedef VEC(binding *) binding_vec;

typedef struct scope {
    struct scope *outer;
    ir_region *region;
    int64_t stamp;
    int depth;
    ir_value *trip; /* NULL outside loops */
    bool is_step;   /* loads its variables, as the top scope does */
    bool in_loop;   /* other than the step loop */
    bool is_rule;   /* of a custom gradient */
    int numbers;    /* that a survey was asked about in it: see counts.c */

    arena lasting, temporary;
    map binding_by_var;
    binding_vec bindings;

    /* Where each of the trace's stacks stood when the scope began. */
    uint32_t first_handle;
    int first_name;
    const object *older_objects;
    const ir_node *older_nodes;
    uint32_t free_handles; /* one more than the first of a chain */
} scope;

/* What a step has done that bears on its training mode: see training.c. */
typedef struct training_step {
    bool guessed, updates;
    const gy_var *doubted; /* one that a gradient was taken by after the guess */
    map differentiated;    /* the trainable variables that any gradient was taken by */
    arena arena;
} training_step;

struct gy_trace {
    gy_context *context;
    keeper *keeper;
    ir_graph *g;
    gy_switch training;
    training_step step;
    void *attachment, *layer_search;
    const atomic_bool *cancel;
    const char *place; /* from `gy_trace_locate` */

    uint32_t slot, generation;
    struct handle *handles;
    uint32_t handle_count, handle_capacity;
    object none, poison, *fresh;

    scope top, *scope;
    int64_t stamps;
    int plain_calls;         /* in progress, by `trace_call` */
    VEC(const char *) names; /* the user's scopes, as whole paths */
    map sizes, inputs, used, kept;
    VEC(gy_var *) used_variables;
    map assumption_by_key;
    VEC(assumption *) assumptions;
    unsigned long changes_before; /* the context's `setting_changes` as the trace began */
    host_ports ports;
    int places;             /* at which batches have been taken */
    draw_lease draws;       /* of an eager step */
    struct read_log *reads; /* may be NULL */
    exchange_fn vote;       /* of the step in progress */
    const feed *batch_feed; /* whose batch the next host calls are about; may be NULL */
    bool exchanges, has_committed;
    struct pending_call *calls, *last_call;
    struct rule *rules;
};

static inline bool trace_failed(const gy_trace *t) { return !t || ir_failed(t->g); }
static inline arena *trace_temporary(gy_trace *t) { return &t->scope->temporary; }

/* The scope's region is the one being built. */
void scope_begin(gy_trace *t, scope *s);
void scope_end(gy_trace *t);

/* Frees what nothing but the scope holds. Safe only while the user's code is running. */
void scope_sweep(gy_trace *t);

/* Calls the user in the current scope. */
object *scope_call(gy_trace *t, gy_fn fn, object *argument, void *user);

/* Fails an eager trace that was cancelled. */
bool trace_may_go_on(gy_trace *t);

/* ---- handle.c */

/* Poison if the trace has failed. */
gy_value handle_new(gy_trace *t, object *o);

/* The same for results that may be older values, as those of a loop without trips are. Their floats
   become values of their own, so that a gradient by one counts no use of the other. */
gy_value handle_apart(gy_trace *t, object *nest);

/* `&t->poison` after failing the trace. */
object *handle_object(gy_trace *t, gy_value x);

/* The same, for a call that will run the user's code, which may discard the handle. */
object *handle_hold(gy_trace *t, gy_value x);

/* NULL if the handle has ended; fails nothing. */
object *handle_peek(gy_value x);

/* The trace that an op on these belongs to; or NULL, and then `*failure` is its result. */
gy_trace *handle_trace(const gy_value *xs, int count, gy_value *failure);

void handles_truncate(gy_trace *t, uint32_t count);
bool handles_attach(gy_trace *t, error *e);
void handles_detach(gy_trace *t);

/* ---- call.c: from the arguments of a public function to IR, and back */

typedef struct call {
    gy_trace *t;
    ir_graph *g;
    gy_value failure;
    object *objects[4];
    ir_value *in[4]; /* the objects as dense tensors */
    bool weak;       /* the result is a literal */
} call;

/* A short static text for a message, after the user's place if there is one. */
const char *located(gy_trace *t, const char *text);

/* Each begins a call, and is false if its result is `c->failure`. The first resolves no handles;
   the second fills in `objects`; the third `in` too, and takes `weak` from the first. */
bool call_on(call *c, const char *name, gy_trace *t);
bool call_objects(call *c, const char *name, const gy_value *xs, int count);
bool call_tensors(call *c, const char *name, const gy_value *xs, int count);

#define VALUES(...) (gy_value[]){__VA_ARGS__}, (int)GY_COUNT(gy_value, __VA_ARGS__)

gy_value call_result(const call *c, ir_value *y);

/* Gives `count` operands from `first` on one type, where literals are all that differs. */
void call_meet(call *c, int first, int count);

/* Makes a literal integer a float; refuses any other operand that is not one. */
void call_float(call *c, int operand);

/* These give harmless values after failing the trace. */
ir_value *as_tensor(gy_trace *t, const object *o);
ir_value *as_indices(gy_trace *t, const object *o, const char *what);   /* i64 */
ir_value *as_integer(gy_trace *t, const object *o, const char *what);   /* an i64 scalar */
ir_value *as_predicate(gy_trace *t, const object *o, const char *what); /* a bool scalar */
int as_axis(gy_trace *t, int64_t axis, int rank);
gy_dtype as_dtype(gy_trace *t, gy_dtype dtype);
bool is_kind(gy_trace *t, const object *o, gy_kind kind);

/* A literal as the type of `other`, if it can be; anything else as it is. */
object *adapt(gy_trace *t, object *o, const object *other);

/* Gives all the leaves one type, where literals are all that differs. */
void adapt_all(gy_trace *t, object **leaves, int count);

/* Reports a fault in the options as the call's own. */
bool call_options(const call *c, void *out, size_t size, const void *options);
bool call_switch(const call *c, gy_switch value, const char *name);

/* ---- sizes.c */

bool size_is_token(int64_t size);
ir_dim as_size(gy_trace *t, int64_t size);
int64_t size_token(gy_trace *t, ir_dim dim);

/* GY_ANY is refused if `open` is NULL, and otherwise sets that axis's bit in it. */
ir_type as_type(gy_trace *t, gy_dtype dtype, gy_shape shape, unsigned *open);

/* Of a tensor that the user gives with its data. */
ir_type as_host_type(gy_trace *t, const gy_tensor *x);

/* ---- variables.c */

binding *binding_of(gy_trace *t, gy_var *var);
void binding_assign(gy_trace *t, gy_var *var, ir_value *x);
void bindings_clear(gy_trace *t, scope *s);

/* Copies of the current scope's assigned bindings, which last as long as the outer scope's
   temporaries. In an eager trace, `bindings_pass_out` makes the assignments there instead. */
binding_vec bindings_assigned(gy_trace *t);
void bindings_pass_out(gy_trace *t);

/* ---- training.c */

void training_note_gradient(gy_trace *t, object_vec wrt);
void training_note_assignment(gy_trace *t, const gy_var *var);

/* As a step ends, fails the trace if its mode is in doubt. */
void training_check(gy_trace *t);

/* Forgets what the step has done. */
void training_reset(gy_trace *t);

/* ---- effects.c */

/* Ends a step in the current scope. An eager trace performs it. */
void step_commit(gy_trace *t);

/* Drops an eager trace's unmade host calls. */
void step_abandon(gy_trace *t);

/* ---- agreement.c */

void check_agreement(gy_trace *t);

/* ---- spread.c. All but the first do nothing in a trace that is not marking its values. */

ir_mark mark_of(ir_value *x);

/* These take the result of reducing x along the axes whose bits are set, and return it marked. */
ir_value *mark_sum(ir_graph *g, ir_value *sum, ir_value *x, unsigned axes);
ir_value *mark_mean(ir_graph *g, ir_value *mean, ir_value *x, unsigned axes);

/* The same for a product, as the user gave its operands, and for the gradient of y by x. */
ir_value *mark_product(ir_graph *g, ir_value *product, ir_value *a, ir_value *b);
ir_value *mark_gradient(ir_graph *g, ir_value *gradient, ir_value *y, ir_value *x);

/* If a loop scans `xs` along the rows of the batch, then the x of a trip is one row, and the
   stacked ys have the rows again. `first` and `last` are the state before and after the loop. */
void mark_trip(gy_trace *t, object *xs, object *x);
void mark_loop(gy_trace *t, object *xs, object *first, object *last, object *ys);

/* ---- counts.c. These likewise return their value, marked by what it has of the number of rows:
   a new constant, a size as a scalar, and a tensor whose shape the program has chosen. */

ir_value *mark_constant(gy_trace *t, ir_value *x);
ir_value *mark_size(gy_trace *t, ir_value *size);
ir_value *mark_sizes(gy_trace *t, ir_value *x);

/* ---- slices.c, branch.c, gradient.c */

gy_value slices_add(gy_value a, gy_value b);

/* A NULL branch, which only a compiled trace can take, gives zeros like the first one's result. */
object *trace_branches(gy_trace *t, ir_value *selector, const gy_fn *fns, int count,
                       object *operand, void *user);
void rules_free(gy_trace *t);

#endif
