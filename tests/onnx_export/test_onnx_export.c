/* What the C function promises about failures. The tests in Python check the models themselves. */
#include <stdlib.h>

#include "gyre/onnx_export.h"
#include "support/allocator.h"
#include "support/folder.h"

typedef struct scene {
    counting_allocator memory;
    gy_context *context;
    gy_var *w;
    gy_program *program;
    const char *folder, *path;
} scene;

static gy_value is_small(gy_trace *t, gy_value state, void *user) {
    (void)user;
    return gy_less(gy_reduce_sum(gy_at(state, 0), NULL), gy_scalar(t, 9));
}

static gy_value rise(gy_trace *t, gy_value h, void *user) {
    gy_check(gy_less(h, gy_scalar(t, 99)), "too large");
    return gy_add(gy_erf(gy_matmul(h, gy_read(t, user))), gy_cumprod(h, 1));
}

static gy_value stay(gy_trace *t, gy_value h, void *user) { return (void)t, (void)user, h; }

static gy_value trip(gy_trace *t, gy_value state, void *user) {
    gy_value h =
        gy_switch_case(t, gy_trip(t), (gy_fn[]){rise, stay}, 2, rise, gy_at(state, 0), user);
    return GY_TUPLE(t, h, gy_array_write(gy_at(state, 1), gy_trip(t), h));
}

/* A training step with some op of each family. */
static void scene_init(scene *s) {
    *s = (scene){.folder = temporary_folder()};
    s->path = path_in(s->folder, "step.onnx");
    counting_allocator_init(&s->memory);
    gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .allocator = &s->memory.allocator),
                   &s->context);
    gy_optimizer *sgd;
    gy_trace *t;
    gy_optimizer_new(s->context, "sgd", GY_SGD, 0.1, NULL, &sgd);
    gy_var_create(s->context, "w", GY_F64, GY_SHAPE(2, 2), NULL, &s->w);
    gy_trace_new(s->context, GY_OPTIONS(gy_trace_options, .training = GY_ON), &t);
    gy_value x = gy_input(t, "x", GY_F64, GY_SHAPE(GY_ANY, 2), NULL);
    x = gy_add(x, gy_random_uniform(t, GY_F64, gy_shape_of(x)));
    gy_value array = gy_array(t, GY_F64, 0, GY_OPTIONS(gy_array_options, .dynamic_size = true));
    gy_value last = gy_while(t, is_small, trip, GY_TUPLE(t, x, array), s->w, NULL);
    gy_value all = gy_sort(gy_array_stack(gy_at(last, 1)), 0, false);
    gy_value loss = gy_add(gy_reduce_max(all, NULL), gy_log_determinant(gy_read(t, s->w)));
    gy_minimize(sgd, loss);
    if (gy_compile(t, loss, NULL, &s->program) != GY_OK)
        fail_msg("%s", gy_context_message(s->context));
    gy_trace_free(t);
    gy_optimizer_free(sgd);
}

static void scene_free(scene *s) {
    gy_program_free(s->program);
    gy_context_free(s->context);
    assert_int_equal(s->memory.live_blocks, 0);
}

static void assert_refused(const scene *s, const gy_onnx_export_options *options, gy_status status,
                           const char *phrase) {
    write_file(s->path, "old", 3);
    assert_int_equal(gy_program_export_onnx(s->program, s->path, options), status);
    assert_mentions(gy_context_message(s->context), phrase);
    assert_string_equal((const char *)read_file(s->path).bytes, "old");
    assert_string_equal(folder_listing(s->folder, ""), "step.onnx");
}

static const gy_note notes[] = {{"task", "none"}, {"task", "another"}, {"key", NULL}};

/* A sanitized build makes a request of each object, and thousands of those are alike. */
TEST(each_refused_allocation_leaves_the_old_file_and_no_memory) {
    enum { MOST_TRIES = 1500 };
    scene s;
    scene_init(&s);
    const gy_onnx_export_options *options =
        GY_OPTIONS(gy_onnx_export_options, .notes = notes, .note_count = 1);
    int64_t blocks = s.memory.live_blocks, before = s.memory.requests;
    assert_int_equal(gy_program_export_onnx(s.program, s.path, options), GY_OK);
    contents whole = read_file(s.path);
    int64_t count = s.memory.requests - before;
    int64_t step = getenv("GYRE_REFUSE_ALL") ? 1 : count / MOST_TRIES + 1;
    assert_true(count > 10);
    for (int64_t i = 1; i <= count; i += step) {
        s.memory.refuse = s.memory.requests + i;
        s.memory.refuse_rest = i / step % 4 == 0;
        assert_refused(&s, options, GY_OUT_OF_MEMORY, "memory");
        assert_int_equal(s.memory.live_blocks, blocks);
    }
    s.memory.refuse = 0;
    assert_int_equal(gy_program_export_onnx(s.program, s.path, options), GY_OK);
    assert_int_equal(read_file(s.path).size, whole.size);
    assert_memory_equal(read_file(s.path).bytes, whole.bytes, whole.size);
    scene_free(&s);
}

TEST(a_full_disk_leaves_the_old_file) {
    scene s;
    scene_init(&s);
    limit_file_size(100);
    assert_refused(&s, NULL, GY_IO_ERROR, "step.onnx");
    limit_file_size(-1);
    scene_free(&s);
}

TEST(a_program_that_is_out_of_date_is_refused) {
    scene s;
    scene_init(&s);
    gy_var_freeze(s.w, true);
    assert_refused(&s, NULL, GY_OUT_OF_DATE, "frozen");
    scene_free(&s);
}

static void assert_notes_refused(const scene *s, const gy_note *given, int64_t count,
                                 const char *phrase) {
    assert_refused(s, GY_OPTIONS(gy_onnx_export_options, .notes = given, .note_count = count),
                   GY_INVALID, phrase);
}

TEST(bad_arguments_are_refused) {
    scene s;
    scene_init(&s);
    assert_int_equal(gy_program_export_onnx(NULL, s.path, NULL), GY_INVALID);
    assert_int_equal(gy_program_export_onnx(s.program, NULL, NULL), GY_INVALID);
    assert_mentions(gy_context_message(s.context), "export_onnx", "path");
    assert_refused(&s, &(gy_onnx_export_options){0}, GY_INVALID, "size");
    assert_notes_refused(&s, NULL, 1, "note_count");
    assert_notes_refused(&s, notes, -1, "note_count");
    assert_notes_refused(&s, notes, 2, "\"task\"");
    assert_notes_refused(&s, notes + 1, 2, "a text");
    scene_free(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_refused_allocation_leaves_the_old_file_and_no_memory),
        cmocka_unit_test(a_full_disk_leaves_the_old_file),
        cmocka_unit_test(a_program_that_is_out_of_date_is_refused),
        cmocka_unit_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
