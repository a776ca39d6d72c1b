/* The driver is written from the exported header alone, as a user would write it. */
#include "support/exported.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/folder.h"

enum { MOST_MEMORY = 1 << 26, MOST_OUTPUTS = 1024 };

struct exported_program {
    size_t memory_size, stack_size;
    int (*drive)(const gy_tensor *in, gy_field *out, int64_t *count, void *memory, size_t size,
                 const char **cause);
    void *(*variable)(const char *name);
};

/* A line such as `const float *w; / * "w": f32[2,?] * /`. */
typedef struct declared {
    char name[128], path[512], dtype[8], dims[256];
    bool open;
} declared;

static bool read_member(const char *line, declared *d) {
    const char *end = strstr(line, "; /* \""), *start = end;
    if (!end || end > strchr(line, '\n')) return false;
    while (!strchr(" *", start[-1])) start--;
    *d = (declared){.open = strncmp(line, "    struct", 10) == 0};
    assert_int_equal(sscanf(start, "%127[^[;]", d->name), 1);
    const char *path = end + strlen("; /* \""), *type = strstr(path, "\": ");
    memcpy(d->path, path, (size_t)(type - path));
    assert_true(sscanf(type, "\": %7[^[][%255[^]]", d->dtype, d->dims) >= 1);
    for (char *c = d->dtype; *c; c++) *c = (char)(*c >= 'a' ? *c - 'a' + 'A' : *c);
    return true;
}

static int rank_of(const declared *d) {
    int rank = *d->dims != 0;
    for (const char *c = d->dims; *c; c++) rank += *c == ',';
    return rank;
}

static void write_variable(FILE *f, const declared *d, int number) {
    (void)number;
    (void)fprintf(f, "if (!strcmp(name, \"%s\")) return &state.%s;\n", d->path, d->name);
}

static void write_input(FILE *f, const declared *d, int number) {
    if (d->open)
        (void)fprintf(
            f,
            "in.%s.data = x[%d].data; memcpy(in.%s.shape, x[%d].shape.dims, sizeof in.%s.shape);\n",
            d->name, number, d->name, number, d->name);
    else if (rank_of(d))
        (void)fprintf(f, "in.%s = x[%d].data;\n", d->name, number);
    else
        (void)fprintf(f, "memcpy(&in.%s, x[%d].data, sizeof in.%s);\n", d->name, number, d->name);
}

static void write_output(FILE *f, const declared *d, int number) {
    int rank = rank_of(d);
    (void)fprintf(f,
                  "y[(*count)++] = (gy_field){\"%s\", {GY_%s, {%d, {%s}}, (void *)%sout.%s%s}};\n",
                  d->path, d->dtype, rank, rank && !d->open ? d->dims : "0", rank ? "" : "&",
                  d->name, d->open ? ".data" : "");
    if (d->open)
        (void)fprintf(f, "memcpy(y[%d].tensor.shape.dims, out.%s.shape, sizeof out.%s.shape);\n",
                      number, d->name, d->name);
}

static void write_members(FILE *f, const char *header, const char *opening,
                          void (*write_one)(FILE *, const declared *, int)) {
    declared d;
    const char *line = strchr(strstr(header, opening), '\n') + 1;
    for (int number = 0; read_member(line, &d); line = strchr(line, '\n') + 1)
        write_one(f, &d, number++);
}

static void write_driver(const char *path, const char *header) {
    FILE *f = fopen(path, "w");
    assert_non_null(f);
    (void)fputs("#include <string.h>\n#include <gyre/base.h>\n#include \"tried.h\"\n"
                "static tried_state state;\n"
                "__attribute__((constructor)) static void start(void) { state = tried_initial; }\n"
                "void *variable(const char *name) {\n(void)name;\n",
                f);
    write_members(f, header, "struct tried_state {", write_variable);
    (void)fputs(
        "return NULL;\n}\n"
        "int drive(const gy_tensor *x, gy_field *y, int64_t *count, void *memory, size_t size, "
        "const char **cause) {\n"
        "static tried_inputs in;\nstatic tried_outputs out;\n(void)x, (void)y, (void)count;\n",
        f);
    write_members(f, header, "struct tried_inputs {", write_input);
    (void)fputs("int status = tried_run(&state, &in, &out, memory, size, cause);\nif (status) "
                "return status;\n",
                f);
    write_members(f, header, "struct tried_outputs {", write_output);
    (void)fputs("return 0;\n}\n", f);
    assert_int_equal(fclose(f), 0);
}

static void build(const char *folder) {
#if defined(__SANITIZE_ADDRESS__)
    const char *flags = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all";
#else
    const char *flags = "-O2";
#endif
    char command[4096];
    (void)snprintf(command, sizeof command,
                   "cd '%s' && ${CC:-cc} -std=c11 -Wall -Wextra -pedantic -Werror -fPIC -shared %s "
                   "-I '%s' driver.c tried.c -o tried.so -lm",
                   folder, flags, GYRE_INCLUDE);
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
}

exported_program *export_and_load(const gy_program *program) {
    const char *folder = temporary_folder();
    if (gy_program_export(program, path_in(folder, "tried")) != GY_OK) return NULL;
    const char *header = (const char *)read_file(path_in(folder, "tried.h")).bytes;
    exported_program *x = lasting_memory(sizeof *x);
    x->memory_size = strtoull(strstr(header, "_MEMORY_SIZE ") + strlen("_MEMORY_SIZE "), NULL, 10);
    x->stack_size = strtoull(strstr(header, "_STACK_SIZE ") + strlen("_STACK_SIZE "), NULL, 10);
    if (x->memory_size > MOST_MEMORY) return NULL;
    write_driver(path_in(folder, "driver.c"), header);
    build(folder);
    void *library = dlopen(path_in(folder, "tried.so"), RTLD_LAZY | RTLD_LOCAL);
    assert_non_null(library);
    *(void **)&x->drive = dlsym(library, "drive");
    *(void **)&x->variable = dlsym(library, "variable");
    return x;
}

typedef struct driven {
    const exported_program *x;
    const gy_tensor *inputs;
    char *memory;
    outcome *o;
    uintptr_t top; /* of the stack, before the call */
} driven;

static void *drive(void *user) {
    driven *d = user;
    d->top = (uintptr_t)__builtin_frame_address(0);
    d->o->status = (gy_status)d->x->drive(d->inputs, (gy_field *)d->o->outputs, &d->o->output_count,
                                          d->memory, d->x->memory_size, &d->o->message);
    return NULL;
}

/* On a thread whose stack has been painted, so as to see how far down the call has written. */
static void drive_within_stack(driven d) {
#if defined(GYRE_SANITIZE)
    drive(&d); /* a sanitizer's frames are many times as large */
#else
    enum { STACK_BYTES = 1 << 20, PAINT = 0xA5 };
    unsigned char *stack = aligned_alloc(4096, STACK_BYTES), *lowest = stack;
    assert_non_null(stack);
    memset(stack, PAINT, STACK_BYTES);
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, STACK_BYTES), 0);
    assert_int_equal(pthread_create(&thread, &attributes, drive, &d), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    while (*lowest == PAINT) lowest++;
    uintptr_t used = d.top - (uintptr_t)lowest;
    free(stack);
    assert_true(used <= d.x->stack_size);
#endif
}

outcome exported_call(exported_program *x, gy_context *context, const gy_tensor *inputs) {
    char *memory = malloc(x->memory_size + 1);
    assert_non_null(memory);
    memset(memory, 0xFF, x->memory_size + 1);
    gy_field *fields = lasting_memory(MOST_OUTPUTS * sizeof *fields);
    outcome o = {.message = "", .outputs = fields};
    drive_within_stack((driven){x, inputs, memory + 1, &o});
    for (int64_t i = 0; i < o.output_count; i++) fields[i].tensor = copy_tensor(fields[i].tensor);
    free(memory);
    for (int64_t i = 0; gy_var_at(context, i); i++) {
        gy_var *var = gy_var_at(context, i);
        gy_tensor value = gy_var_get(var);
        value.data = x->variable(gy_var_name(var));
        if (value.data) assert_int_equal(gy_var_set(var, value), GY_OK);
    }
    return o;
}
