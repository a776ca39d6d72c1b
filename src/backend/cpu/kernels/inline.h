/* How kernels are specialised: a general function is inlined where its sizes or its operation are
   constants, and its short loops are unrolled so that its arrays become registers. */
#ifndef GYRE_CPU_KERNELS_INLINE_H
#define GYRE_CPU_KERNELS_INLINE_H

#define INLINE static inline __attribute__((always_inline))

/* Keeps a rare or heavy path, and the registers it saves, out of a light caller. */
#define NOINLINE static __attribute__((noinline))

/* Clang needs no telling, and would obey before inlining, when the count is still unknown. */
#if defined(__clang__)
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#endif
