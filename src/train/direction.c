/* Whether a metric is better low or high. */
#include <string.h>

#include "nn/metrics.h"
#include "train/best.h"

static direction direction_of(const char *path, const metric_table *table) {
    static const struct {
        const char *name;
        direction direction;
    } known[] = {{"loss", DIRECTION_LOWER},
                 {"squared_error", DIRECTION_LOWER},
                 {"absolute_error", DIRECTION_LOWER},
                 {"perplexity", DIRECTION_LOWER},
                 {"accuracy", DIRECTION_HIGHER}};
    for (int i = 0; table && i < table->metrics.count; i++) {
        const metric *m = table->metrics.at[i];
        if (m->direction != DIRECTION_UNKNOWN && strcmp(m->name, path) == 0) return m->direction;
    }
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(known[i].name, slash ? slash + 1 : path) == 0) return known[i].direction;
    return DIRECTION_UNKNOWN;
}

bool best_choose_direction(best_value *best, bool lower, bool higher, const metric_table *metrics,
                           error *e) {
    if (lower && higher)
        return error_set(e, GY_INVALID, "lower_is_better and higher_is_better cannot both be set");
    direction way = lower    ? DIRECTION_LOWER
                    : higher ? DIRECTION_HIGHER
                             : direction_of(best->metric, metrics);
    best->lower_is_better = way == DIRECTION_LOWER;
    return way != DIRECTION_UNKNOWN ||
           error_set(
               e, GY_INVALID,
               "\"%s\" is no loss and none of Gyre's metrics, so it may be better low or high: "
               "set lower_is_better, or else higher_is_better (in Python, lower_is_better=False)",
               best->metric);
}
