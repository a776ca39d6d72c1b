/* Turns the rows of a table into a classifier's examples. */
#ifndef CLI_LABELLED_H
#define CLI_LABELLED_H

#include "classify/labels.h"
#include "classify/words.h"

enum { MOST_FEATURES = 50000 };

typedef struct labelled {
    table table;
    int64_t text_column;
    example_list parts[2]; /* after learning, the held-out part follows the other in memory */
} labelled;

typedef enum purpose { TO_LEARN, TO_EVALUATE, TO_PREDICT } purpose;

/* To learn, it sets the model's classes and vocabulary and holds out a share of each class; neither
   depends on the order of the rows. It also sets the window if that is 0. Otherwise all rows are
   held out, in order. To predict, labels are not read, and every row has an example, even an empty
   one.
 */
bool labelled_read(model *m, const char *path, purpose p, labelled *data);

/* After learning: the rows of both parts. */
static inline example_list labelled_rows(const labelled *data) {
    return (example_list){data->parts[TRAINING].at,
                          data->parts[TRAINING].count + data->parts[HELD_OUT].count};
}

#endif
