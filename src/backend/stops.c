#include "backend/stops.h"

static void name_trips(const step *s, const slot *slots, error *e) {
    if (!s) return;
    name_trips(s->outer, slots, e);
    if (s->kind != STEP_LOOP || s->origin->control->mapping == MAP_OF_BLOCKS) return;
    uint64_t first = s->loop.first_step ? (uint64_t)slots[s->loop.first_step].i : 0;
    error_name_trip(e, s->loop.first_step, (int64_t)(first + (uint64_t)slots[s->loop.index].i));
}

void explain_stop(const step *failed, const slot *slots, atomic_bool *cancel, error *e) {
    const ir_node *node = failed->origin;
    if (e->status == GY_OK) {
        atomic_store(cancel, false);
        error_set(e, GY_CANCELLED, "cancelled");
    } else if (!(node->op->flags & OP_EFFECT)) { /* an effect has a message of its own */
        error_prepend(e, node->origin.subject);
    }
    error_name_scope(e, node->origin.scope);
    name_trips(failed->outer, slots, e);
}
