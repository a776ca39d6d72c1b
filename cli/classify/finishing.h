/* Finishes a classifier without a cell, after its training. */
#ifndef CLI_FINISHING_H
#define CLI_FINISHING_H

#include "classify/labelled.h"

/* A task's `calibrate`: sets how much each path counts, so that the held-out rows are likeliest. */
bool classifier_calibrate(model *m, const examples *data);

/* A task's `complete`: trains for a short while more, on the held-out rows too. */
bool classifier_complete(model *m, const examples *data);

#endif
