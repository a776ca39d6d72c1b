/* The first lines of a file tell its layout: how many fields a word has, what parts them, and
   whether the first is a number. Every line must then fit that layout.

   CoNLL-U and CoNLL-X give FORM and UPOS, and their ranges (3-4) and empty nodes (3.1) are skipped.
   Other files give the first field and the last, or the second and the last if the first numbers
   the word or its sentence. Words may contain spaces if tabs separate the fields, of which there
   may be 256.

   A sentence ends at an empty line, at -DOCSTART-, at markup such as </s>, or where the numbering
   shows a new one. A line that begins with # is a comment, unless its fields look like those of a
   word. */
#include "read/conll.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

enum { SURVEYED_LINES = 1000, HEADER_WITHIN = 50, MOST_FIELDS = 256 };

/* ---- Lines */

typedef struct line_reader {
    const char *next;
    int64_t number;
    const char *start, *end; /* of the latest line */
    buffer copy;             /* of it, with a NUL after each field */
    char *fields[MOST_FIELDS + 1];
    int64_t count; /* of the fields; more than MOST_FIELDS stands for any more */
} line_reader;

static bool next_line(line_reader *r) {
    if (!*r->next) return false;
    /* Files that were joined may each bring a byte-order mark. */
    r->start = r->next + (strncmp(r->next, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    r->end = r->start + strcspn(r->start, "\n");
    r->next = r->end + (*r->end != '\0');
    r->number++;
    return true;
}

static const char *first_sign(const line_reader *r) { return r->start + strspn(r->start, " \t"); }

static bool is_empty(const line_reader *r) {
    const char *start = r->start, *end = r->end;
    trim_spaces(&start, &end);
    return start == end;
}

static bool begins_with(const line_reader *r, const char *text) {
    return strncmp(first_sign(r), text, strlen(text)) == 0;
}

static bool starts_document(const line_reader *r) {
    return begins_with(r, "-DOCSTART-") || begins_with(r, "\"-DOCSTART-");
}

/* Such as <s> and </doc>, which stand between the sentences of some corpora. */
static bool is_markup(const line_reader *r) {
    return begins_with(r, "<") &&
           first_sign(r) + 1 + strcspn(first_sign(r) + 1, "<>\t\n") == r->end - 1 &&
           r->end[-1] == '>';
}

typedef enum parting { EACH_TAB, RUNS_OF_TABS, RUNS_OF_BLANKS } parting;

static int64_t split(line_reader *r, parting p) {
    r->copy.count = r->count = 0;
    append(&r->copy, r->start, r->end - r->start);
    for (char *at = r->copy.at; at && r->count <= MOST_FIELDS;) {
        char *start = at + strspn(at, " ");
        char *end = start + strcspn(start, p == RUNS_OF_BLANKS ? " \t" : "\t");
        at = *end ? end + 1 : NULL;
        while (end > start && end[-1] == ' ') end--;
        *end = '\0';
        if (*start || p == EACH_TAB) r->fields[r->count++] = start;
    }
    return r->count;
}

/* Splits at tabs if there are any between the fields, and tells whether it did. */
static bool split_as_it_comes(line_reader *r) {
    if (split(r, RUNS_OF_TABS) > 1) return true;
    split(r, RUNS_OF_BLANKS);
    return false;
}

static bool is_in_quotes(const char *field) {
    size_t size = strlen(field);
    return size > 2 && field[0] == '"' && field[size - 1] == '"';
}

static void unquote(line_reader *r) {
    for (int64_t i = 0; i < r->count; i++) {
        if (!is_in_quotes(r->fields[i])) continue;
        char *to = r->fields[i];
        for (const char *from = to + 1; from[1]; from++) {
            from += (*from == '"' || *from == '\\') && from[1] == '"' && from[2];
            *to++ = *from;
        }
        *to = '\0';
    }
}

/* ---- The layout */

typedef struct layout {
    int64_t fields;
    bool is_regular; /* most lines have that many */
    bool has_tabs, has_quotes, has_documents;
    const char **names; /* or NULL */
    int64_t header_line;
    bool has_title;
    const char *body;                           /* what follows the header */
    enum { NOTHING, WORDS, SENTENCES } numbers; /* what the first field counts */
} layout;

/* Moves to the next line that surely holds a word, if the survey has not seen enough. */
static bool next_sample(line_reader *r, int64_t *taken) {
    while (*taken < SURVEYED_LINES && next_line(r))
        if (!is_empty(r) && !begins_with(r, "#") && !starts_document(r) && !is_markup(r))
            return ++*taken, true;
    return false;
}

/* Tabs may stand around empty fields or line the fields up, and some lines of a file that was
   typed may have spaces in their place. */
static bool split_to_fit(line_reader *r, const layout *l) {
    if (l->has_tabs) split(r, EACH_TAB);
    while (l->has_tabs && r->count > l->fields && !*r->fields[r->count - 1]) r->count--;
    bool fits = (l->has_tabs && (r->count == l->fields || split(r, RUNS_OF_TABS) == l->fields)) ||
                split(r, RUNS_OF_BLANKS) == l->fields;
    if (l->has_quotes) unquote(r);
    return fits;
}

static void count_fields(const char *text, layout *l) {
    int64_t lines[MOST_FIELDS + 2] = {0}, taken = 0, with_tabs = 0, with_quotes = 0;
    for (line_reader r = {text}; next_sample(&r, &taken);) {
        with_tabs += split_as_it_comes(&r);
        with_quotes += r.count > 0 && is_in_quotes(r.fields[r.count - 1]);
        if (++lines[r.count] > lines[l->fields]) l->fields = r.count;
    }
    l->is_regular = 2 * lines[l->fields] > taken && l->fields <= MOST_FIELDS;
    l->has_tabs = 2 * with_tabs > taken;
    l->has_documents = strstr(text, "-DOCSTART-");
    /* R puts every field in quotes. Spreadsheets and pandas do so only for some words, and give
       themselves away by how they write a quote or a comma. */
    l->has_quotes =
        2 * with_quotes > taken || strstr(text, "\"\"\"\"\t") || strstr(text, "\",\"\t");
}

static void take_names(const line_reader *r, int64_t first, layout *l) {
    l->fields = r->count - first;
    l->names = allocate(l->fields, sizeof *l->names);
    for (int64_t i = 0; i < l->fields; i++) l->names[i] = format("%s", r->fields[first + i]);
}

/* A header stands above the first line that has as many fields. CoNLL-U Plus has its names in a
   comment. */
static void find_header(const char *text, const column_wishes *w, layout *l) {
    static const char plus[] = "# global.columns = ";
    line_reader r = {text};
    if (strncmp(text, plus, strlen(plus)) == 0 && next_line(&r) &&
        split(&r, RUNS_OF_BLANKS) == l->fields + 3) {
        take_names(&r, 3, l);
        return;
    }
    for (int64_t taken = 0;
         w->header != HEADER_NO && taken < HEADER_WITHIN && next_sample(&r, &taken);) {
        split(&r, l->has_tabs ? EACH_TAB : RUNS_OF_BLANKS);
        while (r.count > 0 && !*r.fields[r.count - 1]) r.count--;
        unquote(&r);
        bool may_be = l->has_tabs ? r.count > 1 : l->is_regular && r.count == l->fields;
        if (may_be && r.count <= MOST_FIELDS &&
            ((w->header == HEADER_YES && r.count >= l->fields) ||
             names_corpus_columns(w, (const char *const *)r.fields, r.count))) {
            take_names(&r, 0, l);
            l->has_title = taken > 1;
            l->header_line = r.number;
            l->body = r.next;
            return;
        }
        split_as_it_comes(&r);
        if (r.count == l->fields) return;
    }
}

/* CoNLL-U also has ranges such as 3-4, for a token that is several words, and empty nodes such as
   3.1. Neither is a word with a tag. */
enum { NOT_A_NUMBER = -1, NOT_A_WORD = -2 };

static int64_t number_in(const char *field) {
    static const char digits[] = "0123456789";
    const char *rest = field + strspn(field, digits);
    if (rest == field) return NOT_A_NUMBER;
    if (!*rest) return strtoll(field, NULL, 10);
    bool has_two = strchr("-.", *rest) && rest[1] && !rest[1 + strspn(rest + 1, digits)];
    return has_two ? NOT_A_WORD : NOT_A_NUMBER;
}

static const char *conllu_names[] = {"ID",    "FORM", "LEMMA",  "UPOS", "XPOS",
                                     "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"};

static void find_numbers(layout *l, int64_t fewest_fields) {
    int64_t taken = 0, counting = 0, stays = 0, before = -1;
    for (line_reader r = {l->body}; l->fields >= fewest_fields && next_sample(&r, &taken);) {
        int64_t number = split_to_fit(&r, l) ? number_in(r.fields[0]) : NOT_A_NUMBER;
        counting +=
            number == NOT_A_WORD ||
            (number >= 0 && (before < 0 || number <= 1 || (uint64_t)(number - before) <= 1));
        stays += number >= 0 && number == before;
        if (number >= 0) before = number;
    }
    if (4 * counting <= 3 * taken) return;
    bool is_conllu = !l->names && l->fields == COUNT(conllu_names);
    l->numbers = is_conllu || 2 * stays < taken ? WORDS : SENTENCES;
    if (is_conllu) l->names = conllu_names;
}

static layout survey(const char *text, const column_wishes *w) {
    layout l = {.body = text};
    count_fields(text, &l);
    find_header(text, w, &l);
    find_numbers(&l, w->needs_tags ? 3 : 2);
    return l;
}

/* Some tags are signs, such as ".", and those are common in plain text too. */
static bool is_telling_tag(const char *field, const names *tags) {
    return field[strspn(field, ".,:;!?'\"()-")] && names_find(tags, field) >= 0;
}

bool conll_recognises(const char *text, const column_wishes *w, const names *tags) {
    column_wishes by_content = *w;
    by_content.header = HEADER_AUTO;
    layout l = survey(text, &by_content);
    if (l.fields < 2 || !(l.is_regular || l.header_line)) return false;
    if (l.has_tabs || l.has_documents || l.header_line) return true;
    int64_t taken = 0, with_tag = 0;
    for (line_reader r = {text}; next_sample(&r, &taken);) {
        bool found = false;
        /* A sentence may well begin with a word such as "I" or "A" that is also a tag. */
        int64_t first = w->named[WORD_COLUMN] ? 0 : 1;
        for (int64_t i = split_to_fit(&r, &l) ? first : r.count; i < r.count; i++)
            found |= is_telling_tag(r.fields[i], tags);
        with_tag += found;
    }
    return 2 * with_tag > taken;
}

/* ---- Words */

/* The last fields of the lines that cannot be comments. */
static names sure_last_fields(const layout *l) {
    names found = {0};
    bool is_inside = false;
    for (line_reader r = {l->body}; next_line(&r);) {
        is_inside = !is_empty(&r) && (is_inside || !begins_with(&r, "#"));
        if (is_inside && split_to_fit(&r, l)) names_add(&found, r.fields[r.count - 1]);
    }
    names_add(&found, "#"); /* the Penn Treebank's tag for that word */
    return found;
}

typedef struct parser {
    layout layout;
    line_reader line;
    corpus *corpus;
    int64_t columns[CORPUS_COLUMNS];
    int64_t last_number;
    names last_fields;
    incidents doubtful; /* comments that might be words */
} parser;

/* "#" begins comments, but it is also a word, and so is "#tag". */
static bool is_comment(parser *p, bool fits) {
    const line_reader *r = &p->line;
    const corpus *c = p->corpus;
    if (!begins_with(r, "#")) return false;
    if (p->columns[WORD_COLUMN] > 0 && p->columns[TAG_COLUMN] != 0) return true;
    bool is_inside = c->words.count > corpus_start(c, c->ends.count);
    if (!fits) return !is_inside || begins_with(r, "# ");
    if (p->layout.has_tabs && memchr(r->start, '\t', (size_t)(r->end - r->start)))
        return strchr(r->fields[0], ' ');
    if (is_inside) return false;
    if (!p->last_fields.count) p->last_fields = sure_last_fields(&p->layout);
    if (names_find(&p->last_fields, r->fields[r->count - 1]) >= 0) return false;
    if (!memchr(r->start, '=', (size_t)(r->end - r->start))) incident(&p->doubtful, r->number);
    return true;
}

static bool misfit(parser *p) {
    line_reader *r = &p->line;
    split_as_it_comes(r);
    const char *cause = !p->layout.is_regular && !p->layout.names
                            ? "; a tagger learns from a word and its tag on each line"
                        : r->count < p->layout.fields ? "; write _ for a tag that is missing"
                        : !p->layout.has_tabs
                            ? "; if words hold spaces, put tabs between the fields"
                            : "";
    return fail("%s, line %" PRId64 ": %s has %s, but other lines have %" PRId64 "%s",
                p->corpus->path, r->number,
                quoted(format("%.*s", (int)(r->end - r->start), r->start)),
                r->count > MOST_FIELDS ? "too many fields" : counted(r->count, "field"),
                p->layout.fields, cause);
}

static const char *field_for(const parser *p, int content) {
    return p->columns[content] < 0 ? "" : p->line.fields[p->columns[content]];
}

static bool repeats_header(const parser *p) {
    for (int64_t i = 0; p->layout.header_line && i < p->layout.fields; i++)
        if (strcmp(p->line.fields[i], p->layout.names[i]) != 0) return false;
    return p->layout.header_line;
}

static bool take_line(parser *p) {
    line_reader *r = &p->line;
    if (is_empty(r) || starts_document(r) || is_markup(r))
        return corpus_end_sentence(p->corpus), true;
    bool fits = split_to_fit(r, &p->layout);
    if (is_comment(p, fits)) return true;
    if (fits && repeats_header(p)) return corpus_end_sentence(p->corpus), true;
    if (!fits) return misfit(p);
    if (p->layout.numbers == WORDS) {
        int64_t number = number_in(r->fields[0]);
        if (number == NOT_A_WORD) return true;
        if (number == NOT_A_NUMBER)
            return fail("%s, line %" PRId64 ": begins with %s, but other lines with a number",
                        p->corpus->path, r->number, quoted(r->fields[0]));
        if (number <= p->last_number) corpus_end_sentence(p->corpus);
        p->last_number = number;
    }
    return corpus_add(p->corpus, field_for(p, WORD_COLUMN), field_for(p, TAG_COLUMN),
                      field_for(p, SENTENCE_COLUMN), r->number);
}

static bool choose_columns(parser *p, const column_wishes *w) {
    layout *l = &p->layout;
    p->columns[WORD_COLUMN] = l->numbers != NOTHING;
    p->columns[TAG_COLUMN] = l->fields - 1;
    p->columns[SENTENCE_COLUMN] = l->numbers == SENTENCES ? 0 : -1;
    if (!choose_corpus_columns(w, p->corpus->path, l->names, l->fields, p->columns)) return false;
    for (int i = 0; i < CORPUS_COLUMNS; i++)
        if (p->columns[i] == 0) l->numbers = NOTHING;
    return true;
}

bool conll_parse(const char *text, const column_wishes *w, corpus *c) {
    parser p = {survey(text, w), .corpus = c};
    const layout *l = &p.layout;
    line_reader *r = &p.line;
    *r = (line_reader){l->body, l->header_line};
    if (l->fields == 0) return corpus_finish(c);
    if (l->fields > MOST_FIELDS || (l->fields == 1 && w->needs_tags)) {
        for (int64_t taken = 0; next_sample(r, &taken);) {
            split_as_it_comes(r);
            if (r->count == l->fields) break;
        }
        return fail("%s, line %" PRId64 ": has %s; each line needs a word and its tag, with a tab "
                    "or a space between them",
                    c->path, r->number, l->fields == 1 ? "only one field" : "too many fields");
    }
    if (l->has_title)
        warn("%s: line %" PRId64 " is taken as the header, and what stands above it is left out",
             c->path, l->header_line);
    if (!choose_columns(&p, w)) return false;
    while (next_line(r))
        if (!take_line(&p)) return false;
    corpus_warn(c, p.doubtful, "the line is taken as a comment, and not as a word and its tag");
    return corpus_finish(c);
}
