/* Whose weights they are, and how long they last. Each model is y = w, so a step of SGD at the
   rate 0.25 halves the distance to the target. */
#include "support/allocator.h"
#include "support/fixture.h"

static float targets[] = {8};
static const gy_field rows = {"", {GY_F32, {1, {1}}, targets}};
static const gy_data data = {sizeof data, &rows, 1, &rows, 1};

static gy_value constant_w(gy_trace *t, gy_value x, void *unused) {
    (void)unused;
    gy_value w = gy_read(t, gy_parameter(t, "w", GY_F32, GY_SCALAR, NULL));
    return gy_add(gy_mul(x, gy_scalar(t, 0)), w);
}

static gy_model *fitted(gy_context *context, gy_weights *weights, int64_t epochs) {
    gy_model *model;
    gy_optimizer *sgd;
    assert_done(context, gy_model_new(context, constant_w, NULL,
                                      GY_OPTIONS(gy_model_options, .weights = weights), &model));
    assert_done(context, gy_model_add_loss(model, "", gy_squared_error, 1));
    assert_done(context, gy_optimizer_new(context, "sgd", GY_SGD, 0.25, NULL, &sgd));
    assert_done(context,
                gy_model_fit(model, sgd, &data,
                             GY_OPTIONS(gy_data_options, .batch_size = 1, .epochs = epochs), NULL));
    gy_optimizer_free(sgd);
    return model;
}

static double prediction(gy_context *context, gy_model *model) {
    assert_done(context, gy_model_predict(model, &(gy_data){sizeof(gy_data), &rows, 1},
                                          GY_OPTIONS(gy_data_options, .batch_size = 1)));
    return *(const float *)gy_model_outputs(model, NULL)->tensor.data;
}

static double number_called(gy_context *context, const char *name) {
    return gy_field_number(&(gy_field){"", gy_var_get(gy_var_find(context, name))}, 1, "");
}

static gy_context *counted_context(counting_allocator *memory) {
    gy_context *context;
    counting_allocator_init(memory);
    gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .allocator = &memory->allocator),
                   &context);
    return context;
}

TEST(each_model_has_its_own_weights_under_the_same_names) {
    counting_allocator memory;
    gy_context *context = counted_context(&memory);
    gy_model *first = fitted(context, NULL, 1), *second = fitted(context, NULL, 2);
    assert_true(number_called(context, "w") == 6 && number_called(context, "sgd/step") == 2);
    assert_true(prediction(context, second) == 6 && prediction(context, first) == 4);

    gy_checkpoint *saved;
    assert_ends(context, gy_checkpoint_new(context, NULL, &saved), GY_INVALID, "several models");
    assert_done(context, gy_weights_enter(gy_model_weights(first)));
    assert_true(number_called(context, "w") == 4 && number_called(context, "global_step") == 1);
    assert_done(context, gy_checkpoint_new(context, NULL, &saved));
    assert_done(context, gy_weights_enter(gy_model_weights(second)));
    assert_done(context, gy_checkpoint_restore(saved, NULL));
    assert_ends(context, gy_weights_leave(gy_model_weights(first)), GY_INVALID, "not the last");
    assert_done(context, gy_weights_leave(gy_model_weights(second)));
    assert_done(context, gy_weights_leave(gy_model_weights(first)));
    assert_true(prediction(context, second) == 4);

    gy_model *sharing = fitted(context, gy_model_weights(first), 1);
    assert_true(prediction(context, first) == 6 && prediction(context, second) == 4);
    gy_context_free(context), gy_checkpoint_free(saved);
    gy_model_free(first), gy_model_free(second), gy_model_free(sharing);
    assert_int_equal(memory.live_bytes, 0);
}

TEST(a_freed_model_frees_its_weights_once_no_program_uses_them) {
    counting_allocator memory;
    gy_context *context = counted_context(&memory);
    gy_model_free(fitted(context, NULL, 3));
    gy_trace *t;
    gy_program *program;
    gy_run *run;
    assert_done(context, gy_trace_new(context, NULL, &t));
    assert_done(context, gy_compile(t, gy_read(t, gy_var_find(context, "w")), NULL, &program));
    assert_done(context, gy_run_new(program, &run));
    gy_trace_free(t), gy_program_free(program);

    gy_model_free(fitted(context, NULL, 1));
    int64_t held = memory.live_bytes;
    for (int i = 0; i < 5; i++) gy_model_free(fitted(context, NULL, 1));
    assert_int_equal(memory.live_bytes, held);
    assert_done(context, gy_run_call(run));
    assert_true(gy_field_number(gy_run_outputs(run, NULL), 1, "") == 7);
    assert_true(number_called(context, "w") == 4);
    gy_run_free(run), gy_context_free(context);
    assert_int_equal(memory.live_bytes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_model_has_its_own_weights_under_the_same_names),
        cmocka_unit_test(a_freed_model_frees_its_weights_once_no_program_uses_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
