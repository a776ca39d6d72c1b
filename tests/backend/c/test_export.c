/* Exported code: its statuses, what is refused, the user's names in it, and what compilers say. */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/exported.h"
#include "support/folder.h"
#include "support/model.h"
#include "support/training.h"

extern char **environ;

#define STRICT "-Wall", "-Wextra", "-pedantic", "-Werror"
#define RUN(...) run_command((const char *[]){__VA_ARGS__, NULL})
#define UP_TO(...) GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(__VA_ARGS__))

/* Its wait status, or -1 if there is no such program. */
static int run_command(const char **words) {
    pid_t child;
    int status;
    if (posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ) != 0) return -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

/* `fn` declares its own inputs. */
static gy_program *compiled(gy_context *context, gy_fn fn, void *user) {
    gy_trace *t;
    gy_program *program;
    assert_done(context, gy_trace_new(context, NULL, &t));
    assert_done(context, gy_compile(t, fn(t, GY_NONE, user), NULL, &program));
    gy_trace_free(t);
    return program;
}

static gy_status export_to(gy_context *context, gy_fn fn, void *user, const char *path) {
    gy_program *program = compiled(context, fn, user);
    gy_status status = gy_program_export(program, path);
    gy_program_free(program);
    return status;
}

static const char *text_file(const char *folder, const char *name, const char *text) {
    write_file(path_in(folder, name), text, strlen(text));
    return path_in(folder, name);
}

/* ---- Every family of ops */

FN(every_family) {
    gy_value ids = gy_at(in, 0), a = gy_at(in, 1), n = gy_at(in, 2);
    gy_value positive =
        gy_add(gy_matmul(a, gy_transpose(a, NULL)), gy_identity(t, GY_F64, gy_dim(a, 0)));
    gy_value solved = GY_TUPLE(t, gy_solve(positive, a), gy_log_abs_determinant(a),
                               gy_triangular_solve(gy_cholesky(positive), a, false));
    gy_value order = gy_argsort(a, 1, true);
    gy_value ordered = GY_TUPLE(t, gy_gather_along(a, 1, order), gy_argmax(a, 0), gy_cumsum(a, 1),
                                gy_reduce_min(a, GY_AXES(0)), gy_softmax(a, 1));
    gy_value drawn =
        GY_TUPLE(t, gy_random_normal(t, GY_F64, GY_SHAPE(5)), gy_random_categorical(a));
    gy_value seven = gy_int(t, -7), wrapped = gy_mul(n, gy_int(t, 1 << 30));
    gy_value whole =
        GY_TUPLE(t, gy_floor_div(n, seven), gy_mod(n, seven), gy_abs(wrapped),
                 gy_pow(n, gy_abs(gy_mod(n, seven))), gy_div(n, seven), gy_reduce_mean(n, NULL),
                 gy_cast(n, GY_U8), gy_and(gy_less(n, seven), gy_equal(n, n)));
    gy_value real = gy_add(gy_atan2(gy_erf(a), gy_cos(a)), gy_pow(gy_softplus(a), gy_round(a)));
    real = gy_add(real, gy_floor_div(a, gy_scalar(t, 0.1)));
    gy_value moved = gy_pad(gy_concat(GY_TUPLE(t, gy_reverse(real, 0), gy_tile(a, 0, 2)), 0), 1, 1,
                            2, gy_scalar(t, -INFINITY));
    return GY_TUPLE(t, training_step(t, GY_TUPLE(t, ids), NULL), solved, ordered, drawn, whole,
                    moved);
}

FN(every_family_of_inputs) {
    gy_value ids = gy_input(t, "ids", GY_I64, GY_SHAPE(GY_ANY, GY_ANY), UP_TO(6, 4));
    gy_value a = gy_input(t, "a", GY_F64, GY_SHAPE(3, 3), NULL);
    gy_value n = gy_input(t, "n", GY_I32, GY_SHAPE(4), NULL);
    return every_family(t, GY_TUPLE(t, ids, a, n), NULL);
}

static void assert_every_family_works(void) {
    gy_tensor inputs[] = {training_ids(5, 3, 0), random_tensor(GY_F64, GY_SHAPE(3, 3), 1),
                          VECTOR(GY_I32, -9, 2, 300, INT32_MIN)};
    tensors all = {inputs, LENGTH(inputs)};
    runner *eager = runner_new(TRIAL(every_family, all), EAGER);
    gy_context *context = small_context(NULL);
    gy_program *program = compiled(context, every_family_of_inputs, NULL);
    exported_program *x = export_and_load(program);
    assert_string_equal(gy_context_message(context), "");
    for (int call = 0; call < 2; call++, inputs[0] = training_ids(6, 4, 1)) {
        outcome expected = runner_call(eager, all), actual = exported_call(x, context, inputs);
        assert_string_equal(actual.message, "");
        assert_int_equal(actual.output_count, 20);
        for (int i = 0; i < actual.output_count; i++)
            assert_tensor(actual.outputs[i].tensor, expected.outputs[i].tensor, i ? 1e-12 : 1e-5);
        assert_same_variables(context, eager->context, 1e-5);
    }
    gy_program_free(program);
    gy_context_free(context);
    runner_free(eager);
}

static void with_compiler(const char *name) {
    if (RUN("sh", "-c", "command -v \"$0\" >/dev/null", name) != 0) skip();
    assert_int_equal(setenv("CC", name, 1), 0);
    assert_every_family_works();
}

TEST(gcc_builds_every_family_without_a_warning) { with_compiler("gcc"); }

TEST(clang_builds_every_family_without_a_warning) {
#if defined(__SANITIZE_ADDRESS__)
    skip(); /* one compiler's sanitizer cannot load another's code */
#endif
    with_compiler("clang");
}

/* The widths lie around the ends of vectors and of stretches, for 4, 8 and 16 lanes. */
FN(single_rows) {
    static const int64_t widths[] = {3, 4, 17, 24, 25, 51, 52, 53, 96, 97, 104, 207, 208, 209, 420};
    gy_value rows[LENGTH(widths)], x = gy_at(in, 0), w = gy_at(in, 1);
    for (int i = 0; i < (int)LENGTH(widths); i++) {
        gy_value part = gy_slice(w, 1, i, widths[i]);
        rows[i] = gy_matmul(x, part);
        if (i % 2) rows[i] = gy_add(rows[i], gy_slice(part, 0, 0, 1));
    }
    return gy_tuple(t, rows, LENGTH(rows));
}

FN(single_rows_of_inputs) {
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(1, 7), NULL);
    return single_rows(t, GY_TUPLE(t, x, gy_input(t, "w", GY_F32, GY_SHAPE(7, 440), NULL)), NULL);
}

TEST(a_single_row_has_the_right_product_at_any_width) {
    gy_tensor inputs[] = {random_tensor(GY_F32, GY_SHAPE(1, 7), 1),
                          random_tensor(GY_F32, GY_SHAPE(7, 440), 2)};
    tensors all = {inputs, LENGTH(inputs)};
    runner *eager = runner_new(TRIAL(single_rows, all), EAGER);
    gy_context *context = small_context(NULL);
    gy_program *program = compiled(context, single_rows_of_inputs, NULL);
    for (int is_native = 0; is_native < 2; is_native++) {
        assert_int_equal(setenv("CC", is_native ? "cc -march=native" : "cc", 1), 0);
        outcome expected = runner_call(eager, all),
                actual = exported_call(export_and_load(program), context, inputs);
        assert_int_equal(actual.output_count, expected.output_count);
        for (int i = 0; i < actual.output_count; i++)
            assert_tensor(actual.outputs[i].tensor, expected.outputs[i].tensor, 1e-5);
    }
    assert_int_equal(unsetenv("CC"), 0);
    gy_program_free(program);
    gy_context_free(context);
    runner_free(eager);
}

/* ---- Statuses and names */

#define HOSTILE "*/ \"\\\n#error ?\?/ %s\xff /* {"

/* Adds the first `n` of `x` to "w", unless the sum is negative. */
FN(accumulate) {
    gy_value x = gy_input(t, "x", GY_F64, GY_SHAPE(GY_ANY), UP_TO(4));
    gy_value n = gy_input(t, "n", GY_I64, GY_SCALAR, NULL);
    gy_value sum = total(gy_slice(x, 0, 0, gy_dim_from(n, 3)));
    gy_value w = gy_assign(t, scalar_weight(t), gy_add(gy_read(t, scalar_weight(t)), sum));
    gy_check(gy_greater_equal(sum, gy_scalar(t, 0)), "the sum is negative");
    return GY_DICT(t, {"total", w}, {"doubled", gy_add(x, x)});
}

FN(add_one) { return gy_add(in, gy_scalar(t, 1)); }

/* Sums its inputs and variables, of which there is one for each name. */
FN(hostile_names) {
    static const char *const names[] = {"class", "a b", "a-b", "A_B", "2nd", "猫", HOSTILE};
    gy_value sum = gy_scalar(t, 0);
    for (int i = 0; i < LENGTH(names); i++) {
        sum = gy_add(sum, gy_input(t, names[i], GY_F64, GY_SCALAR, NULL));
        sum = gy_add(sum, gy_read(t, real_variable(t, names[i], 1 << i)));
    }
    gy_scope_enter(t, HOSTILE);
    gy_trace_locate(t, HOSTILE);
    sum = repeat(t, gy_input(t, "int", GY_I64, GY_SCALAR, NULL), add_one, sum, NULL);
    gy_trace_locate(t, NULL);
    gy_check(is_positive(sum), HOSTILE);
    gy_scope_leave(t);
    return GY_DICT(t, {"return", sum}, {"\n#error */", sum});
}

/* It is both C and C++. */
static const char application[] =
    "#include \"first.h\"\n"
    "#include \"Second_2.h\"\n"
    "#include <stdio.h>\n"
    "#include <string.h>\n"
    "#define CHECK(c) if (!(c)) return fprintf(stderr, \"not %s: %s\\n\", #c, cause), 1\n"
    "#define FIRST(size) first_run(&state, &in, &out, memory + 1, size, &cause)\n"
    "#define ALL FIRST_MEMORY_SIZE\n"
    "static char memory[FIRST_MEMORY_SIZE + SECOND_2_MEMORY_SIZE];\n"
    "int main(void) {\n"
    "    const char *cause = \"\";\n"
    "    double x[] = {1, 2, 4, 8, 16};\n"
    "    first_state state = first_initial;\n"
    "    first_inputs in = {{x, {4}}, 3};\n"
    "    first_outputs out;\n"
    "    CHECK(first_memory_size() == ALL && FIRST(ALL) == FIRST_OK && out.total == 7);\n"
    "    CHECK(out.doubled.shape[0] == 4 && out.doubled.data[3] == 16);\n"
    "    in.x.data = out.doubled.data;\n"
    "    CHECK(FIRST(ALL) == FIRST_INVALID && strstr(cause, \"input x\"));\n"
    "    in.x.data = NULL;\n"
    "    CHECK(FIRST(ALL) == FIRST_INVALID);\n"
    "    in.x.data = x;\n"
    "    CHECK(FIRST(ALL - 1) == FIRST_OUT_OF_MEMORY && strstr(cause, \"too small\"));\n"
    "    CHECK(first_run(&state, &in, &out, NULL, ALL, NULL) == FIRST_INVALID);\n"
    "    in.x.shape[0] = 5;\n"
    "    CHECK(FIRST(ALL) == FIRST_OUT_OF_RANGE && strstr(cause, \"bounds\"));\n"
    "    in.x.shape[0] = -1;\n"
    "    CHECK(FIRST(ALL) == FIRST_INVALID);\n"
    "    in.x.shape[0] = 2;\n"
    "    CHECK(FIRST(ALL) == FIRST_OUT_OF_RANGE && strstr(cause, \"slice\"));\n"
    "    in.x.shape[0] = in.n = 4;\n"
    "    CHECK(FIRST(ALL) == FIRST_OUT_OF_RANGE && strstr(cause, \"dim_from\"));\n"
    "    in.n = 1, x[0] = -1;\n"
    "    CHECK(FIRST(ALL) == FIRST_CHECK_FAILED && !strcmp(cause, \"the sum is negative\"));\n"
    "    CHECK(state.w == 7);\n"
    "    x[0] = 3;\n"
    "    CHECK(FIRST(ALL) == FIRST_OK && state.w == 10);\n"
    "\n"
    "    const Second_2_state *s = &Second_2_initial;\n"
    "    Second_2_inputs names = {1, 1, 1, 1, 1, 1, 1, 2};\n"
    "    Second_2_outputs sums;\n"
    "    CHECK(s->class_ == 1 && s->item_2nd == 16 && s->a_b + s->a_b_2 + s->a_b_3 == 14);\n"
    "    CHECK(!Second_2_run(s, &names, &sums, memory, sizeof memory, &cause));\n"
    "    CHECK(sums.return_ == 127 + 7 + names.int_);\n"
    "    names.class_ = -1000;\n"
    "    CHECK(Second_2_run(s, &names, &sums, memory, sizeof memory, &cause));\n"
    "    return fputs(cause, fopen(CAUSE, \"w\")) < 0;\n"
    "}\n";

TEST(two_exports_with_any_names_serve_one_program_in_c_or_cpp) {
    const char *folder = temporary_folder();
    gy_context *context = small_context(NULL);
    assert_int_equal(chdir(folder), 0);
    assert_done(context, export_to(context, accumulate, NULL, "first"));
    assert_done(context, export_to(context, hostile_names, NULL, "./Second_2"));
    gy_context_free(context);
    text_file(folder, "main.c", application);
    assert_int_equal(RUN("cc", "-std=c11", STRICT, "-c", "first.c", "Second_2.c"), 0);

    const char *const languages[][3] = {{"cc", "-xc", "-std=c11"}, {"c++", "-xc++", "-std=c++17"}};
    for (int i = 0; i < LENGTH(languages); i++) {
        int status = RUN(languages[i][0], languages[i][2], STRICT, "-DCAUSE=\"cause\"", "first.o",
                         "Second_2.o", languages[i][1], "main.c", "-lm", "-o", "main");
        if (status < 0) skip();
        assert_int_equal(status, 0);
        assert_int_equal(RUN("./main"), 0);
        assert_string_equal((const char *)read_file("cause").bytes, HOSTILE ", in " HOSTILE);
        assert_int_equal(unlink("cause"), 0);
    }
}

/* ---- Refusals */

FN(unbounded_input) {
    gy_scope_enter(t, "wide");
    gy_value y = gy_exp(gy_input(t, "x", GY_F64, GY_SHAPE(GY_ANY), NULL));
    y = gy_concat(GY_TUPLE(t, y, y), 0);
    gy_scope_leave(t);
    return y;
}

FN(below_ten) { return gy_less(in, gy_scalar(t, 10)); }

FN(square) { return gy_mul(in, in); }

FN(unlimited_gradient) {
    gy_value x = gy_input(t, "x", GY_F64, GY_SCALAR, NULL);
    return gy_grad(gy_while(t, below_ten, square, x, NULL, NULL), x, NULL);
}

FN(next_batch) { return gy_iterator_draw(t, user); }

static gy_status ignore(void *user, const gy_field *fields, int64_t count) {
    (void)user, (void)fields, (void)count;
    return GY_OK;
}

FN(call_host) {
    gy_host_call(t, ignore, gy_read(t, scalar_weight(t)), NULL, NULL);
    return GY_NONE;
}

TEST(what_cannot_stand_alone_is_refused) {
    const char *folder = temporary_folder(), *path = path_in(folder, "model");
    gy_context *c = small_context(NULL);
    gy_iterator *batches = iterator_over(c, counting_to(4), 2, 1);
    assert_ends(c, export_to(c, unbounded_input, NULL, path), GY_INVALID, "export", "no bound",
                "the input \"x\"");
    assert_ends(c, export_to(c, unlimited_gradient, NULL, path), GY_INVALID,
                "while has no bound on its memory: give it a constant limit");
    assert_ends(c, export_to(c, next_batch, batches, path), GY_INVALID, "iterator");
    assert_ends(c, export_to(c, call_host, NULL, path), GY_INVALID, "host call");
    assert_string_equal(folder_listing(folder, ""), "");
    gy_iterator_free(batches);
    gy_context_free(c);
}

TEST(a_bad_name_is_refused) {
    const char *const names[] = {"",
                                 "2nd",
                                 "my-model",
                                 "model.c",
                                 "_model",
                                 "a\"b",
                                 "modèle",
                                 "f",
                                 "gy",
                                 "Gy",
                                 "a123456789a123456789a123456789a123456789a123456789a123456789a"};
    const char *folder = temporary_folder();
    gy_context *c = small_context(NULL);
    for (int i = 0; i < LENGTH(names); i++)
        assert_ends(c, export_to(c, accumulate, NULL, path_in(folder, names[i])), GY_INVALID,
                    "name");
    assert_ends(c, export_to(c, accumulate, NULL, NULL), GY_INVALID, "NULL");
    assert_int_equal(gy_program_export(NULL, "model"), GY_INVALID);
    assert_ends(c, export_to(c, accumulate, NULL, path_in(folder, "missing/model")), GY_IO_ERROR,
                "missing/model.c");
    assert_string_equal(folder_listing(folder, ""), "");
    gy_context_free(c);
}

TEST(only_an_earlier_export_is_replaced) {
    const char *folder = temporary_folder(), *path = path_in(folder, "model");
    gy_context *c = small_context(NULL);
    const char *const own[] = {"model.c", "model.h"};
    for (int i = 0; i < LENGTH(own); i++) {
        const char *file = text_file(folder, own[i], "int mine;\n");
        assert_ends(c, export_to(c, accumulate, NULL, path), GY_IO_ERROR, file, "not an export");
        assert_string_equal((const char *)read_file(file).bytes, "int mine;\n");
        assert_int_equal(unlink(file), 0);
        assert_int_equal(symlink("cannot-be-read", file), 0);
        assert_ends(c, export_to(c, accumulate, NULL, path), GY_IO_ERROR, file);
        assert_string_equal(folder_listing(folder, ""), own[i]);
        assert_int_equal(unlink(file), 0);
    }
    assert_done(c, export_to(c, accumulate, NULL, path));
    assert_done(c, gy_var_set(gy_var_find(c, "w"), REAL(12.5)));
    assert_done(c, export_to(c, accumulate, NULL, path));
    assert_mentions((const char *)read_file(path_in(folder, "model.c")).bytes, ".w = 12.5,");
    assert_string_equal(folder_listing(folder, ""), "model.c model.h");
    gy_context_free(c);
}

static gy_status export_with(const gy_allocator *allocator, void *path) {
    gy_context *context;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_status s = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (s == GY_OK) s = gy_trace_new(context, NULL, &t);
    if (s == GY_OK) s = gy_compile(t, accumulate(t, GY_NONE, NULL), NULL, &program);
    if (s == GY_OK) s = gy_program_export(program, path);
    gy_program_free(program), gy_trace_free(t), gy_context_free(context);
    return s;
}

TEST(running_out_of_memory_is_a_status) {
    refuse_each_allocation(export_with, (void *)path_in(temporary_folder(), "model"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gcc_builds_every_family_without_a_warning),
        cmocka_unit_test(clang_builds_every_family_without_a_warning),
        cmocka_unit_test(a_single_row_has_the_right_product_at_any_width),
        cmocka_unit_test(two_exports_with_any_names_serve_one_program_in_c_or_cpp),
        cmocka_unit_test(what_cannot_stand_alone_is_refused),
        cmocka_unit_test(a_bad_name_is_refused),
        cmocka_unit_test(only_an_earlier_export_is_replaced),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
