#include "misuse/world.h"

#include <stdio.h>

#include "base/context.h"
#include "support/fixture.h"

world now;

/* The first context's objects, the second's, and those that the call under test makes. */
enum { HERE, ELSEWHERE, NEW, PLACES };
static void *objects[PLACES][KINDS];
static int names_used;

static float numbers[] = {2, 1, 1, 2};
static const gy_field rows = {"", {GY_F32, {2, {2, 2}}, numbers}};
static const gy_data data = {sizeof data, &rows, 1, &rows, 1};
static const gy_data_options batching = {sizeof batching, .batch_size = 2};

/* ---- Callbacks */

static void count_release(void *user) { (void)user, now.releases_due--; }

gy_release_fn counted_release(void) { return now.releases_due++, count_release; }

gy_value never(gy_trace *t, gy_value in, void *user) {
    return (void)in, (void)user, gy_bool(t, false);
}

gy_value first_item(gy_trace *t, gy_value in, void *user) {
    return (void)t, (void)user, gy_at(in, 0);
}

gy_value sum_squares(gy_trace *t, gy_value in, void *user) {
    return (void)t, (void)user, gy_reduce_sum(gy_square(in), NULL);
}

gy_value weigh(gy_trace *t, gy_value in, void *user) {
    (void)user;
    gy_value w = gy_read(t, gy_parameter(t, "w", GY_F32, GY_SCALAR, NULL));
    gy_metric_mean("w", w, NULL);
    return gy_kind_of(in) == GY_KIND_NONE ? w : gy_mul(in, w);
}

gy_value decode_once(gy_trace *t, gy_value in, void *user) {
    (void)user;
    gy_value finished = gy_broadcast(gy_greater(gy_at(in, 0), gy_int(t, 0)), GY_SHAPE(2));
    return GY_TUPLE(t, finished, gy_constant(t, rows.tensor), GY_NONE, GY_NONE, GY_NONE);
}

gy_status ignore_graph(const gy_graph *graph, void *user) { return (void)graph, (void)user, GY_OK; }

gy_status ignore_fields(void *user, const gy_field *fields, int64_t count) {
    return (void)user, (void)fields, (void)count, GY_OK;
}

gy_status give_element(void *user, void **state, int64_t pass, int64_t index, gy_tensor *out) {
    (void)user, (void)state, (void)pass;
    *out = rows.tensor;
    return index < 2 ? GY_OK : GY_END_OF_DATA;
}

gy_status make_input(gy_context *context, const gy_input_context *input, void *user,
                     gy_dataset **out) {
    (void)user;
    gy_status status = gy_dataset_from_arrays(context, &rows, 1, NULL, NULL, out);
    return status == GY_OK ? gy_dataset_batch(*out, input->batch_size, NULL) : status;
}

gy_status use_replica(gy_context *replica, void *user) {
    gy_iterator *batches = NULL;
    gy_trainer *trainer = NULL;
    gy_status status = gy_iterator_distribute(replica, 2, make_input, user, NULL, &batches);
    if (status == GY_OK) status = gy_trainer_new(replica, batches, weigh, NULL, NULL, &trainer);
    if (status == GY_OK) status = gy_trainer_train(trainer, 1);
    gy_trainer_free(trainer), gy_iterator_free(batches);
    return status;
}

/* ---- Objects */

static void *object_in(int place, kind k);

static gy_status make_program(gy_context *context, gy_program **out) {
    gy_trace *t;
    gy_trace_new(context, NULL, &t);
    gy_value x = gy_input(t, "name", GY_F32, rows.tensor.shape, NULL);
    gy_status status = gy_compile(t, gy_neg(x), NULL, out);
    gy_trace_free(t);
    return status;
}

static gy_status make_kept(gy_context *c, gy_kept **out) {
    gy_trace *t;
    gy_trace_new(c, GY_OPTIONS(gy_trace_options, .eager = true), &t);
    gy_status status = gy_keep(gy_transpose(gy_constant(t, rows.tensor), NULL), out);
    gy_trace_free(t);
    return status;
}

static gy_status make(int place, kind k, void *out) {
    if (k == A_CONTEXT)
        return gy_context_new(
            GY_OPTIONS(gy_context_options, .threads = 1, .allocator = &now.allocator), out);
    gy_context *c = object_in(place, A_CONTEXT);
    void **made = out;
    switch (k) {
    case A_TRACE:
        now.was_traced = true;
        return gy_trace_new(c, GY_OPTIONS(gy_trace_options, .eager = now.eager, .training = true),
                            out);
    case A_VAR:
        gy_var_create(c, "var", GY_F32, rows.tensor.shape,
                      GY_OPTIONS(gy_var_options, .data = numbers), out);
        return gy_var_retain(*made) ? GY_OK : GY_INVALID;
    case A_WEIGHTS: return gy_weights_new(c, out);
    case A_PROGRAM: return make_program(c, out);
    case A_RUN:
        gy_run_new(object_in(place, A_PROGRAM), out);
        return gy_run_bind(*made, "name", rows.tensor);
    case A_FILE: return gy_file_read(c, ARRAY_FILE, NULL, out);
    case A_DATASET: return gy_dataset_from_arrays(c, &rows, 1, NULL, NULL, out);
    case A_ITERATOR: return gy_iterator_new(object_in(place, A_DATASET), out);
    case A_CHECKPOINT: object_in(place, A_VAR); return gy_checkpoint_new(c, NULL, out);
    case A_OPTIMIZER: return gy_optimizer_new(c, "sgd", GY_SGD, 0.1, NULL, out);
    case A_TRAINER: return gy_trainer_new(c, object_in(place, A_ITERATOR), weigh, NULL, NULL, out);
    case A_EVALUATOR:
        return gy_evaluator_new(c, object_in(place, A_ITERATOR), weigh, NULL, NULL, out);
    case A_CONTROLLER:
        return gy_controller_new(c, object_in(place, A_TRAINER), object_in(place, A_EVALUATOR),
                                 GY_OPTIONS(gy_controller_options, .iterations_per_loop = {1},
                                            .checkpoint_dir = place == HERE ? "run" : NULL,
                                            .best_metric = "w", .higher_is_better = true),
                                 out);
    case A_KEPT: return make_kept(c, out);
    case A_PUBLISHER: return gy_publisher_new(object_in(place, A_RUN), NULL, out);
    case A_BEST: return gy_best_new(c, "loss", NULL, out);
    case A_MODEL:
        gy_model_new(c, weigh, NULL, NULL, out);
        return gy_model_add_loss(*made, "", gy_squared_error, 1);
    default: return gy_summary_writer_new(c, "events", out);
    }
}

static void *object_in(int place, kind k) {
    if (objects[place][k]) return objects[place][k];
    int64_t refuse = now.memory.refuse, requests = now.memory.requests;
    now.memory.refuse = 0;
    gy_status status = make(place, k, &objects[place][k]);
    assert_done(objects[place][A_CONTEXT], status);
    now.memory.refuse = refuse, now.memory.requests = requests;
    return objects[place][k];
}

void *the(kind k) { return object_in(HERE, k); }
void *foreign(kind k) { return object_in(ELSEWHERE, k); }
void *place_for(kind k) { return &objects[NEW][k]; }

void disown(const void *object) {
    for (int place = 0; place < PLACES; place++)
        for (int k = 0; k < KINDS; k++)
            if (objects[place][k] == object) objects[place][k] = NULL;
}

gy_controller *a_watcher(void) {
    assert_done(the(A_CONTEXT),
                gy_controller_new(the(A_CONTEXT), NULL, the(A_EVALUATOR),
                                  GY_OPTIONS(gy_controller_options, .checkpoint_dir = "."),
                                  place_for(A_CONTROLLER)));
    return objects[NEW][A_CONTROLLER];
}

gy_weights *entered_weights(void) {
    int64_t refuse = now.memory.refuse, requests = now.memory.requests;
    now.memory.refuse = 0;
    assert_done(the(A_CONTEXT), gy_weights_enter(the(A_WEIGHTS)));
    now.memory.refuse = refuse, now.memory.requests = requests;
    return the(A_WEIGHTS);
}

const char *saved_checkpoint(void) {
    assert_done(the(A_CONTEXT), gy_checkpoint_write(the(A_CHECKPOINT), "saved"));
    return "saved";
}

int64_t checkpoint_size(void) {
    int64_t size;
    gy_checkpoint_bytes(the(A_CHECKPOINT), &size);
    return size;
}

bool world_trace_failed(void) {
    for (int place = HERE; place <= ELSEWHERE; place++)
        if (objects[place][A_TRACE] && gy_trace_status(objects[place][A_TRACE]) != GY_OK)
            return true;
    return false;
}

const char *world_take_message(void) {
    static error taken;
    error_clear(&taken);
    for (int place = 0; place < PLACES; place++) {
        gy_context *context = objects[place][A_CONTEXT];
        if (context && context->last.status != GY_OK) taken = context->last;
        if (context) error_clear(&context->last);
    }
    return taken.message;
}

/* ---- Values */

gy_value ones(gy_dtype dtype, gy_shape shape) {
    char name[16];
    (void)snprintf(name, sizeof name, "v%d", names_used++);
    gy_trace *t = the(A_TRACE);
    return gy_read(t, gy_parameter(t, name, dtype, shape, GY_OPTIONS(gy_var_options, .scale = 1)));
}

gy_value matrix(void) { return ones(GY_F32, GY_SHAPE(2, 2)); }

gy_value an_array(void) {
    gy_value empty = gy_array(the(A_TRACE), GY_F32, 2, NULL);
    return gy_array_write(empty, gy_int(the(A_TRACE), 0), matrix());
}

gy_value some_slices(void) {
    return gy_slices(matrix(), ones(GY_I64, GY_SHAPE(2)), gy_int(the(A_TRACE), 2));
}

/* ---- Using and freeing. What is used may fail, since a fault can show late. */

static void use_program(gy_program *program) {
    gy_run *run;
    if (gy_run_new(program, &run) == GY_OK) gy_run_call(run);
    gy_run_free(run);
}

static void use_trace(gy_trace *t, gy_value result) {
    gy_program *program = NULL;
    gy_value leaf =
        gy_kind_of(result) == GY_KIND_TUPLE && gy_length(result) ? gy_at(result, 0) : result;
    if (gy_kind_of(leaf) == GY_KIND_TENSOR && gy_trace_of(leaf) == t && gy_dtype_of(leaf) == GY_F32)
        result = GY_TUPLE(t, result, gy_grad(total(leaf), gy_trainable(t), NULL));
    if (gy_trace_is_eager(t))
        gy_trace_commit(t);
    else if (gy_compile(t, result, NULL, &program) == GY_OK)
        use_program(program);
    gy_program_free(program);
}

static void use_iterator(gy_iterator *iterator) {
    for (int i = 0; i < 3; i++) gy_iterator_next(iterator, NULL, NULL);
}

static void use(kind k, void *object) {
    gy_iterator *iterator;
    switch (k) {
    case A_PROGRAM: use_program(object); break;
    case A_RUN: gy_run_call(object); break;
    case A_DATASET:
        if (gy_iterator_new(object, &iterator) == GY_OK) use_iterator(iterator);
        gy_iterator_free(iterator);
        break;
    case A_ITERATOR: use_iterator(object); break;
    case A_CHECKPOINT: gy_checkpoint_restore(object, NULL); break;
    case A_OPTIMIZER: gy_minimize(object, total(matrix())); break;
    case A_TRAINER: gy_trainer_train(object, 1); break;
    case A_EVALUATOR: gy_evaluator_evaluate(object, 1); break;
    case A_CONTROLLER: gy_controller_train_and_evaluate(object, 1, 1, 0); break;
    case A_MODEL: gy_model_evaluate(object, &data, &batching); break;
    default: break;
    }
}

void world_use(gy_value result) {
    for (int k = KINDS - 1; k >= 0; k--)
        if (objects[NEW][k] || objects[HERE][k])
            use((kind)k, objects[NEW][k] ? objects[NEW][k] : objects[HERE][k]);
    if (objects[HERE][A_TRACE]) use_trace(objects[HERE][A_TRACE], result);
}

static void *allocate_modestly(void *user, size_t size, size_t alignment) {
    bool fits = size < 1 << 20 && now.memory.live_bytes < 64 << 20;
    return fits ? now.memory.allocator.allocate(user, size, alignment) : NULL;
}

void world_begin(bool eager) {
    now = (world){eager};
    counting_allocator_init(&now.memory);
    now.allocator = now.memory.allocator;
    now.allocator.allocate = allocate_modestly;
    names_used = 0;
}

/* The context goes first, since any order must do. */
void world_end(void) {
    for (int place = HERE; place <= ELSEWHERE; place++)
        while (gy_weights_leave(objects[place][A_WEIGHTS]) == GY_OK) continue;
    for (int place = 0; place < PLACES; place++) {
        void **o = objects[place];
        gy_context_free(o[A_CONTEXT]), gy_trace_free(o[A_TRACE]), gy_program_free(o[A_PROGRAM]);
        gy_run_free(o[A_RUN]), gy_file_free(o[A_FILE]), gy_dataset_free(o[A_DATASET]);
        gy_iterator_free(o[A_ITERATOR]), gy_checkpoint_free(o[A_CHECKPOINT]);
        gy_optimizer_free(o[A_OPTIMIZER]), gy_trainer_free(o[A_TRAINER]);
        gy_evaluator_free(o[A_EVALUATOR]), gy_controller_free(o[A_CONTROLLER]);
        gy_best_free(o[A_BEST]), gy_model_free(o[A_MODEL]);
        gy_summary_writer_free(o[A_SUMMARY_WRITER]), gy_kept_free(o[A_KEPT]);
        gy_publisher_free(o[A_PUBLISHER]);
        if (place != NEW) gy_var_free(o[A_VAR]);
        gy_weights_free(o[A_WEIGHTS]);
    }
    memset(objects, 0, sizeof objects);
}
