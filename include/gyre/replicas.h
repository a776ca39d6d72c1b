/* Data parallelism: replicas run one function in step, as threads and on many hosts.

   Each replica has a context, and so variables, of its own. In it, optimizers apply the gradient
   of the loss over all the replicas' rows, and trainers, evaluators, controllers and models act as
   one: every replica must make the same calls on them, and gets the same status and output. A host
   is a process, such as a rank under `mpirun`. */
#ifndef GYRE_REPLICAS_H
#define GYRE_REPLICAS_H

#include "gyre/controller.h"

/* Who sets the input up, and how its batches reach R replicas, for a global batch of G rows. */
typedef enum gy_input_mode {
    GY_PER_SHARD_V1 = 1, /* each replica, with batches of G / R */
    GY_PER_HOST_V1 = 2,  /* each host, with batches of G / hosts that are cut into runs of rows */
    GY_PER_HOST_V2 = 3,  /* each host, with batches of G / R that go to its replicas in turn */
    GY_BROADCAST = 4,    /* replica 0, with batches of G that every replica gets whole */
    GY_SLICED = 5,       /* replica 0, with batches of G that are cut; for evaluation only */
} gy_input_mode;

/* Cuts the leaf of each batch at `path` into tiles: dims[axis] parts along each axis. Their number
   is that of a replica's cores, or 1 for the first core alone. */
typedef struct gy_partition {
    const char *path;
    gy_shape dims;
} gy_partition;

/* How hosts reach each other. All of them make the same calls in the same order, from the thread
   that called `gy_replicate`. A failure ends the job. */
typedef struct gy_collectives {
    size_t size;
    int64_t host, hosts;
    /* Host k holds bytes offsets[k] to offsets[k + 1] - 1 of the buffer, and gets all the rest. */
    gy_status (*all_gather)(void *user, void *buffer, const int64_t *offsets);
    /* Block k of `sent` becomes block `host` of what host k has received. */
    gy_status (*all_to_all)(void *user, const void *sent, void *received, int64_t block_bytes);
    void *user;
    gy_release_fn release; /* runs as `gy_replicate` returns */
} gy_collectives;

/* The run configuration. */
typedef struct gy_replica_config {
    size_t size;
    gy_iterations iterations_per_loop; /* of controllers that set none; default: 2 steps */

    /* The replicas on all hosts, and the threads of each: 1, 2, 4, ... or 128. One that is not set
       follows from the other and the cores. With neither, each host has one replica. */
    int64_t num_shards, num_cores_per_replica;

    gy_input_mode per_host_input_for_training; /* default: GY_PER_HOST_V1 */
    /* GY_SLICED, or by default GY_PER_HOST_V1, which means the mode of training. */
    gy_input_mode eval_training_input_configuration;
    /* The replicas of a host read their own batches all at once, and so in no order. */
    bool allow_per_host_v2_parallel_get_next;
    int64_t initial_infeed_sleep_secs; /* before the first batch is read */

    /* Needs GY_PER_HOST_V2 and `num_cores_per_replica`. Every core reads a leaf that has none. */
    const gy_partition *input_partition_dims;
    int64_t input_partition_count;

    /* Sees each batch before a replica's step does, on that replica's thread. The data is
       read-only, but it may put other tensors in the fields, which must last until its next
       call. */
    gy_status (*feed_hook)(gy_context *replica, gy_field *batch, int64_t count, void *user);

    int64_t host_call_every_n_steps; /* of trainers that set none; default 1 */

    /* Labels a controller's log, and names a folder for its summaries. Default: the text at
       service.tpu_worker_job_name in the JSON of the environment variable TF_CONFIG. */
    const char *job_name;

    /* Default: those of libgyre-mpi if a launcher started several processes, or else none. It is
       an error if MPI finds fewer of them, or if TF_CONFIG has a cluster of another size. */
    const gy_collectives *collectives;

    void (*log)(void *user, gy_log_level level, const char *line); /* gets warnings, on host 0 */
} gy_replica_config;

/* Applies the rules that depend neither on the hosts nor on the data, as `gy_replicate` does. */
GY_API gy_status gy_replica_config_check(gy_context *context, const gy_replica_config *config);

typedef gy_status (*gy_replica_fn)(gy_context *replica, void *user);

/* Runs `fn` once for each replica of this host, all at once, and the first on the calling thread.
   Each gets a new context with the options of `context`, whose threads count as the host's cores.
   What is made from it may outlast the call, and is then no longer replicated.

   Returns when all are done. If any fails, the calls of the others fail too, and every host reports
   that failure in `context`. The callbacks of `config` get `user` as well. */
GY_API gy_status gy_replicate(gy_context *context, gy_replica_fn fn, void *user,
                              const gy_replica_config *config);

typedef struct gy_replica {
    int64_t index, count; /* those of a host are consecutive */
    int64_t host, hosts;
    const gy_replica_config *config; /* with the replicas, cores, modes and job name filled in */
} gy_replica;

/* The replica that owns the context, or NULL outside `gy_replicate`. The result lasts until the
   replica's function returns. */
GY_API const gy_replica *gy_context_replica(const gy_context *context);

/* ---- Input */

typedef struct gy_input_context {
    int64_t host, replica; /* where the input is being set up */
    int64_t batch_size;
    /* how many set-ups there are, and which this is: for `gy_dataset_shard` */
    int64_t shards, shard;
} gy_input_context;

/* Makes a dataset of batches, which the caller frees. The input mode may have it called in several
   places. It is an error if the datasets that it makes there are all the same, or are shards of
   different arrays. */
typedef gy_status (*gy_input_fn)(gy_context *context, const gy_input_context *input, void *user,
                                 gy_dataset **out);

typedef struct gy_distribute_options {
    size_t size;
    bool evaluates; /* use the input mode of evaluation */
} gy_distribute_options;

/* An iterator over this replica's batches. Every replica must call it; `fn` runs during the call,
   on those that the input mode names. The global `batch_size` must be a multiple of the replicas,
   except under GY_BROADCAST. Outside `gy_replicate`, the context counts as the only replica.
   Each iterator for training makes a new pass, with its own shuffles and draws. */
GY_API gy_status gy_iterator_distribute(gy_context *context, int64_t batch_size, gy_input_fn fn,
                                        void *user, const gy_distribute_options *options,
                                        gy_iterator **out);

/* ---- Inside a step

   Both take a nest of tensors of the same shapes on every replica, and give all of them the same
   bits, without a gradient. A replica that has no rows in this step adds nothing. Like an update,
   they are refused in a branch or a loop that the replicas might not all run alike. */

GY_API gy_value gy_replica_sum(gy_value nest);

/* The mean of floats over the replicas, weighted by the rows of each replica's batch. */
GY_API gy_value gy_replica_mean(gy_value nest);

#endif
