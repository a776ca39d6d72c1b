/* Finds numbers that stand for "missing", such as -999. A marker lies apart from the rest of its
   column, but so do a promotion's sales and a closed day's zero. So its spelling counts too: only
   rows of nines, the limits of machine integers and negative numbers are ever refused. Such a
   number must repeat, unless it is like -999. Rows of nines include 99.9, and the limits include
   32767. Any other number that repeats at over ten times the rest is kept, with a warning. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/comparisons.h"
#include "base/message.h"
#include "read/numbers.h"

/* How many nines a value such as -99.9, 9999 or 9998 is made of; or 0. */
static int nines_in(double value) {
    static const double limits[] = {32767, 32768, 65535, 2147483647, 2147483648, 4294967295};
    double size = fabs(value);
    for (int i = 0; i < COUNT(limits); i++)
        if (size == limits[i]) return 5;
    if (size >= 1e20) return 5; /* as netCDF fills its gaps */
    char text[32];
    (void)snprintf(text, sizeof text, "%.10g", size);
    int nines = 0;
    for (const char *at = text; *at; at++) {
        bool is_variant = nines >= 2 && !at[1] && (*at == '8' || *at == '7');
        if (*at != '9' && *at != '.' && !is_variant) return 0;
        nines += *at != '.';
    }
    return nines;
}

typedef struct extreme {
    double value;
    incidents uses;

    /* About the other values. */
    double gap, lowest; /* `gap` is to the nearest */
    double spread;      /* without the outer hundredths */
    double edge;        /* how wide the lowest tenth is */
    int64_t distinct;   /* in a sample */
    bool are_prices;    /* most end in nines as well */
} extreme;

/* Other markers must not hide this one, as 9998 would hide 9999. */
static bool is_fellow(double value, const extreme *e, double opposite) {
    return (value == opposite || fabs(value - e->value) <= 2) && nines_in(value) >= 3;
}

static void describe_rest(const double *values, int64_t rows, double opposite, extreme *e) {
    enum { SAMPLED = 2000 };
    double sample[SAMPLED];
    int64_t count = 0, seen = 0, stride = divide_up(rows, SAMPLED), prices = 0;
    e->gap = e->lowest = INFINITY;
    for (int64_t row = 0; row < rows; row++) {
        double value = values[row];
        if (isnan(value) || value == e->value || is_fellow(value, e, opposite)) continue;
        e->gap = fmin(e->gap, fabs(value - e->value));
        e->lowest = fmin(e->lowest, value);
        if (seen++ % stride == 0) sample[count++] = value;
    }
    if (count == 0) return;
    qsort(sample, (size_t)count, sizeof *sample, by_value);
    for (int64_t i = 0; i < count; i++) {
        e->distinct += i == 0 || sample[i] != sample[i - 1];
        prices += fmod(round(sample[i] * 100), 100) >= 90 || fmod(sample[i], 10) == 9;
    }
    e->spread = sample[count - 1 - count / 100] - sample[count / 100];
    e->edge = sample[count / 10] - e->lowest;
    e->are_prices = 3 * prices > 2 * count;
}

typedef enum suspicion { UNSUSPECTED, ODD, MARKER } suspicion;

static suspicion suspect(const extreme *e) {
    double size = fabs(e->value);
    int nines = e->are_prices && e->value > 0 ? 0 : nines_in(e->value);
    bool repeats = e->uses.count > 1;
    if (e->distinct < (nines >= 2 ? 2 : 3) || e->gap < 0.3 * size) return UNSUSPECTED;
    if (e->value > 0) {
        if (nines >= 2 && e->gap > e->spread)
            return repeats ? MARKER : nines >= 3 ? ODD : UNSUSPECTED;
        return repeats && e->distinct >= 5 && e->gap > 10 * e->spread && e->gap > 0.9 * size
                   ? ODD
                   : UNSUSPECTED;
    }
    /* Where nothing else is negative, a round number need only lie apart from the lowest values. */
    bool is_round =
        nines >= 2 || size == 1 || (size >= 100 && fmod(size, pow(10, floor(log10(size)))) == 0);
    bool is_apart = e->gap > (nines >= 2 ? 1 : 3) * e->spread ||
                    (is_round && e->lowest >= 0 && e->gap >= 5 && e->gap > e->edge);
    if (!is_apart) return UNSUSPECTED;
    if (is_round) return repeats || nines >= 3 ? MARKER : ODD;
    return repeats ? (e->gap > 5 * e->spread ? MARKER : ODD) : UNSUSPECTED;
}

static bool is_listed(const char *list, double value) {
    int64_t count = 0;
    char **items = list ? split_list(list, &count) : NULL;
    double listed;
    for (int64_t i = 0; i < count; i++)
        if (number_parse(items[i], '.', &listed) && listed == value) return true;
    return false;
}

/* Looks at the lowest value, and at the highest. */
static suspicion find_marker(const table *t, const double *values, extreme *found) {
    extreme ends[] = {{INFINITY}, {-INFINITY}};
    for (int64_t row = 0; row < t->rows; row++) {
        if (values[row] < ends[0].value) ends[0] = (extreme){values[row]};
        if (values[row] > ends[1].value) ends[1] = (extreme){values[row]};
        for (int i = 0; i < 2; i++)
            if (values[row] == ends[i].value) incident(&ends[i].uses, row);
    }
    suspicion worst = UNSUSPECTED;
    for (int i = 0; i < 2; i++) {
        extreme *e = &ends[i];
        if ((i == 0 ? e->value >= 0 : e->value <= 0) ||
            is_listed(t->dialect.named.real, e->value) ||
            is_listed(t->dialect.trained.real, e->value))
            continue;
        describe_rest(values, t->rows, ends[!i].value, e);
        if (suspect(e) > worst) worst = suspect(e), *found = *e;
    }
    return worst;
}

/* A flag's value with one more item, since the flag replaces what was given before. */
static char *with_item(const char *list, double value) {
    bool has_items = list && *list;
    const char *quote = has_items && strpbrk(list, " ?#*$") ? "'" : "";
    return format("%s%s%s%.15g%s", quote, has_items ? list : "", has_items ? "," : "", value,
                  quote);
}

bool numbers_check_markers(const table *t, int64_t column, bool is_named, double *values) {
    enum { MOST_MARKERS = 4 };
    extreme e;
    suspicion s = MARKER;
    for (int i = 0; i < MOST_MARKERS && s == MARKER && (s = find_marker(t, values, &e)); i++) {
        const char *missing = with_item(t->dialect.missing, e.value),
                   *real = with_item(t->dialect.named.real, e.value);
        const char *what =
            format("%s: %.15g, in %s, lies far from the other values",
                   table_place(t, e.uses.first_row, column), e.value, counted(e.uses.count, "row"));
        if (s == MARKER && is_named)
            return fail(
                "%s; pass --missing %s if it marks a missing value, or --real %s if it is real",
                what, missing, real);
        if (s == ODD)
            warn("%s, and is taken as real; pass --missing %s if it marks a missing value", what,
                 missing);
        else
            warn("%s, and is taken as missing; pass --real %s if it is real", what, real);
        for (int64_t row = 0; s == MARKER && row < t->rows; row++)
            if (values[row] == e.value) values[row] = NAN;
    }
    return true;
}
