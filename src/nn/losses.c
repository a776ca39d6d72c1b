/* Implements the losses. Each masks its operands before any arithmetic, so that what the mask hides
   can reach neither the value nor the gradient. */
#include "gyre/losses.h"

#include <math.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/ctc.h"
#include "nn/metrics.h"
#include "nn/parts.h"
#include "replicas/combine.h"

/* Reads the options, for losses of the type of `like` and of that shape. The weights come back
   in that type, and masked. */
static bool read_options(const char *op, gy_value like, gy_shape losses,
                         const gy_loss_options *options, gy_loss_options *o) {
    gy_trace *t = gy_trace_of(like);
    if (!nn_options(t, op, o, sizeof *o, options)) return false;
    if ((unsigned)o->reduction > GY_LOSS_EACH)
        nn_fail(t, op, "%d is no kind of reduction", (int)o->reduction);
    if (!nn_is_none(o->mask) && nn_check_tensor(t, op, "the mask", o->mask, NN_BOOLS, 0))
        o->mask = nn_expect_leading(op, "the mask", o->mask, losses);
    if (!nn_is_none(o->weights) && nn_check_tensor(t, op, "the weights", o->weights, NN_ANY, 0)) {
        gy_value weights = nn_expect_leading(op, "the weights", o->weights, losses);
        weights = nn_align(gy_cast(weights, gy_dtype_of(like)), losses);
        o->weights = nn_mask(gy_broadcast(weights, losses), o->mask);
    }
    return nn_check_share(t, op, "label_smoothing", o->label_smoothing);
}

static bool read_plain_options(const char *op, gy_value like, gy_shape losses,
                               const gy_loss_options *options, gy_loss_options *o) {
    if (!read_options(op, like, losses, options, o)) return false;
    if (nn_is_none(o->class_weights) && o->label_smoothing == 0) return true;
    nn_fail(gy_trace_of(like), op, "only cross-entropies take class_weights and label_smoothing");
    return false;
}

static void weigh_classes(const char *op, gy_loss_options *o, gy_value logits, gy_value classes,
                          int64_t count) {
    const char *what = "the class weights";
    nn_check_tensor(gy_trace_of(logits), op, what, o->class_weights, NN_ANY, 0);
    gy_value table = nn_expect_shape(op, what, o->class_weights, GY_SHAPE(count));
    gy_value weights = nn_mask(gy_gather(gy_cast(table, gy_dtype_of(logits)), 0, classes), o->mask);
    o->weights = nn_is_none(o->weights) ? weights : gy_mul(o->weights, weights);
}

/* weights * losses, where a weight of 0 cancels even a loss that is infinite. */
static gy_value weigh(gy_value weights, gy_value losses) {
    gy_trace *t = gy_trace_of(losses);
    gy_value zero = gy_scalar(t, 0), is_infinite = gy_equal(losses, gy_scalar(t, INFINITY));
    return gy_mul(weights, gy_where(gy_and(is_infinite, gy_equal(weights, zero)), zero, losses));
}

/* Tells the metrics which total and divisor a loss is made of, so that it can be reported correctly
   over many batches. The parts must be this replica's own. */
static gy_value noted(gy_value result, mean_term parts) {
    metrics_note_reduction(result, parts);
    return result;
}

/* The losses must be zero where the mask is false. */
static gy_value reduce(gy_value losses, const gy_loss_options *o) {
    gy_trace *t = gy_trace_of(losses);
    bool weighted = !nn_is_none(o->weights);
    if (weighted) losses = weigh(o->weights, losses);
    if (o->reduction == GY_LOSS_EACH) return losses;
    gy_value total = gy_reduce_sum(losses, NULL), one = gy_scalar(t, 1);
    if (o->reduction == GY_LOSS_SUM) return noted(combine_sum(losses, total), (mean_term){total});
    bool by_count = o->reduction == GY_LOSS_MEAN || !weighted;
    gy_value weight = by_count ? nn_count(losses, o->mask) : gy_reduce_sum(o->weights, NULL);
    mean_term own = {total, weight};
    combine_mean(losses, &total, &weight, by_count && nn_is_none(o->mask));
    if (by_count) return noted(gy_div(total, gy_maximum(weight, one)), own);

    gy_value any = gy_not_equal(weight, gy_scalar(t, 0));
    return noted(nn_mask(gy_div(total, gy_where(any, weight, one)), any), own);
}

gy_value gy_reduce_loss(gy_value losses, const gy_loss_options *options) {
    const char *op = "reduce_loss";
    gy_trace *t = gy_trace_of(losses);
    gy_loss_options o;
    if (!nn_check_tensor(t, op, "the losses", losses, NN_FLOATS, 0) ||
        !read_plain_options(op, losses, gy_shape_of(losses), options, &o))
        return nn_poison(t);
    return reduce(nn_mask(losses, o.mask), &o);
}

static gy_trace *trace_of_either(gy_value a, gy_value b) {
    return gy_trace_of(nn_is_none(a) ? b : a);
}

/* Any targets give a well-defined loss, but in two cases they have to be probabilities: when class
   weights need one class for each row, and when the only axis might be that of a batch. */
static void check_probabilities(gy_value targets, const gy_loss_options *o) {
    bool is_vector = gy_shape_of(targets).rank == 1;
    if (!is_vector && nn_is_none(o->class_weights)) return;
    gy_value sums = gy_reduce_sum(targets, GY_AXES(-1)), is_odd = nn_is_not_one(sums);
    if (is_vector)
        gy_check(gy_not(nn_mask(is_odd, o->mask)),
                 "cross_entropy: a vector of logits is one example, whose targets must add up to "
                 "1; for one logit per example, use binary_cross_entropy");
    else /* a row of zeros has no loss to weigh */
        gy_check(gy_not(gy_and(is_odd, gy_cast(sums, GY_BOOL))),
                 "cross_entropy: class weights need targets that add up to 1 in each row; for "
                 "several labels in a row, use binary_cross_entropy");
}

gy_value gy_cross_entropy(gy_value logits, gy_value targets, const gy_loss_options *options) {
    const char *op = "cross_entropy";
    gy_trace *t = trace_of_either(logits, targets);
    if (!nn_check_tensor(t, op, "the logits", logits, NN_FLOATS, 1) ||
        !nn_check_tensor(t, op, "the targets", targets, NN_ANY, 0))
        return nn_poison(t);
    bool labels = !dtype_is_float(gy_dtype_of(targets));
    if (!labels && gy_dim(logits, -1) == 1)
        return nn_fail(t, op,
                       "the logits %s have a single class, whose probability is always 1; for one "
                       "logit per example, use binary_cross_entropy",
                       nn_describe(gy_shape_of(logits)).text);
    gy_shape rows = gy_shape_of(logits);
    rows.rank--;
    gy_loss_options o;
    if (!read_options(op, logits, rows, options, &o)) return nn_poison(t);

    gy_value log_p = gy_log_softmax(nn_mask(logits, o.mask), -1), losses;
    if (labels) {
        nn_check_tensor(t, op, "labels", targets, NN_INTEGERS, 0);
        targets = nn_mask(nn_expect_shape(op, "integer targets", targets, rows), o.mask);
        if (gy_dim(logits, -1) == 1)
            gy_check(gy_less(gy_cast(targets, GY_I64), gy_int(t, 1)),
                     "cross_entropy: the logits have a single class, but a label is above 0; for "
                     "one logit per example, use binary_cross_entropy");
        gy_scope_enter(t, op); /* so that a label out of range is traced back to here */
        losses = gy_neg(gy_squeeze(gy_gather_along(log_p, -1, gy_expand_dims(targets, -1)), -1));
        gy_scope_leave(t);
    } else {
        targets = nn_expect_shape(op, "float targets", targets, gy_shape_of(logits));
        targets = nn_mask(targets, o.mask);
        check_probabilities(targets, &o);
        losses = gy_reduce_sum(weigh(targets, gy_neg(log_p)), GY_AXES(-1));
    }
    if (o.label_smoothing > 0)
        losses = gy_sub(nn_times(losses, 1 - o.label_smoothing),
                        nn_times(gy_reduce_mean(log_p, GY_AXES(-1)), o.label_smoothing));
    if (!nn_is_none(o.class_weights))
        weigh_classes(op, &o, logits, labels ? targets : gy_argmax(targets, -1),
                      gy_dim(logits, -1));
    return reduce(nn_mask(losses, o.mask), &o);
}

gy_value gy_binary_cross_entropy(gy_value logits, gy_value targets,
                                 const gy_loss_options *options) {
    const char *op = "binary_cross_entropy";
    gy_trace *t = trace_of_either(logits, targets);
    gy_loss_options o;
    if (!nn_check_tensor(t, op, "the logits", logits, NN_FLOATS, 0) ||
        !nn_check_tensor(t, op, "the targets", targets, NN_ANY, 0) ||
        !read_options(op, logits, gy_shape_of(logits), options, &o))
        return nn_poison(t);

    targets = nn_expect_shape(op, "the targets", targets, gy_shape_of(logits));
    gy_value x = nn_mask(logits, o.mask), y = nn_mask(gy_cast(targets, gy_dtype_of(x)), o.mask);
    gy_value lean = gy_abs(gy_sub(y, gy_scalar(t, 0.5)));
    gy_check(gy_not(gy_greater(lean, gy_scalar(t, 0.501))), /* with some room for rounding */
             "binary_cross_entropy: a target lies outside [0, 1]; labels must be 0 and 1, and "
             "padding needs a mask");
    if (!nn_is_none(o.class_weights))
        weigh_classes(op, &o, x, gy_cast(gy_greater(y, gy_scalar(t, 0.5)), GY_I64), 2);
    if (o.label_smoothing > 0)
        y = gy_add(nn_times(y, 1 - o.label_smoothing), gy_scalar(t, o.label_smoothing / 2));
    /* The first term is |x| times the target's share on the side that x does not take. softplus(x)
       - x y is shorter, but cancels to zero where a prediction is confident. Selects rather than
       abs keep every derivative right at 0. */
    gy_value is_positive = gy_greater(x, gy_scalar(t, 0));
    gy_value size = gy_where(is_positive, x, gy_neg(x));
    gy_value against = gy_where(is_positive, gy_sub(gy_scalar(t, 1), y), y);
    gy_value losses = gy_add(weigh(against, size), gy_log1p(gy_exp(gy_neg(size))));
    return reduce(nn_mask(losses, o.mask), &o);
}

gy_value gy_ctc_loss(gy_value logits, gy_value labels, gy_value logit_lengths,
                     gy_value label_lengths, int64_t blank, const gy_loss_options *options) {
    const char *op = "ctc_loss";
    gy_trace *t = trace_of_either(logits, labels);
    gy_loss_options o;
    if (!nn_check_tensor(t, op, "the logits", logits, NN_FLOATS, 3) ||
        !nn_check_tensor(t, op, "the labels", labels, NN_INTEGERS, 0) ||
        !read_plain_options(op, logits, GY_SHAPE(gy_dim(logits, 0)), options, &o))
        return nn_poison(t);
    return reduce(ctc_losses(logits, labels, logit_lengths, label_lengths, blank, o.mask), &o);
}

/* a - b, masked. The options are zeroed even on failure. */
static gy_value difference(const char *op, gy_value a, gy_value b, const gy_loss_options *options,
                           gy_loss_options *o) {
    gy_trace *t = trace_of_either(a, b);
    *o = (gy_loss_options){0};
    if (!nn_check_tensor(t, op, "the predictions", a, NN_FLOATS, 0) ||
        !nn_check_tensor(t, op, "the targets", b, NN_FLOATS, 0) ||
        !read_plain_options(op, a, gy_shape_of(a), options, o))
        return nn_poison(t);
    b = nn_expect_shape(op, "the targets", b, gy_shape_of(a));
    return gy_sub(nn_mask(a, o->mask), nn_mask(b, o->mask));
}

gy_value gy_squared_error(gy_value a, gy_value b, const gy_loss_options *options) {
    gy_loss_options o;
    gy_value e = difference("squared_error", a, b, options, &o);
    return reduce(gy_square(e), &o);
}

gy_value gy_mean_squared_error(gy_value a, gy_value b) { return gy_squared_error(a, b, NULL); }

gy_value gy_huber(gy_value a, gy_value b, double delta, const gy_loss_options *options) {
    gy_trace *t = trace_of_either(a, b);
    if (!(delta > 0)) return nn_fail(t, "huber", "delta must be positive, not %g", delta);
    gy_loss_options o;
    gy_value e = difference("huber", a, b, options, &o);
    /* Written without abs, whose kink at 0 would spoil the second derivative there. */
    gy_value near = gy_clip(e, gy_scalar(t, -delta), gy_scalar(t, delta));
    return reduce(gy_mul(near, gy_sub(e, nn_times(near, 0.5))), &o);
}
