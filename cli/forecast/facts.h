/* What a forecaster's folder remembers of its training data. */
#ifndef CLI_FACTS_H
#define CLI_FACTS_H

#include "forecast/collection.h"

/* Writes the facts, and numbers the series. */
void facts_remember(model *m, const collection *c);

/* Finds the series of another file among them, and sets how far each has been trained on. */
void facts_recall(const model *m, collection *c);

/* Whether the facts are sound. Only then may the other functions read them. */
bool facts_are_whole(const model *m);
design design_of(const model *m);

/* Whether any series that the model has learned from was ever negative. */
bool facts_have_negatives(const model *m);

/* The share of true values that an interval should hold: --level, or else that of the training. */
double interval_level(const model *m);

#endif
