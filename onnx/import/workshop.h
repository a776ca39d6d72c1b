/* A context of the importer's own, in which it folds constants and rehearses. What fails there
   harms no trace of the user's, and a cap on its memory stops a small file that computes huge
   constants. */
#ifndef GYRE_ONNX_IMPORT_WORKSHOP_H
#define GYRE_ONNX_IMPORT_WORKSHOP_H

#include "gyre/trace.h"
#include "ledger.h"

/* Fill in the first two fields and zero the rest. It must not move. */
typedef struct workshop {
    ledger *ledger; /* gives its allocator, and fails if that refuses */
    int64_t cap, used;
    gy_context *context;
} workshop;

/* NULL after failing the ledger. */
gy_trace *workshop_trace(workshop *w, bool eager);
void workshop_close(workshop *w);

#endif
