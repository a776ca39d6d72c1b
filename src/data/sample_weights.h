/* Joins sample and class weights into one array of floats for each output. */
#ifndef GYRE_DATA_SAMPLE_WEIGHTS_H
#define GYRE_DATA_SAMPLE_WEIGHTS_H

#include "data/pairing.h"
#include "gyre/data.h"

/* The modes are known ones, and if there are several, as many as `outputs`. */
bool weights_check_modes(const gy_data *data, int outputs, error *e);

/* Gives `out` the paths of `y`, whose arrays have rows; or no leaves, if no output has weights.
   Arrays that are not the user's own go in the arena. */
bool weights_resolve(arena *a, const gy_data *data, const host_nest *y, host_nest *out);

#endif
