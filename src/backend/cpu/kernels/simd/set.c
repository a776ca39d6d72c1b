/* The table through which a set is used. */
#include "backend/cpu/kernels/simd/gemm.h"

const kernel_set IN_SET(kernels) = {
    .lanes = LANES,
    .panel = PANEL,
    .depth = MAX_DEPTH,
    .find_map = IN_SET(find_map),
    .find_reduce = IN_SET(find_reduce),
    .is_finite = IN_SET(is_finite),
    .pack = IN_SET(pack),
    .multiply = IN_SET(multiply),
};
