/* What the parts of the kernel's writer share. Scalars, cases and the bodies of nests are written
   as in exported C. In the text, `l` is the launch, `mail` the progress, and `grid`, `part` and
   `lone` are teams. */
#ifndef GYRE_CUDA_WRITER_H
#define GYRE_CUDA_WRITER_H

#include "backend/c/writer.h"
#include "backend/cuda/barriers.h"
#include "backend/cuda/kernel_text.h"

/* The team that runs the steps which are being written. */
typedef struct scope {
    const char *team, *lists;
    const char *leave; /* the statement by which it stops */
    int blocks;
    int64_t rows;     /* that a part is likely to have; 0 outside a ROWS step */
    bool has_helpers; /* which `box` reaches; see runtime/shapes.h */
} scope;

/* The buffers that follow the plan's own. After them comes one for each fetch and each mailbox. */
enum { LOCAL_ARENA_BUFFER, PARTIALS_BUFFER, FIXED_BUFFERS };

/* The numbers of the first and the last step that name a slot. */
typedef struct slot_span {
    int first, last;
} slot_span;

/* As `keeping` in runtime/shapes.h. A product that keeps nothing has no `blocks`. */
typedef struct kept_layout {
    int offset, k, share, rows, blocks;
} kept_layout;

typedef struct kernel_writer {
    c_writer e; /* first, so that `write_own` can find the rest */
    const device *device;
    kernel_text made;
    barriers barriers;
    scope scope;
    slot_span *spans;
    kept_layout *kept; /* by step */
    int scratch_bytes; /* at the start of shared memory, for products and folds */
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

int scratch_bytes(const plan *p, const device *d);

/* A guess at the product of those sizes, within a part of so many rows. */
int64_t elements_in(const plan *p, const int *dims, int rank, int64_t rows);

/* The blocks that suit all the steps from `first` up to `end`, which may be NULL. */
int blocks_for(const kernel_writer *k, const step *first, const step *end, int64_t rows);

/* The fewest that can hold the weights of each loop within the step. */
int fewest_blocks_for(const kernel_writer *k, const step *s);

/* If the team's first block does best to make a loop's trips alone, gives the blocks that hold the
   weights: itself and its helpers. Otherwise this is 0. */
int crew_for(const kernel_writer *k, const step *loop);

/* Lays out the weights of a loop's products in `kept`, if they fit that many blocks. */
void keep_weights(kernel_writer *k, const step *loop, int blocks);

/* ---- team_steps.c */

void find_spans(kernel_writer *k);
void write_team_loop(kernel_writer *k, const step *s);
void write_team_rows(kernel_writer *k, const step *s);

/* ---- team_nests.c */

void write_team_nest(kernel_writer *k, const nest *n);

/* ---- team_products.c */

void write_team_product(kernel_writer *k, const step *s);

/* For the products of a loop that keep their weights: loads those, in the team's first blocks;
   declares the `box`; and has a helper do its part until it is dismissed. */
void write_keeping(kernel_writer *k, const step *loop);
void write_mailbox(kernel_writer *k, const step *loop);
void write_helping(kernel_writer *k, const step *loop);

/* ---- team_calls.c */

void write_team_call(kernel_writer *k, const step *s);

/* ---- host_steps.c */

void write_host_step(kernel_writer *k, const step *s);

#endif
