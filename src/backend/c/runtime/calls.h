/* ---- Stand-ins for the parts of the library that its reference kernels use. An error is only a
   status here, so messages are dropped. */

#if !defined(__CUDACC_RTC__)
#include <inttypes.h>
#endif

#if !defined(PRId64)
#define PRId64 "lld"
#endif

/* The kernels see tensors as plain arrays, so no access may move across a call of one. */
#if defined(__GNUC__)
#define BARRIER __asm__ volatile("" : : : "memory")
#elif defined(__CUDACC_RTC__)
#define BARRIER
#else
#define BARRIER
#define __builtin_prefetch(address) ((void)(address))
static int __builtin_clzll(uint64_t x) { return x >> 63 ? 0 : 1 + __builtin_clzll(x << 1); }
#endif

typedef enum gy_status {
    GY_INVALID = 1,
    GY_OUT_OF_RANGE,
    GY_OUT_OF_MEMORY,
    GY_CHECK_FAILED
} gy_status;
typedef enum gy_dtype { GY_F32, GY_F64, GY_I32, GY_I64, GY_U8, GY_BOOL, DTYPE_COUNT } gy_dtype;
enum { MEMORY_ALIGNMENT = 64 };

typedef struct gy_shape {
    int64_t rank, dims[8];
} gy_shape;

typedef struct gy_tensor {
    gy_dtype dtype;
    gy_shape shape;
    void *data;
} gy_tensor;

static int64_t gy_dtype_size(gy_dtype d) {
    return d >= GY_U8 ? 1 : d == GY_F32 || d == GY_I32 ? 4 : 8;
}

typedef struct ir_node {
    struct {
        int64_t n;
        int axis, span, flag;
        const void *payload;
    } attrs;
    int operand_count;
    struct {
        struct {
            int depth;
        } type;
    } results[1];
    struct {
        const char *subject;
    } origin;
} ir_node;

typedef int error;
typedef struct list list;
typedef struct list_pool list_pool;

typedef struct op_call {
    const ir_node *node;
    const gy_tensor *in;
    gy_tensor out;
    list_pool *lists;
    error *error;
} op_call;

static bool run_kernel(bool (*kernel)(const op_call *c), const op_call *c) {
    BARRIER;
    bool done = kernel(c);
    BARRIER;
    return done;
}

static bool error_set(error *e, gy_status status, const char *format, ...) {
    (void)format;
    *e = (int)status;
    return false;
}

typedef struct type_text {
    const char *text;
} type_text;

static type_text shape_name(gy_shape shape) { return (void)shape, LITERAL(type_text){""}; }
static void error_append(error *e, const char *format, ...) { (void)e, (void)format; }
static void error_prepend(error *e, const char *subject) { (void)e, (void)subject; }
static void error_name_trip(error *e, bool is_step, int64_t n) { (void)e, (void)is_step, (void)n; }

static int64_t shape_product(const gy_shape *shape, int64_t from, int64_t to);
#define gy_shape_count(shape) shape_product(&(shape), 0, (shape).rank)
#define random_uniform(...) fill_uniform(__VA_ARGS__, make_batch)

/* Exported lists have only the memory that was set aside for them. */
#if !defined(TAKE_MEMORY)
#define TAKE_MEMORY(allocator, size) ((void)(allocator), (void)(size), NULL)
#endif

typedef struct gy_allocator gy_allocator;

static void *memory_new(const gy_allocator *allocator, size_t size, error *e) {
    void *memory = TAKE_MEMORY(allocator, size);
    if (!memory) *e = GY_OUT_OF_MEMORY;
    return memory;
}

static int64_t size_aligned(int64_t n) {
    return size_add(n, MEMORY_ALIGNMENT - 1) / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
}

#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)0)
