/* Gives each new iterator the number of the pass that it makes, on which shuffles and random maps
   depend. */
#ifndef GYRE_DATA_PASS_NUMBER_H
#define GYRE_DATA_PASS_NUMBER_H

#include "data/stage.h"

/* 0 for the first iterator over this pipeline, 1 for the second, and so on; 0 on failure. */
int64_t passes_next(stage *s, error *e);

#endif
