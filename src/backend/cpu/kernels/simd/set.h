/* The members of the kernel set being compiled, which kernels.h describes. */
#ifndef GYRE_CPU_KERNELS_SET_H
#define GYRE_CPU_KERNELS_SET_H

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/simd/vector.h"

map_kernel IN_SET(find_map)(const char *op);
reduce_kernel IN_SET(find_reduce)(const char *op);
bool IN_SET(is_finite)(int64_t n, const void *x);
void IN_SET(pack)(void *packed, matrix b, int64_t k, int64_t n, pool *threads);
void IN_SET(multiply)(const gemm *g, void *scratch, pool *threads);

#endif
