/* Each metric is a sum and a weight, which leave the step by a host call. So a step that fails adds
   nothing, and no variable, and so no checkpoint, depends on the length of a loop. */
#include "nn/metrics.h"

#include <math.h>
#include <string.h>

#include "gyre/grad.h"
#include "gyre/losses.h"
#include "gyre/metrics.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/checks.h"
#include "trace/steps.h"

void metric_settle(metric *m, double total, double weight) {
    double mean = weight == 0 ? 0 : total / weight;
    m->value = m->exponential ? exp(mean) : mean;
}

void metrics_reset(metric_table *table) {
    FOR_EACH (metric *, m, table->metrics) (*m)->total = (*m)->weight = 0;
}

static gy_status accumulate(void *user, const gy_field *fields, int64_t count) {
    (void)count;
    metric *m = user;
    m->total += *(const double *)fields[0].tensor.data;
    m->weight += *(const double *)fields[1].tensor.data;
    return GY_OK;
}

metric *metric_declare(metric_table *table, const char *name, bool exponential) {
    FOR_EACH (metric *, m, table->metrics)
        if (strcmp((*m)->name, name) == 0) return *m;
    metric *m = ARENA_NEW(&table->arena, metric, 1);
    if (!m) return NULL;
    *m = (metric){arena_string(&table->arena, name), exponential};
    return m->name && VEC_PUSH(&table->arena, table->metrics, m) ? m : NULL;
}

/* What every metric begins with. */
typedef struct request {
    gy_trace *t;
    const char *name;
    gy_metric_options options;
    bool exponential;
    direction direction;
} request;

static request request_read(const char *name, gy_value x, gy_value y,
                            const gy_metric_options *options) {
    request r = {gy_trace_of(x) ? gy_trace_of(x) : gy_trace_of(y), name};
    nn_options(r.t, "metric", &r.options, sizeof r.options, options);
    if (!name || !*name) nn_fail(r.t, "metric", "it needs a name");
    return r;
}

static gy_value weighted_sum(const request *r, gy_value values) {
    return gy_reduce_loss(values,
                          GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_SUM,
                                     .weights = r->options.weights, .mask = r->options.mask));
}

static gy_value collect(const request *r, gy_value values) {
    gy_trace *t = r->t;
    gy_value zero = gy_zeros(t, GY_F64, GY_SCALAR), one = gy_add(zero, gy_scalar(t, 1));
    gy_value total = weighted_sum(r, gy_cast(values, GY_F64));
    gy_value weight = weighted_sum(r, gy_broadcast(one, gy_shape_of(values)));
    if (gy_trace_status(t) != GY_OK) return total;

    metric_table *table = *trace_attachment(t);
    if (table) {
        metric *m = metric_declare(table, r->name, r->exponential);
        if (!m) return trace_raise(t, table->arena.error);
        if (m->exponential != r->exponential)
            return nn_fail(t, "metric", "\"%s\" cannot be both a perplexity and a mean", r->name);
        m->direction = r->direction;
        gy_host_call(t, accumulate, GY_TUPLE(t, total, weight), m, NULL);
    }
    gy_value is_empty = gy_equal(weight, zero);
    gy_value mean = gy_where(is_empty, zero, gy_div(total, gy_where(is_empty, one, weight)));
    return gy_stop_gradient(r->exponential ? gy_exp(mean) : mean);
}

gy_value gy_metric_mean(const char *name, gy_value values, const gy_metric_options *options) {
    request r = request_read(name, values, GY_NONE, options);
    return collect(&r, values);
}

gy_value gy_metric_accuracy(const char *name, gy_value predictions, gy_value targets,
                            const gy_metric_options *options) {
    request r = request_read(name, predictions, targets, options);
    r.direction = DIRECTION_HIGHER;
    if (nn_is_float(gy_dtype_of(predictions))) {
        gy_shape scores = gy_shape_of(predictions);
        bool has_probabilities = gy_shape_of(targets).rank == scores.rank;
        if (scores.rank < 1 + has_probabilities || scores.dims[scores.rank - 1] == 1)
            return nn_fail(r.t, "metric_accuracy",
                           "scores need a last axis of classes; for a single logit, pass the "
                           "result of comparing it with 0");
        if (has_probabilities)
            targets =
                gy_argmax(nn_expect_shape("metric_accuracy", "the targets", targets, scores), -1);
        predictions = gy_argmax(predictions, -1);
    }
    targets = nn_expect_shape("metric_accuracy", "the targets", gy_cast(targets, GY_I64),
                              gy_shape_of(predictions));
    return collect(&r, gy_equal(gy_cast(predictions, GY_I64), targets));
}

/* Zero where the mask is false, so that padding cannot trip `check_numerics`. */
static gy_value difference(const request *r, gy_value predictions, gy_value targets) {
    const gy_loss_options *masked =
        GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH, .mask = r->options.mask);
    targets = nn_expect_shape("metric", "the targets", targets, gy_shape_of(predictions));
    return gy_sub(gy_reduce_loss(gy_cast(predictions, GY_F64), masked),
                  gy_reduce_loss(gy_cast(targets, GY_F64), masked));
}

gy_value gy_metric_squared_error(const char *name, gy_value predictions, gy_value targets,
                                 const gy_metric_options *options) {
    request r = request_read(name, predictions, targets, options);
    r.direction = DIRECTION_LOWER;
    return collect(&r, gy_square(difference(&r, predictions, targets)));
}

gy_value gy_metric_absolute_error(const char *name, gy_value predictions, gy_value targets,
                                  const gy_metric_options *options) {
    request r = request_read(name, predictions, targets, options);
    r.direction = DIRECTION_LOWER;
    return collect(&r, gy_abs(difference(&r, predictions, targets)));
}

gy_value gy_metric_perplexity(const char *name, gy_value logits, gy_value targets,
                              const gy_metric_options *options) {
    request r = request_read(name, logits, targets, options);
    r.exponential = true;
    r.direction = DIRECTION_LOWER;
    return collect(&r, gy_cross_entropy(logits, targets,
                                        GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH,
                                                   .mask = r.options.mask)));
}
