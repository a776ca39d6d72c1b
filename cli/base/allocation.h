/* Allocates the command's memory. A block lasts until it is released or the command ends, so no
   path through the code has to clean up. Running out ends the program. Only the main thread may
   allocate. */
#ifndef CLI_ALLOCATION_H
#define CLI_ALLOCATION_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTS(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* These round down, also below zero. The divisor is positive. */
static inline int64_t modulo(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
static inline int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }

_Noreturn void out_of_memory(void);

/* Zeroed. */
__attribute__((returns_nonnull)) void *allocate(int64_t count, size_t size);
void release(void *block);
void release_all(void);

/* Makes room for `needed` items. */
__attribute__((returns_nonnull)) void *reserve(void *items, int64_t *capacity, int64_t needed,
                                               size_t size);

#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *at;                                                                                  \
        int64_t count, capacity;                                                                   \
    }
#define RESERVE(list, more)                                                                        \
    ((list).at = reserve((list).at, &(list).capacity, (list).count + (more), sizeof *(list).at))
#define PUSH(list, ...) (RESERVE(list, 1), (list).at[(list).count++] = (__VA_ARGS__))

/* Text that ends with a NUL once anything, even nothing, has been appended. */
typedef LIST(char) buffer;
void append(buffer *b, const void *bytes, int64_t size);
__attribute__((format(printf, 2, 0))) void append_list(buffer *b, const char *form,
                                                       va_list arguments);
PRINTS(2) void append_format(buffer *b, const char *form, ...);

PRINTS(1) char *format(const char *form, ...);

#endif
