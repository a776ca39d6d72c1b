/* Groups fall into families by their folded names, and a family becomes one series unless two of
   its members have a row at one time. */
#include "read/spellings.h"

#include <string.h>

#include "base/message.h"
#include "base/string_set.h"
#include "base/unicode.h"

typedef struct family {
    int32_t members, commonest;
    int32_t number; /* of the series, from 1, once it has one */
    bool clashes;
} family;

/* Numbers the family of each group, and returns how many there are. */
static int64_t find_families(const table *t, const column_list *keys, const groups *series,
                             int32_t *family_of) {
    names seen = {0};
    buffer name = {0};
    for (int64_t g = 0; g < series->first_rows.count; g++) {
        name.count = 0;
        for (int64_t i = 0; i < keys->count; i++) {
            char *plain = folded(table_cell(t, series->first_rows.at[g], keys->at[i]));
            size_t size = strlen(plain);
            append_format(&name, "%.*s\n", (int)size - (size && plain[size - 1] == '.'), plain);
            release(plain);
        }
        family_of[g] = names_add(&seen, name.at);
    }
    return seen.count;
}

static void find_clashes(const table *t, const timeline *line, const groups *series,
                         const int32_t *family_of, family *families) {
    names seen = {0};
    int32_t *owners = allocate(t->rows, sizeof *owners); /* for each of those, a group + 1 */
    for (int64_t row = 0; row < t->rows; row++) {
        int32_t g = series->of_row[row];
        if (families[family_of[g]].members < 2) continue;
        char *key = format("%" PRId32 " %a", family_of[g], timeline_time(line, row));
        int32_t number = names_add(&seen, key);
        release(key);
        if (!owners[number]) owners[number] = g + 1;
        families[family_of[g]].clashes |= owners[number] != g + 1;
    }
}

void join_spellings(const table *t, const column_list *keys, const timeline *line, groups *series) {
    int64_t count = series->first_rows.count;
    if (count < 2 || !line->times) return;
    int32_t *family_of = allocate(count, sizeof *family_of);
    if (find_families(t, keys, series, family_of) == count) return;
    family *families = allocate(count, sizeof *families);
    int32_t *sizes = allocate(count, sizeof *sizes), *numbers = allocate(count, sizeof *numbers);
    for (int64_t row = 0; row < t->rows; row++) sizes[series->of_row[row]]++;
    for (int32_t g = 0; g < count; g++) {
        family *f = &families[family_of[g]];
        if (f->members++ == 0 || sizes[g] > sizes[f->commonest]) f->commonest = g;
    }
    find_clashes(t, line, series, family_of, families);

    groups joined = {series->of_row};
    for (int32_t g = 0; g < count; g++) {
        family *f = &families[family_of[g]];
        if (f->clashes || !f->number) {
            PUSH(joined.first_rows, series->first_rows.at[f->clashes ? g : f->commonest]);
            f->number = (int32_t)joined.first_rows.count;
        }
        numbers[g] = f->number - 1;
    }
    incidents respelled = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        int32_t g = series->of_row[row];
        if (joined.first_rows.at[numbers[g]] != series->first_rows.at[g]) incident(&respelled, row);
        joined.of_row[row] = numbers[g];
    }
    table_warn(t, respelled, keys->at[0],
               "the series is taken for the one whose name differs only in case or the like");
    *series = joined;
}
