/* Works out what depends only on constants, by translating it in an eager trace. So each op has one
   translation, whether its operands are known or not. */
#ifndef GYRE_ONNX_IMPORT_FOLDING_H
#define GYRE_ONNX_IMPORT_FOLDING_H

#include "import/translation.h"

/* False if an operand is not known, the results are too large to be worth keeping, or the op fails.
   It is then to be traced, and so fails only if it runs, and with the usual message. */
bool fold_node(node *n);

/* make(n, user), which may read only that set of operands. If they are known, it is computed now,
   and the result is a constant. This is for laying out weights. */
gy_value precomputed(node *n, unsigned operands, gy_value (*make)(node *n, const void *user),
                     const void *user);

#endif
