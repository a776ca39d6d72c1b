/* Runs one of the programs from C, for run.py. It answers the requests that worker.py describes,
   except that the first is "load NAME COUNT FOLDER": the inputs are in the files 0.npz, 1.npz and
   so on of that folder. With --list, it prints the names of its programs instead. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "losses.h"
#include "support.h"

enum { MOST_FILES = 8, MOST_CYCLES = 100001, LONGEST_LINE = 4096 };

typedef struct session {
    gy_context *context;
    const program *program;
    gy_file *files[MOST_FILES];
    int64_t file_count;
    gy_run *run;
} session;

static const char *next_word(const char *separators) {
    const char *word = strtok(NULL, separators);
    if (!word) die("the request is incomplete");
    return word;
}

static void load(session *s) {
    const char *name = next_word(" ");
    s->program = programs;
    while (s->program->name && strcmp(s->program->name, name) != 0) s->program++;
    if (!s->program->name) die("there is no program \"%s\"", name);
    s->file_count = parse_count(next_word(" "));
    if (s->file_count > MOST_FILES) die("there can be at most %d files", MOST_FILES);
    const char *folder = next_word("\n");
    for (int i = 0; i < s->file_count; i++) {
        char path[LONGEST_LINE];
        snprintf(path, sizeof path, "%s/%d.npz", folder, i);
        require(s->context, gy_file_read(s->context, path, NULL, &s->files[i]));
    }
    puts("{}");
}

/* The field's shape, left open on the axes where the files differ. */
static gy_shape common_shape(const session *s, const gy_field *field) {
    gy_shape shape = field->tensor.shape;
    for (int64_t i = 0; i < s->file_count; i++) {
        int64_t count;
        const gy_field *fields = gy_file_tensors(s->files[i], &count);
        const gy_tensor *other = gy_field_tensor(fields, count, field->path);
        if (!other) die("not every file has \"%s\"", field->path);
        for (int64_t axis = 0; axis < shape.rank; axis++)
            if (other->shape.dims[axis] != shape.dims[axis]) shape.dims[axis] = GY_ANY;
    }
    return shape;
}

/* The program's outputs are the loss, and then its dense gradient by each parameter. */
static void compile(session *s) {
    gy_trace *t;
    require(s->context, gy_trace_new(s->context, NULL, &t));
    int64_t count;
    const gy_field *fields = gy_file_tensors(s->files[0], &count);
    gy_entry *leaves = allocate(count, sizeof *leaves);
    for (int64_t i = 0; i < count; i++) {
        const gy_field *f = &fields[i];
        gy_value input = gy_input(t, f->path, f->tensor.dtype, common_shape(s, f), NULL);
        leaves[i] = (gy_entry){f->path, input};
    }
    gy_value inputs = gy_nest(t, leaves, count), params = gy_get(inputs, "params");
    gy_value *outputs = allocate(count + 1, sizeof *outputs);
    outputs[0] = s->program->loss(t, params, gy_get(inputs, "data"));
    gy_value gradients = gy_grad(outputs[0], params, NULL);
    int64_t gradient_count = gy_length(gradients);
    for (int64_t i = 0; i < gradient_count; i++) outputs[i + 1] = gy_to_dense(gy_at(gradients, i));
    gy_program *compiled;
    require(s->context, gy_compile(t, gy_tuple(t, outputs, gradient_count + 1), NULL, &compiled));
    require(s->context, gy_run_new(compiled, &s->run));
    gy_program_free(compiled);
    gy_trace_free(t);
    free(outputs);
    free(leaves);
}

/* Makes a call on the inputs of each file. */
static void cycle(session *s) {
    for (int64_t i = 0; i < s->file_count; i++) {
        int64_t count;
        const gy_field *fields = gy_file_tensors(s->files[i], &count);
        for (int64_t k = 0; k < count; k++)
            require(s->context, gy_run_bind(s->run, fields[k].path, fields[k].tensor));
        require(s->context, gy_run_call(s->run));
    }
}

static double element(gy_tensor x, int64_t i) {
    return x.dtype == GY_F64 ? ((const double *)x.data)[i] : ((const float *)x.data)[i];
}

static void start(session *s) {
    double began = seconds();
    compile(s);
    cycle(s);
    double first = seconds() - began, squares = 0;
    int64_t count;
    const gy_field *outputs = gy_run_outputs(s->run, &count);
    for (int64_t k = 1; k < count; k++)
        for (int64_t i = gy_shape_count(outputs[k].tensor.shape) - 1; i >= 0; i--)
            squares += pow(element(outputs[k].tensor, i), 2);
    printf("{\"first_ms\": %g, \"value\": %.17g, \"norm\": %.17g}\n", first * 1e3,
           element(outputs[0].tensor, 0), sqrt(squares));
}

static void time_round(session *s) {
    double *times = allocate(MOST_CYCLES, sizeof *times);
    double now = seconds(), end = now + strtod(next_word("\n"), NULL);
    int count = 0;
    while (count < 3 || count % 2 == 0 || (now < end && count < MOST_CYCLES)) {
        double began = now;
        cycle(s);
        now = seconds();
        times[count++] = now - began;
    }
    printf("{\"us\": %g}\n", median(times, count) * 1e6 / (double)s->file_count);
    free(times);
}

int main(int argc, char **argv) {
    if (argc > 1) {
        if (strcmp(argv[1], "--list") != 0) die("this is run by bench/programs/run.py");
        for (const program *p = programs; p->name; p++) puts(p->name);
        return 0;
    }
    session s = {.context = open_context(NULL)};
    for (char line[LONGEST_LINE]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        const char *request = strtok(line, " \n");
        if (!request) continue;
        if (strcmp(request, "load") == 0 && !s.program)
            load(&s);
        else if (strcmp(request, "start") == 0 && s.program && !s.run)
            start(&s);
        else if (strcmp(request, "round") == 0 && s.run)
            time_round(&s);
        else
            die("the request \"%s\" is unknown, or out of order", request);
    }
    gy_run_free(s.run);
    for (int64_t i = 0; i < s.file_count; i++) gy_file_free(s.files[i]);
    gy_context_free(s.context);
    return 0;
}
