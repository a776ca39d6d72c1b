/* Learning rates that were set by hand, in checkpoints. Each goes with its optimizer's count of
   steps. It is a note and not a tensor, because it is only offered: a run that resumes with a rate
   of its own keeps that. */
#ifndef GYRE_TRAIN_RATE_NOTES_H
#define GYRE_TRAIN_RATE_NOTES_H

#include "train/selection.h"

bool rate_notes_add(const selection *s, safetensors *table, arena *a);
void rate_notes_apply(const selection *s, const safetensors *table);

/* The rate that the table has for the optimizer with that count, which was made with `first`. */
double noted_rate(const safetensors *table, const char *count, double first);

#endif
