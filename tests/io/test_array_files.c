/* The array readers on what NumPy would not write, and their use of memory. What it does write is
   in interop/test_numpy_files.py. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "support/allocator.h"
#include "support/datasets.h"

static char path[] = "/tmp/gyre-arrays-XXXXXX";

static void write_file(const void *bytes, size_t size, bool gzipped) {
    gzFile file = gzopen(path, gzipped ? "wb1" : "wbT");
    assert_int_equal(gzwrite(file, bytes, (unsigned)size), size);
    assert_int_equal(gzclose(file), Z_OK);
}

/* An npy file with this header, and then `size` bytes that count up from 1. */
static void write_npy(const char *header, size_t size, bool gzipped) {
    size_t length = strlen(header), total = 10 + length + size;
    uint8_t *bytes = malloc(total + 1);
    (void)snprintf((char *)bytes, total + 1, "\x93NUMPY\1...%s", header);
    bytes[7] = 0;
    bytes[8] = (uint8_t)length;
    bytes[9] = (uint8_t)(length >> 8);
    for (size_t i = 0; i < size; i++) bytes[10 + length + i] = (uint8_t)(i + 1);
    write_file(bytes, total, gzipped);
    free(bytes);
}

#define HEADER(type, shape) "{'descr': '" type "', 'fortran_order': False, 'shape': " shape ", }\n"

static gy_status try_reading(const gy_file_options *options) {
    gy_file *file;
    gy_status status = gy_file_read(shared_context(), path, options, &file);
    assert_int_equal(file == NULL, status != GY_OK);
    gy_file_free(file);
    return status;
}

static const char *rows_text(void) {
    gy_dataset *d;
    gy_dataset_from_file(shared_context(), path, NULL, &d);
    return dataset_text(d);
}

TEST(headers_as_other_writers_spell_them) {
    const char *const headers[] = {
        HEADER("|u1", "(2, 2)"),
        "{'shape':(2L,2L),'fortran_order':False,'descr':'u1'}",
        "{ \"descr\" : \"<u1\" ,\n \"fortran_order\" : False , \"shape\" : ( 2 , 2 , ) }  \r\n",
    };
    for (int i = 0; i < LENGTH(headers); i++) {
        write_npy(headers[i], 4, false);
        assert_string_equal(rows_text(), "[1 2] [3 4]");
    }
}

TEST(elements_need_not_be_aligned_in_the_file) {
    write_npy(HEADER("<i4", "(1,)") " ", 4, false);
    gy_file *file;
    int64_t count;
    assert_int_equal(gy_file_read(shared_context(), path, NULL, &file), GY_OK);
    const gy_field *arrays = gy_file_tensors(file, &count);
    const gy_tensor *x = gy_field_tensor(arrays, count, "");
    assert_int_equal((uintptr_t)x->data % 4, 0);
    assert_tensor(*x, VECTOR(GY_I32, 0x04030201), 0);
    assert_null(gy_field_tensor(arrays, count, "x"));
    gy_file_free(file);
}

TEST(bad_headers) {
    const char *const cases[][2] = {
        {"", "malformed at character 1"},
        {HEADER("|u1", "(-4,)"), "malformed at character 52"},
        {HEADER("|u1", "(2 2)"), "malformed"},
        {HEADER("|u1", "(4,), 'shape': (4,)"), "malformed"},
        {HEADER("|u1", "(4,), 'other': 1"), "malformed"},
        {HEADER("|u1", "(4,)") "x", "malformed"},
        {HEADER("\x1b[2J", "(4,)"), "malformed"},
        {"{'descr': '|u1', 'shape': (4,)}", "lacks descr, fortran_order or shape"},
        {HEADER("<f16", "(4,)"), "'<f16' cannot be read"},
        {HEADER("<i3", "(4,)"), "'<i3' cannot be read"},
        {HEADER("|u1", "(5,)"), "describes 5 bytes of elements, and 4 bytes follow"},
        {HEADER("|u1", "(3,)"), "more than the 71 bytes"},
        {HEADER("<f8", "(1000000000000,)"), "truncated"},
        {HEADER("|u1", "(99999999999999999999999,)"), "impossibly large"},
        {HEADER("|u1", "(4294967296, 4294967296)"), "impossibly large"},
        {HEADER("|u1", "(0, 4294967296, 4294967296)"), "impossibly large"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        write_npy(cases[i][0], 4, false);
        assert_refused(try_reading(NULL), GY_BAD_FILE, path, cases[i][1]);
    }
}

#define WRITE(bytes) write_file(bytes, sizeof(bytes) - 1, false)

TEST(bad_openings) {
    WRITE("");
    assert_refused(try_reading(NULL), GY_BAD_FILE, path, "is empty");
    WRITE("a,b\n1,2\n");
    assert_refused(try_reading(NULL), GY_BAD_FILE, path, "not an npy, npz or IDX file");
    WRITE("\x93NUMPY\4\0\0\0");
    assert_refused(try_reading(NULL), GY_BAD_FILE, "version 4.0 is unknown");
    WRITE("\x93NUMPY\2\0\xff\xff\xff\xff");
    assert_refused(try_reading(NULL), GY_BAD_FILE, "4294967295 bytes, and the limit is 10000");
    WRITE("\0\0\x08\x09");
    assert_refused(try_reading(NULL), GY_BAD_FILE, "more than 8 axes");
    WRITE("\0\0\x08\0\7");
    gy_dataset *d;
    assert_refused(gy_dataset_from_file(shared_context(), path, NULL, &d), GY_INVALID, path,
                   "has no rows");
}

TEST(a_file_cut_anywhere_is_refused) {
    for (int gzipped = 0; gzipped < 2; gzipped++) {
        write_npy(HEADER(">i2", "(3, 2)"), 12, gzipped);
        struct stat about;
        assert_int_equal(stat(path, &about), 0);
        for (off_t size = about.st_size - 1; size > 0; size--) {
            assert_int_equal(truncate(path, size), 0);
            assert_refused(try_reading(NULL), GY_BAD_FILE, path, "truncated");
        }
    }
}

TEST(what_is_not_a_file) {
    gy_file *file;
    assert_refused(gy_file_read(shared_context(), "/tmp", NULL, &file), GY_IO_ERROR,
                   "/tmp: is a folder");
    assert_refused(gy_file_read(shared_context(), NULL, NULL, &file), GY_INVALID, "NULL");
    assert_int_equal(unlink(path), 0);
    assert_refused(try_reading(NULL), GY_IO_ERROR, path, "cannot open: No such file");
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_refused(try_reading(NULL), GY_IO_ERROR, path, "not a regular file");
    assert_int_equal(unlink(path), 0);
}

/* Reads the file, which must end so, and returns the most memory that this took. */
static int64_t peak_memory(gy_status expected) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    gy_context *context = seeded_context(0, &counter.allocator);
    gy_file *file;
    assert_int_equal(gy_file_read(context, path, NULL, &file), expected);
    gy_context_free(context);
    gy_file_free(file);
    return counter.peak_bytes;
}

TEST(a_large_plain_file_is_held_once) {
    write_npy(HEADER("|u1", "(2000, 1000)"), 2000000, false);
    assert_in_range(peak_memory(GY_OK), 2000000, 2100000);
    assert_int_equal(try_reading(GY_OPTIONS(gy_file_options, .memory_limit = 1)), GY_OK);
}

TEST(sizes_are_refused_before_memory_is_taken) {
    write_npy(HEADER("|u1", "(1000000000,)"), 100, true);
    assert_in_range(peak_memory(GY_BAD_FILE), 1, 100000);
    write_npy(HEADER("|i1", "(1000,)"), 1000, true);
    assert_int_equal(try_reading(GY_OPTIONS(gy_file_options, .memory_limit = 4000)), GY_OK);
    assert_refused(try_reading(GY_OPTIONS(gy_file_options, .memory_limit = 3999)), GY_OUT_OF_MEMORY,
                   path, "4000 bytes", "memory_limit is 3999");
}

static gy_status read_rows(const gy_allocator *allocator, void *user) {
    (void)user;
    gy_context *context = seeded_context(0, allocator);
    gy_dataset *d = NULL;
    gy_status status = context ? gy_dataset_from_file(context, path, NULL, &d) : GY_OUT_OF_MEMORY;
    gy_dataset_free(d);
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_is_a_status) {
    write_npy(HEADER(">i2", "(3, 2)"), 12, true);
    refuse_each_allocation(read_rows, NULL);

    /* zipfile's deflated archive of np.save("a", np.uint8([7, 8])). */
    static const char archive[] =
        "\x50\x4b\x03\x04\x14\x00\x00\x00\x08\x00\x00\x00\x21\x00\xfa\x4c\xea\xe9\x46\x00\x00\x00"
        "\x82\x00\x00\x00\x05\x00\x00\x00\x61\x2e\x6e\x70\x79\x9b\xec\x17\xea\x1b\x10\xc9\xc8\x50"
        "\xc6\x50\xad\x9e\x92\x5a\x9c\x5c\xa4\x6e\xa5\xa0\x5e\x53\x6a\xa8\xae\xa3\xa0\x9e\x96\x5f"
        "\x54\x52\x94\x98\x17\x9f\x5f\x94\x92\x0a\x12\x77\x4b\xcc\x29\x4e\x05\x8a\x17\x67\x24\x16"
        "\xa4\x02\xf9\x1a\x46\x3a\x9a\x3a\x0a\xb5\x0a\x14\x00\x2e\x76\x0e\x00\x50\x4b\x01\x02\x14"
        "\x03\x14\x00\x00\x00\x08\x00\x00\x00\x21\x00\xfa\x4c\xea\xe9\x46\x00\x00\x00\x82\x00\x00"
        "\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x01\x00\x00\x00\x00\x61\x2e\x6e"
        "\x70\x79\x50\x4b\x05\x06\x00\x00\x00\x00\x01\x00\x01\x00\x33\x00\x00\x00\x69\x00\x00\x00"
        "\x00\x00";
    write_file(archive, sizeof archive - 1, true);
    assert_string_equal(rows_text(), "7 8");
    refuse_each_allocation(read_rows, NULL);
    assert_refused(try_reading(GY_OPTIONS(gy_file_options, .memory_limit = 100)), GY_OUT_OF_MEMORY,
                   "too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(headers_as_other_writers_spell_them),
        cmocka_unit_test(elements_need_not_be_aligned_in_the_file),
        cmocka_unit_test(bad_headers),
        cmocka_unit_test(bad_openings),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(what_is_not_a_file),
        cmocka_unit_test(a_large_plain_file_is_held_once),
        cmocka_unit_test(sizes_are_refused_before_memory_is_taken),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    if (close(mkstemp(path)) != 0) return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    (void)unlink(path);
    return failures;
}
