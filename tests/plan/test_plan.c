/* The plan's printer, and its verifier, which is shown plans that have been spoiled on purpose. */
#include "program/program.h"
#include "support/functions.h"

/* Has a ROWS step, and in that a gather, folds and maps. */
static gy_program *compiled(void) {
    gy_trace *t = lone_trace(false);
    gy_value table = gy_input(t, "table", GY_F32, GY_SHAPE(50, 64), NULL);
    gy_value rows = gy_gather(table, 0, gy_input(t, "rows", GY_I64, GY_SHAPE(4096), NULL));
    gy_program *program = NULL;
    assert_int_equal(gy_compile(t, gy_softmax(rows, 1),
                                GY_OPTIONS(gy_compile_options, .skip_passes = ""), &program),
                     GY_OK);
    gy_trace_free(t);
    return program;
}

TEST(the_listing_is_a_tree_and_can_be_measured_first) {
    gy_program *program = compiled();
    char listing[4096];
    int64_t length = gy_program_print(program, GY_FORMAT_PLAN, NULL, 0);
    assert_int_equal(gy_program_print(program, GY_FORMAT_PLAN, listing, sizeof listing), length);
    assert_int_equal(strlen(listing), length);
    assert_mentions(listing, "\nrows 4096 in parts of", "\n  check gather", "\n  nest [",
                    "\n    t0 = position", "\n    fold maximum", "\ngive output");
    gy_program_free(program);
}

static step *first_of(const plan *p, step_kind kind) {
    FOR_EACH (step *, s, p->steps)
        if ((*s)->kind == kind) return *s;
    fail_at(__FILE__, __LINE__, "there is no step of kind %d", kind);
}

static term *first_term(const plan *p, term_kind kind) {
    const nest *n = first_of(p, STEP_NEST)->nest;
    for (term *t = n->terms; t < n->terms + n->count; t++)
        if (t->kind == kind) return t;
    fail_at(__FILE__, __LINE__, "there is no term of kind %d", kind);
}

static void skip_the_inputs(plan *p) { p->first = first_of(p, STEP_ROWS); }
static void lose_a_step(plan *p) { first_of(p, STEP_NEST)->outer = NULL; }
static void name_no_slot(plan *p) { first_of(p, STEP_ROWS)->rows.count = p->slots.count; }
static void read_ahead(plan *p) { first_term(p, TERM_STORE)->in[0] = NEST_MOST_TERMS; }
static void shift_by_a_value(plan *p) { first_term(p, TERM_POSITION)->kind = TERM_LOAD; }
static void decide_early(plan *p) { first_of(p, STEP_OFFSET)->kind = STEP_DECIDE; }

static void write_to_a_number(plan *p) {
    first_term(p, TERM_STORE)->at.base = first_of(p, STEP_ROWS)->rows.count;
}

static void move_an_input(plan *p) {
    first_of(p, STEP_OFFSET)->scalar.to = first_of(p, STEP_RECEIVE)->call->in->base;
}

static void read_a_part_outside(plan *p) {
    call_work *output = (call_work *)first_of(p, STEP_OUTPUT)->call;
    output->in->dims[0] = first_of(p, STEP_ROWS)->rows.size;
}

static void fold_elsewhere(plan *p) {
    strided *at = &first_term(p, TERM_FOLD)->at;
    at->strides[first_of(p, STEP_NEST)->nest->fold_axis] = first_of(p, STEP_ROWS)->rows.count;
}

TEST(the_verifier_names_each_fault) {
    const struct {
        void (*spoil)(plan *p);
        const char *message;
    } cases[] = {
        {skip_the_inputs, "nothing has set"},
        {lose_a_step, "not where it says"},
        {name_no_slot, "names no slot"},
        {read_ahead, "reads a later one"},
        {shift_by_a_value, "shifted by no position"},
        {decide_early, "a part deals with the host"},
        {write_to_a_number, "a number serves as a place"},
        {move_an_input, "a part writes what all parts share"},
        {read_a_part_outside, "belongs to a part"},
        {fold_elsewhere, "a fold moves along its axis"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        gy_program *program = compiled();
        error e = {0};
        arena scratch = {program->plan.arena.allocator, &e};
        assert_true(plan_verify(&program->plan, &scratch));
        cases[i].spoil(&program->plan);
        assert_false(plan_verify(&program->plan, &scratch));
        assert_mentions(e.message, cases[i].message);
        arena_free(&scratch);
        gy_program_free(program);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_listing_is_a_tree_and_can_be_measured_first),
        cmocka_unit_test(the_verifier_names_each_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
