/* Describes, runs and exports ONNX files. Their inputs and outputs are tensors of any rank, so they
   are read from NumPy's files and printed as JSON, and not as CSV.

   `predict` takes an npz file with an array for each input, or an npy file if there is only one.
   Floats are rounded to the model's type, and other numbers are converted if they stay the same. It
   prints an object with nested lists for each output, in which "NaN", "Infinity" and "-Infinity"
   are strings.

   `export` writes C for inputs in the shapes of the examples in --like, and in the model's types.
   An input that must be fixed keeps the example's value. --like can be left out if the file
   declares all sizes. */
#include "onnx_file.h"

#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "export_onnx.h"
#include "model/folder.h"
#include "write/results.h"

bool is_onnx_file(const char *path) { return names_onnx(path) && !folder_has(path, "."); }

#ifndef GYRE_WITH_ONNX

bool inspect_onnx_file(model *m, const char *path) {
    (void)m;
    return fail("%s: this gyre was built without ONNX, which needs protobuf-c", path);
}

bool predict_with_onnx_file(model *m, const char *path, const char *inputs) {
    (void)inputs;
    return inspect_onnx_file(m, path);
}

bool export_onnx_file(model *m, const char *path) { return inspect_onnx_file(m, path); }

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

/* ---- Printing outputs */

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

/* ---- Compiling */

typedef LIST(gy_field) field_list;

/* An open model, and the arrays that stand for its inputs. */
typedef struct opened {
    gy_onnx *net;
    gy_file *file;
    field_list arrays;
    gy_program *program;
} opened;

static void close_net(const opened *o) {
    gy_program_free(o->program);
    gy_file_free(o->file);
    gy_onnx_free(o->net);
}

static bool open_net(model *m, const char *path, opened *o) {
    return model_start(m) && succeeded(m, gy_onnx_read(m->context, path, NULL, &o->net));
}

static bool read_arrays(model *m, const char *path, opened *o) {
    if (!succeeded(m, gy_file_read(m->context, path, NULL, &o->file))) return false;
    int64_t count;
    const gy_field *found = gy_file_tensors(o->file, &count);
    for (int64_t i = 0; i < count; i++) PUSH(o->arrays, found[i]);
    if (count != 1 || *found->path) return true;
    if (!gy_onnx_input_at(o->net, 0) || gy_onnx_input_at(o->net, 1))
        return fail("%s: has one array without a name; save one for each input in an npz file",
                    path);
    o->arrays.at->path = gy_onnx_input_at(o->net, 0)->name;
    return true;
}

static const gy_onnx_port *input_named(const gy_onnx *net, const char *name) {
    const gy_onnx_port *p;
    for (int64_t i = 0; (p = gy_onnx_input_at(net, i)) && strcmp(p->name, name) != 0;) i++;
    return p;
}

typedef gy_value (*input_maker)(gy_trace *t, const gy_onnx_port *p, gy_tensor array);

/* Leaves among the arrays those that have become inputs of the program. */
static gy_value trace_net(const model *m, gy_trace *t, opened *o, input_maker make_input) {
    LIST(gy_entry) inputs = {0};
    field_list fixed = {0}, bound = {0};
    for (int64_t i = 0; i < o->arrays.count; i++) {
        gy_field a = o->arrays.at[i];
        const gy_onnx_port *p = input_named(o->net, a.path);
        if (!p || p->must_be_fixed) { /* the library refuses an unknown name */
            PUSH(fixed, a);
        } else {
            PUSH(bound, a);
            PUSH(inputs, (gy_entry){a.path, make_input(t, p, a.tensor)});
        }
    }
    o->arrays = bound;
    return gy_onnx_apply(t, o->net, gy_dict(t, inputs.at, inputs.count),
                         GY_OPTIONS(gy_onnx_apply_options, .fixed = fixed.at,
                                    .fixed_count = fixed.count,
                                    .maximum_trips = m->options.maximum_trips));
}

static bool compile_net(model *m, opened *o, input_maker make_input) {
    gy_trace *t = NULL;
    gy_status status = gy_trace_new(m->context, NULL, &t);
    if (status == GY_OK) status = gy_compile(t, trace_net(m, t, o, make_input), NULL, &o->program);
    gy_trace_free(t);
    return succeeded(m, status);
}

/* ---- Predicting */

/* NumPy saves f64 and i64 unless it is told otherwise. So a float may be rounded to the model's
   type, and any other number may be converted if it stays the same. */
static gy_value converted_input(gy_trace *t, const gy_onnx_port *p, gy_tensor array) {
    gy_value x = gy_input(t, p->name, array.dtype, array.shape, NULL), y = gy_cast(x, p->dtype);
    if (p->dtype != GY_F32 && p->dtype != GY_F64)
        gy_check(
            gy_equal(gy_cast(y, array.dtype), x),
            format("input \"%s\" has a value that is no %s", p->name, gy_dtype_name(p->dtype)));
    return y;
}

static gy_status run_net(const opened *o) {
    gy_run *run = NULL;
    gy_status status = gy_run_new(o->program, &run);
    for (int64_t i = 0; status == GY_OK && i < o->arrays.count; i++)
        status = gy_run_bind(run, o->arrays.at[i].path, o->arrays.at[i].tensor);
    if (status == GY_OK) status = gy_run_call(run);
    if (status == GY_OK) print_outputs(run);
    gy_run_free(run);
    return status;
}

bool predict_with_onnx_file(model *m, const char *path, const char *inputs) {
    if (m->options.keep) return misuse("%s: --keep does not apply to this kind of model", path);
    opened o = {0};
    bool is_done = open_net(m, path, &o) && read_arrays(m, inputs, &o) &&
                   compile_net(m, &o, converted_input) && succeeded(m, run_net(&o));
    close_net(&o);
    return is_done;
}

/* ---- Exporting */

static gy_value input_of_that_shape(gy_trace *t, const gy_onnx_port *p, gy_tensor array) {
    return gy_input(t, p->name, p->dtype, array.shape, NULL);
}

/* Arrays without data, in the shapes that the file declares. */
static bool declare_arrays(const char *path, opened *o) {
    const gy_onnx_port *p;
    for (int64_t i = 0; (p = gy_onnx_input_at(o->net, i)); i++) {
        if (p->must_be_fixed || p->shape.rank == GY_ANY || gy_shape_count(p->shape) < 0)
            return misuse("%s: needs the %s of input %s; give examples by --like inputs.npz", path,
                          p->must_be_fixed ? "value" : "shape", quoted(p->name));
        PUSH(o->arrays, (gy_field){p->name, {p->dtype, p->shape}});
    }
    return true;
}

bool export_onnx_file(model *m, const char *path) {
    const char *out = m->options.out, *like = m->options.like;
    if (names_onnx(out)) return misuse("%s: is ONNX already; --out NAME writes it as C", path);
    opened o = {0};
    bool is_done = open_net(m, path, &o) &&
                   (like ? read_arrays(m, like, &o) : declare_arrays(path, &o)) &&
                   compile_net(m, &o, input_of_that_shape);
    if (is_done && !succeeded(m, gy_program_export(o.program, out))) {
        if (!m->options.maximum_trips && strstr(gy_context_message(m->context), "bound"))
            note("--maximum-trips N gives the model's loops a bound");
        is_done = false;
    }
    if (is_done) note("wrote %s.c and %s.h", out, out);
    close_net(&o);
    return is_done;
}

#endif
