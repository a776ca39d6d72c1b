/* The one list of the kernel sets in this build, which cmake/kernels.cmake compiles. */
#include "backend/cpu/kernels/kernels.h"

extern const kernel_set portable_f32_kernels, portable_f64_kernels;
extern const kernel_set neon_f32_kernels, neon_f64_kernels;
extern const kernel_set avx2_f32_kernels, avx2_f64_kernels;
extern const kernel_set avx512_f32_kernels, avx512_f64_kernels;

static const kernel_set *const sets[ISA_COUNT][2] = {
    [ISA_PORTABLE] = {&portable_f32_kernels, &portable_f64_kernels},
#if defined(__x86_64__)
    [ISA_AVX2] = {&avx2_f32_kernels, &avx2_f64_kernels},
    [ISA_AVX512] = {&avx512_f32_kernels, &avx512_f64_kernels},
#elif defined(__aarch64__)
    [ISA_NEON] = {&neon_f32_kernels, &neon_f64_kernels},
#endif
};

const kernel_set *kernels_for(cpu_isa isa, gy_dtype dtype) {
    if (isa >= ISA_COUNT || (dtype != GY_F32 && dtype != GY_F64)) return NULL;
    return sets[isa][dtype == GY_F64];
}
