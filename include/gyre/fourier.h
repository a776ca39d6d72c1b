/* Fourier transforms of real signals. */
#ifndef GYRE_FOURIER_H
#define GYRE_FOURIER_H

#include "gyre/trace.h"

#endif
