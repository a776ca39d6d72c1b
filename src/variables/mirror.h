/* On a GPU, a variable that programs use has a second copy there, its mirror. Values move only when
   the other side needs them, so they stay on the GPU from call to call.

   The variable's `version` says who is behind. So whatever replaces all its elements on the host
   need only raise that, but whatever reads them there must go through `variable_value`. */
#ifndef GYRE_VARIABLES_MIRROR_H
#define GYRE_VARIABLES_MIRROR_H

#include <stdatomic.h>

#include "base/error.h"
#include "gyre/variable.h"

/* The device's lock guards the first three. */
typedef struct mirror {
    char *data;             /* NULL until a program needs it */
    uint64_t version;       /* of the values that it has */
    bool is_ahead;          /* a kernel wrote those, and the host has not fetched them */
    atomic_bool is_watched; /* the user has the host's address, and may read there at any time */
} mirror;

/* Counters and dials, which the host reads all the time, have no mirror. A variable that small
   travels to the GPU and back with each launch, so the host has its value between launches. */
enum { TRAVELLING_BYTES = 8 };

/* The variable's tensor on the host, brought up to date. If that fails, `e` says why. */
gy_tensor variable_value(const gy_var *var, error *e);

/* The mirror's address, with the latest values there; or NULL. */
char *mirror_refresh(gy_var *var, error *e);

/* For when the user reads or sets it; see `visits` in device/device.h. */
void mirror_note_visit(const gy_var *var);

/* Notes that a kernel has committed a write. */
void mirror_note_write(gy_var *var);

void mirror_free(gy_var *var);

#endif
