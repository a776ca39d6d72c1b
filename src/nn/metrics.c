/* Implements the metrics. Each is a sum and a weight, which leave the step by a host call. So a
   step that fails adds nothing, and no variable, and so no checkpoint, depends on the length of a
   loop. */
#include "nn/metrics.h"

#include <math.h>
#include <string.h>

#include "gyre/grad.h"
#include "gyre/losses.h"
#include "gyre/metrics.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "trace/spread.h"
#include "trace/steps.h"
#include "trace/unmade_calls.h"

/* A term that only some steps have, as an eager one may, counts by the share of those steps. */
void metric_settle(metric *m, const metric_tally *tally) {
    double value = tally->sum.total;
    for (const metric_sums *s = tally->means; s < tally->means + MAX_MEANS; s++)
        if (s->weight != 0) value += s->total / s->weight * (s->calls / tally->means->calls);
    m->value = m->exponential ? exp(value) : value;
}

static void add_sums(metric_sums *sums, metric_sums more) {
    sums->total += more.total;
    sums->weight += more.weight;
    sums->calls += more.calls;
}

void metric_tally_add(metric_tally *tally, const metric_tally *more) {
    add_sums(&tally->sum, more->sum);
    for (int i = 0; i < MAX_MEANS; i++) add_sums(&tally->means[i], more->means[i]);
}

void metrics_reset(metric_table *table) {
    FOR_EACH (metric *, m, table->metrics) (*m)->tally = (metric_tally){0};
}

static gy_status accumulate(void *sums, const gy_field *fields, int64_t count) {
    (void)count;
    const double *total = fields[0].tensor.data, *weight = fields[1].tensor.data;
    add_sums(sums, (metric_sums){*total, *weight, 1});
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

void metrics_note_reduction(gy_value result, mean_term parts) {
    gy_trace *t = gy_trace_of(result);
    metric_table *table = gy_trace_status(t) == GY_OK ? *trace_attachment(t) : NULL;
    if (table) reductions_note(&table->reductions, result, parts);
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

/* Over this replica's rows alone, since tallies are added up when the loop ends. */
static gy_value weighted_sum(const request *r, gy_value values) {
    const gy_loss_options *each =
        GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH, .weights = r->options.weights,
                   .mask = r->options.mask);
    return gy_reduce_sum(gy_reduce_loss(values, each), NULL);
}

static void report(const request *r, const term_list *all) {
    gy_trace *t = r->t;
    if (gy_trace_status(t) != GY_OK) return;
    metric_table *table = *trace_attachment(t);
    metric *m = metric_declare(table, r->name, r->exponential);
    if (!m) {
        trace_raise(t, table->arena.error);
        return;
    }
    if (m->exponential != r->exponential)
        nn_fail(t, "metric", "\"%s\" cannot be both a perplexity and a mean", r->name);
    m->direction = r->direction;
    if (!nn_is_none(all->sum))
        trace_own_host_call(t, accumulate, GY_TUPLE(t, all->sum, all->sum), &m->tally.sum);
    for (int i = 0; i < all->count; i++)
        trace_own_host_call(t, accumulate, GY_TUPLE(t, all->means[i].total, all->means[i].divisor),
                            &m->tally.means[i]);
}

void metric_report_loss(gy_trace *t, const char *name, const term_list *all) {
    report(&(request){t, name, .direction = DIRECTION_LOWER}, all);
}

static gy_value collect(const request *r, gy_value values) {
    gy_trace *t = r->t;
    if (spread_of(values) == SPREAD_PART) values = spread_whole_now(values);
    gy_value zero = gy_zeros(t, GY_F64, GY_SCALAR), one = gy_add(zero, gy_scalar(t, 1));
    gy_value total = weighted_sum(r, gy_cast(values, GY_F64));
    gy_value weight = weighted_sum(r, gy_broadcast(one, gy_shape_of(values)));
    if (gy_trace_status(t) != GY_OK) return total;

    const metric_table *table = *trace_attachment(t);
    if (table) {
        /* A bare scalar may be a batch's mean already, and must then count by its own divisor. */
        bool is_bare = !gy_shape_of(values).rank && !r->exponential &&
                       nn_is_none(r->options.weights) && nn_is_none(r->options.mask);
        term_list all = {0};
        if (is_bare)
            terms_add(&all, values, &table->reductions, GY_NONE, one);
        else
            all.means[all.count++] = (mean_term){total, weight};
        report(r, &all);
    }
    gy_value is_empty = gy_equal(weight, zero);
    gy_value mean = gy_where(is_empty, zero, gy_div(total, gy_where(is_empty, one, weight)));
    return gy_stop_gradient(r->exponential ? gy_exp(mean) : mean);
}

gy_value gy_metric_mean(const char *name, gy_value values, const gy_metric_options *options) {
    request r = request_read(name, values, GY_NONE, options);
    return collect(&r, values);
}

/* The class that each row of probabilities stands for. */
static gy_value likeliest_class(const request *r, gy_value probabilities) {
    gy_value is_odd = gy_cast(nn_is_not_one(gy_reduce_sum(probabilities, GY_AXES(-1))), GY_F64);
    gy_check(gy_equal(weighted_sum(r, is_odd), gy_scalar(r->t, 0)),
             "metric_accuracy: targets in the shape of the scores must add up to 1 in each row. "
             "Mask any padding; for labels that are predicted one by one, pass the result of "
             "comparing the logits with 0");
    return gy_argmax(probabilities, -1);
}

gy_value gy_metric_accuracy(const char *name, gy_value predictions, gy_value targets,
                            const gy_metric_options *options) {
    const char *op = "metric_accuracy";
    request r = request_read(name, predictions, targets, options);
    r.direction = DIRECTION_HIGHER;
    if (dtype_is_float(gy_dtype_of(predictions))) {
        gy_shape scores = gy_shape_of(predictions);
        bool has_probabilities = gy_shape_of(targets).rank == scores.rank;
        if (scores.rank < 1 + has_probabilities || scores.dims[scores.rank - 1] == 1)
            return nn_fail(r.t, op,
                           "scores need a last axis of classes; for a single logit, pass the "
                           "result of comparing it with 0");
        if (has_probabilities)
            targets = likeliest_class(&r, nn_expect_shape(op, "the targets", targets, scores));
        predictions = gy_argmax(predictions, -1);
    }
    /* A target of 0.9 is the probability of class 1, and must not be cut off to class 0. */
    if (dtype_is_float(gy_dtype_of(targets))) targets = gy_round(targets);
    targets =
        nn_expect_shape(op, "the targets", gy_cast(targets, GY_I64), gy_shape_of(predictions));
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
