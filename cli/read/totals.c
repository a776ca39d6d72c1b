/* A word such as "total" alone does not make a row of totals, since a series may be called that.
   The row must also lack a time, or be the sum of the others. Likewise a footnote must lack what
   the other rows have. The words include those of other languages, such as "Summe", and a sum
   counts only in the first or the last row. Footnotes are left out of a series, and out of other
   delimited text if they do not fit its columns. */
#include "read/totals.h"

#include <math.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/cell_kinds.h"
#include "read/grid.h"
#include "read/numerals.h"
#include "read/time_columns.h"

enum { LEADING_COLUMNS = 8, MOST_FOOTNOTES = 50, MOST_SUBHEADINGS = 3 };

typedef struct profile {
    const table *table;
    cell_kind *kinds;
    int64_t time;    /* the first column with dates or a time's heading, or -1 */
    int64_t figures; /* how many columns hold numbers or dates */
} profile;

static bool is_figure(cell_kind kind) { return kind == NUMBER_KIND || kind == DATE_KIND; }

static profile profile_of(const table *t) {
    profile p = {t, allocate(t->columns, sizeof *p.kinds), -1};
    for (int64_t i = t->columns - 1; i >= 0; i--) {
        p.kinds[i] = kind_of_column(t, 0, i);
        p.figures += is_figure(p.kinds[i]);
        bool has_dates = p.time >= 0 && p.kinds[p.time] == DATE_KIND;
        if (p.kinds[i] == DATE_KIND ||
            (!has_dates && p.kinds[i] != NO_KIND && sounds_like_time(t->names[i])))
            p.time = i;
    }
    return p;
}

/* ---- Words */

static bool has_total_word(const char *cell) {
    static const char words[] =
        " total totals subtotal subtotals grandtotal sum overall totale totali subtotale totaux "
        "totales totais totaal subtotaal eindtotaal totalt summe gesamt insgesamt gesamtsumme "
        "zwischensumme ergebnis gesamtergebnis summa suma soma somma somme yhteens\u00e4 razem "
        "og\u00f3\u0142em celkem \u00f6sszesen toplam jumlah \u0438\u0442\u043e\u0433\u043e "
        "\u0438\u0442\u043e\u0433 \u0432\u0441\u0435\u0433\u043e "
        "\u03c3\u03cd\u03bd\u03bf\u03bb\u03bf \u5408\u8a08 \u5408\u8ba1 \u7dcf\u8a08 \u7e3d\u8a08 "
        "\u603b\u8ba1 \u5c0f\u8a08 \u5c0f\u8ba1 \ud569\uacc4 \ucd1d\uacc4 \uc18c\uacc4 ";
    return has_word(cell, words);
}

static bool has_summary_word(const char *cell) {
    return has_word(cell, " average avg mean median min max minimum maximum count annual ytd "
                          "mittelwert durchschnitt moyenne promedio media ");
}

/* Spares the search for words in the many cells that are numbers or dates. */
static bool may_have_word(const char *cell) {
    int letters = 0;
    for (; *cell && letters < 3; cell++) letters = (uint8_t)*cell >= 'A' ? letters + 1 : 0;
    return letters == 3;
}

bool speaks_of_totals(const table *t, int64_t row) {
    for (int64_t i = 0; i < LEADING_COLUMNS; i++)
        if (has_total_word(table_cell(t, row, i))) return true;
    return false;
}

static bool opens_note(const char *cell) {
    static const char words[] = " source sources note notes footnote footnotes generated exported "
                                "downloaded created updated copyright end rows quelle hinweis "
                                "fuente nota notas fonte bron \u00a9 ";
    if (*cell == '*' || (*cell == '#' && !is_digit(cell[1]))) return true;
    cell += strspn(cell, "(0123456789 ");
    return has_word(format("%.*s", (int)strcspn(cell, " :"), cell), words);
}

/* ---- Footnotes */

static int64_t first_filled(const table *t, int64_t row) {
    int64_t column = 0;
    while (column < t->columns - 1 && !*table_cell(t, row, column)) column++;
    return column;
}

/* In how many columns of numbers or dates the row has one too. */
static int64_t figures_in(const profile *p, int64_t row) {
    int64_t count = 0;
    for (int64_t i = 0; i < p->table->columns; i++)
        count += is_figure(p->kinds[i]) && kind_of_cell(p->table, row, i) == p->kinds[i];
    return count;
}

static bool is_only_words(const profile *p, int64_t row) {
    bool has_words = false;
    for (int64_t i = 0; i < p->table->columns; i++)
        has_words = has_words || is_text_kind(kind_of_cell(p->table, row, i));
    return has_words && p->figures > 0 && figures_in(p, row) == 0;
}

static bool lacks_time(const profile *p, int64_t row) {
    cell_kind kind = kind_of_cell(p->table, row, p->time);
    return is_figure(p->kinds[p->time]) ? !is_figure(kind) : kind == NO_KIND;
}

static bool is_unlike_the_rest(const profile *p, int64_t row) {
    if (p->time >= 0 && is_figure(p->kinds[p->time])) return lacks_time(p, row);
    return p->table->spans.at[row].filled != p->table->columns && figures_in(p, row) <= 1;
}

/* An empty row or a word such as "Source" begins the footnotes, and they may then hold anything but
   rows like the table's. */
static int64_t find_footnotes(const profile *p) {
    const table *t = p->table;
    int64_t start = t->rows;
    for (int64_t row = t->rows - 1; row > 0 && row >= t->rows - MOST_FOOTNOTES; row--) {
        bool is_words = is_only_words(p, row);
        if (!is_words && !is_unlike_the_rest(p, row)) break;
        if (t->spans.at[row].blanks_above || opens_note(table_cell(t, row, first_filled(t, row))) ||
            (is_words && start == row + 1))
            start = row;
    }
    return start;
}

int64_t footnotes_start(const table *t) {
    profile p = profile_of(t);
    return find_footnotes(&p);
}

static void warn_of_rows(const table *t, incidents rows, int64_t column, const char *what) {
    if (rows.count == 0) return;
    const char *cell = table_cell(t, rows.first_row, column);
    table_warn(t, rows, column, format("%s is taken as %s, and is left out", quoted(cell), what));
}

void footnotes_drop(table *t, int64_t start) {
    if (start == t->rows) return;
    warn_of_rows(t, (incidents){t->rows - start, start}, first_filled(t, start),
                 speaks_of_totals(t, start) ? "a row of totals" : "a footnote");
    grid_drop_range(t, start, t->rows);
}

/* ---- Totals */

/* Whether the cell says that its row sums up others. */
static bool marks_total(const profile *p, int64_t row, int64_t column) {
    const table *t = p->table;
    const char *cell = table_cell(t, row, column);
    if (!may_have_word(cell)) return false;
    /* Without times in the rows, each row is a series. "North Total" sums up, and "Total SA" may
     * not. */
    if (p->time < 0) {
        const char *space = strrchr(cell, ' ');
        return (is_figure(p->kinds[column]) || column == first_filled(t, row)) &&
               has_total_word(space && !is_figure(p->kinds[column]) ? space : cell);
    }
    bool holds_times =
        column == p->time || (p->kinds[p->time] != DATE_KIND && sounds_like_time(t->names[column]));
    if (holds_times) return has_total_word(cell) || has_summary_word(cell);
    return !*table_cell(t, row, p->time) && has_total_word(cell);
}

static bool is_sum_of_others(const table *t, int64_t row, int64_t column, char decimal) {
    double total, sum = 0, value;
    if (!number_parse(table_cell(t, row, column), decimal, &total)) return false;
    for (int64_t other = 0; other < t->rows; other++)
        if (other != row && number_parse(table_cell(t, other, column), decimal, &value))
            sum += value;
    return sum != 0 && fabs(total - sum) <= 0.002 * fabs(sum);
}

/* The first or the last row may have no word, or a time beside its word, and then its sum tells. */
static bool adds_up(const profile *p, int64_t row) {
    const table *t = p->table;
    int64_t key = most(p->time, 0);
    if (t->rows < 4 || (*table_cell(t, row, key) && !speaks_of_totals(t, row))) return false;
    for (int64_t i = 0; i < t->columns; i++)
        if (p->kinds[i] == NUMBER_KIND &&
            (is_sum_of_others(t, row, i, '.') || is_sum_of_others(t, row, i, ',')))
            return true;
    return false;
}

static void drop_marked_totals(table *t, const profile *p) {
    bool *is_total = allocate(t->rows, sizeof *is_total);
    incidents totals = {0};
    int64_t word_column = 0;
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t i = 0; !is_total[row] && i < t->columns; i++) {
            if ((i >= LEADING_COLUMNS && i != p->time) || !marks_total(p, row, i)) continue;
            if (totals.count == 0) word_column = i;
            is_total[row] = true;
            incident(&totals, row);
        }
    /* If most rows have the word, it is what the table is about. */
    if (2 * totals.count <= t->rows) {
        warn_of_rows(t, totals, word_column, "a row of totals");
        grid_drop(t, is_total);
    }
    release(is_total);
}

/* Such as a row of units, in which a dash stands for none. */
static bool is_subheading(const profile *p, int64_t row) {
    return is_only_words(p, row) || (p->time >= 0 && lacks_time(p, row) && figures_in(p, row) == 0);
}

void table_drop_totals(table *t) {
    profile p = profile_of(t);
    drop_marked_totals(t, &p);
    footnotes_drop(t, find_footnotes(&p));

    int64_t top = 0;
    while (top < least(MOST_SUBHEADINGS, t->rows - 1) && is_subheading(&p, top)) top++;
    if (top) warn_of_rows(t, (incidents){top, 0}, first_filled(t, 0), "part of the header");
    grid_drop_range(t, 0, top);

    int64_t row = adds_up(&p, t->rows - 1) ? t->rows - 1 : adds_up(&p, 0) ? 0 : -1;
    if (row < 0) return;
    table_warn(t, (incidents){1, row}, first_filled(t, row),
               "the row holds the totals of the others, and is left out");
    grid_drop_range(t, row, row + 1);
}
