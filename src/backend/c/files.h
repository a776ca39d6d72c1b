/* A plan as C source. A failure is left in the arena, whose memory the text is in. */
#ifndef GYRE_C_FILES_H
#define GYRE_C_FILES_H

#include "backend/c/source.h"
#include "plan/plan.h"

#define EXPORT_MARK "/* Exported by Gyre" /* begins both files */

/* Exported code is planned for one core that packs no weights. Each fold is a loop of its own. */
static inline plan_target export_target(void) { return (plan_target){.machine = {1}}; }

typedef struct exported {
    source header, code;
} exported;

/* Two files that need only the C library; the second includes the first as `name`.h. The plan must
   neither pack, split nor skip rows. */
exported write_files_of(arena *a, const plan *p, const char *name, uint64_t seed);

#endif
