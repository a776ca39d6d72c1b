/* The formulas for f32, as primitives. */
#define REAL_BITS 32
#define FORMULAS f32_formulas
#include "backend/cpu/emitter/record.h"
