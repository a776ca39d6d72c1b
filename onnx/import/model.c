/* Makes and frees models, and answers questions about them. */
#include "import/model.h"

#include "gyre/binding.h"
#include "import/link.h"
#include "import/model_files.h"

#define USUAL_MEMORY_LIMIT (INT64_C(16) << 30)

static bool check_request(ledger *l, const gy_onnx_options *given, bool has_source) {
    gy_onnx_options o;
    if (!ledger_read_options(l, &o, sizeof o, given)) return false;
    if (o.memory_limit < 0) return ledger_fail(l, GY_INVALID, "memory_limit is negative");
    if (o.memory_limit) l->limit = o.memory_limit;
    return has_source || ledger_fail(l, GY_INVALID, "there is nothing to read");
}

/* protobuf-c copies all that it keeps, so the file's own bytes are held only meanwhile. */
static Onnx__ModelProto *unpack_file(ledger *l, const gy_context *context, const char *path) {
    ledger file = ledger_open(context, l->limit - l->used);
    int64_t size;
    const void *bytes = read_model_file(&file, path, &size);
    if (!bytes) ledger_fail(l, file.status, "%s", file.message);
    Onnx__ModelProto *proto = NULL;
    if (bytes && ledger_charge(l, file.used)) {
        proto = wire_unpack(l, &onnx__model_proto__descriptor, bytes, (size_t)size);
        l->used -= file.used;
    }
    ledger_close(&file);
    return proto;
}

/* The model lies in its own ledger. */
static gy_status load(gy_context *context, const char *path, const void *bytes, int64_t size,
                      const gy_onnx_options *options, gy_onnx **out) {
    if (out) *out = NULL;
    if (!gy_context_allocator(context)) return GY_INVALID;
    if (!out) return gy_context_fail(context, GY_INVALID, "onnx_read: `out` is NULL");
    const char *subject = path ? path : "the ONNX model";
    ledger l = ledger_open(context, USUAL_MEMORY_LIMIT);
    bool has_source = path || (bytes && size >= 0);
    gy_onnx *m = check_request(&l, options, has_source) ? LEDGER_NEW(&l, gy_onnx, 1) : NULL;
    if (!m) return ledger_report(&l, context, subject);

    *m = (gy_onnx){1, gy_context_retain(context), l};
    m->proto = path ? unpack_file(&m->ledger, context, path)
                    : wire_unpack(&m->ledger, &onnx__model_proto__descriptor, bytes, (size_t)size);
    if (m->proto && link_model(m, path)) {
        *out = m;
        return GY_OK;
    }
    gy_status status = ledger_report(&m->ledger, context, subject);
    gy_onnx_free(m);
    return status;
}

gy_status gy_onnx_read(gy_context *context, const char *path, const gy_onnx_options *options,
                       gy_onnx **out) {
    return load(context, path, NULL, 0, options, out);
}

gy_status gy_onnx_parse(gy_context *context, const void *bytes, int64_t size,
                        const gy_onnx_options *options, gy_onnx **out) {
    return load(context, NULL, bytes, size, options, out);
}

void gy_onnx_free(gy_onnx *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) > 1) return;
    for (int64_t i = 0; i < model->weights.count; i++) gy_var_free(model->weights.at[i]->var);
    gy_context *context = model->context;
    ledger l = model->ledger;
    ledger_close(&l);
    gy_context_free(context);
}

const gy_onnx_port *gy_onnx_input_at(const gy_onnx *model, int64_t position) {
    if (!model || position < 0 || position >= model->graph->input_count) return NULL;
    return &model->inputs[position].described;
}

const gy_onnx_port *gy_onnx_output_at(const gy_onnx *model, int64_t position) {
    if (!model || position < 0 || position >= model->graph->output_count) return NULL;
    return &model->outputs[position].described;
}

const gy_field *gy_onnx_weight_at(const gy_onnx *model, int64_t position) {
    if (!model || position < 0 || position >= model->weights.count) return NULL;
    return &model->weights.at[position]->field;
}
