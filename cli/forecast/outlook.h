/* Shows forecasts: as CSV, and as charts in the report. */
#ifndef CLI_OUTLOOK_H
#define CLI_OUTLOOK_H

#include "forecast/backtest.h"

/* The task's `predict` and `headline`. */
bool outlook_predict(model *m, const char *path);
bool outlook_headline(model *m, const examples *data, buffer *page);

/* Charts some of the backtest's forecasts against the truth. */
void outlook_add_backtest(const model *m, const collection *c, const forecasts *f, buffer *page);

#endif
