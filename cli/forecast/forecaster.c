/* The task `forecast`: its batches, its loss and its programs, for both of the models in
   evidence.h. */
#include "forecast/forecaster.h"

#include <math.h>
#include <stdlib.h>

#include "base/message.h"
#include "forecast/backtest.h"
#include "forecast/outlook.h"
#include "forecast/shocks.h"
#include "forecast/shorthand.h"
#include "tasks/tasks.h"

static bool smooths(const model *m) { return m->options.model == MODEL_SMOOTHER; }

int64_t forecaster_batch(const model *m) {
    enum { MATRICES_AT_ONCE = 8 };
    return smooths(m) ? least(m->options.batch, MATRICES_AT_ONCE) : m->options.batch;
}

/* ---- Reading */

/* The net starts to forecast a series once it has seen a season of it. */
static int64_t first_origin(const collection *c, const track *e) {
    int64_t season = c->design.seasons[0];
    return e->end > season + 1 ? season + 1 : most(e->end / 2, 1);
}

/* Each series is drawn equally often, unless it is so short that it would be learned by heart. */
static int64_t weigh_series(forecast_data *f) {
    const collection *c = &f->collection;
    int64_t origins = 0;
    f->chances = allocate(c->panel.series.count + 1, sizeof *f->chances);
    for (int64_t i = 0; i < c->panel.series.count; i++) {
        int64_t own = c->tracks[i].end - first_origin(c, &c->tracks[i]);
        f->chances[i + 1] = f->chances[i] + least(own, c->design.horizon + c->design.window / 2);
        origins += own;
    }
    return origins;
}

static uint64_t fingerprint_of(const collection *c) {
    uint64_t hash = 0;
    for (const track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        const series *s = e->series;
        hash = hash_bytes(hash_text(hash, s->name), &s->first, sizeof s->first);
        hash =
            hash_bytes(hash, s->values, s->rows * c->design.columns * (int64_t)sizeof *s->values);
    }
    return hash;
}

/* While training, the held-out loss is taken on a sample. */
static int64_t watched(const model *m, const collection *c) {
    return least(c->backtest.count, smooths(m) ? 8 : 2048);
}

static bool read_collection(model *m, const char *path, bool learns, examples *data) {
    forecast_data *f = allocate(1, sizeof *f);
    collection *c = &f->collection;
    if (!(learns ? collection_learn : collection_read)(m, path, c) ||
        !collection_plan_backtest(m, c))
        return false;
    int64_t origins = learns ? weigh_series(f) : 0, batch = forecaster_batch(m);
    *data = (examples){f,
                       origins,
                       c->backtest.count,
                       divide_up(smooths(m) ? 2 * c->panel.series.count : origins, batch),
                       divide_up(watched(m, c), batch),
                       fingerprint_of(c)};
    if (!learns && c->backtest.at[0].row < c->backtest.at[0].track->end)
        note("%s: rows of the training data are scored by a copy of the model that has not seen "
             "them",
             path);
    return true;
}

/* These lengths are too short to overfit, and the few held-out rows of most data would only choose
   a step by chance. So such a run is evaluated once, at its end, which also keeps its figures
   unbiased. A net that is given another length is watched as usual. */
static schedule plan(const model *m, const examples *data) {
    enum {
        SMOOTHER_PASSES = 50,
        NET_PASSES = 8,
        FEWEST_STEPS = 30,
        FEWEST_FOR_LONG = 200,
        LONG_SERIES = 300,
        MOST_STEPS = 1500,
        NEVER = INT32_MAX
    };
    int64_t pass = data->steps_per_epoch;
    bool is_long = data->training > LONG_SERIES * m->vocabulary.count;
    if (smooths(m)) return (schedule){SMOOTHER_PASSES * pass, NEVER};
    return (schedule){
        least(most(NET_PASSES * pass, is_long ? FEWEST_FOR_LONG : FEWEST_STEPS), MOST_STEPS),
        m->options.steps || m->options.epochs ? 0 : NEVER};
}

/* ---- Batches */

/* The numbers that go with a window. WITNESSED is how many of the rows ahead the witness may learn
   from; for the smoother it is 1 in the witness's window. */
enum { NUMBER, FLOOR, UNIT, WITNESSED, ABOUT };

typedef struct supply {
    const model *model;
    const forecast_data *data;
    part part;
} supply;

/* Well-mixed bits of a number, as in SplitMix64. */
static uint64_t mixed(uint64_t x) {
    x = (x ^ (x >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94D049BB133111EB);
    return x ^ (x >> 31);
}

static origin drawn_origin(const forecast_data *f, uint64_t bits) {
    const collection *c = &f->collection;
    int64_t low = 0, high = c->panel.series.count,
            ticket = (int64_t)(bits % (uint64_t)f->chances[high]);
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(f->chances[middle] <= ticket ? &low : &high) = middle;
    }
    const track *e = &c->tracks[low];
    int64_t first = first_origin(c, e);
    return (origin){e, first + (int64_t)(mixed(bits + 1) % (uint64_t)(e->end - first))};
}

static origin origin_at(const supply *s, int64_t pass, int64_t index) {
    const collection *c = &s->data->collection;
    if (s->part == HELD_OUT)
        return c->backtest.at[index * c->backtest.count / watched(s->model, c)];
    if (!smooths(s->model))
        return drawn_origin(
            s->data, mixed(mixed(mixed((uint64_t)s->model->options.seed + 1) + (uint64_t)pass) +
                           (uint64_t)index));
    const track *e = &c->tracks[index / 2];
    return (origin){e, index % 2 ? e->end : e->border};
}

static gy_status give_window(void *user, void **state, int64_t pass, int64_t index,
                             gy_tensor *tensors) {
    const supply *s = user;
    const collection *c = &s->data->collection;
    const design *d = &c->design;
    /* Other threads than the main one come here, hence malloc. */
    int64_t size = ABOUT + (d->window + d->horizon) * d->columns + shock_reach(d);
    if (!*state)
        *state =
            malloc((size_t)size * sizeof(double) + (size_t)same_dates_size(d) * sizeof(int64_t));
    if (!*state) return GY_OUT_OF_MEMORY;
    double *about = *state, *past = about + ABOUT, *ahead = past + d->window * d->columns,
           *later = ahead + d->horizon * d->columns;
    int64_t *same_dates = (void *)(about + size);

    origin at = origin_at(s, pass, index);
    const track *e = at.track;
    bool is_final = at.row == 0 || index % 2; /* of the smoother's two windows */
    if (at.row == 0) at.row = e->end;
    while (isnan(record_at(targets_of(c, e), at.row - 1))) at.row--;
    collection_copy(c, e, at.row - d->window, d->window + d->horizon, 0, d->columns, past);
    collection_copy(c, e, at.row + d->horizon, shock_reach(d), 0, 1, later);
    collection_same_dates(c, at, same_dates);
    about[NUMBER] = (double)e->number;
    about[FLOOR] = e->floor;
    about[UNIT] = e->unit;
    about[WITNESSED] = (double)(s->part == HELD_OUT ? d->horizon
                                : smooths(s->model) ? !is_final
                                                    : e->border - at.row);
    tensors[0].data = about;
    tensors[1].data = ahead;
    tensors[2].data = later;
    tensors[3].data = past;
    tensors[4].data = same_dates;
    return GY_OK;
}

static gy_status batches(const model *m, const examples *data, part p, gy_dataset **out) {
    const collection *c = &((const forecast_data *)data->content)->collection;
    const design *d = &c->design;
    const gy_spec spec[] = {{"about", GY_F64, GY_SHAPE(ABOUT)},
                            {"ahead", GY_F64, GY_SHAPE(d->horizon, d->columns)},
                            {"later", GY_F64, GY_SHAPE(shock_reach(d))},
                            {"past", GY_F64, GY_SHAPE(d->window, d->columns)},
                            {"same_dates", GY_I64, GY_SHAPE(same_dates_size(d))}};
    bool is_drawn = p == TRAINING && !smooths(m);
    int64_t batch = forecaster_batch(m);
    int64_t count = is_drawn        ? data->steps_per_epoch * batch
                    : p == TRAINING ? 2 * c->panel.series.count
                                    : watched(m, c);
    supply *s = malloc(sizeof *s);
    if (!s) return GY_OUT_OF_MEMORY;
    *s = (supply){m, data->content, p};
    gy_status status = gy_dataset_from_callback(
        m->context, spec, COUNT(spec), give_window, s, free,
        GY_OPTIONS(gy_callback_options, .length = count, .release_state = free), out);
    return status == GY_OK
               ? gy_dataset_batch(*out, batch,
                                  GY_OPTIONS(gy_batch_options, .drop_remainder = is_drawn))
               : status;
}

/* ---- The networks */

/* A window that holds a negative value has no floor, whatever was known of its series. */
static evidence with_true_floor(evidence e) {
    gy_trace *t = gy_trace_of(e.past);
    gy_value is_negative = gy_reduce_max(gy_less(target_of(&e), gy_scalar(t, 0)), GY_KEEP_AXES(1));
    e.floor = gy_where(is_negative, gy_scalar(t, -INFINITY), e.floor);
    return e;
}

static band mean_of(const band *members, int count) {
    band sum = members[0];
    for (int i = 1; i < count; i++)
        sum = (band){gy_add(sum.middle, members[i].middle), gy_add(sum.below, members[i].below),
                     gy_add(sum.above, members[i].above)};
    return (band){times(sum.middle, 1.0 / count), times(sum.below, 1.0 / count),
                  times(sum.above, 1.0 / count)};
}

/* [B, horizon]: whether an input is 0 or 1 there, and the target was 0 in all such rows of the
   window, too often for chance. Effects that only add would never bring a closed shop to 0. */
static gy_value is_shut(const design *d, const evidence *e) {
    gy_trace *t = gy_trace_of(e->past);
    gy_value y = gy_expand_dims(target_of(e), 2), zero = gy_scalar(t, 0), found = gy_bool(t, false);
    gy_value past = gy_slice(e->past, 2, d->columns - d->known, d->known);
    gy_value is_there = gy_cast(gy_is_finite(y), GY_F64),
             is_zero = gy_cast(gy_equal(y, zero), GY_F64);
    for (int value = 0; value < 2; value++) {
        gy_value matches = gy_equal(past, gy_scalar(t, value));
        gy_value rows = total(only(matches, is_there)), zeros = total(only(matches, is_zero));
        gy_value chance = gy_pow(weighted_mean(is_zero, is_there), rows);
        gy_value shuts = gy_and(gy_equal(rows, zeros), gy_less(chance, gy_scalar(t, 0.01)));
        found = gy_or(found, gy_and(shuts, gy_equal(e->known, gy_scalar(t, value))));
    }
    return gy_reduce_max(found, GY_AXES(2));
}

static band forecast(const model *m, const design *d, evidence e, bool is_final) {
    e = with_true_floor(e);
    band b;
    if (smooths(m)) {
        gy_value each = gy_broadcast(gy_bool(gy_trace_of(e.past), is_final), gy_shape_of(e.series));
        b = smoother_forecast(m, d, &e, each);
    } else {
        band members[NET_MEMBERS];
        net_forecast(m, d, &e, members);
        b = is_final ? mean_of(members + 1, NET_MEMBERS - 1) : members[0];
    }
    b.middle = gy_maximum(b.middle, e.floor);
    if (!d->known) return b;
    gy_value is_open = gy_not(is_shut(d, &e));
    return (band){only(is_open, b.middle), only(is_open, b.below), only(is_open, b.above)};
}

/* The absolute error, and half the pinball losses of the 10% and 90% quantiles. */
double forecaster_loss(double error, double below, double above) {
    return fabs(error) + 0.05 * (below + above) +
           0.5 * (fmax(-error - below, 0) + fmax(error - above, 0));
}

static gy_value losses_of(band b, gy_value truth, gy_value unit) {
    gy_value error = gy_sub(truth, b.middle);
    gy_value outside =
        gy_add(gy_relu(gy_sub(gy_neg(error), b.below)), gy_relu(gy_sub(error, b.above)));
    return gy_div(
        gy_add(gy_abs(error), gy_add(times(gy_add(b.below, b.above), 0.05), times(outside, 0.5))),
        unit);
}

static gy_value loss(gy_trace *t, gy_value batch, void *user) {
    const model *m = user;
    design d = design_of(m);
    gy_value about = gy_split(gy_get(batch, "about"), 1, ABOUT), ahead = gy_get(batch, "ahead");
    evidence e = {gy_get(batch, "past"), gy_slice(ahead, 2, d.columns - d.known, d.known),
                  gy_cast(gy_squeeze(gy_at(about, NUMBER), 1), GY_I64), gy_at(about, FLOOR)};
    if (d.leap_year) e.same_dates = gy_get(batch, "same_dates");
    if (smooths(m) && gy_trace_is_training(t)) {
        gy_value misfit = smoother_loss(
            m, &d, &e, gy_equal(gy_squeeze(gy_at(about, WITNESSED), 1), gy_scalar(t, 0)));
        gy_metric_mean("loss", misfit, NULL);
        return misfit;
    }

    gy_value truth = gy_squeeze(gy_slice(ahead, 2, 0, 1), 2);
    if (gy_trace_is_training(t)) {
        /* After one shock to all series, the net would learn that calm years end in a shock. */
        gy_value all = gy_concat(GY_TUPLE(t, target_of(&e), truth, gy_get(batch, "later")), 1);
        truth = gy_slice(hide_shocks(&d, all), 1, d.window, d.horizon);
    }
    gy_value is_there = gy_is_finite(truth);
    gy_value is_witnessed =
        gy_and(is_there, gy_less(gy_range(t, GY_F64, 0, d.horizon), gy_at(about, WITNESSED)));
    truth = only(is_there, truth);
    band members[NET_MEMBERS];
    if (gy_trace_is_training(t))
        net_forecast(m, &d, &e, members);
    else
        members[0] = forecast(m, &d, e, false);
    gy_value each = losses_of(members[0], truth, gy_at(about, UNIT));
    gy_metric_mean("loss", each, GY_OPTIONS(gy_metric_options, .mask = is_witnessed));
    each = only(is_witnessed, each);
    for (int i = 1; gy_trace_is_training(t) && i < NET_MEMBERS; i++)
        each = gy_add(each, only(is_there, losses_of(members[i], truth, gy_at(about, UNIT))));
    return times(gy_reduce_mean(each, NULL), 1.0 / NET_MEMBERS);
}

/* From the inputs of `evidence` to "bands" [B, 3, horizon]. */
static gy_value forecast_many(gy_trace *t, const model *m, bool is_final) {
    design d = design_of(m);
    evidence e = {gy_input(t, "past", GY_F64, GY_SHAPE(GY_ANY, d.window, d.columns), NULL)};
    int64_t count = gy_dim(e.past, 0);
    if (d.known) e.known = gy_input(t, "known", GY_F64, GY_SHAPE(count, d.horizon, d.known), NULL);
    e.series = gy_input(t, "series", GY_I64, GY_SHAPE(count), NULL);
    e.floor = gy_input(t, "floor", GY_F64, GY_SHAPE(count, 1), NULL);
    if (d.leap_year)
        e.same_dates =
            gy_input(t, "same_dates", GY_I64, GY_SHAPE(count, same_dates_size(&d)), NULL);
    band b = forecast(m, &d, e, is_final);
    return GY_DICT(t, {"bands", gy_stack(GY_TUPLE(t, b.middle, b.below, b.above), 1)});
}

static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    return forecast_many(t, user, true);
}

gy_value forecaster_witness(gy_trace *t, gy_value none, void *user) {
    (void)none;
    return forecast_many(t, user, false);
}

static gy_value forecast_one(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    design d = design_of(m);
    d.leap_year = 0; /* exported code is given no dates */
    evidence e = {
        gy_expand_dims(gy_input(t, "past", GY_F64, GY_SHAPE(d.window, d.columns), NULL), 0)};
    if (d.known)
        e.known =
            gy_expand_dims(gy_input(t, "known", GY_F64, GY_SHAPE(d.horizon, d.known), NULL), 0);
    e.series = smooths(m) && m->vocabulary.count > 1
                   ? gy_expand_dims(gy_input(t, "series", GY_I64, GY_SCALAR, NULL), 0)
                   : gy_range(t, GY_I64, 1, 1);
    e.floor = plus(gy_zeros(t, GY_F64, GY_SHAPE(1, 1)), facts_have_negatives(m) ? -INFINITY : 0);
    band b = forecast(m, &d, e, true);
    double width = interval_width(m, interval_level(m));
    gy_value lower = gy_maximum(gy_sub(b.middle, times(b.below, width)), with_true_floor(e).floor);
    return GY_DICT(t, {"forecast", gy_squeeze(b.middle, 0)}, {"lower", gy_squeeze(lower, 0)},
                   {"upper", gy_squeeze(gy_add(b.middle, times(b.above, width)), 0)});
}

const task forecast_task = {
    .name = "forecast",
    .title = "Forecaster",
    .unit = "forecast",
    .loss_unit = "scaled absolute error, with that of the interval",
    .command = FORECAST,
    .defaults = {.horizon = 1,
                 .cell = CELL_NONE,
                 .layers = 2,
                 .dropout = 0.2,
                 .rate = 0.004,
                 .batch = 128,
                 .holdout = 0.2},
    .with_cell = &recurrent_forecast_task,
    .method = GY_ADAM,
    .read = read_collection,
    .is_whole = facts_are_whole,
    .plan = plan,
    .input = "past",
    .input_rank = 3,
    .batches = batches,
    .loss = loss,
    .infer = infer,
    .exported = forecast_one,
    .exported_usage =
        "   Each run reads the `past`: the last WINDOW rows of the columns, oldest first and "
        "evenly\n"
        "   spaced, but without the times that training took for closed, such as a shop's "
        "Sundays.\n"
        "   NAN stands for a missing value, and for rows before the series began, but the\n"
        "   last row must have a target. It gives the `forecast` of the target for the next "
        "HORIZON\n"
        "   rows, and the `lower` and `upper` ends of its interval, all in the data's own units.\n"
        "   If the code has an input `known`, that takes the last columns for those HORIZON rows.\n"
        "   If it has an input `series`, that takes the series' number in the vocabulary.",
    .calibrate = backtest_calibrate,
    .measure = backtest_measure,
    .headline = outlook_headline,
    .predict = outlook_predict,
};
