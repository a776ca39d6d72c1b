/* Run-time lists, against plain arrays. */
#include "base/list.h"
#include "base/random.h"
#include "support/allocator.h"
#include "support/testing.h"

typedef struct bench {
    counting_allocator memory;
    list_pool *pool;
    error error;
} bench;

static void open_bench(bench *b) {
    counting_allocator_init(&b->memory);
    error_clear(&b->error);
    b->pool = list_pool_new(&b->memory.allocator, &b->error);
    assert_non_null(b->pool);
}

static void close_bench(bench *b) {
    list_pool_free(b->pool);
    assert_int_equal(b->memory.live_blocks, 0);
}

static list *with(bench *b, list *l, int64_t index, gy_tensor x) {
    list *out;
    assert_true(list_with_tensor(b->pool, l, index, &x, &out, &b->error));
    return out;
}

static list *with_number(bench *b, list *l, int64_t index, double x) {
    return with(b, l, index, (gy_tensor){GY_F64, GY_SCALAR, &x});
}

static list *with_inner(bench *b, list *l, int64_t index, list *inner) {
    list *out;
    assert_true(list_with_inner(b->pool, l, index, inner, &out, &b->error));
    return out;
}

static list *sum(bench *b, list *x, list *y) {
    list *out;
    assert_true(list_sum(b->pool, x, y, &out, &b->error));
    return out;
}

static double number(const gy_tensor *x) { return x ? *(double *)x->data : 0; }

/* Random writes, clears and sums over a few versions, each mirrored in an array. */
static void shuffle_versions(bench *b) {
    enum { VERSIONS = 5, SLOTS = 10 };
    const int64_t indices[SLOTS] = {0, 1, 7, 8, 9, 64, 511, 512, INT64_C(1) << 40, INT64_MAX};
    list *lists[VERSIONS] = {0};
    double mirror[VERSIONS][SLOTS] = {0};
    for (int step = 0; step < 3000; step++) {
        uint64_t bits = random_bits((random_key){0}, step);
        uint64_t from = bits % VERSIONS, other = (bits >> 8) % VERSIONS;
        uint64_t to = (bits >> 16) % VERSIONS, slot = (bits >> 24) % SLOTS, what = bits >> 60;
        double expected[SLOTS];
        memcpy(expected, mirror[from], sizeof expected);
        list *next;
        if (what == 0) {
            next = sum(b, lists[from], lists[other]);
            for (int i = 0; i < SLOTS; i++) expected[i] += mirror[other][i];
        } else {
            expected[slot] = what < 5 ? step + 1 : 0;
            next = what < 5 ? with_number(b, lists[from], indices[slot], expected[slot])
                            : with_inner(b, lists[from], indices[slot], NULL);
        }
        list_release(b->pool, lists[to]);
        lists[to] = next;
        memcpy(mirror[to], expected, sizeof expected);
        for (int v = 0; v < VERSIONS; v++) {
            double first = 0;
            for (int i = SLOTS - 1; i >= 0; i--) {
                assert_close(number(list_tensor(lists[v], indices[i])), mirror[v][i], 0);
                if (mirror[v][i] != 0) first = mirror[v][i];
            }
            assert_close(number(list_first_tensor(lists[v])), first, 0);
            assert_true((lists[v] == NULL) == (first == 0));
        }
    }
    for (int v = 0; v < VERSIONS; v++) list_release(b->pool, lists[v]);
}

TEST(versions_stay_valid_and_repeated_work_allocates_nothing) {
    bench b;
    open_bench(&b);
    shuffle_versions(&b);
    int64_t requests = b.memory.requests;
    for (int i = 0; i < 3; i++) shuffle_versions(&b);
    assert_int_equal(b.memory.requests, requests);
    close_bench(&b);
}

TEST(elements_keep_their_own_shapes) {
    bench b;
    open_bench(&b);
    uint8_t bytes[2000];
    for (int i = 0; i < LENGTH(bytes); i++) bytes[i] = (uint8_t)(i * 7);
    list *l = NULL;
    for (int n = 0; n < 1000; n++)
        l = with(&b, l, n, (gy_tensor){GY_U8, GY_SHAPE(n), n ? bytes + n : NULL});
    for (int n = 0; n < 1000; n++) {
        const gy_tensor *x = list_tensor(l, n);
        assert_true(x->dtype == GY_U8 && x->shape.rank == 1 && x->shape.dims[0] == n);
        assert_int_equal((uintptr_t)x->data % (n < 128 ? 8 : MEMORY_ALIGNMENT), 0);
        assert_memory_equal(x->data, bytes + n, (size_t)n);
    }
    assert_null(list_tensor(l, 1000));
    assert_null(list_inner(l, 3));
    close_bench(&b);
}

TEST(nested_lists_add_slot_by_slot) {
    bench b;
    open_bench(&b);
    list *inner = with(&b, NULL, 70, (gy_tensor){GY_F32, GY_SHAPE(2), (float[]){1, 2}});
    list *x = with_inner(&b, NULL, 3, inner);
    list *y = with_inner(&b, with_inner(&b, NULL, 100, inner), 3, with_number(&b, inner, 0, 5));
    list *total = sum(&b, x, y);
    assert_ptr_equal(list_inner(total, 100), inner);
    assert_close(number(list_tensor(list_inner(total, 3), 0)), 5, 0);
    assert_memory_equal(list_tensor(list_inner(total, 3), 70)->data, ((float[]){2, 4}), 8);
    assert_memory_equal(list_tensor(inner, 70)->data, ((float[]){1, 2}), 8);
    assert_null(list_tensor(total, 3));
    assert_null(list_first_tensor(total));
    close_bench(&b);
}

TEST(shapes_that_differ_cannot_be_added) {
    bench b;
    open_bench(&b);
    double data[3] = {0};
    list *two = with(&b, NULL, 9, (gy_tensor){GY_F64, GY_SHAPE(2), data});
    list *three = with(&b, NULL, 9, (gy_tensor){GY_F64, GY_SHAPE(3), data}), *out;
    assert_false(list_sum(b.pool, two, three, &out, &b.error));
    assert_null(out);
    assert_int_equal(b.error.status, GY_INVALID);
    assert_mentions(b.error.message, "2 and 3");
    close_bench(&b);
}

TEST(a_long_list_takes_little_more_than_its_elements) {
    enum { COUNT = 5000 };
    static float row[256];
    bench b;
    open_bench(&b);
    list *l = NULL;
    for (int i = 0; i < COUNT; i++) {
        list *next = with(&b, l, i, (gy_tensor){GY_F32, GY_SHAPE(256), row});
        list_release(b.pool, l);
        l = next;
    }
    assert_in_range(b.memory.peak_bytes, COUNT * sizeof row, COUNT * sizeof row * 4 / 3);
    close_bench(&b);
}

TEST(a_reserved_pool_allocates_nothing_whatever_the_sizes) {
    enum { WRITES = 20 };
    static uint8_t bytes[9000];
    bench b;
    open_bench(&b);
    assert_true(list_pool_reserve(b.pool, WRITES * list_write_cost(sizeof bytes), &b.error));
    int64_t requests = b.memory.requests;
    for (int64_t n = 0; n <= LENGTH(bytes); n += 15) {
        list *versions[WRITES + 1] = {0};
        for (int i = 0; i < WRITES; i++)
            versions[i + 1] =
                with(&b, versions[i], INT64_MAX - i, (gy_tensor){GY_U8, GY_SHAPE(n), bytes});
        for (int i = 0; i <= WRITES; i++) list_release(b.pool, versions[i]);
    }
    assert_int_equal(b.memory.requests, requests);
    assert_int_equal(list_write_cost(INT64_MAX / 2), INT64_MAX);
    assert_false(list_pool_reserve(b.pool, INT64_MAX, &b.error));
    assert_int_equal(b.error.status, GY_OUT_OF_MEMORY);
    close_bench(&b);
}

static gy_status write_and_add(const gy_allocator *allocator, void *user) {
    (void)user;
    static float data[300];
    error e = {0};
    list_pool *p = list_pool_new(allocator, &e);
    list *l = NULL;
    for (int64_t i = 0; i < 12 && e.status == GY_OK; i++) {
        gy_tensor x = {GY_F32, GY_SHAPE(i % 2 ? 300 : 1), data};
        bool ok = list_with_tensor(p, l, i << 40, &x, &l, &e) && list_sum(p, l, l, &l, &e);
        assert_true(ok == (l != NULL));
    }
    list_pool_free(p);
    return e.status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(write_and_add, NULL); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(versions_stay_valid_and_repeated_work_allocates_nothing),
        cmocka_unit_test(elements_keep_their_own_shapes),
        cmocka_unit_test(nested_lists_add_slot_by_slot),
        cmocka_unit_test(shapes_that_differ_cannot_be_added),
        cmocka_unit_test(a_long_list_takes_little_more_than_its_elements),
        cmocka_unit_test(a_reserved_pool_allocates_nothing_whatever_the_sizes),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
