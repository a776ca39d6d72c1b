/* A small LSTM that keeps its state from call to call, as an audio effect would, against the same
   in plain C. A time is the least of many turns, and includes binding the input and copying the
   result. Given a compiler's command, it times the exported code against the library instead. */
#include "stream.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support.h"

enum { SAMPLES = 4096, TURNS = 100 };

/* It also exports the program, unless `path` is NULL. */
static gy_run *prepare(gy_context *context, int64_t units, int64_t block, const char *path) {
    gy_trace *t;
    require(context, gy_trace_new(context, NULL, &t));
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(1, block, 1), NULL);
    gy_value ends = gy_dynamic_rnn(t, gy_lstm_cell(t, "lstm", units, NULL), x, GY_NONE,
                                   GY_OPTIONS(gy_rnn_options, .keep_state = "state"));
    gy_program *program;
    gy_run *run;
    require(context, gy_compile(t, gy_dense(gy_at(ends, 0), "out", 1, NULL), NULL, &program));
    if (path) require(context, gy_program_export(program, path));
    require(context, gy_run_new(program, &run));
    require(context, gy_run_reserve(run));
    gy_program_free(program);
    gy_trace_free(t);
    return run;
}

static void run_blocks(gy_context *context, gy_run *run, int64_t block, float *x, float *y) {
    for (int64_t i = 0; i < SAMPLES; i += block) {
        gy_tensor out = {0};
        if (gy_run_bind(run, "x", (gy_tensor){GY_F32, GY_SHAPE(1, block, 1), x + i}) ||
            gy_run_call(run) || gy_run_output(run, "", &out))
            die("%s", gy_context_message(context));
        memcpy(y + i, out.data, (size_t)block * sizeof *y);
    }
}

static void copy_weight(gy_context *context, const char *name, void *to, size_t bytes) {
    memcpy(to, gy_var_get(gy_var_find(context, name)).data, bytes);
}

static void assert_alike(const float *ours, const float *theirs) {
    for (int i = 0; i < SAMPLES; i++)
        if (!(fabsf(ours[i] - theirs[i]) < 1e-4F)) die("the two differ at sample %d", i);
}

static void compare(int64_t block, float *x) {
    static float ours[SAMPLES], theirs[SAMPLES];
    gy_context *context = open_context(GY_OPTIONS(gy_context_options, .threads = 1));
    gy_run *run = prepare(context, UNITS, block, NULL);
    plain_lstm plain = {0};
    copy_weight(context, "lstm/kernel", plain.kernel, sizeof plain.kernel);
    copy_weight(context, "lstm/recurrent_kernel", plain.recurrent_kernel,
                sizeof plain.recurrent_kernel);
    copy_weight(context, "lstm/bias", plain.bias, sizeof plain.bias);
    copy_weight(context, "out/kernel", plain.out_kernel, sizeof plain.out_kernel);
    copy_weight(context, "out/bias", &plain.out_bias, sizeof plain.out_bias);

    double library = INFINITY, by_hand = INFINITY;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds();
        run_blocks(context, run, block, x, ours);
        double middle = seconds();
        plain_lstm_run(&plain, SAMPLES, x, theirs);
        library = fmin(library, middle - start);
        by_hand = fmin(by_hand, seconds() - middle);
    }
    assert_alike(ours, theirs);
    printf("{\"block\": %d, \"ns_per_sample\": %.0f, \"time_ratio\": %.2f}\n", (int)block,
           library / SAMPLES * 1e9, library / by_hand);
    gy_run_free(run);
    gy_context_free(context);
}

/* ---- Exported code */

typedef int (*exported_fn)(void *state, float *const *x, const float **y, void *memory, size_t size,
                           const char **cause);

/* Builds amp.c in the current folder, and deletes all that it has made there. */
static void *load_export(const char *compiler) {
    char command[1024];
    (void)snprintf(command, sizeof command, "%s -fPIC -shared amp.c -o amp.so -lm", compiler);
    void *library =
        system(command) ? NULL : dlopen("./amp.so", RTLD_NOW); /* NOLINT(cert-env33-c) */
    (void)unlink("amp.c"), (void)unlink("amp.h"), (void)unlink("amp.so");
    if (!library) die("%s failed", command);
    return library;
}

static void compare_export(const char *compiler, int64_t units, float *x) {
    enum { BLOCK = 64 };
    static float ours[SAMPLES], theirs[SAMPLES], state[1 << 14], memory[1 << 16];
    gy_context *context = open_context(GY_OPTIONS(gy_context_options, .threads = 1));
    gy_run *run = prepare(context, units, BLOCK, "amp");
    void *library = load_export(compiler);
    const gy_layout *layout = dlsym(library, "amp_layout");
    const gy_member *last = &layout->members[layout->count - 1];
    memcpy(state, dlsym(library, "amp_initial"), last->offset + last->size);
    exported_fn call;
    *(void **)&call = dlsym(library, "amp_run");

    double in_library = INFINITY, exported = INFINITY;
    for (int turn = 0; turn < TURNS; turn++) {
        double start = seconds();
        run_blocks(context, run, BLOCK, x, ours);
        double middle = seconds();
        for (int i = 0; i < SAMPLES; i += BLOCK) {
            const float *y;
            if (call(state, &(float *){x + i}, &y, memory, sizeof memory, NULL)) die("it failed");
            memcpy(theirs + i, y, BLOCK * sizeof *y);
        }
        in_library = fmin(in_library, middle - start);
        exported = fmin(exported, seconds() - middle);
    }
    assert_alike(ours, theirs);
    printf("{\"units\": %d, \"exported_ns_per_sample\": %.0f, \"time_ratio\": %.2f}\n", (int)units,
           exported / SAMPLES * 1e9, exported / in_library);
    dlclose(library);
    gy_run_free(run);
    gy_context_free(context);
}

int main(int argc, char **argv) {
    float *x = uniform(1, SAMPLES);
    if (argc > 1) {
        char folder[] = "/tmp/gyre-stream-XXXXXX";
        if (!mkdtemp(folder) || chdir(folder) != 0) die("cannot make %s", folder);
        compare_export(argv[1], 16, x);
        compare_export(argv[1], 40, x);
        (void)rmdir(folder);
    } else {
        compare(64, x);
        compare(1, x);
    }
    free(x);
    return 0;
}
