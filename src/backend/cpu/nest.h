/* How the CPU runs a nest. A fold has a kernel. A map has steps, each of which calls a kernel on a
   tile of elements, and where the emitter has been at work, a routine that does the same at once.
 */
#ifndef GYRE_CPU_NEST_H
#define GYRE_CPU_NEST_H

#include "backend/cpu/emitter/emitter.h"

/* Work, in additions, from which another thread repays moving the data to its cache. */
enum { SHARED_NEST = 1 << 17 };

/* Tiles lie odd multiples of a cache line apart, so that they do not compete for the same sets. */
enum { TILE_ELEMENTS = 512, TILE_BYTES = TILE_ELEMENTS * sizeof(double) + MEMORY_ALIGNMENT };

/* A call of a kernel on tiles that are named by their slots. Access i has slot i, and the
   temporaries come after the accesses. */
typedef struct tile_step {
    map_kernel kernel;
    uint8_t out, in[3];
} tile_step;

/* What a map's routine takes. Neither size is 0. */
typedef struct rectangle {
    int64_t rows, columns;
    struct rectangle_rows {
        char *first;
        int64_t bytes; /* from each to the next */
    } of[NEST_MOST_ACCESSES];
} rectangle;

typedef struct nest_code {
    reduce_kernel fold;

    int slot_count;
    tile_step *steps;  /* one for each op */
    uint64_t buffered; /* a bit for each access that must not be stored to until the tile is done */
    bool is_flat;      /* the nest is one row */

    routine run;          /* or NULL */
    int lanes;            /* it takes no fewer columns, */
    bool takes_any_width; /* unless this is set; */
    bool has_whole_rows;  /* and with this, only a multiple of them */
    bool takes_rows;      /* it reads them where they lie, and not as a tile of adjacent elements */
} nest_code;

static inline bool routine_takes(const nest_code *c, int64_t columns) {
    if (c->has_whole_rows && columns & (c->lanes - 1)) return false;
    return c->run && (columns >= c->lanes || c->takes_any_width);
}

/* Gives each nest its code. Returns the most slots of any; a failure is left in the plan's arena.
 */
int nests_prepare(plan *p, cpu_isa isa);

#endif
