/* Records what an RNN driver promises about the finished rows of a ragged batch, and checks that
   its cell keeps the rows apart, so that finished ones may be skipped. */
#include "trace/ragged.h"

#include "batch/axes.h"
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/loop.h"
#include "trace/tracer.h"

gy_value trace_padded(gy_value x, gy_value active) {
    call c;
    if (!call_tensors(&c, "padded", VALUES(x, active))) return c.failure;
    return dtype_is_float(c.in[0]->type.dtype)
               ? call_result(&c, ir_padded(c.g, c.in[0], c.in[1], 0))
               : x;
}

void trace_promise_lengths(gy_trace *t, gy_value lengths) {
    call c;
    if (!call_on(&c, "lengths", t) || c.g->eager) return;
    ir_control *loop = c.g->region->owner->control;
    loop->lengths = as_tensor(t, handle_object(t, lengths));
    loop->family = loop->index->id;
}

/* The verdict is reached here, on the cell as it was written. The passes may later move the op that
   mixes rows out of the loop, where it would find zeros in place of the finished ones. */
void loop_check_lengths(gy_trace *t, ir_control *loop, const binding_vec *assigned) {
    FOR_EACH (ir_port *, port, loop->ports)
        (*port)->has_rows = port_inner_value(*port)->type.rank > 0;
    arena scratch = {.allocator = &t->context->allocator, .error = &t->g->error};
    axis_classes classes;
    bool skips = !loop->gradient_memory && axes_find(&classes, loop, &scratch) &&
                 axis_class_is_independent(axes_rows(&classes));
    /* The driver masks the state but not variables, so a cell that assigns a tensor to one cannot
       skip rows. */
    FOR_EACH (binding *, b, *assigned) skips = skips && !(*b)->current->type.rank;
    if (!skips) loop->lengths = NULL;
    arena_free(&scratch);
}
