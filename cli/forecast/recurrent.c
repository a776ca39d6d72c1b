/* The task `forecast` with a --cell, for one series. Its network adds two corrections to the last
   value: one that is linear in the target's past, and one from an RNN over all columns. Both start
   at zero. Each window is taken relative to its own mean, so a series may wander to levels that
   training never saw.

   Each column is also divided by its deviation within such windows of the training part, and `loss`
   is the squared error in that unit. The default window is four horizons, from 32 to 336 rows, and
   at most a quarter of the training part. The other defaults are in the task at the end of this
   file.

   The calendar serves only for the times of the forecasts. So a gap counts as one step, and both
   rows of an hour that clocks repeat are kept. */
#include <math.h>

#include "base/message.h"
#include "base/unicode.h"
#include "forecast/scores.h"
#include "model/folder.h"
#include "tasks/tasks.h"
#include "tasks/time_series.h"
#include "write/page.h"
#include "write/results.h"

/* ---- Reading */

/* A range of forecasts. Number i reads the `window` rows before row first + i, and predicts from
   that row on. */
typedef struct span {
    const filled_series *series;
    int64_t first, count, window;
} span;

typedef struct split_series {
    filled_series series;
    span parts[2];
} split_series;

/* The deviation of a column from its local mean, which is what the network sees of it. */
static double local_spread(const filled_series *s, int64_t column, int64_t rows, int64_t block) {
    const double *x = s->values + column;
    double squares = 0, size = 0;
    for (int64_t start = 0; start < rows; start += block) {
        int64_t end = least(start + block, rows);
        double mean = 0;
        for (int64_t i = start; i < end; i++) mean += x[i * s->columns] / (double)(end - start);
        for (int64_t i = start; i < end; i++) squares += pow(x[i * s->columns] - mean, 2);
        size = fmax(size, fabs(mean));
    }
    double spread = sqrt(squares / (double)rows);
    return spread > 1e-12 * size && spread > 1e-100 ? spread : fmax(size, 1);
}

static bool has_truth(const span *range, int64_t horizon) {
    for (int64_t i = 0; i < range->count + horizon - 1; i++)
        if (!isnan(range->series->truth[range->first + i])) return true;
    return false;
}

static bool too_short(const char *path, const filled_series *s, const char *job, int64_t needed,
                      const char *remedy) {
    return fail("%s: has %s, and %s needs at least %" PRId64 "%s", path, counted(s->rows, "row"),
                job, needed, remedy);
}

/* The row at which the held-out part begins. That part has room for at least one whole forecast. */
static int64_t border_of(int64_t rows, const options *o) {
    return rows - most((int64_t)((double)rows * o->holdout + 0.5), o->horizon);
}

static bool learn_scales(model *m, const char *path, const filled_series *s, int64_t border) {
    enum { SHORTEST_WINDOW = 32, LONGEST_WINDOW = 336, FEWEST_FORECASTS = 4 };
    options *o = &m->options;
    if (o->window == 0)
        o->window = most(least(least(most(4 * o->horizon, SHORTEST_WINDOW), LONGEST_WINDOW),
                               (border - o->horizon) / 4),
                         2);
    int64_t needed = s->rows;
    while (border_of(needed, o) < o->window + o->horizon + FEWEST_FORECASTS - 1) needed++;
    if (needed > s->rows)
        return too_short(path, s, "training", needed, "; lower --horizon, --window or --holdout");
    if (border < o->window + o->horizon)
        return misuse("%s: --from %s leaves too few rows to learn from", path, quoted(o->from));
    for (int64_t i = 0; i < s->columns; i++)
        PUSH(m->scales, local_spread(s, i, border, o->window + o->horizon));
    buffer list = {0};
    for (int64_t i = 0; i < s->columns; i++)
        append_format(&list, "%s%s", i ? ", " : "", quoted(m->columns.at[i]));
    note("%s: each forecast reads the last %s of %s", path, counted(o->window, "row"), list.at);
    return true;
}

/* Records the last time that is trained on. In a file without times, only the first value tells
   whether another file begins where this one does. */
static void remember(model *m, const filled_series *s, int64_t border) {
    m->facts = cJSON_CreateObject();
    cJSON_AddNumberToObject(m->facts, "trained_until", calendar_time(&s->calendar, border - 1));
    if (s->calendar.counts_rows) cJSON_AddNumberToObject(m->facts, "first_value", s->values[0]);
}

static int64_t rows_trained_on(const model *m, const char *path, const filled_series *s) {
    if (!m->facts)
        warn("%s: the model has no record of the rows that it was trained on, so any of those are "
             "scored too",
             path);
    if (fabs(json_number(m->facts, "first_value") - s->values[0]) > 1e-12 * fabs(s->values[0]))
        return 0;
    int64_t rows = 0;
    for (double until = json_number(m->facts, "trained_until");
         rows < s->rows && calendar_time(&s->calendar, rows) <= until;)
        rows++;
    return rows;
}

/* Finds the first row that is scored. */
static bool find_border(model *m, const char *path, bool learns, const filled_series *s,
                        int64_t *border) {
    const options *o = &m->options;
    *border = learns ? border_of(s->rows, o) : 0;
    if (o->from && !calendar_find(&s->calendar, &o->dialect, "--from", o->from, border))
        return false;
    *border = least(*border, s->rows);
    if (learns && !learn_scales(m, path, s, *border)) return false;
    if (learns) remember(m, s, *border);
    if (s->rows < o->window + o->horizon)
        return too_short(path, s, "evaluating this model", o->window + o->horizon, "");
    *border = most(most(*border, o->window), rows_trained_on(m, path, s));
    return *border + o->horizon <= s->rows ||
           fail("%s: has fewer than %s%s that the model has not been trained on", path,
                counted(o->horizon, "row"), o->from ? " from that time on" : "");
}

static bool read_series(model *m, const char *path, bool learns, examples *data) {
    const options *o = &m->options;
    if (o->level > 0 || o->model != MODEL_AUTO)
        return misuse("--level and --model do not apply to the forecaster that --cell chooses");
    split_series *f = allocate(1, sizeof *f);
    const filled_series *s = &f->series;
    int64_t border;
    if (!series_read(m, path, learns, &f->series) || !find_border(m, path, learns, s, &border))
        return false;
    span training = {s, o->window, learns ? border - o->window - o->horizon + 1 : 0, o->window};
    span held_out = {s, border, s->rows - border - o->horizon + 1, o->window};
    if (learns && !has_truth(&training, o->horizon))
        return fail("%s: the target has no values in the rows that are trained on", path);
    f->parts[TRAINING] = training;
    f->parts[HELD_OUT] = held_out;
    uint64_t hash = hash_bytes(0, s->values, s->rows * s->columns * (int64_t)sizeof(double));
    for (int64_t i = 0; i < s->rows; i++) hash += isnan(s->truth[i]) ? (uint64_t)i + 1 : 0;
    *data = (examples){f,
                       training.count,
                       held_out.count,
                       divide_up(training.count, o->batch),
                       divide_up(held_out.count, o->batch),
                       hash};
    return true;
}

/* ---- Batches */

static double *past_of(const span *range, int64_t index) {
    return range->series->values + (range->first + index - range->window) * range->series->columns;
}

static gy_status give_window(void *user, void **state, int64_t pass, int64_t index,
                             gy_tensor *tensors) {
    (void)state, (void)pass;
    const span *range = user;
    tensors[0].data = range->series->truth + range->first + index;
    tensors[1].data = past_of(range, index);
    return GY_OK;
}

static gy_status batches(const model *m, const examples *data, part p, gy_dataset **out) {
    span *windows = &((split_series *)data->content)->parts[p];
    const gy_spec spec[] = {{"future", GY_F64, GY_SHAPE(m->options.horizon)},
                            {"past", GY_F64, GY_SHAPE(m->options.window, m->columns.count)}};
    gy_status status =
        gy_dataset_from_callback(m->context, spec, COUNT(spec), give_window, windows, NULL,
                                 GY_OPTIONS(gy_callback_options, .length = windows->count), out);
    if (status == GY_OK && p == TRAINING) status = gy_dataset_shuffle(*out, NULL);
    return status == GY_OK ? gy_dataset_batch(*out, m->options.batch, NULL) : status;
}

/* ---- The network. Levels stay in f64, where a large one does not swallow its changes. */

static gy_value forecast(gy_trace *t, const model *m, gy_value past) {
    const options *o = &m->options;
    const gy_dense_options *from_zero = GY_OPTIONS(
        gy_dense_options, .kernel = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_CONSTANT));
    gy_value scales = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(m->scales.count), m->scales.at});
    gy_value x =
        gy_cast(gy_div(gy_sub(past, gy_reduce_mean(past, GY_KEEP_AXES(1))), scales), GY_F32);
    gy_value outputs = gy_at(gy_dynamic_rnn(t, model_stack(t, m), x, GY_NONE, NULL), 0);
    gy_value h =
        gy_dropout(gy_squeeze(gy_slice(outputs, 1, o->window - 1, 1), 1), o->dropout, NULL);
    gy_value change = gy_add(
        gy_dense(gy_squeeze(gy_slice(x, 2, 0, 1), 2), WEIGHTS "/linear", o->horizon, from_zero),
        gy_dense(h, WEIGHTS "/output", o->horizon, from_zero));
    gy_value last = gy_squeeze(gy_slice(gy_slice(past, 1, o->window - 1, 1), 2, 0, 1), 2);
    return gy_add(last, gy_mul(gy_cast(change, GY_F64), gy_scalar(t, m->scales.at[0])));
}

static gy_value loss(gy_trace *t, gy_value batch, void *user) {
    const model *m = user;
    gy_value unit = gy_scalar(t, m->scales.at[0]), truth = gy_div(gy_get(batch, "future"), unit),
             known = gy_is_finite(truth);
    gy_value guess = gy_div(forecast(t, m, gy_get(batch, "past")), unit);
    gy_metric_squared_error("loss", guess, truth, GY_OPTIONS(gy_metric_options, .mask = known));
    return gy_squared_error(guess, truth, GY_OPTIONS(gy_loss_options, .mask = known));
}

/* From "past" [B, window, columns] to "forecast" [B, horizon], both f64 in the data's units. */
static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    return GY_DICT(
        t, {"forecast",
            forecast(t, m,
                     gy_input(t, "past", GY_F64,
                              GY_SHAPE(GY_ANY, m->options.window, m->columns.count), NULL))});
}

static gy_value forecast_one(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value past =
        gy_input(t, "past", GY_F64, GY_SHAPE(m->options.window, m->columns.count), NULL);
    return GY_DICT(t, {"forecast", gy_squeeze(forecast(t, m, gy_expand_dims(past, 0)), 0)});
}

/* ---- Forecasting */

typedef void (*forecast_fn)(void *user, int64_t index, const double *values);

static bool each_forecast(model *m, const span *range, forecast_fn take, void *user) {
    int64_t size = range->window * m->columns.count,
            at_once = least(m->options.batch, range->count);
    double *past = allocate(at_once * size, sizeof *past);
    gy_run *run = NULL;
    bool good = succeeded(m, model_compile(m, &run));
    for (int64_t start = 0; good && start < range->count; start += at_once) {
        int64_t rows = least(at_once, range->count - start);
        for (int64_t i = 0; i < rows * size; i++)
            past[i] = past_of(range, start + i / size)[i % size];
        gy_tensor out;
        good = succeeded(
            m,
            model_run(run,
                      &(gy_field){"past",
                                  {GY_F64, GY_SHAPE(rows, range->window, m->columns.count), past}},
                      1, "forecast", &out));
        for (int64_t i = 0; good && i < rows; i++)
            take(user, start + i, (const double *)out.data + i * m->options.horizon);
    }
    gy_run_free(run);
    return good;
}

typedef struct printing {
    const model *model;
    const filled_series *series;
} printing;

static void print_forecast(void *user, int64_t index, const double *values) {
    (void)index;
    const model *m = ((printing *)user)->model;
    const filled_series *s = ((printing *)user)->series;
    print_cell(s->time_name, ',');
    print_cell("ahead", ',');
    print_cell(m->columns.at[0], '\n');
    for (int64_t i = 0; i < m->options.horizon; i++) {
        printf("%s,%" PRId64, calendar_text(&s->calendar, s->rows + i), i + 1);
        print_estimate(values[i], m->scales.at[0]);
        putchar('\n');
    }
}

static bool predict(model *m, const char *path) {
    if (m->options.level > 0)
        return misuse("--level does not apply to the forecaster that --cell chooses");
    filled_series s;
    if (!series_read(m, path, false, &s)) return false;
    if (s.rows < m->options.window)
        return too_short(path, &s, "a forecast by this model", m->options.window, "");
    return each_forecast(m, &(span){&s, s.rows, 1, m->options.window}, print_forecast,
                         &(printing){m, &s});
}

/* ---- Results */

typedef struct scoring {
    const span *range;
    scores scores;
    int64_t shown; /* the last rows, for which `joined` has forecasts laid end to end */
    double *joined;
} scoring;

static record truth_of(const filled_series *s) { return (record){s->truth, s->rows, 1}; }

static void score_forecast(void *user, int64_t index, const double *values) {
    scoring *s = user;
    const filled_series *data = s->range->series;
    int64_t row = s->range->first + index, place = row - (data->rows - s->shown);
    scores_add(&s->scores, truth_of(data), row, values);
    for (int64_t i = 0; place >= 0 && place % s->scores.horizon == 0 && i < s->scores.horizon; i++)
        s->joined[place + i] = values[i];
}

static void add_charts(const model *m, const scoring *s, buffer *page) {
    const filled_series *data = s->range->series;
    double *x = allocate(s->shown, sizeof *x);
    const char **times = allocate(s->shown, sizeof *times);
    int64_t first = data->rows - s->shown;
    for (int64_t i = 0; i < s->shown; i++) {
        x[i] = (double)i + 1;
        times[i] = calendar_text(&data->calendar, first + i);
    }
    append_format(
        page,
        "<h2>Forecast against truth</h2>\n<p>The last %s of the held-out part. Each forecast "
        "covers %s, from the rows before it alone. The baseline repeats the last value.</p>\n",
        counted(s->shown, "row"), counted(m->options.horizon, "row"));
    page_chart(page, &(chart){m->columns.at[0],
                              data->time_name,
                              x,
                              s->shown,
                              {{"truth", data->truth + first}, {"forecast", s->joined}},
                              times});
    scores_chart(&s->scores, page);
}

static bool measure(model *m, const examples *data, cJSON *results, buffer *page) {
    enum { ROWS_SHOWN = 240 };
    const span *range = &((const split_series *)data->content)->parts[HELD_OUT];
    int64_t horizon = m->options.horizon, seasons[MOST_SEASONS] = {1};
    calendar_seasons(&range->series->calendar, seasons);
    scoring s = {range,
                 scores_new(horizon, m->options.season ? (int64_t[MOST_SEASONS]){m->options.season}
                                                       : seasons)};
    s.shown = horizon * least(divide_up(range->count, horizon), most(ROWS_SHOWN / horizon, 2));
    s.joined = allocate(s.shown, sizeof *s.joined);
    if (!each_forecast(m, range, score_forecast, &s)) return false;
    scores_end_series(&s.scores,
                      usual_change(truth_of(range->series), range->first, s.scores.seasons[0]));
    errors own = s.scores.all[OWN];
    cJSON_AddNumberToObject(results, "loss", own.squared / own.count / pow(m->scales.at[0], 2));
    scores_report(&s.scores, results);
    if (page) add_charts(m, &s, page);
    return true;
}

const task recurrent_forecast_task = {
    .name = "forecast",
    .title = "Forecaster",
    .unit = "forecast",
    .loss_unit = "scaled squared error",
    .command = FORECAST,
    .defaults =
        {.horizon = 1, .size = 32, .dropout = 0.2, .rate = 0.003, .batch = 64, .holdout = 0.2},
    .epochs = 10,
    .method = GY_ADAM,
    .weight_decay = 0.1,
    .read = read_series,
    .is_whole = columns_are_whole,
    .input = "past",
    .input_rank = 3,
    .batches = batches,
    .loss = loss,
    .infer = infer,
    .exported = forecast_one,
    .exported_usage =
        "   Each run reads the `past`: the last WINDOW rows of the columns, oldest first, evenly\n"
        "   spaced and with no value missing. It gives the `forecast` of the target for the next\n"
        "   HORIZON rows. Both are in the data's own units; the scaling is part of the code.",
    .measure = measure,
    .predict = predict,
};
