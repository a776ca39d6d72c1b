/* The input modes: which replicas set an input up, and how the rest come by their batches. */
#include <inttypes.h>

#include "data/data.h"
#include "data/iterator.h"
#include "replicas/inputs.h"
#include "replicas/sharing.h"

typedef struct arrangement {
    int64_t readers; /* of each dataset */
    int64_t batch_size;
    dealing how;
} arrangement;

static arrangement arrange(const gy_replica *r, gy_input_mode mode, int64_t global) {
    if (!r) return (arrangement){1, global};
    int64_t on_host = r->count / r->hosts;
    bool apart = r->config->allow_per_host_v2_parallel_get_next;
    switch (mode) {
    case GY_PER_SHARD_V1: return (arrangement){1, global / r->count};
    case GY_PER_HOST_V1: return (arrangement){on_host, global / r->hosts, DEAL_ROWS};
    case GY_PER_HOST_V2:
        return (arrangement){on_host, global / r->count, apart ? DEAL_APART : DEAL_IN_TURN};
    case GY_BROADCAST: return (arrangement){r->count, global, DEAL_WHOLE};
    default: return (arrangement){r->count, global, DEAL_ROWS};
    }
}

static gy_dataset *set_up(gy_context *context, arrangement a, gy_input_fn fn, void *user,
                          error *e) {
    const gy_replica *r = context->replica ? context->replica : &(gy_replica){.count = 1};
    if (r->index % a.readers != 0) return NULL;
    gy_input_context input = {r->host, r->index, a.batch_size, r->count / a.readers,
                              r->index / a.readers};
    gy_dataset *d = NULL;
    gy_status status = fn(context, &input, user, &d);
    if (status != GY_OK && context->last.status == status)
        error_set(e, status, "the input function failed: %s", gy_context_message(context));
    else if (status != GY_OK || !d)
        error_set(e, status ? status : GY_INVALID, "the input function gave no dataset");
    else if (d->error.status != GY_OK)
        *e = d->error;
    else if (d->context != context)
        error_set(e, GY_INVALID, "the input function gave a dataset of another context");
    return d;
}

gy_status gy_iterator_distribute(gy_context *context, int64_t batch_size, gy_input_fn fn,
                                 void *user, const gy_distribute_options *options,
                                 gy_iterator **out) {
    if (out) *out = NULL;
    if (!context || !context->usable) return GY_INVALID;
    error e = {0};
    gy_distribute_options o;
    options_read(&o, sizeof o, options, &e);
    if (!fn || !out) error_set(&e, GY_INVALID, "iterator_distribute: an argument is NULL");
    replica *r = replica_of(context);
    gy_input_mode mode = input_mode_of(context, o.evaluates);
    arrangement a = arrange(context->replica, mode, batch_size);
    check_global_batch(context, mode, batch_size, &e);

    gy_dataset *d = fn && e.status == GY_OK ? set_up(context, a, fn, user, &e) : NULL;
    uint64_t tag = (uint64_t)batch_size * GY_SLICED + mode;
    if (replica_meet(r, (offer){TOPIC_INPUT, tag}, &e) &&
        inputs_compare_shards(r, d, a.readers, &e) && a.readers > 1) {
        gy_dataset *shared = share_dataset(r, d, a.readers, a.how, &e);
        gy_dataset_free(d);
        d = shared;
    }
    gy_status status = e.status == GY_OK ? gy_iterator_new(d, out) : context_report(context, &e);
    if (out && *out && !o.evaluates) iterator_set_first_pass(*out, context->distributed_passes++);
    gy_dataset_free(d);
    return status;
}
