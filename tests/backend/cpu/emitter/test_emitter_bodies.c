/* Random bodies against an interpreter of the calls that built them, bit for bit. */
#include "backend/cpu/emitter/emitter.h"
#include "backend/cpu/emitter/script.h"
#include "backend/cpu/emitter/target.h"
#include "backend/cpu/emitter/trials.h"
#include "support/kernel_sets.h"

/* ---- What a routine calls. Each of these overwrites all the registers that it may. */

static routine overwrite_registers;

static void mix_words(int64_t n, void *out, const void *a, const void *b, const void *c) {
    mix_lanes(4, n, out, a, b);
    overwrite_registers(c, NULL, NULL);
}

static void mix_doubles(int64_t n, void *out, const void *a, const void *b, const void *c) {
    mix_lanes(8, n, out, a, b);
    overwrite_registers(c, NULL, NULL);
}

static const void *perform(frame *f, const void *what) {
    assert_int_equal((uintptr_t)__builtin_frame_address(0) % 16, 0);
    const action *failed = world_call(f->machine, what);
    overwrite_registers(f, NULL, NULL);
    return failed;
}

static int write_overwriter(code *c, const target *t) {
    int start = c->bytes.count;
    t->enter(c);
    for (int r = 0; r < 32; r++) {
        form whole = {4, (uint8_t)(t->vector_bytes / 4)};
        if (t->integers >> r & 1) t->load(c, INTEGER, r, immediate(-r));
        if (t->wide_vectors >> r & 1) t->load(c, whole, r, in_memory(t->arguments[0], 0));
    }
    t->leave(c);
    return start;
}

/* ---- Building */

/* How a body comes by an area's address. */
typedef enum way { FROM_ARGUMENT, AS_CONSTANT, FROM_TABLE } way;

/* The routine's first argument is a table of the addresses, and its last lies about the areas. */
typedef struct builder {
    body *b;
    const script *script;
    const world *world;
    uintptr_t last_argument;
    way ways[AREA_COUNT];
    ref values[MOST_STEPS];
} builder;

static address start_of(builder *u, int area) {
    body *b = u->b;
    uintptr_t start = (uintptr_t)u->world->areas[area];
    if (u->ways[area] == FROM_ARGUMENT)
        return address_in(b, area, argument(b, 2), (int64_t)(start - u->last_argument));
    if (u->ways[area] == AS_CONSTANT) return address_in(b, area, integer(b, (int64_t)start), 0);
    address entry = address_in(b, AREA_COUNT, argument(b, 0), area * (int64_t)sizeof start);
    return address_in(b, area, load(b, entry, INTEGER), 0);
}

static address place_of(builder *u, const action *s) {
    address at = advance(u->b, start_of(u, s->area), integer(u->b, s->n));
    return s->in[0] ? advance(u->b, at, u->values[s->in[0]]) : at;
}

static test test_of(builder *u, const action *s) {
    if (s->relation == ALWAYS || s->relation == NEVER) return (test){s->relation};
    if (s->in[1]) return (test){s->relation, u->values[s->in[0]], u->values[s->in[1]]};
    test nonzero = test_nonzero(u->b, u->values[s->in[0]]);
    return s->relation == IS_UNEQUAL ? nonzero : test_not(nonzero);
}

static ref build_value(builder *u, const action *s) {
    body *b = u->b;
    ref x = u->values[s->in[0]], y = u->values[s->in[1]], z = u->values[s->in[2]];
    map_kernel kernel = s->form.lanes && s->form.size == 4 ? mix_words : mix_doubles;
    switch (s->op) {
    case P_CONSTANT: return constant(b, s->form, s->n);
    case P_CARRY: return carry_new(b, x);
    case P_LOAD: return load_strided(b, place_of(u, s), s->form, y);
    case P_SHIFT_LEFT:
    case P_SHIFT_RIGHT: return shift(b, s->op, x, (int)s->n);
    case P_SPLAT: return splat(b, x, s->form.lanes);
    case P_JOIN: return join(b, x, y);
    case P_MOVE:
    case P_HIGH: return half(b, x, s->op == P_HIGH);
    case P_SIGNS: return signs(b, x);
    case P_KERNEL:
        return make(b, (body_node){P_KERNEL, .form = s->form, .in = {x, y, z, u->values[s->in[3]]},
                                   .n = (intptr_t)kernel});
    default:
        return z   ? ternary(b, s->op, x, y, z)
               : y ? binary(b, s->op, x, y)
                   : reshape(b, s->op, s->form, x);
    }
}

static void build_steps(builder *u, int at, int end);

typedef struct trip {
    builder *u;
    int loop;
} trip;

static test build_trip(void *user) {
    const trip *t = user;
    const action *steps = t->u->script->steps;
    build_steps(t->u, t->loop + 1, (int)steps[t->loop].n);
    return test_of(t->u, &steps[steps[t->loop].n]);
}

/* `loop_in_registers` does not nest. */
static void build_loop_in_memory(builder *u, int at) {
    const action *steps = u->script->steps;
    bool has_another = false;
    for (int i = at + 1; i < steps[at].n; i++) has_another = has_another || steps[i].keeps_cells;
    if (!has_another && loop_in_registers(u->b, build_trip, &(trip){u, at})) return;
    assert_true(steps[at].needs_labels);
    label(u->b, at);
    jump(u->b, build_trip(&(trip){u, at}), at);
}

static void build_loop(builder *u, int at) {
    const action *steps = u->script->steps;
    open_loop(u->b, test_of(u, &steps[at]));
    for (int area = 0; area < AREA_COUNT; area++)
        if (steps[at].writes >> area & 1) loop_writes(u->b, area);
    test again = build_trip(&(trip){u, at});
    for (int i = at + 1; steps[i].op == P_CARRY; i++)
        carry_set_next(u->b, u->values[i], u->values[steps[i].in[1]]);
    close_loop(u->b, again);
}

/* A label has the number of its step. */
static void build_steps(builder *u, int at, int end) {
    body *b = u->b;
    for (; at < end; at++) {
        const action *s = &u->script->steps[at];
        if (s->op == P_STORE && s->form.lanes) {
            store_strided(b, place_of(u, s), u->values[s->in[2]], u->values[s->in[1]]);
        } else if (s->op == P_STORE) {
            store(b, place_of(u, s), s->form, u->values[s->in[2]]);
        } else if (s->op == P_LABEL) {
            label(b, at);
        } else if (s->op == P_JUMP) {
            jump(b, test_of(u, s), (int)s->n);
        } else if (s->op == P_CALL) {
            expose(b, s->area);
            call(b, test_of(u, s), s);
        } else if (s->op == P_LOOP) {
            (s->keeps_cells ? build_loop_in_memory : build_loop)(u, at);
            at = (int)s->n;
        } else {
            u->values[at] = build_value(u, s);
        }
    }
}

static void build(builder *u, arena *a, uint64_t *random) {
    body *b = u->b;
    assert_true(body_init(b, a, AREA_COUNT + 1 - FIRST_OWN_AREA));
    for (int area = 0; area < AREA_COUNT; area++) {
        u->ways[area] = random_below(random, 2) ? FROM_ARGUMENT : (way)random_below(random, 3);
        b->areas[area].is_visible = area != AREA_HIDDEN && area != AREA_COUNTERS;
    }
    b->areas[AREA_LITERAL].literal = (const char *)u->world->areas[AREA_LITERAL];
    b->areas[AREA_LITERAL].literal_bytes = area_bytes[AREA_LITERAL];
    uintptr_t distance = random_word(random) >> (32 + random_below(random, 32));
    u->last_argument = (uintptr_t)u->world->areas[AREA_SMALL] - distance + distance % 2 * 512;
    while (b->label_count < u->script->count) label_new(b);
    build_steps(u, 1, u->script->count);
    finish(b);
}

/* ---- Running */

static uint32_t some_of(uint32_t registers, int64_t count, uint64_t *random) {
    while (__builtin_popcount(registers) > count) registers &= ~(1U << random_below(random, 32));
    return registers;
}

/* All the operands of a node are in registers at once. A kernel has up to four integers. */
static target with_few_registers(target t, uint64_t *random) {
    enum { LEAST_INTEGERS = 4, LEAST_VECTORS = 3 };
    uint32_t only_wide = some_of(t.wide_vectors & ~t.vectors, random_below(random, 3), random);
    t.integers = some_of(t.integers, LEAST_INTEGERS + random_below(random, 4), random);
    t.vectors = some_of(t.vectors, LEAST_VECTORS + random_below(random, 6), random);
    t.wide_vectors = t.vectors | only_wide;
    return t;
}

static routine routine_at(const char *start) {
    routine r;
    memcpy(&r, &start, sizeof r);
    return r;
}

static fenced fences[AREA_COUNT], frame_fence;

static const action *run(const builder *u, cpu_isa isa, world *w, uint64_t *random) {
    const target *whole = target_for(isa);
    target t = random_below(random, 2) ? *whole : with_few_registers(*whole, random);
    code c = {u->b->arena};
    int64_t frame_bytes = 0;
    t.begin(&c, &t);
    int overwriter = write_overwriter(&c, whole),
        start = encode(&c, &t, u->b, perform, &frame_bytes);
    assert_false(body_failed(u->b) || c.is_too_far);
    char *pages = pages_new(c.bytes.at, (size_t)c.bytes.count);
    assert_non_null(pages);
    overwrite_registers = routine_at(pages + overwriter);

    frame *f = fenced_place(&frame_fence, frame_bytes, true);
    f->machine = w;
    const action *failed = routine_at(pages + start)(w->areas, f, (char *)u->last_argument);
    fenced_check(&frame_fence);
    pages_free(pages, (size_t)c.bytes.count);
    return failed;
}

static void fill_worlds(world *actual, world *expected, arena *a, uint64_t *random) {
    actual->calls_left = expected->calls_left = 1 + (int)random_below(random, 100);
    for (int area = 0; area < AREA_COUNT; area++) {
        int bytes = area_bytes[area];
        uint8_t *data = actual->areas[area] =
            fenced_place(&fences[area], bytes, random_below(random, 2));
        for (int at = 0; at < bytes && area != AREA_RESULTS; at += 8) {
            gy_dtype dtype = (gy_dtype)random_below(random, 4);
            for (int part = 0, size = (int)gy_dtype_size(dtype); part < 8; part += size)
                memcpy(data + at + part, &(uint64_t){awkward_bits(random, dtype)}, (size_t)size);
        }
        expected->areas[area] = arena_copy(a, data, (size_t)bytes);
    }
}

static void try_body(cpu_isa isa, uint64_t *random) {
    static script s;
    error e = {0};
    arena a = {&default_allocator, &e};
    world actual = {0}, expected = {0};
    body b;
    builder u = {&b, &s, &actual};
    script_generate(&s, random, target_for(isa)->vector_bytes);
    fill_worlds(&actual, &expected, &a, random);
    build(&u, &a, random);

    const action *failed = script_interpret(&s, &expected);
    assert_ptr_equal(run(&u, isa, &actual, random), failed);
    assert_int_equal(actual.digest, expected.digest);
    for (int area = 0; area < AREA_COUNT; area++) {
        fenced_check(&fences[area]);
        if (!failed && b.areas[area].is_visible && area != AREA_HIDDEN)
            assert_memory_equal(actual.areas[area], expected.areas[area], area_bytes[area]);
    }
    arena_free(&a);
}

TEST(a_routine_does_what_its_builders_were_told) {
    for (int area = 0; area < AREA_COUNT; area++) fences[area] = fenced_new(area_bytes[area]);
    frame_fence = fenced_new(sizeof(frame) + MOST_STEPS * WIDEST_VECTOR);
    run_trials(2000, try_body);
    for (int area = 0; area < AREA_COUNT; area++) fenced_free(&fences[area]);
    fenced_free(&frame_fence);
}

/* The routine copies a constant to its first argument. The gap lies between the constant and the
   routine, or under a branch. False if the target refuses. */
static bool reaches_across(const target *t, int gap, bool is_jumped) {
    const form words = {4, 4};
    int v = __builtin_ctz(t->vectors);
    error e = {0};
    arena a = {&default_allocator, &e};
    code c = {&a};
    for (int i = 0; i < words.lanes; i++) put_bytes(&c, 7, words.size);
    for (int i = 0; i < gap && !is_jumped; i++) put_byte(&c, 0);
    int start = c.bytes.count;
    t->enter(&c);
    t->load(&c, words, v, (location){IN_POOL, .n = 0});
    t->compare(&c, t->arguments[0], immediate(0));
    int branch = t->branch(&c, IS_UNEQUAL);
    for (int i = 0; i < gap && is_jumped; i++) put_byte(&c, 0);
    t->aim(&c, branch, c.bytes.count);
    t->store(&c, words, in_memory(t->arguments[0], 0), v);
    t->leave(&c);

    if (!c.is_too_far) {
        int32_t copy[4] = {0};
        char *pages = pages_new(c.bytes.at, (size_t)c.bytes.count);
        routine_at(pages + start)(copy, NULL, NULL);
        assert_memory_equal(copy, c.bytes.at, sizeof copy);
        pages_free(pages, (size_t)c.bytes.count);
    }
    arena_free(&a);
    return !c.is_too_far;
}

TEST(what_is_far_away_is_reached_or_refused) {
    enum { ARM_REACH = 1 << 20, MARGIN = 64 };
    const target *t = target_for(cpu_supports(ISA_AVX2) ? ISA_AVX2 : ISA_NEON);
    for (int gap = ARM_REACH - MARGIN; t && gap <= ARM_REACH; gap += 4)
        for (int is_jumped = 0; is_jumped < 2; is_jumped++)
            assert_true(reaches_across(t, gap, is_jumped) || gap > ARM_REACH - MARGIN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TRIALS(a_routine_does_what_its_builders_were_told),
        cmocka_unit_test(what_is_far_away_is_reached_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
