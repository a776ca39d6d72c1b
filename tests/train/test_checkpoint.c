/* Checkpoints in memory and in files: what they hold, what they refuse, and what damage does. */
#include <stdio.h>

#include "io/output.h"
#include "io/safetensors.h"
#include "support/allocator.h"
#include "support/fixture.h"
#include "support/folder.h"

#define RESTORE(checkpoint, ...)                                                                   \
    gy_checkpoint_restore(checkpoint, GY_OPTIONS(gy_checkpoint_options, __VA_ARGS__))

/* A variable of every type, with an empty one, and a name that JSON must escape. */
static gy_context *assortment(uint64_t seed) {
    gy_context *context = small_context(NULL);
    for (gy_dtype dtype = GY_F32; dtype <= GY_BOOL; dtype++)
        variable_of(context, gy_dtype_name(dtype), random_tensor(dtype, GY_SHAPE(3, 5), seed));
    variable_of(context, "empty", zero_tensor(GY_F32, GY_SHAPE(0, 4)));
    variable_of(context, "net/\"größe\"\n\\u0000", REAL((double)seed));
    return context;
}

static gy_checkpoint *checkpoint_of(gy_context *context, const gy_checkpoint_options *options) {
    gy_checkpoint *checkpoint;
    assert_done(context, gy_checkpoint_new(context, options, &checkpoint));
    return checkpoint;
}

/* The bytes of a checkpoint of `context`, which is freed. */
static contents image_of(gy_context *context, const gy_checkpoint_options *options) {
    gy_checkpoint *checkpoint = checkpoint_of(context, options);
    gy_context_free(context);
    int64_t size;
    const void *bytes = gy_checkpoint_bytes(checkpoint, &size);
    contents image = {memcpy(lasting_memory((size_t)size), bytes, (size_t)size), (size_t)size};
    gy_checkpoint_free(checkpoint);
    return image;
}

static gy_checkpoint *parsed(gy_context *context, contents image) {
    gy_checkpoint *checkpoint;
    assert_done(context,
                gy_checkpoint_parse(context, image.bytes, (int64_t)image.size, &checkpoint));
    return checkpoint;
}

static const char *names_in(const gy_checkpoint *checkpoint) {
    error names = {0};
    int64_t count;
    const gy_field *fields = gy_checkpoint_tensors(checkpoint, &count);
    for (int64_t i = 0; i < count; i++) error_append(&names, "%s%s", i ? " " : "", fields[i].path);
    return lasting_string(names.message);
}

TEST(variables_come_back_from_a_file_and_from_memory) {
    const char *path = path_in(temporary_folder(), "model.safetensors");
    gy_context *source = assortment(1), *from_file = assortment(2), *from_memory = assortment(3);
    gy_checkpoint *original = checkpoint_of(source, NULL), *read;
    assert_done(source, gy_checkpoint_write(original, path));

    assert_done(from_file, gy_checkpoint_read(from_file, path, &read));
    assert_done(from_file, gy_checkpoint_restore(read, NULL));
    assert_same_variables(source, from_file, 0);
    gy_checkpoint *copy = parsed(from_memory, read_file(path));
    assert_done(from_memory, gy_checkpoint_restore(copy, NULL));
    assert_same_variables(source, from_memory, 0);

    gy_var_set(gy_var_find(source, "f64"), zero_tensor(GY_F64, GY_SHAPE(3, 5)));
    assert_done(source, gy_checkpoint_restore(original, NULL));
    assert_same_variables(source, from_file, 0);

    gy_context_free(source), gy_context_free(from_file), gy_context_free(from_memory);
    gy_checkpoint_free(original), gy_checkpoint_free(read), gy_checkpoint_free(copy);
}

static double next_of(gy_iterator *iterator) {
    const gy_field *fields;
    int64_t count;
    assert_int_equal(gy_iterator_next(iterator, &fields, &count), GY_OK);
    return element_at(fields[0].tensor, 0);
}

TEST(an_iterator_goes_back_to_its_position) {
    gy_context *context = small_context(NULL);
    gy_var *w = variable_of(context, "w", REAL(1));
    gy_iterator *iterator = iterator_over(context, counting_to(9), 0, 1);
    gy_iterator *other = iterator_over(context, counting_to(8), 0, 1);
    gy_checkpoint *without = checkpoint_of(context, NULL);
    next_of(iterator), next_of(iterator);
    gy_checkpoint *with =
        checkpoint_of(context, GY_OPTIONS(gy_checkpoint_options, .iterator = iterator));
    next_of(iterator);

    gy_var_set(w, REAL(2));
    assert_ends(context, RESTORE(without, .iterator = iterator), GY_INVALID, "no position");
    assert_int_not_equal(RESTORE(with, .iterator = other), GY_OK);
    assert_true(value_of(context, "w") == 2);
    assert_done(context, RESTORE(with, .iterator = iterator));
    assert_true(next_of(iterator) == 3 && value_of(context, "w") == 1);
    assert_done(context, gy_checkpoint_restore(with, NULL));

    gy_checkpoint_free(with), gy_checkpoint_free(without);
    gy_iterator_free(iterator), gy_iterator_free(other), gy_context_free(context);
}

TEST(mismatches_are_listed_and_change_nothing) {
    gy_context *source = small_context(NULL), *context = small_context(NULL);
    const char *const shared[] = {"fine", "reshaped", "retyped"};
    for (int i = 0; i < LENGTH(shared); i++) variable_of(source, shared[i], REALS(1, 2));
    variable_of(source, "old_name", REAL(1));
    variable_of(context, "fine", REALS(5, 6));
    variable_of(context, "reshaped", REALS(1, 2, 3));
    variable_of(context, "retyped", VECTOR(GY_F32, 1, 2));
    variable_of(context, "new_name", REAL(1));
    gy_checkpoint *checkpoint = parsed(context, image_of(source, NULL));

    assert_ends(context, gy_checkpoint_restore(checkpoint, NULL), GY_INVALID,
                "\"reshaped\" is f64[3], not f64[2]", "\"retyped\" is f32[2], not f64[2]",
                "not in the checkpoint: \"new_name\"", "without a variable: \"old_name\"");
    assert_ends(context, RESTORE(checkpoint, .allow_missing = true, .extra = GY_EXTRA_CREATE),
                GY_INVALID, "reshaped");
    assert_true(value_of(context, "fine") == 5);
    assert_null(gy_var_find(context, "old_name"));

    for (int i = 0; i < 300; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "layer%d/kernel", i);
        variable_of(context, name, REAL(0));
    }
    assert_ends(context, gy_checkpoint_restore(checkpoint, NULL), GY_INVALID, "layer0/kernel",
                " more", "old_name");
    gy_checkpoint_free(checkpoint), gy_context_free(context);
}

static gy_context *small_model(double value) {
    gy_context *context = small_context(NULL);
    const char *const names[] = {"adam/net/w/m", "adam/step", "adamant", "net/w"};
    for (int i = 0; i < LENGTH(names); i++) variable_of(context, names[i], REAL(value));
    variable_of(context, "global_step", INDEX(value));
    return context;
}

TEST(scopes_choose_what_is_saved) {
    const struct {
        gy_checkpoint_options options;
        const char *names;
    } cases[] = {
        {{0}, "adam/net/w/m adam/step adamant global_step net/w random/counter"},
        {{.weights_only = true, .except_scope = "adam"}, "adamant net/w"},
        {{.only_scope = "adam", .except_scope = "adam/step"}, "adam/net/w/m"},
        {{.only_scope = "net/"}, "net/w"},
    };
    gy_context *context = small_model(1);
    for (int i = 0; i < LENGTH(cases); i++) {
        gy_checkpoint_options options = cases[i].options;
        options.size = sizeof options;
        gy_checkpoint *checkpoint = checkpoint_of(context, &options);
        assert_string_equal(names_in(checkpoint), cases[i].names);
        gy_checkpoint_free(checkpoint);
    }
    gy_context_free(context);
}

TEST(options_choose_what_is_restored) {
    contents image = image_of(small_model(1), NULL);
    gy_context *context = small_model(2);
    gy_checkpoint *checkpoint = parsed(context, image);
    assert_done(context, RESTORE(checkpoint, .weights_only = true, .except_scope = "adam"));
    assert_true(value_of(context, "net/w") == 1 && value_of(context, "adamant") == 1);
    assert_true(value_of(context, "adam/step") == 2 && value_of(context, "global_step") == 2);
    variable_of(context, "head/w", REAL(7));
    assert_done(context, RESTORE(checkpoint, .allow_missing = true));
    assert_true(value_of(context, "head/w") == 7 && value_of(context, "global_step") == 1);
    gy_checkpoint_free(checkpoint), gy_context_free(context);

    context = small_context(NULL);
    checkpoint = parsed(context, image);
    assert_ends(context, RESTORE(checkpoint, .extra = GY_EXTRA_IGNORE), GY_INVALID, "none of its");
    variable_of(context, "adamant", REAL(7));
    assert_done(context, RESTORE(checkpoint, .extra = GY_EXTRA_IGNORE));
    assert_null(gy_var_find(context, "net/w"));
    assert_done(context, RESTORE(checkpoint, .extra = GY_EXTRA_CREATE));
    gy_context *source = small_model(1);
    assert_same_variables(context, source, 0);
    gy_checkpoint_free(checkpoint), gy_context_free(context), gy_context_free(source);
}

TEST(a_created_variable_is_frozen_as_its_first_declaration_says) {
    gy_context *context = small_context(NULL);
    gy_checkpoint *checkpoint = parsed(context, image_of(small_model(1), NULL));
    for (int i = 0; i < 2; i++) assert_done(context, RESTORE(checkpoint, .extra = GY_EXTRA_CREATE));
    gy_var_freeze(gy_var_find(context, "adamant"), true);
    gy_trace *t;
    assert_done(context, gy_trace_new(context, NULL, &t));
    const char *names[] = {"net/w", "adamant"};
    for (int i = 0; i < 2 * LENGTH(names); i++) {
        gy_tensor x = gy_var_get(gy_var_find(context, names[i / 2]));
        assert_true(gy_var_is_frozen(gy_parameter(t, names[i / 2], x.dtype, x.shape,
                                                  GY_OPTIONS(gy_var_options, .frozen = i == 0))));
    }
    gy_trace_free(t), gy_checkpoint_free(checkpoint), gy_context_free(context);
}

TEST(notes_are_kept_and_checked) {
    gy_context *context = small_context(NULL);
    gy_note notes[] = {{"vocabulary", "a\t\"b\"\nç"}, {"", ""}};
    const gy_checkpoint_options *options =
        GY_OPTIONS(gy_checkpoint_options, .notes = notes, .note_count = 2);
    gy_checkpoint *checkpoint = parsed(context, image_of(small_model(1), options));
    assert_string_equal(gy_checkpoint_note(checkpoint, "vocabulary"), notes[0].text);
    assert_string_equal(gy_checkpoint_note(checkpoint, "gyre.format"), "1");
    assert_null(gy_checkpoint_note(checkpoint, "other"));
    gy_checkpoint_free(checkpoint);

    notes[1].key = "gyre.crc32";
    assert_ends(context, gy_checkpoint_new(context, options, &checkpoint), GY_INVALID, "twice");
    notes[1].key = "\xff";
    assert_ends(context, gy_checkpoint_new(context, options, &checkpoint), GY_INVALID, "UTF-8");
    notes[1].key = NULL;
    assert_ends(context, gy_checkpoint_new(context, options, &checkpoint), GY_INVALID, "note 1");
    variable_of(context, "__metadata__", REAL(0));
    assert_ends(context, gy_checkpoint_new(context, NULL, &checkpoint), GY_INVALID, "reserves");
    assert_null(checkpoint);
    gy_context_free(context);
}

TEST(every_cut_and_every_flipped_bit_is_noticed) {
    contents image = image_of(small_model(3), NULL);
    gy_context *context = small_context(NULL);
    gy_checkpoint *checkpoint;
    for (int64_t size = 0; size < (int64_t)image.size; size++)
        assert_ends(context, gy_checkpoint_parse(context, image.bytes, size, &checkpoint),
                    GY_BAD_FILE, "truncated");
    for (size_t bit = 0; bit < 8 * image.size; bit++) {
        image.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (gy_checkpoint_parse(context, image.bytes, (int64_t)image.size, &checkpoint) !=
            GY_BAD_FILE)
            fail_at(__FILE__, __LINE__, "bit %zu of byte %zu", bit % 8, bit / 8);
        image.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    gy_context_free(context);
}

/* A file with this header, in which ' stands for ", and that many bytes of 2 after it. */
static const char *file_with(const char *header, size_t data_size) {
    size_t length = strlen(header);
    uint8_t *bytes = memset(lasting_memory(8 + length + data_size), 2, 8 + length + data_size);
    write_little_endian(bytes, 8, length);
    for (size_t i = 0; i < length; i++) bytes[8 + i] = header[i] == '\'' ? '"' : (uint8_t)header[i];
    const char *path = path_in(temporary_folder(), "odd.safetensors");
    write_file(path, bytes, 8 + length + data_size);
    return path;
}

#define ENTRY(name, dtype, shape, offsets)                                                         \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

TEST(inconsistent_files_are_named_with_the_cause) {
    static const struct {
        const char *header;
        size_t data_size;
        const char *cause;
    } cases[] = {
        {"[]", 0, "not a safetensors file"},
        {"{'a':", 0, "not valid JSON"},
        {"{} x", 0, "not valid JSON"},
        {"{'\xc0\xaf':1}", 0, "UTF-8"},
        {"{" ENTRY("a\\u0000b", "U8", "1", "0,1") "}", 1, "not valid JSON, at byte 17"},
        {"{}", 1, "too long"},
        {"{'a':[]}", 0, "\"a\" has no dtype"},
        {"{'__metadata__':[]}", 0, "not an object"},
        {"{'__metadata__':{'k':1}}", 0, "\"k\" is not text"},
        {"{'__metadata__':{'gyre.format':'1'}}", 0, "checksum"},
        {"{" ENTRY("a", "F32", "-1", "0,4") "}", 4, "shape of \"a\""},
        {"{" ENTRY("a", "F32", "0.5", "0,2") "}", 2, "shape of \"a\""},
        {"{" ENTRY("a", "F32", "1e30", "0,4") "}", 4, "shape of \"a\""},
        {"{" ENTRY("a", "F32", "4294967296,4294967296", "0,0") "}", 0, "do not match"},
        {"{" ENTRY("a", "F32", "0,4294967296,4294967296", "0,0") "}", 0, "large"},
        {"{" ENTRY("a", "F32", "2", "0,4") "}", 4, "do not match its 4 bytes"},
        {"{" ENTRY("a", "F32", "1", "4,0") "}", 4, "data_offsets"},
        {"{" ENTRY("a", "F32", "1", "0") "}", 4, "data_offsets"},
        {"{" ENTRY("a", "F32", "1", "4,8") "}", 8, "gap"},
        {"{" ENTRY("a", "F32", "1000000000000", "0,4000000000000") "}", 4, "truncated"},
        {"{" ENTRY("a", "U8", "2", "0,2") "," ENTRY("b", "U8", "2", "1,3") "}", 3, "overlap"},
        {"{" ENTRY("a", "U8", "1", "0,1") "," ENTRY("a", "U8", "1", "1,2") "}", 2, "two tensors"},
        {"{" ENTRY("a", "BOOL", "1", "0,1") "}", 1, "neither 0 nor 1"},
    };
    gy_context *context = small_context(NULL);
    gy_checkpoint *checkpoint;
    for (int i = 0; i < LENGTH(cases); i++) {
        const char *path = file_with(cases[i].header, cases[i].data_size);
        assert_ends(context, gy_checkpoint_read(context, path, &checkpoint), GY_BAD_FILE, path,
                    cases[i].cause);
    }
    uint8_t huge[16] = "........{";
    write_little_endian(huge, 8, SAFETENSORS_LARGEST_HEADER + 1);
    assert_ends(context, gy_checkpoint_parse(context, huge, 16, &checkpoint), GY_BAD_FILE, "limit");
    assert_ends(context, gy_checkpoint_read(context, temporary_folder(), &checkpoint), GY_IO_ERROR,
                "folder");
    gy_context_free(context);
}

TEST(an_unknown_type_matters_only_to_the_variable_that_wants_it) {
    const char *path = file_with(
        "{" ENTRY("odd", "U8", "1", "0,1") "," ENTRY("w", "I32", "", "1,5") "," ENTRY(
            "q", "F8_E4M3", "2", "5,7") "," ENTRY("deep", "U8", "1,1,1,1,1,1,1,1,1", "7,8") "}  ",
        8);
    gy_context *context = small_context(NULL);
    gy_checkpoint *checkpoint;
    assert_done(context, gy_checkpoint_read(context, path, &checkpoint));
    assert_string_equal(names_in(checkpoint), "odd w");
    variable_of(context, "w", SCALAR(GY_I32, 0));
    assert_done(context, RESTORE(checkpoint, .extra = GY_EXTRA_IGNORE));
    assert_true(value_of(context, "w") == 0x02020202);
    variable_of(context, "q", VECTOR(GY_F32, 0, 0));
    assert_ends(context, RESTORE(checkpoint, .extra = GY_EXTRA_IGNORE), GY_INVALID, path,
                "F8_E4M3");
    gy_checkpoint_free(checkpoint), gy_context_free(context);
}

TEST(a_full_disk_leaves_the_old_file_and_nothing_else) {
    const char *folder = temporary_folder(), *path = path_in(folder, "model");
    write_file(path, "old", 3);
    gy_context *context = assortment(1);
    gy_checkpoint *checkpoint = checkpoint_of(context, NULL);
    limit_file_size(100);
    gy_status status = gy_checkpoint_write(checkpoint, path);
    limit_file_size(-1);
    assert_ends(context, status, GY_IO_ERROR, path, "cannot write");
    assert_string_equal(read_file(path).bytes, "old");
    assert_string_equal(folder_listing(folder, ""), "model");

    assert_ends(context, gy_checkpoint_write(checkpoint, folder), GY_IO_ERROR,
                "not a regular file");
    assert_ends(context, gy_checkpoint_write(checkpoint, path_in(folder, "no/such")), GY_IO_ERROR,
                "no/such");
    gy_checkpoint_free(checkpoint), gy_context_free(context);
}

TEST(exports_count_on_from_the_highest_and_keep_five) {
    const char *folder = path_in(temporary_folder(), "new"), *base = path_in(folder, "m");
    gy_context *context = small_model(1);
    gy_checkpoint *checkpoint = checkpoint_of(context, NULL);
    int64_t id;
    assert_done(context, gy_checkpoint_write_numbered(checkpoint, base, 0, &id));
    assert_int_equal(id, 0);
    const char *const others[] = {"m-8.safetensors", "m-099.safetensors", "m-x-50.safetensors"};
    for (int i = 0; i < LENGTH(others); i++) write_file(path_in(folder, others[i]), "", 0);
    for (int expected = 9; expected < 13; expected++) {
        assert_done(context, gy_checkpoint_write_numbered(checkpoint, base, 0, &id));
        assert_int_equal(id, expected);
    }
    assert_done(context, gy_checkpoint_write_numbered(checkpoint, base, -1, NULL));
    assert_string_equal(folder_listing(folder, ""),
                        "m-8.safetensors m-9.safetensors m-10.safetensors m-11.safetensors "
                        "m-12.safetensors m-13.safetensors m-099.safetensors m-x-50.safetensors");
    assert_done(context, gy_checkpoint_write_numbered(checkpoint, base, 1, NULL));
    assert_string_equal(folder_listing(folder, ""),
                        "m-14.safetensors m-099.safetensors m-x-50.safetensors");
    gy_checkpoint_free(checkpoint), gy_context_free(context);
}

static gy_status round_trip(const gy_allocator *allocator, void *user) {
    const char *base = user;
    gy_context *context;
    gy_checkpoint *made = NULL, *read = NULL, *foreign = NULL;
    gy_status s = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (s == GY_OK) s = gy_checkpoint_read(context, base, &foreign);
    if (s == GY_OK) s = RESTORE(foreign, .extra = GY_EXTRA_CREATE);
    if (s == GY_OK) s = gy_checkpoint_new(context, NULL, &made);
    if (s == GY_OK) s = gy_checkpoint_write_numbered(made, base, 1, NULL);
    int64_t size;
    const void *bytes = gy_checkpoint_bytes(made, &size);
    if (s == GY_OK) s = gy_checkpoint_parse(context, bytes, size, &read);
    gy_checkpoint_free(made), gy_checkpoint_free(read), gy_checkpoint_free(foreign);
    gy_context_free(context);
    return s;
}

TEST(running_out_of_memory_is_a_status) {
    refuse_each_allocation(round_trip,
                           (void *)file_with("{" ENTRY("h", "BF16", "2", "0,4") "}", 4));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_come_back_from_a_file_and_from_memory),
        cmocka_unit_test(an_iterator_goes_back_to_its_position),
        cmocka_unit_test(mismatches_are_listed_and_change_nothing),
        cmocka_unit_test(scopes_choose_what_is_saved),
        cmocka_unit_test(options_choose_what_is_restored),
        cmocka_unit_test(a_created_variable_is_frozen_as_its_first_declaration_says),
        cmocka_unit_test(notes_are_kept_and_checked),
        cmocka_unit_test(every_cut_and_every_flipped_bit_is_noticed),
        cmocka_unit_test(inconsistent_files_are_named_with_the_cause),
        cmocka_unit_test(an_unknown_type_matters_only_to_the_variable_that_wants_it),
        cmocka_unit_test(a_full_disk_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(exports_count_on_from_the_highest_and_keep_five),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
