/* Nests that outlive their trace: a step's result, and the state of an evaluation. */
#ifndef GYRE_TRAIN_NEST_RECORD_H
#define GYRE_TRAIN_NEST_RECORD_H

#include "base/memory.h"
#include "gyre/trace.h"

/* The structure of a nest, and the types and shapes of its tensors. NULL stands for None's. */
typedef struct outline outline;

/* Describes `nest`, and gives the tuple of its tensors. A lone tensor gets the path `lone`. On
   failure, fails the trace. */
outline *outline_new(gy_trace *t, gy_value nest, const char *lone, gy_value *tensors);
void outline_free(outline *l);

/* A nest on the host. It holds None when zeroed. */
typedef struct record {
    outline *outline;
    gy_field *fields;        /* followed by their data */
    int64_t count, capacity; /* of the fields, and of their block in bytes */
} record;

/* Copies the tensors of a nest with an outline from `outline_new`. It allocates only for a nest
   that is larger than any before. */
bool record_store(record *r, outline *l, const gy_field *tensors, const gy_allocator *allocator,
                  error *e);
void record_clear(record *r);
void record_free(record *r, const gy_allocator *allocator);

/* Whether the record's nest has the structure, the types and the fixed sizes of `l`. */
bool record_fits(const record *r, const outline *l);

/* An outline that the record fits. Sizes are left open where they differ from those of `earlier`,
   so that a state which grows is compiled for twice at most. On failure, fails the trace. */
outline *record_generalize(gy_trace *t, const record *r, const outline *earlier);

/* The nest that the record holds at run time, which must then fit `l`. */
gy_value record_trace(gy_trace *t, record *r, const outline *l);

#endif
