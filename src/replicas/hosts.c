#include "replicas/hosts.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "replicas/config.h"
#include "replicas/cores.h"
#include "replicas/launcher.h"
#include "replicas/mpi.h"

/* MPI is loaded only where a launcher has started several processes. */
static bool connect_to_launched(gy_collectives *link, error *e) {
    launcher l = launcher_find();
    return l.processes == 1 || (mpi_connect(link, e) && launcher_check_world(&l, link->hosts, e));
}

bool hosts_connect(gy_collectives *link, const gy_collectives *given, error *e) {
    *link = (gy_collectives){sizeof *link, .hosts = 1};
    if (!given) return connect_to_launched(link, e);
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
    uint64_t terms[TERMS], seed;
    int64_t threads;
    allowance allowance;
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
    return (greeting){{context_given_seed(context), context->seed_is_fixed, context->isa,
                       context->keep_denormals, c->iterations_per_loop.value,
                       c->iterations_per_loop.unit, c->num_shards, c->num_cores_per_replica,
                       c->per_host_input_for_training, c->eval_training_input_configuration,
                       c->allow_per_host_v2_parallel_get_next, c->initial_infeed_sleep_secs,
                       partitions, c->host_call_every_n_steps, hash_text(0, c->job_name)},
                      context->seed,
                      pool_threads(context->pool),
                      allowance_of_process()};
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

/* ---- Cores */

/* The least that any host has. */
typedef struct supply {
    double cores;           /* its share of those that it may run on */
    int64_t threads;        /* those of its context, as far as its neighbours leave room for them */
    int64_t bound_to, idle; /* the cores of a host whose binding leaves others unused, and those */
} supply;

static supply supply_of(const greeting *all, int64_t hosts) {
    enum { THREADS_OF_A_CORE = 2 }; /* a launcher that binds to a core allows all its threads */
    supply least = {MAX_REPLICAS, INT64_MAX};
    for (const greeting *g = all; g < all + hosts; g++) {
        neighbourhood n = {&g->allowance};
        for (int64_t host = 0; host < hosts; host++) neighbourhood_add(&n, &all[host].allowance);
        double share = neighbourhood_share(&n);
        int64_t threads = n.hosts > 1 ? size_min(g->threads, (int64_t)share) : g->threads;
        least.cores = fmin(least.cores, share);
        least.threads = size_min(least.threads, size_max(threads, 1));
        int64_t bound_to = core_set_count(&g->allowance.cores), idle = neighbourhood_idle_cores(&n);
        if (bound_to > THREADS_OF_A_CORE || idle <= least.idle) continue;
        least.bound_to = bound_to;
        least.idle = idle;
    }
    return least;
}

/* Open MPI binds each rank to one core by default if there are only one or two. */
static void warn_of_binding(const gy_replica_config *config, void *user, supply least) {
    const char *name = launcher_find().name;
    if (!name || least.idle == 0) return;
    char line[300];
    (void)snprintf(line, sizeof line,
                   "%s has bound a rank to %s, and leaves %" PRId64 " more on its machine idle; to "
                   "use them, give mpirun --bind-to none, or srun --cpus-per-task",
                   name, least.bound_to == 1 ? "one core" : "two logical cores", least.idle);
    config->log(user, GY_LOG_WARNING, line);
}

static void warn_of_crowding(const gy_replica_config *config, void *user, int64_t hosts,
                             supply least) {
    int64_t threads = config->num_shards / hosts * config->num_cores_per_replica;
    if ((double)threads <= least.cores) return;
    char line[200];
    (void)snprintf(line, sizeof line,
                   "%" PRId64 " replicas need %" PRId64 " cores, but have %.0f between them; "
                   "they will take turns, which is slow",
                   config->num_shards, threads * hosts, least.cores * (double)hosts);
    config->log(user, GY_LOG_WARNING, line);
}

bool hosts_plan(const gy_collectives *link, gy_context *context, gy_replica_config *config,
                void *user, error *e) {
    bool is_sound = e->status == GY_OK && config_check_cluster(context, link->hosts, e);
    greeting *all =
        greet(link, context, is_sound ? greeting_of(context, config) : (greeting){{0}}, e);
    if (!all) return false;
    gy_context_reseed(context, all->seed);
    supply least = supply_of(all, link->hosts);
    memory_free(&context->allocator, all);
    if (!config_divide(config, link->hosts, least.threads, e)) return false;
    if (config->log && link->host == 0) {
        warn_of_binding(config, user, least);
        warn_of_crowding(config, user, link->hosts, least);
    }
    return true;
}
