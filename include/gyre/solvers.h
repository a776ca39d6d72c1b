/* Solvers for differential equations, minima and least squares. */
#ifndef GYRE_SOLVERS_H
#define GYRE_SOLVERS_H

#include "gyre/trace.h"

#endif
