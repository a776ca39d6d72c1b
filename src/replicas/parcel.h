/* Parcels: lists of tensors in one block without pointers, which can go to another host. */
#ifndef GYRE_REPLICAS_PARCEL_H
#define GYRE_REPLICAS_PARCEL_H

#include "base/memory.h"

/* Memory that grows to the most that was asked of it, and keeps nothing as it does. Empty when
   zeroed; `data` is for `memory_free`. */
typedef struct scratch {
    char *data;
    int64_t capacity;
} scratch;

bool scratch_reserve(scratch *s, const gy_allocator *allocator, int64_t bytes, error *e);

/* NULL stands for one without tensors. */
typedef struct parcel parcel;

/* Returns the parcel's size, a multiple of MEMORY_ALIGNMENT; 0 without tensors, or on failure. */
int64_t parcel_pack(scratch *into, const gy_allocator *allocator, const gy_tensor *tensors,
                    int64_t count, error *e);

int64_t parcel_count(const parcel *p);
gy_tensor parcel_tensor(const parcel *p, int64_t i);

/* Anything else travels as a u8 vector: a struct, or a text with its NUL. */
gy_tensor bytes_as_tensor(const void *bytes, size_t size);
gy_tensor text_as_tensor(const char *text);

#endif
