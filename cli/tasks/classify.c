/* The task `classify`, a text classifier. It sums the embeddings of each token's features, runs
   bidirectional layers over them, and takes the maximum over time. */
#include <math.h>
#include <stdlib.h>

#include "base/message.h"
#include "model/replicas.h"
#include "tasks/labelled.h"
#include "tasks/tasks.h"
#include "write/page.h"
#include "write/results.h"

/* ---- Batches */

/* Each bucket takes rows half as long again as the one before, and the last takes the rest. */
enum { BUCKETS = 14, SHORTEST_BUCKET = 8 };

static void make_buckets(int64_t batch, gy_bucket *buckets) {
    for (int64_t i = 0, longest = SHORTEST_BUCKET; i < BUCKETS; i++, longest += longest / 2)
        buckets[i] = (gy_bucket){i + 1 < BUCKETS ? longest : GY_ANY, batch};
}

static int64_t count_batches(example_list rows, int64_t batch) {
    gy_bucket buckets[BUCKETS];
    make_buckets(batch, buckets);
    int64_t sizes[BUCKETS] = {0}, count = 0;
    for (int64_t row = 0; row < rows.count; row++) {
        int i = 0;
        while (i + 1 < BUCKETS && buckets[i].longest < rows.at[row].length) i++;
        count += sizes[i]++ % batch == 0;
    }
    return count;
}

static bool read_rows(model *m, const char *path, bool learns, examples *data) {
    labelled *rows = allocate(1, sizeof *rows);
    if (!labelled_read(m, path, learns ? TO_LEARN : TO_EVALUATE, rows)) return false;
    const example_list *parts = rows->parts;
    *data = (examples){rows, parts[TRAINING].count, parts[HELD_OUT].count,
                       count_batches(parts[TRAINING], m->options.batch),
                       count_batches(parts[HELD_OUT], m->options.batch)};
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (int64_t i = 0; i < parts[p].count; i++) data->fingerprint += parts[p].at[i].hash;
    return true;
}

static bool is_whole(const model *m) { return m->classes.count >= 2 && m->vocabulary.count > 0; }

static gy_status give_row(void *user, void **state, int64_t pass, int64_t index,
                          gy_tensor *tensors) {
    (void)state, (void)pass;
    example *e = &((const example_list *)user)->at[index];
    tensors[0].shape.dims[0] = e->length;
    tensors[0].data = e->features;
    tensors[1].data = &e->label;
    tensors[2].data = &e->weight;
    return GY_OK;
}

static gy_status batches(const model *m, const examples *data, part p, gy_dataset **out) {
    example_list *rows = &((labelled *)data->content)->parts[p];
    const gy_spec spec[] = {
        {"features", GY_I32, GY_SHAPE(GY_ANY, FEATURES)}, {"label", GY_I32}, {"weight", GY_F32}};
    gy_bucket buckets[BUCKETS];
    make_buckets(m->options.batch, buckets);
    gy_status status =
        gy_dataset_from_callback(m->context, spec, COUNT(spec), give_row, rows, NULL,
                                 GY_OPTIONS(gy_callback_options, .length = rows->count), out);
    if (status == GY_OK && p == TRAINING) status = gy_dataset_shuffle(*out, NULL);
    return status == GY_OK ? gy_dataset_bucket(*out, "features", buckets, BUCKETS,
                                               &(gy_pad_rule){"features", "lengths"}, 1, NULL)
                           : status;
}

/* ---- The network */

static gy_value scores(gy_trace *t, const model *m, gy_value features, gy_value lengths) {
    const options *o = &m->options;
    const gy_var_options *initial =
        GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL, .scale = 0.1);
    gy_value each = gy_embedding(features, WEIGHTS "/embedding", m->vocabulary.count + 1, o->size,
                                 GY_OPTIONS(gy_embedding_options, .table = initial));
    /* An unknown feature adds nothing, and dropping whole ones in training prepares for that. */
    gy_value counts =
        gy_dropout(gy_cast(gy_greater(features, gy_int(t, 0)), GY_F32), o->dropout, NULL);
    gy_value x = gy_reduce_sum(gy_mul(each, gy_expand_dims(counts, -1)), GY_AXES(2));
    for (int64_t i = 0; i < o->layers; i++) {
        x = gy_dropout(x, o->dropout, GY_OPTIONS(gy_dropout_options, .shared = GY_AXES(1)));
        gy_value both = gy_bidirectional_dynamic_rnn(
            t, model_cell(t, m, "forward", i), model_cell(t, m, "backward", i), x, GY_NONE, GY_NONE,
            GY_OPTIONS(gy_rnn_options, .lengths = lengths));
        x = gy_concat(gy_at(both, 0), -1);
    }
    return gy_dense(gy_dropout(gy_sequence_max(x, lengths), o->dropout, NULL), WEIGHTS "/output",
                    m->classes.count, NULL);
}

static gy_value loss(gy_trace *t, gy_value batch, void *user) {
    const model *m = user;
    gy_value logits = scores(t, m, gy_get(batch, "features"), gy_get(batch, "lengths"));
    gy_value labels = gy_get(batch, "label"), weights = gy_get(batch, "weight");
    const gy_metric_options *weighted = GY_OPTIONS(gy_metric_options, .weights = weights);
    gy_metric_mean(
        "loss",
        gy_cross_entropy(logits, labels, GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH)),
        weighted);
    gy_metric_accuracy("accuracy", logits, labels, weighted);
    /* Not the mean: a row in a bucket's last, short batch should count no more than any other. */
    gy_value sum = gy_cross_entropy(logits, labels,
                                    GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_SUM,
                                               .weights = weights, .label_smoothing = 0.05));
    return gy_div(sum, gy_scalar(t, (double)m->options.batch));
}

/* From "features" [B, T, FEATURES] and "lengths" [B] to "log_probabilities" [B, classes]. */
static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    gy_value features = gy_input(t, "features", GY_I32, GY_SHAPE(GY_ANY, GY_ANY, FEATURES), NULL);
    gy_value lengths = gy_input(t, "lengths", GY_I32, GY_SHAPE(gy_dim(features, 0)), NULL);
    return GY_DICT(t,
                   {"log_probabilities", gy_log_softmax(scores(t, user, features, lengths), -1)});
}

static gy_value classify_one(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value features =
        gy_input(t, "features", GY_I32, GY_SHAPE(GY_ANY, FEATURES),
                 GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(m->options.window, FEATURES)));
    gy_value length = gy_dim_value(t, gy_dim(features, 0));
    gy_check(gy_greater(length, gy_int(t, 0)), "the text has no tokens");
    gy_value logits =
        scores(t, m, gy_expand_dims(features, 0), gy_expand_dims(gy_cast(length, GY_I32), 0));
    return GY_DICT(t, {"log_probabilities", gy_log_softmax(gy_squeeze(logits, 0), 0)});
}

/* ---- Classifying */

typedef struct verdict {
    int32_t first, second; /* the likeliest classes */
    float first_log, second_log, true_log;
} verdict;

static verdict judge(const float *logs, int32_t classes, int32_t label) {
    int32_t first = logs[1] > logs[0], second = !first;
    for (int32_t c = 2; c < classes; c++) {
        if (logs[c] > logs[second]) second = c;
        if (logs[c] > logs[first]) second = first, first = c;
    }
    return (verdict){first, second, logs[first], logs[second], label >= 0 ? logs[label] : 0};
}

enum { ROWS_AT_ONCE = 128 };

static bool judge_some(const model *m, gy_run *run, example_list rows, verdict *verdicts) {
    int32_t lengths[ROWS_AT_ONCE], classes = (int32_t)m->classes.count;
    int64_t longest = 1;
    for (int64_t i = 0; i < rows.count; i++)
        longest = most(longest, lengths[i] = rows.at[i].length);
    int32_t *padded = allocate(rows.count * longest * FEATURES, sizeof *padded);
    for (int64_t i = 0; i < rows.count; i++)
        for (int64_t k = 0; k < lengths[i] * FEATURES; k++)
            padded[i * longest * FEATURES + k] = rows.at[i].features[k];
    const gy_field inputs[] = {
        {"features", {GY_I32, GY_SHAPE(rows.count, longest, FEATURES), padded}},
        {"lengths", {GY_I32, GY_SHAPE(rows.count), lengths}}};
    gy_tensor logs;
    if (!succeeded(m, model_run(run, inputs, COUNT(inputs), "log_probabilities", &logs)))
        return false;
    for (int64_t i = 0; i < rows.count; i++)
        verdicts[i] = judge((const float *)logs.data + i * classes, classes, rows.at[i].label);
    release(padded);
    return true;
}

static bool judge_all(model *m, example_list rows, verdict **verdicts) {
    *verdicts = allocate(rows.count, sizeof **verdicts);
    gy_run *run = NULL;
    bool judged = succeeded(m, model_compile(m, &run));
    for (int64_t i = 0; judged && i < rows.count; i += ROWS_AT_ONCE)
        judged =
            judge_some(m, run, (example_list){rows.at + i, least(ROWS_AT_ONCE, rows.count - i)},
                       *verdicts + i);
    gy_run_free(run);
    return judged;
}

static bool predict(model *m, const char *path) {
    labelled data = {0};
    verdict *verdicts;
    if (!labelled_read(m, path, TO_PREDICT, &data) ||
        !judge_all(m, data.parts[HELD_OUT], &verdicts))
        return false;
    puts("text,label,probability,second_label,second_probability");
    for (int64_t i = 0; i < data.parts[HELD_OUT].count; i++) {
        const verdict *v = &verdicts[i];
        print_cell(table_cell(&data.table, i, data.text_column), ',');
        if (data.parts[HELD_OUT].at[i].length == 0) {
            puts(",,,");
            continue;
        }
        print_cell(m->classes.at[v->first], ',');
        printf("%.6f,", (double)expf(v->first_log));
        print_cell(m->classes.at[v->second], ',');
        printf("%.6f\n", (double)expf(v->second_log));
    }
    return true;
}

/* ---- Results */

typedef struct class_score {
    int32_t label;
    int64_t rows, chosen, right;
} class_score;

static double f1_of(const class_score *s) {
    return s->rows ? 2 * (double)s->right / (double)(s->rows + s->chosen) : INFINITY;
}

static int by_f1(const void *first, const void *second) {
    const class_score *a = first, *b = second;
    return f1_of(a) == f1_of(b) ? a->label - b->label : f1_of(a) < f1_of(b) ? -1 : 1;
}

static void add_share(buffer *page, int64_t count, int64_t whole) {
    append_format(page, "<td class=\"n\">%s</td>",
                  whole ? format("%.1f%%", 100 * (double)count / (double)whole) : "&ndash;");
}

static void add_classes(const model *m, class_score *classes, buffer *page) {
    qsort(classes, (size_t)m->classes.count, sizeof *classes, by_f1);
    append_format(
        page,
        "<h2>Classes</h2>\n<p>On the held-out rows, the weakest first. Precision is how often this "
        "answer was right, and recall is how many of the class's rows were found.</p>\n"
        "<table>\n<tr><th>class</th><th class=\"n\">rows</th><th class=\"n\">precision</th><th "
        "class=\"n\">recall</th><th class=\"n\">F1</th></tr>\n");
    for (const class_score *s = classes; s < classes + m->classes.count; s++) {
        append_format(page, "<tr><td dir=\"auto\">%s</td><td class=\"n\">%" PRId64 "</td>",
                      html(m->classes.at[s->label]), s->rows);
        add_share(page, s->right, s->chosen);
        add_share(page, s->right, s->rows);
        add_share(page, 2 * s->right, s->rows ? s->rows + s->chosen : 0);
        append_format(page, "</tr>\n");
    }
    append_format(page, "</table>\n");
}

static void add_mistakes(const model *m, const labelled *data, verdict *verdicts, buffer *page) {
    enum { SHOWN = 10 };
    example_list rows = data->parts[HELD_OUT];
    buffer lines = {0};
    for (int shown = 0; shown < SHOWN; shown++) {
        int64_t worst = -1;
        for (int64_t i = 0; i < rows.count; i++)
            if (verdicts[i].first != rows.at[i].label &&
                (worst < 0 || verdicts[i].first_log > verdicts[worst].first_log))
                worst = i;
        if (worst < 0) break;
        const example *e = &rows.at[worst];
        append_format(
            &lines,
            "<tr><td class=\"n\">%" PRId32
            "</td><td dir=\"auto\">%s</td><td dir=\"auto\">%s</td><td dir=\"auto\">%s</td></tr>\n",
            data->table.lines.at[e->row], html(table_cell(&data->table, e->row, data->text_column)),
            html(m->classes.at[e->label]), html(m->classes.at[verdicts[worst].first]));
        verdicts[worst].first = e->label;
    }
    if (lines.count)
        append_format(
            page,
            "<h2>Most confident mistakes</h2>\n<p>Wrong labels in the file tend to show up "
            "here.</p>\n<table>\n<tr><th "
            "class=\"n\">line</th><th>text</th><th>label</th><th>answer</th></tr>\n%s</table>\n",
            lines.at);
}

static bool measure(model *m, const examples *data, cJSON *results, buffer *page) {
    example_list rows = ((const labelled *)data->content)->parts[HELD_OUT];
    verdict *verdicts;
    if (!judge_all(m, rows, &verdicts)) return false;
    class_score *classes = allocate(m->classes.count, sizeof *classes);
    double nats = 0, known = 0, right = 0, recalls = 0, present = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int32_t label = rows.at[i].label;
        classes[verdicts[i].first].chosen++;
        if (label < 0) continue;
        classes[label].rows++;
        classes[label].right += verdicts[i].first == label;
        nats -= verdicts[i].true_log;
    }
    for (int32_t c = 0; c < m->classes.count; c++) {
        classes[c].label = c;
        if (classes[c].rows == 0) continue;
        known += (double)classes[c].rows;
        right += (double)classes[c].right;
        recalls += (double)classes[c].right / (double)classes[c].rows;
        present++;
    }
    if (known == 0)
        return fail("no row has a label that the model knows; is %s the right column?",
                    m->options.label);
    cJSON_AddNumberToObject(results, "loss", nats / known);
    cJSON_AddNumberToObject(results, "accuracy", right / (double)rows.count);
    cJSON_AddNumberToObject(results, "balanced_accuracy", recalls / present);
    if (page) add_classes(m, classes, page);
    if (page) add_mistakes(m, data->content, verdicts, page);
    return true;
}

const task classify_task = {
    .name = "classify",
    .title = "Classifier",
    .unit = "row",
    .loss_unit = "nats per row",
    .command = CLASSIFY,
    .defaults =
        {.size = 128, .window = 400, .dropout = 0.3, .rate = 0.005, .batch = 32, .holdout = 0.1},
    .epochs = 12,
    .method = GY_LAZY_ADAM,
    .read = read_rows,
    .is_whole = is_whole,
    .input = "features",
    .input_rank = 3,
    .batches = batches,
    .loss = loss,
    .infer = infer,
    .exported = classify_one,
    .exported_usage =
        "   Each run gives the classes' `log_probabilities` for one text. Its `features` are a row "
        "of\n"
        "   four numbers in the vocabulary for each of its first WINDOW tokens, after folding "
        "case.\n"
        "   A run of letters and digits has \"w:\" with its first 32, \"b:\" with its first 3, "
        "\"c:\" with\n"
        "   its first 5 and \"e:\" with its last 3. Any other character but a blank has \"w:\" "
        "with\n"
        "   itself, and three zeros. Gyre's docs/export.md has the rules beyond ASCII.",
    .measure = measure,
    .predict = predict,
};
