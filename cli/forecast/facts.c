/* The facts hold the calendar, the seasons, and for each series of the model's vocabulary the slots
   at which the two copies' training data ended. They let `eval` tell the rows that were trained on,
   also in a file that has lost the series' names or has no times.

   A trained series is known by its name, or in a file of one series by hashes of its first or last
   values. The facts also hold the level of the intervals, and whether each series was ever
   negative. One that was not gets no negative forecast or bound. */
#include "forecast/facts.h"

#include <math.h>

#include "base/message.h"
#include "base/unicode.h"
#include "model/folder.h"

/* The facts of one series are a list of numbers. The last two are stamps of its two ends. */
enum { BORDER_SLOT, END_SLOT, HAS_NEGATIVES, OPENING, CLOSING, SERIES_FACTS };
enum { STAMPED_ROWS = 8 };

static double fact_at(const cJSON *list, int position) {
    return cJSON_GetNumberValue(cJSON_GetArrayItem(list, position));
}

bool facts_are_whole(const model *m) {
    calendar trained = {0};
    const cJSON *seasons = json_get(m->facts, "seasons"), *all = json_get(m->facts, "series"),
                *item;
    double known = json_number(m->facts, "known"), level = json_number(m->facts, "level");
    bool whole = known >= 0 && known < (double)m->columns.count && level > 0 && level < 1 &&
                 m->options.window > 1 && m->options.model != MODEL_AUTO &&
                 cJSON_GetArraySize(seasons) <= MOST_SEASONS && m->vocabulary.count > 0 &&
                 cJSON_GetArraySize(all) == m->vocabulary.count &&
                 calendar_from_json(json_get(m->facts, "calendar"), &trained);
    cJSON_ArrayForEach(item, seasons) whole =
        whole && item->valuedouble >= 2 && item->valuedouble < (double)m->options.window;
    cJSON_ArrayForEach(item, all) whole =
        whole && fabs(fact_at(item, BORDER_SLOT)) < 1e17 && fabs(fact_at(item, END_SLOT)) < 1e17;
    const cJSON *leap_year = json_get(m->facts, "leap_year");
    if (!whole || !leap_year) return whole;
    if (!(leap_year->valuedouble > 0 && leap_year->valuedouble < 1e9)) return false;
    design d = design_of(m);
    return d.leap_year == leap_year_of(&d, &trained);
}

design design_of(const model *m) {
    design d = {m->options.window,
                m->options.horizon,
                m->columns.count,
                (int64_t)json_number(m->facts, "known"),
                {1}};
    const cJSON *season;
    cJSON_ArrayForEach(season, json_get(m->facts, "seasons")) d.seasons[d.season_count++] =
        (int64_t)season->valuedouble;
    if (json_get(m->facts, "leap_year")) d.leap_year = (int64_t)json_number(m->facts, "leap_year");
    d.has_few_weeks = d.season_count > 1 && cJSON_IsTrue(json_get(m->facts, "has_few_weeks"));
    return d;
}

bool facts_have_negatives(const model *m) {
    const cJSON *item;
    bool found = false;
    cJSON_ArrayForEach(item, json_get(m->facts, "series")) found |=
        fact_at(item, HAS_NEGATIVES) > 0;
    return found;
}

/* A hash of the few values before row `end`, small enough for JSON to keep it exactly. */
static double stamp(record y, int64_t end) {
    uint64_t hash = 0;
    for (int64_t row = most(end - STAMPED_ROWS, 0); row < end; row++)
        hash = hash_bytes(hash, &(float){(float)record_at(y, row)}, sizeof(float));
    return (double)(hash >> 20);
}

static double opening_of(record y) { return stamp(y, least(STAMPED_ROWS, y.rows)); }

void facts_remember(model *m, const collection *c) {
    const design *d = &c->design;
    double level = interval_level(m);
    m->facts = cJSON_CreateObject();
    cJSON_AddItemToObject(m->facts, "calendar", calendar_to_json(&c->panel.calendar));
    cJSON_AddNumberToObject(m->facts, "known", (double)d->known);
    cJSON_AddNumberToObject(m->facts, "level", level);
    if (d->leap_year) cJSON_AddNumberToObject(m->facts, "leap_year", (double)d->leap_year);
    if (d->has_few_weeks) cJSON_AddTrueToObject(m->facts, "has_few_weeks");
    cJSON *seasons = cJSON_AddArrayToObject(m->facts, "seasons"),
          *all = cJSON_AddArrayToObject(m->facts, "series");
    for (int i = 0; i < d->season_count; i++)
        cJSON_AddItemToArray(seasons, cJSON_CreateNumber((double)d->seasons[i]));
    for (track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        const series *s = e->series;
        e->number = names_add(&m->vocabulary, s->name) + 1;
        const double facts[] = {[BORDER_SLOT] = (double)(s->first + e->border),
                                [END_SLOT] = (double)(s->first + e->end),
                                [HAS_NEGATIVES] = e->floor < 0,
                                [OPENING] = opening_of(targets_of(c, e)),
                                [CLOSING] = stamp(targets_of(c, e), e->end)};
        cJSON_AddItemToArray(all, cJSON_CreateDoubleArray(facts, SERIES_FACTS));
    }
}

/* ---- Recalling */

/* The slot that row 0 of the series had in training, or NaN if it is not those rows. Without times,
   a file must begin as the training data did, or else hold its end. */
static double first_slot(const collection *c, const track *e, const cJSON *facts) {
    record y = targets_of(c, e);
    if (!c->panel.calendar.counts_rows || fact_at(facts, OPENING) == opening_of(y))
        return (double)e->series->first;
    double closing = fact_at(facts, CLOSING);
    for (int64_t end = y.rows; end > 0; end--)
        if (stamp(y, end) == closing) return fact_at(facts, END_SLOT) - (double)end;
    return NAN;
}

/* The number of the trained series that begins or ends with the same values, or 0. */
static int64_t number_by_values(const collection *c, const track *e, const cJSON *const *lists,
                                int64_t count) {
    record y = targets_of(c, e);
    for (int64_t i = 1; i <= count; i++) {
        int64_t end = (int64_t)fact_at(lists[i], END_SLOT) - e->series->first;
        if (fact_at(lists[i], OPENING) == opening_of(y) ||
            (end > 0 && end <= y.rows && fact_at(lists[i], CLOSING) == stamp(y, end)))
            return i;
    }
    return 0;
}

void facts_recall(const model *m, collection *c) {
    int64_t count = 0, *by_spelling = allocate(m->vocabulary.count + 1, sizeof *by_spelling);
    const cJSON **lists = allocate(m->vocabulary.count + 1, sizeof(const cJSON *)), *item;
    names spellings = {0};
    cJSON_ArrayForEach(item, json_get(m->facts, "series")) {
        int32_t spelling = names_add(&spellings, folded(m->vocabulary.at[count]));
        lists[by_spelling[spelling + 1] = ++count] = item;
    }
    bool has_negatives = facts_have_negatives(m), is_lone = c->panel.series.count == 1;
    for (track *e = c->tracks; e < c->tracks + c->panel.series.count; e++) {
        const char *name = e->series->name;
        bool lacks_name = is_lone && count == 1 && (!*name || !*m->vocabulary.at[0]);
        e->number = lacks_name ? 1 : names_find(&m->vocabulary, name) + 1;
        if (!e->number) e->number = by_spelling[names_find(&spellings, folded(name)) + 1];
        if (!e->number && is_lone) e->number = number_by_values(c, e, lists, count);
        const cJSON *facts = lists[e->number];
        if (facts ? fact_at(facts, HAS_NEGATIVES) > 0 : has_negatives) e->floor = -INFINITY;
        double first = facts ? first_slot(c, e, facts) : NAN;
        if (isnan(first)) continue;
        e->border = (int64_t)(fact_at(facts, BORDER_SLOT) - first);
        e->end = (int64_t)(fact_at(facts, END_SLOT) - first);
    }
}

double interval_level(const model *m) {
    double level = m->options.level;
    return level >= 1  ? level / 100
           : level > 0 ? level
           : m->facts  ? json_number(m->facts, "level")
                       : 0.8;
}
