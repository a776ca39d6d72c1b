/* The `gyre` command: finds which command is meant, parses its flags, and runs it. Results go to
   standard output. Progress, notes and warnings go to standard error, and --quiet leaves only the
   warnings. */
#include <errno.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "commands.h"
#include "model/folder.h"
#include "model/resume.h"
#include "tasks/tasks.h"

typedef struct command {
    const char *name;
    const task *task; /* for `train`: its name is the next word */
    unsigned bit;
    bool (*run)(model *m, const char *const *words);
    int64_t operand_count;
    const char *operands, *summary, *examples;
} command;

static const command commands[] = {
    {"train", &text_task, TEXT, command_train, 1, "FILE --out DIR",
     "Trains a character language model on a text file.",
     "  gyre train text novel.txt --out novel\n"
     "  gyre train text code.txt.gz --out code --size 512 --layers 2 --epochs 20\n"},
    {"train", &classify_task, CLASSIFY, command_train, 1,
     "FILE --text COLUMN --label COLUMN --out DIR",
     "Trains a text classifier on the rows of a table, with one label for each or several.",
     "  gyre train classify mail.csv --text body --label topic --out topics\n"
     "  gyre train classify mail.csv --text body --label spam --balance --out spam\n"
     "  gyre train classify posts.csv --text post --label rude,threat,advert --out filter\n"},
    {"train", &forecast_task, FORECAST, command_train, 1,
     "FILE --target COLUMN --horizon N --out DIR",
     "Trains a forecaster on one time series, or on many.",
     "  gyre train forecast shop.csv --target sales --horizon 7 --out sales\n"
     "  gyre train forecast shops.csv --target sales --series shop --known promo --horizon 7 --out "
     "all\n"
     "  gyre train forecast grid.csv --target load --inputs wind,sun --out load\n"},
    {"train", &tag_task, TAG, command_train, 1, "FILE --out DIR",
     "Trains a tagger on CoNLL-U, or on a word and its tag on each line.",
     "  gyre train tag names.conll --out names\n"
     "  gyre train tag treebank.conllu --label xpos --out grammar\n"},
    {"eval", NULL, EVAL, command_eval, 2, "DIR FILE",
     "Measures a model on a file like the one that it was trained on.",
     "  gyre eval topics test.csv --json\n"},
    {"predict", NULL, PREDICT, command_predict, 2, "DIR FILE",
     "Prints CSV: a label for each row, a tag for each word, or a forecast.",
     "  gyre predict topics new.csv > labelled.csv\n"
     "  gyre predict sales shop.csv\n"
     "  gyre predict model.onnx inputs.npz > outputs.json\n"},
    {"generate", NULL, GENERATE, command_generate, 1, "DIR", "Writes text with a language model.",
     "  gyre generate novel --prompt 'It was' --temperature 0.7 --stop .\n"},
    {"inspect", NULL, INSPECT, command_inspect, 1, "DIR",
     "Describes a model: its data, options, weights and held-out loss.",
     "  gyre inspect topics\n"
     "  gyre inspect model.onnx\n"},
    {"export", NULL, EXPORT, command_export, 1, "DIR --out NAME",
     "Writes a model as C source that needs only the C library, or as ONNX.",
     "  gyre export sales --out src/sales\n"
     "  gyre export sales --out sales.onnx\n"
     "  gyre export model.onnx --like inputs.npz --out src/model\n"},
};

static const char *full_name(const command *c) {
    return c->task ? format("%s %s", c->name, c->task->name) : c->name;
}

static options defaults_of(const task *t) {
    options o = t ? t->defaults : (options){.temperature = 0.8, .length = 500};
    o.layers = most(o.layers, 1);
    o.patience = 5;
    o.iterations_per_loop = "1s";
    return o;
}

/* Prints the usage of all commands, or of those with this name. */
static void print_overview(const char *name, FILE *out) {
    (void)fputs("Train a sequence model on your own file, and use it.\n\nUsage:\n", out);
    for (const command *c = commands; c < commands + COUNT(commands); c++)
        if (!name || strcmp(name, c->name) == 0)
            (void)fprintf(out, "  gyre %s %s\n      %s\n", full_name(c), c->operands, c->summary);
    (void)fputs("  gyre --version\n\nExamples:\n", out);
    for (const command *c = commands; c < commands + COUNT(commands); c++)
        if (!name || strcmp(name, c->name) == 0)
            (void)fprintf(out, "%.*s\n", (int)strcspn(c->examples, "\n"), c->examples);
    (void)fputs("\nEach command lists its flags with --help, as in `gyre train text --help`.\n",
                out);
}

static void print_help(const command *c) {
    printf("%s\n\nUsage:\n  gyre %s %s [FLAGS]\n\nExamples:\n%s\nFlags:\n", c->summary,
           full_name(c), c->operands, c->examples);
    options defaults = defaults_of(c->task);
    options_print_help(c->bit, &defaults, stdout);
    if (c->task) putchar('\n');
    if (c->task && c->task->epochs)
        printf("By default it trains for up to %" PRId64
               " epochs: more on little data, fewer on much.\n",
               c->task->epochs);
    if (c->task) puts("Ctrl-C saves and exits, and the same command resumes.");
}

static bool asks_for_help(const char *word) {
    return word &&
           (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0);
}

static bool unknown_command(char **words) {
    bool lacks_task = strcmp(words[0], "train") == 0;
    operands known = {0};
    for (const command *c = commands; c < commands + COUNT(commands); c++)
        if (c->task || !lacks_task) PUSH(known, lacks_task ? c->task->name : c->name);
    if (lacks_task)
        return misuse("`gyre train` needs a task first: text, classify, forecast or tag%s",
                      words[1] ? suggestion("", words[1], known.at, known.count) : "");
    PUSH(known, "--help");
    PUSH(known, "--version");
    for (const task *const *t = tasks; *t; t++) PUSH(known, format("train %s", (*t)->name));
    return misuse("%s is not a command%s\n`gyre --help` lists the commands.", quoted(words[0]),
                  suggestion("", words[0], known.at, known.count));
}

/* A model has a cell if the command line names one, or if it resumes a run that has one. */
static bool has_cell(const options *o) {
    cJSON *description;
    return o->cell != CELL_NONE ||
           (folder_has(o->out, DESCRIPTION_FILE) &&
            folder_read_json(o->out, DESCRIPTION_FILE, &description) &&
            description_has_cell(description) && !folder_is_untrained(o->out));
}

static bool run_command(const command *c, const task *t, char **arguments, bool helps, model *m) {
    *m = (model){t, defaults_of(t)};
    m->options.help = helps;
    operands rest = {0};
    if (!options_parse(c->bit, full_name(c), arguments, &m->options, &rest)) return false;
    if (m->options.help) return print_help(c), true;
    if (t && t->with_cell && has_cell(&m->options))
        return run_command(c, t->with_cell, arguments, helps, m);
    if (rest.count != c->operand_count)
        return misuse("%s\nUsage: gyre %s %s",
                      rest.count < c->operand_count ? "an argument is missing"
                                                    : format("%s is one argument too many",
                                                             quoted(rest.at[c->operand_count])),
                      full_name(c), c->operands);
    said.quiet = m->options.quiet;
    return c->run(m, rest.at);
}

static bool dispatch(char **words, model *m) {
    bool helps = asks_for_help(words[0]);
    words += helps;
    if (!words[0]) {
        print_overview(NULL, helps ? stdout : stderr);
        said.status = helps ? 0 : EXIT_MISUSE;
        return helps;
    }
    if (strcmp(words[0], "--version") == 0) return printf("gyre %s\n", gy_version()), true;
    for (const command *c = commands; c < commands + COUNT(commands); c++) {
        if (strcmp(words[0], c->name) != 0) continue;
        if (!c->task) return run_command(c, NULL, words + 1, helps, m);
        if (words[1] && strcmp(words[1], c->task->name) == 0)
            return run_command(c, c->task, words + 2, helps, m);
        if (words[1] ? asks_for_help(words[1]) : helps)
            return print_overview(c->name, stdout), true;
    }
    return unknown_command(words);
}

int main(int argc, char **argv) {
    json_start();
    model m = {0};
    if (dispatch(argv + (argc > 0), &m) && (fflush(stdout) != 0 || ferror(stdout)))
        record_failure(EXIT_FAILED, "the output cannot be written: %s", strerror(errno));
    if (said.failure) (void)fprintf(stderr, "gyre: %s\n", said.failure);
    gy_context_free(m.context);
    release_all();
    return said.status;
}
