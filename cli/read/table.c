/* Parses CSV and its kin. The separator and the header are found by trying each candidate, and the
   cells stay where they lie in the file's text. */
#include "read/table.h"

#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/decode.h"

/* ---- Records */

typedef struct field {
    char *start, *end; /* inside its quotes, if it has them */
    bool is_quoted;
} field;

typedef struct scanner {
    char *at;
    char separator;
    int64_t line; /* of `at` */

    /* The latest record. */
    LIST(field) fields;
    int64_t first_line, filled; /* the number of fields up to the last that is not blank */
    const char *problem;        /* with its last field */
    int64_t stray_quote;        /* the column, from 1, of a quote that would enclose rows */
} scanner;

static void trim(field *f) {
    char *first = NULL, *last = f->start;
    for (const char *at = f->start; at < f->end;) {
        char *here = (char *)at;
        if (is_space(next_character(&at))) continue;
        first = first ? first : here;
        last = (char *)at;
    }
    f->start = first ? first : last;
    f->end = last;
}

static char *closing_quote(char *at) {
    while ((at = strchr(at, '"')) && at[1] == '"') at += 2;
    return at;
}

/* In a file without quoting, two stray quotes could enclose whole rows. */
static bool encloses_rows(const char *start, const char *end) {
    const char *tab = memchr(start, '\t', (size_t)(end - start));
    return tab && memchr(tab, '\n', (size_t)(end - tab));
}

static field scan_field(scanner *s) {
    char *start = s->at + strspn(s->at, " ");
    if (*start == '"') {
        char *end = closing_quote(start + 1), *after = end ? end + 1 + strspn(end + 1, " ") : NULL;
        bool is_closed = after && (*after == s->separator || *after == '\n' || !*after);
        if (is_closed && s->separator == '\t' && encloses_rows(start, end)) {
            s->stray_quote = s->fields.count + 1;
        } else if (is_closed) {
            for (const char *c = start; c < end; c++) s->line += *c == '\n';
            s->at = after;
            return (field){start + 1, end, true};
        }
        /* Tab-separated files are often written without any quoting. */
        if (s->separator != '\t')
            s->problem =
                end ? "text follows the closing quote; a quote inside quotes is written twice"
                    : "the opening quote is never closed";
    }
    s->at = start + strcspn(start, (char[]){s->separator, '\n', '\0'});
    return (field){start, s->at, false};
}

/* Moves to the next record that is not blank. */
static bool scan_record(scanner *s) {
    for (s->filled = 0; s->filled == 0 && *s->at;) {
        s->fields.count = 0;
        s->first_line = s->line;
        s->problem = NULL;
        s->stray_quote = 0;
        do {
            if (s->fields.count > 0) s->at++;
            field f = scan_field(s);
            trim(&f);
            PUSH(s->fields, f);
            if (f.end > f.start) s->filled = s->fields.count;
            if (s->fields.count > MOST_COLUMNS)
                s->problem = format("a row may have at most %d columns", MOST_COLUMNS);
        } while (!s->problem && *s->at == s->separator);
        s->at += strcspn(s->at, "\n");
        if (*s->at) s->at++, s->line++;
        if (s->problem) return true;
    }
    return s->filled > 0;
}

/* Ends the field with a NUL where it lies, so the scanner must have passed it. */
static char *cut_out(field f) {
    char *to = f.start;
    for (const char *from = f.start; from < f.end; from += f.is_quoted && *from == '"' ? 2 : 1)
        *to++ = *from;
    *to = '\0';
    return f.start;
}

/* ---- Finding the separator and the header */

enum { HEADER_WITHIN = 50, ROWS_TRIED = 20 };

/* A record that might be the header. Its merits count in this order. */
enum { HAS_WANTED, ROWS_FIT, HAS_WORDS, FITTING_ROWS, MERITS };
typedef struct candidate {
    scanner before;
    int64_t fields, filled;
    int64_t merits[MERITS];
} candidate;

static bool fits(int64_t fields, int64_t filled, int64_t columns) {
    return fields >= columns && filled <= columns;
}

static bool is_better(const candidate *a, const candidate *b, int merits) {
    for (int i = 0; i < merits; i++)
        if (a->merits[i] != b->merits[i]) return a->merits[i] > b->merits[i];
    return false;
}

static void weigh_names(const scanner *s, const char *const *wanted, int64_t count, candidate *c) {
    enum { LONGEST_NAME = 1000 };
    for (const field *f = s->fields.at; f < s->fields.at + s->filled; f++) {
        if (f->end == f->start || f->end - f->start > LONGEST_NAME) continue;
        char name[LONGEST_NAME + 1];
        memcpy(name, f->start, (size_t)(f->end - f->start));
        cut_out((field){name, name + (f->end - f->start), f->is_quoted});
        c->merits[HAS_WORDS] += !is_digit(*name) && !strchr("+-.", *name);
        for (int64_t i = 0; i < count; i++)
            c->merits[HAS_WANTED] += wanted[i] && same_name(name, wanted[i]);
    }
    c->merits[HAS_WANTED] = least(c->merits[HAS_WANTED], count);
}

static candidate best_header(char *text, char separator, const char *const *wanted, int64_t count) {
    candidate all[HEADER_WITHIN + ROWS_TRIED], best = {{text, separator, 1}};
    scanner s = best.before;
    int found = 0;
    for (; found < COUNT(all); found++) {
        candidate *c = &all[found];
        *c = (candidate){{s.at, separator, s.line}};
        if (!scan_record(&s)) break;
        c->fields = s.fields.count;
        c->filled = s.filled;
        if (found < HEADER_WITHIN && !s.problem) weigh_names(&s, wanted, count, c);
    }
    for (int i = 0; i < least(found, HEADER_WITHIN); i++) {
        int64_t tried = least(found - 1 - i, ROWS_TRIED), *merits = all[i].merits;
        for (int j = i + 1; j <= i + tried; j++)
            merits[FITTING_ROWS] += fits(all[j].fields, all[j].filled, all[i].filled);
        merits[ROWS_FIT] = 2 * merits[FITTING_ROWS] > tried;
        if (i == 0 || is_better(&all[i], &best, FITTING_ROWS)) best = all[i];
    }
    return best;
}

static scanner find_header(char *text, const char *const *wanted, int64_t count) {
    candidate best = best_header(text, ',', wanted, count);
    for (const char *separator = ";\t|"; *separator; separator++) {
        candidate other = best_header(text, *separator, wanted, count);
        if (is_better(&other, &best, MERITS)) best = other;
    }
    return best.before;
}

/* ---- Tables */

static bool is_sound(const table *t, const scanner *s) {
    return !s->problem || fail("%s, line %" PRId64 ", column %" PRId64 ": %s", t->path,
                               s->line - (s->at[-1] == '\n'), s->fields.count, s->problem);
}

static bool add_row(table *t, const scanner *s) {
    if (!is_sound(t, s)) return false;
    if (!fits(s->fields.count, s->filled, t->columns)) {
        bool is_long = s->filled > t->columns;
        return fail(
            "%s, line %" PRId64 ", column %" PRId64
            ": the row has %s, but the header on line %" PRId64 " has %" PRId64 "%s",
            t->path, s->first_line, least(s->fields.count, t->columns) + 1,
            counted(is_long ? s->filled : s->fields.count, "field"), t->header_line, t->columns,
            is_long ? format("; a field that holds %s needs quotes",
                             t->separator == '\t' ? "a tab" : format("\"%c\"", t->separator))
                    : "");
    }
    if (t->rows++ == MOST_ROWS)
        return fail("%s: has more than %d rows, which is the limit", t->path, MOST_ROWS);
    PUSH(t->lines, (int32_t)s->first_line);
    for (int64_t i = 0; i < t->columns; i++)
        PUSH(t->cells, (uint32_t)(cut_out(s->fields.at[i]) - t->text));
    return true;
}

/* Files that were joined each bring their header, perhaps after a byte-order mark. */
static bool repeats_header(const table *t, int64_t row) {
    for (int64_t i = 1; i < t->columns; i++)
        if (strcasecmp(table_cell(t, row, i), t->names[i]) != 0) return false;
    return t->columns > 1 && same_name(table_cell(t, row, 0), t->names[0]);
}

static void drop_repeated_headers(table *t) {
    incidents repeats = {0};
    for (int64_t row = 0; row < t->rows; row++)
        if (repeats_header(t, row)) incident(&repeats, row);
    for (int64_t row = 0; t->dialect.keeps_rows && row < t->rows; row++)
        if (repeats_header(t, row))
            for (int64_t i = 0; i < t->columns; i++)
                t->text[t->cells.at[row * t->columns + i]] = '\0';
    if (repeats.count == 0 || t->dialect.keeps_rows) return;
    table_warn(t, repeats, 0, "the row repeats the header, and is left out");
    int64_t kept = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        if (repeats_header(t, row)) continue;
        memmove(t->cells.at + kept * t->columns, t->cells.at + row * t->columns,
                (size_t)t->columns * sizeof *t->cells.at);
        t->lines.at[kept++] = t->lines.at[row];
    }
    t->rows = t->lines.count = kept;
    t->cells.count = kept * t->columns;
}

char **split_list(const char *list, int64_t *count) {
    scanner s = {format("%s", list), ','};
    *count = scan_record(&s) ? s.filled : 0;
    char **items = allocate(*count, sizeof *items);
    for (int64_t i = 0; i < *count; i++) items[i] = cut_out(s.fields.at[i]);
    return items;
}

static const char usually_missing[] =
    "NA,N/A,NaN,null,-,--,\u2013,\u2014,?,#N/A,#DIV/0!,#VALUE!,#NUM!,#REF!";

/* Takes over the text. */
static bool table_parse(const char *path, buffer text, const dialect *d, const char *const *wanted,
                        int64_t count, table *t) {
    scanner s = find_header(text.at, wanted, count);
    bool has_title = s.at > text.at;
    *t = (table){path, *d, s.separator, .text = text.at};
    t->missing.at = split_list(d->missing ? d->missing : usually_missing, &t->missing.count);
    if (!scan_record(&s)) return fail("%s: is empty", path);
    if (!is_sound(t, &s)) return false;
    t->header_line = s.first_line;
    t->columns = s.filled;
    t->names = allocate(t->columns, sizeof *t->names);
    for (int64_t i = 0; i < t->columns; i++) t->names[i] = cut_out(s.fields.at[i]);

    /* A wrong name is the likelier mistake, and would explain rows that do not fit. */
    for (int64_t i = 0, column; i < count; i++)
        if (wanted[i] && !d->may_lack_wanted && !table_column(t, wanted[i], &column)) return false;
    if (has_title)
        warn("%s: line %" PRId64 " is taken as the header, and what stands above it is left out",
             path, t->header_line);

    incidents blanks = {0}, strays = {0};
    int64_t stray_column = 0;
    for (int64_t expected = s.line; scan_record(&s); expected = s.line) {
        for (; d->keeps_rows && expected < s.first_line; expected++, t->rows++) {
            PUSH(t->lines, (int32_t)expected);
            for (int64_t i = 0; i < t->columns; i++) PUSH(t->cells, (uint32_t)text.count);
        }
        if (s.first_line > expected) incident(&blanks, t->rows);
        if (s.stray_quote && !strays.count) stray_column = s.stray_quote - 1;
        if (s.stray_quote) incident(&strays, t->rows);
        if (!add_row(t, &s)) return false;
    }
    table_warn(t, blanks, 0,
               t->columns == 1 ? "the empty line above it is left out; write NA for a missing value"
                               : "the empty row above it is left out");
    table_warn(t, strays, stray_column,
               "the quote is taken as text, since it would enclose a tab and the end of the row");
    drop_repeated_headers(t);
    return t->rows > 0 ||
           fail("%s: has no rows below the header on line %" PRId64, path, t->header_line);
}

bool table_read(const char *path, const dialect *d, const char *const *wanted, int64_t count,
                table *t) {
    buffer text;
    return source_read(path, d->named.encoding, d->trained.encoding, &text) &&
           table_parse(path, text, d, wanted, count, t);
}

static bool lacks_column(const table *t, const char *name) {
    enum { LISTED = 20 };
    buffer list = {0};
    for (int64_t i = 0; i < least(t->columns, LISTED); i++)
        append_format(&list, "%s%s", i ? ", " : "", quoted(t->names[i]));
    return misuse("%s, line %" PRId64 ": there is no column %s%s\nThe columns are %s%s", t->path,
                  t->header_line, quoted(name), suggestion("", name, t->names, t->columns), list.at,
                  t->columns > LISTED ? " and more" : "");
}

bool table_column(const table *t, const char *name, int64_t *column) {
    for (int exact = 1; exact >= 0; exact--) {
        *column = -1;
        for (int64_t i = 0; i < t->columns; i++) {
            if (exact ? strcmp(t->names[i], name) != 0 : !same_name(t->names[i], name)) continue;
            if (*column >= 0)
                return fail("%s, line %" PRId64 ": columns %" PRId64 " and %" PRId64
                            " are both called %s; rename one",
                            t->path, t->header_line, *column + 1, i + 1, quoted(name));
            *column = i;
        }
        if (*column >= 0) return true;
    }
    return lacks_column(t, name);
}

bool table_is_missing(const table *t, const char *cell) {
    if (!t->dialect.missing && is_digit(*cell)) return false;
    for (int64_t i = 0; i < t->missing.count; i++)
        if (strcasecmp(cell, t->missing.at[i]) == 0) return true;
    return !*cell;
}

char *table_place(const table *t, int64_t row, int64_t column) {
    return format("%s, line %" PRId32 ", column %" PRId64 " (%s)", t->path, t->lines.at[row],
                  column + 1, quoted(t->names[column]));
}

void table_warn(const table *t, incidents i, int64_t column, const char *what) {
    if (i.count == 0) return;
    warn("%s: %s%s", table_place(t, i.first_row, column), what,
         i.count > 1 ? format(" (and likewise in %s)", counted(i.count - 1, "more row")) : "");
}

bool table_has_name(const table *t, int64_t column) { return *t->names[column]; }

bool table_is_blank(const table *t, int64_t row) {
    for (int64_t i = 0; i < t->columns; i++)
        if (*table_cell(t, row, i)) return false;
    return true;
}

void table_drop_totals(table *t) { (void)t; }
