/* What the library's own callers can do with a run, beyond the public API. */
#ifndef GYRE_PROGRAM_STEERING_H
#define GYRE_PROGRAM_STEERING_H

#include "gyre/program.h"
#include "ops/ports.h"

/* Has the run use this flag for cancelling, in place of its own. It clears the flag on obeying it.
 */
void run_watch_cancel(gy_run *run, atomic_bool *flag);

/* `gy_program_is_current` of its program, but quick while no setting of the context changes. */
bool run_is_current(gy_run *run);

/* Gives the run a place for the result of its steps, which must outlast its calls. */
void run_lend_result(gy_run *run, step_result *result);

/* Calls a program that has a step loop, for at most that many steps, and gives the number that were
   committed. It may be fewer without any failure: the batches may have run out, or the program may
   be out of date. */
int64_t run_call_steps(gy_run *run, int64_t steps);

/* How the latest call ended. */
const error *run_error(const gy_run *run);

#endif
