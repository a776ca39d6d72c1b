#include "device/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/libraries.h"

/* ---- Calls */

static bool succeeded(const device *d, unsigned status, const char *call, error *e) {
    if (!status || !e) return !status;
    const char *cause = NULL;
    d->calls.cuGetErrorString(status, &cause);
    return error_set(e, status == DRIVER_OUT_OF_MEMORY ? GY_OUT_OF_MEMORY : GY_IO_ERROR,
                     "%s: %s failed: %s", d->name, call, cause ? cause : "the cause is unknown");
}

bool device_enter(const device *d, error *e) {
    if (d->process != getpid())
        return e &&
               error_set(e, GY_INVALID, "%s: a forked child cannot use its parent's GPU", d->name);
    return succeeded(d, d->calls.cuCtxPushCurrent(d->context), "cuCtxPushCurrent", e);
}

bool device_leave(const device *d, unsigned status, const char *call, error *e) {
    d->calls.cuCtxPopCurrent(&(cuda_context){NULL});
    return succeeded(d, status, call, e);
}

/* For the calls that need no context. */
#define ASK(d, e, name, ...) succeeded(d, (d)->calls.name(__VA_ARGS__), #name, e)

/* ---- Opening */

/* -1 if it is no such name. */
static int ordinal_in(const char *name) {
    if (strcmp(name, "cuda") == 0) return 0;
    size_t digits = strncmp(name, "cuda:", 5) == 0 ? strspn(name + 5, "0123456789") : 0;
    return digits && digits < 5 && !name[5 + digits] ? (int)strtol(name + 5, NULL, 10) : -1;
}

static int attribute(const device *d, unsigned which, error *e) {
    int value = 0;
    ASK(d, e, cuDeviceGetAttribute, &value, which, d->handle);
    return value;
}

static bool survey(device *d, error *e) {
    enum { THREADS = 256, OLDEST = 75 };
    d->architecture = 10 * attribute(d, ATTRIBUTE_MAJOR, e) + attribute(d, ATTRIBUTE_MINOR, e);
    d->blocks = attribute(d, ATTRIBUTE_PROCESSORS, e);
    d->threads = (int)size_min(attribute(d, ATTRIBUTE_THREADS, e), THREADS);
    d->shared_bytes = attribute(d, ATTRIBUTE_SHARED_BYTES, e);
    d->has_timeout = attribute(d, ATTRIBUTE_HAS_TIMEOUT, e);
    if (d->architecture < OLDEST)
        return error_set(e, GY_INVALID, "%s is sm_%d, and Gyre needs sm_%d or later", d->name,
                         d->architecture, OLDEST);
    if (!attribute(d, ATTRIBUTE_COOPERATES, e))
        error_set(e, GY_INVALID, "%s lacks cooperative launches", d->name);
    return e->status == GY_OK;
}

static bool attach(device *d, int ordinal, error *e) {
    d->ordinal = ordinal;
    if (!cuda_calls_load(&d->calls, e) || !ASK(d, e, cuInit, 0) ||
        !ASK(d, e, cuDeviceGetCount, &d->count))
        return false;
    if (ordinal >= d->count)
        return error_set(e, GY_INVALID, "there is no %s; the number of GPUs is %d", d->name,
                         d->count);
    return ASK(d, e, cuDeviceGet, &d->handle, ordinal) && survey(d, e) &&
           ASK(d, e, cuDevicePrimaryCtxRetain, &d->context, d->handle);
}

device *device_open(const char *name, const gy_allocator *allocator, error *e) {
    int ordinal = ordinal_in(name);
    if (ordinal < 0) {
        error_set(e, GY_INVALID, "device is \"%s\", not \"cpu\", \"cuda\" or such as \"cuda:1\"",
                  name);
        return NULL;
    }
    device *d = memory_new(allocator, sizeof *d, e);
    if (!d) return NULL;
    *d = (device){allocator, .process = getpid(), .lock = PTHREAD_MUTEX_INITIALIZER};
    (void)snprintf(d->name, sizeof d->name, "cuda:%d", ordinal);
    if (attach(d, ordinal, e)) return d;
    memory_free(allocator, d);
    return NULL;
}

void device_close(device *d) {
    if (!d) return;
    if (d->process == getpid()) d->calls.cuDevicePrimaryCtxRelease(d->handle);
    memory_free(d->allocator, d);
}

/* ---- Memory */

char *device_memory_new(device *d, memory_kind kind, int64_t bytes, error *e) {
    size_t size = (size_t)size_max(bytes, 1);
    cuda_address address = 0;
    void *pinned = NULL;
    if (bytes > MEMORY_MOST_BYTES)
        error_set(e, GY_OUT_OF_MEMORY, "%s: cannot have %" PRId64 " bytes", d->name, bytes);
    else if (kind == PINNED)
        return DRIVER(d, e, cuMemHostAlloc, &pinned, size, PINNED_AND_MAPPED) ? pinned : NULL;
    else if (DRIVER(d, e, cuMemAlloc, &address, size))
        return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    return NULL;
}

void device_memory_free(device *d, memory_kind kind, void *memory) {
    if (!memory) return;
    if (kind == PINNED)
        (void)DRIVER(d, NULL, cuMemFreeHost, memory);
    else
        (void)DRIVER(d, NULL, cuMemFree, address_on_device(memory));
}

bool device_copy_in(const device *d, char *to, const void *from, int64_t bytes, error *e) {
    return DRIVER(d, e, cuMemcpyHtoDAsync, address_on_device(to), from, (size_t)bytes, NULL) &&
           DRIVER(d, e, cuStreamSynchronize, NULL);
}

bool device_copy_out(const device *d, void *to, const char *from, int64_t bytes, error *e) {
    return DRIVER(d, e, cuMemcpyDtoHAsync, to, address_on_device(from), (size_t)bytes, NULL) &&
           DRIVER(d, e, cuStreamSynchronize, NULL);
}
