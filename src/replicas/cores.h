/* How many cores each host can count on, where several may share a machine. */
#ifndef GYRE_REPLICAS_CORES_H
#define GYRE_REPLICAS_CORES_H

#include "base/cpu.h"

/* What one host may use. It travels as bytes. */
typedef struct allowance {
    uint64_t machine;      /* a hash of its name */
    int64_t quota;         /* of its control group, which the hosts of a machine share */
    int64_t machine_cores; /* those that a process there may use if nothing binds it */
    core_set cores;        /* those that it is bound to */
} allowance;

allowance allowance_of_process(void);

/* A host's machine, as the hosts on it divide it up. */
typedef struct neighbourhood {
    const allowance *own;
    int64_t hosts;   /* all those on the machine */
    int64_t rivals;  /* those that may use any of its cores, itself included */
    core_set shared; /* the cores of the rivals */
    core_set used;   /* the cores of all */
} neighbourhood;

/* Call this with every host of the job, on a neighbourhood that starts with only `own`. */
void neighbourhood_add(neighbourhood *n, const allowance *host);

/* The cores that fall to the host, which may be less than one. */
double neighbourhood_share(const neighbourhood *n);

/* The cores of the machine that no host of the job may use. */
int64_t neighbourhood_idle_cores(const neighbourhood *n);

#endif
