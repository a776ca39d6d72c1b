/* Machine code: that it fails, stops and resumes as the VM does, and where there is none. That it
   computes the same is tested with random programs and random bodies. */
#define _DEFAULT_SOURCE /* NOLINT: for syscall */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "backend/cpu/vm.h"
#include "program/run.h"
#include "support/functions.h"
#include "support/project.h"

/* Stands in for the C library's, as a system would that may refuse executable memory. */
static bool refuses_executable_memory;

int mprotect(void *start, size_t size, int access);
enum { PROT_EXEC = 4 };

int mprotect(void *start, size_t size, int access) {
    if (!(access & PROT_EXEC) || !refuses_executable_memory)
        return (int)syscall(SYS_mprotect, start, size, access);
    errno = EACCES;
    return -1;
}

/* ---- As on the VM */

/* Adds table[batch + trip] to the scope's "w". */
FN(look_up) {
    gy_value index = gy_add(gy_cast(*(gy_value *)user, GY_I64), gy_trip(t));
    gy_value entry = gy_gather(gy_constant(t, REALS(1, 2, 4, 8, 16, 32)), 0, index);
    gy_check(gy_not_equal(index, gy_int(t, 0)), "nothing may be at 0");
    gy_assign(t, scalar_weight(t), gy_add(gy_read(t, scalar_weight(t)), entry));
    return gy_add(in, entry);
}

FN(three_look_ups) {
    gy_scope_enter(t, "table");
    gy_value sum = repeat(t, gy_int(t, 3), look_up, gy_mul(in, in), &in);
    gy_scope_leave(t);
    return sum;
}

/* Notes how each of some loops ends, and what it leaves. */
static diary train_through_errors(gy_context *context, int mode) {
    diary seen = {0};
    gy_iterator *batches = iterator_over(context, REALS(1, 2, 4, 3), 0, 1);
    gy_trainer *trainer = trainer_in(mode, context, batches, three_look_ups, NULL, NULL);
    for (int loop = 0; loop < 3; loop++) {
        if (loop == 2) {
            batches = iterator_over(context, REALS(3, 0), 0, 1);
            assert_done(context, gy_trainer_set_iterator(trainer, batches));
            gy_iterator_free(batches);
        }
        gy_status status = gy_trainer_train(trainer, 4);
        note_in(&seen, "%d, w=%g after %g: %s\n", status, value_of(context, "table/w"),
                value_of(context, "global_step"), gy_context_message(context));
    }
    gy_trainer_free(trainer);
    gy_context_free(context);
    return seen;
}

TEST(errors_name_their_step_and_trip_and_leave_the_last_whole_step) {
    for (int mode = STEP_IN_HOST_LOOP; mode < STEP_MODES; mode++) {
        refuses_executable_memory = true;
        diary vm = train_through_errors(small_context(NULL), mode);
        refuses_executable_memory = false;
        diary native = train_through_errors(small_context(NULL), mode);
        assert_string_equal(native.message, vm.message);
        assert_mentions(native.message, "2, w=42 after 2: gather", "table", "step 3", "trip 2",
                        "4, w=98 after 3: ", "nothing may be at 0", "trip 0");
    }
}

FN(add_one) {
    return gy_assign(t, scalar_weight(t), gy_add(gy_read(t, scalar_weight(t)), gy_scalar(t, 1)));
}

/* Adds the input "trips" to "w", one at a time. */
static gy_status compile_counter(gy_context *context, gy_switch native, gy_run **run) {
    gy_trace *t = NULL;
    gy_program *program = NULL;
    *run = NULL;
    gy_status status = gy_trace_new(context, NULL, &t);
    gy_value trips = gy_input(t, "trips", GY_I64, GY_SCALAR, NULL);
    gy_value count = repeat(t, trips, add_one, gy_read(t, scalar_weight(t)), NULL);
    if (status == GY_OK)
        status = gy_compile(t, count, GY_OPTIONS(gy_compile_options, .native = native), &program);
    if (status == GY_OK) status = gy_run_new(program, run);
    gy_program_free(program);
    gy_trace_free(t);
    return status;
}

static const machine_code *code_of(const gy_run *run) {
    return &((const cpu_code *)run->program->code)->emitted;
}

static gy_status count_to(gy_run *run, double trips) {
    gy_status status = gy_run_bind(run, "trips", INDEX(trips));
    return status == GY_OK ? gy_run_call(run) : status;
}

static void *cancel_soon(void *run) {
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    gy_run_cancel(run);
    return NULL;
}

TEST(a_cancel_stops_one_call_and_changes_nothing) {
    gy_context *context = small_context(NULL);
    gy_run *run;
    assert_done(context, compile_counter(context, GY_ON, &run));
    for (int trips = 0; trips < 4; trips += 3) {
        gy_run_cancel(run);
        assert_int_equal(count_to(run, trips), GY_CANCELLED);
    }
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, run), 0);
    assert_int_equal(count_to(run, 0x1p62), GY_CANCELLED);
    pthread_join(thread, NULL);
    assert_mentions(gy_run_message(run), "cancel");
    assert_true(value_of(context, "w") == 0);
    assert_int_equal(count_to(run, 5), GY_OK);
    assert_true(value_of(context, "w") == 5);
    gy_run_free(run);
    gy_context_free(context);
}

static project trained_to(int64_t last, const char *folder) {
    return (project){.mode = STEP_IN_COMPILED_LOOP,
                     .no_evaluator = true,
                     .batches = regression_batches,
                     .train_step = regression_step,
                     .options = {.iterations_per_loop = {last}, .checkpoint_dir = folder}};
}

static void train(project *p, int64_t last) {
    project_start(p);
    assert_done(p->context, gy_controller_train(p->controller, last, NULL));
}

TEST(a_run_that_is_resumed_on_the_vm_has_the_bits_of_an_unbroken_one) {
    project unbroken = trained_to(20, NULL), p = trained_to(7, temporary_folder());
    train(&unbroken, 20);
    train(&p, 7);
    project_close(&p);
    refuses_executable_memory = true;
    train(&p, 20);
    refuses_executable_memory = false;
    assert_string_equal(p.diary.message, "7 14 20 ");
    assert_same_variables(p.context, unbroken.context, 0);
    project_close(&p);
    project_close(&unbroken);
}

/* ---- The switch, and the pages */

/* Compiles the counter and, if that works, checks that it counts. */
static error try_counter(gy_context_options options, gy_switch native, bool *is_emitted) {
    error e = {0};
    gy_context *context;
    gy_run *run = NULL;
    options.size = sizeof options;
    options.threads = 1;
    e.status = gy_context_new(&options, &context);
    if (e.status == GY_OK) e.status = compile_counter(context, native, &run);
    if (e.status == GY_OK) e.status = count_to(run, 3);
    if (e.status == GY_OK && value_of(context, "w") != 3) e.status = GY_CHECK_FAILED;
    if (e.status != GY_OK && context) error_append(&e, "%s", gy_context_message(context));
    *is_emitted = run && code_of(run)->whole;
    gy_run_free(run);
    gy_context_free(context);
    return e;
}

static bool counts_in_machine_code(gy_context_options options, gy_switch native) {
    bool is_emitted;
    assert_string_equal(try_counter(options, native, &is_emitted).message, "");
    return is_emitted;
}

TEST(machine_code_is_the_default_and_can_be_turned_off) {
    assert_true(counts_in_machine_code((gy_context_options){0}, GY_DEFAULT));
    assert_false(counts_in_machine_code((gy_context_options){.native = true}, GY_OFF));
    assert_int_equal(setenv("GYRE_SKIP_PASSES", "emit", 1), 0);
    assert_false(counts_in_machine_code((gy_context_options){0}, GY_DEFAULT));
    assert_int_equal(unsetenv("GYRE_SKIP_PASSES"), 0);
}

TEST(where_there_can_be_none_only_asking_for_it_fails) {
    const char *const causes[] = {"refuses executable memory", "instruction set"};
    for (int i = 0; i < LENGTH(causes); i++) {
        bool is_emitted;
        refuses_executable_memory = i == 0;
        gy_context_options options = {.instruction_set = i ? "portable" : NULL};
        assert_false(counts_in_machine_code(options, GY_DEFAULT));
        assert_mentions(try_counter(options, GY_ON, &is_emitted).message, "native", causes[i]);
        options.native = true;
        assert_int_equal(try_counter(options, GY_DEFAULT, &is_emitted).status, GY_INVALID);
    }
}

/* What /proc says may be done with the page, or "" if it is not mapped. */
static const char *access_to(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    const char *access = "";
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        uintptr_t first = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        rest[4] = 0;
        if (first <= (uintptr_t)address && (uintptr_t)address < end)
            access = lasting_string(rest + 1);
    }
    assert_int_equal(fclose(maps), 0);
    return access;
}

TEST(the_pages_cannot_be_written_and_go_with_the_program) {
    gy_context *context = small_context(NULL);
    gy_run *run;
    assert_done(context, compile_counter(context, GY_ON, &run));
    const void *pages = code_of(run)->pages;
    assert_string_equal(access_to(pages), "r-x");
    gy_run_free(run);
    assert_null(strchr(access_to(pages), 'x'));
    gy_context_free(context);
}

static gy_status count_with(const gy_allocator *allocator, void *user) {
    return try_counter((gy_context_options){.allocator = allocator}, GY_ON, user).status;
}

TEST(running_out_of_memory_is_a_status) { refuse_each_allocation(count_with, &(bool){false}); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_name_their_step_and_trip_and_leave_the_last_whole_step),
        cmocka_unit_test(a_cancel_stops_one_call_and_changes_nothing),
        cmocka_unit_test(a_run_that_is_resumed_on_the_vm_has_the_bits_of_an_unbroken_one),
        cmocka_unit_test(machine_code_is_the_default_and_can_be_turned_off),
        cmocka_unit_test(where_there_can_be_none_only_asking_for_it_fails),
        cmocka_unit_test(the_pages_cannot_be_written_and_go_with_the_program),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
