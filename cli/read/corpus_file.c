/* Tells a corpus's form from its content, and reads the forms that need no parser of their own:
   tables and plain text. Every form is first read as if each row held one word. If the rows turn
   out to be whole sentences, they are then cut up.

   A table may also be a workbook or CoNLL-U Plus. One without a header holds a word and a tag. A
   sentence ends where its column changes, and only its first row needs to fill that column. Without
   the column, it ends at an empty row. If most rows have several words, each row is a sentence,
   with its words and its tags between spaces or in JSON arrays.

   Without --lines, `predict` reads columns if the file has tabs, a header or the model's tags. It
   reads a word on each line if no line has a space and most are one word, and otherwise a sentence
   on each line. So plain sentences that contain tabs need --lines sentences. */
#include "read/corpus_file.h"

#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/cell_kinds.h"
#include "read/conll.h"
#include "read/decode.h"
#include "read/json_rows.h"

/* ---- Tables */

static const char separators[] = ",;|";

/* The cells of a line, found without regard to quotes. That is enough to know a header. */
static int64_t rough_cells(char *line, char separator, const char **cells, int64_t room) {
    int64_t count = 0;
    for (char *at = line; at && count < room;) {
        char *start = at + strspn(at, " \""), *end = strchr(start, separator);
        at = end ? end + 1 : NULL;
        if (!end) end = start + strlen(start);
        while (end > start && strchr(" \"", end[-1])) end--;
        *end = '\0';
        cells[count++] = start;
    }
    return count;
}

typedef enum table_clue { NO_TABLE, BARE_TABLE, NAMED_TABLE } table_clue;

/* A table shows by the names in its header, or else by rows such as "Oslo,B-LOC". Tabs are left to
   the reader of CoNLL files, since a quote is a word in those. */
static table_clue find_table(const char *text, const corpus_request *r) {
    enum { LINES = 50, CELLS = 64, LONGEST = 4096 };
    int64_t lines = 0, rows = 0;
    for (const char *at = text; lines < LINES && *(at += strspn(at, "\n")); lines++) {
        int size = (int)least((int64_t)strcspn(at, "\n"), LONGEST);
        const char *line = format("%.*s", size, at), *cells[CELLS];
        bool is_row = false;
        for (const char *separator = separators; *separator && !strchr(line, '\t'); separator++) {
            int64_t count = rough_cells(format("%s", line), *separator, cells, CELLS);
            if ((count > 1 || lines == 0) && names_corpus_columns(&r->columns, cells, count))
                return NAMED_TABLE;
            if (count < 2 || strchr(line, ' ')) continue;
            if (r->columns.needs_tags || names_find(r->tags, cells[count - 1]) >= 0)
                is_row = true;
            else if (lines == 0 && names_word_column(cells, count))
                return NAMED_TABLE;
        }
        rows += is_row;
        at += strcspn(at, "\n");
    }
    return 2 * rows > lines ? BARE_TABLE : NO_TABLE;
}

/* The share of the first lines, apart from comments, that pass a test. */
static double share_of_lines(const char *text, const names *tags,
                             bool (*test)(const char *, const names *)) {
    enum { LINES = 50 };
    int64_t lines = 0, passed = 0;
    for (const char *at = text; lines < LINES && *(at += strspn(at, "\n"));
         at += strcspn(at, "\n")) {
        if (*at == '#') continue;
        char *line = format("%.*s", (int)strcspn(at, "\n"), at);
        lines++;
        passed += test(line, tags);
        release(line);
    }
    return (double)passed / (double)most(lines, 1);
}

static bool has_cells(const char *line, const names *tags) {
    (void)tags;
    return strpbrk(line, ",;") && !strchr(line, '\t');
}

/* Such a line is no word with its tag, though it has a tab. */
static bool has_tab_and_sentence(const char *line, const names *tags) {
    bool has_phrase = false, has_tags = false;
    for (const char *at = line; *(at += strspn(at, " \t")); at += strcspn(at, "\t")) {
        const char *end = at + strcspn(at, "\t");
        trim_spaces(&at, &end);
        char *field = format("%.*s", (int)(end - at), at), *space = strrchr(field, ' ');
        field[strcspn(field, " ")] = '\0';
        has_phrase |= space != NULL;
        has_tags |= names_find(tags, field) >= 0 && (!space || names_find(tags, space + 1) >= 0);
        release(field);
    }
    return has_phrase && !has_tags && strchr(line, '\t');
}

static bool is_heading_of_words(const char *name) {
    return has_word(name, " word words token tokens form ");
}

/* A table that `find_table` does not know shows by what the user asks of it, or by its sentences.
 */
static bool is_table_after_all(const char *text, const corpus_request *r) {
    const column_wishes *w = &r->columns;
    /* A file with tags is judged as it was for training, so that the same file reads the same. */
    const char *name =
        w->is_inherited[WORD_COLUMN] && !w->needs_tags ? NULL : w->named[WORD_COLUMN];
    if (r->needs_table) return true;
    if (name && !conll_recognises(text, w, r->tags))
        return !(w->needs_tags || r->lines == LINES_COLUMNS) ||
               share_of_lines(text, r->tags, has_cells) >= 0.5;
    if (w->needs_tags || (!name && r->lines != LINES_AUTO)) return false;
    double share = share_of_lines(text, r->tags, has_tab_and_sentence);
    return name && !column_number(name) && !is_heading_of_words(name) ? share > 0 : share >= 0.5;
}

static int64_t count_items(const char *list) {
    int64_t count = *list != '\0';
    for (; *list; list++) count += *list == '\n';
    return count;
}

static void take_item(const char **list, buffer *item) {
    item->count = 0;
    append(item, *list, (int64_t)strcspn(*list, "\n"));
    *list += item->count + ((*list)[item->count] != '\0');
}

static bool lacks_tags(const corpus *c, int64_t line, int64_t words, int64_t tags) {
    return fail("%s, line %" PRId64 ": has %s but %s; each word needs a tag, or _ for none",
                c->path, line, counted(words, "word"), counted(tags, "tag"));
}

/* A table has the items of a JSON array on the lines of one cell. */
static bool take_arrays(const char *words, const char *tags, bool has_tags, int64_t line,
                        corpus *c) {
    if (has_tags && count_items(words) != count_items(tags))
        return lacks_tags(c, line, count_items(words), count_items(tags));
    buffer word = {0}, tag = {0};
    while (*words) {
        take_item(&words, &word);
        take_item(&tags, &tag);
        if (!corpus_add(c, word.at, tag.at, "", line)) return false;
    }
    corpus_end_sentence(c);
    release(word.at);
    release(tag.at);
    return true;
}

/* What rows may be, apart from words. */
typedef enum row_kind { WORD_ROWS, FREE_ROWS, PLAIN_LINES } row_kind;

static bool take_table(const table *t, table_clue clue, const column_wishes *w, corpus *c,
                       row_kind *kind) {
    bool has_names = false;
    for (int64_t i = 0; i < t->columns; i++) has_names |= table_has_name(t, i);
    bool is_pair = !has_names && t->columns <= (clue == NO_TABLE ? 1 : 2);
    int64_t columns[] = {is_pair ? 0 : -1, is_pair ? t->columns - 1 : -1, -1};
    if (!choose_corpus_columns(w, t->path, has_names ? t->names : NULL, t->columns, columns))
        return false;
    bool are_arrays = table_has_lists(t, columns[WORD_COLUMN]), is_taken = true;
    c->table = t;
    c->is_numbered_by_row = are_arrays;
    if (!w->needs_tags && !are_arrays && clue != BARE_TABLE && columns[SENTENCE_COLUMN] < 0 &&
        !is_heading_of_words(t->names[columns[WORD_COLUMN]]))
        *kind = FREE_ROWS;
    for (int64_t row = 0; is_taken && row < t->rows; row++) {
        c->row = (int32_t)row;
        const char *cells[CORPUS_COLUMNS];
        for (int i = 0; i < CORPUS_COLUMNS; i++)
            cells[i] = columns[i] < 0 ? "" : table_cell(t, row, columns[i]);
        const char *word = cells[WORD_COLUMN], *tag = cells[TAG_COLUMN];
        if (are_arrays)
            is_taken = take_arrays(word, tag, w->needs_tags, t->lines.at[row], c);
        else if (!table_is_blank(t, row) && strcmp(word, "-DOCSTART-") != 0)
            is_taken = corpus_add(c, word, tag, cells[SENTENCE_COLUMN], t->lines.at[row]);
        else if (columns[SENTENCE_COLUMN] < 0)
            corpus_end_sentence(c);
    }
    return is_taken && corpus_finish(c);
}

static bool read_table(buffer content, table_clue clue, const corpus_request *r, corpus *c,
                       row_kind *kind) {
    dialect d = *r->dialect;
    d.keeps_rows = d.may_lack_wanted = d.reads_arrays = true;
    int64_t count = 1;
    const char **wanted = (const char *[]){"1"};
    if (clue != BARE_TABLE)
        wanted = likely_corpus_columns(&r->columns, &count);
    else
        d.named.header = r->columns.header == HEADER_YES ? HEADER_YES : HEADER_NO;
    table *t = allocate(1, sizeof *t);
    if (table_parse(c->path, content, &d, wanted, count, t) &&
        take_table(t, clue, &r->columns, c, kind))
        return true;
    if (clue == NO_TABLE && !r->columns.needs_tags && !r->needs_table &&
        r->columns.is_inherited[WORD_COLUMN])
        said.failure =
            format("%s\nIf each line is one sentence, pass --lines sentences", said.failure);
    return false;
}

/* ---- Rows that are sentences */

static const char *past_spaces(const char *at) {
    for (const char *next = at; *at && is_space(next_character(&next));) at = next;
    return at;
}

static const char *end_at_space(const char *at) {
    for (const char *next = at; *at && !is_space(next_character(&next));) at = next;
    return at;
}

/* Moves the first word of `*text` to `word`. Without `habits`, only spaces end a word. */
static void take_word(const char **text, const cutting_habits *habits, buffer *word) {
    const char *end = habits && **text ? end_of_word(*text, habits) : end_at_space(*text);
    word->count = 0;
    append(word, *text, end - *text);
    *text = past_spaces(end);
}

static int64_t count_words(const char *text) {
    int64_t count = 0;
    for (; *text; text = past_spaces(end_at_space(text))) count++;
    return count;
}

static bool cut_rows(const corpus_request *r, corpus *c) {
    corpus rows = *c;
    *c = (corpus){rows.path, .table = rows.table, .is_numbered_by_row = rows.table != NULL};
    bool has_tags = r->columns.needs_tags;
    buffer word = {0}, tag = {0};
    for (int64_t row = 0; row < rows.words.count; row++) {
        if (c->table) c->row = rows.rows.at[row];
        const char *words = corpus_word(&rows, row), *tags = corpus_tag(&rows, row);
        if (has_tags && (strncmp(tags, "['", 2) == 0 || strncmp(tags, "[\"", 2) == 0))
            return fail("%s, line %" PRId32 ": the tags %s are a list in a cell; save the rows as "
                        "JSON Lines",
                        c->path, rows.lines.at[row], quoted(tags));
        if (has_tags && count_words(words) != count_words(tags))
            return lacks_tags(c, rows.lines.at[row], count_words(words), count_words(tags));
        while (*words) {
            take_word(&words, has_tags ? NULL : &r->habits, &word);
            take_word(&tags, NULL, &tag);
            if (!corpus_add(c, word.at, tag.at, "", rows.lines.at[row])) return false;
        }
        corpus_end_sentence(c);
    }
    note("%s: each row is read as a sentence%s", c->path, has_tags ? "" : ", and cut into words");
    return corpus_finish(c);
}

static bool is_known_word(const char *text, const cutting_habits *habits) {
    char *key = folded(text);
    bool found = names_find(&habits->words, key) >= 0;
    release(key);
    return found;
}

/* In a column of words, a few may hold spaces. Elsewhere, one row with a space settles it. */
static bool rows_are_sentences(const corpus_request *r, const corpus *c, row_kind kind) {
    enum { TRIED = 1000 };
    bool has_tags = r->columns.needs_tags;
    if (!has_tags && (r->lines == LINES_WORDS || r->lines == LINES_SENTENCES))
        return r->lines == LINES_SENTENCES;
    for (int64_t i = 0; kind != WORD_ROWS && i < c->spellings.count; i++)
        if (*end_at_space(c->spellings.at[i]) && !is_known_word(c->spellings.at[i], &r->habits))
            return true;
    bool may_lack_spaces = !has_tags && (kind == PLAIN_LINES || c->ends.count == 1);
    int64_t tried = least(c->words.count, TRIED), several = 0;
    for (int64_t row = 0; row < tried; row++) {
        const char *text = corpus_word(c, row);
        several += *(may_lack_spaces ? end_of_word(text, &r->habits) : end_at_space(text)) != '\0';
    }
    return 2 * several > tried;
}

/* ---- Files */

static bool take_lines(char *text, corpus *c) {
    for (int64_t number = 1; text; number++) {
        char *end = strchr(text, '\n');
        if (end) *end = '\0';
        if (!*past_spaces(text))
            corpus_end_sentence(c);
        else if (!corpus_add(c, text, "", "", number))
            return false;
        text = end ? end + 1 : NULL;
    }
    return corpus_finish(c);
}

static bool take_rows(buffer text, const corpus_request *r, corpus *c, row_kind *kind) {
    const column_wishes *w = &r->columns;
    if (is_zip(&text)) return read_table(text, NAMED_TABLE, r, c, kind);
    bool has_columns = w->needs_tags || r->lines == LINES_COLUMNS;
    if (has_columns || r->lines == LINES_AUTO || w->named[WORD_COLUMN] || r->needs_table) {
        table_clue clue = is_json(text.at) ? NAMED_TABLE : find_table(text.at, r);
        if (clue != NO_TABLE || is_table_after_all(text.at, r))
            return read_table(text, clue, r, c, kind);
    }
    if (!has_columns && (r->lines != LINES_AUTO || !conll_recognises(text.at, w, r->tags)))
        *kind = PLAIN_LINES;
    bool is_taken = *kind == PLAIN_LINES ? take_lines(text.at, c) : conll_parse(text.at, w, c);
    release(text.at);
    return is_taken;
}

bool corpus_parse(const char *path, buffer content, const corpus_request *r, corpus *c) {
    *c = (corpus){path};
    row_kind kind = WORD_ROWS;
    if (!take_rows(content, r, c, &kind)) return false;
    if (rows_are_sentences(r, c, kind)) return cut_rows(r, c);
    if (kind == PLAIN_LINES) note("%s: each line is read as a word", path);
    return true;
}
