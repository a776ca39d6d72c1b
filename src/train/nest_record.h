/* Nests that outlive their trace: a step's result, and the state of an evaluation. */
#ifndef GYRE_TRAIN_NEST_RECORD_H
#define GYRE_TRAIN_NEST_RECORD_H

#include "gyre/trace.h"
#include "ops/ports.h"

/* The structure of a nest, and the types and shapes of its tensors. NULL stands for None's. */
typedef struct outline outline;

/* Describes `nest`, and gives the tuple of its tensors. A lone tensor gets the path `lone`. On
   failure, fails the trace. */
outline *outline_new(gy_trace *t, gy_value nest, const char *lone, gy_value *tensors);
void outline_free(outline *l);

/* A bool scalar: whether the `tensors` of `l` would fit `wanted`, as in `record_fits`. */
gy_value outline_fits(gy_trace *t, const outline *l, gy_value tensors, const outline *wanted);

/* A nest on the host: the result that steps leave, and the outline that gives it its structure. */
typedef struct record {
    step_result result;
    outline *outline;
    gy_field *fields;
    int64_t count;
} record;

/* After a commit of the tensors that `outline_new` gave with `l`. With NULL, it holds None. */
void record_update(record *r, outline *l);
void record_free(record *r);

/* Whether the record's nest has the structure, the types and the fixed sizes of `l`. */
bool record_fits(const record *r, const outline *l);

/* An outline that the record fits. Sizes are left open where they differ from those of `earlier`,
   so that a state which grows is compiled for twice at most. On failure, fails the trace. */
outline *record_generalize(gy_trace *t, const record *r, const outline *earlier);

/* The nest that is the result of the last whole step, which must fit `l`. */
gy_value outline_receive(gy_trace *t, const outline *l);

#endif
