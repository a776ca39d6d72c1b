/* A context's variables, as the host sees them. Their list is kept in order of name. */
#include "base/variable.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/context.h"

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

static bool check_declaration(const char *name, gy_tensor type, error *e) {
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
    var->version = 1;
    var->frozen = var->declared_frozen = options->frozen;
    var->low = -INFINITY;
    var->high = INFINITY;
    var->tensor.data = memory_new(&context->allocator, var->bytes, e);
    if (var->tensor.data && (options->data ? copy_elements(var, options->data, e)
                                           : variable_initialize(var, options, e)))
        return var;
    variable_free(var);
    return NULL;
}

/* The variable of that name, or NULL; either way, `position` gets its place in the list. */
static gy_var *search(const gy_context *context, const char *name, int64_t *position) {
    int64_t low = 0, high = context->variable_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (strcmp(context->variables[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *position = low;
    bool found = low < context->variable_count && strcmp(context->variables[low]->name, name) == 0;
    return found ? context->variables[low] : NULL;
}

static bool make_room(gy_context *context, error *e) {
    if (context->variable_count < context->variable_capacity) return true;
    int64_t capacity = size_max(16, 2 * context->variable_capacity);
    gy_var **larger = memory_new(&context->allocator, (size_t)capacity * sizeof(gy_var *), e);
    if (!larger) return false;
    for (int64_t i = 0; i < context->variable_count; i++) larger[i] = context->variables[i];
    memory_free(&context->allocator, context->variables);
    context->variables = larger;
    context->variable_capacity = capacity;
    return true;
}

/* A step is traced again after the user thaws a variable, and must not freeze it again then. */
static void redeclare(gy_var *var, bool frozen) {
    bool is_first_to_freeze = frozen && !var->declared_frozen;
    if (is_first_to_freeze) var->declared_frozen = true;
    if (is_first_to_freeze || var->unclaimed) gy_var_freeze(var, frozen);
}

static gy_var *declare_locked(gy_context *context, const char *name, gy_tensor type,
                              const gy_var_options *options, bool reuse, error *e) {
    int64_t position;
    gy_var *var = search(context, name, &position);
    if (var && reuse) {
        if (!variable_check_type(var, type, e)) return NULL;
        redeclare(var, options->frozen);
        return var;
    }
    if (var) {
        error_set(e, GY_INVALID, "variable \"%s\" exists already", name);
        return NULL;
    }
    var = make_room(context, e) ? variable_new(context, name, type, options, e) : NULL;
    if (!var) return NULL;
    for (int64_t i = context->variable_count++; i > position; i--)
        context->variables[i] = context->variables[i - 1];
    context->variables[position] = var;
    return var;
}

gy_var *variable_declare(gy_context *context, const char *name, gy_dtype dtype, gy_shape shape,
                         const gy_var_options *options, bool reuse, error *e) {
    if (!context_check(context, e)) return NULL;
    gy_tensor type = {dtype, shape, NULL};
    gy_var_options chosen;
    if (e->status != GY_OK || !check_declaration(name, type, e) ||
        !options_read(&chosen, sizeof chosen, options, e))
        return NULL;
    pthread_mutex_lock(&context->lock);
    gy_var *var = declare_locked(context, name, type, &chosen, reuse, e);
    pthread_mutex_unlock(&context->lock);
    return var;
}

void variables_free(gy_context *context) {
    for (int64_t i = 0; i < context->variable_count; i++) variable_free(context->variables[i]);
    memory_free(&context->allocator, context->variables);
}

gy_status gy_var_create(gy_context *context, const char *name, gy_dtype dtype, gy_shape shape,
                        const gy_var_options *options, gy_var **out) {
    error e = {0};
    gy_var *var = variable_declare(context, name, dtype, shape, options, false, &e);
    if (out) *out = var;
    return context_report(context, &e);
}

gy_var *gy_var_find(gy_context *context, const char *name) {
    if (!context || !name) return NULL;
    int64_t position;
    pthread_mutex_lock(&context->lock);
    gy_var *var = search(context, name, &position);
    pthread_mutex_unlock(&context->lock);
    return var;
}

gy_var *gy_var_at(gy_context *context, int64_t position) {
    if (!context || position < 0) return NULL;
    pthread_mutex_lock(&context->lock);
    gy_var *var = position < context->variable_count ? context->variables[position] : NULL;
    pthread_mutex_unlock(&context->lock);
    return var;
}

const char *gy_var_name(const gy_var *var) { return var ? var->name : ""; }

gy_tensor gy_var_get(const gy_var *var) {
    return var ? var->tensor : (gy_tensor){GY_F32, GY_SHAPE(0), NULL};
}

gy_status gy_var_set(gy_var *var, gy_tensor value) {
    if (!var) return GY_INVALID;
    error e = {0};
    if (variable_check_type(var, value, &e) && copy_elements(var, value.data, &e)) var->version++;
    return context_report(var->context, &e);
}

static void note_change(gy_var *var) {
    var->last_change = atomic_fetch_add(&var->context->setting_changes, 1) + 1;
}

void gy_var_freeze(gy_var *var, bool frozen) {
    if (!var) return;
    var->frozen = frozen;
    var->unclaimed = false;
    note_change(var);
}

bool gy_var_is_frozen(const gy_var *var) { return var && var->frozen; }

gy_status gy_var_bound(gy_var *var, double low, double high) {
    if (!var) return GY_INVALID;
    if (var->tensor.dtype != GY_F32 && var->tensor.dtype != GY_F64)
        return context_fail(var->context, GY_INVALID,
                            "variable \"%s\" is %s, and only floats have bounds", var->name,
                            gy_dtype_name(var->tensor.dtype));
    if (!(low <= high))
        return context_fail(var->context, GY_INVALID,
                            "variable \"%s\": no number lies between the bounds %g and %g",
                            var->name, low, high);
    var->low = low;
    var->high = high;
    note_change(var);
    return GY_OK;
}
