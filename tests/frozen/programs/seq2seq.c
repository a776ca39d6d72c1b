/* An encoder and a decoder with attention learn to reverse strings of one to six digits. Training
   feeds the decoder the right digits; afterwards `gy_raw_rnn` feeds it its own, until every row has
   written the end token. */
#include <gyre/gyre.h>
#include <stdio.h>

enum { END = 10, TOKENS = 11, STEPS = 7 /* six digits and the end */ };
enum { UNITS = 32, BATCH = 32, TRAINING_STEPS = 600, TEST_ROWS = 500 };

typedef struct model {
    gy_value source, target; /* [B, STEPS], padded with END */
    gy_value lengths;        /* counting one END */
    gy_value memory;         /* the encoder's outputs */
    gy_optimizer *adam;
} model;

static gy_value random_below(gy_trace *t, double end, gy_shape shape) {
    return gy_cast(gy_mul(gy_random_uniform(t, GY_F32, shape), gy_scalar(t, end)), GY_I64);
}

static void draw_strings(gy_trace *t, model *m, int64_t rows) {
    gy_value digits = gy_add(random_below(t, STEPS - 1, GY_SHAPE(rows)), gy_int(t, 1));
    m->source = gy_where(gy_sequence_mask(digits, STEPS),
                         random_below(t, 10, GY_SHAPE(rows, STEPS)), gy_int(t, END));
    m->target = gy_reverse_sequence(m->source, digits, 0, 1);
    m->lengths = gy_add(digits, gy_int(t, 1));
}

static gy_value embed(gy_value tokens) {
    const gy_var_options *normal = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL);
    return gy_embedding(tokens, "tokens", TOKENS, 16,
                        GY_OPTIONS(gy_embedding_options, .table = normal));
}

/* Returns the decoder's first state. */
static gy_value encode(gy_trace *t, model *m) {
    gy_value result = gy_bidirectional_dynamic_rnn(
        t, gy_gru_cell(t, "forward", UNITS / 2, NULL), gy_gru_cell(t, "backward", UNITS / 2, NULL),
        embed(m->source), GY_NONE, GY_NONE, GY_OPTIONS(gy_rnn_options, .lengths = m->lengths));
    m->memory = gy_concat(gy_at(result, 0), -1);
    gy_value summary = gy_concat(gy_at(result, 1), -1);
    return GY_TUPLE(t, summary, gy_zeros_like(summary));
}

/* A cell from the previous token to the logits of the next. Its state is that of a GRU, and what
   it last read from the memory. */
static gy_value decode(gy_trace *t, gy_value argument, void *user) {
    const model *m = user;
    gy_value state = gy_at(argument, 1);
    gy_value input = gy_concat(GY_TUPLE(t, embed(gy_at(argument, 0)), gy_at(state, 1)), -1);
    gy_cell gru = gy_gru_cell(t, "decoder", UNITS, NULL);
    gy_value h = gy_at(gru.step(t, GY_TUPLE(t, input, gy_at(state, 0)), gru.user), 0);

    gy_value query = gy_expand_dims(gy_dense(h, "query", UNITS, NULL), 1);
    gy_value read =
        gy_squeeze(gy_attention(query, m->memory, m->memory,
                                GY_OPTIONS(gy_attention_options, .lengths = m->lengths)),
                   1);
    gy_value logits = gy_dense(gy_concat(GY_TUPLE(t, h, read), -1), "logits", TOKENS, NULL);
    return GY_TUPLE(t, logits, GY_TUPLE(t, h, read));
}

static gy_value train_step(gy_trace *t, gy_value argument, void *user) {
    (void)argument;
    model *m = user;
    draw_strings(t, m, BATCH);
    gy_value previous = gy_pad(gy_slice(m->target, 1, 0, STEPS - 1), 1, 1, 0, gy_int(t, END));
    gy_value result = gy_dynamic_rnn(t, (gy_cell){decode, NULL, m}, previous, encode(t, m),
                                     GY_OPTIONS(gy_rnn_options, .lengths = m->lengths));
    gy_value mask = gy_sequence_mask(m->lengths, STEPS);
    gy_minimize(m->adam, gy_cross_entropy(gy_at(result, 0), m->target,
                                          GY_OPTIONS(gy_loss_options, .mask = mask)));
    return GY_NONE;
}

/* Takes the likeliest token, emits it and feeds it back. */
static gy_value choose(gy_trace *t, gy_value argument, void *user) {
    gy_value logits = gy_at(argument, 1);
    if (gy_kind_of(logits) == GY_KIND_NONE) {
        gy_value nobody = gy_zeros(t, GY_BOOL, GY_SHAPE(TEST_ROWS));
        gy_value start = gy_add(gy_zeros(t, GY_I64, GY_SHAPE(TEST_ROWS)), gy_int(t, END));
        return GY_TUPLE(t, nobody, start, encode(t, user), GY_NONE, GY_NONE);
    }
    gy_value token = gy_argmax(logits, -1);
    return GY_TUPLE(t, gy_equal(token, gy_int(t, END)), token, GY_NONE, token, GY_NONE);
}

/* Trains, and gives the share of new strings that come out right, and the steps that they took. */
static gy_value experiment(gy_trace *t, model *m) {
    gy_map(t, train_step, GY_NONE, m,
           GY_OPTIONS(gy_scan_options, .length = gy_int(t, TRAINING_STEPS)));
    draw_strings(t, m, TEST_ROWS);
    gy_value result =
        gy_raw_rnn(t, (gy_cell){decode, NULL, m}, choose, m,
                   GY_OPTIONS(gy_raw_rnn_options, .maximum_iterations = gy_int(t, 50)));
    gy_value tokens = gy_transpose(gy_at(result, 0), NULL);
    gy_value written = gy_slice(gy_pad(tokens, 1, 0, STEPS, GY_NONE), 1, 0, STEPS);
    gy_value right =
        gy_or(gy_equal(written, m->target), gy_not(gy_sequence_mask(m->lengths, STEPS)));
    gy_value share = gy_reduce_mean(gy_cast(gy_reduce_min(right, GY_AXES(1)), GY_F64), NULL);
    return gy_stack(GY_TUPLE(t, share, gy_cast(gy_dim_value(t, gy_dim(tokens, 1)), GY_F64)), 0);
}

int main(void) {
    model m = {0};
    gy_context *context = NULL;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_tensor result;
    const gy_optimizer_options *options =
        GY_OPTIONS(gy_optimizer_options, .clip_norm = 1, .decay = GY_DECAY_COSINE,
                   .decay_steps = TRAINING_STEPS);
    bool ok = !gy_context_new(NULL, &context) && !gy_trace_new(context, NULL, &t) &&
              !gy_optimizer_new(context, "adam", GY_ADAM, 0.02, options, &m.adam) &&
              !gy_compile(t, experiment(t, &m), NULL, &program) && !gy_run_new(program, &run) &&
              !gy_run_call(run) && !gy_run_output(run, "", &result);
    if (ok) {
        const double *r = result.data;
        printf("%.1f%% of %d new strings reversed; the decoder stopped after %g steps\n",
               100 * r[0], TEST_ROWS, r[1]);
        ok = r[0] >= 0.95 && r[1] < 50;
    } else {
        (void)fprintf(stderr, "%s\n", gy_context_message(context));
    }
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_optimizer_free(m.adam);
    gy_context_free(context);
    return !ok;
}
