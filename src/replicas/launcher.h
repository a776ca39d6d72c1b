/* What the environment says of the job that this process belongs to. */
#ifndef GYRE_REPLICAS_LAUNCHER_H
#define GYRE_REPLICAS_LAUNCHER_H

#include "base/error.h"

typedef struct launcher {
    const char *name;     /* NULL if no launcher started this process */
    const char *variable; /* of the environment, which gave the number of processes */
    int64_t processes;
} launcher;

launcher launcher_find(void);

/* The place of this process among those of the job on its machine, or 0. */
int64_t launcher_local_rank(void);

/* Fails unless MPI has found all the processes that the launcher started. */
bool launcher_check_world(const launcher *l, int64_t world, error *e);

#endif
