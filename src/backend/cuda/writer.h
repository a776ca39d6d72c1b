/* What the parts of the kernel's writer share. Scalars, cases and the bodies of nests are written
   as in exported C. In the text, `l` is the launch, `mail` the progress, and `grid` and `part` are
   teams. */
#ifndef GYRE_CUDA_WRITER_H
#define GYRE_CUDA_WRITER_H

#include "backend/c/writer.h"
#include "backend/cuda/barriers.h"
#include "backend/cuda/kernel_text.h"

/* The team that runs the steps which are being written. */
typedef struct scope {
    const char *team, *lists;
    const char *leave; /* the statement by which it stops */
    int blocks;        /* or 0 if that is decided as the kernel runs */
    int64_t rows;      /* the most that a part has; 0 outside a ROWS step */
} scope;

/* The numbers of the first and the last step that name a slot. */
typedef struct slot_span {
    int first, last;
} slot_span;

typedef struct kernel_writer {
    c_writer e; /* first, so that `write_own` can find the rest */
    const device *device;
    kernel_text made;
    barriers barriers;
    scope scope;
    slot_span *spans;
    int *kept_at; /* by step: where a product's b lies in shared memory, or 0 */
    bool has_laps, calls_kernels, uses_lists, uses_linalg, uses_algebra[DTYPE_COUNT];
} kernel_writer;

/* ---- kernel_text.c */

/* Has the team report and leave if the condition holds, which must be the same in all its threads.
 */
void stop_if(kernel_writer *k, const step *s, const char *condition, const char *cause,
             const char *need);

/* Writes the step's reported slots to `words`. */
void write_report(kernel_writer *k, const step *s);

/* A slot that is not a constant number, as one of an array of 64-bit words. */
const char *word_for(kernel_writer *k, int r, const char *words, int index);

/* The number of elements, and of bytes. */
const char *count_of(c_writer *e, const int *dims, int rank);
const char *bytes_of(c_writer *e, const call_tensor *t);

/* ---- team_sizes.c */

/* The first of a block's shared memory serves products and folds. */
int scratch_bytes(const device *d);

/* The fewest blocks that suit all the steps from `first` up to `end`, which may be NULL. */
int blocks_for(const kernel_writer *k, const step *first, const step *end, int64_t rows);

/* Chooses the products of a loop whose b stays in shared memory, and sets their `kept_at`. */
void keep_weights(kernel_writer *k, const step *loop);

/* ---- team_steps.c */

void find_spans(kernel_writer *k);
void write_team_loop(kernel_writer *k, const step *s);
void write_team_rows(kernel_writer *k, const step *s);

/* ---- loops.c */

void write_team_nest(kernel_writer *k, const nest *n);
void write_team_product(kernel_writer *k, const step *s);
void write_keeping(kernel_writer *k, const step *s);

/* ---- team_calls.c */

void write_team_call(kernel_writer *k, const step *s);

/* ---- host_steps.c */

void write_host_step(kernel_writer *k, const step *s);

#endif
