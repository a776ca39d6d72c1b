#include "replicas/alike.h"

#include <inttypes.h>

#include "data/element_digest.h"
#include "data/tensor.h"
#include "gyre/nest.h"
#include "replicas/replica.h"
#include "trace/spread.h"
#include "trace/steps.h"
#include "variables/variable.h"

/* One check in a trace. */
typedef struct site {
    gy_context *context;
    const gy_var *count;
    int64_t variable_count;
    const gy_var *variables[];
} site;

/* ---- At run time */

static bool compare(replica *r, const gy_var *var, const void *data, const char *advice, error *e) {
    offer o = {TOPIC_VARIABLES, .number = (int64_t)digest_bytes(0, data, (int64_t)var->bytes)};
    if (!replica_meet(r, o, e)) return false;
    for (int64_t i = 1; i < r->about.count; i++)
        if (replica_ticket(r, i)->number != replica_ticket(r, 0)->number)
            return error_set(e, GY_INVALID,
                             "replicas 0 and %" PRId64 " differ in the trainable variable \"%s\"%s",
                             i, var->name, advice);
    return true;
}

static bool compare_assigned(void *user, const gy_replica *self, const gy_tensor *values,
                             gy_tensor *results, error *e) {
    (void)results;
    const site *at = user;
    replica *r = replica_still_there(self, e);
    for (int64_t i = 0; r && i < at->variable_count; i++)
        if (!compare(r, at->variables[i], values[i].data,
                     " as this step would leave it; assign it a replica_mean, or freeze it if each "
                     "replica is to have its own",
                     e))
            return false;
    return r != NULL;
}

/* Reading all the weights costs as much as a small step, so this is done less and less often. */
static bool is_due(int64_t update) {
    return update < 8 || (update & (update - 1)) == 0 || update % 1000 == 0;
}

static bool compare_stored(void *user, const gy_replica *self, const gy_tensor *operands,
                           gy_tensor *results, error *e) {
    (void)operands, (void)results;
    const site *at = user;
    replica *r = replica_still_there(self, e);
    if (!r || !is_due(*(const int64_t *)at->count->tensor.data)) return r != NULL;
    for (int64_t i = 0; i < at->variable_count; i++)
        if (!compare(r, at->variables[i], variable_value(at->variables[i], e).data,
                     "; set it alike on all, or freeze it if each is to have its own", e))
            return false;
    return true;
}

/* ---- Tracing */

static void site_free(void *user) { memory_free(&((site *)user)->context->allocator, user); }

/* NULL if there is nothing to compare, or on failure. */
static site *site_new(gy_trace *t, int64_t most_variables) {
    if (most_variables <= 0) return NULL;
    gy_context *context = gy_trace_context(t);
    error e = {0};
    size_t size = sizeof(site) + (size_t)most_variables * sizeof(gy_var *);
    site *at = memory_zeroed(&context->allocator, size, &e);
    if (at)
        at->context = context;
    else
        trace_raise(t, &e);
    return at;
}

void alike_check_assigned(gy_trace *t) {
    if (!replica_has_company(t)) return;
    gy_var **variables;
    gy_value values = spread_doubtful_weights(t, &variables);
    site *at = site_new(t, gy_length(values));
    if (!at) return;
    for (int64_t i = 0; i < gy_length(values); i++)
        at->variables[at->variable_count++] = variables[i];
    trace_exchange(t, SOURCE_COLLECTIVE, compare_assigned, at, values, NULL, 0);
    trace_keep_for_runs(t, at, site_free);
}

void alike_check_updated(gy_value gradients, const gy_var *count) {
    gy_trace *t = gy_trace_of(gradients);
    site *at = count && replica_has_company(t) ? site_new(t, gy_length(gradients)) : NULL;
    if (!at) return;
    at->count = count;
    for (int64_t i = 0; i < gy_length(gradients); i++) {
        if (gy_kind_of(gy_at(gradients, i)) == GY_KIND_NONE) continue;
        const gy_var *var = trace_variable_called(t, gy_key(gradients, i));
        if (var) at->variables[at->variable_count++] = var;
    }
    trace_exchange(t, SOURCE_UNCHECKED, compare_stored, at, GY_NONE, NULL, 0);
    trace_keep_for_runs(t, at, site_free);
}
