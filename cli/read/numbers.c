/* Parses numbers, and decides for each column whether its decimal mark is a point or a comma. Where
   the file does not tell, the user gets a warning or an error. */
#include "read/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/message.h"
#include "base/unicode.h"

enum { LONGEST_NUMBER = 100, ROWS_SAMPLED = 1000 };

/* ---- One number */

/* Passes over spaces, currency signs and the `signs`, whose uses it counts. */
static const char *skip_signs(const char *at, const char *signs, int *counts) {
    for (const char *next = at;; at = next) {
        int32_t c = next_character(&next);
        const char *sign = c > 0 && c < 0x80 ? strchr(signs, c) : NULL;
        if (sign)
            counts[sign - signs]++;
        else if (c != ' ' && (c <= 0 || utf8proc_category(c) != UTF8PROC_CATEGORY_SC))
            return at;
    }
}

static int copy_digits(const char **from, char **to) {
    int count = 0;
    for (; is_digit(**from); count++) *(*to)++ = *(*from)++;
    return count;
}

/* The last group has three digits. Earlier ones may have two, as in India. */
static bool copy_whole_part(const char **from, char **to, char decimal) {
    bool leads_with_zero = **from == '0';
    int first = copy_digits(from, to), group = 3;
    char mark = **from;
    if (mark == decimal || !mark || !strchr(".,' ", mark)) return true;
    while (**from == mark && is_digit((*from)[1])) {
        ++*from;
        group = copy_digits(from, to);
        if (first < 1 || first > 3 || leads_with_zero || group < 2 || group > 3) return false;
    }
    return group == 3;
}

static bool parse_plain(const char *at, char decimal, double *value) {
    enum { MINUS, BRACKET, OTHER, SIGNS };
    int before[SIGNS] = {0}, after[SIGNS] = {0};
    char clean[LONGEST_NUMBER + 1], *to = clean, *end;
    if (strlen(at) > LONGEST_NUMBER) return false;
    at = skip_signs(at, "-(+", before);
    if (!copy_whole_part(&at, &to, decimal)) return false;
    if (*at == decimal) {
        at++;
        *to++ = '.';
        copy_digits(&at, &to);
    }
    if (*at == 'e' || *at == 'E') {
        *to++ = *at++;
        if (*at == '+' || *at == '-') *to++ = *at++;
        copy_digits(&at, &to);
    }
    *to = '\0';
    at = skip_signs(at, "-)%", after);
    int negations = before[MINUS] + before[BRACKET] + after[MINUS];
    *value = strtod(clean, &end) * (negations ? -1 : 1);
    return !*at && end > clean && !*end && isfinite(*value) && negations + before[OTHER] <= 1 &&
           before[BRACKET] == after[BRACKET];
}

bool number_parse(const char *text, char decimal, double *value) {
    const char *at = text;
    while (*at && (uint8_t)*at < 0x80) at++;
    if (!*at) return parse_plain(text, decimal, value);
    char *plain = folded(text);
    bool parsed = parse_plain(plain, decimal, value);
    release(plain);
    return parsed;
}

bool is_number(const char *text) {
    double value;
    return number_parse(text, '.', &value) || number_parse(text, ',', &value);
}

/* ---- Columns */

bool numbers_fill(const table *t, int64_t column) {
    int64_t lead = 0;
    for (int64_t row = 0, seen = 0; row < t->rows && seen < ROWS_SAMPLED; row++) {
        const char *cell = table_cell(t, row, column);
        if (table_is_missing(t, cell)) continue;
        lead += is_number(cell) ? 1 : -1;
        seen++;
    }
    return lead > 0;
}

typedef struct evidence {
    int64_t for_point;  /* cells that need a decimal point, less those that need a comma */
    incidents doubtful; /* cells such as 1,234, whose value depends on the mark */
    int64_t whole;      /* cells without a mark */
} evidence;

static void gather(const table *t, int64_t column, int64_t rows, evidence *e) {
    enum { CONVINCING = 50 };
    for (int64_t row = 0; row < rows && llabs(e->for_point) < CONVINCING; row++) {
        const char *cell = table_cell(t, row, column);
        double with_point, with_comma;
        bool point = number_parse(cell, '.', &with_point),
             comma = number_parse(cell, ',', &with_comma);
        e->for_point += point - comma;
        if (point && comma && with_point != with_comma)
            incident(&e->doubtful, row);
        else
            e->whole += point && comma;
    }
}

/* Goes by the column, then by the rest of the file, then by the mark named for training, and
   then by what is usual for the separator. */
static bool choose_decimal(const table *t, int64_t column, char *decimal) {
    *decimal = t->dialect.named.decimal == DECIMAL_COMMA ? ',' : '.';
    if (t->dialect.named.decimal != DECIMAL_AUTO) return true;
    evidence own = {0}, others = {0};
    gather(t, column, t->rows, &own);
    for (int64_t i = 0; own.for_point == 0 && own.doubtful.count && i < t->columns; i++)
        gather(t, i, least(t->rows, ROWS_SAMPLED), &others);
    int64_t for_point = own.for_point ? own.for_point : others.for_point;
    if (for_point < 0) *decimal = ',';
    if (for_point != 0 || own.doubtful.count == 0) return true;

    const char *cell = table_cell(t, own.doubtful.first_row, column),
               *place = table_place(t, own.doubtful.first_row, column);
    bool has_comma = strchr(cell, ',');
    if (t->dialect.trained.decimal != DECIMAL_AUTO)
        *decimal = t->dialect.trained.decimal == DECIMAL_COMMA ? ',' : '.';
    else if (t->separator == ',' && !has_comma)
        return true;
    else if (t->separator != ',' && (own.whole > 0 || (has_comma && t->separator != ';')))
        return fail("%s: the mark in %s may set off decimals or thousands; say which mark is the "
                    "decimal one, with --decimal point or --decimal comma",
                    place, quoted(cell));
    else if (has_comma && t->separator == ';')
        *decimal = ',';
    double value = 0;
    number_parse(cell, *decimal, &value);
    warn("%s: %s is read as %.15g; if that is wrong, pass --decimal %s", place, quoted(cell), value,
         *decimal == '.' ? "comma" : "point");
    return true;
}

bool numbers_read(const table *t, int64_t column, double **values) {
    /* So that sums of squares stay finite. */
    const double largest = 1e100;
    char decimal;
    if (!choose_decimal(t, column, &decimal)) return false;
    *values = allocate(t->rows, sizeof **values);
    incidents percentages = {0}, plain = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        const char *cell = table_cell(t, row, column);
        double *value = &(*values)[row];
        if (table_is_missing(t, cell))
            *value = NAN;
        else if (!number_parse(cell, decimal, value))
            return fail("%s: %s is not a number%s", table_place(t, row, column), quoted(cell),
                        is_number(cell)
                            ? format(" with a decimal %s, which the column is read with",
                                     decimal == '.' ? "point" : "comma")
                            : "; if it stands for a missing value, name it with --missing");
        else if (fabs(*value) > largest)
            return fail("%s: %s is beyond %g, which is the limit", table_place(t, row, column),
                        quoted(cell), largest);
        if (fabs(*value) > 0) incident(strchr(cell, '%') ? &percentages : &plain, row);
    }
    if (plain.count)
        table_warn(t, percentages, column,
                   "4% is read as 4 and not as 0.04, though other rows have no percent sign");
    return true;
}

bool numbers_check_markers(const table *t, int64_t column, bool is_named, double *values) {
    (void)t, (void)column, (void)is_named, (void)values;
    return true;
}
