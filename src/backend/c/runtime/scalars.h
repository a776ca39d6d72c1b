/* ---- What all exported code starts with */

#if !defined(__CUDACC_RTC__)
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define LITERAL(type) (type)
#else
#define LITERAL(type) type
#endif

#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
/* The compiler cannot see the bounds of open sizes, and warns of trips that are never made. */
#pragma GCC diagnostic ignored "-Warray-bounds"
#define INLINE static inline __attribute__((always_inline))
#define SHARES_MEMORY __attribute__((may_alias))
#else
#define INLINE static inline
#define SHARES_MEMORY
#endif

/* Nothing here reads the floating-point flags. Unless gcc knows that, it vectorises no loop that
   chooses between numbers; and at -O2, none that leaves a remainder. */
#if defined(__GNUC__) && !defined(__clang__) && defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__)
#pragma GCC optimize("no-trapping-math", "tree-vectorize", "vect-cost-model=dynamic")
#endif

/* For a loop in which no trip reads what another writes. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define UNROLLED
#define ALL_UNROLLED _Pragma("unroll")
#elif defined(__GNUC__) && !defined(__OPTIMIZE_SIZE__)
#define INDEPENDENT _Pragma("GCC ivdep")
#define UNROLLED _Pragma("GCC unroll 8")
#define ALL_UNROLLED _Pragma("GCC unroll 16")
#else
#define INDEPENDENT
#define UNROLLED
#define ALL_UNROLLED
#endif

/* Elements of tensors. The same memory holds one type after another. */
typedef float SHARES_MEMORY f32s;
typedef double SHARES_MEMORY f64s;
typedef int32_t SHARES_MEMORY i32s;
typedef int64_t SHARES_MEMORY i64s;
typedef uint8_t u8s;

/* Arithmetic on sizes saturates. */
static inline int64_t size_add(int64_t a, int64_t b) {
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

static inline int64_t size_mul(int64_t a, int64_t b) {
    return (a | b) >> 31 && b && a > INT64_MAX / b ? INT64_MAX : a * b;
}

static inline int64_t size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t size_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* ---- A vector layer of one lane, which leaves the vectorising to the compiler */

#if defined(FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#define BY_TYPE(f32, f64) f32
typedef float real, vec;
typedef bool vec_mask;

INLINE vec vec_splat(vec x) { return x; }
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_fma(vec a, vec b, vec c) { return fmaf(a, b, c); }
INLINE vec vec_fnma(vec a, vec b, vec c) { return fmaf(-a, b, c); }
INLINE vec vec_abs(vec a) { return fabsf(a); }
INLINE vec vec_with_sign(vec a, vec b) { return copysignf(a, b); }
INLINE vec vec_min(vec a, vec b) { return a < b ? a : b; }
INLINE vec vec_max(vec a, vec b) { return a > b ? a : b; }
INLINE vec_mask vec_less(vec a, vec b) { return a < b; }
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return mask ? yes : no; }

typedef union vec_or_bits {
    vec number;
    uint32_t bits;
} vec_or_bits;

INLINE uint32_t vec_to_bits(vec a) { return LITERAL(vec_or_bits){.number = a}.bits; }
INLINE vec vec_of_bits(uint32_t bits) { return LITERAL(vec_or_bits){.bits = bits}.number; }
INLINE vec vec_and(vec a, vec b) { return vec_of_bits(vec_to_bits(a) & vec_to_bits(b)); }
INLINE vec vec_or(vec a, vec b) { return vec_of_bits(vec_to_bits(a) | vec_to_bits(b)); }
INLINE vec vec_sub_bits(vec a, vec b) { return vec_of_bits(vec_to_bits(a) - vec_to_bits(b)); }
INLINE vec vec_shift_left(vec a, int count) { return vec_of_bits(vec_to_bits(a) << count); }

/* Leaves the program, and tells which of its steps failed. */
#define FAIL_AT(step)                                                                              \
    do {                                                                                           \
        at = (step);                                                                               \
        goto failed;                                                                               \
    } while (0)
