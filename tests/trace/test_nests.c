/* Tuples, dicts, None and paths. */
#include "support/functions.h"

static void assert_number(gy_value x, double expected) {
    gy_tensor tensor;
    assert_int_equal(gy_fetch(x, &tensor), GY_OK);
    assert_close(element_at(tensor, 0), expected, 0);
}

FN(sample) {
    gy_value inner = GY_TUPLE(t, gy_int(t, 2), GY_NONE, GY_DICT(t, {"k", gy_int(t, 3)}));
    return GY_DICT(t, {"z", gy_int(t, 4)}, {"empty", gy_tuple(t, NULL, 0)}, {"a", gy_int(t, 1)},
                   {"m", inner});
}

TEST(dicts_are_sorted_and_copy_their_keys) {
    gy_trace *t = lone_trace(true);
    char key[] = "b";
    gy_value dict = GY_DICT(t, {key, gy_int(t, 2)}, {"a", gy_int(t, 1)}, {"c", GY_NONE});
    key[0] = 'x';
    assert_int_equal(gy_kind_of(dict), GY_KIND_DICT);
    assert_int_equal(gy_length(dict), 3);
    assert_string_equal(gy_key(dict, 1), "b");
    assert_number(gy_at(dict, 0), 1);
    assert_number(gy_get(dict, "b"), 2);
    assert_int_equal(gy_kind_of(gy_get(dict, "c")), GY_KIND_NONE);
    gy_trace_free(t);
}

TEST(leaves_come_in_order_with_their_paths) {
    const char *paths[] = {"a", "m/0", "m/1", "m/2/k", "z"};
    gy_trace *t = lone_trace(true);
    gy_value nest = sample(t, GY_NONE, NULL), flat = gy_flatten(t, nest), items[LENGTH(paths)];
    assert_int_equal(gy_length(flat), LENGTH(paths));
    assert_int_equal(gy_kind_of(gy_at(flat, 2)), GY_KIND_NONE);
    assert_number(gy_at(flat, 3), 3);
    for (int i = 0; i < LENGTH(paths); i++) {
        assert_string_equal(gy_path(nest, i), paths[i]);
        items[i] = gy_int(t, 10 + i);
    }
    gy_value rebuilt = gy_unflatten(nest, gy_tuple(t, items, LENGTH(items)));
    assert_number(gy_at(gy_get(rebuilt, "m"), 1), 12);
    assert_number(gy_get(rebuilt, "z"), 14);
    assert_int_equal(gy_length(gy_get(rebuilt, "empty")), 0);
    assert_string_equal(gy_path(items[0], 0), "");
    assert_int_equal(gy_length(gy_flatten(t, GY_NONE)), 1);
    assert_number(gy_unflatten(GY_NONE, GY_TUPLE(t, items[1])), 11);
    gy_trace_free(t);
}

TEST(outputs_are_named_by_their_paths) {
    const char *paths[] = {"a", "m/0", "m/2/k", "z"};
    outcome o = assert_modes_agree(TRIAL(sample));
    assert_int_equal(o.output_count, LENGTH(paths));
    for (int i = 0; i < LENGTH(paths); i++) {
        assert_string_equal(o.outputs[i].path, paths[i]);
        assert_tensor(o.outputs[i].tensor, INDEX(i + 1), 0);
    }
}

TEST(paths_build_a_nest) {
    gy_trace *t = lone_trace(true);
    gy_entry leaves[] = {{"s/10", gy_int(t, 1)},
                         {"x/0", gy_int(t, 2)},
                         {"s/2/h", gy_int(t, 3)},
                         {"x/name", gy_int(t, 4)}};
    gy_value nest = gy_nest(t, leaves, LENGTH(leaves)), s = gy_get(nest, "s");
    assert_int_equal(gy_kind_of(s), GY_KIND_TUPLE);
    assert_int_equal(gy_length(s), 11);
    assert_int_equal(gy_kind_of(gy_at(s, 0)), GY_KIND_NONE);
    assert_number(gy_at(s, 10), 1);
    assert_number(gy_get(gy_at(s, 2), "h"), 3);
    assert_number(gy_get(gy_get(nest, "x"), "0"), 2);
    assert_number(gy_nest(t, &(gy_entry){"", gy_int(t, 5)}, 1), 5);
    assert_int_equal(gy_kind_of(gy_nest(t, NULL, 0)), GY_KIND_NONE);
    gy_trace_free(t);
}

static gy_value one(gy_trace *t) { return gy_int(t, 1); }

FN(repeated_key) { return GY_DICT(t, {"twin", one(t)}, {"twin", one(t)}); }
FN(null_key) { return GY_DICT(t, {NULL, one(t)}); }
FN(missing_key) { return gy_get(sample(t, in, user), "absent"); }
FN(past_the_end) { return gy_at(GY_TUPLE(t, one(t)), 7); }
FN(item_of_a_tensor) { return gy_at(one(t), 0); }
FN(key_of_a_tuple) { return gy_get(GY_TUPLE(t, one(t)), "a"); }
FN(too_few_leaves) { return gy_unflatten(sample(t, in, user), GY_TUPLE(t, one(t))); }
FN(leaf_with_children) { return gy_nest(t, (gy_entry[]){{"up", one(t)}, {"up/b", one(t)}}, 2); }
FN(negative_count) { return gy_tuple(t, NULL, -1); }
FN(sum_of_a_nest) { return gy_add(sample(t, in, user), one(t)); }
FN(sum_of_none) { return gy_add(GY_NONE, one(t)); }

TEST(misuse_is_named) {
    assert_fails(TRIAL(repeated_key), GY_INVALID, "twin");
    assert_fails(TRIAL(null_key), GY_INVALID, "key");
    assert_fails(TRIAL(missing_key), GY_INVALID, "absent");
    assert_fails(TRIAL(past_the_end), GY_OUT_OF_RANGE, "7");
    assert_fails(TRIAL(item_of_a_tensor), GY_INVALID, "tuple");
    assert_fails(TRIAL(key_of_a_tuple), GY_INVALID, "dict");
    assert_fails(TRIAL(too_few_leaves), GY_INVALID, "unflatten", "5", "1");
    assert_fails(TRIAL(leaf_with_children), GY_INVALID, "up");
    assert_fails(TRIAL(negative_count), GY_INVALID, "tuple");
    assert_fails(TRIAL(sum_of_a_nest), GY_INVALID, "add", "dict");
    assert_fails(TRIAL(sum_of_none), GY_INVALID, "add", "None");
}

FN(difference) { return gy_sub(gy_at(in, 0), gy_at(in, 1)); }

/* `user` is the key that the second nest has in place of "b". */
FN(map_two_nests) {
    gy_value x = gy_at(in, 0), y = gy_at(in, 1);
    gy_value first = GY_DICT(t, {"a", GY_TUPLE(t, x, GY_NONE)}, {"b", y});
    gy_value second = GY_DICT(t, {user, gy_neg(x)}, {"a", GY_TUPLE(t, y, y)});
    return gy_map_nest(t, difference, GY_TUPLE(t, first, second), NULL);
}

TEST(a_map_goes_over_like_nests_and_leaves_none_alone) {
    tensors in = TENSORS(REALS(5, 7), REALS(1, 2));
    assert_gives(TRIAL(map_two_nests, in, "b"), TENSORS(REALS(4, 5), REALS(6, 9)));
    assert_fails(TRIAL(map_two_nests, in, "c"), GY_INVALID, "map_nest", "keys");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_goes_over_like_nests_and_leaves_none_alone),
        cmocka_unit_test(dicts_are_sorted_and_copy_their_keys),
        cmocka_unit_test(leaves_come_in_order_with_their_paths),
        cmocka_unit_test(outputs_are_named_by_their_paths),
        cmocka_unit_test(paths_build_a_nest),
        cmocka_unit_test(misuse_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
