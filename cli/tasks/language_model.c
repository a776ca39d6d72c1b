/* The task `text`, a character language model. The text is read in parallel lanes, and each lane
   carries its state from one window to the next.

   The alphabet is the 30,000 commonest characters of the training part. Any other character counts
   as one unknown symbol, with a warning. Spaces and punctuation are kept as they are.

   `gyre generate` draws all its characters in one compiled loop. It prints the prompt, and the text
   of --stop too. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/replicas.h"
#include "read/decode.h"
#include "tasks/tasks.h"
#include "write/page.h"

enum { MOST_CHARACTERS = 30000, SHORTEST_TEXT = 20, WINDOWS_REMEMBERED = 32 };

/* ---- Reading */

typedef struct stretch {
    const uint16_t *ids; /* ids[-1] is what comes before */
    int64_t count, lanes, window, steps;
    bool wraps; /* each pass starts somewhere else and goes round; otherwise the end is padded */
} stretch;

/* The character that every text is taken to follow: a line break, or else the commonest one. */
static int32_t opening(const model *m) {
    return (int32_t)most(names_find(&m->vocabulary, "\n"), 0) + 1;
}

/* The size of a table that is indexed by the text's characters. */
static int32_t range_of(const char *text) {
    int32_t highest = 0;
    for (int32_t c; (c = next_character(&text));) highest = c > highest ? c : highest;
    return highest + 1;
}

static void learn_alphabet(model *m, const char *text, int64_t count) {
    int32_t range = range_of(text);
    int64_t *uses = allocate(range, sizeof *uses);
    for (int64_t i = 0; i < count; i++) uses[next_character(&text)]++;
    names seen = {0};
    buffer character = {0};
    for (int32_t c = 1; c < range; c++) {
        if (!uses[c]) continue;
        character.count = 0;
        append_character(&character, c);
        uses[names_add(&seen, character.at)] = uses[c];
    }
    m->vocabulary = names_commonest(&seen, uses, MOST_CHARACTERS);
    release(uses);
}

/* The opening, and then each character's number. `name` is for the warning. */
static uint16_t *encode(const model *m, const char *name, const char *text, int64_t *count) {
    int32_t range = range_of(text);
    uint16_t *numbers = allocate(range, sizeof *numbers);
    uint16_t *ids = allocate((int64_t)strlen(text) + 1, sizeof *ids);
    for (int64_t i = 0; i < m->vocabulary.count; i++) {
        int32_t c = next_character(&(const char *){m->vocabulary.at[i]});
        if (c < range) numbers[c] = (uint16_t)(i + 1);
    }
    ids[0] = (uint16_t)opening(m);
    int64_t unknown = 0, line = 1;
    buffer first = {0};
    *count = 0;
    for (int32_t c; (c = next_character(&text)) > 0;) {
        ids[++*count] = numbers[c];
        if (!numbers[c] && unknown++ == 0) append_character(&first, c);
        line += c == '\n' && !unknown;
    }
    release(numbers);
    if (unknown)
        warn("%s, line %" PRId64
             ": %s is not in the model's alphabet, and counts as unknown (%s in all)",
             name, line, quoted(first.at), counted(unknown, "such character"));
    return ids;
}

/* Each replica carries the state of its own lanes, so all must have equally many. */
static stretch in_lanes(const model *m, const uint16_t *ids, int64_t count, int64_t lanes,
                        bool wraps) {
    int64_t window = m->options.window;
    lanes = divide_up(most(lanes, 1), replicas_count(m)) * replicas_count(m);
    return (stretch){ids, count, lanes, window, divide_up(divide_up(count, lanes), window), wraps};
}

static bool read_text(model *m, const char *path, bool learns, examples *data) {
    const options *o = &m->options;
    buffer text;
    if (!source_read(path, o->dialect.named.encoding, o->dialect.trained.encoding, &text))
        return false;
    int64_t count = 0;
    for (const char *at = text.at; next_character(&at);) count++;
    if (learns && count < SHORTEST_TEXT)
        return fail("%s: has %s; training needs at least %d, and many thousands to be of use", path,
                    counted(count, "character"), SHORTEST_TEXT);
    int64_t training = learns ? count - most((int64_t)((double)count * o->holdout + 0.5), 1) : 0,
            held_out = count - training;
    if (learns) learn_alphabet(m, text.at, training);
    const uint16_t *ids = encode(m, path, text.at, &count) + 1;

    /* Each lane starts without context, which costs little if lanes are long. */
    enum { SHORTEST_LANE = 2048, MOST_LANES = 32 };
    stretch *parts = allocate(2, sizeof *parts);
    parts[TRAINING] = in_lanes(m, ids, training, least(o->batch, training / o->window), true);
    parts[HELD_OUT] =
        in_lanes(m, ids + training, held_out, least(held_out / SHORTEST_LANE, MOST_LANES), false);
    *data = (examples){parts,
                       training,
                       held_out,
                       parts[TRAINING].steps,
                       parts[HELD_OUT].steps,
                       hash_text(0, text.at)};
    release(text.at);
    return true;
}

static bool is_whole(const model *m) {
    for (int64_t i = 0; i < m->vocabulary.count; i++) {
        const char *at = m->vocabulary.at[i];
        if (next_character(&at) <= 0 || *at) return false;
    }
    return m->vocabulary.count > 0 && m->vocabulary.count <= MOST_CHARACTERS;
}

/* ---- Batches */

/* A target of -1 is padding. */
static gy_status give_batch(void *user, void **state, int64_t pass, int64_t index,
                            gy_tensor *tensors) {
    const stretch *s = user;
    int64_t size = s->lanes * s->window, lane_length = divide_up(s->count, s->lanes);
    if (!*state) *state = malloc(2 * (size_t)size * sizeof(int32_t) + (size_t)s->lanes);
    if (!*state) return GY_OUT_OF_MEMORY;
    int32_t *x = *state, *y = x + size;
    bool *fresh = (bool *)(y + size);
    /* Sampling starts from a blank state, so training must meet one now and then. */
    for (int64_t lane = 0; lane < s->lanes; lane++)
        fresh[lane] = index == 0 || (s->wraps && (index + lane) % WINDOWS_REMEMBERED == 0);
    /* Multiples of the golden ratio spread the starts evenly. */
    int64_t shift =
        s->wraps ? (int64_t)(fmod((double)pass * 0.6180339887, 1) * (double)s->count) : 0;
    for (int64_t i = 0; i < size; i++) {
        int64_t in_lane = index * s->window + i % s->window,
                at = shift + i / s->window * lane_length + in_lane;
        bool is_real = s->wraps || (in_lane < lane_length && at < s->count);
        x[i] = s->ids[at % s->count - 1];
        y[i] = is_real ? s->ids[at % s->count] : -1;
    }
    tensors[0].data = fresh;
    tensors[1].data = x;
    tensors[2].data = y;
    return GY_OK;
}

static gy_status batches(const model *m, const examples *data, part p, gy_dataset **out) {
    stretch *s = (stretch *)data->content + p;
    const gy_spec spec[] = {{"fresh", GY_BOOL, GY_SHAPE(s->lanes)},
                            {"x", GY_I32, GY_SHAPE(s->lanes, s->window)},
                            {"y", GY_I32, GY_SHAPE(s->lanes, s->window)}};
    return gy_dataset_from_callback(
        m->context, spec, COUNT(spec), give_batch, s, NULL,
        GY_OPTIONS(gy_callback_options, .length = s->steps, .release_state = free), out);
}

/* ---- The network */

static gy_value embed(const model *m, gy_value ids) {
    const gy_var_options *initial = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL);
    return gy_embedding(ids, WEIGHTS "/embedding", m->vocabulary.count + 1,
                        most(m->options.size / 4, 16),
                        GY_OPTIONS(gy_embedding_options, .table = initial));
}

static gy_value scores(const model *m, gy_value h) {
    return gy_dense(gy_dropout(h, m->options.dropout, NULL), WEIGHTS "/output",
                    m->vocabulary.count + 1, NULL);
}

static gy_value loss(gy_trace *t, gy_value batch, void *user) {
    const model *m = user;
    const gy_rnn_options *carried =
        GY_OPTIONS(gy_rnn_options,
                   .keep_state = gy_trace_is_training(t) ? "carried/training" : "carried/held_out",
                   .reset = gy_get(batch, "fresh"));
    gy_value h = gy_at(
        gy_dynamic_rnn(t, model_stack(t, m), embed(m, gy_get(batch, "x")), GY_NONE, carried), 0);
    gy_value y = gy_get(batch, "y"), real = gy_greater_equal(y, gy_int(t, 0));
    gy_value each = gy_cross_entropy(
        scores(m, h), y, GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH, .mask = real));
    gy_metric_mean("loss", each, GY_OPTIONS(gy_metric_options, .mask = real));
    return gy_reduce_mean(each, NULL);
}

/* ---- Sampling. The loop carries the cell's "h" and "state", and the "recent" characters. */

typedef struct sampler {
    const model *model;
    gy_cell cell;
    gy_value temperature, stop;
} sampler;

static gy_value goes_on(gy_trace *t, gy_value carry, void *user) {
    (void)t;
    return gy_reduce_max(gy_not_equal(gy_get(carry, "recent"), ((sampler *)user)->stop), NULL);
}

static gy_value draw(gy_trace *t, gy_value argument, void *user) {
    const sampler *s = user;
    gy_value carry = gy_at(argument, 0),
             known = gy_slice(scores(s->model, gy_get(carry, "h")), 1, 1, GY_ANY);
    gy_value tempered = gy_div(known, gy_maximum(s->temperature, gy_scalar(t, 1e-6)));
    gy_value choice = gy_where(gy_greater(s->temperature, gy_scalar(t, 0)),
                               gy_random_categorical(tempered), gy_argmax(known, 1));
    gy_value id = gy_cast(gy_add(choice, gy_int(t, 1)), GY_I32);
    gy_value next =
        s->cell.step(t, GY_TUPLE(t, embed(s->model, id), gy_get(carry, "state")), s->cell.user);
    gy_value recent =
        gy_slice(gy_concat(GY_TUPLE(t, gy_get(carry, "recent"), id), 0), 0, 1, gy_dim(s->stop, 0));
    return GY_TUPLE(
        t, GY_DICT(t, {"h", gy_at(next, 0)}, {"state", gy_at(next, 1)}, {"recent", recent}),
        gy_squeeze(id, 0));
}

/* From "prompt" and "stop", which are not empty, "length" and "temperature" to "ids". */
static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value prompt = gy_input(t, "prompt", GY_I32, GY_SHAPE(GY_ANY), NULL),
             length = gy_input(t, "length", GY_I64, GY_SCALAR, NULL);
    sampler s = {m, model_stack(t, m)};
    s.temperature = gy_input(t, "temperature", GY_F32, GY_SCALAR, NULL);
    s.stop = gy_input(t, "stop", GY_I32, GY_SHAPE(GY_ANY), NULL);
    gy_value read = gy_dynamic_rnn(t, s.cell, embed(m, gy_expand_dims(prompt, 0)), GY_NONE, NULL);
    gy_value h =
        gy_gather(gy_at(read, 0), 1, gy_sub(gy_dim_value(t, gy_dim(prompt, 0)), gy_int(t, 1)));
    gy_value carry =
        GY_DICT(t, {"h", h}, {"state", gy_at(read, 1)}, {"recent", gy_zeros_like(s.stop)});
    return GY_DICT(
        t,
        {"ids", gy_at(gy_scan(t, draw, carry, GY_NONE, &s,
                              GY_OPTIONS(gy_scan_options, .length = length, .condition = goes_on)),
                      1)});
}

static gy_value read_character(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value id = gy_reshape(gy_input(t, "character", GY_I32, GY_SCALAR, NULL), GY_SHAPE(1, 1));
    const gy_rnn_options *carried =
        GY_OPTIONS(gy_rnn_options, .keep_state = "carried",
                   .reset = gy_input(t, "restart", GY_BOOL, GY_SCALAR, NULL));
    gy_value h = gy_at(gy_dynamic_rnn(t, model_stack(t, m), embed(m, id), GY_NONE, carried), 0);
    gy_value logits = gy_reshape(scores(m, h), GY_SHAPE(m->vocabulary.count + 1));
    return GY_DICT(t, {"log_probabilities", gy_log_softmax(logits, 0)});
}

static gy_tensor encode_flag(const model *m, const char *name, const char *value,
                             buffer *composed) {
    append_composed(composed, value ? value : "", value ? (int64_t)strlen(value) : 0);
    int64_t count;
    const uint16_t *narrow = encode(m, name, composed->at, &count);
    int32_t *ids = allocate(count + 1, sizeof *ids);
    for (int64_t i = 0; i <= count; i++) ids[i] = narrow[i];
    return (gy_tensor){GY_I32, GY_SHAPE(count + 1), ids};
}

/* Encodes the text to stop at, without the opening. An unknown character, or an empty text, becomes
   -1, which is never drawn. */
static gy_tensor encode_stop(const model *m, const char *value) {
    gy_tensor all = encode_flag(m, "--stop", value, &(buffer){0});
    int32_t *ids = all.data;
    int64_t count = all.shape.dims[0] - 1;
    for (int64_t i = 0; i <= count; i++)
        if (i == 0 || ids[i] == 0) ids[i] = -1;
    return (gy_tensor){GY_I32, GY_SHAPE(most(count, 1)), ids + (count > 0)};
}

bool text_generate(model *m, const options *o, char **text) {
    buffer written = {0};
    const gy_field inputs[] = {
        {"prompt", encode_flag(m, "--prompt", o->prompt, &written)},
        {"stop", encode_stop(m, o->stop)},
        {"length", {GY_I64, GY_SCALAR, &(int64_t){o->length}}},
        {"temperature", {GY_F32, GY_SCALAR, &(float){(float)o->temperature}}},
    };
    gy_run *run = NULL;
    gy_tensor ids;
    bool drawn = succeeded(m, model_compile(m, &run)) &&
                 succeeded(m, model_run(run, inputs, COUNT(inputs), "ids", &ids));
    for (int64_t i = 0; drawn && i < ids.shape.dims[0]; i++)
        append_format(&written, "%s", m->vocabulary.at[((const int32_t *)ids.data)[i] - 1]);
    gy_run_free(run);
    *text = written.at;
    return drawn;
}

/* ---- Results */

static bool add_samples(model *m, buffer *page) {
    static const double temperatures[] = {0.5, 0.8, 1};
    append_format(page, "<h2>Samples</h2>\n");
    for (int i = 0; i < COUNT(temperatures); i++) {
        char *text;
        if (!text_generate(m, &(options){.length = 400, .temperature = temperatures[i]}, &text))
            return false;
        append_format(page, "<p>At temperature %g</p>\n<pre dir=\"auto\">\n%s</pre>\n",
                      temperatures[i], html(text));
    }
    return true;
}

static bool measure(model *m, const examples *data, cJSON *results, buffer *page) {
    gy_evaluator *evaluator = NULL;
    bool measured = succeeded(m, model_evaluator(m, data, &evaluator)) &&
                    succeeded(m, gy_evaluator_evaluate(evaluator, -1));
    if (measured) {
        double nats = gy_evaluator_number(evaluator, "loss");
        cJSON_AddNumberToObject(results, "loss", nats);
        cJSON_AddNumberToObject(results, "bits_per_character", nats / log(2));
    }
    gy_evaluator_free(evaluator);
    return measured && (!page || add_samples(m, page));
}

const task text_task = {
    .name = "text",
    .title = "Language model",
    .unit = "character",
    .loss_unit = "nats per character",
    .command = TEXT,
    .defaults =
        {.size = 256, .window = 64, .dropout = 0.1, .rate = 0.008, .batch = 32, .holdout = 0.1},
    .epochs = 6,
    .method = GY_ADAM,
    .weight_decay = 0.1,
    .read = read_text,
    .is_whole = is_whole,
    .input = "x",
    .input_rank = 2,
    .batches = batches,
    .loss = loss,
    .infer = infer,
    .exported = read_character,
    .exported_usage =
        "   Each run reads one `character`, a number in the vocabulary, and gives "
        "`log_probabilities`\n"
        "   for the next. The state remembers the text so far. Begin a text with `restart` and a "
        "line\n"
        "   break, or number 1 if the vocabulary has none. Texts are in Unicode's form NFC.",
    .measure = measure,
};
