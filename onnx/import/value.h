/* What the importer knows of a value while it traces. Gyre needs ranks, axes and most sizes by
   then, and ONNX computes them like any data, so as much as can be is worked out on the way. */
#ifndef GYRE_ONNX_IMPORT_VALUE_H
#define GYRE_ONNX_IMPORT_VALUE_H

#include "gyre/gyre.h"
#include "import/element_types.h"

typedef enum value_kind {
    ABSENT,   /* an operand that is left out, or an optional value that is empty */
    TENSOR,   /* known, partly known, or only traced */
    SEQUENCE, /* whose length is known */
    ARRAY,    /* a sequence whose length is not */
} value_kind;

/* Sequences share their items, so that appending to the longest one takes no copy. */
typedef LIST(struct value) value_list;

typedef struct value {
    value_kind kind;
    onnx_type type;
    gy_shape shape;
    /* Its handle. One for what is known is made when it is needed, and made again if the branch or
       body that needed it has ended. */
    gy_value traced;

    const struct step *maker; /* whose output it is, if that is not RAW, or appends to an ARRAY */

    const void *data;      /* the elements, if all are known */
    bool is_stored;        /* they belong to the model */
    struct value *entries; /* or else each as a scalar, if it is a shape or computed from one */
    int64_t size;          /* of such an entry that is a run-time size: its token */

    /* A bool, if a branch may have given a placeholder for it; else None. See ops/branches.c. */
    gy_value is_placeholder;

    value_list *items; /* the first `length` are those of a SEQUENCE */
    int64_t length;
    gy_value
        stacked; /* an ARRAY's elements as one tensor, if a Loop has made that too; else None */
} value;

enum { MOST_ENTRIES = 2 * GY_MAX_RANK };

static inline gy_dtype dtype_of(const value *v) { return element_type_of(v->type)->dtype; }

/* The bytes of a tensor whose sizes are known. */
static inline int64_t bytes_of(const value *v) {
    return gy_shape_count(v->shape) * gy_dtype_size(dtype_of(v));
}

static inline value known_value(onnx_type type, gy_shape shape, const void *data) {
    return (value){TENSOR, type, shape, .data = data};
}

/* For a tensor, an array or None. */
value traced_value(gy_value x, onnx_type type);

/* An element of a known tensor. A float loses its fraction, and saturates. */
int64_t integer_in(const value *v, int64_t position);
double number_in(const value *v, int64_t position);

#endif
