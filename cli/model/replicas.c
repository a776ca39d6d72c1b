/* Connects the command to the library's replicas. Without `--replicas` or a launcher, there is one
   replica and the same code runs.

   The batches are those of a single replica, except that the number of lanes which the task `text`
   reads side by side is rounded up to a multiple of the replicas. */
#include "model/replicas.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

static void log_warning(void *user, gy_log_level level, const char *line) {
    (void)user;
    if (level == GY_LOG_WARNING) warn("%s", line);
}

/* The library speaks of fields and modes, and the user knows them as flags and their values. */
static const char *in_terms_of_flags(const char *message) {
    static const char *const terms[][2] = {
        {"run configuration: ", ""},
        {"num_shards", "--replicas"},
        {"num_cores_per_replica", "--cores-per-replica"},
        {"per_host_input_for_training", "--input-mode"},
        {"the input mode PER_HOST_V2", "--input-mode per-host-v2"},
        {"PER_SHARD_V1", "--input-mode per-shard"},
        {"eval_training_input_configuration", "--sliced-eval"},
        {"allow_per_host_v2_parallel_get_next", "--parallel-input"},
        {"initial_infeed_sleep_secs", "--input-delay"},
        {"input_partition_dims", "--partition"},
        {"job_name must", "--job-name must"},
    };
    for (int i = 0; i < COUNT(terms); i++) {
        const char *at = strstr(message, terms[i][0]);
        if (at)
            message = format("%.*s%s%s", (int)(at - message), message, terms[i][1],
                             at + strlen(terms[i][0]));
    }
    return message;
}

bool replicas_succeeded(const model *m, gy_status status) {
    const char *message = gy_context_message(m->context);
    bool blames_flags =
        status == GY_INVALID && (strstr(message, "run configuration: ") == message ||
                                 strstr(message, "hosts 0 and ") == message);
    return blames_flags ? misuse("%s", in_terms_of_flags(message)) : succeeded(m, status);
}

/* "2x1": the parts along the batch and along time. */
static bool parse_partition(const model *m, gy_replica_config *config) {
    const char *text = m->options.partition;
    gy_partition *tiles = allocate(1, sizeof *tiles);
    char *end;
    *tiles = (gy_partition){m->task->input, {m->task->input_rank, {strtol(text, &end, 10), 0, 1}}};
    if (*end == 'x') tiles->dims.dims[1] = strtol(end + 1, &end, 10);
    config->input_partition_dims = tiles;
    config->input_partition_count = 1;
    return (!*end && tiles->dims.dims[0] > 0 && tiles->dims.dims[1] > 0) ||
           misuse("--partition must be two counts such as 2x1, not %s", quoted(text));
}

bool replicas_configure(const model *m, gy_replica_config *config) {
    static const gy_input_mode modes[] = {GY_PER_HOST_V1, GY_PER_HOST_V2, GY_PER_SHARD_V1,
                                          GY_BROADCAST};
    const options *o = &m->options;
    *config = (gy_replica_config){
        sizeof *config,
        .num_shards = o->replicas,
        .num_cores_per_replica = o->cores_per_replica,
        .per_host_input_for_training = modes[o->input_mode],
        .eval_training_input_configuration = o->sliced_eval ? GY_SLICED : GY_PER_HOST_V1,
        .allow_per_host_v2_parallel_get_next = o->parallel_input,
        .initial_infeed_sleep_secs = o->input_delay,
        .job_name = o->job_name,
        .log = log_warning,
    };
    return (!o->partition || parse_partition(m, config)) &&
           replicas_succeeded(m, gy_replica_config_check(m->context, config));
}

int64_t replicas_count(const model *m) {
    const gy_replica *self = gy_context_replica(m->context);
    return self ? self->count : 1;
}

bool replicas_led_by(const model *m) {
    const gy_replica *self = gy_context_replica(m->context);
    return !self || self->index == 0;
}

static gy_status add_up(const model *m, int64_t *number) {
    gy_trace *t;
    gy_tensor sum;
    gy_status status = gy_trace_new(m->context, GY_OPTIONS(gy_trace_options, .eager = true), &t);
    if (status == GY_OK) status = gy_fetch(gy_replica_sum(gy_int(t, *number)), &sum);
    if (status == GY_OK) *number = *(const int64_t *)sum.data;
    gy_trace_free(t);
    return status;
}

gy_status replicas_any(const model *m, bool *flag) {
    int64_t votes = *flag;
    gy_status status = add_up(m, &votes);
    *flag = votes > 0;
    return status;
}

/* A table's fingerprint leaves out the order of its rows, by which classes and words are numbered.
 */
gy_status replicas_compare_data(const model *m, const examples *data, bool *differs) {
    uint64_t hash = data->fingerprint;
    for (int64_t i = 0; i < m->classes.count; i++) hash = hash_text(hash, m->classes.at[i]);
    for (int64_t i = 0; i < m->vocabulary.count; i++) hash = hash_text(hash, m->vocabulary.at[i]);
    int64_t own = (int64_t)(hash >> 24), total = own; /* with room for the sum */
    gy_status status = add_up(m, &total);
    *differs = total != own * replicas_count(m);
    return status == GY_OK ? replicas_any(m, differs) : status;
}

/* ---- Batches. Those of a task are global, so that any number of replicas trains on the same ones.
   Each is cut into as many runs of rows as the input mode has batches in a step. */

enum { MOST_LEAVES = 8 };

typedef struct cutter {
    const model *model;
    const examples *data;
    part part;
    int64_t nominal_size; /* a multiple of the replicas, to count the input mode's batches by */
    gy_dataset *whole;
    int64_t runs, first_run, own_runs;
} cutter;

typedef struct place {
    gy_iterator *batches;
    const gy_field *fields;
    int64_t count, pass, taken;
} place;

static void release_cutter(void *user) {
    gy_dataset_free(((cutter *)user)->whole);
    free(user);
}

static void release_place(void *state) {
    gy_iterator_free(((place *)state)->batches);
    free(state);
}

static gy_status go_to(place *at, const gy_dataset *whole, int64_t pass, int64_t batch) {
    gy_status status = at->batches ? GY_OK : gy_iterator_new(whole, &at->batches);
    if (status == GY_OK && (pass != at->pass || batch < at->taken - 1 || !at->fields)) {
        status = gy_iterator_rewind(at->batches, at->pass = pass);
        at->taken = 0;
    }
    for (; status == GY_OK && at->taken <= batch; at->taken++)
        status = gy_iterator_next(at->batches, &at->fields, &at->count);
    return status;
}

static gy_status give_run(void *user, void **state, int64_t pass, int64_t index,
                          gy_tensor *tensors) {
    const cutter *c = user;
    place *at = *state ? *state : (*state = calloc(1, sizeof *at));
    gy_status status = at ? go_to(at, c->whole, pass, index / c->own_runs) : GY_OUT_OF_MEMORY;
    for (int64_t i = 0; status == GY_OK && i < at->count; i++) {
        gy_tensor x = at->fields[i].tensor;
        int64_t rows = x.shape.dims[0], each = divide_up(rows, c->runs);
        int64_t first = least(rows, (c->first_run + index % c->own_runs) * each);
        x.data = (char *)x.data + first * (gy_shape_count(x.shape) / rows) * gy_dtype_size(x.dtype);
        x.shape.dims[0] = least(each, rows - first);
        tensors[i] = x;
    }
    return status;
}

/* Takes charge of `like.whole`. Other threads than the main one come here, hence malloc. */
static gy_status cut(gy_context *context, cutter like, gy_dataset **out) {
    cutter *c = malloc(sizeof *c);
    int64_t count;
    const gy_spec *whole = gy_dataset_spec(like.whole, &count);
    if (!c || count > MOST_LEAVES) {
        free(c);
        gy_dataset_free(like.whole);
        return GY_OUT_OF_MEMORY;
    }
    *c = like;
    gy_spec spec[MOST_LEAVES];
    for (int64_t i = 0; i < count; i++) {
        int64_t rows = whole[i].shape.dims[0];
        spec[i] = (gy_spec){whole[i].path, whole[i].dtype, whole[i].shape};
        spec[i].shape.dims[0] = rows > 0 && rows % c->runs == 0 ? rows / c->runs : GY_ANY;
    }
    return gy_dataset_from_callback(context, spec, count, give_run, c, release_cutter,
                                    GY_OPTIONS(gy_callback_options, .release_state = release_place),
                                    out);
}

static gy_status set_up(gy_context *context, const gy_input_context *input, void *user,
                        gy_dataset **out) {
    cutter c = *(const cutter *)user;
    c.runs = c.nominal_size / input->batch_size;
    c.own_runs = c.runs / input->shards;
    c.first_run = input->shard * c.own_runs;
    gy_status status = c.model->task->batches(c.model, c.data, c.part, out);
    if (status == GY_OK && c.runs > 1) {
        c.whole = *out;
        *out = NULL;
        status = cut(context, c, out);
    }
    return status == GY_OK && c.part == TRAINING ? gy_dataset_repeat(*out, GY_ENDLESS) : status;
}

gy_status replicas_iterator(const model *m, const examples *data, part p, gy_iterator **out) {
    cutter c = {m, data, p, replicas_count(m)};
    return gy_iterator_distribute(m->context, c.nominal_size, set_up, &c,
                                  GY_OPTIONS(gy_distribute_options, .evaluates = p == HELD_OUT),
                                  out);
}
