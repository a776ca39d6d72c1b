/* Makes variables, and lets the host read, set and freeze them. What a trace does with them
   is in trace/bindings.c. */
#include "variables/variable.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/non_finite.h"
#include "gyre/binding.h"
#include "variables/weights.h"

static bool same_type(gy_tensor a, gy_tensor b) {
    if (a.dtype != b.dtype || a.shape.rank != b.shape.rank) return false;
    return memcmp(a.shape.dims, b.shape.dims, (size_t)a.shape.rank * sizeof(int64_t)) == 0;
}

static void append_type(error *e, gy_tensor x) {
    error_append(e, "%s[", gy_dtype_name(x.dtype));
    for (int64_t axis = 0; axis < size_min(x.shape.rank, GY_MAX_RANK); axis++)
        error_append(e, "%s%" PRId64, axis ? "," : "", x.shape.dims[axis]);
    error_append(e, "]");
}

bool variable_check_type(const gy_var *var, gy_tensor given, error *e) {
    if (same_type(var->tensor, given)) return true;
    error_set(e, GY_INVALID, "variable \"%s\" is ", var->name);
    append_type(e, var->tensor);
    error_append(e, ", not ");
    append_type(e, given);
    return false;
}

static bool copy_elements(gy_var *var, const void *data, error *e) {
    if (!var->bytes) return true;
    if (!data) return error_set(e, GY_INVALID, "variable \"%s\": the data is NULL", var->name);
    const uint8_t *bytes = data;
    for (size_t i = 0; var->tensor.dtype == GY_BOOL && i < var->bytes; i++)
        if (bytes[i] > 1)
            return error_set(e, GY_INVALID, "variable \"%s\": bool %zu is %d, not 0 or 1",
                             var->name, i, bytes[i]);
    memmove(var->tensor.data, data, var->bytes);
    return true;
}

bool variable_check_declaration(const char *name, gy_tensor type, error *e) {
    if (!name || !name[0]) return error_set(e, GY_INVALID, "a variable needs a name");
    if (name[0] == '/' || name[strlen(name) - 1] == '/' || strstr(name, "//"))
        return error_set(e, GY_INVALID, "variable \"%s\": a part of the path is empty", name);
    if (!gy_dtype_size(type.dtype))
        return error_set(e, GY_INVALID, "variable \"%s\": unknown type %d", name, (int)type.dtype);
    if (type.shape.rank < 0 || type.shape.rank > GY_MAX_RANK)
        return error_set(e, GY_INVALID, "variable \"%s\": rank %" PRId64 " is not between 0 and %d",
                         name, type.shape.rank, GY_MAX_RANK);
    for (int64_t axis = 0; axis < type.shape.rank; axis++)
        if (type.shape.dims[axis] < 0)
            return error_set(e, GY_INVALID,
                             "variable \"%s\": axis %" PRId64 " needs a fixed size of 0 or more",
                             name, axis);
    if (gy_shape_count(type.shape) < 0)
        return error_set(e, GY_OUT_OF_MEMORY, "variable \"%s\": the size overflows", name);
    return true;
}

void variable_free(gy_var *var) {
    const gy_allocator *allocator = &var->context->allocator;
    element_bounds_free(&var->bounds, allocator);
    mirror_free(var);
    memory_free(allocator, var->tensor.data);
    memory_free(allocator, var);
}

gy_var *variable_new(gy_context *context, const char *name, gy_tensor type,
                     const gy_var_options *options, error *e) {
    size_t name_bytes = strlen(name) + 1;
    gy_var *var = memory_zeroed(&context->allocator, sizeof *var + name_bytes, e);
    if (!var) return NULL;
    memcpy(var->name, name, name_bytes);
    var->context = context;
    var->tensor = type;
    var->bytes = (size_t)size_mul(gy_shape_count(type.shape), gy_dtype_size(type.dtype));
    var->version = var->references = 1;
    var->frozen = var->declared_frozen = options->frozen;
    var->bounds = (element_bounds){-INFINITY, INFINITY};
    var->tensor.data = memory_new(&context->allocator, var->bytes, e);
    if (var->tensor.data && (options->data ? copy_elements(var, options->data, e)
                                           : variable_initialize(var, options, e))) {
        var->first_kinds = non_finite_kinds(&var->tensor);
        return var;
    }
    variable_free(var);
    return NULL;
}

void variable_redeclare(gy_var *var, bool frozen) {
    bool is_first_to_freeze = frozen && !var->declared_frozen;
    if (is_first_to_freeze) var->declared_frozen = true;
    if (is_first_to_freeze || var->unclaimed) gy_var_freeze(var, frozen);
}

bool variable_copy_settings(gy_var *var, const gy_var *source, error *e) {
    var->frozen = source->frozen;
    var->unclaimed = source->unclaimed;
    var->declared_frozen = source->declared_frozen;
    return element_bounds_set(&var->bounds, source->bounds, &var->context->allocator, e);
}

bool variable_holds(const gy_var *var, gy_tensor x, error *e) {
    return same_type(var->tensor, x) &&
           (!var->bytes || memcmp(variable_value(var, e).data, x.data, var->bytes) == 0);
}

gy_var *gy_var_retain(gy_var *var) {
    if (!var) return NULL;
    pthread_mutex_lock(&context_retain(var->context)->lock);
    var->references++;
    pthread_mutex_unlock(&var->context->lock);
    return var;
}

void gy_var_free(gy_var *var) {
    if (!var) return;
    gy_context *context = var->context;
    pthread_mutex_lock(&context->lock);
    roster_release(context, var);
    pthread_mutex_unlock(&context->lock);
    gy_context_free(context);
}

void gy_var_make_temporary(gy_var *var) {
    if (!var || var == var->context->random_counter) return;
    gy_var_retain(var);
    pthread_mutex_lock(&var->context->lock);
    roster_make_temporary(var->context->roster, var);
    pthread_mutex_unlock(&var->context->lock);
    gy_var_free(var);
}

gy_weights *gy_var_weights(const gy_var *var) {
    if (!var) return NULL;
    pthread_mutex_lock(&var->context->lock);
    gy_weights *w = var->owner && var->owner->kind == WEIGHTS_MODEL ? var->owner : NULL;
    pthread_mutex_unlock(&var->context->lock);
    return w;
}

const char *gy_var_name(const gy_var *var) { return var ? var->name : ""; }

gy_tensor gy_var_type(const gy_var *var) {
    return var ? (gy_tensor){var->tensor.dtype, var->tensor.shape}
               : (gy_tensor){GY_F32, GY_SHAPE(0)};
}

gy_tensor gy_var_peek(const gy_var *var) {
    if (!var) return gy_var_type(var);
    if (!var->context->device) return var->tensor;
    mirror_note_visit(var);
    error e = {0};
    gy_tensor value = variable_value(var, &e);
    return context_report(var->context, &e) == GY_OK ? value : gy_var_type(var);
}

gy_tensor gy_var_get(const gy_var *var) {
    if (var && var->context->device) atomic_store(&((gy_var *)var)->mirror.is_watched, true);
    return gy_var_peek(var);
}

gy_status gy_var_set(gy_var *var, gy_tensor value) {
    if (!var) return GY_INVALID;
    error e = {0};
    if (variable_check_type(var, value, &e) && copy_elements(var, value.data, &e)) var->version++;
    mirror_note_visit(var);
    return context_report(var->context, &e);
}

void variable_note_change(gy_var *var) {
    var->last_change = atomic_fetch_add(&var->context->setting_changes, 1) + 1;
}

void gy_var_freeze(gy_var *var, bool frozen) {
    if (!var) return;
    var->frozen = frozen;
    var->unclaimed = false;
    variable_note_change(var);
}

bool gy_var_is_frozen(const gy_var *var) { return var && var->frozen; }
