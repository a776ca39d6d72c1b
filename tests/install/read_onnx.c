/* A user of libgyre-onnx, which must find that an empty file is no model. */
#include <gyre/onnx.h>

int main(void) {
    gy_context *context;
    gy_onnx *model;
    if (gy_context_new(NULL, &context) != GY_OK) return 1;
    gy_status status = gy_onnx_parse(context, "", 0, NULL, &model);
    gy_context_free(context);
    return status != GY_BAD_FILE;
}
