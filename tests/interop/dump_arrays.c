/* dump_arrays FILE [NAME...]: prints a line for each array that Gyre reads, with tabs between its
   name, type, sizes and bytes in hex. On failure, prints the message and exits with 1. */
#include <inttypes.h>
#include <stdio.h>

#include "gyre/gyre.h"

static void print_array(const gy_field *array) {
    const gy_tensor *x = &array->tensor;
    printf("%s\t%s\t", array->path, gy_dtype_name(x->dtype));
    for (int64_t axis = 0; axis < x->shape.rank; axis++)
        printf("%" PRId64 " ", x->shape.dims[axis]);
    putchar('\t');
    for (int64_t i = 0; i < gy_shape_count(x->shape) * gy_dtype_size(x->dtype); i++) {
        uint8_t byte = ((const uint8_t *)x->data)[i];
        putchar("0123456789abcdef"[byte >> 4]);
        putchar("0123456789abcdef"[byte & 15]);
    }
    putchar('\n');
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    gy_context *context;
    gy_file *file = NULL;
    gy_status status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context);
    gy_file_options options = {sizeof options, (const char *const *)argv + 2, argc - 2};
    if (status == GY_OK) status = gy_file_read(context, argv[1], &options, &file);
    if (status != GY_OK) printf("%s\n", gy_context_message(context));

    int64_t count;
    const gy_field *arrays = gy_file_tensors(file, &count);
    for (int64_t i = 0; i < count; i++) print_array(&arrays[i]);
    gy_file_free(file);
    gy_context_free(context);
    return status != GY_OK;
}
