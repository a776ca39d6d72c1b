/* A hash table of group numbers, which compares cells where they lie in the table. */
#include "read/groups.h"

#include <string.h>

#include "base/message.h"
#include "base/string_set.h"

typedef struct finder {
    const table *table;
    const int64_t *columns;
    int64_t count;
    int32_t *slots; /* a group's number + 1 */
    int64_t slot_count;
} finder;

static bool are_alike(const finder *f, int64_t a, int64_t b) {
    for (int64_t i = 0; i < f->count; i++)
        if (strcmp(table_cell(f->table, a, f->columns[i]),
                   table_cell(f->table, b, f->columns[i])) != 0)
            return false;
    return true;
}

static int32_t *slot_of(const finder *f, const groups *g, int64_t row) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < f->count; i++)
        hash = hash_text(hash, table_cell(f->table, row, f->columns[i]));
    for (;; hash++) {
        int32_t *slot = &f->slots[hash & (uint64_t)(f->slot_count - 1)];
        if (!*slot || are_alike(f, row, g->first_rows.at[*slot - 1])) return slot;
    }
}

groups groups_find(const table *t, const int64_t *columns, int64_t count) {
    enum { FIRST_SIZE = 64 };
    finder f = {t, columns, count, allocate(FIRST_SIZE, sizeof *f.slots), FIRST_SIZE};
    groups g = {allocate(t->rows, sizeof *g.of_row)};
    RESERVE(g.first_rows, 1);
    for (int32_t row = 0; row < t->rows; row++) {
        if (row > 0 && are_alike(&f, row, row - 1)) {
            g.of_row[row] = g.of_row[row - 1];
            continue;
        }
        if (2 * g.first_rows.count >= f.slot_count) {
            release(f.slots);
            f.slot_count *= 4;
            f.slots = allocate(f.slot_count, sizeof *f.slots);
            for (int32_t i = 0; i < g.first_rows.count; i++)
                *slot_of(&f, &g, g.first_rows.at[i]) = i + 1;
        }
        int32_t *slot = slot_of(&f, &g, row);
        if (!*slot) {
            PUSH(g.first_rows, row);
            *slot = (int32_t)g.first_rows.count;
        }
        g.of_row[row] = *slot - 1;
    }
    release(f.slots);
    return g;
}

void groups_release(groups *g) {
    release(g->of_row);
    release(g->first_rows.at);
    *g = (groups){0};
}

bool has_column(const column_list *list, int64_t column) {
    for (int64_t i = 0; i < list->count; i++)
        if (list->at[i] == column) return true;
    return false;
}

int64_t column_called(const table *t, const char *name) {
    messages before = hush();
    int64_t column;
    bool found = table_column(t, name, &column);
    unhush(before);
    return found ? column : -1;
}

bool columns_named(const table *t, const char *list, column_list *columns) {
    int64_t count, column = *list ? column_called(t, list) : -1;
    if (column >= 0) {
        PUSH(*columns, column);
        return true;
    }
    char **items = split_list(list, &count);
    for (int64_t i = 0; i < count; i++) {
        if (!table_column(t, items[i], &column)) return false;
        if (!has_column(columns, column)) PUSH(*columns, column);
    }
    return true;
}
