/* The library's sort, against the C library's. */
#include <stdlib.h>

#include "base/sort.h"
#include "support/tensors.h"

typedef struct record {
    int key, place;
    char ballast[12];
} record;

static int by_key(const void *a, const void *b) {
    return ((const record *)a)->key - ((const record *)b)->key;
}

static int by_key_and_place(const void *a, const void *b) {
    return by_key(a, b) ? by_key(a, b) : ((const record *)a)->place - ((const record *)b)->place;
}

TEST(items_come_in_order_and_equal_ones_keep_theirs) {
    static record actual[3000], expected[LENGTH(actual)];
    sort_items(NULL, 0, sizeof(record), by_key);
    for (int count = 1; count <= LENGTH(actual); count += 1 + count / 8) {
        gy_tensor noise = random_tensor(GY_F64, GY_SHAPE(count), (uint64_t)count);
        for (int pattern = 0; pattern < 4; pattern++) {
            for (int i = 0; i < count; i++) {
                int keys[] = {i, -i, (int)(3 * element_at(noise, i)),
                              (int)(1e6 * element_at(noise, i))};
                actual[i] = expected[i] = (record){keys[pattern], i, {(char)i}};
            }
            sort_items(actual, count, sizeof(record), by_key);
            qsort(expected, (size_t)count, sizeof(record), by_key_and_place);
            assert_memory_equal(actual, expected, (size_t)count * sizeof(record));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_come_in_order_and_equal_ones_keep_theirs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
