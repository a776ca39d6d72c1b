/* The formulas for f64, as primitives. */
#define REAL_BITS 64
#define FORMULAS f64_formulas
#include "backend/cpu/emitter/record.h"
