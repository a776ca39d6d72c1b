/* Native mode: that it fails, stops and resumes as the VM does, and its compiler and cache. That it
   computes the same is tested with random programs. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/functions.h"
#include "support/project.h"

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
        diary native = train_through_errors(native_context(NULL), mode),
              vm = train_through_errors(small_context(NULL), mode);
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

static project trained_to(int64_t step, bool native, const char *folder) {
    return (project){.mode = STEP_IN_COMPILED_LOOP,
                     .native = native,
                     .no_evaluator = true,
                     .batches = regression_batches,
                     .train_step = regression_step,
                     .options = {.iterations_per_loop = {step}, .checkpoint_dir = folder}};
}

static void train(project *p, int64_t step) {
    project_start(p);
    assert_done(p->context, gy_controller_train(p->controller, step, NULL));
}

TEST(a_resumed_run_has_the_bits_of_an_unbroken_one_and_either_mode_can_resume) {
    project unbroken = trained_to(20, true, NULL);
    train(&unbroken, 20);
    for (int native = 0; native < 2; native++) {
        project p = trained_to(7, true, temporary_folder());
        train(&p, 7);
        project_close(&p);
        p.native = native;
        train(&p, 20);
        assert_string_equal(p.diary.message, "7 14 20 ");
        assert_same_variables(p.context, unbroken.context, native ? 0 : 1e-4);
        project_close(&p);
    }
    project_close(&unbroken);
}

/* ---- The compiler */

static const char *cache, *first_path, *first_compiler;

static void set_variable(const char *name, const char *value) {
    assert_int_equal(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

static int start_afresh(void **fixture) {
    (void)fixture;
    const char *home = temporary_folder();
    cache = path_in(home, "gyre");
    set_variable("XDG_CACHE_HOME", home);
    set_variable("PATH", first_path);
    set_variable("CC", first_compiler);
    return 0;
}

/* Compiles the counter in native mode and, if that works, checks that it counts. */
static error try_counter(const gy_allocator *allocator) {
    error e = {0};
    gy_context *context;
    gy_run *run = NULL;
    e.status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator, .native = true),
        &context);
    if (e.status == GY_OK) e.status = compile_counter(context, GY_DEFAULT, &run);
    if (e.status == GY_OK) e.status = count_to(run, 3);
    if (e.status == GY_OK && value_of(context, "w") != 3) e.status = GY_CHECK_FAILED;
    if (e.status != GY_OK && context) error_append(&e, "%s", gy_context_message(context));
    gy_run_free(run);
    gy_context_free(context);
    return e;
}

#define assert_counts() assert_string_equal(try_counter(NULL).message, "")

#define assert_refused(...)                                                                        \
    do {                                                                                           \
        error e = try_counter(NULL);                                                               \
        assert_int_equal(e.status, GY_IO_ERROR);                                                   \
        assert_mentions(e.message, "native mode", __VA_ARGS__);                                    \
    } while (0)

/* Has CC name a shell script, with flags after it. Returns the folder that it is in. */
static const char *use_script(const char *body, const char *flags) {
    const char *folder = temporary_folder(), *path = path_in(folder, "compiler");
    error text = {0}, words = {0};
    error_append(&text, "#!/bin/sh\n%s\n", body);
    write_file(path, text.message, strlen(text.message));
    assert_int_equal(chmod(path, 0700), 0);
    error_append(&words, "%s %s", path, flags);
    set_variable("CC", words.message);
    return folder;
}

/* A real compiler, which notes its first argument at each run. Returns the path of those notes. */
static const char *use_witness(const char *flags) {
    set_variable("REAL_CC", first_compiler ? first_compiler : "cc");
    const char *folder = use_script("echo \"$1\" >>\"$0.runs\"; exec $REAL_CC \"$@\"", flags);
    return path_in(folder, "compiler.runs");
}

#define assert_runs(notes, text) assert_string_equal((const char *)read_file(notes).bytes, text)

TEST(without_a_compiler_only_native_mode_fails) {
    set_variable("CC", "no-such-compiler -O2");
    assert_refused("\"no-such-compiler\"", "CC");
    set_variable("CC", NULL);
    set_variable("PATH", temporary_folder());
    assert_refused("no C compiler", "install");

    gy_context *plain = small_context(NULL), *native = native_context(NULL);
    gy_run *runs[2];
    assert_done(plain, compile_counter(plain, GY_DEFAULT, &runs[0]));
    assert_done(native, compile_counter(native, GY_OFF, &runs[1]));
    gy_run_free(runs[0]), gy_run_free(runs[1]);
    gy_context_free(plain), gy_context_free(native);
}

TEST(a_failing_compiler_is_quoted_and_leaves_no_file) {
    use_script("echo 'the disk is on fire' >&2; exit 1", "");
    assert_refused("compiler failed", "the disk is on fire");
    use_script("kill -KILL $$", "");
    assert_refused("compiler failed");
    use_script("exit 0", "");
    assert_refused("compiler made no library");
    assert_string_equal(folder_listing(cache, ""), "");
}

TEST(flags_in_cc_meet_no_shell_and_are_part_of_the_key) {
    const char *notes = use_witness("\t -DA=$HOME;`b`*/");
    assert_counts();
    error other = {0};
    error_append(&other, "%s -DB", getenv("CC"));
    set_variable("CC", other.message);
    assert_counts();
    assert_runs(notes, "-DA=$HOME;`b`*/\n-DA=$HOME;`b`*/\n");
}

/* ---- The cache */

/* The path of a file of the one entry that there must be. */
static const char *entry_file(const char *suffix) {
    const char *names = folder_listing(cache, "");
    error expected = {0}, name = {0};
    error_append(&expected, "%.16s.c %.16s.so", names, names);
    assert_string_equal(names, expected.message);
    error_append(&name, "%.16s%s", names, suffix);
    return path_in(cache, name.message);
}

static gy_status count_with(const gy_allocator *allocator, void *user) {
    (void)user;
    return try_counter(allocator).status;
}

TEST(an_entry_is_reused_until_it_is_damaged) {
    const char *notes = use_witness("-DX");
    assert_counts();
    assert_counts();
    refuse_each_allocation(count_with, NULL);
    assert_runs(notes, "-DX\n");

    const char *library = entry_file(".so"), *source = entry_file(".c");
    write_file(library, read_file(library).bytes, read_file(library).size / 2);
    assert_counts();
    contents text = read_file(source);
    text.bytes[text.size / 2] ^= 1;
    write_file(source, text.bytes, text.size);
    assert_counts();
    assert_int_equal(unlink(library), 0);
    assert_counts();
    assert_counts();
    assert_runs(notes, "-DX\n-DX\n-DX\n-DX\n");
    assert_string_equal(entry_file(".so"), library);
}

TEST(processes_can_build_the_same_program_at_once) {
    pid_t children[3];
    (void)fflush(NULL);
    for (int i = 0; i < LENGTH(children); i++) {
        assert_true((children[i] = fork()) >= 0);
        if (children[i] == 0) _exit((int)try_counter(NULL).status);
    }
    for (int i = 0, status; i < LENGTH(children); i++) {
        assert_int_equal(waitpid(children[i], &status, 0), children[i]);
        assert_int_equal(status, 0);
    }
    assert_true(read_file(entry_file(".so")).size > 0);
    assert_counts();
}

TEST(the_folder_is_private_and_one_that_is_not_is_refused) {
    use_script("exit 1", "");
    mode_t mask = umask(0);
    assert_refused("compiler failed");
    umask(mask);
    struct stat about;
    assert_int_equal(stat(cache, &about), 0);
    assert_int_equal(about.st_mode & 0777, 0700);

    const mode_t open_modes[] = {0770, 0702, 0755};
    for (int i = 0; i < LENGTH(open_modes); i++) {
        assert_int_equal(chmod(cache, open_modes[i]), 0);
        assert_refused(cache, "others");
    }
    assert_int_equal(rmdir(cache), 0);
    write_file(cache, "", 0);
    assert_int_equal(chmod(cache, 0700), 0);
    assert_refused(cache, "must be a folder");
}

#define AFRESH(test) cmocka_unit_test_setup(test, start_afresh)

int main(void) {
    first_path = getenv("PATH") ? lasting_string(getenv("PATH")) : NULL;
    first_compiler = getenv("CC") ? lasting_string(getenv("CC")) : NULL;
    const struct CMUnitTest tests[] = {
        AFRESH(errors_name_their_step_and_trip_and_leave_the_last_whole_step),
        AFRESH(a_cancel_stops_one_call_and_changes_nothing),
        AFRESH(a_resumed_run_has_the_bits_of_an_unbroken_one_and_either_mode_can_resume),
        AFRESH(without_a_compiler_only_native_mode_fails),
        AFRESH(a_failing_compiler_is_quoted_and_leaves_no_file),
        AFRESH(flags_in_cc_meet_no_shell_and_are_part_of_the_key),
        AFRESH(an_entry_is_reused_until_it_is_damaged),
        AFRESH(processes_can_build_the_same_program_at_once),
        AFRESH(the_folder_is_private_and_one_that_is_not_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
