/* Prose has commas too, but not in every line, and with a space after them. In doubt the file is a
   table, since a wrong column then gets a message that lists the right ones. */
#include "read/plain_lines.h"

#include <string.h>

#include "base/unicode.h"
#include "read/table_header.h"

static bool has_wanted_field(const char *line, const wanted_columns *wanted) {
    bool found = false;
    for (const char *at = line; !found && *at && *at != '\n';) {
        size_t size = strcspn(at, ",;|\t\"\n");
        char *field = format("%.*s", (int)size, at);
        for (int64_t i = 0; i < wanted->count; i++)
            found |= !column_number(wanted->at[i]) && same_name(field, wanted->at[i]);
        release(field);
        at += size + (at[size] && at[size] != '\n');
    }
    return found;
}

typedef struct line_kind {
    bool has_fields, has_quoted_field, is_prose;
} line_kind;

static line_kind kind_of_line(const char *at) {
    line_kind k = {0};
    for (; *at && *at != '\n'; at++) {
        bool separates = *at == '\t' || (strchr(",;|", *at) && at[1] != ' ');
        k.has_fields |= separates;
        k.has_quoted_field |= separates && at[1] == '"' && !strchr(" \n", at[2]);
        k.is_prose |= *at == ' ' || (uint8_t)*at >= 0x80;
    }
    return k;
}

bool is_plain_lines(const char *text, const wanted_columns *wanted) {
    int lines = 0, with_fields = 0;
    line_kind first = {0};
    for (const char *at = text; lines < HEADER_WITHIN && *(at += strspn(at, " \n")); lines++) {
        line_kind k = kind_of_line(at);
        if (lines == 0) first = k;
        if (has_wanted_field(at, wanted) || (first.has_fields && k.has_quoted_field)) return false;
        with_fields += k.has_fields;
        at += strcspn(at, "\n");
    }
    /* One plain word at the top may be the heading of a column that has another name. */
    bool has_heading = !first.is_prose && lines > 1 && wants_names(wanted);
    return 2 * with_fields <= lines && !has_heading;
}
