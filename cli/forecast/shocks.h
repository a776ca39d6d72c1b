/* Passing shocks in a series, which a forecaster should neither repeat nor learn to expect. */
#ifndef CLI_SHOCKS_H
#define CLI_SHOCKS_H

#include "forecast/evidence.h"

/* Makes the shocks in `y`, f64 [B, rows], NaN. If there are known inputs, it leaves all rows for
   those to explain. */
gy_value hide_shocks(const design *d, gy_value y);

/* How many rows after a row are looked at to judge it. */
int64_t shock_reach(const design *d);

#endif
