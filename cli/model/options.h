/* The command's options. Every flag is in one table, which parsing, help, the model folder and the
   check on resuming all read. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <cJSON.h>
#include <stdio.h>

#include "read/table.h"

/* The commands, as bits. */
enum {
    TEXT = 1,
    CLASSIFY = 2,
    FORECAST = 4,
    EVAL = 8,
    PREDICT = 16,
    GENERATE = 32,
    INSPECT = 64,
    EXPORT = 128,
    TAG = 256,
    TRAIN = TEXT | CLASSIFY | FORECAST | TAG,
};

enum { MOST_LAYERS = 8 };
enum { CELL_NONE = -1, CELL_LSTM, CELL_GRU, CELL_SIMPLE, CELL_NORM_LSTM };
enum { MODEL_AUTO, MODEL_NET, MODEL_SMOOTHER };
enum { LOOP_COMPILED, LOOP_HOST, LOOP_EAGER };

typedef struct options {
    const char *out, *like;
    int64_t maximum_trips;
    const char *text, *label, *weight, *target, *series, *time, *inputs, *known;
    const char *label_separator, *keep;
    const char *from;
    int64_t model, season, gaps;
    double level;
    const char *sentence;
    int64_t lines;
    bool balance;
    int64_t horizon, window, cell, size, layers;
    double dropout, rate, holdout;
    int64_t batch, seed, steps, epochs, patience;
    const char *prompt, *stop;
    double temperature;
    int64_t length;
    dialect dialect;
    const char *device;
    int64_t threads, loop;
    bool native;
    int64_t replicas, cores_per_replica, input_mode, input_delay;
    const char *partition, *job_name;
    bool sliced_eval, parallel_input;
    const char *iterations_per_loop;
    bool json, quiet, help;

    uint64_t given; /* a bit for each flag on the command line */
} options;

/* What a flag means to a model folder. */
typedef enum role {
    PASSING,  /* nothing: it may differ in every run */
    FIXED,    /* it is part of the model, and a resumed run must agree */
    LENGTH,   /* it is recorded, and a resumed run may change it */
    NOTATION, /* it is recorded, and used for later files whose content does not tell */
} role;

typedef LIST(const char *) operands;

/* `*o` holds the defaults. What is not a flag goes to `rest`. `usage` is for messages. */
bool options_parse(unsigned command, const char *usage, char **arguments, options *o,
                   operands *rest);
void options_print_help(unsigned command, const options *defaults, FILE *out);

/* The options of a training command that have this role, by the names of their flags. */
cJSON *options_to_json(unsigned command, role r, const options *o);

/* Sets those of this role that the command line has not. `path` is for messages. */
bool options_from_json(unsigned command, role r, const cJSON *json, const char *path, options *o);

/* Appends a line for each option that differs between two results of `options_to_json`. */
void options_compare(const cJSON *before, const cJSON *now, buffer *changes);

#endif
