#include "replicas/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "data/layout.h"
#include "io/json.h"
#include "io/utf8.h"

static bool check_numbers(const gy_replica_config *c, error *e) {
    gy_iterations loop = c->iterations_per_loop;
    int64_t cores = c->num_cores_per_replica;
    if (loop.value < 0 || (loop.unit != GY_STEPS && (loop.unit != GY_SECONDS || !loop.value)))
        return error_set(e, GY_INVALID, "iterations_per_loop must be at least 1 step or second");
    if (c->num_shards < 0 || c->num_shards > MAX_REPLICAS)
        return error_set(e, GY_INVALID, "num_shards must be from 1 to %d, not %" PRId64,
                         MAX_REPLICAS, c->num_shards);
    if (cores < 0 || cores > MAX_CORES_PER_REPLICA || (cores & (cores - 1)))
        return error_set(
            e, GY_INVALID,
            "num_cores_per_replica must be 1, 2, 4, 8, 16, 32, 64 or 128, not %" PRId64, cores);
    if (c->initial_infeed_sleep_secs < 0)
        return error_set(e, GY_INVALID, "initial_infeed_sleep_secs cannot be negative");
    return c->host_call_every_n_steps >= 0 ||
           error_set(e, GY_INVALID, "host_call_every_n_steps must be at least 1");
}

static bool check_modes(const gy_replica_config *c, error *e) {
    gy_input_mode mode = c->per_host_input_for_training;
    gy_input_mode evaluation = c->eval_training_input_configuration;
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {mode == GY_SLICED, "SLICED is for evaluation, not for per_host_input_for_training"},
        {mode < GY_PER_SHARD_V1 || mode > GY_SLICED,
         "per_host_input_for_training is no input mode"},
        {evaluation != GY_PER_HOST_V1 && evaluation != GY_SLICED,
         "eval_training_input_configuration must be PER_HOST_V1 or SLICED"},
        {mode == GY_PER_SHARD_V1 && c->num_cores_per_replica,
         "num_cores_per_replica cannot be used with PER_SHARD_V1"},
        {c->input_partition_count && mode != GY_PER_HOST_V2,
         "input_partition_dims needs the input mode PER_HOST_V2"},
        {c->input_partition_count && !c->num_cores_per_replica,
         "input_partition_dims needs num_cores_per_replica"},
        {c->input_partition_count < 0 || (c->input_partition_count && !c->input_partition_dims),
         "input_partition_dims is NULL, or its count is negative"},
        {c->input_partition_count > MAX_LEAVES,
         "input_partition_dims has more entries than a batch can have leaves"},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (rules[i].broken) return error_set(e, GY_INVALID, "%s", rules[i].rule);
    return true;
}

static bool check_partition(const gy_replica_config *c, int64_t i, error *e) {
    const gy_partition *p = &c->input_partition_dims[i];
    if (!p->path) return error_set(e, GY_INVALID, "input_partition_dims: a path is NULL");
    bool sound = p->dims.rank >= 0 && p->dims.rank <= GY_MAX_RANK;
    int64_t tiles = 1;
    for (int64_t axis = 0; sound && axis < p->dims.rank; axis++) {
        sound = p->dims.dims[axis] >= 1;
        if (sound) tiles = size_mul(tiles, p->dims.dims[axis]);
    }
    if (!sound)
        error_set(e, GY_INVALID, "\"%s\" needs at least 1 part on each of at most %d axes", p->path,
                  GY_MAX_RANK);
    if (tiles != 1 && tiles != c->num_cores_per_replica)
        error_set(e, GY_INVALID,
                  "\"%s\" has %" PRId64
                  " tiles, which is neither 1 nor num_cores_per_replica, %" PRId64,
                  p->path, tiles, c->num_cores_per_replica);
    for (int64_t other = 0; other < i; other++)
        if (strcmp(c->input_partition_dims[other].path, p->path) == 0)
            error_set(e, GY_INVALID, "\"%s\" is given twice", p->path);
    if (e->status != GY_OK) error_prepend(e, "input_partition_dims");
    return e->status == GY_OK;
}

/* ---- The job's name, which becomes that of a folder */

static bool take_name(job_name *name, const char *given, const char *source, error *e) {
    size_t length = strlen(given);
    bool fits = length < sizeof name->text && utf8_is_valid(given, length) &&
                strcmp(given, ".") != 0 && strcmp(given, "..") != 0;
    for (size_t i = 0; fits && i < length; i++) fits = given[i] != '/' && (uint8_t)given[i] >= ' ';
    if (!fits)
        return error_set(e, GY_INVALID,
                         "%s must be fit to name a folder: at most %zu bytes of UTF-8, without '/'",
                         source, sizeof name->text - 1);
    memcpy(name->text, given, length + 1);
    return true;
}

/* ---- TF_CONFIG */

/* NULL if it is not set, or after a failure, which goes to the arena's error. */
static const json *read_tf_config(arena *a) {
    const char *source = getenv("TF_CONFIG");
    if (!source || !*source) return NULL;
    size_t stop;
    const json *all = json_parse(source, strlen(source), a, &stop);
    if (all && all->kind == JSON_OBJECT) return all;
    error_set(a->error, GY_INVALID, "TF_CONFIG does not hold a JSON object");
    return NULL;
}

static bool take_name_from_environment(const gy_context *context, job_name *name, error *e) {
    arena a = {context ? &context->allocator : &default_allocator, e};
    const json *service = json_member(read_tf_config(&a), "service");
    const json *job = json_member(service, "tpu_worker_job_name");
    if (job && job->kind == JSON_STRING)
        take_name(name, job->string, "the job name in TF_CONFIG", e);
    else if (job && job->kind != JSON_NULL)
        error_set(e, GY_INVALID, "service.tpu_worker_job_name in TF_CONFIG is not a text");
    arena_free(&a);
    return e->status == GY_OK;
}

/* A cluster gives the addresses of each job's tasks, as a list or by their numbers. */
static int64_t count_tasks(const json *cluster) {
    int64_t tasks = 0;
    for (const json *job = cluster ? cluster->first : NULL; job; job = job->next)
        for (const json *task = job->first; task; task = task->next) tasks++;
    return tasks;
}

bool config_check_cluster(const gy_context *context, int64_t hosts, error *e) {
    arena a = {&context->allocator, e};
    int64_t tasks = count_tasks(json_member(read_tf_config(&a), "cluster"));
    arena_free(&a);
    if (tasks > 1 && tasks != hosts)
        error_set(e, GY_INVALID,
                  "TF_CONFIG describes a cluster of %" PRId64 " tasks, but this job has %" PRId64
                  " process(es), and Gyre joins no others by their addresses. Start them all "
                  "with mpirun or srun, or take \"cluster\" out of TF_CONFIG",
                  tasks, hosts);
    return e->status == GY_OK;
}

/* ---- The whole */

bool config_read(const gy_context *context, gy_replica_config *out, job_name *name,
                 const gy_replica_config *given, error *e) {
    name->text[0] = '\0';
    if (!options_read(out, sizeof *out, given, e)) return false;
    out->size = sizeof *out;
    if (!out->per_host_input_for_training) out->per_host_input_for_training = GY_PER_HOST_V1;
    if (!out->eval_training_input_configuration)
        out->eval_training_input_configuration = GY_PER_HOST_V1;
    bool sound = check_numbers(out, e) && check_modes(out, e);
    for (int64_t i = 0; sound && i < out->input_partition_count; i++)
        sound = check_partition(out, i, e);
    if (sound && out->job_name && *out->job_name)
        sound = take_name(name, out->job_name, "job_name", e);
    else if (sound)
        sound = take_name_from_environment(context, name, e);
    out->job_name = name->text[0] ? name->text : NULL;
    if (!sound) error_prepend(e, "run configuration");
    return sound;
}

gy_status gy_replica_config_check(gy_context *context, const gy_replica_config *config) {
    error e = {0};
    gy_replica_config copy;
    job_name name;
    config_read(context, &copy, &name, config, &e);
    return context_report(context, &e);
}

bool config_divide(gy_replica_config *c, int64_t hosts, int64_t cores, error *e) {
    int64_t each = c->num_cores_per_replica;
    if (!c->num_shards && each && cores > each && cores % each != 0)
        return error_set(e, GY_INVALID,
                         "run configuration: num_cores_per_replica, %" PRId64
                         ", does not divide a host's %" PRId64 " cores; set num_shards too",
                         each, cores);
    if (!c->num_shards) c->num_shards = hosts * (each ? size_max(cores / each, 1) : 1);
    if (c->num_shards % hosts != 0 || c->num_shards > MAX_REPLICAS)
        return error_set(e, GY_INVALID,
                         "run configuration: %" PRId64 " replicas cannot be shared out equally "
                         "among %" PRId64 " hosts, and none can span two",
                         c->num_shards, hosts);
    if (!each) c->num_cores_per_replica = size_max(cores / (c->num_shards / hosts), 1);
    return true;
}
