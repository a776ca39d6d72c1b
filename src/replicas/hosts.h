/* Finding the other hosts, and agreeing with them on what to run. */
#ifndef GYRE_REPLICAS_HOSTS_H
#define GYRE_REPLICAS_HOSTS_H

#include "base/context.h"

/* The collectives that were given, or else MPI's, or else none, for a single host. Call their
   `release` even on failure. */
bool hosts_connect(gy_collectives *link, const gy_collectives *given, error *e);

/* The two below announce a failure that `e` holds, and fail on every host or on none. */

/* Compares the hosts' options, divides their cores, and warns if there are too few, or if a
   launcher leaves some unused. */
bool hosts_plan(const gy_collectives *link, gy_context *context, gy_replica_config *config,
                void *user, error *e);

bool hosts_agree(const gy_collectives *link, const gy_context *context, error *e);

#endif
