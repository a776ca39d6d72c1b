/* An NVIDIA GPU that a context has opened, and its two kinds of memory. */
#ifndef GYRE_DEVICE_DEVICE_H
#define GYRE_DEVICE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "base/memory.h"
#include "device/cuda_calls.h"

typedef struct device {
    const gy_allocator *allocator; /* of the host */
    cuda_calls calls;
    int handle, ordinal, count; /* the last is of all the GPUs */
    pid_t process;
    cuda_context context;
    char name[16]; /* such as "cuda:0" */

    int architecture;                  /* 90 for sm_90 */
    int blocks, threads, shared_bytes; /* the most that a kernel has */
    bool has_timeout;                  /* it drives a display, and stops a long kernel */

    bool is_shared; /* with other replicas of this process */

    /* Counts the times that the user reads or sets a variable. A kernel that another thread is
       following is then launched anew, which shows each side what the other has written. */
    atomic_ulong visits;
    pthread_mutex_t lock; /* for the mirrors of variables */
} device;

/* `name` is "cuda", or that with a colon and a number. */
device *device_open(const char *name, const gy_allocator *allocator, error *e);
void device_close(device *d);

/* Calls the driver with the device's context current, and gives whether it succeeded. The thread's
   own context, which may be another library's, is current again afterwards. `e` may be NULL. */
#define DRIVER(d, e, name, ...)                                                                    \
    (device_enter(d, e) && device_leave(d, (d)->calls.name(__VA_ARGS__), #name, e))
bool device_enter(const device *d, error *e);
bool device_leave(const device *d, unsigned status, const char *call, error *e);

typedef enum memory_kind {
    ON_DEVICE, /* the host reaches it only by copies */
    PINNED,    /* it is the host's, and the device reaches it across the bus */
} memory_kind;

/* Freeing NULL is fine. Both may wait for the device. */
char *device_memory_new(device *d, memory_kind kind, int64_t bytes, error *e);
void device_memory_free(device *d, memory_kind kind, void *memory);

/* These return when the copy is complete, and do not wait for the kernels of runs. */
bool device_copy_in(const device *d, char *to, const void *from, int64_t bytes, error *e);
bool device_copy_out(const device *d, void *to, const char *from, int64_t bytes, error *e);

static inline cuda_address address_on_device(const void *p) { return (uintptr_t)p; }

#endif
