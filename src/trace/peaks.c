/* Takes a maximum over the rows of all replicas, and builds on it the softmax and its kin, which
   subtract the maximum first. Only that peak needs a collective of its own. The rest are sums,
   which whole.c adds up. */
#include "trace/handle.h"
#include "trace/marker.h"
#include "trace/object.h"
#include "trace/steps.h"
#include "trace/tracer.h"

/* Whether reducing x along those axes needs the rows of other replicas, and can get them. It can
   only directly in a step, since not every replica is sure to enter a loop or a branch. */
static bool needs_others(gy_value x, unsigned axes) {
    gy_trace *t = gy_trace_of(x);
    const marker *m = t->g->observer;
    const object *o = handle_peek(x);
    if (!m || !m->company.is_cut || trace_failed(t) || o->kind != GY_KIND_TENSOR) return false;
    ir_value *tensor = o->parts[TENSOR];
    for (int i = 0; i < tensor->type.rank; i++)
        if (tensor->type.dims[i].of && !(axes >> i & 1)) return false;
    return dtype_is_float(tensor->type.dtype) && trace_is_at_step(t) &&
           folds_rows(t->g, tensor, axes);
}

static gy_axes axes_of(unsigned mask, bool keep) {
    gy_axes axes = {.keep = keep};
    for (int i = 0; i < GY_MAX_RANK; i++)
        if (mask >> i & 1) axes.axes[axes.count++] = i;
    return axes;
}

/* The maximum over all replicas. It keeps the reduced axes, and has no gradient. */
static gy_value peak_of(gy_value x, const gy_axes *kept) {
    const marker *m = gy_trace_of(x)->g->observer;
    gy_value own = gy_reduce_max(spread_mark(gy_stop_gradient(x), SPREAD_OWN), kept);
    return gy_reduce_max(m->company.join(gy_expand_dims(own, 0)), GY_AXES(0));
}

static gy_value finite_or_zero(gy_value x) {
    return gy_where(gy_is_finite(x), x, gy_scalar(gy_trace_of(x), 0));
}

/* The peak itself has no gradient. So this adds the mean of x - peak over the elements at the peak,
   which is zero, but shares the gradient among those elements. */
gy_value whole_extreme(gy_value x, unsigned axes, bool keeps_axes, bool is_least) {
    if (!needs_others(x, axes)) return GY_NONE;
    gy_trace *t = gy_trace_of(x);
    if (is_least) return gy_neg(whole_extreme(gy_neg(x), axes, keeps_axes, false));
    gy_axes kept = axes_of(axes, true), wanted = axes_of(axes, keeps_axes);
    gy_value peak = peak_of(x, &kept), at_peak = gy_equal(x, peak);
    gy_value offsets = finite_or_zero(gy_where(at_peak, gy_sub(x, peak), gy_scalar(t, 0)));
    gy_value ties = gy_reduce_sum(gy_cast(at_peak, gy_dtype_of(x)), &wanted);
    gy_value zero = gy_div(gy_reduce_sum(offsets, &wanted), gy_maximum(ties, gy_scalar(t, 1)));
    return gy_add(gy_reshape(peak, gy_shape_of(zero)), spread_whole_now(zero));
}

static gy_value log_of_weights(gy_value shifted, const gy_axes *axes) {
    return gy_log(gy_reduce_sum(gy_exp(shifted), axes));
}

gy_value whole_logsumexp(gy_value x, unsigned axes, bool keeps_axes) {
    if (!needs_others(x, axes)) return GY_NONE;
    gy_axes kept = axes_of(axes, true), wanted = axes_of(axes, keeps_axes);
    gy_value peak = finite_or_zero(peak_of(x, &kept));
    gy_value rest = log_of_weights(gy_sub(x, peak), &wanted);
    return gy_add(gy_reshape(peak, gy_shape_of(rest)), spread_whole_now(rest));
}

gy_value whole_log_softmax(gy_value x, unsigned axes) {
    if (!needs_others(x, axes)) return GY_NONE;
    gy_axes kept = axes_of(axes, true);
    gy_value shifted = gy_sub(x, finite_or_zero(peak_of(x, &kept)));
    return gy_sub(shifted, log_of_weights(shifted, &kept));
}
