/* Finds NVIDIA's libraries at run time, so that one build serves machines with and without them.

   The driver and NVRTC are loaded when a context is made. If either is missing, that fails and says
   which. */
#ifndef GYRE_DEVICE_LIBRARIES_H
#define GYRE_DEVICE_LIBRARIES_H

#include "base/error.h"
#include "device/cuda_calls.h"

bool cuda_calls_load(cuda_calls *out, error *e);

#endif
