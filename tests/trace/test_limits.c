/* The limits on nesting in docs/limits.md hold at their edges, and are errors just past them. What
   has no limit, such as the length of a chain of ops, needs no stack for it. */
#include <pthread.h>

#include "support/fixture.h"
#include "support/functions.h"

enum { NESTING = 200 };

/* Compiles and runs, unless the trace is eager. Gives the scalar, or NaN. */
static double outcome_of(gy_trace *t, gy_value y) {
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_tensor out;
    gy_status status = gy_trace_is_eager(t) ? gy_fetch(y, &out) : gy_compile(t, y, NULL, &program);
    if (program) status = gy_run_new(program, &run);
    if (run && (status = gy_run_call(run)) == GY_OK) status = gy_run_output(run, "", &out);
    double result = status == GY_OK ? element_at(out, 0) : NAN;
    gy_run_free(run), gy_program_free(program);
    return result;
}

typedef struct probe {
    gy_fn fn; /* gets 1, from a variable, and the probe */
    int64_t size;
    gy_trace *t;
    double result;
} probe;

static void *run_probe(void *user) {
    probe *p = user;
    p->result = outcome_of(p->t, p->fn(p->t, gy_read(p->t, real_variable(p->t, "x", 1)), p));
    return NULL;
}

/* On a thread with as much stack as the manual asks for. A sanitizer's frames are larger. */
static probe try_out(gy_fn fn, int64_t size, bool eager) {
#ifdef GYRE_SANITIZE
    const size_t stack = 4 << 20;
#else
    const size_t stack = 1 << 20;
#endif
    probe p = {fn, size, lone_trace(eager)};
    pthread_attr_t attributes;
    pthread_t thread;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, stack), 0);
    assert_int_equal(pthread_create(&thread, &attributes, run_probe, &p), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);
    return p;
}

static void assert_works(gy_fn fn, int64_t size, double expected) {
    for (int eager = 0; eager < 2; eager++) {
        probe p = try_out(fn, size, eager);
        if (isnan(p.result)) fail_msg("%s", gy_context_message(gy_trace_context(p.t)));
        assert_close(p.result, expected, 1e-9);
        gy_trace_free(p.t);
    }
}

static void assert_refused(gy_fn fn, int64_t size, const char *phrase) {
    for (int eager = 0; eager < 2; eager++)
        assert_trace_failed(try_out(fn, size, eager).t, GY_INVALID, phrase);
}

static void assert_limit(gy_fn fn, int64_t most, double expected, const char *phrase) {
    assert_works(fn, most, expected);
    assert_refused(fn, most + 1, phrase);
    assert_refused(fn, 100000, phrase);
}

#define SIZE (((probe *)user)->size)

/* ---- Nesting */

FN(deep_nest) {
    for (int64_t i = 0; i < SIZE; i++) in = GY_TUPLE(t, in);
    return gy_at(gy_flatten(t, gy_stop_gradient(in)), 0);
}

/* 2^SIZE empty tuples, in SIZE objects. */
FN(hollow_nest) {
    gy_value nest = gy_tuple(t, NULL, 0);
    for (int64_t i = 0; i < SIZE; i++) nest = GY_TUPLE(t, nest, nest);
    return gy_at(gy_flatten(t, GY_TUPLE(t, nest, in)), 0);
}

TEST(nests) {
    assert_limit(deep_nest, 64, 1, "at most 64 deep");
    assert_works(hollow_nest, 10, 1);
    assert_refused(hollow_nest, 60, "at most 16777216 leaves");
}

FN(branch_again) {
    if (SIZE-- == 0) return gy_add(in, in);
    return gy_cond(t, is_positive(in), branch_again, identity, in, user);
}

FN(deep_branches) { return gy_grad(branch_again(t, in, user), in, NULL); }

FN(loop_again) {
    if (SIZE-- == 0) return gy_add(in, in);
    return repeat(t, gy_int(t, 1), loop_again, in, user);
}

FN(deep_loops) { return gy_grad(loop_again(t, in, user), in, NULL); }

FN(rule_again) {
    gy_value x = gy_at(in, 0);
    return gy_grad(gy_custom_gradient(x, gy_neg(x), rule_again, user, NULL), x, NULL);
}

FN(endless_rules) { return rule_again(t, GY_TUPLE(t, in), user); }

TEST(loops_branches_and_rules) {
    assert_limit(deep_branches, NESTING, 2, "more than 200 deep");
    assert_limit(deep_loops, NESTING, 2, "more than 200 deep");
    assert_refused(endless_rules, 0, "more than 200 deep");
}

FN(deep_scopes) {
    for (int64_t i = 0; i < SIZE; i++) gy_scope_enter(t, "s");
    for (int64_t i = 0; i < SIZE; i++) gy_scope_leave(t);
    return gy_neg(in);
}

TEST(scopes) { assert_limit(deep_scopes, NESTING, -1, "scopes are nested more than 200 deep"); }

FN(deep_cell) {
    gy_cell cell = {identity};
    for (int64_t i = 1; i < SIZE; i++) cell = gy_residual_cell(t, cell);
    gy_value x = gy_reshape(in, GY_SHAPE(1, 1, 1));
    return total(gy_at(gy_dynamic_rnn(t, cell, x, GY_NONE, NULL), 0));
}

TEST(cells) { assert_limit(deep_cell, NESTING, NESTING, "cells are nested more than 200 deep"); }

/* ---- Chains */

enum { LINKS = 6000 };

FN(chain_of_ops) {
    gy_value y = in;
    for (int64_t i = 0; i < SIZE; i++) y = gy_add(gy_abs(y), in);
    return gy_grad(y, in, NULL);
}

FN(chain_of_views) {
    gy_value y = gy_broadcast(in, GY_SHAPE(2, 3));
    for (int64_t i = 0; i < SIZE; i++) y = gy_reverse(gy_transpose(y, NULL), 0);
    return gy_grad(total(gy_square(y)), in, NULL);
}

FN(chain_of_sizes) {
    gy_value y = gy_broadcast(in, GY_SHAPE(gy_dim_from(gy_cast(in, GY_I64), 4)));
    for (int64_t i = 0; i < SIZE; i++) y = gy_slice(gy_pad(y, 0, 1, 0, GY_NONE), 0, 1, GY_ANY);
    return gy_grad(total(y), in, NULL);
}

FN(chain_of_writes) {
    gy_value array = gy_array(t, GY_F64, SIZE, NULL);
    for (int64_t i = 0; i < SIZE; i++) array = gy_array_write(array, gy_int(t, i), in);
    return gy_grad(total(gy_array_stack(array)), in, NULL);
}

FN(long_body) {
    gy_value n = gy_trip(t);
    for (int64_t i = 0; i < SIZE; i++) {
        n = gy_add(n, gy_trip(t));
        in = gy_abs(gy_where(gy_less(n, gy_int(t, 0)), gy_zeros_like(in), in));
    }
    return in;
}

FN(chain_in_a_loop) { return gy_grad(repeat(t, gy_int(t, 2), long_body, in, user), in, NULL); }

TEST(a_long_chain_of_ops) { assert_works(chain_of_ops, LINKS, LINKS + 1); }
TEST(a_long_chain_of_views) { assert_works(chain_of_views, LINKS, 12); }
TEST(a_long_chain_of_sizes) { assert_works(chain_of_sizes, LINKS, 1); }
TEST(a_long_chain_of_writes) { assert_works(chain_of_writes, LINKS, LINKS); }
TEST(a_long_chain_in_a_loop) { assert_works(chain_in_a_loop, LINKS / 4, 1); }

/* ---- Counts */

FN(many_branches) {
    gy_fn *branches = lasting_memory((size_t)SIZE * sizeof *branches);
    for (int64_t i = 0; i < SIZE; i++) branches[i] = identity;
    return gy_switch_case(t, gy_cast(in, GY_I64), branches, SIZE, NULL, in, NULL);
}

TEST(branches) { assert_limit(many_branches, 1 << 16, 1, "65536"); }

FN(long_pipeline) {
    gy_dataset *d;
    gy_iterator *it;
    gy_dataset_from_arrays(gy_trace_context(t),
                           &(gy_field){"", {GY_F64, GY_SHAPE(1), &(double){3}}}, 1, NULL, NULL, &d);
    for (int64_t i = 1; i < SIZE; i++)
        (void)(i % 2 ? gy_dataset_repeat(d, 1) : gy_dataset_shuffle(d, NULL));
    const gy_field *element;
    bool read = gy_iterator_new(d, &it) == GY_OK && gy_iterator_next(it, &element, NULL) == GY_OK;
    gy_value result = read ? gy_constant(t, element->tensor)
                           : gy_fail(t, gy_context_message(gy_trace_context(t)));
    gy_iterator_free(it), gy_dataset_free(d);
    return result;
}

TEST(stages) { assert_limit(long_pipeline, 1024, 3, "1024"); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nests),
        cmocka_unit_test(loops_branches_and_rules),
        cmocka_unit_test(scopes),
        cmocka_unit_test(cells),
        cmocka_unit_test(a_long_chain_of_ops),
        cmocka_unit_test(a_long_chain_of_views),
        cmocka_unit_test(a_long_chain_of_sizes),
        cmocka_unit_test(a_long_chain_of_writes),
        cmocka_unit_test(a_long_chain_in_a_loop),
        cmocka_unit_test(branches),
        cmocka_unit_test(stages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
