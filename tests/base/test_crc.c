/* The CRC-32, against its definition. */
#include "base/crc.h"
#include "support/tensors.h"

static uint32_t bit_by_bit(const uint8_t *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    return ~crc;
}

TEST(the_published_check_value_comes_out) {
    assert_int_equal(crc_add(0, "123456789", 9), 0xcbf43926);
}

TEST(any_length_and_alignment_gives_the_same_whole_or_in_two_parts) {
    enum { LONGEST = 600, MOST_OFFSET = 16 };
    uint8_t message[LONGEST + MOST_OFFSET];
    for (uint32_t i = 0; i < sizeof message; i++) message[i] = (uint8_t)(i * i * 2654435761U >> 24);
    for (size_t size = 0; size <= LONGEST; size++) {
        const uint8_t *bytes = message + size % MOST_OFFSET;
        uint32_t expected = bit_by_bit(bytes, size);
        size_t first = size / 3;
        assert_int_equal(crc_add(0, bytes, size), expected);
        assert_int_equal(crc_add(crc_add(0, bytes, first), bytes + first, size - first), expected);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_check_value_comes_out),
        cmocka_unit_test(any_length_and_alignment_gives_the_same_whole_or_in_two_parts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
