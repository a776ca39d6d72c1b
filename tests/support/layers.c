#include "support/layers.h"

#include "ir/eager.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/tracer.h"

void bind_weight(gy_trace *t, const char *name, gy_value x, gy_shape shape) {
    gy_var *var = gy_parameter(t, name, gy_dtype_of(x), shape, NULL);
    x = gy_ensure_shape(x, shape);
    gy_assign(t, var, x);
    binding *b = binding_of(t, var);
    if (!b) return;
    ir_release(t->g, b->anchor);
    ir_release(t->g, b->read);
    b->anchor = ir_retain(t->g, as_tensor(t, handle_object(t, x)));
    b->read = NULL;
}
