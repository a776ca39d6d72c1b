/* All of the library's memory comes through these functions, from the user's allocator. On top of
   them are arenas, which are freed all at once, and growable arrays that live in an arena. */
#ifndef GYRE_BASE_MEMORY_H
#define GYRE_BASE_MEMORY_H

#include "base/error.h"
#include "base/exportable.h"
#include "gyre/context.h"

/* A cache line, and the widest vector. */
enum { MEMORY_ALIGNMENT = 64 };

/* No address space is larger, and what asks for more has usually overflowed. */
#define MEMORY_MOST_BYTES (INT64_C(1) << 47)

extern const gy_allocator default_allocator;

/* The same, but it refuses a block that would take a cgroup of the process past its memory limit.
   `root` is as in base/cgroup.h, and is kept. */
gy_allocator cgroup_allocator(const char *root);

/* Uninitialised, aligned to MEMORY_ALIGNMENT. On failure, returns NULL and sets `e`. */
void *memory_new(const gy_allocator *allocator, size_t size, error *e);
void *memory_zeroed(const gy_allocator *allocator, size_t size, error *e);
void memory_free(const gy_allocator *allocator, void *memory);

/* Has the system provide its pages now, and changes nothing in it. It may be NULL. */
void memory_touch(void *memory, int64_t bytes);

/* Aligned only as C's own types need, which the C library grants several times as fast. */
void *memory_new_small(const gy_allocator *allocator, size_t size, error *e);

/* Arithmetic on sizes that are not negative. It saturates, and no allocator grants INT64_MAX. */
static inline int64_t size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t size_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t size_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* How many pieces of a positive `size` it takes to hold n. */
static inline int64_t size_pieces(int64_t n, int64_t size) { return n / size + (n % size > 0); }

/* The same for work that is shared out, which has one part even if it is empty. */
static inline int64_t size_parts(int64_t n, int64_t size) {
    return n <= size ? 1 : size_pieces(n, size);
}

static inline int64_t size_aligned(int64_t n) {
    return size_add(n, MEMORY_ALIGNMENT - 1) / MEMORY_ALIGNMENT * MEMORY_ALIGNMENT;
}

/* Memory that is freed all at once. Fill in the first two fields and zero the rest. */
typedef struct arena {
    const gy_allocator *allocator;
    error *error; /* where running out is reported */
    struct chunk *chunks;
    size_t left; /* in the newest chunk */
} arena;

/* Zeroed memory, or NULL after reporting the failure. */
void *arena_new(arena *a, size_t count, size_t size);
void *arena_copy(arena *a, const void *source, size_t size);
char *arena_string(arena *a, const char *source);

/* Leaves the arena empty and usable. */
void arena_free(arena *a);

#define ARENA_NEW(a, type, count) ((type *)arena_new(a, (size_t)(count), sizeof(type)))

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *at;                                                                                  \
        int count, capacity;                                                                       \
    }

/* Makes room for one more element in an array. `at` is the address of the array's pointer. */
bool vec_grow(arena *a, void *at, int count, int *capacity, size_t size);

/* Appends an element, and is false if memory ran out. The element must not change the array. */
#define VEC_PUSH(a, vec, ...)                                                                      \
    vec_pushed(vec_grow(a, &(vec).at, (vec).count, &(vec).capacity, sizeof((vec).at[0])) &&        \
               ((vec).at[(vec).count] = (__VA_ARGS__), ++(vec).count))

static inline bool vec_pushed(bool pushed) { return pushed; }

/* Runs `item` over pointers to the elements. The body must not push to the array. */
#define FOR_EACH(type, item, vec)                                                                  \
    for (type *item = (vec).at; item && item < (vec).at + (vec).count; item++)

#endif
