/* The run configuration: its rules, its defaults, and what follows from it. */
#ifndef GYRE_REPLICAS_CONFIG_H
#define GYRE_REPLICAS_CONFIG_H

#include "base/error.h"
#include "gyre/replicas.h"

enum { MAX_REPLICAS = 65536, MAX_CORES_PER_REPLICA = 128 };

typedef struct job_name {
    char text[128];
} job_name;

/* Copies and checks a configuration, and fills in its modes and job name, which is NULL or lies in
   `name`. The loop's length stays unset, since `gy_model_fit` has a default of its own. */
bool config_read(const gy_context *context, gy_replica_config *out, job_name *name,
                 const gy_replica_config *given, error *e);

/* Fails if TF_CONFIG describes a cluster other than that of these hosts. Each of its tasks would
   otherwise train a model of its own. */
bool config_check_cluster(const gy_context *context, int64_t hosts, error *e);

/* Fills in the replicas and their cores, where each host has `cores`. */
bool config_divide(gy_replica_config *c, int64_t hosts, int64_t cores, error *e);

#endif
