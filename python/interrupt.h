/* Ctrl-C during a run. Python's handler only leaves a note for the interpreter, which reads it when
   the library returns; so for that long, another handler cancels the run and then calls Python's.
   SIGTERM gets the same during a call that can save its work. */
#ifndef GYRE_PYTHON_INTERRUPT_H
#define GYRE_PYTHON_INTERRUPT_H

#include "gyre/gyre.h"

typedef struct gyre_watch {
    void (*cancel)(void *target); /* must be safe in a signal handler */
    void *target;
    bool fired;
    bool heeds_sigterm;
    struct gyre_watch *outer;
} gyre_watch;

/* For the main thread only. Watches nest. Ending one that has not begun does nothing. */
void gyre_watch_begin(gyre_watch *watch);
void gyre_watch_end(gyre_watch *watch);

#endif
