/* Reads an einsum equation, and gives each axis of its operands and of its result a label. */
#ifndef GYRE_TRACE_EQUATION_H
#define GYRE_TRACE_EQUATION_H

#include "ir/ir.h"

/* Labels are numbers. The first GY_MAX_RANK are for the axes under an ellipsis, whose last axis has
   the last of them. The capitals and the small letters follow. So their order is that of an
   implicit result, and a set of them fits in one word. */
enum { LABEL_COUNT = GY_MAX_RANK + 52 };

typedef uint64_t label_set;

typedef struct label_list {
    int count;
    uint8_t at[GY_MAX_RANK];
} label_list;

/* A tensor, with a label for each of its axes. */
typedef struct labelled {
    ir_value *x;
    label_list labels;
} labelled;

static inline label_set label_bit(int label) { return (label_set)1 << label; }

label_set labels_in(const label_list *labels);

/* The letter, or "...", for messages. */
type_text label_name(int label);

/* Fills in the labels of the operands, whose tensors are given, and returns those of the result. It
   fails the graph if the equation is malformed or does not suit their number or their ranks. */
label_list equation_read(ir_graph *g, const char *equation, labelled *operands, int count);

#endif
