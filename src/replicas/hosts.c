#include "replicas/hosts.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "replicas/config.h"
#include "replicas/mpi.h"

/* ---- MPI, which is loaded only where a launcher has started several processes */

/* What Open MPI's mpirun, MPICH's and Slurm's srun set. Without a PMI, srun starts separate jobs.
 */
static bool is_one_of_many(void) {
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    if (!size) size = getenv("PMI_SIZE");
    if (!size && getenv("PMIX_RANK")) size = getenv("SLURM_STEP_NUM_TASKS");
    return size && strtol(size, NULL, 10) > 1;
}

bool hosts_connect(gy_collectives *link, const gy_collectives *given, error *e) {
    *link = (gy_collectives){sizeof *link, .hosts = 1};
    if (!given) return !is_one_of_many() || mpi_connect(link, e);
    if (!options_read(link, sizeof *link, given, e)) return false;
    return (link->host >= 0 && link->host < link->hosts && link->hosts <= MAX_REPLICAS &&
            link->all_gather && link->all_to_all) ||
           error_set(e, GY_INVALID,
                     "the collectives need both functions, and a host among the hosts");
}

/* ---- Greetings */

/* What must be the same everywhere. */
static const char *const terms[] = {
    "the seed",
    "the seed",
    "the instruction set, which GYRE_ISA can set",
    "keep_denormals",
    "iterations_per_loop",
    "iterations_per_loop",
    "num_shards",
    "num_cores_per_replica",
    "per_host_input_for_training",
    "eval_training_input_configuration",
    "allow_per_host_v2_parallel_get_next",
    "initial_infeed_sleep_secs",
    "input_partition_dims",
    "host_call_every_n_steps",
    "the job name",
};

enum { TERMS = sizeof terms / sizeof *terms };

typedef struct greeting {
    uint64_t terms[TERMS], seed, machine;
    int64_t threads, allowed_cores, machine_cores;
    error failure;
} greeting;

static uint64_t hash_text(uint64_t hash, const char *text) {
    return text ? hash_bytes(hash, text, strlen(text) + 1) : hash;
}

static greeting greeting_of(const gy_context *context, const gy_replica_config *c) {
    uint64_t partitions = 0;
    for (int64_t i = 0; i < c->input_partition_count; i++) {
        const gy_partition *p = &c->input_partition_dims[i];
        partitions = hash_bytes(hash_text(partitions, p->path), p->dims.dims,
                                (size_t)p->dims.rank * sizeof(int64_t));
    }
    char machine[256] = "";
    (void)gethostname(machine, sizeof machine - 1);
    return (greeting){{context_given_seed(context), context->seed_is_fixed, context->isa,
                       context->keep_denormals, c->iterations_per_loop.value,
                       c->iterations_per_loop.unit, c->num_shards, c->num_cores_per_replica,
                       c->per_host_input_for_training, c->eval_training_input_configuration,
                       c->allow_per_host_v2_parallel_get_next, c->initial_infeed_sleep_secs,
                       partitions, c->host_call_every_n_steps, hash_text(0, c->job_name)},
                      context->seed,
                      hash_text(0, machine),
                      pool_threads(context->pool),
                      cpu_count(),
                      cpu_online()};
}

static void compare_greetings(const greeting *all, int64_t hosts, error *e) {
    for (int64_t host = 0; host < hosts; host++)
        if (all[host].failure.status != GY_OK)
            error_set(e, all[host].failure.status, "host %" PRId64 ": %.1000s", host,
                      all[host].failure.message);
    for (int64_t host = 1; host < hosts; host++)
        for (int i = 0; i < TERMS; i++)
            if (all[host].terms[i] != all->terms[i])
                error_set(e, GY_INVALID, "hosts 0 and %" PRId64 " disagree on %s", host, terms[i]);
}

/* Gives the greetings of all the hosts, for `memory_free`; NULL on failure. */
static greeting *greet(const gy_collectives *link, const gy_context *context, greeting own,
                       error *e) {
    size_t hosts = (size_t)link->hosts, size = hosts * sizeof own + (hosts + 1) * sizeof(int64_t);
    const gy_allocator *allocator = &context->allocator;
    greeting *all = memory_zeroed(allocator, size, e);
    /* The others would wait for ever unless they hear of that, which takes the same memory. */
    if (!all && hosts > 1) all = memory_zeroed(allocator = &default_allocator, size, e);
    if (!all) return NULL;
    own.failure.status = e->status;
    if (e->status != GY_OK) memcpy(own.failure.message, e->message, strlen(e->message));
    memcpy(&all[link->host], &own, sizeof own);

    int64_t *offsets = (int64_t *)(void *)(all + hosts);
    for (size_t host = 0; host <= hosts; host++) offsets[host] = (int64_t)(host * sizeof own);
    gy_status status = hosts > 1 ? link->all_gather(link->user, all, offsets) : GY_OK;
    if (status != GY_OK) error_set(e, status, "the other hosts cannot be reached");
    compare_greetings(all, link->hosts, e);
    if (e->status == GY_OK) return all;
    memory_free(allocator, all);
    return NULL;
}

bool hosts_agree(const gy_collectives *link, const gy_context *context, error *e) {
    memory_free(&context->allocator, greet(link, context, (greeting){{0}}, e));
    return e->status == GY_OK;
}

/* Hosts that are not bound to cores of their own each see all those of their machine. */
static double cores_for(const greeting *all, int64_t hosts, const greeting *g, int64_t visible) {
    int64_t neighbours = 0;
    for (int64_t host = 0; host < hosts; host++) neighbours += all[host].machine == g->machine;
    double share = (double)g->machine_cores / (double)neighbours;
    return neighbours > 1 && share < (double)visible ? share : (double)visible;
}

bool hosts_plan(const gy_collectives *link, gy_context *context, gy_replica_config *config,
                void *user, error *e) {
    int64_t hosts = link->hosts;
    greeting own = e->status == GY_OK ? greeting_of(context, config) : (greeting){{0}};
    greeting *all = greet(link, context, own, e);
    if (!all) return false;
    gy_context_reseed(context, all->seed);
    int64_t usable = INT64_MAX;
    double real = MAX_REPLICAS;
    for (const greeting *g = all; g < all + hosts; g++) {
        double cores = cores_for(all, hosts, g, g->allowed_cores);
        real = cores < real ? cores : real;
        usable = size_min(usable, size_max((int64_t)cores_for(all, hosts, g, g->threads), 1));
    }
    memory_free(&context->allocator, all);
    if (!config_divide(config, hosts, usable, e)) return false;

    int64_t threads = config->num_shards / hosts * config->num_cores_per_replica;
    if ((double)threads > real && config->log && link->host == 0) {
        char line[200];
        (void)snprintf(line, sizeof line,
                       "%" PRId64 " replicas need %" PRId64 " cores, but have %.0f between them; "
                       "they will take turns, which is slow",
                       config->num_shards, threads * hosts, real * (double)hosts);
        config->log(user, GY_LOG_WARNING, line);
    }
    return true;
}
