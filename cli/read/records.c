/* Scans delimited text as RFC 4180 says, with any separator and with spaces around quotes. Two
   stray quotes make one valid field of all the rows between them, so every field of several lines
   is looked at. If its lines look like whole rows, there is a warning. Tab-separated files need no
   quoting, so there such quotes are usually read as text. */
#include "read/records.h"

#include <string.h>

#include "base/unicode.h"

static const char *closing_quote(const char *at) {
    while ((at = strchr(at, '"')) && at[1] == '"') at += 2;
    return at;
}

/* Counts those up to `end` or the end of the line. A comma before a line break is prose, and so is
   one before a space, unless the file `is_spaced` like that. */
static int64_t count_separators(const char *at, const char *end, char separator, bool is_spaced) {
    int64_t count = 0;
    for (; at != end && *at && *at != '\n'; at++)
        count += *at == separator && (*at != ',' || !strchr(is_spaced ? "\n" : " \n", at[1]));
    return count;
}

/* If the quotes are stray, the field holds the end of one row, perhaps whole rows, and the start of
   another, and all those rows are equally wide. */
static quote_doubt doubt_about(const scanner *s, const char *start, const char *end,
                               bool is_spaced) {
    const char *line = memchr(start, '\n', (size_t)(end - start)), *next;
    if (!line || !memchr(start, s->separator, (size_t)(end - start))) return NO_DOUBT;
    int64_t width = s->fields.count + count_separators(start, end, s->separator, is_spaced);
    int64_t lead = 0; /* of the whole lines with that width over the others */
    for (line++; (next = memchr(line, '\n', (size_t)(end - line))); line = next + 1)
        if (next > line)
            lead += count_separators(line, end, s->separator, is_spaced) == width ? 1 : -1;
    if (width == 0 || lead < 0 || count_separators(line, NULL, s->separator, is_spaced) != width)
        return MAY_JOIN_ROWS;
    /* Tab-separated files are often written without any quoting. */
    return s->separator == '\t' && !s->obeys_quotes ? TAKEN_AS_TEXT : JOINS_ROWS;
}

static field scan_field(scanner *s) {
    const char *start = s->at + strspn(s->at, " ");
    bool is_spaced = s->spaced_lead > 0 || start > s->at;
    if (s->fields.count > 0) s->spaced_lead += start > s->at ? 1 : -1;
    if (*start == '"') {
        const char *end = closing_quote(start + 1);
        const char *after = end ? end + 1 + strspn(end + 1, " ") : NULL;
        bool is_closed = after && (*after == s->separator || *after == '\n' || !*after);
        is_spaced |= is_closed && *after == s->separator && after[1] == ' ';
        quote_doubt doubt = is_closed ? doubt_about(s, start + 1, end, is_spaced) : NO_DOUBT;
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
