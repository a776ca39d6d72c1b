/* Datasets read the examples where they lie, and only the marks of several labels are made anew. */
#include "classify/row_batches.h"

#include <stdlib.h>

#include "tasks/like_lengths.h"

int64_t batches_count(const model *m, example_list rows) {
    batch_count count = {m->options.batch};
    for (int64_t row = 0; row < rows.count; row++) batch_count_add(&count, rows.at[row].length);
    return count.batches;
}

void mark_labels(const example *e, int64_t classes, float *answers) {
    memset(answers, 0, (size_t)classes * sizeof *answers);
    for (int32_t i = 1; i <= e->labels[0]; i++) answers[e->labels[i]] = 1;
}

/* `*state` is room for `mark_labels`. Other threads than the main one come here, hence malloc. */
static gy_status give_row(void *user, void **state, int64_t pass, int64_t index,
                          gy_tensor *tensors) {
    (void)pass;
    example *e = &((const example_list *)user)->at[index];
    tensors[0].shape.dims[0] = e->length;
    tensors[0].data = e->features;
    tensors[1].data = &e->label;
    tensors[2].data = &e->weight;
    if (!e->labels) return GY_OK;
    int64_t classes = tensors[1].shape.dims[0];
    if (!*state) *state = malloc((size_t)classes * sizeof(float));
    if (!*state) return GY_OUT_OF_MEMORY;
    mark_labels(e, classes, tensors[1].data = *state);
    return GY_OK;
}

gy_status batches_make(const model *m, example_list *rows, bool shuffles, gy_dataset **out) {
    gy_spec spec[] = {
        {"features", GY_I32, GY_SHAPE(GY_ANY, FEATURES)}, {"label", GY_I32}, {"weight", GY_F32}};
    if (has_several_labels(m)) spec[1] = (gy_spec){"label", GY_F32, GY_SHAPE(m->classes.count)};
    gy_status status = gy_dataset_from_callback(
        m->context, spec, COUNT(spec), give_row, rows, NULL,
        GY_OPTIONS(gy_callback_options, .length = rows->count, .release_state = free), out);
    if (status == GY_OK && shuffles) status = gy_dataset_shuffle(*out, NULL);
    const gy_pad_rule padding = {"features", "lengths"};
    return status == GY_OK ? batch_like_lengths(*out, m->options.batch, &padding, 1) : status;
}
