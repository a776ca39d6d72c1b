/* Turns weights into variables, and writes the model back with their values. All else in the file
   stays as it was, even what this library does not understand. */
#include <stdio.h>
#include <string.h>

#include "gyre/binding.h"
#include "import/model.h"
#include "import/stored_tensors.h"

static stored *find_weight(const gy_onnx *model, const char *name) {
    for (int64_t i = 0; i < model->weights.count; i++)
        if (strcmp(model->weights.at[i]->field.path, name) == 0) return model->weights.at[i];
    return NULL;
}

gy_status gy_onnx_train(gy_onnx *model, const char *weight, const char *name, gy_var **out) {
    if (out) *out = NULL;
    if (!model) return GY_INVALID;
    stored *s = find_weight(model, text_of(weight));
    if (!s) {
        char message[256];
        (void)snprintf(message, sizeof message, "the ONNX model has no weight \"%.200s\"",
                       text_of(weight));
        return gy_context_fail(model->context, GY_INVALID, message);
    }
    if (!s->var) {
        const gy_tensor *x = &s->field.tensor;
        gy_var *made;
        gy_status status = gy_var_create(model->context, name ? name : weight, x->dtype, x->shape,
                                         GY_OPTIONS(gy_var_options, .data = x->data), &made);
        if (status != GY_OK) return status;
        s->var = gy_var_retain(made);
    }
    if (out) *out = s->var;
    return GY_OK;
}

/* The messages point to the variables' memory only while they are being written. */
static void write_tuned(ledger *l, gy_onnx *model, const char *path) {
    stored **weights = model->weights.at;
    Onnx__TensorProto *originals = LEDGER_NEW(l, Onnx__TensorProto, model->weights.count);
    if (!originals) return;
    for (int64_t i = 0; i < model->weights.count; i++) {
        originals[i] = *weights[i]->proto;
        if (weights[i]->var) encode_tensor(l, weights[i]->proto, gy_var_peek(weights[i]->var));
    }
    if (l->status == GY_OK) wire_save(l, model->context, model->proto, path);
    for (int64_t i = 0; i < model->weights.count; i++) *weights[i]->proto = originals[i];
}

gy_status gy_onnx_write(gy_onnx *model, const char *path) {
    if (!model) return GY_INVALID;
    ledger l = ledger_open(model->context, INT64_MAX);
    write_tuned(&l, model, path);
    ledger_close(&l);
    return ledger_report(&l, model->context, "onnx_write");
}
