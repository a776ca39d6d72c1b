/* Follows shapes through the ops that compute with them, entry by entry. In [batch, -1, 64] two
   entries are known, and the first is a size that Gyre knows by name; as one tensor, all that would
   be lost. */
#ifndef GYRE_ONNX_IMPORT_ENTRIES_H
#define GYRE_ONNX_IMPORT_ENTRIES_H

#include "import/translation.h"

/* An i64 tensor of that shape, whose elements are sizes or their tokens. */
value value_of_sizes(const node *n, gy_shape shape, const int64_t *sizes);

/* One element of any tensor with known sizes, as a scalar. */
value entry_at(value *v, int64_t position);

/* Whether it is an integer scalar that cannot be negative. */
bool is_size(const value *v);

/* Sets the node's output, if it can follow it. */
bool follow_entries(node *n);

#endif
