/* A model's step: it pairs each output with its target, weights and mask, and sums the losses. */
#include <string.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "trace/steps.h"
#include "train/model.h"

typedef struct scene {
    gy_trace *t;
    const model_job *job;
    gy_value outputs, targets, weights, masks;
    gy_value rows;    /* how many the batch has */
    gy_value by_rows; /* a nest of all that has those rows: the outputs and the batch */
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
    /* A loss of the user's own would broadcast [N] against [N, 1] to a table. */
    int64_t rank = gy_shape_of(target).rank;
    if (rank > 0 && rank == shape.rank - 1 && shape.dims[rank] == 1)
        target = gy_expand_dims(target, -1);
    if (shape.rank > 0 && rank == shape.rank + 1 && gy_dim(target, -1) == 1)
        target = gy_squeeze(target, -1);
    bool is_whole = !dtype_is_float(gy_dtype_of(target));
    if (is_whole && shape.rank > 1 && gy_shape_of(target).rank == shape.rank &&
        gy_dim(target, -1) == 1 && gy_dim(output, -1) > 1)
        target = gy_squeeze(target, -1);
    bool is_label = is_whole && gy_shape_of(target).rank < shape.rank;
    return is_label || !dtype_is_float(gy_dtype_of(output)) ? target
                                                            : gy_cast(target, gy_dtype_of(output));
}

/* The weights or the mask at that path. A lone tensor serves all paths. */
static gy_value share_of(gy_trace *t, gy_value nest, const char *path) {
    gy_value leaf = GY_NONE;
    find(t, nest, gy_kind_of(nest) == GY_KIND_TENSOR ? "" : path, &leaf);
    return leaf;
}

/* Weights or a mask at a path that their owners lack would be dropped without a word. */
static void check_paths(gy_trace *t, gy_value nest, gy_value owners, const char *what) {
    if (gy_kind_of(nest) == GY_KIND_TENSOR) return;
    gy_value leaves = gy_flatten(t, nest), owner;
    for (int64_t i = 0; i < gy_length(leaves); i++)
        if (!nn_is_none(gy_at(leaves, i)) && !find(t, owners, gy_path(nest, i), &owner))
            fail_to_find(t, owners, what, gy_path(nest, i));
}

/* False if the output has no target, or the trace has failed. */
static bool pair(const scene *s, const char *path, pairing *p) {
    *p = (pairing){0};
    if (!find(s->t, s->outputs, path, &p->output)) fail_to_find(s->t, s->outputs, "output", path);
    const char *place = nn_is_none(s->targets) ? "" : target_path(s, path);
    if (!find(s->t, s->targets, place, &p->target)) fail_to_find(s->t, s->targets, "target", place);
    if (gy_trace_status(s->t) != GY_OK || nn_is_none(p->target)) return false;
    p->target = conform(p->target, p->output);
    p->weights = share_of(s->t, s->weights, place);
    p->mask = share_of(s->t, s->masks, path);
    return true;
}

/* A loss that was not reduced is taken to have one for each element that the mask may keep. */
static gy_value as_scalar(gy_value loss, gy_value mask) {
    if (gy_shape_of(loss).rank == 0) return loss;
    return gy_reduce_loss(loss, GY_OPTIONS(gy_loss_options, .mask = mask));
}

/* What cannot be told to be a sum or a mean counts as a mean over the mask, or over the rows. */
static void add_terms(const scene *s, term_list *all, gy_value loss, gy_value mask) {
    if (gy_trace_status(s->t) != GY_OK) return;
    const metric_table *table = *trace_attachment(s->t);
    gy_value weight = nn_is_none(mask) ? s->rows : gy_reduce_sum(mask, NULL);
    terms_add(all, loss, &table->reductions, s->by_rows, weight);
}

static gy_value add_to(gy_value total, gy_value loss) {
    if (nn_is_none(total)) return loss;
    if (gy_dtype_of(total) == gy_dtype_of(loss)) return gy_add(total, loss);
    return gy_add(gy_cast(total, GY_F64), gy_cast(loss, GY_F64));
}

static gy_value sum_losses(const scene *s, gy_value batch, term_list *all) {
    const gy_model *m = s->job->model;
    gy_value total = GY_NONE;
    FOR_EACH (const term, item, m->losses) {
        pairing p;
        if (!pair(s, item->output, &p)) continue;
        gy_value loss = item->loss(
            p.output, p.target, GY_OPTIONS(gy_loss_options, .weights = p.weights, .mask = p.mask));
        loss = as_scalar(loss, p.mask);
        if (m->losses.count > 1) {
            term_list own = {0};
            add_terms(s, &own, loss, p.mask);
            metric_report_loss(s->t, item->name, &own);
        }
        loss = gy_mul(loss, gy_scalar(s->t, item->weight));
        add_terms(s, all, loss, p.mask);
        total = add_to(total, loss);
    }
    if (!m->options.regularizer || gy_trace_status(s->t) != GY_OK) return total;
    gy_value penalty = m->options.regularizer(s->t, GY_TUPLE(s->t, s->outputs, batch), m->user);
    if (nn_is_none(penalty)) return total;
    penalty = as_scalar(penalty, GY_NONE);
    add_terms(s, all, penalty, GY_NONE);
    return add_to(total, penalty);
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

    check_paths(t, s.masks, s.outputs, "output for a mask");
    check_paths(t, s.weights, s.targets, "target for sample weights");
    s.by_rows = GY_TUPLE(t, s.outputs, batch);

    term_list all = {0};
    gy_value total = sum_losses(&s, batch, &all);
    bool measures = !nn_is_none(total);
    if (measures) metric_report_loss(t, "loss", &all);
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
