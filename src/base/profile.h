/* The profile records where a context's programs spend their time, and what the compiler did with
   their loops. */
#ifndef GYRE_BASE_PROFILE_H
#define GYRE_BASE_PROFILE_H

#include <stdatomic.h>

#include "base/memory.h"

typedef struct profile profile;

/* One kind of work. Runs on any thread add to it. */
typedef struct profile_line {
    atomic_int_least64_t calls, nanoseconds, operations;
    char label[];
} profile_line;

/* The allocator must outlive the profile. */
profile *profile_new(const gy_allocator *allocator, error *e);
void profile_free(profile *p);

/* The line with that label, made on first use; NULL on failure. */
profile_line *profile_line_for(profile *p, const char *label, error *e);

/* The time of whole calls, of which the other lines are part. */
profile_line *profile_total(profile *p);

/* Adds a remark, unless it is there already. */
bool profile_remark(profile *p, const char *remark, error *e);

void profile_add(profile_line *line, int64_t start, int64_t operations);

#endif
