/* write_summaries FOLDER: writes summaries from the host into FOLDER/host, and from a run that dies
   and resumes into FOLDER/run. On failure, prints the message and exits with 1. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "gyre/gyre.h"

static gy_tensor text(const char *bytes) {
    return (gy_tensor){GY_U8, GY_SHAPE((int64_t)strlen(bytes)), (void *)bytes};
}

static gy_status write_from_host(gy_context *context, const char *folder) {
    static float squares[100];
    static char long_text[4001];
    for (int i = 0; i < 100; i++) squares[i] = (float)(i * i);
    memset(long_text, '\n', sizeof long_text - 1);
    long_text[0] = long_text[sizeof long_text - 2] = 'x';
    const struct {
        gy_summary_kind kind;
        const char *tag;
        int64_t step;
        gy_tensor x;
    } events[] = {
        {GY_SUMMARY_SCALAR, "größe/x", 0, {GY_F64, .data = (double[]){0.25}}},
        {GY_SUMMARY_SCALAR, "größe/x", 300, {GY_I32, GY_SHAPE(1, 1), (int32_t[]){-7}}},
        {GY_SUMMARY_SCALAR, "größe/x", INT64_C(1) << 40, {GY_F32, .data = (float[]){NAN}}},
        {GY_SUMMARY_HISTOGRAM, "squares", 1, {GY_F32, GY_SHAPE(10, 10), squares}},
        {GY_SUMMARY_HISTOGRAM, "same", 1, {GY_F64, GY_SHAPE(4), (double[]){3, NAN, 3, -INFINITY}}},
        {GY_SUMMARY_HISTOGRAM,
         "wide",
         1,
         {GY_F64, GY_SHAPE(3), (double[]){-DBL_MAX, 1e307, DBL_MAX}}},
        {GY_SUMMARY_HISTOGRAM, "empty", 1, {GY_F32, GY_SHAPE(0), NULL}},
        {GY_SUMMARY_TEXT, "text", 1, text("# *é* <b>\r\n\n![a](b.png)\r```\xff")},
        {GY_SUMMARY_TEXT, "text", 2, text(long_text)},
        {GY_SUMMARY_TEXT, "text", 3, text("")},
    };
    gy_summary_writer *writer;
    gy_status s = gy_summary_writer_new(context, folder, &writer);
    for (size_t i = 0; s == GY_OK && i < sizeof events / sizeof events[0]; i++)
        s = gy_summary_write(writer, events[i].kind, events[i].tag, events[i].step, events[i].x);
    gy_summary_writer_free(writer);
    return s;
}

static gy_value step(gy_trace *t, gy_value batch, void *offset) {
    (void)batch;
    gy_value now = gy_read(t, gy_global_step(gy_trace_context(t)));
    gy_summary(GY_SUMMARY_HISTOGRAM, "range", gy_range(t, GY_F32, 0, gy_dim_from(now, GY_ANY)));
    gy_summary(GY_SUMMARY_TEXT, "sample", gy_constant(t, text("hello")));
    return gy_add(now, gy_int(t, *(const int *)offset));
}

/* Saves at steps 2 and 6, and not at the end. */
static gy_status train(gy_context *context, const char *folder, int64_t last_step, int offset) {
    gy_trainer *trainer;
    gy_controller *controller = NULL;
    gy_status s = gy_trainer_new(context, NULL, step, &offset, NULL, &trainer);
    if (s == GY_OK)
        s = gy_controller_new(context, trainer, NULL,
                              GY_OPTIONS(gy_controller_options, .iterations_per_loop = {2},
                                         .checkpoint_dir = folder, .checkpoint_interval = 4,
                                         .summary_dir = folder, .summary_interval = 4),
                              &controller);
    if (s == GY_OK)
        s = gy_controller_train(
            controller, last_step,
            GY_OPTIONS(gy_controller_train_options, .checkpoint_at_completion = GY_OFF));
    gy_controller_free(controller);
    gy_trainer_free(trainer);
    return s;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    char host[4096], run[4096];
    (void)snprintf(host, sizeof host, "%s/host", argv[1]);
    (void)snprintf(run, sizeof run, "%s/run", argv[1]);
    gy_context *context;
    gy_status status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context);
    if (status == GY_OK) status = write_from_host(context, host);
    if (status == GY_OK) status = train(context, run, 9, 0);
    if (status == GY_OK) status = train(context, run, 10, 100);
    if (status != GY_OK) printf("%s\n", gy_context_message(context));
    gy_context_free(context);
    return status != GY_OK;
}
