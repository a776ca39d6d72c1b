/* Reads the labels of a table's rows: one for each row, or any number from a column of lists or
   from several columns of 0 and 1. */
#ifndef CLI_LABELS_H
#define CLI_LABELS_H

#include "classify/example.h"
#include "classify/label_lists.h"
#include "model/task_model.h"

enum { MOST_CLASSES = 10000 };

typedef struct label_source {
    const table *table;
    LIST(int64_t) columns; /* one with the labels' names, or else one for each label */
    bool several;
    list_form form;
    bool
        *has_zeros; /* for each column of 0 and 1: whether an empty cell is something else than 0 */
} label_source;

/* Whether a row may have any number of the model's labels, rather than exactly one. */
bool has_several_labels(const model *m);

/* Finds the columns that the model's options name. If it `learns`, decides whether rows have
   several labels, and adds that to the model's facts. */
bool labels_find(model *m, const table *t, int64_t text_column, bool learns, label_source *out);

/* The column in which a row's label is missing, or -1. */
int64_t labels_missing_in(const label_source *s, int64_t row);

/* Sets the model's classes from those of the rows. */
bool labels_learn(model *m, const label_source *s, example_list rows);

/* Gives the rows their labels. */
bool labels_number(const model *m, const label_source *s, example_list rows);

/* Warns of labels that only one of the rows has. */
void labels_warn_of_lonely(const model *m, const label_source *s, example_list rows);

/* What to print between a row's labels. */
const char *labels_joint(const model *m);

#endif
