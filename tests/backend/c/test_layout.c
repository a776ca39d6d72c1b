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

static gy_program *traced(gy_context *context, int64_t units, bool learns) {
    gy_trace *t;
    gy_program *program;
    gy_optimizer *adam = NULL;
    assert_done(context, gy_trace_new(context, NULL, &t));
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(1, STEPS), NULL);
    gy_value h = gy_at(gy_dynamic_rnn(t, gy_gru_cell(t, "gru", units, NULL), x, GY_NONE,
                                      GY_OPTIONS(gy_rnn_options, .keep_state = "stream")),
                       0);
    gy_value y = gy_reduce_sum(gy_square(h), NULL);
    if (learns) assert_done(context, gy_optimizer_new(context, "adam", GY_ADAM, 0.1, NULL, &adam));
    if (learns) gy_minimize(adam, y);
    assert_done(context, gy_compile(t, y, NULL, &program));
    gy_optimizer_free(adam);
    gy_trace_free(t);
    return program;
}

static void load(loaded *x, int64_t units, bool learns) {
    const char *folder = temporary_folder();
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = 1), &context), GY_OK);
    gy_program *program = traced(context, units, learns);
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
    float y = *(const float *)gy_run_outputs(run, NULL)->tensor.data;
    gy_run_free(run);
    return y;
}

TEST(training_goes_on_alike_on_either_side_of_a_checkpoint) {
    loaded learner, twin;
    load(&learner, 3, true);
    const char *path = path_in(temporary_folder(), "state.safetensors");
    gy_context *context;
    gy_checkpoint *checkpoint;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .seed = 2), &context), GY_OK);
    gy_program *program = traced(context, 3, true);
    for (int i = 0; i < 3; i++) call(&learner);
    twin = learner;

    assert_done(context, gy_exported_state_save(context, learner.layout, learner.state, path));
    assert_done(context, gy_checkpoint_read(context, path, &checkpoint));
    assert_done(context, gy_checkpoint_restore(checkpoint, NULL));
    gy_checkpoint_free(checkpoint);
    for (int i = 0; i < 3; i++) assert_close(call_in_library(context, program), call(&twin), 1e-5);

    assert_done(context, gy_checkpoint_new(context, NULL, &checkpoint));
    assert_done(context, gy_checkpoint_write(checkpoint, path));
    assert_done(context, gy_exported_state_load(context, learner.layout, learner.state, path));
    for (int i = 0; i < 3; i++) assert_close(call(&learner), call(&twin), 1e-5);
    gy_checkpoint_free(checkpoint);
    gy_program_free(program);
    gy_context_free(context);
}

TEST(a_player_takes_a_learner_s_weights_and_keeps_its_stream) {
    loaded learner, player, fresh;
    load(&learner, 3, true);
    load(&player, 3, false);
    fresh = player;
    assert_true(player.layout->id != learner.layout->id);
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

TEST(what_does_not_fit_changes_nothing) {
    loaded player, wider, learner;
    load(&player, 3, false), load(&wider, 4, false), load(&learner, 3, true);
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
    loaded player;
    load(&player, 3, false);
    refuse_each_allocation(save_and_load, &player);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(training_goes_on_alike_on_either_side_of_a_checkpoint),
        cmocka_unit_test(a_player_takes_a_learner_s_weights_and_keeps_its_stream),
        cmocka_unit_test(what_does_not_fit_changes_nothing),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
