/* Frees the rules of custom gradients that a trace still holds, when the trace is freed. */
#ifndef GYRE_TRACE_CUSTOM_GRADIENT_H
#define GYRE_TRACE_CUSTOM_GRADIENT_H

#include "gyre/trace.h"

void rules_free(gy_trace *t);

#endif
