/* Makes and frees dials. The context lists them, the newest first, for checkpoints to find. */
#include "variables/dial.h"

#include "base/context.h"

dial *dial_new(gy_context *context, const char *name, double value, error *e) {
    dial *d = memory_zeroed(&context->allocator, sizeof *d, e);
    if (!d) return NULL;
    d->var = variable_new(context, name, (gy_tensor){GY_F64, GY_SCALAR, NULL},
                          GY_OPTIONS(gy_var_options, .data = &value, .frozen = true), e);
    if (!d->var) {
        memory_free(&context->allocator, d);
        return NULL;
    }
    d->var->is_dial = true;
    d->references = 1;
    d->first = value;
    pthread_mutex_lock(&context->lock);
    d->next = context->dials;
    context->dials = d;
    pthread_mutex_unlock(&context->lock);
    return d;
}

dial *dial_retain(dial *d) {
    pthread_mutex_lock(&d->var->context->lock);
    d->references++;
    pthread_mutex_unlock(&d->var->context->lock);
    return d;
}

void dial_release(void *user) {
    dial *d = user;
    if (!d) return;
    gy_context *context = d->var->context;
    pthread_mutex_lock(&context->lock);
    bool is_last = --d->references == 0;
    if (is_last) {
        dial **link = &context->dials;
        while (*link != d) link = &(*link)->next;
        *link = d->next;
    }
    pthread_mutex_unlock(&context->lock);
    if (!is_last) return;
    variable_free(d->var);
    memory_free(&context->allocator, d);
}
