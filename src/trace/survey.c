/* Compares the numbers that the two trial traces saw, and files what it finds of each, for the real
   trace to look up. */
#include "trace/survey.h"

#include <math.h>

/* Allows for the rounding of an f32, and for an epsilon that was added to the rows. */
static bool is_close(double a, double b) { return fabs(a - b) <= 1e-6 * fabs(b); }

static row_finding compare(const survey *s, double own, double other, double growth) {
    if (own == other || isnan(own) || isnan(other)) return (row_finding){DEPENDS_NOT};
    if (is_close(own * growth, other)) return (row_finding){DEPENDS_IN_PROPORTION};
    if (is_close(own / growth, other)) return (row_finding){DEPENDS_INVERSELY};
    return (row_finding){DEPENDS_OTHERWISE, s->rows == s->all_rows ? own : other};
}

/* An eager step need not take the same course as the trials. So each finding is filed under three
   keys: its place and number together, its number alone, and its place alone. */
static uint64_t key_of_number(sighting seen) { return hash_bytes(0, &seen.number, sizeof(double)); }
static uint64_t key_of_place(sighting seen) { return seen.place; }
static uint64_t key_of_both(sighting seen) {
    return hash_bytes(seen.place, &seen.number, sizeof(double));
}

static void file(survey *s, uint64_t key, row_finding found) {
    row_finding *known = map_get(&s->findings, key);
    if (known) {
        if (known->how != found.how || known->whole != found.whole) known->how = DEPENDS_PERHAPS;
        return;
    }
    known = ARENA_NEW(&s->arena, row_finding, 1);
    if (known && map_put(&s->findings, &s->arena, key, known)) *known = found;
}

/* If a trial has failed, what came before that still counts. If the rows steer the program itself,
   as in a host's loop over them, the sightings cannot be paired and nothing is learned. */
void survey_conclude(survey *s, const survey_trial *own, const survey_trial *other) {
    int count = (int)size_min(own->sightings.count, other->sightings.count);
    const survey_trial *shorter = own->sightings.count == count ? own : other;
    if (own->sightings.count != other->sightings.count && !shorter->has_failed) return;
    for (int i = 0; i < count; i++)
        if (own->sightings.at[i].place != other->sightings.at[i].place) return;

    double growth = (double)other->rows / (double)own->rows;
    for (int i = 0; i < count; i++) {
        sighting seen = own->sightings.at[i];
        row_finding found = compare(s, seen.number, other->sightings.at[i].number, growth);
        file(s, key_of_both(seen), found);
        file(s, key_of_number(seen), found);
        file(s, key_of_place(seen), found);
    }
    s->is_complete = !own->has_failed && !other->has_failed;
}

row_finding survey_consult(survey *s, sighting seen) {
    if (s->trial) {
        VEC_PUSH(&s->arena, s->trial->sightings, seen);
        return (row_finding){DEPENDS_NOT};
    }
    const row_finding *found = map_get(&s->findings, key_of_both(seen));
    if (found) return *found;
    if (!s->is_complete) return (row_finding){DEPENDS_PERHAPS};

    /* The host may compute another number for each eager step, as for a weight that decays. */
    found = map_get(&s->findings, key_of_number(seen));
    if (found) return *found;
    found = map_get(&s->findings, key_of_place(seen));
    bool scales = found && (found->how == DEPENDS_IN_PROPORTION || found->how == DEPENDS_INVERSELY);
    return scales ? *found : (row_finding){DEPENDS_NOT};
}
