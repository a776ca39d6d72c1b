/* Gives cJSON one object at a time, so that only the table grows with the file. cJSON keeps a
   number as a double, which would round a long identifier, so each object is first searched for the
   spellings of its numbers.

   Keys may be missing or in any order, and one object that holds a whole table is refused. Null and
   Python's NaN are missing values, and half of a surrogate pair becomes U+FFFD. An array of scalars
   is a list, such as several labels or a sentence's words. Any other array is kept as its JSON
   text. */
#include "read/json_rows.h"

#include <cJSON.h>
#include <string.h>

#include "base/message.h"
#include "base/string_set.h"
#include "base/unicode.h"
#include "read/grid.h"

static const char spaces[] = " \t\n";

/* Passes over spaces, and over the comments and Markdown's fences that people put between rows. */
static const char *after_gap(const char *at) {
    while (*(at += strspn(at, spaces)) == '#' || strncmp(at, "//", 2) == 0 ||
           strncmp(at, "```", 3) == 0)
        at += strcspn(at, "\n");
    return at;
}

bool is_json(const char *text) {
    text = after_gap(text);
    if (*text != '{' && *text != '[') return false;
    char next = text[1 + strspn(text + 1, spaces)];
    return next && strchr(*text == '{' ? "\"}" : "{]", next);
}

typedef struct reader {
    table *table;
    const char *at;
    int64_t line; /* of `at` */
    names keys;
    LIST(int64_t) last_rows; /* for each key, the latest row that has it */

    /* The latest object. */
    buffer json, path, items;
    LIST(const char *) numbers; /* where each begins in the file */
    int64_t numbers_taken;
} reader;

/* ---- One object */

static const char number_signs[] = "0123456789+-.eE";

/* Whether the text begins with the escape of a surrogate whose second digit is one of these. */
static bool is_surrogate(const char *at, const char *digits) {
    return at[0] == '\\' && at[1] == 'u' && (at[2] == 'd' || at[2] == 'D') &&
           strspn(at + 3, digits) > 0 && strspn(at + 3, "0123456789abcdefABCDEF") >= 3;
}

/* A NUL would end cJSON's string, so a space stands in for it. cJSON also refuses half of a
   surrogate pair, which is left where a text was cut inside an emoji. */
static void copy_escape(reader *r) {
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    bool is_pair = is_surrogate(r->at, high) && is_surrogate(r->at + 6, low);
    bool is_half = !is_pair && (is_surrogate(r->at, high) || is_surrogate(r->at, low));
    const char *other = is_half ? "\\ufffd" : strncmp(r->at, "\\u0000", 6) == 0 ? "\\u0020" : NULL;
    int64_t size = is_pair ? 12 : other ? 6 : 2;
    append(&r->json, other ? other : r->at, size);
    r->at += size;
}

/* Gives whether the string is closed on its line. */
static bool copy_string(reader *r) {
    append(&r->json, r->at++, 1);
    for (;;) {
        size_t size = strcspn(r->at, "\"\\\n");
        append(&r->json, r->at, (int64_t)size);
        r->at += size;
        if (*r->at != '\\' || !r->at[1] || r->at[1] == '\n') break;
        copy_escape(r);
    }
    if (*r->at != '"') return false;
    append(&r->json, r->at++, 1);
    return true;
}

/* Python writes these, though JSON has no such values. */
static bool copy_non_number(reader *r) {
    static const char *const words[][2] = {
        {"NaN", "null"}, {"Infinity", "\"Infinity\""}, {"-Infinity", "\"-Infinity\""}};
    for (int i = 0; i < COUNT(words); i++) {
        if (strncmp(r->at, words[i][0], strlen(words[i][0])) != 0) continue;
        append(&r->json, words[i][1], (int64_t)strlen(words[i][1]));
        r->at += strlen(words[i][0]);
        return true;
    }
    return false;
}

/* Copies the text up to the brace that closes the object, or up to what shows that none will. */
static void copy_object(reader *r) {
    r->json.count = r->numbers.count = r->numbers_taken = 0;
    int64_t depth = 0;
    do {
        char c = *r->at;
        if (c == '"') {
            if (!copy_string(r)) return; /* cJSON would let it run on, and so see other numbers */
        } else if ((c == 'N' || c == 'I' || c == '-') && copy_non_number(r)) {
            continue;
        } else if (is_digit(c) || c == '-') {
            /* Only the spelling is used, and cJSON reads no more than 63 characters of one. */
            PUSH(r->numbers, r->at);
            r->at += strspn(r->at, number_signs);
            append(&r->json, "0 ", 2);
        } else {
            depth += (c == '{' || c == '[') - (c == '}' || c == ']');
            r->line += c == '\n';
            append(&r->json, r->at++, 1);
        }
    } while (depth > 0 && depth <= CJSON_NESTING_LIMIT && *r->at);
}

/* cJSON visits the numbers in the order of the text. Each becomes raw JSON with its own spelling.
 */
static void spell_numbers(reader *r, cJSON *item) {
    for (; item; item = item->next) {
        spell_numbers(r, item->child);
        if (!cJSON_IsNumber(item)) continue;
        const char *number = r->numbers.at[r->numbers_taken++];
        size_t size = strspn(number, number_signs);
        item->type = cJSON_Raw;
        if (!(item->valuestring = cJSON_malloc(size + 1))) out_of_memory();
        memcpy(item->valuestring, number, size);
        item->valuestring[size] = '\0';
    }
}

/* ---- Cells */

static const char *scalar_text(const cJSON *item) {
    return item->valuestring     ? item->valuestring
           : cJSON_IsTrue(item)  ? "true"
           : cJSON_IsFalse(item) ? "false"
           : cJSON_IsNull(item)  ? ""
                                 : NULL;
}

/* The items go on lines of their own. An array that holds more than scalars stays JSON. */
static uint32_t store_array(reader *r, const cJSON *array, int64_t column) {
    r->items.count = 0;
    append(&r->items, "", 0);
    for (const cJSON *item = array->child; item; item = item->next) {
        const char *text = scalar_text(item);
        if (!text) {
            char *json = cJSON_PrintUnformatted(array);
            if (!json) out_of_memory();
            uint32_t entry = grid_store_raw(r->table, json);
            cJSON_free(json);
            return entry;
        }
        const char *end = text + strlen(text);
        trim_spaces(&text, &end);
        if (r->items.count) append(&r->items, "\n", 1);
        if (text == end) append_format(&r->items, EMPTY_ITEM);
        for (; text < end; text++)
            append(&r->items, *text == '\n' || *text == '\r' ? " " : text, 1);
    }
    grid_mark_lists(r->table, column);
    return grid_store_raw(r->table, r->items.count ? r->items.at : EMPTY_ITEM);
}

static bool add_cell(reader *r, const cJSON *item) {
    table *t = r->table;
    int64_t row = t->rows - 1, column = names_add(&r->keys, r->path.at);
    if (column == MOST_COLUMNS)
        return fail("%s, line %" PRId32 ": the objects have more than %d different keys, which is "
                    "the limit",
                    t->path, t->lines.at[row], MOST_COLUMNS);
    if (column == r->last_rows.count) PUSH(r->last_rows, -1);
    if (r->last_rows.at[column] == row)
        return fail("%s, line %" PRId32 ": the object has the key %s twice", t->path,
                    t->lines.at[row], quoted(r->path.at));
    r->last_rows.at[column] = row;
    uint32_t entry =
        cJSON_IsArray(item) ? store_array(r, item, column) : grid_store_raw(t, scalar_text(item));
    return grid_set(t, row, column, entry | (cJSON_IsRaw(item) ? EXACT_CELL : 0));
}

/* The members of an object inside another get names such as "user.name". */
static bool add_members(reader *r, const cJSON *object) {
    enum { LONGEST_NAME = 1000 };
    int64_t start = r->path.count;
    for (const cJSON *item = object->child; item; item = item->next) {
        r->path.count = start;
        append_composed(&r->path, item->string, (int64_t)strlen(item->string));
        if (r->path.count > LONGEST_NAME)
            return fail("%s, line %" PRId32
                        ": the key %s has more than %d bytes, which is the limit",
                        r->table->path, r->table->lines.at[r->table->rows - 1], quoted(r->path.at),
                        LONGEST_NAME);
        if (cJSON_IsObject(item)) append(&r->path, ".", 1);
        if (!(cJSON_IsObject(item) ? add_members(r, item) : add_cell(r, item))) return false;
    }
    return true;
}

/* ---- Rows */

static bool have_same_keys(const cJSON *a, const cJSON *b) {
    if (a->type != b->type) return false;
    for (a = a->child, b = b->child; a && b; a = a->next, b = b->next)
        if (a->string && strcmp(a->string, b->string) != 0) return false;
    return !a && !b;
}

/* Whether the object is a whole table, as pandas writes one unless it is asked for records. */
static bool is_whole_table(const table *t, const cJSON *object) {
    const cJSON *first = object->child;
    if (cJSON_IsArray(cJSON_GetObjectItem(object, "columns")) &&
        cJSON_IsArray(cJSON_GetObjectItem(object, "data")))
        return true;
    if (cJSON_GetArraySize(first) < 2) return false;
    for (const cJSON *other = first->next; other; other = other->next)
        if (!have_same_keys(first, other)) return false;
    return cJSON_IsArray(first) ? !t->dialect.reads_arrays && !cJSON_IsObject(first->child)
                                : first->next || is_digit(*first->child->string);
}

static bool add_object(reader *r, int64_t blanks_above) {
    table *t = r->table;
    int64_t line = r->line;
    if (*r->at != '{')
        return fail("%s, line %" PRId64 ": %s is not a JSON object, and each row must be one",
                    t->path, line,
                    quoted(format("%.*s", (int)least(strcspn(r->at, "\n"), 200), r->at)));
    copy_object(r);
    cJSON *object = cJSON_ParseWithOpts(r->json.at, NULL, true);
    if (!object)
        return fail("%s, line %" PRId64 ": the object that begins here is not valid JSON", t->path,
                    line);
    spell_numbers(r, object);
    r->path.count = 0;
    bool is_alone = t->rows == 0 && !*after_gap(r->at);
    bool added =
        is_alone && is_whole_table(t, object)
            ? fail("%s: is one object that holds a whole table, but each row must be an object; "
                   "save it with pandas' to_json(orient=\"records\"), or as CSV",
                   t->path)
            : grid_add_row(t, line, blanks_above) && add_members(r, object);
    cJSON_Delete(object);
    return added;
}

/* Gives the number of line breaks, or 0 if they stand around a comment. */
static int64_t skip_spaces(reader *r) {
    int64_t before = r->line;
    const char *past_spaces = r->at + strspn(r->at, spaces);
    for (const char *end = after_gap(r->at); r->at < end; r->at++) r->line += *r->at == '\n';
    return r->at == past_spaces ? r->line - before : 0;
}

static bool read_array(reader *r) {
    for (r->at++, skip_spaces(r); *r->at != ']'; skip_spaces(r)) {
        if (!*r->at) return fail("%s: the JSON array is cut short", r->table->path);
        if (!add_object(r, 0)) return false;
        skip_spaces(r);
        r->at += *r->at == ',';
    }
    r->at++;
    skip_spaces(r);
    return !*r->at ||
           fail("%s, line %" PRId64 ": text follows the JSON array", r->table->path, r->line);
}

/* Joined files may each bring a byte-order mark. */
static bool read_lines(reader *r, int64_t blanks) {
    for (; *r->at; blanks = most(skip_spaces(r) - 1, 0)) {
        if (strncmp(r->at, "\xef\xbb\xbf", 3) == 0) r->at += 3;
        if (!add_object(r, blanks)) return false;
        r->at += *r->at == ',';
    }
    return true;
}

/* A lone object is a row, unless the rows are evidently inside it, as a web service sends them. */
static void warn_of_inner_rows(const table *t) {
    for (int64_t i = 0; t->rows == 1 && i < t->columns; i++)
        if (strncmp(table_cell(t, 0, i), "[{", 2) == 0 && strstr(table_cell(t, 0, i), "},{"))
            warn("%s: is one object, and so one row; if the rows are in its array %s, save that "
                 "alone",
                 t->path, quoted(t->names[i]));
}

bool json_rows_read(table *t, const char *text) {
    reader r = {t, text, 1};
    int64_t blanks = skip_spaces(&r);
    if (!(*r.at == '[' ? read_array(&r) : read_lines(&r, blanks)) ||
        !grid_name_columns(t, r.keys.count, r.keys.at, r.keys.count))
        return false;
    warn_of_inner_rows(t);
    return true;
}
