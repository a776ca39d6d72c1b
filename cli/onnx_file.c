/* Describes and runs ONNX files. Their inputs and outputs are tensors of any rank, so they are read
   from NumPy's files and printed as JSON, and not as CSV. */
#include "onnx_file.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"
#include "write/results.h"

bool is_onnx_file(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && strcasecmp(ending, ".onnx") == 0 && !folder_has(path, ".");
}

#ifndef GYRE_WITH_ONNX

bool inspect_onnx_file(model *m, const char *path) {
    (void)m;
    return fail("%s: this gyre was built without ONNX, which needs protobuf-c", path);
}

bool predict_with_onnx_file(model *m, const char *path, const char *inputs) {
    (void)inputs;
    return inspect_onnx_file(m, path);
}

#else

#include "gyre/onnx.h"

/* ---- Inspecting */

/* Such as "f32[?,128]". */
static char *type_text(gy_dtype dtype, gy_shape shape) {
    buffer text = {0};
    append_format(&text, "%s[%s", gy_dtype_name(dtype), shape.rank == GY_ANY ? "..." : "");
    for (int64_t i = 0; i < shape.rank; i++)
        append_format(&text, "%s%s", i ? "," : "",
                      shape.dims[i] == GY_ANY ? "?" : format("%" PRId64, shape.dims[i]));
    append_format(&text, "]");
    return text.at;
}

static cJSON *port_types(const gy_onnx *net,
                         const gy_onnx_port *(*at)(const gy_onnx *net, int64_t position)) {
    cJSON *types = cJSON_CreateObject();
    const gy_onnx_port *p;
    for (int64_t i = 0; (p = at(net, i)); i++)
        cJSON_AddStringToObject(types, p->name,
                                format("%s%s%s", p->is_optional ? "optional " : "",
                                       p->is_sequence ? "sequence of " : "",
                                       type_text(p->dtype, p->shape)));
    return types;
}

/* The usual printer would take the underscores out of the names. */
static void print_types(const cJSON *types) {
    int64_t width = 0;
    for (const cJSON *item = types->child; item; item = item->next)
        width = most(width, (int64_t)strlen(item->string));
    puts(types->string);
    for (const cJSON *item = types->child; item; item = item->next)
        printf("  %-*s  %s\n", (int)least(width, 80), printable(item->string), item->valuestring);
}

bool inspect_onnx_file(model *m, const char *path) {
    gy_onnx *net;
    if (!model_start(m) || !succeeded(m, gy_onnx_read(m->context, path, NULL, &net))) return false;
    cJSON *facts = cJSON_CreateObject();
    cJSON_AddItemToObject(facts, "inputs", port_types(net, gy_onnx_input_at));
    cJSON_AddItemToObject(facts, "outputs", port_types(net, gy_onnx_output_at));
    cJSON *weights = cJSON_AddObjectToObject(facts, "weights");
    int64_t parameters = 0;
    const gy_field *w;
    for (int64_t i = 0; (w = gy_onnx_weight_at(net, i)); i++) {
        cJSON_AddStringToObject(weights, w->path, type_text(w->tensor.dtype, w->tensor.shape));
        parameters += gy_shape_count(w->tensor.shape);
    }
    gy_onnx_free(net);
    if (m->options.json) {
        cJSON_AddNumberToObject(facts, "parameters", (double)parameters);
        print_results(facts, true);
        return true;
    }
    for (const cJSON *types = facts->child; types; types = types->next) print_types(types);
    printf("parameters  %" PRId64 "\n", parameters);
    return true;
}

/* ---- Predicting */

static void print_element(gy_dtype dtype, const void *x) {
    double real = dtype == GY_F32 ? *(const float *)x : dtype == GY_F64 ? *(const double *)x : 0;
    if (!isfinite(real)) { /* JSON has no such numbers */
        printf("\"%s\"", isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
        return;
    }
    switch (dtype) {
    case GY_I64: printf("%" PRId64, *(const int64_t *)x); break;
    case GY_I32: printf("%" PRId32, *(const int32_t *)x); break;
    case GY_U8: printf("%d", *(const uint8_t *)x); break;
    case GY_BOOL: printf("%s", *(const uint8_t *)x ? "true" : "false"); break;
    default: printf("%.*g", dtype == GY_F32 ? 9 : 17, real);
    }
}

/* Prints the elements at `next` as lists within lists, and returns what follows them. */
static const char *print_nested(const gy_tensor *x, int64_t axis, const char *next) {
    if (axis == x->shape.rank) return print_element(x->dtype, next), next + gy_dtype_size(x->dtype);
    putchar('[');
    for (int64_t i = 0; i < x->shape.dims[axis]; i++) {
        if (i) putchar(',');
        next = print_nested(x, axis + 1, next);
    }
    putchar(']');
    return next;
}

static void print_outputs(const gy_run *run) {
    int64_t count;
    const gy_field *outputs = gy_run_outputs(run, &count);
    putchar('{');
    for (int64_t i = 0; i < count; i++) {
        printf("%s%s:", i ? "," : "",
               printable(cJSON_PrintUnformatted(cJSON_CreateString(outputs[i].path))));
        print_nested(&outputs[i].tensor, 0, outputs[i].tensor.data);
    }
    puts("}");
}

typedef LIST(gy_field) field_list;

static const gy_onnx_port *input_named(const gy_onnx *net, const char *name) {
    const gy_onnx_port *p;
    for (int64_t i = 0; (p = gy_onnx_input_at(net, i)) && strcmp(p->name, name) != 0;) i++;
    return p;
}

/* NumPy saves f64 and i64 unless it is told otherwise. So a float may be rounded to the model's
   type, and any other number may be converted if it stays the same. */
static gy_value in_type_of(const gy_onnx_port *p, gy_value x) {
    gy_value y = gy_cast(x, p->dtype);
    if (p->dtype != GY_F32 && p->dtype != GY_F64)
        gy_check(
            gy_equal(gy_cast(y, gy_dtype_of(x)), x),
            format("input \"%s\" has a value that is no %s", p->name, gy_dtype_name(p->dtype)));
    return y;
}

/* Leaves in `arrays` those that are to be bound. */
static gy_value trace_net(gy_trace *t, gy_onnx *net, field_list *arrays) {
    LIST(gy_entry) inputs = {0};
    field_list fixed = {0}, bound = {0};
    for (const gy_field *a = arrays->at; a < arrays->at + arrays->count; a++) {
        const gy_onnx_port *p = input_named(net, a->path);
        field_list *kind =
            p && !p->must_be_fixed ? &bound : &fixed; /* the library refuses an unknown name */
        PUSH(*kind, *a);
        if (kind == &fixed) continue;
        gy_value x = in_type_of(p, gy_input(t, a->path, a->tensor.dtype, a->tensor.shape, NULL));
        PUSH(inputs, (gy_entry){a->path, x});
    }
    *arrays = bound;
    return gy_onnx_apply(
        t, net, gy_dict(t, inputs.at, inputs.count),
        GY_OPTIONS(gy_onnx_apply_options, .fixed = fixed.at, .fixed_count = fixed.count));
}

static gy_status run_net(gy_context *context, gy_onnx *net, field_list arrays) {
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_status status = gy_trace_new(context, NULL, &t);
    if (status == GY_OK) status = gy_compile(t, trace_net(t, net, &arrays), NULL, &program);
    gy_trace_free(t);
    if (status == GY_OK) status = gy_run_new(program, &run);
    for (int64_t i = 0; status == GY_OK && i < arrays.count; i++)
        status = gy_run_bind(run, arrays.at[i].path, arrays.at[i].tensor);
    if (status == GY_OK) status = gy_run_call(run);
    if (status == GY_OK) print_outputs(run);
    gy_run_free(run);
    gy_program_free(program);
    return status;
}

static bool predict_for_arrays(model *m, gy_onnx *net, const gy_file *file, const char *path) {
    int64_t count;
    const gy_field *found = gy_file_tensors(file, &count);
    field_list arrays = {0};
    RESERVE(arrays, count + 1);
    for (int64_t i = 0; i < count; i++) PUSH(arrays, found[i]);
    if (count == 1 && !*found->path) {
        if (!gy_onnx_input_at(net, 0) || gy_onnx_input_at(net, 1))
            return fail("%s: has one array without a name; save one for each input in an npz file",
                        path);
        arrays.at->path = gy_onnx_input_at(net, 0)->name;
    }
    return succeeded(m, run_net(m->context, net, arrays));
}

bool predict_with_onnx_file(model *m, const char *path, const char *inputs) {
    if (m->options.keep) return misuse("%s: --keep does not apply to this kind of model", path);
    gy_onnx *net = NULL;
    gy_file *file = NULL;
    bool is_done = model_start(m) && succeeded(m, gy_onnx_read(m->context, path, NULL, &net)) &&
                   succeeded(m, gy_file_read(m->context, inputs, NULL, &file)) &&
                   predict_for_arrays(m, net, file, inputs);
    gy_file_free(file);
    gy_onnx_free(net);
    return is_done;
}

#endif
