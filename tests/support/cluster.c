#include "support/cluster.h"

#include <pthread.h>

#include "base/context.h"
#include "trace/steps.h"

/* ---- Collectives among threads */

typedef struct network {
    pthread_barrier_t barrier;
    const char *buffers[MOST_MEMBERS];
} network;

typedef struct host {
    cluster *cluster;
    network *network;
    int index;
    int64_t calls;
    pthread_t thread;
} host;

static bool post(host *h, const void *buffer) {
    if (++h->calls > h->cluster->link_fails_after && h->cluster->link_fails_after) return false;
    h->network->buffers[h->index] = buffer;
    pthread_barrier_wait(&h->network->barrier);
    return true;
}

static void fetch(host *h, int from, int64_t offset, void *to, int64_t bytes) {
    if (bytes) memcpy(to, h->network->buffers[from] + offset, (size_t)bytes);
    h->cluster->bytes_sent += from == h->index ? 0 : bytes;
}

static gy_status all_gather(void *user, void *buffer, const int64_t *offsets) {
    host *h = user;
    if (!post(h, buffer)) return GY_IO_ERROR;
    for (int k = 0; k < h->cluster->hosts; k++)
        if (k != h->index)
            fetch(h, k, offsets[k], (char *)buffer + offsets[k], offsets[k + 1] - offsets[k]);
    pthread_barrier_wait(&h->network->barrier);
    return GY_OK;
}

static gy_status all_to_all(void *user, const void *sent, void *received, int64_t bytes) {
    host *h = user;
    if (!post(h, sent)) return GY_IO_ERROR;
    for (int k = 0; k < h->cluster->hosts; k++)
        fetch(h, k, h->index * bytes, (char *)received + k * bytes, bytes);
    pthread_barrier_wait(&h->network->barrier);
    return GY_OK;
}

/* ---- Running */

static gy_status run_member(gy_context *context, void *user) {
    cluster *c = user;
    const gy_replica *self = gy_context_replica(context);
    if (self->count > MOST_MEMBERS) return GY_OUT_OF_RANGE;
    if (self->index == 0) c->count = (int)self->count;
    member *m = &c->members[self->index];
    *m = (member){.cluster = c, .index = (int)self->index, .context = gy_context_retain(context)};
    gy_status status = c->fn(m);
    gy_trainer_free(m->trainer);
    gy_evaluator_free(m->evaluator);
    gy_iterator_free(m->iterator);
    return status;
}

static void *run_host(void *argument) {
    host *h = argument;
    cluster *c = h->cluster;
    gy_collectives link = {sizeof link, h->index, c->hosts, all_gather, all_to_all, h};
    gy_replica_config config = c->config;
    gy_context_options options = c->options;
    config.size = sizeof config;
    config.collectives = c->hosts > 1 ? &link : NULL;
    config.log = note_warnings;
    options.size = sizeof options;
    options.threads = options.threads ? options.threads : 1;
    if (c->vary) c->vary(h->index, &config, &options);
    gy_context *context;
    gy_status status = gy_context_new(&options, &context);
    if (status == GY_OK) status = gy_replicate(context, run_member, c, &config);
    if (status != GY_OK)
        error_set(&c->outcomes[h->index], status, "%s", gy_context_message(context));
    gy_context_free(context);
    return NULL;
}

void cluster_close(cluster *c) {
    for (int i = 0; i < MOST_MEMBERS; i++) {
        gy_context_free(c->members[i].context);
        c->members[i] = (member){0};
        error_clear(&c->outcomes[i]);
    }
    error_clear(&c->diary);
    c->count = 0;
    c->bytes_sent = 0;
}

void cluster_run(cluster *c) {
    cluster_close(c);
    c->hosts = c->hosts ? c->hosts : 1;
    network net;
    host hosts[MOST_MEMBERS];
    assert_int_equal(pthread_barrier_init(&net.barrier, NULL, (unsigned)c->hosts), 0);
    for (int i = 0; i < c->hosts; i++) {
        hosts[i] = (host){c, &net, i};
        assert_int_equal(pthread_create(&hosts[i].thread, NULL, run_host, &hosts[i]), 0);
    }
    for (int i = 0; i < c->hosts; i++) pthread_join(hosts[i].thread, NULL);
    pthread_barrier_destroy(&net.barrier);
}

void cluster_run_at(const char *file, int line, cluster *c, gy_status expected,
                    const char *const *phrases) {
    cluster_run(c);
    for (const error *end = c->outcomes; end < c->outcomes + c->hosts; end++) {
        if (end->status != expected)
            fail_at(file, line, "status %d, not %d: %s", end->status, expected, end->message);
        assert_mentions_at(file, line, end->message, phrases);
    }
}

const char *cluster_notes(const cluster *c) {
    diary all = {0};
    for (int i = 0; i < c->count; i++) {
        const char *notes = c->members[i].diary.message;
        int length = (int)strlen(notes);
        note_in(&all, "%s%.*s", i ? "|" : "", length - (length && notes[length - 1] == ' '), notes);
    }
    return lasting_string(all.message);
}

/* ---- For members */

static gy_switch compiles(int mode) { return mode == STEP_EAGERLY ? GY_OFF : GY_ON; }
static gy_switch loops(int mode) { return mode == STEP_IN_COMPILED_LOOP ? GY_ON : GY_OFF; }

gy_status member_trainer(member *m, gy_fn step, gy_trainer_options options) {
    options.size = sizeof options;
    options.use_function = compiles(m->cluster->mode);
    options.use_while_loop = loops(m->cluster->mode);
    return gy_trainer_new(m->context, m->iterator, step, m, &options, &m->trainer);
}

gy_status member_evaluator(member *m, gy_fn step, gy_evaluator_options options) {
    options.size = sizeof options;
    options.use_function = compiles(m->cluster->mode);
    options.use_while_loop = loops(m->cluster->mode);
    return gy_evaluator_new(m->context, m->iterator, step, m, &options, &m->evaluator);
}

static gy_status shard_and_batch(gy_context *context, const gy_input_context *input, void *rows,
                                 gy_dataset **out) {
    gy_status status =
        gy_dataset_from_arrays(context, &(gy_field){"", *(gy_tensor *)rows}, 1, NULL, NULL, out);
    if (status != GY_OK) return status;
    gy_dataset_shard(*out, input->shards, input->shard);
    return gy_dataset_batch(*out, input->batch_size, NULL);
}

gy_status member_distribute(member *m, gy_tensor rows, int64_t batch_size, bool evaluates) {
    return gy_iterator_distribute(m->context, batch_size, shard_and_batch, &rows,
                                  GY_OPTIONS(gy_distribute_options, .evaluates = evaluates),
                                  &m->iterator);
}

void minimize_by_sgd(gy_value loss, double rate, const gy_optimizer_options *options) {
    gy_trace *t = gy_trace_of(loss);
    gy_context *context = gy_trace_context(t);
    gy_optimizer *sgd;
    if (gy_optimizer_new(context, "sgd", GY_SGD, rate, options, &sgd) != GY_OK)
        trace_raise(t, &context->last);
    gy_minimize(sgd, loss);
    gy_optimizer_free(sgd);
}

gy_status note_fields(void *user, const gy_field *fields, int64_t count) {
    for (int64_t k = 0; k < count; k++) {
        for (int64_t i = 0; i < gy_shape_count(fields[k].tensor.shape); i++)
            note_in(user, "%s%g", i ? "," : "", element_at(fields[k].tensor, i));
        note_in(user, " ");
    }
    return GY_OK;
}

/* ---- The tagger */

enum { SENTENCES = 29, WORDS = 3, VOCABULARY = 40, TAGS = 3 };

typedef struct tagger {
    const tagging *job;
    gy_optimizer *adam;
    int32_t words[SENTENCES * WORDS], tags[SENTENCES * WORDS];
} tagger;

static gy_value tagger_step(gy_trace *t, gy_value batch, void *user) {
    const tagger *model = user;
    gy_value tags = gy_at(batch, 1);
    gy_var *table = gy_parameter(t, "table", GY_F64, GY_SHAPE(VOCABULARY, 4),
                                 GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL));
    gy_value x = gy_gather(gy_read(t, table), 0, gy_at(batch, 0));
    if (model->job->has_own_state) {
        gy_var *own =
            gy_parameter(t, "own", GY_F64, GY_SCALAR, GY_OPTIONS(gy_var_options, .frozen = true));
        x = gy_dropout(gy_add(x, gy_read(t, own)), 0.25, NULL);
        gy_assign(t, own, gy_stop_gradient(gy_reduce_mean(gy_tanh(x), NULL)));
    }
    gy_value loss =
        gy_cross_entropy(gy_dense(gy_tanh(x), "tags", TAGS, NULL), tags,
                         GY_OPTIONS(gy_loss_options, .mask = gy_greater_equal(tags, gy_int(t, 0))));
    gy_minimize(model->adam, loss);
    return loss;
}

gy_status train_tagger(gy_context *context, const tagging *job) {
    tagger model = {job};
    for (int i = 0; i < SENTENCES * WORDS; i++) {
        model.words[i] = i * i % VOCABULARY;
        model.tags[i] = i % 7 < 2 ? -1 : model.words[i] % TAGS;
    }
    gy_shape shape = GY_SHAPE(SENTENCES, WORDS);
    gy_data data = {sizeof data, &(gy_field){"", {GY_I32, shape, model.words}}, 1,
                    &(gy_field){"", {GY_I32, shape, model.tags}}, 1};
    gy_controller_options options = job->options;
    options.size = sizeof options;
    gy_iterator *batches = NULL;
    gy_trainer *trainer = NULL;
    gy_controller *controller = NULL;
    gy_status status =
        gy_optimizer_new(context, "adam", GY_ADAM, 0.05,
                         GY_OPTIONS(gy_optimizer_options, .clip_norm = 0.3), &model.adam);
    if (status == GY_OK)
        status = gy_data_iterator(
            context, &data,
            GY_OPTIONS(gy_data_options, .batch_size = 8, .epochs = GY_ENDLESS, .shuffle = true),
            &batches, NULL);
    if (status == GY_OK)
        status = gy_trainer_new(context, batches, tagger_step, &model,
                                GY_OPTIONS(gy_trainer_options, .use_function = compiles(job->mode),
                                           .use_while_loop = loops(job->mode)),
                                &trainer);
    if (status == GY_OK) status = gy_controller_new(context, trainer, NULL, &options, &controller);
    if (status == GY_OK && job->after_loop)
        status = gy_controller_add_actions(controller, GY_AFTER_TRAINING, NULL, &job->after_loop, 1,
                                           context, NULL);
    if (status == GY_OK) status = gy_controller_train(controller, job->steps, NULL);
    gy_controller_free(controller);
    gy_trainer_free(trainer);
    gy_iterator_free(batches);
    gy_optimizer_free(model.adam);
    return status;
}
