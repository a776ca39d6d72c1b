/* A plan as the text of one kernel, and what the host must know to launch it. */
#ifndef GYRE_CUDA_KERNEL_TEXT_H
#define GYRE_CUDA_KERNEL_TEXT_H

#include "device/device.h"
#include "plan/operands.h"

typedef struct kernel_text {
    const char *text;
    int blocks, shared_bytes;
    int buffers, feeds;
    int reported;          /* the most slots of any report */
    int64_t literal_bytes; /* see `literal_bytes_of` */
    bool asks;             /* the host for its batches and exchanges, and so makes one step */
    bool recurses;         /* it has lists, and so needs a deeper stack */
} kernel_text;

/* The text is in the arena, which also takes a refusal. */
kernel_text write_kernel(const plan *p, const device *d, bool has_laps, arena *a);

/* The most bytes of weights that one block keeps for a loop before others are to help it. */
int lone_weight_bytes(const device *d);

/* The literals lie end to end on the device, in the order of their slots. This is 0 for other
 * slots. */
int64_t literal_bytes_of(const plan *p, int r);

/* The slots whose values a kernel reports where it stops at the step, or has its outputs, in order.
 */
void each_reported(const plan *p, const step *s, void (*fn)(void *user, int r), void *user);

#endif
