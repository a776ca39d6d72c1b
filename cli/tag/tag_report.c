/* The report has the figures of each type of span and each tag, the commonest confusions, and a few
   held-out sentences with the model's tags. */
#include "tag/tag_report.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "write/page.h"

static void add_tallies(const model *m, const tag_scores *s, buffer *page) {
    if (s->types) {
        append_format(page,
                      "<h2>Spans</h2>\n<p>The tags follow the scheme %s. A span is right only if "
                      "its type and both of its ends are.</p>\n",
                      tagged_scheme(m)->name);
        page_tallies(page, "type", "spans", s->types, s->type_count);
    }
    append_format(page, "<h2>Tags</h2>\n<p>On the held-out words, the weakest first. Precision is "
                        "how often this answer was right, and recall is how many of the tag's "
                        "words were found.</p>\n");
    page_tallies(page, "tag", "words", s->tags, m->classes.count);
}

/* ---- Confusions */

/* A wrong word; or a run of `count` of them with the same tag and answer, once they are sorted. */
typedef struct mistake {
    int32_t truth, answer, position;
    int32_t first, count;
} mistake;

static int by_pair(const void *first, const void *second) {
    const mistake *a = first, *b = second;
    return a->truth != b->truth     ? a->truth - b->truth
           : a->answer != b->answer ? a->answer - b->answer
                                    : a->position - b->position;
}

static int by_count(const void *first, const void *second) {
    const mistake *a = first, *b = second;
    return a->count != b->count ? b->count - a->count : by_pair(a, b);
}

static const char *commonest_words(const corpus *c, const mistake *run, int64_t count) {
    enum { SHOWN = 5 };
    names words = {0};
    int64_t *uses = allocate(count, sizeof *uses);
    for (int64_t i = 0; i < count; i++) uses[names_add(&words, corpus_word(c, run[i].position))]++;
    words = names_commonest(&words, uses, SHOWN);
    buffer list = {0};
    for (int64_t i = 0; i < words.count; i++)
        append_format(&list, "%s<bdi>%s</bdi>", i ? " &middot; " : "", html(words.at[i]));
    return list.at;
}

static void add_confusions(const model *m, const tagged *data, const chosen_tag *chosen,
                           buffer *page) {
    enum { SHOWN = 10 };
    const passage_list *held_out = &data->parts[HELD_OUT];
    LIST(mistake) all = {0}, runs = {0};
    for (const passage *p = held_out->at; p < held_out->at + held_out->count; p++)
        for (int32_t i = p->start; i < p->start + p->length; i++)
            if (data->classes[i] >= 0 && data->classes[i] != chosen[i].class)
                PUSH(all, (mistake){data->classes[i], chosen[i].class, i});
    if (all.count == 0) return;
    qsort(all.at, (size_t)all.count, sizeof *all.at, by_pair);
    RESERVE(runs, 1);
    for (int32_t i = 0; i < all.count; i++) {
        const mistake *x = &all.at[i];
        if (i == 0 || x->truth != x[-1].truth || x->answer != x[-1].answer)
            PUSH(runs, (mistake){x->truth, x->answer, .first = i});
        runs.at[runs.count - 1].count++;
    }
    qsort(runs.at, (size_t)runs.count, sizeof *runs.at, by_count);
    append_format(page, "<h2>Commonest confusions</h2>\n<table>\n<tr><th>tag</th><th>answer</th>"
                        "<th class=\"n\">words</th><th>such as</th></tr>\n");
    for (const mistake *run = runs.at; run < runs.at + least(runs.count, SHOWN); run++)
        append_format(page,
                      "<tr><td dir=\"auto\">%s</td><td dir=\"auto\">%s</td><td class=\"n\">%" PRId32
                      "</td><td>%s</td></tr>\n",
                      html(m->classes.at[run->truth]), html(m->classes.at[run->answer]), run->count,
                      commonest_words(&data->corpus, all.at + run->first, run->count));
    append_format(page, "</table>\n");
}

/* ---- Sentences */

static void add_sentence(const model *m, const tagged *data, passage p, const chosen_tag *chosen,
                         buffer *page) {
    enum { LONGEST = 60 };
    append_format(page, "<tr><td class=\"n\">%" PRId32 "</td><td dir=\"auto\">\n",
                  data->corpus.lines.at[p.start]);
    for (int32_t i = p.start; i < p.start + least(p.length, LONGEST); i++) {
        const char *answer = html(m->classes.at[chosen[i].class]);
        append_format(page,
                      "<span style=\"display:inline-block;vertical-align:top;text-align:center;"
                      "margin:.15rem\">%s<br>",
                      html(corpus_word(&data->corpus, i)));
        if (data->classes[i] == NO_TAG || data->classes[i] == chosen[i].class)
            append_format(page, "<small class=\"c0\">%s</small></span>\n", answer);
        else
            append_format(page, "<small class=\"c1\"><s>%s</s><br>%s</small></span>\n", answer,
                          html(corpus_tag(&data->corpus, i)));
    }
    append_format(page, "%s</td></tr>\n", p.length > LONGEST ? "&hellip;" : "");
}

/* The held-out part is in no order, so its first sentences are a fair sample. */
static void add_sentences(const model *m, const tagged *data, const chosen_tag *chosen,
                          buffer *page) {
    enum { SHOWN = 8 };
    const passage_list *held_out = &data->parts[HELD_OUT];
    append_format(page, "<h2>Tagged sentences</h2>\n<p>Drawn at random from the held-out part. A "
                        "wrong answer is struck out, with the file's tag below it.</p>\n<table>\n"
                        "<tr><th class=\"n\">line</th><th>sentence</th></tr>\n");
    for (int64_t i = 0, shown = 0; i < held_out->count && shown < SHOWN; i++) {
        if (i > 0 && held_out->at[i].hash == held_out->at[i - 1].hash) continue;
        add_sentence(m, data, held_out->at[i], chosen, page);
        shown++;
    }
    append_format(page, "</table>\n");
}

void add_tag_report(const model *m, const tagged *data, const chosen_tag *chosen,
                    const tag_scores *scores, buffer *page) {
    add_tallies(m, scores, page);
    add_confusions(m, data, chosen, page);
    add_sentences(m, data, chosen, page);
}
