/* An exported state, on its way to and from a checkpoint, and from a learner to a player. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/allocator.h"
#include "support/folder.h"
#include "support/model.h"
#include "support/training.h"

enum { STEPS = 4 };
static float samples[STEPS] = {0.5F, -1, 2, 0.25F};

/* The functions of an export whose one input is x, and whose one output is a scalar. */
typedef struct loaded {
    const gy_layout *layout;
    int (*take)(void *state, const gy_layout *layout, const void *from);
    int (*run)(void *state, const float *const *x, float *y, void *memory, size_t size,
               const char **cause);
    _Alignas(8) char state[4096];
} loaded;

typedef struct network {
    int64_t units;
    bool learns, draws;
    bool has_two_rows; /* which share the samples */
} network;

static const network playing = {3}, learning = {3, true};

/* `optimizer` may be NULL. */
static gy_program *traced(gy_context *context, network n, gy_optimizer **optimizer) {
    gy_trace *t;
    gy_program *program;
    gy_optimizer *adam = NULL;
    assert_done(context, gy_trace_new(context, NULL, &t));
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(1, STEPS), NULL);
    if (n.has_two_rows) x = gy_reshape(x, GY_SHAPE(2, STEPS / 2));
    if (n.draws) x = gy_add(x, gy_random_normal(t, GY_F32, GY_SCALAR));
    gy_value h = gy_at(gy_dynamic_rnn(t, gy_gru_cell(t, "gru", n.units, NULL), x, GY_NONE,
                                      GY_OPTIONS(gy_rnn_options, .keep_state = "stream")),
                       0);
    gy_value y = gy_reduce_sum(gy_square(h), NULL);
    if (n.learns)
        assert_done(context, gy_optimizer_new(context, "adam", GY_ADAM, 0.1, NULL, &adam));
    if (n.learns) gy_minimize(adam, y);
    assert_done(context, gy_compile(t, y, NULL, &program));
    if (optimizer)
        *optimizer = adam;
    else
        gy_optimizer_free(adam);
    gy_trace_free(t);
    return program;
}

static gy_context *seeded_like_the_exports(void) {
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = 1), &context), GY_OK);
    return context;
}

static void write_checkpoint(gy_context *context, const char *path) {
    gy_checkpoint *checkpoint;
    assert_done(context, gy_checkpoint_new(context, NULL, &checkpoint));
    assert_done(context, gy_checkpoint_write(checkpoint, path));
    gy_checkpoint_free(checkpoint);
}

static void restore(gy_context *context, const char *path) {
    gy_checkpoint *checkpoint;
    assert_done(context, gy_checkpoint_read(context, path, &checkpoint));
    assert_done(context, gy_checkpoint_restore(checkpoint, NULL));
    gy_checkpoint_free(checkpoint);
}

static void load(loaded *x, network n) {
    const char *folder = temporary_folder();
    gy_context *context = seeded_like_the_exports();
    gy_program *program = traced(context, n, NULL);
    assert_done(context, gy_program_export(program, path_in(folder, "net")));
    gy_program_free(program);
    gy_context_free(context);

    char command[4096];
    (void)snprintf(command, sizeof command,
                   "cd '%s' && ${CC:-cc} -fPIC -shared net.c -o net.so -lm", folder);
    assert_int_equal(system(command), 0); /* NOLINT(cert-env33-c) */
    void *library = dlopen(path_in(folder, "net.so"), RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    x->layout = dlsym(library, "net_layout");
    *(void **)&x->take = dlsym(library, "net_take");
    *(void **)&x->run = dlsym(library, "net_run");
    const gy_member *last = &x->layout->members[x->layout->count - 1];
    assert_in_range(last->offset + last->size, 1, sizeof x->state);
    memset(x->state, 0, sizeof x->state);
    memcpy(x->state, dlsym(library, "net_initial"), last->offset + last->size);
}

static float call(loaded *x) {
    static char memory[1 << 16];
    float y;
    assert_int_equal(x->run(x->state, &(const float *){samples}, &y, memory, sizeof memory, NULL),
                     0);
    return y;
}

static float call_in_library(gy_context *context, gy_program *program) {
    gy_run *run;
    assert_done(context, gy_run_new(program, &run));
    assert_done(context, gy_run_bind(run, "x", (gy_tensor){GY_F32, GY_SHAPE(1, STEPS), samples}));
    assert_done(context, gy_run_call(run));
    float y = (float)gy_run_number(run, "");
    gy_run_free(run);
    return y;
}

TEST(training_goes_on_alike_on_either_side_of_a_checkpoint) {
    loaded learner, twin;
    load(&learner, learning);
    const char *path = path_in(temporary_folder(), "state.safetensors");
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = 2), &context), GY_OK);
    gy_program *program = traced(context, learning, NULL);
    for (int i = 0; i < 3; i++) call(&learner);
    twin = learner;

    assert_done(context, gy_exported_state_save(context, learner.layout, learner.state, path));
    restore(context, path);
    for (int i = 0; i < 3; i++) assert_close(call_in_library(context, program), call(&twin), 1e-5);

    write_checkpoint(context, path);
    assert_done(context, gy_exported_state_load(context, learner.layout, learner.state, path));
    for (int i = 0; i < 3; i++) assert_close(call(&learner), call(&twin), 1e-5);
    gy_program_free(program);
    gy_context_free(context);
}

TEST(a_player_takes_a_learner_s_weights_and_keeps_its_stream) {
    loaded learner, player, fresh;
    load(&learner, learning);
    load(&player, playing);
    assert_true(player.layout->id != learner.layout->id);
    load(&fresh, playing);
    assert_true(fresh.layout != player.layout && fresh.layout->id == player.layout->id);
    float untrained = call(&player);
    for (int i = 0; i < 3; i++) call(&learner);
    loaded before = player;
    assert_int_equal(player.take(player.state, learner.layout, learner.state), 0);
    int streams = 0;
    for (const gy_member *m = player.layout->members;
         m < player.layout->members + player.layout->count; m++) {
        bool is_stream = strstr(m->name, "stream") != NULL;
        assert_int_equal(memcmp(player.state + m->offset, before.state + m->offset, m->size) == 0,
                         is_stream);
        streams += is_stream;
    }
    assert_true(streams > 0);
    assert_int_equal(fresh.take(fresh.state, learner.layout, learner.state), 0);
    assert_true(call(&fresh) < untrained / 2);
}

TEST(the_rate_and_the_draws_go_along) {
    const network noisy = {3, .learns = true, .draws = true};
    loaded learner;
    load(&learner, noisy);
    const char *folder = temporary_folder(), *path = path_in(folder, "ckpt-1.safetensors");
    gy_context *first = seeded_like_the_exports(), *second = seeded_like_the_exports();
    gy_optimizer *adam, *other;
    gy_program *program = traced(first, noisy, &adam), *again = traced(second, noisy, &other);
    call_in_library(first, program);
    assert_done(first, gy_optimizer_set_learning_rate(adam, 0.003));
    write_checkpoint(first, path);

    assert_done(first, gy_exported_state_load(first, learner.layout, learner.state, folder));
    for (int i = 0; i < 3; i++) assert_close(call(&learner), call_in_library(first, program), 1e-5);
    assert_done(first, gy_exported_state_save(first, learner.layout, learner.state, path));
    restore(second, path);
    for (int i = 0; i < 3; i++) assert_close(call(&learner), call_in_library(second, again), 1e-5);
    gy_optimizer_free(adam), gy_optimizer_free(other);
    gy_program_free(program), gy_program_free(again);
    gy_context_free(first), gy_context_free(second);
}

TEST(a_state_that_never_draws_leaves_the_stream_alone) {
    loaded player;
    load(&player, playing);
    const char *path = path_in(temporary_folder(), "state.safetensors");
    gy_context *context = seeded_like_the_exports();
    gy_program *program = traced(context, (network){3, .draws = true}, NULL);
    call_in_library(context, program);
    assert_done(context, gy_exported_state_save(context, player.layout, player.state, path));
    restore(context, path);
    assert_int_equal(*(const int64_t *)gy_var_get(gy_var_find(context, "random/counter")).data, 1);
    gy_program_free(program);
    gy_context_free(context);
}

/* The flag that a stream has started would fit, although its state has other rows. */
TEST(a_stream_is_taken_whole_or_not_at_all) {
    loaded learner, player;
    load(&learner, (network){3, .learns = true, .has_two_rows = true});
    load(&player, playing);
    loaded taker = player;
    call(&learner);
    const char *path = path_in(temporary_folder(), "state.safetensors");
    gy_context *context = seeded_like_the_exports();
    assert_done(context, gy_exported_state_save(context, learner.layout, learner.state, path));
    assert_done(context, gy_exported_state_load(context, player.layout, player.state, path));
    assert_int_equal(taker.take(taker.state, learner.layout, learner.state), 0);
    assert_memory_equal(player.state, taker.state, sizeof player.state);
    gy_context_free(context);
}

TEST(a_learner_starts_from_a_file_of_weights) {
    loaded learner;
    load(&learner, learning);
    const char *path = path_in(temporary_folder(), "weights.safetensors");
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = 2), &context), GY_OK);
    gy_program *program = traced(context, learning, NULL);
    assert_done(context, gy_save_weights(context, path));
    assert_done(context, gy_exported_state_load(context, learner.layout, learner.state, path));
    for (int i = 0; i < 3; i++)
        assert_close(call(&learner), call_in_library(context, program), 1e-5);
    gy_program_free(program);
    gy_context_free(context);
}

TEST(what_does_not_fit_changes_nothing) {
    loaded player, wider, learner;
    load(&player, playing), load(&wider, (network){4}), load(&learner, learning);
    loaded before = player, learner_before = learner;
    const char *path = path_in(temporary_folder(), "state.safetensors");
    gy_context *context;
    assert_int_equal(gy_context_new(NULL, &context), GY_OK);
    assert_int_equal(player.take(player.state, wider.layout, wider.state), GY_INVALID);
    assert_int_equal(learner.take(learner.state, player.layout, player.state), GY_INVALID);
    assert_done(context, gy_exported_state_save(context, wider.layout, wider.state, path));
    assert_int_equal(gy_exported_state_load(context, player.layout, player.state, path),
                     GY_INVALID);
    assert_non_null(strstr(gy_context_message(context), "another type or shape"));
    assert_memory_equal(player.state, before.state, sizeof player.state);
    assert_memory_equal(learner.state, learner_before.state, sizeof learner.state);
    gy_context_free(context);
}

static gy_status save_and_load(const gy_allocator *allocator, void *user) {
    static const char *path;
    loaded *x = user;
    gy_context *context;
    if (!path) path = path_in(temporary_folder(), "state.safetensors");
    gy_status status = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (!status) status = gy_exported_state_save(context, x->layout, x->state, path);
    if (!status) status = gy_exported_state_load(context, x->layout, x->state, path);
    gy_context_free(context);
    return status;
}

TEST(running_out_of_memory_is_a_status) {
    loaded learner;
    load(&learner, learning);
    refuse_each_allocation(save_and_load, &learner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_goes_on_alike_on_either_side_of_a_checkpoint),
        cmocka_unit_test(a_player_takes_a_learner_s_weights_and_keeps_its_stream),
        cmocka_unit_test(the_rate_and_the_draws_go_along),
        cmocka_unit_test(a_state_that_never_draws_leaves_the_stream_alone),
        cmocka_unit_test(a_stream_is_taken_whole_or_not_at_all),
        cmocka_unit_test(a_learner_starts_from_a_file_of_weights),
        cmocka_unit_test(what_does_not_fit_changes_nothing),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
