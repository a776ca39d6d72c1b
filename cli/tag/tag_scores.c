/* Spans are counted as the CoNLL shared tasks count them: one is right only if its type and both of
   its ends are. A stray I begins a span, as in conlleval. A tag that the model lacks counts as
   wrong, and not in the loss. `examples` counts the words with a tag, `unseen_words` those that
   training did not have in that spelling, and `spans` the spans of the file. The baseline gives a
   new word the tag that most words have. */
#include "tag/tag_scores.h"

static void score_words(const tagged *data, passage p, const chosen_tag *chosen, tag_scores *s) {
    for (int32_t i = p.start; i < p.start + p.length; i++) {
        int32_t truth = data->classes[i];
        if (truth == NO_TAG) continue;
        bool is_right = chosen[i].class == truth;
        bool is_unseen = names_find(&data->lexicon.words, corpus_word(&data->corpus, i)) < 0;
        s->words++;
        s->right += is_right;
        s->unseen += is_unseen;
        s->unseen_right += is_unseen && is_right;
        s->tags[chosen[i].class].chosen++;
        s->tags[chosen[i].class].right += is_right;
        if (truth >= 0) s->tags[truth].present++;
    }
}

/* `in_file` is for the corpus's tags, which may have types that the model lacks. */
static void score_spans(const tagged *data, passage p, const chosen_tag *chosen,
                        const span_tag *in_file, const span_tag *in_model, class_tally *types) {
    const span_tag outside = {OUTSIDE, -1};
    span_tag last_truth = outside, last_answer = outside;
    bool agree = false; /* on the start and the type of the spans that are open */
    for (int32_t i = p.start; i <= p.start + p.length; i++) {
        bool counts = i < p.start + p.length && data->classes[i] != NO_TAG;
        span_tag truth = counts ? in_file[data->corpus.tags.at[i]] : outside;
        span_tag answer = counts ? in_model[chosen[i].class] : outside;
        bool truth_goes_on = span_goes_on(last_truth, truth);
        bool answer_goes_on = span_goes_on(last_answer, answer);
        if (truth.place && !truth_goes_on) types[truth.type].present++;
        if (answer.place && !answer_goes_on) types[answer.type].chosen++;
        if (truth_goes_on != answer_goes_on) {
            agree = false;
        } else if (!truth_goes_on) {
            if (agree) types[last_truth.type].right++;
            agree = truth.place && truth.type == answer.type;
        }
        last_truth = truth;
        last_answer = answer;
    }
}

tag_scores score_tags(const model *m, const tagged *data, const chosen_tag *chosen) {
    const passage_list *held_out = &data->parts[HELD_OUT];
    tag_scores s = {.tags = allocate(m->classes.count, sizeof *s.tags)};
    for (int64_t k = 0; k < m->classes.count; k++) s.tags[k].name = m->classes.at[k];
    for (int64_t i = 0; i < held_out->count; i++) score_words(data, held_out->at[i], chosen, &s);
    if (!tagged_scheme(m)) return s;

    names types = {0};
    const span_tag *in_model = spans_parse(&m->classes, &types);
    const span_tag *in_file = spans_parse(&data->corpus.tag_names, &types);
    s.types = allocate(s.type_count = types.count, sizeof *s.types);
    for (int64_t i = 0; i < held_out->count; i++)
        score_spans(data, held_out->at[i], chosen, in_file, in_model, s.types);
    for (int64_t k = 0; k < types.count; k++) {
        s.types[k].name = *types.at[k] ? types.at[k] : "span";
        s.spans.present += s.types[k].present;
        s.spans.chosen += s.types[k].chosen;
        s.spans.right += s.types[k].right;
    }
    return s;
}

static chosen_tag *commonest_tags(const tagged *data) {
    const lexicon *l = &data->lexicon;
    chosen_tag *chosen = allocate(data->corpus.words.count, sizeof *chosen);
    for (int64_t i = 0; i < data->corpus.words.count; i++) {
        int32_t word = names_find(&l->words, corpus_word(&data->corpus, i));
        chosen[i].class = word < 0 ? l->usual_class : l->classes.at[word];
    }
    return chosen;
}

static double mean_loss(const tagged *data, const chosen_tag *chosen) {
    const passage_list *held_out = &data->parts[HELD_OUT];
    double nats = 0, count = 0;
    for (const passage *p = held_out->at; p < held_out->at + held_out->count; p++)
        for (int32_t i = p->start; i < p->start + p->length; i++) {
            nats -= chosen[i].true_log;
            count += data->classes[i] >= 0;
        }
    return nats / count;
}

/* A share of nothing is 0, as it is in conlleval. */
static void add_share(cJSON *results, const char *name, int64_t count, int64_t whole) {
    cJSON_AddNumberToObject(results, name, whole ? (double)count / (double)whole : 0);
}

static void add_f1(cJSON *results, const char *name, class_tally t) {
    add_share(results, name, 2 * t.right, t.present + t.chosen);
}

static void add_span_figures(cJSON *results, class_tally t) {
    cJSON_AddNumberToObject(results, "spans", (double)t.present);
    add_share(results, "precision", t.right, t.chosen);
    add_share(results, "recall", t.right, t.present);
    add_f1(results, "f1", t);
}

void add_tag_figures(const model *m, const tagged *data, const chosen_tag *chosen,
                     const tag_scores *s, cJSON *results) {
    tag_scores baseline = score_tags(m, data, commonest_tags(data));
    cJSON_AddNumberToObject(results, "loss", mean_loss(data, chosen));
    add_share(results, "accuracy", s->right, s->words);
    add_share(results, "baseline_accuracy", baseline.right, baseline.words);
    cJSON_AddNumberToObject(results, "unseen_words", (double)s->unseen);
    if (s->unseen) add_share(results, "unseen_accuracy", s->unseen_right, s->unseen);
    if (!s->types) return;
    add_span_figures(results, s->spans);
    add_f1(results, "baseline_f1", baseline.spans);
}

void add_type_figures(const tag_scores *s, cJSON *results) {
    if (!s->types) return;
    cJSON *types = cJSON_AddObjectToObject(results, "types");
    for (const class_tally *t = s->types; t < s->types + s->type_count; t++)
        add_span_figures(cJSON_AddObjectToObject(types, t->name), *t);
}
