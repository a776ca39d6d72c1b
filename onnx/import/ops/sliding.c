/* Reads and checks the attributes that convolutions and pools share. */
#include "import/ops/sliding.h"

#include <inttypes.h>

/* Entry `position` of an attribute that must have `count`. The limit keeps products from
 * overflowing. */
static int64_t setting(const node *n, const char *name, int64_t position, int64_t count,
                       int64_t usual, int64_t least) {
    enum { LARGEST = 1 << 20 };
    integer_list list = known_list(n, name, NO_OPERAND);
    int64_t x = known_at(&list, position, usual);
    if (x < least || x > LARGEST)
        fail_node(n, "its %s must lie from %" PRId64 " to %d, and be known while tracing", name,
                  least, LARGEST);
    return check_length(n, &list, name, count) ? x : 1;
}

gy_value padding_before(gy_value total, auto_pad mode) {
    return at_least(gy_floor_div(plus(total, mode != SAME_UPPER), int_beside(total, 2)), 0);
}

static void pad_to_same(const node *n, slide *s, int64_t size, auto_pad mode) {
    gy_value total = gy_int(n->t, s->span - 1);
    if (s->stride > 1)
        total = at_least(
            gy_sub(total, gy_mod(plus(gy_dim_value(n->t, size), -1), gy_int(n->t, s->stride))), 0);
    s->before = size_from(padding_before(total, mode));
    s->after = size_from(gy_sub(total, padding_before(total, mode)));
}

sliding sliding_of(const node *n, bool has_kernel) {
    sliding w = {operand_rank(n, 0) - 2,
                 choice_attribute(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")};
    check_rank(n, 0, 3, GY_MAX_RANK - 1);
    if (has_kernel) check_rank(n, 1, w.rank + 2, w.rank + 2);
    for (int64_t i = 0; i < w.rank && !has_failed(n); i++) {
        int64_t width = has_kernel ? operand_shape(n, 1).dims[2 + i] : 0;
        slide *s = &w.along[i];
        *s = (slide){.taps = setting(n, "kernel_shape", i, w.rank, width, 1),
                     .stride = setting(n, "strides", i, w.rank, 1, 1),
                     .dilation = setting(n, "dilations", i, w.rank, 1, 1),
                     .before = setting(n, "pads", i, 2 * w.rank, 0, 0),
                     .after = setting(n, "pads", w.rank + i, 2 * w.rank, 0, 0)};
        s->span = (s->taps - 1) * s->dilation + 1;
        if (has_kernel)
            check_same_size(n, s->taps, width, "kernel_shape is not the kernel's shape");
        if (w.auto_pad != NOTSET && (s->before || s->after))
            fail_node(n, "it cannot have both auto_pad and pads");
        if (w.auto_pad == SAME_UPPER || w.auto_pad == SAME_LOWER)
            pad_to_same(n, s, operand_shape(n, 0).dims[2 + i], w.auto_pad);
    }
    if (has_failed(n)) w.rank = 0;
    return w;
}
