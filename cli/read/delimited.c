/* Finds the separator by trying each on the first rows, reads all the records, and checks that they
   fit the header. A row of another width than the rest most likely has a separator too many or too
   few, which would put its values in the wrong columns.

   Separators at the end of a row are ignored. If many rows have too few fields, their last cells
   are empty. If a short row is unlike nearly all others, it is an error, unless the row is only a
   date or each row is a series. Too many fields are an error, unless all rows have the same unnamed
   columns. */
#include "read/delimited.h"

#include <string.h>

#include "base/message.h"
#include "read/cell_kinds.h"
#include "read/dates.h"
#include "read/numerals.h"
#include "read/records.h"
#include "read/time_columns.h"
#include "read/totals.h"

/* ---- Records */

typedef struct flaw {
    int64_t line, column;
    const char *problem; /* or NULL, if it is only a doubt */
    quote_doubt doubt;
} flaw;

typedef LIST(flaw) flaw_list;

/* What stands above the header may be anything, so a broken record is noted and not yet refused. */
static bool read_records(table *t, const char *text, int64_t limit, bool obeys_quotes,
                         flaw_list *flaws) {
    scanner s = {text, t->separator, 1, obeys_quotes};
    while (t->rows < limit && scan_record(&s)) {
        if (!grid_add_row(t, s.first_line, s.blanks_above)) return false;
        if (s.problem) {
            PUSH(*flaws, (flaw){s.line - (s.at[-1] == '\n'), s.fields.count - 1, s.problem});
            limit = least(limit, most(t->rows, TOP_ROWS));
        } else if (s.doubt) {
            PUSH(*flaws, (flaw){s.first_line, s.doubtful_column, NULL, s.doubt});
        }
        t->spans.at[t->rows - 1].fields = (uint16_t)s.fields.count;
        for (int64_t i = 0; i < least(s.fields.count, MOST_COLUMNS); i++) {
            field f = s.fields.at[i];
            uint32_t entry = grid_store(t, f.start, f.end - f.start);
            if (f.is_quoted) undouble_quotes(t->text.at + entry);
            if (!grid_set(t, t->rows - 1, i, entry)) return false;
        }
    }
    release(s.fields.at);
    return true;
}

/* ---- The separator */

typedef struct trial {
    char separator;
    heading_match match;
    int64_t rows, split_rows; /* the second have two fields or more */
    int64_t even_rows;        /* and these have the usual number of them */
    int64_t lone_numbers;     /* rows that are one number */
    bool ends_with_number;
} trial;

static int64_t named_decimal(const table *t) {
    return t->dialect.named.decimal ? t->dialect.named.decimal : t->dialect.trained.decimal;
}

static trial try_separator(const table *empty, const char *text, const wanted_columns *wanted,
                           char separator) {
    table t = grid_new(empty->path, &empty->dialect);
    t.separator = separator;
    flaw_list flaws = {0};
    (void)read_records(&t, text, TOP_ROWS, false, &flaws); /* so few rows are within every limit */
    trial result = {separator, header_match(&t, wanted), t.rows};
    if (usual_fields(&t, 0, t.rows, &result.even_rows) < 2) result.even_rows = 0;
    int64_t mark = named_decimal(&t);
    for (int64_t row = 0; row < t.rows; row++) {
        const char *cell = table_cell(&t, row, 0);
        result.split_rows += t.spans.at[row].fields > 1;
        result.lone_numbers +=
            t.spans.at[row].fields == 1 &&
            (mark ? number_parse(cell, mark == DECIMAL_COMMA ? ',' : '.', &(double){0})
                  : is_number(cell));
    }
    for (int64_t i = 0; i < flaws.count; i++) result.even_rows -= flaws.at[i].problem != NULL;
    if (t.rows)
        result.ends_with_number =
            kind_of_cell(&t, t.rows - 1, most(t.spans.at[t.rows - 1].filled - 1, 0)) == NUMBER_KIND;
    grid_release(&t);
    return result;
}

static bool is_even(const trial *t) { return 5 * t->even_rows >= 4 * t->rows; }

/* Without a name to look for, the separator is the one that cuts the rows evenly. Commas do that by
   chance where they mark decimals, so any other goes first. */
static const trial *most_even(const trial *trials, int64_t count) {
    const trial *best = trials;
    for (const trial *t = trials + 1; t < trials + count; t++)
        if (is_even(t) ||
            (!is_even(best) && t->even_rows + t->split_rows > best->even_rows + best->split_rows))
            best = t;
    return best;
}

static bool find_separator(table *t, const char *text, const wanted_columns *wanted) {
    static const char separators[] = {',', '|', ';', '\t'};
    trial trials[COUNT(separators)];
    const trial *best = trials, *tabs = &trials[COUNT(trials) - 1];
    for (int i = 0; i < COUNT(separators); i++) {
        trials[i] = try_separator(t, text, wanted, separators[i]);
        if (is_better_match(&trials[i].match, &best->match, MERITS)) best = &trials[i];
    }
    if (!best->match.merits[HAS_WANTED]) best = most_even(trials, COUNT(trials));
    t->separator = best->separator;

    /* A list of texts or of numbers, one on each line, is not cut at its commas. */
    if (wanted->count != 1 || column_number(wanted->at[0]) != 1 || !best->split_rows) return true;
    bool are_numbers = tabs->lone_numbers >= most(tabs->rows - 1, 1);
    if (are_numbers || (!is_even(best) && !best->ends_with_number)) t->separator = '\t';
    return !are_numbers || named_decimal(t) ||
           fail("%s: each line may be one number, or two with a comma between them; if it is one, "
                "name its decimal mark with --decimal, and otherwise add a header",
                t->path);
}

/* ---- Quotes */

/* Whether a cell is of another kind than its column, or new in a column that repeats its values. */
static bool is_foreign(const table *t, int64_t row, int64_t column) {
    cell_kind kind = kind_of_cell(t, row, column), usual = kind_of_column(t, 0, column);
    if (kind == NO_KIND) return false;
    if (!is_text_kind(usual)) return usual != NO_KIND && is_text_kind(kind);
    for (int64_t other = 0; other < t->rows; other++)
        if (other != row && strcmp(table_cell(t, other, column), table_cell(t, row, column)) == 0)
            return false;
    return has_few_values(t, 0, column);
}

/* Whether the first quote that was taken as text made a cell that does not belong in its column. */
static bool were_quotes_meant(const table *t, const flaw_list *flaws) {
    for (const flaw *f = flaws->at; f && f < flaws->at + flaws->count; f++) {
        if (f->doubt != TAKEN_AS_TEXT) continue;
        int64_t row = 0;
        while (row < t->rows && t->lines.at[row] < f->line) row++;
        if (row + 1 >= t->rows) return false;
        return f->column + 1 < t->spans.at[row].fields ? is_foreign(t, row, f->column + 1)
                                                       : is_foreign(t, row + 1, 0);
    }
    return false;
}

static bool read_all(table *t, const char *text, flaw_list *flaws) {
    if (!read_records(t, text, INT64_MAX, false, flaws)) return false;
    if (!were_quotes_meant(t, flaws)) return true;
    grid_drop_range(t, 0, t->rows);
    t->cells.count = flaws->count = 0;
    t->text.count = 1;
    return read_records(t, text, INT64_MAX, true, flaws);
}

static bool are_sound(const table *t, const flaw_list *flaws) {
    int64_t first_line = t->header_line ? t->header_line : t->lines.at[0];
    for (const flaw *f = flaws->at; f && f < flaws->at + flaws->count; f++)
        if (f->problem && f->line >= first_line)
            return fail("%s, line %" PRId64 ", column %" PRId64 ": %s", t->path, f->line,
                        f->column + 1, f->problem);
    return true;
}

static bool has_line_break(const table *t, int64_t row) {
    return strchr(table_cell(t, row, 0), '\n');
}

static void warn_of_quotes(const table *t, const flaw_list *flaws, int64_t usual) {
    incidents joined = {0}, strays = {0};
    int64_t joined_column = 0, stray_column = 0, row = 0;
    for (const flaw *f = flaws->at; f && f < flaws->at + flaws->count; f++) {
        if (f->line == t->header_line && f->doubt == JOINS_ROWS)
            warn("%s, line %" PRId64 ": the quotes make one heading of lines that look like rows; "
                 "remove them if they are stray",
                 t->path, f->line);
        while (row < t->rows && t->lines.at[row] < f->line) row++;
        if (row == t->rows || t->lines.at[row] != f->line || usual == 1) continue;
        if (f->doubt == TAKEN_AS_TEXT) {
            if (strays.count == 0) stray_column = f->column;
            incident(&strays, row);
        } else if (f->doubt == JOINS_ROWS || t->spans.at[row].fields != usual) {
            if (joined.count == 0) joined_column = f->column;
            incident(&joined, row);
        }
    }
    /* With one column, every line looks like a row. */
    for (row = 0; usual == 1 && row < t->rows; row++)
        if (has_line_break(t, row)) incident(&joined, row);
    table_warn(
        t, joined, joined_column,
        "the quotes make one text of lines that look like rows; remove them if they are stray");
    table_warn(t, strays, stray_column,
               "the quote is taken as text, since it would enclose a tab and the end of the row");
}

/* ---- The widths of rows */

typedef struct widths {
    int64_t named;    /* the columns that every row may fill */
    int64_t usual;    /* the commonest number of fields */
    bool allows_more; /* in a row with the usual number of fields */
    bool is_ragged;   /* each row is a series of its own length */
    int64_t *longer;  /* for each number of fields, the rows that fill more */
} widths;

/* Whether fields that the header lacks are columns without a name. They might also be the halves of
   a number or a text, or, as R writes tables, have pushed the others one place to the right. */
static bool has_unnamed_columns(const table *t, const header *h, const widths *w, int64_t alike) {
    if (w->usual <= h->fields) return true;
    if (10 * alike < 9 * t->rows) return false;
    if (2 * w->longer[h->named] < t->rows) return true;
    return kind_of_column(t, 0, 0) == DATE_KIND && sounds_like_time(h->names[0]) &&
           kind_of_column(t, 0, h->named - 1) == NUMBER_KIND &&
           (t->separator != ',' || kind_of_column(t, 0, h->named) != NUMBER_KIND ||
            strchr(table_cell(t, 0, h->named - 1), '.'));
}

/* As "2024-01", "V17" and "Dec" do over a row's series. */
static bool may_name_time(const char *heading) {
    return strpbrk(heading, "0123456789") || month_called(heading);
}

static widths measure(const table *t, const header *h) {
    widths w = {.longer = allocate(MOST_COLUMNS + 2, sizeof *w.longer)};
    int64_t alike, lengths = 0;
    w.usual = usual_fields(t, 0, t->rows, &alike);
    for (int64_t row = 0; row < t->rows; row++)
        lengths += w.longer[most(t->spans.at[row].filled - 1, 0)]++ == 0;
    for (int64_t i = MOST_COLUMNS; i >= 0; i--) w.longer[i] += w.longer[i + 1];
    if (h->named) {
        w.named = h->named;
        w.allows_more = has_unnamed_columns(t, h, &w, alike);
        w.is_ragged = h->named > 3 && may_name_time(h->names[h->named - 1]) &&
                      may_name_time(h->names[h->named - 2]) &&
                      kind_of_column(t, 0, 2) == NUMBER_KIND &&
                      kind_of_column(t, 0, 0) != DATE_KIND;
    } else {
        w.is_ragged = lengths >= 3 && w.usual > 3 && kind_of_column(t, 0, 2) == NUMBER_KIND &&
                      kind_of_column(t, 0, 0) != DATE_KIND && 2 * alike <= t->rows;
        w.named = w.is_ragged ? grid_widest(t) : least(w.usual, grid_widest(t));
    }
    return w;
}

static bool is_too_long(const table *t, const widths *w, int64_t row) {
    const row_span *s = &t->spans.at[row];
    return s->filled > w->named && !(w->allows_more && s->fields == w->usual);
}

/* Some programs leave off the empty cells at the end of a row. That cannot shift a row that has
   only its date, and is no surprise where many rows lack the same cell. */
static bool is_too_short(const table *t, const widths *w, int64_t row) {
    const row_span *s = &t->spans.at[row];
    if (s->fields >= w->named || w->is_ragged || 4 * w->longer[s->fields] < 3 * (t->rows - 1) ||
        w->longer[s->fields] == 0)
        return false;
    return !(s->fields == 1 && kind_of_cell(t, row, 0) == DATE_KIND) &&
           !(speaks_of_totals(t, row) && kind_of_cell(t, row, s->filled - 1) == NUMBER_KIND);
}

static bool refuse_row(const table *t, const widths *w, int64_t row) {
    const row_span *s = &t->spans.at[row];
    bool is_long = s->filled > w->named;
    const char *separator = t->separator == '\t' ? "a tab" : format("\"%c\"", t->separator);
    return fail("%s, line %" PRId32 ", column %" PRId64 ": the row has %s, but %s %" PRId64 "%s%s",
                t->path, t->lines.at[row], least(s->fields, w->named) + 1,
                counted(is_long ? s->filled : s->fields, "field"),
                t->header_line ? format("the header on line %" PRId64 " has", t->header_line)
                               : "most rows have",
                w->named, is_long ? format("; a field that holds %s needs quotes", separator) : "",
                is_long && s->fields == w->usual ? ", and each column needs a place in the header"
                                                 : "");
}

static bool check_widths(table *t, const widths *w) {
    incidents shorter = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        int64_t fields = t->spans.at[row].fields;
        if (is_too_long(t, w, row) || is_too_short(t, w, row)) {
            int64_t start = footnotes_start(t);
            if (row < start) return refuse_row(t, w, row);
            footnotes_drop(t, start);
        } else if (fields < w->named && !w->is_ragged && 2 * w->longer[fields] >= t->rows) {
            incident(&shorter, row);
        }
    }
    if (shorter.count && shorter.first_row < t->rows)
        table_warn(t, shorter, t->spans.at[shorter.first_row].fields,
                   "the row ends before this column, so its last cells are taken as empty");
    return true;
}

bool delimited_read(table *t, const char *text, const wanted_columns *wanted, header *h) {
    flaw_list flaws = {0};
    if (!find_separator(t, text, wanted) || !read_all(t, text, &flaws) ||
        !header_take(t, wanted, h))
        return false;
    widths w = measure(t, h);
    if (!grid_name_columns(t, most(w.named, w.allows_more ? least(w.usual, grid_widest(t)) : 0),
                           h->names, h->named))
        return false;

    /* A wrong name is the likelier mistake, and would explain rows that do not fit. */
    for (int64_t i = 0, column; !t->dialect.may_lack_wanted && i < wanted->count; i++)
        if (!table_column(t, wanted->at[i], &column)) return false;
    if (!are_sound(t, &flaws)) return false;
    warn_of_quotes(t, &flaws, w.usual);
    return check_widths(t, &w);
}
