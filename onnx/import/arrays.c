/* Makes arrays, and turns them into tensors. */
#include "import/arrays.h"

#include "import/node.h"

static int64_t most_elements(const node *n) { return n->translation->session->maximum_trips; }

gy_value empty_array(const node *n, gy_dtype dtype) {
    gy_switch are_alike = most_elements(n) ? GY_ON : GY_OFF;
    return gy_array(n->t, dtype, 0,
                    GY_OPTIONS(gy_array_options, .dynamic_size = true, .infer_shape = are_alike));
}

gy_value stacked_elements(const node *n, gy_value array) {
    if (!most_elements(n)) return gy_array_stack(array);
    int64_t count = gy_dim_from(gy_array_size(array), most_elements(n));
    return gy_array_gather(array, gy_range(n->t, GY_I64, 0, count));
}

gy_value joined_elements(const node *n, gy_value array) {
    if (!most_elements(n)) return gy_array_concat(array);
    gy_value stack = stacked_elements(n, array);
    gy_shape shape = gy_shape_of(stack), joined = GY_SHAPE(size_product(n, shape, 0, 2));
    for (int64_t i = 2; i < shape.rank; i++) append_size(n, &joined, shape.dims[i]);
    return shape.rank < 2 ? fail_node(n, "scalars have no axis to be joined along")
                          : gy_reshape(stack, joined);
}
