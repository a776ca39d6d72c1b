/* Slots as local variables: n for integers, x for floats, b for bools, p for addresses and l
   for lists, each with the slot's number. A constant is spelled where it is used. */
#include <inttypes.h>

#include "backend/c/writer.h"

/* Beyond this, a compiler no longer keeps an array in registers. */
enum { SMALL_TENSOR_BYTES = 256 };

bool writer_init(c_writer *e, arena *a, const plan *p, int64_t stack_bytes) {
    *e = (c_writer){a, p, {a}, {a, .depth = 1}};
    e->slots = ARENA_NEW(a, struct slot_use, p->slots.count);
    if (!e->slots) return false;
    for (int r = 0; r < p->slots.count; r++) e->slots[r].offset = -1;
    FOR_EACH (relocation, r, p->relocations) {
        const slot_info *about = &p->about.at[r->slot];
        int64_t bytes = size_mul(about->room, gy_dtype_size(about->dtype));
        bool fits = bytes && bytes <= size_min(SMALL_TENSOR_BYTES, stack_bytes);
        e->slots[r->slot] = (struct slot_use){.on_stack = fits, .offset = r->offset};
        stack_bytes -= fits ? bytes : 0;
    }
    return true;
}

static const char *name_of(c_writer *e, int r) {
    const slot_info *about = &e->plan->about.at[r];
    const char *letter = about->holds == HOLDS_ADDRESS  ? "p"
                         : about->holds == HOLDS_LIST   ? "l"
                         : about->dtype == GY_BOOL      ? "b"
                         : dtype_is_float(about->dtype) ? "x"
                                                        : "n";
    return spell(e->arena, "%s%d", letter, r);
}

const char *get(c_writer *e, int r, gy_dtype dtype) {
    if (plan_knows(e->plan, r) && e->plan->about.at[r].holds == HOLDS_NUMBER)
        return spell_number(e->arena, dtype, &e->plan->slots.at[r], 0);
    e->slots[r].read = true;
    return name_of(e, r);
}

const char *get_int(c_writer *e, int r) { return get(e, r, GY_I64); }

const char *set(c_writer *e, int r) {
    e->slots[r].written = true;
    return name_of(e, r);
}

const char *pointer_to(c_writer *e, gy_dtype dtype, int base, int64_t offset) {
    const char *type = c_type(dtype);
    if (base == SLOT_SELF)
        return spell(e->arena, "(&(%ss){%s})", type, get(e, slot_at(base, offset), dtype));
    if (!offset) return spell(e->arena, "((%ss *)%s)", type, get_int(e, base));
    return spell(e->arena, "((%ss *)(%s + %" PRId64 "))", type, get_int(e, base), offset);
}

void declare_slots(c_writer *e, source *out, const char *(*address)(c_writer *e, int r)) {
    for (int r = 0; r < e->plan->slots.count; r++) {
        const struct slot_use *use = &e->slots[r];
        const slot_info *about = &e->plan->about.at[r];
        if (!use->read && !use->written) continue;
        const char *name = name_of(e, r), *type = c_type(about->dtype);
        if (use->on_stack) {
            say(out, "%s t%d[%" PRId64 "] = {0};", type, r, about->room);
            say(out, "char *const %s = (char *)t%d;", name, r);
        } else if (about->constant || use->offset >= 0) {
            say(out, "char *const %s = %s;", name, address(e, r));
        } else if (about->holds != HOLDS_NUMBER) {
            say(out, "%s *%s = NULL;", about->holds == HOLDS_LIST ? "list" : "char", name);
        } else {
            say(out, "%s %s = 0;", type, name);
        }
        if (!use->read) say(out, "(void)%s;", name);
    }
}
