/* What the parts of the task `forecast` need from its definition. */
#ifndef CLI_FORECASTER_H
#define CLI_FORECASTER_H

#include "model/task_model.h"

/* Like the task's `infer`, but with the copy that has not learned from the held-out rows. */
gy_value forecaster_witness(gy_trace *t, gy_value none, void *user);

/* How many forecasts are made at a time. */
int64_t forecaster_batch(const model *m);

/* The loss of one value, given the truth less the forecast, and the two distances of its band. */
double forecaster_loss(double error, double below, double above);

#endif
