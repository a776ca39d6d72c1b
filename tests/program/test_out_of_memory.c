/* Each allocation is refused in turn, through tracing, gradients, compiling and running. */
#include "support/model.h"

typedef struct job {
    gy_fn fn;
    gy_tensor input;
    bool eager, reserve;
} job;

static gy_status compile_and_call(gy_trace *t, const job *j) {
    gy_shape open = j->input.shape;
    for (int64_t axis = 0; axis < open.rank; axis++) open.dims[axis] = GY_ANY;
    gy_value x = gy_input(t, "x", j->input.dtype, open,
                          GY_OPTIONS(gy_input_options, .bounds = j->input.shape));
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_status status = gy_compile(t, j->fn(t, GY_TUPLE(t, x), NULL), NULL, &program);
    if (status == GY_OK) status = gy_run_new(program, &run);
    if (status == GY_OK && j->reserve) status = gy_run_reserve(run);
    if (status == GY_OK) status = gy_run_bind(run, "x", j->input);
    if (status == GY_OK) status = gy_run_call(run);
    gy_run_free(run);
    gy_program_free(program);
    return status;
}

static gy_status do_job(const gy_allocator *allocator, void *user) {
    const job *j = user;
    gy_context *context;
    gy_trace *t = NULL;
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (status == GY_OK)
        status = gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = j->eager), &t);
    if (status == GY_OK && j->eager) {
        j->fn(t, GY_TUPLE(t, gy_constant(t, j->input)), NULL);
        status = gy_trace_commit(t);
    } else if (status == GY_OK) {
        status = compile_and_call(t, j);
    }
    if (status != GY_OK) assert_mentions(gy_context_message(context), "out of memory");
    gy_trace_free(t);
    gy_context_free(context);
    return status;
}

TEST(a_training_step) {
    gy_tensor ids = TENSOR(GY_I64, GY_SHAPE(2, 1), 1, 2);
    refuse_each_allocation(do_job, &(job){training_step, ids, .eager = true});
    refuse_each_allocation(do_job, &(job){training_step, ids, .reserve = true});
}

static gy_status ignore(void *user, const gy_field *fields, int64_t count) {
    (void)user, (void)fields, (void)count;
    return GY_OK;
}

FN(doubled) { return gy_add(gy_at(in, 2), gy_at(in, 2)); }

FN(sine) { return gy_custom_gradient(in, gy_sin(in), doubled, NULL, NULL); }

FN(second_derivative) {
    gy_scope_enter(t, "scope");
    gy_value x = gy_at(in, 0);
    gy_value y = gy_while(
        t, always, times_captured, sine(t, x, NULL), &x,
        GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 2), .gradient_memory = 64));
    gy_check(gy_is_finite(y), "finite");
    gy_host_call(t, ignore, gy_nest(t, &(gy_entry){"a/1", y}, 1), NULL, NULL);
    gy_scope_leave(t);
    return gy_grad(total(gy_grad(total(y), x, NULL)), x, NULL);
}

TEST(a_second_derivative_with_effects) {
    for (int eager = 0; eager < 2; eager++)
        refuse_each_allocation(do_job, &(job){second_derivative, REALS(1, 2), eager});
}

TEST(a_call_that_runs_out_changes_nothing_and_can_be_made_again) {
    trial c = TRIAL(training_step, TENSORS(training_ids(30, 9, 1)));
    outcome expected = assert_modes_agree(c);
    bool refused = true;
    for (int64_t request = 1; refused; request++) {
        runner *r = runner_new(c, OPEN);
        r->memory.refuse = r->memory.requests + request;
        outcome o = runner_call(r, c.inputs);
        refused = r->memory.requests >= r->memory.refuse;
        assert_int_equal(o.status, refused ? GY_OUT_OF_MEMORY : GY_OK);
        if (refused) o = runner_call(r, c.inputs);
        for (int64_t i = 0; i < o.variable_count; i++)
            assert_tensor(o.variables[i].tensor, expected.variables[i].tensor, ROUNDING);
        runner_free(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_training_step),
        cmocka_unit_test(a_second_derivative_with_effects),
        cmocka_unit_test(a_call_that_runs_out_changes_nothing_and_can_be_made_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
