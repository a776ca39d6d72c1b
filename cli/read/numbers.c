/* Decides for each column whether its decimal mark is a point or a comma, and reads it. Where the
   file does not tell, the user gets a warning or an error. The mark follows from the column's
   cells, or else from the rest of the file. True and false count as 1 and 0 in a column that a flag
   names. A number beyond 1e100 is refused. */
#include "read/numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"

enum { ROWS_SAMPLED = 1000 };

/* No number is called NA, so among numbers that is missing whatever --missing says. */
static bool is_missing(const table *t, const char *cell) {
    return table_is_missing(t, cell) || is_usual_marker(cell);
}

static bool is_exact(const table *t, int64_t row, int64_t column) {
    return table_entry(t, row, column) & EXACT_CELL;
}

bool numbers_fill(const table *t, int64_t column) {
    int64_t lead = 0;
    for (int64_t row = 0, seen = 0; row < t->rows && seen < ROWS_SAMPLED; row++) {
        const char *cell = table_cell(t, row, column);
        if (is_missing(t, cell)) continue;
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
        if (is_exact(t, row, column)) continue;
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

static bool has_suffixes(const table *t, int64_t column) {
    for (int64_t row = 0; row < t->rows; row++)
        if (number_has_suffix(table_cell(t, row, column)) && is_number(table_cell(t, row, column)))
            return true;
    return false;
}

static bool parse_truth(const char *cell, double *value) {
    *value = strcasecmp(cell, "true") == 0;
    return *value == 1 || strcasecmp(cell, "false") == 0;
}

/* A cell with digits, such as "<5" or "3 kg", does hold a value, so --missing is no remedy. */
static bool refuse_cell(const table *t, int64_t row, int64_t column, char decimal) {
    const char *cell = table_cell(t, row, column), *advice;
    double value;
    if (is_number(cell))
        advice = format(" with a decimal %s, which the column is read with",
                        decimal == '.' ? "point" : "comma");
    else if (number_parse_millions(cell, decimal, &value))
        advice = "; write M for millions, or leave out the unit";
    else if (strpbrk(cell, "0123456789"))
        advice = "";
    else if (!numbers_fill(t, column))
        advice = ", and neither are most values of this column";
    else
        advice = "; if it stands for a missing value, name it with --missing";
    return fail("%s: %s is not a number%s", table_place(t, row, column), quoted(cell), advice);
}

bool numbers_read(const table *t, int64_t column, double **values) {
    /* So that sums of squares stay finite. */
    const double largest = 1e100;
    char decimal;
    if (!choose_decimal(t, column, &decimal)) return false;
    /* Beside 900k, 1.2m can only mean millions. */
    bool (*parse)(const char *, char, double *) =
        has_suffixes(t, column) ? number_parse_millions : number_parse;
    *values = allocate(t->rows, sizeof **values);
    incidents percentages = {0}, plain = {0}, suffixes = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        const char *cell = table_cell(t, row, column);
        double *value = &(*values)[row];
        char mark = is_exact(t, row, column) ? '.' : decimal;
        if (is_missing(t, cell))
            *value = NAN;
        else if (!parse(cell, mark, value) && !parse_truth(cell, value))
            return refuse_cell(t, row, column, decimal);
        else if (number_has_suffix(cell) && strpbrk(cell, "0123456789"))
            incident(&suffixes, row);
        for (int64_t i = 0; i < t->missing_numbers.count; i++)
            if (*value == t->missing_numbers.at[i]) *value = NAN;
        if (fabs(*value) > largest)
            return fail("%s: %s is beyond %g, which is the limit", table_place(t, row, column),
                        quoted(cell), largest);
        if (fabs(*value) > 0) incident(strchr(cell, '%') ? &percentages : &plain, row);
    }
    if (plain.count)
        table_warn(t, percentages, column,
                   "4% is read as 4 and not as 0.04, though other rows have no percent sign");
    if (suffixes.count)
        note("%s: %s is read as %.15g", table_place(t, suffixes.first_row, column),
             quoted(table_cell(t, suffixes.first_row, column)), (*values)[suffixes.first_row]);
    return true;
}
