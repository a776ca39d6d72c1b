/* An object refuses to be used from inside its own callback, and the outer call goes on. */
#include "support/fixture.h"
#include "support/harness.h"

typedef struct subject {
    gy_context *context;
    gy_run *run;
    gy_dataset *dataset;
    gy_iterator *iterator;
    int tries;
} subject;

#define assert_refused(s, call) assert_ends((s)->context, call, GY_INVALID, "inside its own")

static gy_status use_run(void *user, const gy_field *fields, int64_t count) {
    subject *s = user;
    assert_refused(s, gy_run_call(s->run));
    assert_refused(s, gy_run_reserve(s->run));
    assert_refused(s, gy_run_bind(s->run, "x", fields->tensor));
    assert_refused(s, gy_run_output(s->run, "", &(gy_tensor){0}));
    s->tries += (int)count;
    return GY_OK;
}

TEST(a_run) {
    subject s = {small_context(NULL)};
    gy_trace *t;
    gy_program *program;
    gy_tensor y;
    assert_done(s.context, gy_trace_new(s.context, NULL, &t));
    gy_value x = gy_input(t, "x", GY_F64, GY_SCALAR, NULL);
    gy_host_call(t, use_run, x, &s, NULL);
    assert_done(s.context, gy_compile(t, gy_neg(x), NULL, &program));
    assert_done(s.context, gy_run_new(program, &s.run));
    assert_done(s.context, gy_run_bind(s.run, "x", REAL(3)));
    assert_done(s.context, gy_run_call(s.run));
    assert_done(s.context, gy_run_output(s.run, "", &y));
    assert_tensor(y, REAL(-3), 0);
    assert_int_equal(s.tries, 1);
    gy_run_free(s.run), gy_program_free(program), gy_trace_free(t), gy_context_free(s.context);
}

static gy_status use_iterator(void *user, void **state, int64_t pass, int64_t index,
                              gy_tensor *out) {
    (void)state, (void)pass;
    subject *s = user;
    assert_refused(s, gy_iterator_next(s->iterator, NULL, NULL));
    assert_refused(s, gy_iterator_rewind(s->iterator, 0));
    assert_refused(s, gy_iterator_seek(s->iterator, gy_iterator_position(s->iterator)));
    s->tries++;
    *out = REAL((double)index + 1);
    return GY_OK;
}

FN(use_dataset) {
    subject *s = user;
    assert_refused(s, gy_dataset_batch(s->dataset, 2, NULL));
    assert_refused(s, gy_dataset_map(s->dataset, use_dataset, s));
    assert_refused(s, gy_iterator_new(s->dataset, &s->iterator));
    s->tries++;
    return gy_neg(in);
}

TEST(a_dataset_and_an_iterator) {
    subject s = {small_context(NULL)};
    const gy_field *element;
    gy_dataset_from_callback(s.context, &(gy_spec){"", GY_F64}, 1, use_iterator, &s, NULL, NULL,
                             &s.dataset);
    gy_dataset_map(s.dataset, use_dataset, &s);
    gy_dataset_batch(s.dataset, 2, NULL);
    assert_done(s.context, gy_iterator_new(s.dataset, &s.iterator));
    assert_done(s.context, gy_iterator_next(s.iterator, &element, NULL));
    assert_tensor(element->tensor, REALS(-1, -2), 0);
    assert_int_equal(s.tries, 3);
    gy_iterator_free(s.iterator), gy_dataset_free(s.dataset), gy_context_free(s.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run),
        cmocka_unit_test(a_dataset_and_an_iterator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
