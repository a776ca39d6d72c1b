/* Checks what must hold of any traced graph. A failure is a fault in the library, never in the
   user's program. */
#ifndef GYRE_IR_VERIFY_H
#define GYRE_IR_VERIFY_H

#include "ir/ir.h"

bool ir_verify(const ir_graph *g, arena *scratch, error *e);

#endif
