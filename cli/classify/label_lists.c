/* A mark in a label may separate two labels ("billing, urgent") or belong to one ("Food, drink").
   The whole column decides: labels that are independent of each other turn up alone and in changing
   company, while the parts of a name, or the steps of a path, always follow the same words.

   Cells are split at a line break, a bar, a semicolon or a comma, also in their East Asian forms,
   if the parts recur alone or in other positions. They are split at a slash, a plus sign or a space
   only if, in addition, most parts are whole labels in other rows. A space must also occur in four
   or more different labels. So "Cars|Tyres" and "2,5" usually stay whole, and commas never split a
   column that has a number such as 1,000. --label-separator takes any text, such as " and ".

   Lists in brackets are read as Python, NumPy, JSON or PostgreSQL print them. A list of 0 and 1
   marks the labels 1, 2 and so on. */
#include "classify/label_lists.h"

#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

char *label_key(const char *label) {
    char *key = folded(label), *point = key + (*key == '-');
    point += strspn(point, "0123456789");
    if (point > key && (*point == '.' || *point == ',') && strcmp(point + 1, "0") == 0)
        *point = '\0';
    return key;
}

/* ---- Splitting */

static int64_t add_part(const char *start, const char *end, buffer *parts) {
    while (start < end && is_space((uint8_t)*start & 0x80 ? 0 : *start)) start++;
    while (start < end && is_space((uint8_t)end[-1] & 0x80 ? 0 : end[-1])) end--;
    bool is_empty_item = end - start == sizeof EMPTY_ITEM - 1 &&
                         memcmp(start, EMPTY_ITEM, sizeof EMPTY_ITEM - 1) == 0;
    if (start == end || is_empty_item) return 0;
    append(parts, start, end - start);
    parts->count++;
    return 1;
}

/* The length of the separator that the text begins with, or 0. */
static size_t separator_at(const list_form *form, const char *text) {
    for (int64_t i = 0; i < form->separators.count; i++)
        if (strncmp(text, form->separators.at[i], strlen(form->separators.at[i])) == 0)
            return strlen(form->separators.at[i]);
    return 0;
}

static int64_t split_plain(const list_form *form, const char *cell, buffer *parts) {
    int64_t count = 0;
    for (const char *start = cell, *at = cell;;) {
        size_t length = separator_at(form, at);
        if (length || !*at) count += add_part(start, at, parts);
        if (!*at) return count;
        at += length ? length : 1;
        if (length) start = at;
    }
}

/* Reads a string in quotes, as Python or JSON writes it, and returns its end. Returns NULL if the
   quote is not closed. */
static const char *take_quoted(const char *at, const char *end, buffer *item) {
    for (char quote = *at++; at < end; at++) {
        if (*at == quote) return at + 1;
        char *digits = at[0] == '\\' && at[1] == 'u' ? format("%.4s", at + 2) : NULL;
        int32_t code = digits && strspn(digits, "0123456789abcdefABCDEF") == 4
                           ? (int32_t)strtol(digits, NULL, 16)
                           : 0;
        release(digits);
        if (code >= ' ' && (code < 0xd800 || code > 0xdfff)) {
            append_character(item, code);
            at += 5;
        } else {
            at += at[0] == '\\' && at + 1 < end && strchr("\\'\"/", at[1]);
            append(item, at, 1);
        }
    }
    return NULL;
}

/* Takes a list as Python, NumPy, JSON or PostgreSQL prints it. Returns -1 for any other cell. */
static int64_t split_bracketed(const char *cell, buffer *parts) {
    static const char pairs[] = "[](){}";
    const char *pair = *cell && strchr("[({", *cell) ? strchr(pairs, *cell) : NULL;
    const char *end = pair ? strchr(cell + 1, '\0') - 1 : NULL;
    if (!pair || end == cell || *end != pair[1]) return -1;
    if (*cell == '(' && !strchr("'\")", cell[1])) return -1; /* a name such as "(Food, drink)" */
    bool has_only_numbers = cell + 1 + strspn(cell + 1, "0123456789. \n") == end;
    int64_t count = 0;
    buffer item = {0};
    for (const char *at = cell + 1; at && (at += strspn(at, ", \n")) < end;) {
        item.count = 0;
        append(&item, "", 0);
        if (*at == '\'' || *at == '"') {
            at = take_quoted(at, end, &item);
        } else {
            size_t size =
                strcspn(at, (char[]){pair[0], pair[1], has_only_numbers ? ' ' : ',', '\0'});
            append(&item, at, (int64_t)size);
            at = size ? at + size : NULL;
        }
        count = at ? count + add_part(item.at, item.at + item.count, parts) : -1;
    }
    release(item.at);
    return count;
}

/* 0 or 1 for a part that is that number, and otherwise -1. */
static int bit_of(const char *part) {
    bool is_bit = (*part == '0' || *part == '1') &&
                  (!part[1] || strcmp(part + 1, ".") == 0 || strcmp(part + 1, ".0") == 0);
    return is_bit ? *part - '0' : -1;
}

static int64_t positions_of_ones(buffer *parts) {
    buffer bits = *parts;
    *parts = (buffer){0};
    append(parts, "", 0);
    int64_t position = 0, count = 0;
    FOR_EACH_PART (bit, bits) {
        position++;
        if (bit_of(bit) == 0) continue;
        append_format(parts, "%" PRId64, position);
        parts->count++;
        count++;
    }
    release(bits.at);
    return count;
}

int64_t lists_split(const list_form *form, const char *cell, buffer *parts) {
    parts->count = 0;
    append(parts, "", 0);
    int64_t count = split_bracketed(cell, parts);
    if (count < 0) {
        parts->count = 0;
        count = split_plain(form, cell, parts);
    }
    return form->is_positional ? positions_of_ones(parts) : count;
}

/* ---- Recognising */

/* The different texts in some cells, each with how often it occurs and where it first does. */
typedef struct census {
    names texts;
    LIST(incidents) uses;
} census;

static void count_text(census *c, const char *text, incidents more) {
    int32_t number = names_add(&c->texts, text);
    if (number == c->uses.count) PUSH(c->uses, (incidents){0, more.first_row});
    c->uses.at[number].count += more.count;
}

static census parts_of(const census *cells, const list_form *form) {
    census all = {0};
    buffer parts = {0};
    for (int64_t i = 0; i < cells->texts.count; i++) {
        lists_split(form, cells->texts.at[i], &parts);
        FOR_EACH_PART (part, parts) count_text(&all, part, cells->uses.at[i]);
    }
    return all;
}

/* Where a part has been seen. */
typedef struct company {
    int32_t before; /* the part that it first followed, or -1 if it led */
    int64_t position, texts;
    bool stands_alone, follows_others, moves;
} company;

/* What speaks for a separator. The counts are over the rows that have it. */
typedef struct evidence {
    incidents rows;
    int64_t parts, alone;    /* all their parts, and those that are a whole label elsewhere */
    int64_t followers, free; /* the parts after the first, and those also seen in other company */
    bool recurs;             /* some part is in two different labels */
    int64_t combinations;    /* the different labels that have it */
    bool has_loose_part; /* one of their parts stands alone elsewhere, or changes its position */
    bool has_thousands;  /* some label has a number such as 1,000 */
    bool is_decimal;     /* the labels are ratings such as 2,5 */
} evidence;

static int32_t number_part(names *keys, const char *part) {
    char *key = label_key(part);
    int32_t number = names_add(keys, key);
    release(key);
    return number;
}

static bool has_thousands(const char *label) {
    for (const char *at = label; (at = strchr(at, ',')); at++)
        if (at > label && is_digit(at[-1]) && strspn(at + 1, "0123456789") == 3) return true;
    return false;
}

static evidence weigh(const census *labels, const char *separator) {
    const list_form form = {{&separator, 1}};
    evidence e = {.is_decimal = *separator == ','};
    names keys = {0};
    LIST(company) seen = {0};
    RESERVE(seen, labels->texts.count);
    buffer parts = {0};
    for (int64_t i = 0; i < labels->texts.count; i++) {
        parts.count = 0;
        append(&parts, "", 0);
        int64_t count = split_plain(&form, labels->texts.at[i], &parts), position = 0;
        e.has_thousands |= *separator == ',' && has_thousands(labels->texts.at[i]);
        int32_t before = -1;
        FOR_EACH_PART (part, parts) {
            int32_t number = number_part(&keys, part);
            if (number == seen.count) PUSH(seen, (company){before, position});
            company *c = &seen.at[number];
            c->stands_alone |= count == 1;
            c->follows_others |= c->before != before;
            c->moves |= c->position != position;
            e.recurs |= ++c->texts > 1;
            e.is_decimal &= position == 0 ? !part[strspn(part, "-0123456789")]
                                          : position == 1 && strchr("05", *part) && !part[1];
            before = number;
            position++;
        }
    }
    for (int64_t i = 0; i < labels->texts.count; i++) {
        parts.count = 0;
        if (split_plain(&form, labels->texts.at[i], &parts) < 2) continue;
        incidents uses = labels->uses.at[i];
        if (!e.rows.count) e.rows.first_row = uses.first_row;
        e.rows.count += uses.count;
        e.combinations++;
        FOR_EACH_PART (part, parts) {
            const company *c = &seen.at[number_part(&keys, part)];
            e.has_loose_part |= c->stands_alone || c->moves;
            e.parts += uses.count;
            e.alone += c->stands_alone ? uses.count : 0;
            e.followers += part > parts.at ? uses.count : 0;
            e.free += part > parts.at && c->follows_others ? uses.count : 0;
        }
    }
    return e;
}

typedef struct mark {
    const char *text, *name;
    bool is_common_in_names;
} mark;

/* The likelier a mark is to belong to a name, the later it is tried. So the comma stays where it is
   in "Food, drink|Travel". */
static const mark marks[] = {
    {"\n", "a line break"},
    {"|", "|"},
    {";", ";"},
    {",", ","},
    {"\uff1b", "\uff1b"},
    {"\uff0c", "\uff0c"},
    {"\u3001", "\u3001"},
    {"/", "/", true},
    {"+", "+", true},
    {" ", "a space", true},
};

static bool separates(const mark *m, evidence e) {
    enum { MANY_COMBINATIONS = 4 };
    if (!e.has_loose_part || e.is_decimal || e.has_thousands) return false;
    /* "Sales Manager" is one label, even beside "Sales" and "Manager". */
    if (*m->text == ' ' && e.combinations < MANY_COMBINATIONS) return false;
    /* In "very good" and "very bad", no more than half of the words are labels by themselves. */
    return 2 * e.free >= e.followers && (!m->is_common_in_names || 2 * e.alone > e.parts);
}

static void tell_of(const table *t, int64_t column, const mark *m, evidence e, bool splits) {
    const char *place = table_place(t, e.rows.first_row, column),
               *cell = quoted(table_cell(t, e.rows.first_row, column));
    if (splits) {
        warn("%s: %s is taken as several labels, with %s between them, and each is predicted by "
             "itself; --label-separator '' would make one class of it",
             place, cell, m->name[1] == ' ' ? m->name : quoted(m->name));
    } else if (!m->is_common_in_names && !e.is_decimal) {
        (e.recurs ? warn : note)(
            "%s: %s is not split at %s, since its parts do not combine freely with others; if they "
            "are separate labels, pass --label-separator %s",
            place, cell, m->name[1] == ' ' ? m->name : quoted(m->name),
            *m->text == '\n' ? "$'\\n'" : format("'%s'", m->text));
    }
}

/* What the cells look like when they are split as the form says. */
typedef struct outline {
    incidents several; /* the cells with more than one label */
    bool is_positional;
} outline;

static outline outline_of(const census *cells, const list_form *form) {
    outline o = {.is_positional = true};
    buffer parts = {0};
    for (int64_t i = 0, first_count = 0; i < cells->texts.count; i++) {
        int64_t count = lists_split(form, cells->texts.at[i], &parts);
        if (i == 0) first_count = count;
        if (count > 1) incident(&o.several, cells->uses.at[i].first_row);
        o.is_positional &= count > 1 && count == first_count;
        FOR_EACH_PART (part, parts) o.is_positional &= bit_of(part) >= 0;
    }
    return o;
}

/* The cells that show a column to hold lists, though none has two labels: an empty list, or one
   such as ['a']. Names such as [deleted] do not. */
static incidents short_lists(const census *cells, bool are_lists) {
    incidents found = {0};
    buffer parts = {0};
    for (int64_t i = 0; i < cells->texts.count; i++) {
        const char *cell = cells->texts.at[i];
        int64_t count = are_lists ? strcmp(cell, EMPTY_ITEM) != 0 : split_bracketed(cell, &parts);
        if (count < 0) return (incidents){0};
        if (count == 0 || (!are_lists && strchr("'\"", cell[1])))
            incident(&found, cells->uses.at[i].first_row);
    }
    return found;
}

static bool any_has(const census *labels, const char *text) {
    for (int64_t i = 0; i < labels->texts.count; i++)
        if (strstr(labels->texts.at[i], text)) return true;
    return false;
}

static void find_separators(const table *t, int64_t column, census labels, list_form *form) {
    for (const mark *m = marks; m < marks + COUNT(marks); m++) {
        evidence e = any_has(&labels, m->text) ? weigh(&labels, m->text) : (evidence){0};
        if (!e.rows.count) continue;
        const char *separator = m->text;
        const list_form alone = {{&separator, 1}};
        bool splits = separates(m, e) || outline_of(&labels, &alone).is_positional;
        tell_of(t, column, m, e, splits);
        if (!splits) continue;
        PUSH(form->separators, separator);
        labels = parts_of(&labels, &alone);
    }
}

bool lists_recognise(const table *t, int64_t column, const char *named, list_form *form) {
    *form = (list_form){0};
    if (named && !*named) return false;
    census cells = {0};
    for (int64_t row = 0; row < t->rows; row++)
        if (!table_is_missing(t, table_cell(t, row, column)))
            count_text(&cells, table_cell(t, row, column), (incidents){1, row});
    if (named) PUSH(form->separators, named);
    if (table_has_lists(t, column)) PUSH(form->separators, "\n");

    /* A file that has lists of its own leaves nothing to guess. */
    incidents listed = outline_of(&cells, form).several;
    if (!listed.count) listed = short_lists(&cells, table_has_lists(t, column));
    if (listed.count && !named)
        note("%s: the row has a list of labels, so each label is predicted by itself",
             table_place(t, listed.first_row, column));
    if (!listed.count && !named) {
        form->separators.count = 0;
        find_separators(t, column, cells, form);
    }
    if (!listed.count && !form->separators.count) return false;
    outline split = outline_of(&cells, form);
    form->is_positional = split.is_positional && split.several.count;
    if (form->is_positional)
        note("%s: the zeros and ones stand for the labels 1, 2 and so on, by their positions",
             table_place(t, split.several.first_row, column));
    return true;
}
