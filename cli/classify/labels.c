/* A model's facts say whether it gives several labels, and how its training file separated them.
   Any form of file can be evaluated on any model that gives several labels.

   A label's own column may hold 1 and 0, true and false, yes and no, or x and nothing. An empty
   list means that no label applies, but null among JSON arrays is a missing answer, and its row is
   left out. JSON arrays that all have exactly one label give one class for each row. */
#include "classify/labels.h"

#include <stdlib.h>
#include <strings.h>

#include "base/comparisons.h"
#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"
#include "model/resume.h"

bool has_several_labels(const model *m) {
    return cJSON_IsTrue(json_get(m->facts, "several_labels"));
}

static int32_t number_label(names *keys, const char *label, bool learns) {
    char *key = label_key(label);
    int32_t number = learns ? names_add(keys, key) : names_find(keys, key);
    release(key);
    return number;
}

static names keys_of_classes(const model *m) {
    names keys = {0};
    for (int64_t i = 0; i < m->classes.count; i++) number_label(&keys, m->classes.at[i], true);
    return keys;
}

/* ---- Columns of 0 and 1 */

enum { NO, YES, NEITHER };

static int answer_in(const char *cell) {
    static const char *const spellings[][7] = {
        [NO] = {"0", "0.0", "0,0", "false", "no", "f", "n"},
        [YES] = {"1", "1.0", "1,0", "true", "yes", "t", "y"}};
    for (int answer = NO; answer <= YES; answer++)
        for (int i = 0; i < COUNT(spellings[answer]); i++)
            if (strcasecmp(cell, spellings[answer][i]) == 0) return answer;
    return strcasecmp(cell, "x") == 0 ? YES : NEITHER;
}

static bool check_answers(label_source *s) {
    const table *t = s->table;
    s->has_zeros = allocate(s->columns.count, sizeof *s->has_zeros);
    for (int64_t row = 0; row < t->rows; row++)
        for (int64_t i = 0; i < s->columns.count; i++) {
            const char *cell = table_cell(t, row, s->columns.at[i]);
            if (table_is_missing(t, cell)) continue;
            int answer = answer_in(cell);
            s->has_zeros[i] |= answer == NO;
            if (answer == NEITHER)
                return fail("%s: %s is neither 0 nor 1; where --label names several columns, each "
                            "says whether the row has that label",
                            table_place(t, row, s->columns.at[i]), quoted(cell));
        }
    return true;
}

/* ---- Finding the labels */

/* A column's own name may have a comma. */
static bool find_columns(const char *flag, label_source *s) {
    const table *t = s->table;
    bool is_one = !strchr(flag, ',');
    for (int64_t i = 0; i < t->columns; i++) is_one |= same_name(t->names[i], flag);
    int64_t count = 1;
    char **wanted = is_one ? NULL : split_list(flag, &count);
    for (int64_t i = 0, column; i < most(count, 1); i++) {
        if (!table_column(t, wanted && count ? wanted[i] : flag, &column)) return false;
        for (int64_t k = 0; k < i; k++)
            if (s->columns.at[k] == column)
                return misuse("--label names the column %s twice", quoted(t->names[column]));
        PUSH(s->columns, column);
    }
    return true;
}

/* "NA" may be North America, and "-" the opposite of "+". */
static bool markers_are_rare(const table *t, int64_t column) {
    incidents marked = {0};
    for (int64_t row = 0; !t->dialect.missing && row < t->rows; row++) {
        const char *cell = table_cell(t, row, column);
        if (*cell && table_is_missing(t, cell)) incident(&marked, row);
    }
    if (marked.count < 5 || 10 * marked.count <= t->rows) return true;
    const char *cell = table_cell(t, marked.first_row, column);
    return fail("%s: %s have a label such as %s, which may be a class or a missing value; pass "
                "--missing '' to keep them, or --missing=%s to leave them out",
                table_place(t, marked.first_row, column), counted(marked.count, "row"),
                quoted(cell), quoted(cell));
}

/* A trained model without facts took every cell for one class, and its run must go on that way. */
static bool resumes_whole_cells(const model *m) {
    const char *folder = m->options.out;
    cJSON *description;
    return folder && folder_has(folder, DESCRIPTION_FILE) && !folder_is_untrained(folder) &&
           folder_read_json(folder, DESCRIPTION_FILE, &description) &&
           !json_get(description, "facts");
}

static bool learn_form(model *m, label_source *s) {
    const char *named = m->options.label_separator;
    s->several = s->columns.count > 1 ||
                 lists_recognise(s->table, s->columns.at[0],
                                 !named && resumes_whole_cells(m) ? "" : named, &s->form);
    cJSON_AddBoolToObject(m->facts, "several_labels", s->several);
    if (s->form.separators.count)
        cJSON_AddItemToObject(
            m->facts, "separators",
            cJSON_CreateStringArray(s->form.separators.at, (int)s->form.separators.count));
    if (s->form.is_positional) cJSON_AddTrueToObject(m->facts, "positional");
    return s->columns.count > 1 || markers_are_rare(s->table, s->columns.at[0]);
}

/* The usual separators that are in no class's name cannot be misread, so they always count. */
static const char *const usual_separators[] = {",", ";", "|", "\n"};

static bool is_in_a_class(const model *m, const char *text) {
    for (int64_t i = 0; i < m->classes.count; i++)
        if (strstr(m->classes.at[i], text)) return true;
    return false;
}

static void recall_form(const model *m, list_form *form) {
    const char *named = m->options.label_separator;
    if (named && *named) PUSH(form->separators, named);
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(m->facts, "separators")) {
        if (cJSON_IsString(item) && *item->valuestring) PUSH(form->separators, item->valuestring);
    }
    for (int i = 0; i < COUNT(usual_separators); i++)
        if (!is_in_a_class(m, usual_separators[i])) PUSH(form->separators, usual_separators[i]);
    form->is_positional = cJSON_IsTrue(json_get(m->facts, "positional"));
}

const char *labels_joint(const model *m) {
    list_form form = {0};
    recall_form(m, &form);
    for (int64_t i = 0; i < form.separators.count; i++)
        if (!strchr(form.separators.at[i], '\n')) return form.separators.at[i];
    return "\n";
}

bool labels_find(model *m, const table *t, int64_t text_column, bool learns, label_source *s) {
    *s = (label_source){t, .several = has_several_labels(m)};
    if (!find_columns(m->options.label, s)) return false;
    for (int64_t i = 0; i < s->columns.count; i++)
        if (s->columns.at[i] == text_column)
            return misuse("--text and --label name the same column");
    if (s->columns.count > 1 && !learns && !s->several)
        return misuse("--label names several columns, but the model gives one class for each row");
    if (s->columns.count > 1 && !check_answers(s)) return false;
    if (learns) return learn_form(m, s);
    if (s->several) recall_form(m, &s->form);
    return true;
}

int64_t labels_missing_in(const label_source *s, int64_t row) {
    for (int64_t i = 0; i < s->columns.count; i++) {
        const char *cell = table_cell(s->table, row, s->columns.at[i]);
        /* JSON has [] for no label, so there an empty cell is null. */
        bool has_arrays = table_has_lists(s->table, s->columns.at[i]) && !s->table->is_fasttext;
        bool may_be_empty = s->has_zeros ? !s->has_zeros[i] : s->several && !has_arrays;
        if (!s->several && strcmp(cell, EMPTY_ITEM) == 0) return s->columns.at[i];
        if (*cell ? table_is_missing(s->table, cell) : !may_be_empty) return s->columns.at[i];
    }
    return -1;
}

/* ---- Classes */

/* The labels of a row, as `lists_split` gives them. */
static void spell_labels(const label_source *s, int64_t row, buffer *parts) {
    const char *cell = table_cell(s->table, row, s->columns.at[0]);
    if (s->several) {
        lists_split(&s->form, cell, parts);
    } else {
        parts->count = 0;
        append(parts, cell, (int64_t)strlen(cell) + 1);
    }
}

/* Each class goes by its commonest spelling. */
static bool learn_names(model *m, const label_source *s, example_list rows) {
    const table *t = s->table;
    names spellings = {0}, keys = {0};
    int64_t *uses = allocate(MOST_CLASSES + 1, sizeof *uses);
    buffer parts = {0};
    for (const example *e = rows.at; e < rows.at + rows.count; e++) {
        spell_labels(s, e->row, &parts);
        FOR_EACH_PART (label, parts) {
            uses[names_add(&spellings, label)]++;
            if (spellings.count > MOST_CLASSES)
                return fail("%s: there are more than %d different labels, which is the limit",
                            table_place(t, e->row, s->columns.at[0]), MOST_CLASSES);
        }
    }
    spellings = names_commonest(&spellings, uses, MOST_CLASSES);
    const char **chosen = allocate(spellings.count, sizeof *chosen);
    for (int64_t i = 0; i < spellings.count; i++) {
        int32_t number = number_label(&keys, spellings.at[i], true);
        if (chosen[number])
            warn("%s: the label %s is taken as %s", t->path, quoted(spellings.at[i]),
                 quoted(chosen[number]));
        else
            chosen[number] = spellings.at[i];
    }
    qsort(chosen, (size_t)keys.count, sizeof *chosen, by_text);
    for (int64_t i = 0; i < keys.count; i++) names_add(&m->classes, chosen[i]);
    return true;
}

static bool name_classes_by_columns(model *m, const label_source *s) {
    names keys = {0};
    for (int64_t i = 0; i < s->columns.count; i++) {
        const char *name = s->table->names[s->columns.at[i]];
        if (number_label(&keys, name, true) != i)
            return fail("%s: two columns of labels are called %s; rename one", s->table->path,
                        quoted(name));
        names_add(&m->classes, name);
    }
    return true;
}

bool labels_learn(model *m, const label_source *s, example_list rows) {
    if (s->columns.count > 1) return name_classes_by_columns(m, s);
    if (!learn_names(m, s, rows)) return false;
    const char *place = table_place(s->table, rows.at[0].row, s->columns.at[0]);
    if (m->classes.count == 0) return fail("%s: no row has a label", place);
    if (s->several) return true;
    if (m->classes.count < 2)
        return fail("%s: every row has the label %s, and a classifier needs two classes or more",
                    place, quoted(m->classes.at[0]));
    return 2 * m->classes.count <= rows.count ||
           fail("%s: %s have %s, too few of each to learn from; is this the right column?", place,
                counted(rows.count, "row"), counted(m->classes.count, "different label"));
}

/* ---- Numbering */

typedef LIST(int32_t) number_list;

static int by_number(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* Columns stand for the classes of their names. Other names are taken in the classes' order. */
static bool match_columns(const model *m, const label_source *s, int32_t *classes) {
    int64_t matched = 0;
    for (int64_t i = 0; i < s->columns.count; i++) {
        const char *name = s->table->names[s->columns.at[i]];
        classes[i] = names_find(&m->classes, name);
        for (int32_t c = 0; classes[i] < 0 && c < m->classes.count; c++)
            if (same_name(name, m->classes.at[c])) classes[i] = c;
        matched += classes[i] >= 0;
    }
    if (s->columns.count != m->classes.count)
        return misuse("--label names %s, and the model has %s", counted(s->columns.count, "column"),
                      counted(m->classes.count, "label"));
    for (int32_t i = 0; matched < s->columns.count && i < s->columns.count; i++) {
        if (classes[i] != i)
            warn("%s: the column %s is taken for the label %s, by its position in --label",
                 s->table->path, quoted(s->table->names[s->columns.at[i]]),
                 quoted(m->classes.at[i]));
        classes[i] = i;
    }
    return true;
}

/* Appends the count of the numbers, and then the numbers in order and without repeats. */
static void append_set(number_list *all, number_list set) {
    if (set.count) qsort(set.at, (size_t)set.count, sizeof *set.at, by_number);
    int64_t start = all->count;
    PUSH(*all, 0);
    for (int64_t i = 0; i < set.count; i++)
        if (i == 0 || set.at[i] < 0 || set.at[i] != set.at[i - 1]) PUSH(*all, set.at[i]);
    all->at[start] = (int32_t)(all->count - start - 1);
}

static int64_t *count_uses(const model *m, example_list rows) {
    int64_t *uses = allocate(m->classes.count, sizeof *uses);
    for (const example *e = rows.at; e < rows.at + rows.count; e++) {
        if (!e->labels) uses[e->label]++;
        for (int32_t i = 1; e->labels && i <= e->labels[0]; i++)
            if (e->labels[i] >= 0) uses[e->labels[i]]++;
    }
    return uses;
}

static void attach_sets(const model *m, const label_source *s, const int32_t *sets,
                        example_list rows) {
    incidents bare = {0};
    for (example *e = rows.at; e < rows.at + rows.count; sets += 1 + *sets, e++) {
        e->labels = sets;
        if (!*table_cell(s->table, e->row, s->columns.at[0]) && s->columns.count == 1)
            incident(&bare, e->row);
    }
    const int64_t *uses = count_uses(m, rows);
    int32_t none = (int32_t)m->classes.count;
    for (example *e = rows.at; e < rows.at + rows.count; e++) {
        e->label = none;
        for (const int32_t *c = e->labels + 1; c <= e->labels + *e->labels; c++)
            if (*c >= 0 && (e->label == none || uses[*c] < uses[e->label])) e->label = *c;
    }
    table_warn(s->table, bare, s->columns.at[0],
               "the cell is empty, which is taken to mean that no label applies to the row");
}

bool labels_number(const model *m, const label_source *s, example_list rows) {
    const table *t = s->table;
    int32_t *classes = allocate(s->columns.count, sizeof *classes);
    if (s->columns.count > 1 && !match_columns(m, s, classes)) return false;
    names keys = keys_of_classes(m);
    number_list sets = {0}, set = {0};
    RESERVE(sets, rows.count);
    buffer parts = {0};
    incidents unknown = {0};
    const char *first_unknown = NULL;
    for (example *e = rows.at; e < rows.at + rows.count; e++) {
        set.count = 0;
        if (s->columns.count > 1) {
            for (int64_t i = 0; i < s->columns.count; i++)
                if (answer_in(table_cell(t, e->row, s->columns.at[i])) == YES)
                    PUSH(set, classes[i]);
        } else {
            spell_labels(s, e->row, &parts);
            bool is_known = true;
            FOR_EACH_PART (label, parts) {
                PUSH(set, e->label = number_label(&keys, label, false));
                if (e->label < 0 && !first_unknown) first_unknown = quoted(label);
                is_known &= e->label >= 0;
            }
            if (!is_known) incident(&unknown, e->row);
        }
        if (s->several) append_set(&sets, set);
    }
    if (s->several) attach_sets(m, s, sets.at, rows);
    if (unknown.count)
        table_warn(t, unknown, s->columns.at[0],
                   format("the model has no class %s, so the %s, and not in the loss",
                          first_unknown,
                          s->several ? "label counts as missed" : "row counts as wrong"));
    return true;
}

void labels_warn_of_lonely(const model *m, const label_source *s, example_list rows) {
    const int64_t *uses = count_uses(m, rows);
    incidents lonely = {0};
    int32_t first = 0;
    for (const example *e = rows.at; e < rows.at + rows.count; e++) {
        if (e->label == m->classes.count || uses[e->label] > 1) continue;
        if (!lonely.count) first = e->label;
        incident(&lonely, e->row);
    }
    table_warn(s->table, lonely, s->columns.at[s->columns.count > 1 ? first : 0],
               format("no other row has the label %s", quoted(m->classes.at[first])));
    for (int64_t c = 0; c < m->classes.count; c++)
        if (uses[c] == 0)
            warn("%s: no row has the label %s", s->table->path, quoted(m->classes.at[c]));
}
