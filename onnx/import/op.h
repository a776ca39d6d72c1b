/* An op of ONNX is a row in a table of its family, in ops/, and a function that translates it.

   To add an op, give it both in the file of its family, and list it in docs/onnx.md. The row names
   the attributes that the function handles, and any other is refused. */
#ifndef GYRE_ONNX_IMPORT_OP_H
#define GYRE_ONNX_IMPORT_OP_H

#include "gyre/ops.h"

typedef struct node node;

#define OPERAND(i) (1U << (i))

/* In place of the most operands. */
enum { MANY = INT32_MAX };

typedef enum op_flag {
    /* It only rearranges the elements of its first operand, or with MANY those of all. */
    MOVES = 1,
    /* It works on each element alone, and is worth following through the entries of a shape. */
    EACH = 2,
    /* Given sizes, it gives a size. */
    KEEPS_SIZES = 4,
    /* The type of its result is not that of an operand, but what the function makes or sets. */
    OWN_TYPE = 8,
    /* Its results differ from run to run. */
    DRAWS = 16,
    /* The function reads and writes the importer's values, which need not be tensors. */
    RAW = 32,
} op_flag;

typedef struct op {
    const char *name;
    /* Returns the result, or a tuple of the results. A RAW op returns None. */
    gy_value (*translate)(node *n);
    int least, most;        /* operands */
    const char *attributes; /* all that it heeds, between blanks; any other is refused */
    unsigned flags;
    int since;      /* the first opset in which it means what it does here */
    int typed_like; /* the operand whose type the result has */
    /* Sets of operands: those whose elements must be known while tracing, those whose elements it
       never reads, and those that are running statistics. */
    unsigned known, unread, statistics;
    /* For a function that serves several ops. */
    gy_value (*unary)(gy_value x);
    gy_value (*binary)(gy_value a, gy_value b);
    gy_value (*reduce)(gy_value x, const gy_axes *axes);
} op;

/* Each ends with a row without a name. */
extern const op activation_ops[], arithmetic_ops[], attention_ops[], branch_ops[],
    convolution_ops[], cutting_ops[], indexing_ops[], linear_attention_ops[], loop_ops[],
    loss_ops[], making_ops[], norm_ops[], pooling_ops[], product_ops[], recurrent_ops[],
    reduction_ops[], scan_ops[], sequence_ops[], shape_ops[];

/* NULL if Gyre lacks it. */
const op *find_op(const char *name);

/* Where a word stands among words with blanks between them, which may be NULL; or else -1. */
int word_position(const char *words, const char *word);

#endif
