/* What the library's own callers can do with a run, beyond the public API. */
#ifndef GYRE_PROGRAM_STEERING_H
#define GYRE_PROGRAM_STEERING_H

#include <stdatomic.h>

#include "gyre/program.h"

/* Has the run use this flag for cancelling, in place of its own. It clears the flag on obeying it.
 */
void run_watch_cancel(gy_run *run, atomic_bool *flag);

/* `gy_program_is_current` of its program, but quick while no setting of the context changes. */
bool run_is_current(gy_run *run);

#endif
