/* How the CPU runs a nest without machine code: each op calls its kernel on a tile of elements. */
#ifndef GYRE_CPU_TILING_H
#define GYRE_CPU_TILING_H

#include "backend/cpu/kernels/kernels.h"
#include "plan/plan.h"

/* Tiles lie odd multiples of a cache line apart, so that they do not compete for the same sets. */
enum { TILE_BYTES = NEST_LONGEST_ROW * sizeof(double) + MEMORY_ALIGNMENT };

/* Tiles are numbered. Access i has tile i, and the temporaries come after the accesses. */
typedef struct tile_op {
    map_kernel kernel; /* NULL for a load or a plain store */
    reduce_kernel fold;
    uint8_t out, in[3];
} tile_op;

typedef struct tile_code {
    int tile_count;    /* of which the last is spare */
    uint64_t buffered; /* a bit for each access that must not be stored to until the tile is done */
    tile_op ops[];     /* by term */
} tile_code;

/* Scalars and tensors go through the same kernel, so a value does not depend on its shape. */
op_map kernel_for(cpu_isa isa, typed_op op);

/* NULL if the arena runs out. */
const tile_code *tile_code_new(const nest *n, cpu_isa isa, arena *a);

void run_tiles(const nest *n, const tile_code *code, const slot *slots, char *tiles);

#endif
