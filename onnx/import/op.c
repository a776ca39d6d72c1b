/* Finds ops by name. */
#include "import/op.h"

#include <string.h>

const op *find_op(const char *name) {
    static const op *const families[] = {
        shape_ops,      arithmetic_ops, making_ops,           cutting_ops,     indexing_ops,
        activation_ops, product_ops,    reduction_ops,        convolution_ops, norm_ops,
        pooling_ops,    recurrent_ops,  branch_ops,           loop_ops,        scan_ops,
        sequence_ops,   attention_ops,  linear_attention_ops, loss_ops};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        for (const op *row = families[i]; row->name; row++)
            if (*row->name == *name && strcmp(row->name, name) == 0) return row;
    return NULL;
}

int word_position(const char *words, const char *word) {
    size_t wanted = strlen(word);
    for (int position = 0; words && *words; position++) {
        size_t length = strcspn(words, " ");
        if (length == wanted && memcmp(words, word, length) == 0) return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}
