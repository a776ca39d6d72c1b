/* Saving and restoring an iterator, and what a failure leaves behind, over random pipelines. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "support/datasets.h"

enum { PIPELINES = 200, MOST_READ = 16 };

/* One seed gives one sequence of elements, however these are set. */
typedef struct recipe {
    uint64_t seed;
    probe *callback;     /* the source, or NULL for arrays */
    unsigned prefetches; /* a bit for each stage that gets one after it */
    int64_t drawn;
} recipe;

static int64_t pick(recipe *r, int64_t count) {
    return (int64_t)(random_bits((random_key){r->seed}, r->drawn++) % (uint64_t)count);
}

static gy_dataset *zipped_with_numbers(gy_dataset *d, int stage, int64_t length) {
    gy_dataset *numbers = numbers_in_memory(shared_context(), length, false), *zipped;
    gy_dataset_shuffle(numbers, NULL);
    gy_dataset_zip(shared_context(),
                   LIST(gy_zip_part, {(char[]){(char)('a' + stage), 0}, numbers}, {"", d}),
                   &zipped);
    gy_dataset_free(numbers);
    gy_dataset_free(d);
    return zipped;
}

/* Windows need elements of one shape. */
static void make_even(gy_dataset *d) {
    gy_dataset_padded_batch(d, 1, LIST(gy_pad_rule, {"x", .length = 4}), NULL);
}

static gy_dataset *cook(recipe r) {
    int64_t length = pick(&r, 8) ? 10 + pick(&r, 30) : pick(&r, 3);
    if (r.callback) r.callback->length = length, r.callback->ragged = true;
    gy_dataset *d = r.callback ? numbers_by_callback(shared_context(), r.callback)
                               : numbers_in_memory(shared_context(), length, true);
    bool stacked = false, endless = false;
    for (int stage = 0; stage < 5; stage++) {
        int64_t kind = pick(&r, 10), a = 1 + pick(&r, 4), b = 1 + pick(&r, 4);
        const gy_batch_options *options = GY_OPTIONS(gy_batch_options, .drop_remainder = b == 1);
        if (kind == 0)
            gy_dataset_shuffle(
                d, GY_OPTIONS(gy_shuffle_options, .buffer = endless || a > 2 ? b + 2 : 0));
        if (kind == 1) gy_dataset_repeat(d, a < 3 ? GY_ENDLESS : a - 1), endless |= a < 3;
        if (kind == 2) gy_dataset_take(d, 3 * a * b);
        if (kind == 3) gy_dataset_skip(d, a);
        if (kind == 4) gy_dataset_shard(d, 2, a % 2);
        if (kind == 5) d = zipped_with_numbers(d, stage, 5 * a * b);
        if (kind == 6) gy_dataset_padded_batch(d, a, NULL, 0, options), stacked = true;
        if (kind == 7 && !stacked) make_even(d), gy_dataset_window(d, a, b), stacked = true;
        if (kind == 8 && !(endless && b == 1))
            gy_dataset_bucket(d, "x", LIST(gy_bucket, {1, a}, {3, 2}, {GY_ANY, b}), NULL, 0,
                              options),
                stacked = true;
        if (r.prefetches >> stage & 1) gy_dataset_prefetch(d, b);
    }
    return d;
}

typedef struct history {
    int count;
    const char *elements[MOST_READ + 1]; /* "" after the end */
    gy_tensor positions[MOST_READ + 1];
} history;

static history record(recipe r) {
    gy_dataset *d = cook(r);
    int64_t length = gy_dataset_length(d);
    gy_iterator *it = iterate(d);
    history h = {0};
    for (; h.count == 0 || (h.count < MOST_READ && *h.elements[h.count - 1]); h.count++) {
        h.positions[h.count] = saved_position(it);
        h.elements[h.count] = read_text(it, 1);
        if (length != GY_ANY) assert_int_equal(*h.elements[h.count] != '\0', h.count < length);
    }
    gy_iterator_free(it);
    return h;
}

static void assert_same_elements(history actual, history expected) {
    assert_int_equal(actual.count, expected.count);
    for (int i = 0; i < expected.count; i++)
        assert_string_equal(actual.elements[i], expected.elements[i]);
}

TEST(neither_the_source_nor_a_prefetch_changes_the_elements) {
    for (uint64_t seed = 0; seed < PIPELINES; seed++) {
        history expected = record((recipe){seed});
        assert_same_elements(record((recipe){seed, &(probe){0}}), expected);
        assert_same_elements(record((recipe){seed, .prefetches = (unsigned)seed % 32}), expected);
    }
}

static void assert_resumes(recipe r, const history *h) {
    gy_iterator *it = iterate(cook(r));
    for (int jump = 0; jump < 4; jump++) {
        int start = (int)pick(&r, h->count);
        assert_int_equal(gy_iterator_seek(it, h->positions[start]), GY_OK);
        for (int i = start; i < h->count && i < start + 5; i++) {
            assert_tensor(gy_iterator_position(it), h->positions[i], 0);
            assert_string_equal(read_text(it, 1), h->elements[i]);
        }
    }
    gy_iterator_free(it);
}

TEST(any_position_resumes_exactly) {
    for (uint64_t seed = 0; seed < PIPELINES; seed++) {
        recipe r = {seed, seed % 2 ? &(probe){0} : NULL, seed % 3 ? 0 : (unsigned)seed % 16};
        history h = record(r);
        r.prefetches |= seed % 5 ? 0 : 16; /* one at the end may come and go */
        assert_resumes(r, &h);
    }
}

TEST(a_failed_read_can_be_made_again) {
    int failures = 0;
    for (uint64_t seed = 0; seed < PIPELINES; seed++) {
        history h = record((recipe){seed});
        probe p = {0};
        gy_iterator *it = iterate(cook((recipe){seed, &p}));
        for (int i = 0; i < h.count; i++) {
            const gy_field *fields;
            int64_t count;
            p.calls = 0;
            p.fail_every = 1 + (i + (int)seed) % 4;
            gy_status status = gy_iterator_next(it, &fields, &count);
            p.fail_every = 0;
            failures += status == GY_IO_ERROR;
            assert_string_equal(status == GY_IO_ERROR ? read_text(it, 1)
                                                      : fields_text(fields, count),
                                h.elements[i]);
        }
        gy_iterator_free(it);
    }
    assert_in_range(failures, PIPELINES, INT32_MAX);
}

/* The buffers span passes, so none of them is ever empty. */
static gy_iterator *endless_buffers(probe *p) {
    gy_dataset *d = numbers_by_callback(shared_context(), p);
    gy_dataset_repeat(d, GY_ENDLESS);
    gy_dataset_shuffle(d, GY_OPTIONS(gy_shuffle_options, .buffer = 7));
    gy_dataset_bucket(d, "x", LIST(gy_bucket, {1, 3}, {GY_ANY, 4}), NULL, 0, NULL);
    return iterate(d);
}

TEST(a_window_with_the_largest_shift_has_a_position) {
    gy_dataset *d = numbers_by_callback(shared_context(), &(probe){5});
    gy_dataset_window(d, 2, INT64_MAX);
    gy_iterator *it = iterate(d);
    assert_string_equal(read_text(it, 1), "[0 1]");
    assert_int_equal(gy_iterator_seek(it, gy_iterator_position(it)), GY_OK);
    assert_string_equal(read_text(it, 1), "");
    gy_iterator_free(it);
}

TEST(resuming_costs_no_more_after_many_passes) {
    probe first = {10, true}, second = {10, true};
    gy_iterator *it = endless_buffers(&first), *resumed = endless_buffers(&second);
    while (first.calls < 20000) assert_int_equal(gy_iterator_next(it, NULL, NULL), GY_OK);
    assert_int_equal(gy_iterator_seek(resumed, gy_iterator_position(it)), GY_OK);
    assert_string_equal(read_text(resumed, 1), read_text(it, 1));
    assert_in_range(second.calls, 1, 40);
    gy_iterator_free(it);
    gy_iterator_free(resumed);
}

static gy_iterator *epochs_of_six(uint64_t seed, int64_t batch_size, int64_t epochs) {
    gy_context *context = seeded_context(seed, NULL);
    gy_iterator *it;
    assert_int_equal(
        gy_data_iterator(
            context,
            GY_OPTIONS(gy_data, .x = &(gy_field){"", REALS(0, 1, 2, 3, 4, 5)}, .x_count = 1),
            GY_OPTIONS(gy_data_options, .batch_size = batch_size, .epochs = epochs,
                       .shuffle = true),
            &it, NULL),
        GY_OK);
    gy_context_free(context);
    return it;
}

TEST(a_position_carries_over_to_another_process_and_more_epochs) {
    for (int steps = 3; steps <= 4; steps++) {
        gy_iterator *unbroken = epochs_of_six(1, 2, 3), *resumed = epochs_of_six(1, 2, 3);
        gy_tensor position = saved_position(resumed);
        size_t bytes = (size_t)position.shape.dims[0] * sizeof(int64_t);
        int ends[2], status;
        assert_int_equal(pipe(ends), 0);
        pid_t child = fork();
        if (child == 0) {
            gy_iterator *it = epochs_of_six(1, 2, 2);
            read_text(it, steps);
            _exit(write(ends[1], gy_iterator_position(it).data, bytes) != (ssize_t)bytes);
        }
        close(ends[1]);
        assert_int_equal(read(ends[0], position.data, bytes), bytes);
        close(ends[0]);
        assert_int_equal(waitpid(child, &status, 0), child);

        assert_int_equal(gy_iterator_seek(resumed, position), GY_OK);
        read_text(unbroken, steps);
        assert_string_equal(read_text(resumed, 9), read_text(unbroken, 9));
        gy_iterator_free(unbroken);
        gy_iterator_free(resumed);
    }
}

static gy_tensor start_of(gy_iterator *it) {
    gy_tensor position = saved_position(it);
    gy_iterator_free(it);
    return position;
}

TEST(a_foreign_or_damaged_position_is_refused) {
    gy_dataset *d = numbers_in_memory(shared_context(), 6, false);
    gy_iterator *it = iterate(d), *six = epochs_of_six(1, 2, 2);
    read_text(it, 2);
    assert_refused(
        gy_iterator_seek(it, start_of(iterate(numbers_in_memory(shared_context(), 7, false)))),
        GY_INVALID, "another dataset");
    assert_refused(gy_iterator_seek(it, saved_position(six)), GY_INVALID, "another dataset");
    assert_int_equal(gy_iterator_seek(six, start_of(epochs_of_six(2, 2, 2))), GY_INVALID);
    assert_int_equal(gy_iterator_seek(six, start_of(epochs_of_six(1, 3, 2))), GY_INVALID);

    for (int64_t i = 0; i < saved_position(it).shape.dims[0]; i++) {
        gy_tensor position = saved_position(it);
        ((int64_t *)position.data)[i] ^= 1;
        assert_refused(gy_iterator_seek(it, position), GY_INVALID, "damaged");
    }
    assert_refused(gy_iterator_seek(it, INDEX(3)), GY_INVALID, "damaged");
    assert_string_equal(read_text(it, 9), "2 3 4 5");
    gy_iterator_free(it);
    gy_iterator_free(six);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_the_source_nor_a_prefetch_changes_the_elements),
        cmocka_unit_test(any_position_resumes_exactly),
        cmocka_unit_test(a_failed_read_can_be_made_again),
        cmocka_unit_test(a_window_with_the_largest_shift_has_a_position),
        cmocka_unit_test(resuming_costs_no_more_after_many_passes),
        cmocka_unit_test(a_position_carries_over_to_another_process_and_more_epochs),
        cmocka_unit_test(a_foreign_or_damaged_position_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
