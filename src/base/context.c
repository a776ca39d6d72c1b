/* Shares a context, answers questions about it, and keeps its latest failure. A context is made and
   freed in context/lifetime.c. */
#include "base/context.h"

#include "gyre/binding.h"

gy_context *context_retain(gy_context *context) {
    atomic_fetch_add_explicit(&context->references, 1, memory_order_relaxed);
    return context;
}

gy_context *gy_context_retain(gy_context *context) {
    return context ? context_retain(context) : NULL;
}

bool context_check(const gy_context *context, error *e) {
    if (context && context->usable) return true;
    error_set(e, GY_INVALID, "it needs a context that was made without error");
    return false;
}

gy_status context_report(gy_context *context, const error *e) {
    /* Of two failures at once either may count as the latest, so neither thread has to wait. */
    if (context && e->status != GY_OK && !atomic_flag_test_and_set(&context->reporting)) {
        context->last = *e;
        atomic_flag_clear(&context->reporting);
    }
    return e->status;
}

gy_status context_fail(gy_context *context, gy_status status, const char *format, ...) {
    error e = {0};
    va_list args;
    va_start(args, format);
    error_setv(&e, status, format, args);
    va_end(args);
    return context_report(context, &e);
}

gy_status gy_context_fail(gy_context *context, gy_status status, const char *message) {
    error e = {0};
    error_set_given(&e, status, message);
    return context_report(context, &e);
}

const gy_allocator *gy_context_allocator(const gy_context *context) {
    return context && context->usable ? &context->allocator : NULL;
}

const char *gy_context_message(const gy_context *context) {
    return context ? context->last.message : "out of memory: there is no context";
}

uint64_t gy_context_seed(const gy_context *context) { return context ? context->seed : 0; }

void gy_context_reseed(gy_context *context, uint64_t seed) {
    if (context && !context->seed_is_fixed) context->seed = seed;
}

int64_t gy_context_threads(const gy_context *context) {
    return context ? pool_threads(context->pool) : 0;
}

const gy_replica *gy_context_replica(const gy_context *context) {
    return context ? context->replica : NULL;
}

const char *gy_context_instruction_set(const gy_context *context) {
    return context && context->usable ? cpu_isa_name(context->isa) : "";
}
