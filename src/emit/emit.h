/* A plan as C source. Each of these leaves a failure in the arena, whose memory the text is in. */
#ifndef GYRE_EMIT_EMIT_H
#define GYRE_EMIT_EMIT_H

#include "emit/source.h"
#include "plan/plan.h"

/* Defines a native_module. The plan must have been made with the option `native`. The text has no
   address in it, so equal programs give equal text. */
source emit_native(arena *a, const plan *p, cpu_isa isa);

#define EXPORT_MARK "/* Exported by Gyre" /* begins both files */

typedef struct exported {
    source header, code;
} exported;

/* Two files that need only the C library; the second includes the first as `name`.h. The plan must
   neither pack, split nor skip rows. */
exported emit_exported(arena *a, const plan *p, const char *name);

#endif
