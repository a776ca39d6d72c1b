/* Prose has commas too, but not in every line, and with a space after them. In doubt the file is a
   table, since a wrong column then gets a message that lists the right ones. A file also counts as
   a table if it has quoted cells, or if it is named .csv or .tsv and --header no is not given. In
   plain lines, fastText's labels are ignored. */
#include "read/plain_lines.h"

#include <string.h>
#include <strings.h>

#include "base/unicode.h"
#include "read/records.h"
#include "read/table_header.h"

static bool has_wanted_field(const char *line, const wanted_columns *wanted) {
    bool found = false;
    for (const char *at = line; !found && *at && *at != '\n';) {
        size_t size = strcspn(at, ",;|\t\"\n");
        char *cell = format("%.*s", (int)size, at);
        for (int64_t i = 0; i < wanted->count; i++)
            found |= !column_number(wanted->at[i]) && same_name(cell, wanted->at[i]);
        release(cell);
        at += size + (at[size] && at[size] != '\n');
    }
    return found;
}

typedef struct line_kind {
    bool has_mark, has_fields, has_quoted_field, is_prose;
} line_kind;

static line_kind kind_of_line(const char *at) {
    line_kind k = {0};
    for (; *at && *at != '\n'; at++) {
        bool separates = *at == '\t' || (strchr(",;|", *at) && at[1] != ' ');
        k.has_mark |= strchr(",;|\t", *at) != NULL;
        k.has_fields |= separates;
        k.has_quoted_field |= separates && at[1] == '"' && !strchr(" \n", at[2]);
        k.is_prose |= *at == ' ' || (uint8_t)*at >= 0x80;
    }
    return k;
}

/* Whether the line begins a row of one cell, in quotes that only CSV would need. */
static bool is_quoted_cell(const char *line) {
    scanner s = {line, ','};
    bool is_cell = *line == '"' && scan_record(&s) && !s.problem && s.fields.count == 1 &&
                   s.fields.at->start + strcspn(s.fields.at->start, ",\n") < s.fields.at->end;
    release(s.fields.at);
    return is_cell;
}

/* Any first line of such a file may be a heading, even a whole question. */
static bool is_named_like_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv", ".csv.gz", ".tsv.gz"};
    for (int i = 0; i < COUNT(endings); i++)
        if (strlen(path) > strlen(endings[i]) &&
            strcasecmp(path + strlen(path) - strlen(endings[i]), endings[i]) == 0)
            return true;
    return false;
}

bool is_plain_lines(const table *t, const char *text, const wanted_columns *wanted) {
    if (is_named_like_table(t->path) && t->dialect.named.header != HEADER_NO) return false;
    for (int64_t i = 0; i < wanted->count; i++)
        if (column_number(wanted->at[i]) > 1) return false;
    text += strspn(text, " \n");
    line_kind first = kind_of_line(text);
    int lines = 0, with_marks = 0, with_fields = 0;
    bool follows_header = false;
    for (const char *at = text; lines < HEADER_WITHIN && *(at += strspn(at, " \n")); lines++) {
        line_kind k = kind_of_line(at);
        if ((follows_header && k.has_fields) || (first.has_fields && k.has_quoted_field) ||
            is_quoted_cell(at))
            return false;
        follows_header = k.has_fields && has_wanted_field(at, wanted);
        with_marks += k.has_mark;
        with_fields += k.has_fields;
        at += strcspn(at, "\n");
    }
    if (has_wanted_field(text, wanted) &&
        (!first.has_mark || first.has_fields || 2 * with_marks > lines))
        return false;
    /* One plain word at the top may be the heading of a column that has another name. */
    bool has_heading = !first.is_prose && lines > 1 && wants_names(wanted);
    return 2 * with_fields <= lines && !has_heading;
}
