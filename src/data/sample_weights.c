/* Pairs the user's sample and class weights with the outputs, checks them, and multiplies them
   together. Sample weights that are floats already, and have no class weights, are used without a
   copy. */
#include "data/sample_weights.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/types.h"
#include "data/dataset.h"
#include "data/tensor.h"

/* One output's share of the user's arguments. Either kind of weights may be NULL. */
typedef struct output {
    const char *label;
    const gy_tensor *target, *samples, *classes;
    int64_t axes; /* of its weights: 1, or 2 in temporal mode */
} output;

static bool is_in_first_item(const char *path) {
    return path[0] == '0' && (!path[1] || path[1] == '/');
}

static bool is_one_tuple(const host_nest *nest) {
    for (int i = 0; i < nest->count; i++)
        if (!is_in_first_item(nest->leaves[i].path)) return false;
    return nest->count > 0;
}

static bool read_weights(arena *a, const char *name, const gy_field *fields, int64_t count,
                         const host_nest *y, host_nest *out) {
    if (!nest_read(a, name, fields, count, out)) return false;
    if (is_one_tuple(out) && !is_one_tuple(y)) {
        for (int i = 0; i < out->count; i++) out->leaves[i].path += out->leaves[i].path[1] ? 2 : 1;
        if (!nest_read(a, name, out->leaves, out->count, out)) return false;
    }
    if (out->count > 0 && y->count == 0)
        return error_set(a->error, GY_INVALID, "there are %s, but no y", name);
    host_nest outputs = *y;
    outputs.is_dict = true;
    for (int i = 0; out->is_dict && i < out->count; i++)
        if (!nest_partner(&outputs, out->leaves[i].path, i))
            return error_set(a->error, GY_INVALID, "%s has \"%s\", which is not an output", name,
                             out->leaves[i].path);
    return nest_check_count(out, y->count, "the outputs", a->error);
}

bool weights_check_modes(const gy_data *data, int outputs, error *e) {
    int64_t count = data->weight_mode_count;
    if (!check_list("weight_modes", data->weight_modes, count, e)) return false;
    if (count > 1 && count != outputs)
        return error_set(e, GY_INVALID,
                         "the number of weight modes is %" PRId64 ", but that of the outputs is %d",
                         count, outputs);
    for (int64_t i = 0; i < count; i++)
        if (data->weight_modes[i] != GY_WEIGHT_SAMPLES &&
            data->weight_modes[i] != GY_WEIGHT_TEMPORAL)
            return error_set(e, GY_INVALID, "the weight mode %d is unknown",
                             (int)data->weight_modes[i]);
    return true;
}

static bool check_output(const output *o, const gy_shape *shape, error *e) {
    const gy_shape *target = &o->target->shape;
    if (target->rank < o->axes)
        return error_set(e, GY_INVALID, "\"%s\" is %s, and has no time axis for temporal weights",
                         o->label, shape_name(*target).text);
    if (o->samples &&
        (o->samples->shape.rank != o->axes ||
         memcmp(o->samples->shape.dims, shape->dims, (size_t)o->axes * sizeof(int64_t)) != 0))
        return error_set(e, GY_INVALID,
                         "the sample weights of \"%s\" are %s, but %s temporal mode must be %s",
                         o->label, shape_name(o->samples->shape).text,
                         o->axes == 2 ? "in" : "outside", shape_name(*shape).text);
    if (o->classes && o->classes->shape.rank != 1)
        return error_set(e, GY_INVALID, "the class weights of \"%s\" are %s, not a vector",
                         o->label, shape_name(o->classes->shape).text);
    if (o->classes &&
        (target->rank > o->axes + 1 || (target->rank > o->axes && target->dims[o->axes] == 0)))
        return error_set(
            e, GY_INVALID,
            "\"%s\" is %s, but class weights need one class or one row of scores for each %s",
            o->label, shape_name(*target).text,
            o->axes == 2 ? "time step" : "sample, or else temporal mode");
    return true;
}

static int64_t columns_of(const output *o) {
    return o->target->shape.rank > o->axes ? o->target->shape.dims[o->axes] : 1;
}

/* The target's value, or with several columns the first of the largest. */
static double class_of(const output *o, int64_t sample) {
    const gy_tensor *y = o->target;
    int64_t columns = columns_of(o), best = 0;
    if (columns == 1) return tensor_element(y, sample);
    for (int64_t i = 1, row = sample * columns; i < columns; i++)
        if (tensor_element(y, row + i) > tensor_element(y, row + best)) best = i;
    return (double)best;
}

/* Several columns name one class only if they are its probabilities. Multiple labels, or a sequence
   of classes, do not. Zeros may be padding where there is a time axis. */
static bool check_one_class(const output *o, int64_t sample, int64_t row, error *e) {
    int64_t columns = columns_of(o);
    double sum = 0;
    for (int64_t i = 0; i < columns; i++)
        sum += fabs(tensor_element(o->target, sample * columns + i));
    if (columns == 1 || fabs(sum - 1) <= 0.05 || (sum == 0 && o->axes == 2)) return true;
    return error_set(e, GY_INVALID,
                     "row %" PRId64 " of \"%s\" adds up to %g, not 1, so it has no single class to "
                     "weigh. For several labels, give the class weights to binary_cross_entropy; "
                     "for a sequence of classes, use temporal mode",
                     row, o->label, sum);
}

static bool weight_of(const output *o, int64_t sample, int64_t row, double *weight, error *e) {
    *weight = o->samples ? tensor_element(o->samples, sample) : 1;
    if (o->classes) {
        if (*weight != 0 && !check_one_class(o, sample, row, e)) return false;
        double category = class_of(o, sample);
        bool listed = category >= 0 && category < (double)o->classes->shape.dims[0] &&
                      category == floor(category);
        double factor = listed ? tensor_element(o->classes, (int64_t)category) : NAN;
        if (isnan(factor))
            return error_set(e, GY_INVALID,
                             "row %" PRId64 " of \"%s\" is of class %g, which has no weight", row,
                             o->label, category);
        *weight *= factor;
    }
    return isfinite(*weight) ||
           error_set(e, GY_INVALID, "row %" PRId64 " of \"%s\" has the weight %g", row, o->label,
                     *weight);
}

static bool combine(arena *a, const output *o, gy_tensor *out) {
    gy_shape shape = {o->axes,
                      {o->target->shape.dims[0], o->axes == 2 ? o->target->shape.dims[1] : 0}};
    if (!check_output(o, &shape, a->error)) return false;
    bool has_floats = o->samples && dtype_is_float(o->samples->dtype),
         is_ready = has_floats && !o->classes;
    gy_dtype dtype = has_floats ? o->samples->dtype : o->target->dtype == GY_F64 ? GY_F64 : GY_F32;
    int64_t count = gy_shape_count(shape);
    *out = is_ready ? *o->samples
                    : (gy_tensor){dtype, shape,
                                  arena_new(a, (size_t)count, (size_t)gy_dtype_size(dtype))};
    if (a->error->status != GY_OK) return false;

    for (int64_t i = 0; i < count; i++) {
        double weight;
        if (!weight_of(o, i, o->axes == 2 ? i / shape.dims[1] : i, &weight, a->error)) return false;
        if (is_ready) continue;
        if (dtype == GY_F64)
            ((double *)out->data)[i] = weight;
        else
            ((float *)out->data)[i] = (float)weight;
    }
    return true;
}

static const gy_tensor *weights_for(const host_nest *weights, const host_nest *y, int position) {
    const gy_field *found = nest_partner(weights, y->leaves[position].path, position);
    return found && !tensor_is_none(&found->tensor) ? &found->tensor : NULL;
}

bool weights_resolve(arena *a, const gy_data *data, const host_nest *y, host_nest *out) {
    host_nest samples, classes;
    *out = (host_nest){"weights"};
    if (!weights_check_modes(data, y->count, a->error) ||
        !read_weights(a, "sample_weights", data->sample_weights, data->sample_weight_count, y,
                      &samples) ||
        !read_weights(a, "class_weights", data->class_weights, data->class_weight_count, y,
                      &classes))
        return false;
    for (int i = 0; i < y->count; i++)
        if (weights_for(&samples, y, i) || weights_for(&classes, y, i)) out->count = y->count;

    out->leaves = ARENA_NEW(a, gy_field, out->count);
    for (int i = 0; out->leaves && i < out->count; i++) {
        const gy_field *target = &y->leaves[i];
        output o = {nest_label(a, y, target->path), &target->tensor, weights_for(&samples, y, i),
                    weights_for(&classes, y, i), 1};
        if ((o.samples || o.classes) && data->weight_mode_count > 0 &&
            data->weight_modes[data->weight_mode_count == 1 ? 0 : i] == GY_WEIGHT_TEMPORAL)
            o.axes = 2;
        out->leaves[i].path = target->path;
        if (!tensor_is_none(o.target) && !combine(a, &o, &out->leaves[i].tensor)) return false;
    }
    return out->leaves != NULL;
}
