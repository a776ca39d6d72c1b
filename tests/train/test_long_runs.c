/* However long training goes on, it holds no more memory, and takes none but the allocator's. */
#include <stdlib.h>

#include "support/folder.h"
#include "support/training.h"

/* A sanitizer makes a step some twenty times slower. */
#ifdef GYRE_SANITIZE
enum { STEPS = 20000 };
#else
enum { STEPS = 1000000 };
#endif

FN(is_large) { return gy_greater(gy_reduce_max(in, NULL), gy_scalar(t, 1)); }
FN(shrink) { return gy_mul(in, gy_sigmoid(gy_read(t, scalar_weight(t)))); }

/* The batch decides the trips of a loop, and so the length of its tape. */
FN(step) {
    gy_value x = gy_while(t, is_large, shrink, in, NULL,
                          GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 2)));
    gy_value loss = gy_reduce_mean(gy_square(x), NULL);
    gy_metric_mean("x", x, NULL);
    gy_summary(GY_SUMMARY_SCALAR, "loss", loss);
    if (gy_trace_is_training(t)) gy_minimize(user, loss);
    return loss;
}

/* Trains in 20 loops, each followed by an evaluation, and looks at the memory after each. */
static void assert_flat(int mode, int64_t steps) {
    enum { LOOPS = 20, WARM = 4 };
    counting_allocator memory;
    counting_allocator_init(&memory);
    gy_context *context = small_context(&memory.allocator);
    gy_optimizer *adam;
    gy_dataset *rows;
    gy_iterator *batches;
    gy_controller *controller;
    assert_done(context, gy_optimizer_new(context, "adam", GY_ADAM, 1e-6, NULL, &adam));
    gy_dataset_from_arrays(context, &(gy_field){"", counting_to(7)}, 1, NULL, NULL, &rows);
    gy_dataset_shuffle(rows, NULL);
    gy_dataset_batch(rows, 2, NULL);
    gy_dataset_repeat(rows, GY_ENDLESS);
    assert_done(context, gy_iterator_new(rows, &batches));
    gy_trainer *trainer = trainer_in(mode, context, batches, step, adam, NULL);
    gy_evaluator *evaluator =
        evaluator_in(mode, context, iterator_over(context, counting_to(3), 2, 1), step, adam, NULL);
    const char *folder = temporary_folder();
    int64_t length = steps / LOOPS, live = 0, peak = 0;
    assert_done(context,
                gy_controller_new(context, trainer, evaluator,
                                  GY_OPTIONS(gy_controller_options, .iterations_per_loop = {length},
                                             .checkpoint_dir = folder, .max_to_keep = 1,
                                             .summary_dir = folder, .summary_interval = length),
                                  &controller));
    for (int loop = 1; loop <= LOOPS; loop++) {
        assert_done(context, gy_controller_train_and_evaluate(controller, loop * length, -1, 0));
        if (loop == WARM) live = memory.live_bytes, peak = memory.peak_bytes;
    }
    assert_close(value_of(context, "adam/step"), (double)steps, 0);
    assert_int_equal(memory.live_bytes, live);
    assert_int_equal(memory.peak_bytes, peak);
    gy_controller_free(controller), gy_evaluator_free(evaluator), gy_trainer_free(trainer);
    gy_dataset_free(rows), gy_optimizer_free(adam), gy_context_free(context);
    assert_int_equal(memory.live_blocks, 0);
}

TEST(a_compiled_loop_keeps_memory_flat) { assert_flat(STEP_IN_COMPILED_LOOP, STEPS); }
TEST(a_host_loop_keeps_memory_flat) { assert_flat(STEP_IN_HOST_LOOP, STEPS); }
TEST(eager_steps_keep_memory_flat) { assert_flat(STEP_EAGERLY, STEPS / 200); }

/* ---- The C library's allocator. glibc lets a program stand in for it, but a sanitizer already
   does. The counting allocator uses posix_memalign, and so is not counted here. */

#if defined(__GLIBC__) && !defined(GYRE_SANITIZE)
static int64_t mallocs;

/* NOLINTBEGIN(*-reserved-identifier, cert-dcl*, readability-inconsistent-declaration-*) */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

GY_API void *malloc(size_t size) { return mallocs++, __libc_malloc(size); }
GY_API void *calloc(size_t count, size_t size) { return mallocs++, __libc_calloc(count, size); }
GY_API void *realloc(void *old, size_t size) { return mallocs++, __libc_realloc(old, size); }
/* NOLINTEND(*-reserved-identifier, cert-dcl*, readability-inconsistent-declaration-*) */

/* It has enough variables and buffers that qsort would ask for memory. */
FN(deep_step) {
    gy_value x = gy_expand_dims(in, 1);
    for (int i = 0; i < 40; i++) x = gy_tanh(gy_dense(x, (char[]){(char)('0' + i), 0}, 2, NULL));
    return step(t, gy_reduce_sum(x, GY_AXES(1)), user);
}

TEST(no_memory_bypasses_the_allocator) {
    gy_tensor rows = counting_to(5);
    const char *path = path_in(temporary_folder(), "weights");
    int64_t before = mallocs;
    free(strdup(path));
    assert_int_equal(mallocs, ++before);
    FOR_EACH_STEP_MODE(mode) {
        counting_allocator memory;
        counting_allocator_init(&memory);
        gy_context *context = small_context(&memory.allocator);
        gy_optimizer *adam;
        gy_checkpoint *saved, *read;
        assert_done(context, gy_optimizer_new(context, "adam", GY_ADAM, 0.1, NULL, &adam));
        gy_trainer *trainer =
            trainer_in(mode, context, iterator_over(context, rows, 2, 1), deep_step, adam, NULL);
        assert_done(context, gy_trainer_train(trainer, 3));
        assert_done(context, gy_checkpoint_new(context, NULL, &saved));
        assert_done(context, gy_checkpoint_write(saved, path));
        assert_done(context, gy_checkpoint_read(context, path, &read));
        assert_done(context, gy_checkpoint_restore(read, NULL));
        gy_checkpoint_free(saved), gy_checkpoint_free(read), gy_trainer_free(trainer);
        gy_optimizer_free(adam), gy_context_free(context);
    }
    assert_int_equal(mallocs, before);
}
#else
TEST(no_memory_bypasses_the_allocator) { skip(); }
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compiled_loop_keeps_memory_flat),
        cmocka_unit_test(a_host_loop_keeps_memory_flat),
        cmocka_unit_test(eager_steps_keep_memory_flat),
        cmocka_unit_test(no_memory_bypasses_the_allocator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
