/* Where the rows of a vmap should lie in memory. */
#ifndef GYRE_BATCH_LANES_H
#define GYRE_BATCH_LANES_H

#include "ir/control.h"

/* Whether most of the work in a vmap's body is too narrow to fill vectors by itself. The rows then
   go on the last axis, so that each has a lane of the vectors. Otherwise they go on the first. */
bool suits_lanes(const ir_region *body);

#endif
