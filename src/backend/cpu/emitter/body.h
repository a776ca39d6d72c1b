/* The body of a routine: SSA over machine words and vectors, in the order in which it is to run.

   The builder folds integers, shares equal nodes, and puts each node outside the loops that it does
   not depend on. It never changes how a float is computed. Loops nest, and carry values from trip
   to trip. All other control is jumps, and no value outlives a label.

   When memory runs out, the builders return node 0, and the arena has the error. */
#ifndef GYRE_CPU_EMITTER_BODY_H
#define GYRE_CPU_EMITTER_BODY_H

#include "base/memory.h"

typedef int ref; /* a node's number; 0 stands for none */

/* Below, a, b, c and d are a node's operands. A mask has all the bits of a true lane set. */
typedef enum primitive {
    P_NONE,
    P_ARGUMENT, /* the routine's argument number n */
    P_CONSTANT, /* the bits n, in every lane */
    P_CARRY,    /* a in the first trip, b in the next; and after the loop, the last b */
    P_LOAD,     /* from a + b + n; an integer of 4 bytes gets its sign, and a shorter one zeros */
    P_MOVE,     /* a, or as many of its first lanes as the node has */

    /* For integers, and for the bits of each lane. */
    P_ADD,
    P_SUB,
    P_AND,
    P_OR,
    P_XOR,
    P_SHIFT_LEFT,  /* by n */
    P_SHIFT_RIGHT, /* by n, filling with zeros */
    P_LESS,        /* signed; 0 or 1, or a mask */
    P_EQUAL,
    P_SELECT, /* a ? b : c, by an integer or by a mask */

    /* For integers. */
    P_MUL,
    P_MUL_HIGH, /* the upper half of the unsigned product */
    P_DIV,      /* towards zero; b is neither 0 nor -1 */
    P_EXTEND,   /* the low 4 bytes, with their sign */

    /* For floats. */
    P_FADD,
    P_FSUB,
    P_FMUL,
    P_FDIV,
    P_FMIN, /* these two are vec_min and vec_max of the vector layer */
    P_FMAX,
    P_FMA,  /* a b + c, rounded once */
    P_FMS,  /* a b - c */
    P_FNMA, /* c - a b */
    P_SQRT,
    P_FLOOR,
    P_ROUND,
    P_FLESS, /* these four give masks */
    P_FLESS_EQUAL,
    P_FEQUAL,
    P_IS_NAN,

    /* Between shapes. */
    P_SPLAT,    /* a's one lane, in every lane */
    P_JOIN,     /* a's lanes and then b's, which are as many */
    P_HIGH,     /* the second half of a's lanes */
    P_WIDEN,    /* a's first bytes, one to a lane, as unsigned integers */
    P_BITS,     /* one lane with the bits of the integer a */
    P_SIGNS,    /* an integer with a bit for each of the n lanes of the mask a; `size` is a's */
    P_TO_FLOAT, /* one lane with the value of the integer a */
    P_TRUNCATE, /* the integer part of the f64 a, or anything if that does not fit */
    P_CONVERT,  /* one lane, between f32 and f64 */

    /* The map kernel n of a and b. With a d, this is c unless the integer d is nonzero. */
    P_KERNEL,

    /* These give no value. Those with a relation act only if it holds between a and b. */
    P_STORE,  /* c to a + b + n */
    P_LABEL,  /* number n */
    P_JUMP,   /* to label n */
    P_CALL,   /* has the VM do the step n, and returns what that returns unless it is NULL */
    P_LOOP,   /* goes into the loop, whose carries come next */
    P_REPEAT, /* goes back to its start */
    P_RETURN, /* NULL */
} primitive;

/* Each is next to its opposite. */
typedef enum relation { ALWAYS, NEVER, IS_EQUAL, IS_UNEQUAL, IS_LESS, IS_AT_LEAST } relation;

static inline relation opposite(relation r) { return (relation)(r ^ 1); }

/* A value is `lanes` elements of `size` bytes in a vector register, where a float scalar is one
   lane. With no lanes, it is 64 bits in an integer register, and `size` matters only in memory. */
typedef struct form {
    uint8_t size, lanes;
} form;

#define INTEGER ((form){8, 0})

static inline int bytes_of(form f) { return f.lanes ? f.size * f.lanes : f.size; }
static inline form with_lanes(form f, int lanes) { return (form){f.size, (uint8_t)lanes}; }

typedef struct body_node {
    uint8_t op; /* a primitive */
    uint8_t relation;
    form form;
    ref in[4];
    int area; /* of a load or a store */
    int64_t n;

    ref next;      /* in order; constants and arguments have no place there */
    uint8_t depth; /* of the loops around it */
    bool closed;   /* it lies in a loop that has ended */
    bool dead;     /* a store that nothing can see */
} body_node;

/* Memory is in numbered areas, which do not overlap while they are in use. No area lies at fixed
   offsets from two different arguments. */
enum {
    AREA_SHARED, /* others read and write it, so each access is made where it stands */
    AREA_STEADY, /* nothing writes it */
    FIRST_OWN_AREA,
};

typedef struct address {
    ref base, index;
    int64_t offset;
    int area;
} address;

/* Bytes whose value is known. */
typedef struct cell {
    address at;
    form form;
    ref value, store;
    bool is_written; /* by `store`, or by an earlier trip */
    int64_t time;
} cell;

typedef struct area_state {
    VEC(cell) cells;
    int64_t last_read; /* from memory, and not from a cell */
    int64_t last_write;
    unsigned writers;    /* a bit for the depth of each open loop that stores to it */
    bool is_visible;     /* outside the routine */
    const char *literal; /* its bytes, if they never change */
    int64_t literal_bytes;
} area_state;

enum { ARGUMENT_COUNT = 3, MOST_DEPTH = 2 * GY_MAX_RANK, SHARING_SLOTS = 1024 };

typedef struct body_loop {
    ref before, start; /* the last node in front of it, and its P_LOOP */
    int first_written; /* in the body's `written` */
    bool is_guarded;   /* by a test or a check, so that a load must not move ahead of it */
} body_loop;

typedef struct body {
    arena *arena;
    VEC(body_node) nodes; /* the order starts at the `next` of node 0 */
    ref last;
    ref horizon; /* values from before it are gone */
    ref shared[SHARING_SLOTS];
    body_loop loops[MOST_DEPTH + 1]; /* from 1 to `depth` */
    int depth, label_count;

    area_state *areas;
    int area_count;
    VEC(int) written;  /* the areas that the open loops store to */
    int64_t time;      /* counts accesses and barriers */
    int64_t barrier;   /* stores from before it may have been seen elsewhere */
    int64_t forgotten; /* cells from before it say nothing */
} body;

/* ---- body.c */

bool body_init(body *b, arena *a, int area_count);

static inline form form_of(const body *b, ref x) { return b->nodes.at[x].form; }
static inline bool body_failed(const body *b) { return b->arena->error->status != GY_OK; }

/* Puts a node at the end of what lies at that depth. */
ref body_place(body *b, body_node n, int depth);
int body_depth_of(const body *b, const body_node *n);

/* Whether a node that was made earlier can still be an operand. */
bool body_reaches(const body *b, ref x);

ref make(body *b, body_node n);
ref argument(body *b, int number);
ref constant(body *b, form f, int64_t bits);
ref real_constant(body *b, form f, double x);
ref integer(body *b, int64_t n);
bool is_constant(const body *b, ref x, int64_t *n);
bool is_integer(const body *b, ref x, int64_t n);

/* The result has the form of the last operand. */
ref unary(body *b, primitive op, ref x);
ref binary(body *b, primitive op, ref x, ref y);
ref ternary(body *b, primitive op, ref x, ref y, ref z);
ref shift(body *b, primitive op, ref x, int bits);

ref reshape(body *b, primitive op, form f, ref x);
ref splat(body *b, ref x, int lanes);
ref join(body *b, ref low, ref high);
ref half(body *b, ref x, bool high);
ref signs(body *b, ref mask);

typedef struct test {
    relation relation;
    ref a, b;
} test;

test test_nonzero(body *b, ref x);
static inline test test_not(test t) { return (test){opposite(t.relation), t.a, t.b}; }

static inline int label_new(body *b) { return b->label_count++; }
void label(body *b, int number);
void jump(body *b, test when, int label);

/* A call that is always made may change any memory. Any other changes only AREA_SHARED. Either may
   read only what `expose` has been told of. */
void call(body *b, test when, const void *handed);
void finish(body *b);

/* Say which areas the loop writes and make its carries, before anything else in it. */
void open_loop(body *b, test enter);
void loop_writes(body *b, int area);
ref carry_new(body *b, ref first);
void carry_set_next(body *b, ref carry, ref next);
void close_loop(body *b, test again);

/* For a carry that counts: goes on by `step` while it is less than `end`. */
void close_counted_loop(body *b, ref count, int64_t step, ref end);

/* ---- forwarding.c */

address address_in(body *b, int area, ref pointer, int64_t offset);
address advance(body *b, address at, ref bytes);

/* `count` times `stride` bytes on. */
address advance_by(body *b, address at, ref stride, int64_t count);

ref load(body *b, address at, form f);
ref load_splat(body *b, address at, form f);
void store(body *b, address at, form f, ref value); /* an integer must fit the form already */

/* The same for lanes that are `stride` bytes apart. */
ref load_strided(body *b, address at, form f, ref stride);
void store_strided(body *b, address at, ref value, ref stride);

/* The first `count` of that many lanes are loaded, and the rest are the scalar `filler`. */
ref load_padded(body *b, address at, ref stride, int lanes, int64_t count, ref filler);

/* Whether what was last stored there is a scalar that is still at hand. */
bool holds_scalar(const body *b, address at);

/* Says that the next call may read the area. */
void expose(body *b, int area);

/* Outside any other loop: builds one that makes at least one trip and never jumps out, and keeps in
   registers what one trip stores for the next. `trip` builds the body and returns the test for
   going on; it is called twice. If the body has a label or a call that is always made, this builds
   nothing and is false. */
bool loop_in_registers(body *b, test (*trip)(void *user), void *user);

/* Sets `is_live` for the nodes that have an effect, and for all that they need. */
void find_live(const body *b, bool *is_live);

#endif
