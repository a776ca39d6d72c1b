/* Decides whether a run may use a folder. It must not mix with another run, nor replace anything of
   the user's. */
#ifndef CLI_RESUME_H
#define CLI_RESUME_H

#include <cJSON.h>
#include <stdbool.h>

/* Makes the folder for the run that `*description` describes. If it holds that run already, gives
   the description to go on with, and the history if there is one. */
bool start_or_resume(const char *folder, const char *metric, cJSON **description, cJSON **history);

/* Whether the folder's run ended before its first step, so that another may take its place. */
bool folder_is_untrained(const char *folder);

/* NULL if there is none, or, with a warning, if it is damaged. A model does not need its history.
 */
cJSON *history_read(const char *folder);

/* The first evaluation with the lowest value of the metric, or NULL. */
const cJSON *history_best(const cJSON *history, const char *metric);

#endif
