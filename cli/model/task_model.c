/* Builds what all tasks need around their networks: the context, an evaluator, compiled programs
   and the recurrent layers. */
#include "model/task_model.h"

#include <math.h>

#include "base/message.h"
#include "model/replicas.h"

bool columns_are_whole(const model *m) {
    for (int64_t i = 0; i < m->scales.count; i++)
        if (!(m->scales.at[i] > 0) || !isfinite(m->scales.at[i])) return false;
    return m->columns.count > 0 && m->scales.count == m->columns.count;
}

bool model_start(model *m) {
    const options *o = &m->options;
    gy_status status =
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = o->threads, .device = o->device,
                                  .seed = (uint64_t)o->seed, .native = o->native),
                       &m->context);
    if (!m->context) out_of_memory();
    return succeeded(m, status);
}

bool succeeded(const model *m, gy_status status) {
    return status == GY_OK || fail("%s", gy_context_message(m->context));
}

gy_status model_evaluator(model *m, const examples *data, gy_evaluator **out) {
    gy_switch compiles = m->options.loop == LOOP_EAGER ? GY_OFF : GY_ON;
    gy_iterator *batches = NULL;
    gy_status status = replicas_iterator(m, data, HELD_OUT, &batches);
    if (status == GY_OK)
        status = gy_evaluator_new(m->context, batches, m->task->loss, m,
                                  GY_OPTIONS(gy_evaluator_options, .use_function = compiles), out);
    gy_iterator_free(batches);
    return status;
}

gy_status model_program(model *m, gy_fn network, gy_program **out) {
    gy_trace *t = NULL;
    gy_status status = gy_trace_new(m->context, NULL, &t);
    if (status == GY_OK) status = gy_compile(t, network(t, GY_NONE, m), NULL, out);
    gy_trace_free(t);
    return status;
}

gy_status model_compile(model *m, gy_run **out) {
    gy_program *program = NULL;
    gy_status status = model_program(m, m->task->infer, &program);
    if (status == GY_OK) status = gy_run_new(program, out);
    gy_program_free(program);
    return status;
}

gy_status model_run(gy_run *run, const gy_field *inputs, int64_t count, const char *name,
                    gy_tensor *output) {
    gy_status status = GY_OK;
    for (int64_t i = 0; status == GY_OK && i < count; i++)
        status = gy_run_bind(run, inputs[i].path, inputs[i].tensor);
    if (status == GY_OK) status = gy_run_call(run);
    return status == GY_OK ? gy_run_output(run, name, output) : status;
}

gy_cell model_cell(gy_trace *t, const model *m, const char *name, int64_t layer) {
    static gy_cell (*const makers[])(gy_trace *, const char *, int64_t, const gy_cell_options *) = {
        [CELL_LSTM] = gy_lstm_cell,
        [CELL_GRU] = gy_gru_cell,
        [CELL_SIMPLE] = gy_simple_cell,
        [CELL_NORM_LSTM] = gy_layer_norm_lstm_cell,
    };
    char path[64];
    (void)snprintf(path, sizeof path, WEIGHTS "/%s/%" PRId64, name, layer);
    return makers[m->options.cell](t, path, m->options.size, NULL);
}

gy_cell model_stack(gy_trace *t, const model *m) {
    const gy_dropout_cell_options *between =
        GY_OPTIONS(gy_dropout_cell_options, .input = m->options.dropout, .per_sequence = true);
    gy_cell cells[MOST_LAYERS];
    for (int64_t i = 0; i < m->options.layers; i++) {
        cells[i] = model_cell(t, m, "rnn", i);
        if (i > 0) cells[i] = gy_dropout_cell(t, cells[i], between);
    }
    return gy_stacked_cell(t, cells, m->options.layers);
}
