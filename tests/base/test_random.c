/* The random streams, against Philox's published answers and the moments of a uniform draw. */
#include "base/random.h"
#include "support/testing.h"

static void assert_philox(const uint32_t counter[4], const uint32_t seed[2],
                          const uint32_t expected[4]) {
    random_key key = {.seed = (uint64_t)seed[1] << 32 | seed[0],
                      .draw = (uint64_t)counter[3] << 32 | counter[2],
                      .replica = (uint16_t)(counter[1] >> 16),
                      .stream = (uint8_t)(counter[1] >> 8)};
    int64_t block = (int64_t)(counter[1] & 0xFF) << 32 | counter[0];
    assert_int_equal(random_bits(key, 2 * block), (uint64_t)expected[1] << 32 | expected[0]);
    assert_int_equal(random_bits(key, 2 * block + 1), (uint64_t)expected[3] << 32 | expected[2]);
}

/* The three known answers that Random123 gives for philox4x32 with ten rounds. */
TEST(known_answers) {
    const uint32_t zeros[4] = {0}, ones[4] = {~0U, ~0U, ~0U, ~0U};
    assert_philox(zeros, zeros, (uint32_t[]){0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8});
    assert_philox(ones, ones, (uint32_t[]){0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD});
    assert_philox((uint32_t[]){0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344},
                  (uint32_t[]){0xA4093822, 0x299F31D0},
                  (uint32_t[]){0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1});
}

TEST(floats_are_the_top_bits_of_the_words_for_any_count) {
    enum { MOST = 200 };
    random_key key = {.seed = 0x123456789A, .draw = 0xBCDEF01234, .replica = 3, .stream = 1};
    for (int count = 0; count < MOST; count++) {
        float single[MOST + 1];
        double twice[MOST + 1];
        single[count + 1] = -1;
        twice[count + 1] = -1;
        int first = count % 3 ? count * 7 % 150 : 0;
        random_uniform(key, GY_F32, single + 1, first, count);
        random_uniform(key, GY_F64, twice + 1, first, count);
        for (int i = 0; i < count; i++) {
            uint32_t half = (uint32_t)(random_bits(key, (first + i) / 2) >> ((first + i) % 2 * 32));
            assert_close(single[i + 1], ldexp(half >> 8, -24), 0);
            assert_close(twice[i + 1], ldexp((double)(random_bits(key, first + i) >> 11), -53), 0);
        }
        assert_true(single[count + 1] == -1 && twice[count + 1] == -1);
    }
}

TEST(keys_that_differ_in_one_field_are_uniform_and_uncorrelated) {
    enum { N = 40000 };
    const random_key keys[] = {{0}, {.seed = 1}, {.draw = 1}, {.replica = 1}, {.stream = 1}};
    static float x[LENGTH(keys)][N];
    for (int a = 0; a < LENGTH(keys); a++) {
        random_uniform(keys[a], GY_F32, x[a], 0, N);
        for (int b = 0; b <= a; b++) {
            double mean = 0, covariance = 0;
            for (int i = 0; i < N; i++) {
                mean += x[b][i] / (double)N;
                covariance += (x[a][i] - 0.5) * (x[b][i] - 0.5) / N;
            }
            assert_close(mean, 0.5, 0.006);
            assert_close(covariance, a == b ? 1.0 / 12 : 0, 0.002);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_answers),
        cmocka_unit_test(floats_are_the_top_bits_of_the_words_for_any_count),
        cmocka_unit_test(keys_that_differ_in_one_field_are_uniform_and_uncorrelated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
