/* Holds the table of flags, and the code that walks it. A new flag needs only a row here and a
   field in `options`. */
#include "model/options.h"

#include <gyre/gyre.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"

/* A flag's kind decides the type of its field: bool for SWITCH, int64_t for WHOLE and CHOICE,
   double for REAL, and const char * for the rest. */
typedef enum kind { SWITCH, WHOLE, CHOICE, REAL, PATH, WORDS, COLUMN, ITERATIONS } kind;

typedef struct flag {
    const char *name;
    const char *value; /* its name in the help; for a choice, the words in order, between bars */
    size_t offset;
    kind kind;
    unsigned commands;
    role role;
    const char *help;
    double low, high;
    unsigned required; /* by these training commands */
} flag;

#define AT(field) offsetof(options, field)
enum { USE = EVAL | PREDICT, RUN = TRAIN | USE | GENERATE, ANY = RUN | INSPECT | EXPORT };

/* clang-format off */
static const flag flags[] = {
    {"out", "DIR", AT(out), PATH, TRAIN, PASSING, "the model folder to make or resume", .required = TRAIN},
    {"out", "NAME", AT(out), WORDS, EXPORT, PASSING, "write NAME.c, NAME.h and NAME_tables.h; or ONNX, if NAME ends in .onnx"},
    {"like", "FILE", AT(like), WORDS, EXPORT, PASSING, "for an ONNX file: an npz file with an example of each input"},
    {"maximum-trips", "N", AT(maximum_trips), WHOLE, EXPORT, PASSING, "for an ONNX file: a loop that would make more fails", 1, 1e9},
    {"text", "COLUMN", AT(text), COLUMN, CLASSIFY | TAG | USE, FIXED, "the texts, or a tagger's words"},
    {"label", "COLUMN", AT(label), COLUMN, CLASSIFY | TAG | EVAL, FIXED, "their classes or tags; or A,B,... for columns of 0 and 1"},
    {"sentence", "COLUMN", AT(sentence), COLUMN, TAG | USE, FIXED, "what tells a tagger's sentences apart"},
    {"lines", "auto|columns|words|sentences", AT(lines), CHOICE, PREDICT, PASSING, "for a tagger: what the lines of the file hold"},
    {"label-separator", "TEXT", AT(label_separator), WORDS, CLASSIFY | EVAL, FIXED, "what stands between a row's labels; '' if nothing does"},
    {"keep", "A,B,...", AT(keep), WORDS, PREDICT, PASSING, "print these columns beside labels or tags; or 'all'"},
    {"weight", "COLUMN", AT(weight), COLUMN, CLASSIFY, FIXED, "how much each row counts in training"},
    {"balance", NULL, AT(balance), SWITCH, CLASSIFY, FIXED, "give every class the same total weight"},
    {"target", "COLUMN", AT(target), COLUMN, FORECAST | USE, FIXED, "what to forecast", .required = TRAIN},
    {"horizon", "N", AT(horizon), WHOLE, FORECAST, FIXED, "how many rows ahead", 1, 10000},
    {"series", "COLUMN", AT(series), COLUMN, FORECAST | USE, FIXED, "what tells many series in one file apart"},
    {"known", "A,B,...", AT(known), COLUMN, FORECAST, FIXED, "columns whose values are known ahead"},
    {"time", "COLUMN", AT(time), COLUMN, FORECAST | USE, FIXED, "the dates or times; '' for the file's order"},
    {"inputs", "A,B,...", AT(inputs), COLUMN, FORECAST, FIXED, "other columns to read (default: all numeric)"},
    {"gaps", "auto|missing|zero", AT(gaps), CHOICE, FORECAST, FIXED, "what a time without a row stands for"},
    {"season", "N", AT(season), WHOLE, FORECAST, FIXED, "rows in a season; 1: none (default: from the dates)", 1, 4000},
    {"from", "TIME", AT(from), WORDS, FORECAST | EVAL, FIXED, "score the forecasts of the rows from this time on"},
    {"level", "PERCENT", AT(level), REAL, FORECAST | USE | EXPORT, PASSING, "how often an interval holds the truth (default: 80)", 0.01, 99.9},
    {"model", "auto|net|smoother", AT(model), CHOICE, FORECAST, FIXED, "the kind of forecaster"},

    {"cell", "lstm|gru|simple|norm-lstm", AT(cell), CHOICE, TRAIN, FIXED, "the recurrent cell"},
    {"size", "N", AT(size), WHOLE, TRAIN, FIXED, "units in a layer", 1, 4096},
    {"layers", "N", AT(layers), WHOLE, TRAIN, FIXED, "hidden layers", 1, MOST_LAYERS},
    {"window", "N", AT(window), WHOLE, TRAIN, FIXED, "characters, words or rows seen at a time", 1, 10000},
    {"dropout", "X", AT(dropout), REAL, TRAIN, FIXED, "the share of values dropped in training", 0, 0.95},
    {"rate", "X", AT(rate), REAL, TRAIN, FIXED, "the highest learning rate", 1e-9, 10},
    {"batch", "N", AT(batch), WHOLE, TRAIN, FIXED, "examples in a step", 1, 65536},
    {"holdout", "X", AT(holdout), REAL, TRAIN, FIXED, "the share of the data not trained on", 0.001, 0.9},
    {"seed", "N", AT(seed), WHOLE, TRAIN | GENERATE, FIXED, "of all that is random", 0, 4294967295},
    {"epochs", "N", AT(epochs), WHOLE, TRAIN, LENGTH, "the most passes over the data", 1, 1e6},
    {"steps", "N", AT(steps), WHOLE, TRAIN, LENGTH, "the most steps", 1, 1e12},
    {"patience", "N", AT(patience), WHOLE, TRAIN, LENGTH, "stop after N evaluations without gain; 0: never", 0, 1e6},

    {"prompt", "TEXT", AT(prompt), WORDS, GENERATE, PASSING, "the text to continue"},
    {"length", "N", AT(length), WHOLE, GENERATE, PASSING, "the most characters to add", 0, 1e7},
    {"temperature", "X", AT(temperature), REAL, GENERATE, PASSING, "higher is wilder; 0 takes the likeliest", 0, 100},
    {"stop", "TEXT", AT(stop), WORDS, GENERATE, PASSING, "end as soon as this has been written"},

    {"encoding", "NAME", AT(dialect.named.encoding), WORDS, TRAIN | USE, NOTATION, "of the file, such as shift_jis"},
    {"missing", "A,B,...", AT(dialect.missing), WORDS, CLASSIFY | FORECAST | TAG | USE, FIXED, "what marks a missing value (default: NA, -, ...)"},
    {"decimal", "auto|point|comma", AT(dialect.named.decimal), CHOICE, CLASSIFY | FORECAST | USE, NOTATION, "the decimal mark"},
    {"real", "A,B,...", AT(dialect.named.real), WORDS, FORECAST | USE, NOTATION, "values such as -999 that do not mark a missing one"},
    {"header", "auto|yes|no", AT(dialect.named.header), CHOICE, CLASSIFY | FORECAST | TAG | USE, NOTATION, "whether the file has one, if columns go by number"},
    {"sheet", "NAME", AT(dialect.named.sheet), WORDS, CLASSIFY | FORECAST | TAG | USE, NOTATION, "of a workbook (default: the one with the columns)"},
    {"dates", "auto|dmy|mdy|ymd", AT(dialect.named.dates), CHOICE, FORECAST | USE, NOTATION, "the order in dates like 01/02/03"},

    {"threads", "N", AT(threads), WHOLE, RUN, PASSING, "how many to use (default: one for each core, up to OMP_NUM_THREADS)", 1, 1024},
    {"device", "NAME", AT(device), WORDS, RUN, PASSING, "cpu, or an NVIDIA GPU: cuda, cuda:1, ... (default: cpu)"},
    {"native", NULL, AT(native), SWITCH, RUN, PASSING, "fail unless the model can run as machine code"},
    {"loop", "compiled|host|eager", AT(loop), CHOICE, TRAIN, PASSING, "compile the loop, each step, or nothing"},
    {"iterations-per-loop", "N|TIME", AT(iterations_per_loop), ITERATIONS, TRAIN, PASSING, "steps between reports: 100, 30s, 5m or 1h"},
    {"replicas", "N", AT(replicas), WHOLE, TRAIN, PASSING, "copies that share each batch (default: one a process)", 1, 65536},
    {"cores-per-replica", "N", AT(cores_per_replica), WHOLE, TRAIN, PASSING, "1, 2, 4, ... (default: an even share)", 1, 128},
    {"input-mode", "per-host|per-host-v2|per-shard|broadcast", AT(input_mode), CHOICE, TRAIN, PASSING, "how batches reach the replicas"},
    {"sliced-eval", NULL, AT(sliced_eval), SWITCH, TRAIN, PASSING, "read the held-out part once, and share out its rows"},
    {"parallel-input", NULL, AT(parallel_input), SWITCH, TRAIN, PASSING, "in per-host-v2, replicas read at the same time"},
    {"partition", "AxB", AT(partition), WORDS, TRAIN, PASSING, "in per-host-v2, cut the input by row and time among cores"},
    {"input-delay", "SECONDS", AT(input_delay), WHOLE, TRAIN, PASSING, "wait before the first batch", 0, 1e6},
    {"job-name", "NAME", AT(job_name), WORDS, TRAIN, PASSING, "labels progress and events (default: from TF_CONFIG)"},
    {"json", NULL, AT(json), SWITCH, TRAIN | EVAL | INSPECT, PASSING, "print the results as one JSON object"},
    {"quiet", NULL, AT(quiet), SWITCH, RUN | EXPORT, PASSING, "show no progress, only warnings"},
    {"help", NULL, AT(help), SWITCH, ANY, PASSING, "show this"},
};
/* clang-format on */
_Static_assert(COUNT(flags) <= 64, "`given` has a bit for each flag");

#define FOR_EACH(type, item, array) for (type *item = array; item < array + COUNT(array); item++)
#define OPTION(type, o, f) (*(type *)((char *)(o) + (f)->offset))

static uint64_t bit_of(const flag *f) { return UINT64_C(1) << (f - flags); }

static const flag *flag_of(unsigned commands, const char *name) {
    FOR_EACH (const flag, f, flags)
        if ((f->commands & commands) && strcmp(f->name, name) == 0) return f;
    return NULL;
}

static const flag *flag_called(const char *name) { return flag_of(ANY, name); }

/* ---- Values */

/* The word at that position among a flag's choices, or NULL past the last. */
static const char *choice_at(const flag *f, int64_t position) {
    const char *word = f->value;
    for (; word && position > 0; position--)
        if ((word = strchr(word, '|'))) word++;
    return word ? format("%.*s", (int)strcspn(word, "|"), word) : NULL;
}

/* Sets an option from its text. Returns NULL on success, and otherwise what the value should have
   been. */
static const char *set(const flag *f, const char *text, options *o) {
    char *end;
    double number = strtod(text, &end);
    bool in_range = end > text && !*end && number >= f->low && number <= f->high;
    switch (f->kind) {
    case SWITCH: OPTION(bool, o, f) = strcmp(text, "true") == 0; return NULL;
    case WHOLE:
        if (!in_range || number != floor(number))
            return format("a whole number from %.0f to %.0f", f->low, f->high);
        OPTION(int64_t, o, f) = (int64_t)number;
        return NULL;
    case REAL:
        OPTION(double, o, f) = number;
        return in_range ? NULL : format("a number from %g to %g", f->low, f->high);
    case CHOICE:
        for (int64_t i = 0; choice_at(f, i); i++) {
            OPTION(int64_t, o, f) = i;
            if (same_name(choice_at(f, i), text)) return NULL;
        }
        return format("one of %s", f->value);
    case ITERATIONS:
        if (gy_iterations_parse(NULL, text, &(gy_iterations){0}) != GY_OK)
            return "a count such as 100, or a duration such as 30s, 5m or 1h";
        break;
    case PATH:
        if (!*text) return "the name of a folder";
        break;
    default:
        if (!is_utf8(text)) return "text in UTF-8";
    }
    OPTION(const char *, o, f) = text;
    return NULL;
}

/* An option without a value, or with one that stands for "work it out", is null. */
static cJSON *value_of(const flag *f, const options *o) {
    switch (f->kind) {
    case SWITCH: return cJSON_CreateBool(OPTION(const bool, o, f));
    case CHOICE: {
        int64_t position = OPTION(const int64_t, o, f);
        return position < 0 ? cJSON_CreateNull() : cJSON_CreateString(choice_at(f, position));
    }
    case REAL:
    case WHOLE: {
        double number =
            f->kind == REAL ? OPTION(const double, o, f) : (double)OPTION(const int64_t, o, f);
        return number < f->low ? cJSON_CreateNull() : cJSON_CreateNumber(number);
    }
    default: {
        const char *text = OPTION(const char *const, o, f);
        return text ? cJSON_CreateString(text) : cJSON_CreateNull();
    }
    }
}

static const char *text_of(const cJSON *value) {
    return cJSON_IsString(value) ? value->valuestring : cJSON_PrintUnformatted(value);
}

/* ---- The command line */

static bool unknown_flag(unsigned command, const char *usage, const char *typed) {
    operands known = {0};
    FOR_EACH (const flag, f, flags)
        if (f->commands & command) PUSH(known, f->name);
    return misuse("%s is not a flag of `gyre %s`%s", quoted(typed), usage,
                  suggestion("--", typed, known.at, known.count));
}

/* Takes "--name", "--name=value" or "--name value". */
static bool parse_flag(unsigned command, const char *usage, char ***cursor, options *o) {
    const char *word = strcmp(**cursor, "-h") == 0 ? "--help" : **cursor,
               *value = strchr(word, '=');
    const char *typed = format("%.*s", (int)strcspn(word, "="), word);
    const flag *f = typed[1] == '-' ? flag_of(command, typed + 2) : NULL;
    if (!f) return unknown_flag(command, usage, typed);
    if (f->kind == SWITCH && value) return misuse("%s takes no value", typed);
    if (value) {
        value++;
    } else if (f->kind != SWITCH) {
        value = *++*cursor;
        if (!value || (strncmp(value, "--", 2) == 0 && flag_called(value + 2)))
            return misuse("%s needs a value: %s %s", typed, typed, f->value);
    } else {
        value = "true";
    }
    o->given |= bit_of(f);
    const char *expected = set(f, value, o);
    return !expected || misuse("%s must be %s, not %s", typed, expected, quoted(value));
}

bool options_parse(unsigned command, const char *usage, char **arguments, options *o,
                   operands *rest) {
    bool takes_flags = true;
    for (char **at = arguments; *at && !o->help; at++) {
        if (!takes_flags || (*at)[0] != '-' || !(*at)[1])
            PUSH(*rest, *at);
        else if (strcmp(*at, "--") == 0)
            takes_flags = false;
        else if (!parse_flag(command, usage, &at, o))
            return false;
    }
    FOR_EACH (const flag, f, flags)
        if ((f->required & f->commands & command) && !(o->given & bit_of(f)) && !o->help)
            return misuse("`gyre %s` needs --%s %s: %s", usage, f->name, f->value, f->help);
    return true;
}

void options_print_help(unsigned command, const options *defaults, FILE *out) {
    enum { WIDTH = 22 };
    FOR_EACH (const flag, f, flags) {
        if (!(f->commands & command)) continue;
        const char *start = format("--%s %s", f->name, f->value ? f->value : "");
        const cJSON *value = value_of(f, defaults);
        const char *ending = f->kind != SWITCH && !cJSON_IsNull(value)
                                 ? format(" (default: %s)", text_of(value))
                             : f->kind == COLUMN && (command & USE) ? " (default: as in training)"
                                                                    : "";
        bool is_long = strlen(start) > WIDTH;
        if (is_long) (void)fprintf(out, "  %s\n", start);
        (void)fprintf(out, "  %-*s %s%s\n", WIDTH, is_long ? "" : start, f->help, ending);
    }
}

/* ---- Model folders */

cJSON *options_to_json(unsigned command, role r, const options *o) {
    cJSON *json = cJSON_CreateObject();
    FOR_EACH (const flag, f, flags)
        if (f->role == r && (f->commands & command))
            cJSON_AddItemToObject(json, f->name, value_of(f, o));
    return json;
}

bool options_from_json(unsigned command, role r, const cJSON *json, const char *path, options *o) {
    FOR_EACH (const flag, f, flags) {
        bool is_given = o->given & bit_of(f), applies = f->commands & command;
        if (f->role == r && is_given && !applies)
            return misuse("%s: --%s does not apply to this kind of model", path, f->name);
        if (f->role != r || is_given || !applies) continue;
        const cJSON *value = cJSON_GetObjectItemCaseSensitive(json, f->name);
        bool is_absent = !value || cJSON_IsNull(value),
             is_size = f->kind == WHOLE && f->low > 0 && f->offset != AT(season);
        if (is_absent && !(f->required & command) && !is_size) continue;
        const char *expected = is_absent ? "given" : set(f, text_of(value), o);
        if (expected) return fail("%s: the option \"%s\" must be %s", path, f->name, expected);
    }
    return true;
}

static const char *shown(const cJSON *value) {
    return !value || cJSON_IsNull(value) ? "not given"
           : cJSON_IsBool(value)         ? (cJSON_IsTrue(value) ? "given" : "not given")
           : cJSON_IsString(value)       ? quoted(value->valuestring)
                                         : text_of(value);
}

/* A folder may be older than a flag, which it then lacks. */
static bool is_unset(const flag *f, const cJSON *value) {
    return cJSON_IsNull(value) || (f && cJSON_Compare(value, value_of(f, &(options){0}), true));
}

void options_compare(const cJSON *before, const cJSON *now, buffer *changes) {
    for (const cJSON *value = now->child; value; value = value->next) {
        const cJSON *old = cJSON_GetObjectItemCaseSensitive(before, value->string);
        const flag *f = flag_called(value->string);
        if (!old && is_unset(f, value)) continue;
        bool are_columns = f && f->kind == COLUMN && cJSON_IsString(old) && cJSON_IsString(value);
        if (are_columns ? !same_name(cJSON_GetStringValue(old), value->valuestring)
                        : !cJSON_Compare(old, value, true))
            append_format(changes, "\n  --%s was %s, and is now %s", value->string, shown(old),
                          shown(value));
    }
}
