/* Checks that all replicas are sure to come to each exchange of a trace. */
#ifndef GYRE_TRACE_AGREEMENT_H
#define GYRE_TRACE_AGREEMENT_H

#include "gyre/trace.h"

void check_agreement(gy_trace *t);

#endif
