/* The state of an exported program, to and from a checkpoint. */
#include <string.h>

#include "base/context.h"
#include "gyre/checkpoint.h"
#include "gyre/layout.h"
#include "gyre/variable.h"

static gy_tensor tensor_of(const gy_member *m, const void *state) {
    gy_tensor x = {(gy_dtype)m->dtype, {m->rank}, (char *)state + m->offset};
    for (int i = 0; i < m->rank; i++) x.shape.dims[i] = m->dims[i];
    return x;
}

static gy_status save_through(gy_context *own, const gy_layout *layout, const void *state,
                              const char *path) {
    gy_status status = GY_OK;
    for (const gy_member *m = layout->members; !status && m < layout->members + layout->count;
         m++) {
        if (m->role == GY_MEMBER_SETTING) continue;
        gy_tensor x = tensor_of(m, state);
        gy_var *var = gy_var_find(own, m->name);
        if (!var) status = gy_var_create(own, m->name, x.dtype, x.shape, NULL, &var);
        if (!status) status = gy_var_set(var, x);
    }
    gy_checkpoint *checkpoint = NULL;
    if (!status) status = gy_checkpoint_new(own, NULL, &checkpoint);
    if (!status) status = gy_checkpoint_write(checkpoint, path);
    gy_checkpoint_free(checkpoint);
    return status;
}

gy_status gy_exported_state_save(gy_context *context, const gy_layout *layout, const void *state,
                                 const char *path) {
    error e = {0};
    if (!context_check(context, &e)) return context_report(context, &e);
    if (!layout || !state)
        return context_fail(context, GY_INVALID, "exported_state_save: an argument is NULL");
    gy_context *own = NULL;
    gy_status status =
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .seed = layout->seed,
                                  .allocator = &context->allocator, .device = "cpu"),
                       &own);
    if (!status) status = save_through(own, layout, state, path);
    if (status) context_fail(context, status, "exported_state_save: %s", gy_context_message(own));
    gy_context_free(own);
    return status;
}

/* NULL if the checkpoint has no such tensor that fits. */
static const void *stored_for(const gy_checkpoint *checkpoint, const gy_member *m) {
    int64_t count;
    const gy_field *fields = gy_checkpoint_tensors(checkpoint, &count);
    for (const gy_field *f = fields; m->role != GY_MEMBER_SETTING && f < fields + count; f++) {
        const gy_shape *shape = &f->tensor.shape;
        if (strcmp(f->path, m->name) == 0 && f->tensor.dtype == m->dtype &&
            shape->rank == m->rank &&
            (!m->rank || memcmp(shape->dims, m->dims, m->rank * sizeof *m->dims) == 0))
            return f->tensor.data ? f->tensor.data : "";
    }
    return NULL;
}

gy_status gy_exported_state_load(gy_context *context, const gy_layout *layout, void *state,
                                 const char *path) {
    if (!context || !layout || !state)
        return context_fail(context, GY_INVALID, "exported_state_load: an argument is NULL");
    gy_checkpoint *checkpoint;
    gy_status status = gy_checkpoint_read(context, path, &checkpoint);
    if (status) return status;
    const gy_member *end = layout->members + layout->count;
    for (const gy_member *m = layout->members; !status && m < end; m++)
        if (m->role == GY_MEMBER_SHARED && !stored_for(checkpoint, m))
            status = context_fail(
                context, GY_INVALID,
                "exported_state_load: %s lacks \"%s\", or has it in another type or shape", path,
                m->name);
    for (const gy_member *m = layout->members; !status && m < end; m++) {
        const void *stored = stored_for(checkpoint, m);
        if (stored) memcpy((char *)state + m->offset, stored, m->size);
    }
    gy_checkpoint_free(checkpoint);
    return status;
}
