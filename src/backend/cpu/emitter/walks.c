#include "backend/cpu/emitter/walks.h"

walk walk_on(body *b, const walk *from, const ref *strides, ref count) {
    walk w = {from->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance(b, from->at[i], binary(b, P_MUL, count, strides[i]));
    return w;
}

ref open_walk(body *b, test enter, const walk *w, int first_written, ref first) {
    open_loop(b, enter);
    for (int i = first_written; i < w->count; i++) loop_writes(b, w->at[i].area);
    return carry_new(b, first);
}

static void take_steps(body *b, const walk *from, const ref *strides, int64_t first, int64_t end,
                       const stepper *s) {
    walk w = {from->count};
    for (int64_t k = first; k < end; k++) {
        for (int i = 0; i < w.count; i++) w.at[i] = advance_by(b, from->at[i], strides[i], k);
        s->take(s->user, &w);
    }
}

static void loop_over_steps(body *b, const walk *from, const ref *strides, ref first, ref end,
                            int64_t together, const stepper *s) {
    if (s->pause) s->pause(s->user);
    ref k =
        open_walk(b, test_nonzero(b, binary(b, P_LESS, first, end)), from, s->first_written, first);
    walk w = walk_on(b, from, strides, k);
    take_steps(b, &w, strides, 0, together, s);
    if (s->pause) s->pause(s->user);
    close_counted_loop(b, k, together, end);
}

void walk_along(body *b, const walk *from, const ref *strides, extent count, const stepper *s) {
    ref zero = integer(b, 0);
    if (count.fixed < 0) {
        int64_t together = s->together & -s->together; /* a power of two */
        ref most = binary(b, P_AND, count.count, integer(b, -together));
        loop_over_steps(b, from, strides, zero, most, together, s);
        if (count.multiple % together) loop_over_steps(b, from, strides, most, count.count, 1, s);
        return;
    }
    int64_t looped = count.fixed / s->together * s->together;
    if (looped < 2 * s->together || size_mul(count.fixed, s->each) <= MOST_UNROLLED) looped = 0;
    if (looped) loop_over_steps(b, from, strides, zero, integer(b, looped), s->together, s);
    take_steps(b, from, strides, looped, count.fixed, s);
}
