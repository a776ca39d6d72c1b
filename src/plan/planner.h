/* What the stages of planning share. Nodes are first ordered and fused into tasks; then the last
   use of each value is found; then tasks become instructions; then storage gets its addresses. */
#ifndef GYRE_PLAN_PLANNER_H
#define GYRE_PLAN_PLANNER_H

#include "plan/plan.h"

typedef struct block block;

typedef struct task {
    enum {
        TASK_NODE,
        TASK_GROUP,   /* elementwise nodes of one shape */
        TASK_PREPARE, /* all that can fail of a node which is itself late */
        TASK_DECIDE,  /* what follows is late, up to the commit */
    } kind;
    const ir_node *node; /* of a group, its last */
    VEC(const ir_node *) members;
    int stream_count; /* at most */
    block *blocks;    /* of a loop or a case */
    bool late;        /* cannot fail, and so may overwrite variables */
    bool scheduled;
    int position, end; /* times in the whole program, read from top to bottom */
} task;

struct block {
    const ir_region *region;
    VEC(task *) tasks;
    int begin, end;
};

/* Memory that holds tensors, one after another or side by side. */
typedef struct storage {
    enum {
        STORAGE_ARENA,    /* its size is fixed */
        STORAGE_BUFFER,   /* its size is found at run time */
        STORAGE_VARIABLE, /* only late tasks write it */
        STORAGE_FOREIGN,  /* is never written: a constant, an input or a register */
    } kind;
    int base;
    int64_t bytes;       /* of a buffer, the bound */
    int64_t guess;       /* and what it may well take, to find it one of a like size */
    int busy_until;      /* the last use of anything that it holds now */
    int start, end;      /* when it needs its memory */
    int variable;        /* its place among those of the plan */
    VEC(int) allocators; /* the instructions that name a buffer */
} storage;

typedef struct place {
    storage *storage;
    strided at;
} place;

/* Where a value would best be computed, to save a copy. */
typedef struct wish {
    enum { WISH_NONE, WISH_CARRY, WISH_PORT, WISH_PART, WISH_RESHAPE, WISH_VARIABLE } kind;
    const ir_value *as; /* a carry's parameter, a stack or a merge, a concat, or a reshape */
    int part;
    struct gy_var *var;
} wish;

typedef struct fact {
    task *task;
    int late_users;
    int stretch;  /* of an elementwise node: counts the control nodes and effects before it */
    bool follows; /* it is fused when its one reader is */
    int laziness; /* the length of the chain of views, or of followers, that ends here */
    bool late;

    const ir_value *root; /* what it is a view of, or itself */
    int defined, last_use;
    bool escapes; /* is used outside its own task */
    wish wish;
    bool granted;
    int sparing_uses; /* of a stack, or a view of one: those that read no finished row */
    padding padding;  /* of a product, with the lengths that it goes by */
    const ir_value *lengths;
    bool split; /* by rows among threads, if its loop is forked */

    int reg; /* of a scalar or a list; 0 until it has one */
    place place;
    place part;  /* of a stack, the current row; of a late node's operand, its dense copy */
    int address; /* the register that points to a constant */
    struct interval {
        int64_t low, high;
        bool known;
    } interval;
} fact;

typedef struct planner {
    plan *plan;
    plan_options options;
    arena *scratch;
    fact *facts; /* these two by id */
    const int *uses;
    VEC(const task *) commits;

    /* Where lowering stands. */
    const task *task;
    const ir_region *region;
    int now;
    VEC(const task *) loops;
    const ir_value *batch_cut; /* the latest partition that cuts its first axis */
    const task *forked;        /* the loop whose rows are shared among threads */
    VEC(struct request {
        storage *storage;
        ir_type type;
    }) requests;                  /* for memory in front of it */
    VEC(const ir_value *) spares; /* the values in it that got storage of their own */

    map constants, arithmetic, variables;
    map entangled; /* the families with a loop whose rows are not independent */
    VEC(storage *) storages;
    storage foreign;
    int64_t list_sums, largest_element;
} planner;

static inline bool planner_failed(const planner *p) { return p->scratch->error->status != GY_OK; }
static inline fact *fact_of(const planner *p, const ir_value *x) { return &p->facts[x->id]; }
static inline bool in_register(const ir_value *x) { return !x->type.rank; }

static inline bool is_fusable(const ir_node *node) {
    return op_is_elementwise(node->op) && !in_register(node->results);
}

/* ---- schedule.c and liveness.c */

bool schedule(planner *p, block *top, const ir_region *region);
void find_lifetimes(planner *p, block *top);

/* ---- registers.c */

/* Returns the instruction's number. */
int emit(planner *p, instruction i);

/* Has a jump go to the next instruction to be emitted. */
void land(planner *p, int jump);

int reg_new(planner *p, const ir_type *type); /* for a scalar or a list */
int reg_new_address(planner *p);
int reg_constant(planner *p, reg value);
int reg_int(planner *p, int64_t n);

/* The address of a variable's or a literal's elements. */
int reg_address(planner *p, void *data, const struct gy_var *var, const ir_value *literal);
bool reg_is_constant(const planner *p, int r);
bool reg_is(const planner *p, int r, int64_t n);

/* The value's register, which it gets now if it has none. */
int reg_of(planner *p, const ir_value *x);
int reg_of_dim(planner *p, ir_dim dim);

/* I_ADD, I_MUL or I_SIZE_MUL, folded and shared. */
int reg_apply(planner *p, opcode op, int a, int b);
int reg_product(planner *p, const ir_type *type, int from, int to);
int reg_bytes(planner *p, const ir_type *type);

/* Whether r is known to hold a * b. Emits nothing. */
bool reg_is_product(planner *p, int r, int a, int b);

/* Moves a scalar or a list. */
void emit_move(planner *p, const ir_type *type, int to, int from);

/* ---- place.c */

/* Of any value that has been computed, even one in a register. */
place place_of(planner *p, const ir_value *x);

/* The place, for an instruction that is about to use it. */
strided touch(planner *p, place at);

/* Says that x is there from now on. */
void settle(planner *p, const ir_value *x, place at);

/* For choices that only affect speed. */
int64_t guess_size(ir_dim dim);

place place_dense(planner *p, storage *s, int base, int64_t offset, const ir_type *type);
place place_new(planner *p, const ir_type *type);
place place_of_variable(planner *p, struct gy_var *var);
storage *storage_new(planner *p, bool fixed_size, int64_t bytes);
void storage_allocate(planner *p, storage *s, opcode op, int bytes, int64_t bound);

bool place_is_dense(planner *p, place at, const ir_type *type);
bool place_same(place a, place b, const ir_type *type);

/* The place `start` entries further along an axis, and that of entry `index` of the first. */
place place_advance(planner *p, place at, const ir_type *type, int axis, int start);
place place_entry(planner *p, place at, const ir_type *type, int index);

/* x's place, or that of a copy if it is not dense. */
place dense_place_of(planner *p, const ir_value *x);

/* Whether strides alone may be unable to show the view. */
bool view_may_copy(const ir_node *node);
void lower_view(planner *p, const ir_node *node);

/* ---- destination.c */

/* What an instruction can write, and what it reads meanwhile. */
typedef struct writer {
    enum { WRITES_DENSE, WRITES_ROWS, WRITES_ANY } layout;
    ir_value *const *reads;
    int read_count;
    int in_place_from, in_place_to; /* the reads that the result may replace element by element */
} writer;

/* Chooses and settles the place of a result: as wished if that can be. */
place destination(planner *p, const ir_value *x, const writer *w);

/* The same for a result that is best written over `old`, one of the reads. */
place destination_over(planner *p, const ir_value *x, const writer *w, const ir_value *old);

/* Whether what is in that place is no longer needed after now, and may be overwritten. */
bool may_take(const planner *p, place at);

/* Where part `part` of a concat goes. */
place concat_part(planner *p, const ir_node *concat, int part);

/* ---- lower*.c */

void lower_block(planner *p, const block *b);
void lower_group(planner *p, const task *t);
void lower_loop(planner *p, const task *t);
void lower_case(planner *p, const task *t);
bool lower_effect(planner *p, const ir_node *node); /* false if it is none of the host's */
void lower_decision(planner *p, const ir_node *commit);
void lower_scalar(planner *p, const ir_node *node);

call_work *call_new(planner *p, const ir_node *node, int count);
call_tensor call_tensor_at(planner *p, const ir_type *type, place at);

/* ---- lower_nest.c */

/* Add the loads, then the ops, then the stores. The first two return their term's number. */
nest *nest_new(planner *p, int most_terms);
int nest_load(planner *p, nest *n, gy_dtype dtype, place from);
int nest_apply(nest *n, const op_def *op, gy_dtype dtype, const int *in, int in_count);
void nest_store(planner *p, nest *n, int value, place to);

/* Comes last, for a map. */
void nest_set_axes(planner *p, nest *n, const ir_type *type);

void emit_copy(planner *p, const ir_type *type, place to, place from);
void emit_addition(planner *p, const ir_type *type, place to, place from); /* to += from */

/* Between a register and the element `index * stride` elements on from a place. */
void emit_transfer(planner *p, opcode first, const ir_type *type, int r, place at, int index,
                   int stride);

/* The op with which a node combines elements, if it is a fold that becomes a nest; else NULL. */
const op_def *fold_combiner(const ir_node *node);
void lower_fold(planner *p, const ir_node *node);

/* ---- rows.c */

/* NULL if each row of the loop's tensors depends on the same row alone, and the work is enough to
   share among threads; and then `rows` is their number. */
const char *why_not_split(planner *p, const ir_control *loop, ir_dim *rows);

/* Comes before any question whether a loop skips its finished rows. */
void survey_families(planner *p, const ir_region *region);
bool skips_rows(const planner *p, const ir_control *loop);

/* ---- padding.c */

void survey_padding(planner *p, const ir_region *region);

/* ---- tiles.c */

/* For the instruction of work that reads these, and can be cut along their first `free_axes`. */
int tiling_for(planner *p, ir_value *const *reads, int count, int free_axes);

/* ---- bounds.c: upper bounds, INT64_MAX where there is none */

int64_t bound_of_bytes(planner *p, const ir_type *type);

/* How often the current task can run in one step. */
int64_t bound_of_runs(planner *p);

/* How many of the writes that the current node makes to a list can be in use at once. */
int64_t bound_of_live_writes(planner *p, const ir_node *node);

/* Returns the bound, after noting the current node if there is none. */
int64_t bound_needed(planner *p, int64_t bound);

/* ---- buffers.c */

void assign_memory(planner *p);

#endif
