/* Scans delimited text as RFC 4180 says, with any separator and with spaces around quotes. Two
   stray quotes make one valid field of all the rows between them, so every field of several lines
   is looked at. */
#include "read/records.h"

#include <string.h>

#include "base/unicode.h"

static const char *closing_quote(const char *at) {
    while ((at = strchr(at, '"')) && at[1] == '"') at += 2;
    return at;
}

/* If the quotes are stray, the field holds the end of one row, perhaps whole rows, and the start of
   another, with as many separators as come before this column. A comma before a space is prose,
   unless the file `is_spaced` like that. */
static quote_doubt doubt_about(const char *start, const char *end, char separator, int64_t column,
                               bool is_spaced) {
    if (!memchr(start, '\n', (size_t)(end - start))) return NO_DOUBT;
    int64_t lines = 0, split_lines = 0, in_line = 0;
    for (const char *at = start; at < end; at++) {
        in_line += *at == separator && (at[1] != ' ' || is_spaced || separator != ',');
        if (*at != '\n') continue;
        lines += at == start || at[-1] != '\n';
        split_lines += in_line > 0;
        in_line = 0;
    }
    if (split_lines == 0 && in_line == 0) return NO_DOUBT;
    /* In the last column, the rest of the first row has no separator. */
    int64_t whole_lines = lines - (column > 0);
    bool are_rows = in_line == column && 2 * split_lines >= whole_lines;
    /* Text hardly ever has tabs, and tab-separated files are often written without any quoting. */
    if (separator == '\t' && (are_rows || split_lines > 0)) return TAKEN_AS_TEXT;
    return are_rows ? JOINS_ROWS : MAY_JOIN_ROWS;
}

static field scan_field(scanner *s) {
    const char *start = s->at + strspn(s->at, " ");
    if (*start == '"') {
        const char *end = closing_quote(start + 1);
        const char *after = end ? end + 1 + strspn(end + 1, " ") : NULL;
        bool is_closed = after && (*after == s->separator || *after == '\n' || !*after);
        bool is_spaced = start > s->at || (is_closed && *after == s->separator && after[1] == ' ');
        quote_doubt doubt =
            is_closed ? doubt_about(start + 1, end, s->separator, s->fields.count, is_spaced)
                      : NO_DOUBT;
        if (doubt > s->doubt) s->doubt = doubt, s->doubtful_column = s->fields.count;
        if (is_closed && doubt != TAKEN_AS_TEXT) {
            for (const char *c = start; c < end; c++) s->line += *c == '\n';
            s->at = after;
            return (field){start + 1, end, true};
        }
        if (s->separator != '\t')
            s->problem =
                end ? "text follows the closing quote; a quote inside quotes is written twice"
                    : "the opening quote is never closed";
    }
    s->at = start + strcspn(start, (char[]){s->separator, '\n', '\0'});
    return (field){start, s->at, false};
}

bool scan_record(scanner *s) {
    for (s->blanks_above = 0; *s->at; s->blanks_above++) {
        bool is_blank = true;
        s->fields.count = 0;
        s->first_line = s->line;
        s->problem = NULL;
        s->doubt = NO_DOUBT;
        do {
            if (s->fields.count > 0) s->at++;
            field f = scan_field(s);
            trim_spaces(&f.start, &f.end);
            PUSH(s->fields, f);
            is_blank = is_blank && f.end == f.start;
            if (s->fields.count > MOST_COLUMNS)
                s->problem = format("a row may have at most %d columns", MOST_COLUMNS);
        } while (!s->problem && *s->at == s->separator);
        s->at += strcspn(s->at, "\n");
        if (*s->at) s->at++, s->line++;
        if (s->problem || !is_blank) return true;
    }
    return false;
}

void undouble_quotes(char *text) {
    char *to = strchr(text, '"');
    if (!to) return;
    for (const char *from = to; *from; from += *from == '"' && from[1] ? 2 : 1) *to++ = *from;
    *to = '\0';
}

char **split_list(const char *list, int64_t *count) {
    scanner s = {list, ','};
    *count = scan_record(&s) ? s.fields.count : 0;
    while (*count && s.fields.at[*count - 1].start == s.fields.at[*count - 1].end) --*count;
    char **items = allocate(*count, sizeof *items);
    for (int64_t i = 0; i < *count; i++) {
        field f = s.fields.at[i];
        items[i] = format("%.*s", (int)(f.end - f.start), f.start);
        if (f.is_quoted) undouble_quotes(items[i]);
    }
    return items;
}
