/* A model's step: it pairs each output with its target, weights and mask, and sums the losses. */
#include <string.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/checks.h"
#include "trace/steps.h"
#include "train/model.h"

typedef struct scene {
    gy_trace *t;
    const model_job *job;
    gy_value outputs, targets, weights, masks;
    gy_value rows;
} scene;

typedef struct pairing {
    gy_value output, target, weights, mask;
} pairing;

/* Leaves `*leaf` alone if the nest has no such path. */
static bool find(gy_trace *t, gy_value nest, const char *path, gy_value *leaf) {
    gy_value leaves = gy_flatten(t, nest);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        if (strcmp(gy_path(nest, i), path) != 0) continue;
        *leaf = gy_at(leaves, i);
        return true;
    }
    return false;
}

static void fail_to_find(gy_trace *t, gy_value nest, const char *what, const char *path) {
    error e = {0};
    error_set(&e, GY_INVALID, "no %s has the path \"%s\"; there are:", what, path);
    for (int64_t i = 0; i < gy_length(gy_flatten(t, nest)); i++)
        error_append(&e, " \"%s\"", gy_path(nest, i));
    trace_raise(t, &e);
}

/* Where the target of an output is: at its path, or for a dict of outputs at its loss's position.
 */
static const char *target_path(const scene *s, const char *output) {
    const gy_model *m = s->job->model;
    if (gy_kind_of(s->outputs) != GY_KIND_DICT || gy_kind_of(s->targets) == GY_KIND_DICT)
        return output;
    int64_t count = gy_length(gy_flatten(s->t, s->targets));
    if (count != m->losses.count)
        nn_fail(s->t, "model", "there are %d losses, but %d targets without names", m->losses.count,
                (int)count);
    for (int i = 0; i < m->losses.count; i++)
        if (strcmp(m->losses.at[i].output, output) == 0) return gy_path(s->targets, i);
    return output;
}

static gy_value conform(gy_value target, gy_value output) {
    gy_shape shape = gy_shape_of(output);
    if (gy_shape_of(target).rank == 1 && shape.rank == 2 && shape.dims[1] == 1)
        target = gy_expand_dims(target, 1);
    bool is_whole = !nn_is_float(gy_dtype_of(target));
    if (is_whole && shape.rank > 1 && gy_shape_of(target).rank == shape.rank &&
        gy_dim(target, -1) == 1 && gy_dim(output, -1) > 1)
        target = gy_squeeze(target, -1);
    bool is_label = is_whole && gy_shape_of(target).rank < shape.rank;
    return is_label || !nn_is_float(gy_dtype_of(output)) ? target
                                                         : gy_cast(target, gy_dtype_of(output));
}

/* False if the output has no target, or the trace has failed. */
static bool pair(const scene *s, const char *path, pairing *p) {
    *p = (pairing){0};
    if (!find(s->t, s->outputs, path, &p->output)) fail_to_find(s->t, s->outputs, "output", path);
    const char *place = nn_is_none(s->targets) ? "" : target_path(s, path);
    if (!find(s->t, s->targets, place, &p->target)) fail_to_find(s->t, s->targets, "target", place);
    if (gy_trace_status(s->t) != GY_OK || nn_is_none(p->target)) return false;
    p->target = conform(p->target, p->output);
    find(s->t, s->weights, place, &p->weights);
    find(s->t, s->masks, gy_kind_of(s->masks) == GY_KIND_TENSOR ? "" : path, &p->mask);
    return true;
}

/* A loss is a mean over its batch already, so an epoch weighs it by the batch's rows. */
static void report_loss(const scene *s, const char *name, gy_value loss) {
    gy_metric_mean(name, loss, GY_OPTIONS(gy_metric_options, .weights = s->rows));
}

static gy_value add_to(gy_value total, gy_value loss) {
    if (nn_is_none(total)) return loss;
    if (gy_dtype_of(total) == gy_dtype_of(loss)) return gy_add(total, loss);
    return gy_add(gy_cast(total, GY_F64), gy_cast(loss, GY_F64));
}

static gy_value sum_losses(const scene *s, gy_value batch) {
    const gy_model *m = s->job->model;
    gy_value total = GY_NONE;
    FOR_EACH (const term, item, m->losses) {
        pairing p;
        if (!pair(s, item->output, &p)) continue;
        gy_value loss = item->loss(
            p.output, p.target, GY_OPTIONS(gy_loss_options, .weights = p.weights, .mask = p.mask));
        if (m->losses.count > 1) report_loss(s, item->name, loss);
        total = add_to(total, gy_mul(loss, gy_scalar(s->t, item->weight)));
    }
    if (!m->options.regularizer || gy_trace_status(s->t) != GY_OK) return total;
    gy_value penalty = m->options.regularizer(s->t, GY_TUPLE(s->t, s->outputs, batch), m->user);
    return nn_is_none(penalty) ? total : add_to(total, penalty);
}

static gy_value part_of(gy_value batch, int64_t position) {
    bool has_it = gy_kind_of(batch) == GY_KIND_TUPLE && position < gy_length(batch);
    return has_it ? gy_at(batch, position) : GY_NONE;
}

static gy_value rows_of(gy_trace *t, gy_value batch) {
    gy_value leaves = gy_flatten(t, batch);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (!nn_is_none(leaf) && gy_shape_of(leaf).rank > 0)
            return gy_dim_value(t, gy_dim(leaf, 0));
    }
    return gy_fail(t, "a batch needs a tensor whose first axis counts its rows");
}

gy_value model_step(gy_trace *t, gy_value batch, void *job) {
    scene s = {t, job, .targets = part_of(batch, 1), .weights = part_of(batch, 2)};
    const gy_model *m = s.job->model;
    s.rows = rows_of(t, batch);
    s.outputs = model_forward(t, m, batch);
    if (m->options.mask && gy_trace_status(t) == GY_OK)
        s.masks = m->options.mask(t, GY_TUPLE(t, s.outputs, batch), m->user);

    gy_value total = sum_losses(&s, batch);
    bool measures = !nn_is_none(total);
    if (measures) report_loss(&s, "loss", total);
    FOR_EACH (const term, item, m->metrics) {
        pairing p;
        if (!pair(&s, item->output, &p)) continue;
        item->metric(item->name, p.output, p.target,
                     GY_OPTIONS(gy_metric_options, .weights = item->weighted ? p.weights : GY_NONE,
                                .mask = p.mask));
        measures = true;
    }
    if (s.job->optimizer ? nn_is_none(total) : !measures)
        return gy_fail(
            t, "there is no loss: the model needs one, and the batches (x, y) a target for it");
    if (s.job->optimizer) gy_minimize(s.job->optimizer, total);
    return GY_NONE;
}
