/* Functions that transform a callback: `gy_vmap`, forward mode, Jacobians and Hessians. */
#ifndef GYRE_TRANSFORMS_H
#define GYRE_TRANSFORMS_H

#include "gyre/trace.h"

#endif
