/* Reads a corpus, and learns its tags and vocabulary. Passages are ordered by a hash of their
   content before they are split, so the order in the file does not matter.

   Copies of a sentence stay on one side of the split. A sentence that is longer than the window is
   trained on in pieces. A word whose tag is "_", empty or null is only context for its neighbours,
   and --missing replaces the "_". The vocabulary keeps the 100,000 commonest features.

   On an AMD EPYC, loading takes 0.2 s and 41 MB for 50,000 random words, of which four in ten are
   distinct, and 1.5 s and 135 MB for 500,000. */
#include "tag/tagged.h"

#include <stdlib.h>
#include <string.h>

#include "base/comparisons.h"
#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"
#include "read/corpus_file.h"
#include "tag/word_features.h"

const span_scheme *tagged_scheme(const model *m) {
    return span_scheme_called(json_text(m->facts, "scheme"));
}

int64_t tagged_states(const model *m) { return m->classes.count * (tagged_scheme(m) ? 2 : 1); }

/* ---- Tags */

/* For each of the corpus's tags, whether it stands for none. The usual markers of a table do not,
   since "-", "?" and "NA" are tags in some sets. */
static bool *find_missing(const model *m, const corpus *c) {
    const char *given = m->options.dialect.missing;
    int64_t count;
    char **markers = split_list(given ? given : "_", &count);
    bool *is_missing = allocate(c->tag_names.count, sizeof *is_missing);
    for (int64_t tag = 0; tag < c->tag_names.count; tag++) {
        is_missing[tag] = !*c->tag_names.at[tag];
        for (int64_t i = 0; i < count; i++)
            is_missing[tag] |= strcmp(c->tag_names.at[tag], markers[i]) == 0;
    }
    return is_missing;
}

static int32_t first_line_of(const corpus *c, int32_t tag) {
    int64_t i = 0;
    while (c->tags.at[i] != tag) i++;
    return c->lines.at[i];
}

static bool tags_are_plausible(const corpus *c, const names *tags) {
    enum { FEW = 30 };
    if (tags->count > FEW && tags->count > 2 * c->spellings.count)
        return fail("%s: has %s but only %s, such as %s; if the tags stand before the words, give "
                    "the numbers of their columns with --text and --label",
                    c->path, counted(tags->count, "different tag"),
                    counted(c->spellings.count, "different word"), quoted(c->spellings.at[0]));
    if (tags->count > MOST_TAGS || (tags->count > FEW && 2 * tags->count > c->words.count))
        return fail("%s: has %s, such as %s, %s; is that the right column? --label names another",
                    c->path, counted(tags->count, "different tag"), quoted(tags->at[0]),
                    tags->count > MOST_TAGS ? format("and the limit is %d", MOST_TAGS)
                                            : "too few of each to learn from");
    return tags->count >= 2 || fail("%s: %s, and a tagger needs two different tags or more; "
                                    "--label names another column",
                                    c->path,
                                    tags->count ? format("the only tag is %s", quoted(tags->at[0]))
                                                : "no word has a tag");
}

/* Case tells tags apart in some sets, so two such spellings are not joined. */
static void warn_of_odd_tags(const corpus *c) {
    enum { MANY_WORDS = 100 };
    names keys = {0};
    int32_t *first = allocate(c->tag_names.count, sizeof *first);
    for (int32_t tag = 0; tag < c->tag_names.count; tag++) {
        int64_t known = keys.count;
        int32_t key = names_add(&keys, folded(c->tag_names.at[tag]));
        if (key == known) {
            first[key] = tag;
            continue;
        }
        warn("%s, line %" PRId32 ": the tags %s and %s differ only in case, and count as two",
             c->path, first_line_of(c, tag), quoted(c->tag_names.at[first[key]]),
             quoted(c->tag_names.at[tag]));
        break;
    }
    int64_t uses = 0;
    for (int64_t i = 0; i < c->tags.count; i++) uses += c->tags.at[i] == c->tags.at[0];
    if (uses == 1 && *corpus_tag(c, 0) && c->lines.at[0] == 1 && c->words.count >= MANY_WORDS)
        warn("%s, line 1: no other word has the tag %s; if the line is a header, pass --header yes",
             c->path, quoted(corpus_tag(c, 0)));
}

/* Some tools write "_" or nothing for the words outside spans. To pass over those words would
   train a model that finds spans everywhere. */
static bool has_outside(const corpus *c, const names *tags, const bool *is_missing) {
    const span_tag *parsed = spans_parse(tags, &(names){0});
    for (int64_t i = 0; i < tags->count; i++)
        if (parsed[i].place == OUTSIDE) return true;
    int64_t untagged = 0, first = 0;
    for (int64_t i = 0; i < c->tags.count; i++)
        if (is_missing[c->tags.at[i]] && untagged++ == 0) first = i;
    return 10 * untagged <= c->tags.count ||
           fail("%s, line %" PRId32 ": %s have no tag, and none has O; if they lie outside the "
                "spans, give them the tag O%s",
                c->path, c->lines.at[first], counted(untagged, "word"),
                *corpus_tag(c, first) ? ", or pass --missing '' to read their mark as a tag" : "");
}

/* A scheme needs a tag that can stand alone, or some sentences would have no valid sequence. */
static bool has_lone_tag(const span_scheme *scheme, const names *tags) {
    const span_tag *parsed = spans_parse(tags, &(names){0});
    for (int64_t i = 0; i < tags->count; i++)
        if ((scheme->links[parsed[i].place] & (STARTS | ENDS)) == (STARTS | ENDS)) return true;
    return false;
}

static bool learn_classes(model *m, const corpus *c, const bool *is_missing) {
    names tags = {0};
    for (int64_t i = 0; i < c->tag_names.count; i++)
        if (!is_missing[i]) names_add(&tags, c->tag_names.at[i]);
    if (!tags_are_plausible(c, &tags)) return false;
    warn_of_odd_tags(c);
    m->facts = cJSON_CreateObject();
    const span_scheme *scheme = span_scheme_of(c, is_missing);
    if (scheme && !has_outside(c, &tags, is_missing)) return false;
    if (scheme && !has_lone_tag(scheme, &tags)) names_add(&tags, "O");
    if (scheme) cJSON_AddStringToObject(m->facts, "scheme", scheme->name);
    qsort(tags.at, (size_t)tags.count, sizeof *tags.at, by_text);
    for (int64_t i = 0; i < tags.count; i++) names_add(&m->classes, tags.at[i]);
    return true;
}

static bool number_tags(const model *m, const bool *is_missing, tagged *data) {
    const corpus *c = &data->corpus;
    int32_t *classes = allocate(c->tag_names.count, sizeof *classes);
    for (int64_t i = 0; i < c->tag_names.count; i++) {
        int32_t class = names_find(&m->classes, c->tag_names.at[i]);
        classes[i] = is_missing[i] ? NO_TAG : class < 0 ? UNKNOWN_TAG : class;
    }
    data->classes = allocate(c->words.count, sizeof *data->classes);
    incidents untagged = {0}, unknown = {0};
    const char *example = "";
    bool is_marked = false;
    for (int64_t i = 0; i < c->words.count; i++) {
        int32_t class = data->classes[i] = classes[c->tags.at[i]];
        if (class == UNKNOWN_TAG && !unknown.count) example = corpus_tag(c, i);
        if (class == NO_TAG && !untagged.count) is_marked = *corpus_tag(c, i);
        if (class < 0) incident(class == NO_TAG ? &untagged : &unknown, c->lines.at[i]);
    }
    if (untagged.count + unknown.count == c->words.count)
        return fail("%s: no word has a tag that the model knows, such as %s; --label names another "
                    "column",
                    c->path, quoted(m->classes.at[0]));
    corpus_warn(
        c, untagged,
        format("the word has no tag, so it serves only as its neighbours' context%s",
               is_marked ? "; if its mark is meant as a tag, train with --missing ''" : ""));
    corpus_warn(c, unknown,
                format("the model has no tag %s, so the word counts as wrong, and not in the loss",
                       quoted(example)));
    return true;
}

/* ---- Learning */

static void find_states(const model *m, tagged *data) {
    const corpus *c = &data->corpus;
    const span_scheme *scheme = tagged_scheme(m);
    const span_tag *spans = spans_parse(&c->tag_names, &(names){0});
    data->states = allocate(c->words.count, sizeof *data->states);
    for (int32_t sentence = 0, i = 0; sentence < c->ends.count; sentence++)
        for (; i < c->ends.at[sentence]; i++) {
            bool leads = scheme && data->classes[i] >= 0 && i + 1 < c->ends.at[sentence] &&
                         span_leads(scheme, spans[c->tags.at[i]], spans[c->tags.at[i + 1]]);
            data->states[i] = data->classes[i] + (leads ? (int32_t)m->classes.count : 0);
        }
}

/* A cut is moved back to before a span, unless that would halve the passage. */
static int32_t place_to_cut(const model *m, const tagged *data, int32_t start, int32_t end) {
    for (int32_t at = end; 2 * (at - start) > end - start; at--)
        if (data->states[at - 1] < m->classes.count) return at;
    return end;
}

static void add_passage(const model *m, const tagged *data, passage p, passage_list *all) {
    bool has_tags = false;
    p.hash = p.full_hash = (uint64_t)m->options.seed;
    for (int32_t i = p.start; i < p.start + p.length; i++) {
        const char *tag = data->classes[i] < 0 ? "" : corpus_tag(&data->corpus, i);
        p.hash = hash_text(p.hash, corpus_word(&data->corpus, i));
        p.full_hash = hash_text(p.full_hash ^ p.hash, tag);
        has_tags |= data->classes[i] >= 0;
    }
    if (has_tags) PUSH(*all, p);
}

/* A file without sentence breaks is cut into enough passages for some to be held out. */
static passage_list cut_into_passages(const model *m, const tagged *data) {
    enum { FEWEST_PASSAGES = 10 };
    const corpus *c = &data->corpus;
    int64_t longest = m->options.window;
    if (c->ends.count == 1) {
        longest = least(longest, divide_up(c->words.count, FEWEST_PASSAGES));
        note("%s: has no breaks between sentences, so it is read in runs of up to %s", c->path,
             counted(longest, "word"));
    }
    passage_list all = {0};
    for (int64_t sentence = 0; sentence < c->ends.count; sentence++)
        for (int32_t start = corpus_start(c, sentence), end = c->ends.at[sentence]; start < end;) {
            int64_t pieces = divide_up(end - start, longest);
            int32_t cut = start + (int32_t)divide_up(end - start, pieces);
            cut = place_to_cut(m, data, start, cut);
            add_passage(m, data, (passage){start, cut - start}, &all);
            start = cut;
        }
    return all;
}

static int by_hash(const void *first, const void *second) {
    const passage *a = first, *b = second;
    if (a->hash != b->hash) return a->hash < b->hash ? -1 : 1;
    if (a->full_hash != b->full_hash) return a->full_hash < b->full_hash ? -1 : 1;
    return a->start - b->start;
}

/* Copies of a passage stay in one part, unless they are so many that training would miss them. */
static bool split(const model *m, passage_list all, tagged *data) {
    if (all.count < 2)
        return fail("%s: only one sentence has tags, and training needs another to hold out",
                    data->corpus.path);
    qsort(all.at, (size_t)all.count, sizeof *all.at, by_hash);
    int64_t due = (int64_t)((double)all.count * m->options.holdout + 0.5);
    int64_t border = least(most(due, 1), all.count - 1), past = border;
    while (past < all.count && all.at[past].hash == all.at[past - 1].hash) past++;
    if (past < all.count && past <= 2 * border) border = past;
    data->parts[HELD_OUT] = (passage_list){all.at, border};
    data->parts[TRAINING] = (passage_list){all.at + border, all.count - border};
    return true;
}

static void learn_words(model *m, tagged *data) {
    const corpus *c = &data->corpus;
    const passage_list *training = &data->parts[TRAINING];
    int64_t *spelling_uses = allocate(c->spellings.count, sizeof *spelling_uses);
    LIST(sighting) seen = {0};
    for (const passage *p = training->at; p < training->at + training->count; p++)
        for (int32_t i = p->start; i < p->start + p->length; i++) {
            if (data->classes[i] < 0) continue;
            spelling_uses[c->words.at[i]]++;
            PUSH(seen, (sighting){c->words.at[i], data->classes[i]});
        }
    lexicon_learn(m, &c->spellings, seen.at, seen.count);
    release(seen.at);

    names all = {0};
    LIST(int64_t) uses = {0};
    RESERVE(uses, 1);
    for (int64_t i = 0; i < c->spellings.count; i++) {
        if (!spelling_uses[i]) continue;
        int32_t numbers[WORD_FEATURES];
        word_features(c->spellings.at[i], &all, true, numbers);
        while (uses.count <= all.count) PUSH(uses, 0);
        for (int k = 0; k < WORD_FEATURES; k++) uses.at[numbers[k]] += spelling_uses[i];
    }
    m->vocabulary = names_commonest(&all, uses.at + 1, MOST_WORD_FEATURES);
    data->uses = allocate(m->vocabulary.count + 1, sizeof *data->uses);
    for (int64_t i = 0; i < m->vocabulary.count; i++)
        data->uses[i + 1] = (float)uses.at[names_find(&all, m->vocabulary.at[i]) + 1];
}

/* ---- Reading */

/* The options hold the training's columns where the command line names none. Loading empty ones in
   their place leaves only those of the command line. */
static bool find_inherited(const options *o, const char *path, column_wishes *w) {
    options blank = *o;
    blank.text = blank.label = blank.sentence = "";
    options typed = o->given ? *o : blank;
    if (o->given &&
        !options_from_json(TAG, FIXED, options_to_json(TAG, FIXED, &blank), path, &typed))
        return false;
    const char *named[] = {typed.text, typed.label, typed.sentence};
    for (int i = 0; i < CORPUS_COLUMNS; i++) w->is_inherited[i] = !named[i] || !*named[i];
    return true;
}

/* Whether the content can be read, and then has only tags that the model knows. */
static bool suits_model(const model *m, const char *path, buffer content, const corpus_request *r) {
    buffer copy = {0};
    append(&copy, content.at, content.count);
    corpus c;
    messages before = hush();
    bool suits = corpus_parse(path, copy, r, &c);
    unhush(before);
    const bool *is_missing = find_missing(m, &c);
    for (int64_t i = 0; suits && i < c.tag_names.count; i++)
        suits = is_missing[i] || names_find(&m->classes, c.tag_names.at[i]) >= 0;
    return suits;
}

/* Training guessed its file's form before any tag was known, and insisted on the columns that were
   named. Other hints may lead to another guess, so a file is first tried with those of training.
   The training file always passes that trial. Without named columns, the hints are the same. */
static bool read_corpus(const model *m, const char *path, tagged_use use, tagged *data) {
    const options *o = &m->options;
    const dialect *d = &o->dialect;
    const column_wishes columns = {{o->text, o->label, o->sentence},
                                   d->named.header ? d->named.header : d->trained.header,
                                   .needs_tags = use != FOR_PREDICTING};
    corpus_request r = {d, columns, o->lines, o->keep != NULL, &(names){0}};
    buffer content;
    if (!table_source(path, d, &content)) return false;
    bool has_names = o->text || o->label || o->sentence;
    bool reads_as_training = use == FOR_LEARNING || (use == FOR_EVALUATING && has_names &&
                                                     suits_model(m, path, content, &r));
    if (!reads_as_training) {
        r.tags = &m->classes;
        if (!find_inherited(o, path, &r.columns)) return false;
    }
    if (use != FOR_LEARNING) (void)lexicon_open(m, &data->lexicon);
    if (use == FOR_PREDICTING) r.habits = lexicon_habits(&data->lexicon);
    return corpus_parse(path, content, &r, &data->corpus);
}

bool tagged_read(model *m, const char *path, tagged_use use, tagged *data) {
    const corpus *c = &data->corpus;
    if (!read_corpus(m, path, use, data)) return false;
    const bool *is_missing = find_missing(m, c);
    if (use == FOR_LEARNING && !learn_classes(m, c, is_missing)) return false;
    if (use != FOR_PREDICTING && !number_tags(m, is_missing, data)) return false;
    if (use == FOR_LEARNING) {
        find_states(m, data);
        if (!split(m, cut_into_passages(m, data), data)) return false;
        learn_words(m, data);
        (void)lexicon_open(m, &data->lexicon);
    }
    for (int64_t i = 0; use != FOR_LEARNING && i < c->ends.count; i++)
        PUSH(data->parts[HELD_OUT],
             (passage){corpus_start(c, i), c->ends.at[i] - corpus_start(c, i)});
    data->features = allocate(c->spellings.count * WORD_FEATURES, sizeof *data->features);
    for (int64_t i = 0; i < c->spellings.count; i++)
        word_features(c->spellings.at[i], &m->vocabulary, false,
                      data->features + i * WORD_FEATURES);
    return true;
}
