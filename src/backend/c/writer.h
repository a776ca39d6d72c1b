/* What the parts of the C writer share. Slots become local variables, and tensor work becomes
 * loops. */
#ifndef GYRE_C_WRITER_H
#define GYRE_C_WRITER_H

#include "backend/c/files.h"

typedef struct c_writer c_writer;

struct c_writer {
    arena *arena;
    const plan *plan;
    source functions, body;

    /* Writes the step and is true, if it is one that this kind of source does in a way of its own.
     */
    bool (*write_own)(c_writer *e, const step *s);

    struct slot_use {
        bool read, written;
        bool on_stack;  /* it points to an array that is a local variable */
        int64_t offset; /* in the arena, or -1 */
    } * slots;
    int copies;  /* of slots, so far */
    map defined; /* the functions, by the hash of their names */
    bool uses_exponentials, uses_products[DTYPE_COUNT], fails;
};

static inline bool writer_failed(const c_writer *e) { return e->arena->error->status != GY_OK; }

/* ---- locals.c. The functions that return text give C expressions. */

/* Small tensors may take that much of the stack. */
bool writer_init(c_writer *e, arena *a, const plan *p, int64_t stack_bytes);

/* A slot to read, where `dtype` tells how to spell a constant; and one to assign. */
const char *get(c_writer *e, int r, gy_dtype dtype);
const char *get_int(c_writer *e, int r);
const char *set(c_writer *e, int r);

/* A pointer to elements of that type. For a place in a slot, it is good only for reading. */
const char *pointer_to(c_writer *e, gy_dtype dtype, int base, int64_t offset);

/* Declares the slots in use. `address` gives the value of one that is a fixed address. */
void declare_slots(c_writer *e, source *out, const char *(*address)(c_writer *e, int r));

/* ---- expressions.c */

/* An elementwise op's result from those of its operands. */
const char *formula(c_writer *e, typed_op applied, const char *const *in);

/* The start of any source: all that the body has used, but for the reference kernels. */
void paste_runtime(const c_writer *e, source *out);

/* ---- loops.c */

void write_work(c_writer *e, const step *s);

/* Within loops that have an index i0, i1, ... for each axis of more than one entry: */
void write_term(c_writer *e, const nest *n, const term *t);
const char *element_of(c_writer *e, const nest *n, const term *t);
const char *index_in(c_writer *e, const int *dims, int rank, const int *strides);

/* False for a position that nothing needs, of which `write_term` writes nothing. */
bool is_written_out(const nest *n, const term *position);

/* ---- call_frame.c */

/* The same as `pointer_to`, but it first declares a copy of a slot, which C++ needs. */
const char *pointer_to_copy(c_writer *e, gy_dtype dtype, int base, int64_t offset);

/* Declares the `op_call c` of a CHECK or a CALL, with its `operands`, and a `result` if that goes
   to a slot. Gives that slot, or 0. `n` replaces the node's own, and `lists` is the pool. */
int write_call_frame(c_writer *e, const step *s, int64_t n, const char *lists);

/* For a MOVE of a list: retains the new one and releases the old. */
void write_list_exchange(c_writer *e, const scalar_work *w, const char *lists);
const char *list_in(c_writer *e, int r);

/* ---- flow.c */

void write_block(c_writer *e, const step *first);
void write_scalar(c_writer *e, const step *s);

/* The line that begins a LOOP, whose brace is then open. */
void open_plan_loop(c_writer *e, const step *s);

/* Has the function go to the label `failed`, with `at` set to the step's number. */
void fail_if(c_writer *e, int at, const char *condition);

#endif
