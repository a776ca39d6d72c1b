/* ---- All that a kernel knows of its machine. The rest of its text is common to C and CUDA, so
   that a double of the driver can run the same text on a CPU. BLOCKS and THREADS come before this.
 */

#define FP_FAST_FMAF 1

/* All the threads of a warp must come to a `swapped` or a `ballot` together. Neither orders memory.
 */
enum { WARP = 32 };

#if defined(__CUDACC_RTC__)

typedef long long int64_t;
typedef unsigned long long uint64_t, uintptr_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef unsigned char uint8_t;
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL
#define INT64_MAX 0x7FFFFFFFFFFFFFFFLL
#define INT64_MIN (-INT64_MAX - 1)
#define INT32_MAX 0x7FFFFFFF
#define INT32_MIN (-INT32_MAX - 1)
#define UINT8_MAX 0xFF
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)
#define __builtin_clzll __clzll
#define __builtin_prefetch(address) ((void)(address))

#define KERNEL(type)                                                                               \
    extern "C" __global__ __launch_bounds__(THREADS, 1) void gyre_kernel(                          \
        const __grid_constant__ type given)
#define DEVICE static __forceinline__
#define APART static __noinline__
#define ALWAYS_UNROLLED _Pragma("unroll")
#define NEVER_UNROLLED _Pragma("unroll 1")
#define PARTLY_UNROLLED _Pragma("unroll 8")
#define THREAD afresh((int)threadIdx.x)
#define BLOCK ((int)blockIdx.x)
extern __shared__ double2 shared_words[];
#define SHARED ((char *)shared_words)
#define block_barrier() __syncthreads()
#define block_any(objects) __syncthreads_or(objects)
#define spin() ((void)0)
#define rest() __nanosleep(500)

/* The x of the thread whose number differs in those bits; and a bit for each thread that says yes.
 */
#define swapped(x, bits) __shfl_xor_sync(~0U, x, bits)
#define ballot(says_yes) __ballot_sync(~0U, says_yes)
#define lowest_bit(bits) (__ffs((int)(bits)) - 1)
#define ALIGNED(bytes) __align__(bytes)

typedef double2 sixteen_bytes;

/* Hides where a number comes from. The compiler would otherwise compute the places of every step's
   elements once, before all the loops, and run out of registers to keep them in. */
DEVICE int afresh(int n) {
    asm volatile("" : "+r"(n));
    return n;
}

DEVICE const void *afresh_address(const void *p) {
    asm("" : "+l"(p));
    return p;
}

DEVICE int memcmp(const void *a, const void *b, size_t size) {
    const uint8_t *x = (const uint8_t *)a, *y = (const uint8_t *)b;
    for (size_t i = 0; i < size; i++)
        if (x[i] != y[i]) return x[i] - y[i];
    return 0;
}

/* Only messages compare texts, and a kernel makes none. */
#define strcmp(a, b) 0

/* A release orders all that the thread has written or seen before it, and an acquire all that the
   thread does after it. Those with the host in their names order them for the host too. */
DEVICE uint64_t add_releasing(uint64_t *p, uint64_t n) {
    uint64_t old;
    asm volatile("atom.release.gpu.global.add.u64 %0, [%1], %2;"
                 : "=l"(old)
                 : "l"(p), "l"(n)
                 : "memory");
    return old;
}

DEVICE uint64_t load_acquiring(const uint64_t *p) {
    uint64_t n;
    asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(n) : "l"(p) : "memory");
    return n;
}

DEVICE int64_t acquire_from_host(const int64_t *p) {
    int64_t n;
    asm volatile("ld.acquire.sys.global.s64 %0, [%1];" : "=l"(n) : "l"(p) : "memory");
    return n;
}

DEVICE void release_to_host(int64_t *p, int64_t n) {
    asm volatile("st.release.sys.global.s64 [%0], %1;" ::"l"(p), "l"(n) : "memory");
}

DEVICE uint64_t nanoseconds(void) {
    uint64_t n;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(n));
    return n;
}

/* These order nothing, but may race with each other. */
DEVICE uint64_t add_relaxed(uint64_t *p, uint64_t n) { return atomicAdd(p, n); }

DEVICE uint64_t load_relaxed(const uint64_t *p) {
    uint64_t n;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(n) : "l"(p) : "memory");
    return n;
}

DEVICE void store_relaxed(uint64_t *p, uint64_t n) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(p), "l"(n) : "memory");
}

#else

#include <stdint.h>
#include <time.h>

int double_thread(void), double_block(void);
char *double_shared(void);
void double_spin(void), double_rest(void);
int double_barrier(int line, int objects);
void double_swap(void *x, unsigned long size, int bits);
unsigned double_ballot(int says_yes);

#define KERNEL(type)                                                                               \
    static void kernel_body(type given);                                                           \
    const unsigned long gyre_kernel_size = sizeof(type);                                           \
    void gyre_kernel(const void *given) { kernel_body(*(const type *)given); }                     \
    static void kernel_body(const type given)
#define DEVICE static inline
#define APART static
#define ALWAYS_UNROLLED
#define NEVER_UNROLLED
#define PARTLY_UNROLLED
#define afresh(n) (n)
#define afresh_address(p) (p)
#define THREAD double_thread()
#define BLOCK double_block()
#define SHARED double_shared()
#define block_barrier() double_barrier(__LINE__, 0)
#define block_any(objects) double_barrier(__LINE__, objects)
#define swapped(x, bits)                                                                           \
    ({                                                                                             \
        __typeof__(x) own = x;                                                                     \
        double_swap(&own, sizeof own, bits);                                                       \
        own;                                                                                       \
    })
#define ballot(says_yes) double_ballot(says_yes)
#define lowest_bit(bits) (__builtin_ffs((int)(bits)) - 1)
#define ALIGNED(bytes) __attribute__((aligned(bytes), may_alias))
#define spin() double_spin()
#define rest() double_rest()
#define nanoseconds() ((uint64_t)clock() * 1000)

typedef struct __attribute__((aligned(16), may_alias)) sixteen_bytes {
    uint64_t low, high;
} sixteen_bytes;

#define add_releasing(p, n) __atomic_fetch_add(p, n, __ATOMIC_RELEASE)
#define load_acquiring(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define acquire_from_host(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define release_to_host(p, n) __atomic_store_n(p, n, __ATOMIC_RELEASE)
#define add_relaxed(p, n) __atomic_fetch_add(p, n, __ATOMIC_RELAXED)
#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define store_relaxed(p, n) __atomic_store_n(p, n, __ATOMIC_RELAXED)

#endif
