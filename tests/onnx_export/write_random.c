/* write_random SEED PATH: exports a generated program of tests/random to PATH, and prints as JSON
   the inputs of a few calls, with the results and variables that eager evaluation gives. The seed
   also chooses open or fixed sizes, the passes, and a transform. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "gyre/onnx_export.h"
#include "random/session.h"

/* Only an open program gets the last, which has other sizes. */
enum { CALLS = 3 };

static void print_fields(const gy_field *fields, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        gy_tensor x = fields[i].tensor;
        printf("%s[\"%s\", \"%s\", [", i ? ", " : "", fields[i].path, gy_dtype_name(x.dtype));
        for (int64_t axis = 0; axis < x.shape.rank; axis++)
            printf("%s%" PRId64, axis ? ", " : "", x.shape.dims[axis]);
        printf("], \"");
        for (int64_t k = 0; k < gy_shape_count(x.shape) * gy_dtype_size(x.dtype); k++)
            printf("%02x", ((const uint8_t *)x.data)[k]);
        printf("\"]");
    }
}

static void print_call(const program *p, const arguments *a, outcome o) {
    gy_field inputs[MAX_SOURCES];
    int count = 0;
    for (int i = 0; i < p->source_count; i++)
        if (!p->sources[i].is_variable) inputs[count++] = (gy_field){p->sources[i].name, a->at[i]};
    printf("[[");
    print_fields(inputs, count);
    printf("], [");
    print_fields(o.outputs, o.output_count);
    printf("], [");
    print_fields(o.variables, o.variable_count);
    printf("]]\n");
}

static int fail_with(const char *message) {
    (void)fprintf(stderr, "%s\n", message);
    return EXIT_FAILURE;
}

int main(int argc, char **argv) {
    if (argc != 3) return fail_with("usage: write_random SEED PATH");
    program *p = generate_program(strtoull(argv[1], NULL, 10));
    uint64_t random = ~p->seed, bits = next_random(&random), sizes = next_random(&random);
    p->transform = bits & 16 ? AS_WRITTEN : (transform)(bits >> 8 & 3);
    p->has_gradient = p->has_gradient || p->transform == FORWARD_MODE;
    setting how = {.open = bits & 1, .skip_passes = bits & 6 ? "" : "all", .interpreted = true};

    const arguments *a = random_arguments(p, sizes, next_random(&random));
    session *compiled = session_new(p, how, a),
            *eager = session_new(p, (setting){.eager = true}, a);
    if (!compiled->run || gy_program_export_onnx(compiled->running, argv[2], NULL) != GY_OK)
        return fail_with(gy_context_message(compiled->context));
    for (int call = 1; call <= CALLS - !how.open; call++) {
        outcome o = session_call(eager, a);
        if (o.status != GY_OK) return fail_with(o.message);
        print_call(p, a, o);
        a = random_arguments(p, sizes + (call == CALLS - 1), next_random(&random));
    }
    return session_free(compiled) && session_free(eager) ? EXIT_SUCCESS : fail_with("it leaks");
}
