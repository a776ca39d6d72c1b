/* copy_matrix between every two layouts. */

#include "support/strided.h"

static void check_copy(strided to, strided from, const fenced *destination) {
    copy_matrix(to.rows, to.columns, to.size, to.data, to.row_stride, to.column_stride,
                strided_matrix(from));
    for (int64_t i = 0; i < to.rows; i++)
        for (int64_t j = 0; j < to.columns; j++)
            if (memcmp(strided_at(to, i, j), strided_at(from, i, j), (size_t)to.size) != 0)
                fail_msg("[%d,%d] of size %d differs at (%d, %d)", (int)to.rows, (int)to.columns,
                         (int)to.size, (int)i, (int)j);
    strided_check_gaps(to, destination);
}

static void check_layouts(int64_t size, int64_t rows, int64_t columns) {
    fenced source = fenced_new(1 << 17), destination = fenced_new(1 << 17);
    uint64_t seed = 1;
    for (layout l = 0; l < LAYOUTS; l++) {
        strided from = strided_place(&source, l, size, rows, columns, (l + rows) % 2);
        for (size_t i = 0; i < source.bytes; i++)
            element_set(source.data, 1, (int64_t)i, 127 * (next_uniform(&seed) + 1));
        for (layout to = 0; to < REPEATED_ROW; to++)
            check_copy(strided_place(&destination, to, size, rows, columns, (to + columns) % 2),
                       from, &destination);
    }
    fenced_free(&source);
    fenced_free(&destination);
}

static void check_size(int64_t size) {
    const int64_t lengths[] = {0, 1, 2, 3, 4, 5, 9, 16, 17, 35};
    enum { LENGTHS = LENGTH(lengths) };
    for (int i = 0; i < LENGTHS; i++)
        for (int j = 0; j < LENGTHS; j++) check_layouts(size, lengths[i], lengths[j]);
    check_layouts(size, 18, 131);
    copy_matrix(0, 3, size, NULL, 3, 1, (matrix){NULL, 3, 1});
}

TEST(copies_every_size_of_element) {
    check_size(1);
    check_size(4);
    check_size(8);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(copies_every_size_of_element)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
