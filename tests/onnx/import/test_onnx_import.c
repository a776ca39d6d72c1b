/* The importer from C: its interface, misuse, and running out of memory. */
#include "gyre/onnx.h"
#include "onnx/import/messages.h"
#include "support/allocator.h"
#include "support/fixture.h"
#include "support/folder.h"

/* Each trip multiplies h by w, adds it to a list, and appends it to a vector that grows. Then comes
   a branch that cannot take that vector's negative, or one that can. All in all, with x of [2]: y =
   -(w, x w, ..., x w^trips), and total is the sum of all but w. */
static fields powers(void) {
    fields body = JOIN(untyped_inputs("i c h all list"), a_node("next", "Mul", "h w", NO_FIELDS),
                       a_node("more", "Concat", "all next", with_int("axis", 0)),
                       a_node("longer", "SequenceInsert", "list next", NO_FIELDS),
                       untyped_outputs("c next more longer next"));
    fields unfit = JOIN(a_node("bad", "MatMul", "w seven", NO_FIELDS), untyped_outputs("bad"));
    fields fit = JOIN(a_node("good", "negate", "grown", NO_FIELDS), untyped_outputs("good"));
    fields graph = JOIN(
        an_input("x", GY_F32, GY_SHAPE(GY_ANY)), an_input("trips", GY_I64, GY_SCALAR),
        an_input("fails", GY_BOOL, GY_SCALAR),
        an_initializer("w", TENSOR(GY_F32, GY_SHAPE(2), 2, 3)),
        an_initializer("seven", TENSOR(GY_F32, GY_SHAPE(1), 7)),
        a_node("none", "SequenceEmpty", "", NO_FIELDS), a_node("size", "Shape", "x", NO_FIELDS),
        a_node("twice", "Add", "size size", NO_FIELDS),
        a_node("same", "Sub", "twice size", NO_FIELDS),
        a_node("first", "Reshape", "x same", NO_FIELDS),
        a_node("yes", "Equal", "seven seven", NO_FIELDS),
        a_node("last grown kept stack", "Loop", "trips yes first w none", with_graph("body", body)),
        a_node("joined", "ConcatFromSequence", "kept", with_int("axis", 0)),
        a_node("total", "ReduceSum", "joined", with_int("keepdims", 0)),
        a_node("y", "If", "fails",
               JOIN(with_graph("then_branch", unfit), with_graph("else_branch", fit))),
        untyped_outputs("y total"));
    return JOIN(a_model(graph), a_function("negate", "Neg"));
}

static const char *file_of(fields model) {
    const char *path = path_in(temporary_folder(), "model.onnx");
    write_file(path, model.bytes, model.size);
    return path;
}

static gy_value apply_to(gy_trace *t, gy_onnx *model, gy_value x) {
    gy_field trips = {"trips", {GY_I64, GY_SCALAR, &(int64_t){2}}};
    return gy_onnx_apply(t, model, GY_DICT(t, {"x", x}, {"fails", gy_bool(t, false)}),
                         GY_OPTIONS(gy_onnx_apply_options, .fixed = &trips, .fixed_count = 1));
}

static void assert_fetched(gy_value x, gy_tensor expected) {
    gy_tensor found;
    assert_int_equal(gy_fetch(x, &found), GY_OK);
    assert_tensor(found, expected, 0);
}

TEST(a_model_describes_itself) {
    gy_context *context = small_context(NULL);
    gy_onnx *model;
    fields bytes = powers();
    assert_done(context, gy_onnx_parse(context, bytes.bytes, (int64_t)bytes.size, NULL, &model));
    assert_string_equal(gy_onnx_input_at(model, 1)->name, "trips");
    assert_int_equal(gy_onnx_input_at(model, 1)->dtype, GY_I64);
    assert_int_equal(gy_onnx_input_at(model, 0)->shape.dims[0], GY_ANY);
    assert_string_equal(gy_onnx_output_at(model, 1)->name, "total");
    assert_int_equal(gy_onnx_output_at(model, 1)->shape.rank, GY_ANY);
    assert_string_equal(gy_onnx_weight_at(model, 1)->path, "w");
    assert_tensor(gy_onnx_weight_at(model, 1)->tensor, TENSOR(GY_F32, GY_SHAPE(2), 2, 3), 0);
    assert_null(gy_onnx_input_at(model, 3));
    assert_null(gy_onnx_output_at(model, -1));
    assert_null(gy_onnx_weight_at(model, 2));
    gy_context_free(context);
    gy_onnx_free(model);
}

TEST(a_weight_is_trained_and_written_back) {
    gy_context *context = small_context(NULL);
    const char *path = file_of(powers());
    gy_onnx *model, *again;
    gy_var *w;
    gy_trace *t;
    assert_done(context, gy_onnx_read(context, path, NULL, &model));
    assert_done(context, gy_onnx_train(model, "w", NULL, &w));
    assert_done(context, gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = true), &t));
    gy_value out = apply_to(t, model, gy_constant(t, TENSOR(GY_F32, GY_SHAPE(2), 1, 10)));
    gy_value slope = gy_grad(gy_get(out, "total"), gy_ref(t, w), NULL); /* x (1 + 2 w) */
    assert_fetched(gy_get(out, "y"), TENSOR(GY_F32, GY_SHAPE(6), -2, -3, -2, -30, -4, -90));
    assert_fetched(slope, TENSOR(GY_F32, GY_SHAPE(2), 5, 70));
    gy_assign(t, w, slope);
    assert_done(context, gy_trace_commit(t));
    gy_trace_free(t);

    assert_done(context, gy_onnx_write(model, path));
    assert_done(context, gy_onnx_read(context, path, NULL, &again));
    assert_tensor(gy_onnx_weight_at(again, 1)->tensor, TENSOR(GY_F32, GY_SHAPE(2), 5, 70), 0);
    assert_tensor(gy_onnx_weight_at(model, 1)->tensor, TENSOR(GY_F32, GY_SHAPE(2), 2, 3), 0);
    gy_onnx_free(model);
    gy_onnx_free(again);
    gy_context_free(context);
}

TEST(an_eager_result_outlasts_the_model_whose_weight_it_is) {
    counting_allocator memory;
    counting_allocator_init(&memory);
    gy_context *context = small_context(&memory.allocator);
    fields bytes =
        a_model(JOIN(an_initializer("w", TENSOR(GY_F32, GY_SHAPE(2), 2, 3)), untyped_outputs("w")));
    gy_onnx *model;
    gy_trace *t;
    assert_done(context, gy_onnx_parse(context, bytes.bytes, (int64_t)bytes.size, NULL, &model));
    assert_done(context, gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = true), &t));
    gy_value w = gy_get(gy_onnx_apply(t, model, GY_NONE, NULL), "w");
    gy_onnx_free(model);
    assert_fetched(w, TENSOR(GY_F32, GY_SHAPE(2), 2, 3));
    gy_trace_free(t);
    gy_context_free(context);
    assert_int_equal(memory.live_blocks, 0);
}

static void assert_apply_fails(gy_context *context, gy_onnx *model,
                               const gy_onnx_apply_options *options, const char *cause) {
    gy_trace *t;
    assert_done(context, gy_trace_new(context, NULL, &t));
    assert_int_equal(gy_kind_of(gy_onnx_apply(t, model, GY_NONE, options)), GY_KIND_POISON);
    assert_ends(context, gy_trace_status(t), GY_INVALID, cause);
    gy_trace_free(t);
}

TEST(misuse_is_refused) {
    gy_context *context = small_context(NULL);
    const char *path = file_of(powers());
    gy_onnx *model;
    assert_int_equal(gy_onnx_read(NULL, path, NULL, &model), GY_INVALID);
    assert_null(model);
    assert_ends(context, gy_onnx_read(context, NULL, NULL, &model), GY_INVALID, "nothing to read");
    assert_ends(context, gy_onnx_read(context, path, NULL, NULL), GY_INVALID, "`out`");
    assert_ends(context, gy_onnx_read(context, path, &(gy_onnx_options){0}, &model), GY_INVALID,
                "`size`");
    assert_ends(
        context,
        gy_onnx_read(context, path, GY_OPTIONS(gy_onnx_options, .memory_limit = -1), &model),
        GY_INVALID, "memory_limit");
    assert_ends(context, gy_onnx_parse(context, "", -1, NULL, &model), GY_INVALID,
                "nothing to read");
    assert_ends(context, gy_onnx_parse(context, "", INT64_MAX, NULL, &model), GY_BAD_FILE, "2 GiB");
    assert_int_equal(gy_onnx_train(NULL, "w", NULL, NULL), GY_INVALID);
    assert_int_equal(gy_onnx_write(NULL, path), GY_INVALID);
    assert_null(gy_onnx_input_at(NULL, 0));
    gy_onnx_free(NULL);

    assert_done(context, gy_onnx_read(context, path, NULL, &model));
    assert_ends(context, gy_onnx_train(model, NULL, NULL, NULL), GY_INVALID, "no weight");
    assert_ends(context, gy_onnx_train(model, "w", "a//b", NULL), GY_INVALID, "a//b");
    assert_ends(context, gy_onnx_write(model, NULL), GY_INVALID, "path");
    assert_int_equal(gy_kind_of(gy_onnx_apply(NULL, model, GY_NONE, NULL)), GY_KIND_POISON);
    assert_apply_fails(context, NULL, NULL, "model is NULL");
    assert_apply_fails(context, model, NULL, "\"x\" is missing");
    assert_apply_fails(context, model, GY_OPTIONS(gy_onnx_apply_options, .maximum_trips = -1),
                       "maximum_trips");
    assert_apply_fails(context, model, GY_OPTIONS(gy_onnx_apply_options, .fixed_count = 1),
                       "`fixed`");
    const gy_field spoiled[] = {{"x", {GY_F32, GY_SHAPE(2), NULL}},
                                {"x", {GY_F32, {99}, &model}},
                                {"x", {GY_F32, GY_SHAPE(-2), &model}}};
    for (int i = 0; i < LENGTH(spoiled); i++)
        assert_apply_fails(
            context, model,
            GY_OPTIONS(gy_onnx_apply_options, .fixed = &spoiled[i], .fixed_count = 1),
            "cannot be fixed");
    gy_onnx_free(model);
    gy_context_free(context);
}

typedef struct job {
    const char *path;
    bool eager;
} job;

static gy_status trace_powers(gy_context *context, gy_onnx *model, bool eager) {
    gy_trace *t;
    gy_status status = gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = eager), &t);
    if (status != GY_OK) return status;
    apply_to(t, model,
             eager ? gy_zeros(t, GY_F32, GY_SHAPE(2))
                   : gy_input(t, "x", GY_F32, GY_SHAPE(GY_ANY), NULL));
    status = gy_trace_status(t);
    gy_trace_free(t);
    return status;
}

static gy_status do_job(const gy_allocator *allocator, void *user) {
    const job *j = user;
    gy_context *context;
    gy_onnx *model = NULL;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (status == GY_OK) status = gy_onnx_read(context, j->path, NULL, &model);
    if (status == GY_OK) status = gy_onnx_train(model, "w", NULL, NULL);
    if (status == GY_OK) status = trace_powers(context, model, j->eager);
    if (status == GY_OK) status = gy_onnx_write(model, j->path);
    if (status != GY_OK) assert_mentions(gy_context_message(context), "out of memory");
    gy_onnx_free(model);
    gy_context_free(context);
    return status;
}

TEST(each_allocation_can_be_refused) {
    for (int eager = 0; eager < 2; eager++)
        refuse_each_allocation(do_job, &(job){file_of(powers()), eager});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_describes_itself),
        cmocka_unit_test(a_weight_is_trained_and_written_back),
        cmocka_unit_test(an_eager_result_outlasts_the_model_whose_weight_it_is),
        cmocka_unit_test(misuse_is_refused),
        cmocka_unit_test(each_allocation_can_be_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
