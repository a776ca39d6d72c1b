/* A survey finds out which of a step's numbers depend on the rows of its batch.

   A fixed size is a plain number to a program, so a trace alone does not tell `sum / rows` from
   `sum / 10`. But if the step is traced once with a replica's rows and once with those of the whole
   batch, then exactly the numbers that depend on the rows differ. The second trace also shows what
   they would be in a single context. */
#ifndef GYRE_TRACE_SURVEY_H
#define GYRE_TRACE_SURVEY_H

#include "base/map.h"
#include "base/memory.h"

typedef enum dependence {
    DEPENDS_NOT,
    DEPENDS_IN_PROPORTION,
    DEPENDS_INVERSELY,
    DEPENDS_OTHERWISE,
    DEPENDS_PERHAPS,
} dependence;

typedef struct row_finding {
    dependence how;
    double whole; /* the number for the whole batch */
} row_finding;

/* A number that a step has made. Its place is a hash of where in the step that was. */
typedef struct sighting {
    uint64_t place;
    double number;
} sighting;

/* One of the two traces. */
typedef struct survey_trial {
    int64_t rows;
    VEC(sighting) sightings;
    bool has_failed;
} survey_trial;

/* Ready when zeroed, once it has its arena. */
typedef struct survey {
    arena arena;
    int64_t rows, all_rows;
    survey_trial *trial; /* the one in progress, or NULL */
    map findings;
    bool is_complete;
} survey;

void survey_conclude(survey *s, const survey_trial *own, const survey_trial *other);

/* During a trial this only notes the number. */
row_finding survey_consult(survey *s, sighting seen);

#endif
