/* Data parallelism: replicas run one function in step, as threads and on many hosts.

   Each replica has a context, and so variables, of its own. In it, optimizers apply the gradient
   of the loss over all the replicas' rows, and trainers, evaluators, controllers and models act as
   one: every replica must make the same calls on them, and gets the same status and output. A host
   is a process, such as a rank under `mpirun`.

   What the replicas share:
   - `gy_apply_gradients` takes the mean of their gradients, weighted by the rows of each replica's
     batch, and then clips. Slices stay sparse. The rows of a batch are the first size of its first
     leaf that has an axis.
   - Trainable variables have the same bits everywhere. Frozen ones that a step assigns from its
     data, such as an RNN's kept state, are each replica's own.
   - A step's result is joined. Tensors are joined on axis 0, and padded with zeros on other axes. A
     scalar that was summed over rows becomes the sum over all rows, another float scalar becomes
     the weighted mean, and any other scalar is that of the first replica with rows. Under
     GY_BROADCAST, the result is replica 0's.
   - A trainer's `host_call` runs on replica 0 with the joined result, in which a scalar is an
     error. `gy_host_call` runs on each replica with its own values.
   - Hooks and actions run on every replica, with the same output. Replica 0 alone writes
     checkpoints, summaries and the log, and a `gy_summary` in a step records its values.
   - A checkpoint holds every replica's position and own variables, and replica 0 sends it to the
     others. Another number of replicas or hosts takes the weights and the step, and warns that it
     resumes the data from the start of the epoch, which is a pass of the dataset's outermost
     repeat. A frozen variable with another number of rows then starts afresh. */
#ifndef GYRE_REPLICAS_H
#define GYRE_REPLICAS_H

#include "gyre/controller.h"

/* Who sets the input up, and how its batches reach R replicas, for a global batch of G rows. A
   short batch of n rows is cut into runs of ceil(n / parts), so 5 rows over 4 replicas are 2, 2, 1
   and 0. Where training uses GY_PER_SHARD_V1, an evaluation uses GY_PER_HOST_V1. */
typedef enum gy_input_mode {
    GY_PER_SHARD_V1 = 1, /* each replica, with batches of G / R */
    GY_PER_HOST_V1 = 2,  /* each host, with batches of G / hosts that are cut into runs of rows */
    GY_PER_HOST_V2 = 3,  /* each host, with batches of G / R that go to its replicas in turn */
    GY_BROADCAST = 4,    /* replica 0, with batches of G that every replica gets whole */
    GY_SLICED = 5,       /* replica 0, with batches of G that are cut; for evaluation only */
} gy_input_mode;

/* Cuts the leaf of each batch at `path` into tiles: dims[axis] parts along each axis. Their number
   is that of a replica's cores, or 1 for the first core alone. An axis of n entries is cut into
   runs of ceil(n / parts), and the tiles go to the cores in row-major order.

   Work on that tensor, however small, is then shared among the cores along one of the cut axes.
   This changes results only by rounding. The profile marks such work "[in parts]", and shows each
   tile, as in: core 3 loads "0/image"[12:14,0:28,0:28]. */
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
    /* For controllers that set none. The default is 2 steps, but one second in `gy_model_fit`.
       Replica 0 measures the time. */
    gy_iterations iterations_per_loop;

    /* The replicas on all hosts, which must be a multiple of the hosts, and the threads of each: 1,
       2, 4, ... or 128. A replica cannot span hosts. With only `num_shards`, each replica has an
       even share of its host's cores, and at least 1. With only `num_cores_per_replica`, that must
       divide the host's cores, and it cannot be used with GY_PER_SHARD_V1. With neither, each host
       has one replica.

       Hosts on one machine divide among them the cores that their affinity and cgroup allow. There
       is a warning if there are more threads than cores, or if the launcher binds a host to one
       core and leaves others idle. */
    int64_t num_shards, num_cores_per_replica;

    gy_input_mode per_host_input_for_training; /* default: GY_PER_HOST_V1 */
    /* GY_SLICED, or by default GY_PER_HOST_V1, which means the mode of training. */
    gy_input_mode eval_training_input_configuration;
    /* The replicas of a host read their own batches all at once. Each gets the same batches as
       otherwise, but a callback source is called from several threads and in no order. Use this for
       sources of known length; with any other, every replica has to read the whole source. */
    bool allow_per_host_v2_parallel_get_next;
    /* A wait before the first batch is read, which a cancel ends. */
    int64_t initial_infeed_sleep_secs;

    /* Needs GY_PER_HOST_V2 and `num_cores_per_replica`. Every core reads a leaf that has none. */
    const gy_partition *input_partition_dims;
    int64_t input_partition_count;

    /* Sees each batch before a replica's step does, on that replica's thread. The data is
       read-only, but it may put other tensors in the fields, which must last until its next
       call. */
    gy_status (*feed_hook)(gy_context *replica, gy_field *batch, int64_t count, void *user);

    int64_t host_call_every_n_steps; /* of trainers that set none; default 1 */

    /* Labels a controller's log, and names a folder for its summaries. Default: the text at
       service.tpu_worker_job_name in the JSON of the environment variable TF_CONFIG. Gyre does not
       connect to the addresses in its cluster. */
    const char *job_name;

    /* Default: those of libgyre-mpi if a launcher started several processes, or else none. It is
       an error if MPI finds fewer of them, or if TF_CONFIG has a cluster of another size.

       libgyre-mpi is loaded from beside the main library, and it is an error if it is missing. It
       initialises MPI unless your program has done so. If MPI finds too few processes, the usual
       causes are the `mpiexec` of another MPI, or `srun` without `--mpi`. To run independent jobs
       under one `srun`, unset SLURM_STEP_NUM_TASKS. */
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
   that failure in `context`. The callbacks of `config` get `user` as well.

   The calls of the others also fail if one replica's function returns early. A cancel reaches the
   others when they next communicate, so it cannot end an endless loop, or a wait for data, on
   another replica. To keep a replica's context, call `gy_context_retain`.

   It is an error if the replicas differ in any of these:
   - The run configuration, a given seed or the instruction set. This is checked before any starts.
     Without a given seed, all take that of host 0.
   - A controller's options, when it is made.
   - The compiled step, with its constants and captured arrays, when it is compiled.
   - The data that they take shares of: arrays, what comes before a shard, or the command's file.
     This is checked before the first step. The values of a callback source are not compared, and
     arrays above 256 MB only in samples.
   - The optimizer's settings, or the bits of a trainable variable, before the first commit. Outside
     a trainer, this is checked at each of the first eight updates and then less often.
   - What a step assigns to a trainable variable, before that step's commit.
   - The calls that they make. The first that differs gives "the replicas are out of step". */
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
   Each iterator for training makes a new pass, with its own shuffles and draws.

   An iterator that neither this nor `gy_data_iterator` has made belongs to its replica alone. If a
   step draws from one directly, it must be equally long on all replicas.

   A replica that has no rows, or whose data has ended, adds nothing to gradients, metrics or
   results, and makes no host calls. It still runs the step, on a batch that it borrows from another
   replica, so its own state variables do advance. */
GY_API gy_status gy_iterator_distribute(gy_context *context, int64_t batch_size, gy_input_fn fn,
                                        void *user, const gy_distribute_options *options,
                                        gy_iterator **out);

/* ---- Losses

   In a trainer or an evaluator, Gyre tracks which axes are the batch's rows, and adds up sums over
   rows across the replicas. Other sums, such as a penalty on weights, stay as they are. If all
   replicas have the same batch, as under GY_BROADCAST, each row counts once.
   - A mean over rows becomes that of the whole batch through the weighted mean of the gradients.
   - One of Gyre's losses that is summed, masked or a weighted mean combines the replicas' values
     itself. A loop or branch around it must take the same path on all replicas, and have no
     `gradient_memory`.
   - `gy_minimize` computes your own sum over rows, or a function of sums and means such as a ratio
     or a root, again from the whole sums and means. Loops and branches may only add such sums up.
   - A maximum, a minimum, a softmax or a logsumexp of floats over the rows is that of the whole
     batch. Inside a loop or a branch, a loss with one is refused.
   - A sum or a mean that is broadcast back to the rows, as in x - mean(x), is that of the whole
     batch. Inside a loop or a branch, it is the replica's own.
   - A loss with a table of all pairs of rows, or a running sum over them, is refused.
   - A sort, a slice, a gather or a while loop over the rows, a maximum of integers, and a gradient
     by the weights that goes into the loss are the replica's own.

   A tensor's shape gives the replica's own number of rows, n. Where n enters a loss, as in sum / n,
   sum / (n - 1) or a sum of n ones, Gyre uses the rows of the whole batch instead. A constant that
   merely equals n is left alone. To tell them apart, Gyre traces the step twice more, with the
   replica's rows and with the whole batch's. It does so for any loss other than a plain mean or one
   of Gyre's, and in an eager step whenever the batch's sizes change. The extra traces cannot be
   used if they fail before the loss, as with an RNN's kept state, or if the rows control a C or
   Python loop. You may then divide a sum only by exactly the rows, or by the number of its terms.

   Outside a trainer, in a function that minimizes, Gyre's mean losses outside loops cover the whole
   batch. Its summed losses are refused, and anything else is averaged with equal weights. */

/* ---- Inside a step

   Both take a nest of tensors of the same shapes on every replica, and give all of them the same
   bits, without a gradient. A replica that has no rows in this step adds nothing. Like an update,
   they are refused in a branch or a loop that the replicas might not all run alike. */

GY_API gy_value gy_replica_sum(gy_value nest);

/* The mean of floats over the replicas, weighted by the rows of each replica's batch. */
GY_API gy_value gy_replica_mean(gy_value nest);

#endif
