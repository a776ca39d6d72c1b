/* Sums the probabilities of all alignments of a row's labels, in logarithms, one frame at a time.

   After some frames, blanks[u] is the chance of having spelled u labels and ended on a blank, and
   letters[u] that of having spelled u + 1 and ended on the last of them. Keeping the two apart
   takes two sums for each label, where one vector of both would take four. */
#include "nn/ctc.h"

#include <inttypes.h>
#include <math.h>

#include "gyre/control.h"
#include "gyre/nest.h"
#include "nn/arguments.h"
#include "nn/parts.h"

static const char op[] = "ctc_loss";

/* Stands for the logarithm of 0. With minus infinity, a gradient would be NaN wherever two
   impossible states meet. It can be added to itself for 10^8 frames before f32 overflows. */
static const double never = -1e30;

/* log(exp(a) + exp(b)). This is `gy_logaddexp` without its care for infinities, which `never` makes
   needless here, and which would add a tenth to the time of a gradient. Selects rather than maximum
   and abs keep the second derivative right where the two are equal, as they are for the even logits
   of a new model. */
static gy_value either(gy_value a, gy_value b) {
    gy_value leads = gy_greater(a, b), high = gy_where(leads, a, b), low = gy_where(leads, b, a);
    return gy_add(high, gy_log1p(gy_exp(gy_sub(low, high))));
}

/* Moves the entries of each row one place on, and puts `fill` in the first. */
static gy_value shifted(gy_value x, gy_value fill) {
    return gy_slice(gy_pad(x, 1, 1, 0, fill), 1, 0, gy_dim(x, 1));
}

/* The chance of having spelled u labels, however that ended. */
static gy_value spelled(gy_trace *t, gy_value state) {
    return either(gy_at(state, 0), shifted(gy_at(state, 1), gy_scalar(t, never)));
}

/* A label that repeats the one before can only follow a blank. */
static gy_value read_frame(gy_trace *t, gy_value argument, void *repeats) {
    gy_value state = gy_at(argument, 0), frame = gy_at(argument, 1), any = spelled(t, state);
    gy_value entering = gy_where(*(const gy_value *)repeats, gy_at(state, 0), any);
    return GY_TUPLE(t, gy_add(any, gy_at(frame, 0)),
                    gy_add(either(gy_at(state, 1), entering), gy_at(frame, 1)));
}

/* The lengths along axis 1 of x, as i64. A row that the mask hides has the length 0. */
static gy_value read_lengths(gy_value x, gy_value lengths, gy_value mask, const char *complaint) {
    gy_trace *t = gy_trace_of(x);
    gy_value most = gy_cast(gy_dim_value(t, gy_dim(x, 1)), GY_I64);
    if (nn_is_none(lengths)) return nn_mask(gy_broadcast(most, GY_SHAPE(gy_dim(x, 0))), mask);
    lengths = nn_mask(nn_expect_lengths(t, op, lengths, gy_dim(x, 0)), mask);
    gy_check(gy_and(gy_less_equal(gy_int(t, 0), lengths), gy_less_equal(lengths, most)), complaint);
    return lengths;
}

/* The labels as i64 [B, U + 1], with blanks in place of the padding and at the end. */
static gy_value read_labels(gy_value labels, gy_value lengths, int64_t classes, int64_t blank) {
    gy_trace *t = gy_trace_of(labels);
    gy_value is_label = gy_sequence_mask(lengths, gy_dim(labels, 1)), none = gy_int(t, blank);
    labels = gy_where(is_label, gy_cast(labels, GY_I64), none);
    gy_check(gy_and(gy_less_equal(gy_int(t, 0), labels), gy_less(labels, gy_int(t, classes))),
             "ctc_loss: a label is not one of the classes; padding needs label_lengths");
    gy_check(gy_not(gy_and(is_label, gy_equal(labels, none))),
             "ctc_loss: a label is the blank; choose another blank, or give label_lengths if it is "
             "padding");
    return gy_pad(labels, 1, 0, 1, none);
}

/* The scores [T, B, 1] of the blank and [T, B, U + 1] of the labels. A frame of padding is a blank
   for certain, which changes no total, and so the loop needs no mask. */
static gy_value frame_scores(gy_value logits, gy_value lengths, gy_value labels, int64_t blank) {
    gy_trace *t = gy_trace_of(logits);
    int64_t frames = gy_dim(logits, 1);
    gy_value is_live = gy_sequence_mask(lengths, frames), least = gy_scalar(t, never);
    gy_value scores = gy_log_softmax(nn_mask(logits, is_live), -1);
    scores = gy_where(gy_less(scores, least), least, scores);
    gy_value places = gy_broadcast(gy_expand_dims(labels, 1),
                                   GY_SHAPE(gy_dim(logits, 0), frames, gy_dim(labels, 1)));
    gy_value of_labels =
        gy_where(gy_expand_dims(is_live, -1), gy_gather_along(scores, -1, places), least);
    gy_value of_blank = nn_mask(gy_slice(scores, -1, blank, 1), is_live);
    return GY_TUPLE(t, nn_swap_axes(of_blank, 0, 1), nn_swap_axes(of_labels, 0, 1));
}

gy_value ctc_losses(gy_value logits, gy_value labels, gy_value logit_lengths,
                    gy_value label_lengths, int64_t blank, gy_value mask) {
    gy_trace *t = gy_trace_of(logits);
    gy_shape shape = gy_shape_of(logits);
    int64_t rows = shape.dims[0], classes = shape.dims[2];
    if (shape.rank != 3 || gy_shape_of(labels).rank != 2)
        return nn_fail(t, op, "it takes logits [B,T,classes] and labels [B,U], not %s and %s",
                       nn_describe(shape).text, nn_describe(gy_shape_of(labels)).text);
    if (!nn_check_features(t, op, logits, 3)) return nn_poison(t);
    if (blank < -classes || blank >= classes)
        return nn_fail(t, op, "the blank %" PRId64 " is out of range for %" PRId64 " classes",
                       blank, classes);
    if (blank < 0) blank += classes;
    labels = nn_expect_shape(op, "the labels", labels, GY_SHAPE(rows, gy_dim(labels, 1)));
    logit_lengths = read_lengths(logits, logit_lengths, mask,
                                 "ctc_loss: one of logit_lengths is negative or too large");
    label_lengths = read_lengths(labels, label_lengths, mask,
                                 "ctc_loss: one of label_lengths is negative or too large");
    labels = read_labels(labels, label_lengths, classes, blank);

    gy_value least = gy_cast(gy_scalar(t, never), gy_dtype_of(logits));
    gy_value letters = gy_broadcast(least, gy_shape_of(labels));
    gy_value start = GY_TUPLE(t, shifted(letters, gy_scalar(t, 0)), letters);
    gy_value repeats = gy_equal(labels, shifted(labels, gy_int(t, -1)));
    gy_value end = gy_fold(t, read_frame, start, frame_scores(logits, logit_lengths, labels, blank),
                           &repeats, NULL);
    gy_value total =
        gy_squeeze(gy_gather_along(spelled(t, end), 1, gy_expand_dims(label_lengths, 1)), 1);
    return gy_where(gy_less(total, gy_scalar(t, never / 2)), gy_scalar(t, INFINITY),
                    gy_sub(gy_scalar(t, 0), total));
}
