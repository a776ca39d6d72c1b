/* Rows go through the network in the order given, a few at a time, so memory does not grow with the
   product of rows and classes. */
#include "classify/verdicts.h"

enum { MOST_ROWS_AT_ONCE = 128, MOST_TOKENS_AT_ONCE = 2048 };

static verdict judge(const example *e, const float *logs, int32_t classes) {
    int32_t first = classes > 1 && logs[1] > logs[0], second = classes > 1 && !first;
    for (int32_t c = 2; c < classes; c++) {
        if (logs[c] > logs[second]) second = c;
        if (logs[c] > logs[first]) second = first, first = c;
    }
    return (verdict){e, logs, NULL, first, second};
}

char *verdict_labels(const model *m, const verdict *v, const char *joint) {
    if (!has_several_labels(m)) return format("%s", m->classes.at[v->first]);
    buffer b = {0};
    append(&b, "", 0);
    for (int64_t c = 0; c < m->classes.count; c++)
        if (verdict_has(v, c)) append_format(&b, "%s%s", b.count ? joint : "", m->classes.at[c]);
    return b.at;
}

/* Runs as many of the first rows as fit in a batch, which stays small enough for the cache. */
static gy_status run_some(gy_run *run, example_list rows, gy_tensor *logs) {
    int32_t lengths[MOST_ROWS_AT_ONCE];
    int64_t longest = 1, count = 0;
    for (; count < least(rows.count, MOST_ROWS_AT_ONCE); count++) {
        lengths[count] = rows.at[count].length;
        if (count && (count + 1) * most(longest, lengths[count]) > MOST_TOKENS_AT_ONCE) break;
        longest = most(longest, lengths[count]);
    }
    int32_t *padded = allocate(count * longest * FEATURES, sizeof *padded);
    for (int64_t i = 0; i < count; i++)
        memcpy(padded + i * longest * FEATURES, rows.at[i].features,
               (size_t)lengths[i] * FEATURES * sizeof *padded);
    const gy_field inputs[] = {{"features", {GY_I32, GY_SHAPE(count, longest, FEATURES), padded}},
                               {"lengths", {GY_I32, GY_SHAPE(count), lengths}}};
    gy_status status = model_run(run, inputs, COUNT(inputs), "log_probabilities", logs);
    release(padded);
    return status;
}

bool verdicts_give(model *m, example_list rows, void (*take)(void *user, const verdict *v),
                   void *user) {
    int32_t classes = (int32_t)m->classes.count;
    gy_run *run = NULL;
    gy_status status = model_compile(m, &run);
    while (status == GY_OK && rows.count) {
        gy_tensor logs, paths = {0};
        status = run_some(run, rows, &logs);
        if (status == GY_OK && m->options.cell == CELL_NONE)
            status = gy_run_output(run, "paths", &paths);
        for (int64_t i = 0; status == GY_OK && i < logs.shape.dims[0]; i++, rows.count--) {
            verdict v = judge(rows.at++, (const float *)logs.data + i * classes, classes);
            if (paths.data) v.paths = (const float *)paths.data + i * 2 * classes;
            take(user, &v);
        }
    }
    gy_run_free(run);
    return succeeded(m, status);
}
