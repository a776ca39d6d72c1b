#include "variables/mirror.h"

#include "base/context.h"
#include "device/device.h"
#include "variables/variable.h"

gy_tensor variable_value(const gy_var *var, error *e) {
    device *d = var->context->device;
    if (!d) return var->tensor;
    mirror *m = (mirror *)&var->mirror;
    pthread_mutex_lock(&d->lock);
    if (m->is_ahead && m->version == var->version)
        m->is_ahead = !device_copy_out(d, var->tensor.data, m->data, (int64_t)var->bytes, e);
    pthread_mutex_unlock(&d->lock);
    return var->tensor;
}

char *mirror_refresh(gy_var *var, error *e) {
    device *d = var->context->device;
    mirror *m = &var->mirror;
    int64_t bytes = (int64_t)var->bytes;
    pthread_mutex_lock(&d->lock);
    if (!m->data) m->data = device_memory_new(d, ON_DEVICE, bytes, e);
    if (m->data && m->version != var->version &&
        device_copy_in(d, m->data, var->tensor.data, bytes, e)) {
        m->version = var->version;
        m->is_ahead = false;
    }
    char *data = m->version == var->version ? m->data : NULL;
    pthread_mutex_unlock(&d->lock);
    return data;
}

void mirror_note_visit(const gy_var *var) {
    if (var->context->device) atomic_fetch_add(&var->context->device->visits, 1);
}

void mirror_note_write(gy_var *var) {
    device *d = var->context->device;
    pthread_mutex_lock(&d->lock);
    var->mirror.version = ++var->version;
    var->mirror.is_ahead = var->bytes > TRAVELLING_BYTES;
    pthread_mutex_unlock(&d->lock);
}

void mirror_free(gy_var *var) {
    device_memory_free(var->context->device, ON_DEVICE, var->mirror.data);
}
