/* Builds the nest of an element in a trace. Each open size is tied to the first one that has its
   symbol. */
#include "data/traced.h"

#include "gyre/ops.h"

/* The run-time size of the symbol in the leaves before `leaf`, or GY_ANY. */
static int64_t earlier_size(const layout *l, const gy_entry *entries, int leaf, int64_t symbol) {
    for (int i = 0; i < leaf; i++)
        for (int64_t axis = 0; axis < l->leaves.at[i].shape.rank; axis++)
            if (l->leaves.at[i].shape.dims[axis] == symbol) return gy_dim(entries[i].value, axis);
    return GY_ANY;
}

gy_value layout_nest(const layout *l, gy_trace *t, gy_entry *entries) {
    int count = l->leaves.count;
    for (int i = 0; i < count; i++) {
        gy_shape shape = l->leaves.at[i].shape;
        for (int64_t axis = 0; axis < shape.rank; axis++)
            if (shape.dims[axis] < 0)
                shape.dims[axis] = earlier_size(l, entries, i, shape.dims[axis]);
        entries[i] = (gy_entry){l->leaves.at[i].path, gy_ensure_shape(entries[i].value, shape)};
    }
    for (int i = 0; i < l->nones.count; i++) entries[count++] = (gy_entry){l->nones.at[i], GY_NONE};
    return gy_nest(t, entries, count);
}
