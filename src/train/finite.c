#include "train/finite.h"

#include <math.h>
#include <string.h>

#include "base/context.h"
#include "data/tensor.h"
#include "train/selection.h"
#include "train/status.h"

/* It has no branch, so that the compiler can use vectors on the common case. */
static bool is_finite(const gy_tensor *x, int64_t count) {
    int all = 1;
    for (int64_t i = 0; x->dtype == GY_F32 && i < count; i++)
        all &= fabsf(((const float *)x->data)[i]) < INFINITY;
    for (int64_t i = 0; x->dtype == GY_F64 && i < count; i++)
        all &= fabs(((const double *)x->data)[i]) < INFINITY;
    return all;
}

static unsigned kinds_in(const gy_tensor *x) {
    int64_t count = gy_shape_count(x->shape);
    if (is_finite(x, count)) return 0;
    unsigned kinds = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = tensor_element(x, i);
        if (isnan(value)) kinds |= HAS_NAN;
        if (isinf(value)) kinds |= value > 0 ? HAS_PLUS_INFINITY : HAS_MINUS_INFINITY;
    }
    return kinds;
}

/* `var` is NULL for a tensor that has none. */
static unsigned suspect_kinds(const gy_tensor *x, const gy_var *var) {
    return kinds_in(x) & (gy_var_is_frozen(var) ? HAS_NAN : HAS_NAN | HAS_INFINITY);
}

static bool refuse(const char *name, unsigned kinds, error *e) {
    return error_set(e, GY_CHECK_FAILED,
                     "\"%s\" has become %s, so the variables are not saved, and earlier "
                     "checkpoints stay; if that is meant, %s",
                     name, kinds & HAS_NAN ? "NaN" : "infinite",
                     kinds & HAS_NAN ? "let it start as NaN" : "freeze it");
}

static const gy_checkpoint_options everything = {sizeof everything};

bool finite_allow(allowances *meant, gy_context *context, unsigned kinds, arena *a) {
    arena scratch = {a->allocator, a->error};
    selection s;
    selection_take(&s, context, &everything, NULL, &scratch);
    FOR_EACH (const selected, item, s.variables) {
        allowance found = {.kinds = kinds_in(&item->var->tensor) & kinds};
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
        unsigned kinds = suspect_kinds(&var->tensor, var);
        FOR_EACH (const allowance, allowed, *meant)
            if (kinds && strcmp(allowed->name, var->name) == 0) kinds &= ~allowed->kinds;
        if (kinds) refuse(var->name, kinds, e);
    }
    selection_free(&s);
    arena_free(&scratch);
    return e->status == GY_OK;
}

bool finite_check_successor(const gy_checkpoint *c, gy_context *context, const char *path,
                            error *e) {
    int64_t count, old_count;
    const gy_field *tensors = gy_checkpoint_tensors(c, &count);
    gy_checkpoint *old = NULL;
    for (int64_t i = 0; i < count && e->status == GY_OK; i++) {
        const char *name = tensors[i].path;
        unsigned kinds = suspect_kinds(&tensors[i].tensor, gy_var_find(context, name));
        if (!kinds) continue;
        gy_status status = old ? GY_OK : gy_checkpoint_read(context, path, &old);
        /* Where there is no checkpoint to be read, there is none to be lost. */
        if (status != GY_OK)
            return status != GY_OUT_OF_MEMORY || call_succeeded(context, status, e);
        const gy_field *old_tensors = gy_checkpoint_tensors(old, &old_count);
        const gy_tensor *before = gy_field_tensor(old_tensors, old_count, name);
        kinds &= before ? ~kinds_in(before) : HAS_NAN;
        if (kinds && !refuse(name, kinds, e)) error_prepend(e, path);
    }
    gy_checkpoint_free(old);
    return e->status == GY_OK;
}
