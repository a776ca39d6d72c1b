#include "train/finite_weights.h"

#include <string.h>

#include "base/context.h"
#include "base/non_finite.h"
#include "train/selection.h"
#include "train/status.h"

static unsigned suspect_kinds(const gy_tensor *x, const gy_var *var) {
    unsigned kinds = non_finite_kinds(x);
    if (var->frozen && var->role != ROLE_STATE) kinds &= HAS_NAN;
    return kinds & ~var->first_kinds;
}

static bool refuse(const char *name, unsigned kinds, error *e) {
    return error_set(e, GY_CHECK_FAILED,
                     "\"%s\" has become %s, so the variables are not saved, and earlier "
                     "checkpoints stay; if that is meant, %s",
                     name, kinds & HAS_NAN ? "NaN" : "infinite",
                     kinds & HAS_NAN ? "let it start as NaN" : "let it start so, or freeze it");
}

static const gy_checkpoint_options everything = {sizeof everything};

bool finite_allow(allowances *meant, gy_context *context, arena *a) {
    arena scratch = {a->allocator, a->error};
    selection s;
    selection_take(&s, context, &everything, NULL, &scratch);
    FOR_EACH (const selected, item, s.variables) {
        gy_tensor value = variable_value(item->var, a->error);
        allowance found = {.kinds = non_finite_kinds(&value)};
        if (!found.kinds) continue;
        found.name = arena_string(a, item->var->name);
        if (!found.name || !VEC_PUSH(a, *meant, found)) break;
    }
    selection_free(&s);
    arena_free(&scratch);
    return a->error->status == GY_OK;
}

bool finite_check(const allowances *meant, gy_context *context, error *e) {
    arena scratch = {&context->allocator, e};
    selection s;
    selection_take(&s, context, &everything, NULL, &scratch);
    FOR_EACH (const selected, item, s.variables) {
        const gy_var *var = item->var;
        gy_tensor value = variable_value(var, e);
        unsigned kinds = suspect_kinds(&value, var);
        FOR_EACH (const allowance, allowed, *meant)
            if (kinds && strcmp(allowed->name, var->name) == 0) kinds &= ~allowed->kinds;
        if (kinds) refuse(var->name, kinds, e);
    }
    selection_free(&s);
    arena_free(&scratch);
    return e->status == GY_OK;
}

static void compare(const gy_checkpoint *c, const gy_checkpoint *old, const selection *s,
                    error *e) {
    int64_t count, old_count;
    const gy_field *tensors = gy_checkpoint_tensors(c, &count);
    const gy_field *old_tensors = gy_checkpoint_tensors(old, &old_count);
    for (int64_t i = 0; i < count; i++) {
        const char *name = tensors[i].path;
        const gy_tensor *x = &tensors[i].tensor;
        const selected *item = selection_find(s, name);
        unsigned kinds = item ? suspect_kinds(x, item->var) : non_finite_kinds(x);
        const gy_tensor *before = kinds ? gy_field_tensor(old_tensors, old_count, name) : NULL;
        kinds &= before ? ~non_finite_kinds(before) : HAS_NAN;
        if (kinds) refuse(name, kinds, e);
    }
}

static bool is_all_finite(const gy_checkpoint *c) {
    int64_t count;
    const gy_field *tensors = gy_checkpoint_tensors(c, &count);
    for (int64_t i = 0; i < count; i++)
        if (non_finite_kinds(&tensors[i].tensor)) return false;
    return true;
}

bool finite_check_successor(const gy_checkpoint *c, gy_context *context, const char *path,
                            error *e) {
    if (is_all_finite(c)) return true;
    gy_checkpoint *old;
    gy_status status = gy_checkpoint_read(context, path, &old);
    /* Where there is no checkpoint to be read, there is none to be lost. */
    if (status != GY_OK) return status != GY_OUT_OF_MEMORY || call_succeeded(context, status, e);
    arena scratch = {&context->allocator, e};
    selection s;
    if (selection_take(&s, context, &everything, NULL, &scratch)) compare(c, old, &s, e);
    selection_free(&s);
    arena_free(&scratch);
    gy_checkpoint_free(old);
    if (e->status != GY_OK) error_prepend(e, path);
    return e->status == GY_OK;
}
