/* Turns a dataset's element into values of a trace, for a draw, a map or a filter. */
#ifndef GYRE_DATA_TRACED_H
#define GYRE_DATA_TRACED_H

#include "data/layout.h"
#include "gyre/nest.h"

/* Ties the tensors in the first entries, one for each leaf, so that sizes with one symbol become
   one run-time size. Returns their nest. There must be room for each None after them. */
gy_value layout_nest(const layout *l, gy_trace *t, gy_entry *entries);

#endif
