/* Finds a cycle that the dates do not tell, such as the tides, or a week in numbered rows. */
#ifndef CLI_CYCLES_H
#define CLI_CYCLES_H

#include "forecast/collection.h"

/* Replaces the design's seasons by a cycle of at most `longest` rows, if that clearly fits the
   series better than any of them. It does not look at the held-out share of a series. */
void prefer_hidden_cycle(collection *c, const options *o, int64_t longest);

#endif
