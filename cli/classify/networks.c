/* The blend's two paths each have a loss of their own, so that neither learns to lean on the other.
   The linear one is the stronger on few rows and on long texts. The convolutional one sees the
   order of the words. Their mistakes differ, so the two together beat either.

   The linear path reads the whole window, and learns by plain descent at a rate of its own. The
   convolutional path reads the first 400 words, and learns by Adam at --rate, with --dropout. It
   has --layers layers of twice --size units, each over a word, the next, and the sum of all so far,
   and then takes the maximum over the text. A word's embedding has half --size numbers. It is the
   sum of those of the word, its first 3 and 5 letters and its last 3, so a misspelled word still
   gets a useful one.

   The network with a cell has embeddings of --size numbers. It never learns from the held-out rows,
   and its targets are smoothed by 0.05, so its probabilities seldom pass 0.99. With several labels,
   either network's loss is the sum over all labels. */
#include "classify/networks.h"

#include <math.h>

#include "classify/tf_idf.h"

/* ---- Shared parts */

/* [B, T, size]: the sum of the embeddings of each token's features. */
static gy_value embed(gy_trace *t, const model *m, gy_value features, int64_t size,
                      double deviation) {
    const gy_var_options *initial =
        GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL, .scale = deviation);
    gy_value each = gy_embedding(features, WEIGHTS "/embedding", m->vocabulary.count + 1, size,
                                 GY_OPTIONS(gy_embedding_options, .table = initial));
    /* An unknown feature adds nothing, and dropping whole ones in training prepares for that. */
    gy_value counts =
        gy_dropout(gy_cast(gy_greater(features, gy_int(t, 0)), GY_F32), m->options.dropout, NULL);
    return gy_reduce_sum(gy_mul(each, gy_expand_dims(counts, -1)), GY_AXES(2));
}

static gy_value drop_channels(const model *m, gy_value x) {
    return gy_dropout(x, m->options.dropout, GY_OPTIONS(gy_dropout_options, .shared = GY_AXES(1)));
}

static gy_value read_out(const model *m, gy_value x, gy_value lengths) {
    return gy_dense(gy_dropout(gy_sequence_max(x, lengths), m->options.dropout, NULL),
                    WEIGHTS "/output", m->classes.count, NULL);
}

/* [B]: each row's loss, summed over its labels if it has several. */
static gy_value row_losses(const model *m, gy_value logits, gy_value labels, double smoothing) {
    gy_loss_options *each = GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH);
    if (has_several_labels(m))
        return gy_reduce_sum(gy_binary_cross_entropy(logits, labels, each), GY_AXES(1));
    each->label_smoothing = smoothing;
    return gy_cross_entropy(logits, labels, each);
}

/* Not the mean: a row in a bucket's last, short batch should count no more than any other. */
static gy_value total_of(gy_value losses, gy_value weights) {
    return gy_reduce_loss(
        losses, GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_SUM, .weights = weights));
}

static gy_value network_loss(gy_trace *t, const model *m, gy_value logits, gy_value batch) {
    gy_value losses = row_losses(m, logits, gy_get(batch, "label"), 0.05);
    return gy_div(total_of(losses, gy_get(batch, "weight")),
                  gy_scalar(t, (double)m->options.batch));
}

static void record_metrics(gy_trace *t, const model *m, gy_value logits, gy_value batch) {
    gy_value labels = gy_get(batch, "label");
    const gy_metric_options *weighted =
        GY_OPTIONS(gy_metric_options, .weights = gy_get(batch, "weight"));
    gy_metric_mean("loss", row_losses(m, logits, labels, 0), weighted);
    if (has_several_labels(m)) {
        gy_value right =
            gy_equal(gy_greater(logits, gy_scalar(t, 0)), gy_greater(labels, gy_scalar(t, 0)));
        gy_metric_mean("accuracy", gy_reduce_min(right, GY_AXES(1)), weighted);
    } else {
        gy_metric_accuracy("accuracy", logits, labels, weighted);
    }
}

/* ---- The RNN */

static gy_value recurrent_logits(gy_trace *t, const model *m, gy_value features, gy_value lengths) {
    gy_value x = embed(t, m, features, m->options.size, 0.1);
    for (int64_t i = 0; i < m->options.layers; i++) {
        x = drop_channels(m, x);
        gy_value both = gy_bidirectional_dynamic_rnn(
            t, model_cell(t, m, "forward", i), model_cell(t, m, "backward", i), x, GY_NONE, GY_NONE,
            GY_OPTIONS(gy_rnn_options, .lengths = lengths));
        x = gy_concat(gy_at(both, 0), -1);
    }
    return read_out(m, x, lengths);
}

/* ---- The convolutional path */

/* Each place sees its own token, the next one, and the sum of all so far. Through that sum it can
   tell which of two distant words came first, at a small part of the cost of an RNN. */
static gy_value convolve(gy_trace *t, const model *m, gy_value x, int64_t layer) {
    int64_t filters = 2 * m->options.size;
    char near[64], far[64];
    (void)snprintf(near, sizeof near, WEIGHTS "/convolution/%d", (int)layer);
    (void)snprintf(far, sizeof far, WEIGHTS "/context/%d", (int)layer);
    gy_value places = gy_expand_dims(gy_range(t, GY_F32, 1, gy_dim(x, 1)), 1);
    gy_value so_far = gy_mul(gy_cumsum(x, 1), gy_rsqrt(places));
    return gy_tanh(
        gy_add(gy_conv1d(x, near, filters, 2, GY_OPTIONS(gy_conv_options, .padding = GY_PAD_SAME)),
               gy_dense(so_far, far, filters, GY_OPTIONS(gy_dense_options, .no_bias = true))));
}

static gy_value convolved_logits(gy_trace *t, const model *m, gy_value features, gy_value lengths) {
    /* On longer texts this path would take most of the time, and add little to the linear one. */
    enum { MOST_TOKENS = 400 };
    if (m->options.window > MOST_TOKENS) {
        gy_value limit = gy_int(t, MOST_TOKENS), tokens = gy_dim_value(t, gy_dim(features, 1));
        features = gy_slice(features, 1, 0, gy_dim_from(gy_minimum(tokens, limit), MOST_TOKENS));
        lengths = gy_minimum(lengths, limit);
    }
    gy_value x = embed(t, m, features, divide_up(m->options.size, 2), 0.02);
    for (int64_t i = 0; i < m->options.layers; i++) {
        /* The last token sees the padding after it, which must not depend on the batch. */
        if (i > 0) x = gy_mul(x, gy_expand_dims(gy_sequence_mask(lengths, gy_dim(x, 1)), 2));
        x = convolve(t, m, drop_channels(m, x), i);
    }
    return read_out(m, x, lengths);
}

/* ---- The linear path */

/* With more classes than this, a term has only so many weights, and a fixed random matrix leads
   from their sums to the classes. The table then does not grow with the classes. */
enum { WIDEST_TERM = 256 };

static int64_t term_width(const model *m) { return least(m->classes.count, WIDEST_TERM); }

void blend_prepare(model *m, const labelled *data) {
    /* More text can fill a larger table, up to a size that is still quick to save. */
    enum { WEIGHTS_PER_TOKEN = 8, FEWEST_WEIGHTS = 1 << 20, MOST_WEIGHTS = 1 << 23 };
    enum { FEWEST_TERMS = 1 << 14, MOST_TERMS = 1 << 19 };
    example_list rows = labelled_rows(data);
    int64_t weights = 0;
    for (int64_t i = 0; i < rows.count; i++)
        weights += (int64_t)WEIGHTS_PER_TOKEN * rows.at[i].length;
    weights = least(most(weights, FEWEST_WEIGHTS), MOST_WEIGHTS);
    m->initial =
        terms_learn(m, rows, least(most(weights / term_width(m), FEWEST_TERMS), MOST_TERMS));
}

static gy_var *linear_table(gy_trace *t, const model *m) {
    return gy_parameter(t, WEIGHTS "/linear/table", GY_F32, GY_SHAPE(terms_count(m), term_width(m)),
                        NULL);
}

static gy_var *linear_bias(gy_trace *t, const model *m) {
    return gy_parameter(t, WEIGHTS "/linear/bias", GY_F32, GY_SHAPE(m->classes.count), NULL);
}

static gy_value linear_logits(gy_trace *t, const model *m, bag b, double bias_factor) {
    int64_t width = term_width(m);
    gy_value each =
        gy_mul(gy_gather(gy_read(t, linear_table(t, m)), 0, b.terms), gy_expand_dims(b.values, 1));
    gy_value sums = gy_scatter_add(gy_zeros(t, GY_F32, GY_SHAPE(b.texts, width)), 0, b.rows, each);
    if (width < m->classes.count) {
        const gy_var_options *random = GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL,
                                                  .scale = 1 / sqrt(WIDEST_TERM), .frozen = true);
        sums = gy_matmul(sums, gy_read(t, gy_parameter(t, WEIGHTS "/linear/codes", GY_F32,
                                                       GY_SHAPE(width, m->classes.count), random)));
    }
    return gy_add(sums, gy_mul(gy_read(t, linear_bias(t, m)), gy_scalar(t, bias_factor)));
}

/* ---- The blend */

/* The logs of the factors by which the paths count more than usual, and a shift of all logits. */
static gy_var *mixture(gy_trace *t) {
    return gy_parameter(t, WEIGHTS "/mixture", GY_F32, GY_SHAPE(3),
                        GY_OPTIONS(gy_var_options, .frozen = true));
}

static gy_value blended(gy_trace *t, gy_value paths, gy_value mix) {
    float usual[] = {0.5F, 0.6F};
    gy_value factors = gy_mul(gy_exp(gy_slice(mix, 0, 0, 2)),
                              gy_constant(t, (gy_tensor){GY_F32, GY_SHAPE(2), usual}));
    return gy_add(gy_reduce_sum(gy_mul(paths, gy_expand_dims(factors, 1)), GY_AXES(1)),
                  gy_slice(mix, 0, 2, 1));
}

/* Also sets `*paths`, unless the model has a cell. */
static gy_value logits_of(const model *m, gy_value features, gy_value lengths, int64_t most_tokens,
                          gy_value *paths) {
    gy_trace *t = gy_trace_of(features);
    if (m->options.cell != CELL_NONE) return recurrent_logits(t, m, features, lengths);
    gy_value linear = linear_logits(t, m, terms_of(m, features, most_tokens), 1);
    *paths = gy_stack(GY_TUPLE(t, convolved_logits(t, m, features, lengths), linear), 1);
    return blended(t, *paths, gy_read(t, mixture(t)));
}

gy_value classifier_outputs(const model *m, gy_value features, gy_value lengths,
                            int64_t most_tokens) {
    gy_trace *t = gy_trace_of(features);
    gy_value paths = GY_NONE, logits = logits_of(m, features, lengths, most_tokens, &paths);
    gy_value logs =
        has_several_labels(m) ? gy_neg(gy_softplus(gy_neg(logits))) : gy_log_softmax(logits, -1);
    return GY_DICT(t, {"log_probabilities", logs}, {"paths", paths});
}

gy_value classifier_loss(gy_trace *t, gy_value batch, void *user) {
    gy_value paths, logits = logits_of(user, gy_get(batch, "features"), gy_get(batch, "lengths"),
                                       GY_ANY, &paths);
    record_metrics(t, user, logits, batch);
    return network_loss(t, user, logits, batch);
}

/* ---- Training the blend */

typedef struct leader {
    const gy_optimizer *optimizer;
    double rate;
} leader;

static gy_value follow_schedule(gy_trace *t, gy_value step, void *user) {
    (void)step;
    const leader *l = user;
    return gy_div(gy_learning_rate(t, l->optimizer), gy_scalar(t, l->rate));
}

/* The steps of all rows that share a term add up, and would overshoot for a common one, the more so
   the fewer the classes are. So these logits have the gradient of smaller values for such terms,
   and likewise for the bias, which all rows share. */
static gy_value damped_logits(gy_trace *t, const model *m, gy_value features, double rate) {
    double crowding = rate * (double)m->options.batch * (0.005 + 0.1 / (double)m->classes.count);
    bag b = terms_of(m, features, GY_ANY), damped = b;
    damped.values = gy_div(
        b.values, gy_add(gy_mul(terms_shares(m, b), gy_scalar(t, crowding)), gy_scalar(t, 1)));
    return gy_straight_through(linear_logits(t, m, b, 1),
                               linear_logits(t, m, damped, 0.2 / (1 + crowding)));
}

/* Adam would give every term a step of the same size, however little the term counts in its text.
   So the linear path learns by plain descent, on the schedule of the other. Returns its logits. */
static gy_value descend(gy_trace *t, const model *m, const gy_optimizer *adam, gy_value batch) {
    /* To stand out among its rivals, a class's logit must grow with the log of their number. */
    double rate = 0.5 + 1.5 * log((double)most(term_width(m), 2));
    gy_value logits = damped_logits(t, m, gy_get(batch, "features"), rate);
    gy_value losses = row_losses(m, logits, gy_get(batch, "label"), 0);

    /* A row's step is its weight times its error. That of a very heavy row is cut short. */
    const double longest_step = 4;
    gy_value weights = gy_get(batch, "weight");
    gy_value steps = gy_mul(weights, gy_neg(gy_expm1(gy_neg(gy_stop_gradient(losses)))));
    weights =
        gy_div(weights, gy_maximum(gy_div(steps, gy_scalar(t, longest_step)), gy_scalar(t, 1)));

    gy_optimizer *descent = NULL;
    leader ahead = {adam, m->options.rate};
    const gy_optimizer_options *settings =
        GY_OPTIONS(gy_optimizer_options, .schedule = follow_schedule, .user = &ahead);
    if (gy_optimizer_new(m->context, "descent", GY_SGD, rate, settings, &descent) != GY_OK)
        return gy_fail(t, gy_context_message(m->context));
    gy_minimize_over(descent, total_of(losses, weights),
                     GY_TUPLE(t, gy_ref(t, linear_table(t, m)), gy_ref(t, linear_bias(t, m))));
    gy_optimizer_free(descent);
    return logits;
}

void blend_learn(const model *m, const gy_optimizer *optimizer, gy_value batch) {
    gy_trace *t = gy_trace_of(batch);
    gy_value convolved =
        convolved_logits(t, m, gy_get(batch, "features"), gy_get(batch, "lengths"));
    gy_value paths = gy_stack(GY_TUPLE(t, convolved, descend(t, m, optimizer, batch)), 1);
    record_metrics(t, m, blended(t, paths, gy_read(t, mixture(t))), batch);
    gy_minimize(optimizer, network_loss(t, m, convolved, batch));
}

typedef struct trial {
    const model *model;
    gy_value paths, labels, weights;
} trial;

/* A few rows say little, so the mixture pays for leaving its usual values. The price is that of a
   normal prior with the deviation 0.5. */
static gy_value mixture_cost(gy_trace *t, gy_value mix, void *user) {
    const trial *rows = user;
    gy_value losses = row_losses(rows->model, blended(t, rows->paths, mix), rows->labels, 0);
    return gy_add(total_of(losses, rows->weights),
                  gy_mul(gy_reduce_sum(gy_square(mix), NULL), gy_scalar(t, 2)));
}

gy_status blend_fit_mixture(const model *m, gy_tensor paths, gy_tensor labels, gy_tensor weights) {
    gy_trace *t = NULL;
    gy_status status = gy_trace_new(m->context, GY_OPTIONS(gy_trace_options, .eager = true), &t);
    if (status != GY_OK) return status;
    trial rows = {m, gy_constant(t, paths), gy_constant(t, labels), gy_constant(t, weights)};
    gy_value found = gy_lbfgs(
        t, mixture_cost, gy_zeros(t, GY_F32, GY_SHAPE(3)), &rows,
        GY_OPTIONS(gy_lbfgs_options, .maximum_iterations = gy_int(t, 15), .hessian = GY_OFF));
    gy_assign(t, mixture(t), gy_get(found, "x"));
    status = gy_trace_commit(t);
    gy_trace_free(t);
    return status;
}
