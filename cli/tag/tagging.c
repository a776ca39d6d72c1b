/* A sentence that is longer than the model's window is read in windows that overlap. Each decides
   only the words that have context on both sides, and goes on from the tag before them. So memory
   does not grow with a sentence, and its tags still form one valid sequence. */
#include "tag/tagging.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tag/word_features.h"

/* ---- The likeliest valid sequence, by Viterbi's algorithm */

typedef struct chooser {
    int32_t classes, states, types;
    int32_t *type_of;  /* for each state */
    unsigned *links;   /* likewise */
    double *scores;    /* of the best sequence that ends in each state */
    double *next;      /* room for the same, one word on */
    int32_t *leaders;  /* for each type, the best state that LEADS, or -1 */
    int32_t *previous; /* [window, states]: the state before, in each of those sequences */
    int32_t decided;   /* the state of the latest word that was decided */
} chooser;

/* Tags that mark no spans may follow each other freely. */
static chooser make_chooser(const model *m, int64_t longest) {
    const span_scheme *scheme = tagged_scheme(m);
    names types = {0};
    const span_tag *tags = spans_parse(&m->classes, &types);
    chooser c = {(int32_t)m->classes.count, (int32_t)tagged_states(m), (int32_t)types.count};
    c.type_of = allocate(c.states, sizeof *c.type_of);
    c.links = allocate(c.states, sizeof *c.links);
    bool *can_finish = allocate(c.types, sizeof *can_finish);
    for (int32_t s = 0; s < c.states; s++) {
        span_tag tag = tags[s % c.classes];
        unsigned links = scheme ? scheme->links[tag.place] : STARTS | ENDS;
        unsigned ending = links & (s < c.classes ? ENDS : LEADS);
        c.links[s] = ending ? ending | (links & (STARTS | FOLLOWS)) : 0;
        c.type_of[s] = tag.type;
        if ((links & FOLLOWS) && (links & ENDS)) can_finish[tag.type] = true;
    }
    /* A window must not end in a span for which the model has no last tag. */
    for (int32_t s = 0; s < c.states; s++)
        if ((c.links[s] & LEADS) && !can_finish[c.type_of[s]]) c.links[s] = 0;
    c.scores = allocate(c.states, sizeof *c.scores);
    c.next = allocate(c.states, sizeof *c.next);
    c.leaders = allocate(c.types, sizeof *c.leaders);
    c.previous = allocate(longest * c.states, sizeof *c.previous);
    return c;
}

static double score_of(const chooser *c, int32_t state) {
    return state < 0 ? -INFINITY : c->scores[state];
}

static int32_t better(const chooser *c, int32_t a, int32_t b) {
    return score_of(c, b) > score_of(c, a) ? b : a;
}

/* The best state among those with any of these links, or -1. */
static int32_t best_with(const chooser *c, unsigned links) {
    int32_t best = -1;
    for (int32_t s = 0; s < c->states; s++)
        if (c->links[s] & links) best = better(c, best, s);
    return best;
}

/* A state has at most two candidates to follow, so a step does not take states squared. Scores of
   valid sequences stay finite, whatever the network gives. */
static void step(chooser *c, const float *logs, bool is_first, int32_t *previous) {
    int32_t ender = best_with(c, ENDS);
    for (int32_t type = 0; type < c->types; type++) c->leaders[type] = -1;
    for (int32_t s = 0; s < c->states; s++)
        if (c->links[s] & LEADS)
            c->leaders[c->type_of[s]] = better(c, c->leaders[c->type_of[s]], s);
    for (int32_t s = 0; s < c->states; s++) {
        previous[s] = better(c, c->links[s] & STARTS ? ender : -1,
                             c->links[s] & FOLLOWS ? c->leaders[c->type_of[s]] : -1);
        double before = is_first && (c->links[s] & STARTS) ? 0 : score_of(c, previous[s]);
        c->next[s] = before + (logs[s] > -FLT_MAX ? logs[s] : -FLT_MAX);
    }
    memcpy(c->scores, c->next, (size_t)c->states * sizeof *c->scores);
}

static float class_log(const chooser *c, const float *logs, int32_t class) {
    if (c->states == c->classes) return logs[class];
    float a = logs[class], b = logs[class + c->classes];
    return fmaxf(a, b) + log1pf(expf(-fabsf(a - b)));
}

/* ---- Windows */

typedef struct window {
    int32_t start, length;
    int32_t from, to;  /* the words that it decides */
    bool begins, ends; /* its sentence */
} window;

typedef LIST(window) window_list;

static void decide(chooser *c, const window *w, const float *logs, const int32_t *truth,
                   chosen_tag *chosen) {
    int32_t end = w->start + w->length;
    for (int32_t s = 0; s < c->states; s++)
        c->scores[s] = !w->begins && s == c->decided ? 0 : -INFINITY;
    for (int32_t i = w->from; i < end; i++) {
        int64_t row = (int64_t)(i - w->start) * c->states;
        step(c, logs + row, w->begins && i == w->from, c->previous + row);
    }
    /* Only a model that was edited by hand can have no valid sequence. */
    int32_t state = (int32_t)most(best_with(c, w->ends ? ENDS : ENDS | LEADS), 0);
    for (int32_t i = end - 1; i >= w->from; i--) {
        int64_t row = (int64_t)(i - w->start) * c->states;
        if (i == w->to - 1) c->decided = state;
        if (i < w->to)
            chosen[i] =
                (chosen_tag){state % c->classes, class_log(c, logs + row, state % c->classes),
                             truth && truth[i] >= 0 ? class_log(c, logs + row, truth[i]) : 0};
        state = (int32_t)most(c->previous[row + state], 0);
    }
}

/* The windows of one sentence have one length, so this keeps them in order. */
static int by_length(const void *first, const void *second) {
    const window *a = first, *b = second;
    return a->length != b->length ? b->length - a->length : a->from - b->from;
}

static window_list lay_windows(passage_list sentences, int32_t longest) {
    window_list all = {0};
    int32_t margin = longest / 4;
    for (const passage *p = sentences.at; p < sentences.at + sentences.count; p++) {
        int32_t length = (int32_t)least(p->length, longest), end = p->start + p->length;
        for (int32_t from = p->start; from < end; from = all.at[all.count - 1].to) {
            int32_t start = (int32_t)least(most(from - margin, p->start), end - length);
            bool ends = start + length == end;
            PUSH(all, (window){start, length, from, ends ? end : start + length - margin,
                               from == p->start, ends});
        }
    }
    RESERVE(all, 1);
    qsort(all.at, (size_t)all.count, sizeof *all.at, by_length);
    return all;
}

/* The first of the windows is the longest. */
static bool tag_some(const model *m, gy_run *run, const tagged *data, window_list some, chooser *c,
                     chosen_tag *chosen) {
    int64_t longest = some.at[0].length;
    int32_t *lengths = allocate(some.count, sizeof *lengths);
    int32_t *features = allocate(some.count * longest * WORD_FEATURES, sizeof *features);
    for (int64_t i = 0; i < some.count; i++) {
        lengths[i] = some.at[i].length;
        for (int64_t k = 0; k < lengths[i]; k++)
            memcpy(features + (i * longest + k) * WORD_FEATURES,
                   data->features +
                       (int64_t)data->corpus.words.at[some.at[i].start + k] * WORD_FEATURES,
                   WORD_FEATURES * sizeof *features);
    }
    const gy_field inputs[] = {
        {"features", {GY_I32, GY_SHAPE(some.count, longest, WORD_FEATURES), features}},
        {"lengths", {GY_I32, GY_SHAPE(some.count), lengths}}};
    gy_tensor logs;
    if (!succeeded(m, model_run(run, inputs, COUNT(inputs), "state_logs", &logs))) return false;
    for (int64_t i = 0; i < some.count; i++)
        decide(c, &some.at[i], (const float *)logs.data + i * longest * c->states, data->classes,
               chosen);
    release(lengths);
    release(features);
    return true;
}

bool tag_held_out(model *m, const tagged *data, chosen_tag **chosen) {
    enum { WORDS_AT_ONCE = 2048 };
    window_list all = lay_windows(data->parts[HELD_OUT], (int32_t)m->options.window);
    chooser c = make_chooser(m, all.at[0].length);
    *chosen = allocate(data->corpus.words.count, sizeof **chosen);
    gy_run *run = NULL;
    bool is_sound = succeeded(m, model_compile(m, &run));
    for (int64_t i = 0, count; is_sound && i < all.count; i += count) {
        count = least(divide_up(WORDS_AT_ONCE, all.at[i].length), all.count - i);
        is_sound = tag_some(m, run, data, (window_list){all.at + i, count}, &c, *chosen);
    }
    gy_run_free(run);
    return is_sound;
}
