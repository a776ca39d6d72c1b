/* Lends out the random counter. One atomic flag says whether a step holds it, so no step ever takes
   a lock. */
#include "variables/draws.h"

#include "base/context.h"
#include "variables/variable.h"

/* Spare counters take stretches of 2^32 draws, from the end of the stream backwards. A step starts
   only in the first half of one, which leaves it the second half to draw from. */
void *draw_lease_begin(draw_lease *lease, gy_context *context) {
    if (lease->holds_counter ||
        (!lease->keeps_apart && !atomic_exchange(&context->counter_is_held, true))) {
        lease->holds_counter = true;
        return context->random_counter->tensor.data;
    }
    if (!lease->spare || lease->spare >> 31 & 1)
        lease->spare = ~(uint64_t)atomic_fetch_add(&context->spare_counters, 1) << 32;
    return &lease->spare;
}

void draw_lease_end(draw_lease *lease, gy_context *context) {
    if (lease->holds_counter)
        atomic_store_explicit(&context->counter_is_held, false, memory_order_release);
    lease->holds_counter = false;
}
