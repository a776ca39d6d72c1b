/* Saves and loads weights alone, each in one call: checkpoints with `for_inference`. */
#include "train/weights_file.h"

#include <sys/stat.h>

#include "base/context.h"
#include "train/model.h"
#include "train/saver.h"

gy_status gy_save_weights(gy_context *context, const char *path) {
    gy_checkpoint *c;
    gy_status status =
        gy_checkpoint_new(context, GY_OPTIONS(gy_checkpoint_options, .for_inference = true), &c);
    if (status == GY_OK) status = gy_checkpoint_write(c, path);
    gy_checkpoint_free(c);
    return status;
}

/* A model knows whether its layers have all been made, and so whether a tensor without a variable
   is a mismatch. A context does not. */
static gy_extra treatment_of_extras(gy_context *context) {
    pthread_mutex_lock(&context->lock);
    const gy_weights *w = visit_here(context).weights;
    bool is_in_model = w && w->kind == WEIGHTS_MODEL;
    pthread_mutex_unlock(&context->lock);
    return is_in_model ? GY_EXTRA_REFUSE : GY_EXTRA_CREATE;
}

gy_status read_weights_file(gy_context *context, const char *path, gy_checkpoint **out) {
    error e = {0};
    path_buffer file;
    struct stat about;
    if (context_check(context, &e) && path && stat(path, &about) == 0 && S_ISDIR(about.st_mode)) {
        arena listing = {&context->allocator, &e};
        saver_file_for_inference(context, path, &file, &listing);
        arena_free(&listing);
        path = file.text;
    }
    return e.status ? context_report(context, &e) : gy_checkpoint_read(context, path, out);
}

gy_status gy_load_weights(gy_context *context, const char *path) {
    gy_checkpoint *c = NULL;
    gy_status status = read_weights_file(context, path, &c);
    if (status == GY_OK)
        status = gy_checkpoint_restore(c, GY_OPTIONS(gy_checkpoint_options, .for_inference = true,
                                                     .extra = treatment_of_extras(context)));
    gy_checkpoint_free(c);
    return status;
}

/* Enters the model's weights without marking the model as busy, which `model_enter` would do. A
   callback of `gy_model_fit` runs while the model is busy, and has to be able to save it. */
static gy_status in_model(gy_model *model, gy_status (*action)(gy_context *, const char *),
                          const char *path) {
    if (!model) return GY_INVALID;
    weights_visit v = {model->options.weights, .is_strict = true};
    visit_begin(&v);
    gy_status status = action(model->context, path);
    visit_end(&v);
    return status;
}

gy_status gy_model_save(gy_model *model, const char *path) {
    return in_model(model, gy_save_weights, path);
}

gy_status gy_model_load(gy_model *model, const char *path) {
    return in_model(model, gy_load_weights, path);
}
